"""Correlation structures over the levels of a grouping, for row effects, latent variables and species effects."""

from gllvm_py.covariance.spatial import krige, range_limits, spatial
from gllvm_py.covariance.structures import (
    Autoregressive,
    Blocks,
    CompoundSymmetry,
    Independent,
    Known,
    Structure,
    Tree,
)

__all__ = [
    "Autoregressive",
    "Blocks",
    "CompoundSymmetry",
    "Independent",
    "Known",
    "Structure",
    "Tree",
    "krige",
    "range_limits",
    "spatial",
]
