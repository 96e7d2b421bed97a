"""The variables of a formula, evaluated on a table."""

from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.data.labels import first_marked, listing, looks_like_number, number_hint, show, suggest
from gllvm_py.data.traps import UNNAMED
from gllvm_py.exceptions import FormulaError
from gllvm_py.formula.factors import Contrast, Factor, to_factor, warn_of_variants
from gllvm_py.formula.functions import ARITHMETIC, CONSTANTS, GENERAL, STATEFUL, State
from gllvm_py.formula.syntax import Call, Constant, Name, Node, deparse, label, quote

Value = np.ndarray | Factor
_NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")
_FEWEST_IDENTIFIERS = 10
_TAKE_LEVELS = ("%in%", "factor", "ordered", "C")


def require_columns(names: tuple[str, ...], columns: pd.Index) -> None:
    for name in names:
        if name not in columns:
            hint = suggest(name, map(quote, map(str, columns))) or f" The columns are {listing(columns) or 'none'}."
            raise FormulaError(f"there is no column {name!r}.{hint}")


def read_column(table: pd.DataFrame, name: str, unit: str = "site") -> Value:
    """A complete column, as floats, booleans or a factor."""
    require_columns((name,), table.columns)
    column = table[name]
    dtype = column.dtype
    if dtype.kind in "iuf" or (dtype == object and pd.api.types.infer_dtype(column) in _NUMERIC_OBJECTS):  # noqa: E721
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
        if not np.isfinite(numbers).all():
            _refuse_missing(np.isnan(numbers), table, name, unit)
            _refuse_infinite(numbers, table, f"column {name!r}", unit)
        return numbers
    factor = to_factor(column.array)
    _refuse_missing(factor.codes < 0, table, name, unit)
    if factor.levels and all(isinstance(level, bool) for level in factor.levels):
        return np.array(factor.levels)[factor.codes]
    warn_of_variants(name, factor)
    return factor


def _rows(bad: np.ndarray, table: pd.DataFrame, unit: str) -> str:
    others = np.count_nonzero(bad) - 1
    return f"{unit} {first_marked(table.index, bad)}" + (f" and {others:,} more" if others else "")


def _refuse_missing(missing: np.ndarray, table: pd.DataFrame, name: str, unit: str) -> None:
    if missing.any():
        drop = ", or fit with missing='drop' to leave those sites out" if unit == "site" else ""
        text = table[name].dtype.kind not in "iuf"
        words = " pandas reads a level 'None' or 'NA' as missing unless keep_default_na=False." if text else ""
        raise FormulaError(f"column {name!r} is missing for {_rows(missing, table, unit)}. Fill it in{drop}.{words}")


def _refuse_infinite(numbers: np.ndarray, table: pd.DataFrame, what: str, unit: str) -> None:
    finite = np.isfinite(numbers)
    if not finite.all():
        bad = ~finite.reshape(len(numbers), -1).all(axis=1)
        raise FormulaError(f"{what} is {numbers[~finite][0]} for {_rows(bad, table, unit)}, but must be finite.")


class Evaluator:
    """Evaluates variables on one table. `states` holds what scale(), poly() and the like learned in training."""

    def __init__(self, table: pd.DataFrame, unit: str, states: dict[Node, State]) -> None:
        self.table, self.unit, self.states = table, unit, states
        self.columns: dict[str, Value] = {}

    def variable(self, node: Node) -> Value:
        """A factor, or a matrix of floats with a row for each row of the table."""
        value = self._read(node.name) if isinstance(node, Name) else self._evaluate(node)
        rows = value.codes if isinstance(value, Factor) else value
        if not isinstance(rows, np.ndarray) or rows.shape[:1] != (len(self.table),):
            raise FormulaError(f"{label(node)} does not give a value for each {self.unit}.")
        if isinstance(value, Factor):
            return value
        if value.dtype.kind in "bOU":
            return to_factor(value)
        _refuse_infinite(value, self.table, label(node), self.unit)
        return value[:, None] if value.ndim == 1 else value

    def offset(self, node: Node) -> np.ndarray:
        value = self._numbers(node, self._evaluate(node))
        if np.ndim(value) > 1 or np.asarray(value).dtype.kind != "f":
            raise FormulaError(f"offset({deparse(node)}) must give one number for each {self.unit}.")
        offset = np.broadcast_to(value, len(self.table))
        _refuse_infinite(offset, self.table, f"offset({deparse(node)})", self.unit)
        return offset

    def _read(self, name: str) -> Value:
        if UNNAMED.fullmatch(name):
            raise FormulaError(
                f"column {name!r} has no header, so it seems not to be a variable. If it holds row labels, read the "
                "file with index_col=0; otherwise drop it or name it."
            )
        if name not in self.columns:
            self.columns[name] = read_column(self.table, name, self.unit)
        return self.columns[name]

    def _evaluate(self, node: Node) -> Any:
        if isinstance(node, Constant):
            return node.value
        if isinstance(node, Name):
            constant = node.name in CONSTANTS and node.name not in self.table.columns
            return CONSTANTS[node.name] if constant else self._read(node.name)
        return self._call(node)

    def _call(self, node: Call) -> Any:
        name = node.function
        arguments = [self._evaluate(argument) for argument in node.arguments]
        keywords = {keyword: self._evaluate(value) for keyword, value in node.keywords}
        if any(isinstance(value, list) for value in (arguments[:1] if name in _TAKE_LEVELS else arguments)):
            raise FormulaError(f"in {deparse(node)}, c() can only list levels or knots.")
        if name not in ("(", "I") and any(getattr(value, "ndim", 0) > 1 for value in arguments):
            raise FormulaError(f"in {deparse(node)}, a basis such as poly() or bs() cannot be transformed further.")
        if name not in GENERAL:
            arguments = [self._numbers(*pair) for pair in zip(node.arguments, arguments, strict=True)]
        if name not in ARITHMETIC and name != "ifelse":  # these would spread a NaN to every row, or hide it
            for argument, value in zip(node.arguments, arguments, strict=True):
                if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim:
                    _refuse_infinite(value, self.table, label(argument), self.unit)
        if name in STATEFUL:
            arguments.insert(0, self.states.setdefault(node, {}))
        try:
            with np.errstate(all="ignore"):
                return (GENERAL.get(name) or STATEFUL.get(name) or ARITHMETIC[name])(*arguments, **keywords)
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise FormulaError(f"{deparse(node)} cannot be computed: {str(error).split('() ')[-1]}.") from None

    def _numbers(self, node: Node, value: Any) -> Any:
        if isinstance(value, Factor):
            self.refuse_misread_numbers(node, value)
            raise FormulaError(f"{label(node)} must be numeric here, but it has the levels {listing(value.levels)}.")
        if isinstance(value, list | str | Contrast):
            raise FormulaError(f"{label(node)} must be a number or a numeric column here.")
        return value.astype(float, copy=False) if isinstance(value, np.ndarray) and value.dtype.kind == "b" else value

    def refuse_misread_numbers(self, node: Node, factor: Factor) -> None:
        """Refuse plain text that is mostly numbers: as a factor it would fit, and mean something else."""
        if factor.declared:
            return
        numeric = np.array([looks_like_number(level) for level in factor.levels], dtype=bool)
        if 2 * numeric.sum() > len(numeric) or 2 * numeric[factor.codes].sum() > len(factor.codes):
            odd = np.array([not level.lstrip("-").replace(".", "", 1).isdigit() for level in factor.levels])
            row = int(np.argmax((odd if numeric.all() else ~numeric)[factor.codes]))
            text = factor.levels[factor.codes[row]]
            header = " A second header row has this effect too: use skiprows=[1]." if row == 0 else ""
            raise FormulaError(
                f"{label(node)!r} holds numbers as text, as {text!r} for {self.unit} {show(self.table.index[row])}."
                f" {number_hint(text)}{header} If they are categories, write factor({deparse(node)})."
            )

    def refuse_doubtful_factor(self, node: Node, factor: Factor) -> None:
        """Refuse numbers, dates and identifiers that would become a factor without being asked to."""
        if not isinstance(node, Name):
            return
        self.refuse_misread_numbers(node, factor)
        if (
            factor.levels
            and isinstance(factor.levels[0], date | timedelta)
            and self.table[node.name].dtype != "category"
        ):
            raise FormulaError(
                f"column {node.name!r} holds dates or times. Convert it to a number, such as days since the start, "
                f"or write factor({deparse(node)})."
            )
        if not factor.declared and len(factor.levels) == len(factor.codes) >= _FEWEST_IDENTIFIERS:
            raise FormulaError(
                f"column {node.name!r} has different text for every {self.unit}, so it seems to be an identifier. "
                f"Leave it out, or write factor({deparse(node)}) for an effect of each {self.unit}."
            )
