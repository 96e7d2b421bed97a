"""Row effects, correlated axes, random slopes and traits."""

import numpy as np
import pandas as pd
import pytest
import truths
import zoo
from scipy import stats
from scipy.spatial.distance import cdist

from gllvm_py import gllvm


@pytest.mark.parametrize("name", truths.STRUCTURES)
def test_each_structure_recovers_its_parameters(name):
    truth = truths.STRUCTURES[name](1)
    fit = gllvm(**truth.arguments, n_init=1)
    table = truth.beside(fit)
    assert fit.converged
    assert (np.abs(table["estimate"] - table["truth"]) < 3 * table["std_err"]).all()
    assert (table["std_err"] < 0.5 * table["truth"]).all()


@pytest.mark.parametrize("signal", [0, 0.5, 0.9])
def test_phylogenetic_signal_is_recovered(signal):
    assert gllvm(**truths.phylogeny(1, signal).arguments).params["rho_sp"].item() == pytest.approx(signal, abs=0.25)


def assert_gaussian_llf(fit, covariance, mean=0.0):
    """`covariance` is that of the predictor, site after site. With one joint q, the bound is then exact."""
    noise = np.diag(np.tile(fit.params["phi"] ** 2, len(fit.y)))
    residuals = (fit.y - fit.params["beta0"].to_numpy() - mean).to_numpy().ravel()
    root = stats.Covariance.from_cholesky(np.linalg.cholesky(covariance + noise))
    assert fit.llf == pytest.approx(stats.multivariate_normal(cov=root).logpdf(residuals), abs=2e-3)


def same(labels):
    return np.equal.outer(*[np.asarray(labels)] * 2)


def site_correlations(X, coords):
    distances, years = cdist(*[coords.loc[X["plot"]]] * 2), np.abs(np.subtract.outer(*[X["year"].to_numpy()] * 2))
    return {
        "corAR1(1|year)": lambda rho: rho**years,
        "corCS(1|plot)": lambda rho: np.where(same(X["plot"]), 1, rho),
        "corExp(1|plot)": lambda reach: np.exp(-distances / reach),
        "corMatern(1|plot)": lambda reach: (1 + distances / reach) * np.exp(-distances / reach),
    }


@pytest.mark.parametrize("argument", ["row_eff", "lvCor"])
@pytest.mark.parametrize("term", ["corAR1(1|year)", "corCS(1|plot)", "corExp(1|plot)", "corMatern(1|plot)"])
def test_structures_give_the_gaussian_likelihood(term, argument):
    _, X, _, coords = zoo.community()
    correlation, rng = site_correlations(X, coords)[term], np.random.default_rng(0)
    y = pd.DataFrame(truths.correlated(correlation(0.4), rng) + rng.normal(size=(len(X), 5)), X.index)
    rows = argument == "row_eff"
    places = {"dist" if rows else "distLV": coords} if "Exp" in term or "Matern" in term else {}
    fit = gllvm(y, studyDesign=X, family="gaussian", num_lv=int(not rows), **{argument: f"~ {term}"}, **places)
    parameter = fit.params[("range" if places else "rho") + ("_row" if rows else "_lv")].item()
    loadings = np.full(5, fit.params["sigma"].item()) if rows else fit.getLoadings()
    assert_gaussian_llf(fit, np.kron(correlation(parameter), np.outer(loadings, loadings)))


def test_nested_and_crossed_terms_give_the_gaussian_likelihood():
    y, X, *_ = zoo.community("gaussian")
    y = y.add(pd.factorize(X["block"])[0] + np.sin(X["year"]), axis=0)
    fit = gllvm(y, studyDesign=X, family="gaussian", num_lv=0, row_eff="~ (1|block/plot) + (1|year)")
    sites = sum(sd**2 * same(X[name]) for sd, name in zip(fit.params["sigma"], ["block", "plot", "year"], strict=True))
    assert (fit.params["sigma"] > 0.1).all()
    assert_gaussian_llf(fit, np.kron(sites, np.ones((8, 8))))


@pytest.mark.parametrize("structure", ["single", "term"])
def test_phylogenetic_slopes_give_the_gaussian_likelihood(structure):
    rng, names = np.random.default_rng(2), [f"sp{j}" for j in range(20)]
    (tree, related), X = truths.random_tree(names, rng), rng.normal(size=(20, 2))
    y = X @ truths.correlated(0.6 * related + 0.4 * np.eye(20), rng, 2).T + rng.normal(size=(20, 20))
    model = {"formula": "~ (0 + a + b|1)", "num_lv": 0, "colMat": tree, "colMat_rho_struct": structure}
    fit = gllvm(pd.DataFrame(y, columns=names), pd.DataFrame(X, columns=["a", "b"]), family="gaussian", **model)
    among, signal = np.where(np.eye(2), 1, fit.params["corB"].item()), fit.params["rho_sp"].to_numpy()
    inherited, own = (X * fit.params["sigmaB"].to_numpy() * np.sqrt(share) for share in (signal, 1 - signal))
    covariance = np.kron(inherited @ among @ inherited.T, related) + np.kron(own @ among @ own.T, np.eye(20))
    assert_gaussian_llf(fit, covariance, (X @ fit.params["B"].to_numpy())[:, None])


def test_fourth_corner_is_a_glm_on_the_long_table():
    import statsmodels.api as sm

    arguments = truths.fourth_corner("poisson", 0, 0.2, sites=30, species=10).arguments | {"randomX": None}
    fit, X, TR = gllvm(**arguments), arguments["X"].to_numpy(), arguments["TR"].to_numpy()
    design = np.hstack([np.tile(np.eye(10), (30, 1)), np.repeat(X, 10, axis=0), np.kron(X, TR)])
    peer = sm.GLM(arguments["y"].to_numpy().ravel(), design, sm.families.Poisson()).fit()
    assert fit.llf == pytest.approx(peer.llf, abs=1e-4)
    np.testing.assert_allclose([fit.params, fit.bse], [peer.params, peer.bse], atol=1e-3)
    np.testing.assert_allclose(fit.coef("fourth"), peer.params[-4:].reshape(2, 2), atol=1e-3)


def test_time_labels_go_in_natural_order():
    y, X, *_ = zoo.community()
    step = X["year"].rank(method="dense").astype(int) + 5
    numbered, labelled = (
        gllvm(y, studyDesign=times.to_frame("time"), family="poisson", num_lv=1, lvCor="~ corAR1(1|time)")
        for times in (step, "t" + step.astype(str))
    )
    assert labelled.llf == pytest.approx(numbered.llf, abs=1e-3)


def test_a_variance_of_zero_is_a_result():
    y = np.tile(zoo.community(sites=12)[0], (4, 1))
    design = pd.DataFrame({"copy": np.repeat(list("abcd"), 12)})
    fit = gllvm(y, studyDesign=design, family="poisson", num_lv=0, row_eff="~ (1|copy)")
    assert fit.converged and fit.on_boundary.to_dict() == {("sigma", "", "(1|copy)"): 0}
    assert fit.llf == pytest.approx(gllvm(y, family="poisson", num_lv=0).llf, abs=1e-4)
    assert "Row effect SD is zero for '(1|copy)'." in fit.summary().notes
