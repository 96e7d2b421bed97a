"""One climb to a local maximum: rounds of L-BFGS, each preconditioned by fresh curvature."""

from collections.abc import Callable

import numpy as np

from gllvm_py._fit.curvature import Curvature
from gllvm_py._fit.information import Information, sizes
from gllvm_py._fit.laplace import Laplace
from gllvm_py._fit.objective import Objective, Point
from gllvm_py._fit.recentre import recentred
from gllvm_py._optimize.lbfgs import Memory, line_search

ROUND_LENGTHS = (4, 7, 10, 14)
TRUST = 2.0  # in each parameter's unit: the longest step that damped curvature takes
LONGEST_STEP = 6.0
NEWTON_AFTER = 45
NEWTON_ROUND = 5
ROUNDING = 1e-13


class Ascent:
    """`decrement` is the rise that curvature still predicts, twice over; `run` may be called again to go further."""

    def __init__(
        self, objective: Objective | Laplace, x: np.ndarray, on_round: Callable[[float], None], fresh: bool = True
    ) -> None:
        self.objective, self.problem, self.on_round = objective, objective.problem, on_round
        self.iterations, self.rounds, self.decrement = 0, 0 if fresh else 2, np.inf
        self.memory = Memory(len(x))
        self.point = objective(x, None, 1.0 if fresh else 1e-3)
        self.curvature: Curvature | None = None
        self._rise = np.inf
        gone, kept = sizes(self.problem)
        # A Newton round must cost no more than some dozens of passes over the cells.
        self._newton_pays = kept > 0 and gone * kept * (kept + 400) < 3e4 * (self.problem.y.size + 2e4)

    def _evaluate(self, x: np.ndarray) -> Point:
        self.iterations += 1
        return self.objective(x, self.point, self._slack)

    @property
    def _slack(self) -> float:
        return float(np.clip(1e-3 * self.decrement, 1e-11, 0.1))

    def run(self, tolerance: float, most_iterations: int) -> bool:
        """Climb until the decrement is under `tolerance`; false if that was not reached."""
        stalls = 0
        while np.isfinite(self.point.value):
            tolerance = max(tolerance, 10 * ROUNDING * abs(self.point.value))
            self._recentre()
            if self.objective.refine_quadrature(self.point, may_coarsen=self.rounds < 4):
                self.point = self._evaluate(self.point.x)
                if not np.isfinite(self.point.value):
                    break
            solve, length = self._preconditioner()
            fresh = float(self.point.gradient @ solve(self.point.gradient))
            if max(fresh, self.decrement) < tolerance or (stalls and fresh < tolerance):
                self.decrement = fresh
                if not self._leave_saddle():
                    return True
                continue
            if self.iterations >= most_iterations or stalls > 2:
                self.decrement = fresh
                break
            before = self.point.value
            stalls = 0 if self._round(solve, length, tolerance) else stalls + 1
            self._rise, self.rounds = self.point.value - before, self.rounds + 1
            self.on_round(self.point.value)
        return False

    def _recentre(self) -> None:
        if self.decrement < 1e-4 or self._rise < 0.02:
            return
        moved = recentred(self.objective.variational, self.point)
        if moved is not None:
            trial = self._evaluate(moved)
            # The move voids what L-BFGS has learnt, so it must be worth some of a round.
            if trial.value - self.point.value > (0.02 * self._rise if self.rounds > 2 else 0):
                self.point = trial
                self.memory.pairs.clear()

    def _preconditioner(self) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
        variational, point = self.objective.variational, self.point
        self.curvature = None  # frees the old blocks first
        self.curvature = Curvature(variational, point if variational is self.objective else variational(point.x))
        units = self.problem.units
        damping = np.abs(point.gradient) / (TRUST * units) + 1e-9 / units**2
        if self._newton_pays and self.iterations > NEWTON_AFTER:
            self.memory.pairs.clear()
            return Information(self.curvature, damping + 1e-4 / units**2, []).newton_solver(), NEWTON_ROUND
        if self.rounds < 2:
            self.memory.pairs.clear()
        length = ROUND_LENGTHS[min(self.rounds, len(ROUND_LENGTHS) - 1)]
        return self.curvature.block_solver(damping, move_hyper=self.rounds > 0), length

    def _round(self, solve: Callable[[np.ndarray], np.ndarray], length: int, tolerance: float) -> bool:
        """False if no step could be taken."""
        moved = False
        for _ in range(length):
            direction = self.memory.direction(self.point.gradient, solve)
            self.decrement = float(self.point.gradient @ direction)
            if 0 <= self.decrement < tolerance and moved:
                break
            longest = np.abs(direction / self.problem.units).max()
            first = min(1.0 if self.memory.pairs or self.rounds > 1 else 0.7, LONGEST_STEP / (longest + 1e-300))
            noise = ROUNDING * abs(self.point.value) + (self._slack if self.point.weights else 0)
            trial = line_search(self._evaluate, self.point, direction, first, noise)[0] if self.decrement > 0 else None
            if trial is None:
                self.memory.pairs.clear()
                self.decrement = abs(self.decrement)
                break
            self.memory.remember(self.point, trial)
            self.point, moved = trial, True
        return moved

    def _leave_saddle(self) -> bool:
        """A variance at zero has no slope even where it should grow; its curvature tells."""
        assert self.curvature is not None
        units = self.problem.units
        upwards = (self.curvature.diagonal() * units**2 < -1e-2) & ~self.problem.held
        for size in (0.1, 0.02) if upwards.any() else ():
            trial = self._evaluate(self.point.x + size * upwards * np.copysign(units, self.point.x))
            if trial.value > self.point.value + 1e-6:
                self.point, self.decrement = trial, 1.0
                self.memory.pairs.clear()
                return True
        return False
