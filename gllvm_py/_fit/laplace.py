"""The Laplace approximation, over all of one side's random effects jointly.

It is EVA with the covariance at its best and the means at the mode, so it is built from EVA's passes: Newton steps
find the mode, and one more pass adds how the mode moves with the parameters.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gllvm_py._fit.curvature import Curvature
from gllvm_py._fit.field import Field, Loaded
from gllvm_py._fit.layout import Component, constant_map
from gllvm_py._fit.objective import Objective, Pass, Point, outside
from gllvm_py._fit.problem import Penalty, Problem
from gllvm_py._linalg.packed import pack_roots
from gllvm_py._optimize.lbfgs import Memory, line_search
from gllvm_py.covariance import Independent

MOST_NEWTON_STEPS = 60
LARGEST_STEP = 2.0
NUDGE = 1e-6


class Laplace:
    """The gradient is zero in the random effects and their covariances, and a point's x holds their fitted values."""

    method = "LA"

    def __init__(self, problem: Problem, penalty: Penalty, threads: int) -> None:
        self.problem = problem
        self.exact = self.variational = Objective(problem, "LA", penalty, threads)
        if any(family.concave_laplace for family in problem.community.families):
            self.variational = Objective(problem, "EVA", penalty, threads)
        self.side = 0 if problem.sites.random_slots else 1
        self.field = Field(self._residuals() + problem.sides[self.side].components)
        self._joint: Loaded | None = None
        self.certain = self.variational.shared_covariances([(self.side, np.zeros(1, int), np.zeros((1, 1, 1)))])

    def _residuals(self) -> list[Component]:
        d, n, axes = self.problem.shape.local_axes, self.problem.sites.rows, self.problem.axes
        if d == 0:
            return []
        factor = constant_map(np.eye(d))
        if (scales := axes.scales) is not None:
            factor = replace(scales, function=lambda hyper: scales.function(hyper)[..., None] * np.eye(d))
        return [
            Component(np.arange(d), Independent(n), np.arange(n), np.tile(np.eye(d), (n, 1, 1)), factor, axes.residuals)
        ]

    def for_curvature(self, point: Point) -> Point:
        return self.variational(point.x, None, 1e-3)

    def for_errors(self, x: np.ndarray) -> Point:
        """EVA at these parameters, with q at EVA's own best: its curvature then differs from LA's only slightly.

        At the mode itself, where EVA still has a slope, that curvature need not even be negative.
        """
        eva, side = self.variational, self.problem.sides[self.side]
        moving = np.zeros(len(x), bool)
        moving[self.field.index] = moving[self.problem.axes.roots] = True
        point, memory = eva(x), Memory(len(x))
        if point.cells is None:
            return point
        system = Curvature(eva, point, 0).sides[self.side].system(np.where(moving, 0.01, 1e14))

        def solve(right: np.ndarray) -> np.ndarray:
            step = np.zeros(len(x))
            step[side.index] = system.solve(right[side.index] * moving[side.index])
            return step * moving

        for _ in range(15):
            direction = memory.direction(point.gradient, solve)
            if not direction @ point.gradient > 1e-4:
                break
            trial = line_search(lambda x, near=point: eva(x, near, 1e-6), point, direction, 1.0, 0.0)  # type: ignore[misc]
            if trial is None:
                break
            memory.remember(point, trial)
            point = trial
        return point

    def refine_quadrature(self, point: Point, may_coarsen: bool) -> bool:
        return False

    def __call__(self, x: np.ndarray, near: Point | None = None, slack: float = 1e-10) -> Point:
        eva, index = self.variational, self.field.index
        loaded, joint = eva.load(x), self._joint or Loaded(self.field, x)
        if not self.field.has_hyperparameters:
            self._joint = joint

        def evaluate(
            x: np.ndarray, shared: tuple = self.certain, by: Objective = self.exact
        ) -> tuple[float, np.ndarray, Pass]:
            cells = by.one_pass(x, eva.tables(x, loaded), shared, joint=True)
            return *eva.through_means(x, cells, loaded), cells

        mode = self._mode(x, joint, evaluate, min(1e-2 * slack, 1e-5))
        if mode is None:
            return outside(x)
        x, (value, joint_gradient, cells), weights, mode_factor, log_ratio, step = mode
        factor = mode_factor
        if eva is not self.exact:
            weights = eva.weights(evaluate(x, by=eva)[2], self.side, self.field.slots)
            factor, log_ratio = joint.factor(weights)
        posterior = joint.posterior(factor)
        shared = eva.shared_covariances([(self.side, self.field.slots, posterior.slots)])
        _, gradient, cells = evaluate(x, shared, eva)
        joint.add_hyper_slopes(gradient, None, (weights, posterior))
        # The step that was left untaken still counts, to first order.
        value += log_ratio + (gradient[index] - 0.5 * joint_gradient[index]) @ step
        response = self.field.cholesky.solve(mode_factor, gradient[index])
        length = NUDGE / (np.abs(response).max() + 1e-300)
        gradient += (evaluate(_moved(x, index, length * response))[1] - joint_gradient) / length
        gradient[index] = 0
        x = _moved(x, index, step)
        if d := self.problem.shape.local_axes:
            x[self.problem.axes.roots] = pack_roots(posterior.effects[self.field.pattern_of_row, :d, :d])
        return eva.point(x, value, gradient, cells)

    def _mode(self, x: np.ndarray, joint: Loaded, evaluate: Callable, slack: float) -> tuple | None:
        index, state = self.field.index, evaluate(x)
        for _ in range(MOST_NEWTON_STEPS):
            value, gradient, cells = state
            if not np.isfinite(value):
                return None
            weights = self.variational.weights(cells, self.side, self.field.slots)
            factor, log_ratio = joint.factor(weights)
            if not (concave := np.isfinite(log_ratio)):
                spectrum, vectors = np.linalg.eigh(np.nan_to_num(weights))
                factor, _ = joint.factor(vectors * np.abs(spectrum)[:, None] @ vectors.mT)
            step = self.field.cholesky.solve(factor, gradient[index])
            rise = step @ gradient[index]
            if not rise > max(slack, 1e-15 * abs(value)):
                return (x, state, weights, factor, log_ratio, step) if concave else None
            step *= min(1.0, LARGEST_STEP / np.abs(step).max())
            for _ in range(20):
                state = evaluate(trial := _moved(x, index, step))
                if state[0] >= value - 1e-12 * abs(value):
                    break
                step /= 3
            else:
                return None
            x = trial
        return None


def _moved(x: np.ndarray, index: np.ndarray, step: np.ndarray) -> np.ndarray:
    moved = x.copy()
    moved[index] += step
    return moved
