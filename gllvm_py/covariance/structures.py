"""Correlations between levels, each given by its precision matrix."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import lapack

JITTER = 1e-8  # keeps a singular correlation matrix invertible
LARGEST_CORRELATION = 0.9999


class Structure(ABC):
    """Levels with unit variance and at most one parameter, named `parameter`.

    The parameter is a function of an angle, so that the ends of its range are ordinary points for the optimiser.
    `rows` and `columns` list the precision's entries, both triangles, and may repeat.
    """

    size: int
    rows: np.ndarray
    columns: np.ndarray
    positions: np.ndarray | None = None
    parameter: str | None = None
    limits = (0.0, 1.0)
    start = 0.0

    @abstractmethod
    def precision(self, angle: float) -> tuple[np.ndarray, float]:
        """The values of the entries, and the log-determinant."""

    def natural(self, angle: float) -> float:
        low, high = self.limits
        return low + (high - low) * (1 + np.sin(angle)) / 2

    def at_distance(self, angle: float, distances: np.ndarray) -> np.ndarray:
        """The correlation between levels so far apart, where levels have `positions`."""
        raise NotImplementedError


class Independent(Structure):
    def __init__(self, size: int) -> None:
        self.size = size
        self.rows = self.columns = np.arange(size)

    def precision(self, angle: float) -> tuple[np.ndarray, float]:
        return np.ones(self.size), 0.0


class Dense(Structure):
    """A structure given by its whole correlation matrix."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.rows, self.columns = np.indices((size, size)).reshape(2, -1)

    @abstractmethod
    def correlation(self, angle: float) -> np.ndarray: ...

    def precision(self, angle: float) -> tuple[np.ndarray, float]:
        matrix = self.correlation(angle)
        root, _ = lapack.dpotrf(matrix + JITTER * np.diag(matrix.diagonal()), lower=True)
        inverse_root, _ = lapack.dtrtri(root, lower=True)
        return (inverse_root.T @ inverse_root).ravel(), -2 * np.log(root.diagonal()).sum()


class Known(Dense):
    def __init__(self, matrix: np.ndarray) -> None:
        super().__init__(len(matrix))
        self.matrix = matrix

    def correlation(self, angle: float) -> np.ndarray:
        return self.matrix


class CompoundSymmetry(Dense):
    parameter = "rho"

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.limits = (-LARGEST_CORRELATION / max(size - 1, 1), LARGEST_CORRELATION)
        self.start = -0.6

    def correlation(self, angle: float) -> np.ndarray:
        return np.where(np.eye(self.size), 1.0, self.natural(angle))


class Conditional(Structure):
    """Each level is a regression on a few others, its `parents` (padded with -1), plus independent noise."""

    def __init__(self, parents: np.ndarray) -> None:
        self.size, self.parents = len(parents), parents
        family = np.column_stack([np.arange(self.size), parents])
        rows, columns = np.broadcast_arrays(family[:, :, None], family[:, None, :])
        self._real = (rows >= 0) & (columns >= 0)
        entries, self._entry = np.unique(rows[self._real] * self.size + columns[self._real], return_inverse=True)
        self.rows, self.columns = np.divmod(entries, self.size)

    @abstractmethod
    def regressions(self, angle: float) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients of each level's parents, and its residual variance."""

    def precision(self, angle: float) -> tuple[np.ndarray, float]:
        coefficients, variances = self.regressions(angle)
        weights = np.column_stack([np.ones(self.size), -coefficients]) / np.sqrt(variances)[:, None]
        products = (weights[:, :, None] * weights[:, None, :])[self._real]
        return np.bincount(self._entry, products), -np.log(variances).sum()


class Autoregressive(Conditional):
    """Correlation rho^|s - t| between times s and t. `step` is the usual gap; a negative rho needs whole steps."""

    parameter = "rho"

    def __init__(self, times: np.ndarray, step: float) -> None:
        order = np.argsort(times, kind="stable")
        parents = np.full(len(times), -1)
        parents[order[1:]] = order[:-1]
        super().__init__(parents[:, None])
        self.positions, self.step = times[:, None], step
        self.gaps = np.where(parents >= 0, times - times[parents], 0.0)
        signed = step == 1 and bool((self.gaps % 1 == 0).all())
        self.limits = (-LARGEST_CORRELATION if signed else 1e-6, LARGEST_CORRELATION)
        self.start = 0.4 if signed else -0.2

    def natural(self, angle: float) -> float:
        """The correlation at one unit of time; the angle sets it at the usual gap, whatever the unit."""
        at_step = super().natural(angle)
        return at_step if self.step == 1 else at_step ** (1 / self.step)

    def at_distance(self, angle: float, distances: np.ndarray) -> np.ndarray:
        return np.real(complex(super().natural(angle)) ** (distances / self.step))

    def regressions(self, angle: float) -> tuple[np.ndarray, np.ndarray]:
        coefficients = np.where(self.parents[:, 0] >= 0, self.at_distance(angle, self.gaps), 0.0)
        return coefficients[:, None], 1 - coefficients**2 + JITTER


class Tree(Conditional):
    """Brownian motion from the root, with a level for every other node."""

    def __init__(self, parents: np.ndarray, lengths: np.ndarray) -> None:
        super().__init__(parents[:, None])
        self.lengths = lengths

    def regressions(self, angle: float) -> tuple[np.ndarray, np.ndarray]:
        return np.ones((self.size, 1)), self.lengths


class Blocks(Structure):
    """Independent groups of levels, one after another, with one parameter for all."""

    def __init__(self, parts: list[Structure]) -> None:
        self.parts = parts
        offsets = np.cumsum([0] + [part.size for part in parts])
        self.size = int(offsets[-1])
        self.rows = np.concatenate([part.rows + offset for part, offset in zip(parts, offsets, strict=False)])
        self.columns = np.concatenate([part.columns + offset for part, offset in zip(parts, offsets, strict=False)])
        self.parameter, self.start = parts[0].parameter, parts[0].start
        self.limits = max(part.limits[0] for part in parts), parts[0].limits[1]
        for part in parts:
            part.limits = self.limits

    def natural(self, angle: float) -> float:
        return self.parts[0].natural(angle)

    def precision(self, angle: float) -> tuple[np.ndarray, float]:
        values, log_determinants = zip(*(part.precision(angle) for part in self.parts), strict=True)
        return np.concatenate(values), sum(log_determinants)
