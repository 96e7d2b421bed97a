"""A family's own parameters, and the maps that let the optimiser range over all real numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gllvm_py._kernels.codes import Mapping
from gllvm_py._kernels.rows import POWER_REACH, natural_values

NEGLIGIBLE = 1e-6  # a parameter this small has ended on its boundary

ValueAndSlope = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Transform:
    """The kernel's `mapping` takes raw values to the parameter, and `raw` is its inverse.

    `on_boundary` takes natural values.
    """

    mapping: int
    raw: Callable[[np.ndarray], np.ndarray]
    on_boundary: Callable[[np.ndarray], np.ndarray] = lambda value: np.zeros(value.shape, bool)
    limit: np.ndarray | float = 0.0

    @property
    def cumulative(self) -> bool:
        return self.mapping == Mapping.STEP_UP

    def natural(self, raw: np.ndarray) -> ValueAndSlope:
        """Of a table of raw values, with the slope of each."""
        mappings, limits = np.full(raw.shape, self.mapping, np.intc), np.full(raw.shape, self.limit)
        return natural_values(mappings, limits, np.ascontiguousarray(raw))


UNBOUNDED = Transform(Mapping.IDENTITY, np.asarray)
POSITIVE = Transform(Mapping.EXPONENTIAL, np.log)
INCREASING = Transform(Mapping.STEP_UP, np.log)  # the parameter before it, plus exp
# sinh^2 is like exp for large values, but zero is an ordinary point at which Newton's method converges.
NON_NEGATIVE = Transform(
    Mapping.SQUARED_SINH, lambda value: np.arcsinh(np.sqrt(value)), lambda value: value < NEGLIGIBLE
)
TWEEDIE_POWER = Transform(
    Mapping.SINE,
    lambda power: np.arcsin(np.clip((power - 1.5) / POWER_REACH, -1, 1)),
    lambda power: np.abs(power - 1.5) > POWER_REACH - NEGLIGIBLE,
)


def up_to(limit: np.ndarray, sign: int) -> Transform:
    """For a scale that has a floor (`sign` 1) or a ceiling (-1), past which the likelihood can grow without end.

    It is the limit times cosh^2, or over it.
    """
    return Transform(
        Mapping.ABOVE_LIMIT if sign > 0 else Mapping.BELOW_LIMIT,
        lambda value: np.arccosh(np.sqrt(np.maximum((value / limit) ** sign, 1.1))),
        lambda value: np.abs(np.log(value / limit)) < 1e-3,
        limit,
    )


def room(y: np.ndarray) -> np.ndarray:
    """How many times smaller than its start each species' variance may become, given its continuous values (else NaN).

    A predictor can pass through a few distinct values exactly, so a species with few of them gets little room.
    """
    distinct = 1 + (np.diff(np.sort(y, axis=0), axis=0) > 0).sum(axis=0)
    return np.minimum(4 * distinct**2.0, 1e4)


def as_is(value: np.ndarray) -> ValueAndSlope:
    return value, np.ones_like(value)


def reciprocal(value: np.ndarray) -> ValueAndSlope:
    return 1 / value, -1 / value**2


def odds_to_probability(odds: np.ndarray) -> ValueAndSlope:
    return odds / (1 + odds), 1 / (1 + odds) ** 2


@dataclass(frozen=True)
class Parameter:
    """One parameter of a family, with a value for each of its columns.

    `sharing` is "group" where `disp_formula` applies. Columns marked in `held` keep their start.
    `report` maps the kernel's value to the one that users see. A `limit`, with its sign, replaces the transform
    by `up_to`. A cut-off is named by the two classes, for each column, that it lies `between`.
    """

    block: str
    transform: Transform
    start: float | np.ndarray
    sharing: Literal["species", "group", "common"] = "group"
    held: bool | np.ndarray = False
    term: str = ""
    report: Callable[[np.ndarray], ValueAndSlope] = as_is
    limit: tuple[np.ndarray, int] | None = None
    reported_range: tuple[float, float] | None = (0, np.inf)
    between: np.ndarray | None = None
