"""Symmetric matrices stored as their lower triangles, row by row, so that a leading block is a prefix."""

from functools import cache

import numpy as np


def packed_size(order: int) -> int:
    return order * (order + 1) // 2


@cache
def triangle(order: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each packed entry."""
    return np.tril_indices(order)


@cache
def places(order: int) -> np.ndarray:
    """Where each entry of the full matrix is packed."""
    rows, columns = triangle(order)
    table = np.empty((order, order), np.intp)
    table[rows, columns] = table[columns, rows] = np.arange(len(rows))
    return table


def pack(matrices: np.ndarray) -> np.ndarray:
    rows, columns = triangle(matrices.shape[-1])
    return matrices[..., rows, columns]


def pack_roots(covariances: np.ndarray) -> np.ndarray:
    """The Cholesky parameters from which the kernel `root_covariances` rebuilds these covariances."""
    axes = np.arange(covariances.shape[-1])
    # The ridge is for covariances that rounding has left singular.
    roots = np.linalg.cholesky(
        covariances + 1e-14 * covariances.trace(axis1=1, axis2=2)[:, None, None] * np.eye(len(axes))
    )
    diagonal = roots[:, axes, axes]
    roots /= diagonal[:, None, :]
    roots[:, axes, axes] = np.log(diagonal)
    return pack(roots)
