"""Reads every key by its value: levels, absorbed factors, groups, clusters, folds and times.

The kernel gets numbers as they are, and all else as codes with the levels that they stand for. A
level that is no number of 64 bits is text, from which the kernel reads its value again.
"""

import datetime
import numbers
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .arrays import NUMERIC, is_real
from .columns import Chunks, Place, number_chunks, tick_chunks
from .dates import is_zoned, stamps_of, texts_of
from .series import (
    as_series,
    cells_of,
    first_object,
    holds_objects,
    is_missing,
    library_of,
    narwhals_of,
    objects,
    take,
    unwrapped,
    widened,
)

Level: TypeAlias = bool | int | float | str

_LONGEST_ID = 1e40  # As in the kernel: a larger float is a measurement.


class Dictionary(NamedTuple):
    levels: list[Level]
    ordered: bool = False  # The levels keep this order, and are not sorted.
    ranked: bool = False  # The dtype even says that they rise in it.


Coded: TypeAlias = tuple[Chunks, Dictionary | None]


def _level(value: Any) -> Level:
    if is_missing(value):
        return ""
    if isinstance(value, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64):
        return (texts_of(objects([value])) or [""])[0]
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Decimal) and value.is_finite():
        if value == int(value):
            value = int(value)
        elif Decimal(repr(float(value))) != value:
            return f"{value:f}".rstrip("0")
    if isinstance(value, numbers.Integral):
        return int(value) if -(2**63) <= int(value) < 2**64 else str(value)
    if is_real(type(value)):
        return float(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_levels(values: Iterable[Any]) -> list[Level]:
    """Numbers stay numbers, and all else counts as its text, which for a gap is empty."""
    return [
        value
        if type(value) is str or (type(value) is int and abs(value) < 2**63)
        else _level(value)
        for value in values
    ]


def levels_of(series: Any) -> list[Level]:
    """The same for a column, whose dtype may know more than its cells as Python objects do."""
    typed = not holds_objects(series) and not str(getattr(series, "dtype", "")).startswith("period")
    texts: Any = texts_of(series) if typed else None
    return texts or as_levels(cells_of(series))


def _coded(codes: Chunks, levels: list[Level], place: Place, *order: bool) -> Coded:
    """A code of an empty level is a gap."""
    if float in set(map(type, levels)):
        rounded = (v for v in levels if isinstance(v, float) and 2**53 <= abs(v) < _LONGEST_ID)
        if key := next(rounded, None):
            raise ValueError(
                f"{place} has the key {key} as a floating-point number, in which such long ids "
                "are rounded and merge; read the column as integers or text"
            )
    if "" in levels:
        kept = np.array([level != "" for level in levels] + [False])
        renumbered = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
        levels = [level for level in levels if level != ""]

        def recoded(values: NDArray[Any]) -> NDArray[Any]:  # Anything may lie under a gap.
            return renumbered.take(values, mode="wrap" if values.dtype.kind == "i" else "clip")

        codes = [(recoded(c[0]), *c[1:]) if isinstance(c, tuple) else recoded(c) for c in codes]
    return codes, Dictionary(levels, *order)


def _code_array(series: Any, place: Place) -> Coded:
    if series.dtype.kind in NUMERIC:
        return number_chunks(series, place), None
    if (stamps := stamps_of(series) if series.dtype.kind in "mM" else None) is not None:
        distinct, inverse = np.unique(stamps, return_inverse=True)
        return _coded([inverse], levels_of(distinct), place)
    known: dict[Any, int] = {}
    numbered = (known.setdefault(cell, len(known)) for cell in series.tolist())
    try:
        codes = np.fromiter(numbered, np.int32, len(series))
    except TypeError as error:
        raise TypeError(
            f"{place} has cells that are no keys ({error}); give one value each"
        ) from None
    return _coded([codes], as_levels(known), place)


def _levels_of_pandas(values: Any) -> list[Level]:
    """For an index or an array, of which only dates are worth turning into a series."""
    return levels_of(as_series(values)) if values.dtype.kind in "mM" else as_levels(values.tolist())


def _code_pandas(series: Any, place: Place) -> Coded:
    dtype = series.dtype
    if hasattr(dtype, "categories"):
        levels = _levels_of_pandas(dtype.categories)
        return _coded([series.array.codes], levels, place, True, dtype.ordered)
    if dtype.kind in NUMERIC:
        return number_chunks(series, place), None
    codes, distinct = series.array.factorize()
    return _coded([codes], _levels_of_pandas(distinct), place)


def _code_polars(series: Any, place: Place) -> Coded:
    import polars as pl

    dtype = series.dtype
    if dtype == pl.Object:
        return _code_array(series.to_numpy(), place)
    if dtype == pl.Enum:
        codes = number_chunks(series.to_physical(), place)
        return _coded(codes, dtype.categories.to_list(), place, True, True)
    if dtype.is_decimal() or str(dtype).endswith("Int128"):
        whole = series.cast(pl.Int64, strict=False)
        if not getattr(dtype, "scale", 0) and whole.null_count() == series.null_count():
            return number_chunks(whole, place), None
        codes, spelt = _code_polars(series.cast(pl.String), place)
        return _coded(codes, as_levels(map(Decimal, spelt.levels if spelt else ())), place)
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return number_chunks(series, place), None
    if dtype.is_nested():
        raise place.wrong_kind("list")
    seen = series.unique(maintain_order=True).drop_nulls()  # Otherwise polars sorts the codes.
    if dtype == pl.String:
        codes = number_chunks(series.cast(pl.Enum(seen)).to_physical(), place)
        return _coded(codes, seen.to_list(), place)
    if not isinstance(dtype, pl.Categorical):
        return _coded(number_chunks(series.rank("dense") - 1, place), levels_of(seen.sort()), place)
    # Other columns may share its codes. Those that it does not use repeat a level that it does.
    numbered, texts = seen.to_physical().to_list(), seen.to_list()
    levels = texts[:1] * (max(numbered, default=0) + 1)
    for code, text in zip(numbered, texts, strict=True):
        levels[code] = text
    return _coded(number_chunks(series.to_physical(), place), levels, place)


def _code_arrow(series: Any, place: Place) -> Coded:
    import pyarrow as pa

    kind, types = series.type, pa.types
    if any(test(kind) for test in (types.is_integer, types.is_floating, types.is_boolean)):
        return number_chunks(series, place), None
    if types.is_nested(kind):
        raise place.wrong_kind("list")
    extended, ordered = isinstance(kind, pa.BaseExtensionType), getattr(kind, "ordered", False)
    if extended:
        series = pa.chunked_array([chunk.storage for chunk in series.chunks])
    if not types.is_dictionary(series.type):
        series = series.dictionary_encode()
    elif any(chunk.dictionary.null_count for chunk in series.chunks):  # Arrow cannot unify those.
        return _code_arrow(series.cast(kind.value_type), place)
    elif series.num_chunks > 1:
        series = widened(series).unify_dictionaries()
    distinct = series.chunks[0].dictionary
    distinct = pa.ExtensionArray.from_storage(kind, distinct) if extended else distinct
    codes = number_chunks(pa.chunked_array([chunk.indices for chunk in series.chunks]), place)
    return _coded(codes, levels_of(as_series(distinct)), place, ordered, ordered)


_CODERS = {
    "numpy": _code_array,
    "pandas": _code_pandas,
    "polars": _code_polars,
    "pyarrow": _code_arrow,
}


def code(series: Any, place: Place) -> Coded:
    series = unwrapped(series)
    return _CODERS[library_of(series)](series, place) if len(series) else ([np.empty(0)], None)


def _fields_of(series: Any) -> list[tuple[str | None, Any]]:
    """The parts of a column of structs or tuples, or else the column itself, with their names."""
    native = unwrapped(series)
    if library_of(native) == "polars" and hasattr(native.dtype, "fields"):
        return [(part.name, part) for part in native.struct.unnest()]
    if library_of(native) == "pyarrow" and str(native.type).startswith("struct"):
        return [
            (field.name, part) for field, part in zip(native.type, native.flatten(), strict=True)
        ]
    if isinstance(first := first_object(native), tuple | list):
        rows = [row if isinstance(row, tuple | list) else [None] * len(first) for row in native]
        if set(map(len, rows)) == {len(first)}:
            return [(None, as_series(part)) for part in zip(*rows, strict=True)]
    return [(None, series)]


def values_of(series: Any) -> NDArray[Any]:
    """As NumPy holds them, or as Python objects where it would lose something."""
    if library_of(series) == "numpy":
        textual = series.dtype.kind == "O" and set(map(type, series)) == {str}
        return np.array(series, str if textual else None)
    if is_zoned(series) or str(narwhals_of(series).dtype) in ("Int128", "UInt128", "Unknown"):
        return objects(cells_of(series))
    return np.array(series)


class Key(NamedTuple):
    """The columns whose combinations are the key's values. Usually there is one."""

    role: str
    names: tuple[str | None, ...]
    columns: tuple[Any, ...]

    def _parts(self) -> list[tuple[str | None, Any]]:
        pairs = zip(self.names, self.columns, strict=True)
        return [(field or name, part) for name, whole in pairs for field, part in _fields_of(whole)]

    def read(self, named: bool = True) -> Any:
        """As the kernel reads it. Unless the levels will be ``named``, dates need no codes."""
        columns, dictionaries = [], {}
        parts = self._parts()
        for j, (name, series) in enumerate(parts):
            stamps = None if named or holds_objects(series) else stamps_of(series)
            chunks, dictionary = (
                code(series, Place(self.role, name))
                if stamps is None
                else (tick_chunks(stamps), None)
            )
            columns.append(chunks)
            if dictionary is not None:
                dictionaries[j] = dictionary
        names = [name for name, _ in parts]
        return () if None in names else names, columns, dictionaries

    def at(self, rows: NDArray[Any]) -> "Key":
        return self._replace(columns=tuple(take(series, rows) for series in self.columns))

    def typed_levels(self, rows: NDArray[Any]) -> NDArray[Any] | None:
        """The values at these rows, or None if the kernel's levels already have their type."""
        first = self.at(rows[:1]).values()
        plain = first.dtype in (np.int64, np.float64, bool) or isinstance(first[0], str)
        return None if plain else self.at(rows).values()

    def retyped(self, levels: list[Level]) -> NDArray[Any] | None:
        """The kernel's levels in the key's own dtype, if that is one of numbers or of dates."""
        dtype = self.at(np.zeros(0, int)).values().dtype
        return np.array(levels, dtype) if dtype.kind in "iuM" else None

    def values(self) -> NDArray[Any]:
        """One for each row, which for several columns is a tuple."""
        parts = [values_of(series) for _, series in self._parts()]
        if len(parts) == 1:
            return parts[0]
        listed = (list(part) if part.dtype.kind in "mM" else part.tolist() for part in parts)
        return objects(list(zip(*listed, strict=True)))
