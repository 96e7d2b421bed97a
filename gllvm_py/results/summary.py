"""What `summary()` shows."""

import numpy as np
import pandas as pd

from gllvm_py.inference.fitted import Fitted
from gllvm_py.reporting.summary import Summary
from gllvm_py.results.notes import COMPONENTS, meanings_of, notes
from gllvm_py.results.parameters import ParameterResults
from gllvm_py.specification.options import FORMULAS

SHARED_TABLES = {
    "Canonical coefficients": "LvXcoef",
    "Community effects": "B",
    "Fixed row effects": "row_params_fixed",
}
FAMILY_BLOCKS = ("phi", "ZINB_phi", "Power", "zeta", "D")


def summarise(fit: ParameterResults, alpha: float, max_rows: int | None) -> Summary:
    fitted, summary = fit._fitted, Summary("Generalized linear latent variable model")
    summary.add_facts(_facts(fit))
    if fitted.solution.failure:
        summary.add_note(f"THE FIT FAILED: {fitted.solution.failure}. Its estimates are not to be used.")
        return summary
    table = fit.summary_frame(alpha)
    for title, shown in _tables(table, alpha, max_rows).items():
        if len(shown):
            summary.add_table(title, shown, max_rows)
    for note in [_key(fitted, table, alpha), *notes(fit)]:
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


def _key(fitted: Fitted, table: pd.DataFrame, alpha: float) -> str:
    """What R's names for the blocks stand for."""
    parts = [
        f"{block}{f' ({family})' if family else ''}: {meaning.what}."
        for block in table.index.unique("block")
        for family, meaning in meanings_of(fitted, block).items()
    ]
    if (table.index.get_level_values("species") != "").any():
        parts.append(f"Below 0, above 0: the number of species whose {100 * (1 - alpha):g}% interval lies there.")
    return " ".join(parts)


def _facts(fit: ParameterResults) -> dict:
    model, solution = fit._fitted.model, fit._fitted.solution
    options, shape = model.options, model.problem.shape
    counts = {"unconstrained": shape.unconstrained, "concurrent": shape.concurrent, "constrained": shape.constrained}
    axes = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count) or "none"
    facts = {name: getattr(options, name) for name in (*FORMULAS, "randomB")}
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
