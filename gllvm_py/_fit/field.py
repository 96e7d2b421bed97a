"""One Gaussian q over several components of random effects.

At its best, q has the prior's precision plus Z'WZ, where W is the precision that the data lend to each row's slots.
So only its mean is in x; its covariance follows from W, through a sparse factor and the matching inverse entries.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from gllvm_py._fit.layout import Component
from gllvm_py._kernels.blocks import multiply
from gllvm_py._linalg.sparse_cholesky import SparseCholesky
from gllvm_py.covariance import Structure

ANGLE_STEP = 4e-6


class Prior:
    """A structure's precision, log-determinant and their slopes in the angle, remembered for the last few angles."""

    def __init__(self, structure: Structure) -> None:
        self.structure, self.at = structure, lru_cache(maxsize=3)(self._at)

    def _at(self, angle: float) -> tuple:
        if self.structure.parameter is None:
            return *self.structure.precision(angle), None, 0.0
        # The mean of the two sides is the value itself, to the square of the step.
        sides = list(zip(*(self.structure.precision(angle + step) for step in (ANGLE_STEP, -ANGLE_STEP)), strict=True))
        return *((above + below) / 2 for above, below in sides), *(
            (above - below) / (2 * ANGLE_STEP) for above, below in sides
        )


class Field:
    """The components' effects u, end to end. Row i touches u[cells[i]]."""

    def __init__(self, components: list[Component]) -> None:
        self.components = components
        self.has_hyperparameters = any(len(part.factor.index) or len(part.angle) for part in components)
        self.priors = [Prior(part.structure) for part in components]
        self.slots = np.unique(np.concatenate([part.slots for part in components]))
        self.index = np.concatenate([part.index.ravel() for part in components])
        cells, rows, columns, self.parts = [], [], [], []
        start = column = entry = 0
        for part in components:
            width = part.index.shape[1]
            own = start + np.arange(part.index.size).reshape(-1, width)
            cells.append(own[part.level])
            rows.append(own[part.structure.rows].ravel())
            columns.append(own[part.structure.columns].ravel())
            slots = np.searchsorted(self.slots, part.slots)
            self.parts.append((slots, slice(column, column + width), slice(entry, entry + len(rows[-1]))))
            start, column, entry = start + own.size, column + width, entry + len(rows[-1])
        self.cells, self.rows, self.columns = np.hstack(cells), np.concatenate(rows), np.concatenate(columns)
        # Rows with the same cells share their entries of the precision and of its inverse.
        self.patterns, self.pattern_of_row = np.unique(self.cells, axis=0, return_inverse=True)

    @cached_property
    def cholesky(self) -> SparseCholesky:
        rows, columns = np.broadcast_arrays(self.patterns[:, :, None], self.patterns[:, None, :])
        return SparseCholesky(
            len(self.index), np.concatenate([self.rows, rows.ravel()]), np.concatenate([self.columns, columns.ravel()])
        )

    @cached_property
    def entry_of_row(self) -> np.ndarray:
        size = self.cells.shape[1] ** 2
        return (self.pattern_of_row[:, None] * size + np.arange(size)).ravel()


@dataclass(frozen=True)
class Posterior:
    """The covariance of q: at the prior's entries, of each pattern's effects, of slots with effects, and of slots."""

    at_prior: np.ndarray
    effects: np.ndarray
    slots_with_effects: np.ndarray
    slots: np.ndarray


class Loaded:
    """A field at given hyperparameters."""

    def __init__(self, field: Field, x: np.ndarray) -> None:
        self.field, self.x = field, x
        self.design = np.zeros((len(field.cells), len(field.slots), field.cells.shape[1]))
        values, self.log_determinant = [], 0.0
        for part, prior, (slots, columns, _) in zip(field.components, field.priors, field.parts, strict=True):
            factor = part.factor(x)
            self.design[:, slots, columns] = (part.basis.reshape(-1, len(factor)) @ factor).reshape(
                len(part.basis), len(slots), -1
            )
            entries, log_determinant, _, _ = prior.at(part.angle_at(x))
            values.append(np.repeat(entries, part.index.shape[1]))
            self.log_determinant += part.index.shape[1] * log_determinant
        self.precision = np.concatenate(values)

    def mean(self, u: np.ndarray) -> np.ndarray:
        return multiply(self.design, u[self.field.cells])

    def pull(self, u: np.ndarray) -> np.ndarray:
        """The prior's precision times u."""
        return np.bincount(self.field.rows, self.precision * u[self.field.columns], len(u))

    def slope(self, d_slots: np.ndarray) -> np.ndarray:
        field = self.field
        return np.bincount(field.cells.ravel(), multiply(self.design.mT, d_slots).ravel(), len(field.index))

    def factor(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """The Cholesky factor of q's precision, and half the log-determinant of q's covariance over the prior's."""
        field, weighted = self.field, weights @ self.design
        if len(field.patterns) == 1:
            width = self.design.shape[2]
            data = (self.design.reshape(-1, width).T @ weighted.reshape(-1, width)).ravel()
        else:
            data = np.bincount(field.entry_of_row, (self.design.mT @ weighted).ravel())
        factor = field.cholesky.assemble(np.concatenate([self.precision, data]))
        return factor, 0.5 * (self.log_determinant - field.cholesky.factor(factor))

    def posterior(self, factor: np.ndarray) -> Posterior:
        field, width = self.field, self.design.shape[2]
        entries = field.cholesky.inverse_entries(factor)
        blocks = entries[len(field.rows) :].reshape(-1, width, width)
        if len(blocks) == 1:
            with_effects = (self.design.reshape(-1, width) @ blocks[0]).reshape(self.design.shape)
        else:
            with_effects = self.design @ blocks[field.pattern_of_row]
        return Posterior(entries[: len(field.rows)], blocks, with_effects, with_effects @ self.design.mT)

    def add_hyper_slopes(
        self,
        gradient: np.ndarray,
        mean: tuple[np.ndarray, np.ndarray] | None,
        spread: tuple[np.ndarray, Posterior] | None,
    ) -> None:
        """What the hyperparameters owe to q's mean, given (u, slopes in the slots), and to its covariance and the
        prior's determinant, given (W, posterior)."""
        field = self.field
        if not field.has_hyperparameters:
            return
        d_design, moments = np.zeros(self.design.shape), np.zeros(len(field.rows))
        if mean is not None:
            u, d_slots = mean
            d_design += d_slots[:, :, None] * u[field.cells][:, None, :]
            moments += u[field.rows] * u[field.columns]
        if spread is not None:
            d_design -= spread[0] @ spread[1].slots_with_effects
            moments += spread[1].at_prior
        for part, prior, (slots, columns, entries) in zip(field.components, field.priors, field.parts, strict=True):
            width = part.index.shape[1]
            if len(part.factor.index):
                basis = part.basis.reshape(-1, part.basis.shape[2])
                part.factor.add_slope(self.x, basis.T @ d_design[:, slots, columns].reshape(-1, width), gradient)
            if len(part.angle):
                _, _, d_values, d_log_determinant = prior.at(part.angle_at(self.x))
                squares = d_values @ moments[entries].reshape(-1, width).sum(axis=1)
                gradient[part.angle] += 0.5 * ((spread is not None) * width * d_log_determinant - squares)

    def mean_squares(self, u: np.ndarray, posterior: Posterior) -> list[np.ndarray]:
        """For each component, its columns' mean squares against the prior, which are ones at the optimum."""
        field = self.field
        squares = self.precision * (u[field.rows] * u[field.columns] + posterior.at_prior)
        return [
            squares[entries].reshape(-1, part.index.shape[1]).sum(axis=0) / len(part.index)
            for part, (_, _, entries) in zip(field.components, field.parts, strict=True)
        ]
