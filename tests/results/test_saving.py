"""Saved fits. The files in format_1/ pin the format, and with it the layout of the vector x.

If they fail to open to their recorded values, users' files would too: add a format, do not remake them.
Until format 1 is released, they are remade by

    PYTHONPATH=tests/support python tests/results/test_saving.py
"""

import itertools
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zoo

from gllvm_py import gllvm, load
from gllvm_py.exceptions import DataWarning, InputError
from gllvm_py.storage import read_archive, write_archive

FOLDER = Path(__file__).with_name("format_1")
CASES = {re.sub(r"\W+", "_", term): (key, term) for key, term in zip(itertools.cycle(zoo.FAMILIES), zoo.TERMS)}


def record(fit):
    new = fit.X.iloc[:2].assign(plot=["p0", "new"], year=[2001, 2011])
    return {
        "names": ["/".join(map(str, row)) for row in fit.params.index],
        "params": fit.params.tolist(),
        "fitted": fit.fittedvalues.iloc[[0, -1]].to_numpy().ravel().tolist(),
        "new": fit.predict(new, type="link", offset=0).to_numpy().ravel().tolist(),
        "errors": fit.bse.tolist(),
    }


@pytest.mark.parametrize("name", CASES)
def test_format_1_opens_to_its_recorded_values(name):
    found, expected = record(load(FOLDER / f"{name}.zip")), json.loads((FOLDER / f"{name}.json").read_text())
    assert found["names"] == expected["names"]
    for part in ("params", "fitted", "new"):
        np.testing.assert_allclose(found[part], expected[part], rtol=1e-5, atol=1e-6, err_msg=part)
    # Errors read the variational covariances in x, which estimates and predictions do not.
    assert np.nanmedian(np.divide(found["errors"], expected["errors"])) == pytest.approx(1, abs=0.01)


def test_what_was_left_out_and_how_things_were_named_survive(tmp_path):
    y, X, _, _ = zoo.community("ordinal")
    y = y.assign(spa0=0).apply(lambda column: pd.Categorical.from_codes(column, ["-", "r", "+", "é"], True))
    X = X.assign(a=X["a"].mask(X.index == "s1"), kind=pd.Categorical(X["kind"], ["w", "v", "u"]))
    with pytest.warns(DataWarning):
        fit = gllvm(y, X, family="ordinal", formula="~ poly(a, 2) + kind", num_lv=1, missing="drop", n_init=1)
    fit.save(tmp_path / "fit.zip")
    for copy in (load(tmp_path / "fit.zip"), pickle.loads(pickle.dumps(fit))):
        assert copy.summary().facts == fit.summary().facts and copy.summary().notes == fit.summary().notes
        pd.testing.assert_series_equal(copy.params, fit.params)
        pd.testing.assert_frame_equal(copy.predict(X[2:], type="class"), fit.predict(X[2:], type="class"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content["solution"].update(x=np.zeros(3)), "damaged"),
        (lambda content: content.pop("solution"), "damaged"),
        (lambda content: content["arguments"].update(novelty=1), "newer"),
    ],
)
def test_contents_that_make_no_model_are_refused(damage, message, tmp_path):
    kind, content = read_archive(FOLDER / "glm.zip")
    damage(content)
    write_archive(tmp_path / "fit.zip", kind, content)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "fit.zip")


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "fit.zip"
    for content in ((FOLDER / "glm.zip").read_bytes()[:-200], b"site,species\n"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"fit\.zip"):
            load(path)
    write_archive(path, "novelty", {})
    with pytest.raises(InputError, match="novelty"):
        load(path)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, (key, term) in CASES.items():
        made = gllvm(**zoo.arguments(key, term, sites=32, species=5), n_init=1)
        assert made.converged, name
        made.save(FOLDER / f"{name}.zip")
        (FOLDER / f"{name}.json").write_text(json.dumps(record(load(FOLDER / f"{name}.zip"))) + "\n")
