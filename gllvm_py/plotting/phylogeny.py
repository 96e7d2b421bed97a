"""A tree beside its species' effects."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gllvm_py.plotting import panels, style
from gllvm_py.plotting.effects import UNSURE, excludes_zero
from gllvm_py.plotting.heatmap import heatmap

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def phylogeny_plot(tables: dict[str, pd.DataFrame], axes: Any = None) -> np.ndarray:
    """Draw the tables of `phyloplot` on three axes: the tree, the species' effects, and the community's means."""
    effects = tables["effects"]
    species, terms = (effects.index.unique(level) for level in range(2))
    axes = _new_axes(len(species), len(terms)) if axes is None else panels.grid(axes, 3, (0, 0))
    tree, cells, means = axes

    def spread(values: pd.Series) -> pd.DataFrame:
        return values.unstack().loc[species, terms]

    marked = spread(excludes_zero(effects)).eq(True)
    heatmap(spread(effects["estimate"]), ax=cells, label="Deviation from the mean, per SD of covariate", marked=marked)
    cells.get_figure(root=True).draw_without_rendering()  # the layout leaves more room for names than at first
    panels.name_ticks(cells.yaxis, species)
    _draw_tree(tree, tables["tree"])
    tree.set_ylim(cells.get_ylim())
    _draw_means(means, tables["means"].reindex(terms))
    means.set_xlim(cells.get_xlim())
    return axes


def _new_axes(species: int, terms: int) -> np.ndarray:
    import matplotlib.pyplot as plt

    height, width = float(np.clip(0.1 * species, 2.5, 18.0)), float(np.clip(0.5 * terms, 1.8, 6.0))
    figure = plt.figure(figsize=(width + 4.5, height + 2.2), layout="constrained")
    cells = figure.add_gridspec(2, 2, height_ratios=[1.0, height], width_ratios=[2.0, width])
    return np.array([figure.add_subplot(cells[place]) for place in ((1, 0), (1, 1), (0, 1))])


def _draw_tree(ax: "Axes", branches: pd.DataFrame) -> None:
    from matplotlib.collections import LineCollection

    corners = branches[["start", "parent_row", "start", "row", "end", "row"]].to_numpy().reshape(-1, 3, 2)
    ax.add_collection(LineCollection(list(corners), colors=style.INK, linewidths=0.8 if len(corners) < 600 else 0.3))
    ax.set_xlim(np.array([-0.01, 1.0]) * branches["end"].max())
    ax.set_axis_off()


def _draw_means(ax: "Axes", means: pd.DataFrame) -> None:
    places, inks = np.arange(len(means)), np.where(excludes_zero(means), style.INK, UNSURE).tolist()
    ax.axhline(0, color=style.NEGATIVE, linewidth=0.7, zorder=0)
    ax.vlines(places, means["lower"], means["upper"], inks, linewidth=1.1)
    ax.scatter(places, means["estimate"], 16, inks)
    ax.margins(y=0.15)
    ax.set_xticks([])
    ax.set_ylabel("Community\nmean", fontsize=9)
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right", "bottom"]].set_visible(False)
