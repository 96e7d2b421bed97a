"""Timings and simulations for model selection, tests and prediction.

python benchmarks/inference.py [PART ...] [--n-jobs 2] [--tables 200] [--beetle Y.csv]
"""

import argparse
import resource
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from scipy import stats

from gllvm_py import GLLVMResults, anova, datasets, gllvm, select
from gllvm_py.exceptions import DataWarning
from gllvm_py.selection.likelihood_ratio import replicate_statistic

NB = "negative.binomial"
QUICK = {"n_init": 1, "n_jobs": 1}


@contextmanager
def timed(what: str) -> Iterator[None]:
    wall = time.perf_counter()
    yield
    print(f"{what}: {time.perf_counter() - wall:.1f} s")


def grid(options: argparse.Namespace) -> None:
    y = pd.read_csv(options.beetle, index_col=0) if options.beetle else datasets.fetch_beetle().Y
    with timed("Three families by five ranks on beetle"):
        choice = select(y, family=["poisson", NB, "ZINB"], num_lv=range(5), n_jobs=options.n_jobs, progress=False)
    print(choice)


def test(options: argparse.Namespace) -> None:
    mite = datasets.load_mite()
    null = gllvm(mite.Y, mite.X, formula="~ WatrCont", family=NB)
    with timed("999 replicates on mite"):
        table = anova(
            null, null.update(formula="~ WatrCont + Topo"), test="bootstrap", n_jobs=options.n_jobs, progress=False
        )
    print(table)


def community(family: str, sites: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """30 species on two axes, which respond to `a` and not to `noise`; and new sites with their true means."""
    rng = np.random.default_rng(seed)
    X, new = (pd.DataFrame(rng.normal(size=(count, 2)), columns=["a", "noise"]) for count in (sites, 10))
    intercepts, slopes = rng.normal(1.0 if family == NB else 0.0, 0.5, 30), rng.normal(0, 0.4, 30)
    loadings = rng.normal(0, 0.5, (2, 30))
    eta = intercepts + np.outer(X["a"], slopes) + rng.normal(size=(sites, 2)) @ loadings
    fixed, variance = intercepts + np.outer(new["a"], slopes), (loadings**2).sum(axis=0)
    if family == NB:
        y, means = rng.poisson(rng.gamma(2, np.exp(eta) / 2)), np.exp(fixed + variance / 2)
    else:
        y, means = rng.random(eta.shape) < stats.norm.cdf(eta), stats.norm.cdf(fixed / np.sqrt(1 + variance))
    names = [f"sp{j}" for j in range(30)]
    return pd.DataFrame(y.astype(int), columns=names), X, new, pd.DataFrame(means, columns=names)


def size(options: argparse.Namespace) -> None:
    """One replicate from each simulated table, pooled: the warp-speed estimate of a bootstrap test's size."""
    for family in options.families:
        observed, drawn = [], []
        for seed in range(options.tables):
            y, X, _, _ = community(family, 40, seed)
            null = gllvm(y, X, formula="~ a", family=family, **QUICK)
            large = null.update(formula="~ a + noise")
            if null.converged and large.converged:
                observed.append(2 * (large.llf - null.llf))
                drawn.append(replicate_statistic(null, large, [seed]))
        rates = [np.mean(observed > limit) for limit in (np.quantile(drawn, 0.95), stats.chi2.isf(0.05, 30))]
        error = np.sqrt(2 * 0.05 * 0.95 / len(drawn))
        print(f"{family}, {len(drawn)} tables: bootstrap {rates[0]:.1%} (SE {error:.1%}), chi-square {rates[1]:.1%}")


def coverage(options: argparse.Namespace) -> None:
    for family in options.families:
        for sites in (40, 100):
            shares = []
            for seed in range(options.tables // 10):
                y, X, new, means = community(family, sites, seed)
                found = gllvm(y, X, formula="~ a", family=family, **QUICK).get_prediction(new)
                means = means[found.lower.columns]
                shares.append(((found.lower <= means) & (means <= found.upper)).mean(axis=None))
            print(f"{family}, {sites} sites, {len(shares)} tables: {np.mean(shares):.1%} (SE {stats.sem(shares):.1%})")


def _held_out(fit: GLLVMResults) -> dict[str, pd.DataFrame]:
    """Five folds of sites. Each half of the species is predicted without, and given, the other half."""
    y, X = fit.y, fit.X
    chances = {"marginal": y * np.nan, "conditional": y * np.nan}
    folds = np.random.default_rng(0).permutation(len(y)) % 5
    for held in (folds == fold for fold in range(5)):
        trained = fit.update(y=y[~held])
        chances["marginal"].update(trained.predict(X[held], type="presence"))
        for half in (y.columns[::2], y.columns[1::2]):
            found = trained.predict(X[held], type="presence", given=y[held].drop(columns=half))
            chances["conditional"].update(found.filter(half))
    return chances


def conditional(options: argparse.Namespace) -> None:
    mite, aravo = datasets.load_mite(), datasets.load_aravo()
    cases = {
        "mite": gllvm(mite.Y, mite.X, formula="~ WatrCont + SubsDens", family=NB, **QUICK),
        "aravo": gllvm(aravo.Y > 0, aravo.X, formula="~ Snow + Slope", family="binomial", **QUICK),
    }
    for name, fit in cases.items():
        present = fit.y > 0
        for kind, chance in _held_out(fit).items():
            brier = ((chance - present) ** 2).mean(axis=None)
            tjur = (chance[present].mean() - chance[~present].mean()).mean()
            print(f"{name}, {kind}: Brier score {brier:.3f}, mean Tjur's R2 {tjur:.3f}")


def million(options: argparse.Namespace) -> None:
    mite = datasets.load_mite()
    fit = gllvm(mite.Y, mite.X, formula="~ WatrCont + Topo", family=NB)
    X = mite.X[["WatrCont", "Topo"]].sample(1_000_000, replace=True, random_state=0, ignore_index=True)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with timed("A million sites by 35 species"):
        result = fit.predict(X).to_numpy()
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    print(f"Peak memory grew by {grown:.0f} MiB; the result takes {result.nbytes / 2**20:.0f} MiB")


PARTS = {part.__name__: part for part in (million, grid, test, size, coverage, conditional)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--n-jobs", type=int)
    parser.add_argument("--tables", type=int, default=600, help="simulated tables for size; a tenth for coverage")
    parser.add_argument("--families", nargs="+", default=[NB, "binomial"], choices=[NB, "binomial"])
    parser.add_argument("--beetle", help="a CSV of the beetle counts, in place of the download")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    for chosen in arguments.parts:
        PARTS[chosen](arguments)
