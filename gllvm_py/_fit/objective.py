"""The variational objective: expected log-likelihood less divergence from the prior."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gllvm_py._fit.features import Features, Pulled, side_maps, slot_weights
from gllvm_py._fit.field import Field, Loaded, Posterior
from gllvm_py._fit.likelihood import Likelihood
from gllvm_py._fit.problem import Penalty, Problem
from gllvm_py._fit.quadrature import node_counts, product_rule
from gllvm_py._kernels.blocks import add_packed, weights_gain
from gllvm_py._linalg.packed import packed_size
from gllvm_py._runtime import ordered_map

MOST_SWEEPS = 30
LARGE_FIELD = 20_000  # entries of the prior, from which a field is worth a thread
Pair = tuple[np.ndarray | None, np.ndarray | None]


class Pass(NamedTuple):
    """One pass over the cells. Each tuple has the sites' entry and then the species'."""

    value: float
    penalty: float
    tables: tuple[np.ndarray, np.ndarray]
    scales: np.ndarray | None
    shared: Pair
    features: tuple[Features, Features]
    slopes: tuple[Features, Features]
    pulled: tuple[Pulled, Pulled]


class Point(NamedTuple):
    """The penalised objective and its gradient at x. The lists have an entry for each field."""

    x: np.ndarray
    value: float
    gradient: np.ndarray
    cells: Pass | None = None
    weights: Sequence[np.ndarray] = ()
    posteriors: Sequence[Posterior] = ()
    loaded: Sequence[tuple[int, Loaded]] = ()

    @property
    def details(self) -> Pass:
        assert self.cells is not None, "a point outside the model has no details"
        return self.cells


def outside(x: np.ndarray) -> Point:
    return Point(x, -np.inf, np.zeros(len(x)))


class Objective:
    """QVA, VA or EVA ("LA" is EVA with the exact second derivative in every family).

    A `coarse` one integrates quadratic axes with few nodes, to find its way cheaply.
    """

    def __init__(self, problem: Problem, method: str, penalty: Penalty, threads: int, coarse: bool = False) -> None:
        self.problem, self.method = problem, method
        nodes, weights = product_rule(problem.shape.random_axes * problem.shape.quadratic, 3 if coarse else None)
        self.maps = side_maps(problem, penalty, nodes)
        self.likelihood = Likelihood(problem, method, weights, penalty.ceilings, threads)
        self.fields = [(k, Field(group)) for k, side in enumerate(problem.sides) for group in side.groups]
        self.field_threads = threads if sum(len(each.rows) > LARGE_FIELD for _, each in self.fields) > 1 else 1
        self.held = np.flatnonzero(problem.held)

    @property
    def variational(self) -> "Objective":
        """The objective whose curvature stands for this one's."""
        return self

    def for_curvature(self, point: Point) -> Point:
        return point

    def for_errors(self, x: np.ndarray) -> Point:
        point = self(x)
        return self(x, point) if point.cells is not None and self.refine_quadrature(point, True) else point

    def load(self, x: np.ndarray) -> list[tuple[int, Loaded]]:
        return list(ordered_map(lambda each: (each[0], Loaded(each[1], x)), self.fields, self.field_threads))

    def tables(self, x: np.ndarray, loaded: list[tuple[int, Loaded]]) -> tuple[np.ndarray, np.ndarray]:
        sides = self.problem.sides
        tables = sides[0].fixed.at(x), sides[1].fixed.at(x)
        for side, each in loaded:
            tables[side][:, sides[side].first_slot + each.field.slots] += each.mean(x[each.field.index])
        return tables

    def one_pass(self, x: np.ndarray, tables: tuple[np.ndarray, np.ndarray], shared: Pair, joint: bool = False) -> Pass:
        scales = self.problem.axes.scales(x) if self.problem.axes.scales and self.problem.shape.local_axes else None
        given = (tables[0], scales, shared[0], joint), (tables[1], None, shared[1], joint)
        (site, own), (species, penalty) = self.maps[0].features(*given[0]), self.maps[1].features(*given[1])
        site, species = Features(*site), Features(*species)
        value, paid, d_site, d_species = self.likelihood(site, species)
        if site.prior.size:
            d_site = d_site._replace(prior=species.prior.sum(axis=0))
            d_species = d_species._replace(prior=site.prior.sum(axis=0))
            penalty += d_site.prior.dot(d_species.prior)
        pulled = Pulled(*self.maps[0].pull(*given[0], d_site)), Pulled(*self.maps[1].pull(*given[1], d_species))
        return Pass(
            value + own + penalty, penalty - paid, tables, scales, shared, (site, species), (d_site, d_species), pulled
        )

    def through_means(
        self, x: np.ndarray, cells: Pass, loaded: list[tuple[int, Loaded]], spreads: list | None = None
    ) -> tuple[float, np.ndarray]:
        """The value without the fields' covariances; the gradient has them if `spreads` gives each (W, posterior)."""
        value, gradient, sides = cells.value, np.zeros(len(x)), self.problem.sides
        for own, pulled in zip(sides, cells.pulled, strict=True):
            own.fixed.add_slope(pulled.table, gradient)
        if cells.scales is not None and self.problem.axes.scales is not None:
            self.problem.axes.scales.add_slope(x, cells.pulled[0].scales, gradient)
        for place, (side, each) in enumerate(loaded):
            u, d_slots = x[each.field.index], cells.pulled[side].table[:, sides[side].first_slot + each.field.slots]
            pull = each.pull(u)
            value -= 0.5 * u @ pull
            gradient[each.field.index] = each.slope(d_slots) - pull
            each.add_hyper_slopes(gradient, (u, d_slots), spreads[place] if spreads else None)
        return value, gradient

    def shared_covariances(self, parts: list[tuple[int, np.ndarray, np.ndarray]]) -> Pair:
        """Pack and add up covariances, each given with its side and its slots."""
        sides = self.problem.sides
        shared = [np.zeros((side.rows, packed_size(side.random_slots))) if side.groups else None for side in sides]
        for side, slots, covariance in parts:
            if shared[side] is None:
                shared[side] = np.zeros((sides[side].rows, packed_size(sides[side].random_slots)))
            add_packed(covariance, slots, shared[side])
        return shared[0], shared[1]

    def weights(self, cells: Pass, side: int, slots: np.ndarray) -> np.ndarray:
        return slot_weights(cells.pulled[side].covariance, slots, self.problem.sides[side].random_slots)

    def __call__(
        self, x: np.ndarray, near: Point | None = None, slack: float = 1e-10, sweeps: int = MOST_SWEEPS
    ) -> Point:
        """Evaluate at x. The fields' covariances start from those at `near`, and end within `slack` of their best.

        With a negative `slack`, they take all their `sweeps`.
        """
        if self.fields:
            return self._with_fields(x, near, slack, sweeps)
        cells = self.one_pass(x, self.tables(x, []), (None, None))
        return self.point(x, *self.through_means(x, cells, []), cells)

    def point(self, x: np.ndarray, value: float, gradient: np.ndarray, cells: Pass) -> Point:
        gradient[self.held] = 0
        return Point(x, value, gradient, cells) if math.isfinite(value + gradient.dot(gradient)) else outside(x)

    def _with_fields(self, x: np.ndarray, near: Point | None, slack: float, sweeps: int) -> Point:
        loaded = self.load(x)
        tables = self.tables(x, loaded)

        def targets(cells: Pass) -> list[np.ndarray]:
            return [self.weights(cells, side, each.slots) for side, each in self.fields]

        weights = near.weights if near else targets(self.one_pass(x, tables, self.shared_covariances([])))
        best, share = None, 1.0
        for _ in range(sweeps):
            trial = self._sweep(x, loaded, tables, weights)
            if best is None and trial is None:
                weights = [np.abs(each) * np.eye(each.shape[1]) for each in weights]
                continue
            if trial is not None and (best is None or trial[0] >= best[0] - 1e-13 * abs(best[0])):
                best, aims = trial, targets(trial[1])
                if slack >= 0 and not sum(map(weights_gain, [each.slots for each in best[2]], best[3], aims)) > slack:
                    break
            elif best is None or (share := share / 2) < 0.05:
                break
            weights = [old + share * (aim - old) for old, aim in zip(best[3], aims, strict=True)]
        if best is None:
            return outside(x)
        total, cells, posteriors, _ = best
        value, gradient = self.through_means(x, cells, loaded, list(zip(aims, posteriors, strict=True)))
        following = [old + share * (aim - old) for old, aim in zip(best[3], aims, strict=True)]
        point = self.point(x, value + total - cells.value, gradient, cells)
        return point._replace(weights=following, posteriors=posteriors, loaded=loaded)

    def _sweep(self, x: np.ndarray, loaded: list, tables: tuple, weights: Sequence[np.ndarray]) -> tuple | None:
        """The objective, but for the prior of the fields' means, when their covariances follow from `weights`."""

        def spread(place: int) -> tuple[float, Posterior | None]:
            factor, log_ratio = loaded[place][1].factor(weights[place])
            if not np.isfinite(log_ratio):
                return np.nan, None
            posterior = loaded[place][1].posterior(factor)
            return log_ratio + 0.5 * np.vdot(weights[place], posterior.slots), posterior

        values, posteriors = zip(*ordered_map(spread, range(len(loaded)), self.field_threads), strict=True)
        if np.isnan(total := sum(values)):
            return None
        parts = [(side, each.slots, own.slots) for (side, each), own in zip(self.fields, posteriors, strict=True)]
        cells = self.one_pass(x, tables, self.shared_covariances(parts))
        return total + cells.value, cells, posteriors, weights

    def refine_quadrature(self, point: Point, may_coarsen: bool) -> bool:
        """Choose each species' rule for its variances at this point; true if the objective has changed."""
        likelihood = self.likelihood
        if not likelihood.uses_quadrature:
            return False
        needed = node_counts(likelihood.peak_variances(*point.details.features))
        if not may_coarsen:
            needed = np.maximum(needed, likelihood.node_counts)
        changed, likelihood.node_counts = bool((needed != likelihood.node_counts).any()), needed
        return changed
