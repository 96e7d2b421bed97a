"""The levels of a bar term over sites, and how they are correlated."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py._fit.layout import NO_INDEX, SmallMap
from gllvm_py.covariance import (
    Autoregressive,
    Blocks,
    CompoundSymmetry,
    Independent,
    Known,
    Structure,
    range_limits,
    spatial,
)
from gllvm_py.data import align_labels, align_square
from gllvm_py.exceptions import InputError
from gllvm_py.formula import BarTerm, Grouping, group_levels
from gllvm_py.terms.base import Assembly, Estimates

SPATIAL = ("corExp", "corMatern")
MOST_DENSE_LEVELS = 3000


@dataclass(frozen=True)
class Placement:
    """What a structured term needs beside its grouping: `given` is the user's `argument` (dist or distLV)."""

    argument: str
    given: Any
    within: bool
    kappa: float


class Levels:
    """Each site has a `level` of the `structure`. Groups at one location share theirs.

    `labels` and `label_levels` are the rows of the table of effects. With `within`, every site is a level, and the
    structure holds inside each group.
    """

    def __init__(self, bar: BarTerm | None, table: pd.DataFrame, placement: Placement) -> None:
        self.bar, self.placement, self.table = bar, placement, table
        self.name = "(1|site)" if bar is None else bar.label
        self.grouping: Grouping | None = None
        self.structure: Structure
        if bar is None:
            self.labels, self.structure = table.index, Independent(len(table))
            self.level = self.label_levels = np.arange(len(table))
            return
        grouping = group_levels(table, bar.groups, term=bar.label)
        if placement.within and bar.structure:
            self.labels = table.index
            self.structure, self.level = self._within(bar, grouping)
            self.label_levels = self.level
        else:
            self.grouping, self.labels = grouping, grouping.levels
            self.structure, self.label_levels = self._between(bar, grouping)
            self.level = self.label_levels[grouping.codes]

    def _between(self, bar: BarTerm, grouping: Grouping) -> tuple[Structure, np.ndarray]:
        count = len(grouping.levels)
        if bar.structure in SPATIAL:
            positions, levels = np.unique(self._group_positions(grouping), axis=0, return_inverse=True)
            return spatial(positions, self._kappa, self._limits(positions)), levels
        if bar.structure == "corAR1":
            return Autoregressive(grouping.times, _usual_gap(grouping.times)), np.arange(count)
        if bar.structure is None:
            return Independent(count), np.arange(count)
        if count > MOST_DENSE_LEVELS:
            raise InputError(
                f"{bar.label} has {count:,} levels, and {bar.structure} takes {MOST_DENSE_LEVELS:,} at most."
            )
        return CompoundSymmetry(count) if bar.structure == "corCS" else Known(self._matrix(grouping)), np.arange(count)

    def _within(self, bar: BarTerm, grouping: Grouping) -> tuple[Structure, np.ndarray]:
        if bar.structure == "propto":
            raise InputError(f"{bar.label} gives a matrix between groups, so it cannot hold within them.")
        members = [np.flatnonzero(grouping.codes == code) for code in range(len(grouping.levels))]
        if bar.structure in SPATIAL or (bar.structure == "corAR1" and self.placement.given is not None):
            positions = self.numbers(align_labels(self.given(), self.table.index, argument=self.placement.argument))
        else:
            positions = pd.Series(grouping.codes).groupby(grouping.codes).cumcount().to_numpy(float)[:, None]
        limits = self._limits(positions) if bar.structure in SPATIAL else (0.0, 0.0)
        step = _usual_gap(np.unique(positions[:, 0]))
        parts, level, first = [], np.empty(len(self.table), np.intp), 0
        for rows in members:
            own, places = np.unique(positions[rows], axis=0, return_inverse=True)
            if bar.structure in SPATIAL:
                parts.append(spatial(own, self._kappa, limits))
            else:
                parts.append(
                    Autoregressive(own[:, 0], step) if bar.structure == "corAR1" else CompoundSymmetry(len(own))
                )
            level[rows], first = first + places, first + len(own)
        return Blocks(parts), level

    @property
    def _kappa(self) -> float:
        return self.placement.kappa if self.bar and self.bar.structure == "corMatern" else 0.5

    def _limits(self, positions: np.ndarray) -> tuple[float, float]:
        if not np.ptp(positions, axis=0).any():
            raise InputError(f"{self.name} needs more than one location in {self.placement.argument}.")
        return range_limits(positions)

    def given(self, given: Any = None) -> Any:
        given = self.placement.given if given is None else given
        if isinstance(given, Mapping) and self.bar is not None:
            keys = (self.bar.matrix_name, self.bar.label, ":".join(self.bar.groups))
            given = next((given[key] for key in keys if key in given), None)
        if given is None:
            what = "a matrix" if self.bar and self.bar.structure == "propto" else "a table of coordinates"
            raise InputError(f"{self.name} needs {what}, labelled by its levels, in {self.placement.argument}.")
        return given

    def numbers(self, frame: pd.DataFrame) -> np.ndarray:
        what = f"{self.placement.argument}, for {self.name},"
        if text := [name for name, column in frame.items() if not pd.api.types.is_numeric_dtype(column)]:
            raise InputError(f"{what} must hold only coordinates, but column {text[0]!r} is not numeric.")
        values = frame.to_numpy(float, na_value=np.nan)
        if not np.isfinite(values).all():
            raise InputError(f"{what} has no coordinates for {frame.index[~np.isfinite(values).all(axis=1)][0]!r}.")
        if values.shape[1] > 3:
            raise InputError(
                f"{what} must hold coordinates (at most 3 columns), not distances; it has {values.shape[1]}."
            )
        return values

    def _group_positions(self, grouping: Grouping) -> np.ndarray:
        """Coordinates may be listed by level, or by sample."""
        given, argument = self.given(), f"{self.placement.argument} (for {self.name})"
        try:
            return self.numbers(align_labels(given, grouping.levels, argument=argument))
        except InputError:
            if len(given) < len(self.table) or len(given) == len(grouping.levels) != len(self.table):
                raise
        by_site = self.numbers(align_labels(given, self.table.index, argument=argument))
        positions = by_site[np.unique(grouping.codes, return_index=True)[1]]
        if (differ := (positions[grouping.codes] != by_site).any(axis=1)).any():
            level = grouping.levels[grouping.codes[differ][0]]
            raise InputError(
                f"{argument} gives the samples of {level!r} different coordinates; a level has one location."
            )
        return positions

    def _matrix(self, grouping: Grouping) -> np.ndarray:
        argument = f"{self.placement.argument} (for {self.name})"
        matrix = align_square(self.given(), grouping.levels, argument=argument)
        size = np.abs(matrix).max()
        if np.abs(matrix - matrix.T).max() > 1e-6 * size or np.linalg.eigvalsh(matrix)[0] < -1e-9 * size:
            raise InputError(f"{argument} must be a covariance matrix: symmetric and positive semi-definite.")
        return matrix

    @property
    def is_kriged(self) -> bool:
        return self.grouping is not None and self.bar is not None and self.bar.structure in SPATIAL

    def given_for(self, kept: np.ndarray) -> pd.DataFrame | None:
        """The labelled `dist` or `distLV` that gives this structure again on the sites that are `kept`."""
        bar, argument = self.bar, self.placement.argument
        if bar is None:
            return None
        if self.grouping is None:  # the sites within each group are correlated
            if bar.structure == "corAR1" and self.placement.given is None:
                return self.table.groupby(list(bar.groups), observed=True).cumcount().to_frame("time")[kept]
            if bar.structure in (*SPATIAL, "corAR1"):
                return align_labels(self.given(), self.labels, argument=argument)[kept]
            return None
        used = np.unique(self.grouping.codes[kept])
        if bar.structure == "propto":
            matrix = align_square(self.given(), self.labels, argument=argument)
            return pd.DataFrame(matrix, self.labels, self.labels).iloc[used, used]
        if self.is_kriged:
            return pd.DataFrame(np.asarray(self.structure.positions)[self.label_levels], self.labels).iloc[used]
        return None

    def new_angle(self, assembly: Assembly) -> np.ndarray:
        if self.structure.parameter is None:
            return NO_INDEX
        return assembly.sites.add_hyper(assembly.registry.new(1, self.structure.start, 0.25))

    def parameter(self, block: str, term: str, x: np.ndarray, angle: np.ndarray, undefined: bool) -> list[Estimates]:
        if not len(angle):
            return []
        natural: Callable[[Any], Any] = self.structure.natural  # its formulas hold for complex arrays too
        mapping = SmallMap(angle, lambda a: natural(a) * (np.nan if undefined else 1))
        return [Estimates.mapped(block, [term], x, mapping, undefined or abs(np.cos(x[angle[0]])) < 2e-3)]


def _usual_gap(times: np.ndarray) -> float:
    gaps = np.diff(np.sort(times))
    return float(gaps.min() if (gaps % 1 == 0).all() and gaps.min() == 1 else np.median(gaps)) if len(gaps) else 1.0
