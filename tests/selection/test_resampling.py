"""Likelihood-ratio tests, the bootstrap and cross-validation."""

import numpy as np
import pandas as pd
import pytest
import zoo
from scipy import special, stats

from gllvm_py import GLLVMResults, anova, bootstrap, cross_validate, gllvm
from gllvm_py.exceptions import DataWarning, GllvmWarning, InputError
from gllvm_py.selection import held_out
from gllvm_py.selection.intervals import turned_to
from gllvm_py.selection.replicates import nested_start


def fitted(key="poisson", term="latent", **changes):
    return gllvm(**zoo.arguments(key, term) | {"n_init": 1, "n_jobs": 1} | changes)


def test_chi_square():
    fits = [fitted(formula=formula, num_lv=1) for formula in ("~ c + a", "~ 1", "~ c")]
    table = anova(*fits)
    assert table.index.tolist() == [1, 2, 0] and table["df_diff"].tolist()[1:] == [8, 8]
    assert table.loc[0, "pvalue"] == pytest.approx(stats.chi2.sf(2 * (fits[0].llf - fits[2].llf), 8))
    reordered = fits[0].update(y=fits[0].y.iloc[::-1, ::-1])
    assert anova(fits[2], reordered).loc[1, "statistic"] == pytest.approx(table.loc[0, "statistic"], abs=0.01)
    with pytest.warns(GllvmWarning, match="number of axes"):
        anova(fits[1], fits[1].update(num_lv=2))


def test_the_bootstrap_test_agrees_with_the_exact_one_for_normal_responses():
    X = zoo.community()[1].assign(noise=np.random.default_rng(3).normal(size=48))
    small, large = (fitted("gaussian", X=X, formula=f, num_lv=0, disp_formula="~ 1") for f in ("~ c", "~ c + noise"))
    before, after = (((fit.y - fit.fittedvalues) ** 2).to_numpy().sum() for fit in (small, large))
    exact = stats.f.sf((before - after) / 8 / (after / (8 * 45)), 8, 8 * 45)
    table = anova(small, large, test="bootstrap", nsim=149, n_jobs=1)
    assert table.loc[1, "pvalue"] == pytest.approx(exact, abs=3 * np.sqrt(exact * (1 - exact) / 149) + 1 / 150)
    assert table.loc[1, "replicates"] == 149


def test_the_larger_model_starts_where_the_smaller_ended():
    small, large = fitted(), fitted(formula="~ a + kind + c")
    np.testing.assert_allclose(nested_start(large, small).predict(), small.predict())
    assert nested_start(fitted(num_lv=3), small) is small


def test_anova_refuses():
    fit = fitted(num_lv=0)
    for others, message in [
        ([], "two or more"),
        ([fit.update(formula="~ a")], "neither is nested"),
        ([fit.update(formula="~ a + b")], "not nested"),
        ([fit.update(y=fit.y + 1)], "different data"),
        ([fit.update(method="LA")], "one method"),
        ([fit.y], "made by gllvm"),
    ]:
        with pytest.raises(InputError, match=message):
            anova(fit, *others)


def test_bootstrap_errors_are_near_wald_errors():
    fit = gllvm(**zoo.arguments("poisson", "latent", sites=120), n_init=1)
    found = bootstrap(fit, nsim=50, n_jobs=1)
    assert (found.bse / fit.bse).between(0.6, 1.6).all()
    table = found.summary_frame()
    assert table["estimate"].between(table["lower"], table["upper"]).all()


def test_missing_cells_stay_missing():
    fit = fitted(term="missing")
    found = bootstrap(fit, lambda each: each.y.isna(), nsim=3, n_jobs=1)
    assert (found.replicates == found.params).all(axis=None) and found.params.sum() > 0


def test_a_species_that_was_not_drawn_has_no_estimate():
    y = zoo.community()[0].assign(spa0=[1] + [0] * 47)
    counts = bootstrap(fitted(y=y, formula="~ 1", num_lv=0), nsim=20, n_jobs=1).summary_frame()["replicates"]
    assert 0 < counts.iloc[0] < 20 and (counts.iloc[1:] == 20).all()


@pytest.mark.parametrize("term", ["latent", "constrained", "concurrent", "temporal axes", "quadratic, concurrent"])
def test_axes_are_turned_to_the_reference(term):
    fit = fitted(term=term)
    reference = GLLVMResults(fit._fitted.with_solution())
    angle = 0.7 if term in ("latent", "constrained") else np.pi / 2
    change, axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]), reference._fitted.axes
    axes.turn, axes.counter = axes.turn @ change, axes.counter @ change
    turned = turned_to(fit, reference)
    np.testing.assert_allclose(turned.coef("theta"), reference.getLoadings(), atol=1e-8)
    np.testing.assert_allclose(turned.getLV() @ turned.getLoadings().T, fit.getLV() @ fit.getLoadings().T, atol=1e-8)
    if term == "temporal axes":
        np.testing.assert_allclose(turned.params["rho_lv"], fit.params["rho_lv"][::-1])


def test_held_out_sites_have_the_normal_likelihood():
    fit = fitted("gaussian", disp_formula="~ 1")
    found = cross_validate(fit, 3, n_jobs=1)
    held = found.folds == 0
    trained = fit.update(y=fit.y[~held])
    mean, covariance = trained.predict(fit.X[held]), trained.getResidualCov().to_numpy()
    np.testing.assert_allclose(found.predicted[held], mean)
    joint = stats.multivariate_normal(cov=covariance).logpdf(fit.y[held] - mean)
    np.testing.assert_allclose(found.site_llf[held], joint, rtol=1e-6)
    np.testing.assert_allclose(found.table["RMSE"], ((fit.y - found.predicted) ** 2).mean() ** 0.5)
    assert found.table["AUC"].isna().all() and "Predictive llf" in str(found)


@pytest.mark.parametrize(("by", "exact"), [("sites", True), ("cells", True), ("cells", False)])
def test_held_out_counts_have_the_integrated_likelihood(by, exact, monkeypatch):
    if not exact:
        monkeypatch.setattr(held_out, "FEW_SPECIES", 0)
    fit, grid = fitted(num_lv=1, formula="~ 1"), np.linspace(-8, 8, 2001)
    found = cross_validate(fit, 3, by=by, n_jobs=1)
    folds = np.broadcast_to(found.folds.to_numpy().reshape(48, -1), fit.y.shape)
    species, joint = np.zeros(8), 0.0
    for held in (folds == fold for fold in range(3)):
        trained = fit.update(y=fit.y.mask(held).dropna(how="all"))
        means = np.exp(trained.params["beta0"].to_numpy() + grid[:, None] * trained.getLoadings().to_numpy().T)
        logs = stats.poisson.logpmf(fit.y.to_numpy()[:, None], means)
        weights = special.log_softmax((logs * ~held[:, None]).sum(axis=2) - grid**2 / 2, axis=1)
        species += (special.logsumexp(logs + weights[:, :, None], axis=1) * held).sum(axis=0)
        joint += special.logsumexp((logs * held[:, None]).sum(axis=2) + weights, axis=1).sum()
    assert found.llf == pytest.approx(joint, abs=0.01)
    np.testing.assert_allclose(found.table["llf"], species, rtol=1e-4 if exact else 0.05)


@pytest.mark.parametrize(
    ("key", "term"),
    [
        ("binomial/logit", "spatial rows"),
        ("betaH", "offset"),
        ("ZIP", "missing"),
        ("poisson", "traits"),
        ("poisson", "quadratic"),
        ("poisson", "temporal axes"),
    ],
)
def test_groups_are_held_out_together(key, term):
    fit = fitted(key, term)
    found = cross_validate(fit, 3, groups="plot", n_jobs=1)
    assert (found.folds.groupby(fit.X["plot"]).nunique() == 1).all()
    assert found.table["nobs"].sum() == fit.nobs and np.isfinite(found.table[["llf", "RMSE"]]).all(axis=None)
    assert found.llf < fit.llf


@pytest.mark.parametrize(
    ("row_eff", "dist", "within"),
    [
        ("~ corExp(1|plot)", np.random.default_rng(0).random((12, 2)), False),
        ("~ propto(1|plot, M)", np.eye(12) + 0.5, False),
        ("~ corExp(1|block)", np.random.default_rng(0).random((48, 2)), True),
        ("~ corAR1(1|block)", None, True),
    ],
)
def test_tables_without_labels(row_eff, dist, within):
    y, X, _, _ = zoo.community()
    arguments = {"family": "poisson", "formula": "~ c", "num_lv": 0, "row_eff": row_eff, "corWithin": within}
    numbered = X.reset_index(drop=True).assign(plot=np.arange(48) // 4)
    labelled = gllvm(y, X, dist=dist, offset=X["a"], **arguments)
    bare = gllvm(y.to_numpy(), numbered, dist=dist, offset=X["a"].to_numpy(), **arguments)
    found = [cross_validate(fit, 2, groups=X["plot"].tolist(), n_jobs=1) for fit in (labelled, bare)]
    assert found[0].llf == pytest.approx(found[1].llf) and found[1].table["nobs"].sum() == y.size


def test_a_sites_own_row_effect_is_integrated_over():
    fit = fitted("gaussian", num_lv=0, row_eff="random", disp_formula="~ 1")
    found, expected = cross_validate(fit, 2, by="cells", n_jobs=1), 0.0
    for held in (found.folds == fold for fold in range(2)):
        trained = fit.update(y=fit.y.mask(held), blanks="missing")
        covariance = trained.params["sigma"].item() ** 2 + trained.params["phi"].iloc[0] ** 2 * np.eye(8)
        errors = (fit.y - trained.predict(level=0)).to_numpy()
        expected += stats.multivariate_normal(cov=covariance).logpdf(errors).sum()
        expected -= stats.multivariate_normal(cov=covariance[:4, :4]).logpdf(errors[~held].reshape(48, 4)).sum()
    assert found.llf == pytest.approx(expected)


def test_cells_that_cannot_be_predicted_are_counted():
    y, X, _, _ = zoo.community()
    fit = fitted(y=y + 1, X=X.assign(kind=["z", *X["kind"][1:]]), formula="~ kind", num_lv=0)
    with pytest.warns(DataWarning, match="8 of 384 cells"):
        found = cross_validate(fit, n_jobs=1)
    assert found.site_llf.isna().tolist() == [True] + [False] * 47
    with pytest.raises(InputError, match="at least two"):
        cross_validate(fit, groups=pd.Series(1, y.index))
