"""The exact log-likelihood, with its gradient and Hessian."""

from functools import cached_property
from itertools import groupby

import numpy as np

from gllvm_py.markov._enumeration import Block, Enumeration, grid_species, pass_seconds
from gllvm_py.markov._grid import WeightUnderflow
from gllvm_py.markov._layout import pack, pair_count, pair_positions, unpack

TYPICAL_STEPS = 10


def exact_seconds(species: int, design: np.ndarray) -> float:
    """Nominal time of an exact fit on one core."""
    sites = len(np.unique(design, axis=0))
    inner = grid_species(species, sites)
    passes = 3 + inner / 4 + design.shape[1] + (species - inner) / 2
    return TYPICAL_STEPS * passes * pass_seconds(species, sites)


class ExactLikelihood:
    """The likelihood of 0/1 table `y`. The first column of `design` is the intercept."""

    def __init__(self, y: np.ndarray, design: np.ndarray, threads: int) -> None:
        self.species, self.threads = y.shape[1], threads
        self.observed = pack(y.T @ design, y.T @ y)
        self.design, self.repeats = np.unique(design, axis=0, return_counts=True)

    def at(self, theta: np.ndarray) -> "ExactPoint":
        return ExactPoint(self, theta)


class ExactPoint:
    """The likelihood at one parameter vector. Derivatives are computed on first use."""

    def __init__(self, likelihood: ExactLikelihood, theta: np.ndarray) -> None:
        self._likelihood = likelihood
        own, beta = unpack(theta, likelihood.species)
        self._sums = Enumeration(likelihood.design @ own.T, beta, likelihood.threads)
        try:
            self.value = float(likelihood.observed @ theta - likelihood.repeats @ self._sums.log_partition)
        except WeightUnderflow:
            self.value = -np.inf

    @property
    def gradient(self) -> np.ndarray:
        return self._likelihood.observed - self._moments[0]

    def solve(self, precision: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """Divide by the negative Hessian plus a prior's `precision`; LinAlgError unless that is positive definite."""
        matrix = self._moments[1] + np.diag(precision)
        np.linalg.cholesky(matrix)
        return np.linalg.solve(matrix, vector)

    def covariance(self, precision: np.ndarray, rescale: np.ndarray) -> np.ndarray:
        """Covariance of the estimates, after each species' own coefficients are multiplied by `rescale`."""
        own = np.kron(np.eye(self._likelihood.species), rescale)
        change = np.eye(len(precision))
        change[: len(own), : len(own)] = own
        return change @ self.solve(precision, change.T)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Expectation and covariance of the sufficient statistics, summed over sites."""
        size = len(self._likelihood.observed)
        expected, information = np.zeros(size), np.zeros((size, size))
        for sites, parts in groupby(self._sums.map_blocks(self._block_moments), key=lambda part: part[0]):
            repeats = self._likelihood.repeats[sites]
            means = np.zeros((len(repeats), size))
            for _, (first, second) in parts:
                means += first
                information += second
            expected += repeats @ means
            information -= (means.T * repeats) @ means
        return expected, information

    def _block_moments(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """A block's share of each site's expected statistics, and of their expected products summed over sites."""
        chance = np.exp(block.log_mass - self._sums.log_partition[block.sites, None])
        weights = (chance * self._likelihood.repeats[block.sites, None]).ravel()
        design = np.repeat(self._likelihood.design[block.sites], len(block.outer), axis=0)
        products = self._sums.block_products(block)
        own = products.diagonal(axis1=1, axis2=2)[:, :, None] * design[:, None, :]
        means = np.hstack([own.reshape(len(own), -1), products[:, *np.triu_indices(products.shape[1], 1)]])
        # Right wherever one of the two statistics is constant within a field; the rest is overwritten.
        second = (means.T * weights) @ means
        multipliers = np.hstack([design, np.tile(block.outer, (len(chance), 1))])
        self._fill_grid_moments(second, block, weights, multipliers, products)
        return np.einsum("sc,scp->sp", chance, means.reshape(*chance.shape, -1)), second

    def _fill_grid_moments(
        self, second: np.ndarray, block: Block, weights: np.ndarray, multipliers: np.ndarray, products: np.ndarray
    ) -> None:
        """Expected products of the statistics that vary over the grid.

        These are the grid's pairs, and its single species times a multiplier: a covariate or an outer species.
        A product of statistics is the presence of the union of their species.
        """
        grid, inner, species = self._sums.grid, self._sums.inner, self._likelihood.species
        own_count = len(second) - pair_count(species)
        pair_place = own_count + pair_positions(species)
        single_place = np.vstack([np.arange(own_count).reshape(species, -1).T, pair_place[inner:]])[:, :inner]
        left, right = np.triu_indices(inner, 1)
        pairs, singles, place = 1 << left | 1 << right, 1 << np.arange(inner), pair_place[left, right]

        for column, rows in enumerate(single_place):
            subsets, order = singles, 3
            if column == 0:  # the pairs share the intercept's multiplier, and so its pass over the grid
                rows, subsets, order = np.r_[rows, place], np.r_[singles, pairs], 4
            moments = grid.moments(block.factors, weights * multipliers[:, column], subsets[:, None] | pairs, order)
            second[np.ix_(rows, place)], second[np.ix_(place, rows)] = moments, moments.T
        crossed = (weights[:, None] * multipliers)[:, :, None] * multipliers[:, None, :]
        both = np.tensordot(crossed, products[:, :inner, :inner], (0, 0)).transpose(0, 2, 1, 3)
        second[np.ix_(single_place.ravel(), single_place.ravel())] = both.reshape(single_place.size, -1)
