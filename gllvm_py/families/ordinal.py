"""Ordered classes."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from gllvm_py.families.base import Bounded, Cells, Density, FamilyOptions, Piece, Violation, never_varying
from gllvm_py.families.parameters import INCREASING, UNBOUNDED, Parameter

MOST_CLASSES = 30


class Ordinal(Bounded):
    """P(y <= class l) = F(zeta_l - eta), with the first cut-off at zero.

    A class that was never recorded (for the species, unless cut-offs are common) has probability zero at the
    maximum, so it gets no cut-off; below the species' highest class, that estimate still counts in df. `classes`
    holds each species' own, padded with infinity.
    """

    name, density, links, alike = "ordinal", Density.ORDINAL, ("probit", "logit"), False

    def __init__(self, y: np.ndarray, trials: np.ndarray, options: FamilyOptions) -> None:
        super().__init__(y, trials, options)
        self.all_classes = np.unique(y[~np.isnan(y)])
        self.absence = self.all_classes[0]
        seen = np.array([(y == value).any(axis=0) | options.common_cutoffs for value in self.all_classes]).T
        self.counts = seen.sum(axis=1)
        self.unfitted_df = int((len(self.all_classes) - seen[:, ::-1].argmax(axis=1) - self.counts).sum())
        self.classes = np.sort(np.where(seen, self.all_classes, np.inf), axis=1)[:, : self.counts.max()]

    @classmethod
    def violations(cls, y: np.ndarray, trials: np.ndarray) -> Iterator[Violation]:
        yield (
            np.floor(y) < y,
            "a fractional value, but family 'ordinal' is for numbered classes",
            "Number the classes or make the columns ordered categoricals; use 'orderedBeta' for cover.",
        )
        classes = np.unique(y[~np.isnan(y)])
        if len(classes) > MOST_CLASSES:
            problem = f"a class beyond the {MOST_CLASSES} that family 'ordinal' allows"
            yield y >= classes[MOST_CLASSES], problem, "Merge classes, or use a count family."

    @classmethod
    def uninformative(cls, y: np.ndarray) -> np.ndarray:
        return never_varying(y)

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Each value's place among its species' classes; NaN for a class that the species lacks."""
        codes = np.full(y.shape, np.nan)
        for place, values in enumerate(self.classes.T):
            codes[y == values] = place
        return codes

    def _marginal_cutoffs(self, codes: np.ndarray) -> np.ndarray:
        """Cut-offs that match the class frequencies when the predictor is zero."""
        axis = None if self.options.common_cutoffs else 0
        seen = (~np.isnan(codes)).sum(axis=axis)
        shares = [(codes <= place).sum(axis=axis) / (seen + 1e-3) for place in range(self.classes.shape[1] - 1)]
        return np.broadcast_to(self.link.forward(np.array(shares)).T, (len(self.classes), len(shares)))

    def parameters(self, y: np.ndarray, spread: np.ndarray) -> list[Parameter]:
        gaps = np.maximum(1.2 * np.diff(self._marginal_cutoffs(y), axis=1), 0.01)
        sharing: Literal["common", "species"] = "common" if self.options.common_cutoffs else "species"
        cutoffs = [Parameter("zeta", UNBOUNDED, 0.0, "species", held=True)]
        for place, gap in enumerate(gaps.T, start=1):
            held, between = self.counts < place + 2, self.classes[:, place : place + 2]
            cutoffs.append(Parameter("zeta", INCREASING, gap, sharing, held, between=between))
        return cutoffs

    def pieces(self, method: str, column: int) -> list[Piece]:
        piece = super().pieces(method, column)[0]._replace(cutoff_count=self.counts[column] - 1)
        # The lowest class, which holds most cells, has a cheaper kernel.
        return [piece._replace(cells=Cells.ZEROS), piece._replace(cells=Cells.POSITIVES)]

    def working_response(self, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        cutoffs = self._marginal_cutoffs(y)
        cutoffs = np.minimum(cutoffs - cutoffs[:, :1], 4.0)
        prevalence = np.clip((y > 0).sum(axis=0) / (~np.isnan(y)).sum(axis=0), 1e-3, 1 - 1e-3)
        centres = np.column_stack([self.link.forward(prevalence / 3), cutoffs + 0.4])
        return np.where(np.isnan(y), np.nan, centres[np.arange(y.shape[1]), np.nan_to_num(y).astype(int)])

    def _cumulative(self, places: np.ndarray, eta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The probability of each cell's first `places` classes."""
        cutoffs = theta[np.arange(len(theta)), np.clip(places - 1, 0, self.classes.shape[1] - 2)]
        return np.where(places == 0, 0.0, np.where(places >= self.counts, 1.0, self.link.inverse(cutoffs - eta)))

    def cdf(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return self._cumulative(np.asarray(sum(y >= values for values in self.classes.T)), eta, theta)

    def cdf_below(self, y: np.ndarray, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return self.cdf(y - 1, eta, theta, trials)

    def class_probabilities(self, eta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Classes (those of `all_classes`) by sites by species."""
        return np.diff([self.cdf(value, eta, theta, np.ones(1)) for value in self.all_classes], axis=0, prepend=0.0)

    def mean(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return np.tensordot(self.all_classes, self.class_probabilities(eta, theta), 1)

    def sample(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        latent = eta + self.link.forward(rng.random(eta.shape))
        places = sum(latent > cutoffs for cutoffs in theta[:, : self.classes.shape[1] - 1].T)
        return self.classes[np.arange(len(theta)), np.minimum(places, self.counts - 1)]
