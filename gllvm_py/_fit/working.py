"""Responses on the scale of the predictor, and their least-squares fit, from which all starts are made."""

from dataclasses import dataclass

import numpy as np

from gllvm_py._linalg.slicing import take_columns
from gllvm_py.families import Community

CHUNK_CELLS = 1 << 21


@dataclass(frozen=True)
class Working:
    """`coefficients` is columns by covariates. `residuals` is sites by columns, zero where a response is missing."""

    coefficients: np.ndarray
    residuals: np.ndarray
    spread: np.ndarray


def working_fit(
    community: Community, y: np.ndarray, trials: np.ndarray, offset: np.ndarray | None, design: np.ndarray
) -> Working:
    """`y`, `trials` and `offset` are sites by columns."""
    solver, residuals = np.linalg.pinv(design), np.empty(y.shape, np.float32, "F")
    coefficients, spread = np.empty((y.shape[1], design.shape[1])), np.empty(y.shape[1])
    for member in community.members:
        columns = np.arange(y.shape[1])[member.columns]
        # A few species at a time keep the temporaries of a large table small, where the family treats all alike.
        pieces = -(-len(y) * len(columns) // CHUNK_CELLS) if member.family.alike else 1
        for own in np.array_split(columns, min(pieces, len(columns))):
            values = member.family.working_response(y[:, own], take_columns(trials, own))
            values = values if offset is None else values - take_columns(offset, own)
            coefficients[own], residuals[:, own], spread[own] = _least_squares(values, design, solver)
    return Working(coefficients, residuals, spread)


def _least_squares(values: np.ndarray, design: np.ndarray, solver: np.ndarray) -> tuple[np.ndarray, ...]:
    missing = np.isnan(values)
    seen = len(values) - missing.sum(axis=0)
    np.copyto(values, 0, where=missing)
    np.copyto(values, values.sum(axis=0) / seen, where=missing)
    coefficients = solver @ values
    values -= design @ coefficients
    np.copyto(values, 0, where=missing)
    spread = np.sqrt(np.einsum("ij,ij->j", values, values) / seen)
    return coefficients.T, values, np.maximum(spread, 1e-8 * np.abs(coefficients).max(axis=0) + 1e-100)
