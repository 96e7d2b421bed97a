"""Priors on a network's coefficients, as users state them."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.data.arguments import choose
from gllvm_py.exceptions import InputError
from gllvm_py.markov._density import SHAPES, Density
from gllvm_py.markov._layout import pack
from gllvm_py.markov.inputs import pair_table

DEFAULT_SCALE = 2.0


@dataclass(frozen=True, eq=False)
class NetworkPrior:
    """Independent priors on the coefficients of a Markov network.

    Parameters
    ----------
    kind : {"logistic", "normal", "cauchy", "t", "flat"}
    location, scale : float, DataFrame or mapping
        For the interactions: one number, a species-by-species table, or a mapping from pairs of species. Pairs that
        are left out or NaN get location 0 and scale 2. A scale of ``inf`` is flat.
    df : float
        Degrees of freedom of the "t" prior.
    alpha_location : float
        For each species' alpha, taken at the mean of the covariates.
    alpha_scale : float, optional
        For alpha, and for slopes per standard deviation of a covariate (per step, if it has two values).
        By default `scale` if that is one number, and otherwise 2.

    Examples
    --------
    >>> prior = NetworkPrior("normal", location={("owl", "vole"): -1.5}, scale={("owl", "vole"): 0.5})
    """

    kind: str = "logistic"
    location: Any = 0.0
    scale: Any = DEFAULT_SCALE
    df: float = 3.0
    alpha_location: float = 0.0
    alpha_scale: float | None = None

    def __post_init__(self) -> None:
        choose("prior", self.kind, SHAPES)
        if not (isinstance(self.df, Real) and 0 < self.df < np.inf):
            raise InputError(f"The prior's df must be a positive number, not {self.df!r}.")
        if not (isinstance(self.alpha_location, Real) and isinstance(self.alpha_scale, Real | None)):
            raise InputError("The prior's alpha_location and alpha_scale must be single numbers.")

    def __str__(self) -> str:
        if self.kind == "flat":
            return "flat"
        parts = [f"t, df {self.df:g}" if self.kind == "t" else self.kind]
        for name, value in (("location", self.location), ("scale", self.scale)):
            parts.append(f"{name} {value:g}" if isinstance(value, Real) else f"{name} by pair")
        if self.alpha_location or self.alpha_scale is not None:
            parts.append(f"for alpha: location {self.alpha_location:g}, scale {self._own_scale:g}")
        return ", ".join(parts)

    @property
    def _own_scale(self) -> float:
        shared = float(self.scale) if isinstance(self.scale, Real) else DEFAULT_SCALE
        return shared if self.alpha_scale is None else self.alpha_scale

    def _density(self, named: pd.Index, kept: np.ndarray, slopes: int) -> Density:
        """The prior on the parameters of the `kept` positions among the species that the user may have `named`."""
        pairs = np.ix_(kept, kept)
        own = np.zeros((len(kept), 1 + slopes))
        scale = pack(own + self._own_scale, pair_table(self.scale, named, DEFAULT_SCALE, "The prior's scale")[pairs])
        own[:, 0] = self.alpha_location
        location = pack(own, pair_table(self.location, named, 0.0, "The prior's location")[pairs])
        if not (scale > 0).all():
            raise InputError(
                "The prior's scale must be positive. A small one, such as 0.001, pins a pair to its location."
            )
        if not np.isfinite(location).all():
            raise InputError("The prior's location must be finite.")
        return Density(self.kind, location, np.full_like(scale, np.inf) if self.kind == "flat" else scale, self.df)
