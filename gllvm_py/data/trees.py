"""Phylogenies, from a tree or from a covariance matrix."""

import os
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.data.align import square_cells
from gllvm_py.data.join import match_labels, species_of
from gllvm_py.data.labels import listing, show
from gllvm_py.data.newick import read_tree
from gllvm_py.data.responses import Responses
from gllvm_py.exceptions import InputError

_ROUNDING = 1e-5  # in a correlation, from a file with six digits
_SHORTEST = 1e-9  # branch, relative to the depth of its end


@dataclass(frozen=True, eq=False)
class Phylogeny:
    """The correlation among species: Brownian motion on a tree, or else a dense matrix.

    Attributes
    ----------
    parent : ndarray of int, or None
        Each node's parent, -1 for children of the root, which is not a node. Nodes are in preorder. None,
        like the next three, if the correlation is not that of a tree.
    length : ndarray
        Of the branch above each node; positive.
    node_of_species : ndarray of int
        Species joined by branches of no length share a node, which may be internal.
    tip_scale : ndarray
        One over the square root of each species' depth, which gives it unit variance.
    """

    parent: np.ndarray | None = None
    length: np.ndarray | None = None
    node_of_species: np.ndarray | None = None
    tip_scale: np.ndarray | None = None
    dense: np.ndarray | None = None

    def take(self, species: np.ndarray) -> "Phylogeny":
        """Return the phylogeny of the species at these positions."""
        if self.dense is not None:
            return replace(self, dense=self.dense[np.ix_(species, species)])
        assert self.node_of_species is not None and self.tip_scale is not None
        return replace(self, node_of_species=self.node_of_species[species], tip_scale=self.tip_scale[species])

    def correlation(self) -> np.ndarray:
        """Return the species by species correlation matrix."""
        if self.dense is not None:
            return self.dense.copy()
        assert self.parent is not None and self.length is not None
        assert self.node_of_species is not None and self.tip_scale is not None
        depth = node_depths(self.parent, self.length)
        order = np.argsort(self.node_of_species)
        nodes, fork = self.node_of_species[order], depth[self.parent]
        # In preorder, two nodes part at the shallowest fork between them
        parting = np.array([fork[a + 1 : b + 1].min(initial=depth[a]) for a, b in pairwise(nodes)])
        shared = np.zeros((len(order), len(order)))
        for rank, species in enumerate(order):
            later = order[rank + 1 :]
            shared[species, later] = shared[later, species] = np.minimum.accumulate(parting[rank:])
        shared *= np.outer(self.tip_scale, self.tip_scale)
        np.fill_diagonal(shared, 1)
        return shared


def read_phylogeny(colMat: Any, responses: Responses, *, argument: str = "colMat") -> Phylogeny:
    """Read the phylogeny of the species in `responses`, in their order.

    Parameters
    ----------
    colMat : str, path, dendropy Tree, DataFrame or array
        A tree in Newick format, or a covariance matrix. Other species are pruned, and the root stays where it
        was, so a tree gives what its covariance matrix gives. A tree without lengths gets Grafen's.
    responses : Responses
    argument : str

    Returns
    -------
    Phylogeny
    """
    target = species_of(responses, newick_names=True)
    if not isinstance(colMat, str | os.PathLike) and not hasattr(colMat, "preorder_node_iter"):
        return _from_covariance(square_cells(colMat, target, argument), responses.species, argument)
    parent, length, tips = read_tree(colMat, argument)
    rows = match_labels(pd.DataFrame(index=pd.Index(list(tips.values()))), target, argument)
    nodes = np.array(list(tips))[rows]
    needed = _count_below(parent, nodes)[:-1] > 0
    if np.isnan(length[needed]).all():
        length = grafen_lengths(parent, nodes)
    elif not (np.isfinite(length) & (length >= 0))[needed].all():
        raise InputError(
            f"{argument} has branches whose length is missing or negative. Give every branch a length of zero or "
            "more, or give none, to get Grafen's lengths."
        )
    depth = node_depths(parent, length)
    if (rootless := depth[nodes] == 0).any():
        raise InputError(f"In {argument}, {listing(responses.species[rootless])} lie at no distance from the root.")
    return _simplified(parent, depth, nodes)


def grafen_lengths(parent: np.ndarray, tips: np.ndarray) -> np.ndarray:
    """Branch lengths that put each node at a height of its number of tips less one, and the root at 1."""
    if len(tips) == 1:
        return np.ones(len(parent))
    height = (_count_below(parent, tips) - 1) / (len(tips) - 1)
    return height[parent] - height[:-1]


def _count_below(parent: np.ndarray, tips: np.ndarray) -> np.ndarray:
    """The number of `tips` under each node. The root's comes last, where the index -1 finds it."""
    count = np.bincount(tips, minlength=len(parent) + 1).tolist()
    for node, above in reversed(list(enumerate(parent.tolist()))):
        count[above] += count[node]
    return np.array(count)


def node_depths(parent: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Each node's distance from the root, whose own comes last."""
    depth = [0.0] * (len(parent) + 1)
    for node, (above, branch) in enumerate(zip(parent.tolist(), length.tolist(), strict=True)):
        depth[node] = depth[above] + branch
    return np.array(depth)


def _simplified(parent: np.ndarray, depth: np.ndarray, nodes: np.ndarray) -> Phylogeny:
    """Keep, of a tree in preorder, only the forks and tips of our species that end a branch of some length."""
    count = _count_below(parent, nodes)
    largest_child = np.zeros_like(count)
    np.maximum.at(largest_child, parent, count[:-1])
    kept: list[int] = []
    stand_in = np.full(len(parent) + 1, -1)  # for each node, the nearest kept node at or above it
    for node, above in enumerate(parent.tolist()):
        stand_in[node] = anchor = stand_in[above]
        start = depth[kept[anchor]] if anchor >= 0 else 0.0
        if count[node] > largest_child[node] and depth[node] - start > _SHORTEST * depth[node]:
            stand_in[node] = len(kept)
            kept.append(node)
    new_parent, new_depth = stand_in[parent[kept]], np.append(depth[kept], 0.0)
    node_of_species = stand_in[nodes]
    return Phylogeny(
        new_parent, new_depth[:-1] - new_depth[new_parent], node_of_species, new_depth[node_of_species] ** -0.5
    )


def _from_covariance(covariance: np.ndarray, species: pd.Index, argument: str) -> Phylogeny:
    variance = covariance.diagonal()
    if (variance <= 0).any():
        raise InputError(
            f"{argument} must be a covariance matrix, but its diagonal is not positive for "
            f"{listing(species[variance <= 0])}. If it holds distances, pass the tree instead."
        )
    scale = np.outer(variance**-0.5, variance**-0.5)
    asymmetry = np.abs(covariance - covariance.T) * scale
    if asymmetry.max() > _ROUNDING:
        a, b = divmod(int(np.argmax(asymmetry)), len(asymmetry))
        raise InputError(
            f"{argument} is not symmetric: it has {covariance[a, b]:g} and {covariance[b, a]:g} "
            f"for {show(species[a])} and {show(species[b])}."
        )
    covariance = (covariance + covariance.T) / 2
    correlation = covariance * scale
    tree = _nearest_tree(covariance)
    if np.abs(tree.correlation() - correlation).max() <= _ROUNDING:
        return tree
    return Phylogeny(dense=_semi_definite(correlation, argument))


def _nearest_tree(covariance: np.ndarray) -> Phylogeny:
    """Single linkage, which recovers a tree exactly from the depths at which its tips part."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    size, top = len(covariance), covariance.max()
    merges = linkage(squareform(top - covariance, checks=False), "single") if size > 1 else np.empty((0, 4))
    cluster_depth = np.concatenate([covariance.diagonal(), np.maximum(top - merges[:, 2], 0)])
    parent: list[int] = []
    clusters: list[int] = []
    pending = [(2 * size - 2, -1)]
    while pending:
        cluster, above = pending.pop()
        if cluster >= size:
            pending += [(int(child), len(parent)) for child in merges[cluster - size, :2]]
        parent.append(above)
        clusters.append(cluster)
    return _simplified(np.array(parent), np.append(cluster_depth[clusters], 0.0), np.argsort(clusters)[:size])


def _semi_definite(correlation: np.ndarray, argument: str) -> np.ndarray:
    lowest = np.linalg.eigvalsh(correlation)[0]
    if lowest < -_ROUNDING * np.sqrt(len(correlation)):
        raise InputError(
            f"{argument} is not positive semi-definite: as a correlation matrix it has the eigenvalue {lowest:.3g}. "
            "If it was rounded, save it with more digits or pass the tree."
        )
    correlation /= 1 - min(lowest, 0)  # with the diagonal reset, this lifts what rounding pushed below zero
    np.fill_diagonal(correlation, 1)
    return correlation
