"""Each species' variance, shared out among the parts of a model."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gllvm_py.plotting import panels, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BARS = 150
HATCHES = ("", "////", "....", "xxxx")


def partition_plot(proportions: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """Draw a stacked bar for each row, with each column's mean share in the legend.

    Beyond 150 rows the bars touch, and are sorted by the largest column so that they can still be read.
    """
    count, means = len(proportions), proportions.mean()
    ax = style.axes(ax, (float(np.clip(4.0 + 0.11 * count, 6.0, 13.0)), 4.8))
    if count > MOST_BARS:
        proportions = proportions.iloc[np.argsort(-proportions.to_numpy()[:, means.fillna(0).argmax()])]
    shares = proportions.fillna(0.0).to_numpy().T
    tops, inks, handles = shares.cumsum(axis=0), panels.colours(len(shares)), []
    for place, (share, top, ink) in enumerate(zip(shares, tops, inks, strict=True)):
        hatch = HATCHES[inks[:place].count(ink) % len(HATCHES)]
        look: dict = {"facecolor": ink, "linewidth": 0, "hatch": hatch, "edgecolor": "white"}
        if count > MOST_BARS:
            handles.append(ax.stairs(top, np.arange(count + 1) - 0.5, baseline=top - share, fill=True, **look))
        else:
            handles.append(ax.bar(np.arange(count), share, 0.85, top - share, **look)[0])
    ax.set(xlim=(-0.6, count - 0.4), ylim=(0, 1), ylabel="Share of explained variance")
    panels.name_ticks(ax.xaxis, proportions.index)
    labels = [f"{name} ({mean:.1%})" for name, mean in means.items()]
    panels.side_legend(ax, handles[::-1], labels[::-1], "Mean share")
    return ax
