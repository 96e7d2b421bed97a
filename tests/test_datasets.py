import numpy as np
import pandas as pd
import pytest
import rdata

from gllvm_py import datasets
from gllvm_py.exceptions import InputError


@pytest.mark.parametrize(
    ("name", "shape", "total"),
    [("mite", (70, 35), 9800), ("dune", (20, 30), 685), ("varespec", (24, 44), 2417.72), ("bci", (50, 225), 21457),
     ("sipoo", (18, 50), 201), ("aravo", (75, 82), 1941)],
)  # fmt: skip
def test_shipped_tables_are_whole_and_credited(name, shape, total):
    data = getattr(datasets, f"load_{name}")()
    assert data.Y.shape == shape
    assert data.Y.to_numpy().sum() == pytest.approx(total)
    for table in (data.X, data.coords):
        assert table is None or (table.index.equals(data.Y.index) and table.notna().all(axis=None))
    assert data.TR is None or data.TR.index.equals(data.Y.columns)
    assert all(dtype == "category" or dtype.kind in "if" for dtype in data.X.dtypes)
    assert "GPL-2" in data.description


def test_mite_keeps_its_level_none():
    shrub = datasets.load_mite().X["Shrub"]
    assert shrub.cat.ordered
    assert shrub.cat.categories.tolist() == ["None", "Few", "Many"]


def test_fetch_reads_a_folder(tmp_path):
    with pytest.raises(InputError, match=r"no microbialdata\.RData"):
        datasets.fetch_microbialdata(tmp_path)
    Y = pd.DataFrame({"OTU_1": [0.0, 2.0]}, index=pd.Index(["a", "b"], dtype=object))
    X = pd.DataFrame({"pH": [5.0, 6.0], "Region": pd.Categorical(["n", "s"])}, index=Y.index)
    rdata.write_rda(tmp_path / "microbialdata.RData", {"microbialdata": {"Y": Y, "Xenv": X}})
    data = datasets.fetch_microbialdata(tmp_path)
    np.testing.assert_array_equal(data.Y, Y)
    assert data.X["Region"].to_dict() == {"a": "n", "b": "s"}
