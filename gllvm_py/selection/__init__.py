"""Work that takes many fits: grids of models, likelihood-ratio tests, cross-validation and the bootstrap."""

from gllvm_py.selection.grid import select
from gllvm_py.selection.intervals import BootstrapResults, bootstrap
from gllvm_py.selection.likelihood_ratio import anova
from gllvm_py.selection.ranking import Selection
from gllvm_py.selection.validation import CrossValidation, cross_validate

__all__ = ["BootstrapResults", "CrossValidation", "Selection", "anova", "bootstrap", "cross_validate", "select"]
