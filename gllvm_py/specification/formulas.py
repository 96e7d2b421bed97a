"""Which terms the formulas ask for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gllvm_py._fit.layout import Component
from gllvm_py._warnings import warn
from gllvm_py.data.labels import listing
from gllvm_py.exceptions import FormulaError, InputError
from gllvm_py.formula import (
    BarTerm,
    Design,
    all_columns_formula,
    build_design,
    parse_formula,
)
from gllvm_py.specification.designs import DesignSource
from gllvm_py.specification.options import Options
from gllvm_py.specification.species_effects import SpeciesEffectsReader
from gllvm_py.specification.tables import Tables
from gllvm_py.terms.base import Term
from gllvm_py.terms.community import Columns, CommunityEffects
from gllvm_py.terms.factors import correlation_blocks
from gllvm_py.terms.groups import SPATIAL, Levels, Placement
from gllvm_py.terms.ordination import Environment, Ordination
from gllvm_py.terms.random_slopes import RandomSlopes
from gllvm_py.terms.rows import FixedRows, RandomRows
from gllvm_py.terms.slopes import CovariateTerm, Slopes


@dataclass(frozen=True)
class Terms:
    """`offset` is the sum of the formulas' own offsets."""

    slopes: Slopes
    community: CommunityEffects | None
    random_slopes: RandomSlopes | None
    ordination: Ordination | None
    fixed_rows: FixedRows | None
    random_rows: list[RandomRows]
    offset: np.ndarray | None

    @property
    def on_covariates(self) -> list[CovariateTerm]:
        """In the order of their columns in the species' table."""
        return [term for term in (self.random_slopes, self.community, self.slopes) if term is not None]

    @property
    def site_designs(self) -> list[Design]:
        designs = [self.slopes.design, self.fixed_rows.design if self.fixed_rows else None]
        designs += [each.design for term in (self.community, self.random_slopes) if term for each in term.designs]
        designs += [term.design.design for term in self.random_rows]
        if self.ordination is not None and self.ordination.environment is not None:
            designs += self.ordination.environment.designs
        return [design for design in designs if design is not None]

    @property
    def levels(self) -> list[Levels]:
        """Of `lvCor`, and of each random row term."""
        return [term.levels for term in (self.ordination, *self.random_rows) if term and term.levels]

    @property
    def in_order(self) -> list[Term]:
        """As they take their places in x, which saved fits depend on."""
        terms = (self.slopes, self.community, self.random_slopes, self.ordination, self.fixed_rows, *self.random_rows)
        return [term for term in terms if term is not None]


class TermReader:
    """`species` and `labels` give the species and the name of each column of the predictor."""

    def __init__(self, options: Options, tables: Tables, species: np.ndarray, labels: pd.Index) -> None:
        self.options, self.tables = options, tables
        self.sites = tables.responses.sites
        self.source = DesignSource(options, tables)
        self.effects = SpeciesEffectsReader(self.source, species, labels)
        self.placed: set[str] = set()

    def read(self) -> Terms:
        options = self.options
        row_design, random_rows = self._rows()
        slopes, community, random_slopes = self.effects.read(row_design)
        has_intercept = slopes.intercept or options.beta0com
        ordination = self._ordination(has_intercept, row_design)
        fixed_rows = self._fixed_rows(row_design, slopes, has_intercept)
        for argument in ("dist", "distLV"):
            if self.tables.coordinates[argument] is not None and argument not in self.placed:
                advice = "Spatial terms are written corExp(1|...) or corMatern(1|...)."
                warn(f"{argument} was given, but no term uses it. {advice}")
        offset = np.sum(self.source.offsets, axis=0) if self.source.offsets else None
        return Terms(slopes, community, random_slopes, ordination, fixed_rows, random_rows, offset)

    def _fixed_rows(self, design: Design | None, slopes: Slopes, has_intercept: bool) -> FixedRows | None:
        each_site = self.options.row_eff == "fixed"
        if not each_site and (design is None or (not design.columns and design.offset is None)):
            return None
        if each_site and self.options.beta0com:
            raise InputError(
                "row_eff='fixed' already holds a common intercept, so beta0com adds nothing. Use row_eff='random'."
            )
        counted = all(kind.zero_is_absence for kind in set(self.tables.kinds))
        empty = (np.count_nonzero(self.tables.responses.values > 0, axis=1) == 0) & counted
        return FixedRows(design, self.sites, slopes.covariates, has_intercept, empty)

    def _ordination(self, centre: bool, rows: Design | None) -> Ordination | None:
        options = self.options
        if not options.unconstrained + options.explained:
            return None
        environment = self._environment(rows) if options.explained else None
        levels = None
        if options.lvCor:
            formula = parse_formula(options.lvCor, argument="lvCor")
            if formula.fixed != "1" or len(formula.bars) != 1 or formula.bars[0].effects != "1":
                raise FormulaError(
                    f"lvCor takes one term, such as '~ (1|group)' or '~ corAR1(1|year)', not {options.lvCor!r}."
                )
            (placement,) = self._placements(formula.bars, "distLV", options.corWithinLV)
            levels = Levels(formula.bars[0], self.tables.design_table, placement)
        return Ordination(environment, levels, options.quadratic == "LV", centre)

    def _environment(self, rows: Design | None) -> Environment:
        options, X = self.options, self.tables.X
        if X is None or not (options.lv_formula or self.source.unclaimed_columns()):
            raise InputError(
                "Constrained and concurrent axes need covariates: give X, and lv_formula to choose among them."
            )
        formula = parse_formula(
            options.lv_formula or all_columns_formula(self.source.unclaimed_columns()), argument="lv_formula"
        )
        parts = [(formula.fixed, False)] * (formula.fixed != "1") + [
            (bar.effects, bar.correlated) for bar in formula.bars
        ]
        if any(bar.groups or bar.structure for bar in formula.bars):
            raise FormulaError(
                "Bar terms in lv_formula correlate canonical coefficients, and are written (0 + a + b|1)."
            )
        if formula.bars and options.randomB not in ("LV", "P"):
            raise InputError(
                "Correlated canonical coefficients, from a bar term in lv_formula, need randomB='LV' or 'P'."
            )
        designs = [self.source.design(text, X, "lv_formula") for text, _ in parts]
        blocks = correlation_blocks((len(each.columns), part[1]) for each, part in zip(designs, parts, strict=True))
        used = {name for design in designs for name in design.variables}
        for argument, others in (("formula", self.effects.variables), ("row_eff", set(rows.variables if rows else ()))):
            if both := sorted(used & others):
                raise FormulaError(
                    f"{listing(both)} is in both {argument} and lv_formula. {argument} already takes out its effect, "
                    "so the ordination's share of it could not be told apart. Keep it in one."
                )
        if len(blocks) < (1 if options.randomB else options.explained):
            raise InputError(
                f"{options.explained} constrained or concurrent axes need as many covariates; "
                f"lv_formula has {len(blocks)}."
            )
        return Environment(designs, blocks, str(options.randomB) if options.randomB else None)

    def _rows(self) -> tuple[Design | None, list[RandomRows]]:
        text = self.options.row_eff
        if not text or text == "fixed":
            return None, []
        assert isinstance(text, str)
        table, group = self.tables.design_table, list[Component]()
        if text == "random":
            levels = Levels(None, table, Placement("dist", None, False, 0.5))
            return None, [RandomRows(levels, Columns.of(build_design("1", table), False, True), True, group)]
        formula, terms = parse_formula(text, argument="row_eff"), []
        if len({bar.label for bar in formula.bars}) < len(formula.bars):
            raise FormulaError(
                f"row_eff has the same random term twice: {listing([bar.label for bar in formula.bars])}."
            )
        for bar, placement in zip(
            formula.bars, self._placements(formula.bars, "dist", self.options.corWithin), strict=True
        ):
            design = self.source.design(bar.effects, table, "a bar term of row_eff")
            terms.append(
                RandomRows(
                    Levels(bar, table, placement), Columns.of(design, False, design.intercept), bar.correlated, group
                )
            )
        return None if formula.fixed == "1" else self.source.design(formula.fixed, table, "row_eff"), terms

    def _placements(self, bars: tuple[BarTerm, ...], argument: str, within: bool) -> list[Placement]:
        """A list of tables goes, in order, to the terms that need one."""
        given = self.tables.coordinates[argument]
        needy = [bar for bar in bars if bar.structure in (*SPATIAL, "propto") or (within and bar.structure == "corAR1")]
        if not needy:
            given = None
        else:
            self.placed.add(argument)
        if isinstance(given, list) and len(given) != len(needy):
            raise InputError(f"{argument} lists {len(given)} tables for {len(needy)} terms that take one.")
        each = dict(zip(needy, given if isinstance(given, list) else [given] * len(needy), strict=True))
        return [Placement(argument, each.get(bar), within, self.options.MaternKappa) for bar in bars]
