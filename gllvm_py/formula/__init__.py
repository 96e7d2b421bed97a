"""Formulas in R's dialect: parsing, design matrices and groupings."""

from gllvm_py.formula.design import Design, build_design
from gllvm_py.formula.fourth_corner import FourthCorner, build_fourth_corner
from gllvm_py.formula.groups import Grouping, group_levels
from gllvm_py.formula.parse import BarTerm, Formula, all_columns_formula, parse_formula, updated_formula

__all__ = [
    "BarTerm",
    "Design",
    "Formula",
    "FourthCorner",
    "Grouping",
    "all_columns_formula",
    "build_design",
    "build_fourth_corner",
    "group_levels",
    "parse_formula",
    "updated_formula",
]
