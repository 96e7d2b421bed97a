"""Simulated surveys whose true parameters are known, for the tests and for benchmarks/recovery.py."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import zoo
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, squareform

QUIET = {"n_jobs": 1, "progress": False}


@dataclass
class Truth:
    """`values` maps a block of `params` to its true value or values."""

    arguments: dict
    values: dict = field(default_factory=dict)
    slopes: np.ndarray | None = None
    loadings: np.ndarray | None = None

    def scores(self, fit):
        count = len(self.slopes)
        table = fit.coef("Xcoef", errors=True)[:count]
        return {
            "converged": fit.converged,
            "variance ratio": np.diag(fit.getResidualCov(adjust=0))[:count].sum() / (self.loadings**2).sum(),
            "slope ratio": np.median(table["estimate"] / self.slopes),
            "coverage": ((table["lower"] < self.slopes) & (self.slopes < table["upper"])).mean(),
        }

    def beside(self, fit):
        """The fit's rows for `values`, with the truth as a column."""
        table = fit.summary_frame()
        return pd.concat([table.loc[[block]].assign(truth=value) for block, value in self.values.items()]).pipe(
            lambda rows: rows.set_axis([f"{block} {term}".strip() for block, _, term in rows.index])
        )


def survey(key, eta, X, rng, **arguments):
    y = zoo.labelled(zoo.draw(key, eta, rng))
    return {"y": y, "X": pd.DataFrame(X, y.index), **zoo.family_arguments(key), **QUIET, **arguments}


def gradients(key, seed, loading_sd, sites=150, species=30):
    """One covariate and two latent axes."""
    rng = np.random.default_rng(seed)
    x, slopes = rng.normal(size=sites), rng.normal(0, 0.5, species)
    loadings = rng.normal(0, loading_sd, (species, 2))
    level = 0.5 if key in ("negative.binomial", "ZIP", "ZINB") or key.startswith("ordinal") else 0.0
    eta = rng.normal(level, 0.5, species) + np.outer(x, slopes) + rng.normal(size=(sites, 2)) @ loadings.T
    return Truth(survey(key, eta, {"x": x}, rng, formula="~ x", num_lv=2), zoo.TRUTH.get(key, {}), slopes, loadings)


def correlated(correlation, rng, count=1):
    return np.linalg.cholesky(correlation + 1e-9 * np.eye(len(correlation))) @ rng.normal(
        size=(len(correlation), count)
    )


def levels_of(structure, count, rng):
    """The levels' labels, their correlation, its parameter, and the table that `dist` takes."""
    labels, places = np.array([f"g{k}" for k in range(count)]), rng.random((count, 2))
    coordinates, scaled = pd.DataFrame(places, labels, ["east", "north"]), cdist(places, places) / 0.06
    if structure == "corAR1":
        years = np.sort(rng.choice(count * 5 // 4, count, replace=False))
        return 1800 + years, 0.7 ** np.abs(years - years[:, None]), {"rho": 0.7}, None
    if structure == "propto":
        return labels, np.exp(-scaled), {}, pd.DataFrame(np.exp(-scaled), labels, labels)
    return labels, np.exp(-scaled) * (1 + scaled * (structure == "corMatern")), {"range": 0.06}, coordinates


def row_survey(effect, X, rng, species=8, **arguments):
    eta = rng.normal(1, 0.4, species) + effect[:, None]
    return survey("poisson", eta, X, rng, formula="~ 1", num_lv=0, **arguments)


def structured_rows(structure, seed, count=150):
    rng = np.random.default_rng(seed)
    labels, correlation, parameter, dist = levels_of(structure, count, rng)
    level = rng.permutation(np.arange(2 * count) % count)
    effect = 0.6 * correlated(correlation, rng)[level, 0]
    term = "propto(1|g, K)" if structure == "propto" else f"{structure}(1|g)"
    arguments = row_survey(effect, {"g": labels[level]}, rng, row_eff=f"~ {term}", dist=dist)
    return Truth(arguments, {"sigma": 0.6} | {f"{name}_row": value for name, value in parameter.items()})


def rows_within(structure, seed, groups=40, size=6):
    rng = np.random.default_rng(seed)
    lags = np.abs(np.arange(size) - np.arange(size)[:, None])
    effect = 0.6 * correlated(0.5 ** (lags if structure == "corAR1" else lags > 0), rng, groups).T.ravel()
    X = {"g": np.repeat([f"g{k}" for k in range(groups)], size)}
    return Truth(
        row_survey(effect, X, rng, row_eff=f"~ {structure}(1|g)", corWithin=True), {"sigma": 0.6, "rho_row": 0.5}
    )


def nested_rows(seed, crossed=False):
    rng = np.random.default_rng(seed)
    site, transect = np.repeat(np.arange(40), 8), np.tile(np.arange(4), 80)
    inner = rng.permutation(320) % 40 if crossed else 4 * site + transect
    effect = 0.6 * rng.normal(size=40)[site] + 0.3 * rng.normal(size=160)[inner]
    X = {"SITE": site, "TRANSECT": inner if crossed else transect}
    row_eff = "~ (1|SITE) + (1|TRANSECT)" if crossed else "~ (1|SITE/TRANSECT)"
    return Truth(row_survey(effect, X, rng, row_eff=row_eff), {"sigma": [0.6, 0.3]})


def row_slopes(seed, groups=60):
    rng = np.random.default_rng(seed)
    level, x = np.repeat(np.arange(groups), 5), rng.normal(size=5 * groups)
    effects = (correlated(np.array([[1, 0.5], [0.5, 1]]), rng, groups).T * [0.6, 0.3])[level]
    arguments = row_survey(effects[:, 0] + effects[:, 1] * x, {"g": level, "x": x}, rng, row_eff="~ (x|g)")
    return Truth(arguments, {"sigma": [0.6, 0.3], "sigmaijr": 0.5})


def structured_axis(structure, seed, count=150, species=12):
    rng = np.random.default_rng(seed)
    labels, correlation, parameter, dist = levels_of(structure, count, rng)
    eta = rng.normal(1, 0.4, species) + correlated(correlation, rng) * rng.normal(0, 0.6, species)
    arguments = survey("poisson", eta, {"g": labels}, rng, num_lv=1, lvCor=f"~ {structure}(1|g)", distLV=dist)
    return Truth(arguments, {f"{name}_lv": value for name, value in parameter.items()})


def concurrent_axis(seed, sites=200, species=12):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(sites, 2))
    scores = X @ [0.64, -0.48] + 0.6 * rng.normal(size=sites)
    eta = rng.normal(1, 0.4, species) + np.outer(scores, rng.gamma(2, 0.3, species) - 0.3)
    return Truth(survey("poisson", eta, dict(zip("ab", X.T, strict=True)), rng, num_lv_c=1), {"sigma_lv": 0.6})


def unimodal_axis(seed, sites=200, species=15):
    rng = np.random.default_rng(seed)
    eta = 2 - 0.5 * (rng.normal(size=(sites, 1)) - np.linspace(-1.5, 1.5, species)) ** 2
    return Truth(survey("poisson", eta, {}, rng, num_lv=1, quadratic="LV") | {"X": None}, {"D": 0.5})


def random_tree(names, rng):
    """An ultrametric tree in Newick format, and its correlation matrix."""
    joins = hierarchy.linkage(rng.normal(size=(len(names), 2)), "ward")

    def newick(node, above):
        inside = (
            names[node.id] if node.is_leaf() else f"({newick(node.left, node.dist)},{newick(node.right, node.dist)})"
        )
        return f"{inside}:{above - node.dist}"

    height = joins[-1, 2]
    return newick(hierarchy.to_tree(joins), height) + ";", 1 - squareform(hierarchy.cophenet(joins)) / height


def phylogeny(seed, signal, sites=80, species=100):
    rng = np.random.default_rng(seed)
    tree, related = random_tree(list(zoo.labelled(np.empty((0, species))).columns), rng)
    X = rng.normal(size=(sites, 3))
    slopes = 0.2 + 0.5 * correlated(signal * related + (1 - signal) * np.eye(species), rng, 3)
    eta, X = rng.normal(0, 0.5, species) + X @ slopes.T, dict(zip("abc", X.T, strict=True))
    arguments = survey("binomial", eta, X, rng, formula="~ (0 + a + b + c||1)", num_lv=0, colMat=tree)
    return Truth(arguments, {"rho_sp": signal, "sigmaB": 0.5})


def fourth_corner(key, seed, effect, sites=60, species=40):
    """Each of two traits changes each of two slopes by `effect`, and slopes vary at random besides."""
    rng = np.random.default_rng(seed)
    X, TR = (rng.normal(size=(count, 2)) for count in (sites, species))
    X, TR = ((each - each.mean(axis=0)) / each.std(axis=0, ddof=1) for each in (X, TR))
    slopes = 0.2 + effect * TR.sum(axis=1, keepdims=True) + rng.normal(0, 0.4, (species, 2))
    eta, X = rng.normal(0.3, 0.5, species) + X @ slopes.T, dict(zip("ab", X.T, strict=True))
    arguments = survey(key, eta, X, rng, formula="~ a + b + (a + b):(s + t)", randomX="~ a + b", num_lv=0)
    arguments["TR"] = pd.DataFrame(TR, arguments["y"].columns, ["s", "t"])
    return Truth(arguments, {"B": [0.2, 0.2, *[effect] * 4], "sigmaB": 0.4})


STRUCTURES = {
    "nested rows": nested_rows,
    "crossed rows": partial(nested_rows, crossed=True),
    "row slopes": row_slopes,
    **{f"{name} rows": partial(structured_rows, name) for name in ("corAR1", "corExp", "corMatern", "propto")},
    **{f"{name} within groups": partial(rows_within, name) for name in ("corAR1", "corCS")},
    **{f"{name} axis": partial(structured_axis, name) for name in ("corAR1", "corExp", "corMatern")},
    "concurrent axis": concurrent_axis,
    "unimodal axis": unimodal_axis,
    "fourth corner": partial(fourth_corner, "poisson", effect=0.25),
}
