"""Giving the package's warnings, or holding them back."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gllvm_py.exceptions import DataWarning

Withheld = list[tuple[str, type[Warning]]]
_WITHHELD: ContextVar[Withheld | None] = ContextVar("withheld", default=None)


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    if (withheld := _WITHHELD.get()) is not None:
        withheld.append((message, category))
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("gllvm_py."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, level)


@contextmanager
def withholding_warnings() -> Iterator[Withheld]:
    """List the package's warnings rather than give them. Unlike a warning filter, this leaves other threads alone."""
    withheld: Withheld = []
    token = _WITHHELD.set(withheld)
    try:
        yield withheld
    finally:
        _WITHHELD.reset(token)
