"""Response tables that are numeric throughout, and yet do not mean what they say."""

import re

import numpy as np
import pandas as pd

from gllvm_py._warnings import warn
from gllvm_py.data.labels import listing, show
from gllvm_py.exceptions import InputError

UNNAMED = re.compile(r"Unnamed: \d+|")
_IDENTIFIER = re.compile(
    r"(site|plot|sample|station|transect|quadrat|relev[eé]|row|trap|replicate)[ ._]?(id|no|nr|number|code|name)?"
    r"|id|index|level_0|year|date|.*[ ._]id|(?-i:.*[a-z]ID)",
    re.IGNORECASE,
)
_TAXA = re.compile(r"species|taxon|taxa|#?otu([ _]?id)?|asv", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |row |column )?(totals?|sum)|all", re.IGNORECASE)
_SHORTEST_RUN = 8  # fewer counts than this can run 1, 2, 3, ... by chance


def refuse_strays(values: np.ndarray, sites: pd.Index, species: pd.Index, argument: str) -> None:
    """Refuse a transposed table, and identifiers or totals among the species."""
    if isinstance(sites.name, str) and _TAXA.fullmatch(sites.name):
        raise InputError(
            f"The rows of {argument} are headed {sites.name!r}, so it seems to be transposed. "
            f"Sites go in rows and species in columns: pass {argument}.T."
        )
    names = [str(name) for name in species.tolist()]
    counting = _counting_columns(values)
    for position, name in enumerate(names):
        if UNNAMED.fullmatch(name) and np.isnan(values[:, position]).all():
            raise InputError(
                f"Column {name!r} of {argument} is empty, as from a separator at the end of each line. "
                f"Remove it with {argument}.dropna(how='all', axis=1)."
            )
        if UNNAMED.fullmatch(name) or position in counting or _is_identifier(name, values[:, position]):
            raise InputError(
                f"Column {name!r} of {argument} seems not to be a species. If it names the sites, use "
                f"{argument}.set_index({name!r}) or read the file with index_col; otherwise remove it with "
                f"{argument}.drop(columns={name!r}). If it is a species, rename it."
            )
    for cells, labels, axis in ((values, sites, "index"), (values.T, species, "columns")):
        if len(labels) > 2 and _TOTAL.fullmatch(str(labels[-1])) and _ends_in_total(cells):
            raise InputError(
                f"{show(labels[-1])} in {argument} is the sum of the rest. "
                f"Remove it with {argument}.drop({axis}={show(labels[-1])})."
            )
    _warn_of_renamed_repeats(names, argument)


def _counting_columns(values: np.ndarray) -> list[int]:
    if len(values) < _SHORTEST_RUN:
        return []
    candidates = np.flatnonzero(values[-1] - values[0] == len(values) - 1)
    return [int(position) for position in candidates if (np.diff(values[:, position]) == 1).all()]


def _is_identifier(name: str, column: np.ndarray) -> bool:
    return bool(_IDENTIFIER.fullmatch(name)) and (column.min() > 0 or len(np.unique(column)) == len(column))


def _ends_in_total(cells: np.ndarray) -> bool:
    return np.allclose(np.nansum(cells[:-1], axis=0), cells[-1], rtol=1e-3)


def _warn_of_renamed_repeats(names: list[str], argument: str) -> None:
    known = set(names)
    repeats = [name for name in names if name.endswith(".1") and name[:-2] in known]
    if repeats:
        warn(
            f"{argument} has columns {listing(repeats)}, which is how pandas renames a header that occurs twice. "
            "They are kept as separate species; add the columns up if they are one."
        )


def refuse_blank_zeros(values: np.ndarray, blank: np.ndarray, species: pd.Index, argument: str) -> None:
    """Refuse species with gaps and no zeros, unless species that do have zeros have about as many gaps."""
    lowest = np.fmin.reduce(values, axis=0)
    if (lowest < 0).any():
        return
    gaps = blank.sum(axis=0)
    suspects = (lowest > 0) & (gaps > 2 * gaps[lowest == 0].max(initial=0))
    if suspects.any():
        raise InputError(
            f"{argument} has blanks but no zeros for species {listing(species[suspects])}, so a blank may mean "
            "absent. Pass blanks='zero' if it does, or blanks='missing' if those cells were not observed."
        )
