"""The sum over cells, a tile at a time, so that memory stays near the size of the responses."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gllvm_py._fit.features import Features, SiteMap
from gllvm_py._fit.problem import Problem
from gllvm_py._fit.quadrature import node_counts, rule_table
from gllvm_py._kernels import best_build
from gllvm_py._linalg.slicing import spans, take_columns, take_rows
from gllvm_py._runtime import ordered_map
from gllvm_py.families.base import Rule

TILE_CELLS = 1 << 16
TILE_SITES = 256
STEP = 1e-5
expect = best_build("cells").expect

Tile = tuple[slice, slice]  # species, sites


class CellCurvature(NamedTuple):
    """Slopes and second derivatives of a tile's cells in their mean (0), variance (1) and parameters (2 on).

    `among_parameters` is summed over sites. Pairs that vanish are left out of `second`.
    """

    first: tuple[np.ndarray, np.ndarray]
    second: dict[tuple[int, int], np.ndarray]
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
    """The expected log-likelihood under `method`, less any penalty for passing `ceilings`, given the features."""

    def __init__(
        self, problem: Problem, method: str, site_map: SiteMap, ceilings: np.ndarray | None, threads: int
    ) -> None:
        self.ceilings = ceilings
        self.problem, self.threads, layers = problem, threads, site_map.layers

        def layered(table: np.ndarray) -> np.ndarray:
            repeated = table if layers == 1 or table.shape[1] == 1 else np.repeat(table, layers, axis=1)
            return np.broadcast_to(repeated, (len(problem.y), problem.y.shape[1] * layers))

        self.y, self.trials = layered(problem.y), layered(problem.trials)
        self.offset = None if problem.offset is None else layered(problem.offset)
        self.weights = None if layers == 1 else np.tile(site_map.weights, problem.y.shape[1])
        self.constant_columns = site_map.constant_columns
        linear_variance = problem.has_random_effects and not (
            problem.shape.quadratic and problem.sites.random_slots <= problem.shape.axes and not problem.species.groups
        )
        self.pieces = problem.community.pieces(method if linear_variance else "exact")
        rules = self.pieces[:, :, 3]
        self.has_variance = linear_variance
        self.curved_in_variance = bool(np.isin(rules, (Rule.QUADRATURE, Rule.CLOSED_FORM)).any())
        self.uses_quadrature = bool((rules == Rule.QUADRATURE).any())
        self.node_counts = node_counts(np.zeros(len(self.y)))
        species, sites = self.y.shape
        site_spans = spans(sites, max(TILE_SITES, TILE_CELLS // species // TILE_SITES * TILE_SITES))
        height = TILE_CELLS // site_spans[0].stop
        self.tiles = [(rows, columns) for columns in site_spans for rows in spans(species, height)]

    @cached_property
    def _normalisers(self) -> list[Normaliser]:
        columns = np.arange(len(self.y))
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

    def _moments(self, tile: Tile, site: Features, species: Features) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = tile
        mean = species.mean[rows].dot(site.mean[columns].T)
        if self.offset is not None:
            mean += self.offset[tile]
        return mean, species.variance[rows].dot(site.variance[columns].T)

    def _cells(self, tile: Tile, mean: np.ndarray, variance: np.ndarray, parameters: np.ndarray) -> tuple:
        rows, columns = tile
        weights = None if self.weights is None else self.weights[columns]
        value, d_mean, d_variance, d_parameters = expect(
            self.y[tile],
            self.trials[tile],
            mean,
            variance,
            self.pieces[rows],
            parameters,
            self.node_counts[rows],
            rule_table(),
            weights,
        )
        if (excess := self._excess(tile, mean)) is not None:
            pull = excess if weights is None else excess * weights
            value, d_mean = value - 0.5 * np.vdot(pull, excess), d_mean - pull
        return value, d_mean, d_variance, d_parameters

    def _excess(self, tile: Tile, mean: np.ndarray) -> np.ndarray | None:
        """How far the cells' means pass their ceilings; None if none does."""
        if self.ceilings is None:
            return None
        excess = (mean if self.offset is None else mean - self.offset[tile]) - self.ceilings[tile[0], None]
        return np.maximum(excess, 0, out=excess) if excess.max() > 0 else None

    def ceiling_penalty(self, site: Features, species: Features) -> float:
        """What the ceilings take from the value."""
        total = 0.0
        for tile in () if self.ceilings is None else self.tiles:
            if (excess := self._excess(tile, self._moments(tile, site, species)[0])) is not None:
                total += 0.5 * np.sum(excess**2 * (1 if self.weights is None else self.weights[tile[1]]))
        return total

    def __call__(self, site: Features, species: Features) -> tuple[float, Features, Features]:
        """The value, and its slopes in the site's and in the species' features."""
        fixed_mean, fixed_variance = self.constant_columns

        def work(tile: Tile) -> tuple:
            rows, columns = tile
            value, d_mean, d_variance, d_parameters = self._cells(
                tile, *self._moments(tile, site, species), species.parameters[rows]
            )
            return (
                value,
                d_mean.T.dot(species.mean[rows, fixed_mean:]),
                d_variance.T.dot(species.variance[rows, fixed_variance:]),
                d_mean.dot(site.mean[columns]),
                d_variance.dot(site.variance[columns]),
                d_parameters,
            )

        if len(self.tiles) == 1:
            value, *sums = work(self.tiles[0])
        else:
            value, sums = 0.0, []
            for tile, (part, *slopes) in zip(self.tiles, ordered_map(work, self.tiles, self.threads), strict=True):
                sums = sums or [np.zeros((self.y.shape[k < 2], each.shape[1])) for k, each in enumerate(slopes)]
                value += part
                for k, each in enumerate(slopes):
                    sums[k][tile[k < 2]] += each
        for normaliser in self._normalisers:
            value += normaliser.add(species.parameters, sums[4])
        return value + self._constant, Features(sums[0], sums[1]), Features(sums[2], sums[3], None, sums[4])

    def peak_variances(self, site: Features, species: Features) -> np.ndarray:
        """The largest variance of each species' predictor."""
        peaks = np.zeros(len(self.y))
        for rows, columns in self.tiles:
            peaks[rows] = np.maximum(peaks[rows], (species.variance[rows] @ site.variance[columns].T).max(axis=1))
        return peaks

    def curvature(self, tile: Tile, site: Features, species: Features, steps: np.ndarray) -> CellCurvature:
        """By differences of the analytic slopes. `steps` are for the parameters, zero where one is held."""
        rows = tile[0]
        (mean, variance), parameters, steps = self._moments(tile, site, species), species.parameters[rows], steps[rows]
        _, d_mean, d_variance, d_parameters = self._cells(tile, mean, variance, parameters)
        second, among = {}, np.zeros(steps.shape + steps.shape[1:])

        def record(channel: int, moved: tuple, step: np.ndarray) -> None:
            second[0, channel] = (moved[1] - d_mean) / step
            if self.has_variance:
                second[min(1, channel), max(1, channel)] = (moved[2] - d_variance) / step

        step = STEP * self.problem.unit[rows, None]
        record(0, self._cells(tile, mean + step, variance, parameters), step)
        if self.has_variance and self.curved_in_variance:
            step = STEP * (variance + 0.01 * self.problem.unit[rows, None] ** 2)
            second[1, 1] = (self._cells(tile, mean, variance + step, parameters)[2] - d_variance) / step
        for place, moved_parameters, step in _parameter_steps(parameters, steps):
            moved = self._cells(tile, mean, variance, moved_parameters)
            record(2 + place, moved, step)
            among[:, place] = (moved[3] - d_parameters) / step
        return CellCurvature((d_mean, d_variance), second, among)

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


def _parameter_steps(parameters: np.ndarray, steps: np.ndarray) -> list[tuple[int, np.ndarray, np.ndarray]]:
    moves = []
    for place in np.flatnonzero(steps.any(axis=0)):
        moved = parameters.copy()
        moved[:, place] += steps[:, place]
        moves.append((int(place), moved, np.where(steps[:, place] > 0, steps[:, place], 1.0)[:, None]))
    return moves
