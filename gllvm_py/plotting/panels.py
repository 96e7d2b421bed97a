"""Grids of panels, axes of names, colours and legends."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gllvm_py.exceptions import InputError
from gllvm_py.plotting import style

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

SMALLEST_FONT, LARGEST_FONT = 5.0, 9.0
MOST_PANELS = 40
MARKERS = "os^Dv<>P"
MORE_COLOURS = ("#882255", "#44AA99", "#332288", "#999933", "#AA4499", "#88CCEE", "#DDCC77", "#117733", "#CC6677")


def grid(axes: Any, count: int, size: tuple[float, float], across: int = 4) -> np.ndarray:
    """The caller's axes in a flat array, or `count` new panels of `size` inches, at most `across` in a row."""
    if axes is not None:
        given = np.array(axes, dtype=object).ravel()
        if len(given) < count:
            raise InputError(f"This plot has {count} panels, but axes holds {len(given)}.")
        return given[:count]
    if count > MOST_PANELS:
        raise InputError(f"This plot would have {count} panels, and {MOST_PANELS} fit in a figure. Choose fewer terms.")
    import matplotlib.pyplot as plt

    rows = -(-count // across)
    columns = -(-count // rows)
    figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="compressed")
    panels = np.array([figure.add_subplot(rows, columns, place + 1) for place in range(count)])
    for ax in panels:
        ax.spines[["top", "right"]].set_visible(False)
    return panels


def name_ticks(axis: "Axis", names: pd.Index) -> None:
    """Name the positions 0, 1, ... in the largest font that fits, at regular steps if not all are legible."""
    upright = axis is axis.axes.yaxis
    room = style.size_in_points(axis.axes)[upright] / len(names) / 1.1
    step = int(np.ceil(SMALLEST_FONT / room))
    texts = [style.literal(name) for name in names[::step]]
    upright = upright or 0.6 * LARGEST_FONT * max(map(len, texts)) < room
    axis.set_ticks(np.arange(0, len(names), step), texts)
    axis.set_tick_params(length=2, labelsize=min(room * step, LARGEST_FONT), labelrotation=0 if upright else 90)


def colours(count: int) -> list[str]:
    """Distinct colours, which repeat after fifteen. Yellow is too pale for points, and black is kept for text."""
    return np.resize(style.PALETTE[:6] + MORE_COLOURS, count).tolist()


def side_legend(ax: "Axes", handles: Sequence["Artist"], labels: Collection[Any], title: Any = None) -> None:
    """A legend right of the axes, where it hides nothing."""
    ax.legend(
        handles,
        [style.literal(label) for label in labels],
        title=None if title is None else style.literal(title),
        loc="upper left",
        bbox_to_anchor=(1.01, 1.0),
        ncols=-(-len(labels) // 22),
        frameon=False,
        fontsize=8,
        title_fontsize=9,
        alignment="left",
    )
