"""From arrays to estimates and errors, by either likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from gllvm_py._runtime import Progress, serial_blas
from gllvm_py.markov._density import Density
from gllvm_py.markov._exact import ExactLikelihood, exact_seconds
from gllvm_py.markov._layout import pack, split
from gllvm_py.markov._newton import Mode, concave, find_mode
from gllvm_py.markov._pseudo import PseudoLikelihood

WARM_START_SECONDS = 0.5  # an exact fit that costs more starts from the pseudo-likelihood's estimate
# In log-odds per standardised unit. Only the width that stands in for a flat prior bounds such an estimate.
RUNAWAY_DRIFT, RUNAWAY_ERROR = 1e-3, 10.0
UNDETERMINED_ERROR = 100.0


@dataclass(frozen=True)
class Estimate:
    theta: np.ndarray  # always finite, for predictions
    reported: np.ndarray  # theta, but infinite or NaN where a flat prior leaves no estimate
    errors: np.ndarray
    covariance: np.ndarray | None
    objective: float  # without the prior
    steps: int
    converged: bool


def estimate(
    y: np.ndarray,
    covariates: np.ndarray,
    prior: Density,
    exact: bool,
    maxiter: int,
    threads: int,
    progress: bool | None,
) -> Estimate:
    """Fit the network. The prior is on standardised covariates; the estimates are on the caller's."""
    sites, species = y.shape
    design, rescale = _standardise(covariates)
    own = np.zeros((species, design.shape[1]))
    own[:, 0] = np.log((y.sum(axis=0) + 1) / (sites - y.sum(axis=0) + 1))
    starts = [pack(own, np.zeros((species, species)))]
    if prior.location.any():  # a narrow, heavy-tailed prior has a mode of its own, which a start at zero would miss
        starts.append(np.where(prior.location != 0, prior.location, starts[0]))
    # A pair enters two regressions. Counting its prior twice too keeps the shrinkage that of an exact fit.
    doubled = replace(prior, weight=pack(np.ones_like(own), np.full((species, species), 2.0)))

    mode: Mode
    with serial_blas(), Progress("Fitting the network", progress) as bar:
        if not exact or exact_seconds(species, design) > WARM_START_SECONDS:
            mode = find_mode(PseudoLikelihood(y, design, threads), doubled, starts, maxiter, bar)
            starts.append(mode.theta)
        if exact:
            mode = find_mode(ExactLikelihood(y, design, threads), prior, starts, maxiter, bar)
            covariance = mode.point.covariance(mode.precision, rescale)
            variances = np.diag(covariance)
        else:
            covariance, variances = None, mode.point.variances(concave(mode.precision), rescale, progress)
        drift = _drift(mode, prior if exact else doubled)

    theta, drift = _rescaled(mode.theta, rescale, species), _rescaled(drift, rescale, species)
    unit = pack(np.tile(np.linalg.norm(rescale, axis=1), (species, 1)), np.ones((species, species)))
    errors = np.sqrt(variances)
    runaway = (errors > RUNAWAY_ERROR * unit) & (np.abs(drift) > RUNAWAY_DRIFT * unit)
    undetermined = errors > UNDETERMINED_ERROR * unit
    reported = np.select([prior.flat & runaway, prior.flat & undetermined], [np.copysign(np.inf, drift), np.nan], theta)
    errors[~np.isfinite(reported)] = np.nan
    return Estimate(theta, reported, errors, covariance, mode.point.value, mode.steps, mode.converged)


def _standardise(covariates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The design with an intercept, and the matrix that turns its coefficients into those of the raw covariates."""
    centre = covariates.mean(axis=0)
    # A column of two values is scaled by its range: by its SD, a rare level would have almost no prior.
    scale = np.array([np.ptp(x) if len(np.unique(x)) == 2 else x.std() for x in covariates.T])
    rescale = np.diag(np.r_[1.0, 1 / scale])
    rescale[0, 1:] = -centre / scale
    return np.column_stack([np.ones(len(covariates)), (covariates - centre) / scale]), rescale


def _rescaled(theta: np.ndarray, rescale: np.ndarray, species: int) -> np.ndarray:
    own, pairs = split(theta, species)
    return np.concatenate([(own @ rescale.T).ravel(), pairs])


def _drift(mode: Mode, prior: Density) -> np.ndarray:
    """How each estimate moves as the flat priors flatten further: not at all, unless it is running to infinity."""
    pull = np.where(prior.flat, -prior.terms(mode.theta)[1], 0.0)
    return mode.point.solve(mode.precision, pull) if pull.any() else pull
