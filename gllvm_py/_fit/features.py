"""From a row of a table to the features whose products give each cell's mean and variance.

For site i and species j, the predictor's mean is site.mean[i] @ species.mean[j], and likewise its variance and the
prior on loadings. Each map works row by row, and returns the function that carries slopes back through it.
"""

from collections.abc import Callable
from copy import copy
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gllvm_py._fit.problem import Penalty, Problem
from gllvm_py._fit.quadrature import product_rule
from gllvm_py._kernels.blocks import (
    gaussian_moments,
    gaussian_slopes,
    packed_outer,
    packed_outer_slope,
    quadratic_nodes,
    quadratic_slopes,
)
from gllvm_py._linalg.packed import packed_size, places
from gllvm_py.families.parameters import NON_NEGATIVE

LEAST_SCORE_VARIANCE = 1e-10


class Features(NamedTuple):
    """`prior` is None without a prior on loadings, and sites have no `parameters`."""

    mean: np.ndarray
    variance: np.ndarray
    prior: Any = None
    parameters: Any = None


class Pulled(NamedTuple):
    """Slopes in a side's table, in the packed covariance of its random slots, and in the residual scales."""

    table: np.ndarray
    covariance: np.ndarray
    scales: Any = None


class Mapped(NamedTuple):
    """`own` is what the rows add to the objective by themselves; `pull` includes its slope."""

    features: Features
    own: float
    pull: Callable[[Features], Pulled]


def _beside(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.concatenate([left, right], axis=1) if left.shape[1] else right


class SiteMap:
    """Features start with the covariates, which are constant: slopes come without those columns.

    A quadratic predictor is not Gaussian, so each site becomes `layers` rows, at quadrature nodes of its scores.
    """

    def __init__(self, problem: Problem, penalty: Penalty, coarse: bool) -> None:
        self.shape = shape = problem.shape
        self.sites, self.random_slots = problem.sites.rows, problem.sites.random_slots
        self._unit_scales = np.ones(shape.local_axes)
        self.penalised = penalty.loadings is not None
        self.nodes, self.weights = product_rule(shape.random_axes if shape.quadratic else 0, 3 if coarse else None)
        self.layers = len(self.weights)
        self.covariates = problem.covariates if self.layers == 1 else np.repeat(problem.covariates, self.layers, 0)
        self.covariate_products = packed_outer(self.covariates[:, : problem.species.random_slots], 2.0)
        self.constant_columns = shape.covariates, self.covariate_products.shape[1]

    def stacked(self, copies: int) -> "SiteMap":
        """The map of that many tables, one under another, without the constant features."""
        stacked = copy(self)
        stacked.covariates = stacked.covariate_products = np.empty((0, 0))
        return stacked

    def __call__(self, table: np.ndarray, scales: np.ndarray | None, shared: np.ndarray | None, joint: bool) -> Mapped:
        """`shared` is the covariance that components give the slots; if `joint`, it has the residuals' too."""
        slots, covariance, divergence, pull_moments = self._moments(table, scales, shared, joint)
        mean, variance, pull_layers = (self._quadratic if self.shape.quadratic else _linear)(slots, covariance)
        prior, pull_prior = self._second_moments(slots, covariance) if self.penalised else (None, None)

        def pull(slopes: Features) -> Pulled:
            d_slots, d_covariance = pull_layers(slopes.mean, slopes.variance)
            if pull_prior is not None:
                d_slots, d_covariance = d_slots.copy(), d_covariance.copy()
                pull_prior(slopes.prior, d_slots, d_covariance)
            return pull_moments(d_slots, d_covariance)

        features = Features(_beside(self.covariates, mean), _beside(self.covariate_products, variance), prior)
        return Mapped(features, -divergence, pull)

    def _moments(self, table: np.ndarray, scales: np.ndarray | None, shared: np.ndarray | None, joint: bool) -> tuple:
        """The mean and packed covariance of the slots under q."""
        if not self.shape.local_axes:
            covariance = np.empty((len(table), 0)) if shared is None else shared
            return table, covariance, 0.0, lambda d_slots, d_covariance: Pulled(d_slots, d_covariance)
        scales = self._unit_scales if scales is None else scales
        slots, covariance, divergence = gaussian_moments(table, scales, shared, joint)

        def pull(d_slots: np.ndarray, d_covariance: np.ndarray) -> Pulled:
            d_table, d_scales = gaussian_slopes(table, scales, d_slots, d_covariance, joint)
            return Pulled(d_table, d_covariance, d_scales)

        return slots, covariance, divergence, pull

    def _quadratic(self, slots: np.ndarray, covariance: np.ndarray) -> tuple:
        d, n = self.shape.axes, len(slots)
        random_rows = int(self.random_slots > d)
        layered, roots = quadratic_nodes(slots, covariance, self.nodes, d, LEAST_SCORE_VARIANCE)

        def pull(d_mean: np.ndarray, d_variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            d_covariance = np.zeros(covariance.shape)
            if random_rows:
                d_covariance[:, -1] = d_variance.reshape(n, -1).sum(axis=1)
            return quadratic_slopes(
                layered, roots, self.nodes, d, d_mean.reshape(layered.shape), d_covariance
            ), d_covariance

        row_variance = np.repeat(covariance[:, covariance.shape[1] - random_rows :], self.layers, axis=0)
        return layered.reshape(n * self.layers, -1), row_variance, pull

    def _second_moments(self, slots: np.ndarray, covariance: np.ndarray) -> tuple:
        """The prior is on the mean square of the latent predictor, so rescaling the scores cannot evade it."""
        d, size = self.shape.axes, packed_size(self.shape.axes)
        random, diagonal = min(size, covariance.shape[1]), places(d).diagonal()
        moments = packed_outer(slots[:, :d], 1.0)
        moments[:, :random] += covariance[:, :random]

        def pull(slopes: np.ndarray, d_slots: np.ndarray, d_covariance: np.ndarray) -> None:
            d_moments = np.broadcast_to(slopes[:, :size] / self.sites, moments.shape)
            if self.shape.quadratic:
                d_moments = d_moments.copy()
                d_moments[:, diagonal] += 2 * moments[:, diagonal] * slopes[:, size:] / self.sites
            d_slots[:, :d] += packed_outer_slope(slots[:, :d], d_moments, 1.0)
            d_covariance[:, :random] += d_moments[:, :random]

        return (_beside(moments, moments[:, diagonal] ** 2) if self.shape.quadratic else moments) / self.sites, pull


def _linear(slots: np.ndarray, covariance: np.ndarray) -> tuple:
    return slots, covariance, lambda d_mean, d_variance: (d_mean, d_variance)


class SpeciesMap:
    layers = 1
    constant_columns = 0, 0

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        self.shape, self.natural, self.penalty = problem.shape, problem.natural, penalty
        self.random_slots = problem.sites.random_slots
        self.slope_columns = problem.own_columns[int(problem.own_intercept) :]
        self.ones = np.ones((problem.species.rows, 1))
        self.nothing, self.stack = np.empty((problem.species.rows, 0)), (1, problem.species.rows, self.natural.count)

    def stacked(self, copies: int) -> "SpeciesMap":
        stacked, penalty = copy(self), self.penalty
        stacked.stack, stacked.ones = (copies, *self.stack[1:]), np.ones((copies * len(self.ones), 1))
        stacked.nothing = stacked.ones[:, :0]
        stacked.penalty = Penalty(
            *(each if each is None else np.tile(each, copies) for each in (penalty.loadings, penalty.slopes))
        )
        return stacked

    def __call__(self, table: np.ndarray, scales: np.ndarray | None, shared: np.ndarray | None, joint: bool) -> Mapped:
        shape, k, end = self.shape, self.shape.covariates, self.shape.covariates + self.shape.axes
        shared = self.nothing if shared is None else shared
        mean = _beside(table[:, :end], self.ones) if shape.row_effect else table[:, :end]
        loadings = table[:, k:end]
        if shape.quadratic:
            curvatures, curvature_slopes = NON_NEGATIVE.natural(table[:, end : shape.first_family_column])
            mean, products = _beside(mean, -curvatures), self.ones if self.random_slots > shape.axes else self.nothing
        else:
            products = packed_outer(mean[:, k : k + self.random_slots], 2.0)
        parameters = table[:, shape.first_family_column :]
        if self.natural.count:
            parameters, parameter_slopes = self.natural(parameters.reshape(self.stack))
        parameters = parameters.reshape(len(table), self.natural.count)
        prior, own = None, 0.0
        if self.penalty.loadings is not None:
            weight = -0.5 * self.penalty.loadings[:, None]
            prior = packed_outer(loadings, 2.0)
            prior = weight * (_beside(prior, curvatures**2) if shape.quadratic else prior)
        if self.penalty.slopes is not None:
            d_own = -self.penalty.slopes[:, None] * table[:, self.slope_columns]
            own = 0.5 * np.vdot(d_own, table[:, self.slope_columns])

        def pull(slopes: Features) -> Pulled:
            d_table = np.empty(table.shape)
            d_table[:, :end] = slopes.mean[:, :end]
            if shape.quadratic:
                d_curvatures = -slopes.mean[:, -shape.axes :]
                if slopes.prior is not None:
                    d_curvatures += 2 * weight * curvatures * slopes.prior[:, -shape.axes :]
                d_table[:, end : shape.first_family_column] = d_curvatures * curvature_slopes
            elif self.random_slots:
                d_products = slopes.variance[:, shared.shape[1] :]
                d_partners = packed_outer_slope(mean[:, k : k + self.random_slots], d_products, 2.0)
                d_table[:, k : min(end, k + self.random_slots)] += d_partners[:, : shape.axes]
            if slopes.prior is not None:
                d_table[:, k:end] += packed_outer_slope(loadings, weight * slopes.prior, 2.0)
            if self.penalty.slopes is not None:
                d_table[:, self.slope_columns] += d_own
            if self.natural.count:
                d_raw = self.natural.raw_slope(parameter_slopes, slopes.parameters.reshape(self.stack))
                d_table[:, shape.first_family_column :] = d_raw.reshape(parameters.shape)
            return Pulled(d_table, slopes.variance[:, : shared.shape[1]])

        return Mapped(Features(mean, _beside(shared, products), prior, parameters), own, pull)


def slot_weights(d_covariance: np.ndarray, slots: np.ndarray, order: int) -> np.ndarray:
    """The precision W = -2 dF/dS that the data lend to these slots, from slopes in the packed covariance S."""
    chosen, multiples = _slot_places(tuple(slots.tolist()), order)
    return d_covariance.take(chosen, axis=1) * multiples


@cache
def _slot_places(slots: tuple[int, ...], order: int) -> tuple[np.ndarray, np.ndarray]:
    return places(order)[np.ix_(slots, slots)], -1.0 - np.eye(len(slots))
