"""What pins the changes of axes that leave the model as it is, so that estimates have a covariance."""

import numpy as np

from gllvm_py._fit.layout import SmallMap
from gllvm_py.terms.reported_axes import ReportedAxes


class AxisGauges:
    def __init__(self, reported: ReportedAxes) -> None:
        self.reported, self.ordination = reported, reported.ordination
        self.axes, self.shape, self.x = reported.axes, reported.shape, reported.x

    def all(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Turns are pinned by the loadings. Scales and shears are pinned by the scores, as they are in the report.

        The curvature in a correlated axis' scale is exact only if loadings pin it; `rescaled` then makes up for that.
        """
        place, found = np.argsort(self.reported.source), []
        for a, b, sign in self.ordination.symmetries(self.reported.own_flat):
            if sign < 0 or (a == b and a in self._correlated_scales):
                found.append(self._loading_slopes(place[a], place[b], sign))
            else:
                found.append(self._moment_slopes(place[a], place[b]))
        if self.ordination.has_spare_scale:
            found.append(self._prior_variance_slopes())
        return [(index, weights / (np.linalg.norm(weights) + 1e-100)) for index, weights in found]

    @property
    def _correlated_scales(self) -> dict[int, int]:
        return self.ordination.free_scales if self.ordination.levels else {}

    def rescaled(self, index: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (index, slopes) of values if correlated axes keep their unit variance as x moves."""
        if not self._correlated_scales:
            return index, slopes
        moments = [
            self._moment_slopes(axis, axis) for axis in np.argsort(self.reported.source)[list(self._correlated_scales)]
        ]
        used, by_moment = moments[0][0], np.array([each for _, each in moments])
        stretches = np.column_stack([self._stretch(axis) for axis in self._correlated_scales])
        undone = np.einsum("vw,vwa->va", slopes, stretches[index]) @ np.linalg.pinv(by_moment @ stretches[used])
        return np.hstack([index, np.tile(used, (len(index), 1))]), np.hstack([slopes, -undone @ by_moment])

    def _stretch(self, axis: int) -> np.ndarray:
        """The direction in x that lengthens one of the optimiser's axes and leaves the predictor as it is."""
        x, axes, direction = self.x, self.axes, np.zeros(len(self.x))
        growing = [self._correlated_scales[axis]]
        if axes.coefficients is not None and axis < self.shape.concurrent:
            growing += list(axes.coefficients[:, axis])
        direction[growing], direction[axes.loadings[:, axis]] = x[growing], -x[axes.loadings[:, axis]]
        if axes.curvatures is not None:
            direction[axes.curvatures[:, axis]] = -np.tanh(x[axes.curvatures[:, axis]])
        return direction

    def _prior_variance_slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The (index, slopes) of the variance that random coefficients and residuals give the explained axes."""
        ordination, c = self.ordination, self.shape.concurrent
        weights, count = (self.reported.turn[self.shape.explained_axes] ** 2).sum(axis=1), len(ordination.angles)

        def variance(hyper: np.ndarray) -> np.ndarray:
            angles, entries = hyper[..., :count], hyper[..., count:]
            explained = ordination.axis_sds.function(angles) ** 2 @ weights * (entries**2).sum(axis=-1)
            return explained + np.sin(angles) ** 2 @ weights[:c]

        mapping = SmallMap(np.concatenate([ordination.angles, ordination.factor.index]), variance)
        return mapping.index, mapping.jacobian(self.x).ravel()

    def _loading_slopes(self, a: int, b: int, sign: int) -> tuple[np.ndarray, np.ndarray]:
        """The (index, slopes) of how far the loadings of reported axes a and b turn (`sign` -1) or stretch (1)."""
        loadings = self.reported.loadings(self.x)
        weights = np.outer(loadings[:, a], self.reported.counter[:, b]) + sign * np.outer(
            loadings[:, b], self.reported.counter[:, a]
        )
        return self.axes.loadings.ravel(), weights.ravel()

    def _moment_slopes(self, a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
        """The (index, slopes) of the second moment between the scores of reported axes a and b."""
        axes, index, slopes = self.axes, [], []
        if axes.coefficients is not None:
            products = (
                axes.covariates.T @ self.reported.own_explained @ self.reported.turn / len(self.reported.own_explained)
            )
            turn = self.reported.turn[self.shape.explained_axes]
            index.append(axes.coefficients.ravel())
            slopes.append((np.outer(products[:, a], turn[:, b]) + np.outer(products[:, b], turn[:, a])).ravel())
        if axes.scales is not None:
            by_scale = 2 * self.reported.own_scales * self.reported.turn[:, a] * self.reported.turn[:, b]
            index.append(axes.scales.index)
            slopes.append(axes.scales.jacobian(self.x) @ by_scale[: self.shape.residual_axes])
        return np.concatenate(index), np.concatenate(slopes)
