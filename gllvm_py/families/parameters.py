"""A family's own parameters, and the maps that let the optimiser range over all real numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

FLOOR = 1e-10  # stands in for zero, where a formula divides by the parameter
NEGLIGIBLE = 1e-6  # a parameter this small has ended on its boundary
POWER_REACH = 0.49

ValueAndSlope = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Transform:
    """`natural` maps raw values to the parameter and its slope; `raw` is its inverse.

    A cumulative parameter is the one before it plus `natural`. `on_boundary` takes natural values.
    """

    natural: Callable[[np.ndarray], ValueAndSlope]
    raw: Callable[[np.ndarray], np.ndarray]
    on_boundary: Callable[[np.ndarray], np.ndarray] = lambda value: np.zeros(value.shape, bool)
    cumulative: bool = False


def _exponential(raw: np.ndarray) -> ValueAndSlope:
    value = np.exp(raw)
    return value, value


def _squared_sinh(raw: np.ndarray) -> ValueAndSlope:
    sinh = np.sinh(raw)
    return sinh * sinh + FLOOR, np.sinh(raw + raw)


UNBOUNDED = Transform(lambda raw: (raw, np.ones_like(raw)), np.asarray)
POSITIVE = Transform(_exponential, np.log)
INCREASING = Transform(_exponential, np.log, cumulative=True)
# Like exp for large values, but zero is an ordinary point at which Newton's method converges.
NON_NEGATIVE = Transform(_squared_sinh, lambda value: np.arcsinh(np.sqrt(value)), lambda value: value < NEGLIGIBLE)
TWEEDIE_POWER = Transform(
    lambda raw: (1.5 + POWER_REACH * np.sin(raw), POWER_REACH * np.cos(raw)),
    lambda power: np.arcsin(np.clip((power - 1.5) / POWER_REACH, -1, 1)),
    lambda power: np.abs(power - 1.5) > POWER_REACH - NEGLIGIBLE,
)


def up_to(limit: np.ndarray, sign: int) -> Transform:
    """For a scale that has a floor (`sign` 1) or a ceiling (-1), past which the likelihood can grow without end."""

    def natural(raw: np.ndarray) -> ValueAndSlope:
        value = limit * np.cosh(raw) ** (2.0 * sign)
        return value, 2 * sign * value * np.tanh(raw)

    return Transform(
        natural,
        lambda value: np.arccosh(np.sqrt(np.maximum((value / limit) ** sign, 1.1))),
        lambda value: np.abs(np.log(value / limit)) < 1e-3,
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
