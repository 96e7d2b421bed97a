"""The search over starts, and the verdict on where it ended."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from gllvm_py._fit.ascent import VERDICT, Ascent
from gllvm_py._fit.curvature import Curvature
from gllvm_py._fit.laplace import Laplace
from gllvm_py._fit.objective import Objective
from gllvm_py._fit.problem import Penalty, Problem
from gllvm_py._fit.recentre import without_alias
from gllvm_py._fit.starts import Starts, with_fitted_variances

SCREENING_TOLERANCE = 3e-3
PRELIMINARY_TOLERANCE = 1.0
COARSE_TOLERANCE = 0.03
MOST_PRELIMINARY_STEPS = 100
AGREEMENT = 0.05
# A start is given up if this many rounds like its last would not bring it to the best. Climbs cross long plateaus.
PATIENCE = 30
MOST_SCREENING_STEPS = 300
WORTHWHILE, FAR_APART = 0.5, 50.0  # differences between optima
LARGE_WORK, WORK_PER_LEVEL = 300_000, 50  # in cells
LARGE_STARTS, MOST_STARTS = 4, 24
RUGGED_PATIENCE = 16  # starts without a gain, where there are many optima and most lie far below the best


@dataclass(frozen=True)
class Settings:
    """`penalty` is the fit's own; `guide` steadies the variational fit from which EVA and LA start."""

    method: str
    penalty: Penalty
    guide: Penalty
    n_init: int | None
    random_first: bool
    seed: int
    threads: int
    maxiter: int
    tol: float


@dataclass(frozen=True)
class Solution:
    """`start_values` is the penalised objective that each start reached. `failure` is empty for a converged fit."""

    x: np.ndarray
    llf: float
    decrement: float
    iterations: int
    start_values: list[float]
    failure: str
    curvature: Curvature | None = field(default=None, repr=False)

    @property
    def agreeing(self) -> int:
        return _agreeing(self.start_values)

    @property
    def unconfirmed(self) -> bool:
        """Whether other starts were made and none of them reached this optimum."""
        return self.agreeing == 1 and len(self.start_values) > 1


def _agreeing(values: list[float]) -> int:
    return sum(value > max(values) - AGREEMENT for value in values)


def _starts_to_wait(lags: np.ndarray, work: int) -> int:
    """How many starts may fail to gain: few where each is dear, and more, the more optima they have found."""
    if work > LARGE_WORK / 10:
        return 2 if work > LARGE_WORK else 5
    optima = 1 + int((np.diff(lags) > AGREEMENT + 0.1 * lags[1:]).sum())
    return RUGGED_PATIENCE if optima > 3 and np.quantile(lags, 0.6) > FAR_APART else min(3 + 2 * optima, 10)


def make_objective(problem: Problem, method: str, penalty: Penalty, threads: int) -> Objective | Laplace:
    if method == "LA" and problem.has_random_effects:
        return Laplace(problem, penalty, threads)
    return Objective(problem, method, penalty, threads)


class Search:
    """`on_round` is told the number of the current start and the best objective so far."""

    def __init__(self, problem: Problem, settings: Settings, on_round: Callable[[int, float], None]) -> None:
        self.problem, self.settings = problem, settings
        self.on_round = lambda value: on_round(len(self.values) + 1, max([value, *self.values]))
        self.objective = make_objective(problem, settings.method, settings.penalty, settings.threads)
        self.guide = None
        if settings.method in ("EVA", "LA") and (problem.shape.random_axes or problem.species.groups):
            # Neither is a bound, and from a poor start either can run off.
            method = "VA" if all(family.has_bound for family in problem.community.families) else "QVA"
            self.guide = Objective(problem, method, settings.guide, settings.threads)
        elif problem.shape.quadratic and problem.shape.random_axes:
            self.guide = Objective(problem, settings.method, settings.penalty, settings.threads, coarse=True)
        self.starts = Starts(problem, settings.seed)
        self.values: list[float] = []
        self.best: Ascent | None = None
        self.iterations = 0

    def run(self, given: Callable[[Starts], np.ndarray] | None = None, exact: bool = False) -> Solution:
        """`given` makes the first start; if `exact`, it is an optimum of a problem like this one."""
        settings = self.settings
        single = settings.n_init == 1 or not self.problem.shape.axes
        tolerance = settings.tol if single else max(settings.tol, SCREENING_TOLERANCE)
        for x in self._starts(given):
            self._climb(x, tolerance, exact and not self.values)
            if single or self._enough():
                break
        assert self.best is not None
        if not single and max(self.values) > -np.inf:
            self._finish(self.best)
        self._pull_back(self.best)
        self._settle_on_zero(self.best)
        return self._solution(self.best)

    def _settle_on_zero(self, best: Ascent) -> None:
        """Where the objective is nearly flat in a dispersion, a climb stops just short of its boundary."""
        point, index = best.point, self.problem.may_be_zero
        for reach in (0.05, 0.01) if point.cells is not None else ():
            if (near := (np.abs(point.x[index]) < reach) & (np.abs(point.x[index]) > 5e-4)).any():
                x = point.x.copy()
                x[index[near]] = 0
                if (trial := self.objective(x, point)).value > point.value - 1e-8:
                    best.point = trial
                    return

    def _pull_back(self, best: Ascent) -> None:
        """Under LA a species with huge loadings has several maxima of its own, and a climb may overshoot the best."""
        problem, x = self.problem, best.point.x.copy()
        far = problem.far_loadings(x)
        if self.objective.method != "LA" or best.point.cells is None or not far.any():
            return
        x[problem.axes.loadings[far]] /= 2
        x[problem.own_index[far]] /= 2
        again = Ascent(self.objective, x, self.on_round, fresh=False)
        again.run(self.settings.tol, self.settings.maxiter)
        self.iterations += again.iterations
        if again.point.value > best.point.value and again.decrement < VERDICT:
            self.best, self.values[int(np.argmax(self.values))] = again, again.point.value

    def _finish(self, best: Ascent) -> None:
        before, place = best.iterations, int(np.argmax(self.values))
        # Later starts have left their own quadrature rules in the objective.
        if self.objective.variational.likelihood.uses_quadrature:
            self.objective.refine_quadrature(best.point, may_coarsen=True)
            best.point = self.objective(best.point.x, best.point)
        best.run(self.settings.tol, before + self.settings.maxiter)
        self.iterations += best.iterations - before
        self.values[place] = -np.inf if best.ran_off else float(best.point.value)

    def _starts(self, given: Callable[[Starts], np.ndarray] | None) -> Iterator[np.ndarray]:
        starts = self.starts
        if given is not None:
            yield given(starts)
        if not (self.settings.random_first and self.problem.shape.axes):
            yield starts.leading()
        yield starts.random()
        yield starts.random()
        while True:
            if self.best is not None and max(self.values) > -np.inf:
                yield starts.swapped(self.best.point.x)
                # Jolts search near the best, which is pointless once starts keep returning to it.
                if _agreeing(self.values) < 2:
                    yield starts.jolted(self.best.point.x)
            yield starts.random()
            yield starts.random()

    def _climb(self, x: np.ndarray, tolerance: float, exact: bool) -> None:
        first = self.objective.variational if self.guide is None else self.guide
        if not exact:
            first.likelihood.node_counts = np.minimum(first.likelihood.node_counts, 3)
            x = with_fitted_variances(first, x)
            if self.guide is not None:
                preliminary = Ascent(self.guide, x, self.on_round)
                coarse = self.problem.shape.quadratic
                preliminary.run(COARSE_TOLERANCE if coarse else PRELIMINARY_TOLERANCE, MOST_PRELIMINARY_STEPS)
                x, self.iterations = preliminary.point.x, self.iterations + preliminary.iterations
        ascent = Ascent(self.objective, x, self.on_round, fresh=self.guide is None and not exact)
        if tolerance == self.settings.tol:
            ascent.run(tolerance, self.settings.maxiter)
        else:
            ascent.run(tolerance, min(self.settings.maxiter, MOST_SCREENING_STEPS), self._screened)
        self.iterations += ascent.iterations
        self.values.append(-np.inf if ascent.ran_off else float(ascent.point.value))
        if self.best is None or self.values[-1] > max(self.values[:-1]):
            self.best = ascent

    def _screened(self, ascent: Ascent) -> bool:
        """Whether a climb has shown how it ranks."""
        lag, pace = max(self.values, default=-np.inf) - ascent.point.value, max(ascent.rise, ascent.decrement)
        return ascent.rounds > 2 and (lag > 0.5 + PATIENCE * pace or pace < AGREEMENT / 4)

    def _enough(self) -> bool:
        """Stop when starts all agree, or have long failed to do better."""
        values, problem = np.array(self.values), self.problem
        if self.settings.n_init is not None:
            return len(values) >= self.settings.n_init
        if not np.isfinite(values).any():
            return len(values) >= 3
        lags = np.minimum(values.max() - values, 1e100)
        work = problem.y.size + WORK_PER_LEVEL * sum(len(side.shared_index) for side in problem.sides)
        if (lags < AGREEMENT).all():
            return len(values) >= (2 if work > LARGE_WORK else 6 if self.starts.has_rivals else 3)
        if len(values) >= (LARGE_STARTS if work > LARGE_WORK else MOST_STARTS):
            return True
        since_last_gain = len(values) - 1 - int(np.argmax(lags < WORTHWHILE))
        return since_last_gain >= _starts_to_wait(np.sort(lags), work)

    def _solution(self, ascent: Ascent) -> Solution:
        point, failure = ascent.point, ""
        if point.cells is None:
            failure = "the objective was not finite from any start"
        elif ascent.ran_off:
            failure = "EVA ran off: its expansion is no bound, and has no finite maximum here. Use method='QVA'"
        elif not ascent.decrement < max(VERDICT, 10 * self.settings.tol, 1e-11 * abs(point.value)):
            failure = (
                f"after {ascent.iterations} steps the gradient still promises a rise of {ascent.decrement / 2:.2g}"
            )
        llf = np.nan if point.cells is None or ascent.ran_off else point.value - point.cells.penalty
        x = without_alias(self.problem, point.x)
        return Solution(x, float(llf), ascent.decrement, self.iterations, self.values, failure, ascent.curvature)
