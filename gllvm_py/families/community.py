"""The families of all species in a table, as one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gllvm_py._linalg.slicing import Columns, take_columns
from gllvm_py.families.base import Family, FamilyOptions, Piece


@dataclass(frozen=True)
class Member:
    """A family, the species that have it, and their columns of the linear predictor."""

    family: Family
    species: Columns
    columns: Columns


class Community:
    """Each species has a column of the linear predictor; hurdle species have a second, after all the first."""

    def __init__(
        self, kinds: Sequence[type[Family]], y: np.ndarray, trials: np.ndarray, options: FamilyOptions
    ) -> None:
        self.species_count = len(kinds)
        self.members: list[Member] = []
        self.species_of_column = np.arange(len(kinds))
        for kind in sorted(set(kinds), key=lambda kind: kind.name):
            columns = species = np.flatnonzero([each is kind for each in kinds])
            if kind.predictors == 2:
                columns = np.concatenate([species, len(self.species_of_column) + np.arange(len(species))])
                self.species_of_column = np.concatenate([self.species_of_column, species])
            # Slices spare copies of a large table in the usual case of one family.
            chosen = (slice(None), slice(None)) if len(species) == len(kinds) else (species, columns)
            self.members.append(Member(kind(y[:, chosen[0]], take_columns(trials, chosen[0]), options), *chosen))
        self.column_count = len(self.species_of_column)

    @property
    def families(self) -> list[Family]:
        return [member.family for member in self.members]

    def _join(self, part: Callable[[Member], np.ndarray], width: int, by_column: bool) -> np.ndarray:
        parts = [part(member) for member in self.members]
        if len(parts) == 1:
            return parts[0]
        joined = np.empty((len(parts[0]), width))
        for member, values in zip(self.members, parts, strict=True):
            joined[:, member.columns if by_column else member.species] = values
        return joined

    def by_column(self, part: Callable[[Member], np.ndarray]) -> np.ndarray:
        """Join tables that have a column for each predictor."""
        return self._join(part, self.column_count, by_column=True)

    def per_column(self, part: Callable[[Member], np.ndarray | float]) -> np.ndarray:
        values = np.empty(self.column_count)
        for member in self.members:
            values[member.columns] = part(member)
        return values

    def encode(self, y: np.ndarray) -> np.ndarray:
        return self.by_column(lambda member: member.family.encode(y[:, member.species]))

    def present(self, y: np.ndarray) -> np.ndarray:
        """The cells that count as presences."""
        return self._join(lambda member: y[:, member.species] > member.family.absence, self.species_count, False) > 0

    def pieces(self, method: str) -> np.ndarray:
        """Columns by pieces by fields, for the cell kernel."""
        table = np.zeros((self.column_count, 3, len(Piece._fields)), np.intc)
        for member in self.members:
            columns = np.arange(self.column_count)[member.columns]
            if member.family.alike:
                pieces = member.family.pieces(method, 0)
                table[columns, : len(pieces)] = pieces
                continue
            for place, column in enumerate(columns):
                pieces = member.family.pieces(method, place)
                table[column, : len(pieces)] = pieces
        return table

    def apply(
        self,
        name: str,
        eta: np.ndarray,
        theta: np.ndarray,
        trials: np.ndarray,
        *,
        y: np.ndarray | None = None,
        rng: np.random.Generator | None = None,
    ) -> np.ndarray:
        """Call the method `name` (mean, presence, cdf, cdf_below or sample) of each family: sites by species."""

        def part(member: Member) -> np.ndarray:
            before = () if y is None else (y[:, member.species],)
            after = () if rng is None else (rng,)
            own = eta[:, member.columns], theta[member.columns], take_columns(trials, member.species)
            return getattr(member.family, name)(*before, *own, *after)

        return self._join(part, self.species_count, by_column=False)
