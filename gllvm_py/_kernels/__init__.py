"""Compiled kernels. Those with an AVX2 build are chosen here, at run time."""

from importlib import import_module
from types import ModuleType

from gllvm_py._kernels.cpu import has_avx2


def best_build(name: str) -> ModuleType:
    """The fastest build of kernel `name` that this processor can run."""
    return import_module(f"{__name__}.{name}_avx2" if has_avx2() else f"{__name__}.{name}")
