"""Predictions for the fitted sites, new sites and new species."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py import data
from gllvm_py._fit.likelihood import spans
from gllvm_py.data.join import match_labels, species_of
from gllvm_py.data.labels import is_default, listing
from gllvm_py.exceptions import DataWarning, InputError
from gllvm_py.families import Community, Family, Ordinal
from gllvm_py.families.community import take_columns
from gllvm_py.inference.density import CellDensity, species_sums
from gllvm_py.inference.fitted import Fitted
from gllvm_py.inference.latent import Latent, Layers, cell_layers
from gllvm_py.specification import Model
from gllvm_py.specification.options import choose
from gllvm_py.specification.tables import _read_trials
from gllvm_py.terms.base import NewSites, SlotPredictor
from gllvm_py.terms.groups import SPATIAL, Levels

TYPES = ("response", "link", "presence", "richness", "class", "probabilities")
BLOCK_CELLS = 1 << 18


@dataclass(frozen=True)
class Request:
    """The arguments of `predict`."""

    X: Any = None
    type: str = "response"
    given: Any = None
    offset: Any = None
    Ntrials: Any = None
    coords: Any = None
    TR: Any = None
    level: int = 1


@dataclass(frozen=True)
class Block:
    """A run of sites with their designs replayed. `slot_terms` is None for fitted sites."""

    rows: slice
    covariates: np.ndarray
    offset: np.ndarray | float
    trials: np.ndarray
    slot_terms: list[SlotPredictor] | None


def bar_levels(model: Model) -> list[Levels]:
    """The levels of `lvCor` and of each random row term."""
    return [term.levels for term in (model.terms.ordination, *model.terms.random_rows) if term and term.levels]


def is_kriged(levels: Levels) -> bool:
    return levels.grouping is not None and levels.bar is not None and levels.bar.structure in SPATIAL


def take_rows(cells: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """Rows of a table that may be one row standing for all."""
    return cells if len(cells) == 1 else cells[rows]


class Prediction:
    """A checked request, to be evaluated a block of sites at a time, at the estimates or at draws of them."""

    def __init__(self, fitted: Fitted, request: Request) -> None:
        self.fitted, self.request, self.model, self.community = fitted, request, fitted.model, fitted.model.community
        self._check(request)
        given = None
        if request.given is not None:
            given = data.read_responses(request.given, argument="given", blanks="missing")
        self.table = None if given is None else pd.DataFrame(index=given.sites)
        if request.X is not None:
            self.table = data.as_table(request.X, argument="X")
        self.sites = self.model.tables.responses.sites if self.table is None else self.table.index
        self.offset, self.trials = self._read_offset(), self._read_trials()
        self.coordinates = self._read_coordinates()
        self.given = None if given is None else self._read_given(given)
        self.traits = None if request.TR is None else self._read_traits()
        self.columns = self._columns()

    def _check(self, request: Request) -> None:
        choose("type", request.type, TYPES)
        choose("level", request.level, (0, 1))
        families = self.community.families
        if request.type in ("class", "probabilities") and not all(isinstance(each, Ordinal) for each in families):
            raise InputError(
                f"type={request.type!r} needs every species to be ordinal. For presence-absence, use type='presence'."
            )
        if request.type in ("presence", "richness") and not all(each.zero_is_absence for each in families):
            name = next(each.name for each in families if not each.zero_is_absence)
            raise InputError(f"Family {name!r} has no absences, so type={request.type!r} does not apply.")
        if request.given is not None and request.level == 0:
            raise InputError("given= informs the latent variables that level=0 sets to zero. Use one of the two.")
        if request.Ntrials is not None and not any(each.uses_trials for each in families):
            raise InputError("Ntrials applies to the families binomial, ZIB, ZNIB and beta.binomial only.")

    @property
    def _target(self) -> data.Responses:
        """An empty table of the sites to predict, to which other tables are joined."""
        responses = self.model.tables.responses
        shaped = np.broadcast_to(0.0, (len(self.sites), len(responses.species)))
        labelled = not is_default(self.sites)
        owner = "y" if self.table is None else "X"
        return replace(responses, values=shaped, sites=self.sites, has_site_labels=labelled, bare=False, argument=owner)

    def _read_offset(self) -> np.ndarray:
        """By species, without the formulas' own offsets."""
        fitted = self.model.tables.offset
        if self.request.offset is not None:
            return data.align_cells(self.request.offset, self._target, argument="offset")
        if self.table is not None and fitted is not None and np.ptp(fitted, axis=0).any():
            raise InputError(
                "The model was fitted with an offset, so new sites need one too. Pass offset= (0 for unit effort)."
            )
        return np.zeros((1, 1)) if fitted is None else fitted if self.table is None else fitted[:1]

    def _read_trials(self) -> np.ndarray:
        request, fitted = self.request, self.model.tables.trials
        if request.Ntrials is not None:
            return _read_trials(request.Ntrials, self._target)
        if self.table is None:
            return fitted
        if np.ptp(fitted, axis=0).any() and (request.type != "link" or request.given is not None):
            raise InputError("The number of trials varied between sites, so new sites need Ntrials= too.")
        return fitted[:1]

    def _read_coordinates(self) -> dict[str, pd.DataFrame]:
        """For each spatial term, a row for each new site."""
        if self.request.coords is None:
            return {}
        spatial = list(filter(is_kriged, bar_levels(self.model)))
        if not spatial:
            raise InputError("coords places new sites for corExp or corMatern between groups; this model has neither.")
        if self.table is None:
            raise InputError("coords places new sites, so it needs X too: pd.DataFrame(index=coords.index) will do.")
        return {levels.name: _site_coordinates(levels, self.request.coords, self.table) for levels in spatial}

    def _read_given(self, given: data.Responses) -> np.ndarray:
        """Encoded, sites by columns, with NaN for what was not seen."""
        tables, target = self.model.tables, self._target
        given = given.take(species=~given.species.isin(tables.set_aside))
        places = match_labels(pd.DataFrame(index=target.species), species_of(given), "The fit")
        for name, labels in given.classes.items():
            if labels != target.classes.get(name):
                raise InputError(f"The categories of {name!r} in given are not those that were fitted.")
        numbers = pd.DataFrame({"row": np.arange(len(given.sites))}, given.sites)
        rows = data.align_sites(numbers, target, argument="given")["row"].to_numpy()
        values = np.full(target.values.shape, np.nan)
        values[:, places] = given.values[rows]
        whole = replace(target, values=values, classes={}, argument="given")
        for member in self.community.members:
            own = whole.take(species=member.species)
            for bad, problem, hint in member.family.violations(own.values, take_columns(self.trials, member.species)):
                own.refuse(bad, problem, hint)
        encoded = self.community.encode(values)
        if (lost := ~np.isnan(values) & (species_sums(self.community, ~np.isnan(encoded)) == 0)).any():
            names = listing(target.species[lost.any(axis=0)])
            warnings.warn(f"given has classes never recorded for {names}; they count as unknown.", DataWarning, 4)
        return encoded

    def _read_traits(self) -> pd.DataFrame:
        effects, families = self.model.terms.community, self.community.families
        if effects is None or effects.traits is None:
            raise InputError("New species are predicted from their traits, and this model has no fourth corner.")
        plain = len(families) == 1 and families[0].predictors == 1 and not isinstance(families[0], Ordinal)
        if not plain or self.fitted.problem.shape.quadratic or self.given is not None:
            raise InputError("New species need one family other than ordinal or betaH, linear axes, and no given=.")
        for name, cells in (("offset", self.offset), ("Ntrials", self.trials)):
            if np.ptp(cells, axis=1).any():
                raise InputError(f"{name} differs between species, so it is not known for new ones: give one per site.")
        self.offset, self.trials = self.offset[:, :1], self.trials[:, :1]
        return data.as_table(self.request.TR, argument="TR")

    def _columns(self) -> pd.Index:
        kind, responses, family = self.request.type, self.model.tables.responses, self.community.families[0]
        if kind == "richness":
            return pd.Index(["richness"])
        if kind == "probabilities" and isinstance(family, Ordinal):
            classes, named = family.all_classes.astype(int), responses.classes
            pairs = [
                (name, named[name][k] if name in named and k < len(named[name]) else k)
                for name in responses.species
                for k in classes
            ]
            return pd.MultiIndex.from_tuples(pairs, names=["species", "class"])
        if self.traits is not None:
            return self.traits.index
        return self.model.labels if kind == "link" else responses.species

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
        new = NewSites(self.table.iloc[rows], coordinates or None)
        covariates = np.hstack([term.new_covariates(new) for term in self.model.covariate_terms])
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
        if self.given is None:
            return self.average(self.layers(latent, block.trials), theta, block.trials)
        posterior = latent.posterior(self.density(self.given[block.rows], block, theta))
        return self.average(posterior.layers(), theta, block.trials)

    def layers(self, latent: Latent, trials: np.ndarray) -> Layers:
        """The cheapest rule that gives the expectation wanted. With a closed form, it is one equivalent predictor."""
        kind, families = self.request.type, self.community.families
        links = {family.link_name for family in families}
        if kind == "link" or not len(latent.unknown) or (kind == "response" and links == {"identity"}):
            return iter([(1.0, latent.expected())])
        if kind == "response" and links == {"log"}:
            return iter([(1.0, latent.log_expected_exp())])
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

    def average(self, layers: Layers, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """The request's type of prediction, averaged over the layers."""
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
        return family.uses_trials or family.name == "beta"
    return family.predictors > 1 or (family.uses_trials and bool((trials == 1).all()))


def _site_coordinates(levels: Levels, coords: Any, table: pd.DataFrame) -> pd.DataFrame:
    """Coordinates may be listed by site, or like `dist` by level, in which case only new levels need them."""
    assert levels.grouping is not None and levels.structure.positions is not None
    given, (group, *crossed) = levels._given(coords), levels.grouping.groups
    frame, wanted = data.as_table(given, argument="coords"), levels.structure.positions.shape[1]
    trained = data.as_table(levels._given(), argument=levels.placement.argument).columns
    frame = frame[trained] if trained.isin(frame.columns).all() else frame
    if frame.shape[1] != wanted:
        raise InputError(
            f"coords must have the {wanted} columns that {levels.name} was fitted with, not {frame.shape[1]}."
        )
    if frame.index.equals(table.index):
        return frame
    if isinstance(given, pd.DataFrame) and not crossed and group in table.columns and frame.index.is_unique:
        rows = frame.index.get_indexer(pd.Index(table[group]))
        if not is_default(frame.index) and (rows[levels.grouping.codes_for(table) < 0] >= 0).all():
            return frame.iloc[rows].set_axis(table.index)
    return data.align_labels(frame if isinstance(given, pd.DataFrame) else given, table.index, argument="coords")
