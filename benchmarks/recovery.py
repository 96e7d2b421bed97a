"""Does a fit recover the model that made its data?

    python benchmarks/recovery.py axes        AIC's choice of axes, residual variance, and coverage of slopes
    python benchmarks/recovery.py prior       the last two, for several scales of the prior on loadings
    python benchmarks/recovery.py families    each family's slopes, residual variance and own parameters
    python benchmarks/recovery.py structures  each covariance structure's parameters
    python benchmarks/recovery.py signal      phylogenetic signal
    python benchmarks/recovery.py corner      the size of the fourth-corner test

Every fit uses the defaults. The data come from tests/support, which shares no code with the package.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from gllvm_py import gllvm
from gllvm_py.exceptions import GllvmWarning

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
import truths
import zoo

GRADIENTS = {"weak": 0.5, "medium": 1.0, "strong": 1.5}  # the SD of the true loadings
PRIOR_SDS = [1.0, 1.25, 1.6, 2.0, 2.5, None]


def axes(seeds):
    rows = []
    for key in ("binomial", "negative.binomial"):
        for gradient, sd in GRADIENTS.items():
            for seed in seeds:
                truth = truths.gradients(key, seed, sd)
                fits = [gllvm(**truth.arguments | {"num_lv": count}) for count in range(5)]
                chosen = np.argmin([fit.aic if fit.converged else np.inf for fit in fits])
                rows.append({"family": key, "gradient": gradient, "AIC right": chosen == 2} | truth.scores(fits[2]))
    return pd.DataFrame(rows).groupby(["family", "gradient"], sort=False).mean()


def prior(seeds):
    rows = []
    for gradient, sd in GRADIENTS.items():
        for seed in seeds:
            truth = truths.gradients("binomial", seed, sd)
            for scale in PRIOR_SDS:
                scores = truth.scores(gllvm(**truth.arguments, penalty=scale))
                rows.append({"gradient": gradient, "prior SD": str(scale)} | scores)
    return pd.DataFrame(rows).groupby(["gradient", "prior SD"], sort=False).mean()


def families(seeds):
    rows = []
    for key in zoo.FAMILIES:
        for seed in seeds:
            truth = truths.gradients(key, seed, 0.6, sites=200, species=20)
            fit = gllvm(**truth.arguments)
            own = {f"{block} ratio": fit.params[block].median() / value for block, value in truth.values.items()}
            rows.append({"family": key} | truth.scores(fit) | own)
    return pd.DataFrame(rows).groupby("family", sort=False).mean()


def recovered(cases, seeds):
    """`cases` maps a name to a function of the seed."""
    rows = []
    for name, make in cases.items():
        for seed in seeds:
            truth = make(seed)
            fit = gllvm(**truth.arguments)
            for block, row in truth.beside(fit).iterrows():
                covered = np.nan if np.isnan(row["lower"]) else float(row["lower"] <= row["truth"] <= row["upper"])
                shown = row[["truth", "estimate"]].to_dict() | {"coverage": covered, "no interval": np.isnan(covered)}
                rows.append({"model": name, "parameter": block, "converged": fit.converged} | shown)
    grouped = pd.DataFrame(rows).groupby(["model", "parameter"], sort=False)
    return grouped.mean().assign(SD=grouped["estimate"].std())


def structures(seeds):
    return recovered(truths.STRUCTURES, seeds)


def signal(seeds):
    return recovered(
        {f"signal {rho}": lambda seed, rho=rho: truths.phylogeny(seed, rho) for rho in (0, 0.5, 0.9)}, seeds
    )


def corner(seeds):
    """Species differ in slope, but not by their traits. Each fit tests four true nulls."""
    rows = []
    for key in ("binomial", "negative.binomial"):
        for species in (30, 60):
            for seed in seeds:
                arguments = truths.fourth_corner(key, seed, 0.0, species=species).arguments
                for slopes, random in (("random", arguments["randomX"]), ("none", None)):
                    tests = gllvm(**arguments | {"randomX": random}).coef("fourth", errors=True)
                    rejected = (tests["pvalue"] < 0.05).mean()
                    rows.append({"family": key, "species": species, "slopes": slopes, "rejected at 5%": rejected})
    return pd.DataFrame(rows).groupby(["family", "species", "slopes"], sort=False).mean()


STUDIES = {"axes": (axes, 20), "prior": (prior, 30), "families": (families, 10), "structures": (structures, 30)}
STUDIES |= {"signal": (signal, 30), "corner": (corner, 150)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--replicates", type=int)
    given = parser.parse_args()
    study, usual = STUDIES[given.study]
    warnings.simplefilter("ignore", GllvmWarning)
    print(f"Means over {given.replicates or usual} data sets")
    print(study(range(given.replicates or usual)).to_string(float_format="{:.3f}".format, na_rep=""))
