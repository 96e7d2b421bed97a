"""The terms that `formula` and `randomX` ask for."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gllvm_py.data.labels import INTERCEPT, listing
from gllvm_py.exceptions import FormulaError, InputError
from gllvm_py.formula import Design, Formula, parse_formula
from gllvm_py.formula.fourth_corner import build_fourth_corner
from gllvm_py.formula.parse import BarTerm, all_columns_formula
from gllvm_py.specification.designs import DesignSource
from gllvm_py.terms.community import Columns, CommunityEffects, Product
from gllvm_py.terms.random_slopes import RandomSlopes
from gllvm_py.terms.slopes import Slopes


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


class SpeciesEffectsReader:
    """After `read`, `variables` holds the columns that the terms use."""

    def __init__(self, source: DesignSource, species: np.ndarray, labels: pd.Index) -> None:
        self.source, self.options, self.tables = source, source.options, source.tables
        self.species, self.labels, self.sites = species, labels, source.tables.responses.sites
        self.variables: set[str] = set()

    def read(self, rows: Design | None) -> tuple[Slopes, CommunityEffects | None, RandomSlopes | None]:
        options, text = self.options, self.options.formula
        if text is None and not self._uses_traits(None) and not options.explained:
            text = all_columns_formula(self.source.unclaimed_columns())
        formula = None if text is None else parse_formula(text)
        effects = self._fourth_corner(formula) if self._uses_traits(formula) else self._own_slopes(formula)
        if options.beta0com:
            if not effects.intercept:
                raise InputError("beta0com asks for a common intercept, but formula has none.")
            effects.products.insert(0, Product(INTERCEPT, INTERCEPT, 0, 0))
        groups = self._random_groups(formula.bars if formula else (), effects.traits is not None)
        for columns, _, with_means in groups:
            effects.add_random(columns, with_means)
        self.variables = effects.variables
        products, sites = self._without_row_effects(effects.products, effects.designs, rows), len(self.sites)
        return (
            Slopes(effects.own, effects.intercept and not options.beta0com, sites),
            CommunityEffects(effects.designs, effects.traits, products, self.species, sites) if products else None,
            self._random_slopes([group[:2] for group in groups]),
        )

    def _own_slopes(self, formula: Formula | None) -> SpeciesEffects:
        if formula is None or formula.fixed == "1":
            return SpeciesEffects()
        design = self.source.design(formula.fixed, self.source.site_table("formula"), "formula")
        return SpeciesEffects(design.intercept, own=design)

    def _fourth_corner(self, formula: Formula | None) -> SpeciesEffects:
        X, TR = self.tables.X, self.tables.TR
        if X is None or TR is None:
            raise InputError("Traits explain responses to site variables, so TR needs X.")
        if formula is None:
            corner = build_fourth_corner(None, X[self.source.unclaimed_columns()], TR)
        else:
            corner = build_fourth_corner(formula.fixed, X, TR)
        self.source.offsets += [] if corner.site.offset is None else [corner.site.offset]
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
            design = self.source.design(bar.effects, self.source.site_table("formula"), "a bar term of formula")
            groups.append((Columns.of(design, standardise, design.intercept), bar.correlated, True))
        if self.options.randomX:
            design = self.source.design(self.options.randomX, self.source.site_table("randomX"), "randomX")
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
