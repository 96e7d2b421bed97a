"""The numbers behind `coefplot` and `randomCoefplot`."""

from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.covariance import Blocks
from gllvm_py.data.arguments import pick
from gllvm_py.data.labels import INTERCEPT, PRESENCE
from gllvm_py.exceptions import InputError
from gllvm_py.formula.groups import group_levels
from gllvm_py.reporting.wald import wald_table
from gllvm_py.results.ordination import OrdinationResults
from gllvm_py.terms.groups import SPATIAL, Levels


def by_part(fit: OrdinationResults, table: pd.DataFrame) -> pd.DataFrame:
    """Move "(presence)" from the species of a table by species and term to its terms."""
    model = fit._fitted.model
    column = model.labels.get_indexer(table.index.get_level_values(0))
    species = model.tables.responses.species
    terms = [term + PRESENCE * bool(k >= len(species)) for k, (_, term) in zip(column, table.index, strict=True)]
    names = species[model.community.species_of_column[column]]
    return table.set_axis(pd.MultiIndex.from_arrays([names, terms], names=["species", "term"]))


def _split(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {str(name): part.droplevel(1) for name, part in table.groupby(level=1, sort=False)}


def chosen_terms(table: pd.DataFrame, level: int, which: Any, term_of: dict[str, str]) -> pd.DataFrame:
    """The rows of the columns named, where the name of a whole term stands for all its columns."""
    names = table.index.get_level_values(level)
    terms = names.map(lambda name: term_of.get(name, name))
    chosen = pick("which_Xcoef", which, dict.fromkeys([*names.unique(), *terms.unique()]))
    return table[names.isin(chosen) | terms.isin(chosen)]


def coefficient_tables(
    fit: OrdinationResults, block: str, which: Any, species: Any, alpha: float
) -> dict[str, pd.DataFrame]:
    slopes = fit._species_slopes
    if block == "Xcoef" and not slopes.names:
        raise InputError("This model has no covariates, and so no slopes to draw. Try block='beta0' or 'theta'.")
    table, term_of = fit.coef(block, errors=True, alpha=alpha), dict(zip(slopes.names, slopes.terms, strict=True))
    if block in ("LvXcoef", "fourth") or block in fit._effects.keys() - {"Br"}:
        return _split(chosen_terms(table, 0, which, term_of).dropna(subset="estimate"))
    table = chosen_terms(table, 1, which, term_of)
    shared = table.index.get_level_values(0) == ""
    if shared.any():
        return {block: table.set_axis([" ".join(map(str, pair)).strip() for pair in table.index])}
    table = by_part(fit, table)
    chosen = pick("species", species, fit._fitted.model.tables.responses.species)
    return {term or block: part for term, part in _split(table[table.index.isin(chosen, level=0)]).items()}


def _whereabouts(levels: Levels) -> dict[str, Any]:
    """Columns time (with group, if each has a series of its own) or x and y, for the rows of a term's effects."""
    bar, structure = levels.bar, levels.structure
    if bar is None or bar.structure not in ("corAR1", *SPATIAL):
        return {}
    parts = structure.parts if isinstance(structure, Blocks) else [structure]
    positions = np.concatenate([np.asarray(part.positions) for part in parts])[levels.label_levels]
    if positions.shape[1] > 1:
        return {"x": positions[:, 0], "y": positions[:, 1]}
    if levels.grouping is not None:
        return {"time": positions[:, 0]}
    grouping = group_levels(levels.table, bar.groups, term=bar.label)
    return {"time": positions[:, 0], "group": grouping.levels[grouping.codes]}


def _latent_effects(fit: OrdinationResults, levels: Levels, alpha: float) -> dict[str, pd.DataFrame]:
    """Latent variables that follow `lvCor`, once for each of its levels."""
    scores, errors = fit.getLV("residual"), fit.getPredictErr("residual").lvs
    assert errors is not None
    rows = slice(None) if levels.grouping is None else np.unique(levels.grouping.codes, return_index=True)[1]
    return {
        name: wald_table(scores[name], errors[name], alpha).iloc[rows].set_axis(levels.labels)
        for name, source in zip(scores.columns, fit._axes.source, strict=True)
        if source < fit._axes.shape.residual_axes
    }


def random_effect_tables(fit: OrdinationResults, which: Any, alpha: float) -> dict[str, pd.DataFrame]:
    terms, found = fit._fitted.model.terms, dict[str, pd.DataFrame]()
    levels_of = {term.levels.name: term.levels for term in terms.random_rows}
    if terms.ordination is not None and terms.ordination.levels is not None:
        levels_of["lvCor"] = terms.ordination.levels
    options = ["Br"] * (terms.random_slopes is not None) + list(levels_of)
    if not options:
        raise InputError("This model has no random slopes, random row effects or lvCor. For site scores, use ordiplot.")
    for name in pick("which", which, options):
        if name == "Br":
            found |= coefficient_tables(fit, name, None, None, alpha)
            continue
        if name == "lvCor":
            tables = _latent_effects(fit, levels_of[name], alpha)
        else:
            parts = _split(fit.coef(name, errors=True, alpha=alpha)).items()
            tables = {f"{name} {column}".removesuffix(f" {INTERCEPT}"): part for column, part in parts}
            tables = {title: part.set_axis(levels_of[name].labels) for title, part in tables.items()}
        found |= {title: part.assign(**_whereabouts(levels_of[name])) for title, part in tables.items()}
    tables = {title: table.drop(columns=["z", "pvalue"]) for title, table in found.items()}
    # What is left of an effect whose variance is zero is rounding, which an axis would magnify.
    absent = {
        term.removesuffix(f" {INTERCEPT}") for block, _, term in fit.on_boundary.index if block in ("sigma", "sigmaB")
    }
    for title, table in tables.items():
        if title.removesuffix(PRESENCE) in absent:
            table[["estimate", "std_err", "lower", "upper"]] = 0.0
    return tables
