"""Everything that defines one model on one data set, as arrays."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gllvm_py._fit.layout import NO_INDEX, Component, Side, SmallMap
from gllvm_py._fit.natural import NaturalParameters
from gllvm_py._fit.working import Working
from gllvm_py._linalg.packed import packed_size
from gllvm_py.families import Community
from gllvm_py.families.parameters import NON_NEGATIVE

FAR_LOADING = 12.0


@dataclass(frozen=True)
class Shape:
    """The columns of the two tables.

    Axes are ordered concurrent, unconstrained, constrained, so that those with a residual come first.
    A site's row: residual means and their Cholesky parameters (where each site has its own), then the slots:
    one for each axis and one for the row effect. A species' row: a coefficient for each covariate (those with
    random slopes first), loadings, curvatures if quadratic, and the family's parameters.
    """

    covariates: int
    concurrent: int = 0
    unconstrained: int = 0
    constrained: int = 0
    own_residuals: bool = True
    random_coefficients: bool = False
    quadratic: bool = False
    row_effect: bool = False

    @cached_property
    def residual_axes(self) -> int:
        return self.concurrent + self.unconstrained

    @cached_property
    def axes(self) -> int:
        return self.residual_axes + self.constrained

    @cached_property
    def local_axes(self) -> int:
        return self.residual_axes if self.own_residuals else 0

    @cached_property
    def random_axes(self) -> int:
        return self.axes if self.random_coefficients else self.residual_axes

    @cached_property
    def slots(self) -> int:
        return self.axes + self.row_effect

    @cached_property
    def first_slot(self) -> int:
        return self.local_axes + packed_size(self.local_axes)

    @cached_property
    def first_family_column(self) -> int:
        return self.covariates + self.axes * (1 + self.quadratic)

    @cached_property
    def explained_axes(self) -> np.ndarray:
        """The axes that depend on covariates."""
        return np.r_[: self.concurrent, self.residual_axes : self.axes]


@dataclass
class Axes:
    """The places in x of an ordination's parameters.

    Scores are covariates @ coefficients + scales * residuals. `free_scales` holds the scales where each is a
    parameter of its own. Correlated residuals and random coefficients are components instead.
    """

    loadings: np.ndarray
    covariates: np.ndarray
    curvatures: np.ndarray | None = None
    residuals: np.ndarray = field(default_factory=lambda: NO_INDEX)
    roots: np.ndarray = field(default_factory=lambda: NO_INDEX)
    coefficients: np.ndarray | None = None
    scales: SmallMap | None = None
    free_scales: np.ndarray | None = None
    correlated: list[Component] = field(default_factory=list)
    random_coefficients: Component | None = None


@dataclass(frozen=True)
class Alias:
    """Row effects that species' own coefficients could carry: `directions` of one equal `coefficients` of the other.

    `projector` measures how much of each direction the row effects hold, which is kept at zero. They can
    also carry the mean loading on `axes`, which is kept at zero too.
    """

    index: np.ndarray
    directions: np.ndarray
    coefficients: np.ndarray
    projector: np.ndarray
    axes: np.ndarray


@dataclass(frozen=True)
class Penalty:
    """Precisions, for each column of the predictor, of the normal priors on loadings and on standardised slopes.

    A predictor that passes its column's `ceilings`, offset apart, pays half the square of the excess.
    """

    loadings: np.ndarray | None = None
    slopes: np.ndarray | None = None
    ceilings: np.ndarray | None = None


@dataclass
class Problem:
    """`y` is predictor columns by sites; `trials` and `offset` broadcast to it.

    `own_columns` are the covariates in which each species has a free coefficient, the intercept first if it is one.
    """

    community: Community
    y: np.ndarray
    trials: np.ndarray
    offset: np.ndarray | None
    working: Working
    unit: np.ndarray
    covariates: np.ndarray
    own_columns: np.ndarray
    own_intercept: bool
    shape: Shape
    sites: Side
    species: Side
    natural: NaturalParameters
    axes: Axes
    alias: Alias | None
    start: np.ndarray
    units: np.ndarray
    held: np.ndarray

    @cached_property
    def sides(self) -> tuple[Side, Side]:
        return self.sites, self.species

    @cached_property
    def hyper(self) -> np.ndarray:
        return np.concatenate([self.sites.hyper, self.species.hyper])

    @cached_property
    def free_entries(self) -> list[np.ndarray]:
        """For each side, rows by its `columns`: zero where a local parameter is held, and otherwise one."""
        return [
            np.hstack([~self.held[side.local_index], np.ones((side.rows, len(side.shared_columns)))])
            for side in self.sides
        ]

    @cached_property
    def own_design(self) -> np.ndarray:
        return self.covariates[:, self.own_columns]

    @cached_property
    def own_solver(self) -> np.ndarray:
        """Least-squares coefficients on `own_design` are this times the response."""
        return np.linalg.pinv(self.own_design)

    @cached_property
    def own_inverse_gram(self) -> np.ndarray:
        return self.own_solver @ self.own_solver.T

    @cached_property
    def own_index(self) -> np.ndarray:
        """Species by own columns."""
        return self.species.local_index[:, np.searchsorted(self.species.local_columns, self.own_columns)]

    @cached_property
    def may_be_zero(self) -> np.ndarray:
        """The places of the families' parameters whose boundary is at zero."""
        index = self.species.fixed.at(np.arange(len(self.start), dtype=float))[:, self.shape.first_family_column :]
        return index[self.natural.mappings == NON_NEGATIVE.mapping].astype(np.intp)

    @cached_property
    def log_records(self) -> np.ndarray:
        """The log of each column's largest response, less its offset; infinite unless the link is the log."""
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.offset is None:
                records = np.log(np.fmax.reduce(self.y, axis=1))
            else:
                offsets = np.broadcast_to(self.offset, self.y.shape)
                records = np.array([np.fmax.reduce(np.log(y) - own) for y, own in zip(self.y, offsets, strict=True)])
        return np.where(self.community.per_column(lambda member: member.family.link_name == "log"), records, np.inf)

    @cached_property
    def has_random_effects(self) -> bool:
        return bool(self.sites.random_slots or self.species.random_slots)

    def far_loadings(self, x: np.ndarray) -> np.ndarray:
        """The columns whose loadings are running off."""
        return np.abs(x[self.axes.loadings]).max(axis=1, initial=0) > FAR_LOADING * self.unit

    def scores(self, x: np.ndarray) -> np.ndarray:
        """Sites by slots: the predicted axes, then the row effect."""
        shape = self.shape
        slots = np.zeros((self.sites.rows, shape.slots))
        if self.sites.width > shape.first_slot:
            slots += self.sites.table(x)[:, shape.first_slot :]
        if shape.local_axes:
            slots[:, : shape.local_axes] += x[self.axes.residuals] * (self.axes.scales(x) if self.axes.scales else 1)
        return slots
