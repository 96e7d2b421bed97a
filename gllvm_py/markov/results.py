"""A fitted Markov network: estimates, errors, tables and saving."""

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gllvm_py.data.labels import INTERCEPT, show
from gllvm_py.exceptions import GllvmError
from gllvm_py.formula import Design, build_design
from gllvm_py.markov._estimate import Estimate
from gllvm_py.markov._layout import split, symmetric, unpack
from gllvm_py.markov.inputs import describe_set_aside
from gllvm_py.markov.network import BETA_LABEL, MarkovNetwork
from gllvm_py.plotting.heatmap import heatmap
from gllvm_py.plotting.network import network_plot
from gllvm_py.reporting.summary import Summary
from gllvm_py.reporting.wald import WaldResults, adjust_pvalues, wald_table
from gllvm_py.storage import write_archive

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 20


class MarkovResults(MarkovNetwork, WaldResults):
    """What `markov_network` returns: a `MarkovNetwork` with its uncertainty.

    Attributes
    ----------
    species : Index
        The species in the network.
    set_aside : Series
        The species that were never (0) or always (1) present.
    y, X : DataFrame
        The data as fitted. `X` is None without covariates.
    formula : str or None
    prior : str
    method : {"exact", "pseudo"}
    converged : bool
    """

    def __init__(
        self,
        estimate: Estimate,
        y: pd.DataFrame,
        X: pd.DataFrame | None,
        design: Design | None,
        prior: str,
        set_aside: pd.Series,
        n_jobs: int | None = None,
    ) -> None:
        self._estimate, self._design = estimate, design
        self.y, self.X, self.prior, self.set_aside = y, X, prior, set_aside
        self.formula = None if design is None else design.recipe.text
        self.method = "pseudo" if estimate.covariance is None else "exact"
        self.converged = estimate.converged
        self.species, self.n_jobs, self._observed = y.columns, n_jobs, y.to_numpy()
        self._columns = [] if design is None else design.columns
        self._own, self._beta = unpack(estimate.theta, len(self.species))

    @property
    def llf(self) -> float:
        """The log-likelihood at the estimate, without the prior. NaN for a pseudo-likelihood fit."""
        return self._estimate.objective if self.method == "exact" else np.nan

    @property
    def df(self) -> int:
        """The number of parameters."""
        return len(self._estimate.theta)

    @property
    def nobs(self) -> int:
        """Sites times species, as for `gllvm`, so that their criteria can be compared."""
        return self.y.size

    @property
    def params(self) -> pd.Series:
        """The estimates, on levels (block, species, term). The blocks are alpha, Xcoef and beta."""
        return self._labelled(self._estimate.reported, "estimate")

    @property
    def bse(self) -> pd.Series:
        """Standard errors, with the prior: from the Hessian for an exact fit, otherwise from a sandwich."""
        return self._labelled(self._estimate.errors, "std_err")

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`, for an exact fit."""
        if self._estimate.covariance is None:
            raise GllvmError("A pseudo-likelihood fit keeps only standard errors. Use bse, or fit with method='exact'.")
        order = self._labelled(np.arange(self.df), "position")
        lacking = np.isnan(self._estimate.errors)
        covariance = np.where(lacking | lacking[:, None], np.nan, self._estimate.covariance)
        return pd.DataFrame(covariance[np.ix_(order.to_numpy(), order.to_numpy())], order.index, order.index)

    def edges(self, alpha: float = 0.05, method: str | None = "fdr_bh") -> pd.DataFrame:
        """Every pair's interaction, the most significant first.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - alpha.
        method : str or None
            A method of statsmodels' ``multipletests``; by default Benjamini and Hochberg's false discovery rate.

        Returns
        -------
        DataFrame
            Columns species1, species2, estimate, std_err, z, pvalue, lower, upper and pvalue_adjusted.
        """
        return self._pair_tests(alpha, method).sort_values("pvalue", kind="stable", ignore_index=True)

    def summary(self, alpha: float = 0.05) -> Summary:
        """A report of the fit, with intervals of level 1 - alpha."""
        exact = self.method == "exact"
        report = Summary("Markov network")
        facts: dict[str, Any] = {"Method": "exact likelihood" if exact else "joint pseudo-likelihood, sandwich errors"}
        facts |= {"Prior": self.prior} | ({} if self.formula is None else {"Formula": self.formula})
        facts |= {"Sites": len(self.y), "Species": len(self.species), "Parameters": self.df}
        facts["Converged"] = f"{'yes' if self.converged else 'NO'}, {self._estimate.steps} steps"
        criteria = {"Log-likelihood": self.llf, "AIC": self.aic, "BIC": self.bic}
        report.add_facts(facts | (criteria if exact else {"Log pseudo-likelihood": self._estimate.objective}))

        edges, table = self.edges(alpha), self.summary_frame(alpha)
        shown = edges.set_index(["species1", "species2"]).drop(columns="z")
        report.add_table("Interactions (beta), most significant first", shown, max_rows=20)
        report.add_table("Intercepts (alpha)", table.loc["alpha"].droplevel("term"), max_rows=20)  # type: ignore[arg-type]
        if self._columns:
            report.add_table("Covariates (Xcoef)", table.loc["Xcoef"], max_rows=20)  # type: ignore[arg-type]
        found = (edges["pvalue_adjusted"] < alpha).sum()
        notes = [
            "" if self.converged else self._convergence_note(),
            f"{found:,} of {len(edges):,} pairs are significant at a false discovery rate of {100 * alpha:g}%.",
            "" if self._columns else "There are no covariates, so shared habitat needs show up as interactions.",
            "" if exact else "A pseudo-likelihood gives no AIC or BIC.",
            self._unbounded_note(),
            describe_set_aside(self.set_aside) if len(self.set_aside) else "",
        ]
        for note in filter(None, notes):
            report.add_note(note)
        return report

    def plot(self, ax: "Axes | None" = None, *, threshold: float = 0.0, fdr: float | None = 0.05) -> "Axes":
        """Draw the species on a ring, joined by their interactions.

        Parameters
        ----------
        ax : Axes, optional
        threshold : float
            Leave out interactions no larger in size than this.
        fdr : float or None
            Leave out those not significant at this false discovery rate. None keeps all.

        Returns
        -------
        Axes
        """
        shown = self.beta.abs() > threshold
        if fdr is None:
            return network_plot(self.beta, shown, ax=ax)
        return network_plot(
            self.beta, shown & self._significant(fdr), ax=ax, rule=f"false discovery rate {100 * fdr:g}%"
        )

    def heatmap(self, ax: "Axes | None" = None, *, order: str | None = "cluster", fdr: float | None = 0.05) -> "Axes":
        """Draw `beta` as a heat map in `order` (None, "cluster" or "angle"), with dots where significant at `fdr`."""
        return heatmap(
            self.beta, ax=ax, order=order, label=BETA_LABEL, marked=None if fdr is None else self._significant(fdr)
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit and its data to one file, which `gllvm_py.load` reads."""
        content = {name: getattr(self, name) for name in ("y", "X", "formula", "prior", "set_aside")}
        write_archive(path, "markov_network", content | {"estimate": asdict(self._estimate)})

    @classmethod
    def from_saved(cls, content: dict[str, Any]) -> "MarkovResults":
        """Rebuild a fit from the content of its file. Users call `gllvm_py.load`."""
        y, X, formula = content["y"], content["X"], content["formula"]
        design = None if formula is None else build_design(formula, X)
        return cls(Estimate(**content["estimate"]), y, X, design, content["prior"], content["set_aside"])

    def _coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        return unpack(self._estimate.reported, len(self.species))

    def _nameable(self) -> pd.Index:
        return self.species.append(self.set_aside.index)

    def _variables(self) -> tuple[str, ...]:
        return () if self._design is None else self._design.variables

    def _own_sites(self) -> pd.DataFrame:
        return self.y.iloc[:, :0] if self.X is None else self.X

    def _covariates(self, table: pd.DataFrame) -> np.ndarray:
        return np.empty((len(table), 0)) if self._design is None else self._design.transform(table).matrix

    def _labelled(self, values: np.ndarray, name: str) -> pd.Series:
        count, slopes = len(self.species), len(self._columns)
        own, pairs = split(values, count)
        first, second = np.triu_indices(count, 1)
        term_codes, terms = pd.Index([INTERCEPT, *self._columns, *self.species], dtype=object).factorize()
        codes: list[Any] = [
            np.repeat([0, 1, 2], [count, count * slopes, len(pairs)]),
            np.r_[np.arange(count), np.arange(count).repeat(slopes), first],
            term_codes[np.r_[np.zeros(count, int), np.tile(1 + np.arange(slopes), count), 1 + slopes + second]],
        ]
        levels = [["alpha", "Xcoef", "beta"], self.species.tolist(), terms.tolist()]
        index = pd.MultiIndex(levels, codes, names=["block", "species", "term"])
        return pd.Series(np.r_[own[:, 0], own[:, 1:].ravel(), pairs], index, name=name)

    def _pair_tests(self, alpha: float, method: str | None) -> pd.DataFrame:
        count = len(self.species)
        first, second = np.triu_indices(count, 1)
        estimates, errors = (pd.Series(split(v, count)[1]) for v in (self._estimate.reported, self._estimate.errors))
        names = pd.DataFrame({"species1": self.species[first], "species2": self.species[second]})
        table = names.join(wald_table(estimates, errors, alpha))
        return table.assign(pvalue_adjusted=adjust_pvalues(table["pvalue"], method))

    def _significant(self, fdr: float) -> pd.DataFrame:
        passed = self._pair_tests(fdr, "fdr_bh")["pvalue_adjusted"].to_numpy() < fdr
        return pd.DataFrame(symmetric(passed, len(self.species)), self.species, self.species)

    def _convergence_note(self) -> str:
        return (
            f"The fit stopped after {self._estimate.steps} steps without reaching a maximum, so its estimates cannot "
            "be trusted. Raise maxiter, or use a narrower prior."
        )

    def _unbounded_note(self) -> str:
        if np.isfinite(self._estimate.reported).all():
            return ""
        lacking = self.params.index[~np.isfinite(self.params)]
        pairs = [f"{show(first)} with {show(second)}" for block, first, second in lacking if block == "beta"]
        others = [f"{term} of {show(species)}" for block, species, term in lacking if block != "beta"]
        rest = f"; and {len(lacking) - MOST_NAMED:,} more, which params shows" if len(lacking) > MOST_NAMED else ""
        return (
            f"Under a flat prior there is no finite estimate for {'; '.join((pairs + others)[:MOST_NAMED])}{rest}. "
            "Some combination, such as two species together, never occurs. These are shown as inf, or as NaN where "
            "even the sign is open. The default prior keeps every estimate finite."
        )
