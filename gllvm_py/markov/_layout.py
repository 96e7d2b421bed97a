"""The order of the parameter vector: each species' own coefficients (alpha, then slopes), then the pairs by rows."""

import numpy as np


def pair_count(species: int) -> int:
    return species * (species - 1) // 2


def pair_positions(species: int) -> np.ndarray:
    """A symmetric table of each pair's place among the pairs; the diagonal holds zeros."""
    return symmetric(np.arange(pair_count(species)), species)


def symmetric(pairs: np.ndarray, species: int) -> np.ndarray:
    """A value for each pair as a symmetric table with a zero diagonal."""
    table = np.zeros((species, species), pairs.dtype)
    table[np.triu_indices(species, 1)] = pairs
    return table + table.T


def pack(own: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """One vector from a species-by-column table and the upper triangle of a species-by-species table."""
    return np.concatenate([own.ravel(), beta[np.triu_indices(len(beta), 1)]])


def split(theta: np.ndarray, species: int) -> tuple[np.ndarray, np.ndarray]:
    """The species-by-column table of own coefficients, and the vector of pairs."""
    own_count = len(theta) - pair_count(species)
    return theta[:own_count].reshape(species, -1), theta[own_count:]


def unpack(theta: np.ndarray, species: int) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `pack`."""
    own, pairs = split(theta, species)
    return own, symmetric(pairs, species)
