import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gllvm_py.data import from_long, read_responses
from gllvm_py.exceptions import DataWarning, InputError

Y = pd.DataFrame({"Poa": [0, 3, 1], "Carex é": [2, 0, 5]}, index=["a", "b", "c"])


def csv(text, **options):
    return pd.read_csv(io.StringIO(text.replace("|", "\n")), **options)


@pytest.mark.parametrize(
    "y",
    [Y, Y.astype(float), Y.astype("Int64"), Y.astype("int64[pyarrow]"), Y.astype(str), Y.astype(object),
     Y.astype("category"), Y.astype(pd.SparseDtype(int)), Y.to_numpy(float), Y.to_numpy().tolist(),
     sparse.csc_array(Y), sparse.csr_matrix(Y.astype(float)), pl.DataFrame(Y.to_dict("list"))],
)  # fmt: skip
def test_every_container_gives_the_same_private_array(y):
    values = pickle.loads(pickle.dumps(read_responses(y))).values
    assert_array_equal(values, Y)
    assert values.dtype == float and values.flags.f_contiguous
    read_responses(y).values[:] = 9
    assert_array_equal(read_responses(y).values, Y)


def test_labels():
    padded = read_responses(Y.set_axis([" a", "b\xa0", "c"]).set_axis(["Poa  ", "Carex e\u0301"], axis=1))
    assert padded.sites.equals(Y.index) and padded.species.equals(Y.columns)
    assert padded.has_site_labels and padded.has_species_labels
    bare = read_responses(Y.to_numpy())
    assert bare.species.tolist() == ["sp1", "sp2"]
    assert not bare.has_site_labels and not bare.has_species_labels


def test_booleans_classes_and_masks():
    cover = pd.Categorical(["many", None, "none"], ["none", "few", "many"], ordered=True)
    y = read_responses(pd.DataFrame({"a": pd.array([True, None, False]), "b": cover}))
    assert_array_equal(y.values, [[1, 2], [np.nan, np.nan], [0, 0]])
    assert y.classes == {"b": ["none", "few", "many"]}
    assert y.take(species=[0]).classes == {}
    assert_array_equal(y.take(np.array([True, False, True]), [1]).values, [[2], [0]])
    assert np.isnan(read_responses(np.ma.masked_equal(Y.to_numpy(), 3), blanks="missing").values[1, 0])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y.reset_index(names="name"), r"set_index\('name'\)"),
        (csv(",Poa,Carex|1,0,1|2,3,0"), "'Unnamed: 0' of y seems not to be a species"),
        (Y.assign(plot=[501, 77, 12]), "'plot' of y seems not"),
        (pd.DataFrame({"X": range(1, 11), "Poa": [0, 1] * 5}), "'X' of y seems not"),
        (Y.assign(Total=Y.sum(axis=1)), "sum of the rest"),
        (Y.T.rename_axis("Species"), "transposed"),
        (csv("Poa;Carex|0,5;1|2;0", sep=";"), "decimal=','"),
        (csv("Poa;Carex|0;1|2;0"), "sep=';'"),
        (csv("Poa annua,Carex nigra|PoaAnn,CarNig|0,1|2,0"), "second header row"),
        (csv("Survey,,|Poa,Carex,Salix|0,1,2"), "title"),
        (csv("Poa,Carex|PoaAnn,CarNig|0,1|2,0", header=[0, 1]), "several header rows"),
        (csv("Poa,Carex|0,1|r,0|2,2"), "column 'Poa': 'r' in row 1"),
        (csv("Poa,Carex|,1|3,|2,4"), "blanks='zero'"),
        (csv("Poa,Carex|,1|3,0|2,4"), "no zeros for species 'Poa',"),
        (Y.set_axis(["a", "a ", "c"]), "duplicate row labels: 'a'"),
        (Y.set_axis([1, "1", 2]), "duplicate row labels"),
        (Y.set_axis(["Poa", "Poa"], axis=1), "duplicate column labels"),
        (Y.set_axis(["a", None, "c"]), "no label for row 2"),
        (Y.replace(5, np.inf), "inf for species 'Carex é' at site 'c'"),
        (Y[:0], "empty"),
        (Y * np.nan, "no observed values"),
        ("y.csv", "not a file name"),
        (np.zeros((2, 2, 2)), "3 dimensions"),
        ([[1, 2], [3]], "equal length"),
    ],
)
def test_traps_are_named(y, message):
    with pytest.raises(InputError, match=message):
        read_responses(y)


def test_a_header_that_pandas_renamed_warns():
    with pytest.warns(DataWarning, match=r"Poa\.1"):
        read_responses(csv("Poa,Poa|0,1|2,0"))


def test_blanks():
    y = csv("Poa,Carex| ,1|3,|2,4")
    assert_array_equal(read_responses(y, blanks="zero").values, [[0, 1], [3, 0], [2, 4]])
    assert np.isnan(read_responses(y, blanks="missing").values).sum() == 2
    assert np.isnan(read_responses(csv("Poa,Carex|,1|3,|2,0")).values).sum() == 2
    with pytest.raises(InputError, match="Did you mean 'zero'"):
        read_responses(y, blanks="zeros")


def test_refuse_names_the_first_cell_and_the_count():
    y = read_responses(Y)
    y.refuse(y.values < 0, "negative counts", "Mend them.")
    with pytest.raises(InputError, match=r"y has large counts: 3 for species 'Poa' at site 'b' \(2 such cells\). Mend"):
        y.refuse(y.values > 2, "large counts", "Mend them.")


def test_a_large_table_is_copied_once():
    y = pd.DataFrame(np.zeros((40_000, 200), dtype=np.int8)).add_prefix("sp").assign(other=0.5)
    tracemalloc.start()
    size = read_responses(y).values.nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * size


LONG = "plot,taxon,n,pH,height,note|b,Poa,3,5.5,10,x|a,Carex,2,7,30,y|a,Poa,1,7,10,z"
ROLES = {"site": "plot", "species": "taxon", "response": "n"}


def test_long_tables():
    y, sites, species = from_long(csv(LONG), **ROLES, blanks="zero")
    assert y.to_dict("index") == {"a": {"Carex": 2, "Poa": 1}, "b": {"Carex": 0, "Poa": 3}}
    assert sites.to_dict() == {"pH": {"a": 7, "b": 5.5}}
    assert species.to_dict() == {"height": {"Carex": 30, "Poa": 10}}
    assert np.isnan(from_long(csv(LONG), **ROLES, blanks="missing")[0].loc["b", "Carex"])


def test_long_tables_keep_ordinal_classes():
    data = csv(LONG).astype({"n": pd.CategoricalDtype([0, 1, 2, 3], ordered=True)})
    y = read_responses(from_long(data, **ROLES, blanks="zero")[0])
    assert y.classes["Poa"] == [0, 1, 2, 3]
    assert_array_equal(y.values, [[2, 1], [0, 3]])


@pytest.mark.parametrize(
    ("text", "roles", "message"),
    [
        (LONG, {}, "no row for 1 of the 4 pairs"),
        (LONG + "|a,Poa ,4,7,10,z", {}, "more than one row for species 'Poa' at site 'a'"),
        (LONG + "|,Poa,4,7,10,z", {}, "'plot' of data is empty"),
        (LONG, {"site": "Plot"}, "Did you mean 'plot'"),
        (LONG, {"response": None}, "response="),
    ],
)
def test_long_table_faults(text, roles, message):
    with pytest.raises(InputError, match=message):
        from_long(csv(text), **ROLES | roles, blanks=None)
