"""CPU seconds of each call that users make, with default settings, on tables of several shapes.

python benchmarks/calls.py
"""

import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gllvm_py import gllvm, load

SHAPES = {
    "60 x 40": (60, 40, 2, 2, 0.5),
    "2,000 x 50": (2000, 50, 2, 3, 0.5),
    "80 x 1,000": (80, 1000, 2, 2, 0.5),
    "500 x 100, 95% zeros": (500, 100, 2, 2, -3.9),
    "300 x 100, 10 axes": (300, 100, 10, 0, 0.5),
    "300 x 100, 20 covariates": (300, 100, 2, 20, 0.5),
}


def table(sites: int, species: int, axes: int, covariates: int, level: float) -> dict:
    rng = np.random.default_rng(7)
    X = pd.DataFrame(rng.normal(size=(sites, covariates))).add_prefix("x")
    eta = rng.normal(level, 0.7, species) + X.to_numpy() @ rng.normal(
        0, 0.6 / np.sqrt(covariates or 1), (covariates, species)
    )
    eta += rng.normal(size=(sites, axes)) @ rng.normal(0, 0.9 / np.sqrt(axes), (axes, species))
    y = rng.poisson(rng.gamma(2, np.exp(eta) / 2))
    return {"y": y, "X": X if covariates else None, "num_lv": axes, "family": "negative.binomial", "progress": False}


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def time_calls(arguments: dict, path: Path) -> dict[str, float]:
    fits: list = []
    times = {"gllvm": seconds(lambda: fits.append(gllvm(**arguments, n_jobs=1)))}
    (fit,) = fits
    calls = {
        "bse": lambda: fit.bse,
        "summary": lambda: str(fit.summary()),
        "getPredictErr": fit.getPredictErr,
        "predict": lambda: fit.predict(fit.X),
        "resid": lambda: fit.resid,
        "simulate": fit.simulate,
        "varPartitioning": fit.varPartitioning,
        "goodnessOfFit": fit.goodnessOfFit,
        "ordiplot": lambda: fit.ordiplot(biplot=True).figure.canvas.draw(),
        "plot": lambda: fit.plot()[0].figure.canvas.draw(),
        "save": lambda: fit.save(path),
        "load": lambda: load(path),
    }
    times |= {name: seconds(call) for name, call in calls.items()}
    plt.close("all")
    return times


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        time_calls(table(30, 10, 2, 1, 0.5), Path(folder, "fit"))  # pays for the lazy imports
        times = {name: time_calls(table(*shape), Path(folder, "fit")) for name, shape in SHAPES.items()}
    print(pd.DataFrame(times).round(3).to_string())
