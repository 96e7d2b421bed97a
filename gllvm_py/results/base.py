"""What a fit says of itself without any further work."""

from functools import cached_property

import numpy as np
import pandas as pd

from gllvm_py.inference.fitted import Fitted
from gllvm_py.reporting.wald import WaldResults


class BaseResults(WaldResults):
    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    @property
    def llf(self) -> float:
        """The method's approximation to the marginal log-likelihood, with all constants and without any penalty."""
        return self._fitted.solution.llf

    @property
    def df(self) -> int:
        """The number of free parameters. Predicted random effects do not count."""
        return int(sum(term.df for term in self._fitted.model.all_terms))

    @cached_property
    def nobs(self) -> int:  # type: ignore[override]
        """The number of observed cells."""
        values = self._fitted.model.tables.responses.values
        return int(values.size - np.count_nonzero(np.isnan(values)))

    @property
    def converged(self) -> bool:
        """Whether fresh gradient and curvature at the estimates show a maximum."""
        return not self._fitted.solution.failure

    @property
    def method(self) -> str:
        """The objective that was maximised: "QVA", "VA", "EVA" or "LA"."""
        return self._fitted.model.options.method

    @property
    def starts(self) -> pd.Series:
        """The objective, with any penalty, that each start reached."""
        return pd.Series(self._fitted.solution.start_values, name="objective").rename_axis("start")

    @property
    def y(self) -> pd.DataFrame:
        """The responses that were fitted, as numbers."""
        tables = self._fitted.model.tables
        return tables.frame(tables.responses.values.copy())

    @property
    def X(self) -> pd.DataFrame:
        """The site variables of the fitted sites: studyDesign and X, side by side."""
        return self._fitted.model.tables.design_table.copy()
