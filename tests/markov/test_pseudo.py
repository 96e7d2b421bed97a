import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from gllvm_py.exceptions import GllvmError
from gllvm_py.markov import MarkovNetwork, markov_network


def test_matches_one_stacked_logistic_regression(brute_force):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(3, 2, 4000)})
    # A shared random effect makes the model wrong, so that the sandwich and its floor each matter somewhere.
    y = (rng.logistic(size=(4000, 4)) < 2 * rng.normal(size=(4000, 1)) + np.abs(X.to_numpy() - 2) - 2).astype(float)
    statistics, rows = brute_force(4).statistics, []
    for site, x in zip(y, X.to_numpy(), strict=True):
        rows.append(statistics(np.maximum(site, np.eye(4)), x) - statistics(np.minimum(site, 1 - np.eye(4)), x))
    rows = np.array(rows)
    stacked = sm.GLM(y.ravel(), rows.reshape(-1, 14), sm.families.Binomial())
    stacked = stacked.fit(cov_type="cluster", cov_kwds={"groups": np.arange(4000).repeat(4)})
    floor, weights = np.full(14, np.inf), (stacked.mu * (1 - stacked.mu)).reshape(-1, 4)
    for focal in range(4):
        used = rows[:, focal].any(axis=0)
        design = rows[:, focal, used]
        floor[used] = np.minimum(floor[used], np.linalg.inv(design.T * weights[:, focal] @ design).diagonal() ** 0.5)

    fit = markov_network(y, X, prior="flat", method="pseudo")
    np.testing.assert_allclose(fit.params, stacked.params, atol=1e-6)
    np.testing.assert_allclose(fit.bse, np.maximum(stacked.bse, floor), rtol=0.005)
    assert (stacked.bse > 1.01 * floor).any()


@pytest.mark.parametrize(("alpha", "fewest"), [(-0.5, 0.03), (-3.0, 0.005)], ids=["common", "rare"])
def test_large_network_has_valid_tests(alpha, fewest):
    truth = MarkovNetwork(np.full(60, alpha), np.eye(60, k=1) + np.eye(60, k=-1))
    fit = markov_network(truth.simulate(800, sweeps=30, seed=1))
    assert fit.method == "pseudo" and "pseudo-likelihood" in str(fit.summary())
    missed = (fit.params["beta"] - truth.beta.stack()[fit.params["beta"].index]).abs() > 1.96 * fit.bse["beta"]
    assert fewest < missed.mean() < 0.065
    assert np.isnan([fit.llf, fit.aic, fit.bic]).all()
    with pytest.raises(GllvmError, match="only standard errors"):
        fit.cov_params()
