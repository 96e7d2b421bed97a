"""Proportions: strictly between zero and one, with zeros, or with zeros and ones."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy import special

from gllvm_py.families.base import (
    EXACT_FIT,
    Bounded,
    Cells,
    Density,
    FamilyOptions,
    Meaning,
    Piece,
    Violation,
    negative,
)
from gllvm_py.families.parameters import POSITIVE, UNBOUNDED, Parameter, room
from gllvm_py.families.trials import beta_shapes, shrunk_link

FAR_CUTOFF = 20.0


class Beta(Bounded):
    """Shapes phi mu and phi (1 - mu)."""

    name, density, links, has_bound = "beta", Density.BETA, ("probit", "logit"), False
    discrete = zero_is_absence = False
    mean_is_inverse_link = True
    meanings: ClassVar = {"phi": Meaning("precision", EXACT_FIT)}

    @classmethod
    def violations(cls, y: np.ndarray, trials: np.ndarray) -> Iterator[Violation]:
        yield negative(y, cls.name)
        yield y > 1, f"a value above 1, but family {cls.name!r} is for proportions", "Divide percent cover by 100."
        if not cls.zero_is_absence:
            yield y == 0, "a zero, which family 'beta' does not allow", "Use 'orderedBeta' or 'betaH'."
        if not cls.allows_one:
            yield y == 1, f"an exact 1, which family {cls.name!r} does not allow", "Use 'orderedBeta'."

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        inner = np.ma.masked_array(y, ~((y > 0) & (y < 1)))
        mean, variance = inner.mean(axis=0).filled(0.5), inner.var(axis=0).filled(0.0)
        precision = mean * (1 - mean) / np.maximum(variance, 0.25 * np.minimum(mean, 1 - mean) ** 2)
        precision, seen = np.maximum(precision, 2), inner.count(axis=0)
        return [
            Parameter("phi", POSITIVE, precision, held=seen == 0, limit=(precision * room(inner.filled(np.nan)), -1))
        ]

    def noise_variance(self, theta: np.ndarray, adjust: int) -> np.ndarray | float:
        return 0.0

    def loading_scale(self) -> float | np.ndarray:
        return super().loading_scale() if self.zero_is_absence else np.inf

    def working_response(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return self.link.forward(np.clip(0.8 * y + 0.2 * np.nanmean(y, axis=0), 1e-6, 1 - 1e-3))

    def mean(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return self.link.inverse(eta)

    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return special.betainc(*beta_shapes(self.link.inverse(eta), theta[:, 0]), y)

    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.clip(rng.beta(*beta_shapes(self.link.inverse(eta), theta[:, 0])), 1e-300, 1 - 1e-16)

    def _interior(self, method: str) -> Piece:
        """R's VA has no bound for the beta part, and expands it as EVA does."""
        return Piece(Cells.INTERIOR, Density.BETA, self.link.code, self.rule("EVA" if method == "VA" else method))


class HurdleBeta(Beta):
    """Cover where present, and presence, each with its own predictor: cover columns first."""

    name, has_bound, zero_is_absence, predictors, alike = "betaH", True, True, 2, False
    mean_is_inverse_link = False

    def __init__(self, y: np.ndarray, trials: np.ndarray, options: FamilyOptions) -> None:
        super().__init__(y, trials, options)
        self.species = y.shape[1]
        self.is_presence = np.arange(2 * self.species) >= self.species

    def encode(self, y: np.ndarray) -> np.ndarray:
        return np.hstack([np.where(y > 0, y, np.nan), np.sign(y)])

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        return [replace(super().parameters(y, spread)[0], held=self.is_presence)]

    def pieces(self, method: str, column: int) -> list[Piece]:
        if self.is_presence[column]:
            return [Piece(Cells.ALL_CELLS, Density.BERNOULLI, self.link.code, self.rule(method))]
        return [self._interior(method)]

    def noise_variance(self, theta: np.ndarray, adjust: int) -> np.ndarray | float:
        return self.link.noise_variance * self.is_presence

    def working_response(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        cover, present = np.hsplit(y, 2)
        return np.hstack([super().working_response(cover, trials), shrunk_link(self, present, 1.0)])

    def presence(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return self.link.inverse(eta[:, self.species :])

    def mean(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return self.presence(eta, theta, trials) * self.link.inverse(eta[:, : self.species])

    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        above = 1 - super().cdf(y, eta[:, : self.species], theta[: self.species], trials)
        return 1 - self.presence(eta, theta, trials) * above

    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        cover = super().sample(eta[:, : self.species], theta[: self.species], trials, rng)
        return cover * (rng.random(cover.shape) < self.presence(eta, theta, trials))


class OrderedBeta(Beta):
    """P(y = 0) = F(zeta_0 - eta), P(y = 1) = F(eta - zeta_1), and beta with mean F(eta) between.

    A cut-off that no response passes has no finite estimate, and is held far out. A species with only zeros and
    ones is `binary`: nothing would stop its lower cut-off from passing the upper, so the upper one serves as both.
    """

    name, has_bound, zero_is_absence, allows_one = "orderedBeta", True, True, True
    alike = mean_is_inverse_link = False

    def __init__(self, y: np.ndarray, trials: np.ndarray, options: FamilyOptions) -> None:
        super().__init__(y, trials, options)
        self.binary = (np.count_nonzero((y > 0) & (y < 1), axis=0) == 0) & (not options.common_cutoffs)

    @classmethod
    def violations(cls, y: np.ndarray, trials: np.ndarray) -> Iterator[Violation]:
        yield from super().violations(y, trials)
        if not ((y > 0) & (y < 1)).any():
            yield y == 1, "only zeros and ones, but family 'orderedBeta' is for cover", "Use 'binomial'."

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        common, far = self.options.common_cutoffs, self.options.cutoffs[1]
        zeros = (y == 0).sum(axis=0) / (~np.isnan(y)).sum(axis=0)
        centre = np.nanmean(self.working_response(y, np.ones(1)), axis=0)
        lower = np.minimum(centre + self.link.forward(np.clip(zeros, 0.01, 0.99)), 1.5) + self.options.cutoffs[0]
        no_zeros = np.full(len(zeros), not zeros.any()) if common else zeros == 0
        has_ones = bool((y == 1).any())
        lower = np.where(no_zeros, -FAR_CUTOFF, lower)
        upper = lower.max().clip(0) + 3 if has_ones else far
        return [
            *super().parameters(y, spread),
            Parameter(
                "zeta",
                UNBOUNDED,
                lower,
                "common" if common else "species",
                no_zeros | self.binary,
                "0|cover",
                reported_range=None,
            ),
            Parameter("zeta", UNBOUNDED, upper, "common", not has_ones, "cover|1", reported_range=None),
        ]

    def pieces(self, method: str, column: int) -> list[Piece]:
        ends = Piece(Cells.ENDS, Density.COVER_CLASS, self.link.code, self.rule(method), 1, cutoff_count=2)
        if self.binary[column]:
            return [Piece(Cells.ALL_CELLS, Density.ORDINAL, self.link.code, self.rule(method), 2, cutoff_count=1)]
        interior = self._interior(method)
        rule = interior.rule if self.link_name == "logit" else ends.rule
        return [ends, ends._replace(cells=Cells.INTERIOR, rule=rule), interior]

    def _ends(self, eta: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lower = np.where(self.binary, theta[:, 2], theta[:, 1])
        return self.link.inverse(lower - eta), self.link.inverse(eta - theta[:, 2])

    def presence(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return 1 - self._ends(eta, theta)[0]

    def mean(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        zero, one = self._ends(eta, theta)
        return one + (1 - zero - one) * self.link.inverse(eta)

    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        zero, one = self._ends(eta, theta)
        return zero + (1 - zero - one) * super().cdf(y, eta, theta, trials) + one * (y >= 1)

    def cdf_below(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return super().cdf_below(y, eta, theta, trials) - self._ends(eta, theta)[1] * (y >= 1)

    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        (zero, one), lot = self._ends(eta, theta), rng.random(eta.shape)
        return np.where(lot < zero, 0.0, np.where(lot > 1 - one, 1.0, super().sample(eta, theta, trials, rng)))
