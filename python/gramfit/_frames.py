"""Finds the memory behind the columns of pandas, polars and pyarrow data."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ._arrays import NUMERIC
from ._data import Table


def read_frame(value: Any, role: str, wanted: Sequence[str] | None, only: bool) -> Table | None:
    """Return None if the value is neither a frame nor a series."""
    frame: Any = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{role} is a lazy frame; collect it first, or stream it through Moments")
    if isinstance(frame, nw.Series):
        named = frame.name not in (None, "")
        columns: dict[str, Any] = {str(frame.name) if named else role: frame}
    elif isinstance(frame, nw.DataFrame):
        named = True
        columns = {str(column.name): column for column in frame.iter_columns()}
        if len(columns) != len(frame.columns):
            raise ValueError(f"{role} has columns whose names read the same; rename them")
    else:
        return None
    if named and wanted is not None:
        columns = _select(columns, role, wanted, only)
    for name, column in columns.items():
        _require_numeric(column, name, role)
    chunks = [_chunks(column, name, role) for name, column in columns.items()]
    names = tuple(columns)
    return (names, chunks), names if named else None, isinstance(frame, nw.Series)


def _select(
    columns: dict[str, Any], role: str, wanted: Sequence[str], only: bool
) -> dict[str, Any]:
    if missing := [name for name in wanted if name not in columns]:
        raise ValueError(
            f"{role} lacks the column {missing[0]!r}; pass the columns {list(wanted)}, in any order"
        )
    if only and len(columns) > len(wanted):
        extra = next(name for name in columns if name not in wanted)
        raise ValueError(f"{role} has the new column {extra!r}; drop it")
    return {name: columns[name] for name in wanted}


def _is_numpy(column: Any) -> bool:
    dtype = getattr(column.to_native(), "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in NUMERIC


def _require_numeric(column: Any, name: str, role: str) -> None:
    if _is_numpy(column) or column.dtype.is_numeric() or column.dtype == nw.Boolean:
        return
    if column.dtype.is_temporal():
        kind, cure = "date or time", "convert it to a number, such as days since a date"
    elif column.dtype in (nw.Categorical, nw.Enum):
        kind, cure = "category", "encode it as dummy columns"
    elif column.dtype == nw.String:
        kind, cure = "text", "encode it as dummy columns"
    else:
        kind, cure = str(column.dtype), "convert it to real numbers"
    raise TypeError(f"{role} has the {kind} column {name!r}; {cure}, or drop it")


def _chunks(column: Any, name: str, role: str) -> list[NDArray[Any]]:
    """A column read from a file lies in chunks, and converting it whole would copy it."""
    if _is_numpy(column):  # The kernel finds its NaNs at no cost.
        return [column.to_numpy()]
    if column.null_count():
        raise ValueError(
            f"{role} has an empty cell at row {column.is_null().arg_true()[0]}, column {name!r}; "
            "drop or impute missing values first"
        )
    if column.dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        column = column.cast(nw.Float64)
    native = column.to_native()
    if column.implementation.is_polars():
        return [chunk.to_numpy() for chunk in native.get_chunks()]
    if column.implementation.is_pandas_like():
        if not hasattr(native.dtype, "pyarrow_dtype"):
            return [native.to_numpy(dtype=getattr(native.dtype, "numpy_dtype", np.float64))]
        native = native.array.__arrow_array__()
    return [chunk.to_numpy(zero_copy_only=False) for chunk in native.chunks]
