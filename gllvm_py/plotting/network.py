"""Species on a ring, joined by their interactions."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gllvm_py.plotting import style
from gllvm_py.plotting.heatmap import similarity_order

if TYPE_CHECKING:
    from matplotlib.axes import Axes

THINNEST, THICKEST = 0.4, 4.0
SMALLEST_FONT, LARGEST_FONT = 4.0, 10.0
LETTER_WIDTH = 0.62  # in font sizes


def network_plot(weights: pd.DataFrame, shown: pd.DataFrame, *, ax: "Axes | None" = None, rule: str = "") -> "Axes":
    """Draw the `shown` pairs of a symmetric table as chords, coloured by sign and as wide as they are strong.

    Positively linked species sit side by side. `rule` tells the reader how the pairs were chosen.
    """
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    count = len(weights)
    side = float(np.clip(4.5 + 0.05 * count, 5.0, 11.0))
    ax = style.axes(ax, (side, side + 0.5))
    values = np.where(shown, weights, 0.0)
    strongest = np.abs(values[np.isfinite(values)]).max(initial=0.0) or 1.0
    values = values.clip(-strongest, strongest)
    angles = np.pi / 2 - 2 * np.pi * np.argsort(similarity_order(values, "cluster")) / count
    points = np.column_stack([np.cos(angles), np.sin(angles)])

    pairs = sorted(np.argwhere(np.triu(values, 1)), key=lambda pair: abs(values[*pair]))
    for first, second in pairs:
        ends, value = points[[first, second]], values[first, second]
        bend = ends.mean(axis=0) * (1 - 0.4 * np.linalg.norm(ends[0] - ends[1]))
        chord = Path([ends[0], bend, ends[1]], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        colour = style.POSITIVE if value > 0 else style.NEGATIVE
        ax.add_artist(PathPatch(chord, fill=False, color=colour, linewidth=_width(value, strongest), alpha=0.75))
    _draw_species(ax, weights.index, angles, linked=(values != 0).any(axis=1))
    _draw_legend(ax, strongest, f"{len(pairs):,} of {count * (count - 1) // 2:,} pairs" + (f", {rule}" if rule else ""))
    return ax


def _width(value: float, strongest: float) -> float:
    return max(THINNEST, THICKEST * abs(value) / strongest)


def _draw_species(ax: "Axes", names: pd.Index, angles: np.ndarray, linked: np.ndarray) -> None:
    half = min(style.size_in_points(ax)) / 2
    longest = LETTER_WIDTH * (max(len(str(name)) for name in names) + 2)
    # Labels have to fit side by side round the ring, and leave it at least half of the radius.
    font = min(half / (len(names) * 1.15 / (2 * np.pi) + longest), half / 2 / longest)
    font = float(np.clip(font, SMALLEST_FONT, LARGEST_FONT))
    reach = half / max(half - font * longest, half / 3)
    colours = np.where(linked, style.INK, style.MUTED).tolist()
    ax.scatter(np.cos(angles), np.sin(angles), s=(0.7 * font) ** 2, c=colours, linewidths=0, zorder=3)
    for name, angle, colour in zip(names, angles, colours, strict=True):
        x, y = np.cos(angle), np.sin(angle)
        left = x < -1e-9
        ax.annotate(
            style.literal(name),
            (x, y),
            (0.8 * font * x, 0.8 * font * y),
            textcoords="offset points",
            rotation=np.degrees(angle) + 180 * left,
            rotation_mode="anchor",
            ha="right" if left else "left",
            va="center",
            fontsize=font,
            color=colour,
        )
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()


def _draw_legend(ax: "Axes", strongest: float, title: str) -> None:
    from matplotlib.lines import Line2D

    size = float(f"{0.7 * strongest:.1g}")
    keys = [
        Line2D([], [], color=colour, linewidth=_width(size, strongest), label=f"{word} ({sign}{size:g})")
        for word, sign, colour in (("positive", "+", style.POSITIVE), ("negative", "\N{MINUS SIGN}", style.NEGATIVE))
    ]
    look: dict[str, Any] = {"frameon": False, "fontsize": 9, "title_fontsize": 9, "ncols": 2, "borderaxespad": 0}
    ax.legend(handles=keys, title=title, loc="upper center", bbox_to_anchor=(0.5, 0.0), **look)
