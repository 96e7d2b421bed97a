import datetime
import io
import json
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from gllvm_py.exceptions import InputError
from gllvm_py.storage import read_archive, write_archive

MIXED = pd.DataFrame(
    {
        "float": [1.5, np.nan, np.inf],
        7: np.array([1, 2, 3], np.int8),
        "flag": [True, False, True],
        "text": ["é", None, "None"],
        "string": pd.array(["a", None, ""], "string"),
        "objects": pd.array(["a", "b", "c"], object),
        "odd": [1, "a", datetime.date(2020, 1, 2)],
        "ordered": pd.Categorical(["low", None, "high"], ["low", "mid", "high"], ordered=True),
        "codes": pd.Categorical([3, 1, 3]),
        "bins": pd.cut([1, 5, 9], 2),
        "Int": pd.array([2**60 + 1, None, 3], "Int64"),
        "Float": pd.array([0.1, None, 3], "Float64"),
        "boolean": pd.array([True, None, False], "boolean"),
        "arrow": pd.array([1.5, None, 2], "double[pyarrow]"),
        "when": pd.to_datetime(["2020-01-01", None, "2021-06-01"]),
        "zoned": pd.date_range("2020-01-01", periods=3, tz="Europe/Helsinki"),
        "span": pd.to_timedelta([1, 2, None], unit="D"),
        "month": pd.period_range("2020-01", periods=3, freq="M"),
    }
).astype({"objects": object})
INDEXES = [
    pd.RangeIndex(2, 8, 2, name="site"),
    pd.Index([5, 3, 5]),
    pd.Index(["a", "b", "c"], name=0),
    pd.Index([1, "1", (2, 3)]),
    pd.CategoricalIndex(["x", "y", "x"]),
    pd.DatetimeIndex(["2020-01-01", "2020-03-01", "2021-01-01"]),
    pd.MultiIndex.from_arrays([["b", "a", None], [1, 2, 2]], names=["block", None]),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.zip"


def round_trip(path, value):
    write_archive(path, "test", {"value": value})
    kind, content = read_archive(path)
    assert kind == "test"
    return content["value"]


def test_plain_values_keep_their_types(path):
    value = {
        1: [None, True, 2**70, 0.1, float("nan"), -float("inf"), "nan", pd.NA, pd.NaT, Decimal("1.10")],
        "type": (np.float32(1.5), np.float64(2), np.int64(3), np.bool_(True), ()),
        (1, "a"): {None: {}, 2.5: pd.Timestamp("2020-01-02 03:04"), False: pd.Timedelta(90, "s")},
    }
    assert repr(round_trip(path, value)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [np.eye(3).T[::2], np.array(2.0), np.empty((0, 4), int), np.array(["a", "bc"]), np.array([[1, "a"], [None, 2]])],
)
def test_arrays(path, array):
    np.testing.assert_array_equal(round_trip(path, array), array, strict=True)


@pytest.mark.parametrize("index", INDEXES)
def test_labelled_objects(path, index):
    pd.testing.assert_index_equal(round_trip(path, index), index, exact=True)
    for frame in (MIXED, MIXED[["float", "float"]], MIXED[["objects"]], MIXED[[]]):
        pd.testing.assert_frame_equal(round_trip(path, frame.set_axis(index)), frame.set_axis(index), check_exact=True)
    series = MIXED["ordered"].set_axis(index)
    pd.testing.assert_series_equal(round_trip(path, series), series)


def test_failed_save_keeps_the_old_file(path, monkeypatch):
    write_archive(path, "test", {"value": 1})
    with pytest.raises(InputError, match="set cannot be saved"):
        write_archive(path, "test", {"value": {2}})

    def disk_full(*arguments, **options):
        raise OSError("No space left")

    monkeypatch.setattr(np.lib.format, "write_array", disk_full)
    with pytest.raises(OSError, match="No space"):
        write_archive(path, "test", {"value": np.ones(3)})
    assert read_archive(path) == ("test", {"value": 1}) and list(path.parent.iterdir()) == [path]
    with pytest.raises(InputError, match="folder that exists"):
        write_archive(path / "below", "test", {})


def test_damage_is_refused_or_harmless(path):
    write_archive(path, "test", {"value": np.arange(50.0)})
    whole = path.read_bytes()
    for position in range(0, len(whole), 3):
        path.write_bytes(whole[:position])
        with pytest.raises(InputError, match="truncated"):
            read_archive(path)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            np.testing.assert_array_equal(read_archive(path)[1]["value"], np.arange(50.0))
        except InputError as error:
            assert "fit.zip" in str(error)


def test_foreign_newer_and_pickled_files_are_refused(path):
    path.write_text("site,sp1\n1,0\n")
    with pytest.raises(InputError, match="not a fit saved by gllvm_py"):
        read_archive(path)
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]))
    ours = {"format": "gllvm_py", "version": 1, "kind": "test", "content": {"type": "array", "file": "a.npy"}}
    for manifest, message in [({}, "not a fit"), (ours | {"version": 2}, "Upgrade"), (ours, "damaged")]:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("manifest.json", json.dumps(manifest))
            archive.writestr("a.npy", pickled.getvalue())
        with pytest.raises(InputError, match=message):
            read_archive(path)
