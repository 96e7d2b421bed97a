"""What every family provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from gllvm_py._kernels.codes import Cells, Density, Rule
from gllvm_py._kernels.codes import Link as LinkCode
from gllvm_py.families.links import LINKS, Link
from gllvm_py.families.parameters import Parameter

__all__ = ["Cells", "Density", "Rule"]  # the kernel's codes, for the families

Violation = tuple[np.ndarray, str, str]  # the cells at fault, what is wrong, and what to do


class Piece(NamedTuple):
    """A density taken by one rule on some of a species' cells; the cell kernel reads these fields in order."""

    cells: int
    density: int
    link: int
    rule: int
    first_parameter: int = 0
    first_odds: int = 0
    odds_count: int = 0
    cutoff_count: int = 0


class Meaning(NamedTuple):
    """A parameter in the summary's words: what it is, and what it shows by ending at its limit."""

    what: str
    at_limit: str = ""


@dataclass(frozen=True)
class FamilyOptions:
    """The arguments of `gllvm` that a family may read."""

    link: str | None = None
    power: float | None = None
    common_cutoffs: bool = False
    cutoffs: tuple[float, float] = (0.0, 20.0)


class Family(ABC):
    """One response distribution, for the species that share it.

    Arrays are sites by species. `eta` and `theta` (columns by parameters) have one column of the linear predictor
    for each species, or two for a hurdle. The log-density itself is in the cell kernel, under `density`.
    """

    name: ClassVar[str]
    density: ClassVar[int]
    links: ClassVar[tuple[str, ...]] = ("log",)
    exact: ClassVar[bool] = False  # the Gaussian expectation of the log-density has a closed form
    has_bound: ClassVar[bool] = True  # R has a closed form for method VA
    discrete: ClassVar[bool] = True
    uses_trials: ClassVar[bool] = False
    zero_is_absence: ClassVar[bool] = True
    allows_one: ClassVar[bool] = False  # a continuous response has a point mass at one
    has_units: ClassVar[bool] = False  # the predictor is in the response's units
    mean_is_inverse_link: ClassVar[bool] = False  # or a linear function of it
    needs_ceiling: ClassVar[bool] = False  # a zero is no evidence against a huge mean
    concave_laplace: ClassVar[bool] = False  # LA takes EVA's curvature, cut off at zero, in its determinant
    predictors: ClassVar[int] = 1
    alike: ClassVar[bool] = True  # every column has the same pieces
    normaliser: ClassVar["staticmethod[[np.ndarray, np.ndarray], np.ndarray] | None"] = None
    meanings: ClassVar[dict[str, Meaning]] = {}  # by block of parameters

    unfitted_df = 0  # free parameters whose estimates are known to lie on a boundary, and so get no place in x
    absence = 0.0  # the response that counts as absent

    def __init__(self, y: np.ndarray, trials: np.ndarray, options: FamilyOptions) -> None:
        self.options = options
        self.link_name = options.link if options.link in self.links else self.links[0]

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.link_name})"

    @classmethod
    @abstractmethod
    def violations(cls, y: np.ndarray, trials: np.ndarray) -> Iterator[Violation]:
        """Checks of the support, most specific first."""

    @classmethod
    def uninformative(cls, y: np.ndarray) -> np.ndarray:
        """The species that were never seen."""
        return np.count_nonzero((y > 0) if cls.zero_is_absence else ~np.isnan(y), axis=0) == 0

    def encode(self, y: np.ndarray) -> np.ndarray:
        """The responses as the kernel reads them, one column for each predictor."""
        return y

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        """Parameters and their starts, given the encoded responses and the SD of their working residuals."""
        return []

    def rule(self, method: str) -> int:
        if method in ("EVA", "LA"):
            return Rule.TAYLOR
        if method == "exact":
            return Rule.PLUG_IN
        return Rule.CLOSED_FORM if method == "VA" or self.exact else Rule.QUADRATURE

    def pieces(self, method: str, column: int) -> list[Piece]:
        link = self.link.code if self.link_name in LINKS else LinkCode.NATURAL
        return [Piece(Cells.ALL_CELLS, self.density, link, self.rule(method))]

    def constant(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray | float:
        """The part of each cell's log-density that holds no parameter."""
        return 0.0

    def noise_variance(self, theta: np.ndarray, adjust: int) -> np.ndarray | float:
        """What the response adds to the diagonal of the residual covariance."""
        return 0.0

    def loading_scale(self) -> float | np.ndarray:
        """The unit of the prior on loadings, or infinity where the default has none."""
        return np.inf

    @abstractmethod
    def working_response(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """Encoded responses moved onto the scale of the predictor, for starting values."""

    @abstractmethod
    def mean(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """The expected response."""

    @abstractmethod
    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """P(Y <= y)."""

    def cdf_below(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """P(Y < y)."""
        if self.discrete:
            return np.where(y > 0, self.cdf(np.maximum(y - 1, 0), eta, theta, trials), 0.0)
        return np.where((y == 0) & self.zero_is_absence, 0.0, self.cdf(y, eta, theta, trials))

    def presence(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """P(Y > absence)."""
        return 1 - self.cdf(np.full(1, self.absence), eta, theta, trials)

    @abstractmethod
    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One draw for each cell."""


class Bounded(Family):
    """A response with a floor and a ceiling, whose loadings can run away."""

    links: ClassVar[tuple[str, ...]] = ("probit", "logit", "cloglog")

    def noise_variance(self, theta: np.ndarray, adjust: int) -> np.ndarray | float:
        return self.link.noise_variance

    def loading_scale(self) -> float | np.ndarray:
        return float(np.sqrt(self.link.noise_variance))


EXACT_FIT = "the predictor follows the values almost exactly"


def exp_capped(eta: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(eta, -700, 700))


def never_varying(y: np.ndarray) -> np.ndarray:
    return ~(np.fmax.reduce(y, axis=0) > np.fmin.reduce(y, axis=0))


def negative(y: np.ndarray, name: str) -> Violation:
    return y < 0, f"a negative value, which family {name!r} does not allow", "Use 'gaussian' for values of either sign."
