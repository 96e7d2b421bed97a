"""The data sets that come with the package."""

from pathlib import Path

import pandas as pd

from gllvm_py.datasets.dataset import Dataset

# A wheel holds a copy of the checkout's top-level datasets/ folder; see setup.py.
_IN_WHEEL = Path(__file__).parent / "files"
_FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "datasets"


def load_mite() -> Dataset:
    """Return counts of 35 oribatid mites in 70 soil cores, with covariates and coordinates."""
    substrates = ["Sphagn1", "Sphagn2", "Sphagn3", "Sphagn4", "Litter", "Barepeat", "Interface"]
    return _load("mite", Substrate=pd.CategoricalDtype(substrates), Shrub=_ordered("None", "Few", "Many"))


def load_dune() -> Dataset:
    """Return cover classes of 30 plants in 20 Dutch dune meadows, with soil and management."""
    use = _ordered("Hayfield", "Haypastu", "Pasture")
    return _load("dune", Moisture=_ordered(1, 2, 4, 5), Use=use, Manure=_ordered(0, 1, 2, 3, 4))


def load_varespec() -> Dataset:
    """Return the cover of 44 species in 24 lichen pastures, with soil chemistry."""
    return _load("varespec")


def load_bci() -> Dataset:
    """Return counts of 225 tree species in 50 plots on Barro Colorado Island, with habitat and coordinates."""
    return _load("bci")


def load_sipoo() -> Dataset:
    """Return the presence of 50 land birds on 18 islands, with their areas and coordinates."""
    return _load("sipoo")


def load_aravo() -> Dataset:
    """Return abundance classes of 82 alpine plants at 75 sites, with covariates and traits."""
    return _load("aravo", Form=pd.CategoricalDtype([1, 2, 3, 4, 5]), ZoogD=pd.CategoricalDtype(["no", "some", "high"]))


def _ordered(*levels: str | int) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(list(levels), ordered=True)


def _load(name: str, **factors: pd.CategoricalDtype) -> Dataset:
    folder = _FOLDER / name
    # mite's Shrub has a level "None", which pandas would read as missing
    tables = {path.stem: pd.read_csv(path, index_col=0, keep_default_na=False) for path in folder.glob("*.csv")}
    for part, table in tables.items():
        table.index.name = "species" if part == "TR" else "site"
    X = tables["X"].astype(dict.fromkeys(tables["X"].select_dtypes(exclude="number"), "category") | factors)
    description = (folder / "README.txt").read_text(encoding="utf-8")
    return Dataset(tables["Y"], X, description, tables.get("TR"), tables.get("coords"))
