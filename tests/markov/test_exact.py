import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gllvm_py.exceptions import ConvergenceWarning, DataWarning
from gllvm_py.markov import MarkovNetwork, NetworkPrior, markov_network, simulate_landscape

WIDE = NetworkPrior("normal", scale=3.0)


@pytest.mark.parametrize("covariates", [0, 2])
def test_fit_matches_brute_force(landscape, brute_force, blocks, covariates):
    X = landscape.X.iloc[:, :covariates].round(1)
    X = (X - X.mean()) / X.std(ddof=0)
    fit = markov_network(landscape.Y, X if covariates else None, prior=WIDE, n_jobs=2)
    params = fit.params.to_numpy()
    value, gradient, information = brute_force(6).likelihood(params, landscape.Y.to_numpy(float), X.to_numpy())
    assert fit.llf == pytest.approx(value, abs=1e-9)
    assert fit.aic == pytest.approx(-2 * value + 2 * len(params))
    np.testing.assert_allclose(gradient, params / 9, atol=1e-4)
    covariance = np.linalg.inv(information + np.eye(len(params)) / 9)
    np.testing.assert_allclose(fit.cov_params(), covariance, atol=1e-9)
    np.testing.assert_allclose(fit.bse, np.sqrt(covariance.diagonal()))


@pytest.mark.parametrize(
    ("kind", "law"), [("logistic", stats.logistic), ("normal", stats.norm), ("cauchy", stats.cauchy), ("t", stats.t)]
)
def test_each_prior_gives_its_posterior_mode(landscape, brute_force, kind, law):
    location, scale = np.zeros(21), np.full(21, 2.0)
    location[6], scale[7] = -1.5, 0.3
    prior = NetworkPrior(kind, {("sp2", "sp1"): -1.5}, pd.DataFrame({"sp1": {"sp3": 0.3}}), df=5)
    fit = markov_network(landscape.Y, prior=prior)
    params, step = fit.params.to_numpy(), 1e-4
    below, at, above = (law(*[5][: kind == "t"], location, scale).logpdf(params + h) for h in (-step, 0, step))
    _, gradient, information = brute_force(6).likelihood(params, landscape.Y.to_numpy(float), np.empty((80, 0)))
    np.testing.assert_allclose(gradient, (below - above) / (2 * step), atol=1e-4)
    covariance = np.linalg.inv(information + np.diag(2 * at - below - above) / step**2)
    np.testing.assert_allclose(fit.bse, np.sqrt(covariance.diagonal()), rtol=1e-5)


@pytest.mark.parametrize("method", ["exact", "pseudo"])
def test_two_species_give_the_log_odds_ratio(method):
    counts = np.array([50, 150, 400, 300])
    y = np.repeat([[0, 0], [1, 0], [0, 1], [1, 1]], counts, axis=0)
    fit = markov_network(y, prior="flat", method=method)
    np.testing.assert_allclose(fit.params, np.log([3, 8, 50 * 300 / (150 * 400)]), atol=1e-6)
    assert fit.bse.iloc[-1] == pytest.approx(np.sqrt((1 / counts).sum()), rel=0.01)


@pytest.mark.parametrize("method", ["exact", "pseudo"])
def test_order_units_and_threads_do_not_matter(landscape, method):
    fit = markov_network(landscape.Y, landscape.X, method=method, n_jobs=1)
    assert fit.params.equals(markov_network(landscape.Y, landscape.X, method=method, n_jobs=2).params)
    other = markov_network(landscape.Y.iloc[::-1, ::-1], 1000 * landscape.X + 5e4, method=method)
    pd.testing.assert_frame_equal(other.beta.iloc[::-1, ::-1], fit.beta, atol=1e-5)
    np.testing.assert_allclose(1000 * other.bse["Xcoef"][fit.bse["Xcoef"].index], fit.bse["Xcoef"], rtol=1e-4)
    np.testing.assert_allclose(other.predict().iloc[::-1, ::-1], fit.predict(), atol=1e-5)


@pytest.mark.parametrize("method", ["exact", "pseudo"])
def test_flat_prior_names_pairs_without_an_estimate(method):
    y = MarkovNetwork(dict.fromkeys("abcd", 0), {("a", "b"): -50}).simulate(300, seed=1)
    with pytest.warns(DataWarning, match="no finite estimate for 'a' with 'b'\\. "):
        fit = markov_network(y, prior="flat", method=method)
    assert fit.converged and fit.beta.loc["a", "b"] == -np.inf
    assert fit.bse.isna().sum() == 1 and fit.bse.max() < 0.5
    assert fit.predict(given={"a": 1})["b"].max() < 1e-6
    assert np.isfinite(markov_network(y, prior=NetworkPrior(scale={("c", "d"): np.inf}), method=method).params).all()


@pytest.mark.parametrize("method", ["exact", "pseudo"])
@pytest.mark.parametrize("kind", ["logistic", "normal", "cauchy"])
def test_a_narrow_prior_pins_a_pair(landscape, kind, method):
    fit = markov_network(
        landscape.Y, prior=NetworkPrior(kind, {("sp1", "sp2"): 1.5}, {("sp1", "sp2"): 1e-4}), method=method
    )
    assert fit.converged and fit.beta.loc["sp1", "sp2"] == pytest.approx(1.5, abs=1e-4)


def test_stopping_early_warns_and_shows(landscape):
    with pytest.warns(ConvergenceWarning, match="maxiter"):
        fit = markov_network(landscape.Y, maxiter=1)
    assert not fit.converged and "NO" in str(fit.summary())


def test_covariates_remove_false_interactions():
    X = pd.DataFrame({"wet": np.linspace(-2, 2, 600)})
    truth = MarkovNetwork(dict.fromkeys("abc", 0), {}, pd.DataFrame({"wet": [2, 2, -2]}, list("abc")))
    y = truth.simulate(X=X, seed=0)
    assert markov_network(y).edges()["pvalue_adjusted"].max() < 0.001
    assert markov_network(y, X).edges()["pvalue_adjusted"].min() > 0.05


def test_memory_does_not_follow_the_number_of_assemblages():
    truth = simulate_landscape("no_env", 1, 32, sweeps=1, seed=0)
    tracemalloc.start()
    chance = MarkovNetwork(truth.alpha, 0, n_jobs=1).probability(truth.Y).item()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert chance == pytest.approx(stats.logistic.cdf(truth.alpha * (2 * truth.Y.iloc[0] - 1)).prod())
    assert peak < 100e6
