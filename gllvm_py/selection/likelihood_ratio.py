"""Likelihood-ratio tests."""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special

from gllvm_py._warnings import warn
from gllvm_py.data.arguments import choose, whole_number
from gllvm_py.exceptions import GllvmWarning, InputError
from gllvm_py.results import GLLVMResults
from gllvm_py.selection.comparable import require_comparable
from gllvm_py.selection.replicates import nested_start, simulate_and_refit
from gllvm_py.selection.workers import Workers, refit, require_converged, successes

ROUNDING = 0.02  # in the statistic, from the optimiser's tolerance and the quadrature
REPLICATE_TOLERANCE = 1e-3  # only a replicate's llf is used


def anova(
    *fits: GLLVMResults,
    test: str = "chisq",
    nsim: int = 999,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Test each of some nested fits against the next smaller one.

    Parameters
    ----------
    *fits : GLLVMResults
        Two or more fits to the same data, by the same method and with the same penalty, in any order.
    test : {"chisq", "bootstrap"}
        Refer twice the gain in `llf` to chi-square, or to its values on tables simulated from the smaller fit.
        Chi-square rejects too often when many parameters are tested on few sites, and does not hold for the
        number of axes.
    nsim, seed : int
        The number of simulated tables, and their seed.
    n_jobs, progress
        As in `select`.

    Returns
    -------
    DataFrame
        A row for each fit, smallest first, indexed by its place among the arguments: llf, df, df_resid, df_diff,
        statistic and pvalue, and for the bootstrap the number of replicates that succeeded.

    Examples
    --------
    >>> from gllvm_py import anova, datasets, gllvm
    >>> mite = datasets.load_mite()
    >>> null = gllvm(mite.Y, mite.X, formula="~ 1", family="negative.binomial", num_lv=1)
    >>> int(anova(null, null.update(formula="~ WatrCont")).loc[1, "df_diff"])
    35
    """
    choose("test", test, ("chisq", "bootstrap"))
    whole_number("nsim", nsim, 1)
    whole_number("seed", seed, 0)
    for fit in fits:
        require_converged(fit, "anova")
        require_comparable(fits[0]._fitted.model, fit._fitted.model)
    if len(fits) < 2:
        raise InputError("anova compares two or more fits. For tests within one, use fit.wald_test_terms().")
    order = sorted(range(len(fits)), key=lambda place: fits[place].df)
    pairs = list(pairwise(fits[place] for place in order))
    for small, large in pairs:
        _check_nested(small, large, test)
    rows: list[dict[str, float]] = [{}]
    for small, large in pairs:
        statistic = max(2 * (large.llf - small.llf), 0.0)
        rows.append({"df_diff": large.df - small.df, "statistic": statistic})
        if test == "chisq":
            rows[-1]["pvalue"] = special.chdtrc(large.df - small.df, statistic)
            continue
        seeds = [[seed, len(rows), number] for number in range(nsim)]
        outcomes = Workers(n_jobs, progress, small.nobs).map(
            partial(replicate_statistic, small, large), seeds, "Bootstrap"
        )
        drawn = np.array(successes(outcomes, "replicates"))
        rows[-1] |= {"pvalue": (1 + (drawn >= statistic - ROUNDING).sum()) / (1 + len(drawn)), "replicates": len(drawn)}
    sizes = [{"llf": fits[k].llf, "df": fits[k].df, "df_resid": fits[k].nobs - fits[k].df} for k in order]
    table = pd.concat([pd.DataFrame(sizes), pd.DataFrame(rows)], axis=1).set_axis(pd.Index(order, name="model"))
    return table.astype({name: "Int64" for name in ("df_diff", "replicates") if name in table})


def _check_nested(small: GLLVMResults, large: GLLVMResults, test: str) -> None:
    """Nesting cannot be proved in general; this catches the usual mistakes."""
    if small.df == large.df:
        raise InputError(f"Two fits both have {small.df} parameters, so neither is nested in the other. Compare AICs.")
    ours, theirs = _site_variables(small), _site_variables(large).loc[small.X.index].to_numpy()
    left = ours.to_numpy() - theirs @ np.linalg.lstsq(theirs, ours.to_numpy())[0]
    if test == "chisq" and np.abs(left).max() > 1e-6:
        raise InputError(
            "The smaller fit has covariates that the larger lacks, so it is not nested in it. "
            "Compare AICs, or use test='bootstrap'."
        )
    if 2 * (large.llf - small.llf) < -ROUNDING and small._fitted.model.settings.penalty.loadings is None:
        message = "The larger fit has the lower llf: the fits are not nested, or it needs more starts (n_init)."
        warn(message, GllvmWarning)
    if test == "chisq" and _axes(small) != _axes(large):
        warn("Chi-square does not hold for the number of axes. Use test='bootstrap'.", GllvmWarning)


def _axes(fit: GLLVMResults) -> int:
    return fit._fitted.problem.shape.axes


def _site_variables(fit: GLLVMResults) -> pd.DataFrame:
    """The scaled columns to which species respond in their own ways, or in common."""
    problem, rows = fit._fitted.problem, fit._fitted.model.terms.fixed_rows
    parts = [np.ones((problem.sites.rows, 1)), problem.covariates, problem.axes.covariates]
    parts += [rows.matrix] if rows is not None and rows.design is not None else []
    return pd.DataFrame(np.hstack(parts), fit._fitted.model.tables.responses.sites)


def replicate_statistic(small: GLLVMResults, large: GLLVMResults, seed: list[int]) -> float:
    y, null = simulate_and_refit(small, seed, tol=REPLICATE_TOLERANCE)
    responses = large._fitted.model.tables.responses
    # An axis that fits noise has many optima, and must be sought as hard here as it was in the data.
    n_init = large._fitted.model.options.n_init if _axes(large) > _axes(small) else 1
    y = y.reindex(index=responses.sites, columns=responses.species)
    alternative = refit(large, y=y, start_fit=nested_start(large, null), n_init=n_init, tol=REPLICATE_TOLERANCE)
    return max(2 * (alternative.llf - null.llf), 0.0)
