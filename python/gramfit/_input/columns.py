"""Finds the memory behind one column of pandas, polars or Arrow data.

A column read from a file lies in chunks, and converting it whole would copy it. So each function
returns a list of arrays, top to bottom. They have a second axis if each cell is an array. One
with empty cells comes as (values, validity bits, first bit), in Arrow's way.
"""

import math
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .arrays import NUMERIC, from_objects, is_real

Chunks: TypeAlias = list[Any]

_CURES = {
    "date or time": "convert it to a number, such as days since a date",
    "category": "read it with gf.Categorical in the basis",
    "text": "read it with gf.Categorical in the basis, or give it a category dtype",
    "list": "cast it to an array of fixed size",
}


class Place(NamedTuple):
    """Where a column is, for error messages."""

    role: str
    name: str

    def wrong_kind(self, kind: str) -> TypeError:
        cure = _CURES.get(kind, "convert it to real numbers")
        if self.role != "X" and "Categorical" in cure:
            cure = "convert it to real numbers"
        return TypeError(f"{self.role} has the {kind} column {self.name!r}; {cure}, or drop it")


def with_gaps(values: NDArray[Any], missing: Any) -> Any:
    """Return a chunk whose cells are empty where ``missing`` is true."""
    return (values, np.packbits(~missing, bitorder="little"), 0) if missing.any() else values


def filled(chunk: Any) -> Any:
    """Return a chunk as one array, with NaN for its empty cells."""
    if not isinstance(chunk, tuple):
        return chunk
    values, bits, first = chunk
    return np.where(np.unpackbits(bits, bitorder="little")[first:][: len(values)], values, np.nan)


def cell_size(dtype: Any) -> int | None:
    """The values in each cell of a polars Array or an Arrow fixed-size list; else None."""
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    if hasattr(dtype, "list_size"):
        return int(dtype.list_size) * (cell_size(dtype.value_type) or 1)
    return math.prod(dtype.shape) if hasattr(dtype, "inner") and hasattr(dtype, "shape") else None


def _object_chunks(cells: NDArray[Any], missing: Any, place: Place) -> Chunks:
    cells = np.where(missing, 0, cells)
    if odd := next((kind for kind in dict.fromkeys(map(type, cells)) if not is_real(kind)), None):
        dated = hasattr(odd, "isoformat") or hasattr(odd, "total_seconds")
        raise place.wrong_kind("text" if odd is str else "date or time" if dated else odd.__name__)
    return [with_gaps(from_objects(cells, f"{place.role}, in column {place.name!r},"), missing)]


def pandas_chunks(column: Any, place: Place) -> Chunks:
    dtype = column.dtype
    if hasattr(dtype, "pyarrow_dtype"):
        return arrow_chunks(column.array.__arrow_array__(), place)
    if isinstance(dtype, np.dtype) and dtype.kind in NUMERIC:  # The kernel finds NaNs at no cost.
        return [column.to_numpy()]
    if hasattr(dtype, "categories"):
        raise place.wrong_kind("category")
    if dtype.kind in "mM":
        raise place.wrong_kind("date or time")
    if dtype.kind not in f"{NUMERIC}O" or dtype.type is str:
        raise place.wrong_kind("text" if dtype.type is str else str(dtype))
    missing = column.isna().to_numpy(dtype=bool)
    if dtype.kind == "O":
        return _object_chunks(column.to_numpy(dtype=object), missing, place)
    if hasattr(dtype, "numpy_dtype"):  # No public method gives a nullable column without a copy.
        return [with_gaps(column.array._data, missing)]
    return [column.to_numpy()]  # Sparse.


def polars_chunks(column: Any, place: Place) -> Chunks:
    import polars as pl

    if (size := cell_size(column.dtype)) is not None:
        flat = (polars_chunks(_nulls_as_nan(c.reshape((-1,))), place) for c in _parts(column))
        return [values.reshape(-1, size) for chunks in flat for values in chunks]
    dtype = column.dtype
    if dtype.is_temporal():
        raise place.wrong_kind("date or time")
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null, pl.Object)):
        kinds = {pl.String: "text", pl.Categorical: "category", pl.Enum: "category"}
        raise place.wrong_kind((kinds | {pl.List: "list"}).get(dtype.base_type(), str(dtype)))
    if dtype == pl.Object:
        return _object_chunks(column.to_numpy(), column.is_null().to_numpy(), place)
    if dtype.is_decimal() or str(dtype).endswith("Int128"):
        whole = column.cast(pl.Int64, strict=False)
        exact = getattr(dtype, "scale", 0) == 0 and whole.null_count() == column.null_count()
        column = whole if exact else column.cast(pl.Float64)
    if not column.null_count():
        return [chunk.to_numpy() for chunk in _parts(column)]
    column = column if dtype.is_numeric() else column.cast(pl.Int8)
    return _core.lend_chunks(column, column.clear().to_numpy().dtype)


def _parts(column: Any) -> list[Any]:
    return [chunk for chunk in column.get_chunks() if len(chunk)]


def _nulls_as_nan(values: Any) -> Any:
    """Within an array cell, the kernel's check for NaN finds the row and the element."""
    return values.cast(float).fill_null(math.nan) if values.null_count() else values


def arrow_chunks(column: Any, place: Place) -> Chunks:
    import pyarrow as pa

    leaf = column.type
    while pa.types.is_fixed_size_list(leaf):
        leaf = leaf.value_type
    tests = {
        "number": (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
        "flag": (pa.types.is_boolean, pa.types.is_null),
        "date or time": (pa.types.is_temporal,),
        "category": (pa.types.is_dictionary,),
        "text": (pa.types.is_string, pa.types.is_large_string),
        "list": (pa.types.is_list, pa.types.is_large_list),
    }
    kind = next((kind for kind, each in tests.items() if any(t(leaf) for t in each)), str(leaf))
    if kind not in ("number", "flag"):
        raise place.wrong_kind(kind)
    chunks, size = [], cell_size(column.type)
    for chunk in column.chunks:
        while chunk.type != leaf:
            # Unlike flatten, this keeps the place of an empty cell's elements.
            count = chunk.type.list_size
            inner = chunk.values.slice(chunk.offset * count, len(chunk) * count)
            if chunk.null_count:
                empty = np.repeat(chunk.is_null().to_numpy(zero_copy_only=False), count)
                inner = inner.take(pa.array(np.arange(len(inner)), mask=empty))
            chunk = inner
        if pa.types.is_decimal(leaf) and leaf.scale == 0:
            with suppress(pa.ArrowInvalid):
                chunk = chunk.cast(pa.int64())
        if pa.types.is_decimal(chunk.type) or (chunk.null_count and size):
            chunk = chunk.cast(pa.float64(), safe=False)
        if chunk.null_count and not size:
            chunk = chunk.cast(pa.int8()) if kind == "flag" else chunk
            chunks += _core.lend_chunks(pa.chunked_array([chunk]), chunk[:0].to_numpy().dtype)
            continue
        values = chunk.to_numpy(zero_copy_only=False)
        chunks.append(values if size is None else values.reshape(-1, size))
    return chunks
