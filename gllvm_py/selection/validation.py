"""Cross-validation."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py import data
from gllvm_py._warnings import warn
from gllvm_py.data.arguments import choose, whole_number
from gllvm_py.data.labels import listing
from gllvm_py.exceptions import InputError
from gllvm_py.inference.measures import OF_PRESENCES, measure_table
from gllvm_py.reporting.summary import Summary
from gllvm_py.results import GLLVMResults
from gllvm_py.selection.held_out import Scores, score_cells, score_sites
from gllvm_py.selection.workers import Workers, require_converged, successes
from gllvm_py.specification import Model


@dataclass(frozen=True, repr=False)
class CrossValidation:
    """How well a model predicts responses that it was not fitted to.

    Attributes
    ----------
    table : DataFrame
        For each species: llf (the sum of its cells' predictive log-likelihoods), AUC, TjurR2, RMSE, and nobs, the
        cells scored. AUC and TjurR2 compare presences with absences of the same fold, and are NaN where no fold has
        both.
    site_llf : Series
        The predictive log-likelihood of each site, its held-out species taken together.
    predicted, presence : DataFrame
        Each cell's expected response and probability of presence, from the fit that had not seen it.
    folds : Series or DataFrame
        The fold of each site, or of each cell.
    """

    table: pd.DataFrame
    site_llf: pd.Series
    predicted: pd.DataFrame
    presence: pd.DataFrame
    folds: pd.Series | pd.DataFrame

    @property
    def llf(self) -> float:
        """The sum of `site_llf`. Unlike the species' own, it rewards correlations between species."""
        return float(self.site_llf.sum())

    def summary(self, max_rows: int | None = 20) -> Summary:
        """A report of the first `max_rows` species, as text, HTML in notebooks, or `as_latex()`."""
        report = Summary("Cross-validation")
        facts = {"Folds": int(np.max(self.folds.to_numpy())) + 1, "Cells scored": int(self.table["nobs"].sum())}
        means = self.table[["AUC", "TjurR2", "RMSE"]].mean().dropna().add_prefix("Mean ")
        report.add_facts({**facts, "Predictive llf": self.llf, **means})
        report.add_table("Species", self.table, max_rows)
        return report

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def cross_validate(
    fit: GLLVMResults,
    folds: int = 5,
    *,
    by: str = "sites",
    groups: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Refit a model without each part of its data in turn, and score its predictions for that part.

    Parameters
    ----------
    fit : GLLVMResults
    folds : int
        The number of parts, or of sites or groups if those are fewer.
    by : {"sites", "groups", "cells"}
        Held-out sites are predicted as new ones. Held-out cells are predicted given the other species at their site.
    groups : str or vector, optional
        A column of `X` or `studyDesign`, or a label for each site. The sites of a group are held out together.
    seed : int
        For the folds. Fits to the same table get the same folds, and so can be compared.
    n_jobs, progress
        As in `select`.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> from gllvm_py import cross_validate, datasets, gllvm
    >>> mite = datasets.load_mite()
    >>> fit = gllvm(mite.Y, mite.X, formula="~ WatrCont", family="negative.binomial", num_lv=1)
    >>> list(cross_validate(fit).table)
    ['llf', 'AUC', 'TjurR2', 'RMSE', 'nobs']
    """
    require_converged(fit, "cross_validate")
    choose("by", by, ("sites", "groups", "cells"))
    whole_number("folds", folds, 2)
    whole_number("seed", seed, 0)
    if by != "sites" and (by == "groups") != (groups is not None):
        raise InputError("groups= is needed with by='groups', and cannot be used with by='cells'.")
    model, rng = fit._fitted.model, np.random.default_rng(seed)
    fold_of = _cell_folds(model, folds, rng) if by == "cells" else _site_folds(model, groups, folds, rng)
    work = partial(_fold, fit, fold_of)
    outcomes = Workers(n_jobs, progress, fit.nobs).map(work, np.unique(fold_of).tolist(), "Cross-validating")
    result = _collect(model, [scores for fold in successes(outcomes, "folds") for scores in fold], fold_of)
    if lost := fit.nobs - int(result.table["nobs"].sum()):
        names = listing(result.table.index[result.table["nobs"] < fit.y.count()])
        warn(
            f"{lost:,} of {fit.nobs:,} cells, of {names}, are not scored: their fold failed, or held every record of a "
            "species, an ordinal class or a factor's level. Compare llf only between fits with the same nobs."
        )
    return result


def _fold(fit: GLLVMResults, fold_of: np.ndarray, fold: int) -> list[Scores]:
    return (score_sites if fold_of.ndim == 1 else score_cells)(fit, fold_of == fold)


def _site_folds(model: Model, groups: Any, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Groups go, largest first and otherwise at random, to the fold with the fewest sites."""
    responses, table = model.tables.responses, model.tables.design_table
    if isinstance(groups, str):
        choose("groups", groups, table.columns.tolist())
        if any(groups in design.factors for design in model.terms.site_designs):
            raise InputError(
                f"{groups!r} is a factor in the model, and a fit without one of its levels cannot predict it. "
                f"Leave it out of the model, or make it a grouping, as in row_eff='~ (1|{groups})'."
            )
        groups = table[groups]
    elif groups is not None:
        groups = data.align_sites(groups, responses, argument="groups")
        if groups.shape[1] != 1:
            raise InputError("groups must be the name of a column, or have one label for each site.")
        groups = groups.iloc[:, 0]
    codes = np.arange(len(table)) if groups is None else pd.factorize(groups)[0]
    if codes.min() < 0 or codes.max() < 1:
        raise InputError("groups needs a label for every site, and at least two different ones.")
    sizes, order = np.bincount(codes), rng.permutation(codes.max() + 1)
    fold_of, filled = np.empty(len(sizes), int), np.zeros(min(folds, len(sizes)))
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    return fold_of[codes]


def _cell_folds(model: Model, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each site's species are dealt evenly, so that every site keeps some in every fit."""
    sites, species = model.tables.responses.values.shape
    folds = min(folds, sites * species)
    return rng.permuted(np.arange(sites * species).reshape(sites, species) % folds, axis=1)


def _within_folds(y: np.ndarray, present: np.ndarray, chance: np.ndarray, fold_of: np.ndarray) -> np.ndarray:
    """Species by measures of presence, over the pairs of a presence and an absence that were held out together.

    A fold that holds more presences leaves fewer to its fit, so pairs across folds would rank the wrong way round.
    """
    sums, weights = np.zeros((y.shape[1], len(OF_PRESENCES))), np.zeros((y.shape[1], 1))
    for fold in np.unique(fold_of):
        held = (fold_of == fold).reshape(len(y), -1) & ~np.isnan(y + chance)
        pairs = ((held & present).sum(axis=0) * (held & ~present).sum(axis=0))[:, None]
        if pairs.any():
            measures = measure_table(list(OF_PRESENCES), np.where(held, y, np.nan), chance, present, chance, False)
            sums, weights = sums + pairs * np.nan_to_num(measures), weights + pairs
    return sums / np.where(weights > 0, weights, np.nan)


def _collect(model: Model, parts: list[Scores], fold_of: np.ndarray) -> CrossValidation:
    responses, frame = model.tables.responses, model.tables.frame
    y = responses.values
    cells, joint = np.full((3, *y.shape), np.nan), np.full(len(y), np.nan)
    for part in parts:
        place: tuple = (slice(None), *np.ix_(part.rows, part.columns))
        cells[place] = np.where(np.isnan(part.cells), cells[place], part.cells)
        joint[part.rows] = np.nan_to_num(joint[part.rows]) + part.joint
    predicted, presence, logs = cells
    scored, present = np.where(np.isnan(logs), np.nan, y), model.community.present(y)
    table = pd.DataFrame(_within_folds(scored, present, presence, fold_of), responses.species, list(OF_PRESENCES))
    table = table[["AUC", "TjurR2"]].assign(RMSE=measure_table(["RMSE"], scored, predicted, present, presence, False))
    table.insert(0, "llf", frame(logs).sum(min_count=1))
    folds = pd.Series(fold_of, responses.sites, name="fold") if fold_of.ndim == 1 else frame(fold_of)
    site_llf = pd.Series(joint, responses.sites, name="llf")
    return CrossValidation(table.assign(nobs=frame(logs).count()), site_llf, frame(predicted), frame(presence), folds)
