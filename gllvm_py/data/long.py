"""Long tables, with one row for each site and species."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.data.align import align_labels
from gllvm_py.data.cells import read_cells
from gllvm_py.data.labels import SPELL_ALIKE, first_marked, label_key, listing, show, spelt_alike, suggest
from gllvm_py.data.responses import check_blanks
from gllvm_py.data.tables import as_table
from gllvm_py.data.traps import UNNAMED
from gllvm_py.exceptions import InputError


def wide_tables(
    y: Any,
    X: Any,
    data: Any,
    roles: dict[str, Any],
    blanks: str | None,
    variables: Callable[[list[str]], Sequence[str]],
    **others: Any,
) -> tuple[Any, Any, pd.DataFrame | None]:
    """The responses, site variables and traits, from `y` and `X` or else from the long table `data`.

    `roles` names its site, species and response columns. Of its others, those are taken that `variables` lists, given
    the columns that "." stands for, unless `X` or one of the `others` has them.
    """
    if (y is None) == (data is None):
        raise InputError(
            "Give the responses either as y (sites by species) or as a long table in data, one of the two."
        )
    if data is None:
        if any(roles.values()):
            raise InputError("site, species and response name columns of a long table, which goes in as data=.")
        return y, X, None
    y, by_site, by_species = from_long(data, **roles, blanks=blanks)
    named = variables([])
    if X is None and len(variables(by_site.columns.tolist())) > len(named):  # "." may come with "- name"
        named = [*named, *by_site.columns]
    tables = [as_table(table, argument=name) for name, table in ({"X": X} | others).items() if table is not None]
    named = [name for name in named if not any(name in table for table in tables)]
    of_sites, of_species = ([name for name in table if name in named] for table in (by_site, by_species))
    if unplaced := [name for name in named if name not in (*of_sites, *of_species, *roles.values())]:
        _refuse_varying(as_table(data, argument="data"), unplaced, label_key(roles["site"]))
    if of_sites:
        X = by_site[of_sites] if X is None else by_site[of_sites].join(align_labels(X, y.index, argument="X"))
    return y, X, by_species[of_species] if of_species else None


def _refuse_varying(table: pd.DataFrame, names: list[str], site: str) -> None:
    for name in filter(table.columns.__contains__, names):
        for label, values in table.groupby(site, observed=True, sort=False)[name]:
            if len(distinct := values.unique().tolist()) > 1:
                raise InputError(
                    f"Column {name!r} of data has the values {listing(distinct)} at site {show(label)}. A variable "
                    "needs one value at each site, or one for each species: correct or fill in those rows."
                )


def _refuse_split_labels(
    table: pd.DataFrame, name: str, labels: pd.Index, codes: np.ndarray, partners: np.ndarray
) -> None:
    """Two spellings that share no partner would each get zeros where the other has its records."""
    for pair in () if isinstance(table[name].dtype, pd.CategoricalDtype) else spelt_alike(labels):
        if not np.intersect1d(*(partners[codes == labels.get_loc(label)] for label in pair)).size:
            raise InputError(f"Column {name!r} of data has both {pair[0]!r} and {pair[1]!r}. {SPELL_ALIKE}")


def from_long(
    data: Any, *, site: str, species: str, response: str, blanks: str | None = None
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Spread a long table into responses, site variables and species variables.

    Parameters
    ----------
    data : DataFrame or polars frame
    site, species, response : str
        The columns that hold each.
    blanks : {None, "missing", "zero"}
        What a pair without a row means. It must be given if there are any. A row whose response is
        empty stays NaN here; `read_responses` settles those.

    Returns
    -------
    y, site_table, species_table : DataFrame
        Sites and species are sorted, so the order of the rows does not matter. The two tables hold the other
        columns that are constant within each site, or else within each species.
    """
    check_blanks(blanks)
    table = as_table(data, argument="data").dropna(how="all")
    site, species, response = _roles(table, site=site, species=species, response=response)
    (rows, sites), (columns, names) = _codes(table, site), _codes(table, species)
    _refuse_split_labels(table, site, sites, rows, columns)
    _refuse_split_labels(table, species, names, columns, rows)
    cells = rows * len(names) + columns
    if (repeated := pd.Index(cells).duplicated()).any():
        first = np.argmax(repeated)
        raise InputError(
            f"data has more than one row for species {show(names[columns[first]])} at site {show(sites[rows[first]])}."
            " Add the repeats up, or name a site column that tells the samples apart."
        )
    if blanks is None and (absent := len(sites) * len(names) - len(table)):
        raise InputError(
            f"data has no row for {absent:,} of the {len(sites) * len(names):,} pairs of site and species. Pass "
            "blanks='zero' if those species were absent, or blanks='missing' if they were not looked for."
        )
    observed, classes = read_cells(table[[response]], "data")
    values = np.full((len(sites), len(names)), 0.0 if blanks == "zero" else np.nan)
    values[rows, columns] = observed[:, 0]
    y = pd.DataFrame(values, sites, names, copy=False)
    if classes:
        order = pd.Index(classes[response])
        codes = np.nan_to_num(values, nan=-1).astype(int)
        ordinal = [pd.Categorical.from_codes(column, order, ordered=True) for column in codes.T]
        y = pd.DataFrame(dict(enumerate(ordinal)), sites).set_axis(names, axis=1)
    others = table[
        [name for name in table if name not in (site, species, response) and not UNNAMED.fullmatch(str(name))]
    ]
    site_table = _constant_within(others, rows, sites)
    return y, site_table, _constant_within(others.drop(columns=site_table.columns), columns, names)


def _roles(table: pd.DataFrame, **roles: Any) -> list[str]:
    for role, name in roles.items():
        if name is None:
            raise InputError(f"With data=, name its {role} column: {role}='...'.")
        if label_key(name) not in table.columns:
            hint = suggest(name, table.columns) or f" Its columns are {listing(table.columns)}."
            raise InputError(f"{role}={name!r} is not a column of data.{hint}")
    names = [label_key(name) for name in roles.values()]
    if len(set(names)) < len(names):
        raise InputError("site, species and response must be three different columns of data.")
    return names


def _codes(table: pd.DataFrame, name: str) -> tuple[np.ndarray, pd.Index]:
    column = table[name]
    if column.hasnans:
        raise InputError(f"Column {name!r} of data is empty in row {first_marked(table.index, column.isna())}.")
    codes, labels = pd.factorize(column.map(label_key) if column.dtype == object else column, sort=True)
    return codes, pd.Index(labels.tolist(), name=name)


def _constant_within(table: pd.DataFrame, codes: np.ndarray, labels: pd.Index) -> pd.DataFrame:
    first = np.unique(codes, return_index=True)[1]
    levels = {name: pd.factorize(column)[0] for name, column in table.items()}
    constant = [name for name, level in levels.items() if np.array_equal(level[first][codes], level)]
    return table[constant].take(first).set_axis(labels)
