"""A tree from a table of taxonomic ranks."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.data.labels import is_default, label_keys, require_unique, suggest
from gllvm_py.data.newick import write_newick
from gllvm_py.data.tables import as_table
from gllvm_py.data.trees import grafen_lengths
from gllvm_py.exceptions import InputError

_RANKS = [
    prefix + rank
    for rank in ("domain", "kingdom", "phylum", "division", "class", "order", "family", "tribe", "genus")
    for prefix in ("super", "", "sub", "infra")
]


def taxonomy_tree(table: Any, ranks: Sequence[str] | None = None) -> str:
    """Build a tree from a taxonomy, with Grafen's branch lengths.

    Parameters
    ----------
    table : DataFrame
        One row for each species, named in the index or in a column "species". A blank rank is skipped.
    ranks : list of str, optional
        Columns from the highest rank to the lowest. By default, those named after a rank, such as ``Family`` or
        ``TAXON_ORDER``, in the usual order.

    Returns
    -------
    str
        The tree in Newick format, for ``colMat``.

    Examples
    --------
    >>> import pandas as pd
    >>> taxonomy_tree(pd.DataFrame({"genus": ["Poa", "Poa", "Carex"]}, index=["annua", "alpina", "nigra"]))
    '((annua:0.5,alpina:0.5):0.5,nigra:1.0);'
    """
    frame = as_table(table, argument="table")
    lineages = frame[_rank_columns(frame, ranks)].to_numpy(dtype=object)
    paths = [
        list(accumulate((f"{rank} {name}",) for rank, name in enumerate(row) if pd.notna(name))) for row in lineages
    ]
    sizes = Counter(taxon for path in paths for taxon in path)
    parent: list[int] = []
    nodes: dict[tuple[str, ...], int] = {}
    above_tip = []
    for path in paths:
        node, size = -1, len(paths)
        for taxon in path:
            if 1 < sizes[taxon] < size:  # any other taxon would be a node with one child
                if taxon not in nodes:
                    nodes[taxon] = len(parent)
                    parent.append(node)
                node, size = nodes[taxon], sizes[taxon]
        above_tip.append(node)
    tips = dict(enumerate(_species_names(frame), start=len(parent)))
    length = grafen_lengths(np.array(parent + above_tip), np.array(list(tips)))
    return write_newick(parent + above_tip, length, tips)


def _rank_columns(frame: pd.DataFrame, ranks: Sequence[str] | None) -> list[str]:
    if ranks is None:
        words = {name: re.split(r"[\W_]+", name.lower()) for name in frame.columns}
        ranks = list(dict.fromkeys(name for rank in _RANKS for name in frame.columns if rank in words[name]))
    names = [ranks] if isinstance(ranks, str) else list(ranks)
    if not names:
        raise InputError("No column of table is named after a rank. List them, highest first, in ranks=.")
    for name in names:
        if name not in frame.columns:
            raise InputError(f"ranks names {name!r}, which is not a column of table.{suggest(name, frame.columns)}")
    return names


def _species_names(frame: pd.DataFrame) -> list[str]:
    named = [name for name in frame.columns if name.lower() == "species"]
    names = pd.Index(frame[named[0]]) if named and is_default(frame.index) else frame.index
    if is_default(names) or len(names) < 2:
        raise InputError("table must name two or more species, in its index or in a column 'species'.")
    require_unique(names, "table", "row")
    return label_keys(names)
