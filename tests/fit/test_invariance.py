"""What must not change a fit: order, units, threads and spelling."""

import numpy as np
import pandas as pd
import pytest
import truths
import zoo
from scipy import sparse

from gllvm_py import gllvm

LABELLED = ["y", "X", "TR", "dist", "offset"]


def assert_same(fit, other, blocks=None, factor=1.0):
    """Estimates agree to a fiftieth of their standard errors, and errors to 2%."""
    assert fit.converged and other.converged and fit.df == other.df
    first = fit.summary_frame() if blocks is None else fit.summary_frame().loc[blocks]
    second = other.summary_frame().loc[first.index] / factor
    margin = 0.02 * first["std_err"].fillna(0.1)
    assert np.isclose(second["estimate"], first["estimate"], rtol=0, atol=margin, equal_nan=True).all()
    np.testing.assert_allclose(second["std_err"], first["std_err"], rtol=0.02)


def community(key, term):
    """Two starts, as the second is drawn at random."""
    return zoo.arguments(key, term, species=12) | {"n_init": 2}


def shuffled(arguments):
    rng, tables = np.random.default_rng(1), [name for name in LABELLED if name in arguments]
    moved = {name: arguments[name].sample(frac=1, random_state=rng) for name in tables}
    return arguments | moved | {"y": moved["y"].sample(frac=1, axis=1, random_state=rng)}


CASES = [("poisson", term) for term in zoo.TERMS if term != "fixed rows"]
CASES += [(key, "latent") for key in ("negative.binomial", "binomial", "ordinal", "tweedie", "betaH", "orderedBeta")]


@pytest.mark.parametrize(("key", "term"), CASES)
def test_order_of_sites_and_species(key, term):
    arguments = community(key, term)
    fit, other = gllvm(**arguments), gllvm(**shuffled(arguments))
    assert other.llf == pytest.approx(fit.llf, abs=2e-3)
    assert_same(fit, other)
    pd.testing.assert_frame_equal(other.fittedvalues, fit.fittedvalues, check_like=True, rtol=0.01, atol=1e-3)


def test_order_where_parameters_end_next_to_their_boundary():
    arguments = community("ZINB", "latent")
    fit, other = gllvm(**arguments), gllvm(**shuffled(arguments))
    assert other.llf == pytest.approx(fit.llf, abs=2e-3)
    np.testing.assert_allclose(other.params[fit.params.index], fit.params, atol=0.01)


def test_order_with_an_effect_for_each_site():
    arguments = community("poisson", "fixed rows")
    fit, other = gllvm(**arguments), gllvm(**shuffled(arguments))
    assert_same(fit, other, ["Xcoef", "theta"])


@pytest.mark.parametrize(
    ("term", "changes", "blocks"),
    [
        ("glm", {"formula": "~ kind + a"}, None),
        ("concurrent", {"lv_formula": "~ kind + b + a"}, None),
        ("random B", {"lv_formula": "~ c + a + b"}, None),
        ("row slopes", {"row_eff": "~ corAR1(1|year) + (1 + a|plot)"}, None),
        ("random slopes", {"formula": "~ (0 + c + a|1)"}, ["B", "sigmaB"]),
        ("phylogeny", {"formula": "~ (c + a|1)"}, ["B", "sigmaB", "rho_sp"]),
        ("traits", {"formula": "~ c + a + c:guild + (c + a):size"}, None),
    ],
)
def test_order_of_terms(term, changes, blocks):
    arguments = community("poisson", term)
    assert_same(gllvm(**arguments), gllvm(**arguments | changes), blocks)


@pytest.mark.parametrize("method", ["QVA", "LA"])
def test_threads_change_no_digit(method):
    arguments = zoo.arguments("poisson", "latent", sites=600, species=130) | {"n_init": 1, "method": method}
    one, three = (gllvm(**arguments, n_jobs=count) for count in (1, 3))
    pd.testing.assert_frame_equal(one.summary_frame(), three.summary_frame(), check_exact=True)


@pytest.mark.parametrize("factor", [1e6, 1e-6])
@pytest.mark.parametrize(
    "term", ["glm", "latent", "slope penalty", "hybrid", "random B", "nested rows", "row slopes", "traits", "phylogeny"]
)
def test_units_of_covariates(term, factor):
    arguments = community("poisson", term)
    X = arguments["X"]
    fit, other = gllvm(**arguments), gllvm(**arguments | {"X": X.assign(**X[["a", "b", "c"]] * factor)})
    assert other.llf == pytest.approx(fit.llf, abs=2e-3)
    np.testing.assert_allclose(other.summary_frame()["z"], fit.summary_frame()["z"], atol=0.02, rtol=0.02)


@pytest.mark.parametrize("term", ["latent", "concurrent"])
def test_covariates_far_from_zero(term):
    arguments = community("poisson", term)
    X = arguments["X"]
    fit, other = gllvm(**arguments), gllvm(**arguments | {"X": X.assign(a=X["a"] + 2000, c=X["c"] + 2000)})
    assert_same(fit, other, list(fit.params.index.unique("block").drop("beta0")))


@pytest.mark.parametrize("factor", [1e6, 1e-6])
@pytest.mark.parametrize(
    "term",
    ["glm", "latent", "concurrent", "quadratic", "nested rows", "fixed rows", "temporal axes", "traits", "phylogeny"],
)
def test_units_of_gaussian_responses(term, factor):
    arguments = community("gaussian", term)
    fit, other = gllvm(**arguments), gllvm(**arguments | {"y": arguments["y"] * factor})
    assert other.llf + fit.nobs * np.log(factor) == pytest.approx(fit.llf, abs=5e-3)
    unitless = ["LvXcoef", "sigma_lv", "rho_lv", "rho_sp", "corB"]
    assert_same(fit, other, list(fit.params.index.unique("block").difference(unitless)), factor)


@pytest.mark.parametrize("factor", [1e6, 1e-6])
@pytest.mark.parametrize("key", ["gamma", "tweedie"])
def test_units_of_biomass(key, factor):
    arguments = community(key, "latent")
    fit, other = gllvm(**arguments), gllvm(**arguments | {"y": arguments["y"] * factor})
    assert other.llf + (fit.y > 0).sum().sum() * np.log(factor) == pytest.approx(fit.llf, abs=2e-3)
    assert_same(fit, other, ["Xcoef", "theta"])


@pytest.mark.parametrize("structure", ["single", "term"])
def test_tree_and_its_matrix(structure):
    arguments = truths.phylogeny(0, 0.6, sites=50, species=24).arguments | {"colMat_rho_struct": structure}
    names = list(arguments["y"].columns)
    matrix = pd.DataFrame(3 * truths.random_tree(names, np.random.default_rng(0))[1], names, names)
    tree, dense = gllvm(**arguments), gllvm(**arguments | {"colMat": matrix.iloc[::-1, ::-1]})
    assert dense.llf == pytest.approx(tree.llf, abs=1e-3)
    assert_same(tree, dense)


def test_nesting_and_a_combined_factor():
    arguments = truths.nested_rows(0).arguments | {"num_lv": 1, "n_init": 1}
    X = arguments["X"].assign(STRANSECT=lambda X: X["SITE"].astype(str) + "-" + X["TRANSECT"].astype(str))
    nested, combined = gllvm(**arguments), gllvm(**arguments | {"X": X, "row_eff": "~ (1|SITE) + (1|STRANSECT)"})
    assert nested.llf == pytest.approx(combined.llf, abs=2e-3)
    np.testing.assert_allclose(nested.params["sigma"], combined.params["sigma"], atol=1e-3)


def test_fixed_nesting_and_a_combined_factor():
    y, X, *_ = zoo.community()
    X["TRANSECT"] = np.resize(np.repeat(["t1", "t2", "t3"], 4), len(X))
    nested, combined = (
        gllvm(y, studyDesign=X, family="poisson", num_lv=1, row_eff=text) for text in ("~ block/TRANSECT", "~ plot")
    )
    assert (nested.llf, nested.df) == (pytest.approx(combined.llf, abs=2e-3), combined.df)


def test_arrays_sparse_and_long_tables():
    y, X, *_ = zoo.community()
    shared = {"family": "poisson", "num_lv": 1, "formula": "~ a"}
    long = y.stack().rename_axis(["at", "who"]).rename("count").reset_index().join(X, on="at")
    fits = [gllvm(each, X, **shared) for each in (y, y.to_numpy(), sparse.csr_array(y.to_numpy()))]
    fits.append(gllvm(data=long, site="at", species="who", response="count", **shared))
    np.testing.assert_allclose([fit.llf for fit in fits], fits[0].llf, atol=1e-4)
