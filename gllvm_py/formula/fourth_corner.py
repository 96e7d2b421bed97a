"""Formulas that mix site variables with traits, kept as two small designs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gllvm_py.data.labels import listing
from gllvm_py.exceptions import FormulaError
from gllvm_py.formula.columns import Column, column_name, list_columns, term_label
from gllvm_py.formula.design import Design, Training, require_distinct
from gllvm_py.formula.parse import all_columns_formula
from gllvm_py.formula.rank import independent_columns
from gllvm_py.formula.syntax import Node, label
from gllvm_py.formula.terms import Terms, blaming, column_names, expand
from gllvm_py.formula.variables import require_columns


@dataclass(frozen=True, eq=False)
class FourthCorner:
    """A design over sites and species whose columns are products of a site column and a trait column.

    Attributes
    ----------
    site, trait : Design
        The columns that the products use. `site` carries the formula's intercept and offset.
    pairs : list of tuple
        For each product, its site column and its trait column; None on one side makes a main effect of the other.
    columns, terms : list of str
        The name of each product, and the label of its term.
    """

    site: Design
    trait: Design
    pairs: list[tuple[int | None, int | None]]
    columns: list[str]
    terms: list[str]


def build_fourth_corner(
    text: str | None, X: pd.DataFrame, TR: pd.DataFrame, *, argument: str = "formula"
) -> FourthCorner:
    """Evaluate a bar-free formula on site variables and traits.

    Parameters
    ----------
    text : str or None
        None gives the main effect of every column of `X`, and its product with every trait. Species have their
        own intercepts, so a site factor that is crossed with traits is always coded by contrasts.
    X, TR : DataFrame
        One row for each site, and one for each species.
    argument : str
        The keyword that the user gave the formula under, for messages.

    Returns
    -------
    FourthCorner
    """
    text = _default_formula(X, TR) if text is None else text
    with blaming(argument, text):
        available = X.columns.append(TR.columns)
        terms = expand(text, tuple(available.tolist()) if "." in text else ())
        require_columns(terms.mentioned, available)
        traits = _trait_variables(terms, X, TR)
        sides = (
            Training(X, "site", tuple(node for node in terms.variables if node not in traits)),
            Training(TR, "species", tuple(node for node in terms.variables if node in traits)),
        )
        codings = sides[0].codings | sides[1].codings
        columns = list_columns(terms, sides[0].values | sides[1].values, codings, absorbed=traits.issuperset)
        compact = _compact_products(columns, sides, terms.intercept)
        factors = [side.codings for side in sides]
        kept = independent_columns(compact, columns, factors, centre=False)
        columns = [columns[position] for position in kept]
        names = [column_name(column) for column in columns]
        require_distinct(names)
        (site_columns, site_positions), (trait_columns, trait_positions) = (_halves(columns, side) for side in sides)
        site, trait = (
            side.design(text, argument, terms.intercept, offsets, halves, side.matrix(halves), terms.terms)
            for side, offsets, halves in zip(sides, (terms.offsets, ()), (site_columns, trait_columns), strict=True)
        )
        pairs = list(zip(site_positions, trait_positions, strict=True))
        return FourthCorner(site, trait, pairs, names, [term_label(column) for column in columns])


def _default_formula(X: pd.DataFrame, TR: pd.DataFrame) -> str:
    if not X.shape[1] or not TR.shape[1]:
        raise FormulaError("A fourth-corner model without a formula needs columns in both X and TR.")
    site, trait = (all_columns_formula(table.columns).removeprefix("~ ") for table in (X, TR))
    return f"~ {site} + ({site}):({trait})"


def _trait_variables(terms: Terms, X: pd.DataFrame, TR: pd.DataFrame) -> set[Node]:
    used = column_names(*terms.variables, *terms.offsets)
    if shared := [name for name in used if name in X.columns and name in TR.columns]:
        raise FormulaError(f"both X and TR have a column {listing(shared)}. Rename it in one of them.")
    traits = set()
    for variable in (*terms.variables, *terms.offsets):
        of_species = {name in TR.columns for name in column_names(variable)}
        if True in of_species:
            if variable in terms.offsets:
                raise FormulaError(f"offset({label(variable)}) uses a trait. Pass it as offset= instead.")
            if False in of_species:
                raise FormulaError(f"{label(variable)} mixes site variables and traits. Cross them with ':' instead.")
            traits.add(variable)
    return traits


def _halves(columns: list[Column], side: Training) -> tuple[list[Column], list[int | None]]:
    """The distinct columns of one side, and which of them each product uses."""
    halves = [tuple(part for part in column if part.variable in side.values) for column in columns]
    # A level's indicator is the same column whether or not its factor is coded in full
    distinct: dict[tuple[tuple[Node, str], ...], tuple[int, Column]] = {}
    positions = [
        distinct.setdefault(tuple((part.variable, part.name) for part in half), (len(distinct), half))[0]
        if half
        else None
        for half in halves
    ]
    return [half for _, half in distinct.values()], positions


def _compact_products(columns: list[Column], sides: tuple[Training, Training], intercept: bool) -> np.ndarray:
    """A small matrix whose columns have the inner products of the full sites-times-species design."""
    factors = []
    for side in sides:
        halves, positions = _halves(columns, side)
        triangle = np.asarray(np.linalg.qr(side.matrix([(), *halves]), mode="r"))
        triangle[np.abs(triangle) < 1e-13 * np.abs(triangle).max(axis=0)] = 0  # so that constants come out exact
        factors.append(triangle[:, [0 if position is None else position + 1 for position in positions]])
    site, trait = factors
    # The first row lies along the constant, so dropping it centres every product
    return (site[:, None] * trait[None]).reshape(len(site) * len(trait), len(columns))[int(intercept) :]
