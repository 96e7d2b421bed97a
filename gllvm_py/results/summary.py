"""What `summary()` shows."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gllvm_py.data.labels import listing
from gllvm_py.reporting.summary import Summary

if TYPE_CHECKING:
    from gllvm_py.inference.fitted import Fitted
    from gllvm_py.results.gllvm_results import GLLVMResults

SHARED_TABLES = {
    "Canonical coefficients": ("LvXcoef",),
    "Community effects": ("B",),
    "Fixed row effects": ("row_params_fixed",),
}
COMPONENTS = {
    "sigma": "row effect SD",
    "sigmaijr": "row effect correlation",
    "rho_row": "row effect rho",
    "range_row": "row effect range",
    "sigma_lv": "residual SD of axis",
    "rho_lv": "rho of axis",
    "range_lv": "range of axis",
    "sigmaLvXcoef": "SD of canonical coefficients",
    "corsLvXcoef": "correlation of canonical coefficients",
    "sigmaB": "SD of species effects",
    "corB": "correlation of species effects",
    "rho_sp": "phylogenetic signal",
}
FAMILY_BLOCKS = ("phi", "ZINB_phi", "Power", "zeta", "D")
LIMIT_NAMES = {
    ("phi", "negative.binomial"): "Poisson",
    ("phi", "negative.binomial1"): "Poisson",
    ("phi", "ZIP"): "no extra zeros",
    ("phi", "ZINB"): "no extra zeros",
    ("phi", "ZIB"): "no extra zeros",
    ("phi", "beta.binomial"): "binomial",
    ("phi", "gaussian"): "the axes follow this species exactly",
    ("ZINB_phi", "ZINB"): "no overdispersion",
}
RUNAWAY_LOADING = 10.0


def summarise(fit: "GLLVMResults", alpha: float, max_rows: int | None) -> Summary:
    fitted, summary = fit._fitted, Summary("Generalized linear latent variable model")
    summary.add_facts(_facts(fit))
    if fitted.solution.failure:
        summary.add_note(f"THE FIT FAILED: {fitted.solution.failure}. Its estimates are not to be used.")
        return summary
    table = fit.summary_frame(alpha)
    blocks, shared = table.index.get_level_values("block"), table.index.get_level_values("species") == ""
    for title, wanted in SHARED_TABLES.items():
        if (chosen := blocks.isin(wanted)).any():
            summary.add_table(title, table[chosen].droplevel(["block", "species"]), max_rows)
    plain = table.drop(columns=["z", "pvalue"]).droplevel("species")
    if (chosen := blocks.isin(list(COMPONENTS))).any():
        summary.add_table("Variances and correlations", plain[chosen].rename(COMPONENTS, level="block"), max_rows)
    if (chosen := blocks.isin(FAMILY_BLOCKS) & shared).any():
        summary.add_table("Parameters shared by species", plain[chosen], max_rows)
    if not shared.all():
        summary.add_table("Species' parameters: spread over species", _spread(table[~shared], alpha), max_rows)
    if (blocks == "Xcoef").any():
        slopes = table.loc["Xcoef"]
        cut = max_rows is not None and len(slopes) > max_rows
        summary.add_table(
            "Species' slopes" + ", strongest evidence first" * cut,
            slopes.iloc[np.argsort(-slopes["z"].abs().to_numpy(), kind="stable")] if cut else slopes,
            max_rows,
        )
    for note in notes(fit):
        summary.add_note(note)
    if unknown := int(
        table["std_err"].isna().sum()
        - len(fit.on_boundary)
        - (table["std_err"].isna() & (blocks == "sigmaLvXcoef") & ~table.index.isin(fit.on_boundary.index)).sum()
    ):
        summary.add_note(f"Parameters without a standard error, as the data do not determine them: {unknown}.")
    return summary


def _facts(fit: "GLLVMResults") -> dict:
    model, solution = fit._fitted.model, fit._fitted.solution
    options, shape = model.options, model.problem.shape
    counts = {"unconstrained": shape.unconstrained, "concurrent": shape.concurrent, "constrained": shape.constrained}
    axes = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count) or "none"
    facts = {
        name: getattr(options, name) for name in ("formula", "lv_formula", "randomX", "row_eff", "lvCor", "randomB")
    }
    return {name: value for name, value in facts.items() if value} | {
        "Family": ", ".join(family.label for family in model.community.families),
        "Axes": axes + (", quadratic" + " with common tolerances" * (options.quadratic == "LV")) * shape.quadratic,
        "Method": options.method,
        "Penalty": model.penalty.describe(model.community, shape.axes > 0),
        "Sites, species": "{:,}, {:,}".format(*model.tables.responses.values.shape),
        "Converged": "yes" if fit.converged else "NO",
        "Starts at best": f"{solution.agreeing} of {len(solution.start_values)}",
        "Observed cells": f"{fit.nobs:,}",
        "Log-likelihood": fit.llf,
        "df": fit.df,
        "AIC": fit.aic,
        "AICc": fit.aicc,
        "BIC": fit.bic,
    }


def _spread(table: pd.DataFrame, alpha: float) -> pd.DataFrame:
    grouped = table.groupby(level=["block", "term"], sort=False)["estimate"]
    spread = pd.DataFrame({"min": grouped.min(), "median": grouped.median(), "max": grouped.max()})
    tested = table["pvalue"].groupby(level=["block", "term"], sort=False).count() > 0
    for name, sign in (("below 0", -1), ("above 0", 1)):
        clear = (table["pvalue"] < alpha) & (table["estimate"] * sign > 0)
        spread[name] = clear.groupby(level=["block", "term"], sort=False).sum().where(tested).astype("Int64")
    return spread


def separation_note(fitted: "Fitted") -> str:
    """Empty if no species is separated."""
    found, slopes = fitted.separation, fitted.model.terms.slopes
    if not len(found.columns):
        return ""
    terms = ["(Intercept)"] * slopes.intercept + (slopes.design.terms if slopes.design else [])
    involved = list(
        dict.fromkeys(term for term, runs in zip(terms, (found.limits != 0).any(axis=0), strict=True) if runs)
    )
    return (
        f"Separation: the coefficients of {listing(involved[1:] if len(involved) > 1 and involved[0] == '(Intercept)' else involved)} have no finite estimate for "
        f"{listing(fitted.model.labels[found.columns])}, which are always or never present in part of the data. "
        "They are reported as infinite; penalty={'slopes': 2.5} gives finite slopes."
    )


def notes(fit: "GLLVMResults") -> list[str]:
    fitted, tables = fit._fitted, fit._fitted.model.tables
    found = [note for term in fitted.model.all_terms for note in term.notes(fitted.x)]
    found += fitted.axes.notes() if fitted.axes else []
    found += [separation_note(fitted)] if len(fitted.separation.columns) else []
    families = [family.name for family in fitted.model.community.families]
    for block, values in fit.on_boundary.groupby(level="block", sort=False):
        if block not in ("beta0", "Xcoef", "sigma_lv"):
            names = [" ".join(filter(None, map(str, key[1:]))) or block for key in values.index]
            meaning = LIMIT_NAMES.get((block, families[0])) if len(families) == 1 else None
            where = "is zero" if (values == 0).all() else "is undefined" if values.isna().all() else "is at its limit"
            what = COMPONENTS.get(block, block)
            found.append(
                f"{what[0].upper() + what[1:] if block in COMPONENTS else what} {where}{f' ({meaning})' if meaning else ''} for {listing(names)}."
            )
    if fitted.axes is not None:
        scales = fitted.model.community.per_column(lambda member: member.family.loading_scale())
        if (runaway := np.abs(fitted.axes.loadings(fitted.x)).max(axis=1) > RUNAWAY_LOADING * scales).any():
            found.append(
                f"The axes separate {listing(fitted.model.labels[runaway])} almost perfectly; a penalty keeps such loadings in bounds."
            )
    solution = fitted.solution
    if solution.agreeing == 1 and len(solution.start_values) > 1:
        found.append("Only one start reached this optimum, so a better one may exist: try a larger n_init.")
    if len(tables.set_aside):
        found.append(f"Set aside, as never seen or never varying: {listing(tables.set_aside)}.")
    if tables.dropped_sites:
        found.append(f"Sites dropped for missing covariates: {tables.dropped_sites}.")
    return found
