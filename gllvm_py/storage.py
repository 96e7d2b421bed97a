"""The file that holds a saved fit: a zip of one JSON document and NumPy arrays, without pickle.

docs/saving.rst describes the format.
"""

import datetime
import json
import math
import os
import tempfile
import zipfile
import zlib
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gllvm_py.exceptions import InputError

FORMAT = "gllvm_py"
VERSION = 1
MANIFEST = "manifest.json"
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, RuntimeError, ArithmeticError)
# Scalars kept as text: their class, and how to read them back. Subclasses come before their parents.
TEXT_SCALARS: dict[str, tuple[type, Any]] = {
    "float": (float, float),
    "decimal": (Decimal, Decimal),
    "NA": (type(pd.NA), lambda text: pd.NA),
    "NaT": (type(pd.NaT), lambda text: pd.NaT),
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, pd.Timedelta),
}


def write_archive(path: str | os.PathLike[str], kind: str, content: dict[Any, Any]) -> None:
    """Write `content` to `path`, which afterwards holds either the whole new file or what it held before.

    Parameters
    ----------
    path : str or path
    kind : str
        What the content is, for the reader.
    content : dict
        Nested dicts, lists, tuples, scalars, NumPy arrays, and pandas indexes, series and frames.
    """
    target = Path(path).expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"Cannot save to {os.fspath(path)!r}: give the name of a file in a folder that exists.")
    writer = _Writer()
    manifest = {"format": FORMAT, "version": VERSION, "kind": kind, "content": writer.encode(content)}
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        draft = Path(folder, "archive")
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(MANIFEST, json.dumps(manifest, allow_nan=False))
                for name, array in writer.arrays.items():
                    with archive.open(name, "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def read_archive(path: str | os.PathLike[str]) -> tuple[str, dict[Any, Any]]:
    """Return the kind and the content that `write_archive` wrote.

    Raises
    ------
    InputError
        If the file is damaged, is not a saved fit, or has a newer format.
    """
    name = repr(os.fspath(path))
    foreign = InputError(f"{name} is not a fit saved by gllvm_py. Such files are written by fit.save(path).")
    with Path(path).expanduser().open("rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(archive.read(MANIFEST)) if MANIFEST in archive.namelist() else None
                if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
                    raise foreign
                if manifest["version"] > VERSION:
                    raise InputError(
                        f"{name} has format {manifest['version']}, from a newer gllvm_py; this one reads format "
                        f"{VERSION}. Upgrade gllvm_py to load it."
                    )
                return manifest["kind"], _decode(manifest["content"], archive)
        except InputError:
            raise
        except (*DAMAGE, OSError) as error:
            raise InputError(f"{name} is truncated or damaged ({error}). Copy or save it again.") from error


class _Writer:
    """Turns a value into JSON, setting its arrays apart. Every JSON object has a "type"."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic() if not isinstance(value, str):
                return self._node("scalar", array=np.asarray(value))
            case None | bool() | int() | str():
                return value
            case float() if math.isfinite(value):
                return value
            case list():
                return [self.encode(item) for item in value]
            case tuple():
                return self._node("tuple", items=list(value))
            case dict():
                return self._node("dict", keys=list(value), values=list(value.values()))
            case np.ndarray() if value.dtype == object:
                return self._node("objects", shape=list(value.shape), items=list(value.flat))
            case np.ndarray():
                name = f"arrays/{len(self.arrays)}.npy"
                self.arrays[name] = value
                return self._node("array", file=name)
            case pd.Index() | pd.Series() | pd.DataFrame():
                return self._labelled(value)
            case pd.api.extensions.ExtensionArray():
                return self._extension(value)
        for tag, (scalar, _) in TEXT_SCALARS.items():
            if isinstance(value, scalar):
                return self._node("text", kind=tag, text=str(value))
        raise InputError(f"A value of type {type(value).__name__} cannot be saved. Convert it to numbers or text.")

    def _node(self, tag: str, /, **fields: Any) -> dict[str, Any]:
        return {"type": tag} | {name: self.encode(value) for name, value in fields.items()}

    def _labelled(self, value: pd.Index | pd.Series | pd.DataFrame) -> dict[str, Any]:
        match value:
            case pd.RangeIndex():
                return self._node("range", start=value.start, stop=value.stop, step=value.step, name=value.name)
            case pd.MultiIndex():
                return self._node(
                    "multiindex", levels=list(value.levels), codes=list(value.codes), names=list(value.names)
                )
            case pd.Index():
                return self._node("index", values=_values(value), name=value.name)
            case pd.Series():
                return self._node("series", values=_values(value), index=value.index, name=value.name)
        dtypes = set(value.dtypes)
        # One array in place of a member per column, which matters with thousands of species.
        uniform = len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype)
        values = value.to_numpy() if uniform else [_values(column) for _, column in value.items()]
        return self._node("frame", values=values, index=value.index, columns=value.columns)

    def _extension(self, array: Any) -> dict[str, Any]:
        match array.dtype:
            case pd.CategoricalDtype():
                return self._node("categorical", codes=array.codes, categories=array.categories, ordered=array.ordered)
            case pd.IntervalDtype():
                return self._node("intervals", left=array.left, right=array.right, closed=array.closed)
            case pd.DatetimeTZDtype():
                return self._node("zoned", utc=array.tz_convert(None).to_numpy(), zone=str(array.tz))
            case pd.PeriodDtype():
                return self._node("periods", ordinals=array.asi8, frequency=array.freqstr)
        # The name of an Arrow type is kept too, and pandas then needs pyarrow to read it.
        items = array.to_numpy(dtype=object, na_value=None).tolist()
        return self._node("nullable", dtype=str(array.dtype), items=items)


def _values(column: pd.Index | pd.Series) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _decode(node: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(node, list):
        return [_decode(item, archive) for item in node]
    if not isinstance(node, dict):
        return node
    if node["type"] == "array":
        with archive.open(node["file"]) as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    return BUILDERS[node["type"]](**{name: _decode(value, archive) for name, value in node.items() if name != "type"})


def _series(values: Any, index: pd.Index, name: Any = None) -> pd.Series:
    # Without the dtype, pandas would infer a new one for objects.
    return pd.Series(values, index, values.dtype, name)


def _frame(values: Any, index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    if isinstance(values, np.ndarray):
        return pd.DataFrame(values, index, columns, values.dtype)
    rows = pd.RangeIndex(len(index))
    frame = pd.DataFrame({position: _series(column, rows) for position, column in enumerate(values)}, rows)
    return frame.set_axis(index).set_axis(columns, axis=1)


BUILDERS: dict[str, Any] = {
    "text": lambda kind, text: TEXT_SCALARS[kind][1](text),
    "scalar": lambda array: array[()],
    "tuple": lambda items: tuple(items),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "objects": lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
    "range": pd.RangeIndex,
    "multiindex": pd.MultiIndex,
    "index": lambda values, name: pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False),
    "series": _series,
    "frame": _frame,
    "categorical": pd.Categorical.from_codes,
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "zoned": lambda utc, zone: pd.DatetimeIndex(utc).tz_localize("UTC").tz_convert(zone).array,
    "periods": lambda ordinals, frequency: pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).array,
    "nullable": lambda dtype, items: pd.array(items, dtype=dtype),
}
