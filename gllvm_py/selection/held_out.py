"""One fold of a cross-validation: the fit without it, and the predictions for it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py import data
from gllvm_py.exceptions import FormulaError
from gllvm_py.inference.density import CellDensity, species_sums
from gllvm_py.inference.fitted import Fitted
from gllvm_py.inference.latent import Latent, Layers, Posterior, cell_evidence
from gllvm_py.inference.prediction import Block, Prediction, Request, bar_levels, is_kriged
from gllvm_py.results import GLLVMResults
from gllvm_py.selection.workers import refit
from gllvm_py.specification import Model
from gllvm_py.terms.groups import SPATIAL, Levels

BY_SITE = ("y", "X", "studyDesign", "offset", "Ntrials")


@dataclass(frozen=True)
class Scores:
    """`cells` stacks the mean, the chance of presence and the log-likelihood of the cells at `rows` and `columns`.

    `joint` is the log-likelihood of all held-out cells of each of those sites together.
    """

    rows: np.ndarray
    columns: np.ndarray
    cells: np.ndarray
    joint: np.ndarray


def score_sites(fit: GLLVMResults, held: np.ndarray) -> list[Scores]:
    """No start comes from `fit`, whose estimates have seen the held-out responses."""
    model = fit._fitted.model
    trained = refit(fit, **_of_sites(model, ~held), **_labelled_coordinates(model))
    return _new_sites(model, trained._fitted, np.flatnonzero(held))


def _new_sites(model: Model, trained: Fitted, rows: np.ndarray) -> list[Scores]:
    """Leaves out the sites that cannot be predicted: those with a level of a factor that the training lacked."""
    tables = _of_sites(model, rows)
    X = model.tables.design_table.iloc[rows]
    X = (
        X
        if model.tables.X is None
        else X.assign(**{str(name): each for name, each in model.tables.X.iloc[rows].items()})
    )
    coords = {
        levels.name: pd.DataFrame(np.asarray(levels.structure.positions)[levels.level[rows]], X.index)
        for levels in filter(is_kriged, bar_levels(model))
    }
    trials = tables["Ntrials"] if any(family.uses_trials for family in trained.model.community.families) else None
    request = Request(X, offset=tables["offset"], Ntrials=trials, coords=coords or None)
    try:
        return [_score(model, trained, request, rows, None)]
    except FormulaError:
        halves = np.array_split(rows, 2) if len(rows) > 1 else []
        return [scores for half in halves for scores in _new_sites(model, trained, half)]


def score_cells(fit: GLLVMResults, held: np.ndarray) -> list[Scores]:
    trained = refit(fit, y=fit.y.mask(held))
    return [_score(fit._fitted.model, trained._fitted, Request(), np.arange(len(held)), held)]


def _of_sites(model: Model, rows: np.ndarray) -> dict[str, Any]:
    arguments, count = model.arguments(), len(model.tables.responses.sites)
    tables = {name: arguments[name] for name in BY_SITE}
    return {
        name: table.iloc[rows] if isinstance(table, pd.DataFrame) and len(table) == count else table
        for name, table in tables.items()
    }


def _labelled_coordinates(model: Model) -> dict[str, dict[str, pd.DataFrame]]:
    """dist and distLV, by term and with labels, so that they still apply when sites or levels are left out."""
    arguments: dict[str, dict[str, pd.DataFrame]] = {}
    for levels in bar_levels(model):
        if (table := _coordinates(levels)) is not None:
            arguments.setdefault(levels.placement.argument, {})[levels.name] = table
    return arguments


def _coordinates(levels: Levels) -> pd.DataFrame | None:
    structure, argument = levels.bar and levels.bar.structure, levels.placement.argument
    if is_kriged(levels):
        return pd.DataFrame(np.asarray(levels.structure.positions)[levels.label_levels], levels.labels)
    if structure == "propto":
        matrix = data.align_square(levels._given(), levels.labels, argument=argument)
        return pd.DataFrame(matrix, levels.labels, levels.labels)
    if levels.grouping is None and structure in (*SPATIAL, "corAR1") and levels.placement.given is not None:
        return data.align_labels(levels._given(), levels.labels, argument=argument)
    return None


def _score(model: Model, trained: Fitted, request: Request, rows: np.ndarray, held: np.ndarray | None) -> Scores:
    """With `held`, the sites are the fitted ones, and their other cells inform their latent variables."""
    community, responses = trained.model.community, model.tables.responses
    columns = responses.species.get_indexer(trained.model.tables.responses.species)
    y = responses.values[np.ix_(rows, columns)]
    encoded = community.encode(y if held is None else np.where(held[:, columns], y, np.nan))
    kinds = ["response", "presence"] if all(family.zero_is_absence for family in community.families) else ["response"]
    predictions = [Prediction(trained, replace(request, type=kind)) for kind in kinds]
    first, cells, joint = predictions[0], np.full((3, *y.shape), np.nan), np.empty(len(y))
    for block in first.blocks():
        latent, density = first.latent(trained.x, block), first.density(encoded, block, trained.theta)
        if held is None:
            posterior, joint[block.rows] = None, latent.posterior(density).evidence
        else:
            latent, seen = _with_unknown_residuals(trained, latent, block), trained.problem.y.T
            posterior = latent.posterior(first.density(seen, block, trained.theta))
            both = first.density(np.where(np.isnan(seen), encoded, seen), block, trained.theta)
            joint[block.rows] = latent.posterior(both).evidence - posterior.evidence
        for place, prediction in enumerate(predictions):
            layers = posterior.layers() if posterior else prediction.layers(latent, block.trials)
            cells[place, block.rows] = prediction.average(layers, trained.theta, block.trials)
        constant = species_sums(community, density.constant())
        cells[2, block.rows] = _cell_likelihoods(latent, posterior, density) + constant
        joint[block.rows] += constant.sum(axis=1)
    cells[2, species_sums(community, ~np.isnan(encoded)) == 0] = np.nan
    if held is not None:
        cells[:, ~held[:, columns]] = np.nan
    return Scores(rows, columns, cells, joint)


def _with_unknown_residuals(trained: Fitted, latent: Latent, block: Block) -> Latent:
    """Each site's own latent variables go back to their prior; row effects and shared axes keep their predictions."""
    ordination, count = trained.model.terms.ordination, trained.problem.shape.local_axes
    if ordination is None or not count:
        return latent
    scales, mean, sd = ordination.residual_scales(trained.x)[:count], latent.mean.copy(), latent.sd.copy()
    mean[:, :count] -= trained.x[trained.problem.axes.residuals[block.rows]] * scales
    sd[:, :count] = np.abs(scales)
    return replace(latent, mean=mean, sd=sd)


def _cell_likelihoods(latent: Latent, posterior: Posterior | None, density: CellDensity) -> np.ndarray:
    """Sites by species. Where a cell has one linear predictor, its posterior is taken as normal."""
    community = density.community
    if not latent.linear or community.column_count > community.species_count:
        layers: Layers = posterior.layers() if posterior else latent.prior_layers()
        total = np.full((len(latent.fixed), community.species_count), -np.inf)
        for weight, eta in layers:
            total = np.logaddexp(total, np.log(weight) + species_sums(community, density.varying(eta)))
        return total
    if posterior is None:
        return cell_evidence(density, latent.at(), latent.variance())
    mean = np.asarray(sum(weight * eta for weight, eta in posterior.layers()))
    return cell_evidence(density, mean, np.asarray(sum(w * (eta - mean) ** 2 for w, eta in posterior.layers())))
