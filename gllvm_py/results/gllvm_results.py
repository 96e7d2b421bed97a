"""The fitted model that users hold."""

import os
from dataclasses import fields, replace
from functools import partial
from typing import Any

from gllvm_py._fit.search import Solution
from gllvm_py.data import suggest
from gllvm_py.exceptions import InputError
from gllvm_py.fitting import fit_model
from gllvm_py.formula import updated_formula
from gllvm_py.inference.fitted import Fitted
from gllvm_py.reporting.summary import Summary
from gllvm_py.results.plots import PlotResults
from gllvm_py.results.summary import summarise
from gllvm_py.specification import Options, assemble
from gllvm_py.specification.options import FORMULAS, ROW_WORDS
from gllvm_py.storage import write_archive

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

    def update(self, formula: str | None = None, /, **changes: Any) -> "GLLVMResults":
        """Fit again with some arguments of `gllvm` changed.

        The tables are those that this fit used: sites that were dropped and species that were set aside stay out.

        Parameters
        ----------
        formula : str, optional
            In this and the other formulas, "." stands for the fit's own, as in ``update("~ . + pH")``.
        **changes
            Keywords of `gllvm`.

        Returns
        -------
        GLLVMResults
        """
        changes = changes if formula is None else {"formula": formula} | changes
        for name in FORMULAS:
            if isinstance(text := changes.get(name), str) and text not in ROW_WORDS:
                changes[name] = updated_formula(text, partial(self._fitted.model.formula, name), argument=name)
        arguments = self._fitted.model.arguments()
        if "y" in changes or "data" in changes:
            arguments |= {"y": None, "blanks": self._fitted.model.options.blanks}
        return from_arguments(arguments | changes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its data, to a file that `gllvm_py.load` opens. The file holds no code."""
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


def from_arguments(arguments: dict[str, Any]) -> GLLVMResults:
    """Fit, given every keyword of `gllvm`."""
    start = arguments.pop("start_fit", None)
    if not isinstance(start, GLLVMResults | None):
        raise InputError(f"start_fit must be a fit made by gllvm(), not {type(start).__name__}.")
    return GLLVMResults(fit_model(arguments, None if start is None else start._fitted))


def from_saved(content: dict[str, Any]) -> GLLVMResults:
    """Put the model together again, and hand it its estimates."""
    model, solution = assemble(Options(**content["arguments"])), Solution(**content["solution"])
    if solution.x.shape != model.problem.start.shape:
        raise InputError("The saved estimates do not match the saved model: the file is damaged.")
    tables = replace(model.tables, set_aside=content["set_aside"], dropped_sites=content["dropped_sites"])
    return GLLVMResults(Fitted(replace(model, tables=tables), solution))
