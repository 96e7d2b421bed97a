"""Generalized linear latent variable models and Markov networks for community ecology."""

from gllvm_py import datasets
from gllvm_py.associations import pairwise_associations
from gllvm_py.data import taxonomy_tree
from gllvm_py.loading import load
from gllvm_py.markov import (
    Landscape,
    MarkovNetwork,
    MarkovResults,
    NetworkPrior,
    markov_network,
    simulate_landscape,
)
from gllvm_py.model import gllvm
from gllvm_py.results import GLLVMResults
from gllvm_py.selection import BootstrapResults, CrossValidation, Selection, anova, bootstrap, cross_validate, select

__all__ = [
    "BootstrapResults",
    "CrossValidation",
    "GLLVMResults",
    "Landscape",
    "MarkovNetwork",
    "MarkovResults",
    "NetworkPrior",
    "Selection",
    "anova",
    "bootstrap",
    "cross_validate",
    "datasets",
    "gllvm",
    "load",
    "markov_network",
    "pairwise_associations",
    "select",
    "simulate_landscape",
    "taxonomy_tree",
]
