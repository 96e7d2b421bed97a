"""The three landscape simulators of Harris (2016)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from gllvm_py._runtime import serial_blas
from gllvm_py.data.arguments import choose, whole_number
from gllvm_py.data.tables import numbered
from gllvm_py.markov._gibbs import last_state, presence_sampler
from gllvm_py.markov._layout import pair_count, symmetric
from gllvm_py.markov.inputs import Seed

KINDS = ("no_env", "env", "abund")


@dataclass(frozen=True, eq=False)
class Landscape:
    """A simulated community and the truth behind it.

    Attributes
    ----------
    Y : DataFrame
        Sites by species, 0 or 1.
    X, Xcoef : DataFrame or None
        For "env", the two covariates and each species' slopes on them.
    alpha : Series
    beta : DataFrame
    counts : DataFrame or None
        For "abund", the counts behind `Y`.
    """

    Y: pd.DataFrame
    X: pd.DataFrame | None
    Xcoef: pd.DataFrame | None
    alpha: pd.Series
    beta: pd.DataFrame
    counts: pd.DataFrame | None


def simulate_landscape(
    kind: str = "no_env", n_sites: int = 200, n_species: int = 20, *, sweeps: int = 1000, seed: Seed = None
) -> Landscape:
    """Draw random coefficients and a community from them, as in Harris (2016).

    Parameters
    ----------
    kind : {"no_env", "env", "abund"}
        A Markov network, in which three pairs in four compete; the same with two covariates; or Poisson counts with
        competition per individual, reduced to presences.
    n_sites, n_species : int
    sweeps : int
        Length of each site's Gibbs chain.
    seed : int or Generator, optional

    Returns
    -------
    Landscape
    """
    choose("kind", kind, KINDS)
    for name, count in (("n_sites", n_sites), ("n_species", n_species), ("sweeps", sweeps)):
        whole_number(name, count, 1)
    rng = np.random.default_rng(seed)
    abundances, pairs = kind == "abund", pair_count(n_species)
    alpha = rng.normal(5 if abundances else -1, 1, n_species)
    competing = rng.random(pairs) < (1 if abundances else 0.75)
    beta = symmetric(np.where(competing, -1, 1) * rng.exponential(1, pairs), n_species)
    covariates = numbered("x", 2 if kind == "env" else 0)
    X, slopes = rng.normal(0, 1, (n_sites, len(covariates))), rng.normal(0, 2, (n_species, len(covariates)))

    fields = alpha + X @ slopes.T
    with serial_blas():
        if abundances:
            state = last_state(
                fields, beta, np.logaddexp(0, fields), lambda eta: rng.poisson(np.logaddexp(0, eta)), sweeps
            )
        else:
            state = last_state(fields, beta, expit(fields), presence_sampler(rng), sweeps)
    species = numbered("sp", n_species)
    counts = pd.DataFrame(state.astype(int), columns=species)
    return Landscape(
        Y=counts.clip(upper=1),
        X=pd.DataFrame(X, columns=covariates) if kind == "env" else None,
        Xcoef=pd.DataFrame(slopes, species, covariates) if kind == "env" else None,
        alpha=pd.Series(alpha, species, name="alpha"),
        beta=pd.DataFrame(beta, species, species),
        counts=counts if abundances else None,
    )
