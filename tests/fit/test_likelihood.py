"""Estimates, errors and log-likelihoods against other programs and against quadrature."""

import numpy as np
import oracle
import pandas as pd
import pytest
import statsmodels.api as sm
import zoo
from scipy import optimize, special, stats

from gllvm_py import datasets, gllvm

LINKS = sm.families.links
GLMS = {
    "poisson": sm.families.Poisson(),
    "binomial": sm.families.Binomial(LINKS.Probit()),
    "binomial/logit": sm.families.Binomial(),
    "binomial/cloglog": sm.families.Binomial(LINKS.CLogLog()),
    "exponential": sm.families.Gamma(LINKS.Log()),
}


def coefficients(fit, species):
    return fit.summary_frame().xs(species, level="species").loc[["beta0", "Xcoef"]]


@pytest.mark.parametrize("method", ["QVA", "VA", "EVA", "LA"])
@pytest.mark.parametrize("key", GLMS)
def test_no_axes_is_a_glm_for_each_species(key, method):
    y, X, *_ = zoo.community(key, sites=96, species=3)
    X["a"], offset = 50 + 20 * X["a"], 0.2 * X["b"]
    fit = gllvm(y, X, formula="~ a + c", num_lv=0, offset=offset, method=method, **zoo.family_arguments(key))
    trials, llf = zoo.FAMILIES[key].get("Ntrials"), 0.0
    for name, values in y.items():
        response = values if trials is None else np.column_stack([values, trials - values])
        glm = sm.GLM(response, sm.add_constant(X[["a", "c"]]), GLMS[key], offset=offset)
        estimates = glm.fit(scale=1.0, tol=1e-12).params.to_numpy()
        errors = np.sqrt(np.linalg.inv(-glm.hessian(estimates, scale=1.0, observed=True)).diagonal())
        np.testing.assert_allclose((coefficients(fit, name)["estimate"] - estimates) / errors, 0, atol=2e-3)
        np.testing.assert_allclose(coefficients(fit, name)["std_err"], errors, rtol=2e-3)
        llf += glm.loglike(estimates, scale=1.0)
    assert fit.llf == pytest.approx(llf, abs=1e-4)
    assert (fit.df, fit.nobs) == (9, 288)


@pytest.mark.parametrize(("key", "form"), [("negative.binomial", "nb2"), ("negative.binomial1", "nb1")])
def test_dispersions_and_their_errors_are_statsmodels(key, form):
    y, X, *_ = zoo.community(key, sites=200, species=2)
    table = gllvm(y, X, formula="~ a", num_lv=0, family=key).summary_frame()
    for name, values in y.items():
        peer = sm.NegativeBinomial(values, sm.add_constant(X[["a"]]), form).fit(disp=0, gtol=1e-8, maxiter=200)
        ours = table.xs(name, level="species")
        np.testing.assert_allclose(ours[["estimate", "std_err"]].T, [peer.params, peer.bse], atol=1e-3)


def test_gaussian_is_factor_analysis():
    y = zoo.community("gaussian", sites=200)[0]
    # Without a start, statsmodels draws one at random, and now and then stops short.
    start = sm.Factor(y, 2).fit().loadings, np.full(y.shape[1], 0.5)
    fit, peer = gllvm(y, family="gaussian", num_lv=2), sm.Factor(y, 2, method="ml").fit(start=start, maxiter=500)
    np.testing.assert_allclose(fit.getResidualCor(), peer.fitted_cov, atol=2e-3)
    exact = stats.multivariate_normal(fit.params["beta0"], fit.getResidualCov()).logpdf(y).sum()
    assert fit.llf == pytest.approx(exact, abs=1e-4)
    np.testing.assert_allclose(fit.bse["beta0"], y.std(ddof=0) / np.sqrt(len(y)), rtol=2e-3)


@pytest.mark.parametrize("key", zoo.FAMILIES)
def test_default_llf_is_just_below_the_marginal_likelihood(key):
    fit = gllvm(zoo.community(key, sites=80, species=10)[0], num_lv=1, n_init=1, **zoo.family_arguments(key))
    assert -1e-3 < oracle.marginal_llf(key, fit, 21) - fit.llf < 2


@pytest.mark.parametrize("key", ["poisson", "negative.binomial", "binomial"])
def test_default_llf_of_mites(key):
    y = datasets.load_mite().Y
    fit = gllvm(y > 0 if key == "binomial" else y, family=key, n_init=1)
    assert 0 < oracle.marginal_llf(key, fit, 11) - fit.llf < 2.5


@pytest.mark.parametrize("key", ["negative.binomial", "negative.binomial1", "ZINB"])
def test_llf_stays_a_bound_where_dispersion_vanishes(key):
    rng = np.random.default_rng(0)
    y = rng.binomial(40, special.expit(-2 + np.outer(rng.normal(size=60), np.linspace(-0.6, 0.6, 8))))
    fit, poisson = (gllvm(y, family=family, num_lv=1) for family in (key, "poisson"))
    assert (fit.on_boundary == 0).sum() >= 4
    assert -1e-3 < oracle.marginal_llf(key, fit) - fit.llf < 0.5
    assert poisson.llf - 1e-3 < fit.llf < poisson.llf + 3


def exact_quadratic_bound(fit):
    """The Poisson bound, maximised over each site's q with the exact moment generating function."""
    intercepts, loadings, D = fit.params["beta0"].to_numpy(), fit.getLoadings().to_numpy(), fit.coef("D").to_numpy()
    d = loadings.shape[1]
    lower = np.tril_indices(d)

    def loss(q, y):
        root = np.zeros((d, d))
        root[lower], z = q[d:], q[:d]
        S, centre, h = root @ root.T, intercepts + loadings @ z - D @ z**2, loadings - 2 * D * z
        widened = np.eye(d) + 2 * S * D[:, None, :]
        spread = np.einsum("ja,jab,jb->j", h, np.linalg.inv(widened) @ S, h)
        log_mean = centre + (spread - np.linalg.slogdet(widened)[1]) / 2
        cells = y * (centre - D @ S.diagonal()) - np.exp(log_mean) - special.gammaln(y + 1)
        return (np.trace(S) + z @ z - d - np.linalg.slogdet(S)[1]) / 2 - cells.sum()

    sites = zip(fit.getLV().to_numpy(), fit.y.to_numpy(), strict=True)
    return -sum(optimize.minimize(loss, np.r_[z, 0.2 * np.eye(d)[lower]], (y,), tol=1e-3).fun for z, y in sites)


@pytest.mark.parametrize("axes", [1, 2])
def test_quadratic_llf_against_the_moment_generating_function(axes):
    rng = np.random.default_rng(0)
    distances = rng.normal(size=(40, 1, axes)) - rng.normal(size=(14, axes))
    fit = gllvm(
        rng.poisson(np.exp(2.5 - 0.5 * (distances**2).sum(axis=2))),
        family="poisson",
        num_lv=axes,
        quadratic=True,
        n_init=1,
    )
    assert fit.llf == pytest.approx(exact_quadratic_bound(fit), abs=0.02)
    assert 0 < oracle.marginal_llf("poisson", fit, 21) - fit.llf < 4


def test_missing_cells_are_skipped():
    y, X, *_ = zoo.community("negative.binomial", species=2)
    y = y.astype(float)
    y.iloc[:12, 0] = np.nan
    both = gllvm(y, X, family="negative.binomial", formula="~ a", num_lv=0, blanks="missing")
    parts = [gllvm(y[[name]].dropna(), X, family="negative.binomial", formula="~ a", num_lv=0) for name in y]
    assert (both.llf, both.nobs) == (pytest.approx(sum(part.llf for part in parts), abs=1e-4), 84)


def test_mixed_responses_without_axes_are_the_sum_of_their_parts():
    keys = ["ZINB", "binomial", "ordinal", "gaussian", "tweedie", "betaH", "orderedBeta"]
    X = zoo.community(sites=80)[1]
    y = pd.DataFrame({key: zoo.community(key, sites=80)[0].iloc[:, 0] for key in keys})
    mixed = gllvm(y, X, family={key: key for key in reversed(keys)}, formula="~ a", num_lv=0)
    parts = [gllvm(y[[key]], X, family=key, formula="~ a", num_lv=0) for key in keys]
    assert (mixed.llf, mixed.df) == (pytest.approx(sum(part.llf for part in parts), abs=1e-3), sum(p.df for p in parts))
    expected = pd.concat([part.summary_frame() for part in parts]).loc[mixed.params.index]
    pd.testing.assert_frame_equal(mixed.summary_frame(), expected, rtol=0.02, atol=0.01, check_index_type=False)
