"""Predictions for the fitted sites, new sites and new species."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from gllvm_py._linalg.slicing import spans, take_columns, take_rows
from gllvm_py.families import Community, Family, Ordinal
from gllvm_py.inference.density import CellDensity
from gllvm_py.inference.latent import Latent, Layers, Posterior, cell_layers
from gllvm_py.inference.request import CheckedRequest
from gllvm_py.terms.base import NewSites, SlotPredictor

BLOCK_CELLS = 1 << 16
# Under a log link, a normal tail that no site has sampled can make up nearly all of a mean. So abundances above the
# ceiling, which is the species' record or TYPICAL_TIMES its typical value if that is more, add at most this share.
BEYOND_RECORD, TYPICAL_TIMES = 0.25, 2


@dataclass(frozen=True)
class Block:
    """A run of sites with their designs replayed. `slot_terms` is None for fitted sites."""

    rows: slice
    covariates: np.ndarray
    offset: np.ndarray | float
    trials: np.ndarray
    slot_terms: list[SlotPredictor] | None


class Prediction(CheckedRequest):
    """Evaluated a block of sites at a time, at the estimates or at draws of them."""

    def blocks(self, cells: int = BLOCK_CELLS) -> Iterator[Block]:
        width = max(self.community.column_count, len(self.columns), 0 if self.traits is None else len(self.traits))
        for rows in spans(len(self.sites), max(cells // width, 1)):
            yield self._block(rows)

    def _block(self, rows: slice) -> Block:
        terms, trials = self.model.terms, take_rows(self.trials, rows)
        offset = take_columns(take_rows(self.offset, rows), self.community.species_of_column)
        if self.table is None:
            offset = offset if terms.offset is None else offset + terms.offset[rows, None]
            return Block(rows, self.fitted.problem.covariates[rows], offset, trials, None)
        coordinates = {name: frame.iloc[rows] for name, frame in self.coordinates.items()}
        new = NewSites(self.table.iloc[rows], coordinates)
        covariates = np.hstack([term.new_covariates(new) for term in self.model.terms.on_covariates])
        slot_terms = (terms.ordination, terms.fixed_rows, *(terms.random_rows if self.request.level else ()))
        predictors = [term.predictor(new) for term in slot_terms if term]
        return Block(rows, covariates, offset + sum(each[:, None] for each in new.offsets), trials, predictors)

    def latent(self, x: np.ndarray, block: Block) -> Latent:
        problem, (coefficients, on_slots, on_squares) = self.fitted.problem, self.fitted.partners(x)
        x = x if self.request.level else self._without_random_effects(x)
        mean, variance = np.zeros((2, len(block.covariates), problem.shape.slots))
        if block.slot_terms is None:
            mean = problem.scores(x)[block.rows]
        for add in block.slot_terms or ():
            add(x, mean, variance)
        fixed = block.covariates @ coefficients.T + block.offset
        return Latent(fixed, mean, np.sqrt(variance) * self.request.level, on_slots, on_squares)

    def _without_random_effects(self, x: np.ndarray) -> np.ndarray:
        problem, x = self.fitted.problem, x.copy()
        x[problem.axes.residuals] = 0
        for part in problem.sites.components:
            if part is not problem.axes.random_coefficients:
                x[part.index] = 0
        return x

    def density(self, encoded: np.ndarray, block: Block, theta: np.ndarray) -> CellDensity:
        trials = take_columns(block.trials, self.community.species_of_column)
        return CellDensity(self.community, encoded, trials, theta)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        result = np.empty((len(self.sites), len(self.columns)))
        for block in self.blocks():
            result[block.rows] = self.values(x, block)
        return result

    def values(self, x: np.ndarray, block: Block) -> np.ndarray:
        latent, theta = self.latent(x, block), self.model.family_parameters.values(x)
        if self.traits is not None:
            latent = self._new_species(x, latent, block)
            theta = np.tile(np.median(theta, axis=0), (len(self.traits), 1))
        posterior = None if self.given is None else latent.posterior(self.density(self.given[block.rows], block, theta))
        return self.expected(latent, posterior, block, theta)

    def expected(self, latent: Latent, posterior: Posterior | None, block: Block, theta: np.ndarray) -> np.ndarray:
        """The request's type of prediction, averaged over the posterior if there is one, and else over the prior."""

        def average(ceiling: np.ndarray | None = None) -> np.ndarray:
            layers = posterior.layers() if posterior else self._layers(latent, block.trials)
            cut = layers if ceiling is None else ((weight, np.minimum(eta, ceiling)) for weight, eta in layers)
            return self._average(cut, theta, block.trials)

        logs = [family.link_name == "log" for family in self.community.families]
        if self.request.type != "response" or not len(latent.unknown) or not any(logs):
            return average()
        records = self.fitted.problem.log_records
        typical = latent.at(posterior.centre if posterior else 0.0)
        ceiling = np.maximum(
            (records if self.traits is None else records.max()) + block.offset, typical + np.log(TYPICAL_TIMES)
        )
        if posterior or not all(logs):
            whole, cut = average(), average(ceiling)
            return np.minimum(whole, cut + BEYOND_RECORD * np.abs(cut))
        return self._value(latent.log_expected_exp(ceiling, BEYOND_RECORD), theta, block.trials)

    def _layers(self, latent: Latent, trials: np.ndarray) -> Layers:
        """The cheapest rule that gives the expectation wanted. With a closed form, it is one equivalent predictor."""
        kind, families = self.request.type, self.community.families
        links = {family.link_name for family in families}
        if kind == "link" or not len(latent.unknown) or (kind == "response" and links == {"identity"}):
            return iter([(1.0, latent.expected())])
        if not latent.linear or (kind == "response" and any(family.predictors > 1 for family in families)):
            return latent.prior_layers()
        if links == {"probit"} and all(_affine_in_probability(family, kind, trials) for family in families):
            return iter([(1.0, latent.at() / np.sqrt(1 + latent.variance()))])
        return cell_layers(latent.at(), latent.variance())

    def _new_species(self, x: np.ndarray, latent: Latent, block: Block) -> Latent:
        """A new species departs from what its traits predict as the fitted species do: one unknown at each site."""
        effects = self.model.terms.community
        assert effects is not None and self.traits is not None and self.model.tables.TR is not None
        own = slice(effects.first_column, effects.first_column + effects.covariates.shape[1])
        covariates, count = block.covariates[:, own], len(self.traits)
        departures = latent.at() - covariates @ effects.coefficients_of(x, self.model.tables.TR).T
        sd = np.sqrt(departures.var(axis=1) + latent.variance().mean(axis=1)) * self.request.level
        fixed = covariates @ effects.coefficients_of(x, self.traits).T
        return Latent(fixed, departures.mean(axis=1)[:, None], sd[:, None], np.ones((count, 1)), np.empty((count, 0)))

    def _average(self, layers: Layers, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        family, log_links = self._ordinal, all(each.link_name == "log" for each in self.community.families)
        if self.request.type in ("presence", "richness") and log_links and self.traits is None:
            total = self._chance_above_zero(layers, theta)
        else:
            total = np.asarray(sum(weight * self._value(eta, theta, trials) for weight, eta in layers))
        if self.request.type == "richness":
            return total.sum(axis=1, keepdims=True)
        if self.request.type == "class" and family:
            return family.all_classes[total.reshape(len(total), -1, len(family.all_classes)).argmax(axis=2)]
        return total

    def _chance_above_zero(self, layers: Layers, theta: np.ndarray) -> np.ndarray:
        """The cell kernel's density at zero is many times faster than the families' distribution functions."""
        first = next(layers)
        zeros = CellDensity(self.community, np.zeros(first[1].shape), np.ones((1, 1)), theta)
        chances = (w * -np.expm1(zeros.varying(np.clip(eta, -200, 200))) for w, eta in chain([first], layers))
        return np.clip(sum(chances), 0, 1)

    @property
    def _ordinal(self) -> Ordinal | None:
        family = self.community.families[0]
        return family if isinstance(family, Ordinal) and self.request.type in ("class", "probabilities") else None

    def _value(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        if self.request.type == "link":
            return eta
        if family := self._ordinal:
            return family.class_probabilities(eta, theta).transpose(1, 2, 0).reshape(len(eta), -1)
        return self._predicted.apply("mean" if self.request.type == "response" else "presence", eta, theta, trials)

    @cached_property
    def _predicted(self) -> Community:
        """Families may hold facts about each fitted species, so new species get an ordinary one of their own."""
        if self.traits is None:
            return self.community
        family, count = self.community.families[0], len(self.traits)
        return Community([type(family)] * count, np.full((1, count), 0.5), self.trials[:1], family.options)

    def labelled(self, values: np.ndarray) -> pd.DataFrame | pd.Series:
        frame = pd.DataFrame(values, self.sites, self.columns, copy=False)
        if self.request.type == "class":
            frame = frame.astype(int)
            for name, labels in self.model.tables.responses.classes.items():
                frame[name] = pd.Categorical.from_codes(frame[name], pd.Index(labels), ordered=True)
        return frame["richness"] if self.request.type == "richness" else frame


def _affine_in_probability(family: Family, kind: str, trials: np.ndarray) -> bool:
    if kind == "response":
        return family.mean_is_inverse_link
    return family.predictors > 1 or (family.uses_trials and bool((trials == 1).all()))
