"""From a model to its estimates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gllvm_py._fit.search import Search, Solution
from gllvm_py._fit.starts import Starts
from gllvm_py._runtime import Progress
from gllvm_py.exceptions import InputError
from gllvm_py.results import GLLVMResults
from gllvm_py.specification import Model
from gllvm_py.specification.canonical import Canonical, canonical


def estimate(model: Model, start_fit: Any) -> Solution:
    twin = canonical(model)
    given, is_optimum = _warm_start(model, twin, start_fit)
    with Progress("Fitting", model.options.progress, unit=" rounds") as bar:

        def report(start: int, best: float) -> None:
            bar.advance(f"start {start}, best {best:.2f}")

        solution = Search(twin.model.problem, twin.model.settings, report).run(given, is_optimum)
    return solution if twin.model is model else replace(solution, x=solution.x[twin.places], curvature=None)


def _warm_start(model: Model, twin: Canonical, previous: Any) -> tuple[Callable[[Starts], np.ndarray] | None, bool]:
    """The first start, and whether it is an optimum for these very responses."""
    if previous is None:
        return None, False
    if not isinstance(previous, GLLVMResults):
        raise InputError(f"start_fit must be a fit made by gllvm(), not {type(previous).__name__}.")
    old, responses = previous._fitted, model.tables.responses
    places = old.model.tables.responses.sites.get_indexer(responses.sites)
    if (places < 0).any():
        raise InputError(
            f"start_fit lacks site {responses.sites[places < 0][0]!r}; it must be a fit to the same sites."
        )
    if not previous.converged:
        return None, False
    if (
        (places == np.arange(len(places))).all()
        and old.model.labels.equals(model.labels)
        and model.has_layout_of(old.model)
    ):
        is_optimum = np.array_equal(old.problem.y, model.problem.y, equal_nan=True)
        x = np.empty(len(old.x))
        x[twin.places] = np.where(model.problem.held, model.problem.start, old.x)
        return lambda _: x, is_optimum
    if old.axes is None or not model.problem.shape.axes:
        return None, False
    scores = previous.getLV().to_numpy()[places][twin.sites]
    return lambda starts: starts.continued(scores), False
