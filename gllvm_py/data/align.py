"""Tables, vectors and matrices put in the order of the responses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.data.cells import read_cells
from gllvm_py.data.join import Target, find_rows, sites_of, species_of
from gllvm_py.data.labels import clean_labels, first_marked, is_default, show
from gllvm_py.data.responses import Responses
from gllvm_py.data.tables import as_table, is_bare, to_frame
from gllvm_py.exceptions import InputError


def align_sites(table: Any, responses: Responses, *, argument: str) -> pd.DataFrame:
    """Return `table`, cleaned as by `as_table`, with one row for each site of the responses, in their order."""
    return _align(table, sites_of(responses), argument)


def align_species(table: Any, responses: Responses, *, argument: str, newick_names: bool = False) -> pd.DataFrame:
    """Return `table` with one row for each species. With `newick_names`, spaces and underscores match."""
    return _align(table, species_of(responses, newick_names), argument)


def align_labels(table: Any, labels: pd.Index, *, argument: str) -> pd.DataFrame:
    """Return `table` with one row for each of `labels`, such as the levels of a grouping."""
    return _align(table, _levels(labels), argument)


def align_square(matrix: Any, labels: pd.Index, *, argument: str) -> np.ndarray:
    """Return a finite matrix with both its rows and its columns in the order of `labels`."""
    return square_cells(matrix, _levels(labels), argument)


def square_cells(matrix: Any, target: Target, argument: str) -> np.ndarray:
    frame = to_frame(matrix, argument, column_prefix="x")
    if frame.shape[0] != frame.shape[1]:
        raise InputError(
            f"{argument} must be square, but it is {frame.shape[0]} by {frame.shape[1]}. "
            "If its first column holds the labels, read the file with index_col=0."
        )
    if is_default(frame.index) and not isinstance(matrix, np.ndarray | list) and not is_default(frame.columns):
        frame, matrix = (frame.set_axis(frame.columns),) * 2
    elif is_default(frame.columns):
        frame = frame.set_axis(frame.index, axis=1)
    return _finite(_both_ways(frame, target, target, argument, is_bare(matrix)), argument)


def align_cells(value: Any, responses: Responses, *, argument: str, vector: str = "sites") -> np.ndarray:
    """Return finite numbers as a two-dimensional array that broadcasts to sites by species.

    Parameters
    ----------
    value : number, vector, mapping or table
        A single column has one number per site, and a single row one per species.
    responses : Responses
    argument : str
    vector : {"sites", "species"}
        What a vector runs over, unless its labels are those of the other axis.
    """
    sites, species = sites_of(responses), species_of(responses)
    if isinstance(value, Mapping):
        value = pd.Series(value)
    if np.isscalar(value) or getattr(value, "shape", None) == ():
        return _finite(pd.DataFrame([[np.asarray(value).item()]], ["all"], ["all"]), argument)
    frame, bare = to_frame(value, argument, column_prefix="x"), is_bare(value)
    if np.ndim(value) == 1:
        usual, other = (sites, species) if vector == "sites" else (species, sites)
        crosswise = not bare and other.labelled and usual.share_in(frame.index) < 1 == other.share_in(frame.index)
        target = other if crosswise else usual
        column = _finite(_in_order(frame, target, argument, bare), argument)
        return column if target is sites else column.T
    if frame.shape[1] == 1:
        return _finite(_in_order(frame, sites, argument, bare), argument)
    if len(frame) == 1:
        return _finite(_in_order(frame.T, species, argument, bare), argument).T
    return _finite(_both_ways(frame, sites, species, argument, bare), argument)


def per_species(value: Any, responses: Responses, *, argument: str) -> list[Any]:
    """Return one item for each species from a list, mapping or Series. A single item serves all."""
    if isinstance(value, Mapping):
        value = pd.Series(value, dtype=object)
    if isinstance(value, str) or not hasattr(value, "__len__"):
        return [value] * len(responses.species)
    if getattr(value, "ndim", 1) != 1:
        raise InputError(f"{argument} must be a list, mapping or Series with one entry for each species.")
    series = value if isinstance(value, pd.Series) else pd.Series(list(value), dtype=object)
    items = _in_order(series.to_frame(argument), species_of(responses), argument, is_bare(value))[argument]
    if items.hasnans:
        raise InputError(f"{argument} is missing for species {first_marked(items.index, items.isna())}.")
    return items.tolist()


def _levels(labels: pd.Index) -> Target:
    return Target(labels, "levels", "the grouping")


def _align(table: Any, target: Target, argument: str) -> pd.DataFrame:
    frame = as_table(table, argument=argument)
    return _take(frame, find_rows(frame, target, argument, is_bare(table)), target)


def _in_order(frame: pd.DataFrame, target: Target, argument: str, bare: bool) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    frame.index = pd.RangeIndex(len(frame)) if bare else clean_labels(frame.index)
    return _take(frame, find_rows(frame, target, argument, bare), target)


def _take(frame: pd.DataFrame, rows: np.ndarray | None, target: Target) -> pd.DataFrame:
    frame = frame if rows is None else frame.take(rows)
    frame.index = target.labels
    return frame


def _both_ways(frame: pd.DataFrame, rows: Target, columns: Target, argument: str, bare: bool) -> pd.DataFrame:
    unnamed = bare and frame.columns[0] == "x1"
    header = pd.DataFrame(index=pd.RangeIndex(frame.shape[1]) if unnamed else clean_labels(frame.columns))
    frame = _in_order(frame, rows, argument, bare)
    order = find_rows(header, columns, argument, unnamed)
    frame = frame if order is None else frame.take(order, axis=1)
    frame.columns = columns.labels
    return frame


def _finite(frame: pd.DataFrame, argument: str) -> np.ndarray:
    values, classes = read_cells(frame, argument)
    if classes:
        raise InputError(f"{argument} must hold numbers, not categories.")
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        place = [show(labels[at]) for labels, at in ((frame.index, row), (frame.columns, column)) if len(labels) > 1]
        raise InputError(
            f"{argument} must be finite, but it is {values[row, column]}{' for ' * bool(place)}{' and '.join(place)}."
        )
    return values
