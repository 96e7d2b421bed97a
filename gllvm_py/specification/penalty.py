"""The `penalty` argument: normal priors on loadings and on slopes."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gllvm_py._fit.problem import Penalty
from gllvm_py.exceptions import InputError
from gllvm_py.families import Community

# In SDs of the link's own noise. benchmarks/recovery.py shows how the choice fares on weak and strong gradients.
DEFAULT_LOADING_SD = 1.6


def _is_sd_or_off(value: Any) -> bool:
    return value is None or (isinstance(value, Real) and value is not True and 0 <= float(value) < np.inf)


@dataclass(frozen=True)
class PenaltyChoice:
    """Prior SDs. `loadings` may be "auto": the default scale, for bounded responses only."""

    loadings: float | str | None
    slopes: float | None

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
        return cls(None if automatic and method != "QVA" else loadings or None, slopes or None)

    def loading_sds(self, community: Community) -> np.ndarray:
        """For each column of the predictor; infinite where there is no prior."""
        if self.loadings == "auto":
            return DEFAULT_LOADING_SD * community.per_column(lambda member: member.family.loading_scale())
        return np.full(community.column_count, self.loadings or np.inf)

    def precisions(self, community: Community, has_axes: bool) -> Penalty:
        loadings = self.loading_sds(community) ** -2.0
        slopes = None if self.slopes is None else np.full(len(loadings), self.slopes**-2.0)
        return Penalty(loadings if has_axes and loadings.any() else None, slopes)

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
        return "; ".join(parts) or "none"
