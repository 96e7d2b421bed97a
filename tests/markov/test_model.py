import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from statsmodels.stats.multitest import multipletests

from gllvm_py.exceptions import DataWarning, InputError, TooLargeError
from gllvm_py.markov import MarkovResults, NetworkPrior, markov_network
from gllvm_py.storage import read_archive


def load(path):
    kind, content = read_archive(path)
    assert kind == "markov_network"
    return MarkovResults.from_saved(content)


def test_counts_and_missing_values_are_refused(landscape):
    with pytest.raises(InputError, match="y > 0"):
        markov_network(landscape.Y * 3)
    y = landscape.Y.astype(float)
    y.loc[7, "sp3"] = np.nan
    with pytest.raises(InputError, match=r"missing values.*'sp3' at site 7"):
        markov_network(y)
    assert markov_network(y, blanks="zero").params.equals(markov_network(y.fillna(0) > 0).params)
    assert np.isnan(y.loc[7, "sp3"])


def test_constant_species_are_set_aside(landscape):
    y = landscape.Y.assign(ghost=0, weed=1)[["ghost", *landscape.Y, "weed"]]
    with pytest.warns(DataWarning, match="never present: 'ghost'; always present: 'weed'"):
        fit = markov_network(y, prior=NetworkPrior(location={("ghost", "sp1"): 1, ("sp1", "sp2"): 2}))
    assert fit.params.equals(markov_network(landscape.Y, prior=NetworkPrior(location={("sp1", "sp2"): 2})).params)
    assert fit.probability(y, log=True).sum() == pytest.approx(fit.llf)
    assert fit.probability(y.to_numpy()[:, 1:-1], log=True).sum() == pytest.approx(fit.llf)
    assert "ghost" in str(fit.summary())
    with pytest.raises(InputError, match="at least two species"):
        markov_network(y[["ghost", "sp1"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "Cauchy"}, "Did you mean 'cauchy'"),
        ({"prior": NetworkPrior(scale=0)}, "positive"),
        ({"prior": NetworkPrior(location={"sp1": 1})}, "pairs"),
        ({"method": "psuedo"}, "Did you mean 'pseudo'"),
        ({"formula": "~ x1", "X": None}, "pass it as X"),
        ({"formula": "~ x3"}, "x3"),
        ({"formula": "~ x1 + (1|x2)"}, "random"),
        ({"formula": "~ 0 + x1"}, "intercept"),
    ],
)
def test_bad_options_are_named(landscape, options, message):
    with pytest.raises(InputError, match=message):
        markov_network(landscape.Y, **{"X": landscape.X} | options)


@pytest.mark.parametrize(
    ("species", "method", "cost"),
    [(45, "exact", "about .* days"), (700, "auto", "GB"), (1500, "auto", "about .* minutes")],
)
def test_fits_that_cannot_finish_are_refused(species, method, cost):
    with pytest.raises(TooLargeError, match=cost):
        markov_network(np.random.default_rng(0).random((40, species)) < 0.5, method=method)


def test_tables_agree(fit):
    edges = fit.edges().set_index(["species1", "species2"])
    assert len(edges) == 15 and edges["pvalue"].is_monotonic_increasing
    np.testing.assert_allclose(edges["pvalue_adjusted"], multipletests(edges["pvalue"], method="fdr_bh")[1])
    np.testing.assert_allclose(edges[["lower", "upper"]], fit.conf_int().loc["beta"].loc[edges.index])
    assert fit.beta.loc["sp5", "sp2"] == fit.beta.loc["sp2", "sp5"] == fit.params["beta", "sp2", "sp5"]
    assert fit.Xcoef.loc["sp4", "x2"] == fit.params["Xcoef", "sp4", "x2"]
    assert fit.alpha["sp3"] == fit.params["alpha", "sp3", "(Intercept)"]
    assert "exact likelihood" in str(fit.summary())


def test_plots_draw_names_as_text(landscape):
    fit = markov_network(landscape.Y.rename(columns={"sp1": r"$\oops$"}))
    significant = (fit.edges()["pvalue_adjusted"] < 0.05).sum()
    ring, every, heat = Figure().subplots(1, 3)
    assert len(fit.plot(ring).patches) == significant > 0
    assert len(fit.plot(every, fdr=None).patches) == 15
    assert len(fit.heatmap(heat).collections[0].get_offsets()) == 2 * significant
    ring.figure.draw_without_rendering()


@pytest.mark.parametrize("method", ["exact", "pseudo"])
def test_saved_and_pickled_fits_work(landscape, tmp_path, method):
    X = landscape.X.assign(soil=pd.Categorical(["sand", "clay"] * 40, ["sand", "clay"]), unused=object())
    fit = markov_network(landscape.Y, X, formula="~ poly(x1, 2) + soil", method=method)
    fit.save(tmp_path / "fit.zip")
    for copy in (load(tmp_path / "fit.zip"), pickle.loads(pickle.dumps(fit))):
        assert str(copy.summary()) == str(fit.summary())
        pd.testing.assert_frame_equal(copy.predict(X.iloc[3:6]), fit.predict().iloc[3:6], rtol=1e-12)
        assert copy.simulate(seed=1).equals(fit.simulate(seed=1))


def test_format_1_still_loads():
    saved = load(Path(__file__).with_name("network_format_1.zip"))
    refit = markov_network(saved.y, saved.X, formula=saved.formula)
    pd.testing.assert_frame_equal(saved.summary_frame(), refit.summary_frame(), atol=1e-5)
    pd.testing.assert_frame_equal(saved.predict(), refit.predict(), atol=1e-5)
