"""Design matrices, and the recipes that rebuild them for new data."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gllvm_py.data.labels import listing, show, suggest
from gllvm_py.exceptions import FormulaError, TooLargeError
from gllvm_py.formula.columns import Column, column_name, list_columns, part_values, term_label
from gllvm_py.formula.factors import Coding, Factor, learn_coding, to_factor
from gllvm_py.formula.functions import State
from gllvm_py.formula.rank import independent_columns
from gllvm_py.formula.syntax import Node, label
from gllvm_py.formula.terms import blaming, expand
from gllvm_py.formula.variables import Evaluator, Value, require_columns

_MOST_CELLS = 500_000_000


@dataclass(frozen=True, eq=False)
class Recipe:
    """What training learned from one table."""

    text: str
    argument: str
    unit: str
    intercept: bool
    offsets: tuple[Node, ...]
    columns: list[Column]
    codings: dict[Node, Coding]
    states: dict[Node, State]
    cells: dict[tuple[Node, ...], np.ndarray]  # the level combinations seen, for each interaction of factors


@dataclass(frozen=True, eq=False)
class Design:
    """The design matrix of a bar-free formula.

    Attributes
    ----------
    matrix : ndarray
        Rows by columns, without the intercept.
    columns, terms : list of str
        The name of each column, as in R, and the label of its term.
    intercept : bool
    offset : ndarray or None
        The sum of the formula's ``offset()`` terms.
    variables : tuple of str
        The columns of the table that it reads.
    factors : dict
        For each main effect of a factor, a DataFrame with the value of its columns at each level.
    """

    matrix: np.ndarray
    columns: list[str]
    terms: list[str]
    intercept: bool
    offset: np.ndarray | None
    variables: tuple[str, ...]
    recipe: Recipe

    @cached_property
    def factors(self) -> dict[str, pd.DataFrame]:
        tables = {}
        for variable, coding in self.recipe.codings.items():
            parts = [first for first, *rest in self.recipe.columns if first.variable == variable and not rest]
            if parts:
                codes = np.arange(len(coding.levels))
                coded = {part.name: coding.column(part.full, part.position, codes) for part in parts}
                tables[label(variable)] = pd.DataFrame(coded, index=coding.levels, dtype=float)
        return tables

    def transform(self, new_table: pd.DataFrame) -> "Design":
        """Return the design of new rows, with the levels, centres and bases of the training data."""
        recipe = self.recipe
        with blaming(recipe.argument, recipe.text):
            require_columns(self.variables, new_table.columns)
            evaluator = Evaluator(new_table[list(self.variables)], f"new {recipe.unit}", recipe.states)
            variables = dict.fromkeys(part.variable for column in recipe.columns for part in column)
            values = {variable: _replay(variable, evaluator, recipe.codings.get(variable)) for variable in variables}
            for factors, seen in recipe.cells.items():
                _refuse_new_cells(factors, seen, values, evaluator)
            matrix = multiply_out(recipe.columns, values, recipe.codings, len(new_table))
            return replace(self, matrix=matrix, offset=_total_offset(recipe.offsets, evaluator))


def build_design(text: str, table: pd.DataFrame, *, argument: str = "formula") -> Design:
    """Evaluate a bar-free formula on a table.

    Parameters
    ----------
    text : str
    table : DataFrame
        As returned by `gllvm_py.data.align_sites` or `gllvm_py.data.as_table`.
    argument : str
        The keyword that the user gave the formula under, for messages.

    Returns
    -------
    Design
    """
    with blaming(argument, text):
        terms = expand(text, tuple(table.columns.tolist()) if "." in text else ())
        require_columns(terms.mentioned, table.columns)
        training = Training(table, "site", terms.variables)
        columns = list_columns(terms, training.values, training.codings)
        matrix = training.matrix(columns)
        kept = independent_columns(matrix, columns, [training.codings], centre=terms.intercept)
        if len(kept) < len(columns):
            columns, matrix = [columns[position] for position in kept], matrix.take(kept, axis=1)
        return training.design(text, argument, terms.intercept, terms.offsets, columns, matrix, terms.terms)


class Training:
    """A formula's variables on the table that it is fitted to."""

    def __init__(self, table: pd.DataFrame, unit: str, variables: tuple[Node, ...]) -> None:
        self.evaluator = Evaluator(table, unit, {})
        self.values: dict[Node, Value] = {}
        self.codings: dict[Node, Coding] = {}
        for variable in variables:
            value = self.evaluator.variable(variable)
            if isinstance(value, Factor):
                self.evaluator.refuse_doubtful_factor(variable, value)
                coding = self.codings[variable] = learn_coding(value)
                if len(coding.levels) < 2:
                    raise FormulaError(
                        f"{label(variable)!r} has only one level, {listing(coding.levels)}. Leave it out."
                    )
                value = value.reordered(coding.levels)
            self.values[variable] = value

    def matrix(self, columns: list[Column]) -> np.ndarray:
        return multiply_out(columns, self.values, self.codings, len(self.evaluator.table))

    def design(
        self,
        text: str,
        argument: str,
        intercept: bool,
        offsets: tuple[Node, ...],
        columns: list[Column],
        matrix: np.ndarray,
        terms: tuple[tuple[Node, ...], ...],
    ) -> Design:
        names = [column_name(column) for column in columns]
        require_distinct(names)
        offset = _total_offset(offsets, self.evaluator)
        used = {part.variable for column in columns for part in column}
        crossed = {tuple(variable for variable in term if variable in self.codings) for term in terms}
        cells = {
            factors: np.unique(_cell_numbers(factors, self.values))
            for factors in crossed
            if len(factors) > 1 and used.issuperset(factors)
        }
        evaluator = self.evaluator
        recipe = Recipe(
            text, argument, evaluator.unit, intercept, offsets, columns, self.codings, evaluator.states, cells
        )
        labels = [term_label(column) for column in columns]
        return Design(matrix, names, labels, intercept, offset, tuple(evaluator.columns), recipe)


def require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise FormulaError(f"two of its columns would both be named {repeated!r}. Rename a variable or a level.")


def multiply_out(
    columns: list[Column], values: dict[Node, Value], codings: dict[Node, Coding], rows: int
) -> np.ndarray:
    if rows * len(columns) > _MOST_CELLS:
        raise TooLargeError(
            f"A design of {rows:,} rows and {len(columns):,} columns would take {8e-9 * rows * len(columns):.0f} GB. "
            "Merge levels, or make the factor with most levels a random term."
        )
    transposed = np.ones((len(columns), rows))
    for product, column in zip(transposed, columns, strict=True):
        for part in column:
            product *= part_values(part, values, codings)
    return np.ascontiguousarray(transposed.T)


def _total_offset(offsets: tuple[Node, ...], evaluator: Evaluator) -> np.ndarray | None:
    return np.sum([evaluator.offset(node) for node in offsets], axis=0) if offsets else None


def _replay(variable: Node, evaluator: Evaluator, coding: Coding | None) -> Value:
    value = evaluator.variable(variable)
    if coding is None:
        if isinstance(value, Factor):
            raise FormulaError(f"{label(variable)!r} was numeric in the fit, but now holds {listing(value.levels)}.")
        return value
    given = to_factor(value if isinstance(value, Factor) else value[:, 0])
    factor = given.reordered(coding.levels)
    if (factor.codes < 0).any():
        row = int(np.argmin(factor.codes))
        level = given.keys[given.codes[row]]
        raise FormulaError(
            f"{label(variable)!r} has the level {level!r} for {evaluator.unit} {show(evaluator.table.index[row])}, "
            f"but the fit saw only {listing(coding.levels)}.{suggest(level, coding.levels)}"
        )
    return factor


def _factors_among(variables: tuple[Node, ...], values: dict[Node, Value]) -> list[Factor]:
    return [value for variable in variables if isinstance(value := values[variable], Factor)]


def _cell_numbers(variables: tuple[Node, ...], values: dict[Node, Value]) -> np.ndarray:
    factors = _factors_among(variables, values)
    return np.ravel_multi_index([factor.codes for factor in factors], [len(factor.levels) for factor in factors])


def _refuse_new_cells(variables: tuple[Node, ...], seen: np.ndarray, values: dict[Node, Value], on: Evaluator) -> None:
    """An empty cell has no parameter, and would silently get the effect of another."""
    new = ~np.isin(_cell_numbers(variables, values), seen)
    if new.any():
        row = int(np.argmax(new))
        cell = ":".join(factor.levels[factor.codes[row]] for factor in _factors_among(variables, values))
        raise FormulaError(
            f"the fit never saw the combination {cell!r} of {':'.join(map(label, variables))}, "
            f"which {on.unit} {show(on.table.index[row])} has."
        )
