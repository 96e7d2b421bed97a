"""The data sets of the R package gllvm, downloaded once on request."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.data.newick import write_newick
from gllvm_py.datasets.dataset import Dataset
from gllvm_py.exceptions import GllvmError, InputError

Folder = str | os.PathLike | None

_SOURCE = "https://raw.githubusercontent.com/JenniNiku/gllvm/67791d2f70f3ab510d30032371313cead947ac47/data/"
_SHA256 = {
    "beetle": "d0d0e532c0e34facee7721ecb37e9a05fb2dc5df9a95a13a29c09923d73265fd",
    "eSpider": "b10bbc1523d31a20c2deeac351e008c4c9c07068b51a9d8e5a8b3f2f2966413b",
    "fungi": "a20312dcb63f696c5a0107cf242e52da550a6d54a4fccb33d7f74bf440b2ed14",
    "kelpforest": "0dc8fc5180406eac8c8cc4d9e4b507e14021170e05e9a383d1b421753dd47cbc",
    "microbialdata": "6a20114a9f7e271019822595e5d9e225fe5b2537fc872576ce2d64094839ec30",
    "Skabbholmen": "4ccbc9765966da1cb95cb979e3b7a67b38be2359e945e504703b1bbf47830c2b",
}
_CREDIT = "\nFrom the R package gllvm, commit 67791d2, and under its terms. Please cite the collectors."


def fetch_beetle(folder: Folder = None) -> Dataset:
    """Return counts of 68 ground beetles at 87 sites, with covariates and traits.

    Parameters
    ----------
    folder : path, optional
        A folder that holds R gllvm's data file, here ``beetle.RData``. By default the file is downloaded once,
        checked against its checksum, and kept in the user's cache.
    """
    parts = _read("beetle", folder)
    Y = _table(parts["Y"])
    summary = "Ground beetles: counts of 68 species at 87 sites (Ribera et al. 2001)."
    return Dataset(Y, _table(parts["X"], Y.index), summary + _CREDIT, _table(parts["TR"], Y.columns, "species"))


def fetch_kelpforest(folder: Folder = None) -> Dataset:
    """Return the cover of 132 kelp forest species in 836 surveys; `TR` has their taxonomy. See `fetch_beetle`."""
    parts = _read("kelpforest", folder)
    Y = _table(parts["Y"])
    summary = "Kelp forest: cover of 132 algae and invertebrates in 836 surveys (Reed and Miller 2023, SBC LTER)."
    taxonomy = _table(parts["SPinfo"].drop(columns="SP_CODE"), Y.columns, "species")
    return Dataset(Y, _table(parts["X"], Y.index), summary + _CREDIT, taxonomy)


def fetch_fungi(folder: Folder = None) -> Dataset:
    """Return the presence of 215 fungi on 1,666 logs, with covariates, traits and a tree. See `fetch_beetle`."""
    parts = _read("fungi", folder)
    Y = _table(parts["Y"])
    summary = "Wood-inhabiting fungi: presence of 215 species on 1,666 logs (Abrego et al. 2022)."
    traits = _table(parts["TR"], Y.columns, "species")  # by position: the file spells one name in two ways
    return Dataset(Y, _table(parts["X"], Y.index), summary + _CREDIT, traits, tree=_newick(parts["tree"]))


def fetch_microbialdata(folder: Folder = None) -> Dataset:
    """Return counts of 985 bacterial taxa in 56 soil samples, with covariates. See `fetch_beetle`."""
    parts = _read("microbialdata", folder)
    summary = "Soil bacteria: counts of 985 taxa in 56 samples (Kumar et al. 2017)."
    return Dataset(_table(parts["Y"]), _table(parts["Xenv"]), summary + _CREDIT)


def fetch_espider(folder: Folder = None) -> Dataset:
    """Return counts of 12 hunting spiders in 100 traps, 28 of which have covariates. See `fetch_beetle`."""
    parts = _read("eSpider", folder)
    summary = "Hunting spiders: counts of 12 species in 100 traps (van der Aart and Smeenk-Enserink 1975)."
    return Dataset(_table(parts["abund"]), _table(parts["X"]), summary + _CREDIT)


def fetch_skabbholmen(folder: Folder = None) -> Dataset:
    """Return cover classes of 68 plants in 126 surveys of a shore, with elevation and year. See `fetch_beetle`."""
    parts = _read("Skabbholmen", folder)
    X = _table(parts["X"])
    summary = "Skabbholmen: cover classes of 68 plants in 126 surveys (Cramer and Hytteborn 1987)."
    return Dataset(_table(parts["Y"], X.index), X, summary + _CREDIT)


def _read(name: str, folder: Folder) -> dict[str, Any]:
    import rdata

    path = _download(name) if folder is None else Path(folder).expanduser() / f"{name}.RData"
    if not path.is_file():
        raise InputError(f"There is no {path.name} in {path.parent}. Save {_SOURCE}{path.name} there.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor|Unknown encoding")  # a tree is read as a plain list
        return rdata.read_rda(path)[name]


def _download(name: str) -> Path:
    import pooch

    url = f"{_SOURCE}{name}.RData"
    try:
        return Path(pooch.retrieve(url, _SHA256[name], f"{name}.RData", pooch.os_cache("gllvm_py")))
    except (OSError, ValueError) as error:
        raise GllvmError(f"Could not download {url}: {error}\nSave the file yourself, and pass folder=.") from error


def _table(part: Any, index: pd.Index | None = None, rows: str = "site") -> pd.DataFrame:
    """An R matrix or data frame, with plain labels, NumPy numbers, and categories for text."""
    frame = part if isinstance(part, pd.DataFrame) else part.to_pandas()
    columns = {
        str(name): column.to_numpy() if column.dtype.kind in "iuf" else column.astype("category").array
        for name, column in frame.items()
    }
    return pd.DataFrame(columns, pd.Index(np.asarray(frame.index if index is None else index).tolist(), name=rows))


def _newick(phylo: dict[str, Any]) -> str:
    """The text of an ape tree, whose edges come parents first and whose tips are numbered from 1."""
    edges = np.asarray(phylo["edge"], dtype=int).tolist()
    position = {child: node for node, (_, child) in enumerate(edges)}
    tips = {position[tip + 1]: str(name) for tip, name in enumerate(phylo["tip.label"])}
    return write_newick([position.get(parent, -1) for parent, _ in edges], phylo["edge.length"], tips)
