"""Shares of the variance of the fitted linear predictor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.data import suggest
from gllvm_py.data.labels import INTERCEPT
from gllvm_py.exceptions import InputError
from gllvm_py.inference.fitted import Fitted


def partition_variance(fitted: Fitted, group: Any, groupnames: Sequence[str] | None, adj_cov: bool) -> pd.DataFrame:
    """Columns of the predictor by groups of terms."""
    shares = [share for share in fitted.shares() if share.name != INTERCEPT]
    if not shares:
        raise InputError("This model has only intercepts, so there is no variance to partition.")
    group_of, variances = _groups(list(dict.fromkeys(share.name for share in shares)), group), {}
    for name in dict.fromkeys(group_of.values()):
        own = [share for share in shares if group_of[share.name] == name]
        sites, species = (np.hstack([getattr(share, side) for share in own]) for side in ("sites", "species"))
        covariance = np.atleast_2d(np.cov(sites, rowvar=False))
        if not adj_cov:
            # One variable may enter through several terms; those are still one effect.
            covariance *= (sites[:, :, None] == sites[:, None, :]).all(axis=0)
        variances[name] = np.einsum("ja,ab,jb->j", species, covariance, species, optimize=True)
    table = pd.DataFrame(variances, fitted.model.labels)
    if groupnames is not None:
        if isinstance(groupnames, str) or len(groupnames) != table.shape[1]:
            raise InputError(f"groupnames needs one name for each of the groups {table.columns.tolist()}.")
        table.columns = pd.Index(groupnames)
    return table


def _groups(terms: list[str], group: Any) -> dict[str, Any]:
    if group is None:
        return {term: term for term in terms}
    if not isinstance(group, Mapping):
        if isinstance(group, str) or len(group) != len(terms):
            raise InputError(
                f"group needs one entry for each of the terms {terms}, or a dict from group name to terms."
            )
        numbered = all(isinstance(each, int | np.integer) for each in group)
        pairs = list(zip(terms, group, strict=True))
        return dict(sorted(pairs, key=lambda pair: pair[1]) if numbered else pairs)
    chosen = {
        term: name for name, members in group.items() for term in ([members] if isinstance(members, str) else members)
    }
    for term in chosen:
        if term not in terms:
            raise InputError(f"group names {term!r}, which is not among the terms {terms}.{suggest(term, terms)}")
    return chosen | {term: term for term in terms if term not in chosen}
