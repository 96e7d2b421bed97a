"""The second derivatives that join a site's columns to a species'. Each comes from their one cell, and the prior."""

import numpy as np

from gllvm_py._fit.curvature import Curvature, contractions


class CrossTerms:
    """For chunks of the rows of side `k`, against all rows of the other side."""

    def __init__(self, curvature: Curvature, k: int) -> None:
        self.curvature, self.k = curvature, k
        self.own, self.other = curvature.sides[k], curvature.sides[1 - k]
        self.pairs = self.own.blocks.shape[1] * self.other.blocks.shape[1]
        self.others = slice(0, self.other.side.rows * self.other.layers)
        places = {name: place for place, name in enumerate(self._features(1 - k))}
        twins = np.array([places.get(name, -1) for name in self._features(k)], np.intp)
        self.kernel = contractions.CrossKernel(self.own, self.other, curvature.objective.likelihood.pairs, twins)
        self.their_prior = np.ascontiguousarray(self.other.prior_jacobian.transpose(1, 2, 0))

    def _features(self, k: int) -> list[tuple[int, int]]:
        """Side k's active features by kind and column, which are the same for a feature and its partner."""
        mean, variance, _, parameters = self.curvature.objective.maps[k].shape
        names = [
            (kind, skip + at) for kind, (skip, count) in enumerate([mean, variance, parameters]) for at in range(count)
        ]
        return [names[place] for place in self.curvature.sides[k].active]

    def __call__(self, rows: slice) -> np.ndarray:
        """Rows by their columns by the other side's columns by its rows, with the sign of an information."""
        layered = slice(rows.start * self.own.layers, rows.stop * self.own.layers)
        if self.k == 1:
            first, second, _ = self.curvature.cells((layered, self.others))
        else:
            first, second, _ = (each.mT for each in self.curvature.cells((self.others, layered)))
        cross = self.kernel(rows, first, second)
        if self.other.layers > 1:
            cross = cross.reshape(*cross.shape[:3], -1, self.other.layers).sum(axis=4)
        if len(self.their_prior):
            cross -= np.tensordot(self.own.prior_jacobian[rows], self.their_prior, (1, 0))
        return cross
