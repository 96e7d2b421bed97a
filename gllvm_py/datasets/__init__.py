"""Community data sets: `load_*` come with the package, and `fetch_*` are downloaded once."""

from gllvm_py.datasets.dataset import Dataset
from gllvm_py.datasets.remote import (
    fetch_beetle,
    fetch_espider,
    fetch_fungi,
    fetch_kelpforest,
    fetch_microbialdata,
    fetch_skabbholmen,
)
from gllvm_py.datasets.shipped import load_aravo, load_bci, load_dune, load_mite, load_sipoo, load_varespec

__all__ = [
    "Dataset",
    "fetch_beetle",
    "fetch_espider",
    "fetch_fungi",
    "fetch_kelpforest",
    "fetch_microbialdata",
    "fetch_skabbholmen",
    "load_aravo",
    "load_bci",
    "load_dune",
    "load_mite",
    "load_sipoo",
    "load_varespec",
]
