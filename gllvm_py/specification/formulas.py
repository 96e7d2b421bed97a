"""Which terms the formulas ask for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py._fit.layout import Component
from gllvm_py.data.labels import listing
from gllvm_py.exceptions import FormulaError, InputError
from gllvm_py.formula import BarTerm, Design, all_columns_formula, build_design, build_fourth_corner, parse_formula
from gllvm_py.specification.options import Options
from gllvm_py.specification.tables import Tables
from gllvm_py.terms.community import INTERCEPT, Columns, CommunityEffects, Product
from gllvm_py.terms.groups import SPATIAL, Levels, Placement
from gllvm_py.terms.ordination import Environment, Ordination
from gllvm_py.terms.random_slopes import RandomSlopes
from gllvm_py.terms.rows import FixedRows, RandomRows
from gllvm_py.terms.slopes import Slopes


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


class TermReader:
    """`species` and `labels` give the species and the name of each column of the predictor."""

    def __init__(self, options: Options, tables: Tables, species: np.ndarray, labels: pd.Index) -> None:
        self.options, self.tables, self.species, self.labels = options, tables, species, labels
        self.sites = tables.responses.sites
        self.offsets: list[np.ndarray] = []
        self.species_variables: set[str] = set()

    def read(self) -> Terms:
        options = self.options
        row_design, random_rows = self._rows()
        slopes, community, random_slopes = self._species_effects(row_design)
        has_intercept = slopes.intercept or options.beta0com
        ordination = self._ordination(has_intercept, row_design)
        fixed_rows = None
        if options.row_eff == "fixed" or (
            row_design is not None and (row_design.columns or row_design.offset is not None)
        ):
            if options.beta0com and options.row_eff == "fixed":
                raise InputError(
                    "row_eff='fixed' already holds a common intercept, so beta0com adds nothing. Use row_eff='random'."
                )
            counted = all(kind.zero_is_absence for kind in set(self.tables.kinds))
            empty = ~(self.tables.responses.values > 0).any(axis=1) & counted
            fixed_rows = FixedRows(row_design, self.sites, slopes.covariates, has_intercept, empty)
        offset = np.sum(self.offsets, axis=0) if self.offsets else None
        return Terms(slopes, community, random_slopes, ordination, fixed_rows, random_rows, offset)

    def _site_table(self, argument: str) -> pd.DataFrame:
        if self.tables.X is not None:
            return self.tables.X
        if (
            self.tables.studyDesign is None
            and parse_formula(getattr(self.options, argument), argument=argument).variables
        ):
            raise InputError(f"{argument} uses site variables, but no table X was given.")
        return self.tables.design_table

    def _design(self, text: str, table: pd.DataFrame, argument: str) -> Design:
        design = build_design(text, table, argument=argument)
        if design.offset is not None:
            if argument not in ("formula", "row_eff"):
                raise FormulaError(f"{argument} cannot hold an offset(). Put it in formula.")
            self.offsets.append(design.offset)
        return design

    def _unclaimed_columns(self) -> list[str]:
        """The columns of X that no other formula names, which make up a formula that was left out."""
        options, X = self.options, self.tables.X
        names = ["formula"] + (["row_eff", "lvCor"] if self.tables.studyDesign is None else [])
        texts = {name: text for name in names if (text := getattr(options, name)) and text not in ("fixed", "random")}
        claimed = {
            variable for name, text in texts.items() for variable in parse_formula(text, argument=name).variables
        }
        return [] if X is None else [name for name in X.columns if name not in claimed]

    def _species_effects(self, rows: Design | None) -> tuple[Slopes, CommunityEffects | None, RandomSlopes | None]:
        options, tables, text = self.options, self.tables, self.options.formula
        if text is None and tables.TR is None and not options.explained and (columns := self._unclaimed_columns()):
            text = all_columns_formula(columns)
        formula = None if text is None else parse_formula(text)
        fixed = formula and formula.fixed
        table = tables.X if options.formula is None else self._site_table("formula")
        own, designs, traits, products, intercept = None, [], None, [], True
        if tables.TR is not None and self._uses_traits(formula):
            if table is None:
                raise InputError("Traits explain responses to site variables, so TR needs X.")
            corner = build_fourth_corner(fixed, table if fixed else table[self._unclaimed_columns()], tables.TR)
            self.offsets += [] if corner.site.offset is None else [corner.site.offset]
            designs, traits, intercept = (
                [Columns.of(corner.site, True, False)],
                Columns.of(corner.trait, True, True),
                corner.site.intercept,
            )
            for name, term, pair in zip(corner.columns, corner.terms, corner.pairs, strict=True):
                products.append(Product(name, term, *(0 if place is None else place + 1 for place in pair)))
                if pair[0] is None and intercept and not options.beta0com:
                    raise FormulaError(
                        f"Species' own intercepts already hold the main effect of {term}. Drop it, or set beta0com=True."
                    )
        elif fixed not in (None, "1"):
            own = self._design(fixed, table, "formula")
            intercept = own.intercept
        if options.beta0com:
            if not intercept:
                raise InputError("beta0com asks for a common intercept, but formula has none.")
            products.insert(0, Product(INTERCEPT, INTERCEPT, 0, 0))
        groups = self._random_groups(formula.bars if formula else (), traits is not None)
        for columns, _, with_means in groups:
            if own is not None and (both := [name for name in columns.design.columns if name in own.columns]):
                raise FormulaError(f"{listing(both)} has both fixed and random slopes. Keep it in one place.")
            first, have = 1 + sum(len(each.names) for each in designs), {product.name for product in products}
            designs.append(columns)
            products += [
                Product(name, term, first + place, 0)
                for place, (name, term) in enumerate(zip(columns.names, columns.terms, strict=True))
                if with_means and name != INTERCEPT and name not in have
            ]
        self.species_variables = {
            name for each in [own, *(each.design for each in designs)] if each for name in each.variables
        }
        products = self._without_row_effects(products, designs, rows)
        community = CommunityEffects(designs, traits, products, self.species, len(self.sites)) if products else None
        random = None
        if groups:
            by_term = options.colMat_rho_struct == "term"
            random = RandomSlopes([group[:2] for group in groups], tables.phylogeny, by_term, self.species, self.labels)
        elif tables.phylogeny is not None:
            raise InputError(
                "colMat correlates species' random effects: add a term such as (0 + x|1) to formula, or randomX."
            )
        return Slopes(own, intercept and not options.beta0com, len(self.sites)), community, random

    def _uses_traits(self, formula: Any) -> bool:
        """TR may have been given for disp_formula alone."""
        named = formula is not None and set(formula.variables) & set(self.tables.TR.columns)  # type: ignore[union-attr]
        return bool(named) or not isinstance(self.options.disp_formula, str)

    def _random_groups(self, bars: tuple[BarTerm, ...], standardise: bool) -> list[tuple[Columns, bool, bool]]:
        """For each group of random slopes: its columns, whether they are correlated, and whether means are added."""
        groups = []
        for bar in bars:
            if bar.groups or bar.structure:
                raise FormulaError(
                    f"In formula, random slopes vary over species and end in |1). Put {bar.label} in row_eff."
                )
            design = self._design(bar.effects, self._site_table("formula"), "a bar term of formula")
            groups.append((Columns.of(design, standardise, design.intercept), bar.correlated, True))
        if self.options.randomX:
            design = self._design(self.options.randomX, self._site_table("randomX"), "randomX")
            groups.append((Columns.of(design, standardise, False), True, not standardise))
        names = [name for columns, *_ in groups for name in columns.names]
        if len(set(names)) < len(names) or not all(columns.names for columns, *_ in groups):
            raise FormulaError(
                f"Each random slope belongs in one term, and no term may be empty; they hold {listing(names)}. "
                "(x|1) includes an intercept: write (0 + x|1)."
            )
        return groups

    def _without_row_effects(
        self, products: list[Product], designs: list[Columns], rows: Design | None
    ) -> list[Product]:
        """Fixed row effects are community-wide too, and take the place of mean slopes that they span."""
        if self.options.row_eff != "fixed" and (rows is None or not rows.columns):
            return products
        columns = np.column_stack([np.ones(len(self.sites)), *(each.matrix() for each in designs)])
        spanned = np.ones(columns.shape[1], bool)
        if rows is not None:
            basis = np.linalg.qr(np.column_stack([columns[:, 0], rows.matrix]))[0]
            spanned = np.linalg.norm(columns - basis @ (basis.T @ columns), axis=0) < 1e-8 * np.linalg.norm(
                columns, axis=0
            )
        return [each for each in products if each.trait or not each.site or not spanned[each.site]]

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
        if X is None or not (options.lv_formula or self._unclaimed_columns()):
            raise InputError(
                "Constrained and concurrent axes need covariates: give X, and lv_formula to choose among them."
            )
        formula = parse_formula(
            options.lv_formula or all_columns_formula(self._unclaimed_columns()), argument="lv_formula"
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
        designs = [self._design(text, X, "lv_formula") for text, _ in parts]
        blocks: list[int] = []
        for design, (_, correlated) in zip(designs, parts, strict=True):
            blocks += [len(blocks) + (0 if correlated else k) for k in range(len(design.columns))]
        used = {name for design in designs for name in design.variables}
        for argument, others in (("formula", self.species_variables), ("row_eff", set(rows.variables if rows else ()))):
            if both := sorted(used & others):
                raise FormulaError(
                    f"{listing(both)} is in both {argument} and lv_formula. {argument} already takes out its effect, "
                    "so the ordination's share of it could not be told apart. Keep it in one."
                )
        if len(blocks) < (1 if options.randomB else options.explained):
            raise InputError(
                f"{options.explained} constrained or concurrent axes need as many covariates; lv_formula has {len(blocks)}."
            )
        return Environment(designs, np.array(blocks), str(options.randomB) if options.randomB else None)

    def _rows(self) -> tuple[Design | None, list[RandomRows]]:
        text = self.options.row_eff
        if not text or text == "fixed":
            return None, []
        if not isinstance(text, str):
            raise InputError(f"row_eff must be 'fixed', 'random' or a formula such as '~ (1|site)', not {text!r}.")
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
            design = self._design(bar.effects, table, "a bar term of row_eff")
            terms.append(
                RandomRows(
                    Levels(bar, table, placement), Columns.of(design, False, design.intercept), bar.correlated, group
                )
            )
        return None if formula.fixed == "1" else self._design(formula.fixed, table, "row_eff"), terms

    def _placements(self, bars: tuple[BarTerm, ...], argument: str, within: bool) -> list[Placement]:
        """A list of tables goes, in order, to the terms that need one."""
        given = self.tables.coordinates[argument]
        needy = [bar for bar in bars if bar.structure in (*SPATIAL, "propto") or (within and bar.structure == "corAR1")]
        if given is not None and not needy:
            raise InputError(
                f"{argument} was given, but no term uses it. Did you mean corExp(1|...) or corMatern(1|...)?"
            )
        if isinstance(given, list) and len(given) != len(needy):
            raise InputError(f"{argument} lists {len(given)} tables for {len(needy)} terms that take one.")
        each = dict(zip(needy, given if isinstance(given, list) else [given] * len(needy), strict=True))
        return [Placement(argument, each.get(bar), within, self.options.MaternKappa) for bar in bars]
