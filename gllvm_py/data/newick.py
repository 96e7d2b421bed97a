"""Trees as text, to and from flat lists in which parents come before children and the root is -1."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gllvm_py.exceptions import InputError


def read_tree(source: Any, argument: str) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
    """Each node's parent and branch length (NaN if none), and the tips' names, from Newick or a dendropy Tree."""
    tree = _parse(_text(source, argument), argument) if isinstance(source, str | os.PathLike) else source
    nodes = list(tree.preorder_node_iter())[1:]
    position = {node: number for number, node in enumerate(nodes)}
    parent = np.array([position.get(node.parent_node, -1) for node in nodes], dtype=np.intp)
    length = np.array([node.edge.length for node in nodes], dtype=float)
    names = {position[node]: node.taxon.label if node.taxon else node.label for node in nodes if node.is_leaf()}
    return parent, length, {node: name for node, name in names.items() if name}


def write_newick(parent: Sequence[int], length: Sequence[float] | np.ndarray, tips: Mapping[int, str]) -> str:
    children: dict[int, list[str]] = {}
    for node in reversed(range(len(parent))):
        text = _quote(tips[node]) if node in tips else f"({','.join(reversed(children.pop(node)))})"
        children.setdefault(parent[node], []).append(f"{text}:{float(length[node])!r}")
    return f"({','.join(reversed(children[-1]))});"


def _quote(name: str) -> str:
    return name if re.fullmatch(r"[\w.]+", name) else "'" + name.replace("'", "''") + "'"


def _text(source: str | os.PathLike, argument: str) -> str:
    if isinstance(source, str) and source.lstrip().startswith(("(", "[")):
        return source
    try:
        return Path(source).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{argument} is neither a Newick tree nor a UTF-8 file that can be read: {error!s:.200}"
        ) from None


def _parse(text: str, argument: str) -> Any:
    import dendropy

    # dendropy's parser calls itself once for each level of nesting
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + text.count("("))
    try:
        trees = dendropy.TreeList.get(
            data=text.strip().removesuffix(";") + ";",
            schema="newick",
            preserve_underscores=True,
            suppress_leaf_node_taxa=True,
        )
    except dendropy.utility.error.DataParseError as error:
        raise InputError(
            f"{argument} is not a valid Newick tree: {error!s:.200} For another format, pass a dendropy Tree; "
            "for a matrix in a file, a DataFrame."
        ) from None
    finally:
        sys.setrecursionlimit(limit)
    if len(trees) != 1:
        raise InputError(f"{argument} holds {len(trees)} trees. Pass one.")
    return trees[0]
