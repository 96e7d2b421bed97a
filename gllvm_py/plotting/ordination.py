"""Sites, species and covariates on one or two ordination axes."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gllvm_py.plotting import panels, style
from gllvm_py.plotting.labels import Labeller

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SITE, SPECIES, COVARIATE, UNSURE = "#777777", "#00558A", "#A02C00", "#DDA080"
MOST_NAMED_SPECIES, MOST_NAMED_SITES = 50, 300
LEAST_ASPECT = 0.6
SHORTEST_NAMED = 0.005  # of the longest arrow


def ordination_plot(
    tables: dict[str, pd.DataFrame],
    *,
    color: pd.Series | None = None,
    label_sites: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the tables of `ordiplot`. The columns of "sites" name the axes; species come in order of importance."""
    names = list(tables["sites"].columns)
    ax = style.axes(ax, (6.5 + 1.0 * (color is not None), 6.0))
    places = {kind: table[names].to_numpy(float) for kind, table in tables.items() if kind != "regions"}
    beyond = np.zeros(len(places.get("species", ())), bool)
    if "species" in tables and "beyond_sites" in tables["species"]:
        beyond = tables["species"]["beyond_sites"].to_numpy()
        low, high = places["sites"].min(axis=0), places["sites"].max(axis=0)
        places["species"] = places["species"].clip(low - 0.06 * (high - low), high + 0.06 * (high - low))
    if len(names) == 1:
        places = _in_bands(ax, places)
    inks = _draw_sites(ax, places["sites"], color)
    if "regions" in tables:
        _draw_regions(ax, places["sites"], tables["regions"], inks)
    species_ink = SPECIES if color is None else style.INK
    if "species" in tables:
        _draw_species(ax, places["species"], beyond, species_ink)
    if "centroids" in tables:
        x, y = places["centroids"].T
        ax.scatter(x, y, 60, COVARIATE, marker="X", edgecolors="white", linewidths=0.5, zorder=3, gid="centroids")
    if "arrows" in tables:
        _draw_arrows(ax, places["arrows"], _arrow_colours(tables["arrows"]), len(names))
    _frame(ax, names)
    _label(ax, tables, places, species_ink, label_sites)
    return ax


def _label(
    ax: "Axes", tables: dict[str, pd.DataFrame], places: dict[str, np.ndarray], ink: str, label_sites: bool
) -> None:
    labeller = Labeller(ax, np.vstack(list(places.values())))
    if "arrows" in tables:
        _label_arrows(labeller, tables["arrows"], places["arrows"], tables["sites"].shape[1])
    if "centroids" in tables:
        labeller.add(tables["centroids"].index, places["centroids"], COVARIATE, 8.5)
    labeller.most_covered = 2
    if "species" in tables:
        labeller.add(tables["species"].index[:MOST_NAMED_SPECIES], places["species"][:MOST_NAMED_SPECIES], ink, 7.5, 3)
    if label_sites:
        outer = np.argsort(-np.linalg.norm(tables["sites"], axis=1))[:MOST_NAMED_SITES]
        labeller.add(tables["sites"].index[outer], places["sites"][outer], "#555555", 6.5, 1)


def _label_arrows(labeller: Labeller, arrows: pd.DataFrame, tips: np.ndarray, dimensions: int) -> None:
    """The longest come first. One of no length has no name, whose leader line would pass for an arrow."""
    tails = _tails(tips, dimensions)
    lengths = np.linalg.norm(tips - tails, axis=1)
    named = np.argsort(-lengths, kind="stable")
    if dimensions == 2:
        named = named[lengths[named] > SHORTEST_NAMED * lengths.max(initial=0.0)]
    labeller.avoid(tails, tips)
    labeller.add(arrows.index[named], tips[named], _arrow_colours(arrows.iloc[named], "#B9714A"), 8.5)


def _tails(tips: np.ndarray, dimensions: int) -> np.ndarray:
    """Arrows start at the origin or, along one axis, at zero on a row of their own."""
    return tips * [0, dimensions == 1]


def _draw_species(ax: "Axes", species: np.ndarray, hollow: np.ndarray, ink: str) -> None:
    size, faces = float(np.clip(700 / len(species), 5, 30)), np.where(hollow, "white", ink).tolist()
    look: dict = {"marker": "^", "linewidths": 0.7, "alpha": 1.0 if len(species) < 200 else 0.4, "zorder": 0.9}
    ax.scatter(species[:, 0], species[:, 1], size, faces, edgecolors=ink, gid="species", **look)


def _in_bands(ax: "Axes", places: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With one axis, each kind of point gets a band of its own, in which it rises by rank."""
    banded, middles, bottom = {}, [], 0.0
    for kind, values in places.items():
        height = 1.0 if kind in ("sites", "species") else min(0.08 * len(values), 1.0)
        ranks = (values[:, 0].argsort(kind="stable").argsort() + 0.5) / len(values)
        banded[kind] = np.column_stack([values, bottom + height * ranks])
        middles.append(bottom + height / 2)
        bottom += height + 0.1
    titles = ["Covariates" if kind == "arrows" else kind.capitalize() for kind in places]
    ax.set_yticks(middles, titles)
    ax.tick_params(axis="y", length=0)
    return banded


def _draw_sites(ax: "Axes", sites: np.ndarray, color: pd.Series | None) -> np.ndarray:
    """Returns each site's colour."""
    from matplotlib import colormaps
    from matplotlib.colors import to_rgba_array

    look: dict = {"s": float(np.clip(3000 / len(sites), 4, 26)), "linewidths": 0, "gid": "sites", "zorder": 1}
    inks = to_rgba_array([SITE if color is None else "#CCCCCC"]).repeat(len(sites), axis=0)
    if color is None:
        ax.scatter(*sites.T, color=SITE, alpha=0.7, **look)
    elif isinstance(color.dtype, pd.CategoricalDtype):
        levels, codes, handles = list(color.cat.categories), color.cat.codes.to_numpy(), []
        shades = to_rgba_array(panels.colours(len(levels)))
        for code, shade in enumerate(shades):
            marker = panels.MARKERS[code % len(panels.MARKERS)].replace("^", "p")  # triangles are species
            handles.append(ax.scatter(*sites[codes == code].T, color=shade, marker=marker, **look))
        if (codes < 0).any():
            handles.append(ax.scatter(*sites[codes < 0].T, color=inks[0], **look))
            levels.append("missing")
        inks[codes >= 0] = shades[codes[codes >= 0]]
        panels.side_legend(ax, handles, levels, color.name)
    else:
        scale, values = colormaps["viridis"].with_extremes(bad=inks[0]), color.to_numpy(float, na_value=np.nan)
        points = ax.scatter(sites[:, 0], sites[:, 1], c=values, cmap=scale, plotnonfinite=True, **look)
        title = "" if color.name is None else style.literal(color.name)
        ax.figure.colorbar(points, ax=ax, shrink=0.6, label=title).outline.set_linewidth(0)
        inks = points.to_rgba(np.ma.masked_invalid(values))
    return inks


def _draw_regions(ax: "Axes", sites: np.ndarray, regions: pd.DataFrame, inks: np.ndarray) -> None:
    from matplotlib.collections import EllipseCollection

    look: dict = {"linewidths": 0.6, "alpha": 0.45, "zorder": 0.5, "gid": "regions"}
    if "angle" not in regions:
        ax.hlines(sites[:, 1], sites[:, 0] - regions["major"], sites[:, 0] + regions["major"], inks.tolist(), **look)
        return
    major, minor, angle = regions[["major", "minor", "angle"]].to_numpy().T
    look |= {"offsets": sites, "offset_transform": ax.transData, "facecolors": "none", "edgecolors": inks}
    ax.add_collection(EllipseCollection(2 * major, 2 * minor, angle, units="xy", **look), autolim=False)
    turn = np.radians(angle)
    reach = np.hypot(major * [np.cos(turn), np.sin(turn)], minor * [np.sin(turn), np.cos(turn)]).T
    reach = np.minimum(reach, np.ptp(sites, axis=0).max() / 2)  # one vague site must not shrink the rest
    ax.update_datalim(np.vstack([sites - reach, sites + reach]))


def _arrow_colours(arrows: pd.DataFrame, unsure: str = UNSURE) -> list[str]:
    return np.where(arrows["excludes_zero"], COVARIATE, unsure).tolist()


def _draw_arrows(ax: "Axes", tips: np.ndarray, inks: list[str], dimensions: int) -> None:
    from matplotlib.patches import FancyArrowPatch

    look: dict = {"arrowstyle": "-|>", "mutation_scale": 9, "linewidth": 1.1, "shrinkA": 0, "shrinkB": 0, "zorder": 3}
    for tail, tip, ink in zip(_tails(tips, dimensions), tips, inks, strict=True):
        ax.add_artist(FancyArrowPatch(tuple(tail), tuple(tip), color=ink, gid="arrow", **look))
    ax.update_datalim(tips)


def _frame(ax: "Axes", names: list[str]) -> None:
    """Two axes get equal units, so that distances and angles can be read."""
    low, high = ax.dataLim.get_points()
    middle, half = (low + high) / 2, np.maximum(0.58 * (high - low), 1e-6)
    ax.axvline(0, color=style.FAINT, linewidth=0.8, zorder=0)
    if len(names) == 2:
        half = np.maximum(half, LEAST_ASPECT * half.max())
        ax.axhline(0, color=style.FAINT, linewidth=0.8, zorder=0)
        ax.set(ylabel=names[1], aspect="equal")
    low, high = middle - half, middle + half
    ax.set(xlabel=names[0], xlim=(low[0], high[0]), ylim=(low[1], high[1]))
