"""Threads, memory limits and progress bars, shared by every long computation."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from gllvm_py.exceptions import InputError, TooLargeError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
QUIET_SECONDS = 3.0


def thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`: None is every core, and negative values count back as in joblib."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a non-zero integer or None, not {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, _cores() + 1 + (n_jobs or -1))


@cache
def _cores() -> int:
    from joblib import cpu_count

    return cpu_count()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def serial_blas() -> AbstractContextManager:
    """Hold BLAS to one thread: our own threads split the work, in a way that does not change the sums."""
    return _blas().limit(limits=1, user_api="blas")


def require_memory(size: float, what: str, advice: str) -> None:
    """Refuse at once work that needs more bytes than this process can have."""
    if size < 2**27:
        return
    import psutil

    available = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            available = min(available, cap - process.memory_info().vms)
    if size > available:
        raise TooLargeError(f"{what} needs about {size / 1e9:.1f} GB, and {available / 1e9:.1f} GB are free. {advice}")


def ordered_map(work: Callable[[Item], Outcome], items: Sequence[Item], threads: int) -> Iterator[Outcome]:
    """`map` over threads. Results keep their order, and only a few wait at a time, which bounds memory."""
    if threads == 1 or len(items) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        waiting = []
        for item in items:
            waiting.append(pool.submit(copy_context().run, work, item))  # the context holds NumPy's error state
            if len(waiting) > 2 * threads:
                yield waiting.pop(0).result()
        for future in waiting:
            yield future.result()


class Progress:
    """A tqdm bar that appears only once work has lasted a few seconds (`show=None`), at once, or never."""

    def __init__(self, description: str, show: bool | None, total: int | None = None, unit: str = "step") -> None:
        from tqdm.auto import tqdm

        delay = 0 if show else QUIET_SECONDS
        self._bar = (
            None
            if show is False
            else tqdm(desc=description, total=total, unit=unit, delay=delay, leave=False, mininterval=0.5)
        )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: Any) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, note: str | None = None) -> None:
        if self._bar is not None:
            if note is not None:
                self._bar.set_postfix_str(note, refresh=False)
            self._bar.update()
