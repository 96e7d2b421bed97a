"""The numbers behind `phyloplot`."""

from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.data import Phylogeny
from gllvm_py.data.labels import PRESENCE
from gllvm_py.data.trees import node_depths
from gllvm_py.exceptions import InputError
from gllvm_py.results.figures.effects import by_part, chosen_terms
from gllvm_py.results.ordination import OrdinationResults


def phylogeny_tables(fit: OrdinationResults, which: Any, alpha: float) -> dict[str, pd.DataFrame]:
    model = fit._fitted.model
    phylogeny, random = model.tables.phylogeny, model.terms.random_slopes
    if phylogeny is None or random is None:
        raise InputError("This model has no phylogeny. Fit it with colMat, or use randomCoefplot.")
    matrix = pd.DataFrame(np.hstack([design.matrix() for design in random.designs]), columns=random.names)
    sds = matrix.std().where(matrix.nunique() > 2, 1.0)
    sds = pd.concat([sds, sds.add_suffix(PRESENCE)])
    columns = ["estimate", "std_err", "lower", "upper"]
    effects = by_part(fit, chosen_terms(fit.coef("Br", errors=True, alpha=alpha), 1, which, {}))[columns]
    effects = effects.mul(sds[effects.index.get_level_values(1)].to_numpy(), axis=0)
    means = effects.iloc[:0].droplevel(0)
    if model.terms.community is not None:
        means = fit.coef("B", errors=True, alpha=alpha).droplevel(0)[columns]
        means = means[means.index.isin(effects.index.unique(1))]
    order, branches = _branches(phylogeny)
    place = np.argsort(order)[model.tables.responses.species.get_indexer(effects.index.get_level_values(0))]
    effects = effects.iloc[np.argsort(place, kind="stable")]
    return {"effects": effects, "means": means.mul(sds[means.index], axis=0), "tree": branches}


def _nodes(phylogeny: Phylogeny) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each node's parent, which comes before it, and its branch's length; each species' node; the order of species."""
    if phylogeny.parent is not None:
        tips = np.asarray(phylogeny.node_of_species)
        return phylogeny.parent, np.asarray(phylogeny.length), tips, np.argsort(tips, kind="stable")
    from scipy.cluster.hierarchy import leaves_list, linkage

    correlation = phylogeny.correlation()
    count, last = len(correlation), 2 * len(correlation) - 2
    merges = linkage(np.maximum(1 - correlation[np.triu_indices(count, 1)], 0), "average")
    above, height = np.full(last + 1, last + 1), np.concatenate([np.zeros(count), merges[:, 2], merges[-1:, 2]])
    above[merges[:, :2].astype(int)] = count + np.arange(count - 1)[:, None]
    return (last - above)[::-1], (height[above] - height[:-1])[::-1], last - np.arange(count), leaves_list(merges)


def _branches(phylogeny: Phylogeny) -> tuple[np.ndarray, pd.DataFrame]:
    """The order of species, and for each branch its depths and the rows of its two ends."""
    parent, length, tips, order = _nodes(phylogeny)
    # Species may share a node, so each hangs from its own by a branch of no length. The root comes last.
    parent, length = np.concatenate([parent, tips[order]]), np.concatenate([length, np.zeros(len(tips))])
    depth, first, last = node_depths(parent, length), *np.full((2, len(parent) + 1), np.nan)
    first[-1 - len(tips) : -1] = last[-1 - len(tips) : -1] = np.arange(len(tips))
    for node, above in reversed(list(enumerate(parent))):
        middle = (first[node] + last[node]) / 2
        first[above], last[above] = np.fmin(first[above], middle), np.fmax(last[above], middle)
    row = (first + last) / 2
    table = pd.DataFrame({"start": depth[parent], "end": depth[:-1], "row": row[:-1], "parent_row": row[parent]})
    return order, table.dropna().rename_axis("branch")
