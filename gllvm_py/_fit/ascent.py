"""One climb to a local maximum: rounds of L-BFGS, each preconditioned by fresh curvature."""

from collections.abc import Callable

import numpy as np

from gllvm_py._fit.curvature import Curvature
from gllvm_py._fit.information import KEPT_ENTRIES, Information, sizes
from gllvm_py._fit.laplace import Laplace
from gllvm_py._fit.objective import Objective, Point
from gllvm_py._fit.recentre import gauge_correction, recentred
from gllvm_py._optimize.lbfgs import Memory, line_search

ROUND_LENGTHS = (4, 8, 14, 22)
MOST_BACKTRACKS = 3  # in a round: more show that the curvature is stale
DAMPED_STEP, LONGEST_STEP = 0.5, 2.0  # in each parameter's unit: by damped curvature alone, and by any means
GROWING_AFTER = 60  # evaluations, after which a parameter's unit grows with it, as it may be running off
NEWTON_ROUND = 8
ROUNDING = 1e-13
VERDICT = 1e-3  # the largest decrement of a converged fit
RIDGE_SLOPE, RIDGE_STEPS = 2e-5, 40  # rising this slowly for this long, a climb is only following a ridge
RUNAWAY_SLOPE = 5e-4
RUNAWAY_VARIANCE = 1e3

Solver = Callable[[np.ndarray], np.ndarray]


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
        self.rise, self._units = np.inf, self.problem.units
        self._history: list[tuple[int, float]] = []
        self._newton_after = _newton_after(objective.variational)

    def _evaluate(self, x: np.ndarray) -> Point:
        self.iterations += 1
        return self.objective(x, self.point, self._slack)

    @property
    def _slack(self) -> float:
        return min(max(1e-3 * self.decrement, 1e-11), 0.1)

    @property
    def ran_off(self) -> bool:
        """EVA rewards variance wherever the log-density curves upwards, and then has no maximum."""
        if self.point.cells is None or self.objective.method != "EVA" or not self.problem.has_random_effects:
            return False
        peaks = self.objective.variational.likelihood.peak_variances(*self.point.cells.features)
        return bool((peaks > RUNAWAY_VARIANCE * self.problem.unit**2).any())

    def run(self, tolerance: float, most_iterations: int, enough: Callable[["Ascent"], bool] | None = None) -> None:
        """Climb until the decrement is under `tolerance`, or no more can be done."""
        stalls = 0
        while np.isfinite(self.point.value) and not (self.rounds > 2 and self.ran_off):
            tolerance = max(tolerance, 10 * ROUNDING * abs(self.point.value))
            self._recentre()
            if self.objective.refine_quadrature(self.point, may_coarsen=self.rounds < 4):
                self.point = self._evaluate(self.point.x)
                if self.point.cells is None:
                    return
            solve, length = self._preconditioner()
            # Each hyperparameter's curvature costs an evaluation, and so should serve for longer.
            length += len(self.problem.hyper) // 2 * (self.rounds > 1)
            fresh = float(self.point.gradient @ solve(self.point.gradient))
            if fresh < tolerance and (self.decrement < tolerance or stalls):
                self.decrement = fresh
                if self.iterations < most_iterations and self._leave_saddle():
                    continue
                return
            if self.iterations >= most_iterations or stalls > 2 or self._on_ridge(fresh, tolerance):
                self.decrement = fresh
                return
            before = self.point.value
            stalls = 0 if self._round(solve, length, tolerance) else stalls + 1
            self.rise, self.rounds = self.point.value - before, self.rounds + 1
            self._history.append((self.iterations, self.point.value))
            self.on_round(self.point.value)
            if enough is not None and enough(self):
                return

    def recent_slope(self, steps: int) -> float:
        """The rise per evaluation over at least the last `steps`."""
        then, value = next((each for each in self._history[::-1] if each[0] <= self.iterations - steps), (-1, -np.inf))
        return (self.point.value - value) / (self.iterations - then)

    def _on_ridge(self, decrement: float, tolerance: float) -> bool:
        """Where loadings run off, the supremum is at infinity, and its last hundredths take hundreds of steps."""
        least = RUNAWAY_SLOPE if self.problem.far_loadings(self.point.x).any() else RIDGE_SLOPE
        return decrement < max(VERDICT, 5 * tolerance) and self.recent_slope(RIDGE_STEPS) < max(least, tolerance / 10)

    def _recentre(self) -> None:
        if self.decrement < 1e-4 or self.rise < (0.02 if self.point.weights or self.problem.shape.quadratic else 0.5):
            return
        moved = recentred(self.objective.variational, self.point)
        if moved is not None:
            trial = self._evaluate(moved)
            # The move voids what L-BFGS has learnt, so it must be worth some of a round.
            if trial.value - self.point.value > (0.02 * self.rise if self.rounds > 2 else 0):
                self.point = trial
                self.memory.clear()

    def _preconditioner(self) -> tuple[Solver, int]:
        variational, point = self.objective.variational, self.point
        self.curvature = None  # frees the old blocks first
        self.curvature = Curvature(variational, self.objective.for_curvature(point))
        if self.iterations > GROWING_AFTER:
            self._units = np.maximum(self.problem.units, 0.5 * np.abs(point.x))
        damping = np.abs(point.gradient) / DAMPED_STEP / self._units + 1e-9 / self._units**2
        # Random effects have their prior to steady them; damping would stiffen the valleys along which they move.
        for _, field in variational.fields:
            damping[field.index] = 0
        if self.iterations > self._newton_after:
            self.memory.clear()
            return Information(self.curvature, damping + 1e-5 / self._units**2, []).newton_solver(), NEWTON_ROUND
        length = ROUND_LENGTHS[min(self.rounds, len(ROUND_LENGTHS) - 1)]
        blocks = self.curvature.block_solver(damping, move_hyper=self.rounds > 0)
        if self.rounds < 2:
            self.memory.clear()
        elif (correct := gauge_correction(self.problem, point.x)) is not None:
            return (lambda right: correct(right, blocks(right))), length
        return blocks, length

    def _round(self, solve: Solver, length: int, tolerance: float) -> bool:
        """False if no step could be taken."""
        moved, last = False, self.iterations + MOST_BACKTRACKS + len(self.problem.hyper) // 4
        for step in range(length):
            if self.iterations > last + step:
                break
            direction = self.memory.direction(self.point.gradient, solve)
            self.decrement = float(self.point.gradient @ direction)
            # Going a little further than asked usually spares a round once curvature is fresh.
            if 0 <= self.decrement < 0.3 * tolerance and moved:
                break
            longest = np.abs(direction / self._units).max()
            first = min(1.0 if self.memory.count or self.rounds > 1 else 0.7, LONGEST_STEP / (longest + 1e-300))
            noise = ROUNDING * abs(self.point.value) + (self._slack if self.point.weights else 0)
            trial = line_search(self._evaluate, self.point, direction, first, noise) if self.decrement > 0 else None
            if trial is None:
                self.memory.clear()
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
                self.memory.clear()
                return True
        return False


def _newton_after(objective: Objective) -> float:
    """The evaluations after which the whole Hessian is worth its cost as a preconditioner."""
    gone, kept = sizes(objective.problem)
    cost = gone * kept * (kept + 400) / (objective.problem.y.size + 2e4) / 1000  # in rounds, roughly
    if not kept or cost > 30 or gone * kept > KEPT_ENTRIES:
        return np.inf
    # Fields make evaluations dear, and share directions with the other side that blocks cannot see.
    return 3 if objective.fields and cost < 3 else 45 + 12 * cost
