"""Wall time of the gllvm 2.0 paper's heaviest models, with default starts and standard errors.

python benchmarks/papers.py [FOLDER]

FOLDER holds the R package's data files, which are otherwise downloaded.
"""

import sys
import time
import warnings

from gllvm_py import datasets, gllvm, select

FAMILIES = ["poisson", "ZIP", "negative.binomial", "ZINB"]
FUNGI = "~ (DBH.CM + AVERDP + I(AVERDP^2) + CONNECT10 + TEMPR + PRECIP + log.AREA|1)"


def standardised(table):
    numeric = table.select_dtypes("number")
    return table.assign(**(numeric - numeric.mean()) / numeric.std())


def timed(name: str, work) -> None:
    start = time.perf_counter()
    fits = work()
    sound = all(fit.converged and fit.bse.notna().any() for fit in fits)
    print(f"{name:28} {time.perf_counter() - start:6.1f} s  llf sum {sum(fit.llf for fit in fits):.2f}  sound: {sound}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = sys.argv[1] if len(sys.argv) > 1 else None
    beetle, fungi = datasets.fetch_beetle(folder=folder), datasets.fetch_fungi(folder=folder)
    table = {"y": beetle.Y, "X": standardised(beetle.X.iloc[:, 5:22]), "method": "VA", "progress": False}
    timed("Table 2, in a loop", lambda: [gllvm(**table, family=f, num_lv_c=d) for f in FAMILIES for d in (2, 3, 4)])
    timed("Table 2, by select", lambda: list(select(**table, family=FAMILIES, num_lv_c=[2, 3, 4]).fits))
    model = {"formula": FUNGI, "family": "binomial", "num_lv": 0, "beta0com": True, "progress": False}
    model |= {"row_eff": "~ (1|REGION/RESERVE)", "colMat": fungi.tree, "colMat_rho_struct": "term"}
    timed("Fungi, eight random effects", lambda: [gllvm(fungi.Y, standardised(fungi.X), **model)])
