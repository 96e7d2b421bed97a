from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

from gllvm_py.markov import _enumeration, markov_network, simulate_landscape


class BruteForce:
    """The model by its definition: one row for every assemblage."""

    def __init__(self, species):
        self.states = np.array(list(product([0.0, 1.0], repeat=species)))
        self.upper = np.triu_indices(species, 1)

    def statistics(self, y, x):
        """In the order of `params`, for rows `y` at one site with covariates `x`."""
        slopes = (y[:, :, None] * np.asarray(x)).reshape(len(y), -1)
        return np.hstack([y, slopes, y[:, self.upper[0]] * y[:, self.upper[1]]])

    def probabilities(self, params, x=()):
        energy = self.statistics(self.states, x) @ params
        return np.exp(energy - logsumexp(energy))

    def likelihood(self, params, y, X):
        """Value, gradient and information."""
        value, gradient, information = 0, 0, 0
        for row, x in zip(y, X, strict=True):
            seen, every = self.statistics(row[None], x)[0], self.statistics(self.states, x)
            chance = self.probabilities(params, x)
            value += seen @ params - logsumexp(every @ params)
            gradient += seen - chance @ every
            information += np.cov(every.T, aweights=chance, ddof=0)
        return value, gradient, information


@pytest.fixture
def brute_force():
    return BruteForce


@pytest.fixture(params=[False, True], ids=["one block", "many blocks"])
def blocks(request, monkeypatch):
    """Also run with a tiny grid, so that few species take the path of thirty."""
    if request.param:
        monkeypatch.setattr(_enumeration, "MAX_SPECIES", 3)
        monkeypatch.setattr(_enumeration, "BLOCK_FIELDS", 4)


@pytest.fixture(scope="session")
def landscape():
    return simulate_landscape("env", 80, 6, sweeps=20, seed=4)


@pytest.fixture(scope="session")
def fit(landscape):
    return markov_network(landscape.Y, landscape.X)
