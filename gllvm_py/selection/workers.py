"""Many small jobs, spread by joblib. Each runs on one thread, so that results do not depend on where it ran."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gllvm_py._runtime import Item, Outcome, Progress, serial_blas, thread_count
from gllvm_py._warnings import warn, withholding_warnings
from gllvm_py.exceptions import ConvergenceWarning, GllvmError, InputError
from gllvm_py.results import GLLVMResults

ONE_THREAD: dict[str, Any] = {"n_jobs": 1, "progress": False}
WORTH_PROCESSES = 4.0  # seconds of work left; starting processes takes one or two
MANY_CELLS = 60_000  # over all jobs: so much work is worth them without a trial


@dataclass(frozen=True)
class Failure:
    """Why a job has no outcome."""

    reason: str


def _attempt(work: Callable[[Item], Outcome], item: Item) -> Outcome | Failure:
    with serial_blas(), np.errstate(all="ignore"), withholding_warnings():
        try:
            return work(item)
        except (GllvmError, np.linalg.LinAlgError) as error:
            return Failure(str(error))


@dataclass(frozen=True)
class Workers:
    """`cells` is the size of the table that each job fits."""

    n_jobs: int | None
    progress: bool | None
    cells: int

    def map(self, work: Callable[[Item], Outcome], items: Sequence[Item], what: str) -> list[Outcome | Failure]:
        thread_count(self.n_jobs)
        outcomes = []
        # The BLAS limit is global, so for jobs on threads it must be set out here too.
        with serial_blas(), Progress(what, self.progress, len(items), "fit") as bar:
            for outcome in self._outcomes(work, items):
                outcomes.append(outcome)
                bar.advance()
        return outcomes

    def _outcomes(self, work: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome | Failure]:
        """Unless the user chose workers, start here, and move to processes if the work left is worth it."""
        from joblib import Parallel, delayed
        from joblib.parallel import LokyBackend, get_active_backend

        (backend, configured), n_jobs, done = get_active_backend(), self.n_jobs, 0
        if n_jobs is None and configured is None and isinstance(backend, LokyBackend):
            began, n_jobs = time.perf_counter(), thread_count(None)
            while done < len(items) and (self.cells * len(items) < MANY_CELLS or len(items) == 1):
                if (
                    done
                    and (left := len(items) - done) > 1
                    and (time.perf_counter() - began) / done * left > WORTH_PROCESSES
                ):
                    break
                yield _attempt(work, items[done])
                done += 1
        if done < len(items):
            parallel = Parallel(n_jobs, return_as="generator", max_nbytes=None)
            yield from parallel(delayed(_attempt)(work, item) for item in items[done:])


def successes(outcomes: Sequence[Outcome | Failure], noun: str) -> list[Outcome]:
    """The outcomes that are no failures. Warns of the others, and raises if there are only those."""
    failures = [each for each in outcomes if isinstance(each, Failure)]
    if failures and len(failures) == len(outcomes):
        raise GllvmError(f"All {len(outcomes):,} {noun} failed. The first: {failures[0].reason}")
    if failures:
        count = f"{len(failures):,} of {len(outcomes):,}"
        warn(f"{count} {noun} failed and are left out. The first: {failures[0].reason}", ConvergenceWarning)
    return [each for each in outcomes if not isinstance(each, Failure)]


def require_converged(fit: Any, caller: str) -> None:
    if not isinstance(fit, GLLVMResults):
        raise InputError(f"{caller} takes fits made by gllvm(), not {type(fit).__name__}.")
    if not fit.converged:
        raise InputError(f"{caller} needs a fit that converged, and this one failed: {fit._fitted.solution.failure}.")


def refit(fit: GLLVMResults, **changes: Any) -> GLLVMResults:
    """`update`, for use inside a job. A fit that fails is an error."""
    new = fit.update(**ONE_THREAD, blanks="missing", **changes)
    if not new.converged:
        raise GllvmError(f"{new._fitted.solution.failure}.")
    return new
