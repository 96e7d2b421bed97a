"""Estimates, their errors and their tests, labelled."""

from functools import cached_property

import numpy as np
import pandas as pd

from gllvm_py._runtime import require_memory
from gllvm_py.data import suggest
from gllvm_py.exceptions import InputError
from gllvm_py.inference.species_slopes import SpeciesSlopes, level_contrasts, species_slopes, term_tests
from gllvm_py.reporting.wald import adjust_pvalues, wald_table
from gllvm_py.results.base import BaseResults
from gllvm_py.terms.base import Effects, Estimates

# Intervals of these blocks, and of the families' own, are made on a scale without limits.
LIMITS: dict[str, tuple[float, float]] = (
    dict.fromkeys(("sigma", "sigmaB", "sigmaLvXcoef", "range_row", "range_lv", "D"), (0, np.inf))
    | dict.fromkeys(("rho_row", "rho_lv", "sigmaijr", "corB", "corsLvXcoef"), (-1, 1))
    | dict.fromkeys(("rho_sp", "sigma_lv"), (0, 1))
)


@np.errstate(all="ignore")
def _interval_within(
    estimate: np.ndarray, margin: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Symmetric on the log or logit scale.

    That scale breaks down next to a limit. So an end is the limit itself where the plain interval would pass it,
    and otherwise lies at most two margins from the estimate.
    """
    odds = (estimate - low) / np.where(high < np.inf, high - estimate, 1)
    spread = np.exp(margin * (1 / (estimate - low) + 1 / (high - estimate)))
    lower, upper = (
        low + np.where(high < np.inf, (high - low) / (1 + 1 / end), end) for end in (odds / spread, odds * spread)
    )
    lower = np.where(estimate - margin < low, low, np.fmax(lower, estimate - 2 * margin))
    return lower, np.where(estimate + margin > high, high, np.fmin(upper, estimate + 2 * margin))


class ParameterResults(BaseResults):
    @cached_property
    def _estimates(self) -> list[Estimates]:
        blocks = list(dict.fromkeys(each.block for each in self._fitted.estimates))
        return sorted(self._fitted.estimates, key=lambda each: blocks.index(each.block))

    @cached_property
    def _order(self) -> np.ndarray:
        """By block and then by species, which is what pandas needs for quick look-ups."""
        codes = pd.factorize(np.array([each.block for each in self._estimates]))[0]
        blocks = np.repeat(codes, [len(each.values) for each in self._estimates])
        return np.lexsort([np.concatenate([each.columns for each in self._estimates]), blocks])

    @cached_property
    def _index(self) -> pd.MultiIndex:
        estimates = self._estimates
        block_codes, blocks = pd.factorize(np.array([each.block for each in estimates], object))
        term_codes, terms = pd.factorize(np.array([term for each in estimates for term in each.terms], object))
        codes = [
            np.repeat(block_codes, [len(each.values) for each in estimates]),
            np.concatenate([each.columns for each in estimates]) + 1,
            term_codes,
        ]
        levels: list = [pd.Index(each, dtype=object) for each in (blocks, ["", *self._fitted.model.labels], terms)]
        return pd.MultiIndex(
            levels, [each[self._order] for each in codes], names=["block", "species", "term"], verify_integrity=False
        )

    def _series(self, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values[self._order], self._index, name=name)

    @cached_property
    def _boundary(self) -> np.ndarray:
        return np.concatenate([np.broadcast_to(each.boundary, len(each.values)) for each in self._estimates])

    @property
    def _jacobian(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self._fitted.reported(each.index, each.slopes) for each in self._estimates]

    @cached_property
    def _errors(self) -> np.ndarray:
        return np.where(self._boundary, np.nan, self._fitted.errors(self._jacobian))

    @property
    def params(self) -> pd.Series:
        """Estimates, on an index with levels block, species and term. The species is "" for a shared parameter."""
        return self._series(np.concatenate([each.values for each in self._estimates]), "estimate")

    @property
    def bse(self) -> pd.Series:
        """Standard errors, computed on first use; NaN for parameters on a boundary or without a finite estimate."""
        return self._series(self._errors, "std_err")

    @property
    def on_boundary(self) -> pd.Series:
        """The estimates that ended at a limit of their range, infinity included."""
        return self.params[self._boundary[self._order]]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Every parameter with its standard error, Wald test and interval.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - `alpha`.

        Returns
        -------
        DataFrame
            Columns estimate, std_err, z, pvalue, lower and upper, on the index of `params`. Intervals of dispersions,
            SDs and correlations are symmetric on the log or logit scale, and so stay within their range; within
            one margin of a limit, they run to it. Parameters that cannot be negative have no Wald test.
        """
        table = super().summary_frame(alpha)
        limits = [each.limits or LIMITS.get(each.block, (np.nan, np.nan)) for each in self._estimates]
        low, high = np.repeat(limits, [len(each.values) for each in self._estimates], axis=0)[self._order].T
        estimate, limited = table["estimate"].to_numpy(), ~np.isnan(low)
        ends = _interval_within(estimate, table["upper"].to_numpy() - estimate, low, high)
        table.loc[limited, ["lower", "upper"]] = np.column_stack(ends)[limited]
        table.loc[low >= 0, ["z", "pvalue"]] = np.nan
        return table

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`. Changes of axes that leave the model as it is are projected out."""
        count = len(self._order)
        require_memory(32 * count**2, f"The covariance of {count:,} parameters", "Use bse, or summary_frame().")
        matrix = self._fitted.covariances(self._jacobian, count)[0]
        unknown = np.isnan(self._errors)
        matrix[unknown] = matrix[:, unknown] = np.nan
        return pd.DataFrame(matrix[np.ix_(self._order, self._order)], self._index, self._index)

    @cached_property
    def _species_slopes(self) -> SpeciesSlopes:
        return species_slopes(self._fitted)

    @cached_property
    def _effects(self) -> dict[str, Effects]:
        return {
            name: each for term in self._fitted.model.all_terms for name, each in term.effects(self._fitted.x).items()
        }

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """Predicted random effects: "Br" for species' deviations, and a table for each random term of `row_eff`."""
        return {name: effects.table.copy() for name, effects in self._effects.items()}

    def _linearised_frame(
        self, table: pd.DataFrame, index: np.ndarray, slopes: np.ndarray, alpha: float
    ) -> pd.DataFrame:
        names = [table.index.name or "species", table.columns.name or "term"]
        values = pd.Series(
            table.to_numpy().ravel(), pd.MultiIndex.from_product([table.index, table.columns], names=names)
        )
        return wald_table(
            values,
            pd.Series(self._fitted.errors([self._fitted.reported(index, slopes)]), values.index).where(
                np.isfinite(values)
            ),
            alpha,
        )

    def coef(self, block: str = "Xcoef", *, errors: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """One block of parameters as a table.

        Parameters
        ----------
        block : str
            A block of `params`, or a key of `random_effects`. "Xcoef" is each species' whole slope on each covariate:
            its own, or the one implied by constrained axes, or the sum of its mean, trait and random parts.
            "LvXcoef" is covariates by axes, and "fourth" is site variables by traits.
        errors : bool
            Return a row for each cell, with the columns of `summary_frame`.
        alpha : float
            Intervals have level 1 - `alpha`.

        Returns
        -------
        DataFrame
            Species by term.
        """
        linearised = self._linearised(block)
        if linearised is not None:
            return self._linearised_frame(*linearised, alpha) if errors else linearised[0].copy()
        blocks = list(dict.fromkeys([*self._index.levels[0], *self._effects]))
        if block not in blocks:
            raise InputError(f"This fit has no block {block!r}; it has {blocks}.{suggest(block, blocks)}")
        if errors:
            return self.summary_frame(alpha).loc[[block]].droplevel("block")
        values = self.params.loc[block]
        return values.unstack().loc[values.index.unique("species"), values.index.unique("term")]

    def _linearised(self, block: str) -> tuple[pd.DataFrame, np.ndarray, np.ndarray] | None:
        fitted, community = self._fitted, self._fitted.model.terms.community
        if block == "Xcoef" and (slopes := self._species_slopes).names:
            return pd.DataFrame(slopes.values, fitted.model.labels, slopes.names), *slopes.each
        if block == "LvXcoef" and fitted.axes is not None and (environment := fitted.axes.ordination.environment):
            values, index, slope = fitted.axes.coefficients
            rows, columns = (
                pd.Index(environment.names, name="term"),
                pd.Index(fitted.axes.names[: values.shape[1]], name="axis"),
            )
            return pd.DataFrame(values, rows, columns), index, slope
        if block == "fourth" and community is not None and community.traits is not None:
            return community.fourth_corner(fitted.x)
        return self._effects.get(block)

    def wald_test_terms(self, method: str | None = "fdr_bh") -> pd.DataFrame:
        """Test each whole term, such as all the levels of a factor, for each species.

        Parameters
        ----------
        method : str or None
            The adjustment over species within a term, by its name in statsmodels' `multipletests`.

        Returns
        -------
        DataFrame
            Indexed by term and species, with columns statistic (chi-square), df, pvalue and pvalue_adjusted.
            A species with an infinite estimate has no Wald test.
        """
        table = term_tests(self._fitted, self._species_slopes)
        adjusted = table["pvalue"].groupby(level="term", sort=False).transform(adjust_pvalues, method)
        return table.assign(pvalue_adjusted=adjusted)

    def t_test_pairwise(self, term_name: str, method: str | None = "fdr_bh", alpha: float = 0.05) -> pd.DataFrame:
        """Compare each pair of a factor's levels, for each species.

        Parameters
        ----------
        term_name : str
            The factor. If it is in interactions, the comparison holds where the other variables are at reference.
        method : str or None
            The adjustment over all rows, by its name in statsmodels' `multipletests`.
        alpha : float
            Intervals have level 1 - `alpha`, and are not adjusted.

        Returns
        -------
        DataFrame
            Indexed by species and contrast, with the columns of `summary_frame` and pvalue_adjusted.
        """
        table = wald_table(*level_contrasts(self._fitted, self._species_slopes, term_name), alpha)
        return table.assign(pvalue_adjusted=adjust_pvalues(table["pvalue"], method))
