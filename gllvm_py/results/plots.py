"""The plots of a fit."""

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import pandas as pd

from gllvm_py.data.arguments import choose, explains_keywords, pick, whole_number
from gllvm_py.exceptions import InputError
from gllvm_py.plotting.curves import curve_plot
from gllvm_py.plotting.effects import effect_panels, excludes_zero
from gllvm_py.plotting.heatmap import heatmap, similarity_order
from gllvm_py.plotting.ordination import ordination_plot
from gllvm_py.plotting.phylogeny import phylogeny_plot
from gllvm_py.plotting.residuals import TITLES, residual_panels
from gllvm_py.results.correlations import CorrelationResults
from gllvm_py.results.figures.curves import curve_table
from gllvm_py.results.figures.effects import coefficient_tables, random_effect_tables
from gllvm_py.results.figures.ordination import ordination_tables, site_colours
from gllvm_py.results.figures.phylogeny import phylogeny_tables
from gllvm_py.results.figures.residuals import residual_tables
from gllvm_py.results.prediction import PredictionResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_SITES_LABELLED = 100
SCALES = {"response": "Expected response", "link": "Linear predictor", "presence": "Probability of presence"}


class PlotResults(CorrelationResults, PredictionResults):
    @explains_keywords(s_colors="color", main="the set_title of the Axes that it returns")
    def ordiplot(
        self,
        biplot: bool = False,
        *,
        ind_spp: int | None = None,
        which_lvs: Any = None,
        type: str = "conditional",
        alpha: float = 0.5,
        color: Any = None,
        predict_region: bool = False,
        level: float = 0.95,
        label_sites: bool | None = None,
        ax: "Axes | None" = None,
        table: bool = False,
    ) -> Any:
        """Draw the ordination of sites, and of species.

        Constrained and concurrent axes also get an arrow for each measured covariate, dark where its interval excludes
        zero on an axis shown, and a cross at the centroid of each level of a factor.

        Parameters
        ----------
        biplot : bool
            Add the species: their loadings or, in a quadratic model, their optima. An optimum beyond the sites is
            hollow, and held at the edge. The 50 species that respond most are named, where there is room.
        ind_spp : int, optional
            Show only so many species, those that respond most to the axes shown. It implies `biplot`.
        which_lvs : int, str or a pair of them, optional
            Axes by name, or by number from 1. By default the first two. Along one axis, points rise by rank.
        type : {"conditional", "marginal", "residual"}
            The scores, as in `getLV`.
        alpha : float
            The share of each axis's scale that goes to the sites; the rest goes to the species, so their products
            stay the same. Quadratic models are not rescaled.
        color : str or vector, optional
            A column of `X` or `studyDesign`, or a value for each site; a Series is joined by label. Numbers get a
            colour bar, and anything else a legend.
        predict_region : bool
            Draw each site's prediction ellipse.
        level : float
            Of the ellipses, and of the intervals behind the arrows.
        label_sites : bool, optional
            Name the sites, where there is room. By default, only up to 100 sites that are drawn alone.
        ax : Axes, optional
        table : bool
            Return the numbers and draw nothing.

        Returns
        -------
        Axes, or dict of DataFrame
            The tables are "sites" and, where they are drawn, "species", "arrows", "centroids" and "regions" (the
            semi-axes of the ellipses, and their angle in degrees).
        """
        names = pick("which_lvs", which_lvs, self._axes.names, numbered=True)
        if which_lvs is not None and len(names) > 2:
            raise InputError(f"which_lvs takes one axis or two, not {len(names)}.")
        if not isinstance(alpha, Real) or not 0 <= float(alpha) <= 1:
            raise InputError(f"alpha shares the scale between sites and species, from 0 to 1; it is {alpha!r}.")
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1 (0.95 gives 95% regions), not {level!r}.")
        if ind_spp is not None:
            whole_number("ind_spp", ind_spp, 1)
        species = ind_spp or len(self._fitted.model.labels) * bool(biplot)
        colours = None if color is None else site_colours(self, color)
        tables = ordination_tables(self, names[:2], type, alpha, species, level, predict_region)
        if table:
            return tables
        if label_sites is None:
            label_sites = len(tables) == 1 and color is None and len(tables["sites"]) <= MOST_SITES_LABELLED
        return ordination_plot(tables, color=colours, label_sites=label_sites, ax=ax)

    @explains_keywords(ind_spp="species")
    def coefplot(
        self,
        which_Xcoef: Any = None,
        *,
        block: str = "Xcoef",
        species: Any = None,
        order: bool = True,
        alpha: float = 0.05,
        axes: Any = None,
        table: bool = False,
    ) -> Any:
        """Draw coefficients with their intervals, grey where these cover zero.

        An estimate without an interval is hollow, and one that is infinite or far off the scale is an arrowhead at
        the edge. The presence part of a hurdle model has panels of its own.

        Parameters
        ----------
        which_Xcoef : str or list of str, optional
            Columns of the design, or whole terms such as a factor. By default all.
        block : str
            A block of `coef`. "Xcoef" gives a panel of species for each covariate, "LvXcoef" a panel of canonical
            coefficients for each axis, and "B" one panel of the effects that species share.
        species : list, optional
            The species to show; by default all.
        order : bool
            Sort each panel by its estimates, rather than keep the model's order.
        alpha : float
            Intervals have level 1 - `alpha`.
        axes : Axes or array of Axes, optional
            One for each panel.
        table : bool
            Return the numbers and draw nothing.

        Returns
        -------
        ndarray of Axes, or DataFrame
            The table has the columns of `summary_frame`, by panel and row.
        """
        tables = coefficient_tables(self, block, which_Xcoef, species, alpha)
        return _show_effects(tables, order, "Estimate", axes, table)

    @explains_keywords()
    def randomCoefplot(
        self, which: Any = None, *, order: bool = True, alpha: float = 0.05, axes: Any = None, table: bool = False
    ) -> Any:
        """Draw predicted random effects with their prediction intervals.

        Effects in time are drawn as a series with a band. Those in space are a map, ringed in black where the interval
        excludes zero. The rest are drawn as in `coefplot`.

        Parameters
        ----------
        which : str or list of str, optional
            Keys of `random_effects`, or "lvCor" for grouped or correlated latent variables. By default all.
        order, alpha, axes, table
            As in `coefplot`.

        Returns
        -------
        ndarray of Axes, or DataFrame
            The table has columns estimate, std_err, lower and upper, with time or x and y where they apply.
        """
        return _show_effects(random_effect_tables(self, which, alpha), order, "Effect", axes, table)

    def corrplot(
        self,
        type: str = "residual",
        *,
        order: str | None = "angle",
        ax: "Axes | None" = None,
        table: bool = False,
        **options: Any,
    ) -> Any:
        """Draw the correlations between species as a heat map.

        Parameters
        ----------
        type : {"residual", "environmental"}
            Those of `getResidualCor` or of `getEnvironCor`.
        order : {"angle", "cluster", None}
            Sort species by their angle on the first two eigenvectors, or by clustering, or keep the order of y.
        ax : Axes, optional
        table : bool
            Return the sorted matrix and draw nothing.
        **options
            The keywords of `getResidualCor` or `getEnvironCor`.

        Returns
        -------
        Axes, or DataFrame
        """
        choose("type", type, ("residual", "environmental"))
        matrix = self.getResidualCor(**options) if type == "residual" else self.getEnvironCor(**options)
        rows = similarity_order(matrix.to_numpy(), order)
        matrix = matrix.iloc[rows, rows]
        label = f"{type.capitalize()} correlation"
        if matrix.to_numpy().diagonal().min() < 0.999:
            label += "\n(diagonal: the environment's share of variance)"
        return matrix if table else heatmap(matrix, ax=ax, limit=1.0, label=label)

    def fourthCornerPlot(self, *, alpha: float = 0.05, ax: "Axes | None" = None, table: bool = False) -> Any:
        """Draw the coefficients of site variables by traits as a heat map, dotted where the interval excludes zero.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - `alpha`.
        ax : Axes, optional
        table : bool
            Return the coefficients with their tests, and draw nothing.

        Returns
        -------
        Axes, or DataFrame
        """
        community = self._fitted.model.terms.community
        if community is None or not any(product.site and product.trait for product in community.products):
            raise InputError("This model has no fourth corner. Fit it with TR and a term such as x:trait in formula.")
        values, tests = self.coef("fourth"), self.coef("fourth", errors=True, alpha=alpha)
        if table:
            return tests
        ax = heatmap(values, ax=ax, label="Fourth-corner coefficient", marked=excludes_zero(tests).unstack())
        ax.set(xlabel="Trait", ylabel="Site variable")
        return ax

    @explains_keywords()
    def phyloplot(self, which_Xcoef: Any = None, *, alpha: float = 0.05, axes: Any = None, table: bool = False) -> Any:
        """Draw the phylogeny beside species' random effects, under the community's mean effects.

        Effects of measured covariates are per SD, so that one colour scale serves all. A dot marks an interval that
        excludes zero. A `colMat` that is not the matrix of a tree is shown by its average-linkage clustering.

        Parameters
        ----------
        which_Xcoef : str or list of str, optional
            Columns of ``random_effects["Br"]``; by default all.
        alpha : float
            Intervals have level 1 - `alpha`.
        axes : three Axes, optional
            For the tree, the effects (beside it, and as tall) and the means (above the effects).
        table : bool
            Return the numbers and draw nothing.

        Returns
        -------
        ndarray of Axes, or dict of DataFrame
            The tables are "effects", in the order of the tree, "means", and "tree", with a row for each branch.
        """
        tables = phylogeny_tables(self, which_Xcoef, alpha)
        return tables if table else phylogeny_plot(tables, axes)

    @explains_keywords()
    def plot(self, which: Any = None, *, alpha: float = 0.05, axes: Any = None, table: bool = False) -> Any:
        """Draw diagnostics of the Dunn-Smyth residuals, which are standard normal if the model holds.

        Parameters
        ----------
        which : int, str or list of them, optional
            The panels, by default all: 1 or "predictor", against the linear predictor (a hurdle model's for cover),
            with a line of local means; 2 or "qq", normal quantiles; 3 or "sites" and 4 or "species", the range,
            quartiles and median of each; 5 or "scale", the root of their size against the predictor. Beyond 20,000
            cells, panels 1 and 5 shade hexagons by the log of their count.
        alpha : float
            The envelope of the quantiles has level 1 - `alpha` at each point.
        axes : Axes or array of Axes, optional
            One for each panel.
        table : bool
            Return the numbers and draw nothing.

        Returns
        -------
        ndarray of Axes, or dict of DataFrame
            The tables are "cells" (for panels 1 and 5), "qq", "sites" and "species".
        """
        names = pick("which", which, TITLES, numbered=True)
        tables = residual_tables(self, names, alpha)
        return tables if table else residual_panels(tables, names, axes)

    def response_curves(
        self,
        along: str | None = None,
        species: Any = None,
        *,
        type: str = "response",
        at: Mapping[str, Any] | None = None,
        bands: bool = False,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
        table: bool = False,
    ) -> Any:
        """Draw species' predicted responses over the observed range of a covariate or an ordination axis.

        Along a covariate, the curves are those of `predict` at new sites, where other covariates, offsets and trials
        are at their median or commonest level. Along an axis, the rest of the predictor is at its mean over sites.

        Parameters
        ----------
        along : str, optional
            A site variable of the model, in its raw units, or an axis such as "LV1". By default the first.
        species : label or list, optional
            By default the six that are present most often. Up to 15 get a legend.
        type : {"response", "link", "presence"}
        at : mapping, optional
            Values at which to hold other site variables, groups of random terms included.
        bands : bool
            Add intervals for the predicted means.
        alpha : float
            They have level 1 - `alpha`.
        ax : Axes, optional
        table : bool
            Return the numbers and draw nothing.

        Returns
        -------
        Axes, or DataFrame
            The table has column mean, and with `bands` lower and upper, by species and value.
        """
        choose("type", type, SCALES)
        curves, observed = curve_table(self, along, species, at, type, alpha if bands else None)
        return curves if table else curve_plot(curves, SCALES[type], observed, ax)


def _show_effects(tables: dict[str, pd.DataFrame], order: bool, label: str, axes: Any, table: bool) -> Any:
    """Caterpillars are drawn from the bottom up, and series and maps by position."""
    for title, part in tables.items():
        if "time" not in part and "y" not in part:
            tables[title] = part.sort_values("estimate", kind="stable", na_position="first") if order else part[::-1]
    return pd.concat(tables, names=["panel", "row"]) if table else effect_panels(tables, label, axes)
