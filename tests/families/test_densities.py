"""Each family's density against SciPy's, its other functions against the density, and each method's cell terms."""

import math
from importlib import import_module

import numpy as np
import oracle
import pytest
import zoo
from gllvm_py._kernels.cpu import has_avx2
from scipy import special, stats

from gllvm_py._fit.quadrature import rule_table
from gllvm_py.families import FAMILIES, Community, FamilyOptions
from gllvm_py.inference.density import CellDensity, species_sums


@pytest.fixture(params=["cells", "cells_avx2"])
def kernel(request, monkeypatch):
    if request.param.endswith("avx2") and not has_avx2():
        pytest.skip("this processor lacks AVX2")
    build = import_module(f"gllvm_py._kernels.{request.param}")
    monkeypatch.setattr(FAMILIES["tweedie"], "normaliser", staticmethod(build.tweedie_normaliser))
    monkeypatch.setattr(FAMILIES["negative.binomial"], "normaliser", staticmethod(build.negative_binomial_normaliser))
    return build


class Species:
    """One species with fixed parameters, and responses `y` drawn at predictors `eta`."""

    def __init__(self, key, theta=None, reach=2.0):
        self.key, self.name, options = key, key.split("/")[0], zoo.FAMILIES[key]
        self.link, self.trials = options.get("link"), np.full((1, 1), float(options.get("Ntrials", 1)))
        eta = np.linspace(-reach, reach, 203)[:, None]
        self.y = zoo.draw(key, eta, np.random.default_rng(0)).astype(float)
        self.community = Community([FAMILIES[self.name]], self.y, self.trials, FamilyOptions(self.link))
        self.eta = self.predictors(eta)
        self.own = oracle.THETA.get(self.name, []) if theta is None else theta
        self.theta = np.tile(np.array(self.own, float), (self.community.column_count, 1))

    def predictors(self, eta):
        return np.hstack([eta, 0.3 - eta]) if self.name == "betaH" else eta

    def exact(self, y=None, eta=None):
        return oracle.log_density(self.key, self.y if y is None else y, self.eta if eta is None else eta, self.own)

    def cells(self, kernel, method, variance=0.0, nodes=0):
        density = CellDensity(self.community, self.community.encode(self.y), self.trials, self.theta)
        mean = self.eta.T.copy()
        moments, counts = (mean, np.full(mean.shape, variance)), np.full(len(mean), nodes, np.intc)
        pieces = self.community.pieces(method)
        table = kernel.CellTable(density.y, density.trials, pieces, rule_table(), self.theta.shape[1])
        values = table.each(*moments, self.theta, counts)[0]
        return species_sums(self.community, values.T + density.constant())

    def apply(self, name, eta, **others):
        return self.community.apply(name, eta, self.theta, self.trials, **others)


def curvature(function, eta, step=1e-3):
    return (function(eta + step) - 2 * function(eta) + function(eta - step)) / step**2


@pytest.mark.parametrize("key", zoo.FAMILIES)
def test_density_is_scipys(key, kernel):
    species = Species(key, reach=3.0)
    np.testing.assert_allclose(species.cells(kernel, "exact"), species.exact(), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("key", zoo.FAMILIES)
def test_density_of_responses_far_from_their_mean(key, kernel):
    species = Species(key, reach=2.5)
    species.eta = -species.eta
    np.testing.assert_allclose(species.cells(kernel, "exact"), species.exact(), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("small", [1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 1e-14])
@pytest.mark.parametrize("key", ["negative.binomial", "negative.binomial1", "beta.binomial"])
def test_density_keeps_its_digits_as_dispersion_vanishes(key, small, kernel):
    def rising(base, count):
        return math.fsum(math.log(base + k) for k in range(int(count)))

    def by_products(y, eta):
        if key == "beta.binomial":
            p, n = special.expit(eta), zoo.TRIALS
            shapes = rising(p / small, y) + rising((1 - p) / small, n - y) - rising(1 / small, n)
            return math.log(math.comb(n, int(y))) + shapes
        mu = math.exp(eta)
        size = (mu if key.endswith("1") else 1) / small
        return rising(size, y) - math.lgamma(y + 1) + y * math.log(mu / (mu + size)) - size * math.log1p(mu / size)

    species = Species(key, [small], reach=4.0)
    np.testing.assert_allclose(
        species.cells(kernel, "exact"), np.vectorize(by_products)(species.y, species.eta), rtol=1e-7, atol=1e-7
    )


@pytest.mark.parametrize("theta", [[0.05, 1.5], [5.0, 1.05], [0.3, 1.1], [1.0, 1.95], [30.0, 1.7]])
def test_tweedie_density_over_its_range(theta, kernel):
    species = Species("tweedie", theta)
    expected = oracle.tweedie(species.y, np.exp(species.eta), *theta, terms=500)
    np.testing.assert_allclose(species.cells(kernel, "exact"), expected, rtol=1e-6, atol=1e-6)


def support(species):
    """Sorted responses, and the weights that integrate over them: 1 for a point mass."""
    if species.community.families[0].discrete:
        values = np.arange(4.0 if species.name == "ordinal" else 150.0)
        return values, np.ones(len(values))
    t, step = np.linspace(-30, 30, 6001, retstep=True)
    if species.name == "gaussian":
        return t, np.full(len(t), step)
    if "beta" not in species.name.lower():
        values, weights = np.exp(t[t < 5]), np.exp(t[t < 5]) * step
    else:
        values, weights = special.expit(t), special.expit(t) * special.expit(-t) * step
    zero, one = [0.0] * (species.name in ("tweedie", "betaH", "orderedBeta")), [1.0] * (species.name == "orderedBeta")
    return np.r_[zero, values, one], np.r_[np.ones(len(zero)), weights, one]


@pytest.mark.parametrize("at", [-0.6, 0.9])
@pytest.mark.parametrize("key", zoo.FAMILIES)
def test_cdf_mean_presence_and_sampler_follow_the_density(key, at):
    species = Species(key)
    (values, weights), eta = support(species), species.predictors(np.full((1, 1), at))
    masses = np.exp(species.exact(values[:, None], eta))[:, 0] * weights
    assert masses.sum() == pytest.approx(1, abs=1e-5)
    assert species.apply("mean", eta).item() == pytest.approx(masses @ values, abs=1e-5)
    if species.community.families[0].zero_is_absence:
        assert species.apply("presence", eta).item() == pytest.approx(masses[values > 0].sum(), abs=1e-5)

    repeated, possible = np.repeat(eta, len(values), axis=0), masses > 0
    for name, share in (("cdf", np.where(weights == 1, 0, 0.5)), ("cdf_below", np.where(weights == 1, 1, 0.5))):
        found = species.apply(name, repeated, y=values[:, None])[:, 0]
        np.testing.assert_allclose(found[possible], (masses.cumsum() - share * masses)[possible], atol=1e-4)

    rng, repeated = np.random.default_rng(1), np.repeat(eta, 5000, axis=0)
    draws = species.apply("sample", repeated, rng=rng).astype(float)
    uniform = rng.uniform(*(species.apply(name, repeated, y=draws) for name in ("cdf_below", "cdf")))
    assert stats.kstest(uniform[:, 0], "uniform").pvalue > 1e-3


@pytest.mark.parametrize("key", zoo.FAMILIES)
def test_default_cells_are_gaussian_expectations(key, kernel):
    species, (nodes, weights) = Species(key, reach=1.5), oracle.normal_grid(1, 13)
    expected = sum(
        weight * species.exact(eta=species.eta + 0.3 * node) for node, weight in zip(nodes, weights, strict=True)
    )
    np.testing.assert_allclose(species.cells(kernel, "QVA", 0.09, nodes=11), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("key", zoo.FAMILIES)
def test_eva_cells_are_taylor_expansions(key, kernel):
    species = Species(key)
    second, tolerance = curvature(lambda eta: species.exact(eta=eta), species.eta), 1e-5
    if key.startswith("Z"):  # upward curvature is cut off, with a rounded corner
        second, tolerance = np.minimum(second, 0), 3e-3
    np.testing.assert_allclose(species.cells(kernel, "EVA", 0.4), species.exact() + 0.2 * second, 1e-5, tolerance)


@np.errstate(all="ignore")
def bound_of_r(species, v):
    """The cell terms of R gllvm's method VA."""
    y, m, c, theta, n = species.y, species.eta[:, :1], v / 2, species.own, species.trials.item()
    lgam, link = special.gammaln, species.link or "probit"
    inverse = zoo.INVERSE[link]

    def h(a):
        return np.log(2 * np.cosh(np.sqrt(a**2 + v) / 2))

    def poisson():
        return y * m - np.exp(m + c) - lgam(y + 1)

    def negative_binomial(k):
        return lgam(y + k) - lgam(k) - lgam(y + 1) + k * (np.log(k) - m) - (y + k) * np.log1p(k * np.exp(c - m))

    def negative_binomial1(k):
        s, t = k * np.exp(m + c), k * np.exp(m + v)
        rest = np.euler_gamma * (s - t) + s * np.log(k / (1 + k)) - y * np.log1p(k) - lgam(y + 1)
        return lgam(y + s) - lgam(1 + t) + m + np.log(k) + rest

    def binomial():
        # For cloglog R lacks the last factor, without which this is no bound above one success.
        cloglog = y * np.log(inverse(m)) - (n - y) * np.exp(m + c) - (np.exp(m + c) - np.exp(m)) * y.clip(1)
        probit = y * special.log_ndtr(m) + (n - y) * special.log_ndtr(-m) - n * c
        return (
            np.log(special.comb(n, y))
            + {"probit": probit, "logit": (y - n / 2) * m - n * h(m), "cloglog": cloglog}[link]
        )

    def ordinal(classes, cutoffs):
        low, high = (limit - m for limit in oracle.class_limits(classes, cutoffs))
        if link == "probit":
            return oracle.between(inverse, low, high) - c
        inner = np.log(2 * np.sinh((high - low) / 2)) - h(high) - h(low)
        return np.where(np.isinf(low), high / 2 - h(high), np.where(np.isinf(high), -low / 2 - h(low), inner))

    def gamma(phi):
        return phi * np.log(phi * y) - np.log(y) - lgam(phi) - phi * (m + y * np.exp(c - m))

    def tweedie(phi, power):
        def varying(c):
            falling, rising = (np.exp(a * m + a**2 * c) / abs(a) for a in (1 - power, 2 - power))
            return -(y * falling + rising) / phi

        return species.exact() - varying(0) + varying(c)

    def taylor(function):
        return function(m) + c * curvature(function, m)

    def cover():
        return taylor(lambda eta: oracle.beta(y, inverse(eta), theta[0]))

    def ordered_beta():
        bound = ordinal(oracle.cover_class(y), theta[1:]) + cover()
        return bound if link == "probit" else np.where(y % 1 == 0, bound, taylor(lambda eta: species.exact(eta=eta)))

    return {
        "poisson": poisson,
        "negative.binomial": lambda: negative_binomial(1 / theta[0]),
        "negative.binomial1": lambda: negative_binomial1(1 / theta[0]),
        "ZIP": lambda: oracle.inflated(poisson(), y, theta[0]),
        "ZINB": lambda: oracle.inflated(negative_binomial(1 / theta[0]), y, theta[1]),
        "binomial": binomial,
        "ZIB": lambda: oracle.inflated(binomial(), y, theta[0]),
        "ZNIB": lambda: oracle.inflated(binomial(), y, *theta, n),
        "ordinal": lambda: ordinal(y, theta),
        "gaussian": lambda: stats.norm.logpdf(y, m, theta[0]) - c / theta[0] ** 2,
        "gamma": lambda: gamma(theta[0]),
        "exponential": lambda: gamma(1.0),
        "tweedie": lambda: tweedie(*theta),
        "betaH": lambda: special.log_ndtr(np.where(y > 0, 1, -1) * species.eta[:, 1:]) - c + cover(),
        "orderedBeta": ordered_beta,
    }[species.name]()


@pytest.mark.parametrize("key", [key for key in zoo.FAMILIES if key not in ("beta", "beta.binomial")])
def test_va_cells_are_those_of_r(key, kernel):
    species = Species(key)
    np.testing.assert_allclose(species.cells(kernel, "VA", 0.4), bound_of_r(species, 0.4), rtol=1e-5, atol=1e-5)
