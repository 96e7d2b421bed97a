import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gllvm_py.exceptions import InputError
from gllvm_py.reporting.summary import Summary
from gllvm_py.reporting.wald import adjust_pvalues, wald_table

AWKWARD = "[a]<b>&_$1$\\x%"


@pytest.fixture
def summary():
    report = Summary(f"Title {AWKWARD}")
    report.add_facts({"Sites": 70, "Log-likelihood": -12.34567, "Formula": AWKWARD * 4, "Converged": True})
    index = pd.MultiIndex.from_product([[AWKWARD, "b"], range(5)], names=["species", "term"])
    table = pd.DataFrame({"estimate": [np.nan, *range(9)], "pvalue": 1e-9, AWKWARD: AWKWARD}, index=index)
    report.add_table(f"Table {AWKWARD}", table, max_rows=4)
    report.add_table("Empty", table.iloc[:0])
    report.add_note(AWKWARD)
    return report


def test_text_cuts_long_tables_and_blanks_missing_values(summary):
    text = str(summary)
    assert "6 of 10 rows are hidden" in text
    assert "-12.346" in text and "<0.0001" in text and "nan" not in text
    assert len(summary.tables[f"Table {AWKWARD}"]) == 10


def test_html_keeps_names_as_text(summary):
    assert "<b>" not in summary._repr_html_()
    assert "[a]&lt;b&gt;&amp;_" in summary.as_html()


def test_latex_escapes_each_name_once(summary):
    latex = summary.as_latex()
    assert latex.count(r"{[}a{]}\textless{}b\textgreater{}\&\_\$1\$\textbackslash{}x\%") == latex.count("a{]}") == 17
    assert latex.count(r"\begin{tabular}") == 4


def test_wald_table_matches_the_normal_distribution():
    table = wald_table(pd.Series([1.0, -3.0, 2.0]), pd.Series([0.5, 2.0, 0.0]), alpha=0.1)
    np.testing.assert_allclose(table["pvalue"], [2 * stats.norm.sf(2), 2 * stats.norm.sf(1.5), np.nan])
    np.testing.assert_allclose(table.loc[0, ["lower", "upper"]], stats.norm.interval(0.9, 1.0, 0.5))
    with pytest.raises(InputError, match="between 0 and 1"):
        wald_table(table["estimate"], table["std_err"], alpha=95)


def test_missing_pvalues_count_as_no_test():
    np.testing.assert_allclose(adjust_pvalues([0.01, np.nan, 0.2], "bonferroni"), [0.02, np.nan, 0.4])
    with pytest.raises(InputError, match="fdr_bh"):
        adjust_pvalues([0.1], "BH")
