"""Arrow-shaped systems: a small block for each row of a table, tied together by shared parameters."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from gllvm_py._kernels.blocks import inverse_roots, multiply
from gllvm_py._linalg.sparse_cholesky import symmetric_lu

DENSE_UP_TO = 400
Matrix: TypeAlias = np.ndarray | sparse.sparray


def block_diagonal(blocks: np.ndarray) -> sparse.csr_array:
    rows, height, width = blocks.shape
    columns = np.broadcast_to(np.arange(rows * width).reshape(rows, 1, width), blocks.shape)
    pointers = np.arange(rows * height + 1) * width
    return sparse.csr_array((blocks.ravel(), columns.ravel(), pointers), shape=(rows * height, rows * width))


def blocks_times(blocks: np.ndarray, matrix: Matrix) -> Matrix:
    """The block-diagonal matrix of `blocks`, times `matrix`."""
    if not isinstance(matrix, np.ndarray):
        return block_diagonal(blocks) @ matrix
    rows, height, width = blocks.shape
    return (blocks @ matrix.reshape(rows, width, matrix.shape[1])).reshape(rows * height, matrix.shape[1])


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


class Solver(NamedTuple):
    """For a matrix A = RR', `solve` multiplies by the inverse of A and `colour` by R.

    `ridge` is the share of its diagonal that was added to make A positive definite.
    """

    solve: Callable[[np.ndarray], np.ndarray]
    colour: Callable[[np.ndarray], np.ndarray]
    ridge: float


def positive_solver(matrix: Matrix) -> Solver:
    ridge = 0.0
    while (solver := _try_factor(matrix, ridge)) is None:
        ridge = 1e-10 if ridge == 0 else max(ridge * 8, 1e-4)
        if ridge > 1e12:
            return Solver(np.zeros_like, np.zeros_like, np.inf)
    # Twice what just sufficed keeps the matrix away from singular.
    return solver if ridge < 1e-6 else _try_factor(matrix, 2 * ridge) or solver


def _try_factor(matrix: Matrix, ridge: float) -> Solver | None:
    extra = ridge * (np.abs(matrix.diagonal()) + 1e-10)
    if isinstance(matrix, np.ndarray) or len(extra) <= DENSE_UP_TO or matrix.nnz > 0.2 * len(extra) ** 2:
        root, failed = lapack.dpotrf(dense(matrix) + np.diag(extra), lower=True, overwrite_a=True)
        return None if failed else Solver(lambda right: lapack.dpotrs(root, right, lower=True)[0], root.dot, ridge)
    try:
        factors = symmetric_lu(matrix + sparse.diags_array(extra))
    except RuntimeError:  # exactly singular
        return None
    pivots = factors.U.diagonal()
    if not (pivots > 0).all():
        return None
    return Solver(factors.solve, lambda noise: (factors.L @ (noise.T * np.sqrt(pivots)).T)[factors.perm_r], ridge)


class ArrowSystem:
    """The Hessian of a table whose first `local` columns are parameters and whose others are `design @ shared`.

    `blocks` is the curvature in each row's columns and `prior` that of the shared parameters themselves.
    """

    def __init__(self, blocks: np.ndarray, local: int, design: Matrix, prior: Matrix) -> None:
        self.rows, self.local, self.design = len(blocks), local, design
        self.roots, ridges = inverse_roots(blocks[:, :local, :local])
        self.ridge = float(ridges.max(initial=0.0))
        self.coupling = self.roots @ blocks[:, :local, local:]
        self.has_shared = design.shape[1] > 0
        if self.has_shared:
            reduced = blocks[:, local:, local:] - self.coupling.mT @ self.coupling
            self.shared = positive_solver(design.T @ blocks_times(reduced, design) + prior)
            self.ridge = max(self.ridge, self.shared.ridge)

    def forward(self, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whiten the local parameters and take them out of the shared ones' right side."""
        split = self.rows * self.local
        whitened = multiply(self.roots, right[:split].reshape(self.rows, self.local))
        if not self.has_shared:
            return whitened, right[split:]
        return whitened, right[split:] - multiply(self.coupling.mT, whitened).ravel() @ self.design

    def backward(self, whitened: np.ndarray, shared: np.ndarray) -> np.ndarray:
        if not self.has_shared:
            return multiply(self.roots.mT, whitened).ravel()
        shared = self.shared.solve(shared)
        whitened = whitened - multiply(self.coupling, (self.design @ shared).reshape(self.rows, -1))
        return np.concatenate([multiply(self.roots.mT, whitened).ravel(), shared])

    def solve(self, right: np.ndarray) -> np.ndarray:
        """`right` lists the local parameters row by row, then the shared ones."""
        return self.backward(*self.forward(right))
