"""Log-densities and marginal likelihoods from SciPy alone, to hold the package against.

`theta` lists a family's parameters as the kernel holds them, each a number or a value for each species.
"""

import numpy as np
import zoo
from scipy import special, stats

THETA = {
    "negative.binomial": [0.6],
    "negative.binomial1": [1.5],
    "ZIP": [0.3],
    "ZINB": [0.4, 0.3],
    "ZIB": [0.3],
    "ZNIB": [0.4, 0.25],
    "beta.binomial": [0.2],
    "ordinal": list(zoo.CUTOFFS),
    "gaussian": [0.7],
    "gamma": [3.0],
    "exponential": [1.0],
    "tweedie": [1.2, 1.4],
    "beta": [8.0],
    "betaH": [8.0],
    "orderedBeta": [8.0, -0.8, 2.0],
}


def negative_binomial(y, mu, size):
    """Past a size of 1e7 scipy's gamma functions cancel, and the Poisson limit is the closer."""
    return np.where(size > 1e7, stats.poisson.logpmf(y, mu), stats.nbinom.logpmf(y, size, size / (size + mu)))


def inflated(plain, y, zero_odds, full_odds=0.0, trials=np.inf):
    masses = zero_odds * (y == 0) + full_odds * (y == trials)
    return np.logaddexp(plain, np.log(masses)) - np.log1p(zero_odds + full_odds)


def tweedie(y, mu, phi, power, terms=80):
    rate, scale = mu ** (2 - power) / (phi * (2 - power)), phi * (power - 1) * mu ** (power - 1)
    count = np.arange(1, terms).reshape(-1, *[1] * np.ndim(y + mu))
    amounts = stats.gamma.logpdf(np.where(y > 0, y, 1), count * (2 - power) / (power - 1), scale=scale)
    return np.where(y > 0, special.logsumexp(stats.poisson.logpmf(count, rate) + amounts, axis=0), -rate)


def between(inverse, low, high):
    """log(F(high) - F(low)) for a symmetric F, taken in the tail where it does not cancel."""
    return np.log(np.where(low + high > 0, inverse(-low) - inverse(-high), inverse(high) - inverse(low)))


def class_limits(y, cutoffs):
    edges = [-np.inf, *cutoffs, np.inf]
    return np.choose(y.astype(int), edges[:-1]), np.choose(y.astype(int), edges[1:])


def cover_class(y):
    return (y > 0) * 1 + (y == 1)


def beta(y, p, precision):
    inside = (y > 0) & (y < 1)
    return np.where(inside, stats.beta.logpdf(np.where(inside, y, 0.5), precision * p, precision * (1 - p)), 0.0)


@np.errstate(all="ignore")
def log_density(key, y, eta, theta):
    """For a hurdle, the presence predictors are the second half of the last axis of `eta`."""
    name, options = key.split("/")[0], zoo.FAMILIES[key]
    inverse, trials = zoo.INVERSE[options.get("link", "probit")], options.get("Ntrials", 1)
    if name == "betaH":
        cover, presence = np.split(eta, 2, axis=-1)
        return np.log(inverse(np.where(y > 0, presence, -presence))) + beta(y, inverse(cover), theta[0])

    def ordered(classes, cutoffs):
        low, high = class_limits(classes, cutoffs)
        return between(inverse, low - eta, high - eta)

    mu, p = np.exp(eta), inverse(eta)
    return {
        "poisson": lambda: stats.poisson.logpmf(y, mu),
        "negative.binomial": lambda: negative_binomial(y, mu, 1 / theta[0]),
        "negative.binomial1": lambda: negative_binomial(y, mu, mu / theta[0]),
        "ZIP": lambda: inflated(stats.poisson.logpmf(y, mu), y, theta[0]),
        "ZINB": lambda: inflated(negative_binomial(y, mu, 1 / theta[0]), y, theta[1]),
        "binomial": lambda: stats.binom.logpmf(y, trials, p),
        "ZIB": lambda: inflated(stats.binom.logpmf(y, trials, p), y, theta[0]),
        "ZNIB": lambda: inflated(stats.binom.logpmf(y, trials, p), y, *theta, trials),
        "beta.binomial": lambda: stats.betabinom.logpmf(y, trials, *np.array([p, 1 - p]) / np.maximum(theta[0], 1e-7)),
        "ordinal": lambda: ordered(y, theta),
        "gaussian": lambda: stats.norm.logpdf(y, eta, theta[0]),
        "gamma": lambda: stats.gamma.logpdf(y, theta[0], scale=mu / theta[0]),
        "exponential": lambda: stats.expon.logpdf(y, scale=mu),
        "tweedie": lambda: tweedie(y, mu, *theta),
        "beta": lambda: beta(y, p, theta[0]),
        "orderedBeta": lambda: ordered(cover_class(y), theta[1:]) + beta(y, p, theta[0]),
    }[name]()


def normal_grid(axes, count):
    """Gauss-Hermite nodes (points by axes) and weights for a standard normal vector."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    grid = np.indices([count] * axes).reshape(axes, -1).T
    return nodes[grid], (weights / weights.sum())[grid].prod(axis=1)


def marginal_llf(key, fit, count=15):
    """Of a model with intercepts and unconstrained axes, by adaptive quadrature about each site's scores."""
    loadings, scores, y = fit.getLoadings().to_numpy(), fit.getLV().to_numpy(), fit.y.to_numpy()
    curvatures = fit.coef("D").to_numpy() if "D" in fit.params else 0 * loadings

    def joint(z):
        eta = fit.params["beta0"].to_numpy() + z @ loadings.T - z**2 @ curvatures.T
        cells = log_density(key, y, eta, fit._fitted.theta[: y.shape[1]].T)
        return np.nan_to_num(cells, nan=-np.inf).sum(axis=-1) - 0.5 * (z**2).sum(axis=-1)

    steps = 0.02 * np.eye(scores.shape[1])
    corners = [a * b * joint(scores + a * steps[:, None, None] + b * steps[:, None]) for a in (1, -1) for b in (1, -1)]
    precisions, directions = np.linalg.eigh(-sum(corners).T / 0.04**2)
    roots = directions / np.sqrt(np.maximum(precisions, 1))[:, None, :]
    nodes, weights = normal_grid(len(steps), count)
    ratios = joint(scores + np.einsum("iab,kb->kia", roots, nodes)) + 0.5 * (nodes**2).sum(axis=1)[:, None]
    return (special.logsumexp(ratios, 0, weights[:, None]) + np.linalg.slogdet(roots)[1]).sum()
