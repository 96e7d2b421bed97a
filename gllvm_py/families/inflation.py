"""Point masses added to a count or trial family."""

from typing import ClassVar

import numpy as np

from gllvm_py.families.base import Cells, Family, Meaning, Piece, Rule
from gllvm_py.families.parameters import NON_NEGATIVE, Parameter, odds_to_probability

EXTRA_ZEROS = Meaning("probability of an extra zero", "no extra zeros")


class Inflated(Family):
    """Mixes the next family in the class order with extra zeros and, if `masses` is 2, extra full counts.

    The odds of each mass against the plain family are the last parameters.
    """

    meanings: ClassVar = {"phi": EXTRA_ZEROS}
    masses: ClassVar[int] = 1
    plain_parameters: ClassVar[int] = 0

    def inflation(self, y: np.ndarray) -> list[Parameter]:
        start = 0.05 + 0.3 * (y == 0).mean(axis=0)
        return [Parameter("phi", NON_NEGATIVE, start, report=odds_to_probability, reported_range=(0, 1))]

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        return super().parameters(y, spread) + self.inflation(y)

    def pieces(self, method: str, column: int) -> list[Piece]:
        piece = super().pieces(method, column)[0]._replace(first_odds=self.plain_parameters, odds_count=self.masses)
        if method == "EVA":
            # A mixture's log-density curves upwards between its parts, where EVA would gain without end from variance.
            return [piece._replace(rule=Rule.CONCAVE_TAYLOR)]
        if method == "QVA" and self.exact:
            # Only at zero does the mixture spoil the closed form.
            return [piece._replace(cells=Cells.POSITIVES), piece._replace(cells=Cells.ZEROS, rule=Rule.QUADRATURE)]
        return [piece]

    def _shares(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        zero = theta[:, self.plain_parameters]
        full = theta[:, self.plain_parameters + 1] if self.masses == 2 else np.zeros_like(zero)
        return zero / (1 + zero + full), full / (1 + zero + full)

    def mean(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        zero, full = self._shares(theta)
        return (1 - zero - full) * super().mean(eta, theta, trials) + full * trials  # type: ignore[safe-super]

    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        zero, full = self._shares(theta)
        plain = super().cdf(y, eta, theta, trials)  # type: ignore[safe-super]
        return zero + (1 - zero - full) * plain + full * (y >= trials)

    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        zero, full = self._shares(theta)
        plain, lot = super().sample(eta, theta, trials, rng), rng.random(eta.shape)  # type: ignore[safe-super]
        return np.where(lot < zero, 0, np.where(lot > 1 - full, trials, plain))
