"""The log-density of single cells."""

import numpy as np

from gllvm_py._fit.likelihood import CellTable
from gllvm_py._fit.quadrature import rule_table
from gllvm_py._linalg.slicing import take_columns
from gllvm_py.families import Community


def species_sums(community: Community, cells: np.ndarray) -> np.ndarray:
    """Sites by species, from sites by columns: a hurdle's two parts are added."""
    count = community.species_count
    sums = cells[:, :count].astype(float)
    sums[:, community.species_of_column[count:]] += cells[:, count:]
    return sums


class CellDensity:
    """For fixed responses (sites by columns, encoded, NaN to skip) and family parameters."""

    def __init__(self, community: Community, y: np.ndarray, trials: np.ndarray, theta: np.ndarray) -> None:
        self.community, self.y, self.theta = community, np.ascontiguousarray(y.T), np.ascontiguousarray(theta)
        self.trials = np.broadcast_to(np.ascontiguousarray(trials.T), self.y.shape)
        self._site_trials = trials
        self._pieces = {method: community.pieces(method) for method in ("exact", "EVA")}

    def _run(self, eta: np.ndarray, method: str, columns: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, ...]:
        mean = np.ascontiguousarray(eta.T)
        theta, pieces = self.theta[columns], self._pieces[method][columns]
        cells = CellTable(self.y[columns], self.trials[columns], pieces, rule_table(), theta.shape[1])
        values, d_mean, d_variance, _ = cells.each(mean, np.zeros(mean.shape), theta, np.zeros(len(mean), np.intc))
        return values.T, d_mean.T, 2 * d_variance.T

    def varying(self, eta: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The part that depends on the predictor, for the given columns; zero in skipped cells."""
        return self._run(eta, "exact", columns)[0]

    def with_derivatives(self, eta: np.ndarray, columns: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, ...]:
        """`varying`, and its first and second derivatives."""
        return self._run(eta, "EVA", columns)

    def constant(self) -> np.ndarray:
        """The rest of the log-density."""
        y = self.y.T
        total = np.zeros(y.shape)
        for member in self.community.members:
            own = y[:, member.columns]
            part = np.zeros(own.shape) + member.family.constant(own, take_columns(self._site_trials, member.columns))
            normaliser = type(member.family).normaliser
            if normaliser is not None and len((positive := np.nonzero(own > 0))[0]):
                parameters = np.ascontiguousarray(self.theta[member.columns][positive[1]].T)
                part[positive] += normaliser(own[positive], parameters)[0]
            total[:, member.columns] = part
        return np.where(np.isnan(y), 0.0, total)
