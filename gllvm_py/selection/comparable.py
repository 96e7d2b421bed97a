"""Which models' likelihoods can be set side by side."""

import numpy as np

from gllvm_py.data.labels import listing
from gllvm_py.exceptions import InputError
from gllvm_py.specification import Model


def require_comparable(first: Model, other: Model) -> None:
    if first.options.method != other.options.method:
        raise InputError(
            f"Fits by {first.options.method} and by {other.options.method} cannot be compared, since each method "
            "approximates the likelihood in its own way. Use one method."
        )
    if first.penalty != other.penalty:
        raise InputError(
            f"Fits with penalty={first.options.penalty!r} and penalty={other.options.penalty!r} cannot be compared "
            "by likelihood. Use one penalty, or cross_validate."
        )
    ours, theirs = first.tables.responses, other.tables.responses
    for noun in ("sites", "species"):
        if len(odd := getattr(ours, noun).symmetric_difference(getattr(theirs, noun), sort=False)):
            raise InputError(
                f"Fits to different data cannot be compared: only one has the {noun} {listing(odd)}. "
                "Leave those out of both (missing='drop' drops other sites for other formulas)."
            )
    order = np.ix_(theirs.sites.get_indexer(ours.sites), theirs.species.get_indexer(ours.species))
    if not np.array_equal(ours.values, theirs.values[order], equal_nan=True):
        raise InputError("Fits to different data cannot be compared: their responses differ.")
    if (differ := (_point_masses(first) != _point_masses(other)[order]).any(axis=0)).any():
        column = int(np.argmax(differ))
        names = first.tables.kinds[column].name, other.tables.kinds[order[1][0, column]].name
        raise InputError(
            f"Families {names[0]!r} and {names[1]!r} cannot be compared by likelihood: one treats as discrete "
            "some responses that the other treats as continuous. Compare their predictions with cross_validate."
        )


def _point_masses(model: Model) -> np.ndarray:
    """The cells that add a probability to the likelihood, and not a density."""
    y, kinds = model.tables.responses.values, model.tables.kinds
    discrete, zero, one = np.array([(kind.discrete, kind.zero_is_absence, kind.allows_one) for kind in kinds]).T
    return (discrete & ~np.isnan(y)) | (zero & (y == 0)) | (one & (y == 1))
