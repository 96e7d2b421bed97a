import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gllvm_py.exceptions import DataWarning, FormulaError, TooLargeError
from gllvm_py.formula import build_design, build_fourth_corner, group_levels


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    columns = {
        "x": rng.normal(size=60),
        "z": rng.gamma(2, size=60),
        "k": rng.integers(1, 6, 60),
        "g": np.tile(list("uvw"), 20),
        "h": np.repeat(list("ab"), 30),
        "o": pd.Categorical(rng.choice(["lo", "mid", "hi"], 60), ["lo", "mid", "hi"], ordered=True),
        "b": rng.random(60) < 0.5,
    }
    return pd.DataFrame(columns, index=[f"s{row}" for row in range(60)])


@pytest.mark.parametrize(
    "text",
    ["x + g", "0 + g + h", "g*h*x", "g/x", "g/h", "(x + z + g)**2", "x*g - x", "b + x:b", "np.log(z) + C(k)",
     "C(g, Sum) + C(h, Helmert)", "C(o, Poly)", "C(g, Treatment('v'))", "center(x) + standardize(z)", "Q('x')",
     "bs(x, df=5)", "C(g, levels=['w', 'u', 'v'])"],
)  # fmt: skip
def test_patsy_gives_the_same_columns(table, text):
    theirs = patsy.dmatrix(text, table.astype({"g": object, "h": object}), return_type="dataframe")
    theirs = theirs.drop(columns="Intercept", errors="ignore").to_numpy()
    ours = build_design(text, table).matrix
    assert ours.shape == theirs.shape
    assert np.abs(ours[:, :, None] - theirs[:, None, :]).max(axis=0).min(axis=0).max() < 1e-10


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("g + h + h:g", ["gv", "gw", "hb", "gv:hb", "gw:hb"]),
        ("o + b", ["o.L", "o.Q", "bTRUE"]),
        ("I(x**2) + poly(z,2) + log(z+1)", ["I(x^2)", "poly(z, 2)1", "poly(z, 2)2", "log(z + 1)"]),
        ("x %in% h", ["x:ha", "x:hb"]),
        ("0 + b", ["bFALSE", "bTRUE"]),
        ("relevel(factor(h), ref='b')", ['relevel(factor(h), ref = "b")a']),
        (". - g - o - b - k", ["x", "z", "hb"]),
    ],
)
def test_columns_are_named_and_ordered_as_in_r(table, text, names):
    assert build_design(text, table).columns == names


def test_arithmetic_is_r_s(table):
    design = build_design("I(k^2) + I(-2^-k) + log(z, base=2) + scale(x) + offset(log(z)) + offset(k)", table)
    expected = [table.k**2, -(2.0**-table.k), np.log2(table.z), (table.x - table.x.mean()) / table.x.std()]
    assert_allclose(design.matrix.T, expected)
    assert_allclose(design.offset, np.log(table.z) + table.k)
    assert set(design.variables) == {"k", "x", "z"}


def test_ordered_factors_get_polynomial_contrasts_over_the_levels_used(table):
    table["o"] = table.o.cat.add_categories("unused")
    design = build_design("o + x:g", table)
    assert list(design.factors) == ["o"]
    assert_allclose(design.factors["o"].T, [np.array([-1, 0, 1]) / 2**0.5, np.array([1, -2, 1]) / 6**0.5], atol=1e-12)
    assert_allclose(design.factors["o"].loc[table.o], design.matrix[:, :2])


def test_transform_replays_training(table):
    table["w"] = table.x * table.z
    text = "scale(x) + poly(z, 2):g + I(k - mean(k)):h + bs(w, df=4):b + o + offset(x)"
    design = pickle.loads(pickle.dumps(build_design(text, table)))
    new = design.transform(table.iloc[[7]].astype({"o": str}))
    assert_allclose(new.matrix, design.matrix[[7]])
    assert_allclose(new.offset, design.offset[[7]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": "V"}, "level 'V' for new site 's0'.*Did you mean 'v'"),
        ({"x": np.nan}, "'x' is missing for new site 's0'"),
        ({"g": None}, "'g' is missing"),
        ({"x": "dry"}, "was numeric in the fit"),
    ],
)
def test_transform_refuses_what_it_cannot_code(table, change, message):
    design = build_design("x + g", table)
    with pytest.raises(FormulaError, match=message):
        design.transform(table.assign(**change))
    with pytest.raises(FormulaError, match="no column 'g'"):
        design.transform(table[["x"]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scale(gap)", "'gap' is missing for site 's3'"),
        ("log(k - 1)", r"log\(k - 1\) is -inf for site"),
        ("scale(log(x))", r"log\(x\) is nan for site"),
        ("offset(log(x))", "is nan for site"),
        ("X", "Did you mean 'x'"),
        ("x - zz", "no column 'zz'"),
        ("log(g)", "must be numeric"),
        ("commas", "decimal=','"),
        ("stray", "'<0.1' for site 's3'"),
        ("name", "identifier"),
        ("day", "dates"),
        ("`Unnamed: 0`", "index_col=0"),
        ("one", "only one level"),
        ("x + flat", "'flat' is constant"),
        ("x + z + g + I(1e9*x - z*1e9 + 3)", "collinear with 'x', 'z',"),
        ("I(g == 'u' & h == 'a') + g*h", "collinear"),
    ],
)
def test_bad_columns_are_named(table, text, message):
    table = table.assign(
        gap=table.x.mask(table.index == "s3"),
        commas=[f"{value:.2f}".replace(".", ",") for value in table.z],
        stray=table.k.astype(str).mask(table.index == "s3", "<0.1"),
        name=table.index,
        day=pd.date_range("2020-01-01", periods=60),
        one="same",
        flat=0.1,
        **{"Unnamed: 0": range(60)},
    )
    with pytest.raises(FormulaError, match=message):
        build_design(text, table)


def test_collinearity_ignores_units_and_origin(table):
    table = table.assign(tiny=table.x * 1e-12, north=table.z + 6.7e9, twin=table.x * 1e9)
    assert build_design("tiny + north", table).columns == ["tiny", "north"]
    with pytest.raises(FormulaError, match="'twin' is collinear with 'tiny'"):
        build_design("tiny + twin + north", table)


def test_levels_spelt_two_ways_warn(table):
    with pytest.warns(DataWarning, match="'sand' and 'Sand'"):
        build_design("soil", table.assign(soil=["clay", "sand", "Sand"] * 20))


def test_unbalanced_nesting_has_a_column_for_each_cell_but_one():
    cells = [("A", "t1"), ("A", "t2"), ("B", "t2"), ("B", "t3"), ("B", "t4"), ("C", "t4")]
    table = pd.DataFrame(cells * 3, columns=["SITE", "TRANSECT"])
    design = build_design("~ SITE/TRANSECT", table)
    assert design.matrix.shape[1] == np.linalg.matrix_rank(design.matrix - design.matrix.mean(axis=0)) == 5
    with pytest.raises(FormulaError, match="never saw the combination 'C:t1'"):
        design.transform(pd.DataFrame({"SITE": ["C"], "TRANSECT": ["t1"]}))


def test_a_vast_design_is_refused():
    with pytest.raises(TooLargeError, match="random term"):
        build_design("factor(a):factor(b)", pd.DataFrame({"a": range(500), "b": range(500)}))


@pytest.fixture
def traits():
    return pd.DataFrame({"size": [1.0, 4, 2, 8, 5, 7], "diet": list("pqrpqr")})


@pytest.mark.parametrize("text", ["x + g + (x + g):(size + diet)", "diet*x*h + log(size):poly(z, 2)"])
def test_fourth_corner_is_the_design_of_the_long_table(table, traits, text):
    corner = pickle.loads(pickle.dumps(build_fourth_corner(text, table, traits)))
    site, trait = (np.column_stack([side.matrix, np.ones(len(side.matrix))]) for side in (corner.site, corner.trait))
    products = [np.kron(site[:, -1 if i is None else i], trait[:, -1 if j is None else j]) for i, j in corner.pairs]
    long = build_design(f"{text} + size + diet", table.merge(traits, how="cross"))
    expected = pd.DataFrame(long.matrix, columns=long.columns)[corner.columns]
    assert_allclose(np.corrcoef(products, expected.T).diagonal(len(products)), 1)
    assert_allclose(corner.site.transform(table[:2]).matrix, corner.site.matrix[:2])


def test_fourth_corner_default(table, traits):
    corner = build_fourth_corner(None, table[["x", "h"]], traits)
    assert corner.columns == ["x", "hb", "x:size", "x:dietq", "x:dietr", "hb:size", "hb:dietq", "hb:dietr"]
    assert corner.pairs[:3] == [(0, None), (1, None), (0, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [("x:k", "both X and TR"), ("I(x*size)", "mixes"), ("x:(size + twice)", "collinear"), ("x:sise", "'size'"),
     ("h + h:(diet + food)", "collinear"), ("x + flat", "constant")],
)  # fmt: skip
def test_fourth_corner_faults(table, traits, text, message):
    with pytest.raises(FormulaError, match=message):
        build_fourth_corner(text, table, traits.assign(k=1, twice=2 * traits["size"], food=traits.diet, flat=0.3))


@pytest.mark.parametrize(
    ("column", "levels", "times"),
    [
        ([2010, 2001, 2002, 2010], [2001, 2002, 2010], [2001, 2002, 2010]),
        (["10", "1", "2", "10"], ["1", "2", "10"], [1, 2, 10]),
        (["t10", "t1", "t2", "t10"], ["t1", "t2", "t10"], [0, 1, 2]),
        (pd.Categorical(list("awsa"), list("wsua")), list("wsa"), [0, 1, 3]),
    ],
)
def test_groups_follow_time_not_row_order(column, levels, times):
    grouping = group_levels(pd.DataFrame({"t": column}), ("t",), term="corAR1(1|t)")
    assert grouping.levels.tolist() == levels
    assert_array_equal(grouping.times, times)
    assert_array_equal(grouping.codes, [2, 0, 1, 2])


def test_groups_of_an_interaction_and_of_new_rows():
    grouping = group_levels(pd.DataFrame({"a": list("yxyx"), "b": [1, 2, 1, 1]}), ("a", "b"), term="(1|a:b)")
    assert grouping.levels.tolist() == ["x:1", "x:2", "y:1"]
    assert_array_equal(grouping.codes_for(pd.DataFrame({"a": list("yyz"), "b": ["1", "2", "1"]})), [2, -1, -1])


@pytest.mark.parametrize("columns", [{"G": [1, 2]}, {"g": ["a", None]}, {"g": [1, 1]}])
def test_bad_groups_name_the_term(columns):
    with pytest.raises(FormulaError, match=r"\(1\|g\)"):
        group_levels(pd.DataFrame(columns), ("g",), term="(1|g)")
