"""The words of a summary: what its parameters mean, and what a reader must know of them."""

import numpy as np
import pandas as pd

from gllvm_py.data.labels import listing
from gllvm_py.families.base import Meaning
from gllvm_py.inference.fitted import Fitted
from gllvm_py.results.parameters import ParameterResults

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
MEANINGS = {
    "beta0": Meaning("intercept"),
    "Xcoef": Meaning("slope"),
    "theta": Meaning("loading"),
    "D": Meaning("curvature of the response to an axis", "no peak"),
    "zeta": Meaning("cut-off"),
}
NOTED_ELSEWHERE = ("beta0", "Xcoef", "sigma_lv", "LvXcoef", "row_params_fixed")
RUNAWAY_LOADING = 10.0


def notes(fit: ParameterResults) -> list[str]:
    """What a reader of the estimates must know."""
    fitted, tables, solution = fit._fitted, fit._fitted.model.tables, fit._fitted.solution
    found = [note for term in fitted.model.all_terms for note in term.notes(fitted.x)] + _axis_notes(fitted)
    found += [fitted.separation.describe(fitted.model), _ceiling_note(fitted)]
    for block, values in fit.on_boundary.groupby(level="block", sort=False):
        if block not in NOTED_ELSEWHERE:
            found.append(_boundary_note(fitted, str(block), values))
    if solution.unconfirmed:
        found.append("Only one start reached this optimum, so a better one may exist: try a larger n_init.")
    if len(tables.set_aside):
        found.append(f"Set aside, as never seen or never varying: {listing(tables.set_aside)}.")
    if tables.dropped_sites:
        found.append(f"Sites dropped for missing covariates: {tables.dropped_sites}.")
    return [*found, _missing_errors(fit)]


def meanings_of(fitted: Fitted, block: str) -> dict[str, Meaning]:
    """By family, or under "" where the block means the same in all."""
    found = {each.name: each.meanings[block] for each in fitted.model.community.families if block in each.meanings}
    if block in MEANINGS or len(set(found.values())) == 1:
        return {"": MEANINGS.get(block) or next(iter(found.values()))}
    return found


def _boundary_note(fitted: Fitted, block: str, values: pd.Series) -> str:
    names = [" ".join(filter(None, map(str, key[1:]))) for key in values.index]
    what = COMPONENTS[block][0].upper() + COMPONENTS[block][1:] if block in COMPONENTS else block
    where = "is zero" if (values == 0).all() else "is undefined" if values.isna().all() else "is at its limit"
    meaning = meanings_of(fitted, block).get("", Meaning("")).at_limit
    return f"{what} {where}" + f" ({meaning})" * bool(meaning) + f" for {listing(names)}" * any(names) + "."


def _ceiling_note(fitted: Fitted) -> str:
    problem, ceilings = fitted.problem, fitted.model.settings.penalty.ceilings
    if ceilings is None:
        return ""
    peaks = fitted.predictor_at(fitted.x, problem.covariates, problem.scores(fitted.x)).max(axis=0)
    if not len(held := fitted.model.labels[peaks > ceilings]):
        return ""
    return (
        f"The penalty holds down the means of {listing(held)} at sites where they were absent, and where extra zeros "
        "could hide any abundance. The data say little of those means."
    )


def _axis_notes(fitted: Fitted) -> list[str]:
    if fitted.axes is None:
        return []
    scales = fitted.model.community.per_column(lambda member: member.family.loading_scale())
    large = np.abs(fitted.axes.loadings(fitted.x)).max(axis=1) > RUNAWAY_LOADING * scales
    runaway = fitted.model.labels[large | fitted.problem.far_loadings(fitted.x)]
    note = f"The axes separate {listing(runaway)} almost perfectly; a penalty keeps such loadings in bounds."
    return fitted.axes.notes() + [note] * bool(len(runaway))


def _missing_errors(fit: ParameterResults) -> str:
    blocks = fit.bse.index.get_level_values("block")[fit.bse.isna() & ~fit.bse.index.isin(fit.on_boundary.index)]
    scaled = "The SDs of canonical coefficients follow from the axes' unit variance, and so have no error of their own."
    parts = [scaled] * ("sigmaLvXcoef" in blocks)
    if len(others := blocks[blocks != "sigmaLvXcoef"]):
        parts.append(
            f"Without a standard error, as the data do not determine them: {len(others)} in {listing(others.unique())}."
        )
    return " ".join(parts)
