"""Checks on arguments that are words or numbers."""

import inspect
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import wraps
from numbers import Integral
from typing import Any, ParamSpec, TypeVar

import pandas as pd

from gllvm_py.data.labels import listing, suggest
from gllvm_py.exceptions import InputError

Given = ParamSpec("Given")
Outcome = TypeVar("Outcome")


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


def refuse_keywords(call: str, keywords: Iterable[str], known: Collection[str], renamed: Mapping[str, str]) -> None:
    """Explain the first keyword that is not `known`. `renamed` has our words for R's, whose dots are underscores."""
    for name in keywords:
        if name not in known:
            ours = renamed.get(plain := name.replace(".", "_"), plain)
            hint = f" It is spelt {ours!r} here." if ours in known else f" Use {ours}." if plain in renamed else ""
            raise InputError(
                f"{call}() has no keyword {name!r}.{hint or suggest(name, known) or f' It takes {list(known)}.'}"
            )


def explains_keywords(**renamed: str) -> Callable[[Callable[Given, Outcome]], Callable[Given, Outcome]]:
    """For a call that R has too: answers an unknown keyword with `refuse_keywords`."""

    def decorate(function: Callable[Given, Outcome]) -> Callable[Given, Outcome]:
        known = [name for name in inspect.signature(function).parameters if name != "self"]

        @wraps(function)
        def checked(*arguments: Given.args, **keywords: Given.kwargs) -> Outcome:
            refuse_keywords(function.__name__, keywords, known, renamed)
            return function(*arguments, **keywords)

        return checked

    return decorate
