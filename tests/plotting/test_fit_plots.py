from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats

from gllvm_py import datasets, gllvm
from gllvm_py.exceptions import DataWarning, InputError
from gllvm_py.plotting.effects import effect_panels
from gllvm_py.plotting.partition import partition_plot
from gllvm_py.plotting.selection import selection_plot

plt.switch_backend("agg")
MITE = datasets.load_mite()
Y = MITE.Y.loc[:, (MITE.Y > 0).sum().nlargest(12).index]
QUICK = {"family": "negative.binomial", "n_init": 1}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    return gllvm(Y, MITE.X, formula="~ WatrCont + Topo", **QUICK)


@pytest.fixture(scope="module")
def quadratic():
    return gllvm(Y, quadratic=True, **QUICK)


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("alpha", [0.0, 0.5, 0.8])
def test_scaling_shares_each_axis_and_keeps_products(fit, alpha):
    tables = fit.ordiplot(biplot=True, alpha=alpha, table=True)
    scores, loadings = fit.getLV(), fit.getLoadings()
    weights = np.linalg.norm(scores, axis=0) * np.linalg.norm(loadings, axis=0)
    np.testing.assert_allclose(np.linalg.norm(tables["sites"], axis=0), weights**alpha)
    np.testing.assert_allclose(tables["sites"] @ tables["species"].loc[Y.columns].T, scores @ loadings.T, atol=1e-10)
    assert not plt.get_fignums()


def test_biplot_draws_its_tables_on_the_given_axes(fit):
    _, ax = plt.subplots()
    options = {"ind_spp": 4, "which_lvs": (2, 1)}
    assert fit.ordiplot(ax=ax, **options) is ax
    for kind, table in fit.ordiplot(table=True, **options).items():
        np.testing.assert_allclose(drawn(ax, kind)[0].get_offsets(), table)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("LV2", "LV1")
    assert set(texts(ax.texts)) == set((fit.getLoadings() ** 2).sum(axis=1).nlargest(4).index)


def test_labels_do_not_overlap(fit):
    ax = fit.ordiplot(biplot=True, label_sites=True)
    ax.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(label) for label in ax.texts]
    assert len(boxes) > 30
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_ellipses_are_chi_square_contours(fit):
    tables = fit.ordiplot(predict_region=True, level=0.9, table=True)
    stretch = (tables["sites"] / fit.getLV()).iloc[0].to_numpy()
    covariance = fit.getPredictErr().lv_covariances[3] * np.outer(stretch, stretch)
    major, minor, angle = tables["regions"].iloc[3]
    for radius, turn in ((major, np.radians(angle)), (minor, np.radians(angle + 90))):
        point = radius * np.array([np.cos(turn), np.sin(turn)])
        assert point @ np.linalg.solve(covariance, point) == pytest.approx(stats.chi2.ppf(0.9, 2))
    (ellipses,) = drawn(fit.ordiplot(predict_region=True, level=0.9), "regions")
    np.testing.assert_allclose(ellipses.get_widths(), 2 * tables["regions"]["major"])


def test_colour_is_joined_by_label(fit):
    ax = fit.ordiplot(color=MITE.X["WatrCont"][::-1])
    np.testing.assert_allclose(drawn(ax, "sites")[0].get_array(), MITE.X["WatrCont"])
    ax = fit.ordiplot(color="Topo")
    assert texts(ax.get_legend().get_texts()) == ["Blanket", "Hummock"]
    blanket = fit.ordiplot(table=True)["sites"][(MITE.X["Topo"] == "Blanket").to_numpy()]
    np.testing.assert_allclose(drawn(ax, "sites")[0].get_offsets(), blanket)


def test_one_axis_is_horizontal(fit):
    ax = fit.ordiplot(biplot=True, which_lvs="LV2", predict_region=True)
    scores = fit.ordiplot(which_lvs=2, table=True)["sites"]["LV2"]
    np.testing.assert_allclose(drawn(ax, "sites")[0].get_offsets()[:, 0], scores)
    assert texts(ax.get_yticklabels()) == ["Sites", "Species"]


def test_arrows_ignore_units_and_centroids_are_means():
    fits = [
        gllvm(Y, X, lv_formula="~ WatrCont + SubsDens + Shrub", num_RR=2, **QUICK)
        for X in (MITE.X, MITE.X.assign(WatrCont=MITE.X["WatrCont"] / 1000))
    ]
    tables, rescaled = (each.ordiplot(table=True) for each in fits)
    pd.testing.assert_frame_equal(tables["arrows"], rescaled["arrows"], atol=1e-2)
    np.testing.assert_allclose(tables["centroids"], tables["sites"].groupby(MITE.X["Shrub"].array).mean())
    significant = fits[0].coef("LvXcoef", errors=True)["pvalue"].lt(0.05).groupby(level="term").any()
    assert tables["arrows"]["excludes_zero"].to_dict() == significant[["WatrCont", "SubsDens"]].to_dict()
    assert len(drawn(fits[0].ordiplot(), "arrow")) == 2
    assert [ax.get_title() for ax in fits[0].coefplot(block="LvXcoef")] == ["CLV1", "CLV2"]


def test_optima_share_the_units_of_sites_and_stay_in_view(quadratic):
    tables = quadratic.ordiplot(biplot=True, table=True)
    pd.testing.assert_frame_equal(tables["sites"], quadratic.getLV())
    np.testing.assert_allclose(tables["species"].loc[Y.columns, ["LV1", "LV2"]], quadratic.optima())
    (points,) = drawn(quadratic.ordiplot(biplot=True), "species")
    assert np.abs(points.get_offsets()).max() < 2 * tables["sites"].abs().max().max()
    assert ((points.get_facecolors() == 1).all(axis=1) == tables["species"]["beyond_sites"]).all()


def test_curves_along_an_axis_peak_at_the_optima(quadratic):
    optima, scores = quadratic.optima()["LV1"], quadratic.getLV()["LV1"]
    inside = optima[optima.between(scores.min(), scores.max())]
    curves = quadratic.response_curves("LV1", inside.index, table=True)["mean"].unstack()
    assert len(inside)
    np.testing.assert_allclose(curves.idxmax(axis=1)[inside.index], inside, atol=np.ptp(scores) / 79)


def test_curves_along_a_covariate_are_predictions(fit):
    table = fit.response_curves("WatrCont", "LCIL", at={"Topo": "Hummock"}, bands=True, table=True).loc["LCIL"]
    expected = fit.predict(pd.DataFrame({"WatrCont": table.index, "Topo": "Hummock"}))["LCIL"]
    np.testing.assert_allclose(table["mean"], expected)
    assert table["mean"].between(table["lower"], table["upper"]).all()
    ax = fit.response_curves("WatrCont", "LCIL", at={"Topo": "Hummock"})
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)
    assert texts(fit.response_curves("Topo").get_xticklabels()) == ["Blanket", "Hummock"]


def test_coefplot_orders_species_and_greys_the_unsure(fit):
    (ax,) = fit.coefplot("Topo")
    table = fit.coef(errors=True).xs("TopoHummock", level="term").sort_values("estimate")
    intervals, points = ax.collections
    assert texts(ax.get_yticklabels()) == list(table.index)
    np.testing.assert_allclose(points.get_offsets()[:, 0], table["estimate"])
    np.testing.assert_allclose(np.array(intervals.get_segments())[:, :, 0], table[["lower", "upper"]])
    assert ((intervals.get_colors()[:, 0] > 0.5) == (table["pvalue"] > 0.05)).all()


def test_infinite_slopes_sit_at_the_edge():
    y = Y.assign(LCIL=Y["LCIL"] * (MITE.X["Topo"] == "Blanket"))
    with pytest.warns(DataWarning, match="Separation"):
        (ax,) = gllvm(y, MITE.X, formula="~ Topo", num_lv=0, **QUICK).coefplot()
    ((x, row),) = ax.collections[-1].get_offsets()
    assert ax.get_yticklabels()[int(row)].get_text() == "LCIL"
    assert ax.get_xlim()[0] < x < ax.collections[1].get_offsets()[:, 0].min()


def test_hurdle_presences_get_their_own_panel():
    fit = gllvm(Y / 1000, MITE.X, formula="~ SubsDens", family="betaH", num_lv=1, n_init=1)
    table = fit.coefplot(table=True)["estimate"]
    assert table["SubsDens (presence)", "LCIL"] == fit.coef().loc["LCIL (presence)", "SubsDens"]
    assert table["SubsDens", "LCIL"] == fit.coef().loc["LCIL", "SubsDens"]
    assert len(fit.plot(table=True)["cells"]) == Y.size


def test_row_effects_are_series_maps_or_caterpillars():
    design = MITE.X.assign(year=np.tile([2001, 2002, 2005, 2006, 2010], 14), core=Y.index)
    rows = "~ corAR1(1|year) + corExp(1|core) + (1|Substrate)"
    fit = gllvm(Y, studyDesign=design, row_eff=rows, dist=MITE.coords, num_lv=0, **QUICK)
    series, atlas, caterpillar = fit.randomCoefplot()
    assert list(series.lines[0].get_xdata()) == [2001, 2002, 2005, 2006, 2010]
    np.testing.assert_allclose(atlas.collections[0].get_offsets(), MITE.coords)
    effects = fit.random_effects["corExp(1|core)"].iloc[:, 0]
    np.testing.assert_allclose(atlas.collections[0].get_array(), effects, atol=1e-3)
    assert set(texts(caterpillar.get_yticklabels())) == set(MITE.X["Substrate"])


@pytest.mark.parametrize("stretch", [0.25, 1, 2.5, 4])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_maps_keep_their_titles_inside_the_figure(stretch, count):
    x, y, effects = np.random.default_rng(0).uniform(size=(3, 120))
    table = pd.DataFrame({"x": 100 * stretch * x, "y": 100 * y, "estimate": effects, "lower": -1.0, "upper": 2.0})
    figure = effect_panels({f"corExp(1|core{k})": table for k in range(count)}, "Effect")[0].figure
    figure.canvas.draw()
    assert all(figure.bbox_inches.contains(*corner) for corner in figure.get_tightbbox().corners())


def test_fourth_corner_dots_mark_intervals_without_zero():
    aravo = datasets.load_aravo()
    formula = "~ Snow + Slope + (Snow + Slope):(Height + SLA)"
    fit = gllvm(aravo.Y, aravo.X, aravo.TR, formula=formula, family="poisson", num_lv=0)
    ax = fit.fourthCornerPlot()
    np.testing.assert_allclose(ax.images[0].get_array(), fit.coef("fourth"))
    significant = (fit.fourthCornerPlot(table=True)["pvalue"] < 0.05).to_numpy().reshape(2, 2)
    np.testing.assert_array_equal(ax.collections[0].get_offsets()[:, ::-1], np.argwhere(significant))
    assert len(fit.coefplot(block="B")[0].get_yticks()) == 6


@pytest.mark.parametrize("is_tree", [True, False])
def test_phyloplot_keeps_relatives_together(is_tree):
    y = Y.iloc[:, :4].set_axis(list("abcd"), axis=1)
    matrix = pd.DataFrame(
        [[1, 0.1, 0.8, 0], [0.1, 1, 0, 0.6], [0.8, 0, 1, 0.2], [0, 0.6, 0.2, 1]], y.columns, y.columns
    )
    colMat = "((a:1,c:1):2,(b:2,d:2):1);" if is_tree else matrix
    fit = gllvm(y, MITE.X, formula="~ (0 + WatrCont|1)", colMat=colMat, num_lv=0, **QUICK)
    tree, cells, _ = fit.phyloplot()
    order = texts(cells.get_yticklabels())
    assert {frozenset(order[:2]), frozenset(order[2:])} == {frozenset("ac"), frozenset("bd")}
    expected = fit.random_effects["Br"].loc[order] * MITE.X["WatrCont"].std()
    np.testing.assert_allclose(cells.images[0].get_array(), expected)
    assert tree.get_ylim() == cells.get_ylim()
    branches = fit.phyloplot(table=True)["tree"]
    lengths = (branches["end"] - branches["start"]).groupby(branches["row"]).sum()
    assert list(lengths[[order.index("a"), order.index("b")]]) == pytest.approx([1, 2] if is_tree else [0.2, 0.4])


def test_corrplot_draws_the_reordered_matrix(fit):
    table = fit.corrplot("environmental", order="cluster", table=True)
    pd.testing.assert_frame_equal(table, fit.getEnvironCor().loc[table.index, table.columns])
    np.testing.assert_allclose(fit.corrplot().images[0].get_array(), fit.corrplot(table=True))


def test_residual_tables_skip_missing_cells():
    fit = gllvm(Y.mask(np.eye(*Y.shape, dtype=bool)), **QUICK)
    tables, residuals = fit.plot(table=True), fit.resid
    np.testing.assert_allclose(tables["cells"]["residual"], residuals.stack().dropna())
    np.testing.assert_allclose(tables["species"], residuals.quantile([0, 0.25, 0.5, 0.75, 1]).T)
    lowest = tables["qq"].iloc[0]
    assert lowest["residual"] == residuals.min().min()
    assert stats.norm.sf(lowest["lower"]) ** fit.nobs == pytest.approx(0.975)
    assert len(fit.plot()) == 5
    quantiles, cloud = fit.plot([2, "predictor"])
    np.testing.assert_allclose(quantiles.collections[1].get_offsets(), tables["qq"][["expected", "residual"]])
    np.testing.assert_allclose(cloud.collections[0].get_offsets()[:, 1], tables["cells"]["residual"])


def test_large_tables_are_shaded_by_density():
    y = np.random.default_rng(0).poisson(np.linspace(1, 5, 50), (500, 50))
    (ax,) = gllvm(y, family="poisson", num_lv=0).plot("predictor")
    assert ax.collections[0].get_array().sum() == y.size


def test_names_are_never_read_as_mathematics():
    hostile = r"$\nosuch{$ "
    fit = gllvm(Y.add_prefix(hostile), MITE.X, formula="~ WatrCont", **QUICK)
    color = pd.Series(np.resize([hostile, "_b"], len(Y)), Y.index, name=hostile)
    for ax in (fit.ordiplot(True, color=color), *fit.coefplot(), *fit.plot(4), fit.response_curves()):
        ax.figure.draw_without_rendering()
    assert texts(fit.ordiplot(color=color).get_legend().get_texts()) == [r"\$\nosuch{\$", "_b"]


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("ordiplot", {"which_lvs": (0, 1)}, "numbers from 1"),
        ("ordiplot", {"color": "topo"}, "Did you mean 'Topo'"),
        ("ordiplot", {"color": [1, 2]}, "2 values"),
        ("coefplot", {"which_Xcoef": "WaterCont"}, "Did you mean 'WatrCont'"),
        ("coefplot", {"axes": []}, "2 panels"),
        ("plot", {"which": 6}, "numbers from 1"),
        ("response_curves", {"along": "Shrub"}, "choices are"),
        ("randomCoefplot", {}, "no random slopes"),
        ("phyloplot", {}, "no phylogeny"),
        ("fourthCornerPlot", {}, "no fourth corner"),
    ],
)
def test_bad_requests_are_refused_before_a_figure_opens(fit, method, options, message):
    with pytest.raises(InputError, match=message):
        getattr(fit, method)(**options)
    assert not plt.get_fignums()


def test_partition_stacks_shares():
    ax = partition_plot(pd.DataFrame({"x": [0.2, 0.6, np.nan], "LV1": [0.8, 0.4, np.nan]}, list("abc")))
    assert [bar.get_y() for bar in ax.containers[1]] == pytest.approx([0.2, 0.6, 0])
    assert texts(ax.get_legend().get_texts()) == ["LV1 (60.0%)", "x (40.0%)"]
    many = partition_plot(pd.DataFrame(np.random.default_rng(0).dirichlet([3, 1], 1000)))
    assert (np.diff(many.patches[0].get_data().values) <= 0).all()


def test_selection_leaves_out_failures_and_rings_the_best():
    columns = {"family": list("pppnnn"), "num_lv": [2, 0, 1] * 2, "aic": [7, 9, 8, 1, 6, 5.0]}
    table = pd.DataFrame(columns).assign(converged=lambda table: table["aic"] > 1)
    ax = selection_plot(table, "aic", "num_lv", ["family"])
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[0, 9], [1, 8], [2, 7]], [[0, 6], [1, 5]]]
    assert ax.collections[0].get_offsets().tolist() == [[1, 5]]
    ax = selection_plot(table[table["num_lv"] == 0], "aic", "family", [])
    assert texts(ax.get_xticklabels()) == ["p", "n"]
    assert ax.lines[0].get_ydata().tolist() == [9, 6]
