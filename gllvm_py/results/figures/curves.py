"""The numbers behind `response_curves`."""

from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.data.arguments import pick
from gllvm_py.exceptions import InputError
from gllvm_py.formula import parse_formula
from gllvm_py.reporting.wald import critical_value
from gllvm_py.results.prediction import PredictionResults

CURVE_POINTS, CURVE_DRAWS, CURVE_SPECIES = 80, 400, 6


def _typical(values: pd.Series) -> Any:
    """A value that was observed, so that it is also valid for numbers that stand for levels."""
    if pd.api.types.is_numeric_dtype(values):
        return values.sort_values().iloc[(len(values) - 1) // 2]
    return values.mode().iloc[0]


def _typical_cells(cells: np.ndarray) -> np.ndarray:
    return np.quantile(cells, 0.5, axis=0, keepdims=True, method="lower")


def _along_covariate(
    fit: PredictionResults, name: str, at: dict[str, Any], type: str, alpha: float | None
) -> tuple[pd.Index, list[np.ndarray], np.ndarray | None]:
    tables, designs = fit._fitted.model.tables, fit._fitted.model.terms.site_designs
    sites = dict(tables.design_table.items()) | ({} if tables.X is None else dict(tables.X.items()))
    values = sites[name]
    factors = [parse_formula(term).variables for design in designs for term in design.factors]
    continuous = pd.api.types.is_numeric_dtype(values) and (name,) not in map(tuple, factors)
    steps = values.drop_duplicates().sort_values().array
    if continuous:
        steps = np.linspace(values.min(), values.max(), CURVE_POINTS)
    typical = {variable: _typical(sites[variable]) for design in designs for variable in design.variables}
    X, options = pd.DataFrame(typical | at | {name: steps}), dict[str, Any](type=type)
    for argument, cells in (("offset", tables.offset), ("Ntrials", tables.trials)):
        if cells is not None and len(cells) > 1:
            options[argument] = np.broadcast_to(_typical_cells(cells), (len(X), len(tables.kinds)))
    if alpha is None:
        parts = [fit.predict(X, **options)]
    else:
        found = fit.get_prediction(X, alpha=alpha, draws=CURVE_DRAWS, **options)
        parts = [found.predicted_mean, found.lower, found.upper]
    return pd.Index(steps), [part.to_numpy() for part in parts], values.to_numpy(float) if continuous else None


def _along_axis(
    fit: PredictionResults, name: str, type: str, alpha: float | None
) -> tuple[pd.Index, list[np.ndarray], np.ndarray]:
    """Everything else in the predictor is at its mean over sites."""
    fitted, problem, axes = fit._fitted, fit._fitted.problem, fit._fitted.axes
    assert axes is not None
    scores = fitted.scores()[:, axes.names.index(name)]
    model, steps = fitted.model, np.linspace(scores.min(), scores.max(), CURVE_POINTS)
    slots = np.tile(problem.scores(fitted.x).mean(axis=0), (CURVE_POINTS, 1))
    direction = axes.counter[:, axes.names.index(name)]
    slots[:, : len(direction)] += np.outer(steps - scores.mean(), direction)
    offset = 0.0 if problem.offset is None else problem.offset.mean(axis=1)
    covariates, trials = (
        np.tile(problem.covariates.mean(axis=0), (CURVE_POINTS, 1)),
        _typical_cells(model.tables.trials),
    )

    def curves(x: np.ndarray) -> np.ndarray:
        eta = fitted.predictor_at(x, covariates, slots) + offset
        if type == "link":
            return eta
        theta = model.family_parameters.values(x)
        return model.community.apply("mean" if type == "response" else "presence", eta, theta, trials)

    with np.errstate(over="ignore", invalid="ignore"):
        parts = [curves(fitted.x)]
        if alpha is not None:
            critical_value(alpha)
            drawn = [curves(x) for x in fitted.draws(CURVE_DRAWS, 0)]
            parts += list(np.quantile(drawn, [alpha / 2, 1 - alpha / 2], axis=0))
    return pd.Index(steps), parts, scores


def curve_table(
    fit: PredictionResults, along: Any, species: Any, at: Any, type: str, alpha: float | None
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """The curves, with bands unless `alpha` is None, and the sites' own values unless they are levels."""
    model, axes, at = fit._fitted.model, fit._fitted.axes, dict({} if at is None else at)
    covariates = [name for design in fit._fitted.model.terms.site_designs for name in design.variables]
    options = list(dict.fromkeys(covariates + (axes.names if axes else [])))
    if not options:
        raise InputError("This model has no covariates or axes to draw responses along.")
    (name,) = pick("along", [options[0] if along is None else along], options)
    responses = model.tables.responses
    labels = model.labels if type == "link" else responses.species
    if species is None:
        commonest = np.argsort(-model.community.present(responses.values).sum(axis=0), kind="stable")
        species = responses.species[commonest[:CURVE_SPECIES]]
    columns = labels.get_indexer(pd.Index(pick("species", species, labels)))
    if name in covariates:
        pick("at", list(at) or None, model.tables.design_table.columns)
        steps, parts, observed = _along_covariate(fit, name, at, type, alpha)
    elif at:
        raise InputError(f"at holds covariates still while another varies. Along {name}, all are at their means.")
    else:
        steps, parts, observed = _along_axis(fit, name, type, alpha)
    index = pd.MultiIndex.from_product([labels[columns], steps], names=["species", name])
    values = {end: part[:, columns].T.ravel() for end, part in zip(("mean", "lower", "upper"), parts, strict=False)}
    return pd.DataFrame(values, index), observed
