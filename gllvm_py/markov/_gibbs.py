"""Gibbs sampling, with one chain per site."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit

SPECIES_AT_ONCE = 16


def presence_sampler(rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    return lambda log_odds: rng.random(log_odds.shape) < expit(log_odds)


def sweeps(
    fields: np.ndarray, beta: np.ndarray, start: np.ndarray, draw: Callable[[np.ndarray], np.ndarray], count: int
) -> Iterator[np.ndarray]:
    """The sites-by-species state after each of `count` sweeps over the species in order. The array is reused."""
    state, fields = np.array(start.T, float, order="C"), np.ascontiguousarray(fields.T)
    # One matrix product per group serves for the species outside it, which stay fixed meanwhile.
    groups = [slice(first, first + SPECIES_AT_ONCE) for first in range(0, len(beta), SPECIES_AT_ONCE)]
    between = beta.copy()
    for group in groups:
        between[group, group] = 0
    for _ in range(count):
        for group in groups:
            for species, outside in enumerate(fields[group] + between[group] @ state, group.start):
                state[species] = draw(outside + beta[species, group] @ state[group])
        yield state.T


def last_state(
    fields: np.ndarray, beta: np.ndarray, start: np.ndarray, draw: Callable[[np.ndarray], np.ndarray], count: int
) -> np.ndarray:
    *_, state = sweeps(fields, beta, start, draw, count)
    return state
