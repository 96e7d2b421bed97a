"""A labelled heat map of signed values."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gllvm_py.exceptions import InputError
from gllvm_py.plotting import panels, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def heatmap(
    table: pd.DataFrame,
    *,
    ax: "Axes | None" = None,
    order: str | None = None,
    limit: float | None = None,
    label: str = "",
    marked: pd.DataFrame | None = None,
) -> "Axes":
    """Draw `table` in colours that diverge from zero; missing cells are grey.

    Parameters
    ----------
    table : DataFrame
    ax : Axes, optional
    order : {None, "cluster", "angle"}
        Keep the table's order, or bring similar rows together by clustering or by the angle in the plane of the first
        two eigenvectors. Columns follow the rows if they have the same labels.
    limit : float, optional
        The colours span -`limit` to `limit`; by default, the largest size in the table.
    label : str
        Title of the colour bar.
    marked : DataFrame of bool, optional
        Cells that get a dot, labelled like `table`.

    Returns
    -------
    Axes
        When there are more rows than legible labels, labels are shown at regular steps.
    """
    from matplotlib import colormaps

    square = table.index.equals(table.columns)
    rows = similarity_order(table.to_numpy(float), order, square)
    table = table.iloc[rows, rows] if square else table.iloc[rows]
    values = table.to_numpy(float)
    height, width = np.clip(2.0 + 0.16 * np.array(values.shape), 3.5, 10.0)
    ax = style.axes(ax, (width + 1.0, height))
    largest = np.abs(values[np.isfinite(values)]).max(initial=0.0)
    limit = limit or largest or 1.0
    colours = colormaps[style.DIVERGING].with_extremes(bad=style.FAINT)
    aspect = "equal" if square else "auto"
    image = ax.imshow(values, cmap=colours, vmin=-limit, vmax=limit, aspect=aspect, interpolation="nearest")  # type: ignore[arg-type]
    extend = "both" if largest > limit * (1 + 1e-9) else "neither"
    ax.figure.colorbar(image, ax=ax, shrink=0.6, label=style.literal(label), extend=extend).outline.set_linewidth(0)

    across, down = style.size_in_points(ax)
    panels.name_ticks(ax.xaxis, table.columns)
    panels.name_ticks(ax.yaxis, table.index)
    ax.spines[:].set_visible(False)
    if marked is not None:
        y, x = np.nonzero(marked.loc[table.index, table.columns].to_numpy(bool))
        cell = min(across / values.shape[1], down / values.shape[0])
        dark = np.abs(values[y, x]) > 0.6 * limit
        ax.scatter(x, y, s=min(0.3 * cell, 4.0) ** 2, c=np.where(dark, "white", style.INK).tolist(), linewidths=0)
    return ax


def similarity_order(values: np.ndarray, order: str | None, square: bool = True) -> np.ndarray:
    """Positions that bring similar rows together. A `square` table holds the similarities themselves."""
    if order not in (None, "cluster", "angle"):
        raise InputError(f"order must be None, 'cluster' or 'angle', not {order!r}.")
    if order is None or len(values) < 3:
        return np.arange(len(values))
    values = np.nan_to_num(values, posinf=0.0, neginf=0.0)
    if order == "angle":
        vectors = np.linalg.eigh(values if square else values @ values.T)[1][:, -2:]
        vectors = vectors * np.where(vectors.sum(axis=0) < 0, -1, 1)
        return np.argsort(np.arctan2(vectors[:, 0], vectors[:, 1]), kind="stable")

    from scipy.cluster.hierarchy import leaves_list, linkage

    distances = values.max() - values[np.triu_indices(len(values), 1)] if square else values
    return leaves_list(linkage(distances, "average", optimal_ordering=len(values) <= 500))
