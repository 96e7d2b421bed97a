"""Repeated Cholesky factorisations of symmetric matrices with one pattern."""

from typing import Any

import numpy as np
from scipy import sparse

from gllvm_py._kernels.supernodal import Panels

DENSE_UP_TO = 48


def symmetric_lu(matrix: sparse.sparray) -> Any:
    """SuperLU's factors with a minimum-degree order and no pivoting."""
    from scipy.sparse.linalg import splu

    return splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def _factor_pattern(size: int, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A fill-reducing place for each index, and the factor's column pointers and row indices."""
    graph = sparse.coo_array((np.ones(len(rows)), (rows, columns)), shape=(size, size)).tocsc()
    graph.data[:] = 1
    # In a nearly singular graph Laplacian no fill cancels or underflows, so the factor shows the whole pattern.
    factors = symmetric_lu(sparse.diags_array(np.diff(graph.indptr) + 1e-6) - graph)
    lower = factors.L
    lower.sort_indices()
    return factors.perm_c.astype(np.intp), lower.indptr.astype(np.intp), lower.indices.astype(np.intp)


class SparseCholesky:
    """The pattern of the entries (rows, columns), which lists both triangles and may repeat.

    `positions` says where each entry is stored. Values live in a flat array, which `factor` and `invert` overwrite.
    """

    def __init__(self, size: int, rows: np.ndarray, columns: np.ndarray) -> None:
        if size <= DENSE_UP_TO:
            self._place, first, panel_rows = np.arange(size), np.array([0, size]), np.arange(size)
            heights = np.array([size])
        else:
            self._place, pointers, indices = _factor_pattern(size, rows, columns)
            counts = np.diff(pointers)
            parents = indices[np.minimum(pointers[:-2] + 1, len(indices) - 1)]
            continues = (counts[1:] == counts[:-1] - 1) & (parents == np.arange(1, size))
            starts = np.concatenate([[True], ~continues])
            first, heights = np.append(np.flatnonzero(starts), size), counts[starts]
            panel_rows = indices[np.repeat(starts, counts)]
        widths, panels = np.diff(first), np.arange(len(heights))
        row_start = np.concatenate([[0], np.cumsum(heights)])
        value_start = np.concatenate([[0], np.cumsum(heights * widths)])
        owner = np.repeat(panels, widths)
        self._panels = Panels(first, row_start, panel_rows, value_start, owner)
        self._order = np.argsort(self._place)
        self.length = int(value_start[-1])

        low = np.minimum(self._place[rows], self._place[columns])
        high = np.maximum(self._place[rows], self._place[columns])
        panel = owner[low]
        found = np.searchsorted(np.repeat(panels, heights) * size + panel_rows, panel * size + high)
        self.positions = value_start[panel] + (low - first[panel]) * heights[panel] + found - row_start[panel]
        self._share = np.where(rows == columns, 1.0, 0.5)

    def assemble(self, entries: np.ndarray) -> np.ndarray:
        """The matrix with these values at the pattern's entries, repeats summed."""
        return np.bincount(self.positions, entries * self._share, self.length)

    def factor(self, values: np.ndarray) -> float:
        """The log-determinant; NaN if the matrix is not positive definite."""
        return self._panels.factor(values)

    def solve(self, factor: np.ndarray, right: np.ndarray) -> np.ndarray:
        work = right[self._order].reshape(len(right), -1)
        self._panels.solve(factor, work)
        return work[self._place].reshape(right.shape)

    def inverse_entries(self, factor: np.ndarray) -> np.ndarray:
        """The inverse at the pattern's entries."""
        inverse = factor.copy()
        self._panels.invert(inverse)
        return inverse[self.positions]
