"""Limited-memory BFGS ascent on top of a preconditioner."""

from collections import deque
from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np
from scipy.linalg.blas import daxpy, ddot

SUFFICIENT_RISE = 1e-4
MOST_BACKTRACKS = 12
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
        self.pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(
            maxlen=int(np.clip(MEMORY_ENTRIES // size, 5, 20))
        )

    def remember(self, before: Evaluated, after: Evaluated) -> None:
        step, fall = after.x - before.x, before.gradient - after.gradient
        if (curvature := ddot(step, fall)) > 1e-6 * abs(ddot(step, before.gradient)):
            self.pairs.append((step, fall, 1 / curvature))

    def direction(self, gradient: np.ndarray, solve: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        rest, size, shares = gradient.copy(), len(gradient), []
        for step, fall, inverse in reversed(self.pairs):
            shares.append(inverse * ddot(step, rest))
            daxpy(fall, rest, size, -shares[-1])
        direction = solve(rest)
        for step, fall, inverse in self.pairs:
            daxpy(step, direction, size, shares.pop() - inverse * ddot(fall, direction))
        return direction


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
