"""Values recorded from R: gllvm 2.0.13 (2.0.5 for ZINB and common cut-offs), and glmmTMB by mixed_models.R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gllvm_py import datasets, gllvm

MITE, DUNE, ARAVO, VARESPEC = (getattr(datasets, f"load_{name}")() for name in ("mite", "dune", "aravo", "varespec"))
NB = {"family": "negative.binomial"}
AXES = {"X": MITE.X, "lv_formula": "~ SubsDens + WatrCont + Topo + Shrub", **NB}
CORNER = {"X": ARAVO.X, "TR": ARAVO.TR, "formula": "~ Snow + Slope + (Snow + Slope):(Height + SLA)"}
TRIALS = {"link": "logit", "Ntrials": 9, "num_lv": 1, "method": "LA"}

# Optima that restarts or a second program confirmed: responses, arguments, llf and df.
CONFIRMED = {
    "poisson": (MITE.Y, {"family": "poisson"}, -4953.866, 104),
    "poisson, LA": (MITE.Y, {"family": "poisson", "method": "LA"}, -4953.506, 104),
    "NB": (MITE.Y, NB, -3761.489, 139),
    "NB, EVA": (MITE.Y, NB | {"method": "EVA"}, -3679.756, 139),
    "NB, LA": (MITE.Y, NB | {"method": "LA"}, -3680.173, 139),
    "NB, no axes": (MITE.Y, NB | {"X": MITE.X[["SubsDens", "WatrCont"]], "num_lv": 0}, -3784.335, 140),
    "NB, one dispersion": (MITE.Y, NB | {"disp_formula": "~ 1"}, -3833.294, 105),
    "NB, fixed rows": (MITE.Y, NB | {"row_eff": "fixed"}, -3628.174, 208),
    "NB, constrained": (MITE.Y, AXES | {"num_RR": 2}, -3703.801, 146),
    "NB1, LA": (MITE.Y, {"family": "negative.binomial1", "num_lv": 1, "method": "LA"}, -3725.748, 105),
    "gaussian": (np.log1p(MITE.Y), {"family": "gaussian", "X": MITE.X[["WatrCont"]]}, -1919.545, 174),
    "exponential": (MITE.Y + 1, {"family": "exponential"}, -4862.488, 104),
    "probit": (MITE.Y > 0, {"family": "binomial"}, -1041.985, 104),
    "logit": (MITE.Y > 0, {"family": "binomial", "link": "logit"}, -999.629, 104),
    "cloglog, LA": (MITE.Y > 0, {"family": "binomial", "link": "cloglog", "num_lv": 1, "method": "LA"}, -1015.18, 70),
    "trials": (DUNE.Y, TRIALS | {"family": "binomial"}, -769.911, 60),
    "beta.binomial": (DUNE.Y, TRIALS | {"family": "beta.binomial", "disp_formula": "~ 1"}, -641.125, 61),
    "ordinal": (ARAVO.Y, {"family": "ordinal", "zeta_struc": "common"}, -3040.051, 249),
    "fourth corner": (ARAVO.Y > 0, CORNER | {"family": "binomial"}, -1932.574, 251),
}
# The best that R found, which a better search or a freer model may pass.
TO_REACH = {
    "ZIP": (MITE.Y, {"family": "ZIP"}, -4444.585, 139),
    "ZINB": (MITE.Y, {"family": "ZINB"}, -3756.139, 174),
    "tweedie": (VARESPEC.Y, {"family": "tweedie", "Power": 1.5}, -822.457, 175),
    "concurrent": (MITE.Y, AXES | {"num_lv_c": 2}, -3665.665, 149),
    "hybrid": (MITE.Y, AXES | {"num_RR": 2, "num_lv": 1}, -3655.35, 181),
}


@pytest.mark.parametrize("case", CONFIRMED | TO_REACH)
def test_optima_of_r_gllvm(case):
    y, arguments, llf, df = (CONFIRMED | TO_REACH)[case]
    fit = gllvm(y, **{"method": "VA"} | arguments)
    assert (fit.converged, fit.df) == (True, df)
    assert llf - 0.02 < fit.llf < llf + (0.05 if case in CONFIRMED else 60)


SITES = MITE.X.assign(core=MITE.Y.index, water=MITE.X["WatrCont"] / 100, band=(MITE.coords["y"] // 0.5).astype(int))
MIXED = {
    "nested": {"row_eff": "~ water + (1|band/core)"},
    "nested, binary": {"row_eff": "~ water + (1|band/core)", "family": "binomial", "y": MITE.Y.iloc[:, :12] > 0},
    "random slope": {"row_eff": "~ water + (water|band)"},
    "AR1": {"row_eff": "~ water + corAR1(1|band)"},
    "AR1, overdispersed": {"row_eff": "~ water + corAR1(1|band)", "disp_formula": "~ 1", **NB},
    "exponential": {"row_eff": "~ water + corExp(1|core)", "dist": MITE.coords},
    "species slopes": {"formula": "~ (0 + water|1)"},
}


@pytest.mark.parametrize("model", MIXED)
def test_laplace_without_axes_is_glmmtmb(model):
    recorded = pd.read_csv(Path(__file__).with_name("mixed_models.csv"), comment="#", index_col=[0, 1])["value"][model]
    shared = {"y": MITE.Y.iloc[:, :12], "X": SITES, "family": "poisson", "formula": "~ 1", "num_lv": 0, "method": "LA"}
    fit = gllvm(**shared | MIXED[model])
    slope = fit.summary_frame().xs("water", level="term").iloc[0]
    assert (fit.llf, fit.df) == (pytest.approx(recorded["llf"], abs=2e-3), recorded["df"])
    assert slope["estimate"] == pytest.approx(recorded["slope"], abs=2e-3)
    assert slope["std_err"] == pytest.approx(recorded["error"], rel=0.02)
    variances = recorded.iloc[4:]
    for block, values in variances.groupby(variances.index.str.rstrip("12")):
        np.testing.assert_allclose(fit.params[block], values, atol=5e-3, rtol=5e-3)
