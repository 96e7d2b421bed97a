"""Coefficients whose estimate is infinite, as when a species is absent from one level of a factor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gllvm_py._fit.curvature import Curvature
from gllvm_py.data.labels import INTERCEPT, listing
from gllvm_py.inference.density import CellDensity
from gllvm_py.specification import Model

WEAK = 1e-3  # information about a unit change of the predictor
NO_LOSS = 0.01
WEAK_PRIOR_SD = 2.5  # of a standardised slope
DRIFTED = 0.5  # in the predictor
UNINVOLVED = 3e-3


@dataclass(frozen=True)
class Separation:
    """For each separated column: its coefficients' limits (0 where finite, NaN where undefined), and the projector
    of its scaled coefficients onto the directions in which they run off."""

    columns: np.ndarray
    limits: np.ndarray
    projectors: np.ndarray

    @classmethod
    def none(cls) -> "Separation":
        return cls(np.empty(0, int), np.empty((0, 0)), np.empty((0, 0, 0)))

    def without_runaway(self, deviations: np.ndarray) -> np.ndarray:
        """Draws by columns by coefficients. A normal approximation means nothing in those directions."""
        if len(self.columns):
            deviations[:, self.columns] -= np.einsum("jab,djb->dja", self.projectors, deviations[:, self.columns])
        return deviations

    def reined_in(self, model: Model, x: np.ndarray, predictor: np.ndarray) -> np.ndarray:
        """x with the coefficients that run off at their best under a weak prior, and all else as it is.

        How far they have run in x itself depends only on where the optimiser stopped.
        """
        problem, x = model.problem, x.copy()
        design, index, projectors = problem.own_design, problem.own_index[self.columns], self.projectors
        density = _density(model, x)
        rest = predictor[:, self.columns] - design @ x[index].T
        is_slope = np.arange(design.shape[1]) >= problem.own_intercept
        own, prior = x[index] - np.einsum("jab,jb->ja", projectors, x[index]), np.diag(is_slope / WEAK_PRIOR_SD**2)
        for _ in range(50):
            _, first, second = density.with_derivatives(rest + design @ own.T, self.columns)
            information = np.einsum("ij,ia,ib->jab", np.maximum(-second, 0), design, design, optimize=True) + prior
            inverse = np.linalg.pinv(projectors.mT @ information @ projectors, 1e-10, hermitian=True)
            step = (projectors @ inverse @ projectors.mT @ (first.T @ design - own @ prior)[:, :, None])[:, :, 0]
            own += step / np.maximum(np.abs(design @ step.T).max(axis=0) / 2, 1)[:, None]
            if np.abs(step * is_slope).max() < 1e-4:
                break
        x[index] = own
        return x

    def describe(self, model: Model) -> str:
        """Empty if no species is separated."""
        slopes = model.terms.slopes
        if not len(self.columns):
            return ""
        terms = np.array([INTERCEPT] * slopes.intercept + (slopes.design.terms if slopes.design else []), object)
        labels = model.labels[self.columns]
        by_term = {
            term: labels[(self.limits[:, terms == term] != 0).any(axis=1)]
            for term in dict.fromkeys(terms)
            if term != INTERCEPT
        }
        if not (parts := [f"{term!r} for {listing(species)}" for term, species in by_term.items() if len(species)]):
            return f"Separation: the intercept is infinite for {listing(labels)}, present always or never."
        return (
            f"Separation: there is no finite coefficient of {'; nor of '.join(parts)}. Such species are always or "
            "never present in part of the data. Their coefficients are reported as infinite, or as NaN where even the "
            "sign is open; penalty={'slopes': 2.5} gives finite ones."
        )


def find_separation(
    model: Model, x: np.ndarray, curvature: Curvature, predictor: Callable[[], np.ndarray]
) -> Separation:
    """Directions with next to no information are suspects; going twice as far along them at no loss convicts."""
    problem = model.problem
    if model.settings.penalty.slopes is not None:
        return Separation.none()
    design, places = problem.own_design, np.searchsorted(problem.species.local_columns, problem.own_columns)
    whitener = np.linalg.inv(np.linalg.cholesky(design.T @ design / len(design))).T
    information = curvature.sides[1].blocks[:, places[:, None], places] * problem.unit[:, None, None] ** 2
    spectrum, vectors = np.linalg.eigh(whitener.T @ information @ whitener)
    leverage = ((design @ whitener) ** 2).sum(axis=1).max()
    suspects = np.flatnonzero(spectrum[:, 0] < WEAK * leverage)
    if not len(suspects):
        return Separation.none()
    directions = whitener @ vectors[suspects]
    reach = np.array([np.abs(design @ each).max(axis=0) for each in directions])
    weak = spectrum[suspects] < WEAK * reach**2
    density = _density(model, x)
    eta, coefficients = predictor()[:, suspects], x[problem.own_index[suspects]]
    before, found = density.varying(eta, suspects).sum(axis=0), np.zeros(weak.shape, bool)
    # A direction may be weak yet finite, so try the weakest first, then the two weakest, and so on.
    for count in range(1, weak.sum(axis=1).max() + 1):
        chosen = weak & (np.arange(weak.shape[1]) < count)
        shift = design @ np.einsum("jab,jb->aj", _projectors(directions, chosen), coefficients)
        free = density.varying(eta + shift, suspects).sum(axis=0) > before - NO_LOSS
        convicted = free & (np.abs(shift).max(axis=0) > 2)
        found[convicted] = chosen[convicted]
    keep, to_raw = found.any(axis=1), model.terms.slopes.to_raw
    projectors, limits = _projectors(directions, found)[keep], []
    scaled = directions / reach[:, None]
    for basis, chosen, projector, own in zip(scaled[keep], found[keep], projectors, coefficients[keep], strict=True):
        effects = to_raw.T @ basis[:, chosen] / to_raw.diagonal()[:, None]
        limits.append(_limits(effects, design @ basis[:, chosen], design @ projector @ own))
    return Separation(suspects[keep], np.reshape(limits, (len(projectors), design.shape[1])), projectors)


def _density(model: Model, x: np.ndarray) -> CellDensity:
    problem = model.problem
    return CellDensity(problem.community, problem.y.T, problem.trials.T, model.family_parameters.values(x))


def _limits(effects: np.ndarray, moves: np.ndarray, drift: np.ndarray) -> np.ndarray:
    """Each coefficient's limit, given how the free directions change it (`effects`) and the predictor (`moves`).

    The fit gains along any direction that takes every site further the way of its `drift`. A coefficient rises along
    all of those only if its effects are a sum of the sites' outward moves with no negative weight.
    """
    from scipy.optimize import nnls

    outward = (moves * np.sign(drift)[:, None])[np.abs(drift) > DRIFTED].T
    limits = np.zeros(len(effects))
    for place in np.flatnonzero(np.abs(effects).max(axis=1) >= UNINVOLVED):
        own = effects[place] / np.linalg.norm(effects[place])
        signs = [sign for sign in (1, -1) if outward.size and nnls(outward, sign * own)[1] < UNINVOLVED]
        limits[place] = signs[0] * np.inf if len(signs) == 1 else np.nan
    return limits


def _projectors(directions: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return (directions * chosen[:, None]) @ np.linalg.inv(directions)
