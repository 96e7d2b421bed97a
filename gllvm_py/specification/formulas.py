"""Which terms the formulas ask for."""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gllvm_py._fit.layout import Component
from gllvm_py.data.labels import listing
from gllvm_py.exceptions import DataWarning, FormulaError, InputError
from gllvm_py.formula import (
    BarTerm,
    Design,
    Formula,
    all_columns_formula,
    build_design,
    build_fourth_corner,
    parse_formula,
)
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


@dataclass
class SpeciesEffects:
    """What `formula` and `randomX` hold: each species' `own` design, and `products` of site `designs` and `traits`."""

    intercept: bool = True
    own: Design | None = None
    traits: Columns | None = None
    designs: list[Columns] = field(default_factory=list)
    products: list[Product] = field(default_factory=list)

    @property
    def variables(self) -> set[str]:
        designs = [self.own, *(each.design for each in self.designs)]
        return {name for design in designs if design for name in design.variables}

    def add_random(self, columns: Columns, with_means: bool) -> None:
        if self.own is not None and (both := [name for name in columns.design.columns if name in self.own.columns]):
            raise FormulaError(f"{listing(both)} has both fixed and random slopes. Keep it in one place.")
        first, have = 1 + sum(len(each.names) for each in self.designs), {product.name for product in self.products}
        self.designs.append(columns)
        self.products += [
            Product(name, term, first + place, 0)
            for place, (name, term) in enumerate(zip(columns.names, columns.terms, strict=True))
            if with_means and name != INTERCEPT and name not in have
        ]


class TermReader:
    """`species` and `labels` give the species and the name of each column of the predictor."""

    def __init__(self, options: Options, tables: Tables, species: np.ndarray, labels: pd.Index) -> None:
        self.options, self.tables, self.species, self.labels = options, tables, species, labels
        self.sites = tables.responses.sites
        self.offsets: list[np.ndarray] = []
        self.species_variables: set[str] = set()
        self.placed: set[str] = set()

    def read(self) -> Terms:
        options = self.options
        row_design, random_rows = self._rows()
        slopes, community, random_slopes = self._species_effects(row_design)
        has_intercept = slopes.intercept or options.beta0com
        ordination = self._ordination(has_intercept, row_design)
        fixed_rows = self._fixed_rows(row_design, slopes, has_intercept)
        for argument in ("dist", "distLV"):
            if self.tables.coordinates[argument] is not None and argument not in self.placed:
                advice = "Spatial terms are written corExp(1|...) or corMatern(1|...)."
                warnings.warn(f"{argument} was given, but no term uses it. {advice}", DataWarning, 5)
        offset = np.sum(self.offsets, axis=0) if self.offsets else None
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
        names = ["formula"] + ["randomX"] * (self.tables.TR is None)
        names += ["row_eff", "lvCor"] if self.tables.studyDesign is None else []
        texts = {name: text for name in names if (text := getattr(options, name)) and text not in ("fixed", "random")}
        claimed = {
            variable for name, text in texts.items() for variable in parse_formula(text, argument=name).variables
        }
        return [] if X is None else [name for name in X.columns if name not in claimed]

    def _species_effects(self, rows: Design | None) -> tuple[Slopes, CommunityEffects | None, RandomSlopes | None]:
        options, text = self.options, self.options.formula
        if text is None and not self._uses_traits(None) and not options.explained:
            text = all_columns_formula(self._unclaimed_columns())
        formula = None if text is None else parse_formula(text)
        effects = self._fourth_corner(formula) if self._uses_traits(formula) else self._own_slopes(formula)
        if options.beta0com:
            if not effects.intercept:
                raise InputError("beta0com asks for a common intercept, but formula has none.")
            effects.products.insert(0, Product(INTERCEPT, INTERCEPT, 0, 0))
        groups = self._random_groups(formula.bars if formula else (), effects.traits is not None)
        for columns, _, with_means in groups:
            effects.add_random(columns, with_means)
        self.species_variables = effects.variables
        products, sites = self._without_row_effects(effects.products, effects.designs, rows), len(self.sites)
        return (
            Slopes(effects.own, effects.intercept and not options.beta0com, sites),
            CommunityEffects(effects.designs, effects.traits, products, self.species, sites) if products else None,
            self._random_slopes([group[:2] for group in groups]),
        )

    def _own_slopes(self, formula: Formula | None) -> SpeciesEffects:
        if formula is None or formula.fixed == "1":
            return SpeciesEffects()
        design = self._design(formula.fixed, self._site_table("formula"), "formula")
        return SpeciesEffects(design.intercept, own=design)

    def _fourth_corner(self, formula: Formula | None) -> SpeciesEffects:
        X, TR = self.tables.X, self.tables.TR
        if X is None or TR is None:
            raise InputError("Traits explain responses to site variables, so TR needs X.")
        if formula is None:
            corner = build_fourth_corner(None, X[self._unclaimed_columns()], TR)
        else:
            corner = build_fourth_corner(formula.fixed, X, TR)
        self.offsets += [] if corner.site.offset is None else [corner.site.offset]
        effects = SpeciesEffects(corner.site.intercept, traits=Columns.of(corner.trait, True, True))
        effects.designs.append(Columns.of(corner.site, True, False))
        for name, term, pair in zip(corner.columns, corner.terms, corner.pairs, strict=True):
            effects.products.append(Product(name, term, *(0 if place is None else place + 1 for place in pair)))
            if pair[0] is None and effects.intercept and not self.options.beta0com:
                raise FormulaError(
                    f"Species' own intercepts already hold the main effect of {term}. Drop it, or set beta0com=True."
                )
        return effects

    def _random_slopes(self, groups: list[tuple[Columns, bool]]) -> RandomSlopes | None:
        phylogeny = self.tables.phylogeny
        if groups:
            return RandomSlopes(groups, phylogeny, self.options.colMat_rho_struct == "term", self.species, self.labels)
        if phylogeny is not None:
            raise InputError(
                "colMat correlates species' random effects: add a term such as (0 + x|1) to formula, or randomX."
            )
        return None

    def _uses_traits(self, formula: Formula | None) -> bool:
        """TR may have been given for disp_formula alone."""
        if self.tables.TR is None:
            return False
        named = formula is not None and self.tables.TR.columns.isin(formula.variables).any()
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
                f"{options.explained} constrained or concurrent axes need as many covariates; "
                f"lv_formula has {len(blocks)}."
            )
        return Environment(designs, np.array(blocks), str(options.randomB) if options.randomB else None)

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
        if not needy:
            given = None
        else:
            self.placed.add(argument)
        if isinstance(given, list) and len(given) != len(needy):
            raise InputError(f"{argument} lists {len(given)} tables for {len(needy)} terms that take one.")
        each = dict(zip(needy, given if isinstance(given, list) else [given] * len(needy), strict=True))
        return [Placement(argument, each.get(bar), within, self.options.MaternKappa) for bar in bars]
