"""Parametric bootstrap intervals."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py._runtime import require_memory
from gllvm_py.reporting.wald import critical_value
from gllvm_py.results import GLLVMResults
from gllvm_py.selection.replicates import simulate_and_refit
from gllvm_py.selection.workers import Workers, require_converged, successes
from gllvm_py.specification.options import whole_number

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
        """Columns estimate, std_err, lower, upper, and the number of replicates behind them."""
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
    """`fit` with its loadings as near to the reference's as the model's symmetries allow.

    Axes of one kind are rotated where the model leaves them free, and are otherwise only reordered and flipped.
    """
    from scipy.linalg import orthogonal_procrustes
    from scipy.optimize import linear_sum_assignment

    turned = GLLVMResults(fit._fitted.model, fit._fitted.solution)
    if (axes := turned._fitted.axes) is None:
        return turned
    loadings, shape = fit.getLoadings(), axes.shape
    ours, theirs = loadings.to_numpy(), reference.getLoadings().loc[loadings.index].to_numpy()
    change, order, symmetries = np.zeros((shape.axes,) * 2), np.arange(shape.axes), axes.ordination.symmetries()
    for kind, group in enumerate(np.split(order.copy(), np.cumsum([shape.concurrent, shape.constrained]))):
        # Concurrent axes are reported with independent residuals, which a rotation would undo.
        free = kind and all((a, b, -1) in symmetries for b, a in combinations(sorted(axes.source[group]), 2))
        if free and len(group) > 1:
            change[np.ix_(group, group)] = orthogonal_procrustes(ours[:, group], theirs[:, group])[0]
            continue
        agreement = theirs[:, group].T @ ours[:, group]
        wanted, found = linear_sum_assignment(np.abs(agreement), maximize=True)
        change[group[found], group], order[group] = np.copysign(1, agreement[wanted, found]), group[found]
    axes.turn, axes.counter = axes.turn @ change, axes.counter @ change
    axes.source, axes.flat = axes.source[order], axes.flat[order]
    return turned
