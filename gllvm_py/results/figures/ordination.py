"""The numbers behind `ordiplot`."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gllvm_py.data.align import align_sites
from gllvm_py.data.arguments import pick
from gllvm_py.exceptions import InputError
from gllvm_py.plotting.effects import excludes_zero
from gllvm_py.results.ordination import OrdinationResults

MOST_COLOUR_LEVELS = 44
ARROW_REACH = 0.85


def ordination_tables(
    fit: OrdinationResults, names: list[str], type: str, alpha: float, species: int, level: float, regions: bool
) -> dict[str, pd.DataFrame]:
    """`species` is how many to show, the most responsive first."""
    scores, loadings = fit.getLV(type)[names], fit.getLoadings()[names]
    quadratic = fit._fitted.problem.shape.quadratic
    site_norms, species_norms = np.linalg.norm(scores, axis=0), np.linalg.norm(loadings, axis=0)
    stretch = np.ones(len(names))
    if not quadratic:  # optima are places among the sites, and need the sites' own units
        live = site_norms * species_norms > 1e-8
        stretch[live] = (site_norms * species_norms)[live] ** alpha / site_norms[live]
    tables = {"sites": scores * stretch}
    if species:
        points = _optima(fit, scores) if quadratic else loadings.div(stretch)
        strength = (loadings**2).sum(axis=1).to_numpy()
        if quadratic:
            strength = _latent_variances(fit, scores)
        tables["species"] = points.iloc[np.argsort(-strength, kind="stable")].dropna().iloc[:species]
    if type != "residual" and any(name.startswith("CLV") for name in names):
        tables |= _covariates(fit, tables["sites"], stretch, level)
    if regions:
        places = fit.getLoadings().columns.get_indexer(scores.columns)
        covariances = np.asarray(fit.getPredictErr(type).lv_covariances)[:, places][:, :, places]
        tables["regions"] = _regions(covariances * np.outer(stretch, stretch), level).set_axis(scores.index)
    return {kind: table for kind, table in tables.items() if len(table)}


def _optima(fit: OrdinationResults, scores: pd.DataFrame) -> pd.DataFrame:
    optima = fit.optima()[scores.columns]
    return optima.assign(beyond_sites=((optima < scores.min()) | (optima > scores.max())).any(axis=1))


def _latent_variances(fit: OrdinationResults, scores: pd.DataFrame) -> np.ndarray:
    """Of each species' quadratic response, over the sites."""
    partners = np.hstack([fit.getLoadings()[scores.columns], -0.5 / fit.tolerances()[scores.columns] ** 2])
    return ((partners @ np.cov(np.hstack([scores, scores**2]), rowvar=False)) * partners).sum(axis=1)


def _covariates(
    fit: OrdinationResults, sites: pd.DataFrame, stretch: np.ndarray, level: float
) -> dict[str, pd.DataFrame]:
    """Arrows for measured covariates, per SD so that their units do not matter, and centroids for factors."""
    environment = fit._axes.ordination.environment
    assert environment is not None
    matrix, centroids, coded = pd.DataFrame(environment.matrix, columns=environment.names), {}, []
    for design in environment.designs:
        for term, coding in design.factors.items():
            coded += list(coding.columns)
            for name, row in coding.iterrows():
                if (members := np.isclose(matrix[coding.columns], row).all(axis=1)).any():
                    centroids[f"{term}: {name}"] = sites[members].mean()
    table = fit.coef("LvXcoef", errors=True, alpha=1 - level)
    measured = matrix.drop(columns=coded)

    def spread(values: pd.Series, fill: Any) -> pd.DataFrame:
        return values.unstack().reindex(index=measured.columns, columns=sites.columns, fill_value=fill)

    arrows = spread(table["estimate"], 0.0).mul(measured.std(), axis=0) * stretch
    if longest := np.linalg.norm(arrows, axis=1).max(initial=0.0):
        arrows *= ARROW_REACH * np.linalg.norm(sites, axis=1).max() / longest
    arrows["excludes_zero"] = spread(excludes_zero(table), False).any(axis=1)
    return {"arrows": arrows, "centroids": pd.DataFrame(centroids).T}


def _regions(covariances: np.ndarray, level: float) -> pd.DataFrame:
    """The semi-axes of each site's ellipse, and the angle of the major one in degrees."""
    spectrum, vectors = np.linalg.eigh(np.nan_to_num(covariances))
    radii = np.sqrt(np.maximum(spectrum, 0) * special.chdtri(spectrum.shape[1], 1 - level))
    if spectrum.shape[1] == 1:
        return pd.DataFrame({"major": radii[:, 0]})
    angle = np.degrees(np.arctan2(vectors[:, 1, 1], vectors[:, 0, 1])) % 180
    return pd.DataFrame({"major": radii[:, 1], "minor": radii[:, 0], "angle": angle})


def site_colours(fit: OrdinationResults, color: Any) -> pd.Series:
    """Numbers or a categorical, for the fitted sites."""
    tables = fit._fitted.model.tables
    if isinstance(color, str):
        if not len(tables.design_table.columns):
            raise InputError(f"color names {color!r}, but this fit has no site variables. Pass the column itself.")
        values = tables.design_table[pick("color", color, tables.design_table.columns)[0]]
    elif np.ndim(color) != 1:
        raise InputError("color must be the name of a site variable, or a vector with a value for each site.")
    elif isinstance(color, pd.Series):
        values = align_sites(color.to_frame("color"), tables.responses, argument="color")["color"]
        values.name = color.name
    elif len(color) != len(tables.responses.sites):
        raise InputError(f"color has {len(color)} values, but the fit has {len(tables.responses.sites)} sites.")
    else:
        values = pd.Series(color, tables.responses.sites)
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        return values
    values = values.astype("category").cat.remove_unused_categories()
    if (count := len(values.cat.categories)) > MOST_COLOUR_LEVELS:
        raise InputError(f"color has {count} levels, too many to tell apart. Merge them, or pass numbers.")
    return values
