"""Measurements: on the whole line, positive, or positive with exact zeros."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy import special

from gllvm_py._kernels import best_build
from gllvm_py.families.base import (
    EXACT_FIT,
    Density,
    Family,
    Meaning,
    Rule,
    Violation,
    exp_capped,
    negative,
    never_varying,
)
from gllvm_py.families.parameters import POSITIVE, TWEEDIE_POWER, UNBOUNDED, Parameter, room


class Gaussian(Family):
    name, density, links, exact = "gaussian", Density.GAUSSIAN, ("identity",), True
    meanings: ClassVar = {"phi": Meaning("standard deviation", EXACT_FIT)}
    discrete = zero_is_absence = False
    has_units = True

    @classmethod
    def violations(cls, y: np.ndarray, trials: np.ndarray) -> Iterator[Violation]:
        return iter(())

    @classmethod
    def uninformative(cls, y: np.ndarray) -> np.ndarray:
        return never_varying(y)

    def rule(self, method: str) -> int:
        return Rule.PLUG_IN if method == "exact" else Rule.CLOSED_FORM

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        return [Parameter("phi", POSITIVE, 0.8 * spread, limit=(spread / np.sqrt((100 * room(y)).clip(max=1e4)), 1))]

    def noise_variance(self, theta: np.ndarray, adjust: int) -> np.ndarray | float:
        return theta[:, 0] ** 2

    def working_response(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return y

    def mean(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return eta

    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return special.ndtr((y - eta) / theta[:, 0])

    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(eta, theta[:, 0])


class Gamma(Family):
    name, density, exact = "gamma", Density.GAMMA, True
    meanings: ClassVar = {"phi": Meaning("shape", EXACT_FIT)}
    discrete = zero_is_absence = False

    @classmethod
    def violations(cls, y: np.ndarray, trials: np.ndarray) -> Iterator[Violation]:
        yield negative(y, cls.name)
        yield y == 0, f"a zero, which family {cls.name!r} does not allow", "Use 'tweedie' for amounts with zeros."

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        shape = np.clip(1.5 / spread**2, 0.3, 1e8)
        return [Parameter("phi", POSITIVE, shape, limit=(shape * room(y), -1))]

    def working_response(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return np.log(y)

    def mean(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return exp_capped(eta)

    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return special.gammainc(theta[:, 0], theta[:, 0] * y * exp_capped(-eta))

    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.maximum(rng.gamma(theta[:, 0], exp_capped(eta) / theta[:, 0]), 1e-300)


class Exponential(Gamma):
    name = "exponential"

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        return [Parameter("phi", POSITIVE, 1.0, sharing="species", held=True)]


class Tweedie(Family):
    """A Poisson number of gamma amounts, with variance phi mu^Power."""

    name, density, exact, discrete = "tweedie", Density.TWEEDIE, True, False
    meanings: ClassVar = {"phi": Meaning("dispersion, with variance phi mu^Power", EXACT_FIT)}
    normaliser = staticmethod(best_build("cells").tweedie_normaliser)

    @classmethod
    def violations(cls, y: np.ndarray, trials: np.ndarray) -> Iterator[Violation]:
        yield negative(y, cls.name)

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        given = self.options.power
        power, mean = given or 1.5, np.nanmean(y, axis=0)
        relative = np.clip(0.5 * np.nanvar(y, axis=0) / mean**2, 1e-4, None)
        # The floor must leave room for any power, and phi's unit depends on it.
        floor = 0.01 * np.minimum(relative, spread**2) * (mean ** (2 - given) if given else np.minimum(mean, 1))
        return [
            Parameter(
                "phi", POSITIVE, relative * mean ** (2 - power), limit=(floor / room(np.where(y > 0, y, np.nan)), 1)
            ),
            Parameter("Power", UNBOUNDED, given, "species", held=True)
            if given
            else Parameter("Power", TWEEDIE_POWER, power, "common", reported_range=(1, 2)),
        ]

    def working_response(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return np.log(y + 0.2 * np.nanmean(y, axis=0))

    def mean(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return exp_capped(eta)

    def _mixture(self, eta: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Poisson rate, and the shape and scale of each amount."""
        phi, power = theta[:, 0], theta[:, 1]
        rate = exp_capped((2 - power) * eta) / (phi * (2 - power))
        return np.minimum(rate, 1e15), (2 - power) / (power - 1), phi * (power - 1) * exp_capped((power - 1) * eta)

    def presence(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return -np.expm1(-self._mixture(eta, theta)[0])

    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        y, rate, shape, scale = np.broadcast_arrays(y, *self._mixture(eta, theta))
        result, positive = np.exp(-rate), y > 0
        rate, shape, amount = rate[positive], shape[positive], (y / scale)[positive]
        # The terms vary smoothly with the number of amounts, so a wide range is summed in strides.
        reach, stride = 8 * np.sqrt(rate) + 12, np.maximum(np.floor(np.sqrt(rate / (1 + shape)) / 2), 1)
        count, summed = np.maximum(np.floor(rate - reach), 1), np.zeros(len(rate))
        while (live := np.flatnonzero(count < rate + reach)).size:
            k = count[live]
            chance = np.exp(k * np.log(rate[live]) - rate[live] - special.gammaln(k + 1))
            summed[live] += stride[live] * chance * special.gammainc(k * shape[live], amount[live])
            count += stride
        result[positive] += summed
        return np.minimum(result, 1.0)

    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rate, shape, scale = self._mixture(eta, theta)
        return rng.gamma(rng.poisson(rate) * shape, scale)
