"""From the arguments of `gllvm` to a model that is ready to fit."""

from gllvm_py.specification.assemble import assemble
from gllvm_py.specification.model import Model
from gllvm_py.specification.options import Options, refuse_unknown

__all__ = ["Model", "Options", "assemble", "refuse_unknown"]
