"""Starting values. None depends on the order of sites or species."""

from functools import cached_property

import numpy as np
from scipy import linalg

from gllvm_py._fit.field import Field, Loaded
from gllvm_py._fit.layout import Component
from gllvm_py._fit.objective import Objective
from gllvm_py._fit.problem import Problem
from gllvm_py._linalg.packed import pack_roots

START_VARIANCE = 0.05
SCORE_PRECISION = 5.0


class Starts:
    """Scores come from the residuals of working responses on the covariates, and loadings by regression on them.

    Where row effects or random slopes compete with the axes for the same pattern, optima differ in which takes it.
    So starts alternate between residuals with that pattern left in and taken out.
    """

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.rng, self.count = problem, np.random.default_rng(seed), 0
        self.residuals, self.left_in = problem.working.residuals, False
        self.sizes = np.sqrt(np.einsum("ij,ij->j", self.residuals, self.residuals, dtype=float)) + 1e-30

    @cached_property
    def _adjusted(self) -> np.ndarray:
        problem, residuals = self.problem, self.problem.working.residuals
        if len(problem.own_columns) < problem.covariates.shape[1]:
            basis = linalg.orth(problem.covariates).astype(np.float32)
            residuals = residuals - basis @ (basis.T @ residuals)
        return residuals - residuals.mean(axis=1, keepdims=True) if problem.shape.row_effect else residuals

    @property
    def has_rivals(self) -> bool:
        """Whether axes compete with other random terms, or with each other for their own parameters."""
        return any(side.groups for side in self.problem.sides) or self.problem.shape.quadratic

    def _alternate(self) -> None:
        self.count += 1
        self.left_in = self.count % 4 in (2, 3)
        self.residuals = self.problem.working.residuals if self.left_in else self._adjusted

    @cached_property
    def _canonical_places(self) -> np.ndarray:
        """Each species' rank by figures that ignore the order of the table, for fits that have no canonical twin."""
        y = np.nan_to_num(self.problem.y) if np.isnan(self.problem.y.sum()) else self.problem.y
        totals = y.sum(axis=0)
        keys = [np.float32(key) for key in (y @ totals**2, y @ totals, np.einsum("ij,ij->i", y, y))]
        return np.argsort(np.lexsort(keys))

    def _noise(self, axes: int) -> np.ndarray:
        return self.rng.standard_normal((len(self.sizes), axes))[self._canonical_places]

    def _by_uniqueness(self) -> np.ndarray:
        """Residuals over the SD that leading axes leave of them, as in factor analysis."""
        standardised = self.residuals / np.float32(self.sizes)
        common = _leading_vectors(standardised, min(self.problem.shape.axes + 3, min(standardised.shape) - 1))
        return standardised / np.float32(np.sqrt(np.maximum(1 - ((common.T @ standardised) ** 2).sum(axis=0), 0.02)))

    def leading(self) -> np.ndarray:
        """From the leading singular vectors."""
        shape = self.problem.shape
        if not shape.axes:
            return self.problem.start.copy()
        self._alternate()
        residuals = self.residuals if (self.problem.unit == 1).all() else self._by_uniqueness()
        scores = np.empty((len(residuals), shape.axes))
        if len(explained := shape.explained_axes):
            basis = np.linalg.qr(self.problem.axes.covariates)[0]
            fitted = basis @ _leading_vectors(basis.T @ residuals, min(len(explained), basis.shape[1]))
            extra = _leading_vectors(residuals, len(explained))[:, fitted.shape[1] :]
            directions = np.hstack([fitted, extra])
            scores[:, explained] = directions
            scores[:, : shape.concurrent] = residuals @ (residuals.T @ directions[:, : shape.concurrent])
            taken = np.linalg.qr(scores[:, explained])[0]
            residuals = residuals - taken @ (taken.T @ residuals)
        if shape.unconstrained:
            scores[:, shape.concurrent : shape.residual_axes] = _leading_vectors(residuals, shape.unconstrained)
        return self.from_scores(scores)

    def continued(self, scores: np.ndarray) -> np.ndarray:
        """From another fit's scores, in reported order, with leading residual axes added if they are too few."""
        shape, scores = self.problem.shape, _whitened(scores[:, : self.problem.shape.axes])
        if extra := shape.axes - scores.shape[1]:
            residuals = self.residuals / np.float32(self.problem.unit)
            residuals -= np.float32(scores) @ (np.float32(scores.T / len(scores)) @ residuals)
            scores = np.hstack([scores, _leading_vectors(residuals, extra)])
        order = np.r_[shape.explained_axes, shape.concurrent : shape.residual_axes]
        return self.from_scores(scores[:, np.argsort(order)])

    def _projection(self) -> np.ndarray:
        return self.residuals @ np.float32(self._noise(self.problem.shape.axes) / self.sizes[:, None])

    def random(self) -> np.ndarray:
        """From a random projection."""
        self._alternate()
        return self.from_scores(self._projection())

    def jolted(self, x: np.ndarray) -> np.ndarray:
        """From the scores at x, mixed with a random projection of what they leave unexplained."""
        self._alternate()
        shape = self.problem.shape
        scores, noise = (
            _whitened(self.problem.scores(x)[:, : shape.axes], keep_axes=shape.quadratic),
            self._projection(),
        )
        noise = _whitened(noise - scores @ np.linalg.lstsq(scores, noise)[0])
        return self.from_scores(scores + self.rng.uniform(0.2, 1.0) * noise)

    def swapped(self, x: np.ndarray) -> np.ndarray:
        """From the scores at x, with a random direction among them replaced by a random projection."""
        self._alternate()
        d, quadratic = self.problem.shape.axes, self.problem.shape.quadratic
        scores = _whitened(self.problem.scores(x)[:, :d], keep_axes=quadratic)
        direction = np.eye(d)[self.rng.integers(d)] if quadratic else self.rng.standard_normal(d)
        direction /= np.linalg.norm(direction)
        fresh = _whitened(self._projection()[:, :1])[:, 0]
        return self.from_scores(scores + np.outer(fresh - scores @ direction, direction))

    def from_scores(self, scores: np.ndarray) -> np.ndarray:
        problem, x = self.problem, self.problem.start.copy()
        shape, axes, scores = problem.shape, problem.axes, _whitened(scores, keep_axes=problem.shape.quadratic)
        rest = scores.copy()
        for part in problem.sites.components + problem.species.components if self.left_in else ():
            if part.column_scales is not None and not any(part is own for own in axes.correlated):
                x[np.concatenate(part.column_scales)] = 0.1 * problem.start[np.concatenate(part.column_scales)]
        if len(explained := shape.explained_axes):
            if axes.coefficients is not None:
                x[axes.coefficients] = np.linalg.lstsq(axes.covariates, scores[:, explained])[0]
                rest[:, explained] -= axes.covariates @ x[axes.coefficients]
            elif axes.random_coefficients is not None:
                rest[:, explained] -= _smooth(axes.random_coefficients, x, scores[:, explained])
        if axes.free_scales is not None:
            x[axes.free_scales] = np.sqrt((rest[:, : len(axes.free_scales)] ** 2).mean(axis=0)) + 0.1
        if shape.local_axes:
            x[axes.residuals] = rest[:, : shape.local_axes] / (axes.scales(x) if axes.scales else 1)
            x[axes.roots] = pack_roots(START_VARIANCE * np.eye(shape.local_axes)[None])
        for component in axes.correlated:
            _smooth(component, x, rest[:, component.slots])
        scores = problem.scores(x)[:, : shape.axes]
        x[axes.loadings] = (np.float32(np.linalg.pinv(scores, 1e-6)) @ self.residuals).T
        return x


def with_fitted_variances(objective: Objective, x: np.ndarray) -> np.ndarray:
    """Give each site's residuals the covariance that the data's curvature at x implies."""
    problem, d = objective.problem, objective.problem.shape.local_axes
    if not d or (cells := objective(x, None, np.inf).cells) is None:
        return x
    weights = objective.weights(cells, 0, np.arange(d))
    if cells.scales is not None:
        weights *= np.outer(cells.scales, cells.scales)
    spectrum, vectors = np.linalg.eigh(weights)
    x = x.copy()
    x[problem.axes.roots] = pack_roots(vectors / (1 + np.clip(spectrum, 0, 1e8))[:, None] @ vectors.mT)
    return x


def _whitened(scores: np.ndarray, keep_axes: bool = False) -> np.ndarray:
    scores = scores.astype(float)
    if keep_axes:
        return scores / (np.sqrt((scores**2).mean(axis=0)) + 1e-30)
    basis, triangle = np.linalg.qr(scores)
    return basis * np.where(triangle.diagonal() < 0, -1, 1) * np.sqrt(len(scores))


def _leading_vectors(matrix: np.ndarray, count: int) -> np.ndarray:
    """Left singular vectors, largest first, with signs that ignore the order of rows."""
    tall = len(matrix) > matrix.shape[1]
    gram = (matrix.T @ matrix if tall else matrix @ matrix.T).astype(float)
    vectors = linalg.eigh(gram, subset_by_index=[len(gram) - count, len(gram) - 1], check_finite=False)[1][:, ::-1]
    vectors = matrix @ vectors.astype(matrix.dtype) if tall else vectors
    return vectors * np.where((vectors**3).sum(axis=0) < 0, -1, 1) / (np.linalg.norm(vectors, axis=0) + 1e-30)


def _smooth(component: Component, x: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Set the component's effects in x to a ridge fit of `target`, and return the fit."""
    field = Field([component])
    loaded = Loaded(field, x)
    factor, _ = loaded.factor(np.tile(SCORE_PRECISION * np.eye(target.shape[1]), (len(target), 1, 1)))
    x[field.index] = field.cholesky.solve(factor, loaded.slope(SCORE_PRECISION * target))
    return loaded.mean(x[field.index])
