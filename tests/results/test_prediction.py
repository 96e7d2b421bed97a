"""Predictions against Monte Carlo averages, numerical integrals and textbook formulas, from reported parameters."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import zoo
from scipy import special, stats
from scipy.spatial.distance import cdist

from gllvm_py import gllvm
from gllvm_py.exceptions import DataWarning, InputError
from gllvm_py.inference.prediction import Prediction
from gllvm_py.inference.request import Request

GRID = np.linspace(-8, 8, 8001)


def fitted(key="poisson", term="latent", **changes):
    return gllvm(**zoo.arguments(key, term) | changes, n_init=1, n_jobs=1)


def fixed_part(fit, X):
    slopes = fit.coef("Xcoef")
    return X[slopes.columns].to_numpy() @ slopes.to_numpy().T + fit.params["beta0"].to_numpy()


@pytest.fixture(scope="module")
def counts():
    return fitted()


@pytest.mark.parametrize("key", zoo.FAMILIES)
def test_new_sites_get_the_average_of_simulated_tables(key):
    fit = gllvm(**zoo.arguments(key, "latent", sites=32, species=5), n_init=1, n_jobs=1)
    drawn = fit.simulate(600).to_numpy().reshape(600, *fit.y.shape)
    checks = {"response": drawn}
    if fit._fitted.model.tables.kinds[0].zero_is_absence:
        checks |= {"presence": drawn > 0, "richness": (drawn > 0).sum(axis=2)}
    for kind, values in checks.items():
        totals = values.sum(axis=1)
        error = fit.predict(fit.X, type=kind).sum(axis=0) - totals.mean(axis=0)
        assert np.all(np.abs(error) < 4.5 * totals.std(axis=0) / np.sqrt(600) + 0.01), kind


@pytest.mark.parametrize(
    ("key", "term", "changes"),
    [
        ("poisson", "concurrent", {}),
        ("poisson", "quadratic", {}),
        ("binomial", "quadratic", {}),
        ("poisson", "quadratic, concurrent", {}),
        ("poisson", "nested rows", {}),
        ("poisson", "temporal axes", {}),
        ("poisson", "latent", {"row_eff": "random", "num_lv": 3}),
    ],
)
def test_unknown_groups_are_averaged_over(key, term, changes):
    fit = fitted(key, term, **changes)
    totals = fit.simulate(1500).to_numpy().reshape(1500, *fit.y.shape).sum(axis=1)
    error = fit.predict(fit.X[["a", "b", "c", "kind"]]).sum() - totals.mean(axis=0)
    assert np.all(np.abs(error) < 4.5 * totals.std(axis=0) / np.sqrt(1500))


def test_fitted_sites_use_their_scores_and_level_zero_drops_them(counts):
    fixed = fixed_part(counts, counts.X)
    np.testing.assert_allclose(counts.predict(type="link"), fixed + counts.getLV() @ counts.getLoadings().T)
    np.testing.assert_allclose(counts.predict(level=0), np.exp(fixed))
    np.testing.assert_allclose(counts.predict(counts.X, level=0), np.exp(fixed))
    variance = (counts.getLoadings() ** 2).sum(axis=1).to_numpy()
    np.testing.assert_allclose(counts.predict(counts.X), np.exp(fixed + variance / 2))


@pytest.mark.parametrize("term", zoo.TERMS)
def test_the_training_covariates_replay_the_fitted_predictor(term):
    arguments = zoo.arguments("poisson", term)
    fit = gllvm(**arguments, n_init=1, n_jobs=1)
    level = 0 if fit._fitted.problem.shape.local_axes else 1
    replayed = fit.predict(fit.X[::-1], type="link", level=level, offset=arguments.get("offset"))[::-1]
    difference = (replayed - fit.predict(type="link", level=level)).to_numpy()
    # A new site cannot have a fixed effect of its own, and gets the average.
    difference = difference[fit.y.any(axis=1)].mean(axis=0) if term == "fixed rows" else difference
    np.testing.assert_allclose(difference, 0, atol=1e-8)


@pytest.mark.parametrize("quadratic", [False, True])
@pytest.mark.parametrize("scale", [1, 300])
def test_given_matches_a_numerical_posterior(quadratic, scale):
    fit = fitted(num_lv=1, quadratic=quadratic, offset=0.0)
    X, loadings = fit.X.iloc[:6], fit.getLoadings().to_numpy().T
    curve = GRID[:, None] * loadings - (GRID[:, None] ** 2 * fit.coef("D").to_numpy().T if quadratic else 0)
    means = scale * np.exp(fixed_part(fit, X)[:, None] + curve)
    given = pd.DataFrame(np.random.default_rng(0).poisson(means[:, 4400, :4]), X.index, fit.y.columns[:4], float)
    given.iloc[0, 1] = given.iloc[1] = np.nan
    logs = np.nansum(stats.poisson.logpmf(given.to_numpy()[:, None], means[:, :, :4]), axis=2) - GRID**2 / 2
    expected = np.einsum("ig,igj->ij", special.softmax(logs, axis=1), means)
    np.testing.assert_allclose(fit.predict(X, given=given.iloc[::-1, ::-1], offset=np.log(scale)), expected, rtol=2e-3)


@pytest.mark.parametrize("axes", [2, 3, 4])
def test_given_is_the_conditional_normal_for_gaussian_responses(axes):
    fit = gllvm(**zoo.arguments("gaussian", "latent", species=14) | {"num_lv": axes}, disp_formula="~ 1", n_init=1)
    mean, covariance, given = fixed_part(fit, fit.X), fit.getResidualCov().to_numpy(), fit.y.iloc[:, :6]
    expected = mean[:, 6:] + (given - mean[:, :6]) @ np.linalg.solve(covariance[:6, :6], covariance[:6, 6:])
    np.testing.assert_allclose(fit.predict(fit.X, given=given).iloc[:, 6:], expected, atol=1e-4)


def test_spatial_effects_are_kriged():
    y, X, _, _ = zoo.community()
    rng = np.random.default_rng(1)
    coords = pd.DataFrame(rng.random((12, 2)), X["plot"].unique(), ["east", "north"])
    y = y + rng.poisson(np.exp(3 * coords.loc[X["plot"], ["east"]].to_numpy()), y.shape)
    fit = gllvm(y, X, family="poisson", formula="~ 1", num_lv=0, row_eff="~ corExp(1|plot)", dist=coords)
    places = pd.DataFrame(rng.random((3, 2)), ["x", "y", "z"], coords.columns)
    (effects,), reach, sd = fit.random_effects.values(), fit.params["range_row"].item(), fit.params["sigma"].item()
    towards = np.exp(-cdist(coords, places) / reach)
    weights = np.linalg.solve(np.exp(-cdist(coords, coords) / reach), towards)
    shift = weights.T @ effects.loc[coords.index].to_numpy() + sd**2 * (1 - (weights * towards).sum(0))[:, None] / 2
    expected = np.exp(fit.params["beta0"].to_numpy() + shift)
    by_site = fit.predict(pd.DataFrame(index=places.index), coords=places.iloc[::-1, ::-1])
    by_level = fit.predict(pd.DataFrame({"plot": ["x", "y", "z", "p0"]}), coords=places)
    np.testing.assert_allclose(by_site, expected, rtol=1e-5)
    np.testing.assert_allclose(by_level, np.vstack([expected, fit.predict().iloc[0]]), rtol=1e-5)
    with pytest.raises(InputError, match="2 columns"):
        fit.predict(pd.DataFrame(index=places.index), coords=places[["east"]])


def test_later_years_decay_towards_zero():
    y, X, _, _ = zoo.community()
    fit = fitted(term="row slopes", row_eff="~ corAR1(1|year)", y=y.add(X["year"] - 2001, axis=0))
    (effects,), rho = fit.random_effects.values(), fit.params["rho_row"].item()
    link = fit.predict(pd.DataFrame({"year": [2011, 2013]}), type="link") - fit.params["beta0"].to_numpy()
    np.testing.assert_allclose(link.iloc[:, 0], effects.loc[2010].item() * rho ** np.array([1, 3]), atol=1e-7)


def test_new_species_follow_their_traits():
    arguments = zoo.arguments("poisson", "traits") | {"randomX": None, "formula": "~ a + a:size", "num_lv": 0}
    fit = gllvm(**arguments)
    traits = arguments["TR"].rename(index=str.upper)
    new, old = fit.predict(fit.X, type="link", TR=traits), fit.predict(fit.X, type="link")
    intercepts = fit.params["beta0"].to_numpy()
    assert new.columns.equals(traits.index)
    np.testing.assert_allclose(new, old - intercepts + intercepts.mean())
    np.testing.assert_allclose(fit.predict(fit.X, TR=traits), np.exp(new + intercepts.var() / 2))


@pytest.mark.parametrize("key", ["poisson", "negative.binomial", "negative.binomial1", "ZIP", "ZINB", "tweedie"])
def test_presence_is_the_chance_of_no_zero(key):
    fit = fitted(key, "glm")
    X, inner = fit.X.assign(a=np.linspace(-30, 30, 48)), fit._fitted
    expected = inner.model.community.apply(
        "presence", fit.predict(X, type="link").to_numpy(), inner.theta, np.ones((1, 1))
    )
    np.testing.assert_allclose(fit.predict(X, type="presence"), expected, atol=1e-6)


def test_offsets():
    fit = fitted(term="offset")
    with pytest.raises(InputError, match="offset"):
        fit.predict(fit.X)
    shuffled = fit.X["a"].sample(frac=1, random_state=0)
    expected = fit.predict(fit.X, offset=0).mul(np.exp(fit.X["a"]), axis=0)
    pd.testing.assert_frame_equal(fit.predict(fit.X, offset=shuffled), expected)
    np.testing.assert_allclose(fit.predict(offset=0).mul(np.exp(0.2 * fit.X["b"]), axis=0), fit.predict())
    in_formula = fit.update(offset=None, formula="~ c + offset(0.2 * b)")
    np.testing.assert_allclose(in_formula.predict(fit.X), fit.predict(fit.X, offset=0.2 * fit.X["b"]), rtol=5e-3)
    np.testing.assert_allclose(in_formula.predict(), fit.predict(), rtol=5e-3)


def test_trials():
    fit = fitted("binomial/logit", Ntrials=np.resize([8, 9, 10, 11, 12], (48, 8)))
    with pytest.raises(InputError, match="Ntrials"):
        fit.predict(fit.X)
    with pytest.raises(InputError, match="whole numbers"):
        fit.predict(fit.X, Ntrials=-1)
    once = fit.predict(fit.X, Ntrials=1)
    np.testing.assert_allclose(fit.predict(fit.X, Ntrials=5), 5 * once)
    np.testing.assert_allclose(fit.predict(fit.X, Ntrials=1, type="presence"), once)


def test_ordinal_classes_keep_their_names():
    y, names = zoo.community("ordinal")[0], ["none", "few", "some", "many"]
    y = y.apply(lambda column: pd.Categorical.from_codes(column.clip(upper=2 + (column.name > "spb")), names, True))
    fit = fitted("ordinal", y=y)
    chances, classes = fit.predict(fit.X, type="probabilities"), fit.predict(fit.X, type="class")
    np.testing.assert_allclose(chances.T.groupby("species").sum(), 1)
    np.testing.assert_allclose(1 - chances.xs("none", axis=1, level="class"), fit.predict(fit.X, type="presence"))
    assert (classes["spc0"] == chances["spc0"].idxmax(axis=1)).all()
    np.testing.assert_allclose(fit.predict(fit.X, given=y.iloc[:, :3]), fit.predict(fit.X, given=fit.y.iloc[:, :3]))
    with pytest.warns(DataWarning, match="never recorded for 'spa0'"):
        fit.predict(fit.X, given=fit.y[["spa0"]] * 0 + 3)


def test_a_mixture_of_families():
    y = zoo.community("betaH")[0].assign(spa0=zoo.community()[0]["spa0"])
    fit = fitted("betaH", y=y, family=["poisson"] + ["betaH"] * 7, num_lv=1)
    loading, fixed = fit.getLoadings().iloc[0].item(), fixed_part(fit, fit.X)[:, 0]
    np.testing.assert_allclose(fit.predict(fit.X)["spa0"], np.exp(fixed + loading**2 / 2), rtol=1e-6)
    assert fit.predict(fit.X, type="link").shape == (48, 15)
    assert fit.predict(fit.X, given=y.iloc[:, :2], type="presence").shape == y.shape


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.assign(kind="z"), "'z'"),
        (lambda X: X.drop(columns="a"), "'a'"),
        (lambda X: X.assign(a=X["a"].mask(X.index == "s3")), "s3"),
    ],
)
def test_unusable_covariates_are_named(change, message):
    fit = fitted(term="glm")
    with pytest.raises(InputError, match=message):
        fit.predict(change(fit.X))


def test_requests_that_make_no_sense_are_refused(counts):
    X, y = counts.X, counts.y
    for options, message in [
        ({"type": "class"}, "ordinal"),
        ({"given": y, "level": 0}, "level=0"),
        ({"given": y.rename(columns={"spa0": "other"})}, "other"),
        ({"given": -y}, "given has a negative"),
        ({"given": y.iloc[:5]}, "given lacks"),
        ({"coords": X[["a", "b"]]}, "corExp"),
        ({"Ntrials": 3}, "Ntrials"),
        ({"TR": X}, "fourth corner"),
    ]:
        with pytest.raises(InputError, match=message):
            counts.predict(X, **options)


def test_any_labels_and_any_number_of_rows(counts):
    repeated = counts.predict(counts.X.iloc[[0, 0, 1]])
    pd.testing.assert_frame_equal(repeated, counts.predict(counts.X).iloc[[0, 0, 1]])
    pd.testing.assert_frame_equal(counts.predict(counts.X.iloc[:1]), repeated.iloc[:1])
    one = counts.predict(counts.X, given=counts.y["spa0"])
    pd.testing.assert_frame_equal(one, counts.predict(counts.X, given=counts.y[["spa0"]]))


def test_memory_stays_near_the_size_of_the_result(counts):
    X = pd.DataFrame({"c": np.linspace(-2, 2, 1_000_000)})
    tracemalloc.start()
    predicted = counts.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * predicted.to_numpy().nbytes
    pd.testing.assert_frame_equal(predicted.iloc[::9999], counts.predict(X.iloc[::9999]))


def test_blocks_do_not_change_the_answer():
    fit = fitted(term="spatial rows", num_lv=1, offset=np.linspace(0, 1, 48))
    X = fit.X.drop(columns="plot")
    request = Request(X, given=fit.y.iloc[:, :3], offset=X["a"], coords=X[["b", "c"]])
    whole = Prediction(fit._fitted, request)
    parts = [whole.values(fit._fitted.x, block) for block in whole.blocks(40)]
    np.testing.assert_allclose(np.vstack(parts), whole(fit._fitted.x), rtol=1e-6)


def test_intervals_match_the_covariance_of_the_parameters(counts):
    found = counts.get_prediction(pd.DataFrame({"c": [0.0]}), type="link", draws=4000)
    errors = counts.bse["beta0"].to_numpy()
    np.testing.assert_allclose(found.se_mean.iloc[0], errors, rtol=0.06)
    np.testing.assert_allclose((found.upper - found.lower).iloc[0], 2 * 1.96 * errors, rtol=0.1)
    assert len(counts.get_prediction(type="richness", draws=20).summary_frame()) == 48


def test_simulation(counts):
    assert counts.simulate(seed=1).equals(counts.simulate(seed=1))
    assert not counts.simulate(seed=1).equals(counts.simulate(seed=2))
    means = counts.simulate(400, conditional=True).groupby("site", sort=False).mean()
    assert (np.abs(means - counts.fittedvalues) < 5 * np.sqrt(counts.fittedvalues / 400)).all(axis=None)


def test_simulated_scores_do_not_repeat_covariates_drawn_with_the_same_seed(counts):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(48, 2)), counts.y.index, ["a", "b"])
    assert np.abs(np.log1p(counts.simulate(seed=0)).apply(X.corrwith)).max(axis=None) < 0.45


def test_goodness_of_fit(counts):
    y, predicted = counts.y.to_numpy().ravel(), counts.fittedvalues.to_numpy().ravel()
    chance, null = -np.expm1(-predicted), stats.poisson.logpmf(counts.y, counts.y.mean()).sum()
    expected = {
        "cor": stats.pearsonr(y, predicted).statistic,
        "scor": stats.spearmanr(y, predicted).statistic,
        "RMSE": np.sqrt(np.mean((y - predicted) ** 2)),
        "TjurR2": chance[y > 0].mean() - chance[y == 0].mean(),
        "AUC": (chance[y > 0, None] > chance[y == 0]).mean(),
        "McFaddenR2": 1 - counts.llf / null,
    }
    assert counts.goodnessOfFit(list(expected)).to_dict() == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(
        counts.goodnessOfFit("MAE", species=True)["MAE"], (counts.y - counts.fittedvalues).abs().mean()
    )


def test_wald_tests_of_a_factor_match_its_covariance():
    fit = fitted(term="glm")
    rows = [row for row in fit.params.index if row[:2] == ("Xcoef", "spa0") and "kind" in row[2]]
    slopes, covariance = fit.params[rows].to_numpy(), fit.cov_params().loc[rows, rows].to_numpy()
    assert fit.wald_test_terms().loc[("kind", "spa0"), "statistic"] == pytest.approx(
        slopes @ np.linalg.solve(covariance, slopes)
    )
    contrast, weights = fit.t_test_pairwise("kind").loc[("spa0", "w - v")], np.array([-1, 1])
    assert contrast["estimate"] == pytest.approx(weights @ slopes)
    assert contrast["std_err"] == pytest.approx(np.sqrt(weights @ covariance @ weights))
