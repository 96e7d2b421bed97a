"""Gradients and the structured Hessian, against differences."""

import numpy as np
import pytest
import zoo
from scipy import sparse

from gllvm_py import gllvm
from gllvm_py._fit.covariance import Covariance
from gllvm_py._fit.curvature import Curvature
from gllvm_py._fit.information import Information
from gllvm_py._fit.search import make_objective
from gllvm_py.exceptions import InputError

pytestmark = pytest.mark.filterwarnings("ignore::gllvm_py.exceptions.GllvmWarning")
METHODS = ["QVA", "VA", "EVA", "LA"]


def near_optimum(key, term, method, **sizes):
    try:
        fit = gllvm(**zoo.arguments(key, term, **sizes), method=method, n_init=1, maxiter=8)
    except InputError as error:
        assert "method" in str(error).lower()
        pytest.skip(str(error))
    model = fit._fitted.model
    objective = make_objective(model.problem, method, model.settings.penalty, 1)
    x = fit._fitted.x + 0.02 * np.random.default_rng(0).normal(size=len(fit._fitted.x)) * ~model.problem.held
    return objective, objective(x, None, 1e-14)


def assert_gradient(objective, point):
    problem, rng = objective.problem, np.random.default_rng(1)
    parts = [problem.hyper[[k]] for k in range(len(problem.hyper))]
    for side in problem.sides:
        parts += [*side.local_index.T, side.shared_index]
    for index in parts:
        direction = np.zeros(len(point.x))
        direction[index] = rng.normal(size=len(index)) * ~problem.held[index]
        up, down = (objective(point.x + step * direction, point, 1e-14).value for step in (1e-5, -1e-5))
        assert point.gradient @ direction == pytest.approx((up - down) / 2e-5, rel=2e-4, abs=2e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("key", zoo.FAMILIES)
def test_gradient_of_each_family(key, method):
    assert_gradient(*near_optimum(key, "latent", method))


@pytest.mark.parametrize("method", ["QVA", "LA"])
@pytest.mark.parametrize("key", ["negative.binomial", "binomial/logit"])
@pytest.mark.parametrize("term", zoo.TERMS)
def test_gradient_of_each_term(term, key, method):
    assert_gradient(*near_optimum(key, term, method))


HESSIAN_CASES = [(key, "latent") for key in zoo.FAMILIES] + [
    (key, term) for term in zoo.TERMS for key in ("negative.binomial", "binomial/logit")
]


@pytest.mark.parametrize("sizes", [{"sites": 16, "species": 5}, {"sites": 12, "species": 24}], ids=["tall", "wide"])
@pytest.mark.parametrize(("key", "term"), HESSIAN_CASES)
def test_covariance_inverts_the_hessian(key, term, sizes):
    objective, point = near_optimum(key, term, "QVA", **sizes)
    problem, size = objective.problem, len(point.x)

    def gradient(x):
        """With the fields' covariances held, as the blocks hold them."""
        loaded = objective.load(x)
        cells = objective.one_pass(x, objective.tables(x, loaded), point.cells.shared)
        return objective.through_means(x, cells, loaded)[1]

    curvature = Curvature(objective, point, 5)
    hessian = np.array([(gradient(point.x - step) - gradient(point.x + step)) / 2e-5 for step in 1e-5 * np.eye(size)])
    hessian[:, problem.hyper], hessian[problem.hyper] = curvature.border, curvature.border.T
    free = np.flatnonzero(~problem.held)
    hessian = hessian[np.ix_(free, free)]
    ridge = 1 + 2 * max(-np.linalg.eigvalsh(hessian)[0], 0)
    covariance = Covariance(Information(curvature, np.full(size, ridge), []))
    found = covariance(sparse.eye_array(size, format="csr")[free], len(free))[0]
    np.testing.assert_allclose(found, np.linalg.inv(hessian + ridge * np.eye(len(free))), atol=2e-3 / ridge)


@pytest.mark.parametrize("sizes", [{}, {"sites": 16, "species": 40}], ids=["tall", "wide"])
@pytest.mark.parametrize("term", ["latent", "concurrent", "nested rows", "fixed rows", "traits"])
def test_draws_have_the_covariance(term, sizes):
    fitted = gllvm(**zoo.arguments("gaussian", term, **sizes), n_init=1)._fitted
    size = len(fitted.x)
    expected = fitted.covariance(sparse.eye_array(size, format="csr"), size)[0]
    draws = fitted.covariance.draw(6000, np.random.default_rng(0))
    sds = np.sqrt(expected.diagonal()) + 1e-6
    assert np.abs((np.cov(draws) - expected) / np.outer(sds, sds)).max() < 0.1


def test_a_held_parameter_adds_no_variance():
    """Later cut-offs are sums that start from the first, which is held at zero."""
    fit = gllvm(zoo.community("ordinal", sites=400)[0], family="ordinal", zeta_struc="common", num_lv=0)
    assert (fit.bse["zeta"] < 0.1).all()
