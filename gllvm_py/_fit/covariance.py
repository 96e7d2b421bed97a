"""The covariance of the estimates, from the eliminated information matrix."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from gllvm_py._fit.information import CHUNK_ENTRIES, Information
from gllvm_py._linalg.arrow import block_diagonal, blocks_times, dense
from gllvm_py._linalg.slicing import spans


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
        # A held parameter has a stand-in curvature, and no variance.
        free = ~information.curvature.problem.held[jacobian.indices]
        jacobian = sparse.csr_array((jacobian.data * free, jacobian.indices, jacobian.indptr), shape=jacobian.shape)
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
        return self._onto_gauges(draws) * ~information.curvature.problem.held[:, None]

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
