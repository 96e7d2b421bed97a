"""The whole information matrix, never formed: the side with more parameters is eliminated a chunk at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from gllvm_py._fit.cross import CrossTerms
from gllvm_py._fit.curvature import Curvature
from gllvm_py._fit.problem import Problem
from gllvm_py._linalg.arrow import blocks_times, dense, positive_solver
from gllvm_py._linalg.slicing import spans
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
        self.cross_terms = CrossTerms(curvature, self.k)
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
        per_row = max(self.gone.layers * self.kept.layers * self.kept.side.rows * self.cross_terms.pairs, 1)
        # Short chunks stay in cache, but each adds a whole matrix to the sum, so they must not be too short.
        self.chunks = spans(side.rows, max(CHUNK_ENTRIES // per_row, min(32, 8 * CHUNK_ENTRIES // per_row)))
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
            touched: np.ndarray | slice = slice(None)
            part = 0.0
            if system.has_shared:
                design = self.gone.design[rows.start * width : rows.stop * width]
                if not isinstance(design, np.ndarray):
                    touched = np.unique(design.indices)
                    design = design[:, touched]
                part = design.T @ shared
            return local, local.T @ local if len(local) else 0.0, touched, part

        outcomes = ordered_map(work, self.chunks, self.curvature.objective.likelihood.threads)
        for rows, (local, gram, touched, part) in zip(self.chunks, outcomes, strict=True):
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
            cells = self.cross_terms(rows)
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

    def local_cross(self, wanted: np.ndarray | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """Places among the local parameters and their whitened cross terms, in the chunks that `wanted` touches."""
        local = self.system.local
        for rows in self.chunks if local else []:
            span = slice(rows.start * local, rows.stop * local)
            if wanted is None or wanted[span].any():
                yield span, self._remembered[rows.start] if self._remembered else self._cross(rows)[0]

    def newton_solver(self) -> Callable[[np.ndarray], np.ndarray]:
        """Solves with the whole matrix, made positive definite if need be."""
        solve_dense = positive_solver(self.schur).solve
        index, system = self.gone.side.index, self.system
        cross = np.concatenate([np.empty((0, self.size)), *(part for _, part in self.local_cross())])

        def solve(right: np.ndarray) -> np.ndarray:
            whitened, shared = system.forward(right[index])
            reduced = right[self.dense_index] - whitened.ravel() @ cross
            if system.has_shared:
                reduced -= shared @ self.shared_response
            result = np.zeros(len(right))
            result[self.dense_index] = step = solve_dense(reduced)
            whitened -= (cross @ step).reshape(whitened.shape)
            result[index] = system.backward(whitened, shared - self.shared_cross @ step)
            return result

        return solve
