"""A model at its estimates, in arrays."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gllvm_py._fit.covariance import Covariance
from gllvm_py._fit.curvature import Curvature
from gllvm_py._fit.information import Information
from gllvm_py._fit.search import Solution, make_objective
from gllvm_py._runtime import serial_blas
from gllvm_py.exceptions import GllvmError
from gllvm_py.families.parameters import NON_NEGATIVE
from gllvm_py.inference.separation import Separation, find_separation
from gllvm_py.specification import Model
from gllvm_py.terms.base import Estimates, Share, Term, jacobian_of
from gllvm_py.terms.gauges import AxisGauges
from gllvm_py.terms.reported_axes import ReportedAxes

BORDER_SWEEPS = 4
NO_INFORMATION = 1e4  # a standard error this many units wide means that the data say nothing


class Fitted:
    def __init__(self, model: Model, solution: Solution) -> None:
        self.model, self.problem, self.solution, self.x = model, model.problem, solution, solution.x

    @cached_property
    def axes(self) -> ReportedAxes | None:
        ordination = self.model.terms.ordination
        return None if ordination is None else ReportedAxes(ordination, self.x)

    def with_solution(self, **changes: Any) -> "Fitted":
        """The same model with other fields in its solution, and without the curvature of the old one."""
        return Fitted(self.model, replace(self.solution, **changes, curvature=None))

    def scores(self) -> np.ndarray:
        """Sites by reported axes."""
        assert self.axes is not None
        return self.problem.scores(self.x)[:, : self.problem.shape.axes] @ self.axes.turn

    def partners(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each column: its coefficients on the scaled covariates, on the slots, and on the squared axes."""
        shape, table = self.problem.shape, self.problem.species.table(x)
        end = shape.covariates + shape.axes
        on_slots = np.column_stack([table[:, shape.covariates : end], np.ones((len(table), int(shape.row_effect)))])
        return (
            table[:, : shape.covariates],
            on_slots,
            -NON_NEGATIVE.natural(table[:, end : shape.first_family_column])[0],
        )

    def predictor_at(self, x: np.ndarray, covariates: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Rows of scaled covariates and slots, by columns; without offsets."""
        partners = self.partners(x)
        return np.hstack([covariates, slots, slots[:, : partners[2].shape[1]] ** 2]) @ np.hstack(partners).T

    def predictor(self, x: np.ndarray) -> np.ndarray:
        """Sites by columns, at the predicted random effects."""
        eta = self.predictor_at(x, self.problem.covariates, self.problem.scores(x))
        if self.problem.offset is not None:
            eta += self.problem.offset.T
        return eta

    @cached_property
    def theta(self) -> np.ndarray:
        return self.model.family_parameters.values(self.x)

    def _fresh_curvature(self) -> Curvature:
        settings = self.model.settings
        objective = make_objective(self.problem, settings.method, settings.penalty, settings.threads)
        with np.errstate(all="ignore"), serial_blas():
            point = objective.for_errors(self.x)
            if point.cells is None:
                raise GllvmError("This fit failed before it reached a finite objective, so it has no standard errors.")
            return Curvature(objective.variational, point, BORDER_SWEEPS)

    @cached_property
    def _curvature(self) -> Curvature:
        return self.solution.curvature or self._fresh_curvature()

    @cached_property
    def separation(self) -> Separation:
        if self.solution.failure or not len(self.problem.own_columns):
            return Separation.none()
        return find_separation(self.model, self.x, self._curvature, lambda: self.predictor(self.x))

    @cached_property
    def covariance(self) -> Covariance:
        curvature = self._curvature
        # The optimiser's last curvature serves, unless x has moved since or it was only rough.
        rough = self.model.options.method == "LA" or (curvature.objective.fields and len(self.problem.hyper))
        if self.solution.curvature is not None and (self.problem.alias is not None or rough):
            curvature = self._fresh_curvature()
        gauges = [gauge for term in self.model.all_terms for gauge in term.gauges(self.x)]
        gauges += AxisGauges(self.axes).all() if self.axes else []
        with np.errstate(all="ignore"), serial_blas():
            return Covariance(Information(curvature, 1e-11 / self.problem.units**2, gauges))

    def covariances(self, parts: list[tuple[np.ndarray, np.ndarray]], block: int = 1) -> np.ndarray:
        """Within runs of `block` linearised values."""
        covariance = self.covariance
        with np.errstate(all="ignore"), serial_blas():
            return covariance(jacobian_of(parts, len(self.x)), block)

    def reported(self, index: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Linearised values, on the axes as they are reported."""
        return (index, slopes) if self.axes is None else AxisGauges(self.axes).rescaled(index, slopes)

    def errors(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """Standard errors of linearised values; NaN where there is no positive curvature to give one."""
        variances = self.covariances(parts).ravel()
        reach = np.concatenate([np.abs(slopes * self.problem.units[index]).sum(axis=1) for index, slopes in parts])
        return np.sqrt(np.where((variances > 0) & (variances < (NO_INFORMATION * reach) ** 2), variances, np.nan))

    def draws(self, count: int, seed: int) -> np.ndarray:
        """Rows of x from the normal approximation, in opposite pairs."""
        covariance = self.covariance
        with serial_blas():
            deviations = covariance.draw((count + 1) // 2, np.random.default_rng(seed)).T
        deviations[:, self.problem.own_index] = self.separation.without_runaway(deviations[:, self.problem.own_index])
        return np.add(self.x, np.concatenate([deviations, -deviations])[:count], order="C")

    def _over_terms(self, of_term: Callable[[Term], list], of_axes: Callable[[ReportedAxes], list]) -> list:
        """The ordination speaks through the axes that users see."""
        found, axes = [], self.axes
        for term in self.model.all_terms:
            found += of_axes(axes) if axes and term is axes.ordination else of_term(term)
        return found

    def shares(self) -> list[Share]:
        x, separation = self.x, self.separation
        x = separation.reined_in(self.model, x, self.predictor(x)) if len(separation.columns) else x
        return self._over_terms(lambda term: term.shares(x), ReportedAxes.shares)

    @cached_property
    def estimates(self) -> list[Estimates]:
        found: list[Estimates] = self._over_terms(lambda term: term.estimates(self.x), ReportedAxes.estimates)
        limits = self.separation.limits
        if len(self.separation.columns):
            first = int(self.problem.own_intercept)
            for place, each in enumerate(found):
                if each.block in ("beta0", "Xcoef"):
                    values = each.values.reshape(self.problem.species.rows, -1).copy()
                    own = limits[:, :first] if each.block == "beta0" else limits[:, first:]
                    values[self.separation.columns] = np.where(own == 0, values[self.separation.columns], own)
                    found[place] = replace(each, values=values.ravel(), boundary=~np.isfinite(values.ravel()))
        return found
