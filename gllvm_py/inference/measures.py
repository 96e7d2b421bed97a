"""How well predictions match responses. Each measure takes one species' observed cells, or all cells pooled."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Measure = Callable[[np.ndarray, np.ndarray], float]


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.Series(values).rank().to_numpy()


def correlation(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.corrcoef(y, predicted)[0, 1]) if np.ptp(y) > 0 and np.ptp(predicted) > 0 else np.nan


def rank_correlation(y: np.ndarray, predicted: np.ndarray) -> float:
    return correlation(_ranks(y), _ranks(predicted))


def _signed_square(measure: Measure) -> Measure:
    return lambda y, predicted: (value := measure(y, predicted)) * abs(value)


def tjur(present: np.ndarray, chance: np.ndarray) -> float:
    return float(chance[present].mean() - chance[~present].mean()) if 0 < present.sum() < len(present) else np.nan


def auc(present: np.ndarray, chance: np.ndarray) -> float:
    hits, misses = int(present.sum()), int((~present).sum())
    return float(_ranks(chance)[present].sum() - hits * (hits + 1) / 2) / (hits * misses) if hits and misses else np.nan


OF_RESPONSES: dict[str, Measure] = {
    "cor": correlation,
    "scor": rank_correlation,
    "R2": _signed_square(correlation),
    "sR2": _signed_square(rank_correlation),
    "RMSE": lambda y, predicted: float(np.sqrt(np.mean((y - predicted) ** 2))),
    "MAE": lambda y, predicted: float(np.mean(np.abs(y - predicted))),
}
OF_PRESENCES: dict[str, Measure] = {"TjurR2": tjur, "AUC": auc}


def measure_table(
    names: list[str], y: np.ndarray, predicted: np.ndarray, present: np.ndarray, chance: np.ndarray, pooled: bool
) -> np.ndarray:
    """Species (or one row, if pooled) by measures. MARNE is the absolute error over the species' range."""
    seen = ~np.isnan(y + predicted)
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = np.abs(y - predicted) / (np.fmax.reduce(y, axis=0) - np.fmin.reduce(y, axis=0))
    rows = []
    for columns in [slice(None)] if pooled else range(y.shape[1]):
        own = [table[:, columns][seen[:, columns]] for table in (y, predicted, present, chance, relative)]  # type: ignore[index]
        rows.append([_one(name, *own) for name in names] if len(own[0]) else [np.nan] * len(names))
    return np.array(rows)


def _one(
    name: str, y: np.ndarray, predicted: np.ndarray, present: np.ndarray, chance: np.ndarray, relative: np.ndarray
) -> float:
    if name == "MARNE":
        return float(relative[np.isfinite(relative)].mean()) if np.isfinite(relative).any() else np.nan
    return OF_RESPONSES[name](y, predicted) if name in OF_RESPONSES else OF_PRESENCES[name](present, chance)
