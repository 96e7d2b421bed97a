"""The sum over cells, a tile at a time, so that memory stays near the size of the responses."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from gllvm_py._fit.features import Features
from gllvm_py._fit.problem import Problem
from gllvm_py._fit.quadrature import node_counts, rule_table
from gllvm_py._kernels import best_build
from gllvm_py._linalg.packed import packed_size
from gllvm_py._linalg.slicing import spans, take_columns, take_rows
from gllvm_py._runtime import ordered_map
from gllvm_py.families.base import Rule

TILE_CELLS = 1 << 16
TILE_SITES = 256
CellTable, STEP = best_build("cells").CellTable, best_build("cells").CURVATURE_STEP

Tile = tuple[slice, slice]
SPECIES, SITES = 0, 1  # the axes of a tile


class CellCurvature(NamedTuple):
    """Slopes of a tile's cells in their mean and variance, and second derivatives where `Likelihood.pairs` says.

    `among_parameters` is summed over sites.
    """

    first: np.ndarray
    second: np.ndarray
    among_parameters: np.ndarray


class Normaliser:
    """The terms of one family that hold parameters but no predictor, over its distinct positive responses."""

    def __init__(self, function: Callable, y: np.ndarray, columns: np.ndarray) -> None:
        self.function = function
        parts = []
        for span in spans(len(columns), 64 * TILE_CELLS // y.shape[1]):
            ordered = np.sort(np.nan_to_num(y[columns[span]]), axis=1)
            first = np.flatnonzero(np.diff(ordered, axis=1, prepend=-1.0))
            values, counts = ordered.take(first), np.diff(first, append=ordered.size)
            parts.append([each[values > 0] for each in (columns[span][first // y.shape[1]], values, counts)])
        self.columns, self.values, counts = map(np.concatenate, zip(*parts, strict=True))
        self.counts = counts.astype(float)

    def add(self, parameters: np.ndarray, slopes: np.ndarray) -> float:
        terms = self.function(self.values, parameters.T.take(self.columns, axis=1))
        for place in range(len(terms) - 1):
            slopes[:, place] += np.bincount(self.columns, terms[place + 1] * self.counts, len(slopes))
        return terms[0].dot(self.counts)


class Likelihood:
    """The expected log-likelihood under `method`, less any penalty for passing `ceilings`, given the features.

    `weights` are those of each site's layers.
    """

    def __init__(
        self, problem: Problem, method: str, weights: np.ndarray, ceilings: np.ndarray | None, threads: int
    ) -> None:
        self.problem, self.threads, layers = problem, threads, len(weights)

        def layered(table: np.ndarray) -> np.ndarray:
            repeated = table if layers == 1 or table.shape[1] == 1 else np.repeat(table, layers, axis=1)
            return np.broadcast_to(repeated, (len(problem.y), problem.y.shape[1] * layers))

        self.constant_columns = problem.shape.covariates, packed_size(problem.species.random_slots)
        linear_variance = problem.has_random_effects and not (
            problem.shape.quadratic and problem.sites.random_slots <= problem.shape.axes and not problem.species.groups
        )
        pieces = problem.community.pieces(method if linear_variance else "exact")
        rules = set(pieces[:, :, 3].ravel().tolist())
        self.uses_quadrature = Rule.QUADRATURE in rules
        self.pairs, self.pair_count = _pairs(
            problem.natural.count, linear_variance, bool(rules & {Rule.QUADRATURE, Rule.CLOSED_FORM})
        )
        self.cells = CellTable(
            layered(problem.y),
            layered(problem.trials),
            pieces,
            rule_table(),
            problem.natural.count,
            None if problem.offset is None else layered(problem.offset),
            None if layers == 1 else np.tile(weights, problem.y.shape[1]),
            ceilings,
        )
        self.shape = species, sites = len(problem.y), problem.y.shape[1] * layers
        self.node_counts = node_counts(np.zeros(species))
        site_spans = spans(sites, max(TILE_SITES, TILE_CELLS // species // TILE_SITES * TILE_SITES))
        height = TILE_CELLS // site_spans[0].stop
        self.tiles = [(rows, columns) for columns in site_spans for rows in spans(species, height)]

    @cached_property
    def _normalisers(self) -> list[Normaliser]:
        columns = np.arange(self.shape[0])
        functions = [(member.family.normaliser, columns[member.columns]) for member in self.problem.community.members]
        return [Normaliser(function, self.problem.y, own) for function, own in functions if function is not None]

    @cached_property
    def _constant(self) -> float:
        y, trials, total = self.problem.y.T, self.problem.trials.T, 0.0
        for sites in spans(len(y), TILE_CELLS * 16 // y.shape[1]):
            for member in self.problem.community.members:
                own_trials = take_columns(take_rows(trials, sites), member.columns)
                total += np.nansum(member.family.constant(y[sites, member.columns], own_trials))
        return total

    def __call__(self, site: Features, species: Features) -> tuple[float, float, Features, Features]:
        """The value, what the ceilings took from it, and its slopes in the site's and in the species' features."""

        def work(tile: Tile) -> list:
            value, paid, slopes = self.cells.slopes(*tile, site, species, self.node_counts, self.constant_columns)
            return [value, paid, *slopes]

        value, paid, *sums = self.sum_over_tiles(work, (None, None, SITES, SITES, SPECIES, SPECIES, SPECIES))
        for normaliser in self._normalisers:
            value += normaliser.add(species.parameters, sums[4])
        return value + self._constant, paid, Features(sums[0], sums[1]), Features(sums[2], sums[3], None, sums[4])

    def sum_over_tiles(self, work: Callable[[Tile], list], axes: tuple[int | None, ...]) -> list:
        """The total of each part of `work`, whose rows lie along its one of `axes`; None is for a plain number."""
        if len(self.tiles) == 1:
            return work(self.tiles[0])
        sums: list = []
        for tile, parts in zip(self.tiles, ordered_map(work, self.tiles, self.threads), strict=True):
            sums = sums or [
                0.0 if axis is None else np.zeros((self.shape[axis], *part.shape[1:]))
                for axis, part in zip(axes, parts, strict=True)
            ]
            for k, axis in enumerate(axes):
                if axis is None:
                    sums[k] += parts[k]
                else:
                    sums[k][tile[axis]] += parts[k]
        return sums

    def peak_variances(self, site: Features, species: Features) -> np.ndarray:
        """The largest variance of each species' predictor."""
        peaks = np.zeros(self.shape[0])
        for rows, columns in self.tiles:
            peaks[rows] = np.maximum(peaks[rows], (species.variance[rows] @ site.variance[columns].T).max(axis=1))
        return peaks

    def curvature(self, tile: Tile, site: Features, species: Features, steps: np.ndarray) -> CellCurvature:
        """`steps` are for the parameters, zero where one is held."""
        return CellCurvature(
            *self.cells.curvature(
                *tile, site, species, self.node_counts, self.problem.unit, steps, self.pairs, self.pair_count
            )
        )

    def normaliser_curvature(self, parameters: np.ndarray, steps: np.ndarray) -> np.ndarray:
        among = np.zeros(steps.shape + steps.shape[1:])
        for normaliser in self._normalisers:
            base = np.zeros(steps.shape)
            normaliser.add(parameters, base)
            for place, moved_parameters, step in _parameter_steps(parameters, steps):
                moved = np.zeros(steps.shape)
                normaliser.add(moved_parameters, moved)
                among[:, place] += (moved - base) / step
        return among


@cache
def _pairs(parameters: int, has_variance: bool, curved_in_variance: bool) -> tuple[np.ndarray, int]:
    """For two of a cell's variables (mean, variance, parameters), the place of their second derivative; and the count.

    It is -1 where that vanishes, and between parameters.
    """
    wanted = np.zeros((2 + parameters,) * 2, bool)
    wanted[0], wanted[1, 2:] = True, has_variance
    wanted[0, 1], wanted[1, 1] = has_variance, has_variance and curved_in_variance
    places = np.where(wanted, wanted.cumsum().reshape(wanted.shape) - 1, -1)
    return np.maximum(places, places.T), int(wanted.sum())


def _parameter_steps(parameters: np.ndarray, steps: np.ndarray) -> list[tuple[int, np.ndarray, np.ndarray]]:
    moves = []
    for place in np.flatnonzero(steps.any(axis=0)):
        moved = parameters.copy()
        moved[:, place] += steps[:, place]
        moves.append((int(place), moved, np.where(steps[:, place] > 0, steps[:, place], 1.0)[:, None]))
    return moves
