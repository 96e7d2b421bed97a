"""Shares of the variance of the fitted linear predictor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gllvm_py.data import suggest
from gllvm_py.exceptions import InputError
from gllvm_py.inference.fitted import Fitted
from gllvm_py.terms.base import Share

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class VariancePartition:
    """How much of each species' fitted linear predictor varies with each part of the model.

    Attributes
    ----------
    variances : DataFrame
        Species by groups of terms, on the scale of the linear predictor.
    """

    variances: pd.DataFrame

    @property
    def proportions(self) -> pd.DataFrame:
        """Species by groups; each row sums to one."""
        return self.variances.div(self.variances.sum(axis=1), axis=0)

    @property
    def mean(self) -> pd.Series:
        """Each group's proportion, averaged over species."""
        return self.proportions.mean().rename("mean proportion")

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw `proportions` as one stacked bar for each species, and return the axes."""
        from gllvm_py.plotting.partition import partition_plot

        return partition_plot(self.proportions, ax=ax)

    def __repr__(self) -> str:
        return "Mean share of explained variance\n" + self.mean.to_string(float_format="{:.1%}".format)


def partition_variance(
    fitted: Fitted, group: Any, groupnames: Sequence[str] | None, adj_cov: bool
) -> VariancePartition:
    shares: list[Share] = []
    for term in fitted.model.all_terms:
        shares += fitted.axes.shares() if fitted.axes and term is fitted.axes.ordination else term.shares(fitted.x)
    shares = [share for share in shares if share.name != "(Intercept)"]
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
    return VariancePartition(table)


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
