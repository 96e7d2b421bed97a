"""From the arguments of `gllvm` to a model at its estimates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gllvm_py._fit.search import Search, Solution
from gllvm_py._fit.starts import Starts
from gllvm_py._runtime import Progress, serial_blas
from gllvm_py._warnings import warn, withholding_warnings
from gllvm_py.exceptions import ConvergenceWarning, InputError
from gllvm_py.inference.fitted import Fitted
from gllvm_py.specification import Model, assemble
from gllvm_py.specification.canonical import Canonical, canonical
from gllvm_py.specification.options import FORMULAS, Options, refuse_unknown


def fit_model(arguments: dict[str, Any], previous: Fitted | None = None) -> Fitted:
    """`previous` makes the first start."""
    refuse_unknown(arguments)
    with serial_blas(), np.errstate(all="ignore"):
        model = assemble(Options(**arguments))
        fitted = Fitted(model, _estimate(model, previous))
        separation = fitted.separation.describe(model)
    if fitted.solution.failure:
        warn(f"The fit failed: {fitted.solution.failure}.", ConvergenceWarning)
    if separation:
        warn(separation)
    return fitted


def null_llf(model: Model) -> float:
    """Of the same responses and offsets, with intercepts alone."""
    bare: dict[str, Any] = dict.fromkeys([*FORMULAS, "X", "TR", "randomB", "colMat", "dist", "distLV"])
    bare |= {"num_lv": 0, "num_lv_c": 0, "num_RR": 0, "beta0com": False, "method": "QVA", "penalty": None}
    if (offset := model.problem.offset) is not None:
        bare["offset"] = np.broadcast_to(offset.T[:, : len(model.tables.kinds)], model.tables.responses.values.shape)
    with withholding_warnings():
        return fit_model(model.arguments() | bare).solution.llf


def _estimate(model: Model, previous: Fitted | None) -> Solution:
    twin = canonical(model)
    given, is_optimum = _warm_start(model, twin, previous)
    with Progress("Fitting", model.options.progress, unit=" rounds") as bar:

        def report(start: int, best: float) -> None:
            bar.advance(f"start {start}, best {best:.2f}")

        solution = Search(twin.model.problem, twin.model.settings, report).run(given, is_optimum)
    x, ordination = solution.x[twin.places], model.terms.ordination
    if ordination is not None and ordination.has_spare_scale:
        return replace(solution, x=ordination.without_spare_scale(x), curvature=None)
    return solution if twin.model is model else replace(solution, x=x, curvature=None)


def _warm_start(
    model: Model, twin: Canonical, old: Fitted | None
) -> tuple[Callable[[Starts], np.ndarray] | None, bool]:
    """The first start, and whether it is an optimum for these very responses."""
    if old is None:
        return None, False
    responses = model.tables.responses
    places = old.model.tables.responses.sites.get_indexer(responses.sites)
    if (places < 0).any():
        raise InputError(
            f"start_fit lacks site {responses.sites[places < 0][0]!r}; it must be a fit to the same sites."
        )
    if old.solution.failure:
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
    scores = old.scores()[places][twin.sites]
    return lambda starts: starts.continued(scores), False
