"""The variational objective: expected log-likelihood less divergence from the prior."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from gllvm_py._fit.features import Features, Mapped, Pulled, SiteMap, SpeciesMap, slot_weights
from gllvm_py._fit.field import Field, Loaded, Posterior
from gllvm_py._fit.likelihood import Likelihood
from gllvm_py._fit.problem import Penalty, Problem
from gllvm_py._fit.quadrature import node_counts
from gllvm_py._linalg.packed import pack, packed_size, places
from gllvm_py._runtime import ordered_map

MOST_SWEEPS = 30
LARGE_FIELD = 20_000  # entries of the prior, from which a field is worth a thread
Pair = tuple[np.ndarray | None, np.ndarray | None]


@dataclass(frozen=True)
class Pass:
    """One pass over the cells. Each tuple has the sites' entry and then the species'."""

    value: float
    penalty: float
    tables: tuple[np.ndarray, np.ndarray]
    scales: np.ndarray | None
    shared: Pair
    features: tuple[Features, Features]
    slopes: tuple[Features, Features]
    pulled: tuple[Pulled, Pulled]


@dataclass(frozen=True)
class Point:
    """The penalised objective and its gradient at x. The lists have an entry for each field."""

    x: np.ndarray
    value: float
    gradient: np.ndarray
    cells: Pass | None = None
    weights: list[np.ndarray] = field(default_factory=list)
    posteriors: list[Posterior] = field(default_factory=list)
    loaded: list[tuple[int, Loaded]] = field(default_factory=list)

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
        self.maps = SiteMap(problem, penalty, coarse), SpeciesMap(problem, penalty)
        self.likelihood = Likelihood(problem, method, self.maps[0], penalty.ceilings, threads)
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
        tables = sides[0].fixed_table(x), sides[1].fixed_table(x)
        for side, each in loaded:
            tables[side][:, sides[side].first_slot + each.field.slots] += each.mean(x[each.field.index])
        return tables

    def one_pass(self, x: np.ndarray, tables: tuple[np.ndarray, np.ndarray], shared: Pair, joint: bool = False) -> Pass:
        scales = self.problem.axes.scales(x) if self.problem.axes.scales and self.problem.shape.local_axes else None
        site: Mapped = self.maps[0](tables[0], scales, shared[0], joint)
        species: Mapped = self.maps[1](tables[1], None, shared[1], joint)
        value, d_site, d_species = self.likelihood(site.features, species.features)
        penalty = species.own
        if site.features.prior is not None and species.features.prior is not None:
            d_site = d_site._replace(prior=species.features.prior.sum(axis=0, keepdims=True))
            d_species = d_species._replace(prior=site.features.prior.sum(axis=0, keepdims=True))
            penalty += np.vdot(d_site.prior, d_species.prior)  # type: ignore[arg-type]
        features, pulled = (site.features, species.features), (site.pull(d_site), species.pull(d_species))
        return Pass(value + site.own + penalty, penalty, tables, scales, shared, features, (d_site, d_species), pulled)

    def through_means(
        self, x: np.ndarray, cells: Pass, loaded: list[tuple[int, Loaded]], spreads: list | None = None
    ) -> tuple[float, np.ndarray]:
        """The value without the fields' covariances; the gradient has them if `spreads` gives each (W, posterior)."""
        value, gradient, sides = cells.value, np.zeros(len(x)), self.problem.sides
        for own, pulled in zip(sides, cells.pulled, strict=True):
            own.add_slope(pulled.table, gradient)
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
            shared[side][:, pack(places(sides[side].random_slots)[slots[:, None], slots])] += pack(covariance)  # type: ignore[index]
        return shared[0], shared[1]

    def weights(self, cells: Pass, side: int, slots: np.ndarray) -> np.ndarray:
        return slot_weights(cells.pulled[side].covariance, slots, self.problem.sides[side].random_slots)

    def __call__(
        self, x: np.ndarray, near: Point | None = None, slack: float = 1e-10, sweeps: int = MOST_SWEEPS
    ) -> Point:
        """Evaluate at x. The fields' covariances start from those at `near`, and end within `slack` of their best."""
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
                if not sum(map(_gain, best[2], best[3], aims)) > slack:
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
        return replace(point, weights=following, posteriors=posteriors, loaded=loaded)

    def _sweep(self, x: np.ndarray, loaded: list, tables: tuple, weights: list[np.ndarray]) -> tuple | None:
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


def _gain(posterior: Posterior, weights: np.ndarray, aim: np.ndarray) -> float:
    """About the most that moving W to `aim` can add, also where rows share their effects."""
    change = posterior.slots @ (aim - weights)
    share = np.abs(np.einsum("iab,iab->i", posterior.slots, weights))
    return 0.25 * float(
        np.einsum("iab,iba,i->", change, change, 1 / (share + (1e-3 * share.sum() / len(share) + 1e-12)))
    )
