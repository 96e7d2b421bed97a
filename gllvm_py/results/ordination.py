"""Scores, loadings, niches and the correlations between species."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gllvm_py._runtime import require_memory
from gllvm_py.data import suggest
from gllvm_py.exceptions import InputError
from gllvm_py.reporting.wald import adjust_pvalues, critical_value, wald_table
from gllvm_py.results.parameters import ParameterResults
from gllvm_py.specification.options import choose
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
        values = (
            self._fitted.problem.scores(self._fitted.x)[:, : axes.shape.axes] @ axes.turn
            if type == "conditional"
            else self._scores(type)[0]
        )
        return pd.DataFrame(values, sites, pd.Index(axes.names, name="axis"))

    def getLoadings(self) -> pd.DataFrame:
        """Species by axes. Axes are principal where the model leaves them free to rotate, and largest first."""
        return self._by_species(self._axes.loadings(self._fitted.x))

    def getPredictErr(self, type: str = "conditional") -> PredictionErrors:
        """Prediction errors of the site scores of this `type` (see `getLV`) and of all other random effects."""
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

    def _residual_root(self, x: np.ndarray, adjust: int) -> tuple[np.ndarray, np.ndarray]:
        """R and d, where the residual covariance is RR' + diag(d)."""
        choose("adjust", adjust, (0, 1, 2))
        axes, model = self._axes, self._fitted.model
        if not axes.shape.residual_axes:
            raise InputError("Constrained axes leave no residual covariance. Add num_lv, or use num_lv_c.")
        scales, theta = axes.ordination.residual_scales(x), model.family_parameters.values(x)
        _, on_slots, on_squares = self._fitted.partners(x)
        root = np.hstack(
            [on_slots[:, : len(scales)] * scales, np.sqrt(2) * on_squares * scales[: on_squares.shape[1]] ** 2]
        )
        noise = model.community.per_column(lambda member: member.family.noise_variance(theta[member.columns], adjust))
        return root, noise * bool(adjust)

    def _square(self, matrix: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(matrix, self._fitted.model.labels, self._fitted.model.labels, copy=False)

    def _require_square(self, copies: int) -> None:
        count = len(self._fitted.model.labels)
        require_memory(
            8 * copies * count**2, f"A matrix of {count:,} species by species", "Work from getLoadings() instead."
        )

    def getResidualCov(self, adjust: int = 1) -> pd.DataFrame:
        """The covariance between species' linear predictors that the latent variables induce.

        Parameters
        ----------
        adjust : {1, 2, 0}
            1 adds the response's own noise to the diagonal: log(1 + phi) for negative binomial counts, the link's
            variance for binomial and ordinal responses, phi^2 for gaussian ones. 2 uses trigamma(1 / phi) for the
            counts. 0 adds nothing.

        Returns
        -------
        DataFrame
        """
        self._require_square(2)
        root, noise = self._residual_root(self._fitted.x, adjust)
        return self._square(root @ root.T + np.diag(noise))

    def _residual_correlation(self, x: np.ndarray, adjust: int) -> np.ndarray:
        root, noise = self._residual_root(x, adjust)
        root /= np.sqrt((root**2).sum(axis=1) + noise + 1e-300)[:, None]
        correlation = np.clip(root @ root.T, -1, 1)
        np.fill_diagonal(correlation, 1)
        return correlation

    def getResidualCor(self, adjust: int = 1) -> pd.DataFrame:
        """`getResidualCov`, scaled to correlations."""
        self._require_square(2)
        return self._square(self._residual_correlation(self._fitted.x, adjust))

    def residual_edges(
        self, alpha: float = 0.05, *, adjust: int = 1, method: str | None = "fdr_bh", draws: int = 400, seed: int = 0
    ) -> pd.DataFrame:
        """The residual correlation of each pair of species, with an interval and a test.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - `alpha`.
        adjust : int
            As in `getResidualCov`.
        method : str or None
            The adjustment of p-values, by its name in statsmodels' `multipletests`.
        draws, seed : int
            Errors are those of Fisher's z over this many normal draws of the parameters.

        Returns
        -------
        DataFrame
            Columns species_1, species_2, correlation, lower, upper, pvalue and pvalue_adjusted.
        """
        self._require_square(10)
        labels, margin = self._fitted.model.labels, critical_value(alpha)
        pairs = np.triu_indices(len(labels), 1)

        def fisher(x: np.ndarray) -> np.ndarray:
            return np.arctanh(self._residual_correlation(x, adjust)[pairs] * (1 - 1e-9))

        z = fisher(self._fitted.x)
        errors = np.sqrt(sum((fisher(x) - z) ** 2 for x in self._fitted.draws(draws, seed)) / draws)
        pvalues = wald_table(pd.Series(z), pd.Series(errors))["pvalue"]
        columns = {"species_1": labels[pairs[0]], "species_2": labels[pairs[1]], "correlation": np.tanh(z)}
        columns |= {"lower": np.tanh(z - margin * errors), "upper": np.tanh(z + margin * errors), "pvalue": pvalues}
        return pd.DataFrame(columns).assign(pvalue_adjusted=adjust_pvalues(pvalues, method))

    def getEnvironCov(self, x: dict[str, float] | pd.Series | None = None) -> pd.DataFrame:
        """The covariance between species that their responses to the environment induce.

        With random slopes or random canonical coefficients, it is the covariance of those random responses at one
        vector of covariates. Without, it is the covariance over sites of the fitted effects of all covariates.

        Parameters
        ----------
        x : mapping, optional
            Values by column of the design, for random responses; one for those not given.

        Returns
        -------
        DataFrame
        """
        self._require_square(3)
        fitted, random, axes = self._fitted, self._fitted.model.terms.random_slopes, self._fitted.axes
        environment = axes.ordination.environment if axes else None
        known = (random.names if random else []) + (environment.names if environment and environment.random else [])
        given = dict({} if x is None else x)
        for name in given.keys() - set(known):
            raise InputError(
                f"x names {name!r}, but the covariates with random effects are {known}.{suggest(name, known)}"
            )
        if not known:
            return self._square(self._fixed_covariance())
        total = (
            random.covariance(fitted.x, np.array([given.get(name, 1.0) for name in random.names])) if random else 0.0
        )
        if axes and environment and (component := axes.axes.random_coefficients):
            at = np.array([given.get(name, 1.0) for name in environment.names]) / axes.ordination.scaling.scales
            root = (
                fitted.x[axes.axes.loadings[:, component.slots]]
                @ np.kron(np.eye(len(component.slots)), at)
                @ component.factor(fitted.x)
            )
            total = total + root @ root.T
        return self._square(np.asarray(total))

    def _fixed_covariance(self) -> np.ndarray:
        fitted = self._fitted
        if not self._species_slopes.names:
            raise InputError("This model has no covariates, and so no environmental covariance.")
        covariates, slopes = fitted.problem.covariates, fitted.partners(fitted.x)[0]
        if fitted.axes is not None:
            covariates = np.hstack([covariates, fitted.axes.axes.covariates])
            slopes = np.hstack(
                [slopes, fitted.x[fitted.axes.axes.loadings] @ fitted.axes.ordination.coefficients(fitted.x).T]
            )
        return slopes @ np.atleast_2d(np.cov(covariates, rowvar=False)) @ slopes.T

    def getEnvironCor(self, x: dict[str, float] | pd.Series | None = None, *, residual: bool = True) -> pd.DataFrame:
        """`getEnvironCov`, scaled by each species' SD.

        Parameters
        ----------
        x : mapping, optional
            As in `getEnvironCov`.
        residual : bool
            Count the residual variance in that SD, as R does; the diagonal is then the environment's share.

        Returns
        -------
        DataFrame
        """
        covariance = self.getEnvironCov(x).to_numpy()
        variances = covariance.diagonal().copy()
        if residual and self._fitted.problem.shape.residual_axes:
            root, noise = self._residual_root(self._fitted.x, 1)
            variances += (root**2).sum(axis=1) + noise
        sds = np.sqrt(variances + 1e-300)
        return self._square(covariance / sds / sds[:, None])

    def _curvatures(self) -> Linearised:
        if not self._axes.shape.quadratic:
            raise InputError(
                "Optima, tolerances and gradient lengths need unimodal responses: fit with quadratic=True."
            )
        return self._axes.linear_curvatures()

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
        median_errors = self._fitted.errors(self._reported(index[middle, 0], slopes[middle, 0] / 2))
        errors = 16 * median_errors / lengths.where(lengths > 0)
        return wald_table(lengths, errors, alpha).drop(columns=["z", "pvalue"])
