from itertools import product

import numpy as np
import pytest

from gllvm_py import MarkovNetwork, markov_network, pairwise_associations, simulate_landscape
from gllvm_py.exceptions import InputError


def test_large_samples_give_the_papers_three_species_values():
    y = MarkovNetwork([3, 2, 1], [[0, -3, -3], [-3, 0, -1], [-3, -1, 0]]).simulate(50_000, seed=0)
    tables = pairwise_associations(y, ["correlation", "partial_correlation", "glm"])
    assert tables["correlation"].iloc[1, 2] == pytest.approx(0.15648, abs=0.015)
    assert tables["partial_correlation"].iloc[1, 2] == pytest.approx(-0.13725, abs=0.015)
    np.testing.assert_allclose(tables["glm"], markov_network(y).beta, atol=0.01)


def test_shrinkage_follows_its_definition(landscape):
    z = ((landscape.Y - landscape.Y.mean()) / landscape.Y.std()).to_numpy()
    r, apart = landscape.Y.corr().to_numpy(), ~np.eye(6, dtype=bool)
    variance = 80**2 / 79**3 * (z[:, :, None] * z[:, None, :]).var(axis=0)
    shrinkage = variance[apart].sum() / (r[apart] ** 2).sum()
    precision = np.linalg.inv((1 - shrinkage) * r + shrinkage * np.eye(6))
    expected = -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    found = pairwise_associations(landscape.Y, "partial_correlation")["partial_correlation"].to_numpy()
    np.testing.assert_allclose(found[apart], expected[apart])


def test_null_model_matches_every_table_with_the_same_totals():
    y = np.array([[1, 0, 1], [1, 0, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1]])
    tables = np.array(list(product([0, 1], repeat=15))).reshape(-1, 5, 3)
    tables = tables[(tables.sum(1) == y.sum(0)).all(1) & (tables.sum(2) == y.sum(1)).all(1)]
    scores = (tables[..., 0] > tables[..., 1]).sum(1) * (tables[..., 0] < tables[..., 1]).sum(1)
    found = pairwise_associations(y, "null_model", n_null=4000)["null_model"]
    assert found.iloc[0, 1] == pytest.approx((6 - scores.mean()) / scores.std(), abs=0.08)


def test_unknown_method_is_named(landscape):
    with pytest.raises(InputError, match="Did you mean 'glm'"):
        pairwise_associations(landscape.Y, "GLM")


@pytest.mark.parametrize("kind", ["no_env", "env"])
def test_simulators_draw_from_their_network(kind):
    truth = simulate_landscape(kind, 5000, 5, sweeps=50, seed=1)
    expected = MarkovNetwork(truth.alpha, truth.beta, truth.Xcoef).prevalence(truth.X)["with_interactions"]
    np.testing.assert_allclose(truth.Y.mean(), expected, atol=0.02)


def test_abundances_are_poisson_given_the_others():
    truth = simulate_landscape("abund", 5000, 4, sweeps=30, seed=1)
    assert (truth.beta <= 0).all(axis=None) and truth.Y.equals((truth.counts > 0).astype(int))
    expected = np.logaddexp(0, truth.alpha["sp4"] + truth.counts @ truth.beta["sp4"]).mean()
    assert truth.counts["sp4"].mean() == pytest.approx(expected, abs=4 * np.sqrt(expected / 5000))


def test_latent_correlations_recover_a_gradient():
    rng, loadings = np.random.default_rng(0), np.array([1.2, 1.0, -1.0, 0.8, -0.6, 0.0])
    y = rng.normal(size=(2000, 1)) * loadings + rng.normal(size=(2000, 6)) > 0
    covariance = np.outer(loadings, loadings) + np.eye(6)
    precision = np.linalg.inv(covariance)
    tables = pairwise_associations(y, ["latent_correlation", "latent_partial_correlation"], num_lv=1)
    for name, matrix in (("latent_correlation", covariance), ("latent_partial_correlation", -precision)):
        expected = matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
        np.testing.assert_allclose(np.triu(tables[name], 1), np.triu(expected, 1), atol=0.07)


def test_every_method_runs_on_two_species(landscape):
    tables = pairwise_associations(landscape.Y[["sp2", "sp4"]])
    assert len(tables) == 6 and all(table.index.tolist() == ["sp2", "sp4"] for table in tables.values())
