"""The numbers behind the plots of a fit."""

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from gllvm_py.covariance import Blocks
from gllvm_py.data import Phylogeny, align_sites, suggest
from gllvm_py.data.labels import listing
from gllvm_py.exceptions import InputError
from gllvm_py.formula import Design, group_levels, parse_formula
from gllvm_py.plotting.effects import excludes_zero
from gllvm_py.reporting.wald import critical_value, wald_table
from gllvm_py.terms.groups import SPATIAL, Levels

if TYPE_CHECKING:
    from gllvm_py.results.plots import PlotResults

Tables = dict[str, pd.DataFrame]
PRESENCE = " (presence)"
MOST_COLOUR_LEVELS = 44
ARROW_REACH = 0.85
QUANTILES = 600
CURVE_POINTS, CURVE_DRAWS, CURVE_SPECIES = 80, 400, 6


def pick(argument: str, given: Any, options: Iterable[Any], *, numbered: bool = False) -> list[Any]:
    """The `options` that `given` names, one or several; all for None. If `numbered`, they also count from 1."""
    options = list(options)
    if given is None:
        return options
    chosen = list(given) if pd.api.types.is_list_like(given) else [given]
    if numbered:
        chosen = [options[int(k) - 1] if isinstance(k, Integral) and 0 < int(k) <= len(options) else k for k in chosen]
    choices = listing(options) + (", or their numbers from 1" if numbered else "")
    if not chosen:
        raise InputError(f"{argument} is empty. Choose among {choices}.")
    for name in chosen:
        if name not in options:
            raise InputError(f"{argument} has {name!r}, but the choices are {choices}.{suggest(name, options)}")
    return list(dict.fromkeys(chosen))


# Ordination


def ordination_tables(
    fit: "PlotResults", names: list[str], type: str, alpha: float, species: int, level: float, regions: bool
) -> Tables:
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


def _optima(fit: "PlotResults", scores: pd.DataFrame) -> pd.DataFrame:
    optima = fit.optima()[scores.columns]
    return optima.assign(beyond_sites=((optima < scores.min()) | (optima > scores.max())).any(axis=1))


def _latent_variances(fit: "PlotResults", scores: pd.DataFrame) -> np.ndarray:
    """Of each species' quadratic response, over the sites."""
    partners = np.hstack([fit.getLoadings()[scores.columns], -0.5 / fit.tolerances()[scores.columns] ** 2])
    return ((partners @ np.cov(np.hstack([scores, scores**2]), rowvar=False)) * partners).sum(axis=1)


def _covariates(fit: "PlotResults", sites: pd.DataFrame, stretch: np.ndarray, level: float) -> Tables:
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


def site_colours(fit: "PlotResults", color: Any) -> pd.Series:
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


# Coefficients and random effects


def _by_part(fit: "PlotResults", table: pd.DataFrame) -> pd.DataFrame:
    """Move "(presence)" from the species of a table by species and term to its terms."""
    model = fit._fitted.model
    column = model.labels.get_indexer(table.index.get_level_values(0))
    species = model.tables.responses.species
    terms = [term + PRESENCE * bool(k >= len(species)) for k, (_, term) in zip(column, table.index, strict=True)]
    names = species[model.community.species_of_column[column]]
    return table.set_axis(pd.MultiIndex.from_arrays([names, terms], names=["species", "term"]))


def _split(table: pd.DataFrame) -> Tables:
    return {str(name): part.droplevel(1) for name, part in table.groupby(level=1, sort=False)}


def _chosen_terms(table: pd.DataFrame, level: int, which: Any, term_of: dict[str, str]) -> pd.DataFrame:
    """The rows of the columns named, where the name of a whole term stands for all its columns."""
    names = table.index.get_level_values(level)
    terms = names.map(lambda name: term_of.get(name, name))
    chosen = pick("which_Xcoef", which, dict.fromkeys([*names.unique(), *terms.unique()]))
    return table[names.isin(chosen) | terms.isin(chosen)]


def coefficient_tables(fit: "PlotResults", block: str, which: Any, species: Any, alpha: float) -> Tables:
    slopes = fit._species_slopes
    if block == "Xcoef" and not slopes.names:
        raise InputError("This model has no covariates, and so no slopes to draw. Try block='beta0' or 'theta'.")
    table, term_of = fit.coef(block, errors=True, alpha=alpha), dict(zip(slopes.names, slopes.terms, strict=True))
    if block in ("LvXcoef", "fourth") or block in fit._effects.keys() - {"Br"}:
        return _split(_chosen_terms(table, 0, which, term_of).dropna(subset="estimate"))
    table = _chosen_terms(table, 1, which, term_of)
    shared = table.index.get_level_values(0) == ""
    if shared.any():
        return {block: table.set_axis([" ".join(map(str, pair)).strip() for pair in table.index])}
    table = _by_part(fit, table)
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


def _latent_effects(fit: "PlotResults", levels: Levels, alpha: float) -> Tables:
    """Latent variables that follow `lvCor`, once for each of its levels."""
    scores, errors = fit.getLV("residual"), fit.getPredictErr("residual").lvs
    assert errors is not None
    rows = slice(None) if levels.grouping is None else np.unique(levels.grouping.codes, return_index=True)[1]
    return {
        name: wald_table(scores[name], errors[name], alpha).iloc[rows].set_axis(levels.labels)
        for name, source in zip(scores.columns, fit._axes.source, strict=True)
        if source < fit._axes.shape.residual_axes
    }


def random_effect_tables(fit: "PlotResults", which: Any, alpha: float) -> Tables:
    terms, found = fit._fitted.model.terms, Tables()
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
            tables = {f"{name} {column}".removesuffix(" (Intercept)"): part for column, part in parts}
            tables = {title: part.set_axis(levels_of[name].labels) for title, part in tables.items()}
        found |= {title: part.assign(**_whereabouts(levels_of[name])) for title, part in tables.items()}
    tables = {title: table.drop(columns=["z", "pvalue"]) for title, table in found.items()}
    # What is left of an effect whose variance is zero is rounding, which an axis would magnify.
    absent = {
        term.removesuffix(" (Intercept)") for block, _, term in fit.on_boundary.index if block in ("sigma", "sigmaB")
    }
    for title, table in tables.items():
        if title.removesuffix(PRESENCE) in absent:
            table[["estimate", "std_err", "lower", "upper"]] = 0.0
    return tables


# Phylogeny


def phylogeny_tables(fit: "PlotResults", which: Any, alpha: float) -> Tables:
    model = fit._fitted.model
    phylogeny, random = model.tables.phylogeny, model.terms.random_slopes
    if phylogeny is None or random is None:
        raise InputError("This model has no phylogeny. Fit it with colMat, or use randomCoefplot.")
    matrix = pd.DataFrame(np.hstack([design.matrix() for design in random.designs]), columns=random.names)
    sds = matrix.std().where(matrix.nunique() > 2, 1.0)
    sds = pd.concat([sds, sds.add_suffix(PRESENCE)])
    columns = ["estimate", "std_err", "lower", "upper"]
    effects = _by_part(fit, _chosen_terms(fit.coef("Br", errors=True, alpha=alpha), 1, which, {}))[columns]
    effects = effects.mul(sds[effects.index.get_level_values(1)].to_numpy(), axis=0)
    means = effects.iloc[:0].droplevel(0)
    if model.terms.community is not None:
        means = fit.coef("B", errors=True, alpha=alpha).droplevel(0)[columns]
        means = means[means.index.isin(effects.index.unique(1))]
    order, branches = _branches(phylogeny)
    place = np.argsort(order)[model.tables.responses.species.get_indexer(effects.index.get_level_values(0))]
    effects = effects.iloc[np.argsort(place, kind="stable")]
    return {"effects": effects, "means": means.mul(sds[means.index], axis=0), "tree": branches}


def _nodes(phylogeny: Phylogeny) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each node's parent, which comes before it, and its branch's length; each species' node; the order of species."""
    if phylogeny.parent is not None:
        tips = np.asarray(phylogeny.node_of_species)
        return phylogeny.parent, np.asarray(phylogeny.length), tips, np.argsort(tips, kind="stable")
    from scipy.cluster.hierarchy import leaves_list, linkage

    correlation = phylogeny.correlation()
    count, last = len(correlation), 2 * len(correlation) - 2
    merges = linkage(np.maximum(1 - correlation[np.triu_indices(count, 1)], 0), "average")
    above, height = np.full(last + 1, last + 1), np.concatenate([np.zeros(count), merges[:, 2], merges[-1:, 2]])
    above[merges[:, :2].astype(int)] = count + np.arange(count - 1)[:, None]
    return (last - above)[::-1], (height[above] - height[:-1])[::-1], last - np.arange(count), leaves_list(merges)


def _branches(phylogeny: Phylogeny) -> tuple[np.ndarray, pd.DataFrame]:
    """The order of species, and for each branch its depths and the rows of its two ends."""
    parent, length, tips, order = _nodes(phylogeny)
    # Species may share a node, so each hangs from its own by a branch of no length. The root comes last.
    parent, length = np.concatenate([parent, tips[order]]), np.concatenate([length, np.zeros(len(tips))])
    depth, first, last = np.zeros(len(parent) + 1), *np.full((2, len(parent) + 1), np.nan)
    first[-1 - len(tips) : -1] = last[-1 - len(tips) : -1] = np.arange(len(tips))
    for node, above in enumerate(parent):
        depth[node] = depth[above] + length[node]
    for node, above in reversed(list(enumerate(parent))):
        middle = (first[node] + last[node]) / 2
        first[above], last[above] = np.fmin(first[above], middle), np.fmax(last[above], middle)
    row = (first + last) / 2
    table = pd.DataFrame({"start": depth[parent], "end": depth[:-1], "row": row[:-1], "parent_row": row[parent]})
    return order, table.dropna().rename_axis("branch")


# Residuals


def residual_tables(fit: "PlotResults", which: list[str], alpha: float) -> Tables:
    critical_value(alpha)
    residuals, fitted, tables = fit.resid, fit._fitted, {}
    values = residuals.to_numpy()
    seen = ~np.isnan(values)
    if "predictor" in which or "scale" in which:
        predictor = fitted.predictor(fitted.x)[:, : values.shape[1]]
        cells = pd.MultiIndex.from_product([residuals.index, residuals.columns], names=["site", "species"])[
            seen.ravel()
        ]
        tables["cells"] = pd.DataFrame({"linear_predictor": predictor[seen], "residual": values[seen]}, cells)
    if "qq" in which:
        tables["qq"] = _normal_quantiles(np.sort(values[seen]), alpha)
    for name, frame in (("sites", residuals), ("species", residuals.T)):
        if name in which:
            tables[name] = _five_numbers(frame)
    return tables


def _normal_quantiles(ordered: np.ndarray, alpha: float) -> pd.DataFrame:
    """Ranks are thinned evenly along the normal scale, which keeps the tails whole."""
    count = len(ordered)
    rank = np.arange(1, count + 1)
    if count > QUANTILES:
        wanted = special.ndtr(np.linspace(-1, 1, QUANTILES) * special.ndtri(1 - 0.5 / count))
        rank = np.unique(np.rint(wanted * count + 0.5).astype(int))
    lower, upper = special.ndtri(special.betaincinv(rank, count + 1 - rank, [[alpha / 2], [1 - alpha / 2]]))
    columns = {"expected": special.ndtri((rank - 0.5) / count), "residual": ordered[rank - 1]}
    return pd.DataFrame(columns | {"lower": lower, "upper": upper}, pd.Index(rank, name="rank"))


def _five_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Of each row. np.nanquantile would loop over the rows in Python."""
    ordered = np.sort(frame.to_numpy(), axis=1)
    ranks = np.outer(np.maximum(frame.count(axis=1) - 1, 0), np.linspace(0, 1, 5))
    below, above = (np.take_along_axis(ordered, edge(ranks).astype(int), axis=1) for edge in (np.floor, np.ceil))
    return pd.DataFrame(below + (above - below) * (ranks % 1), frame.index, ["min", "q25", "median", "q75", "max"])


# Response curves


def _site_designs(fit: "PlotResults") -> list[Design]:
    terms = fit._fitted.model.terms
    designs = [terms.slopes.design, terms.fixed_rows.design if terms.fixed_rows else None]
    designs += [each.design for term in (terms.community, terms.random_slopes) if term for each in term.designs]
    designs += [term.design.design for term in terms.random_rows]
    if terms.ordination is not None and terms.ordination.environment is not None:
        designs += terms.ordination.environment.designs
    return [design for design in designs if design is not None]


def _typical(values: pd.Series) -> Any:
    """A value that was observed, so that it is also valid for numbers that stand for levels."""
    if pd.api.types.is_numeric_dtype(values):
        return values.sort_values().iloc[(len(values) - 1) // 2]
    return values.mode().iloc[0]


def _typical_cells(cells: np.ndarray) -> np.ndarray:
    return np.quantile(cells, 0.5, axis=0, keepdims=True, method="lower")


def _along_covariate(
    fit: "PlotResults", name: str, at: dict[str, Any], type: str, alpha: float | None
) -> tuple[pd.Index, list[np.ndarray], np.ndarray | None]:
    tables, designs = fit._fitted.model.tables, _site_designs(fit)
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
    fit: "PlotResults", name: str, type: str, alpha: float | None
) -> tuple[pd.Index, list[np.ndarray], np.ndarray]:
    """Everything else in the predictor is at its mean over sites."""
    fitted, scores, problem = fit._fitted, fit.getLV(), fit._fitted.problem
    model, steps = fitted.model, np.linspace(scores[name].min(), scores[name].max(), CURVE_POINTS)
    slots = np.tile(problem.scores(fitted.x).mean(axis=0), (CURVE_POINTS, 1))
    direction = fit._axes.counter[:, scores.columns.get_loc(name)]
    slots[:, : len(direction)] += np.outer(steps - scores[name].mean(), direction)
    offset = 0.0 if problem.offset is None else problem.offset.mean(axis=1)
    covariates, trials = problem.covariates.mean(axis=0), _typical_cells(model.tables.trials)

    def curves(x: np.ndarray) -> np.ndarray:
        coefficients, on_slots, on_squares = fitted.partners(x)
        eta = coefficients @ covariates + offset + slots @ on_slots.T
        eta += slots[:, : on_squares.shape[1]] ** 2 @ on_squares.T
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
    return pd.Index(steps), parts, scores[name].to_numpy()


def curve_table(
    fit: "PlotResults", along: Any, species: Any, at: Any, type: str, alpha: float | None
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """The curves, with bands unless `alpha` is None, and the sites' own values unless they are levels."""
    model, axes, at = fit._fitted.model, fit._fitted.axes, dict({} if at is None else at)
    covariates = [name for design in _site_designs(fit) for name in design.variables]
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
