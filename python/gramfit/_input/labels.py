"""Reads a column as a category: codes, and the levels that they stand for.

A column of a category dtype has its codes already, and one of numbers needs none.
"""

import datetime
import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .arrays import NUMERIC, is_real
from .columns import Chunks, Place, arrow_chunks, pandas_chunks, polars_chunks

Level: TypeAlias = bool | int | float | str


class Dictionary(NamedTuple):
    levels: list[Level]
    ordered: bool = False


Labels: TypeAlias = tuple[Chunks, Dictionary | None]


def _level(value: Any) -> Level:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] not in "YM":
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, datetime.timedelta):
        # pandas' subclass has another text, and in version 2 may leave the base's fields at 0.
        return str(datetime.timedelta(value.days, value.seconds, value.microseconds))
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral) and is_real(type(value)):
        return int(value) if -(2**63) <= int(value) < 2**64 else str(value)
    if is_real(type(value)):
        return float(value)
    if isinstance(value, datetime.datetime):  # A day is the same level as its midnight.
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_levels(values: Iterable[Any]) -> list[Level]:
    """Numbers stay numbers, and all else counts as its text."""
    return [
        value
        if type(value) is str or (type(value) is int and abs(value) < 2**63)
        else _level(value)
        for value in values
    ]


def is_missing(value: Any) -> bool:
    # Neither NaN, NaT nor pandas' NA is plainly equal to itself.
    return value is None or not isinstance(same := value == value, bool | np.bool_) or not same


def array_labels(cells: Any, missing: Any) -> Labels:
    if cells.dtype.kind in "mM":  # As a list, nanoseconds would turn into bare integers.
        distinct, inverse = np.unique(cells, return_inverse=True)
        return [np.where(missing | np.isnat(cells), -1, inverse)], Dictionary(as_levels(distinct))
    codes: dict[Any, int] = {}
    numbered = (codes.setdefault(cell, len(codes)) for cell in cells.tolist())
    values = np.fromiter(numbered, np.int32, len(cells))
    absent = np.array([is_missing(label) for label in codes])
    values[missing | absent[values]] = -1
    levels = as_levels("" if gap else label for label, gap in zip(codes, absent, strict=True))
    return [values], Dictionary(levels)


def pandas_labels(column: Any, place: Place) -> Labels:
    dtype = column.dtype
    if hasattr(dtype, "pyarrow_dtype"):
        return arrow_labels(column.array.__arrow_array__(), place)
    if hasattr(dtype, "categories"):
        return [column.array.codes], Dictionary(as_levels(dtype.categories.tolist()), True)
    if dtype.kind in NUMERIC:
        return pandas_chunks(column, place), None
    codes, levels = column.array.factorize()
    return [codes], Dictionary(as_levels(levels))


def polars_labels(column: Any, place: Place) -> Labels:
    import polars as pl

    dtype = column.dtype
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return polars_chunks(column, place), None
    if dtype == pl.Object:
        return array_labels(column.to_numpy(), False)
    if dtype == pl.Enum:
        return polars_chunks(column.to_physical(), place), Dictionary(list(dtype.categories), True)
    seen = column.unique().drop_nulls()
    if dtype == pl.String:
        codes, numbered = column.cast(pl.Enum(seen)).to_physical(), list(range(len(seen)))
    elif dtype == pl.Categorical:  # Other columns may share its codes, so not all are in use.
        codes, numbered = column.to_physical(), seen.to_physical().to_list()
    else:
        codes, numbered = column.rank("dense"), seen.rank("dense").to_list()
    levels: list[Level] = [""] * (max(numbered, default=0) + 1)
    for code, level in zip(numbered, as_levels(seen), strict=True):
        levels[code] = level
    return polars_chunks(codes, place), Dictionary(levels)


def arrow_labels(column: Any, place: Place) -> Labels:
    import pyarrow as pa

    ordered = False
    if pa.types.is_dictionary(kind := column.type):
        ordered = kind.ordered
        # A null or a NaN may hide in the dictionary itself.
        if any(c.dictionary.is_null(nan_is_null=True).true_count for c in column.chunks):
            return arrow_labels(column.cast(kind.value_type), place)
    elif any(
        test(kind)
        for test in (
            pa.types.is_integer,
            pa.types.is_floating,
            pa.types.is_boolean,
            pa.types.is_null,
        )
    ):
        return arrow_chunks(column, place), None
    else:
        column = column.dictionary_encode()
    chunks = column.unify_dictionaries().chunks
    codes = arrow_chunks(pa.chunked_array([chunk.indices for chunk in chunks]), place)
    return codes, Dictionary(as_levels(chunks[0].dictionary.to_pylist()), ordered)


def is_category(dtype: Any) -> bool:
    """pandas' category, polars' Categorical and Enum, or Arrow's dictionary."""
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    return type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")
