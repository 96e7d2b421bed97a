"""Species with few records get estimates and predictions on the scale of their data, or none."""

import numpy as np
import pandas as pd
import pytest
import zoo
from scipy import special, stats

from gllvm_py import cross_validate, datasets, gllvm, select
from gllvm_py.exceptions import DataWarning
from gllvm_py.inference.latent import Latent

GRID = np.linspace(-12, 12, 48001)


@pytest.fixture(scope="module")
def mite_fit():
    mite = datasets.load_mite()
    return gllvm(mite.Y, mite.X, formula="~ WatrCont + Topo", family="negative.binomial", n_init=1)


def sparse(seed, sites=120, species=30, share=0.04):
    y = pd.DataFrame((np.random.default_rng(seed).random((sites, species)) < share).astype(int))
    return y.loc[:, y.any()]


def test_means_at_new_sites_stay_near_the_data(mite_fit):
    assert (mite_fit.getLoadings() ** 2).sum(axis=1).max() > 15
    for given in (None, mite_fit.y.iloc[:, :1]):
        assert (mite_fit.predict(mite_fit.X, given=given).mean() / mite_fit.y.mean()).max() < 10


@pytest.mark.parametrize(("loading", "curvature"), [(0.5, 0), (2, 0), (5, 0), (1, -2), (4, -1), (5, -0.02)])
def test_values_above_the_ceiling_add_a_bounded_share(loading, curvature):
    squares = np.full((1, int(bool(curvature))), curvature)
    latent = Latent(np.full((1, 1), -1.0), np.zeros((1, 1)), np.ones((1, 1)), np.full((1, 1), loading, float), squares)
    eta, weights = -1 + loading * GRID + curvature * GRID**2, special.softmax(-(GRID**2) / 2)
    expected = min(weights @ np.exp(eta), 1.25 * weights @ np.exp(np.minimum(eta, 3.0)))
    found = np.exp(latent.log_expected_exp(np.full((1, 1), 3.0), 0.25).item())
    assert found == pytest.approx(expected, rel=0.25 if curvature == -0.02 else 1e-4)


@pytest.mark.parametrize("family", ["ZIP", "ZINB"])
@pytest.mark.parametrize("offset", [None, np.full(40, 8.0)])
def test_extra_zeros_cannot_hide_a_huge_mean(family, offset):
    X = pd.DataFrame({"x": np.arange(40.0)})
    y = pd.DataFrame({"a": np.arange(40) % 5, "b": np.arange(40) % 3, "rare": 6 * (X["x"] == 30)})
    fit = gllvm(y, X, family=family, num_lv=0, offset=offset)
    assert fit.converged and fit.fittedvalues["rare"].max() < 100 and fit.simulate(50).max().max() < 2000
    assert any("The penalty holds down the means of 'rare'" in note for note in fit.summary().notes)
    if family == "ZIP":
        mu, extra = np.exp(fit.predict(type="link")), fit.params["phi"].to_numpy()
        assert fit.llf == pytest.approx(np.log(extra * (y == 0) + (1 - extra) * stats.poisson.pmf(y, mu)).sum().sum())


def test_the_sign_of_a_separated_slope_is_given_only_where_the_data_fix_it():
    X = pd.DataFrame({"dose": np.repeat([0, 1, 2], 10), "cover": [5] * 4 + [20] * 6 + [30, 40] * 5 + [60, 70] * 5})
    y = pd.DataFrame({"a": [0, 1, 1] * 10, "b": [1, 0, 0, 1, 1] * 6, "rare": [1, 1, 0, 1] + [0] * 26})
    with pytest.warns(DataWarning, match="Separation"):
        fit = gllvm(y, X, family="binomial", num_lv=0)
    # Sites that differ in cover alone fix its sign. Given cover, dose may go either way.
    assert fit.coef("Xcoef").loc["rare", "cover"] == -np.inf and np.isnan(fit.coef("Xcoef").loc["rare", "dose"])


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_the_partition_does_not_depend_on_how_far_slopes_have_run(family):
    mite = datasets.load_mite()
    fit = gllvm(mite.Y > 0, mite.X, formula="~ Substrate + WatrCont", family=family, num_lv=0)
    shares, further, steadied = (
        each.varPartitioning() for each in (fit, fit.update(tol=1e-10), fit.update(penalty={"slopes": 2.5}))
    )
    np.testing.assert_allclose(shares.proportions, further.proportions, atol=1e-3)
    np.testing.assert_allclose(shares.mean, steadied.mean, atol=0.02)


def test_richness_intervals_surround_their_estimates():
    X = pd.DataFrame({"u": np.random.default_rng(0).normal(size=120)})
    found = gllvm(sparse(1), X, family="binomial").get_prediction(X.head(5), type="richness", draws=200)
    assert ((found.lower < found.predicted_mean) & (found.predicted_mean < found.upper)).all()


@pytest.mark.filterwarnings("ignore:.*not scored")
@pytest.mark.parametrize("by", ["sites", "cells"])
def test_a_model_without_skill_scores_chance(by):
    table = cross_validate(gllvm(sparse(1), family="binomial", num_lv=0), by=by, n_jobs=1).table
    np.testing.assert_allclose(table[["AUC", "TjurR2"]].mean(), [0.5, 0], atol=1e-9)


def test_classes_that_a_species_skips_are_not_free_of_cost():
    y = sparse(1, 100, 40, 0.03)
    y *= np.random.default_rng(2).integers(1, 7, y.shape)
    choice = select(y, family="ordinal", zeta_struc=["species", "common"], num_lv=0, n_jobs=1)
    assert choice.table["zeta_struc"].iloc[0] == "common"
    assert choice.fits[0].df == y.max().sum()


def test_a_ranking_that_rests_on_a_limit_is_called_so():
    y = sparse(0, 100, 40, 0.03)
    y *= np.random.default_rng(0).beta(1, 8, y.shape)
    with pytest.warns(DataWarning, match="at their limit.*disp_formula"):
        choice = select(y, family="orderedBeta", num_lv=[0, 1], n_init=1, n_jobs=1)
    assert "no more records than parameters" in " ".join(choice.summary().notes)
    assert not any("records" in note for note in select(zoo.community()[0], family="poisson", n_init=1).summary().notes)
