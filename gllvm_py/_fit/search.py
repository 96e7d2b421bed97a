"""The search over starts, and the verdict on where it ended."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from gllvm_py._fit.ascent import Ascent
from gllvm_py._fit.curvature import Curvature
from gllvm_py._fit.laplace import Laplace
from gllvm_py._fit.objective import Objective
from gllvm_py._fit.problem import Penalty, Problem
from gllvm_py._fit.recentre import without_alias
from gllvm_py._fit.starts import Starts, with_fitted_variances

SCREENING_TOLERANCE = 2e-3
PRELIMINARY_TOLERANCE = 3.0
AGREEMENT = 0.05
VERDICT_TOLERANCE = 1e-3
RUNAWAY_VARIANCE = 1e3
LARGE_TABLE = 2_000_000


@dataclass(frozen=True)
class Settings:
    """`penalty` is the fit's own; `guide` steadies the QVA fit from which EVA and LA start."""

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
        return sum(value > max(self.start_values) - AGREEMENT for value in self.start_values)


def make_objective(problem: Problem, method: str, penalty: Penalty, threads: int) -> Objective | Laplace:
    if method == "LA" and problem.has_random_effects:
        return Laplace(problem, penalty, threads)
    return Objective(problem, method, penalty, threads)


class Search:
    def __init__(self, problem: Problem, settings: Settings, on_round: Callable[[float], None]) -> None:
        self.problem, self.settings, self.on_round = problem, settings, on_round
        self.objective = make_objective(problem, settings.method, settings.penalty, settings.threads)
        # Neither EVA nor LA is a bound, and from a poor start either can run off.
        guided = settings.method in ("EVA", "LA") and problem.shape.random_axes > 0
        self.guide = Objective(problem, "QVA", settings.guide, settings.threads) if guided else None
        self.starts = Starts(problem, settings.seed)
        self.values: list[float] = []
        self.best: Ascent | None = None
        self.iterations = 0

    def run(self, given: Callable[[Starts], np.ndarray] | None = None, exact: bool = False) -> Solution:
        """`given` makes the first start; if `exact`, it is an optimum of a problem like this one."""
        settings = self.settings
        single = settings.n_init == 1 or (settings.n_init is None and not self.problem.shape.axes)
        tolerance = settings.tol if single else max(settings.tol, SCREENING_TOLERANCE)
        for x in self._starts(given):
            self._climb(x, tolerance, exact and not self.values)
            if single or self._enough():
                break
        assert self.best is not None
        if not single and np.isfinite(self.best.point.value):
            before, place = self.best.iterations, int(np.argmax(self.values))
            self.best = self._resumed(self.best)
            self.best.run(settings.tol, self.best.iterations + settings.maxiter)
            self.iterations += self.best.iterations - before
            self.values[place] = self._standing(self.best)
        return self._solution(self.best)

    def _resumed(self, ascent: Ascent) -> Ascent:
        """Later starts have left their own quadrature rules in the objective."""
        if self.objective.refine_quadrature(ascent.point, may_coarsen=True):
            ascent.point = self.objective(ascent.point.x, ascent.point)
        return ascent

    def _starts(self, given: Callable[[Starts], np.ndarray] | None) -> Iterator[np.ndarray]:
        starts = self.starts
        if given is not None:
            yield given(starts)
        if not (self.settings.random_first and self.problem.shape.axes):
            yield starts.leading(standardised=False)
        while not self.problem.shape.axes:
            yield starts.leading(standardised=False)
        yield starts.random()
        yield starts.leading(standardised=True)
        while True:
            yield starts.random()
            if self.best is not None and np.isfinite(self.best.point.value):
                yield starts.jolted(self.best.point.x, 0.5)

    def _climb(self, x: np.ndarray, tolerance: float, exact: bool) -> None:
        first = self.objective.variational if self.guide is None else self.guide
        if not exact:
            first.likelihood.node_counts = np.minimum(first.likelihood.node_counts, 3)
            x = with_fitted_variances(first, x)
            if self.guide is not None:
                preliminary = Ascent(self.guide, x, self.on_round)
                preliminary.run(PRELIMINARY_TOLERANCE, self.settings.maxiter)
                x, self.iterations = preliminary.point.x, self.iterations + preliminary.iterations
        ascent = Ascent(self.objective, x, self.on_round, fresh=self.guide is None and not exact)
        ascent.run(tolerance, self.settings.maxiter)
        self.iterations += ascent.iterations
        self.values.append(self._standing(ascent))
        if self.best is None or self.values[-1] > max(self.values[:-1]):
            self.best = ascent

    def _standing(self, ascent: Ascent) -> float:
        return -np.inf if self._ran_off(ascent) else float(ascent.point.value)

    def _ran_off(self, ascent: Ascent) -> bool:
        if ascent.point.cells is None:
            return True
        if self.settings.method != "EVA" or not self.problem.has_random_effects:
            return False
        peaks = self.objective.variational.likelihood.peak_variances(*ascent.point.cells.features)
        return bool((peaks > RUNAWAY_VARIANCE * self.problem.unit**2).any())

    def _enough(self) -> bool:
        """Stop once starts agree: the more different optima have been seen, the more evidence it takes."""
        values = np.array(self.values)
        if self.settings.n_init is not None:
            return len(values) >= self.settings.n_init
        agreeing = values > values.max() - AGREEMENT
        large = self.problem.y.size > LARGE_TABLE
        if agreeing.all():
            return len(values) >= (2 if large else 3)
        if large:
            return agreeing.sum() >= 2 or len(values) >= 4
        return (agreeing.sum() >= 3 and len(values) >= 10) or len(values) >= 30

    def _solution(self, ascent: Ascent) -> Solution:
        point, failure = ascent.point, ""
        if point.cells is None:
            failure = "the objective was not finite from any start"
        elif self._ran_off(ascent):
            failure = "EVA ran off: its expansion is no bound, and has no finite maximum here. Use method='QVA'"
        elif not ascent.decrement < max(VERDICT_TOLERANCE, 10 * self.settings.tol, 1e-11 * abs(point.value)):
            failure = (
                f"after {ascent.iterations} steps the gradient still promises a rise of {ascent.decrement / 2:.2g}"
            )
        llf = np.nan if point.cells is None else point.value - point.cells.penalty
        x = without_alias(self.problem, point.x)
        return Solution(x, float(llf), ascent.decrement, self.iterations, self.values, failure, ascent.curvature)
