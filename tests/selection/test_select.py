import numpy as np
import pandas as pd
import pytest
import zoo
from matplotlib.figure import Figure

from gllvm_py import datasets, gllvm, select
from gllvm_py.exceptions import ConvergenceWarning, DataWarning, GllvmError, InputError

Y, X, _, _ = zoo.community("negative.binomial")


def test_the_table_is_that_of_a_plain_loop():
    families = ["poisson", "negative.binomial"]
    choice = select(Y, X, formula="~ c", family=families, num_lv=range(3), criterion="bic", n_jobs=1)
    loop = [gllvm(Y, X, formula="~ c", family=family, num_lv=rank) for family in families for rank in range(3)]
    table = choice.table
    assert (table.sort_index()["llf"] >= [fit.llf for fit in loop]).all()
    assert table.sort_index()["df"].tolist() == [fit.df for fit in loop]
    assert table["bic"].is_monotonic_increasing and choice.best.bic == table["bic"].iloc[0]
    np.testing.assert_allclose(table["weight"], np.exp(-table["delta"] / 2) * table["weight"].iloc[0])
    assert table["weight"].sum() == pytest.approx(1)
    assert "negative.binomial" in str(choice)
    assert len(choice.plot(ax=Figure().subplots()).lines) == 2


def test_warm_starts_only_raise_the_likelihood():
    y = datasets.load_mite().Y
    choice = select(y, family="poisson", num_lv=[1, 2, 3], n_init=2, starting_val="random", n_jobs=1)
    loop = [gllvm(y, family="poisson", num_lv=rank, n_init=2, starting_val="random") for rank in (1, 2, 3)]
    assert all(ours.llf >= theirs.llf for ours, theirs in zip(choice.fits, loop, strict=True))
    assert choice.best._fitted.model.options.n_init == 2


def test_failures_keep_their_rows():
    with pytest.warns(ConvergenceWarning, match="2 of 6 models"):
        choice = select(Y, family="poisson", num_lv=[1, 2, 30], maxiter=[1, 2000], n_init=1)
    # One step is enough from a neighbour's optimum, so warm starts rescue those fits.
    assert choice.table["converged"].tolist() == [True] * 4 + [False] * 2
    assert choice.table["weight"].count() == 4 and choice.fits[-1] is None
    assert "30 axes" in str(choice.summary())
    with pytest.warns(ConvergenceWarning), pytest.raises(GllvmError, match="No model converged"):
        select(Y, family="poisson", num_lv=[1, 2], maxiter=1, n_init=1).best  # noqa: B018


def test_which_lists_are_grids():
    groups, offsets = ["x", "y"] * 4, [None, 0.1 * X["a"]]
    assert len(select(Y, family="negative.binomial", num_lv=0, disp_formula=groups, offset=list(X["a"])).fits) == 1
    choice = select(Y, family="negative.binomial", num_lv=np.arange(1), disp_formula=[None, "~ 1"], offset=offsets)
    assert set(choice.table["offset"]) == {"None", "#1"} and len(choice.fits) == 4


def test_a_warning_about_the_data_is_given_once():
    with pytest.warns(DataWarning, match="set aside") as caught:
        select(Y.assign(spa0=0), family="poisson", num_lv=[0, 1])
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": ["VA", "LA"]}, "one method"),
        ({"penalty": [None, 1.0]}, "one penalty"),
        ({"family": ["poisson", "gaussian"]}, "discrete"),
        ({"family": ["tweedie", "gaussian"]}, "discrete"),
        ({"y": [Y, Y + 1]}, "different data"),
        ({"X": X.assign(a=X["a"].mask(X["a"] > 1)), "formula": ["~ a", "~ b"], "missing": "drop"}, "different data"),
        ({"num_lv": []}, "0 models"),
        ({"num.lv": [1]}, "num_lv"),
        ({"family": "poison"}, "poisson"),
        ({"criterion": "AIC"}, "aic"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        select(**{"y": Y, "family": "poisson"} | changes)


def test_a_family_for_each_species_is_one_model():
    families = pd.Series(["poisson", "ZIP"] * 4, Y.columns)
    assert len(select(Y, family=families, num_lv=0).fits) == 1
    assert len(select(Y, family=[families, "poisson"], num_lv=0).fits) == 2


def test_a_grid_of_constrained_axes_starts_from_none():
    choice = select(Y, X, lv_formula="~ a + b", family="poisson", num_RR=range(3), n_init=1, n_jobs=1)
    assert [fit.df for fit in choice.fits] == [8, 17, 24]
    assert "largest num_RR" in str(choice)
    assert "largest" not in str(select(Y, family="poisson", num_lv=[None, 1], n_init=1, n_jobs=1))
