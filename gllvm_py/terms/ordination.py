"""Latent axes: unconstrained, concurrent or constrained, with linear or unimodal responses."""

from dataclasses import dataclass, replace

import numpy as np

from gllvm_py._fit.layout import NO_INDEX, Component, SmallMap, constant_map
from gllvm_py._fit.problem import Axes
from gllvm_py._linalg.packed import packed_size
from gllvm_py.covariance import Independent
from gllvm_py.families.parameters import NON_NEGATIVE
from gllvm_py.formula import Design
from gllvm_py.terms.base import ZERO_SD, Assembly, NewSites, Scaling, SlotPredictor, Term
from gllvm_py.terms.factors import CholeskyFactor
from gllvm_py.terms.groups import Levels
from gllvm_py.terms.new_levels import locate

START_CURVATURE = 0.05


@dataclass(frozen=True)
class Environment:
    """The covariates of the ordination. Coefficients with the same number in `blocks` are correlated, if random."""

    designs: list[Design]
    blocks: np.ndarray
    random: str | None

    @property
    def names(self) -> list[str]:
        return [name for design in self.designs for name in design.columns]

    @property
    def terms(self) -> list[str]:
        return [term for design in self.designs for term in design.terms]

    @property
    def matrix(self) -> np.ndarray:
        return np.hstack([design.matrix for design in self.designs])


class Ordination(Term):
    """The parameters as the optimiser holds them; `reported_axes` turns them to the axes that users see."""

    def __init__(
        self, environment: Environment | None, levels: Levels | None, common_tolerances: bool, centre: bool
    ) -> None:
        self.environment, self.levels, self.common_tolerances = environment, levels, common_tolerances
        if environment is not None:
            self.scaling = Scaling.of(environment.matrix, centre)
            if environment.random not in (None, "P"):
                # One variance serves all coefficients, so the covariates' units are part of the model.
                common = np.sqrt((self.scaling.scales**2).mean())
                self.scaling = replace(self.scaling, scales=np.full(len(self.scaling.scales), common))

    def register(self, assembly: Assembly) -> None:
        self.shape = shape = assembly.shape
        registry, sites, first_hyper = assembly.registry, assembly.sites, len(assembly.sites.hyper)
        loadings = registry.new((assembly.species.rows, shape.axes), unit=assembly.unit[:, None])
        assembly.species.add_local(shape.covariates, loadings)
        covariates = self.scaling(self.environment.matrix) if self.environment else np.empty((sites.rows, 0))
        self.axes = axes = Axes(loadings, covariates)
        self.angles = NO_INDEX
        self.df = loadings.size
        if shape.quadratic:
            self._add_curvatures(assembly)
        self._add_scales(assembly)
        if shape.local_axes:
            axes.residuals = registry.new((sites.rows, shape.local_axes))
            axes.roots = registry.new((sites.rows, packed_size(shape.local_axes)), unit=0.5)
            sites.add_local(0, np.hstack([axes.residuals, axes.roots]))
            sites.random_slots = max(sites.random_slots, shape.local_axes)
        elif self.levels is not None:
            self._add_correlated_residuals(assembly, self.levels)
        if self.environment is not None and self.environment.random:
            self._add_random_coefficients(assembly, self.environment)
        elif self.environment is not None:
            axes.coefficients = registry.new((covariates.shape[1], len(shape.explained_axes)))
            for axis, index in zip(shape.explained_axes, axes.coefficients.T, strict=True):
                sites.add_shared(shape.first_slot + axis, covariates, index)
            self.df += axes.coefficients.size
        self.df += len(sites.hyper) - first_hyper - len(self.symmetries()) - self.has_spare_scale

    def _add_curvatures(self, assembly: Assembly) -> None:
        axes, first = self.axes, self.shape.covariates + self.shape.axes
        unit = np.full((1, 1), assembly.common_unit) if self.common_tolerances else assembly.unit[:, None]
        start, self.curvature_unit = NON_NEGATIVE.raw(START_CURVATURE * unit), unit
        index = assembly.registry.new((len(unit), self.shape.axes), start, 0.3 * np.sqrt(np.minimum(unit, 1)))
        axes.curvatures = np.broadcast_to(index, axes.loadings.shape)
        self.df += index.size
        if self.common_tolerances:
            for axis, column in enumerate(axes.curvatures.T):
                assembly.species.add_tied(first + axis, column)
        else:
            assembly.species.add_local(first, index)

    def _add_scales(self, assembly: Assembly) -> None:
        """Residual scales. Beside random coefficients they are the sines of angles whose cosines scale those."""
        shape, axes, random = self.shape, self.axes, self.environment.random if self.environment else None
        c, d = shape.concurrent, shape.residual_axes
        # Correlated residuals get a scale although loadings could carry it: curvature in it sees q's covariance adapt.
        free = np.arange(c if random else 0, d if self.levels else c)
        if random in ("LV", "P", "single") and c:
            self.angles = assembly.sites.add_hyper(
                assembly.registry.new(1 if random == "single" else c, np.pi / 4, 0.4)
            )
        own = assembly.sites.add_hyper(assembly.registry.new(len(free), 1.0, 0.4))
        count = len(self.angles)

        def scales(hyper: np.ndarray) -> np.ndarray:
            values = np.ones((*hyper.shape[:-1], d), hyper.dtype)
            values[..., free] = hyper[..., count:]
            if count:
                values[..., :c] = np.sin(hyper[..., :count])
            return values

        self.free_scales = dict(zip(free, own, strict=True))
        axes.scales = SmallMap(np.concatenate([self.angles, own]), scales) if count or len(free) else None
        axes.free_scales = own if len(free) and not random else None

    def _add_correlated_residuals(self, assembly: Assembly, levels: Levels) -> None:
        scales = self.axes.scales
        for axis in range(self.shape.residual_axes):
            factor = constant_map(np.ones((1, 1)))
            if scales is not None:
                factor = SmallMap(scales.index, lambda hyper, axis=axis: scales.function(hyper)[..., axis, None, None])  # type: ignore[misc]
            component = Component(
                np.array([axis]),
                levels.structure,
                levels.level,
                np.ones((assembly.sites.rows, 1, 1)),
                factor,
                assembly.registry.new((levels.structure.size, 1)),
                levels.new_angle(assembly),
                [np.array([self.free_scales[axis]])] if axis in self.free_scales else None,
            )
            self.axes.correlated.append(component)
            assembly.sites.add_group([component])

    def _add_random_coefficients(self, assembly: Assembly, environment: Environment) -> None:
        """One level holds all coefficients, axis after axis."""
        explained, covariates, c = self.shape.explained_axes, self.axes.covariates, self.shape.concurrent
        k, count, own_variances = covariates.shape[1], len(self.angles), environment.random == "P"
        self.factor = factor = CholeskyFactor(assembly, assembly.sites, environment.blocks, 1.0, not own_variances)
        # Scores start near unit variance, except where the model fixes the coefficients' SD at one.
        self.coefficient_scale = 1.0 if own_variances else 1 / np.sqrt(k)
        if environment.random == "iid" and c:
            self.coefficient_scale = float(self.scaling.scales[0])

        def axis_sds(angles: np.ndarray) -> np.ndarray:
            sds = np.full((*angles.shape[:-1], len(explained)), self.coefficient_scale, angles.dtype)
            if count:
                sds[..., :c] *= np.cos(angles)
            return sds

        def joint(hyper: np.ndarray) -> np.ndarray:
            diagonal = axis_sds(hyper[..., :count])[..., None] * np.eye(len(explained))
            blocks = diagonal[..., :, None, :, None] * factor(hyper[..., count:])[..., None, :, None, :]
            return blocks.reshape(*hyper.shape[:-1], len(explained) * k, -1)

        self.axis_sds = SmallMap(self.angles, axis_sds)
        self.axes.random_coefficients = Component(
            explained,
            Independent(1),
            np.zeros(len(covariates), np.intp),
            np.einsum("ab,ik->iabk", np.eye(len(explained)), covariates).reshape(len(covariates), len(explained), -1),
            SmallMap(np.concatenate([self.angles, factor.index]), joint),
            assembly.registry.new((1, len(explained) * k)),
        )
        assembly.sites.add_group([self.axes.random_coefficients])

    def residual_scales(self, x: np.ndarray) -> np.ndarray:
        """For every axis; zero on constrained ones."""
        scales = np.zeros(self.shape.axes)
        scales[: self.shape.residual_axes] = self.axes.scales(x) if self.axes.scales else 1
        return scales

    def coefficients(self, x: np.ndarray) -> np.ndarray:
        """Scaled covariates by axes; zero on unconstrained axes."""
        axes, coefficients = self.axes, np.zeros((self.axes.covariates.shape[1], self.shape.axes))
        if axes.coefficients is not None:
            coefficients[:, self.shape.explained_axes] = x[axes.coefficients]
        elif axes.random_coefficients is not None:
            coefficients[:, self.shape.explained_axes] = (
                axes.random_coefficients.effects(x).reshape(-1, len(coefficients)).T
            )
        return coefficients

    @property
    def axes_differ(self) -> bool:
        """Whether residual axes have parameters of their own, and so cannot be mixed."""
        return self.levels is not None and self.levels.structure.parameter is not None

    def symmetries(self, flat: np.ndarray | None = None) -> list[tuple[int, int, int]]:
        """Changes of axes that leave the model as it is: (a, b, -1) turns a towards b, (a, b, 1) shears or scales.

        `flat` marks concurrent axes that have lost their residual, and so gained a constrained axis' symmetries.
        """
        shape, random = self.shape, self.environment.random if self.environment else None
        kinds = np.repeat(
            ["concurrent", "unconstrained", "constrained"], [shape.concurrent, shape.unconstrained, shape.constrained]
        )
        if flat is not None:
            kinds = np.where(flat & (kinds == "concurrent"), "constrained", kinds)
        found = []
        for a, kind in enumerate(kinds):
            if a in self.free_scales or (kind == "constrained" and not random):
                found.append((a, a, 1))
            for b, other in enumerate(kinds[:a]):
                pair = {kind, other}
                if shape.quadratic:
                    turns, shears = pair == {"constrained"} and self.common_tolerances and not random, False
                elif pair == {"constrained"}:
                    turns, shears = True, not random
                elif pair == {"concurrent", "constrained"}:
                    turns, shears = not random, False
                else:
                    alike = pair == {"unconstrained"} or (pair == {"concurrent"} and random not in ("LV", "P"))
                    turns, shears = alike and not self.axes_differ, False
                found += [(a, b, -1)] * turns + [(a, b, 1)] * shears
        return found

    @property
    def has_spare_scale(self) -> bool:
        """Loadings can carry the common scale of the covariates' own variances."""
        return self.environment is not None and self.environment.random == "P"

    def without_spare_scale(self, x: np.ndarray) -> np.ndarray:
        """The same model with the covariates' variances summing to one, the loadings taking up the rest.

        Each axis then has unit prior variance at any angle, so that standard errors do not depend on where along that
        scale the optimiser stopped.
        """
        size, axes, x = np.linalg.norm(x[self.factor.index]), self.axes, x.copy()
        if size < ZERO_SD:
            return x
        explained, stretch = size * np.cos(x[self.angles]), np.ones(self.shape.axes)
        stretch[self.shape.explained_axes] = size
        stretch[: len(self.angles)] = np.hypot(np.sin(x[self.angles]), explained)
        x[self.angles] = np.arctan2(np.sin(x[self.angles]), explained)
        x[self.factor.index] /= size
        x[axes.loadings] *= stretch
        if axes.curvatures is not None:
            x[axes.curvatures] = np.arcsinh(np.sinh(x[axes.curvatures]) * stretch)
        return x

    def predictor(self, new: NewSites) -> SlotPredictor:
        d, covariates, residual_axes = self.shape.axes, None, self.shape.residual_axes
        if self.environment is not None:
            covariates = self.scaling(
                np.hstack([each.transform(new.table).matrix for each in self.environment.designs])
            )
        located = locate(self.levels, new) if self.levels else None

        def add(x: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
            scales = self.residual_scales(x)
            if covariates is not None:
                mean[:, :d] += covariates @ self.coefficients(x)
            if located is None:
                variance[:, :d] += scales**2
                return
            for axis, component in zip(range(residual_axes), self.axes.correlated, strict=True):
                u, left = located(x[component.index], component.angle_at(x))
                mean[:, axis] += scales[axis] * u[:, 0]
                variance[:, axis] += scales[axis] ** 2 * left

        return add
