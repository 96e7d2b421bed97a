"""gllvm_py beside R's gllvm and glmmTMB on shipped data: one start, one thread, standard errors on both sides.

    python benchmarks/peers.py [--rscript PATH] [--record]

A peer that is installed is run; for one that is not, the times in peers.json stand in, and the table says so.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from gllvm_py import datasets, gllvm

HERE = Path(__file__).parent
NB = "negative.binomial"


def standardised(table: pd.DataFrame) -> pd.DataFrame:
    numeric = table.select_dtypes("number")
    return (numeric - numeric.mean()) / numeric.std()


def cases() -> dict[str, tuple[str, pd.DataFrame, pd.DataFrame, dict, str]]:
    """For each: the peer, y, X, our keywords, and the peer's call."""
    mite, aravo, bci, varespec = (
        datasets.load_mite(),
        datasets.load_aravo(),
        datasets.load_bci(),
        datasets.load_varespec(),
    )
    found = {}

    def add(name: str, y: pd.DataFrame, X: pd.DataFrame | None = None, **ours: object) -> None:
        spelt = {"formula": ours["formula"]} if "formula" in ours else {}
        theirs = ", ".join(
            f"{key.replace('_', '.')} = {spelt.get(key) or json.dumps(value)}" for key, value in ours.items()
        )
        call = f"gllvm(y, {'X, ' * (X is not None)}{theirs})"
        found[name] = "gllvm", y, X, ours, call

    add("mite, Poisson", mite.Y, family="poisson", num_lv=2, method="VA")
    add("mite, NB", mite.Y, family=NB, num_lv=2, method="VA")
    add("mite, NB, LA", mite.Y, family=NB, num_lv=2, method="LA")
    add("mite, NB, covariates", mite.Y, standardised(mite.X), formula="~ SubsDens + WatrCont", family=NB, method="VA")
    add("mite, NB, concurrent", mite.Y, standardised(mite.X), family=NB, num_lv_c=2, method="VA")
    add("mite, NB, random rows", mite.Y, family=NB, row_eff="random", method="VA")
    add("aravo, probit", (aravo.Y > 0).astype(int), family="binomial", link="probit", num_lv=2, method="VA")
    add("varespec, Tweedie", varespec.Y, family="tweedie", Power=1.5, num_lv=2, method="VA")
    add("BCI, NB", bci.Y, family=NB, num_lv=2, method="VA")
    for name, ours, theirs in (("Poisson", "poisson", "poisson"), ("NB", NB, "nbinom2")):
        call = f"glmmTMB(count ~ 0 + species + rr(0 + species | site, d = 2), long, family = {theirs}"
        call += ", dispformula = ~ 0 + species)" if ours == NB else ")"
        found[f"mite, {name}, LA, rr()"] = "glmmTMB", mite.Y, None, {"family": ours, "num_lv": 2, "method": "LA"}, call
    return found


def run_ours(y: pd.DataFrame, X: pd.DataFrame | None, keywords: dict) -> tuple[float, float]:
    seconds = []
    for _ in range(3):
        start = time.process_time()
        fit = gllvm(y, X, **keywords, n_init=1, n_jobs=1)
        if not (fit.converged and fit.bse.notna().any()):
            raise RuntimeError("no converged fit with standard errors")
        seconds.append(time.process_time() - start)
    return min(seconds), fit.llf


def run_peer(rscript: str, peer: str, y: pd.DataFrame, X: pd.DataFrame | None, call: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        y.to_csv(Path(folder, "y.csv"))
        (y.iloc[:, :1] if X is None else X).to_csv(Path(folder, "X.csv"))
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = [rscript, str(HERE / "peers.R"), folder, peer, call]
        printed = subprocess.run(command, env=one_thread, capture_output=True, text=True, check=True).stdout
    return [float(number) for number in printed.split()[-2:]]


def is_installed(rscript: str, peer: str) -> bool:
    if shutil.which(rscript) is None:
        return False
    return subprocess.run([rscript, "-e", f"library({peer})"], capture_output=True).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--record", action="store_true", help="write the peers' results to peers.json")
    options, rows = parser.parse_args(), {}
    recorded = json.loads((HERE / "peers.json").read_text())
    live = {peer: is_installed(options.rscript, peer) for peer in ("gllvm", "glmmTMB")}
    warnings.simplefilter("ignore")
    for name, (peer, y, X, keywords, call) in cases().items():
        if live[peer]:
            recorded[name] = run_peer(options.rscript, peer, y, X, call)
        (theirs, their_llf), (ours, llf) = recorded[name], run_ours(y, X, keywords)
        source = "run now" if live[peer] else "recorded"
        rows[name] = [peer, source, theirs, ours, theirs / ours, llf - their_llf]
    table = pd.DataFrame.from_dict(
        rows, "index", columns=["peer", "peer's time", "peer s", "ours s", "ratio", "llf gain"]
    )
    print(table.round(3).to_string())
    print("\nGeometric mean\n" + np.exp(np.log(table["ratio"]).groupby(table["peer"]).mean()).round().to_string())
    if options.record:
        (HERE / "peers.json").write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    main()
