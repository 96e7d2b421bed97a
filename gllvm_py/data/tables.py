"""Whatever holds a table, as a DataFrame with clean labels and text."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gllvm_py.data.labels import clean_labels, clean_text, label_key, require_unique
from gllvm_py.exceptions import InputError


def as_table(table: Any, *, argument: str) -> pd.DataFrame:
    """Return covariates as a DataFrame, without joining them to anything.

    Parameters
    ----------
    table : DataFrame, Series, mapping, array or polars frame
        It is not changed. The columns of an array are named x1, x2 and so on.
    argument : str
        What the user calls the table, for messages.

    Returns
    -------
    DataFrame
        Column names are text, labels and text cells have lost their padding, and blank text is missing.
    """
    frame = to_frame(table, argument, column_prefix="x").copy(deep=False)
    frame.index = clean_labels(frame.index)
    given = frame.columns.tolist()
    names = [label_key(name) for name in given]
    if names != given:
        frame.columns = pd.Index(names)
    require_unique(frame.columns, argument, "column")
    require_header(frame, argument)
    for name, dtype in zip(names, frame.dtypes.tolist(), strict=True):
        if dtype.kind not in "iufbMm" and (cleaned := _clean_column(frame[name])) is not None:
            frame[name] = cleaned
    return frame


def complete_rows(*tables: pd.DataFrame) -> np.ndarray | None:
    """For missing="drop": the sites that have a value in every column of these tables; None for all."""
    complete = ~np.any([table.isna().any(axis=1) for table in tables], axis=0)
    if not complete.any():
        raise InputError("Every site lacks some covariate that the model uses, so missing='drop' leaves none.")
    return None if complete.all() else complete


def to_frame(table: Any, argument: str, column_prefix: str) -> pd.DataFrame:
    """Wrap `table` in a DataFrame, which may share its memory."""
    if isinstance(table, pd.DataFrame):
        if isinstance(table.columns, pd.MultiIndex):
            raise InputError(f"{argument} has several header rows. Keep one, as in {argument}.droplevel(0, axis=1).")
        return table
    if isinstance(table, pd.Series):
        return table.to_frame(f"{column_prefix}1" if table.name is None else table.name)
    if isinstance(table, str | os.PathLike):
        raise InputError(f"{argument} must be a table, not a file name. Read it with pd.read_csv(path, index_col=0).")
    if hasattr(table, "get_columns"):
        return pd.DataFrame({column.name: _from_polars(column) for column in table.get_columns()})
    if hasattr(table, "to_pandas") and getattr(table, "ndim", 2) == 2 and not hasattr(table, "to_list"):
        return to_frame(table.to_pandas(), argument, column_prefix)
    try:
        return pd.DataFrame(dict(table)) if isinstance(table, Mapping) else _from_array(table, column_prefix)
    except ValueError as error:
        raise InputError(f"{argument} must be a table with rows of equal length: {error}") from None


def is_bare(table: Any) -> bool:
    """Whether `table` is of a kind that cannot carry row labels, such as an array or a polars frame."""
    return not isinstance(table, pd.DataFrame | pd.Series) and not hasattr(table, "coords")


def _from_array(table: Any, column_prefix: str) -> pd.DataFrame:
    if isinstance(table, list | tuple):
        table = np.array(table, dtype=object) if np.asarray(table).dtype.kind == "U" else table
    array = table.toarray() if sparse.issparse(table) else np.asanyarray(table)
    if array.ndim not in (1, 2):
        raise ValueError(f"this {type(table).__name__} has {array.ndim} dimensions, not 2.")
    frame = pd.DataFrame(array, copy=False)
    if array.dtype.names is None:
        frame.columns = numbered(column_prefix, frame.shape[1])
    return frame


def numbered(prefix: str, count: int) -> pd.Index:
    return pd.Index([f"{prefix}{number + 1}" for number in range(count)])


def _from_polars(column: Any) -> Any:
    """Convert by hand, because polars' own to_pandas needs pyarrow."""
    if type(column.dtype).__name__ == "Enum":
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)
    return column.to_numpy()


def require_header(frame: pd.DataFrame, argument: str) -> None:
    """Refuse a file whose header was misread: a title taken for it, or the wrong separator."""
    if frame.shape[1] > 2 and all(str(name).startswith("Unnamed: ") for name in frame.columns[1:].tolist()):
        raise InputError(f"{argument} has no column names, so its file seems to start with a title. Use skiprows=.")
    if frame.shape[1] <= 1:
        header = str(frame.columns[0] if frame.shape[1] else frame.index.name)
        for separator in ";\t,":
            if header.count(separator) > (separator == ","):
                raise InputError(
                    f"{argument} was not split into columns: its header is {header[:40]!r}. "
                    f"Read the file with sep={separator!r}."
                )


def _clean_column(column: pd.Series) -> pd.Series | None:
    """A column of text, objects or categories without padding and blanks; None if it is clean already."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.dtype.categories.tolist()
        cleaned = [_clean_cell(level) for level in levels]
        if cleaned == levels:
            return None
        kept = pd.Index([level for level in dict.fromkeys(cleaned) if level is not None])
        codes = np.append(kept.get_indexer(pd.Index(cleaned)), -1)[column.cat.codes]
        return pd.Series(pd.Categorical.from_codes(codes, kept, column.dtype.ordered), column.index)
    cells = column.tolist()
    changes = {cell: new for cell in _texts(cells) if (new := _clean_cell(cell)) != cell}
    if not changes:
        return None
    return pd.Series([changes.get(cell, cell) if isinstance(cell, str) else cell for cell in cells], column.index)


def _texts(cells: list[Any]) -> set[str]:
    return {cell for cell in cells if isinstance(cell, str)}


def _clean_cell(cell: Any) -> Any:
    return (clean_text(cell) or None) if isinstance(cell, str) else cell
