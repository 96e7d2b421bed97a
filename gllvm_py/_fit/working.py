"""Responses on the scale of the predictor, and their least-squares fit, from which all starts are made."""

from dataclasses import dataclass

import numpy as np

from gllvm_py.families import Community
from gllvm_py.families.community import take_columns


@dataclass(frozen=True)
class Working:
    """`coefficients` is columns by covariates. `residuals` is sites by columns, zero where a response is missing."""

    coefficients: np.ndarray
    residuals: np.ndarray
    spread: np.ndarray


def working_fit(
    community: Community, y: np.ndarray, trials: np.ndarray, offset: np.ndarray | None, design: np.ndarray
) -> Working:
    """`y`, `trials` and `offset` are sites by columns; `design` starts with a column of ones."""
    values = community.by_column(
        lambda member: member.family.working_response(y[:, member.columns], take_columns(trials, member.columns))
    )
    if offset is not None or np.shares_memory(values, y):
        values = values - (0 if offset is None else offset)
    missing = np.isnan(values)
    seen = len(values) - missing.sum(axis=0)
    np.copyto(values, 0, where=missing)
    np.copyto(values, values.sum(axis=0) / seen, where=missing)
    coefficients = np.linalg.pinv(design) @ values
    for start in range(0, len(values), 4096):
        values[start : start + 4096] -= design[start : start + 4096] @ coefficients
    np.copyto(values, 0, where=missing)
    spread = np.sqrt(np.einsum("ij,ij->j", values, values) / seen)
    least = 1e-8 * np.abs(coefficients).max(axis=0) + 1e-100
    return Working(coefficients.T, values.astype(np.float32), np.maximum(spread, least))
