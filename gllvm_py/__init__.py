"""Generalized linear latent variable models and Markov networks for community ecology."""

from gllvm_py import datasets
from gllvm_py.model import gllvm
from gllvm_py.results import GLLVMResults

__all__ = ["GLLVMResults", "datasets", "gllvm"]
