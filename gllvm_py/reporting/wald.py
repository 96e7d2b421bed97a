"""Wald tests, intervals and information criteria."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from gllvm_py.data.arguments import explains_keywords
from gllvm_py.exceptions import InputError


def critical_value(alpha: float) -> float:
    """Half the width, in standard errors, of a normal interval of level 1 - `alpha`."""
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1 (0.05 gives 95% intervals), not {alpha!r}.")
    return float(-ndtri(alpha / 2))


def wald_table(estimates: pd.Series, errors: pd.Series, alpha: float = 0.05) -> pd.DataFrame:
    """Columns estimate, std_err, z, pvalue, lower and upper. An error of zero or NaN gives no test."""
    margin = critical_value(alpha) * errors
    z = estimates / errors.where(errors > 0)
    columns = {"estimate": estimates, "std_err": errors, "z": z, "pvalue": 2 * ndtr(-z.abs())}
    return pd.DataFrame(columns | {"lower": estimates - margin, "upper": estimates + margin})


def adjust_pvalues(pvalues: ArrayLike, method: str | None = "fdr_bh") -> np.ndarray:
    """P-values adjusted by a method of statsmodels' `multipletests`, or by none. NaNs stay and count as no test."""
    from statsmodels.stats.multitest import multipletests, multitest_alias

    adjusted = np.array(pvalues, dtype=float)
    if method is None:
        return adjusted
    if method not in multitest_alias:
        raise InputError(f"Unknown p-value adjustment {method!r}. Use 'fdr_bh', 'fdr_by', 'holm' or 'bonferroni'.")
    tested = ~np.isnan(adjusted)
    if tested.any():
        adjusted[tested] = multipletests(adjusted[tested], method=method)[1]
    return adjusted


class WaldResults:
    """What follows from a result's `params`, `bse`, `llf`, `df` and `nobs`."""

    if TYPE_CHECKING:
        # Read-only, so that a subclass may supply either attributes or properties.
        @property
        def params(self) -> pd.Series: ...
        @property
        def bse(self) -> pd.Series: ...
        @property
        def llf(self) -> float: ...
        @property
        def df(self) -> int: ...
        @property
        def nobs(self) -> int: ...

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Every parameter with its standard error, Wald test and interval.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - `alpha`.

        Returns
        -------
        DataFrame
            Columns estimate, std_err, z, pvalue, lower and upper, on the index of `params`.
        """
        return wald_table(self.params, self.bse, alpha)

    @explains_keywords(level="alpha=1 - level", parm="conf_int().loc[block]")
    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals of level 1 - `alpha`, in columns lower and upper."""
        return self.summary_frame(alpha)[["lower", "upper"]]

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided Wald p-values, not adjusted for multiple tests."""
        return self.summary_frame()["pvalue"]

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return -2 * self.llf + 2 * self.df

    @property
    def aicc(self) -> float:
        """AIC corrected for small samples; infinite unless `nobs` exceeds `df` + 1."""
        spare = self.nobs - self.df - 1
        return self.aic + 2 * self.df * (self.df + 1) / spare if spare > 0 else np.inf

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with `nobs` as the sample size."""
        return -2 * self.llf + self.df * float(np.log(self.nobs))
