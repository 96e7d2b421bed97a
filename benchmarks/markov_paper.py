"""Reproduce Figures 3 and 4 of Harris (2016): how well each method recovers interactions, and its false positives.

    python benchmarks/markov_paper.py --landscapes FOLDER   # stored landscapes, scored against the paper
    python benchmarks/markov_paper.py --replicates 50       # new ones from the simulators
    python benchmarks/markov_paper.py --kinds env --sizes 1600 --methods network network_covariates

FOLDER holds landscapes.csv.gz (columns type, n_sites, replicate, site and one per species) and truth.csv.gz (type,
n_sites, replicate, sp1, sp2, beta).
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from gllvm_py import markov_network, pairwise_associations, simulate_landscape
from gllvm_py.associations import METHODS
from gllvm_py.exceptions import DataWarning
from gllvm_py.markov.landscapes import KINDS
from gllvm_py.plotting.style import MUTED, PALETTE
from gllvm_py.reporting.wald import critical_value

KEYS = ["type", "n_sites", "replicate"]
SIZES = (25, 200, 1600)
ALL_METHODS = ("network", *METHODS, "network_covariates")
KERNEL_SD = 0.25 * 0.3706506  # R's ksmooth with bandwidth 0.25
# Figure 3, by type and then size. The paper's latent models are BayesComm's, of full rank, so ours differ from them.
PAPER_R2 = {
    "network": [0.310, 0.534, 0.732, 0.253, 0.453, 0.649, 0.258, 0.392, 0.504],
    "glm": [0.233, 0.470, 0.711, 0.184, 0.396, 0.634, 0.139, 0.286, 0.423],
    "partial_correlation": [0.221, 0.436, 0.551, 0.171, 0.341, 0.453, 0.120, 0.216, 0.265],
    "correlation": [0.190, 0.350, 0.333, 0.150, 0.190, 0.209, 0.111, 0.131, 0.110],
    "null_model": [0.136, 0.248, 0.298, 0.060, 0.133, 0.183, 0.051, 0.086, 0.087],
    "latent_partial_correlation": [0.240, 0.409, 0.534, 0.157, 0.285, 0.463, 0.130, 0.178, 0.190],
    "latent_correlation": [0.149, 0.235, 0.234, 0.070, 0.115, 0.145, 0.059, 0.074, 0.046],
}
PAPER_TYPE_I = {"network": {"no_env": 0.024, "env": 0.138}, "null_model": {"no_env": 0.298, "env": 0.510}}

Case = tuple[tuple[str, int, int], pd.DataFrame, pd.DataFrame | None, pd.DataFrame]


def stored_cases(folder: Path, wanted: list[tuple[str, int, int]]) -> Iterator[Case]:
    landscapes, truths = (pd.read_csv(folder / f"{name}.csv.gz").groupby(KEYS) for name in ("landscapes", "truth"))
    for key in wanted:
        upper = truths.get_group(key).pivot(index="sp1", columns="sp2", values="beta")
        yield key, landscapes.get_group(key).drop(columns=[*KEYS, "site"]), None, upper.add(upper.T, fill_value=0)


def simulated_cases(wanted: list[tuple[str, int, int]]) -> Iterator[Case]:
    for kind, size, replicate in wanted:
        landscape = simulate_landscape(kind, size, seed=np.random.default_rng([KINDS.index(kind), size, replicate]))
        yield (kind, size, replicate), landscape.Y, landscape.X, landscape.beta


def estimate_pairs(case: Case, methods: list[str], fit_method: str) -> pd.DataFrame:
    """A row for each method and pair: the truth, the estimate and, where there is a test, its z."""
    key, y, X, truth = case
    warnings.simplefilter("ignore", DataWarning)
    y = y.loc[:, y.nunique() > 1]
    upper = np.triu_indices(y.shape[1], 1)
    found = {}
    for name, table in pairwise_associations(y, [method for method in methods if method in METHODS]).items():
        values = np.nan_to_num(table.to_numpy()[upper])
        found[name] = (-values, -values) if name == "null_model" else (values, np.nan)
    for name, covariates in {"network": None, **({} if X is None else {"network_covariates": X})}.items():
        if name in methods:
            pairs = (
                markov_network(y, covariates, method=fit_method, n_jobs=1, progress=False).summary_frame().loc["beta"]
            )
            found[name] = pairs["estimate"].to_numpy(), pairs["z"].to_numpy()
    shared = dict(zip(KEYS, key, strict=True)) | {"truth": truth.loc[y.columns, y.columns].to_numpy()[upper]}
    rows = [pd.DataFrame(shared | {"method": name, "estimate": value, "z": z}) for name, (value, z) in found.items()]
    return pd.concat(rows) if rows else pd.DataFrame()


def r_squared(pairs: pd.DataFrame) -> pd.DataFrame:
    """Methods by (type, size). The sizes share one slope through the origin."""
    scores = {}
    for (method, kind), rows in pairs.groupby(["method", "type"], sort=False):
        slope = rows["estimate"] @ rows["truth"] / (rows["estimate"] @ rows["estimate"])
        for size, part in rows.groupby("n_sites"):
            error = part["truth"] - slope * part["estimate"]
            scores[method, kind, size] = 1 - error @ error / (part["truth"] @ part["truth"])
    return pd.Series(scores).unstack([1, 2])


def rejection_rate(rows: pd.DataFrame, at: float = 0.0) -> float:
    """The kernel-weighted share of significant pairs among those whose true beta is near `at`."""
    distance = (rows["truth"] - at) / KERNEL_SD
    weights = np.exp(-(distance**2) / 2) * (distance.abs() <= 4)
    return (weights * (rows["z"].abs() > critical_value(0.05))).sum() / weights.sum() if weights.any() else np.nan


def type_one_error(tested: pd.DataFrame) -> pd.DataFrame:
    table = tested.groupby(["method", "type", "n_sites"]).apply(rejection_rate).unstack()
    table["pooled"] = tested.groupby(["method", "type"]).apply(rejection_rate)
    table["paper"] = [PAPER_TYPE_I.get(method, {}).get(kind, np.nan) for method, kind in table.index]
    return table


def draw_figures(pairs: pd.DataFrame, tested: pd.DataFrame, folder: Path) -> None:
    import matplotlib.pyplot as plt

    folder.mkdir(parents=True, exist_ok=True)
    colours, scores = dict(zip(ALL_METHODS, [*PALETTE[:6], MUTED, PALETTE[7]], strict=True)), r_squared(pairs)
    kinds = scores.columns.unique(0)
    figure, panels = plt.subplots(1, len(kinds), figsize=(11, 3.8), sharey=True, squeeze=False, layout="constrained")
    lines = {}
    for ax, kind in zip(panels[0], kinds, strict=True):
        for method, row in scores[kind].dropna(how="all").iterrows():
            (lines[method],) = ax.semilogx(row.index, row, "o-", color=colours[method])
        ax.set(title=kind, xlabel="Sites", xticks=SIZES, xticklabels=SIZES, ylim=(0, 1))
    panels[0, 0].set_ylabel("$R^2$ with the true interactions")
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    figure.savefig(folder / "figure3.png", dpi=150)

    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.8), layout="constrained")
    by_method = {method: rows.reset_index() for method, rows in pairs.groupby("method")}
    for ax, first, second in ((left, "glm", "network"), (middle, "correlation", "null_model")):
        if {first, second} <= by_method.keys():
            scaled = first == "correlation"
            x = by_method[first]["estimate"] * (by_method[first]["n_sites"] ** 0.5 if scaled else 1)
            y = by_method[second]["estimate"]
            ax.scatter(x, y, s=2, alpha=0.15, linewidths=0, color=colours[second])
            labels = ("Correlation times root of sites", "Null model, -Z") if scaled else ("GLM", "Markov network")
            ax.set(xlabel=labels[0], ylabel=labels[1], title=f"$R^2$ = {x.corr(y) ** 2:.2f}")
    truths = np.linspace(-2, 2, 81)
    for (method, kind), rows in tested.groupby(["method", "type"]):
        rates = [rejection_rate(rows, at) for at in truths]
        right.plot(truths, rates, "--" if kind == "env" else "-", color=colours[method], label=f"{method}, {kind}")
    right.axhline(0.05, color=MUTED, linewidth=0.8)
    right.set(xlabel="True interaction", ylabel="Share significant at 5%", ylim=(0, 1))
    right.legend(frameon=False, fontsize=8, loc="upper center")
    figure.savefig(folder / "figure4.png", dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--landscapes", type=Path, help="folder of stored landscapes; without it, they are simulated")
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--replicates", type=int, default=50)
    parser.add_argument("--methods", nargs="+", default=ALL_METHODS, choices=ALL_METHODS)
    parser.add_argument("--likelihood", default="exact", choices=["exact", "pseudo"])
    parser.add_argument("--figures", type=Path, help="folder for figure3.png and figure4.png")
    parser.add_argument("--n-jobs", type=int, default=1)
    options = parser.parse_args()

    wanted = list(product(options.kinds, options.sizes, range(1, options.replicates + 1)))
    cases = stored_cases(options.landscapes, wanted) if options.landscapes else simulated_cases(wanted)
    tasks = (delayed(estimate_pairs)(case, options.methods, options.likelihood) for case in cases)
    pairs = pd.concat(Parallel(options.n_jobs)(tasks), ignore_index=True)
    tested = pairs[pairs["z"].notna() & (pairs["type"] != "abund")]

    scores = r_squared(pairs)
    paper = pd.DataFrame.from_dict(PAPER_R2, "index", columns=pd.MultiIndex.from_product([KINDS, SIZES]))
    scores["gap to paper", "largest"] = (scores - paper).abs().max(axis=1)
    print("R-squared", scores.round(4).to_string(), sep="\n")
    if len(tested):
        print("\nType I error", type_one_error(tested).round(4).to_string(), sep="\n")
    if options.figures:
        draw_figures(pairs, tested, options.figures)


if __name__ == "__main__":
    main()
