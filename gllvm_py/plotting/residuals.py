"""Diagnostic plots of Dunn-Smyth residuals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gllvm_py.plotting import panels, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TITLES = {
    "predictor": "Residuals against the predictor",
    "qq": "Normal quantiles",
    "sites": "Residuals by site",
    "species": "Residuals by species",
    "scale": "Scale and location",
}
RESIDUAL = "Dunn-Smyth residual"
MOST_POINTS, BINS = 20_000, 25
MEAN_ROOT_SIZE = 0.8222  # E sqrt|z| for a standard normal z


def residual_panels(tables: dict[str, pd.DataFrame], which: Sequence[str], axes: Any = None) -> np.ndarray:
    """Draw the panels that `which` names from the tables of `plot`."""
    axes = panels.grid(axes, len(which), (4.0, 3.4), 3)
    for ax, name in zip(axes, which, strict=True):
        ax.set_title(TITLES[name], fontsize=10)
        ax.set_ylabel("Square root of |residual|" if name == "scale" else RESIDUAL)
        if name == "qq":
            _quantiles(ax, tables["qq"])
        elif name in ("sites", "species"):
            _boxes(ax, tables[name], "Site" if name == "sites" else "Species")
        else:
            predictor, residuals = tables["cells"][["linear_predictor", "residual"]].to_numpy().T
            _cloud(ax, predictor, residuals, root=name == "scale")
    return axes


def _cloud(ax: "Axes", predictor: np.ndarray, residuals: np.ndarray, root: bool) -> None:
    """Points, or for a large table their density, with a line of local means."""
    from matplotlib.colors import LinearSegmentedColormap

    values = np.sqrt(np.abs(residuals)) if root else residuals
    # Predictors of absent species run towards minus infinity, and would squeeze the rest into a corner.
    middle, high = np.quantile(predictor, [0.5, 0.95])
    floor = np.floor(middle - 3 * max(high - middle, 3.0))
    clipped, predictor = (predictor < floor).any(), np.maximum(predictor, floor)
    if len(values) > MOST_POINTS:
        shades = LinearSegmentedColormap.from_list("density", ["#B5D5E8", style.POSITIVE, "#003350"])
        ax.hexbin(predictor, values, gridsize=70, bins="log", mincnt=1, cmap=shades, linewidths=0.1)
    else:
        size, alpha = 7 if len(values) < 5000 else 3, min(25 / len(values) ** 0.5, 0.8)
        ax.scatter(predictor, values, size, style.POSITIVE, linewidths=0, alpha=alpha, rasterized=True)
    ax.axhline(MEAN_ROOT_SIZE if root else 0, color=style.INK, linewidth=0.7, linestyle="--")
    edges = np.quantile(predictor, np.linspace(0, 1, np.clip(len(values) // 150, 3, BINS) + 1)[1:-1])
    means = pd.DataFrame({"x": predictor, "y": values}).groupby(np.searchsorted(edges, predictor)).mean()
    ax.plot(means["x"], means["y"], color=style.NEGATIVE, linewidth=1.5)
    ax.set_xlabel("Linear predictor" + (f" (clipped at {floor:.0f})" if clipped else ""))


def _quantiles(ax: "Axes", table: pd.DataFrame) -> None:
    ax.fill_between(table["expected"], table["lower"], table["upper"], color="#D5D5D5", linewidth=0)
    ax.axline((0, 0), slope=1, color=style.INK, linewidth=0.7, linestyle="--")
    ax.scatter(table["expected"], table["residual"], 7, style.POSITIVE, linewidths=0, zorder=3)
    ax.set_xlabel("Normal quantile")


def _boxes(ax: "Axes", table: pd.DataFrame, unit: str) -> None:
    """The range, the quartiles and the median of each row."""
    places, room = np.arange(len(table)), style.size_in_points(ax)[0] / len(table)
    look: dict = {"rasterized": len(table) > 1000}
    ax.vlines(places, table["min"], table["max"], "#AAAAAA", linewidth=np.clip(0.25 * room, 0.3, 0.8), **look)
    ax.vlines(places, table["q25"], table["q75"], style.PALETTE[5], linewidth=np.clip(0.7 * room, 0.3, 8), **look)
    ax.scatter(places, table["median"], np.clip(0.6 * room, 1, 3.5) ** 2, style.INK, linewidths=0, zorder=3, **look)
    ax.axhline(0, color=style.INK, linewidth=0.7, linestyle="--")
    ax.margins(x=max(0.01, 0.7 / len(table)))
    if room >= 1.1 * panels.SMALLEST_FONT and max(len(str(name)) for name in table.index) <= 16:
        panels.name_ticks(ax.xaxis, table.index)
        ax.set_xlabel(unit)
    else:
        ax.locator_params(axis="x", integer=True)
        ax.set_xlabel(f"{unit}, by position in y")
