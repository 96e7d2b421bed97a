"""Row effects: what a site adds to every species alike."""

import numpy as np
import pandas as pd

from gllvm_py._fit.layout import NO_INDEX, Component, SmallMap
from gllvm_py._fit.problem import Alias
from gllvm_py.data.labels import INTERCEPT, listing
from gllvm_py.formula import Design
from gllvm_py.terms.base import Assembly, Effects, Estimates, NewSites, Scaling, Share, SlotPredictor, Term
from gllvm_py.terms.community import Columns
from gllvm_py.terms.factors import CholeskyFactor, component_slopes, correlation_blocks
from gllvm_py.terms.groups import Levels
from gllvm_py.terms.new_levels import locate

FIXED_ROWS = "Fixed row effects"
FAR = 30.0


class FixedRows(Term):
    """A fixed formula over sites, or with no `design` an effect for each site.

    What the species' own `covariates` could carry is left to them. `shift` is what centring took from the intercept.
    The effect of an `empty` site is minus infinity, and is held far out.
    """

    def __init__(
        self, design: Design | None, sites: pd.Index, covariates: np.ndarray, has_intercept: bool, empty: np.ndarray
    ) -> None:
        self.empty, self.reference = empty, int(np.argmin(empty))
        self.design, self.sites, self.own, self.has_intercept = design, sites, covariates, has_intercept
        if design is not None:
            self.scaling = Scaling.of(design.matrix, centre=has_intercept)
            self.matrix = self.scaling(design.matrix)

    def register(self, assembly: Assembly) -> None:
        self.columns, column = assembly.species.rows, assembly.sites.width - 1
        if self.design is None:
            self.index = assembly.registry.new(len(self.sites), -FAR * self.empty, assembly.common_unit, self.empty)
            assembly.sites.add_local(column, self.index)
            directions, coefficients, carried = self.own, np.eye(self.own.shape[1]), self.own * ~self.empty[:, None]
            self.shift = (self.index[[self.reference]], np.ones(1)) if self.has_intercept else (NO_INDEX, np.empty(0))
        else:
            self.index = assembly.registry.new(self.matrix.shape[1], unit=assembly.common_unit)
            assembly.sites.add_shared(column, self.matrix, self.index)
            explained = np.linalg.lstsq(self.matrix, self.own)[0]
            _, sizes, right = np.linalg.svd(self.own - self.matrix @ explained, full_matrices=False)
            coefficients = right[sizes < 1e-7 * np.sqrt(len(self.own))].T
            directions, carried = explained @ coefficients, self.own @ coefficients
            self.shift = self.index, -self.scaling.centres / self.scaling.scales
        projector = np.linalg.pinv(carried) if self.design is None else np.linalg.pinv(carried) @ self.matrix
        shape = assembly.shape
        absorbs = self.design is None and not (shape.random_coefficients or shape.quadratic)
        axes = np.arange(shape.residual_axes, shape.axes) if absorbs else NO_INDEX
        self.alias = (
            Alias(self.index, directions, coefficients, projector, axes) if coefficients.size + len(axes) else None
        )
        self.df = len(self.index) - coefficients.shape[1] - len(axes)
        self.species, self.first_loading = assembly.species, shape.covariates

    def gauges(self, x: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        if self.alias is None:
            return []
        loadings = self.species.local_index[
            :, np.searchsorted(self.species.local_columns, self.first_loading + self.alias.axes)
        ]
        means = [(index, np.ones(len(index))) for index in loadings.T]
        return [(self.index, weights) for weights in self.alias.projector] + means

    def estimates(self, x: np.ndarray) -> list[Estimates]:
        if self.design is not None:
            return [Estimates.common("row_params_fixed", self.design.columns, x, self.index, 1 / self.scaling.scales)]
        shown = np.arange(len(self.index)) != (self.reference if self.has_intercept else -1)
        index = np.column_stack([self.index, np.full(len(self.index), self.index[self.reference])])[shown]
        slopes, names = np.tile([1.0, -self.has_intercept], (len(index), 1)), [str(site) for site in self.sites[shown]]
        values = np.where(self.empty[shown], -np.inf, (x[index] * slopes).sum(axis=1))
        return [Estimates("row_params_fixed", np.full(len(index), -1), names, values, index, slopes, self.empty[shown])]

    def shares(self, x: np.ndarray) -> list[Share]:
        effect = (
            np.maximum(x[self.index], x[self.index[~self.empty]].min())
            if self.design is None
            else self.matrix @ x[self.index]
        )
        return [Share(FIXED_ROWS, effect[:, None], np.ones((self.columns, 1)))]

    def notes(self, x: np.ndarray) -> list[str]:
        found = []
        if self.design is None and self.empty.any():
            found.append(f"Nothing was seen at {listing(self.sites[self.empty])}, so the row effect is minus infinity.")
        if self.alias is not None and len(self.alias.projector) > int(self.design is None and self.has_intercept):
            found.append("What the fixed row effects share with the covariates is left in the species' slopes.")
        return found

    def predictor(self, new: NewSites) -> SlotPredictor:
        """A site effect of its own cannot be known for a new site, which gets the average."""
        matrix = None
        if self.design is not None:
            design = self.design.transform(new.table)
            new.offsets += [] if design.offset is None else [design.offset]
            matrix = self.scaling(design.matrix)

        def add(x: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
            mean[:, -1] += x[self.index[~self.empty]].mean() if matrix is None else matrix @ x[self.index]

        return add


class RandomRows(Term):
    """One bar term. All of them share `group`, and so one joint q, which keeps nested variances apart."""

    def __init__(self, levels: Levels, columns: Columns, correlated: bool, group: list[Component]) -> None:
        self.levels, self.design, self.correlated, self.group = levels, columns, correlated, group
        self.scales = Scaling.of(columns.matrix(), centre=False).scales
        name = levels.name
        self.names = [name] if columns.names == [INTERCEPT] else [f"{name} {each}" for each in columns.names]

    def register(self, assembly: Assembly) -> None:
        count, levels, self.columns = len(self.names), self.levels, assembly.species.rows
        blocks = correlation_blocks([(count, self.correlated)])
        self.factor = CholeskyFactor(assembly, assembly.sites, blocks, assembly.common_unit)
        self.component = Component(
            np.array([assembly.shape.axes]),
            levels.structure,
            levels.level,
            (self.design.matrix() / self.scales)[:, None, :],
            SmallMap(self.factor.index, self.factor),
            assembly.registry.new((levels.structure.size, count)),
            levels.new_angle(assembly),
            self.factor.column_scales,
        )
        self.group.append(self.component)
        if len(self.group) == 1:
            assembly.sites.add_group(self.group)
        self.df = len(self.factor.index) + len(self.component.angle)

    def estimates(self, x: np.ndarray) -> list[Estimates]:
        levels, absent = self.levels, bool(self.factor.at_zero(x).all())
        return [
            self.factor.sds("sigma", self.names, x, self.scales),
            *self.factor.correlations("sigmaijr", self.design.names, x, f"{levels.name} "),
            *levels.parameter(f"{levels.structure.parameter}_row", levels.name, x, self.component.angle, absent),
        ]

    def effects(self, x: np.ndarray) -> dict[str, Effects]:
        values, index, slopes = component_slopes(self.component, x, self.levels.label_levels, 1 / self.scales)
        return {self.levels.name: Effects(pd.DataFrame(values, self.levels.labels, self.design.names), index, slopes)}

    def shares(self, x: np.ndarray) -> list[Share]:
        effect = (self.component.basis[:, 0] * self.component.effects(x)[self.component.level]).sum(axis=1)
        return [Share(self.levels.name, effect[:, None], np.ones((self.columns, 1)))]

    def predictor(self, new: NewSites) -> SlotPredictor:
        component, located, basis = (
            self.component,
            locate(self.levels, new),
            self.design.matrix(new.table) / self.scales,
        )

        def add(x: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
            (u, left), loads = located(x[component.index], component.angle_at(x)), basis @ component.factor(x)
            mean[:, -1] += (loads * u).sum(axis=1)
            variance[:, -1] += left * (loads**2).sum(axis=1)

        return add
