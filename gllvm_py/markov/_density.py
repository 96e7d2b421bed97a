"""Log prior densities on the parameter vector, with their derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

Terms = tuple[np.ndarray, np.ndarray, np.ndarray]
# A flat prior is a normal this wide. It moves no finite estimate visibly, and stops the others near 20.
FLAT_SCALE = 1e4


def _logistic(z: np.ndarray, df: float) -> Terms:
    log_density = -np.logaddexp(0, z) - np.logaddexp(0, -z)
    return log_density, -np.tanh(z / 2), 2 * np.exp(log_density)


def _normal(z: np.ndarray, df: float) -> Terms:
    return -(z**2) / 2, -z, np.ones_like(z)


def _student(z: np.ndarray, df: float) -> Terms:
    spread = df + z**2
    return -(df + 1) / 2 * np.log1p(z**2 / df), -(df + 1) * z / spread, (df + 1) * (df - z**2) / spread**2


# Each gives the log density (up to a constant), its slope and its negative second derivative.
SHAPES: dict[str, Callable[[np.ndarray, float], Terms]] = {
    "logistic": _logistic,
    "normal": _normal,
    "cauchy": lambda z, df: _student(z, 1.0),
    "t": _student,
    "flat": _normal,
}


@dataclass(frozen=True)
class Density:
    """Independent priors of one shape. An infinite scale is flat."""

    shape: str
    location: np.ndarray
    scale: np.ndarray
    df: float
    weight: np.ndarray = field(default_factory=lambda: np.ones(1))

    @property
    def flat(self) -> np.ndarray:
        return np.isinf(self.scale)

    def terms(self, theta: np.ndarray) -> Terms:
        """For each parameter: the log density up to a constant, its slope, and its negative second derivative."""
        scale = np.where(self.flat, FLAT_SCALE, self.scale)
        z = (theta - self.location) / scale
        value, slope, curvature = self.weight * np.where(self.flat, _normal(z, self.df), SHAPES[self.shape](z, self.df))
        return value, slope / scale, curvature / scale**2
