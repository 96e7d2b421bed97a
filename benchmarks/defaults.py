"""Our defaults (QVA, several starts, standard errors) against R gllvm's recorded times for one start.

    python benchmarks/defaults.py FOLDER

FOLDER holds the reference cases (cases.json) and their loader (check.py), with the tables in ../data.
"""

import importlib
import json
import sys
import time
import warnings
from pathlib import Path

folder = Path(sys.argv[1]).resolve()
sys.path.insert(0, str(folder))
check = importlib.import_module("check")  # before NumPy, which it holds to one thread


def main() -> None:
    from statistics import geometric_mean

    from gllvm_py import gllvm

    warnings.simplefilter("ignore")
    reference = json.loads((folder / "cases.json").read_text())
    scale, ratios = check.calibration_seconds() / reference["calibration_seconds"], {}
    for case in reference["cases"]:
        if not case["r"].get("seconds") or case.get("may_fail"):
            continue
        arguments = check.load_arguments(case, folder.parent / "data") | {"method": "QVA"}
        start = time.process_time()
        fit = gllvm(**arguments, n_jobs=1, progress=False)
        sound = fit.converged and fit.bse.notna().any()
        ours, theirs = time.process_time() - start, case["r"]["seconds"] * scale
        ratios[case["name"]] = theirs / ours, case["r"]["seconds"] >= 1
        note = "" if sound else "FAILED"
        print(f"{case['name']:28} {len(fit.starts):2} starts {ours:7.2f} s {theirs / ours:7.1f}x {note}", flush=True)
    mean = geometric_mean(ratio for ratio, is_long in ratios.values() if is_long)
    slow = [f"{name} {ratio:.1f}x" for name, (ratio, _) in ratios.items() if ratio < 3]
    print(f"geometric mean {mean:.0f}x over cases that take R a second or more; under 3x: {', '.join(slow) or 'none'}")


if __name__ == "__main__":
    main()
