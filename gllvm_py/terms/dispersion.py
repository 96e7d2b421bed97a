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


def _place(parameter: Parameter, place: int, columns: np.ndarray, groups: list[str] | None) -> Placed:
    """`groups` labels each of the columns."""
    owner, names = np.arange(len(columns)), None
    if parameter.sharing == "common":
        owner, names = np.zeros(len(columns), int), [""]
    elif parameter.sharing == "group" and groups is not None:
        labels, owner = np.unique(groups, return_inverse=True)
        names = labels.tolist()
    if parameter.limit is not None:
        limits, sign = parameter.limit
        loosest = np.full(owner.max() + 1, np.inf)
        np.minimum.at(loosest, owner, limits**sign)
        parameter = replace(parameter, transform=up_to((loosest / np.bincount(owner))[owner] ** sign, sign))
    return Placed(parameter, place, columns, owner, np.broadcast_to(parameter.held, len(columns)), names)


class FamilyParameters(Term):
    """For each species, `groups` has its label in `disp_formula`, and `classes` its ordered categories or None."""

    def __init__(
        self, community: Community, y: np.ndarray, working: Working, groups: list[Any] | None, classes: list[Any]
    ) -> None:
        self.community, self.classes, self.placed, parts = community, classes, [], []
        for member in community.members:
            columns = np.arange(community.column_count)[member.columns]
            prefix = f"{member.family.name} " * (len(community.members) > 1)
            labels = groups and [f"{prefix}{groups[k]}" for k in community.species_of_column[columns]]
            for place, parameter in enumerate(member.family.parameters(y[:, member.columns], working.spread[columns])):
                self.placed.append(_place(parameter, place, columns, labels))
                parts.append((place, member.columns, self.placed[-1].parameter.transform))
        self.natural = NaturalParameters(community.column_count, parts)

    def register(self, assembly: Assembly) -> None:
        count, self.df = assembly.species.rows, sum(family.unfitted_df for family in self.community.families)
        self.index = np.empty((count, self.natural.count), np.intp)
        for place in range(self.natural.count):
            here = [each for each in self.placed if each.place == place]
            unused = np.flatnonzero(np.bincount(np.concatenate([each.columns for each in here]), minlength=count) == 0)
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
        self.df += int(np.count_nonzero(free))
        return assembly.registry.new(len(start), start, 0.5, free == 0)[each.owner]

    def values(self, x: np.ndarray) -> np.ndarray:
        """Columns by parameters, as the families read them."""
        return self.natural(x[self.index])[0]

    def estimates(self, x: np.ndarray) -> list[Estimates]:
        values, slopes = self.natural(x[self.index])
        return [self._estimates(each, values, slopes) for each in self.placed if not each.held.all()]

    def _estimates(self, each: Placed, values: np.ndarray, slopes: np.ndarray) -> Estimates:
        parameter, free = each.parameter, np.flatnonzero(~each.held)
        chosen = free[np.unique(each.owner[free], return_index=True)[1]]
        rows, places = each.columns[chosen], slice(0 if parameter.transform.cumulative else each.place, each.place + 1)
        boundary = parameter.transform.on_boundary(values[each.columns, each.place])[chosen]
        with np.errstate(divide="ignore"):
            at_zero = boundary & (parameter.transform is NON_NEGATIVE)
            reported, slope = parameter.report(np.where(at_zero, 0.0, values[rows, each.place]))
        return Estimates(
            parameter.block,
            rows if each.names is None else np.full(len(rows), -1),
            [self._term(each, position) for position in chosen],
            reported,
            self.index[rows, places],
            np.where(boundary, 0.0, slope)[:, None] * slopes[rows, places],
            boundary,
            parameter.reported_range,
        )

    def _term(self, each: Placed, position: int) -> str:
        if each.parameter.between is None:
            return each.parameter.term or ("" if each.names is None else each.names[each.owner[position]])
        names = self.classes[each.columns[position]]
        return "|".join(
            str(code if names is None else names[code]) for code in map(int, each.parameter.between[position])
        )
