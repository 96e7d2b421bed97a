"""Checks on arguments that are words or numbers."""

from collections.abc import Collection, Hashable, Iterable
from numbers import Integral
from typing import Any

import pandas as pd

from gllvm_py.data.labels import listing, suggest
from gllvm_py.exceptions import InputError


def choose(name: str, value: Any, options: Collection[Any]) -> None:
    if not (isinstance(value, Hashable) and value in options):
        listed = ", ".join(map(repr, options))
        raise InputError(f"{name} must be one of {listed}; it is {value!r}.{suggest(value, options)}")


def whole_number(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or value < least:  # type: ignore[operator]
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def pick(argument: str, given: Any, options: Iterable[Any], *, numbered: bool = False) -> list[Any]:
    """The `options` that `given` names, one or several; all for None. If `numbered`, they also count from 1."""
    options = list(options)
    if given is None:
        return options
    chosen = list(given) if pd.api.types.is_list_like(given) else [given]
    if numbered:
        chosen = [options[int(k) - 1] if isinstance(k, Integral) and 0 < int(k) <= len(options) else k for k in chosen]
    choices = listing(options) + (", or their numbers from 1" if numbered else "")
    if not chosen:
        raise InputError(f"{argument} is empty. Choose among {choices}.")
    for name in chosen:
        if name not in options:
            raise InputError(f"{argument} has {name!r}, but the choices are {choices}.{suggest(name, options)}")
    return list(dict.fromkeys(chosen))
