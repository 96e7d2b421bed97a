"""Designs from the user's site tables, for any of the formulas."""

import numpy as np
import pandas as pd

from gllvm_py.exceptions import FormulaError, InputError
from gllvm_py.formula import Design
from gllvm_py.formula.design import build_design
from gllvm_py.specification.options import Options
from gllvm_py.specification.tables import Tables


class DesignSource:
    """`offsets` collects those of the designs that have been built."""

    def __init__(self, options: Options, tables: Tables) -> None:
        self.options, self.tables = options, tables
        self.offsets: list[np.ndarray] = []

    def site_table(self, argument: str) -> pd.DataFrame:
        if self.tables.X is not None:
            return self.tables.X
        names = self.options.variables([argument])
        if self.tables.studyDesign is None and names:
            where = "no table X was given" if self.options.data is None else "data has no such column"
            raise InputError(f"{argument} uses the site variable {names[0]!r}, but {where}.")
        return self.tables.design_table

    def design(self, text: str, table: pd.DataFrame, argument: str) -> Design:
        design = build_design(text, table, argument=argument)
        if design.offset is not None:
            if argument not in ("formula", "row_eff"):
                raise FormulaError(f"{argument} cannot hold an offset(). Put it in formula.")
            self.offsets.append(design.offset)
        return design

    def unclaimed_columns(self) -> list[str]:
        """The columns of X that no other formula names, which make up a formula that was left out."""
        options, X = self.options, self.tables.X
        names = ["formula"] + ["randomX"] * (self.tables.TR is None)
        names += ["row_eff", "lvCor"] if self.tables.studyDesign is None else []
        claimed = set(options.variables(names))
        return [] if X is None else [name for name in X.columns if name not in claimed]
