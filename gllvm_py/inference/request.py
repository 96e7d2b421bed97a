"""What a user asks to predict, checked and joined to the fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py import data
from gllvm_py._linalg.slicing import take_columns
from gllvm_py._warnings import warn
from gllvm_py.data.arguments import choose
from gllvm_py.data.join import match_labels, species_of
from gllvm_py.data.labels import is_default, listing
from gllvm_py.exceptions import InputError
from gllvm_py.families import Ordinal
from gllvm_py.inference.density import species_sums
from gllvm_py.inference.fitted import Fitted
from gllvm_py.specification.tables import read_trials, require_trials
from gllvm_py.terms.new_levels import site_coordinates

TYPES = ("response", "link", "presence", "richness", "class", "probabilities")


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


class CheckedRequest:
    """`table` is None for the fitted sites. `sites` and `columns` label the prediction."""

    def __init__(self, fitted: Fitted, request: Request) -> None:
        self.fitted, self.request, self.model, self.community = fitted, request, fitted.model, fitted.model.community
        self._check(request)
        given = None
        if request.given is not None:
            given = data.read_responses(request.given, argument="given", blanks="missing")
        self.table = None if given is None else pd.DataFrame(index=given.sites)
        if request.X is not None:
            # X.iloc[0] is a Series that runs over the variables.
            one_site = (
                isinstance(request.X, pd.Series) and request.X.index.isin(self.model.tables.design_table.columns).any()
            )
            self.table = data.as_table(request.X.to_frame().T.infer_objects() if one_site else request.X, argument="X")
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
        if request.Ntrials is not None:
            require_trials(families)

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
            return read_trials(request.Ntrials, self._target)
        if self.table is None:
            return fitted
        if np.ptp(fitted, axis=0).any() and (request.type != "link" or request.given is not None):
            raise InputError("The number of trials varied between sites, so new sites need Ntrials= too.")
        return fitted[:1]

    def _read_coordinates(self) -> dict[str, pd.DataFrame]:
        """For each spatial term, a row for each new site."""
        if self.request.coords is None:
            return {}
        spatial = [levels for levels in self.model.terms.levels if levels.is_kriged]
        if not spatial:
            raise InputError("coords places new sites for corExp or corMatern between groups; this model has neither.")
        if self.table is None:
            raise InputError("coords places new sites, so it needs X too: pd.DataFrame(index=coords.index) will do.")
        return {levels.name: site_coordinates(levels, self.request.coords, self.table) for levels in spatial}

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
            warn(f"given has classes never recorded for {names}; they count as unknown.")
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
