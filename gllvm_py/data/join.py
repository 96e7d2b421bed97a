"""Finding the row of a table that belongs to each site, species or group."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd

from gllvm_py._warnings import warn
from gllvm_py.data.labels import LISTED, is_default, label_keys, listing, near_matches, require_unique, show
from gllvm_py.data.responses import Responses
from gllvm_py.data.traps import UNNAMED
from gllvm_py.exceptions import InputError


@dataclass(frozen=True, eq=False)
class Target:
    """The labels that a table has to follow."""

    labels: pd.Index
    noun: str
    owner: str
    labelled: bool = True
    bare: bool = False  # its owner could not have carried labels
    across: pd.Index | None = None  # its owner's other axis, by which a transposed table is known
    newick_names: bool = False

    def keys(self, labels: pd.Index) -> list[str]:
        keys = label_keys(labels)
        return [key.replace(" ", "_") for key in keys] if self.newick_names else keys

    def share_in(self, labels: pd.Index) -> float:
        """The share of our labels that occur among `labels`."""
        return len(set(self.keys(self.labels)) & set(self.keys(labels))) / len(self.labels)


def sites_of(y: Responses) -> Target:
    return Target(y.sites, "sites", y.argument, y.has_site_labels, y.bare, y.species)


def species_of(y: Responses, newick_names: bool = False) -> Target:
    return Target(y.species, "species", y.argument, y.has_species_labels, y.bare, y.sites, newick_names)


def find_rows(table: pd.DataFrame, target: Target, argument: str, bare: bool) -> np.ndarray | None:
    """The position in `table` of each target label, or None if the rows are in order already.

    `bare` says that the table came as something that cannot carry row labels.
    """
    index = table.index
    if index.equals(target.labels):
        return None
    labelled = not is_default(index)
    if labelled and target.labelled:
        return match_labels(table, target, argument)
    if target.labelled:
        if (names := _text_labels(table, target)) is not None:
            return match_labels(table.set_axis(names), target, argument)
        _refuse_label_column(table, target, argument)
    if len(index) != len(target.labels):
        _refuse_length(table, target, argument)
    if bare or (target.bare and not target.labelled and index.dtype.kind in "iu"):
        return None
    if target.share_in(index) == 1:  # one table was sorted or shuffled, and pandas kept its row numbers
        return match_labels(table, target, argument)
    if target.labelled or not target.bare:
        warn(
            f"Only one of {argument} and {target.owner} labels its {target.noun}, so they are matched by position. "
            "Give both the same labels to have that checked."
        )
    return None


def match_labels(table: pd.DataFrame, target: Target, argument: str) -> np.ndarray:
    """The position in `table` of each target label. Other rows are ignored, even if they repeat."""
    keys, wanted = target.keys(table.index), target.keys(target.labels)
    position = {key: row for row, key in enumerate(keys)}
    rows = np.array([position.get(key, -1) for key in wanted], dtype=np.intp)
    if (rows < 0).any():
        _refuse_absent(table, target, argument, rows)
    if len(position) < len(keys):
        needed = set(wanted)
        require_unique(pd.Index([key for key in keys if key in needed]), argument, "row")
    return rows


def _text_labels(table: pd.DataFrame, target: Target) -> pd.Index | None:
    """The one column that holds every label. Numbers do not count: they could be a covariate."""
    if all(key.isdigit() for key in label_keys(target.labels)):
        return None
    columns = [pd.Index(column) for _, column in table.items() if column.dtype.kind not in "iufb"]
    holders = [column for column in columns if target.share_in(column) == 1]
    return holders[0] if holders and all(holders[0].equals(other) for other in holders) else None


def _refuse_label_column(table: pd.DataFrame, target: Target, argument: str, least_share: float = 0.5) -> None:
    """Refuse a table whose labels were left in a column: its order cannot be trusted."""
    counted = target.labels.dtype.kind in "iuf"
    for position, (name, column) in enumerate(table.items()):
        candidate = column.dtype.kind != "f" and (counted or column.dtype.kind not in "iub" or position == 0)
        if (candidate and target.share_in(pd.Index(column)) > least_share and column.nunique() > 0.9 * len(column)) or (
            position == 0 and is_default(table.index) and UNNAMED.fullmatch(str(name))
        ):
            raise InputError(
                f"{argument} has the labels of its {target.noun} in column {show(name)}, not in its index. "
                f"Pass {argument}.set_index({show(name)}), with drop=False if a formula uses that column."
            )


def _refuse_transposed(table: pd.DataFrame, target: Target, argument: str) -> None:
    if target.labelled and target.share_in(table.columns) > 0.5:
        raise InputError(f"{argument} has its {target.noun} in columns, not in rows. Pass {argument}.T.")
    if target.across is not None and not is_default(table.index):
        shared = set(label_keys(target.across)) & set(label_keys(table.index))
        if len(shared) > len(target.across) / 2 and not is_default(target.across):
            raise InputError(
                f"The row labels of {argument} match the other axis of {target.owner}, so {target.owner} seems to be "
                f"transposed. Sites go in rows and species in columns: pass {target.owner}.T."
            )


def _refuse_length(table: pd.DataFrame, target: Target, argument: str) -> NoReturn:
    _refuse_transposed(table, target, argument)
    swapped = target.across is not None and len(target.across) == len(table)
    raise InputError(
        f"{argument} has {len(table):,} entries for the {len(target.labels):,} {target.noun} of {target.owner}, and "
        "they cannot be joined by label, because one side has none. "
        + (f"Is {target.owner} transposed? Sites go in rows." if swapped else "Label both, or give one entry for each.")
    )


def _refuse_absent(table: pd.DataFrame, target: Target, argument: str, rows: np.ndarray) -> NoReturn:
    absent = target.labels[rows < 0]
    if len(absent) > len(rows) / 2:
        _refuse_transposed(table, target, argument)
    _refuse_label_column(table, target, argument, max(0.5, target.share_in(table.index)))
    spare = table.index.delete(rows[rows >= 0])
    near = [(label, near_matches(label, spare)) for label in absent[:LISTED]]
    pairs = [f"{matches[0]!r} for {show(label)}" for label, matches in near if matches]
    hint = f" Near matches in {argument}: {', '.join(pairs)}." if pairs else ""
    if not pairs and len(spare):
        hint = f" Its unmatched labels are {listing(spare)}."
    raise InputError(
        f"{argument} lacks {len(absent):,} of the {len(rows):,} {target.noun} of {target.owner}: {listing(absent)}."
        f"{hint} Make the labels agree, or leave those {target.noun} out."
    )
