"""The whole information matrix, never formed: the side with more parameters is eliminated a chunk at a time."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from gllvm_py._fit.curvature import MEAN, PARAMETERS, PRIOR, Curvature
from gllvm_py._fit.likelihood import spans
from gllvm_py._fit.problem import Problem
from gllvm_py._linalg.arrow import block_diagonal, blocks_times, dense, positive_solver
from gllvm_py._runtime import ordered_map, require_memory

CHUNK_ENTRIES = 1 << 20
KEPT_ENTRIES = 1 << 25
Gauges = list[tuple[np.ndarray, np.ndarray]]


def sizes(problem: Problem) -> tuple[int, int]:
    """The numbers of parameters that are eliminated and that are kept in a dense matrix."""
    counts = sorted(len(side.index) for side in problem.sides)
    return counts[1], counts[0] + len(problem.hyper)


class Information:
    """The dense matrix `schur` is over the kept side, the hyperparameters, and a multiplier for each gauge."""

    def __init__(self, curvature: Curvature, damping: np.ndarray, gauges: Gauges) -> None:
        self.curvature, problem = curvature, curvature.problem
        self.k = int(len(problem.species.index) > len(problem.sites.index))
        self.gone, self.kept = curvature.sides[self.k], curvature.sides[1 - self.k]
        self.system = self.gone.system(damping)
        self.kept_index = np.concatenate([self.kept.side.local_index.T.ravel(), self.kept.side.shared_index])
        self.dense_index = np.concatenate([self.kept_index, problem.hyper])
        self.gauge_count = len(gauges)
        self.size = len(self.dense_index) + len(gauges)
        side = self.gone.side
        require_memory(
            8 * self.size * (4 * self.size + 3 * len(side.shared_index)),
            "The covariance of the estimates",
            "Use fewer axes or covariates, or fewer of whichever of sites and species is less numerous.",
        )
        self.border = np.zeros((len(damping), self.size - len(self.kept_index)))
        self.border[:, : len(problem.hyper)] = curvature.border
        for place, (index, weights) in enumerate(gauges, start=len(problem.hyper)):
            self.border[index, place] = weights
        per_row = (
            self.gone.layers * self.kept.layers * self.kept.blocks[:, 0].size * self.gone.blocks.shape[1]
            if self.kept.blocks.size
            else 1
        )
        self.chunks = spans(
            side.rows, max(CHUNK_ENTRIES // max(per_row, 1), min(32, 32 * CHUNK_ENTRIES // max(per_row, 1)))
        )
        self._remembered: dict[int, np.ndarray] = {}
        self.schur = self._kept_matrix(damping)
        self._eliminate()

    def _kept_matrix(self, damping: np.ndarray) -> np.ndarray:
        own, matrix = self.kept, np.zeros((self.size, self.size))
        rows, local, end = own.side.rows, len(own.side.local_columns), len(self.kept_index)
        places = np.arange(rows * local).reshape(local, rows).T
        matrix[places[:, :, None], places[:, None, :]] = own.blocks[:, :local, :local]
        if own.design.shape[1]:
            shared = slice(rows * local, end)
            matrix[places.ravel(), shared] = dense(blocks_times(own.blocks[:, :local, local:], own.design))
            matrix[shared, : rows * local] = matrix[: rows * local, shared].T
            matrix[shared, shared] = dense(
                own.design.T @ blocks_times(own.blocks[:, local:, local:], own.design) + own.prior
            )
        count = len(self.dense_index)
        matrix[:count, end:] = self.border[self.dense_index]
        matrix[end:, :count] = self.border[self.dense_index].T
        matrix[np.arange(count), np.arange(count)] += damping[self.dense_index]
        return matrix

    def _eliminate(self) -> None:
        side, system, end = self.gone.side, self.system, len(self.kept_index)
        self.shared_cross = np.zeros((len(side.shared_index), self.size))
        self.shared_cross[:, end:] = self.border[side.shared_index]
        remember = side.local_index.size * self.size <= KEPT_ENTRIES
        width = len(side.shared_columns)

        def work(rows: slice) -> tuple:
            local, shared = self._cross(rows)
            touched, part = slice(None), 0.0
            if system.has_shared:
                design = self.gone.design[rows.start * width : rows.stop * width]
                if not isinstance(design, np.ndarray):
                    touched = np.unique(design.indices)
                    design = design[:, touched]
                part = design.T @ shared
            return local, local.T @ local if len(local) else 0.0, touched, part

        threads = self.curvature.objective.likelihood.threads if len(self.chunks) > 1 else 1
        for rows, (local, gram, touched, part) in zip(
            self.chunks, ordered_map(work, self.chunks, threads), strict=True
        ):
            self.schur -= gram
            self.shared_cross[touched] += part
            if remember:
                self._remembered[rows.start] = local
        if system.has_shared:
            self.shared_response = system.shared.solve(self.shared_cross)
            self.schur -= self.shared_cross.T @ self.shared_response

    def _cross(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """What joins these rows to the dense parameters: whitened for local columns, and reduced for shared ones."""
        kept, system, count = self.kept, self.system, rows.stop - rows.start
        columns, local, end = self.gone.blocks.shape[1], len(kept.side.local_columns), len(self.kept_index)
        cross = np.zeros((count, columns, self.size))
        if end and columns:
            cells = self._cell_cross(rows)
            split = local * kept.side.rows
            cross[:, :, :split] = cells[:, :, :local].reshape(count, columns, split)
            if end > split:
                flat = cells[:, :, local:].swapaxes(2, 3).reshape(count * columns, -1)
                cross[:, :, split:end] = (flat @ kept.design).reshape(count, columns, -1)
        cross[:, : system.local, end:] = self.border[self.gone.side.local_index[rows]]
        whitened = system.roots[rows] @ cross[:, : system.local]
        shared = cross[:, system.local :]
        if system.has_shared and system.local:
            shared = shared - system.coupling[rows].mT @ whitened
        return whitened.reshape(count * system.local, self.size), shared.reshape(count * shared.shape[1], self.size)

    def _cell_cross(self, rows: slice) -> np.ndarray:
        """Rows by their columns by the other side's columns by its rows."""
        curvature, k, gone, kept = self.curvature, self.k, self.gone, self.kept
        count, columns, other_columns = rows.stop - rows.start, gone.blocks.shape[1], kept.blocks.shape[1]
        own, others = slice(rows.start * gone.layers, rows.stop * gone.layers), slice(0, kept.side.rows * kept.layers)
        cells = curvature.cells((own, others) if k == 1 else (others, own))

        def oriented(values: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(values if k == 1 else values.T)[:, None, :]

        other_jacobians = [np.ascontiguousarray(each.transpose(1, 2, 0)) for each in kept.jacobians]
        moves = {}
        for channel, kind, features in curvature.channels(1 - k):
            jacobian = other_jacobians[kind][features]
            if kind != PARAMETERS:
                jacobian = curvature.partners(1 - k, kind, own) @ jacobian.reshape(len(jacobian), -1)
            moves[channel] = jacobian.reshape(-1, other_columns, others.stop)
        channels = curvature.channels(k)
        if not channels:
            return np.zeros((count, columns, other_columns, kept.side.rows))
        jacobian = np.concatenate([gone.jacobians[kind][own, features] for _, kind, features in channels], axis=1)
        by_feature = np.empty((len(jacobian), jacobian.shape[1], other_columns, others.stop))
        place = 0
        for channel, kind, _ in channels:
            response = np.zeros((len(jacobian), other_columns, others.stop))
            for other, move in moves.items():
                if (second := cells.second.get((min(channel, other), max(channel, other)))) is not None:
                    response += oriented(second) * move
            first = None if kind == PARAMETERS else oriented(cells.first[kind])
            for at, partner in enumerate(curvature.partners(k, kind, others).T.copy()):
                np.multiply(response, partner, out=by_feature[:, place])
                if first is not None and (both := np.flatnonzero(kept.active[kind] == gone.active[kind][at])).size:
                    moved = np.flatnonzero(other_jacobians[kind][both[0]].any(axis=1))
                    for column in moved:
                        by_feature[:, place, column] += first[:, 0] * other_jacobians[kind][both[0], column]
                place += 1
        stacked = -jacobian.reshape(count, -1, columns).mT
        cross = (stacked @ by_feature.reshape(count, stacked.shape[2], -1)).reshape(count, columns, other_columns, -1)
        if kept.layers > 1:
            cross = cross.reshape(count, columns, other_columns, -1, kept.layers).sum(axis=4)
        _, mine, theirs = np.intersect1d(gone.active[PRIOR], kept.active[PRIOR], return_indices=True)
        if len(mine):
            cross -= np.tensordot(gone.jacobians[PRIOR][rows][:, mine], other_jacobians[PRIOR][theirs], (1, 0))
        return cross

    def local_cross(self, wanted: np.ndarray | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """Chunks of whitened cross terms and their places among the local parameters; with `wanted`, those it touches."""
        local = self.system.local
        for rows in self.chunks if local else []:
            span = slice(rows.start * local, rows.stop * local)
            if wanted is None or wanted[span].any():
                yield span, self._remembered[rows.start] if self._remembered else self._cross(rows)[0]

    def newton_solver(self) -> Callable[[np.ndarray], np.ndarray]:
        """Solves with the whole matrix, made positive definite if need be."""
        solve_dense = positive_solver(self.schur).solve
        index, system = self.gone.side.index, self.system
        split = system.rows * system.local
        cross = np.concatenate([np.empty((0, self.size)), *(part for _, part in self.local_cross())])

        def solve(right: np.ndarray) -> np.ndarray:
            whitened, shared = system.forward(right[index])
            reduced = right[self.dense_index] - whitened.ravel() @ cross
            if system.has_shared:
                reduced -= shared @ self.shared_response
            result = np.zeros(len(right))
            result[self.dense_index] = step = solve_dense(reduced)
            whitened -= (cross @ step).reshape(system.rows, split // system.rows)
            result[index] = system.backward(whitened, shared - self.shared_cross @ step)
            return result

        return solve


class Covariance:
    """The inverse information under the gauges, seen through linear functions of x."""

    def __init__(self, information: Information) -> None:
        self.information, schur = information, information.schur
        scale = 1 / np.sqrt(np.abs(schur.diagonal()) + 1e-12)
        count = len(information.dense_index)
        scale[count:] = 1 / np.sqrt(((schur[count:, :count] * scale[:count]) ** 2).sum(axis=1) + scale[count:] ** -2)
        scaled = schur * scale * scale[:, None]
        # The ridge gives a direction without information a huge variance, where there would be none at all.
        scaled[np.arange(count), np.arange(count)] += 1e-10
        scaled[np.arange(count, len(schur)), np.arange(count, len(schur))] -= 1e-14
        self.inverse = np.empty((0, 0))
        if information.size:
            factors, pivots, _ = lapack.dgetrf(scaled, overwrite_a=True)
            work = 64 * information.size
            self.inverse = lapack.dgetri(factors, pivots, lwork=work, overwrite_lu=True)[0] * scale * scale[:, None]
        del information.schur

    def __call__(self, jacobian: sparse.csr_array, block: int = 1) -> np.ndarray:
        """The covariance within each run of `block` rows of jacobian @ x."""
        information = self.information
        longest = max(information.size, len(information.gone.side.shared_index), 1)
        batches = spans(jacobian.shape[0] // block, 4 * CHUNK_ENTRIES // (longest * block))
        if len(batches) == 1:
            return self._batch(jacobian, block)
        parts = [self._batch(jacobian[rows.start * block : rows.stop * block], block) for rows in batches]
        return np.concatenate([np.empty((0, block, block)), *parts])

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Normal deviations of x with this covariance: places by draws."""
        information, system = self.information, self.information.system
        side, size = information.gone.side, len(information.dense_index)
        kept = np.zeros((information.size, count))
        if size:
            scale = np.sqrt(np.abs(self.inverse.diagonal()[:size])) + 1e-150
            spectrum, vectors = np.linalg.eigh(self.inverse[:size, :size] / scale / scale[:, None])
            # Multipliers move with the kept parameters, and have a (negative) variance of their own that is left out.
            live = spectrum > 1e-9
            root = vectors[:, live] / np.sqrt(spectrum[live]) / scale[:, None]
            kept = self.inverse[:, :size] @ root @ rng.standard_normal((live.sum(), count))
        draws = np.zeros((len(information.border), count))
        draws[information.dense_index] = kept[:size]
        whitened = rng.standard_normal((side.local_index.size, count))
        for span, cross in information.local_cross():
            whitened[span] -= cross @ kept
        if system.has_shared:
            noise = system.shared.colour(rng.standard_normal((len(side.shared_index), count)))
            draws[side.shared_index] = shared = system.shared.solve(noise) - information.shared_response @ kept
            whitened -= blocks_times(system.coupling, system.design @ shared)
        draws[side.local_index.ravel()] = blocks_times(system.roots.mT, whitened)
        return self._onto_gauges(draws)

    def _onto_gauges(self, draws: np.ndarray) -> np.ndarray:
        """Remove what the multipliers' own variance should have: the part of each draw that breaks a gauge."""
        information = self.information
        gauges = information.border[:, information.border.shape[1] - information.gauge_count :]
        directions = np.zeros(gauges.shape)
        index = information.gone.side.index
        for place, gauge in enumerate(gauges.T):
            directions[index, place] = information.system.solve(gauge[index])
        return (
            draws - directions @ np.linalg.lstsq(gauges.T @ directions, gauges.T @ draws)[0] if gauges.size else draws
        )

    def _batch(self, jacobian: sparse.csr_array, block: int) -> np.ndarray:
        information, system = self.information, self.information.system
        side, count = information.gone.side, jacobian.shape[0]
        kept = jacobian[:, information.dense_index]

        def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            return left.reshape(count // block, block, -1) @ right.reshape(count // block, block, -1).mT

        if kept.nnz == jacobian.nnz:
            size = len(information.dense_index)
            return products(kept @ self.inverse[:size, :size], kept.toarray())
        through = np.zeros((count, information.size))
        through[:, : kept.shape[1]] = kept.toarray()
        result = np.zeros((count // block, block, block))
        shared = jacobian[:, side.shared_index]
        if system.local:
            whitened = jacobian[:, side.local_index.ravel()] @ block_diagonal(np.ascontiguousarray(system.roots.mT))
            by_column = whitened.tocsc()
            for span, cross in information.local_cross(np.diff(by_column.indptr) > 0):
                part = by_column[:, span].tocsr()
                touched = np.flatnonzero(np.diff(part.indptr))
                through[touched] -= part[touched] @ cross
            result += _gram_blocks(whitened, block)
            if system.has_shared:
                shared = shared - whitened @ block_diagonal(system.coupling) @ system.design
        if system.has_shared:
            through -= shared @ information.shared_response
            shared = dense(shared)
            result += products(shared, system.shared.solve(shared.T).T)
        return result + products(through @ self.inverse, through)


def _gram_blocks(matrix: sparse.csr_array, block: int) -> np.ndarray:
    """The blocks on the diagonal of matrix @ matrix.T."""
    count = matrix.shape[0]
    rows = np.repeat(np.arange(count), np.diff(matrix.indptr))
    if block == 1:
        return np.bincount(rows, matrix.data**2, count).astype(float).reshape(-1, 1, 1)
    # Giving each run of rows its own columns leaves only those blocks in the product.
    columns = np.unique(rows // block * matrix.shape[1] + matrix.indices, return_inverse=True)[1]
    apart = sparse.csr_array((matrix.data, columns, matrix.indptr), shape=(count, max(len(columns), 1)))
    gram, result = (apart @ apart.T).tocoo(), np.zeros((count, block))
    result[gram.row, gram.col % block] = gram.data
    return result.reshape(-1, block, block)
