"""Large fits with standard errors: wall time and peak memory, each in a process of its own.

python benchmarks/scale.py [CASE ...]
"""

import argparse
import json
import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd

from gllvm_py import gllvm


def counts(sites: int, species: int, covariates: int = 0, depth: bool = False) -> dict:
    rng = np.random.default_rng(1)
    X, scores = rng.normal(size=(sites, covariates)), rng.normal(size=(sites, 2))
    offset = rng.normal(0, 0.5, sites) * depth
    y = np.empty((sites, species), np.int32)
    for j in range(species):
        eta = rng.normal(0.5, 1) + X @ rng.normal(0, 0.4, covariates) + scores @ rng.normal(0, 0.6, 2) + offset
        y[:, j] = rng.poisson(rng.gamma(2, np.exp(eta) / 2))
    return {"y": y, "X": X if covariates else None, "offset": offset if depth else None, "family": "negative.binomial"}


def presences(sites: int, species: int) -> dict:
    rng = np.random.default_rng(2)
    scores, y = rng.normal(size=(sites, 2)), np.empty((sites, species), bool)
    for j in range(species):
        y[:, j] = rng.normal(-1, 0.6) + scores @ rng.normal(0, 0.6, 2) > rng.normal(size=sites)
    return {"y": y, "family": "binomial", "n_init": 1}


def spatial(sites: int) -> dict:
    """Two axes with exponential correlation of range 0.1, drawn by random Fourier features."""
    rng = np.random.default_rng(3)
    places = rng.random((sites, 2))
    scores = np.zeros((sites, 2))
    for _ in range(2000):
        waves = rng.normal(size=(2, 2)) / np.abs(rng.normal(size=2)) / 0.1
        scores += np.cos(places @ waves + rng.uniform(0, 2 * np.pi, 2)) * np.sqrt(2 / 2000)
    y = rng.poisson(np.exp(rng.normal(0, 0.7, 50) + scores @ rng.normal(0, 0.5, (2, 50))))
    design = pd.DataFrame({"plot": np.arange(sites)})
    return {"y": y, "studyDesign": design, "lvCor": "~ corExp(1|plot)", "distLV": places, "family": "poisson"}


CASES = {
    "1,000 x 200": lambda: counts(1_000, 200),
    "10,000 x 200": lambda: counts(10_000, 200),
    "100,000 x 200": lambda: counts(100_000, 200),
    "100,000 x 200, one thread": lambda: counts(100_000, 200) | {"n_jobs": 1},
    "200 x 1,000": lambda: counts(200, 1_000, 3, depth=True),
    "200 x 10,000": lambda: counts(200, 10_000, 3, depth=True),
    "575,000 x 208": lambda: presences(575_000, 208),
    "spatial 500": lambda: spatial(500),
    "spatial 1,250": lambda: spatial(1_250),
    "spatial 5,000": lambda: spatial(5_000),
}


def measure(name: str) -> dict:
    arguments = CASES[name]()
    start, cpu = time.perf_counter(), time.process_time()
    fit = gllvm(**arguments, progress=False)
    fitted = time.perf_counter()
    with_errors = float(fit.bse.notna().mean())
    return {
        "case": name,
        "fit s": round(fitted - start, 2),
        "errors s": round(time.perf_counter() - fitted, 2),
        "CPU s": round(time.process_time() - cpu, 2),
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000,
        "starts": len(fit.starts),
        "converged": fit.converged,
        "with errors": round(with_errors, 3),
        "llf": round(fit.llf, 4),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"of {list(CASES)}")
    parser.add_argument("--here", action="store_true", help="run in this process")
    options = parser.parse_args()
    for case in options.cases:
        if options.here:
            print(json.dumps(measure(case)), flush=True)
        else:
            subprocess.run([sys.executable, __file__, "--here", case], check=True)
