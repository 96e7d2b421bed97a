"""Markov networks: direct interactions between species, from presences and absences (Harris 2016)."""

from gllvm_py.markov.landscapes import Landscape, simulate_landscape
from gllvm_py.markov.model import markov_network
from gllvm_py.markov.network import MarkovNetwork
from gllvm_py.markov.priors import NetworkPrior
from gllvm_py.markov.results import MarkovResults

__all__ = [
    "Landscape",
    "MarkovNetwork",
    "MarkovResults",
    "NetworkPrior",
    "markov_network",
    "simulate_landscape",
]
