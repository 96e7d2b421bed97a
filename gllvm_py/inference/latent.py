"""Integration over the unknown latent variables and row effects of new sites."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Protocol

import numpy as np
from scipy import special

from gllvm_py._fit.quadrature import gauss_hermite, product_rule
from gllvm_py._kernels import best_build

# By the number of unknowns: Gauss-Hermite nodes on each, for a rule fitted to a posterior.
ADAPTED_NODES = {0: 1, 1: 21, 2: 11, 3: 7}
# The step and the radius of an even grid on the prior, which resolves narrow peaks better than Gauss-Hermite does.
PRIOR_GRIDS = {1: (0.04, 7.0), 2: (0.25, 5.5), 3: (0.6, 5.0)}
SOBOL_PAIRS = 1024
UNRESOLVED = 0.3  # a posterior with this much weight on one node is narrower than the grid
Layers = Iterator[tuple[np.ndarray | float, np.ndarray]]


class Density(Protocol):
    def varying(self, eta: np.ndarray) -> np.ndarray: ...
    def with_derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, ...]: ...


def _even_grid(dimensions: int, step: float, radius: float) -> tuple[np.ndarray, np.ndarray]:
    half = int(radius / step)
    nodes = step * (np.indices((2 * half + 1,) * dimensions).reshape(dimensions, -1).T - half)
    nodes = nodes[(nodes**2).sum(axis=1) <= radius**2]
    return nodes, special.softmax(-0.5 * (nodes**2).sum(axis=1))


@cache
def standard_rule(dimensions: int, adapted: bool) -> tuple[np.ndarray, np.ndarray]:
    if not adapted and dimensions in PRIOR_GRIDS:
        return _even_grid(dimensions, *PRIOR_GRIDS[dimensions])
    if dimensions in ADAPTED_NODES:
        return product_rule(dimensions, ADAPTED_NODES[dimensions])
    from scipy.stats import qmc

    half = special.ndtri(qmc.Sobol(dimensions, seed=0).random(SOBOL_PAIRS // (2 if adapted else 1)))
    return np.concatenate([half, -half]), np.full(2 * len(half), 0.5 / len(half))


@dataclass(frozen=True)
class Latent:
    """The predictor is fixed + slots @ on_slots.T + slots^2 @ on_squares.T, with independent normal slots."""

    fixed: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    on_slots: np.ndarray
    on_squares: np.ndarray

    @cached_property
    def unknown(self) -> np.ndarray:
        return np.flatnonzero(self.sd.any(axis=0))

    @property
    def linear(self) -> bool:
        return not self.on_squares.size

    def _slots(self, deviations: np.ndarray | float) -> np.ndarray:
        slots = self.mean.copy()
        slots[:, self.unknown] += self.sd[:, self.unknown] * deviations
        return slots

    def at(self, deviations: np.ndarray | float = 0.0) -> np.ndarray:
        """The predictor when the unknown slots are so many SDs from their means."""
        slots = self._slots(deviations)
        eta = self.fixed + slots @ self.on_slots.T
        return eta if self.linear else eta + slots[:, : self.on_squares.shape[1]] ** 2 @ self.on_squares.T

    def _slopes(self, deviations: np.ndarray | float) -> np.ndarray:
        """Of `at` in the deviations: sites by columns by unknowns."""
        slopes, axes = np.tile(self.on_slots, (len(self.mean), 1, 1)), self.on_squares.shape[1]
        slopes[:, :, :axes] += 2 * self._slots(deviations)[:, None, :axes] * self.on_squares
        return (slopes * self.sd[:, None, :])[:, :, self.unknown]

    def variance(self) -> np.ndarray:
        """Of a linear predictor."""
        return self.sd**2 @ self.on_slots.T**2

    def expected(self) -> np.ndarray:
        return self.at() + self.sd[:, : self.on_squares.shape[1]] ** 2 @ self.on_squares.T

    def log_expected_exp(self, ceiling: np.ndarray, beyond: float) -> np.ndarray:
        """Of the predictor, whose values above `ceiling` add at most the share `beyond` to the rest.

        Weighted by exp of the predictor, the slots are normal again. The cut takes the predictor as normal under
        that weight, as it is if it is linear.
        """
        centre = self.at()
        if self.linear:
            variance = self.variance()
            whole, mean = centre + variance / 2, centre + variance
        else:
            squares = np.pad(self.on_squares, [(0, 0), (0, self.sd.shape[1] - self.on_squares.shape[1])])
            bends, slopes = self.sd[:, None, self.unknown] ** 2 * squares[:, self.unknown], self._slopes(0.0)
            spread = 1 / (1 - 2 * bends)
            shift = slopes * spread
            whole = centre + (slopes * shift + np.log(spread)).sum(axis=2) / 2
            mean = centre + (slopes * shift + bends * (shift**2 + spread)).sum(axis=2)
            variance = (shift**2 * spread + 2 * (bends * spread) ** 2).sum(axis=2)
        sd = np.sqrt(variance) + 1e-9
        room = np.clip((ceiling - mean) / sd, -1e4, 30)
        kept = best_build("cells").log_share_kept(room.ravel(), sd.ravel()).reshape(sd.shape)
        return whole + np.minimum(kept + np.log1p(beyond), 0)

    def prior_layers(self) -> Layers:
        for node, weight in zip(*standard_rule(len(self.unknown), False), strict=True):
            yield weight, self.at(node)

    def posterior(self, density: Density) -> "Posterior":
        """Adaptive quadrature, given some species.

        A quadratic model may have several modes, so it keeps the prior's grid wherever that is fine enough.
        """
        sites, k = len(self.fixed), len(self.unknown)
        centre, root = np.zeros((sites, k)), np.tile(np.eye(k), (sites, 1, 1))
        if not k:
            return self._weigh(density, centre, root)
        if self.linear:
            return self._weigh(density, *self._mode(density, centre))
        rough = self._weigh(density, centre, root)
        if not (narrow := rough.weights.max(axis=0) > UNRESOLVED).any():
            return rough
        modes, roots = self._mode(density, rough.nodes[rough.weights.argmax(axis=0)])
        # A wider rule also covers the curved ridges of such a posterior.
        centre[narrow], root[narrow] = modes[narrow], (2 if k < 3 else 1) * roots[narrow]
        return self._weigh(density, centre, root)

    def _weigh(self, density: Density, centre: np.ndarray, root: np.ndarray) -> "Posterior":
        nodes, weights = standard_rule(len(self.unknown), self.linear)
        logs = np.empty((len(nodes), len(centre)))
        for place, node in enumerate(nodes):
            point = centre + root @ node
            logs[place] = density.varying(self.at(point)).sum(axis=1) + 0.5 * (node @ node - (point**2).sum(axis=1))
        logs += np.log(weights)[:, None] + np.linalg.slogdet(root)[1]
        evidence = special.logsumexp(logs, axis=0)
        return Posterior(self, centre, root, nodes, np.exp(logs - evidence), evidence)

    def _mode(self, density: Density, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each site's mode, by Gauss-Newton steps with halving, and a root of the inverse curvature there."""
        centre, step, best = start.copy(), np.zeros(start.shape), np.full(len(start), -np.inf)
        identity, slopes = np.eye(start.shape[1]), self._slopes(start)
        curvature = np.tile(identity, (len(start), 1, 1))
        for _ in range(100):
            trial = centre + step
            slopes = slopes if self.linear else self._slopes(trial)
            values, first, second = density.with_derivatives(self.at(trial))
            value = values.sum(axis=1) - 0.5 * (trial**2).sum(axis=1)
            better = value >= best - 1e-9
            fresh = slopes.mT @ (np.maximum(-second, 0)[:, :, None] * slopes) + identity
            centre[better], best[better], curvature[better] = trial[better], value[better], fresh[better]
            newton = np.linalg.solve(curvature, np.nan_to_num(slopes.mT @ first[:, :, None] - trial[:, :, None]))[
                ..., 0
            ]
            newton /= np.maximum(np.abs(newton).max(axis=1, keepdims=True) / 2, 1)
            step = np.where(better[:, None], newton, step / 2)
            if np.abs(step).max() < 1e-5:
                break
        return centre, np.linalg.cholesky(np.linalg.inv(curvature))


@dataclass(frozen=True)
class Posterior:
    """`weights` is nodes by sites. `evidence` is each site's log marginal likelihood, less the density's constant."""

    latent: Latent
    centre: np.ndarray
    root: np.ndarray
    nodes: np.ndarray
    weights: np.ndarray
    evidence: np.ndarray

    def layers(self) -> Layers:
        for node, weights in zip(self.nodes, self.weights, strict=True):
            if weights.max() > 1e-12:
                yield weights[:, None], self.latent.at(self.centre + self.root @ node)


def cell_layers(mean: np.ndarray, variance: np.ndarray) -> Layers:
    """A rule for each cell's own normal predictor, which serves anything that depends on one cell alone."""
    sd = np.sqrt(variance)
    peak = np.fmax.reduce(sd, axis=None)
    nodes, weights = gauss_hermite(13) if peak < 0.7 else _even_grid(1, max(0.55 / peak, 0.02), 5.5)
    for node, weight in zip(nodes.ravel(), weights, strict=True):
        yield weight, mean + node * sd


@dataclass(frozen=True)
class _CellsAsSites:
    """Shows each cell of a table as a site with one species."""

    density: Density
    shape: tuple[int, ...]

    def varying(self, eta: np.ndarray) -> np.ndarray:
        return self.density.varying(eta.reshape(self.shape)).reshape(eta.shape)

    def with_derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(each.reshape(eta.shape) for each in self.density.with_derivatives(eta.reshape(self.shape)))


def cell_evidence(density: Density, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Each cell's own log marginal likelihood under a normal predictor, less the density's constant."""
    fixed, sd = mean.reshape(-1, 1), np.sqrt(variance).reshape(-1, 1)
    cells = Latent(fixed, np.zeros(sd.shape), sd, np.ones((1, 1)), np.empty((1, 0)))
    return cells.posterior(_CellsAsSites(density, mean.shape)).evidence.reshape(mean.shape)
