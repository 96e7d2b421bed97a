"""Counts without an upper limit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy import special

from gllvm_py._kernels import best_build
from gllvm_py.families.base import Density, Family, Meaning, Violation, exp_capped, negative
from gllvm_py.families.inflation import EXTRA_ZEROS, Inflated
from gllvm_py.families.parameters import NON_NEGATIVE, Parameter

LARGEST_RATE = 1e15  # NumPy's Poisson sampler refuses rates near 1e19


class Count(Family):
    @classmethod
    def violations(cls, y: np.ndarray, trials: np.ndarray) -> Iterator[Violation]:
        yield negative(y, cls.name)
        yield (
            np.floor(y) < y,
            f"a fractional value, but family {cls.name!r} is for counts",
            "Use 'tweedie' for biomass or 'orderedBeta' for cover; give sampling effort as an offset.",
        )

    def constant(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray | float:
        return -special.gammaln(y + 1)

    def working_response(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return np.log(y + 0.5 * np.minimum(np.nanmean(y, axis=0), 1))

    def mean(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return exp_capped(eta)


class Poisson(Count):
    name, density, exact = "poisson", Density.POISSON, True

    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return special.pdtr(y, exp_capped(eta))

    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(np.minimum(exp_capped(eta), LARGEST_RATE))


class GammaMixture(Count):
    """Poisson counts whose rate is gamma distributed about the mean."""

    def size(self, eta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        return 1 / theta[:, 0]

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        return [Parameter("phi", NON_NEGATIVE, 1.0)]

    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        size, mu = self.size(eta, theta), exp_capped(eta)
        return 1 - special.betainc(y + 1, size, mu / (mu + size))

    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size = self.size(eta, theta)
        return rng.poisson(np.minimum(rng.gamma(size, exp_capped(eta) / size), LARGEST_RATE))


class NegativeBinomial(GammaMixture):
    name, density = "negative.binomial", Density.NEGATIVE_BINOMIAL
    meanings: ClassVar = {"phi": Meaning("dispersion, with variance mu + phi mu^2", "Poisson")}
    normaliser = staticmethod(best_build("cells").negative_binomial_normaliser)

    def noise_variance(self, theta: np.ndarray, adjust: int) -> np.ndarray | float:
        return special.polygamma(1, 1 / theta[:, 0]) if adjust == 2 else np.log1p(theta[:, 0])


class NegativeBinomial1(GammaMixture):
    name, density = "negative.binomial1", Density.NEGATIVE_BINOMIAL_1
    meanings: ClassVar = {"phi": Meaning("dispersion, with variance mu (1 + phi)", "Poisson")}

    def size(self, eta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        return exp_capped(eta) / theta[:, 0]


class ZeroInflatedPoisson(Inflated, Poisson):
    name, needs_ceiling = "ZIP", True


class ZeroInflatedNegativeBinomial(Inflated, NegativeBinomial):
    name, plain_parameters, needs_ceiling = "ZINB", 1, True
    meanings: ClassVar = {"phi": EXTRA_ZEROS, "ZINB_phi": Meaning("dispersion of the counts", "no overdispersion")}

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        dispersion, inflation = super().parameters(y, spread)
        return [replace(dispersion, block="ZINB_phi"), inflation]
