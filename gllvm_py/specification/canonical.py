"""The same model with sites and species in an order that the data fix.

Where the likelihood has many maxima, rounding decides which one a start reaches. Searching in this order makes every
sum the same to the last bit, however the user's tables were sorted.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gllvm_py._fit.layout import Side
from gllvm_py._linalg.slicing import take_columns, take_rows
from gllvm_py._warnings import withholding_warnings
from gllvm_py.specification.assemble import assemble_tables
from gllvm_py.specification.model import Model
from gllvm_py.specification.tables import Tables

LARGEST_TABLE = 1_000_000  # cells: a second copy of more is not worth its memory, and so much data leaves few maxima


@dataclass(frozen=True)
class Canonical:
    """`sites` lists the user's sites in the twin's order. The user's x is the twin's at `places`."""

    model: Model
    sites: np.ndarray | slice
    places: np.ndarray | slice


def canonical(model: Model) -> Canonical:
    """The model itself where only one start is made."""
    options, tables, problem = model.options, model.tables, model.problem
    if options.n_init == 1 or not problem.shape.axes or problem.y.size > LARGEST_TABLE:
        return Canonical(model, slice(None), slice(None))
    sites, species = _order(tables)
    # Series within groups follow the rows, and coordinates may be matched by position.
    if options.corWithin or options.corWithinLV or any(each is not None for each in tables.coordinates.values()):
        sites = np.arange(len(sites))
    with withholding_warnings():  # the model itself has given them
        twin = assemble_tables(options, _reordered(tables, sites, species), model.penalty)
    second = np.flatnonzero(np.arange(len(model.labels)) >= len(species))
    hurdles = np.argsort(np.argsort(species)[model.community.species_of_column[second]])
    places = np.arange(len(problem.start))
    for ours, theirs, rows in zip(
        problem.sides, twin.problem.sides, (sites, np.r_[species, second[hurdles]]), strict=True
    ):
        for own, other in zip(_by_row(ours), _by_row(theirs), strict=True):
            places[own[rows]] = other
    return Canonical(twin, sites, places)


def _by_row(side: Side) -> list[np.ndarray]:
    return [side.local_index, *side.tied_index, *(part.index[part.level] for part in side.components)]


def _order(tables: Tables) -> tuple[np.ndarray, np.ndarray]:
    """By content, with labels to break ties."""
    responses = tables.responses
    y = np.ascontiguousarray(np.nan_to_num(responses.values, nan=-1.0))

    def sums(rows: np.ndarray) -> np.ndarray:
        return (np.ascontiguousarray(rows) * np.sqrt(1.0 + np.arange(rows.shape[1]))).sum(axis=1)

    def ranked(labels: Any, *keys: np.ndarray) -> np.ndarray:
        return np.lexsort([np.array(labels.tolist(), str), *keys])

    species = ranked(responses.species, sums(np.sort(y.T * sums(np.sort(y)))), sums(np.sort(y.T)))
    return ranked(responses.sites, sums(y[:, species])), species


def _reordered(tables: Tables, sites: np.ndarray, species: np.ndarray) -> Tables:
    def cells(values: Any) -> Any:
        return values if values is None else take_columns(take_rows(values, sites), species)

    def rows(table: Any, order: np.ndarray) -> Any:
        return table if table is None else table.take(order)

    return replace(
        tables,
        responses=tables.responses.take(sites, species),
        X=rows(tables.X, sites),
        studyDesign=rows(tables.studyDesign, sites),
        TR=rows(tables.TR, species),
        offset=cells(tables.offset),
        trials=cells(tables.trials),
        kinds=[tables.kinds[k] for k in species],
        dispersion_groups=tables.dispersion_groups and [tables.dispersion_groups[k] for k in species],
        phylogeny=tables.phylogeny and tables.phylogeny.take(species),
    )
