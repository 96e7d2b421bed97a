"""The `penalty` argument: normal priors on loadings and on slopes, and a ceiling on zero-inflated means."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gllvm_py._fit.problem import Penalty, Problem
from gllvm_py.exceptions import InputError
from gllvm_py.families import Community

# In SDs of the link's own noise. benchmarks/recovery.py shows how the choice fares on weak and strong gradients.
DEFAULT_LOADING_SD = 1.6
CEILING = 10  # times the largest count, for the mean of a zero-inflated species


def _is_sd_or_off(value: Any) -> bool:
    return value is None or (isinstance(value, Real) and value is not True and 0 <= float(value) < np.inf)


@dataclass(frozen=True)
class PenaltyChoice:
    """Prior SDs. `loadings` may be "auto": the default scale, for bounded responses only."""

    loadings: float | str | None
    slopes: float | None
    ceiling: bool = False

    @classmethod
    def read(cls, given: Any, method: str) -> "PenaltyChoice":
        parts = dict(given) if isinstance(given, Mapping) else {"loadings": given}
        loadings, slopes = parts.pop("loadings", "auto"), parts.pop("slopes", None)
        automatic = isinstance(loadings, str) and loadings == "auto"
        if parts or not (_is_sd_or_off(slopes) and (automatic or _is_sd_or_off(loadings))):
            raise InputError(
                "penalty must be 'auto', None, a prior SD for the loadings, or a dict of SDs such as "
                f"{{'loadings': 2, 'slopes': 2.5}}; it is {given!r}."
            )
        if method != "QVA":
            return cls(None if automatic else loadings or None, slopes or None)
        return cls(loadings or None, slopes or None, bool(loadings or slopes))

    def loading_sds(self, community: Community) -> np.ndarray:
        """For each column of the predictor; infinite where there is no prior."""
        if self.loadings == "auto":
            return DEFAULT_LOADING_SD * community.per_column(lambda member: member.family.loading_scale())
        return np.full(community.column_count, self.loadings or np.inf)

    def _ceilinged(self, community: Community) -> np.ndarray:
        return community.per_column(lambda member: self.ceiling and member.family.needs_ceiling) > 0

    def for_fitter(self, problem: Problem) -> Penalty:
        loadings, ceilinged = self.loading_sds(problem.community) ** -2.0, self._ceilinged(problem.community)
        return Penalty(
            loadings if problem.shape.axes and loadings.any() else None,
            None if self.slopes is None else np.full(len(loadings), self.slopes**-2.0),
            np.where(ceilinged, problem.log_records + np.log(CEILING), np.inf) if ceilinged.any() else None,
        )

    def describe(self, community: Community, has_axes: bool) -> str:
        sds = np.unique(self.loading_sds(community))
        parts = []
        if has_axes and np.isfinite(sds[0]):
            whose = " of bounded responses" if np.isinf(sds[-1]) else ""
            parts.append(
                f"normal prior on loadings{whose}, SD {' or '.join(f'{sd:.3g}' for sd in sds[np.isfinite(sds)])}"
            )
        if self.slopes is not None:
            parts.append(f"normal prior on standardised slopes, SD {self.slopes:.3g}")
        if self._ceilinged(community).any():
            parts.append(f"on zero-inflated means above {CEILING} times the largest count")
        return "; ".join(parts) or "none"
