"""Reads the times of a rolling fit, and its window in their unit."""

import datetime
import re
from typing import Any

import numpy as np

from .arrays import as_float
from .columns import with_gaps
from .data import read

_UNITS = {"w": "W", "d": "D", "h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}


def _stamps(time: Any) -> Any:
    """As an array of dates or durations, or None for numbers."""
    import narwhals.stable.v2 as nw

    series = nw.from_native(time, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        if series.dtype.is_numeric():
            return None
        time = series.to_numpy()
    values = np.asarray(getattr(time, "values", time))  # A pandas index may have a time zone.
    if values.dtype.kind == "O" and any(isinstance(v, datetime.date) for v in values.flat):
        values = values.astype("datetime64[us]")
    if values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] in "YM":
        values = values.astype("datetime64[D]")
    return values if values.dtype.kind in "mM" else None


def _duration(window: Any) -> np.timedelta64 | None:
    if isinstance(window, str) and (found := re.fullmatch(r"(\d+) ?([a-zA-Z]+)", window)):
        unit: Any = _UNITS.get(found[2].lower() if found[2] in ("W", "D") else found[2])
        return unit and np.timedelta64(int(found[1]), unit)
    if isinstance(window, datetime.timedelta):
        return np.timedelta64(getattr(window, "asm8", window))  # That of pandas has nanoseconds.
    fixed = (
        isinstance(window, np.timedelta64) and np.datetime_data(window.dtype)[0] in _UNITS.values()
    )
    return window if fixed else None


def read_times(time: Any, window: Any, gaps: bool) -> tuple[Any, float | None]:
    """Return the times as the kernel reads them, and the window as a number of their units."""
    stamps, duration = _stamps(time), _duration(window)
    if stamps is None:
        if duration is not None:
            raise TypeError(f"window is {window!r}, but time holds numbers; give it in their unit")
        return read(time, "time", gaps=gaps).data, None if window is None else as_float(
            window, "window"
        )
    if window is not None and duration is None:
        raise TypeError(
            f"window is {window!r}, but time holds dates; give a fixed duration, such as a "
            f"timedelta or '30d', in one of {', '.join(_UNITS)}"
        )
    tick = np.ones((), stamps.dtype.str.replace("M", "m"))
    data: Any = ((), [[with_gaps(stamps.view(np.int64), np.isnat(stamps))]], {})
    return data, None if duration is None else float(duration / tick)
