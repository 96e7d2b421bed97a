"""The levels of a grouping, right of a bar."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gllvm_py.data.labels import label_key, listing
from gllvm_py.exceptions import FormulaError
from gllvm_py.formula.factors import Factor, to_factor
from gllvm_py.formula.terms import blaming
from gllvm_py.formula.variables import read_column

_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass(frozen=True, eq=False)
class Grouping:
    """The group of each row.

    Attributes
    ----------
    codes : ndarray of int
        Each row's position in `levels`.
    levels : Index
        In category order, else numeric order, else natural order (t2 before t10). Interactions read "a:b".
    times : ndarray
        For each level its value if it is a number, else its position, counting unused categories.
    """

    codes: np.ndarray
    levels: pd.Index
    times: np.ndarray
    groups: tuple[str, ...]
    term: str
    cells: list[tuple[str, ...]]

    def codes_for(self, new_table: pd.DataFrame) -> np.ndarray:
        """Return the position in `levels` of each new row, or -1 where its group was not seen."""
        with blaming("term", self.term):
            codes, cells = _cross([_read_factor(new_table, name) for name in self.groups])
        position = {cell: code for code, cell in enumerate(self.cells)}
        return np.array([position.get(cell, -1) for cell in cells], dtype=np.intp)[codes]


def group_levels(table: pd.DataFrame, groups: tuple[str, ...], *, term: str) -> Grouping:
    """Group the rows of `table` by the interaction of the columns `groups`, for the term labelled `term`."""
    with blaming("term", term):
        if not groups:
            raise FormulaError("it needs a grouping column right of its bar.")
        factors = [_read_factor(table, name) for name in groups]
        codes, cells = _cross(factors)
        labels = [":".join(cell) for cell in cells]
        if len(cells) < 2:
            raise FormulaError(f"{':'.join(groups)} has only one level, {listing(labels)}, so nothing varies over it.")
    levels, times = _own_levels(factors[0]) if len(factors) == 1 else (labels, np.arange(len(cells), dtype=float))
    return Grouping(codes, pd.Index(levels, name=":".join(groups)), times, tuple(groups), term, cells)


def _read_factor(table: pd.DataFrame, name: str) -> Factor:
    if name not in table.columns and name == table.index.name:
        table = table.index.to_frame()
    factor = to_factor(read_column(table, name))
    if factor.declared:
        return factor
    numeric = all(_PLAIN_NUMBER.fullmatch(level) for level in factor.levels)
    return factor.reordered(sorted(factor.levels, key=float) if numeric else sorted(factor.levels, key=_natural))


def _natural(text: str) -> list[str | int]:
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(re.split(r"(\d+)", text.casefold()))]


def _cross(factors: list[Factor]) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """A code for each row, and the combinations that occur, the first factor varying slowest."""
    codes = first = np.zeros(len(factors[0].codes), dtype=np.intp)
    for factor in factors:
        _, first, codes = np.unique(codes * len(factor.levels) + factor.codes, return_index=True, return_inverse=True)
    keys = [[label_key(factor.levels[code]) for code in factor.codes[first]] for factor in factors]
    return codes, list(zip(*keys, strict=True))


def _own_levels(factor: Factor) -> tuple[list, np.ndarray]:
    used = factor.used()
    levels = [factor.levels[code] for code in used]
    if all(isinstance(level, float) and level.is_integer() for level in levels):
        levels = [int(level) for level in levels]
    numeric = all(isinstance(level, int | float) or _PLAIN_NUMBER.fullmatch(str(level)) for level in levels)
    return levels, np.array(levels if numeric else used, dtype=float)
