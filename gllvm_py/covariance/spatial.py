"""Matern correlation in space: exact for few locations, by nearest neighbours (Vecchia) for many."""

import numpy as np
from scipy import special

from gllvm_py.covariance.structures import JITTER, Conditional, Dense, Structure

NEIGHBOURS_ABOVE = 300
NEIGHBOURS = 10
KRIGING_NEIGHBOURS = 40


def distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between the points (second last axis) of two stacks."""
    return np.sqrt(((left[..., :, None, :] - right[..., None, :, :]) ** 2).sum(axis=-1))


def range_limits(positions: np.ndarray) -> tuple[float, float]:
    """Log ranges from nearly independent neighbours to nearly one value everywhere."""
    from scipy.spatial import KDTree

    distinct = np.unique(positions, axis=0)
    spacing = np.quantile(KDTree(distinct).query(distinct, 2)[0][:, 1], 0.1)
    return float(np.log(spacing / 20)), float(np.log(20 * np.linalg.norm(np.ptp(distinct, axis=0))))


class Matern(Structure):
    """Smoothness `kappa` = 0.5 is the exponential correlation."""

    parameter = "range"
    kappa: float

    def natural(self, angle: float) -> float:
        return np.exp(super().natural(angle))

    def at_distance(self, angle: float, distances: np.ndarray) -> np.ndarray:
        h = distances / self.natural(angle)
        if self.kappa in (0.5, 1.5, 2.5):
            return (1 + (self.kappa > 1) * h + (self.kappa > 2) * h * h / 3) * np.exp(-h)
        h = np.maximum(h, 1e-12)
        return h**self.kappa * special.kv(self.kappa, h) / (2 ** (self.kappa - 1) * special.gamma(self.kappa))


class ExactMatern(Matern, Dense):
    def __init__(self, positions: np.ndarray) -> None:
        super().__init__(len(positions))
        self._distances = distances(positions, positions)

    def correlation(self, angle: float) -> np.ndarray:
        return self.at_distance(angle, self._distances)


class NeighbourMatern(Matern, Conditional):
    """Each location depends on its nearest neighbours among those before it in a sweep across the map."""

    def __init__(self, positions: np.ndarray) -> None:
        super().__init__(_earlier_neighbours(positions))
        family = np.column_stack([self.parents, np.arange(self.size)])
        rows, columns = np.broadcast_arrays(family[:, :-1, None], family[:, None, :])
        # Neighbourhoods overlap, so each pair's correlation is worked out once. Padding is infinitely far away.
        keys = np.where(
            (rows < 0) | (columns < 0), -1, np.minimum(rows, columns) * self.size + np.maximum(rows, columns)
        )
        keys[:, np.arange(NEIGHBOURS), np.arange(NEIGHBOURS)] = 0
        pairs, self._pair = np.unique(keys, return_inverse=True)
        lengths = np.linalg.norm(positions[pairs // self.size] - positions[pairs % self.size], axis=1)
        self._distances = np.where(pairs < 0, 1e100, lengths)

    def regressions(self, angle: float) -> tuple[np.ndarray, np.ndarray]:
        correlations = self.at_distance(angle, self._distances).take(self._pair)
        return _regress(correlations[:, :, :-1], correlations[:, :, -1:])


def spatial(positions: np.ndarray, kappa: float, limits: tuple[float, float]) -> Structure:
    structure = (NeighbourMatern if len(positions) > NEIGHBOURS_ABOVE else ExactMatern)(positions)
    structure.positions, structure.kappa, structure.limits, structure.start = positions, kappa, limits, -0.1
    return structure


def _regress(among: np.ndarray, to: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    diagonal = np.arange(among.shape[-1])
    among[:, diagonal, diagonal] += JITTER
    coefficients = np.linalg.solve(among, to)
    return coefficients[..., 0], np.maximum(1 - (coefficients * to).sum(axis=(-2, -1)), 0) + JITTER


def _earlier_neighbours(positions: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    order = np.lexsort(positions.T[np.argsort(np.ptp(positions, axis=0), kind="stable")])
    ordered, size = positions[order], len(positions)
    tree, parents = KDTree(ordered), np.full((size, NEIGHBOURS), -1)
    waiting, reach = np.arange(1, size), 3 * NEIGHBOURS
    while len(waiting):
        near = tree.query(ordered[waiting], min(reach, size))[1]
        earlier = near < waiting[:, None]
        first = np.argsort(~earlier, axis=1, kind="stable")[:, :NEIGHBOURS]
        found = np.where(np.take_along_axis(earlier, first, 1), order[np.take_along_axis(near, first, 1)], -1)
        parents[order[waiting]] = found
        waiting, reach = waiting[earlier.sum(axis=1) < np.minimum(waiting, NEIGHBOURS)], 4 * reach
    return parents


def krige(structure: Structure, angle: float, new: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each new position: the levels it is predicted from, their weights, and the variance that remains."""
    from scipy.spatial import KDTree

    known = np.asarray(structure.positions)
    near = KDTree(known).query(new, list(range(1, min(KRIGING_NEIGHBOURS, len(known)) + 1)))[1]
    weights, variances = np.empty(near.shape), np.empty(len(new))
    for start in range(0, len(new), 1000):
        rows = slice(start, start + 1000)
        around = known[near[rows]]
        among, to = distances(around, around), distances(around, new[rows, None])
        weights[rows], variances[rows] = _regress(structure.at_distance(angle, among), structure.at_distance(angle, to))
    return near, weights, variances
