import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from gllvm_py.data import (
    align_cells,
    align_labels,
    align_sites,
    align_species,
    align_square,
    as_table,
    per_species,
    read_responses,
)
from gllvm_py.exceptions import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")
Y = pd.DataFrame({"Poa annua": [0, 3, 1], "Carex": [2, 0, 5]}, index=["north", "mid", "south"])
X = pd.DataFrame({"pH": [4.0, 5, 6]}, index=Y.index)
y = read_responses(Y)


@pytest.mark.parametrize("seed", range(20))
def test_rows_follow_their_labels_whatever_their_order_and_type(seed):
    rng = np.random.default_rng(seed)
    numbers = rng.choice(1000, 15, replace=False)
    spellings = [int, float, str, lambda number: f" {number}  "]
    first, second = (spellings[choice] for choice in rng.integers(4, size=2))
    responses = read_responses(pd.DataFrame({"Poa": 1}, index=map(first, numbers[:10])))
    table = pd.DataFrame({"number": numbers}, index=map(second, numbers)).sample(frac=1, random_state=seed)
    before = table.copy()
    aligned = align_sites(table, responses, argument="X")
    assert_array_equal(aligned["number"], numbers[:10])
    assert aligned.index.equals(responses.sites)
    pd.testing.assert_frame_equal(table, before)
    with pytest.raises(InputError, match="lacks 1 of the 10 sites"):
        align_sites(table[table["number"] != numbers[3]], responses, argument="X")


def test_row_numbers_that_pandas_kept_are_labels():
    plain_y, plain_x = Y.reset_index(drop=True), X.reset_index(drop=True)
    assert align_sites(plain_x[::-1], read_responses(plain_y), argument="X").pH.tolist() == [4, 5, 6]
    assert align_sites(plain_x, read_responses(plain_y[::-1]), argument="X").pH.tolist() == [6, 5, 4]


def test_position_is_silent_only_where_labels_were_impossible():
    assert align_sites(X.to_numpy(), y, argument="X").x1.tolist() == [4, 5, 6]
    assert align_sites(X[::-1], read_responses(Y.to_numpy()), argument="X").pH.tolist() == [6, 5, 4]
    with pytest.warns(DataWarning, match="by position"):
        align_sites(X.reset_index(drop=True), y, argument="X")


def test_text_labels_are_found_in_a_column():
    for table in (X[::-1].reset_index(), pl.DataFrame(X[::-1].reset_index().to_dict("list"))):
        assert align_sites(table, y, argument="X").pH.tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("responses", "table", "message"),
    [
        (Y, X.rename({"south": "South"}), "'South' for 'south'"),
        (Y, pd.concat([X, X[:1]]), "duplicate row labels: 'north'"),
        (Y, X.T, r"Pass X\.T"),
        (Y.T, X, r"pass y\.T"),
        (Y.to_numpy().T, X.to_numpy(), "Is y transposed"),
        (Y.set_axis([7, 9, 8]), X.reset_index(drop=True).assign(plot=[9, 8, 7]), r"set_index\('plot'\)"),
        (Y.set_axis([1, 2, 4]), X.set_axis([1, 2, 3]).assign(old=[1, 2, 4]), r"set_index\('old'\)"),
    ],
)
def test_mismatches_are_named(responses, table, message):
    with pytest.raises(InputError, match=message):
        align_sites(table, read_responses(responses), argument="X")


def test_species_match_across_underscores_only_on_request():
    traits = pd.DataFrame({"height": [3, 1]}, index=["Carex", "Poa_annua"])
    assert align_species(traits, y, argument="TR", newick_names=True).height.tolist() == [1, 3]
    with pytest.raises(InputError, match="'Poa_annua' for 'Poa annua'"):
        align_species(traits, y, argument="TR")


def test_text_is_cleaned_in_a_copy():
    text = ["clay ", "clay", " "]
    given = pd.DataFrame({" soil ": text, 2: pd.Categorical(text)})
    table = as_table(given, argument="X")
    assert table.columns.tolist() == ["soil", "2"]
    assert table[:2].eq("clay").all(axis=None) and table[2:].isna().all(axis=None)
    assert given[" soil "].tolist() == text


@pytest.mark.parametrize(
    ("value", "vector", "expected"),
    [
        (2, "sites", [[2]]),
        ([4, 5, 6], "sites", [[4], [5], [6]]),
        (X.pH[::-1], "species", [[4], [5], [6]]),
        (X[::-1], "sites", [[4], [5], [6]]),
        (np.array([7, 8]), "species", [[7, 8]]),
        (np.array([[7, 8]]), "sites", [[7, 8]]),
        ({"Carex": 8, "Poa annua": 7}, "species", [[7, 8]]),
        (Y.iloc[::-1, ::-1], "sites", Y),
        (Y.to_numpy(), "sites", Y),
    ],
)
def test_cells(value, vector, expected):
    assert_array_equal(align_cells(value, y, argument="offset", vector=vector), np.array(expected, float), strict=True)


@pytest.mark.parametrize(
    ("value", "message"),
    [([1, np.nan, 2], "nan for 'mid'"), (Y.replace(5, -np.inf), "'south' and 'Carex'"), ([1, 2], "2 entries")],
)
def test_bad_cells(value, message):
    with pytest.raises(InputError, match=message):
        align_cells(value, y, argument="offset")


def test_per_species():
    for value in (["a", "b"], np.array(["a", "b"]), {"Carex": "b", "Poa annua": "a"}):
        assert per_species(value, y, argument="family") == ["a", "b"]
    with pytest.raises(InputError, match=r"family lacks 1 .* 'Carex'"):
        per_species({"Poa annua": "a"}, y, argument="family")


def test_levels():
    levels = pd.Index([2001, 2005])
    matrix = pd.DataFrame([[1, 2], [3, 4]], index=[2005, 2001], columns=["2001", "2005"])
    assert align_labels(matrix, levels, argument="dist")["2001"].tolist() == [3, 1]
    assert_array_equal(align_square(matrix, levels, argument="K"), [[3, 4], [1, 2]])
