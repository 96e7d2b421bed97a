"""The cells of a table as one array of floats."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.data.labels import clean_text, first_marked, looks_like_number, number_hint, show
from gllvm_py.exceptions import InputError

_CHUNK_CELLS = 1 << 20
_MOST_LONG_COLUMNS = 8
_TRUTH = {"true": 1.0, "false": 0.0}


def read_cells(frame: pd.DataFrame, argument: str) -> tuple[np.ndarray, dict[Any, list[Any]]]:
    """Return a fresh Fortran-ordered array with NaN for blanks, and the classes of each ordered categorical column."""
    values = np.empty(frame.shape, order="F")  # the fit reads a species at a time
    classes: dict[Any, list[Any]] = {}
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iufb" for dtype in set(frame.dtypes.tolist())):
        step = max(1, _CHUNK_CELLS // max(1, frame.shape[1]))
        for start in range(0, len(frame), step):
            rows = frame if step >= len(frame) else frame.iloc[start : start + step]
            values[start : start + step] = rows.to_numpy(dtype=float)
        return values, classes
    _refuse_header_rows(frame, argument)
    for position, (name, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
            classes[name] = column.dtype.categories.tolist()
            values[:, position] = np.where(column.isna(), np.nan, column.cat.codes)
        elif column.dtype.kind in "iufb":
            values[:, position] = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            values[:, position] = _parse_column(frame, column, argument)
    return values, classes


def _parse_cell(cell: Any) -> float | None:
    """The number in a cell, NaN if it is blank, and None if it holds anything else."""
    if isinstance(cell, str):
        cell = clean_text(cell).lower()
        if "_" in cell:  # float() would read the plot label 1_2 as twelve
            return None
        cell = _TRUTH.get(cell, cell or np.nan)
    try:
        return float(cell)
    except (TypeError, ValueError):
        return None


def _parse_column(frame: pd.DataFrame, column: pd.Series, argument: str) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    cells = distinct.tolist()
    numbers = [_parse_cell(cell) for cell in cells]
    if None not in numbers:
        return np.array([*numbers, np.nan])[codes]
    name, first = show(column.name), numbers.index(None)
    text = clean_text(str(cells[first]))
    where = f"{show(text)} in row {first_marked(column.index, codes == first)}"
    if any(map(_is_numeric, cells)) or text.lower() in ("-", ".", "?", "na", "n/a"):
        raise InputError(f"{argument} has text in column {name}: {where}. {number_hint(text)}")
    if argument == "y" and _is_long(frame):
        raise InputError(
            f"{argument} seems to be a long table, with a row for each site and species. Pass it as data=, and name "
            "its columns in site=, species= and response=."
        )
    raise InputError(
        f"{argument} has a column of text, {name} ({where}). If it names the rows, use "
        f"{argument}.set_index({name}); if it describes them, remove it with {argument}.drop(columns={name}); "
        "if it holds ordinal classes, make it an ordered pd.Categorical."
    )


def _is_long(frame: pd.DataFrame) -> bool:
    """Whether two columns of repeated text name each row between them."""
    labels = [column for _, column in frame.items() if column.dtype.kind not in "iufb" and not column.is_unique]
    pairs = combinations(labels[:_MOST_LONG_COLUMNS], 2)
    return any(not pd.MultiIndex.from_arrays(pair).has_duplicates for pair in pairs)


def _is_numeric(cell: Any) -> bool:
    return _parse_cell(cell) is not None or (isinstance(cell, str) and looks_like_number(cell.strip()))


def _refuse_header_rows(frame: pd.DataFrame, argument: str) -> None:
    """Refuse a first row of words above numbers: it is part of the header."""
    if len(frame) < 2 or frame.shape[1] < 2 or any(isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes):
        return
    first, last = (
        [cell for cell in row if isinstance(cell, str) and not _is_numeric(cell)]
        for row in frame.iloc[[0, -1]].to_numpy(dtype=object)
    )
    if len(first) - len(last) > max(1, frame.shape[1] / 2):
        raise InputError(
            f"The first row of {argument} holds text such as {show(first[-1])}, so the file seems to have a second "
            "header row or a title. Read it with skiprows=[1] to keep the first line as header, or with header=1 "
            "to keep the second."
        )
