"""Long tables, as `gllvm` and `markov_network` take them."""

import numpy as np
import pytest
import zoo

from gllvm_py import gllvm, markov_network
from gllvm_py.exceptions import InputError

Y, X, _, _ = zoo.community()
LONG = Y.rename_axis(index="core", columns="taxon").stack().rename("n").reset_index().join(X[["a", "b"]], on="core")
ROLES = {"site": "core", "species": "taxon", "response": "n"}


def fit(data, **changes):
    return gllvm(data=data, **ROLES, family="poisson", num_lv=0, **changes)


def mistyped(column, value):
    data = LONG.copy()
    data.loc[100, column] = value
    return data


def test_a_dot_stands_for_the_site_columns():
    assert fit(LONG, formula="~ .").llf == pytest.approx(gllvm(Y, X[["a", "b"]], family="poisson", num_lv=0).llf)


@pytest.mark.parametrize("blanks", [None, "zero"])
@pytest.mark.parametrize("change", [str.upper, "{}.".format, "\u00a0".join])
@pytest.mark.parametrize("column", ["core", "taxon"])
def test_a_second_spelling_does_not_split_a_label(column, change, blanks):
    with pytest.raises(InputError, match=f"Column '{column}' of data has both"):
        fit(mistyped(column, change(LONG.loc[100, column])), blanks=blanks)


def test_labels_that_do_differ_are_kept():
    assert fit(LONG.replace({"taxon": {"spb0": "SPA0"}})).y.shape == Y.shape
    declared = mistyped("taxon", LONG.loc[100, "taxon"].upper()).astype({"taxon": "category"}).assign(n=LONG["n"] + 1)
    assert fit(declared, blanks="zero").y.shape[1] == Y.shape[1] + 1


@pytest.mark.parametrize("value", [np.nan, 99.0])
def test_a_variable_that_varies_within_a_site_is_named(value):
    with pytest.raises(InputError, match=f"Column 'a' of data has the values .* at site '{LONG.loc[100, 'core']}'"):
        fit(mistyped("a", value), formula="~ a + b")


def test_a_long_table_in_place_of_y_is_recognised():
    with pytest.raises(InputError, match="data="):
        gllvm(LONG, family="poisson")


def test_networks_take_long_tables_and_drop_incomplete_sites():
    gappy = X[["a", "b", "c"]].mask(np.eye(len(X), 3, dtype=bool))
    wide = markov_network((Y > 1).iloc[1:], X, formula="~ a")
    long = LONG.assign(n=LONG["n"] > 1, a=LONG["core"].map(gappy["a"]))
    for other in (
        markov_network(Y > 1, gappy, formula="~ a", missing="drop"),
        markov_network(data=long, **ROLES, formula="~ a", missing="drop"),
    ):
        np.testing.assert_allclose(other.params, wide.params, atol=1e-6)


def test_other_tables_come_before_the_long_ones_columns():
    traits, noisy = zoo.community()[2], LONG.assign(size=np.arange(len(LONG)))
    assert fit(noisy, TR=traits, formula="~ a + a:size").llf == fit(LONG, TR=traits, formula="~ a + a:size").llf


def test_a_dot_may_leave_a_column_out():
    assert fit(LONG, formula="~ . - a").llf == fit(LONG, formula="~ b").llf


def test_empty_rows_are_skipped():
    assert fit(LONG.reindex(range(-1, len(LONG) + 2)), formula="~ a").llf == fit(LONG, formula="~ a").llf


def test_a_column_that_data_lacks_is_named():
    with pytest.raises(InputError, match="'depth', but data has no such column"):
        fit(LONG, formula="~ depth")
