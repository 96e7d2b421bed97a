"""Time Markov network fits, with standard errors, on simulated communities. Each case runs in a fresh process.

python benchmarks/markov_speed.py [CASE ...] [--n-jobs 2]
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

from gllvm_py.markov import MarkovNetwork, markov_network, simulate_landscape

# species, sites, method, and whether there are covariates
CASES = {
    "20": (20, 200, "exact", False),
    "25": (25, 1600, "exact", False),
    "30": (30, 1600, "exact", False),
    "20-covariates": (20, 1600, "exact", True),
    "200": (200, 2000, "pseudo", False),
}


def sparse_network(species: int) -> MarkovNetwork:
    """The paper's coefficients with about four partners a species. With all pairs, most species would be excluded."""
    truth = simulate_landscape("no_env", 1, species, sweeps=1, seed=1)
    kept = np.triu(np.random.default_rng(2).random((species, species)) < 4 / species)
    return MarkovNetwork(truth.alpha, truth.beta * (kept | kept.T))


def measure(case: str, n_jobs: int) -> dict[str, object]:
    species, sites, method, covariates = CASES[case]
    if covariates:
        landscape = simulate_landscape("env", sites, species, seed=1)
        y, X, truth = landscape.Y, landscape.X, landscape.beta
    else:
        network = sparse_network(species)
        y, X, truth = network.simulate(sites, method="gibbs", sweeps=200, seed=3), None, network.beta
    wall, cpu = time.perf_counter(), time.process_time()
    fit = markov_network(y, X, method=method, n_jobs=n_jobs, progress=False)
    intervals = fit.conf_int().loc["beta"]
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    true = truth.stack().loc[intervals.index]
    return {
        "species": len(fit.species),
        "sites": sites,
        "method": method,
        "seconds": wall,
        "cpu_seconds": cpu,
        "peak_MB": peak // 10**6,
        "converged": fit.converged,
        "coverage_95": true.between(intervals["lower"], intervals["upper"]).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--n-jobs", type=int, default=2)
    options = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = {case: pool.submit(measure, case, options.n_jobs).result() for case in options.cases}
    print(pd.DataFrame.from_dict(rows, "index").round(3).to_string())


if __name__ == "__main__":
    main()
