"""The measures of association that Harris (2016) compares with the Markov network."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from gllvm_py._runtime import serial_blas
from gllvm_py.data.arguments import choose, whole_number
from gllvm_py.markov.inputs import Seed, read_presences, varying_species
from gllvm_py.model import gllvm

METHODS = (
    "correlation",
    "partial_correlation",
    "glm",
    "null_model",
    "latent_correlation",
    "latent_partial_correlation",
)
SLOPE_SCALE, INTERCEPT_SCALE = 2.5, 10.0
GLM_ITERATIONS, GLM_TOLERANCE, GLM_LONGEST_STEP = 200, 1e-6, 2.0
BURN_IN_ROUNDS, ROUNDS_BETWEEN_DRAWS = 50, 5


def pairwise_associations(
    y: Any,
    methods: str | Iterable[str] = METHODS,
    *,
    num_lv: int = 2,
    n_null: int = 200,
    blanks: str | None = None,
    seed: Seed = 0,
) -> dict[str, pd.DataFrame]:
    """Species-by-species tables of association, by methods other than the network.

    Parameters
    ----------
    y : DataFrame or array
        Sites by species, 0 or 1. Species that are always or never present are set aside, with a warning.
    methods : str or list of str
        By default, all of these:

        - "correlation": Pearson's.
        - "partial_correlation": from correlations shrunk towards zero by the estimated best amount.
        - "glm": the mean of a pair's slopes in logistic regressions of each species on the rest, with Cauchy priors.
        - "null_model": Z scores of the pairwise C-score among tables with the same row and column totals. As is usual
          for it, **positive means segregation**. NaN where all random tables give a pair one score.
        - "latent_correlation", "latent_partial_correlation": from a probit `gllvm`.
    num_lv : int
        Latent variables of that model; at most one fewer than the species are used.
    n_null : int
        Random tables for the null model.
    blanks : {None, "zero"}
        "zero" reads empty cells as absences. Otherwise they are refused.
    seed : int or Generator
        For the null model.

    Returns
    -------
    dict of DataFrame
        A symmetric table for each method. The diagonal is one for correlations, and otherwise zero.
    """
    methods = [methods] if isinstance(methods, str) else list(methods)
    for method in methods:
        choose("methods", method, METHODS)
    whole_number("n_null", n_null, 2)
    whole_number("num_lv", num_lv, 1)
    responses = varying_species(read_presences(y, blanks=blanks))[0]
    values, species = responses.values, responses.species
    latent = cache(lambda: _latent_correlation(pd.DataFrame(values, responses.sites, species), num_lv))
    measures: dict[str, Callable[[], np.ndarray]] = {
        "correlation": lambda: np.corrcoef(values.T),
        "partial_correlation": lambda: _partial(_shrunk_correlation(values)),
        "glm": lambda: _mean_slopes(values),
        "null_model": lambda: _null_scores(values, n_null, np.random.default_rng(seed)),
        "latent_correlation": latent,
        "latent_partial_correlation": lambda: _partial(latent()),
    }
    with serial_blas():
        return {method: pd.DataFrame(measures[method](), species, species) for method in methods}


def _partial(correlation: np.ndarray) -> np.ndarray:
    precision = np.linalg.pinv(correlation, hermitian=True)
    scale = np.sqrt(precision.diagonal())
    return 2 * np.eye(len(scale)) - precision / np.outer(scale, scale)


def _shrunk_correlation(y: np.ndarray) -> np.ndarray:
    """Shrinkage towards the identity by the sampling variance of the correlations over their squared size."""
    sites, identity = len(y), np.eye(y.shape[1])
    z = (y - y.mean(axis=0)) / y.std(axis=0, ddof=1)
    sums = z.T @ z
    correlation = sums / (sites - 1)
    variance = sites / (sites - 1) ** 3 * ((z**2).T @ z**2 - sums**2 / sites)
    noise, signal = variance[identity == 0].sum(), np.square(correlation[identity == 0]).sum()
    shrinkage = noise / signal if noise < signal else 1.0
    return (1 - shrinkage) * correlation + shrinkage * identity


def _mean_slopes(y: np.ndarray) -> np.ndarray:
    centred, slopes = y - y.mean(axis=0), np.empty((y.shape[1], y.shape[1]))
    for focal, is_focal in enumerate(np.eye(y.shape[1], dtype=bool)):
        # The focal species' own column serves as the intercept.
        scale = np.where(is_focal, INTERCEPT_SCALE, SLOPE_SCALE)
        slopes[focal] = np.where(is_focal, 0, _cauchy_regression(np.where(is_focal, 1, centred), y[:, focal], scale))
    return (slopes + slopes.T) / 2


def _cauchy_regression(design: np.ndarray, present: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Logistic regression by approximate EM: each Cauchy prior is a normal whose variance is re-estimated."""
    coefficients, prior_variance = np.zeros(len(scale)), scale**2
    for _ in range(GLM_ITERATIONS):
        fitted = expit(design @ coefficients)
        weighted = design * np.sqrt(fitted * (1 - fitted))[:, None]
        covariance = np.linalg.inv(weighted.T @ weighted + np.diag(1 / prior_variance))
        step = covariance @ (design.T @ (present - fitted) - coefficients / prior_variance)
        length = np.abs(step).max()
        coefficients += step / max(1.0, length / GLM_LONGEST_STEP)
        prior_variance = (coefficients**2 + covariance.diagonal() + scale**2) / 2
        if length < GLM_TOLERANCE:
            break
    return coefficients


def _null_scores(y: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    table, observed = y.T.astype(bool, order="C"), _checkerboards(y.T)
    total, squares = np.zeros((2, *observed.shape))
    _trade(table, BURN_IN_ROUNDS, rng)
    for _ in range(draws):
        _trade(table, ROUNDS_BETWEEN_DRAWS, rng)
        excess = observed - _checkerboards(table.astype(float))
        total += excess
        squares += excess**2
    spread = np.sqrt(np.maximum(squares - total**2 / draws, 0) / (draws - 1))
    scores = np.divide(total / draws, spread, out=np.full_like(total, np.nan), where=spread > 0)
    np.fill_diagonal(scores, 0)
    return scores


def _checkerboards(by_species: np.ndarray) -> np.ndarray:
    """The C-score of each pair: sites with only the first, times sites with only the second."""
    shared = by_species @ by_species.T
    only = shared.diagonal() - shared
    return only * only.T


def _trade(by_species: np.ndarray, rounds: int, rng: np.random.Generator) -> None:
    """Curveball trades, in place: paired species reshuffle the sites that hold just one of them, keeping all totals."""
    for _ in range(rounds):
        order = rng.permutation(len(by_species))
        for first, second in zip(order[::2], order[1::2], strict=False):
            (sites,) = (by_species[first] != by_species[second]).nonzero()
            dealt = rng.permutation(by_species[first][sites])
            by_species[first][sites], by_species[second][sites] = dealt, ~dealt


def _latent_correlation(y: pd.DataFrame, num_lv: int) -> np.ndarray:
    return gllvm(y, family="binomial", link="probit", num_lv=min(num_lv, y.shape[1] - 1)).getResidualCor().to_numpy()
