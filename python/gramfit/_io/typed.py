"""Keys and labels in the caller's types, as plain data that a file can hold, and back.

A tuple becomes a list. Anything else that is no number or text becomes a dict, whose ``type`` picks
one of the readers here. Nothing in it is ever run or imported by name.
"""

import datetime
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from .._input.keys import values_of
from .._input.series import is_instance, objects

# Each type, and how its text is written and read.
_SPELT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "integer": (int, str, int),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
}
_NAME_OF = {kind: name for name, (kind, _, _) in _SPELT.items()}


class Describer:
    """``exact`` turns False once some value has lost its type."""

    def __init__(self) -> None:
        self.exact = True

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if (
            value is None
            or kind in (str, bool, float)
            or (kind is int and -(2**63) <= value < 2**64)
        ):
            return value
        if kind in (tuple, list):
            return list(map(self, value))
        if (name := _NAME_OF.get(kind)) is not None:
            return {"type": name, "text": _SPELT[name][1](value)}
        if isinstance(value, np.ndarray | np.generic):
            shape = "array" if value.ndim else "scalar"
            return {"type": shape, **self._array(np.atleast_1d(value))}
        if isinstance(value, datetime.datetime):
            zone = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)
            name = "datetime" if kind is datetime.datetime else "timestamp"
            return {"type": name, "text": value.isoformat(), "zone": zone}
        if kind is datetime.timedelta:
            return {"type": "timedelta", "parts": [value.days, value.seconds, value.microseconds]}
        if is_instance(value, "pandas", "Period"):
            return {"type": "period", "ordinal": value.ordinal, "freq": value.freqstr}
        if is_instance(value, "pandas", "Timedelta"):
            return {"type": "duration", "value": self(value.to_timedelta64())}
        if is_instance(value, "pandas", "Index") or is_instance(value, "pandas", "Series"):
            return self._pandas(value)
        self.exact = False
        is_column = is_instance(value, "polars", "Series") or hasattr(value, "num_chunks")
        return self(values_of(value)) if is_column else str(value)

    def _array(self, array: Any) -> dict[str, Any]:
        kind, dtype = array.dtype.kind, array.dtype.newbyteorder("=") if array.itemsize else None
        if kind in "mM":
            return {"dtype": str(dtype), "values": array.astype(np.int64)}
        if kind in "if" and array.itemsize <= 8:
            return {"dtype": str(dtype), "values": array.astype(f"{kind}8")}
        self.exact &= kind in "buUSO"
        name = str(dtype) if kind in "bu" else kind if kind in "US" else "O"
        return {"dtype": name, "values": self(array.tolist())}

    def _pandas(self, value: Any) -> dict[str, Any]:
        import pandas as pd

        if isinstance(value, pd.Series):
            return {"type": "series", "index": self._pandas(pd.Index(value, tupleize_cols=False))}
        if isinstance(value, pd.MultiIndex):
            levels = map(value.get_level_values, range(value.nlevels))
            return {"type": "levels", "levels": list(map(self._pandas, levels))}
        name, dtype, cells = self(value.name), value.dtype, Describer()
        if isinstance(value, pd.RangeIndex):
            return {"type": "range", "name": name, "ends": [value.start, value.stop, value.step]}
        if isinstance(dtype, pd.CategoricalDtype):
            parts = {"categories": self(value.categories), "ordered": bool(value.ordered)}
            return {"type": "categories", "name": name, "codes": self(value.codes), **parts}
        zone = getattr(dtype, "tz", None)
        values = value.tz_convert(None) if zone else value
        listed = (
            np.asarray(values)
            if isinstance(values.dtype, np.dtype)
            else values.to_numpy(object, na_value=None)
        )
        plain = {"type": "index", "name": name, "values": cells(listed)}
        if zone:
            typed = plain | {"zone": str(zone)}
            plain["zone"] = "UTC"
        else:
            typed = plain | ({} if isinstance(dtype, np.dtype) else {"dtype": str(dtype)})
        if isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex):
            typed["freq"] = value.freqstr
        with suppress(ValueError, TypeError, LookupError, NotImplementedError):
            if (back := restored(typed)).equals(value):
                self.exact &= back.dtype == dtype
                return typed
        self.exact = False
        return plain


def _restored_array(given: dict[str, Any]) -> Any:
    dtype, values = np.dtype(given["dtype"]), given["values"]
    if dtype.kind in "biuf":
        return np.array(values, dtype)
    if dtype.kind in "mM":
        return np.array(values, np.int64).view(dtype)
    cells = objects([restored(value) for value in values])
    return np.array(cells.tolist(), dtype.kind) if dtype.kind in "US" else cells


def _restored_index(given: dict[str, Any]) -> Any:
    import pandas as pd

    match given:
        case {"type": "series", "index": dict(index)}:
            return pd.Series(_restored_index(index))
        case {"type": "levels", "levels": list(levels)}:
            return pd.MultiIndex.from_arrays(list(map(_restored_index, levels)))
        case {"type": "range", "ends": [int(start), int(stop), int(step)]}:
            index = pd.RangeIndex(start, stop, step)
        case {"type": "categories", "codes": codes, "categories": listed, "ordered": ordered}:
            index = pd.Index(pd.Categorical.from_codes(restored(codes), restored(listed), ordered))
        case _:
            values = restored(given["values"])
            index = pd.Index(values, dtype=values.dtype, tupleize_cols=False)
    if pd.api.types.is_extension_array_dtype(dtype := given.get("dtype")):
        index = index.astype(dtype)
    if zone := given.get("zone"):
        index = index.tz_localize("UTC").tz_convert(zone)
    if freq := given.get("freq"):
        index = type(index)(index, freq=freq)
    return index.rename(restored(given["name"]))


def _restored_by_pandas(given: dict[str, Any]) -> Any:
    import pandas as pd

    match given["type"]:
        case "duration":
            return pd.Timedelta(restored(given["value"]))
        case "period":
            return pd.Period(ordinal=given["ordinal"], freq=given["freq"])
        case "timestamp":
            stamp = pd.Timestamp(given["text"])
            return stamp.tz_convert(given["zone"]) if given["zone"] else stamp
    return _restored_index(given)


def restored(given: Any) -> Any:
    """Data that `Describer` cannot have given may raise anything."""
    if not isinstance(given, dict):
        return tuple(map(restored, given)) if isinstance(given, list) else given
    match given["type"]:
        case name if name in _SPELT:
            return _SPELT[name][2](given["text"])
        case "array":
            return _restored_array(given)
        case "scalar":
            return _restored_array(given)[0]
        case "timedelta":
            return datetime.timedelta(*given["parts"])
        case "datetime":
            stamp = datetime.datetime.fromisoformat(given["text"])
            return stamp.astimezone(ZoneInfo(given["zone"])) if given["zone"] else stamp
    return _restored_by_pandas(given)
