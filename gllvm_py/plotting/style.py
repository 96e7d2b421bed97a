"""The look that all plots share. Global matplotlib settings are never changed."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442", "#000000")
POSITIVE, NEGATIVE = PALETTE[:2]
INK = "#222222"
MUTED = "#999999"
FAINT = "#E6E6E6"
DIVERGING = "RdBu"  # red below zero and blue above, like NEGATIVE and POSITIVE


def axes(ax: "Axes | None" = None, figsize: tuple[float, float] = (6.0, 4.5)) -> "Axes":
    """The caller's axes, or those of a new figure of `figsize` inches."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    _, ax = plt.subplots(figsize=figsize, layout="compressed")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: Any) -> str:
    """A label that matplotlib draws as written, without reading $...$ as mathematics."""
    return str(text).replace("$", r"\$")


def size_in_points(ax: "Axes") -> tuple[float, float]:
    """Width and height of the axes, for choosing a font size that fits."""
    box = ax.get_window_extent()
    return box.width * 72 / ax.figure.dpi, box.height * 72 / ax.figure.dpi
