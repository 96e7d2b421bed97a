"""Predictions for the fitted sites, new sites and new species."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py import data
from gllvm_py._fit.likelihood import spans
from gllvm_py.data.join import match_labels, species_of
from gllvm_py.data.labels import is_default
from gllvm_py.exceptions import InputError
from gllvm_py.families import Ordinal
from gllvm_py.families.community import take_columns
from gllvm_py.inference.density import CellDensity
from gllvm_py.inference.fitted import Fitted
from gllvm_py.inference.latent import Latent, Layers, cell_layers
from gllvm_py.specification.options import choose
from gllvm_py.terms.base import NewSites

TYPES = ("response", "link", "presence", "richness", "class", "probabilities")
CHUNK_CELLS = 1 << 17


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


class Prediction:
    """A request with its designs replayed, to be evaluated at the estimates or at draws of them."""

    def __init__(self, fitted: Fitted, request: Request) -> None:
        choose("type", request.type, TYPES)
        choose("level", request.level, (0, 1))
        self.fitted, self.request, self.model = fitted, request, fitted.model
        self.community, problem = self.model.community, fitted.problem
        self.is_new = request.X is not None or request.given is not None
        if request.type in ("class", "probabilities") and not isinstance(self.community.families[0], Ordinal):
            raise InputError(
                f"type={request.type!r} is for family 'ordinal'. For presence-absence, use type='presence'."
            )
        if request.type in ("class", "probabilities") and len(self.community.members) > 1:
            raise InputError(f"type={request.type!r} needs every species to be ordinal.")
        self.given: np.ndarray | None = None
        if self.is_new:
            self._replay(request)
        else:
            self.sites, self.covariates = self.model.tables.responses.sites, problem.covariates
            self.offset = None if problem.offset is None else problem.offset.T
            self.trials = self.model.tables.trials
            if request.offset is not None:
                before = self.model.tables.offset
                change = self._cells(request.offset, "offset") - (0 if before is None else before)
                self.offset = take_columns(change, self.community.species_of_column) + (
                    0 if self.offset is None else self.offset
                )
        if request.Ntrials is not None:
            self.trials = self._cells(request.Ntrials, "Ntrials", "species")
        self.traits = None if request.TR is None else self._new_species(request.TR)

    def _replay(self, request: Request) -> None:
        terms, tables = self.model.terms, self.model.tables
        given = (
            None if request.given is None else data.read_responses(request.given, argument="given", blanks="missing")
        )
        table = (
            pd.DataFrame(index=given.sites) if given and request.X is None else data.as_table(request.X, argument="X")
        )
        self.sites, new = table.index, NewSites(table, request.coords)
        self.covariates = np.hstack([term.new_covariates(new) for term in self.model.covariate_terms])
        self.slot_terms = [
            term.predictor(new) for term in (terms.ordination, terms.fixed_rows, *terms.random_rows) if term
        ]
        if request.level == 0:
            blind = NewSites(table.drop(columns=self._grouping_only(table)))
            self.slot_terms = [term.predictor(blind) for term in (terms.ordination, terms.fixed_rows) if term]
        if request.offset is None and tables.offset is not None and len(tables.offset) > 1:
            raise InputError(
                "The model was fitted with an offset, so new sites need one too. Pass offset= (0 for unit effort)."
            )
        offset = tables.offset if request.offset is None else self._cells(request.offset, "offset")
        if new.offsets:
            offset = np.sum(new.offsets, axis=0)[:, None] + (0 if offset is None else offset)
        self.offset = None if offset is None else take_columns(offset, self.community.species_of_column)
        self.trials = tables.trials
        if len(tables.trials) > 1 and request.Ntrials is None and (request.type != "link" or given):
            raise InputError("The number of trials varied between sites, so new sites need Ntrials= too.")
        if given is not None:
            trials = tables.trials if request.Ntrials is None else self._cells(request.Ntrials, "Ntrials", "species")
            self.given = self._read_given(given, trials)

    def _grouping_only(self, table: pd.DataFrame) -> list[str]:
        ordination = self.model.terms.ordination
        grouping = ordination.levels.grouping if ordination and ordination.levels else None
        designs = [*(ordination.environment.designs if ordination and ordination.environment else [])]
        designs += [rows.design] if (rows := self.model.terms.fixed_rows) and rows.design else []
        used = {name for design in designs for name in design.variables}
        return [name for name in (grouping.groups if grouping else ()) if name in table.columns and name not in used]

    def _cells(self, value: Any, argument: str, vector: str = "sites") -> np.ndarray:
        responses = self.model.tables.responses
        shaped = np.broadcast_to(0.0, (len(self.sites), len(responses.species)))
        target = replace(
            responses, values=shaped, sites=self.sites, has_site_labels=not is_default(self.sites), bare=False
        )
        return data.align_cells(value, target, argument=argument, vector=vector)

    def _read_given(self, given: data.Responses, trials: np.ndarray) -> np.ndarray:
        """Encoded, sites by columns, with NaN for what was not seen."""
        tables = self.model.tables
        given = given.take(species=~given.species.isin(tables.set_aside))
        places = match_labels(pd.DataFrame(index=tables.responses.species), species_of(given), "The fit")
        target = replace(given, sites=self.sites, has_site_labels=not is_default(self.sites), bare=False)
        rows = data.align_sites(
            pd.DataFrame({"row": np.arange(len(given.sites))}, given.sites), target, argument="given"
        )
        values = np.full((len(self.sites), len(tables.kinds)), np.nan)
        values[:, places] = given.values[rows["row"].to_numpy()]
        whole = replace(target, values=values, species=tables.responses.species, classes={})
        for member in self.community.members:
            own = whole.take(species=member.species)
            for bad, problem, hint in member.family.violations(own.values, take_columns(trials, member.species)):
                own.refuse(bad, problem, hint)
        return self.community.encode(values)

    def _new_species(self, TR: Any) -> pd.DataFrame:
        effects, families = self.model.terms.community, self.community.families
        if effects is None or effects.traits is None:
            raise InputError("New species are predicted from their traits, and this model has no fourth corner.")
        if len(families) > 1 or not families[0].alike or self.fitted.problem.shape.quadratic or self.given is not None:
            raise InputError(
                "New species can be predicted for one family other than ordinal or betaH, with linear axes and no given=."
            )
        for name, cells in (("offset", self.offset), ("Ntrials", self.trials)):
            if cells is not None and cells.shape[1] > 1:
                raise InputError(
                    f"{name} differs between species, so it is not known for new ones: give one number per site."
                )
        return data.as_table(TR, argument="TR")

    def latent(self, x: np.ndarray) -> Latent:
        """With `fixed` left empty: `chunks` fills it in."""
        problem, (coefficients, on_slots, on_squares) = self.fitted.problem, self.fitted.partners(x)
        mean, variance = np.zeros((2, len(self.sites), problem.shape.slots))
        if self.is_new:
            for add in self.slot_terms:
                add(x, mean, variance)
        else:
            mean = problem.scores(x if self.request.level else self._without_random_effects(x))
        return Latent(coefficients, mean, np.sqrt(variance) * self.request.level, on_slots, on_squares)

    def _without_random_effects(self, x: np.ndarray) -> np.ndarray:
        problem, x = self.fitted.problem, x.copy()
        x[problem.axes.residuals] = 0
        for part in problem.sites.components:
            if part is not problem.axes.random_coefficients:
                x[part.index] = 0
        return x

    def chunks(self, x: np.ndarray) -> Any:
        """Yields slices of sites, with their latent part and their trials."""
        whole = self.latent(x)
        for rows in spans(len(self.sites), CHUNK_CELLS // len(whole.fixed)):
            fixed = self.covariates[rows] @ whole.fixed.T
            if self.offset is not None:
                fixed += self.offset if len(self.offset) == 1 else self.offset[rows]
            trials = self.trials if len(self.trials) == 1 else self.trials[rows]
            yield rows, replace(whole, fixed=fixed, mean=whole.mean[rows], sd=whole.sd[rows]), trials

    def __call__(self, x: np.ndarray) -> np.ndarray:
        theta, result = self.model.family_parameters.values(x), None
        for rows, latent, trials in self.chunks(x):
            if self.traits is None:
                layers = self._layers(latent, rows, theta, trials)
                total = sum(weight * self._value(eta, theta, trials) for weight, eta in layers)
            else:
                typical = np.tile(np.median(theta, axis=0), (len(self.traits), 1))
                layers = cell_layers(*self._trait_moments(x, latent, rows))
                total = sum(weight * self._value(eta, typical, trials) for weight, eta in layers)
            part = self._finish(np.asarray(total))
            result = np.empty((len(self.sites), part.shape[1])) if result is None else result
            result[rows] = part
        return np.empty((0, len(self.columns))) if result is None else result

    def _layers(self, latent: Latent, rows: slice, theta: np.ndarray, trials: np.ndarray) -> Layers:
        if self.given is not None:
            own_trials = take_columns(trials, self.community.species_of_column)
            return latent.posterior(CellDensity(self.community, self.given[rows], own_trials, theta)).layers()
        if not latent.linear or self.community.column_count > self.community.species_count:
            return latent.prior_layers()
        mean, variance = latent.at(), latent.variance()
        if self.request.type == "link":
            return iter([(1.0, mean)])
        if self.request.type == "response" and all(family.link_name == "log" for family in self.community.families):
            return iter([(1.0, mean + variance / 2)])
        return cell_layers(mean, variance)

    def _trait_moments(self, x: np.ndarray, latent: Latent, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """A new species departs from what its traits predict as the fitted species do."""
        effects = self.model.terms.community
        assert effects is not None and self.traits is not None
        own = slice(effects.first_column, effects.first_column + effects.covariates.shape[1])
        departures = latent.at() - self.covariates[rows, own] @ self.fitted.partners(x)[0][:, own].T
        mean = self.covariates[rows, own] @ effects.coefficients_of(x, self.traits).T + departures.mean(axis=1)[:, None]
        variance = (departures.var(axis=1) + latent.variance().mean(axis=1)) * self.request.level
        return mean, np.broadcast_to(variance[:, None], mean.shape)

    def _value(self, eta: np.ndarray, theta: np.ndarray, trials: np.ndarray) -> np.ndarray:
        kind, family = self.request.type, self.community.families[0]
        if kind == "link":
            return eta
        if isinstance(family, Ordinal) and kind in ("class", "probabilities"):
            return family.class_probabilities(eta, theta).transpose(1, 2, 0).reshape(len(eta), -1)
        return self.community.apply("mean" if kind == "response" else "presence", eta, theta, trials)

    def _finish(self, total: np.ndarray) -> np.ndarray:
        family = self.community.families[0]
        if self.request.type == "richness":
            return total.sum(axis=1, keepdims=True)
        if self.request.type == "class" and isinstance(family, Ordinal):
            return family.all_classes[total.reshape(len(total), -1, len(family.all_classes)).argmax(axis=2)]
        return total

    @property
    def columns(self) -> pd.Index:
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
        return (
            self.traits.index if self.traits is not None else self.model.labels if kind == "link" else responses.species
        )

    def labelled(self, values: np.ndarray) -> pd.DataFrame | pd.Series:
        frame = pd.DataFrame(values, self.sites, self.columns, copy=False)
        if self.request.type == "class":
            frame = frame.astype(int)
            for name, labels in self.model.tables.responses.classes.items():
                frame[name] = pd.Categorical.from_codes(frame[name], labels, ordered=True)
        return frame["richness"] if self.request.type == "richness" else frame
