"""The result of `varPartitioning`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from gllvm_py.plotting.partition import partition_plot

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
        return partition_plot(self.proportions, ax=ax)

    def __repr__(self) -> str:
        return "Mean share of explained variance\n" + self.mean.to_string(float_format="{:.1%}".format)
