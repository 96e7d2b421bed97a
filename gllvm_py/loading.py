"""Opening saved fits."""

import os

from gllvm_py.exceptions import InputError
from gllvm_py.markov import MarkovResults
from gllvm_py.results import GLLVMResults
from gllvm_py.results.gllvm_results import from_saved
from gllvm_py.storage import read_archive


def load(path: str | os.PathLike[str]) -> GLLVMResults | MarkovResults:
    """Open a fit that was written by its `save` method.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    GLLVMResults or MarkovResults

    Raises
    ------
    InputError
        If the file is damaged, is not a saved fit, or comes from a newer release.
    """
    kind, content = read_archive(path)
    if kind not in ("gllvm", "markov_network"):
        raise InputError(f"{os.fspath(path)!r} holds a {kind!r}, which this release of gllvm_py does not know.")
    try:
        return from_saved(content) if kind == "gllvm" else MarkovResults.from_saved(content)
    except (KeyError, TypeError) as error:
        raise InputError(f"{os.fspath(path)!r} is damaged, or comes from a newer release of gllvm_py.") from error
