"""Links for responses that are bounded on both sides."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from gllvm_py._kernels.codes import Link as LinkCode


@dataclass(frozen=True)
class Link:
    """A link, with the variance of the latent noise whose distribution function is its inverse."""

    code: int
    forward: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]
    noise_variance: float


LINKS = {
    "probit": Link(LinkCode.PROBIT, special.ndtri, special.ndtr, 1.0),
    "logit": Link(LinkCode.LOGIT, special.logit, special.expit, np.pi**2 / 3),
    "cloglog": Link(
        LinkCode.CLOGLOG,
        lambda p: np.log(-np.log1p(-p)),
        lambda eta: -np.expm1(-np.exp(np.minimum(eta, 700))),
        np.pi**2 / 6,
    ),
}
