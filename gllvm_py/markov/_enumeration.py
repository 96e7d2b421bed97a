"""Exact sums over the assemblages of any number of species, in bounded memory.

The first species go on a `Grid`. Fixing the *outer* species only shifts the field that the grid's species feel, just
as a site's environment does. So each pairing of a site with a setting of the outer species is one more field, and
fields are streamed through the grid in blocks.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil, log2
from typing import TypeVar

import numpy as np

from gllvm_py._runtime import ordered_map
from gllvm_py.markov._grid import MAX_SPECIES, Factors, Grid, draw_columns, pair_energy, states

Outcome = TypeVar("Outcome")
BLOCK_FIELDS = 256
DRAWS_AT_ONCE = 2048
# A nominal rate, not this computer's, so that the same call picks the same method everywhere.
STATES_PER_SECOND = 1e10


def grid_species(species: int, sites: int) -> int:
    """How many species to put on the grid: products are fastest when the fields number about as many as an axis."""
    return min(species, MAX_SPECIES, ceil(2 / 3 * (species + log2(sites))))


def pass_seconds(species: int, sites: int) -> float:
    """Nominal time of one matrix product over every assemblage at every site."""
    return sites * 2.0 ** min(species, 900) / STATES_PER_SECOND


@dataclass(frozen=True)
class Block:
    """Some sites crossed with some settings of the outer species. Its fields are in site-major order."""

    sites: slice
    outer: np.ndarray  # settings by outer species
    factors: Factors
    log_mass: np.ndarray  # sites by settings: the log of the summed weights


class Enumeration:
    """A network with interactions `beta` at sites whose fields are the rows of `fields`."""

    def __init__(self, fields: np.ndarray, beta: np.ndarray, threads: int = 1) -> None:
        self.fields, self.beta, self.threads = fields, beta, threads
        self.inner = grid_species(len(beta), len(fields))
        self.grid = Grid(beta[: self.inner, : self.inner])

    def map_blocks(self, work: Callable[[Block], Outcome]) -> Iterator[tuple[slice, Outcome]]:
        """The sites of each block with the outcome of `work` on it. Blocks of the same sites are adjacent."""
        settings = 2 ** (len(self.beta) - self.inner)
        width = min(settings, BLOCK_FIELDS)
        height = ceil(len(self.fields) / ceil(len(self.fields) * width / BLOCK_FIELDS))
        corners = [(site, code) for site in range(0, len(self.fields), height) for code in range(0, settings, width)]

        def run(corner: tuple[int, int]) -> tuple[slice, Outcome]:
            sites = slice(corner[0], corner[0] + height)
            return sites, work(self._block(sites, corner[1] + np.arange(width)))

        return ordered_map(run, corners, self.threads)

    def _block(self, sites: slice, codes: np.ndarray) -> Block:
        inner, fields = self.inner, self.fields[sites]
        outer = states(codes, len(self.beta) - inner)
        shifted = fields[:, None, :inner] + outer @ self.beta[inner:, :inner]
        factors = self.grid.factors(shifted.reshape(-1, inner))
        outer_energy = fields[:, inner:] @ outer.T + pair_energy(outer, self.beta[inner:, inner:])
        return Block(sites, outer, factors, outer_energy + factors.log_partition.reshape(outer_energy.shape))

    @cached_property
    def log_partition(self) -> np.ndarray:
        """log Z at each site."""
        total = np.full(len(self.fields), -np.inf)
        for sites, part in self.map_blocks(lambda block: np.logaddexp.reduce(block.log_mass, axis=1)):
            total[sites] = np.logaddexp(total[sites], part)
        return total

    def average(self, statistic: Callable[[Block], np.ndarray]) -> np.ndarray:
        """For each site, the expectation of a statistic that is given for each field of a block."""
        log_partition = self.log_partition

        def weigh(block: Block) -> np.ndarray:
            chance = np.exp(block.log_mass - log_partition[block.sites, None])
            values = statistic(block)
            return np.einsum("sc,sc...->s...", chance, values.reshape(chance.shape + values.shape[1:]))

        total = None
        for sites, part in self.map_blocks(weigh):
            total = np.zeros((len(self.fields), *part.shape[1:])) if total is None else total
            total[sites] += part
        return np.asarray(total)

    def block_means(self, block: Block) -> np.ndarray:
        """Fields by species: the probability of presence."""
        return np.hstack([self.grid.means(block.factors), np.tile(block.outer, (len(block.log_mass), 1))])

    def block_products(self, block: Block) -> np.ndarray:
        """Fields by species by species: the probability that both are present."""
        inner = self.grid.products(block.factors)
        means = np.hstack([inner.diagonal(axis1=1, axis2=2), np.tile(block.outer, (len(block.log_mass), 1))])
        products = means[:, :, None] * means[:, None, :]
        products[:, : self.inner, : self.inner] = inner
        return products

    def draw(self, site_of_draw: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An exact draw at each of the given sites, in one pass: a block replaces a draw by its share of the mass."""
        drawn = np.empty((len(site_of_draw), len(self.beta)), np.int8)
        seen = np.full(len(self.fields), -np.inf)
        for sites, block in self.map_blocks(lambda block: block):
            mass = np.logaddexp.reduce(block.log_mass, axis=1)
            seen[sites] = np.logaddexp(seen[sites], mass)
            draws = np.flatnonzero((site_of_draw >= sites.start) & (site_of_draw < sites.stop))
            draws = draws[rng.random(len(draws)) < np.exp(mass - seen[sites])[site_of_draw[draws] - sites.start]]
            for start in range(0, len(draws), DRAWS_AT_ONCE):
                some = draws[start : start + DRAWS_AT_ONCE]
                local = site_of_draw[some] - sites.start
                setting = draw_columns(np.exp(block.log_mass[local] - mass[local, None]), rng)
                drawn[some, : self.inner] = self.grid.draw(block.factors, local * len(block.outer) + setting, rng)
                drawn[some, self.inner :] = block.outer[setting]
        return drawn
