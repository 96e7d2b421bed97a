"""Successes out of a known number of trials, presence-absence included."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from scipy import special

from gllvm_py.families.base import Bounded, Density, FamilyOptions, Meaning, Piece, Violation, negative
from gllvm_py.families.inflation import Inflated
from gllvm_py.families.parameters import NON_NEGATIVE, Parameter, reciprocal


class Binomial(Bounded):
    name, density, uses_trials = "binomial", Density.BINOMIAL, True
    mean_is_inverse_link = True

    def __init__(self, y: np.ndarray, trials: np.ndarray, options: FamilyOptions) -> None:
        super().__init__(y, trials, options)
        self.binary = bool((trials == 1).all())

    @classmethod
    def violations(cls, y: np.ndarray, trials: np.ndarray) -> Iterator[Violation]:
        yield negative(y, cls.name)
        yield (
            np.floor(y) < y,
            f"a fractional value, but family {cls.name!r} is for whole numbers of successes",
            "Use 'orderedBeta' for proportions, or give the successes with Ntrials.",
        )
        yield (
            y > trials,
            "more successes than trials" if (trials != 1).any() else "a count, but the response is taken as 0 or 1",
            "Give the number of trials as Ntrials, pass y > 0 for presence-absence, or use a count family.",
        )

    def pieces(self, method: str, column: int) -> list[Piece]:
        (piece,) = super().pieces(method, column)
        single = self.binary and self.density == Density.BINOMIAL
        return [piece._replace(density=Density.BERNOULLI) if single else piece]

    def constant(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray | float:
        if (trials == 1).all():
            return 0.0
        return special.gammaln(trials + 1) - special.gammaln(y + 1) - special.gammaln(trials - y + 1)

    def working_response(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return shrunk_link(self, y, trials)

    def mean(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return trials * self.link.inverse(eta)

    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        success = self.link.inverse(eta)
        if (trials == 1).all():
            return np.where(y >= 1, 1.0, 1 - success)
        return np.where(y >= trials, 1.0, 1 - special.betainc(y + 1, np.maximum(trials - y, 1), success))

    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(trials.astype(np.int64), self.link.inverse(eta))


def shrunk_link(family: Bounded, successes: np.ndarray, trials: np.ndarray | float) -> np.ndarray:
    """The link of each cell's proportion, drawn towards its species' own by half a trial."""
    prevalence = np.clip(np.nanmean(successes / np.maximum(trials, 1), axis=0), 1e-3, 1 - 1e-3)
    return family.link.forward((successes + 0.5 * prevalence) / (trials + 0.5))


class ZeroInflatedBinomial(Inflated, Binomial):
    name = "ZIB"


class ZeroAndNInflatedBinomial(Inflated, Binomial):
    name, masses = "ZNIB", 2
    # Between two point masses the log-density curves upwards so often that the determinant is driven to zero.
    concave_laplace = True
    meanings: ClassVar = {
        "phi": Meaning("odds of an extra zero", "no extra zeros"),
        "ZINB_phi": Meaning("odds of an extra full count", "no extra full counts"),
    }

    def inflation(self, y: np.ndarray) -> list[Parameter]:
        return [Parameter("phi", NON_NEGATIVE, 0.2), Parameter("ZINB_phi", NON_NEGATIVE, 0.05)]


class BetaBinomial(Binomial):
    """Shapes phi mu and phi (1 - mu). The kernel holds 1 / phi."""

    name, density, has_bound = "beta.binomial", Density.BETA_BINOMIAL, False
    meanings: ClassVar = {"phi": Meaning("precision", "binomial")}

    @classmethod
    def violations(cls, y: np.ndarray, trials: np.ndarray) -> Iterator[Violation]:
        yield from super().violations(y, trials)
        if (trials <= 1).all():
            problem = "a single trial, which cannot show the overdispersion of family 'beta.binomial'"
            yield ~np.isnan(y), problem, "Give the number of trials as Ntrials, or use 'binomial'."

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        return [Parameter("phi", NON_NEGATIVE, 0.2, report=reciprocal)]

    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        from scipy.stats import betabinom

        # Past this precision the binomial limit is reached, and scipy's beta functions cancel.
        return betabinom.cdf(y, trials, *beta_shapes(self.link.inverse(eta), np.minimum(1 / theta[:, 0], 1e7)))

    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(trials.astype(np.int64), rng.beta(*beta_shapes(self.link.inverse(eta), 1 / theta[:, 0])))


def beta_shapes(mu: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.maximum(precision * mu, 1e-300), np.maximum(precision * (1 - mu), 1e-300)
