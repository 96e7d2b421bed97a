"""One fold of a cross-validation: the fit without it, and the predictions for it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.covariance import Independent
from gllvm_py.exceptions import FormulaError
from gllvm_py.inference.density import CellDensity, species_sums
from gllvm_py.inference.fitted import Fitted
from gllvm_py.inference.latent import Latent, Layers, Posterior, cell_evidence
from gllvm_py.inference.prediction import Block, Prediction
from gllvm_py.inference.request import Request
from gllvm_py.results import GLLVMResults
from gllvm_py.selection.workers import refit
from gllvm_py.specification import Model

BY_SITE = ("y", "X", "studyDesign", "offset", "Ntrials")
FEW_SPECIES = 60  # with more, a site's posterior is nearly normal, and integrating anew for each cell is slow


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
    trained = refit(fit, **_of_sites(model, ~held), **_coordinates_of(model, ~held))
    return _new_sites(model, trained._fitted, np.flatnonzero(held))


def _new_sites(model: Model, trained: Fitted, rows: np.ndarray) -> list[Scores]:
    """Leaves out the sites that cannot be predicted: those with a level of a factor that the training lacked."""
    tables = _of_sites(model, rows)
    X = model.tables.design_table.iloc[rows]
    coords = {
        levels.name: pd.DataFrame(np.asarray(levels.structure.positions)[levels.level[rows]], X.index)
        for levels in model.terms.levels
        if levels.is_kriged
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


def _coordinates_of(model: Model, kept: np.ndarray) -> dict[str, dict[str, pd.DataFrame]]:
    """dist and distLV for the sites that are kept, by term and with labels."""
    arguments: dict[str, dict[str, pd.DataFrame]] = {}
    for levels in model.terms.levels:
        if (table := levels.given_for(kept)) is not None:
            arguments.setdefault(levels.placement.argument, {})[levels.name] = table
    return arguments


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
        latent, density = first.latent(trained.x, block), first.density(encoded[block.rows], block, trained.theta)
        posterior = None
        if held is None:
            logs, evidence = _cell_likelihoods(latent, None, density), latent.posterior(density).evidence
        else:
            given = partial(first.density, block=block, theta=trained.theta)
            latent = _with_unknown_residuals(trained, latent, block)
            posterior, logs, evidence = _given_the_rest(
                latent, given, trained.problem.y.T[block.rows], encoded[block.rows]
            )
        for place, prediction in enumerate(predictions):
            cells[place, block.rows] = prediction.expected(latent, posterior, block, trained.theta)
        constant = species_sums(community, density.constant())
        cells[2, block.rows], joint[block.rows] = logs + constant, evidence + constant.sum(axis=1)
    cells[2, species_sums(community, ~np.isnan(encoded)) == 0] = np.nan
    if held is not None:
        cells[:, ~held[:, columns]] = np.nan
    return Scores(rows, columns, cells, joint)


def _with_unknown_residuals(trained: Fitted, latent: Latent, block: Block) -> Latent:
    """What a site has to itself goes back to its prior. Effects that sites share keep their predictions."""
    terms, x, count = trained.model.terms, trained.x, trained.problem.shape.local_axes
    mean, variance = latent.mean.copy(), np.zeros(latent.sd.shape)
    if terms.ordination is not None and count:
        scales = terms.ordination.residual_scales(x)[:count]
        mean[:, :count] -= x[trained.problem.axes.residuals[block.rows]] * scales
        variance[:, :count] = scales**2
    for part in (term.component for term in terms.random_rows):
        if isinstance(part.structure, Independent) and part.structure.size == len(part.level):
            loads = part.basis[block.rows, 0] @ part.factor(x)
            mean[:, -1] -= (loads * x[part.index][part.level[block.rows]]).sum(axis=1)
            variance[:, -1] += (loads**2).sum(axis=1)
    return replace(latent, mean=mean, sd=np.sqrt(variance))


def _given_the_rest(
    latent: Latent, density_of: Callable[[np.ndarray], CellDensity], seen: np.ndarray, unseen: np.ndarray
) -> tuple[Posterior, np.ndarray, np.ndarray]:
    """The posterior from the cells seen, and the log-likelihood of the others, singly and site by site."""
    posterior, density = latent.posterior(density_of(seen)), density_of(unseen)
    community = density.community

    def gain(added: np.ndarray | bool) -> np.ndarray:
        return (
            latent.posterior(density_of(np.where(np.isnan(seen) & added, unseen, seen))).evidence - posterior.evidence
        )

    if community.species_count > FEW_SPECIES:
        return posterior, _cell_likelihoods(latent, posterior, density), gain(True)
    wanted = species_sums(community, ~np.isnan(unseen)) > 0
    turns, logs = np.cumsum(wanted, axis=1) * wanted, np.zeros(wanted.shape)
    for turn in range(1, turns.max() + 1):  # one cell of every site at a time
        logs += (turns == turn) * gain((turns == turn)[:, community.species_of_column])[:, None]
    return posterior, logs, gain(True)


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
