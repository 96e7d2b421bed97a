"""The families' parameters on their natural scale."""

import numpy as np

from gllvm_py._kernels.rows import natural_values
from gllvm_py._linalg.slicing import Columns
from gllvm_py.families.parameters import Transform


class NaturalParameters:
    """Maps raw columns of the species table. Each of `parts` is (place in the row, species, transform)."""

    def __init__(self, rows: int, parts: list[tuple[int, Columns, Transform]]) -> None:
        self.count = max((place + 1 for place, _, _ in parts), default=0)
        self.mappings, self.limits = np.zeros((rows, self.count), np.intc), np.zeros((rows, self.count))
        for place, columns, transform in parts:
            self.mappings[columns, place], self.limits[columns, place] = transform.mapping, transform.limit

    def __call__(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and the slope of each in its own raw value."""
        return natural_values(self.mappings, self.limits, raw)
