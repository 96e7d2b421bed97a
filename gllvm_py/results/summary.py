"""What `summary()` shows."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gllvm_py.data.labels import listing
from gllvm_py.families.base import Meaning
from gllvm_py.reporting.summary import Summary

if TYPE_CHECKING:
    from gllvm_py.inference.fitted import Fitted
    from gllvm_py.results.gllvm_results import GLLVMResults

SHARED_TABLES = {
    "Canonical coefficients": "LvXcoef",
    "Community effects": "B",
    "Fixed row effects": "row_params_fixed",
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
MEANINGS = {
    "beta0": Meaning("intercept"),
    "Xcoef": Meaning("slope"),
    "theta": Meaning("loading"),
    "D": Meaning("curvature of the response to an axis", "no peak"),
    "zeta": Meaning("cut-off"),
}
NOTED_ELSEWHERE = ("beta0", "Xcoef", "sigma_lv", "LvXcoef", "row_params_fixed")
RUNAWAY_LOADING = 10.0


def summarise(fit: "GLLVMResults", alpha: float, max_rows: int | None) -> Summary:
    fitted, summary = fit._fitted, Summary("Generalized linear latent variable model")
    summary.add_facts(_facts(fit))
    if fitted.solution.failure:
        summary.add_note(f"THE FIT FAILED: {fitted.solution.failure}. Its estimates are not to be used.")
        return summary
    table = fit.summary_frame(alpha)
    for title, shown in _tables(table, alpha, max_rows).items():
        if len(shown):
            summary.add_table(title, shown, max_rows)
    for note in [_key(fitted, table, alpha), *notes(fit), _missing_errors(fit)]:
        if note:
            summary.add_note(note)
    return summary


def _tables(table: pd.DataFrame, alpha: float, max_rows: int | None) -> dict[str, pd.DataFrame]:
    blocks, shared = table.index.get_level_values("block"), table.index.get_level_values("species") == ""
    plain = table.drop(columns=["z", "pvalue"]).droplevel("species")
    slopes, order = table[blocks == "Xcoef"].droplevel("block"), ""
    if max_rows is not None and len(slopes) > max_rows:
        slopes = slopes.iloc[np.argsort(-slopes["z"].abs().to_numpy(), kind="stable")]
        order = ", strongest evidence first"
    return {
        **{title: table[blocks == block].droplevel(["block", "species"]) for title, block in SHARED_TABLES.items()},
        "Variances and correlations": plain[blocks.isin(list(COMPONENTS))].rename(COMPONENTS, level="block"),
        "Parameters shared by species": plain[blocks.isin(FAMILY_BLOCKS) & shared],
        "Species' parameters: spread over species": _spread(table[~shared], alpha),
        f"Species' slopes{order}": slopes,
    }


def _meanings(fitted: "Fitted", block: str) -> dict[str, Meaning]:
    """By family, or under "" where the block means the same in all."""
    found = {each.name: each.meanings[block] for each in fitted.model.community.families if block in each.meanings}
    if block in MEANINGS or len(set(found.values())) == 1:
        return {"": MEANINGS.get(block) or next(iter(found.values()))}
    return found


def _key(fitted: "Fitted", table: pd.DataFrame, alpha: float) -> str:
    """What R's names for the blocks stand for."""
    parts = [
        f"{block}{f' ({family})' if family else ''}: {meaning.what}."
        for block in table.index.unique("block")
        for family, meaning in _meanings(fitted, block).items()
    ]
    if (table.index.get_level_values("species") != "").any():
        parts.append(f"Below 0, above 0: the number of species whose {100 * (1 - alpha):g}% interval lies there.")
    return " ".join(parts)


def _missing_errors(fit: "GLLVMResults") -> str:
    blocks = fit.bse.index.get_level_values("block")[fit.bse.isna() & ~fit.bse.index.isin(fit.on_boundary.index)]
    scaled = "The SDs of canonical coefficients follow from the axes' unit variance, and so have no error of their own."
    parts = [scaled] * ("sigmaLvXcoef" in blocks)
    if len(others := blocks[blocks != "sigmaLvXcoef"]):
        parts.append(
            f"Without a standard error, as the data do not determine them: {len(others)} in {listing(others.unique())}."
        )
    return " ".join(parts)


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
    involved = list(dict.fromkeys(np.array(terms, object)[(found.limits != 0).any(axis=0)]))
    species = listing(fitted.model.labels[found.columns])
    if not (involved := [term for term in involved if term != "(Intercept)"]):
        return f"Separation: the intercept is infinite for {species}, present always or never."
    return (
        f"Separation: the coefficients of {listing(involved)} have no finite estimate for {species}, always or never "
        "present in part of the data. They are reported as infinite; penalty={'slopes': 2.5} gives finite slopes."
    )


def _boundary_note(fitted: "Fitted", block: str, values: pd.Series) -> str:
    names = [" ".join(filter(None, map(str, key[1:]))) for key in values.index]
    what = COMPONENTS[block][0].upper() + COMPONENTS[block][1:] if block in COMPONENTS else block
    where = "is zero" if (values == 0).all() else "is undefined" if values.isna().all() else "is at its limit"
    meaning = _meanings(fitted, block).get("", Meaning("")).at_limit
    return f"{what} {where}" + f" ({meaning})" * bool(meaning) + f" for {listing(names)}" * any(names) + "."


def _axis_notes(fitted: "Fitted") -> list[str]:
    if fitted.axes is None:
        return []
    scales = fitted.model.community.per_column(lambda member: member.family.loading_scale())
    large = np.abs(fitted.axes.loadings(fitted.x)).max(axis=1) > RUNAWAY_LOADING * scales
    runaway = fitted.model.labels[large | fitted.problem.far_loadings(fitted.x)]
    note = f"The axes separate {listing(runaway)} almost perfectly; a penalty keeps such loadings in bounds."
    return fitted.axes.notes() + [note] * bool(len(runaway))


def notes(fit: "GLLVMResults") -> list[str]:
    """What a reader of the estimates must know."""
    fitted, tables, solution = fit._fitted, fit._fitted.model.tables, fit._fitted.solution
    found = [note for term in fitted.model.all_terms for note in term.notes(fitted.x)] + _axis_notes(fitted)
    found += [separation_note(fitted)] if len(fitted.separation.columns) else []
    for block, values in fit.on_boundary.groupby(level="block", sort=False):
        if block not in NOTED_ELSEWHERE:
            found.append(_boundary_note(fitted, str(block), values))
    if solution.agreeing == 1 and len(solution.start_values) > 1:
        found.append("Only one start reached this optimum, so a better one may exist: try a larger n_init.")
    if len(tables.set_aside):
        found.append(f"Set aside, as never seen or never varying: {listing(tables.set_aside)}.")
    if tables.dropped_sites:
        found.append(f"Sites dropped for missing covariates: {tables.dropped_sites}.")
    return found
