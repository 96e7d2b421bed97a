"""Compare exact fits with those recorded from the R package rosalia, on the landscapes of Harris (2016).

python benchmarks/markov_rosalia.py rosalia.json FOLDER
"""

import argparse
import json
import time
from pathlib import Path

import pandas as pd
from markov_paper import KEYS, stored_cases

from gllvm_py.markov import markov_network


def compare(recorded: dict, folder: Path) -> dict[str, float]:
    ((_, y, _, _),) = stored_cases(folder, [tuple(recorded["landscape"][key] for key in KEYS)])
    start = time.perf_counter()
    fit = markov_network(y[recorded["columns"]], n_jobs=1)
    table = fit.summary_frame()
    seconds = time.perf_counter() - start
    labels = [("alpha", species, "(Intercept)") for species in recorded["columns"]]
    ours = table.loc[labels + [("beta", *pair.split("-")) for pair in recorded["pairs"]]]
    return {
        "species": recorded["n_species"],
        "coefficient_gap": (ours["estimate"] - (recorded["alpha"] + recorded["beta"])).abs().max(),
        "error_gap": (ours["std_err"] - (recorded["alpha_se"] + recorded["beta_se"])).abs().max(),
        "llf_gap": abs(fit.llf - recorded["log_likelihood"]),
        "seconds": seconds,
        "rosalia_seconds": recorded["cpu_seconds"]["total"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recorded", type=Path, help="rosalia's fits, as JSON")
    parser.add_argument("landscapes", type=Path, help="a folder as for markov_paper.py")
    options = parser.parse_args()
    rows = [compare(fit, options.landscapes) for fit in json.loads(options.recorded.read_text())["fits"]]
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
