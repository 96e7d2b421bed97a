"""Long tables, with one row for each site and species."""

from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.data.cells import read_cells
from gllvm_py.data.labels import first_marked, label_key, show, suggest
from gllvm_py.data.responses import check_blanks
from gllvm_py.data.tables import as_table
from gllvm_py.data.traps import UNNAMED
from gllvm_py.exceptions import InputError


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
    table = as_table(data, argument="data")
    site, species, response = _roles(table, site=site, species=species, response=response)
    (rows, sites), (columns, names) = _codes(table, site), _codes(table, species)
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
            raise InputError(f"{role}={name!r} is not a column of data.{suggest(name, table.columns)}")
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
