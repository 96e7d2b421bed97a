"""Response distributions, each defined in one class."""

from gllvm_py.families.base import Family, FamilyOptions
from gllvm_py.families.community import Community
from gllvm_py.families.continuous import Exponential, Gamma, Gaussian, Tweedie
from gllvm_py.families.counts import (
    NegativeBinomial,
    NegativeBinomial1,
    Poisson,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from gllvm_py.families.cover import Beta, HurdleBeta, OrderedBeta
from gllvm_py.families.ordinal import Ordinal
from gllvm_py.families.trials import BetaBinomial, Binomial, ZeroAndNInflatedBinomial, ZeroInflatedBinomial

_ALL: tuple[type[Family], ...] = (
    Poisson,
    NegativeBinomial,
    NegativeBinomial1,
    ZeroInflatedPoisson,
    ZeroInflatedNegativeBinomial,
    Binomial,
    ZeroInflatedBinomial,
    ZeroAndNInflatedBinomial,
    BetaBinomial,
    Ordinal,
    Gaussian,
    Gamma,
    Exponential,
    Tweedie,
    Beta,
    HurdleBeta,
    OrderedBeta,
)
FAMILIES = {family.name: family for family in _ALL}

__all__ = ["FAMILIES", "Community", "Family", "FamilyOptions", "Ordinal", "Tweedie"]
