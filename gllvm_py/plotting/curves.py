"""Species' predicted responses to one variable."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gllvm_py.plotting import panels, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_IN_LEGEND = 15


def curve_plot(table: pd.DataFrame, label: str, observed: np.ndarray | None, ax: "Axes | None" = None) -> "Axes":
    """Draw the table of `response_curves`: lines over a rug of the `observed` values, or without them, levels."""
    ax = style.axes(ax, (7.0, 4.2))
    species, steps = (table.index.unique(level) for level in range(2))
    handles, few = [], len(species) <= MOST_IN_LEGEND
    columns = {name: column.to_numpy().reshape(len(species), -1) for name, column in table.items()}
    for place, ink in enumerate(panels.colours(len(species))):
        mean, ends = columns["mean"][place], [columns[end][place] for end in ("lower", "upper") if end in columns]
        if observed is None:
            x = np.arange(len(steps)) + 0.7 * ((place + 0.5) / len(species) - 0.5)
            handles += ax.plot(x, mean, "o", color=ink, markersize=5 if few else 2)
            if ends:
                ax.vlines(x, ends[0], ends[1], ink, linewidth=1.1)
        else:
            handles += ax.plot(steps, mean, color=ink, linewidth=1.6 if few else 0.7, alpha=1 if few else 0.6)
            if ends:
                ax.fill_between(steps, ends[0], ends[1], color=ink, alpha=0.15, linewidth=0)
    # A band that explodes at the end of a gradient must not flatten the curves.
    means = columns["mean"][np.isfinite(columns["mean"])]
    if len(means) and ax.get_ylim()[1] > (top := means.max() + 1.5 * np.ptp(means)) > means.max():
        ax.set_ylim(max(ax.get_ylim()[0], ax.dataLim.y0 - 0.08 * np.ptp(means)), top)
    if observed is None:
        panels.name_ticks(ax.xaxis, steps)
    else:
        rug = np.unique(observed)
        ax.vlines(rug, 0, 0.02, style.MUTED, linewidth=0.6, transform=ax.get_xaxis_transform())
    ax.set(xlabel=style.literal(steps.name), ylabel=label)
    if few:
        panels.side_legend(ax, handles, species)
    return ax
