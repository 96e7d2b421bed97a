import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gllvm_py import MarkovNetwork, markov_network, pairwise_associations
from gllvm_py.exceptions import InputError, TooLargeError

SHRUBS = MarkovNetwork(
    {"tree": 3, "shrub1": 2, "shrub2": 1}, {("tree", "shrub1"): -3, ("tree", "shrub2"): -3, ("shrub1", "shrub2"): -1}
)


@pytest.mark.parametrize(("beta", "printed"), [(-1, [0.05, 0.15, 0.40, 0.40]), (0, [0.03, 0.09, 0.24, 0.64])])
def test_papers_two_species(beta, printed):
    network = MarkovNetwork([1, 2], [[0, beta], [beta, 0]])
    np.testing.assert_allclose(network.assemblages(), printed, atol=0.005)
    np.testing.assert_allclose(network.probability([[0, 0], [1, 0], [0, 1], [1, 1]]), network.assemblages())


def test_papers_three_species():
    assert 1 / SHRUBS.probability({"tree": 0, "shrub1": 0, "shrub2": 0}).item() == pytest.approx(49.05715, abs=1e-5)
    prevalence = SHRUBS.prevalence()
    np.testing.assert_allclose(prevalence["with_interactions"], [0.62296, 0.45936, 0.26894], atol=1e-5)
    np.testing.assert_allclose(prevalence["without_interactions"], stats.logistic.cdf([3, 2, 1]))
    assert SHRUBS.correlation().loc["shrub1", "shrub2"] == pytest.approx(0.15648, abs=1e-5)


@pytest.mark.filterwarnings("ignore:Under a flat prior")
def test_network_sees_competition_that_correlation_hides():
    """The paper finds a negative sign in 93.7% of landscapes by the network, and 6.4% by correlation."""
    landscapes = [SHRUBS.simulate(100, seed=seed) for seed in range(150)]
    assert np.mean([markov_network(y, prior="flat").beta.iloc[1, 2] < 0 for y in landscapes]) > 0.87
    assert np.mean([pairwise_associations(y, "correlation")["correlation"].iloc[1, 2] < 0 for y in landscapes]) < 0.13


@pytest.mark.parametrize(("method", "tolerance"), [("exact", 1e-10), ("gibbs", 0.01)])
def test_prediction_given_others_matches_brute_force(fit, landscape, brute_force, blocks, method, tolerance):
    given = landscape.Y.iloc[:12].mask(np.random.default_rng(0).random((12, 6)) < 0.6)
    given.iloc[0], given.iloc[1] = np.nan, 1
    every, expected = brute_force(6), []
    for known, x in zip(given.to_numpy(), landscape.X.to_numpy()[:12], strict=True):
        chance = every.probabilities(fit.params, x) * (every.states != 1 - known).all(axis=1)
        expected.append(chance @ every.states / chance.sum())
    predicted = fit.predict(landscape.X.iloc[:12], given=given.iloc[:, ::-1], method=method)
    np.testing.assert_allclose(predicted, expected, atol=tolerance)


def test_probabilities_and_conditionals_agree_with_the_fit(fit, landscape, blocks):
    assert fit.probability(landscape.Y, log=True).sum() == pytest.approx(fit.llf)
    others = landscape.Y.drop(columns="sp2")
    np.testing.assert_allclose(fit.conditional(landscape.Y)["sp2"], fit.predict(given=others)["sp2"])


def test_one_row_serves_all_sites(fit, landscape):
    site = {"x1": 0.5, "x2": -1.0}
    assert fit.predict(given={"sp1": 1}).equals(fit.predict(given=pd.DataFrame({"sp1": np.ones(80)})))
    assert fit.predict(site).equals(fit.predict(pd.DataFrame([site])))
    every = fit.assemblages(site)
    np.testing.assert_allclose(fit.probability(every.index.to_frame(index=False), site), every)
    assert fit.simulate(7, site, seed=0).shape == (7, 6)


def test_a_series_is_a_site_or_a_column_by_its_labels(landscape):
    y, X = landscape.Y, landscape.X
    fit = markov_network(y, X["x1"])
    assert fit.predict(X["x1"], given=y["sp2"]).equals(fit.predict(given=y[["sp2"]]))
    assert fit.predict(X["x1"].to_numpy()).equals(fit.predict())
    assert fit.probability(y.iloc[3], X.iloc[3]).item() == pytest.approx(fit.probability(y)[3])


@pytest.mark.filterwarnings("ignore:Species that do not vary")
def test_unlabelled_tables_work_after_a_species_is_set_aside(landscape):
    y = np.column_stack([np.zeros(80), landscape.Y])
    for table, name in ((y, "sp2"), (pd.DataFrame(y), 1)):
        fit = markov_network(table)
        assert fit.probability(table, log=True).sum() == pytest.approx(fit.llf)
        assert (fit.predict(given={name: 1})[name] == 1).all()


def test_beta_is_read_by_label_even_from_one_axis():
    turned = SHRUBS.beta.iloc[::-1, ::-1]
    for beta in (turned, turned.reset_index(drop=True), turned.reset_index(drop=True).T, turned.where(np.tri(3) > 0)):
        assert MarkovNetwork(SHRUBS.alpha, beta).beta.equals(SHRUBS.beta)


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_simulation_follows_the_model(fit, blocks, method):
    sites = pd.DataFrame({"x1": [0.0, 0.5], "x2": [0.0, -0.3]})
    drawn = fit.simulate(X=pd.concat([sites] * 10_000, ignore_index=True), method=method, sweeps=30, seed=0)
    for site in range(2):
        expected = 10_000 * fit.assemblages(sites.iloc[[site]]).to_numpy()
        seen = np.bincount(drawn.iloc[site::2] @ 2 ** np.arange(6), minlength=64)
        common = expected > 5
        assert stats.chi2.sf(((seen - expected) ** 2 / expected)[common].sum(), common.sum()) > 0.001
    assert fit.simulate(seed=1, method=method, sweeps=3).equals(fit.simulate(seed=1, method=method, sweeps=3))


def test_gibbs_agrees_with_exact_sums_across_groups_of_species():
    beta = np.triu(np.random.default_rng(0).normal(0, 0.4, (22, 22)), 1)
    network = MarkovNetwork(np.zeros(22), beta + beta.T)
    np.testing.assert_allclose(network.predict(method="gibbs", sweeps=100), network.predict(), atol=0.01)


def test_sums_that_cannot_finish_are_refused():
    network = MarkovNetwork(np.zeros(70), 0)
    for call in (
        lambda: network.predict(method="exact"),
        lambda: network.simulate(5, method="exact"),
        lambda: network.probability(np.zeros((1, 70))),
        network.correlation,
        network.assemblages,
    ):
        with pytest.raises(TooLargeError):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MarkovNetwork([0, 0], [[0, 1], [2, 0]]), "symmetric"),
        (lambda: MarkovNetwork({"oak": 0, "ivy": 0}, {("oak", "Ivy"): 1}), "Did you mean 'ivy'"),
        (lambda: MarkovNetwork({"oak": np.nan, "ivy": 0}, 0), "finite.*'oak'"),
        (lambda: MarkovNetwork([0, 0], np.zeros((3, 3))), "2 by 2"),
        (lambda: MarkovNetwork([900] * 4, -900).predict(), "too large"),
        (lambda: SHRUBS.predict(given={"tre": 1}), "Did you mean 'tree'"),
        (lambda: SHRUBS.predict(given={"tree": 3}), "given > 0"),
        (lambda: SHRUBS.predict(given=np.ones((2, 2))), "species names"),
        (lambda: SHRUBS.probability({"tree": 1}), "'shrub1', 'shrub2'"),
        (lambda: SHRUBS.simulate(0), "n_sites"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
