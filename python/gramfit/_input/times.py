"""Reads the times of a rolling fit, and its window in their unit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import as_float
from .columns import Place, number_chunks, tick_chunks
from .dates import MONTHS, UNITS, months_of, nanoseconds_of, stamps_of, tick_of
from .keys import Key


def _months_before(clock: NDArray[Any], months: int) -> NDArray[Any]:
    """The same day and hour so many months earlier, or that month's last day if it is shorter.

    If every date is the end of a month, so is the result: a month before 30 April is 31 March.
    """
    day, month = clock.astype("M8[D]"), clock.astype("M8[M]")
    known = ~np.isnat(clock)
    # Further back than the data reach, a date could overflow its unit and changes nothing.
    first = month[known].min() if known.any() else np.datetime64("1970-01")
    earlier = np.maximum(month - np.timedelta64(min(months, 2**40), "M"), first - np.timedelta64(1))
    one_day, one_month = np.timedelta64(1, "D"), np.timedelta64(1, "M")
    last = (earlier + one_month).astype("M8[D]") - one_day
    if not (day + one_day == month + one_month)[known].all():
        last = np.minimum(last, earlier.astype("M8[D]") + (day - month))
    edges: NDArray[Any] = (last + (clock - day)).astype(clock.dtype)
    return edges


def read_times(key: Key, window: Any) -> dict[str, Any]:
    """Return the members of the kernel's Window that describe times."""
    if len(key.columns) > 1:
        raise ValueError(f"time has {len(key.columns)} columns; give one, of numbers or dates")
    (name,), (time,) = key.names, key.columns
    stamps, length, months = stamps_of(time), nanoseconds_of(window), months_of(window)
    if stamps is None:
        numbers: Any = ((), [number_chunks(time, Place("time", name))], {})
        if length is not None or months is not None:
            raise TypeError(f"window is {window!r}, but time holds numbers; give it in their unit")
        return {"time": numbers, "duration": None if window is None else as_float(window, "window")}
    shape: dict[str, Any] = {"time": ((), [tick_chunks(stamps)], {})}
    if length is not None:
        shape["duration"] = length / tick_of(stamps)
    elif months is not None and months > 0 and stamps.dtype.kind == "M":
        clock: Any = stamps_of(time, local=True)
        shape["calendar"] = (), list(map(tick_chunks, (clock, _months_before(clock, months)))), {}
    elif window is not None:
        raise TypeError(
            f"window is {window!r}, but time holds dates; give a positive duration, such as a "
            f"timedelta, '30d' or '12mo', in one of {', '.join([*MONTHS, *UNITS])}"
        )
    return shape
