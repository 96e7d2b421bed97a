"""Small simulated data sets for every family and every kind of term. Responses are drawn here, not by the package."""

import numpy as np
import pandas as pd
from scipy import special

INVERSE = {"probit": special.ndtr, "logit": special.expit, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}
TRIALS = 8
CUTOFFS = np.array([0.0, 0.8, 1.7])

FAMILIES = {
    "poisson": {},
    "negative.binomial": {},
    "negative.binomial1": {},
    "ZIP": {},
    "ZINB": {},
    "binomial": {},
    "binomial/logit": {"link": "logit", "Ntrials": TRIALS},
    "binomial/cloglog": {"link": "cloglog", "Ntrials": TRIALS},
    "ZIB": {"link": "logit", "Ntrials": TRIALS},
    "ZNIB": {"Ntrials": TRIALS},
    "beta.binomial": {"link": "logit", "Ntrials": TRIALS},
    "ordinal": {},
    "ordinal/logit": {"link": "logit", "zeta_struc": "common"},
    "gaussian": {},
    "gamma": {},
    "exponential": {},
    "tweedie": {},
    "beta": {"link": "logit"},
    "betaH": {},
    "orderedBeta": {},
    "orderedBeta/logit": {"link": "logit"},
}
# The parameters that `draw` uses, as the fit reports them.
TRUTH = {
    "negative.binomial": {"phi": 0.6},
    "negative.binomial1": {"phi": 1.5},
    "ZIP": {"phi": 0.25},
    "ZINB": {"phi": 0.25, "ZINB_phi": 0.4},
    "ZIB": {"phi": 0.25},
    "ZNIB": {"phi": 0.25 / 0.6, "ZINB_phi": 0.15 / 0.6},
    "beta.binomial": {"phi": 5.0},
    "gaussian": {"phi": 0.7},
    "gamma": {"phi": 3.0},
    "tweedie": {"phi": 1.2, "Power": 1.4},
    "beta": {"phi": 8.0},
    "betaH": {"phi": 8.0},
    "orderedBeta": {"phi": 8.0},
}


def draw(key, eta, rng):
    name, options = key.split("/")[0], FAMILIES[key]
    mu, p, trials = np.exp(eta), INVERSE[options.get("link", "probit")](eta), options.get("Ntrials", 1)
    lot = rng.random(eta.shape)
    noisy = eta + (rng.logistic if options.get("link") == "logit" else rng.normal)(size=eta.shape)

    def beta(precision):
        return np.clip(rng.beta(precision * p + 1e-9, precision * (1 - p) + 1e-9), 1e-30, 1 - 1e-12)

    return {
        "poisson": lambda: rng.poisson(mu),
        "negative.binomial": lambda: rng.poisson(rng.gamma(1 / 0.6, 0.6 * mu)),
        "negative.binomial1": lambda: rng.poisson(rng.gamma(mu / 1.5, 1.5)),
        "ZIP": lambda: rng.poisson(mu) * (lot > 0.25),
        "ZINB": lambda: rng.poisson(rng.gamma(1 / 0.4, 0.4 * mu)) * (lot > 0.25),
        "binomial": lambda: rng.binomial(trials, p),
        "ZIB": lambda: rng.binomial(trials, p) * (lot > 0.25),
        "ZNIB": lambda: np.where(lot > 0.85, trials, rng.binomial(trials, p) * (lot > 0.25)),
        "beta.binomial": lambda: rng.binomial(trials, beta(5)),
        "ordinal": lambda: np.searchsorted(CUTOFFS, noisy),
        "gaussian": lambda: rng.normal(eta, 0.7),
        "gamma": lambda: rng.gamma(3, mu / 3),
        "exponential": lambda: rng.exponential(mu),
        "tweedie": lambda: rng.gamma(rng.poisson(mu**0.6 / (1.2 * 0.6)) * 1.5, 1.2 * 0.4 * mu**0.4),
        "beta": lambda: beta(8),
        "betaH": lambda: beta(8) * (noisy > 0),
        "orderedBeta": lambda: np.where(noisy < -0.8, 0, np.where(noisy > 2, 1, beta(8))),
    }[name]()


def family_arguments(key):
    return {"family": key.split("/")[0], **FAMILIES[key]}


def labelled(values):
    sites, species = values.shape
    return pd.DataFrame(
        values, [f"s{i}" for i in range(sites)], [f"sp{chr(97 + j % 26)}{j // 26}" for j in range(species)]
    )


def community(key="poisson", sites=48, species=8, seed=0):
    """Responses with some of every kind of structure, and the tables that the terms of `TERMS` need."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(sites, 3)), [f"s{i}" for i in range(sites)], ["a", "b", "c"])
    X["kind"] = np.resize(["u", "v", "w"], sites)
    X["block"] = np.repeat([f"b{k}" for k in range(4)], sites // 4)
    X["plot"] = np.repeat([f"p{k}" for k in range(sites // 4)], 4)
    X["year"] = np.resize([2001, 2002, 2003, 2005, 2006, 2007, 2008, 2010], sites)
    plots, years = pd.factorize(X["plot"])[0], pd.factorize(X["year"])[0]
    scores = 0.6 * X[["a", "b"]].to_numpy() + 0.6 * rng.normal(size=(sites, 2)) + 0.5 * rng.normal(size=(8, 2))[years]
    eta = 0.3 + scores @ rng.normal(0, 0.5, (2, species)) + X[["c"]].to_numpy() * rng.normal(0.1, 0.3, species)
    eta += 0.3 * rng.normal(size=sites // 4)[plots, None]
    y = labelled(draw(key, eta, rng))
    TR = pd.DataFrame({"size": rng.normal(size=species), "guild": np.resize(["x", "y"], species)}, y.columns)
    coords = pd.DataFrame(rng.random((sites // 4, 2)), X["plot"].unique(), ["east", "north"])
    return y, X, TR, coords


def balanced_tree(names):
    if len(names) == 1:
        return names[0]
    half = len(names) // 2
    return f"({balanced_tree(names[:half])},{balanced_tree(names[half:])})"


TERMS = {
    "glm": {"formula": "~ a + kind", "num_lv": 0},
    "latent": {"formula": "~ c", "num_lv": 2},
    "offset": {"formula": "~ c", "num_lv": 1, "offset": True},
    "missing": {"formula": "~ c", "num_lv": 1, "blanks": "missing"},
    "common intercept": {"formula": "~ c", "num_lv": 1, "beta0com": True, "disp_formula": "~ 1"},
    "slope penalty": {"formula": "~ c", "num_lv": 1, "penalty": {"loadings": 1.0, "slopes": 0.5}},
    "constrained": {"lv_formula": "~ a + b + kind", "num_RR": 2},
    "concurrent": {"formula": "~ c", "lv_formula": "~ a + b + kind", "num_lv_c": 2},
    "hybrid": {"lv_formula": "~ a + b + c", "num_lv_c": 1, "num_RR": 1, "num_lv": 1},
    "random B": {"lv_formula": "~ a + b + c", "num_RR": 2, "randomB": "LV"},
    "random B, concurrent": {"lv_formula": "~ (0 + a + b|1) + c", "num_lv_c": 1, "randomB": "P"},
    "quadratic": {"formula": "~ 1", "num_lv": 1, "quadratic": True},
    "quadratic, concurrent": {"lv_formula": "~ a + b", "num_lv_c": 2, "quadratic": "LV", "row_eff": "~ (1|plot)"},
    "quadratic, constrained": {"lv_formula": "~ a + b", "num_RR": 1, "quadratic": True},
    "fixed rows": {"formula": "~ c", "num_lv": 1, "row_eff": "fixed"},
    "nested rows": {"formula": "~ c", "num_lv": 1, "row_eff": "~ a + (1|block/plot)"},
    "row slopes": {"formula": "~ 1", "num_lv": 0, "row_eff": "~ (1 + a|plot) + corAR1(1|year)"},
    "spatial rows": {"formula": "~ 1", "num_lv": 0, "row_eff": "~ corMatern(1|plot)", "dist": True},
    "temporal axes": {"formula": "~ c", "num_lv": 2, "lvCor": "~ corAR1(1|year)"},
    "grouped concurrent axis": {"lv_formula": "~ a + b", "num_lv_c": 1, "lvCor": "~ (1|year)"},
    "random slopes": {"formula": "~ (0 + a + c|1)", "num_lv": 0},
    "traits": {"formula": "~ a + c + (a + c):size + c:guild", "randomX": "~ c", "num_lv": 1, "TR": True},
    "phylogeny": {"formula": "~ (a + c|1)", "beta0com": True, "num_lv": 0, "colMat": True, "colMat_rho_struct": "term"},
}


def arguments(key, term, seed=0, **sizes):
    """Keywords of `gllvm` for one family and one kind of term."""
    y, X, TR, coords = community(key, seed=seed, **sizes)
    stand_ins = {"TR": TR, "dist": coords, "offset": 0.2 * X["b"], "colMat": balanced_tree(list(y.columns)) + ";"}
    if term == "missing":
        y = y.mask(np.add(*np.indices(y.shape)) % 7 == 0)
    chosen = {name: stand_ins.get(name, value) for name, value in TERMS[term].items()}
    return {"y": y, "X": X, **family_arguments(key), **chosen}
