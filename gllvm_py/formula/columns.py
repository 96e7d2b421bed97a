"""The columns that terms give, by R's rules for contrasts and names."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from gllvm_py.exceptions import TooLargeError
from gllvm_py.formula.factors import Coding, Factor
from gllvm_py.formula.syntax import Node, label
from gllvm_py.formula.terms import Term, Terms
from gllvm_py.formula.variables import Value

MOST_COLUMNS = 20_000


class Part(NamedTuple):
    """One column of one variable. `full` means indicators of all levels, in place of contrasts."""

    variable: Node
    full: bool
    position: int
    name: str


Column = tuple[Part, ...]


def column_name(column: Column) -> str:
    return ":".join(part.name for part in column)


def term_label(column: Column) -> str:
    return ":".join(label(part.variable) for part in column)


def part_values(part: Part, values: Mapping[Node, Value], codings: Mapping[Node, Coding]) -> np.ndarray:
    value = values[part.variable]
    if isinstance(value, Factor):
        return codings[part.variable].column(part.full, part.position, value.codes)
    return value[:, part.position]


def list_columns(
    terms: Terms,
    values: Mapping[Node, Value],
    codings: Mapping[Node, Coding],
    absorbed: Callable[[set[Node]], bool] = lambda margin: False,
) -> list[Column]:
    """The columns of every term, its first variable varying fastest.

    A factor is coded by contrasts if the rest of its term lies within an earlier term, or is `absorbed` by
    parameters outside the formula. Otherwise it has an indicator for each level.
    """
    columns: list[Column] = []
    earlier: list[set[Node]] = []
    has_constant = terms.intercept
    for term in terms.terms:
        choices = []
        for variable in term:
            margin = set(term) - {variable}
            full = variable in codings and not (
                absorbed(margin) or any(margin <= other for other in earlier) if margin else has_constant
            )
            choices.append(_parts(variable, full, values[variable], codings.get(variable)))
        columns += _products(term, choices)
        _require_few(len(columns), term)
        earlier.append(set(term))
        has_constant = has_constant or all(variable in codings for variable in term)
    return columns


def _parts(variable: Node, full: bool, value: Value, coding: Coding | None) -> list[Part]:
    if coding is not None:
        suffixes = coding.names(full)
    else:
        assert isinstance(value, np.ndarray)
        suffixes = [""] if value.shape[1] == 1 else [str(number + 1) for number in range(value.shape[1])]
    name = label(variable)
    return [Part(variable, full, position, name + suffix) for position, suffix in enumerate(suffixes)]


def _products(term: Term, choices: list[list[Part]]) -> list[Column]:
    columns: list[Column] = [()]
    for parts in choices:
        _require_few(len(columns) * len(parts), term)
        columns = [(*column, part) for part in parts for column in columns]
    return columns


def _require_few(count: int, term: Term) -> None:
    if count > MOST_COLUMNS:
        raise TooLargeError(
            f"The term {':'.join(map(label, term))} takes the design beyond {MOST_COLUMNS:,} columns. "
            "Merge levels, or make it a random term."
        )
