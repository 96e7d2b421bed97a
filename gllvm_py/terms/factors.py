"""Covariances among a few effects, as Cholesky factors whose entries are hyperparameters."""

from collections.abc import Iterable, Sequence

import numpy as np

from gllvm_py._fit.layout import Component, Side, SmallMap
from gllvm_py.terms.base import ZERO_SD, Assembly, Estimates

START_SD = 0.4


def correlation_blocks(groups: Iterable[tuple[int, bool]]) -> np.ndarray:
    """A block for each effect, given the size of each group of effects and whether they are correlated."""
    blocks: list[int] = []
    for size, correlated in groups:
        blocks += [len(blocks) + (0 if correlated else k) for k in range(size)]
    return np.array(blocks)


class CholeskyFactor:
    """Effects with the same number in `blocks` are correlated. With `unit_variances`, only correlations are free."""

    def __init__(
        self, assembly: Assembly, side: Side, blocks: np.ndarray, unit: float, unit_variances: bool = False
    ) -> None:
        self.size, self.unit, self.unit_variances = len(blocks), unit, unit_variances
        self.correlated = np.tril(blocks[:, None] == blocks, -1)
        self.rows, self.columns = np.nonzero(self.correlated | (np.eye(self.size, dtype=bool) & (not unit_variances)))
        start = START_SD * unit * (self.rows == self.columns)
        self.index = side.add_hyper(assembly.registry.new(len(start), start, 0.5 * unit))
        self.column_scales = [self.index[self.columns == column] for column in range(self.size)]

    def __call__(self, entries: np.ndarray) -> np.ndarray:
        factor = np.zeros((*entries.shape[:-1], self.size, self.size), entries.dtype)
        factor[..., self.rows, self.columns] = entries
        return _unit_rows(factor + np.eye(self.size)) if self.unit_variances else factor

    def at_zero(self, x: np.ndarray) -> np.ndarray:
        return _lengths(self(x[self.index])) < ZERO_SD * self.unit

    def sds(self, block: str, names: Sequence[str], x: np.ndarray, scales: np.ndarray) -> Estimates:
        """Standard deviations of effects on covariates that were divided by `scales`."""
        zero = self.at_zero(x)
        mapping = SmallMap(self.index, lambda entries: _lengths(self(entries)) / scales * ~zero)
        return Estimates.mapped(block, names, x, mapping, zero)

    def correlations(self, block: str, names: Sequence[str], x: np.ndarray, prefix: str = "") -> list[Estimates]:
        rows, columns = np.nonzero(self.correlated)
        if not len(rows):
            return []
        zero = self.at_zero(x)
        undefined = np.where(zero[rows] | zero[columns], np.nan, 1.0)

        def correlations(entries: np.ndarray) -> np.ndarray:
            factor = _unit_rows(self(entries))
            return (factor @ factor.mT)[..., rows, columns] * undefined

        terms = [f"{prefix}{names[column]}, {names[row]}" for row, column in np.argwhere(self.correlated).tolist()]
        perfect = ~(np.abs(correlations(x[self.index])) < 1 - 1e-5)
        return [Estimates.mapped(block, terms, x, SmallMap(self.index, correlations), perfect)]


def _lengths(factor: np.ndarray) -> np.ndarray:
    return np.sqrt((factor * factor).sum(axis=-1) + 1e-100)


def _unit_rows(factor: np.ndarray) -> np.ndarray:
    return factor / _lengths(factor)[..., None]


def component_slopes(
    component: Component, x: np.ndarray, levels: np.ndarray, weights: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The effects factor @ u[level] times `weights` (levels by effects), with the index and slopes of each."""
    factor, u, hyper = component.factor(x), component.index[levels], component.factor.index
    count, (effects, width) = len(levels), factor.shape
    by_hyper = np.einsum("hew,lw->leh", component.factor.jacobian(x).reshape(-1, effects, width), x[u])
    slopes = np.concatenate([np.broadcast_to(factor, (count, effects, width)), by_hyper], axis=2)
    index = np.repeat(np.hstack([u, np.tile(hyper, (count, 1))]), effects, axis=0)
    weights = np.broadcast_to(weights, (count, effects))
    return x[u] @ factor.T * weights, index, (slopes * weights[:, :, None]).reshape(index.shape)
