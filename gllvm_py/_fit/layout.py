"""Where parameters live in the vector x, and how they fill a table for sites and one for species.

A column of such a table is either local, with one parameter to a row, or shared: linear in parameters that many
rows use. Hyperparameters are the few that enter otherwise, as scales and correlations of random effects.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gllvm_py._kernels.tables import LinearTable
from gllvm_py.covariance import Structure

NO_INDEX = np.empty(0, np.intp)


class Registry:
    """Hands out places in x. `unit` is the size of a large change in a parameter; a `held` one keeps its start."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []
        self.size = 0

    def new(self, shape: int | tuple[int, ...], start: Any = 0.0, unit: Any = 1.0, held: Any = False) -> np.ndarray:
        part = np.empty((3, *np.atleast_1d(shape)))
        part[0], part[1], part[2] = start, unit, held
        self._parts.append(part.reshape(3, -1))
        self.size += part[0].size
        return np.arange(self.size - part[0].size, self.size).reshape(part[0].shape)

    def finish(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Starts, units and which are held."""
        start, unit, held = np.concatenate(self._parts, axis=1)
        return start, unit, held > 0


@dataclass(frozen=True)
class SmallMap:
    """An array that is an analytic function of a few hyperparameters, and so can be differentiated by complex step.

    The function takes them along its argument's last axis, and keeps any axes before it.
    """

    index: np.ndarray
    function: Callable[[np.ndarray], np.ndarray]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.function(x[self.index])

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        """Hyperparameters by flattened entries."""
        steps = x[self.index] + 1e-30j * np.eye(len(self.index))
        return self.function(steps).imag.reshape(len(steps), -1) * 1e30 if len(steps) else np.empty((0, self(x).size))

    def add_slope(self, x: np.ndarray, slope: np.ndarray, gradient: np.ndarray) -> None:
        if len(self.index):
            gradient[self.index] += self.jacobian(x) @ slope.ravel()


def constant_map(value: np.ndarray) -> SmallMap:
    return SmallMap(NO_INDEX, lambda _: value)


@dataclass(frozen=True)
class Component:
    """Random effects: row i adds basis[i] @ factor @ u[level[i]] to its `slots`.

    The columns of u are independent, and each follows `structure` over levels. As u has no scale of its own, a
    variance of zero is an ordinary value of `factor`. `column_scales` lists, for each column of the factor, the
    hyperparameters to which it is proportional, if scale may be moved between them and u.
    """

    slots: np.ndarray
    structure: Structure
    level: np.ndarray
    basis: np.ndarray
    factor: SmallMap
    index: np.ndarray
    angle: np.ndarray = field(default_factory=lambda: NO_INDEX)
    column_scales: list[np.ndarray] | None = None

    def angle_at(self, x: np.ndarray) -> float:
        return float(x[self.angle[0]]) if len(self.angle) else 0.0

    def effects(self, x: np.ndarray) -> np.ndarray:
        """Levels by columns of the basis."""
        return x[self.index] @ self.factor(x).T


class Side:
    """The table of the sites or of the species.

    Slots are its columns from `first_slot` on. Random effects act on the first `random_slots` of them. Each of
    `groups` is a list of components that have one joint Gaussian q.
    """

    def __init__(self, rows: int, width: int, first_slot: int, unit: np.ndarray) -> None:
        self.rows, self.width, self.first_slot = rows, width, first_slot
        self.unit = np.broadcast_to(unit, (rows, width))
        self.random_slots = 0
        self.groups: list[list[Component]] = []
        self.hyper = NO_INDEX
        self._local: dict[int, np.ndarray] = {}
        self._linear: list[tuple[int, np.ndarray, np.ndarray]] = []
        self._tied: list[tuple[int, np.ndarray]] = []

    def add_local(self, first_column: int, index: np.ndarray) -> None:
        for offset, column in enumerate(index.reshape(self.rows, -1).T):
            self._local[first_column + offset] = column

    def add_shared(self, column: int, design: np.ndarray, index: np.ndarray) -> None:
        """The column gains design @ x[index]."""
        self._linear.append((column, design, index))

    def add_tied(self, column: int, index: np.ndarray) -> None:
        """Row i of the column gains x[index[i]]."""
        self._tied.append((column, index))

    def add_hyper(self, index: np.ndarray) -> np.ndarray:
        self.hyper = np.concatenate([self.hyper, index.ravel()])
        return index

    def add_group(self, components: list[Component]) -> None:
        self.groups.append(components)
        self.random_slots = max(self.random_slots, *(int(part.slots.max()) + 1 for part in components))

    @cached_property
    def local_columns(self) -> np.ndarray:
        return np.array(sorted(self._local), np.intp)

    @cached_property
    def local_index(self) -> np.ndarray:
        """Rows by local columns."""
        columns = [self._local[column] for column in self.local_columns]
        return np.ascontiguousarray(np.transpose(columns)) if columns else np.empty((self.rows, 0), np.intp)

    @property
    def tied_index(self) -> list[np.ndarray]:
        return [index for _, index in self._tied]

    @cached_property
    def entries(self) -> tuple[np.ndarray, ...]:
        """The fixed linear map: table row, table column, place in x and coefficient of each entry."""
        parts = [(NO_INDEX, NO_INDEX, NO_INDEX, np.empty(0))]
        for column, design, index in self._linear:
            rows, terms = np.nonzero(design)
            parts.append((rows, np.full(len(rows), column), index[terms], design[rows, terms]))
        for column, index in self._tied:
            parts.append((np.arange(self.rows), np.full(self.rows, column), index, np.ones(self.rows)))
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def components(self) -> list[Component]:
        return [component for group in self.groups for component in group]

    @cached_property
    def shared_columns(self) -> np.ndarray:
        return np.unique(np.concatenate([self.entries[1], *(self.first_slot + part.slots for part in self.components)]))

    @cached_property
    def columns(self) -> np.ndarray:
        return np.concatenate([self.local_columns, self.shared_columns])

    @cached_property
    def shared_index(self) -> np.ndarray:
        return np.unique(
            np.concatenate(
                [
                    NO_INDEX,
                    *(each[-1] for each in (*self._linear, *self._tied)),
                    *(part.index.ravel() for part in self.components),
                ]
            )
        )

    @cached_property
    def index(self) -> np.ndarray:
        """Local parameters row by row, then shared ones."""
        return np.concatenate([self.local_index.ravel(), self.shared_index])

    @cached_property
    def fixed(self) -> LinearTable:
        """The table without its random components."""
        return LinearTable(self.width, self.local_columns, self.local_index, self.entries)

    def table(self, x: np.ndarray) -> np.ndarray:
        table = self.fixed.at(x)
        for part in self.components:
            table[:, self.first_slot + part.slots] += (part.basis @ part.effects(x)[part.level, :, None])[:, :, 0]
        return table
