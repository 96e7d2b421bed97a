"""Estimates with intervals: as a caterpillar, a series in time, or a map."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gllvm_py.plotting import panels, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNSURE = "#ADADAD"


def excludes_zero(table: pd.DataFrame) -> pd.Series:
    return (table["lower"] > 0) | (table["upper"] < 0)


def effect_panels(tables: dict[str, pd.DataFrame], label: str, axes: Any = None) -> np.ndarray:
    """A panel for each table: a map if it has columns x and y, a series if it has time, or else a caterpillar."""
    listed = [table.index for table in tables.values() if "time" not in table and "y" not in table]
    rows = max(map(len, listed), default=0)
    longest = max((len(str(name)) for names in listed for name in names), default=0)
    width, height = 2.3 + 0.055 * min(longest, 40), float(np.clip(1.3 + 0.115 * rows, 2.2, 10.0))
    if all("y" in table for table in tables.values()):
        width, height = _map_size(pd.concat(tables.values()))
    elif len(listed) < len(tables):
        width, height = max(width, 4.8), max(height, 3.8)
    elif len(tables) > 4:
        height = min(height, 7.5)
    axes = panels.grid(axes, len(tables), (width + 1.0 * (len(tables) == 1), height), 4 if width < 4.5 else 3)
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        (_map if "y" in table else _series if "time" in table else _caterpillar)(ax, table, label)
        ax.set_title(style.literal(title), fontsize=10)
    return axes


def _map_size(table: pd.DataFrame) -> tuple[float, float]:
    """Inches for a panel in the shape of the study area, with room for its axes and colour bar."""
    spans = np.ptp(table[["x", "y"]].to_numpy(float), axis=0)
    shape = np.maximum(spans / (spans.max() or 1.0), 0.35)
    width, height = 3.2 * shape / shape.min() ** 0.25  # a narrow strip is drawn longer
    return width + 1.5, height + 0.8


def _limits(table: pd.DataFrame) -> tuple[float, float]:
    """Room for zero and for nearly everything, but not for the few huge values that would flatten the rest."""
    values = table[["estimate", "lower", "upper"]].to_numpy()
    sizes = np.abs(values).max(axis=1)
    fence = 4 * np.median(sizes[np.isfinite(sizes)]) if np.isfinite(sizes).sum() > 8 else np.inf
    kept = np.append(values[np.isfinite(values) & ((np.abs(values) <= fence) | (fence == 0))], 0.0)
    kept = np.append(kept, table["estimate"][excludes_zero(table)])
    margin = 0.06 * np.ptp(kept) or 1.0
    return kept.min() - margin, kept.max() + margin


def _caterpillar(ax: "Axes", table: pd.DataFrame, label: str) -> None:
    """Estimates off the scale are arrowheads at its edge, hollow like all those that lack an interval."""
    (low, high), rows, estimates = _limits(table), np.arange(len(table)), table["estimate"].to_numpy()
    inks = np.where(excludes_zero(table), style.INK, UNSURE)
    room = style.size_in_points(ax)[1] / len(table)
    ax.axvline(0, color=style.NEGATIVE, linewidth=0.7, zorder=1.5)
    ax.hlines(rows, table["lower"], table["upper"], inks.tolist(), linewidth=np.clip(0.6 * room, 0.3, 1.1), zorder=1)
    faces, inset = np.where(table["lower"].isna(), "white", inks), 0.02 * (high - low)
    for marker, chosen, size in (
        ("o", (estimates >= low) & (estimates <= high), np.clip(0.5 * room, 0.8, 4.5)),
        ("<", estimates < low, 4.5),
        (">", estimates > high, 4.5),
    ):
        if chosen.any():
            x, edges = estimates[chosen].clip(low + inset, high - inset), inks[chosen].tolist()
            ax.scatter(x, rows[chosen], size**2, faces[chosen].tolist(), marker=marker, edgecolors=edges, lw=0.6)
    padding = max(0.7, 0.01 * len(table))
    ax.set(xlim=(low, high), ylim=(-padding, len(table) - 1 + padding), xlabel=label)
    ax.locator_params(axis="x", nbins=4)
    panels.name_ticks(ax.yaxis, table.index)


def _series(ax: "Axes", table: pd.DataFrame, label: str) -> None:
    groups = [part for _, part in table.groupby("group", sort=False)] if "group" in table else [table]
    lines = []
    for part, ink in zip(groups, panels.colours(len(groups)), strict=True):
        part = part.sort_values("time")
        ax.fill_between(part["time"], part["lower"], part["upper"], color=ink, alpha=0.2 / len(groups) ** 0.5, lw=0)
        lines += ax.plot(part["time"], part["estimate"], color=ink, marker="o" * (len(part) <= 60), markersize=3)
    ax.axhline(0, color=style.MUTED, linewidth=0.7, zorder=0)
    ax.set(xlabel="Time" if "group" in table else style.literal(table.index.name or "Time"), ylabel=label)
    if "group" in table:
        if len(groups) <= 15:
            panels.side_legend(ax, lines, table["group"].unique())
    elif np.array_equal(table["time"], np.arange(len(table))) and not pd.api.types.is_numeric_dtype(table.index):
        panels.name_ticks(ax.xaxis, table.index)
    elif (table["time"] % 1 == 0).all():
        ax.locator_params(axis="x", integer=True, nbins=6)


def _map(ax: "Axes", table: pd.DataFrame, label: str) -> None:
    limit, size = table["estimate"].abs().max() or 1.0, float(np.clip(4000 / len(table), 4, 60))
    edges = np.where(excludes_zero(table), style.INK, "#CCCCCC").tolist()
    look: dict = {"cmap": style.DIVERGING, "vmin": -limit, "vmax": limit, "linewidths": size**0.5 / 9}
    points = ax.scatter(table["x"], table["y"], size, table["estimate"], edgecolors=edges, **look)
    ax.figure.colorbar(points, ax=ax, shrink=0.7, label=label).outline.set_linewidth(0)
    margin, corners = 0.05 * np.ptp(table[["x", "y"]], axis=0).max(), table[["x", "y"]].agg(["min", "max"])
    ax.update_datalim(corners.to_numpy() + np.array([[-margin], [margin]]))
    ax.autoscale_view()
    ax.set(xlabel="x", ylabel="y", aspect="equal")
