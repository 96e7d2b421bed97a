"""Sums over every assemblage of up to 20 species, as matrix products.

The assemblages form a grid, with half of the species on each axis. Interactions give the grid one table of weights.
A *field* (the log-odds of each species when alone) multiplies it by one factor per axis, so the sums for many fields
at once are products of that table with matrices of factors.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from gllvm_py.exceptions import InputError

MAX_SPECIES = 20  # a table of 8 MB
HIGHEST_ORDER = 4  # the product of two pairs
SMALLEST_TOTAL = 1e-280  # above this, the terms that underflow are negligible


class WeightUnderflow(InputError):
    """The factors of the weights peak so far apart that their products all round to zero."""


def states(codes: np.ndarray, species: int) -> np.ndarray:
    """A 0/1 row for each code, whose bit i is species i."""
    return (codes[:, None] >> np.arange(species) & 1).astype(float)


def pair_energy(present: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """For each row, the sum of beta over the pairs present."""
    return 0.5 * np.einsum("si,si->s", present @ beta, present)


def draw_columns(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row, a column drawn in proportion to its weight."""
    cumulative = weights.cumsum(axis=1)
    return (cumulative <= rng.random((len(weights), 1)) * cumulative[:, -1:]).sum(axis=1)


class _Axis:
    """The states of one half of the species, and the products of up to four of their indicators."""

    def __init__(self, species: int) -> None:
        codes = np.arange(2**species)
        self.species = species
        self.states = states(codes, species)
        self.products = (self.states[:, :, None] * self.states[:, None, :]).reshape(len(codes), -1)
        degree = np.bitwise_count(codes)
        by_degree = np.argsort(degree, kind="stable")
        self.place = np.argsort(by_degree)
        self._counts = [int((degree <= order).sum()) for order in range(HIGHEST_ORDER + 1)]
        subsets = by_degree[: self._counts[-1]]
        self._monomials = (codes[:, None] & subsets == subsets).astype(float)

    def monomials(self, order: int) -> np.ndarray:
        """States by subsets of at most `order` species: is the whole subset present? `place` finds a subset."""
        return self._monomials[:, : self._counts[order]]


_axis = cache(_Axis)


@dataclass(frozen=True)
class Factors:
    """What a set of fields contributes. Field r weighs cell (u, v) by first[r, u] * table[u, v] * second[r, v]."""

    first: np.ndarray
    second: np.ndarray
    first_margin: np.ndarray  # the weights, summed over the second axis
    total: np.ndarray
    log_partition: np.ndarray  # the log of `total`, with the scale put back


class Grid:
    """The assemblages of the species of `beta`, weighted by their interactions."""

    def __init__(self, beta: np.ndarray) -> None:
        self.species = len(beta)
        self.half = half = self.species // 2
        self.first, self.second = _axis(half), _axis(self.species - half)
        energy = self.first.states @ beta[:half, half:] @ self.second.states.T
        energy += pair_energy(self.first.states, beta[:half, :half])[:, None]
        energy += pair_energy(self.second.states, beta[half:, half:])
        self.log_scale = energy.max()
        energy -= self.log_scale
        self.table = np.exp(energy, out=energy)

    def factors(self, fields: np.ndarray) -> Factors:
        """Weigh the grid by each row of `fields`."""
        first, second = _axis_factors(fields[:, : self.half]), _axis_factors(fields[:, self.half :])
        margin = (second @ self.table.T) * first
        total = margin.sum(axis=1)
        if not total.min() > SMALLEST_TOTAL:
            raise WeightUnderflow("The coefficients are too large (in the hundreds) for exact sums. Scale them down.")
        log_partition = np.log(total) + self.log_scale + np.maximum(fields, 0).sum(axis=1)
        return Factors(first, second, margin, total, log_partition)

    def means(self, factors: Factors) -> np.ndarray:
        """Fields by species: the probability of presence."""
        halves = [factors.first_margin @ self.first.states, self._second_margin(factors) @ self.second.states]
        return np.hstack(halves) / factors.total[:, None]

    def products(self, factors: Factors) -> np.ndarray:
        """Fields by species by species: the probability that both are present."""
        count, half, rest = len(factors.total), self.half, self.second.species
        both = np.empty((count, self.species, self.species))
        both[:, :half, :half] = (factors.first_margin @ self.first.products).reshape(count, half, half)
        both[:, half:, half:] = (self._second_margin(factors) @ self.second.products).reshape(count, rest, rest)
        for species in range(half):
            present = np.flatnonzero(self.first.states[:, species])
            margin = factors.first.take(present, axis=1) @ self.table[present]
            margin *= factors.second
            both[:, species, half:] = both[:, half:, species] = margin @ self.second.states
        return both / factors.total[:, None, None]

    def moments(self, factors: Factors, weights: np.ndarray, subsets: np.ndarray, order: int) -> np.ndarray:
        """The weighted sum over fields of the probability of each subset: a bit mask of at most `order` species."""
        used = np.flatnonzero(weights)
        mixture = (factors.first[used] * (weights / factors.total)[used, None]).T @ factors.second[used]
        mixture *= self.table
        # A small subset has few species on at least one axis, so two thin products cover them all.
        first, second = self.first.monomials(order), self.second.monomials(order)
        few_first, few_second = self.first.monomials((order - 1) // 2), self.second.monomials(order // 2)
        sums = np.empty((first.shape[1], second.shape[1]))
        sums[:, : few_second.shape[1]] = first.T @ (mixture @ few_second)
        sums[: few_first.shape[1]] = (few_first.T @ mixture) @ second
        return sums[self.first.place[subsets & (2**self.half - 1)], self.second.place[subsets >> self.half]]

    def draw(self, factors: Factors, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One assemblage under the field of each of `rows`."""
        first = draw_columns(factors.first_margin[rows], rng)
        second = draw_columns(self.table[first] * factors.second[rows], rng)
        return np.hstack([self.first.states[first], self.second.states[second]])

    def _second_margin(self, factors: Factors) -> np.ndarray:
        return (factors.first @ self.table) * factors.second


def _axis_factors(fields: np.ndarray) -> np.ndarray:
    """exp(fields @ states.T) over its row maximum, by doubling, which needs no exp per state."""
    absent, present = np.exp(-np.maximum(fields, 0)), np.exp(np.minimum(fields, 0))
    factors = np.ones((len(fields), 2 ** fields.shape[1]))
    for species in range(fields.shape[1]):
        done = factors[:, : 2**species]
        np.multiply(done, present[:, species, None], out=factors[:, 2**species : 2 ** (species + 1)])
        done *= absent[:, species, None]
    return factors
