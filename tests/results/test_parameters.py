"""Labelled estimates, their intervals and their tests."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import truths
import zoo

from gllvm_py import gllvm
from gllvm_py.exceptions import InputError

SHARED, CONCURRENT = {"lvCor": "~ (1|own)"}, {"num_lv": 0, "num_lv_c": 1, "lv_formula": "~ noise"}


@pytest.fixture(scope="module")
def fit():
    return gllvm(**zoo.arguments("ZINB", "nested rows", sites=96), n_init=1)


def test_one_index_serves_everything(fit):
    assert fit.params.index.names == ["block", "species", "term"] and fit.params.index.is_unique
    for other in (fit.bse, fit.pvalues, fit.conf_int(), fit.cov_params()):
        assert other.index.equals(fit.params.index)
    np.testing.assert_allclose(np.sqrt(np.diag(fit.cov_params())), fit.bse, rtol=1e-6)
    assert len(fit.params) == fit.df


def test_blocks_as_tables(fit):
    pd.testing.assert_frame_equal(
        fit.coef("theta"), fit.getLoadings(), check_names=False, check_index_type=False, check_column_type=False
    )
    np.testing.assert_allclose(fit.coef(errors=True), fit.summary_frame().loc["Xcoef"], rtol=1e-6)
    assert fit.coef("(1|block)").index.tolist() == ["b0", "b1", "b2", "b3"]
    with pytest.raises(InputError, match="Did you mean 'Xcoef'"):
        fit.coef("xcoef")


def test_intervals_stay_in_range_and_near_the_estimate(fit):
    table = fit.summary_frame().drop(fit.on_boundary.index)
    limited = table.loc[["phi", "ZINB_phi", "sigma"]]
    assert (limited["lower"] >= 0).all() and (table.loc["phi", "upper"] <= 1).all() and limited["pvalue"].isna().all()
    assert (table["upper"] - table["estimate"] < 4 * table["std_err"]).all()
    narrow = fit.conf_int(0.5).loc[table.index]
    assert ((narrow["lower"] >= table["lower"]) & (narrow["upper"] <= table["upper"])).all()
    assert len(fit.on_boundary) and fit.summary_frame().loc[fit.on_boundary.index, "std_err":].isna().all(axis=None)


def test_inflation_in_a_mixture_is_still_a_probability():
    y = zoo.community("ZIP", sites=24, species=6)[0]
    intervals = gllvm(y, family=["ZIP"] * 5 + ["gaussian"], num_lv=0).conf_int().loc["phi"].dropna()
    assert (intervals["upper"].iloc[:-1] <= 1).all() and intervals["upper"].iloc[-1] > 1


def test_criteria(fit):
    k, n = fit.df, 96 * 8
    assert (fit.nobs, fit.aic, fit.bic) == pytest.approx((n, 2 * k - 2 * fit.llf, k * np.log(n) - 2 * fit.llf))
    assert fit.aicc == pytest.approx(fit.aic + 2 * k * (k + 1) / (n - k - 1))


def test_names_from_r_point_to_ours(fit):
    with pytest.raises(AttributeError, match=r"conf_int\(\)"):
        fit.confint()


def test_tests_of_terms_and_of_pairs_are_statsmodels():
    y, X, *_ = zoo.community()
    fit = gllvm(y, X, family="poisson", formula="~ a + kind", num_lv=0)
    peer = smf.poisson("spa0 ~ a + kind", y.join(X)).fit(disp=0)
    expected = peer.wald_test_terms(scalar=True).table.loc["kind", "statistic"]
    assert fit.wald_test_terms().loc[("kind", "spa0"), "statistic"] == pytest.approx(expected, rel=2e-3)
    pairs = peer.t_test_pairwise("kind").result_frame[["coef", "std err"]]
    np.testing.assert_allclose(fit.t_test_pairwise("kind").loc["spa0", ["estimate", "std_err"]], pairs, atol=1e-3)


@pytest.mark.parametrize("kind", [SHARED, CONCURRENT, SHARED | CONCURRENT])
def test_errors_of_loadings_include_the_scale_of_their_axis(kind):
    """These models are the plain one in other clothes, but hold the axis' scale apart from its loadings."""
    arguments = truths.gradients("poisson", 0, 0.6, sites=100, species=10).arguments | {"num_lv": 1, "n_init": 1}
    plain = gllvm(**arguments)
    design = np.column_stack([np.ones(100), arguments["X"], plain.getLV()])
    noise = np.linalg.qr(design, "complete")[0][:, -1]
    other = gllvm(**arguments | kind | {"X": arguments["X"].assign(own=range(100), noise=noise)})
    np.testing.assert_allclose(other.bse["theta"], plain.bse["theta"], rtol=0.06)
