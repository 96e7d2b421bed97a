"""Users' tables and trees, checked and joined by label."""

from gllvm_py.data.align import align_cells, align_labels, align_sites, align_species, align_square, per_species
from gllvm_py.data.labels import suggest
from gllvm_py.data.long import from_long, wide_tables
from gllvm_py.data.responses import Responses, read_responses
from gllvm_py.data.tables import as_table, complete_rows
from gllvm_py.data.taxonomy import taxonomy_tree
from gllvm_py.data.trees import Phylogeny, read_phylogeny

__all__ = [
    "Phylogeny",
    "Responses",
    "align_cells",
    "align_labels",
    "align_sites",
    "align_species",
    "align_square",
    "as_table",
    "complete_rows",
    "from_long",
    "per_species",
    "read_phylogeny",
    "read_responses",
    "suggest",
    "taxonomy_tree",
    "wide_tables",
]
