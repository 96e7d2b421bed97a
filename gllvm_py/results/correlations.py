"""Covariances between species, from the latent variables and from the environment."""

import numpy as np
import pandas as pd

from gllvm_py._runtime import require_memory
from gllvm_py.data.arguments import choose
from gllvm_py.data.labels import suggest
from gllvm_py.exceptions import InputError
from gllvm_py.reporting.wald import adjust_pvalues, critical_value, wald_table
from gllvm_py.results.ordination import OrdinationResults


class CorrelationResults(OrdinationResults):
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
        """`getResidualCov`, with the same `adjust`, scaled to correlations."""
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
            Columns species1, species2, correlation, lower, upper, pvalue and pvalue_adjusted.
        """
        self._require_square(10)
        labels, margin = self._fitted.model.labels, critical_value(alpha)
        pairs = np.triu_indices(len(labels), 1)

        def fisher(x: np.ndarray) -> np.ndarray:
            return np.arctanh(self._residual_correlation(x, adjust)[pairs] * (1 - 1e-9))

        z = fisher(self._fitted.x)
        errors = np.sqrt(sum((fisher(x) - z) ** 2 for x in self._fitted.draws(draws, seed)) / draws)
        pvalues = wald_table(pd.Series(z), pd.Series(errors))["pvalue"]
        columns = {"species1": labels[pairs[0]], "species2": labels[pairs[1]], "correlation": np.tanh(z)}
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
