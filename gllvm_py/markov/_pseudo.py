"""Joint pseudo-likelihood: the sum of the logistic regressions of each species on all others, with a symmetric beta.

Its Hessian has a row for every pair, too many to store. Each species' own coefficients are eliminated, and the system
that remains for the pairs is solved by conjugate gradients.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from gllvm_py._runtime import Progress, ordered_map
from gllvm_py.markov._layout import pack, pair_positions, split, symmetric, unpack

Operator = Callable[[np.ndarray], np.ndarray]
STEP_TOLERANCE = 1e-2
SANDWICH_TOLERANCE = 3e-3
MAX_ITERATIONS = 1000
MAX_LEVERAGE = 0.5
# Below this variance inflation, float32 is ample for that tolerance, and twice as fast.
SINGLE_PRECISION_INFLATION = 1e3
SITES_AT_ONCE = 64
FLOPS_PER_SECOND = 2e10  # nominal, as in _enumeration


def pseudo_cost(sites: int, species: int) -> tuple[float, float]:
    """Nominal seconds on one core, and bytes. The standard errors dominate both."""
    return 20 * (sites + species) * species**3 / FLOPS_PER_SECOND, 20.0 * species**3


class PseudoLikelihood:
    """The pseudo-likelihood of 0/1 table `y`. The first column of `design` is the intercept."""

    def __init__(self, y: np.ndarray, design: np.ndarray, threads: int) -> None:
        self.y, self.design, self.threads = y, design, threads
        self.species = y.shape[1]
        self._place = pair_positions(self.species)
        self._upper = np.triu_indices(self.species, 1)

    def at(self, theta: np.ndarray) -> "PseudoPoint":
        return PseudoPoint(self, theta)

    def spread(self, pairs: np.ndarray) -> np.ndarray:
        """Values by pair, laid out by regression and predictor. Further axes are kept."""
        table = pairs[self._place]
        table[np.diag_indices(self.species)] = 0
        return table

    def gather(self, table: np.ndarray) -> np.ndarray:
        """The transpose of `spread`: each pair's sum over its two regressions."""
        return table[self._upper] + table[self._upper[::-1]]


class PseudoPoint:
    """The pseudo-likelihood at one parameter vector."""

    def __init__(self, likelihood: PseudoLikelihood, theta: np.ndarray) -> None:
        self.likelihood = likelihood
        own, beta = unpack(theta, likelihood.species)
        self._sign = 2 * likelihood.y - 1
        self._loss = np.logaddexp(0, -self._sign * (likelihood.design @ own.T + likelihood.y @ beta))
        self.value = -float(self._loss.sum())

    @cached_property
    def residuals(self) -> np.ndarray:
        return -self._sign * np.expm1(-self._loss)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.abs(self.residuals) * np.exp(-self._loss)

    @property
    def gradient(self) -> np.ndarray:
        by_regression = self.residuals.T @ self.likelihood.y
        return pack(self.residuals.T @ self.likelihood.design, by_regression + by_regression.T)

    def solve(self, precision: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """Divide by the negative Hessian plus a prior's `precision`; LinAlgError unless that is positive definite."""
        system = _PairSystem(self, precision)
        own, pairs = split(vector, self.likelihood.species)
        diagonal = system.diagonal()[:, None]
        if diagonal.min() <= 0:
            raise np.linalg.LinAlgError
        own, pairs = system.solve(
            own[:, :, None], pairs[:, None], system.multiply, lambda r: r / diagonal, STEP_TOLERANCE
        )
        return np.concatenate([own.ravel(), pairs.ravel()])

    def variances(self, precision: np.ndarray, rescale: np.ndarray, progress: bool | None) -> np.ndarray:
        """Sandwich variances, after each species' own coefficients are multiplied by `rescale`.

        Residuals are inflated by their leverage (HC3), since each regression has many predictors. Even so the
        sandwich collapses where data are sparse: a pair never seen together has no residuals to vary. So no
        variance is let below that from a single species' regression (the better of the two, for a pair).
        """
        likelihood, system = self.likelihood, _PairSystem(self, precision)
        blocks, inverses, floor = system.regressions(rescale)
        left_out = self.residuals / (1 - system.leverages(inverses))

        def through(matrices: np.ndarray) -> Operator:
            return lambda pairs: likelihood.gather(matrices @ likelihood.spread(pairs))

        def squared_influence(start: int) -> np.ndarray:
            sites = slice(start, start + SITES_AT_ONCE)
            residuals = left_out[sites].T.copy()[:, None, :]
            scores = residuals * likelihood.design[sites].T, likelihood.gather(residuals * likelihood.y[sites].T.copy())
            own, pairs = system.solve(*scores, through(blocks), through(inverses), SANDWICH_TOLERANCE, blocks.dtype)
            return np.concatenate([np.square(rescale @ own).sum(axis=2).ravel(), np.square(pairs).sum(axis=1)])

        starts, sandwich = range(0, len(likelihood.y), SITES_AT_ONCE), np.zeros(len(precision))
        with Progress("Standard errors", progress, len(starts), "block") as bar:
            for part in ordered_map(squared_influence, starts, likelihood.threads):
                sandwich += part
                bar.advance()
        return np.maximum(sandwich, floor)


class _PairSystem:
    """The Schur complement of the negative Hessian on the pairs. Right-hand sides lie along the last axis."""

    def __init__(self, point: PseudoPoint, precision: np.ndarray) -> None:
        self.likelihood, self.weights = point.likelihood, point.weights
        y, design, species = self.likelihood.y, self.likelihood.design, self.likelihood.species
        own_precision, self.pair_precision = split(precision, species)
        own = np.stack([(self.weights.T * column) @ design for column in design.T], axis=1)
        own += own_precision[:, :, None] * np.eye(design.shape[1])
        np.linalg.cholesky(own)
        self.own_inverse = np.linalg.inv(own)
        self.cross = np.stack([(self.weights.T * column) @ y for column in design.T], axis=1)
        self.cross[np.arange(species), :, np.arange(species)] = 0
        self.coupling = self.own_inverse @ self.cross  # species by own coefficient by predictor

    def diagonal(self) -> np.ndarray:
        by_regression = self.weights.T @ self.likelihood.y - (self.cross * self.coupling).sum(axis=1)
        return self.likelihood.gather(by_regression) + self.pair_precision

    def multiply(self, pairs: np.ndarray) -> np.ndarray:
        """The product with one right-hand side, straight from the data."""
        y, table = self.likelihood.y, self.likelihood.spread(pairs)
        product = ((y @ table[:, :, 0]) * self.weights).T @ y
        eliminated = self.cross.mT @ (self.coupling @ table)
        return self.likelihood.gather(product[:, :, None] - eliminated) + self.pair_precision[:, None] * pairs

    def solve(
        self,
        own: np.ndarray,
        pairs: np.ndarray,
        multiply: Operator,
        precondition: Operator,
        tolerance: float,
        dtype: DTypeLike = float,
    ) -> tuple[np.ndarray, np.ndarray]:
        reduced = pairs - self.likelihood.gather(self.coupling.mT @ own)
        pairs = _conjugate_gradients(multiply, precondition, reduced.astype(dtype), tolerance).astype(float)
        return self.own_inverse @ own - self.coupling @ self.likelihood.spread(pairs), pairs

    def regressions(self, rescale: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each regression's part of the system, its inverse as a preconditioner, and the variances it gives alone."""
        y, species = self.likelihood.y, self.likelihood.species
        blocks, inverses = np.empty((species,) * 3), np.empty((species,) * 3)
        prior = symmetric(self.pair_precision / 2, species)

        def invert(focal: int) -> np.ndarray:
            weighted = y * np.sqrt(self.weights[:, focal, None])
            block = weighted.T @ weighted - self.cross[focal].T @ self.coupling[focal] + np.diag(prior[focal])
            block[focal] = block[:, focal] = np.arange(species) == focal
            blocks[focal], inverses[focal] = block, np.linalg.inv(block)
            own = self.own_inverse[focal] + self.coupling[focal] @ inverses[focal] @ self.coupling[focal].T
            return np.diag(rescale @ own @ rescale.T)

        own_variances = np.array(list(ordered_map(invert, range(species), self.likelihood.threads)))
        variances = inverses.diagonal(axis1=1, axis2=2).copy()
        # Weighting a pair's two regressions by their precisions nearly inverts the joint system.
        share = variances.T / (variances + variances.T)
        inverses *= share[:, :, None]
        inverses *= share[:, None, :]
        if (variances * blocks.diagonal(axis1=1, axis2=2)).max() < SINGLE_PRECISION_INFLATION:
            blocks = blocks.astype(np.float32)
            inverses = inverses.astype(np.float32)
        return blocks, inverses, pack(own_variances, np.minimum(variances, variances.T))

    def leverages(self, inverses: np.ndarray) -> np.ndarray:
        """Each cell's pull on its own fitted value, with the preconditioner standing in for the inverse."""
        y, design = self.likelihood.y, self.likelihood.design
        from_partner = inverses.diagonal(axis1=1, axis2=2).T

        def spread_of_fit(focal: int) -> np.ndarray:
            predictors = y - design @ self.coupling[focal]
            predictors[:, focal] = 0
            pairs = predictors @ (inverses[focal] + np.diag(from_partner[focal]))
            return np.vecdot(pairs, predictors) + np.vecdot(design @ self.own_inverse[focal], design)

        spreads = list(ordered_map(spread_of_fit, range(self.likelihood.species), self.likelihood.threads))
        return np.minimum(self.weights * np.transpose(spreads), MAX_LEVERAGE)


def _conjugate_gradients(
    multiply: Operator, precondition: Operator, target: np.ndarray, tolerance: float
) -> np.ndarray:
    """Solve for every column of `target` at once; each column stops at its own tolerance."""
    solution, residual = np.zeros_like(target), target.copy()
    direction = precondition(residual)
    size = np.einsum("pr,pr->r", residual, direction)
    goal = tolerance**2 * size
    for _ in range(MAX_ITERATIONS):
        active = size > goal
        if not active.any():
            break
        product = multiply(direction)
        curvature = np.einsum("pr,pr->r", direction, product)
        if (curvature[active] <= 0).any():
            raise np.linalg.LinAlgError
        length = np.divide(size, curvature, out=np.zeros_like(size), where=active)
        solution += length * direction
        residual -= length * product
        improved = precondition(residual)
        previous, size = size, np.einsum("pr,pr->r", residual, improved)
        direction *= np.divide(size, previous, out=np.zeros_like(size), where=active)
        direction += improved
    return solution
