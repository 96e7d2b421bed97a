"""Parametric bootstrap intervals."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py._runtime import require_memory
from gllvm_py.data.arguments import whole_number
from gllvm_py.inference.fitted import Fitted
from gllvm_py.reporting.wald import critical_value
from gllvm_py.results import GLLVMResults
from gllvm_py.selection.replicates import simulate_and_refit
from gllvm_py.selection.workers import Workers, require_converged, successes

Statistic = Callable[[GLLVMResults], Any]


@dataclass(frozen=True, repr=False)
class BootstrapResults:
    """Estimates, and their values in each replicate.

    Attributes
    ----------
    params : Series
    replicates : DataFrame
        Replicates by estimates. NaN where a replicate lacks one, as when a rare species was never drawn.
    """

    params: pd.Series
    replicates: pd.DataFrame

    @property
    def bse(self) -> pd.Series:
        """The SD over replicates; NaN where some are infinite."""
        with np.errstate(invalid="ignore"):
            return self.replicates.std().rename("std_err")

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals of level 1 - `alpha`, in columns lower and upper."""
        critical_value(alpha)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # columns with no value
            ends = np.nanquantile(self.replicates, [alpha / 2, 1 - alpha / 2], axis=0, method="inverted_cdf")
        return pd.DataFrame(ends.T, self.params.index, ["lower", "upper"])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Columns estimate, std_err, lower, upper (level 1 - `alpha`), and the number of replicates behind them."""
        counts = self.replicates.count().rename("replicates")
        return pd.concat([self.params.rename("estimate"), self.bse, self.conf_int(alpha), counts], axis=1)

    def __repr__(self) -> str:
        return f"Parametric bootstrap, {len(self.replicates):,} replicates\n{self.summary_frame()}"


def bootstrap(
    fit: GLLVMResults,
    statistic: Statistic | None = None,
    *,
    nsim: int = 999,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> BootstrapResults:
    """Refit a model to tables simulated from it, for intervals that need no normal approximation.

    Every random effect is drawn afresh, and missing cells stay missing. Each replicate's axes are turned to match
    the fit's.

    Parameters
    ----------
    fit : GLLVMResults
    statistic : callable, optional
        Takes a fit and returns a number, Series or DataFrame. By default its `params`. Values are matched by
        label, so return whole tables: a replicate may lack a rare species.
    nsim, seed : int
        The number of simulated tables, and their seed.
    n_jobs, progress
        As in `select`.

    Returns
    -------
    BootstrapResults

    Examples
    --------
    >>> from gllvm_py import bootstrap, datasets, gllvm
    >>> fit = gllvm(datasets.load_mite().Y, family="negative.binomial", num_lv=1)
    >>> bootstrap(fit, lambda each: each.getResidualCor(), nsim=9).conf_int().shape
    (1225, 2)
    """
    require_converged(fit, "bootstrap")
    whole_number("nsim", nsim, 2)
    whole_number("seed", seed, 0)
    estimates = _evaluate(statistic, fit)
    require_memory(24 * nsim * len(estimates), f"{nsim:,} replicates", "Lower nsim, or pass a smaller statistic.")
    work, seeds = partial(_replicate, fit, statistic, estimates.index), [[seed, number] for number in range(nsim)]
    drawn = successes(Workers(n_jobs, progress, fit.nobs).map(work, seeds, "Bootstrap"), "replicates")
    return BootstrapResults(estimates, pd.DataFrame(np.array(drawn), columns=estimates.index).rename_axis("replicate"))


def _evaluate(statistic: Statistic | None, fit: GLLVMResults) -> pd.Series:
    value = fit.params if statistic is None else statistic(fit)
    if isinstance(value, pd.DataFrame):
        value = value.stack(list(range(value.columns.nlevels)), future_stack=True)
    return pd.Series(value if isinstance(value, pd.Series | dict) else np.ravel(value), dtype=float)


def _replicate(fit: GLLVMResults, statistic: Statistic | None, index: pd.Index, seed: list[int]) -> np.ndarray:
    return _evaluate(statistic, turned_to(simulate_and_refit(fit, seed)[1], fit)).reindex(index).to_numpy()


def turned_to(fit: GLLVMResults, reference: GLLVMResults) -> GLLVMResults:
    turned = Fitted(fit._fitted.model, fit._fitted.solution)
    if turned.axes is not None:
        turned.axes = turned.axes.turned_to(reference.getLoadings().loc[turned.model.labels].to_numpy())
    return GLLVMResults(turned)
