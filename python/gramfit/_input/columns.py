"""Finds the memory behind one column of numbers.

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
from .arrays import NUMERIC, as_matrix, from_objects, is_real
from .series import cells_of, first_object, is_missing, library_of, narwhals_of, objects, unwrapped
from .text import cure_of_text

Chunks: TypeAlias = list[Any]

_CURES_IN_X = {
    "date or time": "fit a term that is placed on it, such as gf.Linear().on({name!r})",
    "category": "read it with gf.Categorical in the basis",
    "text": "read it with gf.Categorical in the basis, or give it a category dtype",
    "list": "give every cell the same number of values",
}


class Place(NamedTuple):
    """Where a column is, for error messages."""

    role: str
    name: str | None

    def __str__(self) -> str:
        return self.role if self.name is None else f"column {self.name!r} of {self.role}"

    def wrong_kind(self, kind: str, series: Any = None) -> TypeError:
        cure = "convert it to real numbers" + " or dates" * (self.role == "time")
        if self.role == "X":
            cure = _CURES_IN_X.get(kind, cure).format(name=self.name) + ", or drop it"
        column = f"a {kind} column" if self.name is None else f"the {kind} column {self.name!r}"
        end = cure_of_text(cells_of(series), cure) if kind == "text" else f"; {cure}"
        return TypeError(f"{self.role} has {column}{end}")


def with_gaps(values: NDArray[Any], missing: Any) -> Any:
    """Return a chunk whose cells are empty where ``missing`` is true."""
    return (values, np.packbits(~missing, bitorder="little"), 0) if missing.any() else values


def filled(chunk: Any) -> Any:
    """Return a chunk as one array, with NaN for its empty cells."""
    if not isinstance(chunk, tuple):
        return chunk
    values, bits, first = chunk
    return np.where(np.unpackbits(bits, bitorder="little")[first:][: len(values)], values, np.nan)


def tick_chunks(stamps: NDArray[Any]) -> Chunks:
    """Dates or durations as whole numbers of their unit."""
    return [with_gaps(stamps.view(np.int64), np.isnat(stamps))]


def cell_size(series: Any) -> int | None:
    """The numbers in each cell, if those are lists or arrays of one length; else None."""
    series = unwrapped(series)
    if library_of(series) == "numpy" and series.ndim > 1:
        return math.prod(series.shape[1:])
    if isinstance(first := first_object(series), list | np.ndarray):
        sizes = {len(cell) for cell in series if isinstance(cell, list | np.ndarray)}
        flat = np.ndim(first) == 1 and all(cell is None or is_real(type(cell)) for cell in first)
        return (len(first) or None) if flat and len(sizes) == 1 else None
    if library_of(series) in ("numpy", "pandas"):
        return None
    import narwhals.stable.v2 as nw

    column = narwhals_of(series)
    if isinstance(dtype := column.dtype, nw.Array):
        size = 1
        while isinstance(dtype, nw.Array):
            size, dtype = size * dtype.size, dtype.inner
        return size
    if not isinstance(dtype, nw.List) or not dtype.inner.is_numeric():
        return None
    lengths = column.list.len().drop_nulls()
    return (int(lengths[0]) or None) if lengths.n_unique() == 1 else None


def _object_chunks(cells: NDArray[Any], missing: Any, place: Place) -> Chunks:
    if size := cell_size(cells):
        rows = [[None] * size if np.ndim(cell) == 0 else cell for cell in cells]
        return [np.array(rows, None if all(isinstance(r, np.ndarray) for r in rows) else float)]
    if missing is None:
        missing = np.array([not np.ndim(cell) and is_missing(cell) for cell in cells], bool)
    values = np.where(missing, 0, cells)
    if odd := next((kind for kind in dict.fromkeys(map(type, values)) if not is_real(kind)), None):
        dated = hasattr(odd, "isoformat") or hasattr(odd, "total_seconds")
        kind = "text" if issubclass(odd, str) else "date or time" if dated else odd.__name__
        raise place.wrong_kind("list" if odd is np.ndarray else kind, cells)
    return [with_gaps(from_objects(values, str(place)), missing)]


def _array_chunks(series: Any, place: Place) -> Chunks:
    values, kind = np.ma.getdata(series), series.dtype.kind
    if kind in "mMUST":
        raise place.wrong_kind("date or time" if kind in "mM" else "text", values)
    if series.ndim > 1:
        return [as_matrix(series.reshape(len(series), -1), str(place))]
    masked = np.ma.is_masked(series)
    if kind == "O":
        return _object_chunks(objects(series.tolist()) if masked else values, None, place)
    values = as_matrix(values, str(place))
    return [with_gaps(values, series.mask) if masked else values]


def _pandas_chunks(series: Any, place: Place) -> Chunks:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in NUMERIC:  # The kernel finds NaNs at no cost.
        return [series.to_numpy()]
    if hasattr(dtype, "categories"):
        raise place.wrong_kind("category")
    if dtype.kind in "mM" or dtype.name.startswith("period"):
        raise place.wrong_kind("date or time")
    if dtype.kind not in f"{NUMERIC}O" or dtype.type is str:
        raise place.wrong_kind("text" if dtype.type is str else str(dtype), series)
    missing = series.isna().to_numpy(dtype=bool)
    if dtype.kind == "O":
        return _object_chunks(series.to_numpy(dtype=object), missing, place)
    if not hasattr(dtype, "numpy_dtype"):  # Sparse.
        return [series.to_numpy()]
    import narwhals.stable.v2 as nw

    # A nullable column that has gaps lends its values only to Arrow.
    if missing.any() and (pa := nw.dependencies.get_pyarrow()) is not None:
        return _arrow_chunks(pa.chunked_array([pa.array(series.array)]), place)
    return [with_gaps(series.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), missing)]


def _polars_chunks(series: Any, place: Place) -> Chunks:
    import polars as pl

    dtype = series.dtype
    if dtype == pl.Object:
        return _object_chunks(series.to_numpy(), None, place)
    if dtype.is_nested() and (size := cell_size(series)) is not None:
        series = series.list.to_array(size) if dtype == pl.List else series
        flat = (_polars_chunks(_nulls_as_nan(c.reshape((-1,))), place) for c in _parts(series))
        return [values.reshape(-1, size) for chunks in flat for values in chunks]
    if dtype.is_temporal():
        raise place.wrong_kind("date or time")
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        kinds = {pl.String: "text", pl.Categorical: "category", pl.Enum: "category"}
        kind = (kinds | {pl.List: "list"}).get(dtype.base_type(), str(dtype))
        raise place.wrong_kind(kind, series)
    if dtype.is_decimal() or str(dtype).endswith("Int128"):
        whole = series.cast(pl.Int64, strict=False)
        exact = getattr(dtype, "scale", 0) == 0 and whole.null_count() == series.null_count()
        series = whole if exact else series.cast(pl.Float64)
    if not series.null_count():
        return [chunk.to_numpy() for chunk in _parts(series)]
    if not dtype.is_numeric():  # Arrow packs flags into bits, and NumPy into bytes.
        return _core.lend_chunks(series.cast(pl.Int8), np.dtype(bool))
    return _core.lend_chunks(series, series.clear().to_numpy().dtype)


def _parts(series: Any) -> list[Any]:
    return [chunk for chunk in series.get_chunks() if len(chunk)]


def _nulls_as_nan(values: Any) -> Any:
    """Within an array cell, the kernel's check for NaN finds the row and the element."""
    return values.cast(float).fill_null(math.nan) if values.null_count() else values


def _arrow_elements(chunk: Any) -> Any:
    """The values in the cells of a list column, with gaps for those of an empty cell."""
    import pyarrow as pa

    if not chunk.null_count:
        return chunk.flatten()
    empty, values = chunk.is_null().to_numpy(zero_copy_only=False), chunk.flatten()
    size = getattr(chunk.type, "list_size", None) or len(values) // (~empty).sum()
    absent = np.repeat(empty, size)
    return values.take(pa.array(np.cumsum(~absent) - 1, mask=absent))


def _arrow_chunks(series: Any, place: Place) -> Chunks:
    import pyarrow as pa

    types, leaf = pa.types, series.type
    size = cell_size(series) if types.is_nested(leaf) else None
    while size and types.is_nested(leaf):
        leaf = leaf.value_type
    tests = {
        "number": (types.is_integer, types.is_floating, types.is_decimal),
        "flag": (types.is_boolean, types.is_null),
        "date or time": (types.is_temporal,),
        "category": (types.is_dictionary,),
        "text": (types.is_string, types.is_large_string, types.is_string_view),
        "list": (types.is_list, types.is_large_list),
    }
    kind = next((kind for kind, each in tests.items() if any(t(leaf) for t in each)), str(leaf))
    if kind not in ("number", "flag"):
        raise place.wrong_kind(kind, series)
    chunks: Chunks = []
    for chunk in series.chunks:
        if size and chunk.null_count == len(chunk):
            chunks.append(np.broadcast_to(np.nan, (len(chunk), size)))
            continue
        while chunk.type != leaf:
            chunk = _arrow_elements(chunk)
        if types.is_decimal(leaf) and leaf.scale == 0:
            with suppress(pa.ArrowInvalid):
                chunk = chunk.cast(pa.int64())
        if types.is_decimal(chunk.type) or (chunk.null_count and size):
            chunk = chunk.cast(pa.float64(), safe=False)
        if chunk.null_count and not size:
            dtype = np.dtype(bool) if kind == "flag" else chunk[:0].to_numpy().dtype
            chunk = chunk.cast(pa.int8()) if kind == "flag" else chunk
            chunks += _core.lend_chunks(pa.chunked_array([chunk]), dtype)
            continue
        values = chunk.to_numpy(zero_copy_only=False)
        chunks.append(values if size is None else values.reshape(-1, size))
    return chunks


_READERS = {
    "numpy": _array_chunks,
    "pandas": _pandas_chunks,
    "polars": _polars_chunks,
    "pyarrow": _arrow_chunks,
}


def number_chunks(series: Any, place: Place) -> Chunks:
    series = unwrapped(series)
    return _READERS[library_of(series)](series, place)
