"""The fits within one replicate of a parametric bootstrap."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.inference.simulation import simulations
from gllvm_py.results import GLLVMResults
from gllvm_py.selection.workers import refit


def simulate_and_refit(fit: GLLVMResults, seed: list[int], **changes: Any) -> tuple[pd.DataFrame, GLLVMResults]:
    """A new table with the same cells missing, and the model fitted to it, starting from what it was drawn from."""
    fitted = fit._fitted
    values, x = next(simulations(fitted, False, seed))
    y = fitted.model.tables.frame(np.where(np.isnan(fitted.model.tables.responses.values), np.nan, values))
    return y, refit(fit, y=y, start_fit=_moved(fit, x), n_init=1, **changes)


def _moved(fit: GLLVMResults, x: np.ndarray) -> GLLVMResults:
    return GLLVMResults(fit._fitted.with_solution(x=x))


def nested_start(large: GLLVMResults, small: GLLVMResults) -> GLLVMResults:
    """A `start_fit` for the larger model. If it only adds species' slopes, that is the smaller fit's own optimum."""
    ours, theirs = large._fitted, small._fitted
    own, other = ours.model.terms.slopes, theirs.model.terms.slopes
    rest, given = np.delete(np.arange(len(ours.x)), own.index), np.delete(theirs.x, other.index)
    if not (
        len(rest) == len(given)
        and replace(ours.problem.shape, covariates=0) == replace(theirs.problem.shape, covariates=0)
        and ours.model.tables.kinds == theirs.model.tables.kinds
        and ours.model.labels.equals(theirs.model.labels)
        and ours.model.tables.responses.sites.equals(theirs.model.tables.responses.sites)
    ):
        return small
    x = np.empty(len(ours.x))
    x[rest], x[own.index] = given, theirs.x[other.index] @ (ours.problem.own_solver @ other.covariates).T
    return _moved(large, x)
