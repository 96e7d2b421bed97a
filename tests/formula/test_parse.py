import pickle
import random

import numpy as np
import pandas as pd
import pytest

from gllvm_py.exceptions import FormulaError, GllvmError
from gllvm_py.formula import BarTerm, all_columns_formula, build_design, parse_formula
from gllvm_py.formula.syntax import deparse, parse


@pytest.mark.parametrize(
    ("text", "bars"),
    [
        ("~ (1|g)", [BarTerm("(1|g)", "1", ("g",))]),
        ("(0+a+b | 1)", [BarTerm("(0 + a + b|1)", "0 + a + b", ())]),
        ("(x||g)", [BarTerm("(x||g)", "x", ("g",), False)]),
        ("diag(x|g)", [BarTerm("diag(x|g)", "x", ("g",), False)]),
        ("(1|a/b)", [BarTerm("(1|a)", "1", ("a",)), BarTerm("(1|a:b)", "1", ("a", "b"))]),
        ("corAR1(1|`the year`)", [BarTerm("corAR1(1|`the year`)", "1", ("the year",), True, "corAR1")]),
        ("propto(1|g, K)", [BarTerm("propto(1|g, K)", "1", ("g",), True, "propto", "K")]),
    ],
)
def test_bar_terms(text, bars):
    formula = parse_formula(text)
    assert (formula.fixed, list(formula.bars)) == ("1", bars)
    assert pickle.loads(pickle.dumps(formula)) == formula


def test_structures_expand_nesting():
    bars = parse_formula("corCS(1|a/b/c)").bars
    assert [bar.label for bar in bars] == ["corCS(1|a)", "corCS(1|a:b)", "corCS(1|a:b:c)"]


def test_fixed_part_and_variables():
    formula = parse_formula("y ~ log(Plants.m2) + (z|g) + offset(log(area)) + w - w - 1")
    assert formula.fixed == "log(Plants.m2) + offset(log(area)) + w - w - 1"
    assert formula.variables == ("Plants.m2", "area", "z", "g")
    assert not formula.uses_dot
    dotted = parse_formula("~ . - b")
    assert dotted.uses_dot
    assert dotted.variables_given(["a", "b", "c"]) == ("a", "c")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + 1|SITE", "needs brackets"),
        ("x:(1|g)", "cannot stand here"),
        ("corAr1(1|g)", "Did you mean 'corAR1'"),
        ("corExp(1|1)", "needs a grouping"),
        ("propto(1|g)", "name of a matrix"),
        ("(1|a + b)", "not a grouping"),
        ("(0|g)", "no effects"),
        ("a + ", "ends too soon"),
        ("soil depth", "backticks"),
        ("MaxHeight(m)", "backticks"),
        ("sqr(x)", "Did you mean 'sqrt'"),
        ("x + 2", "not a term"),
        ("x^0.5", r"use I\(\)"),
        ("I(__import__('math'))", "not a function"),
        ("np.load('file')", "not a function"),
        ("{x + 1}", "unexpected"),
        ("(" * 500 + "x" + ")" * 500, "nested"),
        ("*".join(f"x{k}" for k in range(30)), "too many interactions"),
        (["x"], "in a string"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(FormulaError, match=message) as error:
        parse_formula(text, argument="row_eff")
    assert "row_eff" in str(error.value)


def random_formula(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b.c", "`d e`", "log(a)", "I(-a^2 + 1)", "poly(b.c, 2, raw=T)", "Q('f`')"])
    left, right = (random_formula(rng, rng.randrange(depth)) for _ in range(2))
    text = left + rng.choice(["+", " - ", ":", " * ", "/", " %in% "]) + right
    return rng.choice([text, f"({text})", f"({text})^2"])


@pytest.mark.parametrize("seed", range(5))
def test_printing_a_tree_and_parsing_it_again_changes_nothing(seed):
    rng = random.Random(seed)
    for _ in range(40):
        text = random_formula(rng, 4)
        assert parse(deparse(parse(text))) == parse(text)
        assert parse_formula(f"~ {text} + (1|g)").fixed == parse_formula(text).fixed


@pytest.mark.parametrize("seed", range(5))
def test_token_soup_builds_or_raises_our_error(seed):
    rng = random.Random(seed)
    table = pd.DataFrame({"a": np.linspace(1, 2, 12) ** 2, "g": list("uvw") * 4})
    atoms = ["a", "g", "1", "0", "2.5", ".", "'u'", "TRUE", "Sum", "c(1, 2)", "c()", "(a|g)"]
    calls = ["", "I", "log", "poly", "scale", "C", "factor", "offset", "bs", "ifelse", "mean", "relevel", "pmin"]
    signs = ["+", "-", ":", "*", "/", "^", ",", "==", "<", "|", "%in%", "~", ", df="]

    def soup(depth):
        if depth == 0:
            return rng.choice(atoms)
        inner = soup(rng.randrange(depth))
        return rng.choice([f"{rng.choice(calls)}({inner})", inner + rng.choice(signs) + soup(rng.randrange(depth))])

    built = 0
    for _ in range(400):
        try:
            design = build_design(parse_formula(soup(4)).fixed, table)
        except GllvmError:
            continue
        assert design.matrix.shape == (12, len(design.columns))
        assert np.isfinite(design.matrix).all()
        built += 1
    assert built >= 5


@pytest.mark.parametrize("seed", range(5))
def test_any_column_name_can_be_quoted(seed):
    rng = random.Random(seed)
    names = {"".join(rng.choices("aé1._ $()`\\'\"|~+#\n", k=rng.randint(1, 6))).strip() for _ in range(20)}
    names = sorted(names - {""} | {".", "TRUE", "pi", "1", "T"})
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(40, len(names))), columns=names)
    for text in (parse_formula(all_columns_formula(names)).fixed, "."):
        design = build_design(text, table)
        assert design.columns == names
        np.testing.assert_array_equal(design.matrix, table)
