"""Columns that add nothing to those before them."""

from collections.abc import Container, Iterator, Sequence

import numpy as np

from gllvm_py.data.labels import listing
from gllvm_py.exceptions import FormulaError
from gllvm_py.formula.columns import Column, column_name
from gllvm_py.formula.syntax import Node

_TOLERANCE = 1e-7  # that of R's lm, on columns of unit length
_ROUNDING = 1e-13


def independent_columns(
    matrix: np.ndarray, columns: list[Column], factors: Sequence[Container[Node]], *, centre: bool
) -> list[int]:
    """The positions of the columns to keep. Empty cells of an interaction are dropped; other aliases are refused.

    `factors` has the factors of each table: only those of one table can leave a cell empty.
    """
    dropped = set()
    for position, partners in _aliases(matrix, centre):
        column, others = columns[position], [columns[partner] for partner in partners]
        if not _is_empty_cell(column, others, factors):
            raise FormulaError(_explanation(column, others, len(matrix) - centre < len(columns)))
        dropped.add(position)
    return [position for position in range(len(columns)) if position not in dropped]


def _aliases(matrix: np.ndarray, centre: bool) -> Iterator[tuple[int, list[int]]]:
    """Each column that earlier ones span, with those that it is made of. Units do not matter."""
    size = np.maximum(matrix.max(axis=0, initial=0), -matrix.min(axis=0, initial=0))
    live = np.flatnonzero(size)
    yield from ((int(position), []) for position in np.flatnonzero(size == 0))
    if not len(live):
        return
    scaled = matrix[:, live]
    scaled /= size[live]
    if centre:
        scaled -= scaled.mean(axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->j", scaled, scaled))
    scaled /= np.where(lengths > _ROUNDING * np.sqrt(len(matrix)), lengths, np.inf)
    triangle = np.asarray(np.linalg.qr(scaled, mode="r"))
    if len(triangle) < len(live) or (np.abs(triangle.diagonal()) <= _TOLERANCE).any():
        for position, partners in _spanned(triangle):
            yield int(live[position]), live[partners].tolist()


def _spanned(triangle: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Gram-Schmidt from left to right, which unlike pivoting keeps the columns that the user wrote first."""
    basis = np.zeros((len(triangle), len(triangle)))
    recipes = np.zeros((len(triangle), triangle.shape[1]))  # each basis vector in terms of the columns
    rank = 0
    for position, column in enumerate(triangle.T):
        weights = basis[:rank] @ column
        weights += basis[:rank] @ (column - weights @ basis[:rank])
        residual = column - weights @ basis[:rank]
        length, made_of = np.linalg.norm(residual), weights @ recipes[:rank]
        if length <= _TOLERANCE or rank == len(basis):
            yield position, np.flatnonzero(np.abs(made_of) > 100 * _TOLERANCE)
        else:
            made_of[position] = -1
            basis[rank], recipes[rank] = residual / length, -made_of / length
            rank += 1


def _is_empty_cell(column: Column, partners: list[Column], factors: Sequence[Container[Node]]) -> bool:
    """Whether an interaction of factors is aliased through its own layout, not through a covariate."""

    def covariates(parts: Column) -> set[Node]:
        return {part.variable for part in parts if not any(part.variable in table for table in factors)}

    def is_crossed(parts: Column) -> bool:
        return any(sum(part.variable in table for part in parts) > 1 for table in factors)

    own = {part.variable for part in column}
    return is_crossed(column) and all(
        covariates(partner) == covariates(column)
        and (is_crossed(partner) or own.issuperset(part.variable for part in partner))
        for partner in partners
    )


def _explanation(column: Column, partners: list[Column], crowded: bool) -> str:
    name = column_name(column)
    if not partners:
        return f"{name!r} is constant, so its effect cannot be estimated. Leave it out."
    reason = " There are more columns than the rows can carry." if crowded else ""
    others = listing([column_name(partner) for partner in partners])
    return f"{name!r} is collinear with {others}, so their effects cannot be told apart.{reason} Leave one out."
