"""Newton's method for the posterior mode."""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from gllvm_py._runtime import Progress
from gllvm_py.markov._density import FLAT_SCALE, Density

DECREMENT_TOLERANCE = 1e-11  # the step is then about 3e-6 standard errors long
LONGEST_STEP = 4.0  # in any one log-odds
SUFFICIENT_RISE = 1e-4
ROUNDING = 1e-12
HALVINGS = 30


class Point(Protocol):
    value: float

    @property
    def gradient(self) -> np.ndarray: ...
    def solve(self, precision: np.ndarray, vector: np.ndarray) -> np.ndarray: ...


AnyPoint = TypeVar("AnyPoint", bound=Point, covariant=True)


class Likelihood(Protocol[AnyPoint]):
    def at(self, theta: np.ndarray) -> AnyPoint: ...


@dataclass(frozen=True)
class Mode(Generic[AnyPoint]):
    theta: np.ndarray
    point: AnyPoint
    precision: np.ndarray  # the prior's part of the curvature
    steps: int
    converged: bool


def concave(precision: np.ndarray) -> np.ndarray:
    """A stand-in for the curvature of a heavy-tailed prior, which changes sign in the tails."""
    return np.maximum(np.abs(precision) * np.where(precision < 0, 0.1, 1), FLAT_SCALE**-2)


def find_mode(
    likelihood: Likelihood[AnyPoint], prior: Density, starts: list[np.ndarray], maxiter: int, bar: Progress
) -> Mode[AnyPoint]:
    """Climb from the best of `starts` until the Newton decrement vanishes."""

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray, AnyPoint]:
        point = likelihood.at(theta)
        return point.value + prior.terms(theta)[0].sum(), theta, point

    height, theta, point = max(map(evaluate, starts), key=lambda candidate: candidate[0])
    for steps in range(maxiter + 1):
        _, slope, precision = prior.terms(theta)
        gradient = point.gradient + slope
        try:
            step = point.solve(precision, gradient)
        except np.linalg.LinAlgError:
            precision = concave(precision)
            step = point.solve(precision, gradient)
        decrement = float(gradient @ step)
        if decrement < DECREMENT_TOLERANCE or steps == maxiter:
            break
        for length in min(1.0, LONGEST_STEP / np.abs(step).max()) * 0.5 ** np.arange(HALVINGS):
            trial = evaluate(theta + length * step)
            if trial[0] - height >= SUFFICIENT_RISE * length * decrement - ROUNDING * abs(height):
                height, theta, point = trial
                break
        else:
            break
        bar.advance(f"log posterior {height:.3f}")
    return Mode(theta, point, precision, steps, decrement < DECREMENT_TOLERANCE)
