"""Every method of a result, before and after saving, on every family paired with every kind of structure."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import zoo

from gllvm_py import GLLVMResults, gllvm, load

pytestmark = pytest.mark.filterwarnings("ignore::gllvm_py.exceptions.DataWarning")

SIZES = {"sites": 32, "species": 6}
ORDINATIONS = {
    "unconstrained": {"num_lv": 2},
    "constrained": {"num_RR": 1, "lv_formula": "~ a + b"},
    "concurrent": {"num_lv_c": 1, "lv_formula": "~ a + b"},
    "quadratic": {"num_lv": 1, "quadratic": "LV"},
}
EXTRAS = ("offset", "missing", "rows", "traits")
# Each extra is on and off for each family, and meets each other extra and each ordination.
PATTERNS = [("offset", "missing"), ("rows", "traits"), ("offset", "rows"), ("missing", "traits")]
PATTERNS += [("offset", "traits"), ("missing", "rows"), EXTRAS, ()]
FAMILIES = list({key.split("/")[0]: key for key in reversed(zoo.FAMILIES)}.values())
PAIRED = [
    (key, ordination, PATTERNS[(k % 2) * 4 + (k // 2 + place) % 4])
    for k, key in enumerate(FAMILIES)
    for place, ordination in enumerate(ORDINATIONS)
]
TERMS = list(zip(itertools.cycle(reversed(zoo.FAMILIES)), zoo.TERMS))


def paired_arguments(key, ordination, extras):
    y, X, TR, _ = zoo.community(key, **SIZES)
    added = {
        "offset": {"offset": 0.2 * X["b"]},
        "missing": {"y": y.mask(np.add(*np.indices(y.shape)) % 7 == 0), "blanks": "missing"},
        "rows": {"row_eff": "~ (1|plot)"},
        "traits": {"TR": TR, "formula": "~ c + c:size"},
    }
    arguments = {"y": y, "X": X, "formula": "~ c", **zoo.family_arguments(key), **ORDINATIONS[ordination]}
    return arguments | {name: value for extra in extras for name, value in added[extra].items()}


def calls(fit, arguments):
    """Name, and function of a fit, for each method that applies to this model."""
    problem, terms = fit._fitted.problem, fit._fitted.model.terms
    shape, X, family = problem.shape, fit.X.iloc[:3], arguments["family"]
    new = {"offset": 0.1} if "offset" in arguments else {}
    has_slopes, factors = bool(fit._species_slopes.names), list(fit._species_slopes.factors)
    attributes = (
        "llf df nobs aic aicc bic converged method starts y X params bse pvalues on_boundary fittedvalues resid"
    )
    for name in [*attributes.split(), "random_effects"]:
        yield name, lambda f, name=name: getattr(f, name)
    applies = {
        "summary_frame conf_int cov_params simulate goodnessOfFit": True,
        "coef wald_test_terms getEnvironCov getEnvironCor": has_slopes,
        "getLV getLoadings": shape.axes,
        "getResidualCov getResidualCor": shape.residual_axes,
        "optima tolerances gradient_length": shape.quadratic,
    }
    for name in " ".join(names for names, holds in applies.items() if holds).split():
        yield name, lambda f, name=name: getattr(f, name)()
    yield "summary", lambda f: f.summary().tables
    yield "varPartitioning", lambda f: f.varPartitioning().proportions
    yield "simulate", lambda f: f.simulate(2, conditional=True)
    yield "predict", lambda f: f.predict(X, **new)
    yield "predict", lambda f: f.predict(X, type="link", level=0, **new)
    yield "predict", lambda f: f.predict(X, given=f.y.iloc[:3, :3], **new)
    yield "get_prediction", lambda f: f.get_prediction(X, type="link", draws=20, **new).summary_frame()
    if all(kind.zero_is_absence for kind in fit._fitted.model.tables.kinds):
        yield "predict", lambda f: f.predict(X, type="richness", **new)
    if family == "ordinal":
        yield "predict", lambda f: f.predict(type="class")
    if "TR" in arguments and family not in ("ordinal", "betaH") and not shape.quadratic:
        yield "predict", lambda f: f.predict(X, TR=arguments["TR"].iloc[:2], **new)
    if shape.axes:
        yield "getPredictErr", lambda f: f.getPredictErr().lvs
    if shape.residual_axes:
        yield "residual_edges", lambda f: f.residual_edges(draws=20)
    if factors:
        yield "t_test_pairwise", lambda f: f.t_test_pairwise(factors[0])
    plots = {
        "plot": True,
        "ordiplot": shape.axes,
        "coefplot": has_slopes,
        "corrplot": shape.residual_axes,
        "randomCoefplot": terms.random_slopes,
        "fourthCornerPlot": "TR" in arguments,
        "phyloplot": "colMat" in arguments,
    }
    for name in filter(plots.get, plots):
        yield name, lambda f, name=name: getattr(f, name)(table=True)
    if "c" in fit._species_slopes.names:
        yield "response_curves", lambda f: f.response_curves("c", table=True, type="link")


# Standard errors come from the optimiser's last curvature in a new fit, and from a fresh one in a loaded fit.
EXACT = {"params", "llf", "df", "predict", "fittedvalues", "resid", "simulate", "getLV", "getLoadings", "y", "X"}


def assert_same(one, other):
    if isinstance(one, pd.DataFrame):
        pd.testing.assert_frame_equal(one, other, rtol=1e-9)
    elif isinstance(one, pd.Series):
        pd.testing.assert_series_equal(one, other, rtol=1e-9)
    else:
        assert one == other


def exercise(arguments, path):
    fit = gllvm(**arguments, n_init=1, n_jobs=1)
    assert fit.converged
    fit.save(path)
    loaded = load(path)
    assert_same(pickle.loads(pickle.dumps(fit)).params, fit.params)
    for name, call in calls(fit, arguments):
        value = call(loaded)
        if name in EXACT:
            assert_same(value, call(fit))
        if name in ("predict", "get_prediction", "fittedvalues", "simulate", "getLV", "getResidualCor"):
            assert np.isfinite(value.to_numpy(float)).all(), name
        assert np.size(value) or name == "on_boundary", name
    assert np.nanmedian(loaded.bse / fit.bse) == pytest.approx(1, abs=0.02)
    assert loaded.resid.isna().equals(fit.y.isna())
    assert loaded.update(start_fit=loaded).llf == pytest.approx(fit.llf, abs=0.05)


@pytest.mark.parametrize(
    ("key", "ordination", "extras"), PAIRED, ids=lambda v: v if isinstance(v, str) else "+".join(v)
)
def test_families_with_structures(key, ordination, extras, tmp_path):
    exercise(paired_arguments(key, ordination, extras), tmp_path / "fit.zip")


@pytest.mark.parametrize(("key", "term"), TERMS)
def test_each_kind_of_term(key, term, tmp_path):
    exercise(zoo.arguments(key, term, **SIZES), tmp_path / "fit.zip")


def test_the_grid_holds_every_pair():
    cases = [{key, ordination, *extras} for key, ordination, extras in PAIRED]
    wanted = [*itertools.product(FAMILIES, [*ORDINATIONS, *EXTRAS]), *itertools.product(ORDINATIONS, EXTRAS)]
    for pair in [*wanted, *itertools.combinations(EXTRAS, 2)]:
        assert any(case.issuperset(pair) for case in cases), pair


def test_the_grid_calls_every_public_method():
    called = {"save", "update"}
    for term in ("glm", "quadratic", "traits", "phylogeny"):
        arguments = zoo.arguments("poisson", term, **SIZES)
        called |= {name for name, _ in calls(gllvm(**arguments, n_init=1), arguments)}
    assert called == {name for name in dir(GLLVMResults) if not name.startswith("_")}
