"""Intercepts and slopes that each species has for itself."""

import numpy as np

from gllvm_py.data.labels import INTERCEPT
from gllvm_py.formula import Design
from gllvm_py.terms.base import Assembly, Estimates, NewSites, Scaling, Share, Term, shares_by_term


class CovariateTerm(Term):
    """A term that gives each species coefficients on `covariates`, from column `first_column` of its table."""

    covariates: np.ndarray
    first_column: int

    def new_covariates(self, new: NewSites) -> np.ndarray:
        raise NotImplementedError


class Slopes(CovariateTerm):
    def __init__(self, design: Design | None, intercept: bool, sites: int) -> None:
        self.design, self.intercept = design, intercept
        self.names = design.columns if design else []
        matrix = design.matrix if design else np.empty((sites, 0))
        self.scaling = Scaling.of(matrix, centre=intercept)
        self.covariates = self._scaled(matrix)
        # Where row effects are centred, the reported intercept is shifted by these parameters times these amounts.
        self.shift = np.empty(0, np.intp), np.empty(0)

    def _scaled(self, matrix: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones((len(matrix), int(self.intercept))), self.scaling(matrix)])

    def new_covariates(self, new: NewSites) -> np.ndarray:
        if self.design is None:
            return self._scaled(np.empty((len(new.table), 0)))
        design = self.design.transform(new.table)
        new.offsets += [] if design.offset is None else [design.offset]
        return self._scaled(design.matrix)

    def register(self, assembly: Assembly) -> None:
        start = assembly.working.coefficients[:, : self.covariates.shape[1]]
        self.index = assembly.registry.new(start.shape, start, assembly.unit[:, None])
        assembly.species.add_local(self.first_column, self.index)
        self.df = self.index.size

    @property
    def to_raw(self) -> np.ndarray:
        """Takes coefficients on the scaled covariates to those on the user's, the intercept first."""
        mix = np.diag(1 / np.concatenate([np.ones(int(self.intercept)), self.scaling.scales]))
        if self.intercept:
            mix[1:, 0] = -self.scaling.centres / self.scaling.scales
        return mix

    def estimates(self, x: np.ndarray) -> list[Estimates]:
        found, first = [], int(self.intercept)
        if self.intercept:
            index = np.hstack([self.index, np.tile(self.shift[0], (len(self.index), 1))])
            mix = np.concatenate([self.to_raw[:, 0], self.shift[1]])[:, None]
            found.append(Estimates.by_species("beta0", [INTERCEPT], x, index, mix))
        if self.names:
            found.append(
                Estimates.by_species("Xcoef", self.names, x, self.index[:, first:], self.to_raw[first:, first:])
            )
        return found

    def shares(self, x: np.ndarray) -> list[Share]:
        first = int(self.intercept)
        return shares_by_term(
            self.design.terms if self.design else [], self.covariates[:, first:], x[self.index[:, first:]]
        )
