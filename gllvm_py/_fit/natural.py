"""The families' parameters on their natural scale."""

from dataclasses import dataclass

import numpy as np

from gllvm_py._linalg.slicing import Columns
from gllvm_py.families.parameters import Transform


@dataclass(frozen=True)
class NaturalParameters:
    """Maps raw columns of the species table. Each of `parts` is (place in the row, species, transform)."""

    count: int
    parts: list[tuple[int, Columns, Transform]]

    def __call__(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and the slope of each in its own raw value."""
        values, slopes = np.zeros((2, *raw.shape))
        for place, columns, transform in self.parts:
            values[..., columns, place], slopes[..., columns, place] = transform.natural(raw[..., columns, place])
            if transform.cumulative:
                values[..., columns, place] += values[..., columns, place - 1]
        return values, slopes

    def raw_slope(self, slopes: np.ndarray, d_values: np.ndarray) -> np.ndarray:
        totals = d_values.copy()
        for place, columns, transform in reversed(self.parts):
            if transform.cumulative:
                totals[..., columns, place - 1] += totals[..., columns, place]
        return totals * slopes
