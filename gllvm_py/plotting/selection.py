"""A criterion over a grid of models."""

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gllvm_py.exceptions import InputError
from gllvm_py.plotting import panels, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CRITERIA = {"aic": "AIC", "aicc": "AICc", "bic": "BIC"}


def selection_plot(
    table: pd.DataFrame, criterion: str, x: str, hue: Sequence[str], *, ax: "Axes | None" = None
) -> "Axes":
    """Draw `criterion` against column `x`, with a line for each combination of the columns `hue`.

    The lowest value is ringed. Rows that did not converge are left out.
    """
    table = table.sort_index()
    numeric = all(isinstance(value, Real) and not isinstance(value, bool) and value == value for value in table[x])
    codes, levels = pd.factorize(table[x].map(str))
    places = table[x].to_numpy(float) if numeric else codes
    values = table[criterion].to_numpy(float, na_value=np.nan)
    usable = table["converged"].eq(True).to_numpy() & np.isfinite(values)
    if not usable.any():
        raise InputError(f"No model converged with a finite {criterion}, so there is nothing to draw.")
    ax = style.axes(ax, (6.5, 4.2))
    names = np.array([", ".join(map(str, row)) for row in table[list(hue)].to_numpy(object)])
    groups, lines = list(dict.fromkeys(names[usable])), []
    for place, (group, ink) in enumerate(zip(groups, panels.colours(len(groups)), strict=True)):
        rows = np.flatnonzero(usable & (names == group))
        rows, marker = rows[np.argsort(places[rows])], panels.MARKERS[place % len(panels.MARKERS)]
        lines += ax.plot(places[rows], values[rows], "-" if numeric else ":", color=ink, marker=marker, markersize=5)
    best = np.where(usable, values, np.inf).argmin()
    ring = ax.scatter(places[best], values[best], 170, "none", edgecolors=style.INK, linewidths=1.2, zorder=3)
    if numeric:
        ax.locator_params(axis="x", integer=bool((places % 1 == 0).all()))
    else:
        ax.set_xlim(-0.5, len(levels) - 0.5)
        panels.name_ticks(ax.xaxis, levels)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel=style.literal(x), ylabel=CRITERIA.get(criterion, style.literal(criterion)))
    shown = len(groups) if hue else 0
    panels.side_legend(ax, [*lines[:shown], ring], [*groups[:shown], "best"], ", ".join(hue) or None)
    return ax
