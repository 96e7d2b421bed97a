"""The tables of one study."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The tables of one study, labelled alike.

    Attributes
    ----------
    Y : DataFrame
        Responses, sites by species.
    X : DataFrame
        Site variables, in their raw units.
    description : str
        What was measured, by whom, and where the copy comes from.
    TR : DataFrame or None
        Species traits.
    coords : DataFrame or None
        Site coordinates.
    tree : str or None
        The species' phylogeny, in Newick format.
    """

    Y: pd.DataFrame
    X: pd.DataFrame
    description: str
    TR: pd.DataFrame | None = None
    coords: pd.DataFrame | None = None
    tree: str | None = None

    def __repr__(self) -> str:
        parts = [name for name in ("Y", "X", "TR", "coords", "tree") if getattr(self, name) is not None]
        return f"<Dataset with {', '.join(parts)}. {self.description.splitlines()[0]}>"
