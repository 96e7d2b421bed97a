"""The axes that users see: of unit variance, principal where the model leaves them free, ordered, and signed."""

from copy import copy
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.linalg import orthogonal_procrustes

from gllvm_py._fit.layout import NO_INDEX, SmallMap, constant_map
from gllvm_py._fit.recentre import independent_axes
from gllvm_py._kernels.rows import FLOOR
from gllvm_py.families.parameters import NEGLIGIBLE, NON_NEGATIVE
from gllvm_py.terms.base import Estimates, Share, shares_by_term
from gllvm_py.terms.factors import component_slopes
from gllvm_py.terms.ordination import Ordination

FLAT = 5e-3  # a residual SD this small, on an axis of unit variance, is on its boundary
Linearised = tuple[np.ndarray, np.ndarray, np.ndarray]  # values, and the index and slopes of each


class ReportedAxes:
    """Reported scores are the optimiser's times `turn`, and reported loadings its times `counter`.

    They come in R's order: concurrent, constrained, unconstrained. `source` is the optimiser's axis behind each,
    where axes are only reordered. What is named `own_` is on the optimiser's axes.
    """

    def __init__(self, ordination: Ordination, x: np.ndarray) -> None:
        self.ordination, self.axes, self.shape, self.x = ordination, ordination.axes, ordination.shape, x
        shape, loadings = self.shape, x[self.axes.loadings]
        self.random = ordination.environment.random if ordination.environment else None
        self.own_explained = self.axes.covariates @ ordination.coefficients(x)
        self.own_scales = ordination.residual_scales(x)
        turn = self._principal(loadings)
        turned = loadings @ np.linalg.pinv(turn).T
        strength = (turned**2).sum(axis=0)
        if self.axes.curvatures is not None:
            strength += 2 * ((NON_NEGATIVE.natural(x[self.axes.curvatures])[0] / turn.diagonal() ** 2) ** 2).sum(axis=0)
        kind = np.repeat([0, 2, 1], [shape.concurrent, shape.unconstrained, shape.constrained])
        self.source = np.lexsort([-strength, kind])
        self.turn = (turn * np.where((turned**3).sum(axis=0) < 0, -1, 1))[:, self.source]
        self.counter = np.linalg.pinv(self.turn).T
        self.explained = np.arange(shape.concurrent + shape.constrained)
        self.names = [f"CLV{k + 1}" for k in self.explained] + [f"LV{k + 1}" for k in range(shape.unconstrained)]
        self.flat = self.own_flat[self.source]

    def _spread(self, turn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The explained and the residual second moments of turned scores."""
        explained, residual = self.own_explained @ turn, self.own_scales[:, None] * turn
        return explained.T @ explained / len(explained), residual.T @ residual

    def _principal(self, loadings: np.ndarray) -> np.ndarray:
        shape, c, turn = self.shape, self.shape.concurrent, np.eye(self.shape.axes)
        mixable = not (shape.quadratic or self.random)
        if c > 1 and mixable and not self.ordination.axes_differ:
            turn[:c, :c] = independent_axes(loadings[:, :c], np.diag(self.own_scales[:c]))[0].T
        explained, residual = (each.diagonal() for each in self._spread(turn))
        self.own_flat = (residual < FLAT**2 * (explained + residual)) & (np.arange(shape.axes) < c)
        rigid = np.flatnonzero(self.own_flat | (np.arange(shape.axes) >= shape.residual_axes))
        loose = np.flatnonzero(~self.own_flat[:c])
        if mixable and len(rigid) and len(loose):
            turned = loadings @ np.linalg.pinv(turn).T
            turn[:, loose] += turn[:, rigid] @ np.linalg.lstsq(turned[:, loose], turned[:, rigid])[0].T
        groups = [rigid, np.arange(c, shape.residual_axes), loose if self.random in ("single", "iid") else NO_INDEX]
        variances = sum(self._spread(turn)).diagonal().copy()  # type: ignore[union-attr]
        if self.random:
            for group in groups[::2]:
                variances[group] = variances[group].mean() if len(group) else 1
        turn /= np.sqrt(np.where(variances > 1e-20, variances, 1.0))
        for group in groups:
            if len(group) > 1 and not shape.quadratic and (group is rigid or not self.ordination.axes_differ):
                if group is rigid and mixable:
                    spectrum, vectors = np.linalg.eigh(self._spread(turn[:, group])[0])
                    turn[:, group] = turn[:, group] @ (vectors / np.sqrt(np.maximum(spectrum, 1e-12)))
                own = (loadings @ np.linalg.pinv(turn).T)[:, group]
                turn[:, group] = turn[:, group] @ np.linalg.eigh(own.T @ own)[1][:, ::-1]
        return turn

    def turned_to(self, theirs: np.ndarray) -> "ReportedAxes":
        """These axes with their loadings as near to `theirs` as the model's symmetries allow.

        Axes of one kind are rotated where the model leaves them free, and are otherwise only reordered and flipped.
        """
        from scipy.optimize import linear_sum_assignment

        ours, shape = self.loadings(self.x), self.shape
        change, order, symmetries = np.zeros((shape.axes,) * 2), np.arange(shape.axes), self.ordination.symmetries()
        for kind, group in enumerate(np.split(order.copy(), np.cumsum([shape.concurrent, shape.constrained]))):
            # Concurrent axes are reported with independent residuals, which a rotation would undo.
            free = kind and all((a, b, -1) in symmetries for b, a in combinations(sorted(self.source[group]), 2))
            if free and len(group) > 1:
                change[np.ix_(group, group)] = orthogonal_procrustes(ours[:, group], theirs[:, group])[0]
                continue
            agreement = theirs[:, group].T @ ours[:, group]
            wanted, found = linear_sum_assignment(np.abs(agreement), maximize=True)
            change[group[found], group], order[group] = np.copysign(1, agreement[wanted, found]), group[found]
        turned = copy(self)
        turned.turn, turned.counter = self.turn @ change, self.counter @ change
        turned.source, turned.flat = self.source[order], self.flat[order]
        return turned

    def loadings(self, x: np.ndarray) -> np.ndarray:
        return x[self.axes.loadings] @ self.counter

    def curvatures(self, x: np.ndarray) -> np.ndarray:
        """D, in eta = loadings @ z - D @ z^2."""
        if self.axes.curvatures is None:
            return np.zeros(self.axes.loadings.shape)
        return NON_NEGATIVE.natural(x[self.axes.curvatures])[0] @ self.counter**2

    def linear_curvatures(self) -> Linearised:
        assert self.axes.curvatures is not None
        index, scale = self.axes.curvatures[:, self.source], (self.counter**2).sum(axis=0)
        values, slopes = NON_NEGATIVE.natural(self.x[index])
        values = np.where(
            values * scale < 10 * NEGLIGIBLE * self.ordination.curvature_unit + 2 * FLOOR * scale, 0.0, values * scale
        )
        return values, index.reshape(-1, 1), (slopes * scale).reshape(-1, 1)

    @property
    def coefficients(self) -> Linearised:
        """Covariates, in the user's units, by the explained axes."""
        x, scales = self.x, self.ordination.scaling.scales
        k, turn = len(scales), self.turn[np.ix_(self.shape.explained_axes, self.explained)]
        if self.axes.random_coefficients is None:
            index = np.asarray(self.axes.coefficients)
            values, index, slopes = x[index], index[:, :, None], np.ones((*index.shape, 1))
        else:
            values, index, slopes = component_slopes(self.axes.random_coefficients, x, np.zeros(1, int))
            values, (index, slopes) = (
                values.reshape(-1, k).T,
                (each.reshape(len(turn), k, -1).swapaxes(0, 1) for each in (index, slopes)),
            )
        slopes = np.einsum("kaw,ab,k->kbaw", slopes, turn, 1 / scales).reshape(k * len(turn), -1)
        return values @ turn / scales[:, None], np.repeat(index.reshape(k, -1), len(turn), axis=0), slopes

    def implied_slopes(self) -> Linearised:
        """Species by covariates: the linear effects that pass through the ordination."""
        (values, index, slopes), e = self.coefficients, len(self.explained)
        loadings, (p, k) = self.loadings(self.x)[:, :e], (len(self.axes.loadings), len(values))
        by_coefficient = np.einsum("je,kew->jkw", loadings, slopes.reshape(k, e, -1))
        by_loading = np.broadcast_to(values @ self.counter[:, :e].T, (p, k, self.shape.axes))
        index = np.hstack([np.tile(index[::e], (p, 1)), np.repeat(self.axes.loadings, k, axis=0)])
        return loadings @ values.T, index, np.concatenate([by_coefficient, by_loading], axis=2).reshape(index.shape)

    def residuals(self) -> Linearised:
        """Sites by reported axes: the part of the scores that covariates leave."""
        x, axes, n = self.x, self.axes, len(self.axes.covariates)
        values, indices, slopes = np.zeros((n, self.shape.axes)), [], []
        for axis in range(self.shape.residual_axes):
            if axes.correlated:
                value, index, slope = component_slopes(axes.correlated[axis], x, axes.correlated[axis].level)
            else:
                own, hyper = axes.residuals[:, axis, None], axes.scales.index if axes.scales else NO_INDEX
                by_hyper = x[own] * axes.scales.jacobian(x)[:, axis] if axes.scales else np.empty((n, 0))
                value, index = x[own] * self.own_scales[axis], np.hstack([own, np.tile(hyper, (n, 1))])
                slope = np.hstack([np.full((n, 1), self.own_scales[axis]), by_hyper])
            values += value * self.turn[axis]
            indices.append(np.repeat(index, self.shape.axes, axis=0))
            slopes.append((slope[:, None, :] * self.turn[axis, :, None]).reshape(indices[-1].shape))
        nothing = np.empty((values.size, 0), np.intp)
        return values, np.hstack([nothing, *indices]), np.hstack([nothing, *slopes]).astype(float)

    def explained_scores(self) -> Linearised:
        """Sites by reported axes: the part of the scores that covariates explain."""
        (values, index, slopes), e, d = self.coefficients, len(self.explained), self.shape.axes
        covariates = self.axes.covariates * self.ordination.scaling.scales
        # The coefficients depend on few places in x, which are listed once.
        used, place = np.unique(index, return_inverse=True)
        jacobian = np.zeros((len(values), d, len(used)))
        rows = np.arange(len(index))[:, None]
        np.add.at(jacobian, (rows // e, rows % e, place), slopes)
        by_site = (covariates @ jacobian.reshape(len(values), -1)).reshape(-1, len(used))
        return self.own_explained @ self.turn, np.broadcast_to(used, by_site.shape), by_site

    def estimates(self) -> list[Estimates]:
        x, ordination, names = self.x, self.ordination, self.names
        found = [Estimates.by_species("theta", names, x, self.axes.loadings, self.counter)]
        if self.axes.curvatures is not None:
            found.append(self._curvature_estimates(found[0]))
        if ordination.environment is not None:
            found.append(self._coefficient_estimates(ordination.environment.names))
        if (c := self.shape.concurrent) and (scales := self.axes.scales) is not None:
            squares, keep = self.turn[: self.shape.residual_axes, :c] ** 2, ~self.flat[:c]
            mapping = SmallMap(
                scales.index, lambda hyper: np.sqrt(scales.function(hyper) ** 2 @ squares + 1e-100) * keep
            )
            found.append(Estimates.mapped("sigma_lv", names[:c], x, mapping, self.flat[:c]))
        if self.random:
            found += self._coefficient_variances()
        for axis, name in zip(self.source, names, strict=True):
            if ordination.levels is not None and axis < self.shape.residual_axes:
                angle, block = self.axes.correlated[axis].angle, f"{ordination.levels.structure.parameter}_lv"
                found += ordination.levels.parameter(block, name, x, angle, bool(self.own_flat[axis]))
        return found

    def _curvature_estimates(self, loadings: Estimates) -> Estimates:
        (values, index, slopes), common = self.linear_curvatures(), self.ordination.common_tolerances
        count = len(self.names) if common else values.size
        values, columns = values.ravel()[:count], np.full(count, -1) if common else loadings.columns
        return Estimates("D", columns, loadings.terms[:count], values, index[:count], slopes[:count], values == 0)

    def _coefficient_estimates(self, covariates: list[str]) -> Estimates:
        """A random coefficient whose SD is zero is zero too."""
        values, index, slopes = self.coefficients
        zero = self.ordination.factor.at_zero(self.x) if self.random == "P" else np.zeros(len(covariates), bool)
        terms, zero = (
            [f"{name}:{self.names[axis]}" for name in covariates for axis in self.explained],
            zero.repeat(len(self.explained)),
        )
        return Estimates(
            "LvXcoef", np.full(values.size, -1), terms, np.where(zero, 0, values.ravel()), index, slopes, zero
        )

    def coefficient_sds(self) -> np.ndarray:
        """The factor by which each explained axis multiplies the SDs of the random coefficients."""
        return np.sqrt(
            self.ordination.axis_sds(self.x) ** 2 @ self.turn[np.ix_(self.shape.explained_axes, self.explained)] ** 2
        )

    def _coefficient_variances(self) -> list[Estimates]:
        ordination, x = self.ordination, self.x
        assert ordination.environment is not None
        names, scales, sds = ordination.environment.names, ordination.scaling.scales, self.coefficient_sds()
        found = ordination.factor.correlations("corsLvXcoef", names, x)
        if self.random == "P":
            own = ordination.factor.sds("sigmaLvXcoef", names, x, scales / sds[0])
            # The first axis' share, which its angle sets, multiplies them all.
            weights = ordination.axis_sds(x) * self.turn[self.shape.explained_axes, 0] ** 2 / sds[0] ** 2
            index = np.hstack([own.index, np.tile(ordination.angles, (len(names), 1))])
            by_angle = np.outer(own.values, ordination.axis_sds.jacobian(x) @ weights)
            return [replace(own, index=index, slopes=np.hstack([own.slopes, by_angle])), *found]
        # Loadings carry the scale of an axis, so these SDs follow from its unit variance and have no error.
        fixed = constant_map(sds / scales[0])
        return [Estimates.mapped("sigmaLvXcoef", self.names[: len(sds)], x, fixed), *found]

    def shares(self) -> list[Share]:
        loadings, residuals, environment = self.loadings(self.x), self.residuals()[0], self.ordination.environment
        found = []
        if environment is not None:
            slopes = self.x[self.axes.loadings] @ self.ordination.coefficients(self.x).T
            found += shares_by_term(environment.terms, self.axes.covariates, slopes)
        scores, curvatures = residuals + self.own_explained @ self.turn, self.curvatures(self.x)
        for axis, name in enumerate(self.names):
            if self.source[axis] < self.shape.residual_axes:
                found.append(Share(name, residuals[:, axis, None], loadings[:, axis, None]))
            if self.shape.quadratic:
                found.append(Share(f"{name}^2", scores[:, axis, None] ** 2, -curvatures[:, axis, None]))
        return found

    def notes(self) -> list[str]:
        return [
            f"Axis {name} has no residual variation left: it is in effect a constrained axis."
            for name, flat in zip(self.names, self.flat, strict=True)
            if flat
        ]
