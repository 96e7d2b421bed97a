"""The second derivatives that join a site's columns to a species'. Each comes from their one cell, and the prior."""

import numpy as np

from gllvm_py._fit.curvature import PARAMETERS, PRIOR, Curvature


class CrossTerms:
    """For chunks of the rows of side `k`, against all rows of the other side."""

    def __init__(self, curvature: Curvature, k: int) -> None:
        self.curvature, self.k = curvature, k
        self.own, self.other = curvature.sides[k], curvature.sides[1 - k]
        self.pairs = self.own.blocks.shape[1] * self.other.blocks.shape[1]
        self.others = slice(0, self.other.side.rows * self.other.layers)
        # Features by columns by rows, so that the long axis is innermost.
        self.other_jacobians = [np.ascontiguousarray(each.transpose(1, 2, 0)) for each in self.other.jacobians]

    def __call__(self, rows: slice) -> np.ndarray:
        """Rows by their columns by the other side's columns by its rows, with the sign of an information."""
        own, other, channels = self.own, self.other, self.curvature.channels(self.k)
        shape = (rows.stop - rows.start, own.blocks.shape[1], other.blocks.shape[1])
        if not channels:
            return np.zeros((*shape, other.side.rows))
        layered = slice(rows.start * own.layers, rows.stop * own.layers)
        jacobian = np.concatenate([own.jacobians[kind][layered, features] for _, kind, features in channels], axis=1)
        stacked = -jacobian.reshape(shape[0], -1, shape[1]).mT
        by_feature = self._by_feature(layered, jacobian.shape[1]).reshape(shape[0], stacked.shape[2], -1)
        cross = (stacked @ by_feature).reshape(*shape, -1)
        if other.layers > 1:
            cross = cross.reshape(*shape, -1, other.layers).sum(axis=4)
        _, mine, theirs = np.intersect1d(own.active[PRIOR], other.active[PRIOR], return_indices=True)
        if len(mine):
            cross -= np.tensordot(own.jacobians[PRIOR][rows][:, mine], self.other_jacobians[PRIOR][theirs], (1, 0))
        return cross

    def _moves(self, rows: slice) -> dict[int, np.ndarray]:
        """How each variable of these rows' cells moves with the other side's columns."""
        moves = {}
        for channel, kind, features in self.curvature.channels(1 - self.k):
            jacobian = self.other_jacobians[kind][features]
            if kind != PARAMETERS:
                jacobian = self.curvature.partners(1 - self.k, kind, rows) @ jacobian.reshape(len(jacobian), -1)
            moves[channel] = jacobian.reshape(-1, self.other.blocks.shape[1], self.others.stop)
        return moves

    def _by_feature(self, rows: slice, features: int) -> np.ndarray:
        """How the slope in each active feature of these rows moves with the other side's columns."""
        curvature, k, moves = self.curvature, self.k, self._moves(rows)
        cells = curvature.cells((rows, self.others) if k == 1 else (self.others, rows))

        def oriented(values: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(values if k == 1 else values.T)

        result = np.empty((rows.stop - rows.start, features, self.other.blocks.shape[1], self.others.stop))
        targets = iter(result.swapaxes(0, 1))
        for channel, kind, _ in curvature.channels(k):
            response = np.zeros(result[:, 0].shape)
            for other, move in moves.items():
                if (second := cells.second.get((min(channel, other), max(channel, other)))) is not None:
                    response += oriented(second)[:, None] * move
            first = None if kind == PARAMETERS else oriented(cells.first[kind])
            for feature, partner in zip(
                self.own.active[kind], curvature.partners(k, kind, self.others).T.copy(), strict=False
            ):
                target = np.multiply(response, partner, out=next(targets))
                # The partner itself may move.
                for jacobian in (
                    self.other_jacobians[kind][self.other.active[kind] == feature] if first is not None else ()
                ):
                    for column in np.flatnonzero(jacobian.any(axis=1)):
                        target[:, column] += first * jacobian[column]
        return result
