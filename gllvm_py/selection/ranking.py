"""The result of `select`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gllvm_py._warnings import warn
from gllvm_py.data.arguments import choose
from gllvm_py.exceptions import ConvergenceWarning, GllvmError, InputError
from gllvm_py.families.base import EXACT_FIT
from gllvm_py.plotting.selection import selection_plot
from gllvm_py.reporting.summary import Summary
from gllvm_py.results import GLLVMResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RANKS = ("num_lv", "num_lv_c", "num_RR")
MANY_RARE = 0.25
CHECK_RANKING = "Check the choice with cross_validate, or with anova(test='bootstrap')."


@dataclass(frozen=True, repr=False)
class Selection:
    """The models of a grid.

    Attributes
    ----------
    table : DataFrame
        A row for each model, best first, indexed by its place in `fits`. After the arguments that vary come llf, df,
        aic, aicc, bic, delta (the criterion less its lowest value), weight (Akaike's), converged and problem.
    fits : list
        In the order of the grid, whose last argument varies fastest. None for a model that raised an error.
    criterion : str
    """

    table: pd.DataFrame
    fits: list[GLLVMResults | None]
    criterion: str

    @property
    def best(self) -> GLLVMResults:
        """The converged fit with the lowest criterion."""
        fit = self.fits[self.table.index[0]]
        if fit is None or not fit.converged:
            raise GllvmError("No model converged, so none is best. table['problem'] says why.")
        return fit

    def summary(self) -> Summary:
        """A report that prints as text, shows as HTML in notebooks, and has `as_latex()`."""
        report = Summary(f"Model selection by {self.criterion.upper().replace('CC', 'Cc')}")
        report.add_table("Models, best first", self.table.drop(columns="problem"))
        for number, problem in self.table.loc[~self.table["converged"], "problem"].items():
            report.add_note(f"Model {number} is not ranked: {problem}")
        for note in self._cautions() if self.table["converged"].any() else ():
            report.add_note(note)
        return report

    def _cautions(self) -> list[str]:
        best, found = self.best, []
        for name in filter(self.table.columns.__contains__, RANKS):
            ranks = pd.to_numeric(self.table[name], errors="coerce")  # None stands for the default
            if ranks.iloc[0] == ranks.max() > ranks.min():
                found.append(f"The best model has the largest {name} of the grid, so a larger one may be better.")
        if best._fitted.solution.unconfirmed:
            found.append("Only one start reached the best model's optimum: try a larger n_init.")
        model = best._fitted.model
        records = model.community.present(model.tables.responses.values).sum(axis=0)
        rare = int((records <= best.df / len(records)).sum())
        if rare > MANY_RARE * len(records) and all(kind.zero_is_absence for kind in model.tables.kinds):
            found.append(
                f"{rare} of {len(records)} species have no more records than parameters. Criteria then favour models "
                f"that fit those records exactly. {CHECK_RANKING}"
            )
        return found

    def plot(self, x: str | None = None, hue: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the criterion against one argument of the grid, with a line for each value of another.

        Parameters
        ----------
        x, hue : str, optional
            By default the number of axes, and all the other arguments that vary.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        table = self.table
        varied = table.columns[: table.columns.get_loc("llf")].tolist()
        if not varied:
            raise InputError("No argument varies, so there is nothing to plot.")
        x = x or next((name for name in varied if name in RANKS), varied[-1])
        for name, value in (("x", x), ("hue", hue or x)):
            choose(name, value, varied)
        lines = [hue] if hue else [name for name in varied if name != x]
        return selection_plot(table, self.criterion, x, lines, ax=ax)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def warn_of_doubts(selection: Selection) -> None:
    table = selection.table
    if len(failed := table.loc[~table["converged"], "problem"]):
        message = f"{len(failed)} of {len(table)} models failed and are not ranked. The first: {failed.iloc[0]}"
        warn(message, ConvergenceWarning)
    if len(failed) == len(table):
        return
    best = selection.best._fitted
    if note := best.separation.describe(best.model):
        warn(note)
    exact = {
        block
        for family in best.model.community.families
        for block, meaning in family.meanings.items()
        if meaning.at_limit == EXACT_FIT
    }
    # In a mixture, the same block may hold other families' parameters, whose limits are zero and infinity.
    limited = [
        each.boundary & (each.values > 0) & (each.values < np.inf) for each in best.estimates if each.block in exact
    ]
    if count := sum(map(np.count_nonzero, limited)):
        warn(
            f"In the best model, {count} dispersions are at their limit, where {EXACT_FIT}. The likelihood depends on "
            f"that limit, and so does the ranking. Share them with disp_formula='~ 1'. {CHECK_RANKING}"
        )
