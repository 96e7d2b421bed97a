"""Integration over the unknown latent variables and row effects of new sites."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from gllvm_py._fit.quadrature import gauss_hermite, product_rule
from gllvm_py.inference.density import CellDensity

# By the number of unknowns: Gauss-Hermite nodes on each, for a rule fitted to a posterior and for one on the prior.
ADAPTED_NODES = {1: 15, 2: 9, 3: 6}
PRIOR_NODES = {1: 101, 2: 35, 3: 13}
SOBOL_POINTS = 2048
Layers = Iterator[tuple[np.ndarray | float, np.ndarray]]


@cache
def standard_rule(dimensions: int, adapted: bool) -> tuple[np.ndarray, np.ndarray]:
    if dimensions <= max(PRIOR_NODES):
        nodes, weights = product_rule(dimensions, (ADAPTED_NODES if adapted else PRIOR_NODES).get(dimensions))
        kept = weights > 1e-12
        return nodes[kept], weights[kept] / weights[kept].sum()
    from scipy.stats import qmc

    half = special.ndtri(qmc.Sobol(dimensions, seed=0).random(SOBOL_POINTS // (8 if adapted else 2)))
    return np.concatenate([half, -half]), np.full(2 * len(half), 0.5 / len(half))


@dataclass(frozen=True)
class Latent:
    """The predictor is fixed + slots @ on_slots.T + slots^2 @ on_squares.T, with independent normal slots."""

    fixed: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    on_slots: np.ndarray
    on_squares: np.ndarray

    @property
    def unknown(self) -> np.ndarray:
        return np.flatnonzero(self.sd.any(axis=0))

    @property
    def linear(self) -> bool:
        return not self.on_squares.size

    def at(self, deviations: np.ndarray | float = 0.0) -> np.ndarray:
        """The predictor when the unknown slots are so many SDs from their means."""
        slots = self.mean.copy()
        slots[:, self.unknown] += self.sd[:, self.unknown] * deviations
        return self.fixed + slots @ self.on_slots.T + slots[:, : self.on_squares.shape[1]] ** 2 @ self.on_squares.T

    def variance(self) -> np.ndarray:
        """Of a linear predictor."""
        return self.sd**2 @ self.on_slots.T**2

    def prior_layers(self) -> Layers:
        for node, weight in zip(*standard_rule(len(self.unknown), False), strict=True):
            yield weight, self.at(node)

    def posterior(self, density: CellDensity) -> "Posterior":
        """Adaptive quadrature, given some species. A quadratic model may have several modes, and keeps the prior's rule."""
        sites, k = len(self.fixed), len(self.unknown)
        centre, root = np.zeros((sites, k)), np.tile(np.eye(k), (sites, 1, 1))
        if self.linear and k:
            centre, root = self._mode(density)
        nodes, weights = standard_rule(k, self.linear)
        logs = np.empty((len(nodes), sites))
        for place, node in enumerate(nodes):
            point = centre + root @ node
            logs[place] = density.varying(self.at(point)).sum(axis=1) + 0.5 * (node @ node - (point**2).sum(axis=1))
        logs += np.log(weights)[:, None] + np.linalg.slogdet(root)[1]
        evidence = special.logsumexp(logs, axis=0)
        return Posterior(self, centre, root, nodes, np.exp(logs - evidence), evidence)

    def _mode(self, density: CellDensity) -> tuple[np.ndarray, np.ndarray]:
        """Each site's mode, by Newton's method with halving, and a root of the inverse curvature there."""
        sd, loadings = self.sd[:, self.unknown], self.on_slots[:, self.unknown]
        k = sd.shape[1]
        products = (loadings[:, :, None] * loadings[:, None, :]).reshape(len(loadings), -1)
        centre, step, best = np.zeros(sd.shape), np.zeros(sd.shape), np.full(len(sd), -np.inf)
        curvature = np.tile(np.eye(k), (len(sd), 1, 1))
        for _ in range(100):
            trial = centre + step
            values, first, second = density.with_derivatives(self.at(trial))
            value = values.sum(axis=1) - 0.5 * (trial**2).sum(axis=1)
            better = value >= best - 1e-9
            fresh = (np.maximum(-second, 0) @ products).reshape(-1, k, k) * sd[:, :, None] * sd[:, None, :] + np.eye(k)
            centre[better], best[better], curvature[better] = trial[better], value[better], fresh[better]
            newton = np.linalg.solve(curvature, np.nan_to_num((first @ loadings) * sd - trial)[:, :, None])[:, :, 0]
            step = np.where(
                better[:, None], newton / np.maximum(np.abs(newton).max(axis=1, keepdims=True) / 2, 1), step / 2
            )
            if np.abs(step).max() < 1e-5:
                break
        return centre, np.linalg.cholesky(np.linalg.inv(curvature))


@dataclass(frozen=True)
class Posterior:
    """`weights` is nodes by sites. `evidence` is each site's log marginal likelihood, without the density's constant."""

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
    peak, sd = variance.max(initial=0.0), np.sqrt(variance)
    for node, weight in zip(
        *gauss_hermite(1 if peak == 0 else 9 if peak < 0.5 else 25 if peak < 4 else 61), strict=True
    ):
        yield weight, mean + node * sd
