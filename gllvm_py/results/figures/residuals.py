"""The numbers behind the diagnostic plots."""

import numpy as np
import pandas as pd
from scipy import special

from gllvm_py.reporting.wald import critical_value
from gllvm_py.results.prediction import PredictionResults

QUANTILES = 600


def residual_tables(fit: PredictionResults, which: list[str], alpha: float) -> dict[str, pd.DataFrame]:
    critical_value(alpha)
    residuals, fitted, tables = fit.resid, fit._fitted, {}
    values = residuals.to_numpy()
    seen = ~np.isnan(values)
    if "predictor" in which or "scale" in which:
        predictor = fitted.predictor(fitted.x)[:, : values.shape[1]]
        cells = pd.MultiIndex.from_product([residuals.index, residuals.columns], names=["site", "species"])[
            seen.ravel()
        ]
        tables["cells"] = pd.DataFrame({"linear_predictor": predictor[seen], "residual": values[seen]}, cells)
    if "qq" in which:
        tables["qq"] = _normal_quantiles(np.sort(values[seen]), alpha)
    for name, frame in (("sites", residuals), ("species", residuals.T)):
        if name in which:
            tables[name] = _five_numbers(frame)
    return tables


def _normal_quantiles(ordered: np.ndarray, alpha: float) -> pd.DataFrame:
    """Ranks are thinned evenly along the normal scale, which keeps the tails whole."""
    count = len(ordered)
    rank = np.arange(1, count + 1)
    if count > QUANTILES:
        wanted = special.ndtr(np.linspace(-1, 1, QUANTILES) * special.ndtri(1 - 0.5 / count))
        rank = np.unique(np.rint(wanted * count + 0.5).astype(int))
    lower, upper = special.ndtri(special.betaincinv(rank, count + 1 - rank, [[alpha / 2], [1 - alpha / 2]]))
    columns = {"expected": special.ndtri((rank - 0.5) / count), "residual": ordered[rank - 1]}
    return pd.DataFrame(columns | {"lower": lower, "upper": upper}, pd.Index(rank, name="rank"))


def _five_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Of each row. np.nanquantile would loop over the rows in Python."""
    ordered = np.sort(frame.to_numpy(), axis=1)
    ranks = np.outer(np.maximum(frame.count(axis=1) - 1, 0), np.linspace(0, 1, 5))
    below, above = (np.take_along_axis(ordered, edge(ranks).astype(int), axis=1) for edge in (np.floor, np.ceil))
    return pd.DataFrame(below + (above - below) * (ranks % 1), frame.index, ["min", "q25", "median", "q75", "max"])
