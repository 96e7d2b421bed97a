"""A grid of models, ranked by an information criterion."""

import inspect
from collections.abc import Collection
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py._runtime import serial_blas
from gllvm_py._warnings import warn, withholding_warnings
from gllvm_py.data.arguments import choose
from gllvm_py.exceptions import GllvmError, InputError
from gllvm_py.inference.fitted import Fitted
from gllvm_py.model import gllvm
from gllvm_py.results import GLLVMResults
from gllvm_py.selection.comparable import require_comparable
from gllvm_py.selection.ranking import RANKS, Selection, warn_of_doubts
from gllvm_py.selection.workers import ONE_THREAD, Failure, Workers, refit
from gllvm_py.specification import Options, assemble, refuse_unknown

CRITERIA = ("aic", "aicc", "bic")
# Arguments that may be lists in their own right.
TABLES = ("y", "X", "TR", "studyDesign", "offset", "Ntrials", "disp_formula", "zetacutoff", "colMat", "dist", "distLV")
MOST_MODELS = 10_000
WARM_STARTS = 2
CONFIRMED = 3  # an optimum that so many starts reached needs no warm ones
GAIN = 0.01
Place = tuple[int, ...]  # a model's position along each argument of the grid


def select(
    y: Any = None,
    X: Any = None,
    TR: Any = None,
    *,
    criterion: str = "aic",
    n_jobs: int | None = None,
    progress: bool | None = None,
    **arguments: Any,
) -> Selection:
    """Fit every combination of some arguments of `gllvm`, and rank the fits.

    Each model is fitted as `gllvm` would fit it. Where few of its starts agreed, it is also started from its
    neighbours in the grid. A model that fails keeps its row, without a rank.

    Parameters
    ----------
    y, X, TR
        As in `gllvm`.
    criterion : {"aic", "aicc", "bic"}
    n_jobs : int, optional
        Worker processes. By default those of `joblib.parallel_config`, or else all cores once the work is worth it.
    progress : bool, optional
        Show a progress bar. By default, only after three seconds.
    **arguments
        The keywords of `gllvm`. A list, tuple or range holds values to try, so give a family for each species as a
        dict or Series. For arguments that take tables or vectors, a list holds values to try if None, a formula or
        a pandas object is among them.

    Returns
    -------
    Selection

    Raises
    ------
    InputError
        If the models differ in their data, method or penalty, or mix discrete and continuous responses.

    Examples
    --------
    >>> from gllvm_py import datasets, select
    >>> choice = select(datasets.load_mite().Y, family=["poisson", "negative.binomial"], num_lv=range(2))
    >>> choice.table.iloc[0]["family"]
    'negative.binomial'
    """
    choose("criterion", criterion, CRITERIA)
    refuse_unknown(arguments)
    if "family" not in arguments:
        raise InputError("select needs family=: one family, or a list of them to compare.")
    arguments = {"y": y, "X": X, "TR": TR} | arguments
    grid = {name: list(value) for name, value in arguments.items() if _is_grid(name, value)}
    if not 0 < (count := np.prod([float(len(values)) for values in grid.values()])) <= MOST_MODELS:
        raise InputError(f"The grid over {list(grid)} has {count:,.0f} models; it must have from 1 to {MOST_MODELS:,}.")
    if grid.keys() & {"num_lv_c", "num_RR"} and arguments.get("num_lv") is None:
        arguments["num_lv"] = 0  # its default would give two axes to the model without the others
    places = list(product(*(range(len(values)) for values in grid.values())))
    candidates = [arguments | {name: grid[name][k] for name, k in zip(grid, place, strict=True)} for place in places]
    candidates = [_without_unused(each, grid) for each in candidates]
    cells, sizes = _check(candidates)
    # Largest first, so that no worker is left alone with a slow fit at the end.
    workers, order = Workers(n_jobs, progress, cells), np.argsort(np.negative(sizes), kind="stable")
    finished = workers.map(_fit, [candidates[number] for number in order], "Fitting models")
    outcomes = [finished[place] for place in np.argsort(order)]
    fits = [None if isinstance(each, Failure) else each for each in outcomes]
    _improve(fits, places, list(grid), workers)
    fits = [fit and _handed_over(fit, progress) for fit in fits]
    labels = [{name: _label(grid[name][k], k) for name, k in zip(grid, place, strict=True)} for place in places]
    rows = [label | _row(fit or outcome) for label, fit, outcome in zip(labels, fits, outcomes, strict=True)]
    selection = Selection(_ranked(pd.DataFrame(rows), criterion), fits, criterion)
    warn_of_doubts(selection)
    return selection


def _is_grid(name: str, value: Any) -> bool:
    if name not in TABLES:
        return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim == 1)
    # A list of tables in dist has one for each term.
    tables = () if name in ("dist", "distLV") else (pd.DataFrame, pd.Series)
    return isinstance(value, list | tuple) and any(
        each is None or isinstance(each, tables) or (isinstance(each, str) and "~" in each) for each in value
    )


def _without_unused(arguments: dict[str, Any], grid: Collection[str]) -> dict[str, Any]:
    """A grid of ranks may start at zero, where what describes those axes does not apply."""
    unused: dict[str, Any] = {}
    if ("num_lv" in grid or "num_lv_c" in grid) and arguments.get("num_lv") == 0 and not arguments.get("num_lv_c"):
        unused |= {"lvCor": None, "distLV": None}
    if ("num_RR" in grid or "num_lv_c" in grid) and not (arguments.get("num_RR") or arguments.get("num_lv_c")):
        unused |= {"lv_formula": None, "randomB": False}
        if arguments.get("formula") is None and arguments["TR"] is None:
            unused["formula"] = "~ 1"
    return arguments | unused


def _label(value: Any, place: int) -> Any:
    if isinstance(value, pd.DataFrame | pd.Series | np.ndarray | GLLVMResults) or len(str(value)) > 200:
        return f"#{place}"
    return value if np.isscalar(value) else str(value)


def _check(candidates: list[dict[str, Any]]) -> tuple[int, list[int]]:
    """Refuse a grid that cannot be ranked before any fit, and give each warning about the data once.

    Returns the number of cells, and the number of values that each model optimises.
    """
    defaults = {name: each.default for name, each in inspect.signature(gllvm).parameters.items()}
    first, errors, sizes = None, [], [0] * len(candidates)
    with serial_blas(), np.errstate(all="ignore"), withholding_warnings() as caught:
        for number, candidate in enumerate(candidates):
            chosen = {
                name: each for name, each in (defaults | candidate).items() if name not in ("start_fit", "unknown")
            }
            try:
                model = assemble(Options(**chosen))
            except GllvmError as error:
                errors.append(error)
                continue
            first, sizes[number] = first or model, model.problem.start.size
            require_comparable(first, model)
    for message, category in dict.fromkeys(caught):
        warn(message, category)
    if first is None:
        raise errors[0]
    return first.tables.responses.values.size, sizes


def _fit(arguments: dict[str, Any]) -> GLLVMResults:
    return gllvm(**arguments | ONE_THREAD)


def _improve(fits: list[GLLVMResults | None], places: list[Place], names: list[str], workers: Workers) -> None:
    """Warm starts come after the usual ones, and so can only raise what a plain loop would find."""
    jobs = []
    for number, fit in enumerate(fits):
        if fit is None or not fit._fitted.problem.shape.axes:
            continue
        near = [other for other, place in zip(fits, places, strict=True) if _adjacent(place, places[number], names)]
        usable = [other for other in near if other and other.converged and other._fitted.problem.shape.axes]
        solution = fit._fitted.solution
        beaten = any(other.df < fit.df and other.llf > fit.llf and _same_families(fit, other) for other in usable)
        if beaten or not fit.converged or solution.agreeing < min(CONFIRMED, len(solution.start_values)):
            usable.sort(key=lambda other: (not _same_families(fit, other), other.aic))
            jobs += [(number, fit, other) for other in usable[:WARM_STARTS]]
    for (number, *_), warm in zip(jobs, workers.map(_restart, jobs, "Warm starts"), strict=True):
        if not isinstance(warm, Failure) and (held := fits[number]) is not None:
            gains = not held.converged or (warm.starts.max() > held.starts.max() + GAIN and warm.llf > held.llf)
            if gains:
                solution = replace(warm._fitted.solution, start_values=[*held.starts, *warm.starts])
                fits[number] = GLLVMResults(Fitted(held._fitted.model, solution))


def _adjacent(one: Place, other: Place, names: list[str]) -> bool:
    """They differ in one argument, and if that is a rank, by one step."""
    steps = [abs(a - b) if name in RANKS else a != b for name, a, b in zip(names, one, other, strict=True)]
    return sum(steps) == 1


def _same_families(one: GLLVMResults, other: GLLVMResults) -> bool:
    return one._fitted.model.tables.kinds == other._fitted.model.tables.kinds


def _restart(job: tuple[int, GLLVMResults, GLLVMResults]) -> GLLVMResults:
    return refit(job[1], start_fit=job[2], n_init=1)


def _handed_over(fit: GLLVMResults, progress: bool | None) -> GLLVMResults:
    """With all cores for later work, and without the curvature that only a fit made in this process would have."""
    model = fit._fitted.model
    options = replace(model.options, n_jobs=None, progress=progress)
    return GLLVMResults(Fitted(replace(model, options=options), replace(fit._fitted.solution, curvature=None)))


def _row(fit: GLLVMResults | Failure) -> dict[str, Any]:
    if isinstance(fit, Failure):
        return dict.fromkeys(["llf", "df", *CRITERIA], np.nan) | {"converged": False, "problem": fit.reason}
    criteria = {name: getattr(fit, name) if fit.converged else np.nan for name in CRITERIA}
    problem = fit._fitted.solution.failure
    return {"llf": fit.llf, "df": fit.df, **criteria, "converged": fit.converged, "problem": problem}


def _ranked(table: pd.DataFrame, criterion: str) -> pd.DataFrame:
    delta = table[criterion] - table[criterion].min()
    weight = np.exp(-delta / 2)
    table.insert(table.shape[1] - 2, "delta", delta)
    table.insert(table.shape[1] - 2, "weight", weight / weight.sum())
    return table.astype({"df": "Int64"}).sort_values(criterion, kind="stable").rename_axis("model")
