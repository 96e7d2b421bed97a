"""Labels as people type them: cleaning, comparing, and naming them in messages."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.exceptions import InputError

INTERCEPT = "(Intercept)"
PRESENCE = " (presence)"  # marks the second part of a hurdle model
SPELL_ALIKE = "Spell them alike, or make the column categorical if they do differ."
LISTED = 5
_MOST_COMPARED = 20_000
_NUMBER = re.compile(r"[+\-\u2212]?(\d[\d.,' \u00a0\u202f]*|[.,]\d+)([eE][+-]?\d+)?\s*%?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")


def clean_text(text: str) -> str:
    """Drop padding, and spell accents one way: macOS and Windows encode them differently."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text.strip("\ufeff\u200b").strip())


def label_key(label: Any) -> str:
    """The text by which labels are compared, so that 7, 7.0 and ' 7' are one label."""
    if isinstance(label, str):
        return str(clean_text(label))
    if isinstance(label, bool | np.bool_):
        return "TRUE" if label else "FALSE"
    if isinstance(label, float | np.floating) and label.is_integer():
        return str(int(label))
    return str(label)


def label_keys(labels: pd.Index) -> list[str]:
    return [label_key(label) for label in labels.tolist()]


def spelt_alike(labels: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """Pairs such as "sand", "Sand" and "sand.". Shorter labels, such as genotypes, may differ by case."""
    spellings: dict[str, str] = {}
    for label in filter(lambda each: isinstance(each, str), labels):
        word = "".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        if len(word) > 2 and spellings.setdefault(word, label) != label:
            yield spellings[word], label


def looks_like_number(text: str) -> bool:
    """Whether a person would read this as a number, in any locale."""
    return _NUMBER.fullmatch(text) is not None


def number_hint(text: str) -> str:
    """How to mend a cell that kept its column from being read as numbers."""
    if _DECIMAL_COMMA.fullmatch(text):
        return "Read the file with decimal=',' if that comma is a decimal mark, or with thousands=',' if it is not."
    if looks_like_number(text):
        return "Convert the column with pd.to_numeric, after removing any units and thousands separators."
    return f"Correct the cell, or read the file with na_values=[{text!r}] if it marks a missing value."


def is_default(index: pd.Index) -> bool:
    """Whether pandas numbered these rows itself, so that they say nothing but their position."""
    if isinstance(index, pd.RangeIndex):
        return index.start == 0 and index.step == 1 and index.name is None
    return index.dtype.kind == "i" and index.name is None and np.array_equal(index, np.arange(len(index)))


def clean_labels(index: pd.Index) -> pd.Index:
    """Strip text labels, and join the levels of a MultiIndex with colons."""
    if isinstance(index, pd.MultiIndex):
        return pd.Index([":".join(map(label_key, parts)) for parts in index])
    if index.dtype.kind in "iufbM":
        return index
    labels = index.tolist()
    cleaned = [clean_text(label) if isinstance(label, str) else label for label in labels]
    return (
        index
        if cleaned == labels and not isinstance(index, pd.CategoricalIndex)
        else pd.Index(cleaned, name=index.name)
    )


def require_unique(index: pd.Index, argument: str, axis: str) -> None:
    """Refuse missing or repeated labels along `axis`, which is "row" or "column"."""
    if axis == "row" and len(index) > 1 and index.isna().all():
        raise InputError(f"The index of {argument} is empty. Read the file with the index_col that holds the labels.")
    if index.hasnans:
        raise InputError(
            f"{argument} has no label for {axis} {np.argmax(index.isna()) + 1}. Label it, or, if it is empty, "
            f"remove it with {argument}.dropna(how='all'{', axis=1' if axis == 'column' else ''})."
        )
    keys = pd.Index(label_keys(index)) if index.dtype == object else index
    if not keys.is_unique:
        counts = axis == "row" and index.dtype.kind in "iuf" and keys.duplicated().mean() > 0.2
        raise InputError(
            f"{argument} has duplicate {axis} labels: {listing(index[keys.duplicated()].unique())}. "
            f"Give each {axis} its own label, or merge the repeats."
            + f" If {index.name!r} is a species or a variable, read the file without index_col."
            * bool(counts and index.name)
        )


def show(label: Any) -> str:
    """A label or value as it stands in a message."""
    return repr(str(label)) if isinstance(label, str) else label_key(label)


def first_marked(labels: pd.Index, marked: Any) -> str:
    return show(labels[int(np.argmax(marked))])


def listing(labels: Sequence[Any] | pd.Index) -> str:
    shown = ", ".join(show(label) for label in labels[:LISTED])
    return shown if len(labels) <= LISTED else f"{shown} and {len(labels) - LISTED:,} more"


def near_matches(word: Any, options: Iterable[Any]) -> list[str]:
    """The options that differ from `word` only in case and punctuation, or else those spelt most like it."""
    names = [str(option) for option in options]
    target = _skeleton(str(word))
    skeletons = [_skeleton(name) for name in names]
    close = [target] if target in skeletons else difflib.get_close_matches(target, skeletons[:_MOST_COMPARED], 1)
    return [name for name, skeleton in zip(names, skeletons, strict=True) if skeleton in close][:3]


def suggest(word: Any, options: Iterable[Any]) -> str:
    """Return " Did you mean ...?" with the options nearest to `word`, or "" if none is near."""
    matches = near_matches(word, options)
    return f" Did you mean {' or '.join(map(repr, matches))}?" if matches else ""


def _skeleton(text: str) -> str:
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))
    return re.sub(r"(?<!\d)0+(?=\d)", "", letters)
