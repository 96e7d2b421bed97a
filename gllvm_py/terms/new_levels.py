"""Where new sites stand among the levels of a bar term."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py import data
from gllvm_py.covariance import Structure
from gllvm_py.covariance.spatial import krige
from gllvm_py.data.labels import is_default
from gllvm_py.exceptions import InputError
from gllvm_py.terms.base import NewSites
from gllvm_py.terms.groups import SPATIAL, Levels


@dataclass(frozen=True)
class Located:
    """`known` is each new site's level, or -1; `positions` are those of the others, if they can be kriged."""

    structure: Structure
    known: np.ndarray
    positions: np.ndarray | None

    def __call__(self, u: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean of u (levels by columns) at the new sites, and the share of its variance that is left."""
        unseen = self.known < 0
        mean, left = np.where(unseen[:, None], 0.0, u[self.known]), unseen.astype(float)
        if self.positions is not None:
            near, weights, left[unseen] = krige(self.structure, angle, self.positions)
            mean[unseen] = np.einsum("ik,ikc->ic", weights, u[near])
        return mean, left


def locate(levels: Levels, new: NewSites) -> Located:
    """Where new sites stand among the levels."""
    count, positions = len(new.table), None
    known = np.full(count, -1)
    if levels.grouping is not None:
        if all(name in new.table.columns for name in levels.grouping.groups):
            codes = levels.grouping.codes_for(new.table)
            known = np.where(codes >= 0, levels.label_levels[codes], -1)
        if levels.structure.positions is not None and (known < 0).any():
            positions = _new_positions(levels, new, known < 0)
    return Located(levels.structure, known, positions)


def _new_positions(levels: Levels, new: NewSites, unseen: np.ndarray) -> np.ndarray | None:
    """None where they are not told, and the effect is then averaged over."""
    assert levels.bar is not None and levels.grouping is not None
    if levels.bar.structure in SPATIAL:
        return levels.numbers(new.coordinates[levels.name])[unseen] if new.coordinates else None
    name = levels.grouping.groups[0]
    if name not in new.table.columns or not np.array_equal(
        pd.to_numeric(pd.Series(levels.labels), errors="coerce"), levels.grouping.times
    ):
        return None
    times = pd.to_numeric(new.table[name][unseen].astype(object), errors="coerce").to_numpy(float)
    if np.isnan(times).any():
        raise InputError(f"{levels.name} was fitted to numeric times, but {name!r} now holds other labels.")
    return times[:, None]


def site_coordinates(levels: Levels, coords: Any, table: pd.DataFrame) -> pd.DataFrame:
    """Coordinates may be listed by site, or like `dist` by level, in which case only new levels need them."""
    assert levels.grouping is not None and levels.structure.positions is not None
    given, (group, *crossed) = levels.given(coords), levels.grouping.groups
    frame, wanted = data.as_table(given, argument="coords"), levels.structure.positions.shape[1]
    trained = data.as_table(levels.given(), argument=levels.placement.argument).columns
    frame = frame[trained] if trained.isin(frame.columns).all() else frame
    if frame.shape[1] != wanted:
        raise InputError(
            f"coords must have the {wanted} columns that {levels.name} was fitted with, not {frame.shape[1]}."
        )
    if frame.index.equals(table.index):
        return frame
    if isinstance(given, pd.DataFrame) and not crossed and group in table.columns and frame.index.is_unique:
        rows = frame.index.get_indexer(pd.Index(table[group]))
        if not is_default(frame.index) and (rows[levels.grouping.codes_for(table) < 0] >= 0).all():
            return frame.iloc[rows].set_axis(table.index)
    return data.align_labels(frame if isinstance(given, pd.DataFrame) else given, table.index, argument="coords")
