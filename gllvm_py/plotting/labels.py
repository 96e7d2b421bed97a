"""Labels beside points, placed so that they do not cover one another."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from gllvm_py.plotting import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)], float)
UNIT_DIRECTIONS = DIRECTIONS / np.linalg.norm(DIRECTIONS, axis=1, keepdims=True)
GAPS = (3.5, 11.0, 20.0, 32.0)  # in points; beyond the first, a line leads to the label
MOST_AVOIDED, POINTS_ON_LINE = 2000, 30


class Labeller:
    """Make it once limits and legends are final, and add the most important labels first.

    Labels keep off the `markers`, and the lines given to `avoid`, where they can. They are left out where they would
    cover another label, or more than `most_covered` markers.
    """

    def __init__(self, ax: "Axes", markers: np.ndarray) -> None:
        figure = ax.get_figure(root=True)
        assert figure is not None
        figure.draw_without_rendering()
        self.ax, self.unit = ax, 72 / figure.dpi
        self.frame = ax.get_window_extent().get_points() * self.unit
        self.markers = self._points(markers[:: 1 + len(markers) // MOST_AVOIDED])
        self.centres, self.halves, self.lines = np.empty((3, 0, 2))
        self.most_covered = np.inf

    def _points(self, data: np.ndarray) -> np.ndarray:
        return self.ax.transData.transform(data) * self.unit

    def avoid(self, starts: np.ndarray, ends: np.ndarray) -> None:
        """Keep labels off the straight lines from `starts` to `ends`."""
        self.lines = self._points(np.linspace(starts, ends, POINTS_ON_LINE).reshape(-1, 2))

    def add(self, names: Iterable[Any], places: np.ndarray, colour: Any, size: float, reach: int = len(GAPS)) -> None:
        """Label `places`, trying the first `reach` gaps. `colour` is one for all, or one for each."""
        from matplotlib.font_manager import FontProperties
        from matplotlib.textpath import text_to_path

        font, gaps = FontProperties(size=size), np.array(GAPS[:reach])[:, None, None]
        for name, place, ink in zip(names, places, np.resize(colour, len(places)).tolist(), strict=True):
            lines = str(name).split("\n")
            width = max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
            half, anchor = np.array([0.52 * width + 1, 0.6 * size * len(lines)]), self._points(place)
            offsets = (gaps * UNIT_DIRECTIONS + DIRECTIONS * half).reshape(-1, 2)
            costs = self._costs(anchor, offsets, half)
            if np.isinf(costs[best := int(costs.argmin())]):
                continue
            self.centres = np.vstack([self.centres, anchor + offsets[best]])
            self.halves = np.vstack([self.halves, half])
            leader = {"arrowstyle": "-", "color": ink, "linewidth": 0.4, "alpha": 0.6, "shrinkA": 0, "shrinkB": 2}
            leader["relpos"] = tuple((1 - DIRECTIONS[best % len(DIRECTIONS)]) / 2)
            self.ax.annotate(
                style.literal(name),
                tuple(place),
                tuple(offsets[best]),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=size,
                color=ink,
                arrowprops=leader | {"patchA": None} if best >= len(DIRECTIONS) else None,
                bbox={"facecolor": "white", "alpha": 0.6, "linewidth": 0, "pad": 0.3},
                zorder=6,
            ).set_in_layout(False)

    def _costs(self, anchor: np.ndarray, offsets: np.ndarray, half: np.ndarray) -> np.ndarray:
        """Lowest for near places that face away from the origin and cover nothing; infinite where none can go."""
        centres, outward = anchor + offsets, anchor - self._points(np.zeros(2))
        inside = ((centres - half >= self.frame[0]) & (centres + half <= self.frame[1])).all(axis=1)
        clashes = (np.abs(centres[:, None] - self.centres) < half + self.halves).all(axis=2).any(axis=1)
        covered = (np.abs(centres[:, None] - self.markers) < half + 1.5).all(axis=2).sum(axis=1)
        crossed = (np.abs(centres[:, None] - self.lines) < half).all(axis=2).any(axis=1)
        facing = offsets @ outward / (np.linalg.norm(offsets, axis=1) * np.linalg.norm(outward) + 1e-9)
        gap = np.arange(len(offsets)) // len(DIRECTIONS)
        free = inside & ~clashes & (covered <= self.most_covered)
        return np.where(free, 1.2 * gap + np.sqrt(covered) + 2.5 * crossed - 0.45 * facing, np.inf)
