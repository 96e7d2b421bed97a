"""Closed-form moves that leave the predictor as it is and lower the divergence from the prior.

Block curvature cannot see these directions, in which both sides must move together.
"""

from collections.abc import Callable

import numpy as np

from gllvm_py._fit.objective import Objective, Point
from gllvm_py._fit.problem import Problem
from gllvm_py._kernels.rows import root_covariances
from gllvm_py._kernels.steps import GaugeStep
from gllvm_py._linalg.packed import pack_roots, places
from gllvm_py.families.parameters import NON_NEGATIVE


def recentred(objective: Objective, point: Point) -> np.ndarray | None:
    """The moved x, or None if the model has no such move."""
    problem, x = objective.problem, point.x.copy()
    if not (problem.shape.local_axes or point.posteriors):
        return None
    if point.posteriors:
        _rescale_components(objective, point, x)
    if problem.shape.local_axes:
        _centre_residuals(problem, x)
        _whiten_residuals(problem, x)
    return x


def gauge_correction(problem: Problem, x: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
    """Adds to a preconditioned step the Newton step along these same moves, where the prior is the only curvature."""
    shape, axes = problem.shape, problem.axes
    c, d = shape.concurrent, shape.local_axes
    if not d or shape.quadratic or not len(problem.own_columns):
        return None
    indices = axes.residuals, axes.roots[:, places(d).diagonal()], axes.loadings[:, :d], problem.own_index
    loadings = x[axes.loadings[:, :d]] * (axes.scales(x) if axes.scales else 1)
    return GaugeStep(indices, x[axes.residuals], loadings, problem.own_design, problem.own_inverse_gram, c).add


def without_alias(problem: Problem, x: np.ndarray) -> np.ndarray:
    """Hand the species' own coefficients whatever part of the fixed row effects they can carry."""
    if (alias := problem.alias) is None:
        return x
    x = x.copy()
    if len(alias.axes):
        means = x[problem.axes.loadings[:, alias.axes]].mean(axis=0)
        x[alias.index] += problem.scores(x)[:, alias.axes] @ means
        x[problem.axes.loadings[:, alias.axes]] -= means
    amounts = alias.projector @ x[alias.index]
    x[alias.index] -= alias.directions @ amounts
    x[problem.own_index] += alias.coefficients @ amounts
    return x


def independent_axes(loadings: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For scores with residual root @ u: axes with orthonormal loadings on which residuals are independent.

    Returns `mix` (new scores are mix @ scores), the residual SDs, and the rotation of u.
    """
    spectrum, vectors = np.linalg.eigh(loadings.T @ loadings)
    metric = vectors * np.sqrt(np.maximum(spectrum, 1e-12 * spectrum[-1]) + 1e-30) @ vectors.T
    left, sds, right = np.linalg.svd(metric @ root)
    return left.T @ metric, sds, right


def _rescale_components(objective: Objective, point: Point, x: np.ndarray) -> None:
    pooled: dict[int, list] = {}
    for (_, loaded), posterior in zip(point.loaded, point.posteriors, strict=True):
        squares = loaded.mean_squares(point.x[loaded.field.index], posterior)
        for part, square in zip(loaded.field.components, squares, strict=True):
            if part.column_scales is not None:
                pooled.setdefault(id(part.column_scales), []).append((part, square))
    for sharing in pooled.values():
        parts, own_squares = zip(*sharing, strict=True)
        sizes = np.sqrt(np.average(own_squares, axis=0, weights=[len(part.index) for part in parts]))
        for part in parts:
            x[part.index] /= sizes
        for index, size in zip(parts[0].column_scales, sizes, strict=True):
            x[index] *= size


def _centre_residuals(problem: Problem, x: np.ndarray) -> None:
    shape, axes = problem.shape, problem.axes
    d, c = shape.local_axes, shape.concurrent
    scales = axes.scales(x) if axes.scales else np.ones(d)
    if c and axes.coefficients is not None:
        explained = np.linalg.lstsq(axes.covariates, x[axes.residuals[:, :c]])[0]
        x[axes.residuals[:, :c]] -= axes.covariates @ explained
        x[axes.coefficients[:, :c]] += explained * scales[:c]
    if not shape.quadratic and len(problem.own_columns):
        explained = problem.own_solver @ x[axes.residuals]
        x[axes.residuals] -= problem.own_design @ explained
        x[problem.own_index] += x[axes.loadings[:, :d]] @ (explained * scales).T
    elif axes.curvatures is not None and problem.own_intercept:
        centre = x[axes.residuals].mean(axis=0)
        x[axes.residuals] -= centre
        shift, curvatures = centre * scales, NON_NEGATIVE.natural(x[axes.curvatures[:, :d]])[0]
        x[problem.own_index[:, 0]] += x[axes.loadings[:, :d]] @ shift - curvatures @ shift**2
        x[axes.loadings[:, :d]] -= 2 * curvatures * shift


def _whiten_residuals(problem: Problem, x: np.ndarray) -> None:
    """Give the residuals a unit second moment. `mix` takes old residuals to new ones."""
    shape, axes = problem.shape, problem.axes
    d, c, residuals = shape.local_axes, shape.concurrent, x[axes.residuals]
    covariances = root_covariances(x[axes.roots], d)
    moment = residuals.T @ residuals / len(residuals) + covariances.mean(axis=0)
    if shape.quadratic:
        moment = np.diag(moment.diagonal())
    mix = np.eye(d)
    if d > c:
        root = np.linalg.cholesky(moment[c:, c:])
        mix[c:, c:] = np.linalg.inv(root)
        x[axes.loadings[:, c:d]] = x[axes.loadings[:, c:d]] @ root
        if axes.curvatures is not None:
            curvatures = NON_NEGATIVE.natural(x[axes.curvatures[:, c:d]])[0]
            x[axes.curvatures[:, c:d]] = NON_NEGATIVE.raw(curvatures * moment.diagonal()[c:])
    if axes.free_scales is not None and axes.coefficients is not None:
        mix[:c, :c] = _whiten_concurrent(problem, x, np.linalg.cholesky(moment[:c, :c]))
    x[axes.residuals] = residuals @ mix.T
    x[axes.roots] = pack_roots(mix @ covariances @ mix.T)


def _whiten_concurrent(problem: Problem, x: np.ndarray, root: np.ndarray) -> np.ndarray:
    axes, c = problem.axes, problem.shape.concurrent
    assert axes.coefficients is not None
    if problem.shape.quadratic:
        x[axes.free_scales] *= root.diagonal()
        return np.linalg.inv(root)
    loadings, coefficients = axes.loadings[:, :c], axes.coefficients[:, :c]
    mix, sds, rotation = independent_axes(x[loadings], x[axes.free_scales][:, None] * root)
    sizes = np.sqrt(((axes.covariates @ x[coefficients] @ mix.T) ** 2).mean(axis=0) + sds**2) + 1e-30
    mix /= sizes[:, None]
    x[coefficients], x[loadings] = x[coefficients] @ mix.T, x[loadings] @ np.linalg.pinv(mix)
    x[axes.free_scales] = sds / sizes
    return rotation @ np.linalg.inv(root)
