"""A model that is ready to fit."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from gllvm_py._fit.problem import Problem
from gllvm_py._fit.search import Settings
from gllvm_py._runtime import thread_count
from gllvm_py.exceptions import InputError
from gllvm_py.families import Community
from gllvm_py.specification.formulas import Terms
from gllvm_py.specification.options import FORMULAS, ROW_WORDS, Options
from gllvm_py.specification.penalty import PenaltyChoice
from gllvm_py.specification.tables import Tables
from gllvm_py.terms.base import Term
from gllvm_py.terms.dispersion import FamilyParameters


@dataclass(frozen=True)
class Model:
    """`labels` names the columns of the predictor: the species, and then the presences of hurdle species."""

    options: Options
    tables: Tables
    labels: pd.Index
    terms: Terms
    family_parameters: FamilyParameters
    problem: Problem
    penalty: PenaltyChoice

    @property
    def community(self) -> Community:
        return self.problem.community

    @cached_property
    def all_terms(self) -> list[Term]:
        return [*self.terms.in_order, self.family_parameters]

    @cached_property
    def settings(self) -> Settings:
        options = self.options
        guide = PenaltyChoice(self.penalty.loadings or "auto", self.penalty.slopes)
        return Settings(
            options.method,
            self.penalty.for_fitter(self.problem),
            guide.for_fitter(self.problem),
            options.n_init,
            options.starting_val == "random",
            options.seed,
            thread_count(options.n_jobs),
            options.maxiter,
            options.tol,
        )

    def has_layout_of(self, other: "Model") -> bool:
        """Whether each place in x means the same in both."""
        names = (*FORMULAS, "randomB", "link", "Power", "zeta_struc")
        return (
            self.problem.shape == other.problem.shape
            and self.problem.start.shape == other.problem.start.shape
            and self.tables.kinds == other.tables.kinds
            and all(getattr(self.options, name) == getattr(other.options, name) for name in names)
        )

    def formula(self, argument: str) -> str:
        """The formula under that keyword, written out if it was left to its default."""
        given, terms = getattr(self.options, argument), self.terms
        if given in ROW_WORDS:
            raise InputError(f"'.' stands for the fit's own formula, but its {argument} is {given!r}. Write it out.")
        if given:
            return given
        if argument == "formula" and terms.slopes.design:
            return terms.slopes.design.recipe.text
        if argument == "formula" and terms.community and terms.community.traits:
            return terms.community.traits.design.recipe.text
        if argument == "lv_formula" and terms.ordination and terms.ordination.environment:
            return terms.ordination.environment.designs[0].recipe.text
        return "." if argument == "lv_formula" else "1"

    def arguments(self) -> dict:
        """Keywords of `gllvm` that give this model again."""
        return self.options.as_dict() | self.tables.as_arguments()
