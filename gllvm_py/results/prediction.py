"""Fitted values, residuals, predictions, simulations and goodness of fit, labelled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py._runtime import Progress, require_memory, serial_blas
from gllvm_py.data.arguments import choose, explains_keywords, refuse_keywords, whole_number
from gllvm_py.exceptions import InputError
from gllvm_py.families import Ordinal
from gllvm_py.fitting import null_llf
from gllvm_py.inference.measures import OF_PRESENCES, OF_RESPONSES, measure_table
from gllvm_py.inference.partition import partition_variance
from gllvm_py.inference.prediction import Prediction
from gllvm_py.inference.request import Request
from gllvm_py.inference.simulation import dunn_smyth, simulations
from gllvm_py.reporting.wald import critical_value
from gllvm_py.results.parameters import ParameterResults
from gllvm_py.results.partition import VariancePartition

AGAINST_NULL = ("McFaddenR2", "CoxSnellR2", "NagelkerkeR2")
NEW_DATA = {"newX": "X", "newdata": "X", "newTR": "TR", "newLV": "given= or level=0"}  # R's keywords
DRAWN_VALUES = 1 << 24  # held at a time, for intervals


@dataclass(frozen=True)
class PredictionIntervals:
    """Predicted means with intervals for them, each labelled as `predict` labels its result.

    Attributes
    ----------
    predicted_mean, se_mean, lower, upper : DataFrame or Series
    """

    predicted_mean: Any
    se_mean: Any
    lower: Any
    upper: Any

    def summary_frame(self) -> pd.DataFrame:
        """A row for each site and species, with columns mean, mean_se, mean_ci_lower and mean_ci_upper."""
        parts = {
            "mean": self.predicted_mean,
            "mean_se": self.se_mean,
            "mean_ci_lower": self.lower,
            "mean_ci_upper": self.upper,
        }
        if isinstance(self.predicted_mean, pd.Series):
            return pd.DataFrame(parts)
        levels = list(range(self.predicted_mean.columns.nlevels))
        return pd.DataFrame({name: part.stack(levels, future_stack=True) for name, part in parts.items()})


class PredictionResults(ParameterResults):
    @explains_keywords(**NEW_DATA, se_fit="get_prediction()")
    def predict(
        self,
        X: Any = None,
        *,
        type: str = "response",
        given: Any = None,
        offset: Any = None,
        Ntrials: Any = None,
        coords: Any = None,
        TR: Any = None,
        level: int = 1,
    ) -> Any:
        """Predict for the fitted sites, or for new ones.

        Parameters
        ----------
        X : DataFrame, optional
            Raw covariates of new sites, whatever their labels. Predictions there average over latent variables and
            unknown groups, use the fitted effects of known groups, and krige spatial and temporal ones. Without `X`,
            the fitted sites are predicted with their own predicted effects.
        type : {"response", "link", "presence", "richness", "class", "probabilities"}
            The expected response (successes, for trials), the linear predictor, the probability of presence, or the
            expected number of species; for ordinal data, the most probable class or the probability of each.
        given : DataFrame, optional
            Responses of some species at the new sites, NaN where unknown, which inform their latent variables.
        offset, Ntrials : number, vector or table, optional
            As in `gllvm`. New sites need them if they varied between the fitted sites.
        coords : DataFrame, optional
            Coordinates for spatial terms, by new site or by new level. Without them, new levels are averaged over.
        TR : DataFrame, optional
            Traits of new species, to predict them in place of the fitted ones.
        level : {1, 0}
            0 sets latent variables and random row effects to zero, as R does.

        Returns
        -------
        DataFrame
            Sites by species; a Series for "richness".
        """
        prediction = Prediction(self._fitted, Request(X, type, given, offset, Ntrials, coords, TR, level))
        require_memory(8 * len(prediction.sites) * len(prediction.columns), "This prediction", "Predict fewer sites.")
        with np.errstate(over="ignore"), serial_blas():
            return prediction.labelled(prediction(self._fitted.x))

    def get_prediction(
        self, X: Any = None, *, alpha: float = 0.05, draws: int = 1000, seed: int = 0, **options: Any
    ) -> PredictionIntervals:
        """Predict, with intervals for the predicted means.

        Parameters
        ----------
        X : DataFrame, optional
        alpha : float
            Intervals have level 1 - `alpha`.
        draws, seed : int
            Intervals are quantiles over this many normal draws of the parameters and predicted effects.
        **options
            The keywords of `predict`.

        Returns
        -------
        PredictionIntervals
        """
        critical_value(alpha)
        whole_number("draws", draws, 20)
        refuse_keywords(
            "get_prediction", options, [*(each.name for each in fields(Request)), "alpha", "draws", "seed"], NEW_DATA
        )
        if options.get("type") == "class":
            raise InputError("A class has no interval. Use type='probabilities'.")
        fitted, prediction = self._fitted, Prediction(self._fitted, Request(X, **options))
        shape = (4, len(prediction.sites), len(prediction.columns))
        advice = "Predict fewer sites at a time, or lower draws."
        require_memory(8 * (math.prod(shape) + 3 * draws * len(fitted.x)), "These intervals", advice)
        parts, drawn = np.empty(shape), fitted.draws(draws, seed)
        progress = Progress("Drawing", fitted.model.options.progress, unit=" draws")
        with np.errstate(over="ignore", invalid="ignore"), serial_blas(), progress:
            for block in prediction.blocks(DRAWN_VALUES // draws):
                centre = prediction.values(fitted.x, block)
                values = np.empty((draws, *centre.shape))
                for place, x in enumerate(drawn):
                    values[place] = prediction.values(x, block)
                    progress.advance()
                if prediction.request.type == "richness":
                    # Draws raise each rare species' chance more than they lower it, and over species that adds up.
                    values = (values + centre - np.median(values, axis=0)).clip(0, len(fitted.model.tables.kinds))
                parts[:2, block.rows] = centre, values.std(axis=0)
                parts[2:, block.rows] = np.quantile(values, [alpha / 2, 1 - alpha / 2], axis=0, overwrite_input=True)
        return PredictionIntervals(*map(prediction.labelled, parts))

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """Expected responses at the fitted sites, given their predicted latent variables and random effects."""
        return self.predict()

    @property
    def resid(self) -> pd.DataFrame:
        """Dunn-Smyth residuals, standard normal if the model holds. Their random part follows the fit's `seed`."""
        return self._fitted.model.tables.frame(dunn_smyth(self._fitted, self._fitted.model.options.seed))

    @explains_keywords()
    def simulate(
        self, nsim: int | None = None, *, seed: int | np.random.Generator | None = 0, conditional: bool = False
    ) -> pd.DataFrame:
        """Draw new responses for the fitted sites.

        Parameters
        ----------
        nsim : int, optional
            The number of tables, stacked under an outer index level "sim". By default one table, indexed like y.
        seed : int, Generator or None
            None gives fresh draws at each call.
        conditional : bool
            Keep the predicted latent variables and random effects, rather than draw new ones.

        Returns
        -------
        DataFrame
        """
        whole_number("nsim", 1 if nsim is None else nsim, 1)
        tables, count = self._fitted.model.tables, nsim or 1
        require_memory(16 * count * tables.responses.values.size, f"{count:,} simulated tables", "Lower nsim.")
        drawn = simulations(self._fitted, conditional, seed)
        values = np.concatenate([table for table, _ in islice(drawn, count)])
        values = values.astype(np.int64 if all(kind.discrete for kind in tables.kinds) else float)
        if nsim is None:
            return tables.frame(values)
        levels: list[Any] = [range(count), tables.responses.sites]
        index = pd.MultiIndex.from_product(levels, names=["sim", levels[1].name or "site"])
        return pd.DataFrame(values, index, tables.responses.species)

    @explains_keywords()
    def varPartitioning(
        self, group: Any = None, groupnames: Sequence[str] | None = None, *, adj_cov: bool = True
    ) -> VariancePartition:
        """Share out the variance of each species' fitted linear predictor.

        Slopes that are infinite by separation count at their values under a normal prior, with an SD of 2.5 for a
        standardised covariate.

        Parameters
        ----------
        group : dict or list, optional
            A dict from group name to its terms, or a group for each term in order. By default each term of the
            formulas, each latent axis and each random row term is a group, and the fixed row effects are one.
        groupnames : list of str, optional
            New names for the groups, in order.
        adj_cov : bool
            Count covariances within groups. Those between groups are never counted.

        Returns
        -------
        VariancePartition
        """
        return VariancePartition(partition_variance(self._fitted, group, groupnames, adj_cov))

    @explains_keywords()
    def goodnessOfFit(self, measure: str | Sequence[str] | None = None, *, species: bool = False) -> Any:
        """Compare the fitted values with the responses.

        Parameters
        ----------
        measure : str or list of str, optional
            Of cor, scor (Spearman), R2, sR2, RMSE, MAE, MARNE, TjurR2, AUC, McFaddenR2, CoxSnellR2 and NagelkerkeR2.
            The last three compare `llf` with an intercept-only model, for discrete responses and all species
            together. By default, all that apply. Ordinal responses are compared with their most probable class.
        species : bool
            One row for each species, rather than all cells pooled.

        Returns
        -------
        Series, or DataFrame if `species`
        """
        model = self._fitted.model
        families, y = model.community.families, model.tables.responses.values
        by_cell = [*OF_RESPONSES, "MARNE", *(OF_PRESENCES if all(each.zero_is_absence for each in families) else ())]
        allowed = by_cell + list(AGAINST_NULL if not species and all(each.discrete for each in families) else ())
        names = allowed if measure is None else [measure] if isinstance(measure, str) else list(measure)
        for name in names:
            choose("measure", name, allowed)
        is_ordinal = len(families) == 1 and isinstance(families[0], Ordinal)
        predicted = Prediction(self._fitted, Request(type="class" if is_ordinal else "response"))(self._fitted.x)
        chance = self.predict(type="presence").to_numpy() if OF_PRESENCES.keys() & set(names) else predicted
        own = [name for name in names if name in by_cell]
        table = pd.DataFrame(
            measure_table(own, y, predicted, model.community.present(y), chance, not species), columns=own
        )
        if species:
            return table.set_axis(model.tables.responses.species)
        values = table.iloc[0].to_dict()
        if len(own) < len(names):
            null = null_llf(model)
            cox_snell = -np.expm1(2 * (null - self.llf) / self.nobs)
            nagelkerke = cox_snell / -np.expm1(2 * null / self.nobs)
            values |= dict(zip(AGAINST_NULL, (1 - self.llf / null, cox_snell, nagelkerke), strict=True))
        return pd.Series(values)[names]
