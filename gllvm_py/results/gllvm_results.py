"""The fitted model that users hold."""

import os
import warnings
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py._fit.search import Solution
from gllvm_py.data import suggest
from gllvm_py.exceptions import GllvmWarning, InputError
from gllvm_py.inference.fitted import Fitted
from gllvm_py.reporting.summary import Summary
from gllvm_py.results.plots import PlotResults
from gllvm_py.results.summary import summarise
from gllvm_py.specification import Model, Options, assemble

R_NAMES = {
    "logLik": "llf",
    "logL": "llf",
    "AIC": "aic",
    "AICc": "aicc",
    "BIC": "bic",
    "confint": "conf_int()",
    "vcov": "cov_params()",
    "sd": "bse",
    "se": "bse",
    "residuals": "resid",
    "fitted": "fittedvalues",
    "coefficients": "params or coef()",
    "lvs": "getLV()",
    "ranef": "random_effects",
    "convergence": "converged",
    "VP": "varPartitioning()",
    "plotVP": "varPartitioning().plot()",
    "plotVarPartitioning": "varPartitioning().plot()",
    "predictSR": "predict(type='richness')",
    "anova": "gllvm_py.anova(fit0, fit1)",
}


class GLLVMResults(PlotResults):
    """A fitted generalized linear latent variable model, as `gllvm` returns it.

    Standard errors, and all that needs them, are computed on first use.
    """

    def __init__(self, model: Model, solution: Solution) -> None:
        self._fitted = Fitted(model, solution)

    @property
    def llf(self) -> float:
        """The method's approximation to the marginal log-likelihood, with all constants and without any penalty."""
        return self._fitted.solution.llf

    @property
    def df(self) -> int:
        """The number of free parameters. Predicted random effects do not count."""
        return int(sum(term.df for term in self._fitted.model.all_terms))

    @cached_property
    def nobs(self) -> int:  # type: ignore[override]
        """The number of observed cells."""
        values = self._fitted.model.tables.responses.values
        return int(values.size - np.count_nonzero(np.isnan(values)))

    @property
    def converged(self) -> bool:
        """Whether fresh gradient and curvature at the estimates show a maximum."""
        return not self._fitted.solution.failure

    @property
    def method(self) -> str:
        """The objective that was maximised: "QVA", "VA", "EVA" or "LA"."""
        return self._fitted.model.options.method

    @property
    def starts(self) -> pd.Series:
        """The objective, with any penalty, that each start reached."""
        return pd.Series(self._fitted.solution.start_values, name="objective").rename_axis("start")

    @property
    def y(self) -> pd.DataFrame:
        """The responses that were fitted, as numbers."""
        tables = self._fitted.model.tables
        return tables.frame(tables.responses.values.copy())

    @property
    def X(self) -> pd.DataFrame:
        """The site variables of the fitted sites: studyDesign and X, side by side."""
        return self._fitted.model.tables.design_table.copy()

    def summary(self, alpha: float = 0.05, max_rows: int | None = 20) -> Summary:
        """A report that prints as text, shows as HTML in notebooks, and has `as_latex()`.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - `alpha`.
        max_rows : int or None
            The rows shown of each table; None shows all. The report's `tables` always holds all.

        Returns
        -------
        Summary
        """
        return summarise(self, alpha, max_rows)

    def update(self, **changes: Any) -> "GLLVMResults":
        """Fit again with some arguments of `gllvm` changed.

        The tables are those that this fit used: sites that were dropped and species that were set aside stay out.
        """
        from gllvm_py.model import gllvm

        arguments = self._fitted.model.arguments()
        if "y" in changes or "data" in changes:
            arguments |= {"y": None, "blanks": self._fitted.model.options.blanks}
        return gllvm(**arguments | changes)

    def _null_llf(self) -> float:
        bare = dict.fromkeys(
            ["X", "TR", "formula", "lv_formula", "randomX", "randomB", "lvCor", "row_eff", "colMat", "dist", "distLV"]
        )
        offset, tables = self._fitted.problem.offset, self._fitted.model.tables
        if offset is not None:
            bare["offset"] = np.broadcast_to(offset.T[:, : len(tables.kinds)], tables.responses.values.shape)
        with warnings.catch_warnings(action="ignore", category=GllvmWarning):
            return self.update(**bare, num_lv=0, num_lv_c=0, num_RR=0, beta0com=False, method="QVA", penalty=None).llf

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its data, to a file that `gllvm_py.load` opens. The file holds no code."""
        from gllvm_py.storage import write_archive

        write_archive(path, "gllvm", self._content())

    def _content(self) -> dict[str, Any]:
        model, solution = self._fitted.model, self._fitted.solution
        return {
            "arguments": model.arguments(),
            "solution": {
                each.name: getattr(solution, each.name) for each in fields(solution) if each.name != "curvature"
            },
            "set_aside": model.tables.set_aside,
            "dropped_sites": model.tables.dropped_sites,
        }

    def __reduce__(self) -> tuple:
        return from_saved, (self._content(),)

    def __getattr__(self, name: str) -> Any:
        if name in dir(type(self)):  # a property that itself raised AttributeError
            return object.__getattribute__(self, name)
        public = [each for each in dir(type(self)) if not each.startswith("_")]
        hint = "" if name.startswith("_") else suggest(name, public)
        if name in R_NAMES:
            hint = f" R's {name} is {R_NAMES[name]} here."
        raise AttributeError(f"A gllvm fit has no {name!r}.{hint}")

    def __repr__(self) -> str:
        model = self._fitted.model
        families = ", ".join(each.name for each in model.community.families)
        size = "{} sites by {} species".format(*model.tables.responses.values.shape)
        axes = "1 axis" if model.problem.shape.axes == 1 else f"{model.problem.shape.axes} axes"
        state = f"llf {self.llf:.2f}, df {self.df}, AIC {self.aic:.2f}" if self.converged else "FAILED"
        return f"<gllvm fit: {families}, {axes}, {size}, {self.method}; {state}>"


def from_saved(content: dict[str, Any]) -> GLLVMResults:
    """Put the model together again, and hand it its estimates."""
    model, solution = assemble(Options(**content["arguments"])), Solution(**content["solution"])
    if solution.x.shape != model.problem.start.shape:
        raise InputError("The saved estimates do not match the saved model: the file is damaged.")
    tables = replace(model.tables, set_aside=content["set_aside"], dropped_sites=content["dropped_sites"])
    return GLLVMResults(replace(model, tables=tables), solution)
