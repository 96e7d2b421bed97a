"""What terms have in common, and what they are handed while a model is put together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from gllvm_py._fit.layout import Registry, Side, SmallMap
from gllvm_py._fit.problem import Shape
from gllvm_py._fit.working import Working

ZERO_SD = 2e-3  # in units of the predictor: a smaller SD has ended on its boundary


@dataclass(frozen=True)
class Assembly:
    """The parts of a model that terms add themselves to. `unit` is the predictor's scale in each column."""

    shape: Shape
    registry: Registry
    sites: Side
    species: Side
    working: Working
    unit: np.ndarray

    @property
    def common_unit(self) -> float:
        return float(np.median(self.unit))


@dataclass(frozen=True)
class Estimates:
    """Labelled functions of x. Value k changes by slopes[k] @ dx[index[k]].

    `columns` are columns of the predictor, -1 for a value that belongs to no species. Values on a boundary
    have no standard error. `limits` are for a family's parameters, whose range is not told by their block.
    """

    block: str
    columns: np.ndarray
    terms: Sequence[str]
    values: np.ndarray
    index: np.ndarray
    slopes: np.ndarray
    boundary: np.ndarray | bool = False
    limits: tuple[float, float] | None = None

    @classmethod
    def by_species(
        cls, block: str, terms: Sequence[str], x: np.ndarray, index: np.ndarray, mix: np.ndarray
    ) -> "Estimates":
        """The table x[index] @ mix, species by species."""
        count, width = len(index), len(terms)
        columns, values = np.repeat(np.arange(count), width), (x[index] @ mix).ravel()
        return cls(block, columns, list(terms) * count, values, np.repeat(index, width, 0), np.tile(mix.T, (count, 1)))

    @classmethod
    def common(
        cls, block: str, terms: Sequence[str], x: np.ndarray, index: np.ndarray, scale: Any = 1.0
    ) -> "Estimates":
        """The values x[index] * scale."""
        slopes = (np.ones(len(index)) * scale)[:, None]
        return cls(block, np.full(len(index), -1), terms, x[index] * scale, index[:, None], slopes)

    @classmethod
    def mapped(
        cls, block: str, terms: Sequence[str], x: np.ndarray, mapping: SmallMap, boundary: np.ndarray | bool = False
    ) -> "Estimates":
        values, count = mapping(x).ravel(), len(terms)
        slopes = mapping.jacobian(x).reshape(-1, count).T
        return cls(block, np.full(count, -1), terms, values, np.tile(mapping.index, (count, 1)), slopes, boundary)


def jacobian_of(parts: Sequence[tuple[np.ndarray, np.ndarray]], size: int) -> sparse.csr_array:
    """Stack (index, slopes) tables, a row to a value."""
    widths = np.concatenate([[0], *(np.full(len(index), index.shape[1]) for index, _ in parts)])
    index, slopes = (np.concatenate([part[k].ravel() for part in parts]) for k in range(2))
    return sparse.csr_array((slopes, index, np.cumsum(widths)), shape=(len(widths) - 1, size))


class Share(NamedTuple):
    """A part of the fitted predictor, sites @ species.T, for the variance partition."""

    name: str
    sites: np.ndarray
    species: np.ndarray


class Effects(NamedTuple):
    """Predicted random effects: a table, with the (index, slopes) of its cells row by row."""

    table: pd.DataFrame
    places: np.ndarray
    slopes: np.ndarray


@dataclass
class NewSites:
    """Covariates of sites to predict at, and their coordinates by spatial term."""

    table: pd.DataFrame
    coordinates: dict[str, pd.DataFrame]
    offsets: list[np.ndarray] = field(default_factory=list)


# Adds a term's part, at given x, to the slots' means (sites by slots) and variances (the slots are independent).
SlotPredictor = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


class Term:
    """`df` counts free parameters. A term with `covariates` gives each species a coefficient on each of them."""

    df = 0

    def register(self, assembly: Assembly) -> None:
        raise NotImplementedError

    def estimates(self, x: np.ndarray) -> list[Estimates]:
        return []

    def gauges(self, x: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return []

    def shares(self, x: np.ndarray) -> list[Share]:
        return []

    def effects(self, x: np.ndarray) -> dict[str, Effects]:
        return {}

    def notes(self, x: np.ndarray) -> list[str]:
        return []


def shares_by_term(terms: Sequence[str], sites: np.ndarray, species: np.ndarray) -> list[Share]:
    labels = np.array(terms)
    return [Share(name, sites[:, labels == name], species[:, labels == name]) for name in dict.fromkeys(terms)]


@dataclass(frozen=True)
class Scaling:
    """Centres and scales that make a design's columns comparable for the optimiser."""

    centres: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, centre: bool) -> "Scaling":
        centres = matrix.mean(axis=0) if centre else np.zeros(matrix.shape[1])
        scales = np.sqrt(((matrix - centres) ** 2).mean(axis=0))
        return cls(centres, np.where(scales > 0, scales, 1.0))

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return (matrix - self.centres) / self.scales
