"""The families' own parameters: dispersions, inflation, cut-offs and the Tweedie power."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gllvm_py._fit.natural import NaturalParameters
from gllvm_py._fit.working import Working
from gllvm_py.families import Community
from gllvm_py.families.parameters import NON_NEGATIVE, Parameter, up_to
from gllvm_py.terms.base import Assembly, Estimates, Term


@dataclass(frozen=True)
class Placed:
    """A parameter at `place` in the rows `columns`. Columns with the same `owner` share one value, named in `names`."""

    parameter: Parameter
    place: int
    columns: np.ndarray
    owner: np.ndarray
    held: np.ndarray
    names: list[str] | None


class FamilyParameters(Term):
    """`groups` is `disp_formula`: a label for each species."""

    def __init__(self, community: Community, y: np.ndarray, working: Working, groups: list[Any] | None) -> None:
        self.community, self.placed, parts = community, [], []
        for member in community.members:
            columns = np.arange(community.column_count)[member.columns]
            spread = working.spread[columns]
            for place, parameter in enumerate(member.family.parameters(y[:, member.columns], spread)):
                held = np.broadcast_to(parameter.held, len(columns))
                owner, names = np.arange(len(columns)), None
                if parameter.sharing == "common":
                    owner, names = np.zeros(len(columns), int), [""]
                elif parameter.sharing == "group" and groups is not None:
                    labels, owner = np.unique(
                        [str(groups[k]) for k in community.species_of_column[columns]], return_inverse=True
                    )
                    names = [f"{member.family.name} " * (len(community.members) > 1) + str(label) for label in labels]
                if parameter.limit is not None:
                    limits, sign = parameter.limit
                    loosest = np.full(owner.max() + 1, np.inf)
                    np.minimum.at(loosest, owner, limits**sign)
                    shared = (loosest / np.bincount(owner))[owner] ** sign
                    parameter = replace(parameter, transform=up_to(shared, sign))
                self.placed.append(Placed(parameter, place, columns, owner, held, names))
                parts.append((place, member.columns, parameter.transform))
        self.natural = NaturalParameters(max((part[0] + 1 for part in parts), default=0), parts)

    def register(self, assembly: Assembly) -> None:
        count = assembly.species.rows
        self.index = np.empty((count, self.natural.count), np.intp)
        for place in range(self.natural.count):
            here = [each for each in self.placed if each.place == place]
            unused = (
                np.setdiff1d(np.arange(count), np.concatenate([each.columns for each in here]))
                if len(self.community.members) > 1
                else []
            )
            self.index[unused, place] = assembly.registry.new(len(unused), held=True)
            for each in here:
                self.index[each.columns, place] = self._allocate(each, assembly)
            column = assembly.shape.first_family_column + place
            if all(each.names is None for each in here):
                assembly.species.add_local(column, self.index[:, place])
            else:
                assembly.species.add_tied(column, self.index[:, place])

    def _allocate(self, each: Placed, assembly: Assembly) -> np.ndarray:
        raw = each.parameter.transform.raw(np.broadcast_to(np.asarray(each.parameter.start, float), len(each.owner)))
        free = np.bincount(each.owner, ~each.held)
        # A shared value starts at the mean of the columns that inform it.
        weights = np.where(free[each.owner] > 0, ~each.held, 1.0)
        start = np.bincount(each.owner, raw * weights) / np.bincount(each.owner, weights)
        self.df += np.count_nonzero(free)
        return assembly.registry.new(len(start), start, 0.5, free == 0)[each.owner]

    def values(self, x: np.ndarray) -> np.ndarray:
        """Columns by parameters, as the families read them."""
        return self.natural(x[self.index])[0]

    def estimates(self, x: np.ndarray) -> list[Estimates]:
        values, slopes = self.natural(x[self.index])
        found = []
        for each in self.placed:
            if each.held.all():
                continue
            parameter, free = each.parameter, np.flatnonzero(~each.held)
            owners, first = np.unique(each.owner[free], return_index=True)
            chosen = free[first]
            rows, places = (
                each.columns[chosen],
                slice(0 if parameter.transform.cumulative else each.place, each.place + 1),
            )
            boundary = parameter.transform.on_boundary(values[each.columns, each.place])[chosen]
            with np.errstate(divide="ignore"):
                at_zero = boundary & (parameter.transform is NON_NEGATIVE)
                reported, slope = parameter.report(np.where(at_zero, 0.0, values[rows, each.place]))
            terms = [parameter.term if isinstance(parameter.term, str) else parameter.term[k] for k in chosen]
            if each.names is not None:
                terms = [term or each.names[owner] for term, owner in zip(terms, owners, strict=True)]
            columns = rows if each.names is None else np.full(len(rows), -1)
            own = np.where(boundary, 0.0, slope)[:, None] * slopes[rows, places]
            found.append(Estimates(parameter.block, columns, terms, reported, self.index[rows, places], own, boundary))
        return found
