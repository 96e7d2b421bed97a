"""One replicate of a parametric bootstrap."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gllvm_py.inference.simulation import simulations
from gllvm_py.results import GLLVMResults
from gllvm_py.selection.workers import refit


def simulate_and_refit(fit: GLLVMResults, seed: list[int]) -> tuple[pd.DataFrame, GLLVMResults]:
    """A new table with the same cells missing, and the model fitted to it, starting from what it was drawn from."""
    fitted = fit._fitted
    values, x = next(simulations(fitted, False, seed))
    y = fitted.model.tables.frame(np.where(np.isnan(fitted.model.tables.responses.values), np.nan, values))
    truth = GLLVMResults(fitted.model, replace(fitted.solution, x=x, curvature=None))
    return y, refit(fit, y=y, start_fit=truth, n_init=1)
