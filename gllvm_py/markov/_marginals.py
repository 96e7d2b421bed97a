"""Each species' probability of presence, given what is known at each site (NaN where nothing is)."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.special import expit

from gllvm_py.markov._enumeration import Enumeration, pass_seconds
from gllvm_py.markov._gibbs import presence_sampler, sweeps

PASSES = 3
LEAST_CHAINS = 1000
BURN_IN_SHARE = 0.2


def _subproblems(
    fields: np.ndarray, beta: np.ndarray, known: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Sites that lack the same species, those species, their distinct fields, and which field each site has."""
    shifted = fields + np.nan_to_num(known) @ beta
    patterns, pattern_of_site = np.unique(np.isnan(known), axis=0, return_inverse=True)
    groups = np.split(np.argsort(pattern_of_site), np.bincount(pattern_of_site).cumsum()[:-1])
    for unknown, sites in zip(patterns, groups, strict=True):
        if unknown.any():
            yield sites, np.flatnonzero(unknown), *np.unique(shifted[sites][:, unknown], axis=0, return_inverse=True)


def marginal_seconds(fields: np.ndarray, beta: np.ndarray, known: np.ndarray) -> float:
    """Nominal time of `exact_marginals`."""
    problems = _subproblems(fields, beta, known)
    return sum(PASSES * pass_seconds(len(species), len(distinct)) for _, species, distinct, _ in problems)


def exact_marginals(fields: np.ndarray, beta: np.ndarray, known: np.ndarray, threads: int) -> np.ndarray:
    """Known species shift the fields of the others, which form a smaller network."""
    probabilities = known.copy()
    for sites, species, distinct, field_of_site in _subproblems(fields, beta, known):
        sums = Enumeration(distinct, beta[np.ix_(species, species)], threads)
        probabilities[np.ix_(sites, species)] = sums.average(sums.block_means)[field_of_site]
    return probabilities


def starting_states(fields: np.ndarray, observed: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Observed assemblages where there are any: they cover the modes that a chain could take long to find."""
    if observed is None:
        return presence_sampler(rng)(fields)
    return observed[rng.integers(len(observed), size=len(fields))]


def gibbs_marginals(
    fields: np.ndarray,
    beta: np.ndarray,
    known: np.ndarray,
    observed: np.ndarray | None,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The mean over chains and sweeps of each species' probability given the rest."""
    # An infinite field holds a known species in its state.
    clamped = np.where(np.isnan(known), fields, np.where(known == 1, np.inf, -np.inf))
    distinct, field_of_site = np.unique(clamped, axis=0, return_inverse=True)
    chains = np.repeat(distinct, -(-LEAST_CHAINS // len(distinct)), axis=0)
    run = sweeps(chains, beta, starting_states(chains, observed, rng), presence_sampler(rng), count)
    burn_in = int(BURN_IN_SHARE * count)
    total = sum(expit(chains + state @ beta) for state in islice(run, burn_in, None))
    return np.reshape(total, (len(distinct), -1, len(beta))).mean(axis=1)[field_of_site] / (count - burn_in)
