"""Axes of every kind: their count of parameters, their scores, and species' niches."""

import numpy as np
import pandas as pd
import pytest
import truths
import zoo
from scipy import linalg

from gllvm_py import gllvm
from gllvm_py._fit.search import make_objective

SITES, SPECIES, COVARIATES = 8, 9, 3
W = np.random.default_rng(1).normal(size=(60, SPECIES)) / 3  # contrasts of species, for their skewness
KINDS = [
    {"num_lv": 1},
    {"num_lv": 3},
    {"num_RR": 1},
    {"num_RR": 3},
    {"num_lv_c": 1},
    {"num_lv_c": 2},
    {"num_lv_c": 1, "num_lv": 1},
    {"num_lv_c": 1, "num_RR": 1},
    {"num_lv_c": 2, "num_RR": 1},
    {"num_RR": 2, "num_lv": 2},
    {"num_lv_c": 1, "num_RR": 1, "num_lv": 1},
    *({kind: 2, "randomB": random} for kind in ("num_RR", "num_lv_c") for random in ("LV", "P", "single", "iid")),
    *({"num_lv_c": 1, "num_RR": 1, "num_lv": 1, "randomB": random} for random in ("LV", "P")),
    *({kind: 2, "quadratic": how} for kind in ("num_lv", "num_RR", "num_lv_c") for how in (True, "LV")),
    *({kind: 2, "lvCor": text} for kind in ("num_lv", "num_lv_c") for text in ("~ (1|year)", "~ corAR1(1|year)")),
    {"num_lv": 2, "row_eff": "fixed"},
    {"num_RR": 2, "row_eff": "fixed"},
    {"num_lv_c": 2, "row_eff": "fixed"},
]
KINDS = [pytest.param(kind, id=", ".join(f"{name}={value}" for name, value in kind.items())) for kind in KINDS]


def fit_of(kind):
    y, X, *_ = zoo.community("gaussian", species=SPECIES)
    explained = {"lv_formula": "~ a + b + c"} if kind.keys() & {"num_RR", "num_lv_c"} else {}
    return gllvm(y, X, family="gaussian", formula="~ 1", n_init=1, **explained, **kind)


def moments(kind, X, take):
    """The predictor's mean, covariance and third cumulants within a site; `take` gives parameters without stint."""
    c, r, u = (kind.get(name, 0) for name in ("num_lv_c", "num_RR", "num_lv"))
    d, random, sites = c + r + u, kind.get("randomB"), np.arange(SITES)
    loadings, explained = take(SPECIES, d), np.arange(d) < c + r
    scales = np.r_[np.ones(c) if random else take(c), np.zeros(r), np.ones(u)]
    rho = take(d) / 3 if "AR1" in kind.get("lvCor", "") else np.zeros(d)
    spreads = [scale**2 * each ** np.abs(sites - sites[:, None]) for scale, each in zip(scales, rho, strict=True)]
    means = np.zeros((SITES, d)) if random else X @ take(COVARIATES, d) * explained
    if random:
        by_axis = take(d) if random in ("LV", "P") else np.ones(d) * (take(1) if random == "single" else 1)
        shared = X * (take(COVARIATES) ** 2 if random == "P" else 1) @ X.T
        spreads = [own + shared * sd**2 for own, sd in zip(spreads, by_axis * explained, strict=True)]
    D = take(SPECIES if kind["quadratic"] is True else 1, d) if "quadratic" in kind else 0
    D = D * np.ones((SPECIES, d))
    mean = take(SPECIES) + (take(SITES, 1) if "row_eff" in kind else 0) + means @ loadings.T
    covariance = skew = 0
    for axis, spread in enumerate(spreads):
        mean = mean - np.outer(means[:, axis] ** 2 + spread.diagonal(), D[:, axis])
        slopes = linalg.block_diag(*(loadings[:, axis] - 2 * np.outer(means[:, axis], D[:, axis]))).T
        covariance = covariance + slopes @ spread @ slopes.T + 2 * np.kron(spread**2, np.outer(D[:, axis], D[:, axis]))
        linear, curved = slopes[:SPECIES, 0], D[:, axis]
        skew = skew - 6 * spread[0, 0] ** 2 * (W @ linear) ** 2 * (W @ curved) - 8 * (spread[0, 0] * W @ curved) ** 3
    return np.r_[mean.ravel(), covariance.ravel(), skew]


def identified(kind):
    """The rank of the Jacobian of the moments, by complex steps."""
    rng = np.random.default_rng(0)
    X, point = rng.normal(size=(SITES, COVARIATES)), rng.normal(size=100)

    def at(values):
        supply = iter(values)
        return moments(kind, X, lambda *shape: np.fromiter(supply, complex, np.prod(shape)).reshape(shape))

    jacobian = np.array([at(point + 1e-20j * step).imag * 1e20 for step in np.eye(len(point))])
    return np.linalg.matrix_rank(jacobian, rtol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_df_is_the_number_of_identified_parameters(kind):
    fit = fit_of(kind)
    assert fit.df == identified(kind) + SPECIES + (len(fit.y) - SITES) * ("row_eff" in kind)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "row_eff" not in kind.values[0]])
def test_scores_times_loadings_make_the_predictor(kind):
    fit = fit_of(kind)
    scores = fit.getLV()
    latent = scores @ fit.getLoadings().T - (scores**2 @ fit.coef("D").T if kind.get("quadratic") is True else 0)
    if kind.get("quadratic") == "LV":
        latent = latent.sub(scores**2 @ fit.params["D"][""], axis=0)
    np.testing.assert_allclose(latent + fit.params["beta0"].to_numpy(), fit.predict(type="link"), atol=1e-3)
    if "num_lv_c" in kind:
        np.testing.assert_allclose(fit.getLV("marginal") + fit.getLV("residual"), scores, atol=1e-8)


def test_unconstrained_axes_are_principal():
    fit = fit_of({"num_lv": 3})
    product = (fit.getLoadings().T @ fit.getLoadings()).to_numpy()
    np.testing.assert_allclose(product, np.diag(np.sort(product.diagonal())[::-1]), atol=1e-8)
    np.testing.assert_allclose(fit.getResidualCov(0), fit.getLoadings() @ fit.getLoadings().T, atol=1e-8)


@pytest.mark.parametrize("axes", [0, 1])
def test_constrained_axes_of_full_rank_are_free_slopes(axes):
    y, X, *_ = zoo.community(sites=96)
    free = gllvm(y, X, family="poisson", formula="~ a + b", num_lv=axes)
    reduced = gllvm(y, X, family="poisson", lv_formula="~ a + b", num_RR=2, num_lv=axes)
    assert (reduced.llf, reduced.df) == (pytest.approx(free.llf, abs=1e-3), free.df)
    pd.testing.assert_frame_equal(reduced.coef(errors=True), free.coef(errors=True), atol=0.02, rtol=0.01)


def test_kinds_of_random_coefficients_are_one_constrained_model():
    fits = [fit_of({"num_RR": 2, "randomB": random}) for random in ("LV", "single", "iid")]
    np.testing.assert_allclose([fit.llf for fit in fits], fits[0].llf, atol=1e-3)


def test_niches_of_one_covariate_are_those_of_a_parabola():
    rng = np.random.default_rng(0)
    x = rng.normal(size=120)
    X = pd.DataFrame({"x": (x - x.mean()) / x.std()})
    y = rng.poisson(np.exp(2 - 0.5 * (X.to_numpy() - [-0.8, 0.3, 0.6, 1.0, 1.2]) ** 2))
    fit = gllvm(y, X, family="poisson", num_RR=1, quadratic=True)
    parabola = gllvm(y, X, family="poisson", formula="~ x + I(x^2)", num_lv=0)
    assert (fit.llf, fit.df) == (pytest.approx(parabola.llf, abs=1e-3), parabola.df)
    (b, c), covariance = parabola.coef().to_numpy().T, parabola.cov_params().loc["Xcoef", "Xcoef"].to_numpy()
    optima, tolerances = fit.optima(errors=True), fit.tolerances(errors=True)
    np.testing.assert_allclose(optima["estimate"] * fit.coef("LvXcoef").squeeze(), -b / (2 * c), atol=2e-3)
    np.testing.assert_allclose(tolerances["estimate"], (-2 * c) ** -0.5, atol=2e-3)
    for table, slopes in ((optima, [-0.5 / c, 0.5 * b / c**2]), (tolerances, [0 * c, (-2 * c) ** -1.5])):
        jacobian = linalg.block_diag(*np.transpose(slopes))
        np.testing.assert_allclose(table["std_err"], np.sqrt(np.diag(jacobian @ covariance @ jacobian.T)), rtol=0.03)


def test_niches_on_a_latent_gradient():
    fit = gllvm(**truths.unimodal_axis(1).arguments | {"quadratic": True}, n_init=1)
    optima, tolerances, length = fit.optima(errors=True), fit.tolerances(errors=True), fit.gradient_length().iloc[0]
    truth = np.linspace(-1.5, 1.5, 15) * np.sign(optima["estimate"].iloc[-1])
    assert (np.abs(optima["estimate"] - truth) < 3 * optima["std_err"]).all()
    assert (np.abs(tolerances["estimate"] - 1) < 3 * tolerances["std_err"]).all()
    assert length["estimate"] == pytest.approx(4 / tolerances["estimate"].median())
    assert length["lower"] < 4 < length["upper"] < 5


def test_a_concurrent_axis_without_residual_is_constrained():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"])
    y = np.exp(1.5 + np.outer(X["a"] - X["b"], np.linspace(-0.3, 0.6, 8))).round()
    concurrent, constrained = (gllvm(y, X, family="poisson", **{kind: 1}) for kind in ("num_lv_c", "num_RR"))
    assert concurrent.llf == pytest.approx(constrained.llf, abs=1e-3)
    assert concurrent.on_boundary.to_dict() == {("sigma_lv", "", "CLV1"): 0}
    assert "in effect a constrained axis" in " ".join(concurrent.summary().notes)
    np.testing.assert_allclose(concurrent.bse["LvXcoef"], constrained.bse["LvXcoef"], rtol=0.02)


@pytest.mark.parametrize("quadratic", [False, "LV"])
def test_errors_under_covariates_own_variances_do_not_depend_on_the_start(quadratic):
    y, X, *_ = zoo.community(sites=120, species=12)
    axes = {"num_lv_c": 1, "num_RR": 1, "quadratic": quadratic}
    fit = gllvm(y, X, lv_formula="~ a + b + c", randomB="P", family="poisson", n_init=1, **axes)
    inner, x = fit._fitted, fit._fitted.x.copy()
    objective = make_objective(inner.problem, "QVA", inner.model.settings.penalty, 1)
    assert objective(x).value == pytest.approx(fit.llf, abs=1e-4)
    x[inner.model.terms.ordination.factor.index] *= 3
    again = fit.update(start_fit=type(fit)(inner.with_solution(x=x)))
    assert again.llf == pytest.approx(fit.llf, abs=1e-3)
    np.testing.assert_allclose(again.bse["sigma_lv"], fit.bse["sigma_lv"], rtol=0.01)
