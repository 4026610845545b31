"""One column of NumPy, pandas, polars or Arrow, whichever of their containers it comes in."""

import sys
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .arrays import NUMERIC, is_real, may_be_rounded

Library = Literal["numpy", "pandas", "polars", "pyarrow"]

_LAZY_TABLES = {
    "polars": "LazyFrame",
    "pyarrow.dataset": "Dataset",
    "duckdb": "DuckDBPyRelation",
    "dask.dataframe": "DataFrame",
}


def is_instance(value: Any, module: str, name: str) -> bool:
    """It imports nothing: there is no such value unless the caller has imported the module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def lazy_library(value: Any) -> str | None:
    """The module of a table whose rows are not in memory."""
    return next((m for m, name in _LAZY_TABLES.items() if is_instance(value, m, name)), None)


def library_of(series: Any) -> Library:
    if isinstance(series, np.ndarray):
        return "numpy"
    if hasattr(series, "iloc"):
        return "pandas"
    return "pyarrow" if hasattr(series, "num_chunks") else "polars"


def objects(cells: Any) -> NDArray[Any]:
    """A flat array of these objects, even if they are tuples."""
    return np.fromiter(cells, object, len(cells))


def as_series(value: Any) -> Any:
    """Return a NumPy array, a pandas or polars series, or Arrow's chunked array."""
    if isinstance(value, np.ndarray) or hasattr(value, "iloc"):
        return value
    if isinstance(value, list | tuple):
        if set(map(type, value)) <= {int, float, bool}:
            numbers = np.array(value)
            if numbers.dtype.kind in NUMERIC and not may_be_rounded(numbers).any():
                return numbers
        return objects(value)
    import narwhals.stable.v2 as nw

    pd, pa = nw.dependencies.get_pandas(), nw.dependencies.get_pyarrow()
    if pd is not None and isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(value, copy=False)
    if pa is not None and isinstance(value, pa.Array):
        return pa.chunked_array([value])
    if isinstance(value, nw.Series):
        return value.to_native()
    return value if nw.dependencies.is_into_series(value) else np.asarray(value)


def unwrapped(series: Any) -> Any:
    """The Arrow data behind a pandas series of an ArrowDtype, and any other series as it is."""
    on_arrow = hasattr(getattr(series, "dtype", None), "pyarrow_dtype")
    return series.array.__arrow_array__() if on_arrow else series


def narwhals_of(series: Any) -> Any:
    import narwhals.stable.v2 as nw

    return nw.from_native(unwrapped(series), series_only=True)


def cells_of(series: Any) -> list[Any]:
    method = {"polars": "to_list", "pyarrow": "to_pylist"}.get(library_of(series), "tolist")
    cells: list[Any] = getattr(series, method)()
    return cells


def is_missing(value: Any) -> bool:
    # Neither NaN, NaT nor pandas' NA is plainly equal to itself.
    return value is None or not isinstance(same := value == value, bool | np.bool_) or not same


def holds_objects(series: Any) -> bool:
    dtype = getattr(series, "dtype", None)
    if isinstance(dtype, np.dtype):
        return dtype.kind == "O"
    return library_of(series) == "polars" and str(dtype) == "Object"


def first_object(series: Any) -> Any:
    """In a column of Python objects, the first that is no gap. For any other column it is None."""
    if not holds_objects(series):
        return None
    series = series.compressed() if isinstance(series, np.ma.MaskedArray) else series
    sized = list, tuple, np.ndarray
    return next((cell for cell in series if isinstance(cell, sized) or not is_missing(cell)), None)


def is_key(series: Any) -> bool:
    """Whether it holds text, flags or other things that are neither numbers nor dates."""
    dtype: Any = getattr(series, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return dtype.kind in "bUST"
    if holds_objects(series):
        kind = type(first := first_object(series))
        dated = hasattr(first, "isoformat") or hasattr(first, "total_seconds")
        return kind in (bool, np.bool_) or not (first is None or dated or is_real(kind))
    if library_of(unwrapped(series)) == "pandas":
        return dtype.kind == "b" or dtype.type is str or hasattr(dtype, "categories")
    dtype = narwhals_of(series).dtype
    return not (dtype.is_numeric() or dtype.is_temporal() or dtype.is_nested())


def widened(series: Any) -> Any:
    """Arrow dictionaries in a type whose chunks Arrow can join, however many values they have."""
    import pyarrow as pa

    kind = series.type
    values = pa.large_string() if kind.value_type == pa.string_view() else kind.value_type
    return series.cast(pa.dictionary(pa.int32(), values, kind.ordered))


def take(series: Any, rows: NDArray[Any]) -> Any:
    """These rows, in the same library and dtype."""
    match library_of(series):
        case "numpy":
            return np.asarray(series)[rows]
        case "pandas":
            return series.iloc[rows].reset_index(drop=True)
        case "polars":
            return series[rows]
    import pyarrow as pa

    if series.type in (pa.string_view(), pa.binary_view()):  # Arrow cannot take from those.
        return pa.chunked_array([[series[row].as_py() for row in rows.tolist()]], series.type)
    if not pa.types.is_dictionary(series.type):
        return series.take(rows)
    taken = widened(series).take(rows)
    with suppress(ValueError, NotImplementedError):  # Joined dictionaries may outgrow their index.
        taken = taken.cast(series.type)
    return taken


def index_of(value: Any) -> Any:
    """The labels of the rows, which only pandas has."""
    return value.index if hasattr(value, "iloc") else getattr(value, "row_index", None)


def require_aligned(X: Any, **others: Any) -> None:
    """Rows are matched by position, so pandas indexes that say otherwise are a mistake."""
    first: tuple[str, Any] | None = None
    for role, value in {"X": X, **others}.items():
        if value is None or (index := index_of(value)) is None:
            continue
        if first is None:
            first = role, index
        elif len(first[1]) == len(index) and not first[1].equals(index):
            raise ValueError(
                f"the pandas indexes of {first[0]} and {role} disagree; align them with "
                f"{role}.loc[{first[0]}.index], or pass {role}.to_numpy() to match by position"
            )
