"""Effects that species share: a common intercept, mean slopes, and the fourth corner."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gllvm_py.data.labels import INTERCEPT, PRESENCE
from gllvm_py.formula import Design
from gllvm_py.terms.base import Assembly, Estimates, NewSites, Scaling, Share, shares_by_term
from gllvm_py.terms.slopes import CovariateTerm


@dataclass(frozen=True)
class Columns:
    """A design with its intercept as a first column, and measured variables standardised if R would do so."""

    design: Design
    scaling: Scaling
    intercept: bool

    @classmethod
    def of(cls, design: Design, standardise: bool, intercept: bool) -> "Columns":
        matrix = design.matrix
        factors = {name for table in design.factors.values() for name in table.columns}
        measured = np.array(
            [
                standardise and name not in factors and len(np.unique(column)) > 2
                for name, column in zip(design.columns, matrix.T, strict=True)
            ],
            bool,
        )
        scaling = Scaling(np.where(measured, matrix.mean(axis=0), 0), np.where(measured, matrix.std(axis=0, ddof=1), 1))
        return cls(design, scaling, intercept)

    @property
    def names(self) -> list[str]:
        return [INTERCEPT] * self.intercept + self.design.columns

    @property
    def terms(self) -> list[str]:
        return [INTERCEPT] * self.intercept + self.design.terms

    def matrix(self, table: pd.DataFrame | None = None) -> np.ndarray:
        """For the rows of `table`, or else for those that the design was made from."""
        matrix = (self.design if table is None else self.design.transform(table)).matrix
        return np.column_stack([np.ones((len(matrix), int(self.intercept))), self.scaling(matrix)])


@dataclass(frozen=True)
class Product:
    """One coefficient, on column `site` of the site designs times column `trait` of the traits (0 is a constant)."""

    name: str
    term: str
    site: int
    trait: int


class CommunityEffects(CovariateTerm):
    """The columns of `designs`, side by side, follow a constant. Hurdle presences have coefficients of their own."""

    def __init__(
        self, designs: list[Columns], traits: Columns | None, products: list[Product], species: np.ndarray, sites: int
    ) -> None:
        self.designs, self.traits, self.species = designs, traits, species
        self.presence = np.arange(len(species)) > species.max()
        self.parts = 1 + int(self.presence.any())
        self.products = products
        self.used = np.unique([product.site for product in products])
        self.site_names = [INTERCEPT, *(name for design in designs for name in design.names)]
        site_matrix = self._site_matrix(None, sites)
        self.scales = Scaling.of(site_matrix, centre=False).scales
        self.covariates = site_matrix / self.scales
        self.places = np.searchsorted(self.used, [product.site for product in products])
        self.trait_matrix = self._trait_matrix(None)[species]
        self.trait_scales = Scaling.of(self.trait_matrix, centre=False).scales
        self.shift = np.empty(0, np.intp), np.empty(0)

    def _site_matrix(self, table: pd.DataFrame | None, rows: int) -> np.ndarray:
        return np.column_stack([np.ones(rows), *(design.matrix(table) for design in self.designs)])[:, self.used]

    def _trait_matrix(self, table: pd.DataFrame | None) -> np.ndarray:
        """Species by products."""
        matrix = np.ones((self.species.max() + 1, 1)) if self.traits is None else self.traits.matrix(table)
        return matrix[:, [product.trait for product in self.products]]

    def new_covariates(self, new: NewSites) -> np.ndarray:
        for design in self.designs:
            if design.design.offset is not None:
                new.offsets.append(np.asarray(design.design.transform(new.table).offset))
        return self._site_matrix(new.table, len(new.table)) / self.scales

    def register(self, assembly: Assembly) -> None:
        start = np.zeros((self.parts, len(self.products)))
        self.index = assembly.registry.new(start.shape, self._start(assembly), assembly.common_unit)
        self.df = self.index.size
        for part, index in enumerate(self.index):
            design = self.trait_matrix / self.trait_scales * (self.presence == part)[:, None]
            for place in range(len(self.used)):
                chosen = self.places == place
                assembly.species.add_shared(self.first_column + place, design[:, chosen], index[chosen])

    def _start(self, assembly: Assembly) -> np.ndarray:
        level = assembly.working.coefficients[:, -1]
        is_intercept = [product.name == INTERCEPT for product in self.products]
        return np.outer([level[self.presence == part].mean() for part in range(self.parts)], is_intercept)

    def estimates(self, x: np.ndarray) -> list[Estimates]:
        names = [product.name + PRESENCE * part for part in range(self.parts) for product in self.products]
        scale = np.tile(1 / (self.scales[self.places] * self.trait_scales), self.parts)
        found = Estimates.common("B", names, x, self.index.ravel(), scale)
        is_intercept = np.tile([product.name == INTERCEPT for product in self.products], self.parts)
        shifts = np.outer(is_intercept, self.shift[1])
        return [
            replace(
                found,
                values=found.values + shifts @ x[self.shift[0]],
                index=np.hstack([found.index, np.tile(self.shift[0], (len(names), 1))]),
                slopes=np.hstack([found.slopes, shifts]),
            )
        ]

    def _loads(self, x: np.ndarray, traits: np.ndarray, part: np.ndarray | int) -> np.ndarray:
        """Species by products: what each product adds to the coefficient of its covariate."""
        return traits / self.trait_scales * x[self.index[part]]

    def coefficients_of(self, x: np.ndarray, traits: pd.DataFrame) -> np.ndarray:
        """Species by covariates, for species known by their traits alone."""
        return self._loads(x, self._trait_matrix(traits), 0) @ np.eye(len(self.used))[self.places]

    def species_slopes(self, x: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
        """The covariates' names, and each species' slope on each as (values, index, slopes)."""
        belongs = np.eye(len(self.used))[self.places].T / self.scales[:, None]
        slopes = (self.trait_matrix / self.trait_scales)[:, None, :] * belongs
        index = np.repeat(self.index[self.presence.astype(int)], len(self.used), axis=0)
        slopes = slopes.reshape(index.shape)
        return [self.site_names[site] for site in self.used], (slopes * x[index]).sum(axis=1), index, slopes

    def fourth_corner(self, x: np.ndarray) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Site variables by traits, NaN where the formula has no such product, with each cell's (index, slopes)."""
        assert self.traits is not None
        (found,), cells = self.estimates(x), {}
        for part in range(self.parts):
            for place, product in enumerate(self.products, start=part * len(self.products)):
                if product.site and product.trait:
                    cells[self.site_names[product.site] + PRESENCE * part, self.traits.names[product.trait]] = place
        rows, columns = (list(dict.fromkeys(cell[k] for cell in cells)) for k in range(2))
        places = np.array([cells.get((row, column), -1) for row in rows for column in columns], int)
        values = np.where(places >= 0, found.values[places], np.nan).reshape(len(rows), len(columns))
        table = pd.DataFrame(values, pd.Index(rows, name="term"), pd.Index(columns, name="trait"))
        return table, found.index[places], found.slopes[places]

    def shares(self, x: np.ndarray) -> list[Share]:
        """Traits explain species' slopes, so their products count towards the site variable that they modify."""
        terms = [INTERCEPT, *(term for design in self.designs for term in design.terms)]
        slopes = self._loads(x, self.trait_matrix, self.presence.astype(int)) @ np.eye(len(self.used))[self.places]
        return shares_by_term([terms[site] for site in self.used], self.covariates, slopes)
