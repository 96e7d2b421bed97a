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
    return np.sinh(raw) ** 2 + FLOOR, np.sinh(2 * raw)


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


def at_least(floor: np.ndarray) -> Transform:
    """For a scale that the likelihood may drive to zero, where the model is singular."""

    def natural(raw: np.ndarray) -> ValueAndSlope:
        return floor * (1 + 100 * np.sinh(raw) ** 2), floor * 100 * np.sinh(2 * raw)

    return Transform(
        natural,
        lambda value: np.arcsinh(np.sqrt(np.maximum(value / floor - 1, 1.0) / 100)),
        lambda value: value < floor * 1.01,
    )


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
    `report` maps the kernel's value to the one that users see.
    """

    block: str
    transform: Transform
    start: float | np.ndarray
    sharing: Literal["species", "group", "common"] = "group"
    held: bool | np.ndarray = False
    term: str | list[str] = ""
    report: Callable[[np.ndarray], ValueAndSlope] = as_is
