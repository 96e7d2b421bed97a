"""The result of `gllvm`."""

from gllvm_py.results.gllvm_results import GLLVMResults

__all__ = ["GLLVMResults"]
