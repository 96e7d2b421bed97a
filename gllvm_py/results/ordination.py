"""Scores, loadings and niches."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gllvm_py.data.arguments import choose, explains_keywords
from gllvm_py.exceptions import InputError
from gllvm_py.reporting.wald import wald_table
from gllvm_py.results.parameters import ParameterResults
from gllvm_py.terms.reported_axes import Linearised, ReportedAxes


@dataclass(frozen=True)
class PredictionErrors:
    """Standard errors of predicted random effects, which include the uncertainty of the parameters.

    Attributes
    ----------
    lvs : DataFrame or None
        Sites by axes, for the scores of `getLV`.
    lv_covariances : ndarray or None
        Sites by axes by axes.
    random_effects : dict of DataFrame
        Labelled like the fit's `random_effects`.
    """

    lvs: pd.DataFrame | None
    lv_covariances: np.ndarray | None
    random_effects: dict[str, pd.DataFrame]


class OrdinationResults(ParameterResults):
    @property
    def _axes(self) -> ReportedAxes:
        if self._fitted.axes is None:
            raise InputError("This model has no ordination axes. Fit it with num_lv, num_lv_c or num_RR.")
        return self._fitted.axes

    def _by_species(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, self._fitted.model.labels, pd.Index(self._axes.names, name="axis"))

    def _scores(self, type: str) -> Linearised:
        choose("type", type, ("conditional", "marginal", "residual"))
        axes, parts = self._axes, []
        if type != "marginal":
            parts.append(axes.residuals())
        if type != "residual" and axes.ordination.environment is not None:
            parts.append(axes.explained_scores())
        if not parts or (type == "residual" and not axes.shape.residual_axes):
            raise InputError(f"This model's axes have no {type} part. Use type='conditional'.")
        values, index, slopes = zip(*parts, strict=True)
        return np.sum(values, axis=0), np.hstack(index), np.hstack(slopes)

    @explains_keywords()
    def getLV(self, type: str = "conditional") -> pd.DataFrame:
        """Site scores. ``getLV() @ getLoadings().T`` is the linear latent part of the predictor.

        Parameters
        ----------
        type : {"conditional", "marginal", "residual"}
            The whole score, the part that the ordination's covariates explain, or the rest. The two parts sum to
            the whole, and each is zero on axes that lack it.

        Returns
        -------
        DataFrame
            Sites by axes: concurrent and constrained ones (CLV), then unconstrained ones (LV). Axes have unit variance.
        """
        sites, axes = self._fitted.model.tables.responses.sites, self._axes
        values = self._fitted.scores() if type == "conditional" else self._scores(type)[0]
        return pd.DataFrame(values, sites, pd.Index(axes.names, name="axis"))

    def getLoadings(self) -> pd.DataFrame:
        """Species by axes. Axes are principal where the model leaves them free to rotate, and largest first."""
        return self._by_species(self._axes.loadings(self._fitted.x))

    @explains_keywords()
    def getPredictErr(self, type: str = "conditional") -> PredictionErrors:
        """Prediction errors of the site scores of this `type` (see `getLV`) and of all other random effects.

        Returns
        -------
        PredictionErrors
        """
        fitted, lvs, covariances = self._fitted, None, None
        if fitted.axes is None and not self._effects:
            raise InputError("This model has no latent variables or random effects to predict.")
        if fitted.axes is not None:
            covariances = fitted.covariances([self._scores(type)[1:]], fitted.axes.shape.axes)
            errors = np.sqrt(np.maximum(covariances.diagonal(axis1=1, axis2=2), 0))
            lvs = pd.DataFrame(errors, fitted.model.tables.responses.sites, pd.Index(fitted.axes.names, name="axis"))
        others = {
            name: pd.DataFrame(fitted.errors([(index, slopes)]).reshape(table.shape), table.index, table.columns)
            for name, (table, index, slopes) in self._effects.items()
        }
        return PredictionErrors(lvs, covariances, others)

    def _curvatures(self) -> Linearised:
        if not self._axes.shape.quadratic:
            raise InputError(
                "Optima, tolerances and gradient lengths need unimodal responses: fit with quadratic=True."
            )
        return self._axes.linear_curvatures()

    @explains_keywords(sd_errors="errors")
    def optima(self, errors: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """Where on each axis each species peaks; infinite where its response is linear.

        Parameters
        ----------
        errors : bool
            Return a row for each species and axis, with standard errors and intervals of level 1 - `alpha`.
        alpha : float

        Returns
        -------
        DataFrame
        """
        (curvatures, index, slopes), axes = self._curvatures(), self._axes
        loadings = axes.estimates()[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            optima = loadings.values.reshape(curvatures.shape) / (2 * curvatures)
            by = np.hstack([loadings.slopes / 2, -optima.reshape(-1, 1) * slopes]) / curvatures.reshape(-1, 1)
        return self._niche(optima, np.hstack([loadings.index, index]), by, errors, alpha)

    @explains_keywords(sd_errors="errors")
    def tolerances(self, errors: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """The width of each species' response on each axis, 1 / sqrt(2 D). The parameters are those of `optima`."""
        curvatures, index, slopes = self._curvatures()
        with np.errstate(divide="ignore", invalid="ignore"):
            tolerances = (2 * curvatures) ** -0.5
            return self._niche(tolerances, index, -(tolerances.reshape(-1, 1) ** 3) * slopes, errors, alpha)

    def _niche(
        self, values: np.ndarray, index: np.ndarray, slopes: np.ndarray, errors: bool, alpha: float
    ) -> pd.DataFrame:
        if not errors:
            return self._by_species(values)
        slopes = np.where(np.isfinite(slopes), slopes, 0.0)
        return self._linearised_frame(self._by_species(values), index, slopes, alpha).drop(columns=["z", "pvalue"])

    def gradient_length(self, alpha: float = 0.05) -> pd.DataFrame:
        """The length of each axis in tolerances: four SDs of the scores over the median species' tolerance.

        Returns
        -------
        DataFrame
            A row for each axis, with columns estimate, std_err, lower and upper (level 1 - `alpha`).
        """
        curvatures, index, slopes = self._curvatures()
        (count, d), ranked = curvatures.shape, np.argsort(curvatures, axis=0)
        middle = (ranked[[(count - 1) // 2, count // 2]] * d + np.arange(d)).T
        lengths = pd.Series(4 * np.sqrt(2 * np.median(curvatures, axis=0)), pd.Index(self._axes.names, name="axis"))
        median_errors = self._fitted.errors([self._fitted.reported(index[middle, 0], slopes[middle, 0] / 2)])
        errors = 16 * median_errors / lengths.where(lengths > 0)
        return wald_table(lengths, errors, alpha).drop(columns=["z", "pvalue"])
