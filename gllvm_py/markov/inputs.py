"""Checks on what users pass to the network functions."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py._warnings import warn
from gllvm_py.data import Responses, read_responses, suggest
from gllvm_py.data.labels import clean_labels, is_default, label_key, label_keys, listing, show
from gllvm_py.exceptions import InputError

Seed = int | np.random.Generator | None


def read_presences(y: Any, argument: str = "y", blanks: str | None = None) -> Responses:
    """A table of zeros and ones, and perhaps NaNs."""
    responses = read_responses(y, argument=argument, blanks=blanks)
    values = responses.values
    other = (values != 0) & (values != 1) & ~np.isnan(values)
    responses.refuse(
        other, "values other than 0 and 1", f"This model is for presence and absence: pass {argument} > 0."
    )
    return responses


def varying_species(responses: Responses) -> tuple[Responses, pd.Series]:
    """The species of a complete 0/1 table that vary, and the constant value of each of the others."""
    hint = "Drop those sites with y.dropna(), or pass blanks='zero' if a blank means absent."
    responses.refuse(np.isnan(responses.values), "missing values", hint)
    constant = np.ptp(responses.values, axis=0) == 0
    set_aside = pd.Series(responses.values[0, constant].astype(int), responses.species[constant], name="state")
    if (~constant).sum() < 2:
        raise InputError(
            f"y needs at least two species that are present at some sites and absent from others, but has "
            f"{(~constant).sum()} among {len(constant)} species at {len(responses.sites)} sites."
        )
    if constant.any():
        warn(describe_set_aside(set_aside))
    return responses.take(species=~constant), set_aside


def describe_set_aside(set_aside: pd.Series) -> str:
    groups = {"never": set_aside.index[set_aside == 0], "always": set_aside.index[set_aside == 1]}
    named = "; ".join(f"{word} present: {listing(names)}" for word, names in groups.items() if len(names))
    return f"Species that do not vary say nothing about interactions and are set aside ({named})."


def locate(labels: pd.Index, species: pd.Index, argument: str) -> np.ndarray:
    """The position of each label among `species`."""
    place = {key: position for position, key in enumerate(label_keys(species))}
    for label in labels:
        if label_key(label) not in place:
            raise InputError(
                f"{argument} names {show(label)}, which is not among the species.{suggest(label, species)}"
            )
    return np.array([place[key] for key in label_keys(labels)], dtype=int)


def pair_table(value: Any, species: pd.Index, default: float, argument: str) -> np.ndarray:
    """A symmetric table from a number, a square table or a mapping from pairs. Pairs not given get `default`."""
    table = np.full((len(species), len(species)), np.nan)
    try:
        if isinstance(value, Real):
            table[:] = value
        elif isinstance(value, Mapping | pd.Series):
            for pair, number in value.items():
                if not isinstance(pair, tuple) or len(pair) != 2 or pair[0] == pair[1]:
                    raise InputError(f"The keys of {argument} must be pairs of different species, not {pair!r}.")
                table[tuple(locate(pd.Index(pair), species, argument))] = number
        elif isinstance(value, pd.DataFrame) and (axes := [axis for axis in value.axes if not is_default(axis)]):
            # A square table that labels only one axis has the same species on the other.
            axes = axes if value.shape[0] == value.shape[1] else value.axes
            rows, columns = (locate(clean_labels(labels), species, argument) for labels in (axes[0], axes[-1]))
            table[np.ix_(rows, columns)] = value.to_numpy(float, na_value=np.nan)
        elif np.shape(value) == table.shape:
            table[:] = value
        else:
            raise InputError(
                f"{argument} must be a number, a {len(species)} by {len(species)} table, "
                "or a mapping such as {('oak', 'ivy'): -1}."
            )
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument} must hold numbers: {error}") from None
    table = np.where(np.isnan(table), table.T, table)
    table[np.isnan(table) | np.eye(len(species), dtype=bool)] = default
    if len(clashes := np.argwhere(~np.isclose(table, table.T))):
        row, column = clashes[0]
        raise InputError(
            f"{argument} must be symmetric, but has both {table[row, column]:g} and {table[column, row]:g} for "
            f"{show(species[row])} and {show(species[column])}. Give each pair one value; NaN takes the other's."
        )
    return table
