"""Parts of tables: spans of rows, and rows or columns where one may stand for all."""

import numpy as np

Columns = np.ndarray | slice


def spans(total: int, most: int) -> list[slice]:
    """Nearly equal slices, none longer than `most`."""
    count = -(-total // max(most, 1))
    return [slice(total * k // count, total * (k + 1) // count) for k in range(count)]


def take_rows(cells: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """Rows of a table that may be one row standing for all."""
    return cells if len(cells) == 1 else cells[rows]


def take_columns(table: np.ndarray, columns: Columns) -> np.ndarray:
    """Columns of a table that may be one column standing for all."""
    return table if table.shape[1] == 1 else table[:, columns]
