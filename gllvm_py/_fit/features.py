"""From a row of a table to the features whose products give each cell's mean and variance.

For site i and species j, the predictor's mean is site.mean[i] @ species.mean[j], and likewise its variance and the
prior on loadings. The maps themselves are kernels, which work row by row.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gllvm_py._fit.problem import Penalty, Problem
from gllvm_py._kernels.rows import SiteMap, SpeciesMap
from gllvm_py._linalg.packed import places, triangle


class Features(NamedTuple):
    """`prior` is empty without a prior on loadings, and so are the sites' `parameters`."""

    mean: np.ndarray
    variance: np.ndarray
    prior: Any = None
    parameters: Any = None


class Pulled(NamedTuple):
    """Slopes in a side's table, in the packed covariance of its random slots, and in the residual scales."""

    table: np.ndarray
    covariance: np.ndarray
    scales: np.ndarray


def side_maps(problem: Problem, penalty: Penalty, nodes: np.ndarray) -> tuple[SiteMap, SpeciesMap]:
    """`nodes` integrate quadratic axes."""
    shape, covariates = problem.shape, np.ascontiguousarray(problem.covariates)
    rows, columns = triangle(problem.species.random_slots)
    products = np.ascontiguousarray(covariates[:, rows] * covariates[:, columns] * (2 - (rows == columns)))
    slopes = range(shape.covariates - len(problem.own_columns) + problem.own_intercept, shape.covariates)
    return (
        SiteMap(shape, problem.sites, covariates, products, nodes, penalty.loadings is not None),
        SpeciesMap(shape, problem.species, problem.sites.random_slots, problem.natural, penalty, slopes),
    )


def slot_weights(d_covariance: np.ndarray, slots: np.ndarray, order: int) -> np.ndarray:
    """The precision W = -2 dF/dS that the data lend to these slots, from slopes in the packed covariance S."""
    chosen, multiples = _slot_places(tuple(slots.tolist()), order)
    return d_covariance.take(chosen, axis=1) * multiples


@cache
def _slot_places(slots: tuple[int, ...], order: int) -> tuple[np.ndarray, np.ndarray]:
    return places(order)[np.ix_(slots, slots)], -1.0 - np.eye(len(slots))
