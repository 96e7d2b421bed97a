"""The sites by species table of responses."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gllvm_py.data.cells import read_cells
from gllvm_py.data.labels import clean_labels, is_default, require_unique, show, suggest
from gllvm_py.data.tables import is_bare, numbered, require_header, to_frame
from gllvm_py.data.traps import refuse_blank_zeros, refuse_strays
from gllvm_py.exceptions import InputError


@dataclass(frozen=True, eq=False)
class Responses:
    """Responses as floats, with their labels.

    Attributes
    ----------
    values : ndarray
        Sites by species, Fortran-ordered, NaN where missing. It shares no memory with the caller's table.
    sites, species : Index
    has_site_labels, has_species_labels : bool
        False where the labels only count positions.
    classes : dict
        For each ordered categorical species, the labels of its codes 0, 1, ...
    argument : str
        What the user calls the table.
    bare : bool
        Whether it came as something that cannot carry site labels, such as an array.
    """

    values: np.ndarray
    sites: pd.Index
    species: pd.Index
    has_site_labels: bool
    has_species_labels: bool
    classes: dict[Any, list[Any]] = field(default_factory=dict)
    argument: str = "y"
    bare: bool = False

    def take(self, sites: Any = None, species: Any = None) -> "Responses":
        """Return the sites and species chosen by boolean masks or positions; None keeps all."""
        if sites is None and species is None:
            return self
        rows, columns = (
            np.arange(size)[slice(None) if chosen is None else chosen]
            for chosen, size in zip((sites, species), self.values.shape, strict=True)
        )
        kept = self.species[columns]
        return replace(
            self,
            values=self.values.T[np.ix_(columns, rows)].T,
            sites=self.sites if sites is None else self.sites[rows],
            species=kept,
            classes={name: labels for name, labels in self.classes.items() if name in kept},
        )

    def refuse(self, bad_mask: np.ndarray, problem: str, hint: str = "") -> None:
        """Raise an InputError if any cell is marked: "y has <problem>: <value> for species ... <hint>"."""
        if not bad_mask.any():
            return
        bad = np.broadcast_to(bad_mask, self.values.shape)
        row, column = divmod(int(np.argmax(bad)), bad.shape[1])
        count = np.count_nonzero(bad)
        raise InputError(
            f"{self.argument} has {problem}: {show(self.values[row, column])} for species {show(self.species[column])} "
            f"at site {show(self.sites[row])} ({count:,} such cell{'s' * int(count > 1)}). {hint}".rstrip()
        )


def read_responses(y: Any, *, argument: str = "y", blanks: str | None = None) -> Responses:
    """Check a sites by species table and convert it to floats.

    Parameters
    ----------
    y : DataFrame, array, scipy.sparse matrix or polars frame
    argument : str
        What the user calls the table, for messages.
    blanks : {None, "missing", "zero"}
        What an empty cell means. None takes it as missing, but refuses a table whose blanks look like zeros.

    Returns
    -------
    Responses
    """
    check_blanks(blanks)
    responses = _from_sparse(y, argument) if sparse.issparse(y) and y.ndim == 2 else _from_table(y, argument)
    values = responses.values
    if values.size == 0:
        raise InputError(f"{argument} is empty: it has {len(values)} sites and {values.shape[1]} species.")
    if not np.isfinite(values.min() + values.max()):
        responses.refuse(np.isinf(values), "infinite values", "Correct them, or set them to NaN if they are unknown.")
        _settle_blanks(responses, blanks)
    return responses


def check_blanks(blanks: str | None) -> None:
    if blanks not in (None, "missing", "zero"):
        raise InputError(f"blanks must be 'zero' or 'missing', not {blanks!r}.{suggest(blanks, ['zero', 'missing'])}")


def _from_sparse(y: Any, argument: str) -> Responses:
    values = y.astype(float, copy=False).toarray(order="F")
    return Responses(values, pd.RangeIndex(len(values)), numbered("sp", y.shape[1]), False, False, {}, argument, True)


def _from_table(y: Any, argument: str) -> Responses:
    frame = to_frame(y, argument, column_prefix="sp")
    require_header(frame, argument)
    sites, species = clean_labels(frame.index), clean_labels(frame.columns)
    require_unique(species, argument, "column")
    if sites is not frame.index or species is not frame.columns:
        frame = frame.copy(deep=False)
        frame.index, frame.columns = sites, species
    values, classes = read_cells(frame, argument)
    require_unique(sites, argument, "row")
    bare = is_bare(y)
    named = not (is_default(species) or (bare and species.equals(numbered("sp", len(species)))))
    if named and values.size:
        refuse_strays(values, sites, species, argument)
    return Responses(values, sites, species, not is_default(sites), named, classes, argument, bare)


def _settle_blanks(responses: Responses, blanks: str | None) -> None:
    blank = np.isnan(responses.values)
    if blanks == "zero":
        np.copyto(responses.values, 0.0, where=blank)
    elif blank.all():
        raise InputError(f"{responses.argument} has no observed values: every cell is blank.")
    elif blanks is None:
        refuse_blank_zeros(responses.values, blank, responses.species, responses.argument)
