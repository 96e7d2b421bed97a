"""Bad input to `gllvm` is refused at once, in words that name the cause and the mend."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import zoo

from gllvm_py import gllvm
from gllvm_py._warnings import warn, withholding_warnings
from gllvm_py.exceptions import DataWarning, InputError

Y, X, TR, COORDS = zoo.community()
COVER, TREE = zoo.community("beta")[0], zoo.balanced_tree(list(Y.columns)) + ";"
RELATED = pd.DataFrame(0.5 + 0.5 * np.eye(8), Y.columns, Y.columns)
SLOPES, AXES = {"formula": "~ (0 + a|1)"}, {"formula": "~ 1", "lv_formula": "~ a + b", "num_RR": 1}
SPATIAL = {"row_eff": "~ corExp(1|plot)"}
CELL = ["'spc0'", "'s4'"]


def changed(table, value, row="s4", column="spc0"):
    table = table.astype({column: object if isinstance(value, str) else float} if value is not None else {})
    table.loc[row, column] = value
    return table


# What differs from a sound call, and what the message must hold.
REFUSED = {
    "negative count": ({"y": changed(Y, -1)}, [*CELL, "-1", "negative"]),
    "fractional count": ({"y": changed(Y, 2.5)}, [*CELL, "2.5", "tweedie"]),
    "text cell": ({"y": changed(Y, "many")}, [*CELL, "many"]),
    "infinite cell": ({"y": changed(Y, np.inf)}, CELL),
    "counts as binary": ({"y": changed(Y > 0, 3), "family": "binomial"}, [*CELL, "Ntrials"]),
    "more than the trials": ({"y": changed(Y > 0, 9), "family": "ZIB", "Ntrials": 4}, [*CELL, "than trials"]),
    "single trials": ({"y": Y > 0, "family": "beta.binomial"}, ["single trial", "Ntrials"]),
    "zero under gamma": ({"y": changed(Y + 1, 0), "family": "gamma"}, [*CELL, "tweedie"]),
    "zero under beta": ({"y": changed(COVER, 0), "family": "beta"}, [*CELL, "orderedBeta"]),
    "one under betaH": ({"y": changed(COVER, 1), "family": "betaH"}, [*CELL, "orderedBeta"]),
    "percent cover": ({"y": changed(COVER, 35), "family": "orderedBeta"}, [*CELL, "35", "by 100"]),
    "presence as cover": ({"y": Y > 0, "family": "orderedBeta"}, ["only zeros and ones", "'binomial'"]),
    "no trials": ({"y": Y > 0, "family": "binomial", "Ntrials": 0}, ["more successes than trials"]),
    "list of links": ({"link": ["log"]}, ["link", "one name"]),
    "array of penalties": ({"penalty": np.ones(8)}, ["penalty"]),
    "empty model": ({"formula": "~ 0"}, ["neither an intercept"]),
    "dispersion by unnamed traits": ({"TR": np.eye(8), "disp_formula": "~ size"}, ["disp_formula", "TR"]),
    "fractional class": ({"y": changed(Y, 0.5), "family": "ordinal"}, [*CELL, "classes"]),
    "too many classes": ({"y": Y + np.arange(48)[:, None], "family": "ordinal"}, ["30", "count family"]),
    "categories as counts": ({"y": Y.astype(pd.CategoricalDtype(range(99), ordered=True))}, ["ordinal"]),
    "nothing seen": ({"y": 0 * Y}, ["nothing to fit"]),
    "no responses": ({"y": None}, ["y", "data"]),
    "long names without data": ({"site": "plot"}, ["long table"]),
    "missing covariate": ({"X": changed(X, np.nan, column="a")}, ["'a'", "'s4'", "missing=", "drop"]),
    "no complete site": ({"X": X.assign(a=np.nan), "missing": "drop"}, ["leaves none"]),
    "site absent from X": ({"X": X.drop("s4")}, ["X", "'s4'"]),
    "no X": ({"X": None}, ["formula", "X"]),
    "misspelt column": ({"formula": "~ yaer"}, ["yaer", "'year'"]),
    "collinear covariates": ({"X": X.assign(d=2 * X["a"]), "formula": "~ a + d"}, ["d", "a", "ollinear"]),
    "formula as a list": ({"formula": ["a", "b"]}, ["formula", "string"]),
    "too many covariates": ({"y": Y[:4], "formula": "~ a + b + c", "num_lv": 0}, ["only 4 sites"]),
    "misspelt family": ({"family": "poison"}, ["'poisson'"]),
    "another package's family": ({"family": "nbinom2"}, ["'negative.binomial'"]),
    "unknown family": ({"family": "cauchy"}, ["tweedie"]),
    "too few families": ({"family": ["poisson"] * 3}, ["family", "8"]),
    "family of an unknown species": ({"family": {"spa0": "poisson"}}, ["family", "'spb0'"]),
    "misspelt keyword": ({"numlv": 1}, ["'num_lv'"]),
    "R's keyword": ({"n.init": 3}, ["'n_init'"]),
    "needless keyword": ({"sd.errors": False}, ["not needed", "first used"]),
    "misspelt method": ({"method": "qva"}, ["method", "Did you mean 'QVA'"]),
    "no closed form": ({"y": COVER, "family": "beta", "method": "VA"}, ["'QVA', 'EVA', 'LA'"]),
    "wrong link": ({"link": "logit"}, ["'log'", "'logit'"]),
    "misspelt link": ({"y": Y > 0, "family": "binomial", "link": "probt"}, ["Did you mean 'probit'"]),
    "trials of counts": ({"Ntrials": 5}, ["Ntrials", "binomial"]),
    "fractional trials": ({"y": Y > 0, "family": "binomial", "Ntrials": 2.5}, ["Ntrials", "2.5"]),
    "power of counts": ({"Power": 1.5}, ["tweedie"]),
    "power out of range": ({"family": "tweedie", "Power": 2}, ["Power", "1.999"]),
    "cut-offs reversed": ({"zetacutoff": (2, 1)}, ["zetacutoff"]),
    "cut-offs as text": ({"zetacutoff": ("a", "b")}, ["zetacutoff"]),
    "negative penalty": ({"penalty": -1}, ["penalty"]),
    "misspelt penalty": ({"penalty": {"slope": 1}}, ["'slopes'"]),
    "fractional axes": ({"num_lv": 1.5}, ["num_lv", "whole"]),
    "no starts": ({"n_init": 0}, ["n_init"]),
    "no threads": ({"n_jobs": 0}, ["n_jobs"]),
    "no tolerance": ({"tol": 0}, ["tol"]),
    "short offset": ({"offset": np.zeros(5)}, ["offset", "48"]),
    "infinite offset": ({"offset": changed(0.0 * Y, -np.inf)}, ["offset", "'s4'"]),
    "dispersion by an unknown trait": ({"disp_formula": "~ diet"}, ["disp_formula", "TR"]),
    "start from something else": ({"start_fit": Y}, ["start_fit", "DataFrame"]),
    "too many axes": ({"num_lv": 8}, ["the most is 7"]),
    "more axes than groups": ({"num_lv": 4, "lvCor": "~ (1|block)"}, ["4 groups"]),
    "more axes than covariates": (AXES | {"num_RR": 3}, ["as many covariates"]),
    "axes without covariates": ({"X": None, "formula": None, "num_RR": 1}, ["need covariates"]),
    "lv_formula without axes": ({"lv_formula": "~ b"}, ["num_RR or num_lv_c"]),
    "covariate in both formulas": (AXES | {"formula": "~ a"}, ["'a'", "both formula and lv_formula"]),
    "randomB as True": (AXES | {"randomB": True}, ["randomB", "'LV'"]),
    "correlated fixed coefficients": (AXES | {"lv_formula": "~ (0 + a + b|1)"}, ["randomB"]),
    "offset in lv_formula": (AXES | {"lv_formula": "~ a + offset(b)"}, ["offset"]),
    "quadratic by Laplace": ({"quadratic": True, "method": "LA"}, ["'QVA'"]),
    "row_eff as True": ({"row_eff": True}, ["row_eff", "'random'"]),
    "row_eff in capitals": ({"row_eff": "Random"}, ["row_eff", "'random'"]),
    "unknown group": ({"row_eff": "~ (1|plots)"}, ["(1|plots)", "'plot'"]),
    "incomplete group": ({"row_eff": "~ (1|plot)", "X": changed(X, None, column="plot")}, ["(1|plot)", "'s4'"]),
    "group of one level": ({"row_eff": "~ (1|all)", "X": X.assign(all="x")}, ["(1|all)", "level"]),
    "group in formula": ({"formula": "~ (1|plot)"}, ["(1|plot)", "row_eff"]),
    "fixed rows and one intercept": ({"row_eff": "fixed", "beta0com": True}, ["beta0com"]),
    "no coordinates": (SPATIAL, ["corExp(1|plot)", "dist"]),
    "level without coordinates": (SPATIAL | {"dist": COORDS.drop("p3")}, ["corExp(1|plot)", "'p3'"]),
    "missing coordinate": (SPATIAL | {"dist": changed(COORDS, np.nan, "p3", "east")}, ["corExp(1|plot)", "'p3'"]),
    "distances as coordinates": (SPATIAL | {"dist": COORDS @ COORDS.T}, ["not distances"]),
    "one location": (SPATIAL | {"dist": 0 * COORDS}, ["more than one location"]),
    "too many tables": (SPATIAL | {"dist": [COORDS, COORDS]}, ["2 tables for 1"]),
    "no coordinates for axes": ({"lvCor": "~ corExp(1|plot)"}, ["corExp(1|plot)", "distLV"]),
    "lvCor without axes": ({"lvCor": "~ (1|plot)", "num_lv": 0}, ["lvCor", "num_lv"]),
    "lvCor of two terms": ({"lvCor": "~ (1|plot) + (1|year)"}, ["one term"]),
    "traits without X": ({"X": None, "formula": None, "TR": TR}, ["TR needs X"]),
    "species absent from traits": ({"TR": TR.rename({"spc0": "sp.c0x"}), "formula": "~ a:size"}, ["'spc0'", "sp.c0x"]),
    "main effect of a trait": ({"TR": TR, "formula": "~ a * size"}, ["size", "beta0com"]),
    "fixed and random slope": ({"formula": "~ a + (0 + a|1)"}, ["'a'", "both"]),
    "random intercept twice": ({"formula": "~ (a|1) + (b|1)"}, ["(0 + x|1)"]),
    "tree without random slopes": ({"colMat": TREE}, ["colMat", "(0 + x|1)"]),
    "species absent from the tree": (SLOPES | {"colMat": TREE.replace("spc0", "spc00x")}, ["'spc0'", "spc00x"]),
    "asymmetric matrix": (SLOPES | {"colMat": changed(RELATED, 0.1, "spa0")}, ["colMat", "symmetric"]),
    "indefinite matrix": (SLOPES | {"colMat": 2 * np.eye(8) - 1.5 * RELATED + 0.2}, ["colMat", "semi-definite"]),
    "crossed effects by Laplace": (SLOPES | {"method": "LA"}, ["'LA'", "'QVA'"]),
}


def call(**changes):
    return gllvm(**{"y": Y, "X": X, "family": "poisson", "formula": "~ a", "num_lv": 1} | changes)


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(case):
    changes, words = REFUSED[case]
    with pytest.raises(InputError, match="(?s)" + "".join(f"(?=.*{re.escape(word)})" for word in words)):
        call(**changes)


@pytest.mark.parametrize("changes", [{"dist": COORDS}, {"distLV": COORDS}, {"dist": COORDS, "row_eff": "~ (1|plot)"}])
def test_unused_coordinates_are_pointed_out(changes):
    with pytest.warns(DataWarning, match="no term uses it.*corExp") as caught:
        call(**changes)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("changes", "own"),
    [
        ({}, ["a", "b", "year"]),
        ({"row_eff": "~ (1|year)"}, ["a", "b"]),
        ({"randomX": "~ b"}, ["a", "year"]),
    ],
)
def test_formula_defaults_to_the_columns_that_nothing_else_uses(changes, own):
    assert call(X=X[["a", "b", "year"]], formula=None, **changes).params["Xcoef"]["spa0"].index.tolist() == own


def test_traits_default_to_every_product():
    fit = call(X=X[["a", "b"]], TR=TR, formula=None)
    assert set(fit.params["B"][""].index) == {"a", "b", "a:size", "b:size", "a:guildy", "b:guildy"}


def test_empty_cells_of_an_interaction_are_dropped():
    side = np.where(X["kind"] == "w", "l", np.resize(["l", "l", "r", "r"], len(X)))
    assert call(X=X.assign(side=side), formula="~ kind * side", num_lv=0).df == 5 * 8


@pytest.mark.parametrize("groups", [TR["guild"].iloc[::-1], TR["guild"].tolist(), "~ guild"])
def test_dispersion_groups(groups):
    traits = TR if isinstance(groups, str) else None
    fit = call(y=zoo.community("gaussian")[0], family="gaussian", disp_formula=groups, TR=traits)
    assert (fit.params["phi"][""].index.tolist(), fit.df) == (["x", "y"], 3 * 8 + 2)


def test_offsets_by_site_by_cell_and_in_the_formula():
    by_cell = pd.DataFrame(dict.fromkeys(Y.columns, X["b"]))
    fits = [call(offset=X["b"].iloc[::-1]), call(offset=by_cell), call(formula="~ a + offset(b)")]
    np.testing.assert_allclose([fit.llf for fit in fits], fits[0].llf, atol=1e-5)
    assert abs(fits[0].llf - call().llf) > 1


def test_warnings_point_at_the_users_line():
    y = zoo.community()[0].assign(unseen=0)
    with pytest.warns(DataWarning, match="set aside") as caught:
        gllvm(y, family="poisson", num_lv=1)
    assert [each.filename for each in caught] == [__file__]


def test_withholding_warnings_leaves_other_threads_alone():
    with pytest.warns(DataWarning, match="theirs") as caught, withholding_warnings() as withheld:
        warn("ours")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(warn, "theirs").result()
    assert len(caught) == 1 and withheld == [("ours", DataWarning)]


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("~ a + b", "~ . - b", "~ a"),
        ("~ a + b", ". ~ . + c", "~ a + b + c"),
        ("~ a * b + b", "~ . - b", "~ a + a:b"),
        ("~ a + b", "~ .:c", "~ (a + b):c"),
        ("~ a", "~ . - a", "~ 1"),
        ("~ a * b - b", "~ b + .", "~ b * a"),
        ("~ a + (0 + b|1)", "~ . - (0 + b|1) + c", "~ a + c"),
        (None, "~ . - c", "~ a + b"),
    ],
)
def test_a_dot_in_update_is_the_old_formula(old, change, new):
    fit = call(formula=old, X=X if old else X[["a", "b", "c"]], num_lv=0)
    pd.testing.assert_series_equal(fit.update(change).params, fit.update(formula=new).params)


def test_a_dot_in_other_formulas():
    fit = call(row_eff="~ (1|plot)", num_lv=0)
    assert list(fit.update(row_eff="~ . + (1|year)").random_effects) == ["(1|plot)", "(1|year)"]
    with pytest.raises(InputError, match="'random'"):
        fit.update(row_eff="random").update(row_eff="~ . + b")


@pytest.mark.parametrize(
    ("method", "keyword", "hint"),
    [
        ("predict", "newX", "spelt 'X'"),
        ("predict", "se.fit", "get_prediction"),
        ("get_prediction", "newTR", "spelt 'TR'"),
        ("ordiplot", "s.colors", "spelt 'color'"),
        ("ordiplot", "ind.spp", "spelt 'ind_spp'"),
        ("conf_int", "level", "alpha"),
        ("simulate", "qqq", "nsim"),
    ],
)
def test_methods_explain_rs_keywords(method, keyword, hint):
    with pytest.raises(InputError, match=hint):
        getattr(call(num_lv=0), method)(**{keyword: 1})


def test_one_row_of_covariates_is_one_site():
    fit = call(formula="~ a + kind")
    pd.testing.assert_frame_equal(fit.predict(X.iloc[3]), fit.predict(X.iloc[[3]]), check_names=False)
