"""New tables drawn from a fit, and quantile residuals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse, special

from gllvm_py._linalg.arrow import positive_solver
from gllvm_py._linalg.slicing import spans, take_rows
from gllvm_py.inference.fitted import Fitted

SMALLEST_TAIL = 1e-15


def _own_stream(seed: Any) -> np.random.Generator:
    """Data are often simulated from default_rng(0) too, and the same numbers must not return as latent variables."""
    return np.random.default_rng(seed).spawn(1)[0]


def simulations(fitted: Fitted, conditional: bool, seed: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Tables without end, each with the x behind it. Unless `conditional`, every random effect is drawn afresh."""
    problem, model, priors, rng = fitted.problem, fitted.model, [], _own_stream(seed)
    for part in [] if conditional else problem.sites.components + problem.species.components:
        structure = part.structure
        values, _ = structure.precision(part.angle_at(fitted.x))
        precision = sparse.csr_array((values, (structure.rows, structure.columns)), shape=(structure.size,) * 2)
        priors.append((part.index, positive_solver(precision)))
    while True:
        x = fitted.x.copy()
        if not conditional:
            x[problem.axes.residuals] = rng.standard_normal(problem.axes.residuals.shape)
        for index, prior in priors:
            x[index] = prior.solve(prior.colour(rng.standard_normal(index.shape)))
        yield model.community.apply("sample", fitted.predictor(x), fitted.theta, model.tables.trials, rng=rng), x


def dunn_smyth(fitted: Fitted, seed: int) -> np.ndarray:
    """The normal quantile of a uniform draw between the distribution function just below and at each response."""
    tables, community, rng = fitted.model.tables, fitted.model.community, _own_stream(seed)
    eta, residuals = fitted.predictor(fitted.x), np.empty(tables.responses.values.shape)
    for rows in spans(len(eta), (1 << 18) // eta.shape[1]):
        y, trials = tables.responses.values[rows], take_rows(tables.trials, rows)
        below, at = (
            community.apply(name, eta[rows], fitted.theta, trials, y=np.nan_to_num(y)) for name in ("cdf_below", "cdf")
        )
        uniform = np.clip(below + rng.random(y.shape) * (at - below), SMALLEST_TAIL, 1 - SMALLEST_TAIL)
        residuals[rows] = np.where(np.isnan(y), np.nan, special.ndtri(uniform))
    return residuals
