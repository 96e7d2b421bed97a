"""Limited-memory BFGS ascent on top of a preconditioner."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np
from scipy.linalg.blas import ddot

from gllvm_py._kernels.steps import two_loop

SUFFICIENT_RISE = 1e-4
MOST_BACKTRACKS = 12
LEAST_CURVATURE = 0.03  # of a step's slope; a flatter step would make the next ones far too long
MEMORY_ENTRIES = 1 << 24


class Evaluated(Protocol):
    @property
    def x(self) -> np.ndarray: ...
    @property
    def value(self) -> float: ...
    @property
    def gradient(self) -> np.ndarray: ...


AnyPoint = TypeVar("AnyPoint", bound=Evaluated)


class Memory:
    """Recent steps and the falls in the gradient that they caused."""

    def __init__(self, size: int) -> None:
        length = min(max(MEMORY_ENTRIES // size, 5), 20)
        self._pairs, self._inverses = np.empty((length, 2, size)), np.empty(length)
        self._first = self.count = 0

    def clear(self) -> None:
        self.count = 0

    def remember(self, before: Evaluated, after: Evaluated) -> None:
        step, fall = after.x - before.x, before.gradient - after.gradient
        if (curvature := ddot(step, fall)) > LEAST_CURVATURE * abs(ddot(step, before.gradient)):
            at = (self._first + self.count) % len(self._pairs)
            self._pairs[at, 0], self._pairs[at, 1], self._inverses[at] = step, fall, 1 / curvature
            if self.count == len(self._pairs):
                self._first += 1
            else:
                self.count += 1

    def direction(self, gradient: np.ndarray, solve: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return two_loop(self._pairs, self._inverses, self._first, self.count, gradient, solve)


def line_search(
    evaluate: Callable[[np.ndarray], AnyPoint], start: AnyPoint, direction: np.ndarray, length: float, noise: float
) -> AnyPoint | None:
    """Backtrack until the value has risen enough; a fall within `noise` is a tie."""
    slope = ddot(start.gradient, direction)
    for _ in range(MOST_BACKTRACKS):
        trial = evaluate(start.x + length * direction)
        rise = trial.value - start.value
        if rise >= SUFFICIENT_RISE * length * slope - noise:
            return trial
        # The peak of the parabola through what is known, kept within safe limits.
        length *= min(max(0.5 * length * slope / (length * slope - rise), 0.15), 0.6)
    return None
