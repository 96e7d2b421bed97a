"""The allow-list: everything that a formula may call."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from formulaic.transforms import basis_spline, poly

from gllvm_py.data.labels import label_key, listing, suggest
from gllvm_py.exceptions import FormulaError
from gllvm_py.formula.factors import Contrast, Factor, to_factor
from gllvm_py.formula.syntax import QUOTING_HINT, Call, Node, walk

State = dict[str, Any]


def _log(x: np.ndarray, base: float = math.e) -> np.ndarray:
    return np.log(x) / np.log(base)


def _scale(state: State, x: np.ndarray, center: bool | float = True, scale: bool | float = True, ddof: int = 1) -> Any:
    if not state:
        state["center"] = x.mean() if center is True else float(center)
        spread = np.sqrt(np.sum((x - state["center"]) ** 2) / (len(x) - ddof))
        if scale is True and not spread > 1e-14 * abs(state["center"]):
            raise ValueError("it is constant")
        state["scale"] = spread if scale is True else float(scale or 1)
    return (x - state["center"]) / state["scale"]


def _poly(state: State, x: np.ndarray, degree: float = 1, raw: bool = False) -> np.ndarray:
    if np.ndim(degree) or degree != int(degree) or degree < 1:
        raise ValueError("it takes one variable and a whole degree")
    if not state and degree >= len(np.unique(x)):
        raise ValueError("the degree must be less than the number of distinct values")
    state["trained"] = True
    return np.asarray(poly(x, int(degree), raw=raw, _state=state))


def _bs(state: State, x: np.ndarray, df: float | None = None, knots: Any = None, degree: float = 3) -> np.ndarray:
    if max(df or 0, degree) > len(x) and not state:
        raise ValueError("it has more columns than there are rows")
    inner = None if knots is None else np.atleast_1d(knots).tolist()
    basis = basis_spline(x, df and int(df), inner, int(degree), extrapolation="extend", _state=state)
    return np.column_stack(list(basis.values()))


def _remembered(summary: Callable[[np.ndarray], Any]) -> Callable[[State, np.ndarray], float]:
    return lambda state, x: state.setdefault("value", float(summary(x)))


def _factor(x: Any, levels: list[Any] | None = None, ordered: bool | None = None) -> Factor:
    factor = replace(to_factor(x), declared=True)
    if levels is not None:
        given, factor = factor, factor.reordered(list(levels))
        if (factor.codes < 0).any():
            raise ValueError(f"its levels leave out {listing([given.levels[given.codes[np.argmin(factor.codes)]]])}")
    return factor if ordered is None else replace(factor, contrast=Contrast("poly" if ordered else "treatment"))


def _coded(x: Any, contrast: Contrast | None = None, levels: list[Any] | None = None) -> Factor:
    if not isinstance(contrast, Contrast | None):
        raise ValueError("its second argument must be a contrast, such as Sum or Treatment('a')")
    factor = _factor(x, levels)
    return replace(factor, contrast=contrast or factor.contrast)


def _treatment(reference: Any = None) -> Contrast:
    return Contrast("treatment", None if reference is None else label_key(reference))


def _as_numeric(x: Any) -> np.ndarray:
    """As in R, a factor gives its codes from 1, and text the numbers that it spells."""
    if not isinstance(x, Factor):
        return np.asarray(x, dtype=float)
    return x.codes + 1.0 if x.declared else np.array(x.levels, dtype=float)[x.codes]


def _plain(x: Any) -> Any:
    return np.array(x.keys, dtype=object)[x.codes] if isinstance(x, Factor) else x


def _is_in(x: Any, options: Any) -> np.ndarray:
    keys = [label_key(option) for option in (options if isinstance(options, list) else [options])]
    return to_factor(x).codes_among(keys) >= 0


def _compare(operator: np.ufunc, left: Any, right: Any) -> np.ndarray:
    if isinstance(left, Factor) and not isinstance(right, Factor | np.ndarray):
        if operator in (np.equal, np.not_equal):
            return operator(_plain(left), label_key(right))
        if left.contrast.kind == "poly" and label_key(right) in left.keys:
            return operator(left.codes, left.keys.index(label_key(right)))
    if operator not in (np.equal, np.not_equal) and (isinstance(left, Factor) or isinstance(right, Factor)):
        raise ValueError("only an ordered factor, on the left, can be compared with one of its levels")
    return operator(_plain(left), _plain(right))


def _unary(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """Allow one argument only: a ufunc would write its result into a second."""
    return lambda x: function(x)


_ELEMENTWISE = ["log2", "log10", "log1p", "exp", "expm1", "sqrt", "cbrt", "square", "abs", "sign", "floor", "ceil"]
_ELEMENTWISE += ["sin", "cos", "tan", "tanh", "asin", "acos", "atan", "asinh", "arcsin", "arccos", "arctan", "arcsinh"]
_COMPARISONS = {"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal}
_COMPARISONS |= {">": np.greater, ">=": np.greater_equal}
_SUMMARIES: dict[str, Any] = {"mean": np.mean, "median": np.median, "min": np.min, "max": np.max}

# Every argument of these is converted to numbers first.
ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{prefix + name: _unary(getattr(np, name)) for name in _ELEMENTWISE for prefix in ("", "np.")},
    "log": _log,
    "np.log": _unary(np.log),
    "ceiling": _unary(np.ceil),
    "round": lambda x, digits=0: np.round(x, int(digits)),
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
    "np.power": lambda x, power: np.power(x, power),
    "+": lambda *values: reduce(np.add, values),
    "-": np.negative,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "&": np.logical_and,
    "|": np.logical_or,
    "!": np.logical_not,
}
# These take numbers too, after a dict in which they keep what they learn from the training data.
STATEFUL: dict[str, Callable[..., Any]] = {
    **{prefix + name: _remembered(summary) for name, summary in _SUMMARIES.items() for prefix in ("", "np.")},
    "sd": _remembered(partial(np.std, ddof=1)),
    "np.std": _remembered(np.std),
    "scale": _scale,
    "center": partial(_scale, scale=False),
    "standardize": partial(_scale, ddof=0),
    "poly": _poly,
    "bs": _bs,
}
GENERAL: dict[str, Callable[..., Any]] = {
    **{sign: partial(_compare, operator) for sign, operator in _COMPARISONS.items()},
    "(": lambda x: x,
    "I": lambda x: x,
    "c": lambda *values: list(values),
    "%in%": _is_in,
    "ifelse": lambda test, yes, no: np.where(test, _plain(yes), _plain(no)),
    "as.numeric": _as_numeric,
    "factor": _factor,
    "as.factor": _factor,
    "ordered": partial(_factor, ordered=True),
    "relevel": lambda x, ref: _coded(x, _treatment(ref)),
    "C": _coded,
    "Treatment": _treatment,
}
CONSTANTS: dict[str, Any] = {"pi": np.pi, "np.pi": np.pi}
for _kind in ("treatment", "poly", "sum", "helmert"):
    CONSTANTS[_kind.title()] = CONSTANTS[f"contr.{_kind}"] = Contrast(_kind)

_ALLOWED = {*ARITHMETIC, *STATEFUL, *GENERAL}


def check_calls(node: Node) -> None:
    """Refuse any call that is not on the list."""
    for part in walk(node):
        if isinstance(part, Call) and part.function not in _ALLOWED:
            if not part.function[0].isalpha() and part.function[0] != "_":
                raise FormulaError(f"{part.function!r} cannot be used inside a function.")
            hint = suggest(part.function, sorted(_ALLOWED)) or " Compute it as a column of the table instead."
            raise FormulaError(f"{part.function}() is not a function that formulas may call.{hint} {QUOTING_HINT}")
