"""Every family through all that a result offers."""

import numpy as np
import pandas as pd
import pytest
import truths
import zoo
from matplotlib.figure import Figure
from scipy import stats

from gllvm_py import gllvm

pytestmark = pytest.mark.filterwarnings("error")
MIXTURE = ["ZINB", "binomial", "ordinal", "gaussian", "gamma", "tweedie", "betaH", "orderedBeta"]


@pytest.fixture(scope="module", params=zoo.FAMILIES)
def case(request):
    truth = truths.gradients(request.param, 0, 0.6, sites=160, species=16)
    return request.param, truth, gllvm(**truth.arguments, n_init=1)


def assert_offers_everything(fit):
    table = fit.summary_frame().drop(fit.on_boundary.index)
    assert fit.converged
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()
    assert f"{fit.llf:.3f}" in str(fit.summary())
    assert fit.fittedvalues.sum().sum() == pytest.approx(fit.y.sum().sum(), rel=0.15, abs=10)
    assert stats.kstest(fit.resid.to_numpy().ravel(), "norm").statistic < 0.06
    correlations = fit.getResidualCor()
    assert np.allclose(np.diag(correlations), 1) and np.linalg.eigvalsh(correlations)[0] > -1e-9
    np.testing.assert_allclose(fit.varPartitioning().proportions.sum(axis=1), 1)
    assert fit.ordiplot(ax=Figure().subplots()).has_data()


def test_results(case):
    assert_offers_everything(case[2])


def test_recovery(case):
    key, truth, fit = case
    scores = truth.scores(fit)
    slopes = fit.coef(errors=True)[:16]
    assert (np.abs(slopes["estimate"] - truth.slopes) < 4 * slopes["std_err"]).all()
    assert scores["variance ratio"] == pytest.approx(1, abs=0.4)
    for block, value in truth.values.items():
        assert fit.params[block].median() == pytest.approx(value, rel=0.35)
    if key.startswith("ordinal"):
        np.testing.assert_allclose(fit.params["zeta"].groupby("term").median(), zoo.CUTOFFS[1:], atol=0.15)


@pytest.mark.parametrize("method", ["EVA", "LA"])
def test_other_methods_land_nearby(case, method):
    key, truth, _ = case
    fit, other = (gllvm(**truth.arguments | {"num_lv": 1}, penalty=1.0, n_init=1, method=m) for m in ("QVA", method))
    assert other.converged, key
    assert other.llf == pytest.approx(fit.llf, abs=12)
    np.testing.assert_allclose(other.bse["Xcoef"], fit.bse["Xcoef"], rtol=0.3)


def test_a_mixture_of_families():
    rng = np.random.default_rng(0)
    x, keys = rng.normal(size=(150, 1)), 2 * MIXTURE
    eta = 0.4 + 0.4 * x + rng.normal(size=(150, 2)) @ rng.normal(0, 0.5, (2, len(keys)))
    y = zoo.labelled(np.column_stack([zoo.draw(key, own, rng) for key, own in zip(keys, eta.T, strict=True)]))
    assert_offers_everything(gllvm(y, pd.DataFrame({"x": x[:, 0]}, y.index), family=keys, n_init=1))


def test_ordered_categories_may_skip_a_class():
    y = zoo.community("ordinal", sites=80)[0]
    y["spa0"] = y["spa0"].replace(2, 3)
    kind = pd.CategoricalDtype(["none", "few", "some", "many"], ordered=True)
    named = y.apply(lambda codes: pd.Categorical.from_codes(codes, dtype=kind))
    numbered, labelled = (gllvm(each, family="ordinal", num_lv=1) for each in (y + 1, named))
    assert labelled.llf == pytest.approx(numbered.llf, abs=1e-4)
    assert numbered.params["zeta"]["spa0"].index.tolist() == ["2|4"]
    assert labelled.params["zeta"]["spa0"].index.tolist() == ["few|many"]
    assert labelled.df == 2 * 8 + 2 * 8


def test_power_counts_only_if_estimated():
    y = zoo.community("tweedie")[0]
    free = gllvm(y, family="tweedie", num_lv=1)
    held = free.update(Power=free.params["Power"].item())
    assert (free.df, held.df, held.llf) == (25, 24, pytest.approx(free.llf, abs=1e-3))


def test_cover_without_ones_holds_the_upper_cutoff():
    y = zoo.community("orderedBeta", sites=80)[0]
    full, open_ended = (gllvm(each, family="orderedBeta", num_lv=1) for each in (y, y.clip(upper=0.99)))
    assert full.params["zeta"]["", "cover|1"] == pytest.approx(2, abs=0.4)
    assert open_ended.converged and open_ended.df == full.df - 1


@pytest.mark.parametrize("method", ["QVA", "VA", "LA"])
def test_cover_that_is_all_or_nothing_has_a_bernoulli_likelihood(method):
    y, X, *_ = zoo.community("orderedBeta", sites=80)
    y["spa0"] = y["spa0"].round()
    shared = {"X": X, "formula": "~ a", "num_lv": 0, "method": method}
    whole, rest = (gllvm(each, family="orderedBeta", **shared) for each in (y, y.drop(columns="spa0")))
    alone = gllvm(y[["spa0"]], family="binomial", **shared)
    assert (whole.llf, whole.df) == (pytest.approx(rest.llf + alone.llf, abs=1e-3), rest.df + alone.df)
    np.testing.assert_allclose(whole.fittedvalues["spa0"], alone.fittedvalues["spa0"], atol=1e-3)
    assert whole.update(num_lv=1, n_init=1).converged


def test_richer_count_families_fit_at_least_as_well():
    y = zoo.community("poisson")[0]
    poisson, nb, zip_, zinb = (gllvm(y, family=name).llf for name in ("poisson", "negative.binomial", "ZIP", "ZINB"))
    assert min(zinb - nb, zinb - zip_, zip_ - poisson, nb - poisson) > -0.05
