"""Categorical variables: their levels, and the contrasts that code them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import HelmertContrasts, PolyContrasts, SumContrasts

from gllvm_py._warnings import warn
from gllvm_py.data.labels import SPELL_ALIKE, label_key, listing, spelt_alike, suggest
from gllvm_py.exceptions import FormulaError


@dataclass(frozen=True)
class Contrast:
    """A kind of coding: "treatment" (against `reference`, or the first level), "poly", "sum" or "helmert"."""

    kind: str = "treatment"
    reference: str | None = None


@dataclass(frozen=True, eq=False)
class Factor:
    """A code for each row, -1 where it is missing, and the level that each code stands for."""

    codes: np.ndarray
    levels: list[Any]
    contrast: Contrast = Contrast()
    declared: bool = True  # False for plain text, which may be numbers that were misread

    @property
    def keys(self) -> list[str]:
        return [label_key(level) for level in self.levels]

    def codes_among(self, keys: list[str]) -> np.ndarray:
        """Each row's position in `keys`, or -1."""
        position = {key: code for code, key in enumerate(keys)}
        return np.array([*(position.get(key, -1) for key in self.keys), -1])[self.codes]

    def reordered(self, levels: list[Any]) -> "Factor":
        return replace(self, codes=self.codes_among([label_key(level) for level in levels]), levels=levels)

    def used(self) -> np.ndarray:
        """The codes that occur."""
        return np.flatnonzero(np.bincount(self.codes + 1, minlength=1)[1:])


def to_factor(values: Any) -> Factor:
    """Levels go in category order, else in numeric order, else alphabetically as in R, ignoring case."""
    if isinstance(values, Factor):
        return values
    if isinstance(values, pd.Categorical):
        contrast = Contrast("poly" if values.ordered else "treatment")
        return Factor(values.codes.astype(np.intp), values.categories.tolist(), contrast)
    codes, distinct = pd.Series(values, copy=False).factorize()
    levels = distinct.tolist()
    if any(isinstance(level, str) for level in levels):
        ordered = sorted(set(map(label_key, levels)), key=lambda text: (text.casefold(), text.swapcase()))
        return Factor(codes, levels, declared=False).reordered(ordered)
    return Factor(codes, levels).reordered(sorted(levels))


def warn_of_variants(name: str, factor: Factor) -> None:
    if not factor.declared and (pair := next(spelt_alike(factor.levels), None)):
        warn(
            f"Column {name!r} has both {pair[0]!r} and {pair[1]!r}, which are taken as different levels. " + SPELL_ALIKE
        )


@dataclass(frozen=True, eq=False)
class Coding:
    """The levels seen in training, and a levels by columns matrix of contrasts (None for treatment coding)."""

    levels: list[str]
    suffixes: list[str]
    contrasts: np.ndarray | None
    reference: int = 0

    def names(self, full: bool) -> list[str]:
        return self.levels if full else self.suffixes

    def column(self, full: bool, position: int, codes: np.ndarray) -> np.ndarray:
        if full or self.contrasts is None:
            return codes == position + (not full and position >= self.reference)
        return self.contrasts[codes, position]


def learn_coding(factor: Factor) -> Coding:
    """The coding of the levels that occur, with R's names for its columns."""
    keys = factor.keys
    levels = [keys[code] for code in factor.used()]
    kind, reference = factor.contrast.kind, factor.contrast.reference
    if kind == "treatment" or len(levels) < 2:
        if reference is not None and reference not in levels:
            raise FormulaError(
                f"the reference {reference!r} is not among {listing(levels)}.{suggest(reference, levels)}"
            )
        base = 0 if reference is None else levels.index(reference)
        return Coding(levels, levels[:base] + levels[base + 1 :], None, base)
    suffixes = [str(degree) for degree in range(1, len(levels))]
    if kind == "poly":
        suffixes = [{"1": ".L", "2": ".Q", "3": ".C"}.get(degree, f"^{degree}") for degree in suffixes]
    contrasts = {"poly": PolyContrasts, "sum": SumContrasts, "helmert": HelmertContrasts}[kind]()
    return Coding(levels, suffixes, np.asarray(contrasts.get_coding_matrix(levels), dtype=float))
