"""The climb and the search over starts."""

import numpy as np
import pandas as pd
import pytest
import truths
import zoo
from scipy import sparse
from scipy.spatial.distance import cdist

from gllvm_py import gllvm
from gllvm_py._fit.search import make_objective
from gllvm_py._linalg.sparse_cholesky import SparseCholesky
from gllvm_py.covariance import range_limits, spatial
from gllvm_py.covariance.spatial import ExactMatern, NeighbourMatern
from gllvm_py.exceptions import TooLargeError


def test_a_variance_between_two_quadrature_rules_does_not_stall_the_climb():
    assert gllvm(**truths.fourth_corner("negative.binomial", 70, 0.0, species=60).arguments).converged


def precision_of(structure, angle):
    values, log_determinant = structure.precision(angle)
    matrix = np.zeros((structure.size,) * 2)
    np.add.at(matrix, (structure.rows, structure.columns), values)
    return matrix, log_determinant


@pytest.mark.parametrize(("kappa", "most_divergence"), [(0.5, 0.02), (1.5, 0.1)])
def test_nearest_neighbours_are_close_to_the_exact_process(kappa, most_divergence):
    places = np.random.default_rng(0).random((400, 2))
    structure = spatial(places, kappa, range_limits(places))
    assert isinstance(structure, NeighbourMatern)
    precision, log_determinant = precision_of(structure, -0.15)
    h = cdist(places, places) / structure.natural(-0.15)
    exact = (1 + (kappa > 1) * h) * np.exp(-h)
    assert log_determinant == pytest.approx(np.linalg.slogdet(precision)[1])
    divergence = 0.5 * (np.vdot(precision, exact) - 400 - log_determinant - np.linalg.slogdet(exact)[1])
    assert 0 < divergence / 400 < most_divergence


def test_a_fit_by_nearest_neighbours_agrees_with_the_exact_one(monkeypatch):
    rng = np.random.default_rng(1)
    places = rng.random((310, 2))
    effect = 0.8 * np.linalg.cholesky(np.exp(-cdist(places, places) / 0.15)) @ rng.normal(size=310)
    y = rng.poisson(np.exp(0.5 + effect[:, None]), (310, 8))
    design = pd.DataFrame({"plot": range(310)})
    near = gllvm(y, family="poisson", num_lv=0, studyDesign=design, row_eff="~ corExp(1|plot)", dist=places)
    monkeypatch.setitem(spatial.__globals__, "NeighbourMatern", ExactMatern)
    exact = near.update()
    assert 0 < abs(near.llf - exact.llf) < 3
    for block in ("sigma", "range_row"):
        assert abs(near.params[block].item() - exact.params[block].item()) < 0.5 * exact.bse[block].item()


def test_sparse_factor_solves_and_inverts():
    rng = np.random.default_rng(2)
    root = np.eye(120) + rng.normal(size=(120, 120)) * (rng.random((120, 120)) < 0.015)
    matrix, right = root @ root.T + np.eye(120), rng.normal(size=(120, 3))
    rows, columns = np.nonzero(matrix)
    cholesky = SparseCholesky(120, rows, columns)
    factor = cholesky.assemble(matrix[rows, columns])
    assert cholesky.factor(factor) == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(cholesky.solve(factor, right), np.linalg.solve(matrix, right), atol=1e-10)
    np.testing.assert_allclose(cholesky.inverse_entries(factor), np.linalg.inv(matrix)[rows, columns], atol=1e-10)
    assert np.isnan(cholesky.factor(cholesky.assemble(-matrix[rows, columns])))


@pytest.mark.filterwarnings("ignore::gllvm_py.exceptions.GllvmWarning")
@pytest.mark.parametrize("key", ["ZIP", "betaH", "ordinal"])
@pytest.mark.parametrize("term", ["offset", "missing", "common intercept", "fixed rows", "temporal axes", "traits"])
def test_every_start_is_the_same_to_the_last_bit_in_any_order(key, term):
    arguments = zoo.arguments(key, term, sites=24) | {"n_init": 2, "maxiter": 40}
    shuffled = arguments["y"].sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    fit, other = gllvm(**arguments), gllvm(**arguments | {"y": shuffled})
    assert fit.starts.tolist() == other.starts.tolist()
    pd.testing.assert_frame_equal(fit.predict(type="link"), other.predict(type="link"), check_like=True, atol=1e-9)
    model = fit._fitted.model
    if model.problem.alias is None:
        again = make_objective(model.problem, "QVA", model.settings.penalty, 1).for_errors(fit._fitted.x)
        assert again.value == pytest.approx(fit.starts.max(), abs=1e-2)


def test_a_table_too_large_for_memory_is_refused_before_it_is_read():
    with pytest.raises(TooLargeError, match="GB"):
        gllvm(sparse.csr_array((10**6, 10**6)), family="poisson")


def test_the_best_start_is_finished_under_one_quadrature_rule():
    """Its value under the rule it was screened with was one that no step under the final rule could match."""
    assert gllvm(**truths.gradients("ZIP", 3, 0.6, sites=200, species=20).arguments).converged
