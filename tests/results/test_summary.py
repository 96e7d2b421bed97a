"""What the summary of a fit says."""

import numpy as np
import pandas as pd
import pytest
import zoo

from gllvm_py import gllvm


def summary_of(key, term, **changes):
    return gllvm(**zoo.arguments(key, term) | {"n_init": 1} | changes).summary()


@pytest.mark.parametrize("term", zoo.TERMS)
def test_every_block_is_shown_and_explained(term):
    fit = gllvm(**zoo.arguments("gaussian", term), n_init=1)
    summary = fit.summary()
    shown = [value for table in summary.tables.values() for value in table.get("estimate", ())]
    shared = fit.params[fit.params.index.get_level_values("species") == ""].dropna()
    assert np.isin(shared, shown).all()
    assert "phi: standard deviation." in summary.notes[0]
    assert "nan" not in str(summary).split() and max(map(len, str(summary).splitlines())) <= 100
    assert (summary.facts["df"], summary.facts["AIC"]) == (fit.df, fit.aic)


def test_the_penalty_is_stated():
    assert summary_of("poisson", "latent").facts["Penalty"] == "none"
    assert summary_of("binomial", "latent", method="VA").facts["Penalty"] == "none"
    assert summary_of("binomial", "latent").facts["Penalty"].startswith("normal prior on loadings, SD ")
    assert summary_of("poisson", "slope penalty").facts["Penalty"].endswith("standardised slopes, SD 0.5")


def test_each_family_of_a_mixture_explains_its_phi():
    key = summary_of("poisson", "glm", family=["ZIP", "negative.binomial"] * 4).notes[0]
    assert "phi (ZIP): probability of an extra zero." in key
    assert "phi (negative.binomial): dispersion" in key


def test_boundaries_are_named():
    y = np.random.default_rng(0).binomial(4, 0.6, (60, 2))
    table = pd.DataFrame(y, columns=["ant", "bee"])
    assert (
        "phi is zero (Poisson) for 'ant', 'bee'." in gllvm(table, family="negative.binomial", num_lv=0).summary().notes
    )
    assert (
        "phi is zero (no extra zeros) for 'all'."
        in gllvm(y, family="ZIP", num_lv=0, disp_formula="~ 1").summary().notes
    )


def test_random_slopes_far_from_zero_are_pointed_out():
    X = zoo.community()[1]
    assert "pivot" not in str(summary_of("poisson", "random slopes"))
    assert "far from the values of 'a'" in summary_of("poisson", "random slopes", X=X.assign(a=X["a"] + 9)).notes[1]


def test_a_thousand_species_fit_on_a_page():
    y, X, *_ = zoo.community("gaussian", sites=24, species=1000)
    summary = gllvm(y, X, family="gaussian", formula="~ a + b", num_lv=1, n_init=1).summary()
    assert len(str(summary).splitlines()) < 60
    z = summary.tables["Species' slopes, strongest evidence first"]["z"].abs()
    assert len(z) == 2000 and z.is_monotonic_decreasing


def test_names_stay_text_in_html_and_latex():
    summary = summary_of("poisson", "glm", y=zoo.community()[0].iloc[:, :2].set_axis(["<b>&", "50%_a"], axis=1))
    assert "&lt;b&gt;&amp;" in summary.as_html() and "<b>" not in summary.as_html()
    assert r"50\%\_a" in summary.as_latex()
