"""The user's tables: read, joined by label, checked against their families, and cut to what can be fitted."""

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py import data
from gllvm_py._linalg.slicing import take_columns, take_rows
from gllvm_py._runtime import require_memory
from gllvm_py._warnings import warn
from gllvm_py.data.labels import listing
from gllvm_py.exceptions import InputError
from gllvm_py.families import FAMILIES, Family, Ordinal
from gllvm_py.formula import parse_formula
from gllvm_py.specification.options import FORMULAS, Options

BYTES_PER_CELL = 20  # the responses as floats, and what checking them takes
OTHER_NAMES = {"nb": "negative.binomial", "negbin": "negative.binomial", "nbinom2": "negative.binomial",
               "nbinom1": "negative.binomial1", "normal": "gaussian", "bernoulli": "binomial"}  # fmt: skip


@dataclass(frozen=True)
class Tables:
    """Every table has the sites and species of `responses`. `offset` and `trials` broadcast to them."""

    responses: data.Responses
    X: pd.DataFrame | None
    studyDesign: pd.DataFrame | None
    TR: pd.DataFrame | None
    offset: np.ndarray | None
    trials: np.ndarray
    kinds: list[type[Family]]
    dispersion_groups: list[Any] | None
    phylogeny: data.Phylogeny | None
    coordinates: dict[str, Any]
    set_aside: pd.Index
    dropped_sites: int

    @property
    def design_table(self) -> pd.DataFrame:
        """Where `row_eff` and `lvCor` look: studyDesign, then X."""
        if self.studyDesign is None or self.X is None:
            found = self.X if self.studyDesign is None else self.studyDesign
            return pd.DataFrame(index=self.responses.sites) if found is None else found
        return pd.concat(
            [self.studyDesign, self.X[self.X.columns.difference(self.studyDesign.columns, sort=False)]], axis=1
        )

    def frame(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, self.responses.sites, self.responses.species, copy=False)

    def as_arguments(self) -> dict[str, Any]:
        """Arguments of `gllvm` that give these tables again."""
        y, names = self.frame(self.responses.values), [kind.name for kind in self.kinds]
        if self.responses.classes:
            y = y.copy()
            for name, labels in self.responses.classes.items():
                y[name] = pd.Categorical.from_codes(y[name].fillna(-1).to_numpy(int), pd.Index(labels), ordered=True)

        def labelled(values: np.ndarray | None) -> Any:
            if values is None or values.size == 1:
                return None if values is None else values.item()
            return pd.DataFrame(
                values, y.index if len(values) > 1 else None, y.columns if values.shape[1] > 1 else None
            )

        return self.coordinates | {
            "y": y,
            "X": self.X,
            "studyDesign": self.studyDesign,
            "TR": self.TR,
            "offset": labelled(self.offset),
            "Ntrials": labelled(self.trials),
            "family": names[0] if len(set(names)) == 1 else pd.Series(names, y.columns),
            "disp_formula": None if self.dispersion_groups is None else pd.Series(self.dispersion_groups, y.columns),
            "colMat": self.phylogeny and asdict(self.phylogeny) | {"species": y.columns},
            "blanks": "missing",
            **dict.fromkeys(["data", "site", "species", "response"]),
        }


def read_tables(options: Options) -> Tables:
    options = _spread_long_table(options)
    cells = math.prod(getattr(options.y, "shape", ()))
    require_memory(BYTES_PER_CELL * cells, f"A table of {cells:,} cells", "Use fewer sites or species.")
    everything = responses = data.read_responses(options.y, blanks=options.blanks)
    X, design = (
        None if table is None else data.align_sites(table, responses, argument=name).copy()
        for name, table in (("X", options.X), ("studyDesign", options.studyDesign))
    )
    offset = None if options.offset is None else data.align_cells(options.offset, responses, argument="offset")
    trials, kinds = read_trials(options.Ntrials, responses), _read_families(options.family, responses)
    if (trials != 1).any():
        require_trials(set(kinds))
    if (complete := _complete_sites(options, X, design)) is not None:
        responses = responses.take(sites=complete)
        X, design = (None if table is None else table[complete] for table in (X, design))
        offset, trials = None if offset is None else take_rows(offset, complete), take_rows(trials, complete)
    informative = _check_values(responses, kinds, trials, options)
    if len(set_aside := _set_aside(responses.species, informative)):
        responses, trials = responses.take(species=informative), take_columns(trials, informative)
        offset = None if offset is None else take_columns(offset, informative)
    return Tables(
        responses,
        X,
        design,
        _read_traits(options.TR, everything, responses),
        offset,
        trials,
        _kept(kinds, informative),
        _kept(_dispersion_groups(options, everything), informative),
        _read_phylogeny(options.colMat, responses, informative),
        {name: _own_copy(getattr(options, name), complete) for name in ("dist", "distLV")},
        set_aside,
        dropped_sites=len(everything.sites) - len(responses.sites),
    )


def _set_aside(species: pd.Index, informative: np.ndarray) -> pd.Index:
    if not informative.any():
        raise InputError("No species in y was ever seen, or varies at all: there is nothing to fit.")
    if len(names := species[~informative]):
        warn(f"Species that were never seen, or never vary, are set aside: {listing(names)}.")
    return names


def _read_traits(given: Any, everything: data.Responses, kept: data.Responses) -> pd.DataFrame | None:
    """Unlabelled tables can only be matched by position, and so before any species is set aside."""
    if given is None:
        return None
    by_label = (
        everything.has_species_labels and isinstance(given, pd.DataFrame) and len(given) != len(everything.species)
    )
    return data.align_species(given, kept if by_label else everything, argument="TR").loc[kept.species].copy()


def _spread_long_table(options: Options) -> Options:
    roles = {name: getattr(options, name) for name in ("site", "species", "response")}
    variables, others = partial(options.variables, FORMULAS), {"TR": options.TR, "studyDesign": options.studyDesign}
    y, X, TR = data.wide_tables(options.y, options.X, options.data, roles, options.blanks, variables, **others)
    if options.data is None:
        return options
    # Columns that other formulas took from the long table do not make up a default formula.
    formula = options.formula or ("~ 1" if X is not None and options.X is None and options.TR is None else None)
    return replace(options, y=y, X=X, TR=TR if options.TR is None else options.TR, formula=formula)


def _complete_sites(options: Options, X: pd.DataFrame | None, design: pd.DataFrame | None) -> np.ndarray | None:
    """With missing="drop", the sites that have every variable that the model uses; None for all."""
    if options.missing != "drop" or (X is None and design is None):
        return None
    used = options.variables(columns=() if X is None else X.columns)
    takes_all = options.lv_formula is None if options.explained else options.formula is None
    return data.complete_rows(
        *(
            table if takes_all and table is X else table.loc[:, table.columns.isin(used)]
            for table in (X, design)
            if table is not None
        )
    )


def _kept(items: Any, chosen: np.ndarray) -> Any:
    return items and [item for item, keep in zip(items, chosen, strict=True) if keep]


def _own_copy(given: Any, complete: np.ndarray | None) -> Any:
    """Coordinates as the fit keeps them. Unlabelled ones, a row to a site, lose the sites that are dropped."""
    if isinstance(given, Mapping):
        return {name: _own_copy(each, complete) for name, each in given.items()}
    if isinstance(given, list | tuple) and len(given) and np.ndim(given[0]) == 2:
        return [_own_copy(each, complete) for each in given]
    if given is None or isinstance(given, pd.DataFrame | pd.Series):
        return copy.copy(given)
    values = np.array(given)
    return values[complete] if complete is not None and len(values) == len(complete) else values


def require_trials(families: Iterable[Family | type[Family]]) -> None:
    if not any(family.uses_trials for family in families):
        names = ", ".join(name for name, family in FAMILIES.items() if family.uses_trials)
        raise InputError(f"Ntrials applies only to the families {names}.")


def read_trials(given: Any, responses: data.Responses) -> np.ndarray:
    if type(given) is int and given >= 1:
        return np.full((1, 1), float(given))
    trials = data.align_cells(given, responses, argument="Ntrials", vector="species")
    if (wrong := (trials < 0) | (trials % 1 != 0)).any():
        raise InputError(f"Ntrials must hold whole numbers that are not negative, but it has {trials[wrong][0]:g}.")
    return trials


def _read_families(family: Any, responses: data.Responses) -> list[type[Family]]:
    names = data.per_species(family, responses, argument="family")
    for name in dict.fromkeys(map(str, names)):
        if name not in FAMILIES:
            hint = (
                data.suggest(OTHER_NAMES.get(name.lower(), name), FAMILIES)
                or f" The families are {', '.join(FAMILIES)}."
            )
            raise InputError(f"Unknown family {name!r}.{hint}")
    return [FAMILIES[name] for name in names]


def _check_values(
    responses: data.Responses, kinds: list[type[Family]], trials: np.ndarray, options: Options
) -> np.ndarray:
    """Refuse values outside their family's support, and return which species have something to fit."""
    informative, distinct = np.empty(len(kinds), bool), dict.fromkeys(kinds)
    for kind in distinct:
        chosen = None if len(distinct) == 1 else np.array([each is kind for each in kinds])
        own, columns = responses.take(species=chosen), slice(None) if chosen is None else chosen
        if own.classes and kind is not Ordinal:
            raise InputError(
                f"Species {listing(list(own.classes))} of y hold ordered categories: use family 'ordinal'."
            )
        if options.zeta_struc == "common" and len({tuple(labels) for labels in own.classes.values()}) > 1:
            raise InputError("Common cut-offs need the same ordered categories in every column of y; these differ.")
        for bad, problem, hint in kind.violations(own.values, take_columns(trials, columns)):
            own.refuse(bad, problem, hint)
        informative[columns] = ~kind.uninformative(own.values)
    return informative


def _dispersion_groups(options: Options, responses: data.Responses) -> list[Any] | None:
    given = options.disp_formula
    if given is None or not isinstance(given, str):
        return None if given is None else data.per_species(given, responses, argument="disp_formula")
    names = list(parse_formula(given, argument="disp_formula").variables)
    if not names:
        return ["all"] * len(responses.species)
    if not set(names) <= set(getattr(options.TR, "columns", ())):
        raise InputError(
            f"disp_formula={given!r} must name columns of TR. Or give a group for each species, as a list or Series."
        )
    traits = data.align_species(options.TR, responses, argument="TR")[names]
    return data.per_species(
        traits.astype(str).agg(":".join, axis=1).mask(traits.isna().any(axis=1)), responses, argument="disp_formula"
    )


def _read_phylogeny(given: Any, responses: data.Responses, informative: np.ndarray) -> data.Phylogeny | None:
    if isinstance(given, dict):  # as `Tables.as_arguments` left it
        whole = data.Phylogeny(**{name: value for name, value in given.items() if name != "species"})
        if (places := given["species"].get_indexer(responses.species)).min() < 0:
            raise InputError(f"The fit's phylogeny lacks {listing(responses.species[places < 0])}. Give colMat again.")
        return whole.take(places)
    if isinstance(given, np.ndarray) and given.shape == (len(informative),) * 2:
        given = given[np.ix_(informative, informative)]
    return None if given is None else data.read_phylogeny(given, responses)
