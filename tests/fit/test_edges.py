"""Separation, empty sites and species, failure, and how a fit behaves towards its caller."""

import _thread
import copy
import signal
import threading

import numpy as np
import pandas as pd
import pytest
import zoo

from gllvm_py import datasets, gllvm
from gllvm_py._runtime import Progress
from gllvm_py.exceptions import ConvergenceWarning, DataWarning


@pytest.mark.parametrize("axes", [0, 1])
@pytest.mark.parametrize("key", ["poisson", "negative.binomial", "ZIP", "binomial", "ordinal", "tweedie"])
def test_absence_from_a_level_is_named(key, axes):
    y, X, *_ = zoo.community(key, sites=96)
    y.loc[X["kind"] == "v", "spb0"] = 0
    with pytest.warns(DataWarning, match="Separation.*'kind'.*'spb0'"):
        fit = gllvm(y, X, family=key, formula="~ c + kind", num_lv=axes)
    assert fit.converged
    assert fit.coef().stack().pipe(lambda slopes: slopes[~np.isfinite(slopes)]).to_dict() == {
        ("spb0", "kindv"): -np.inf
    }
    assert fit.bse["Xcoef"].isna().sum() == 1
    assert fit.fittedvalues.loc[X["kind"] == "v", "spb0"].max() < 1e-3
    assert np.isfinite(fit.update(penalty={"slopes": 2.5}).bse["Xcoef"]).all()


def test_separation_by_a_measured_covariate():
    y, X, *_ = zoo.community("binomial", sites=96)
    y["spa0"] = (X["c"] > 0.3).astype(int)
    with pytest.warns(DataWarning, match="Separation.*'spa0'"):
        fit = gllvm(y, X, family="binomial", formula="~ c", num_lv=1)
    assert fit.coef().loc["spa0", "c"] == np.inf


def test_a_species_present_everywhere():
    y = zoo.community("binomial")[0].assign(spa0=1)
    with pytest.warns(DataWarning, match="spa0"):
        fit = gllvm(y, family="binomial", num_lv=1)
    assert fit.converged and np.isfinite(fit.bse["beta0"].drop("spa0", errors="ignore")).all()


@pytest.mark.parametrize("row_eff", [None, "random", "fixed"])
@pytest.mark.parametrize("key", ["negative.binomial", "binomial", "tweedie"])
def test_empty_sites_fit(key, row_eff):
    y = zoo.community(key, species=20)[0]
    y.iloc[[0, 5]] = 0
    fit = gllvm(y, family=key, num_lv=1, row_eff=row_eff, n_init=1)
    assert fit.converged and fit.getLV().index.equals(y.index)
    assert np.isfinite(fit.resid).all(axis=None) and np.isfinite(fit.bse["theta"]).all()
    if row_eff == "fixed":
        assert (fit.params["row_params_fixed"][""][["s0", "s5"]] == -np.inf).all()


@pytest.mark.parametrize("term", ["latent", "offset", "traits", "phylogeny"])
def test_a_species_never_seen_is_set_aside(term):
    arguments = zoo.arguments("poisson", term)
    with pytest.warns(DataWarning, match="set aside: 'spc0'") as caught:
        fit = gllvm(**arguments | {"y": arguments["y"].assign(spc0=0)})
    assert caught[0].filename == __file__
    assert fit.llf == pytest.approx(gllvm(**arguments | {"y": arguments["y"].drop(columns="spc0")}).llf, abs=1e-6)


def test_dropped_sites_leave_every_table():
    arguments = zoo.arguments("poisson", "spatial rows") | {"formula": "~ c"}
    X, y = arguments["X"], arguments["y"]
    arguments["offset"] = 0.2 * X["b"]
    gaps = X.assign(c=X["c"].mask(X.index == "s3"), a=X["a"].mask(X.index == "s9"))
    fit = gllvm(**arguments | {"X": gaps}, missing="drop")
    assert fit.llf == pytest.approx(gllvm(**arguments | {"y": y.drop("s3")}).llf, abs=1e-6)
    assert "Sites dropped for missing covariates: 1." in fit.summary().notes


def test_a_fit_that_is_cut_short_says_so():
    with pytest.warns(ConvergenceWarning, match="The fit failed"):
        fit = gllvm(datasets.load_mite().Y, family="poisson", maxiter=2, n_init=1)
    assert not fit.converged
    assert "FAILED" in str(fit.summary()) and "FAILED" in repr(fit)


def test_ctrl_c_stops_a_fit(monkeypatch, request):
    # A job in the background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    rounds, advance = [], Progress.advance

    def interrupt(bar, note=None):
        rounds.append(advance(bar, note))
        if len(rounds) == 2:
            threading.Thread(target=_thread.interrupt_main).start()

    monkeypatch.setattr(Progress, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        gllvm(zoo.community(sites=600, species=130)[0], family="negative.binomial", n_init=20, n_jobs=2)
    assert len(rounds) < 5


@pytest.mark.filterwarnings("error")
def test_short_fits_print_nothing_unless_asked(capfd):
    arguments = zoo.arguments("negative.binomial", "latent")
    gllvm(**arguments).summary()
    assert capfd.readouterr() == ("", "")
    gllvm(**arguments, progress=True)
    assert "Fitting" in capfd.readouterr().err


@pytest.mark.parametrize("term", ["missing", "offset", "spatial rows", "traits"])
def test_the_fit_and_the_callers_tables_stay_apart(term):
    arguments = zoo.arguments("gaussian", term)
    tables = {name: each for name, each in arguments.items() if isinstance(each, pd.DataFrame | pd.Series)}
    before, fit = copy.deepcopy(tables), gllvm(**arguments)
    y, llf = fit.y, fit.llf
    for name, table in tables.items():
        assert table.equals(before[name])
        if name in ("X", "TR"):
            table.iloc[:, 0] = 0.0
        else:
            table.iloc[:5] = 0.0
    assert fit.y.equals(y) and fit.update().llf == llf


def test_an_array_changed_later_does_not_change_the_fit():
    y = zoo.community("gaussian")[0].to_numpy().copy()
    offset = np.linspace(0, 1, len(y))
    fit = gllvm(y, family="gaussian", offset=offset)
    residuals, y[:], offset[:] = fit.resid, 0, 0
    assert fit.resid.equals(residuals)


def test_a_start_from_an_earlier_fit():
    fit = gllvm(**zoo.arguments("negative.binomial", "latent"))
    assert fit.update(start_fit=fit, n_init=1).llf == pytest.approx(fit.llf, abs=1e-4)
    assert fit.update(start_fit=fit, n_init=1, num_lv=3).llf > fit.llf - 1e-3
