"""Dates and durations, whatever their library, unit, zone or byte order."""

import datetime
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, as_float, as_floats
from .series import (
    as_series,
    cells_of,
    first_object,
    is_missing,
    library_of,
    narwhals_of,
    unwrapped,
)

_DAY = 86_400 * 10**9
# In nanoseconds, by NumPy's names.
_TICKS = {"W": 7 * _DAY, "D": _DAY, "h": _DAY // 24, "m": 60 * 10**9}
_TICKS |= {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
UNITS = {"w": "W", "d": "D", "h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
MONTHS = {"mo": 1, "q": 3, "y": 12}
_DATED = datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64


def _stamp(cell: Any, local: bool) -> Any:
    if getattr(cell, "tzinfo", None) is not None:
        cell = (cell if local else cell.astimezone(datetime.UTC)).replace(tzinfo=None)
    if not isinstance(cell, _DATED):
        raise TypeError(f"a column of dates also holds {cell!r:.60}; give it one dtype")
    if hasattr(cell, "to_numpy"):  # Those of pandas have nanoseconds.
        return cell.to_numpy()
    dated = isinstance(cell, datetime.date | np.datetime64)
    return np.datetime64(cell) if dated else np.timedelta64(cell)


def is_zoned(series: Any) -> bool:
    series = unwrapped(series)
    kind = series.type if library_of(series) == "pyarrow" else series.dtype
    zones = getattr(kind, "tz", None), getattr(kind, "time_zone", None)
    return any(zones) or getattr(first_object(series), "tzinfo", None) is not None


def stamps_of(series: Any, local: bool = False) -> NDArray[Any] | None:
    """NumPy's dates or durations, with NaT for a gap; or None for a column of anything else.

    Times that have a zone come in UTC, or if ``local``, as its clocks show them.
    """
    series = unwrapped(series)
    if isinstance(first := first_object(series), _DATED):
        gap = type(_stamp(first, local))("NaT", "D")
        cells = cells_of(series)
        stamps = np.array([gap if is_missing(cell) else _stamp(cell, local) for cell in cells])
    elif library_of(series) == "numpy":
        if series.dtype.kind not in "mM":
            return None
        native = series.astype(series.dtype.newbyteorder("="), copy=False)
        stamps = np.ma.filled(native, native.dtype.type("NaT", "D"))
    elif library_of(series) == "pandas":  # narwhals does not know the name of every zone here.
        if series.dtype.name.startswith("period"):
            series = series.dt.to_timestamp()
        if series.dtype.kind not in "mM":
            return None
        if is_zoned(series):
            series = series.dt.tz_localize(None) if local else series.dt.tz_convert(None)
        stamps = series.to_numpy()
    else:
        import narwhals.stable.v2 as nw

        column = narwhals_of(series)
        if not isinstance(column.dtype, nw.Date | nw.Datetime | nw.Duration):
            return None
        column = column.dt.replace_time_zone(None) if local and is_zoned(series) else column
        stamps = column.to_numpy()
    unit = np.datetime_data(stamps.dtype)[0]
    if unit not in _TICKS:
        unit = "ns" if unit not in "YM" else "D" if stamps.dtype.kind == "M" else "s"
    # A week is no whole part of a day, which every other unit is.
    return stamps.astype(f"{stamps.dtype.kind}8[{'D' if unit == 'W' else unit}]", copy=False)


def tick_of(stamps: NDArray[Any]) -> int:
    """Their unit, in nanoseconds."""
    return _TICKS[np.datetime_data(stamps.dtype)[0]]


def days_of(stamps: NDArray[Any]) -> Array:
    """Days since 1970, or the length in days. Equal times give the same bits in any unit."""
    per_day = _DAY // tick_of(stamps)
    whole, rest = np.divmod(stamps.view(np.int64), per_day)
    return np.where(np.isnat(stamps), np.nan, whole + rest / per_day)


def _parsed(text: Any, units: dict[str, Any]) -> tuple[int, Any] | None:
    found = re.fullmatch(r"(\d+) ?([a-zA-Z]+)", text) if isinstance(text, str) else None
    unit = found and units.get(found[2].lower() if found[2] in "WDQY" else found[2])
    return (int(found[1]), unit) if found and unit else None


def nanoseconds_of(length: Any) -> int | None:
    """The length of a fixed duration, such as a timedelta or "30d"; or None for anything else."""
    if parsed := _parsed(length, UNITS):
        return parsed[0] * _TICKS[parsed[1]]
    if isinstance(length, datetime.timedelta):
        length = _stamp(length, False)
    if isinstance(length, np.timedelta64) and not np.isnat(length):
        unit, step = np.datetime_data(length.dtype)
        return int(length.astype(np.int64)) * step * _TICKS[unit] if unit in _TICKS else None
    return None


def months_of(length: Any) -> int | None:
    """The length of calendar months or years, such as "12mo" or pandas' DateOffset; or None."""
    if parsed := _parsed(length, MONTHS):
        return int(parsed[0] * parsed[1])
    if isinstance(length, np.timedelta64) and np.datetime_data(length.dtype)[0] in "YM":
        return int(length.astype("m8[M]").astype(np.int64))
    parts = getattr(length, "kwds", None)
    if parts and parts.keys() <= {"months", "years"}:
        return int(length.n * (parts.get("months", 0) + 12 * parts.get("years", 0)))
    return None


def as_length(value: Any, name: str) -> float:
    """A number, or a duration in days."""
    if (nanoseconds := nanoseconds_of(value)) is not None:
        return nanoseconds / _DAY
    if isinstance(value, str) or months_of(value) is not None:
        raise ValueError(
            f"{name} is {value!r:.60}; give a number, or a fixed duration such as '7d', in one of "
            f"{', '.join(UNITS)}. In days, a year is 365.2425"
        )
    return as_float(value, name)


def as_places(values: Any, name: str) -> list[float]:
    """Numbers, or dates as days since 1970."""
    stamps = stamps_of(as_series(values)) if np.iterable(values) else None
    return as_floats(values if stamps is None else days_of(stamps), name)


def _duration_text(nanoseconds: int) -> str:
    whole = datetime.timedelta(microseconds=nanoseconds // 1000)
    rest = nanoseconds % 1000
    return str(whole) + (".000000" * (not whole.microseconds) + f"{rest:03}" if rest else "")


def texts_of(series: Any) -> list[str] | None:
    """Each date or duration as the text that the kernel knows it by, and "" for a gap."""
    if (stamps := stamps_of(series)) is None:
        return None
    if stamps.dtype.kind == "m":
        ticks = stamps.view(np.int64).tolist()
        pairs = zip(ticks, np.isnat(stamps), strict=True)
        tick = tick_of(stamps)
        return ["" if gap else _duration_text(count * tick) for count, gap in pairs]
    zoned = is_zoned(series)
    clock: Any = stamps_of(series, local=True) if zoned else stamps
    fine = tick_of(clock) == 1
    texts = [
        text.replace("T", " ").removesuffix("000" * fine).removesuffix(".000000")
        for text in np.datetime_as_string(clock, "ns" if fine else "us").tolist()
    ]
    if zoned:
        offsets = np.where(np.isnat(stamps), 0, (clock - stamps).astype("m8[s]").view(np.int64))
        zones = {int(s): datetime.timezone(datetime.timedelta(0, int(s))) for s in set(offsets)}
        ends = {s: datetime.time(tzinfo=zone).isoformat()[8:] for s, zone in zones.items()}
        texts = [text + ends[s] for text, s in zip(texts, offsets.tolist(), strict=True)]
    # A day is the same level as its midnight.
    return ["" if text.startswith("Na") else text.removesuffix(" 00:00:00") for text in texts]
