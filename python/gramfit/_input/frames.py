"""A table as a list of named columns, each converted only when it is asked for."""

import copy
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np

from .._warnings import listing
from .columns import Chunks, Place, cell_size, number_chunks
from .series import (
    as_series,
    index_of,
    lazy_library,
    library_of,
    narwhals_of,
    objects,
    require_aligned,
    take,
)

# What readers call an index without a name, which pandas wrote to Parquet or CSV.
_STORED_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0|")


class Frame:
    """A column whose cells are arrays counts as the columns ``name[0]``, ``name[1]``, and so on."""

    def __init__(
        self, role: str, labels: Sequence[Any], column: Callable[[Any], Any], rows: int, kinds: Any
    ) -> None:
        """``kinds`` has what `_kind_of` makes of each column's dtype."""
        self.rows, self.library, self.named, self.flat = rows, "pandas", True, False
        self.row_index: Any = None
        self.first_row = 0  # What errors call it.
        # For a scan, of which this has only some rows: whether a column is fixed within a key.
        self.fixed: dict[tuple[str, str], bool] | None = None
        self._role, self._kinds, self._asked = role, kinds, set[int]()
        self._labels, self._fetch = [str(label) for label in labels], column
        self._series: dict[int, Any] = {}
        self._converted: dict[int, Chunks] = {}
        # For each name: the native column, and the element of its cells if they are arrays.
        self._places: dict[str, tuple[int, int | None]] = {}
        self.categories: set[str] = set()
        self.derived: dict[str, Callable[[Frame], Any]] = {}
        names = []
        for j, (label, kind) in enumerate(zip(self._labels, kinds, strict=True)):
            if kind == "category":
                self.categories.add(label)
            size = cell_size(self._column(j)) if kind == "nested" else None
            for i in [None] if size is None else range(size):
                names.append(label if i is None else f"{label}[{i}]")
                self._places[names[-1]] = j, i
        self.names = tuple(names)
        if len(self._places) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise ValueError(f"{role} has two columns that read {twice!r}; rename one")
        # The names that are no features unless a basis is placed on them, and those that never are.
        self.taken = set(filter(_STORED_INDEX.fullmatch, names)) if len(names) > 1 else set()
        self.targets: set[str] = set()

    def _column(self, j: int) -> Any:
        if j not in self._series:
            derive = self.derived.get(self._labels[j])
            self._series[j] = derive(self) if derive else self._fetch(j)
        return self._series[j]

    def _append(self, name: str) -> None:
        self.names += (name,) * (name not in self._places)
        self._places[name] = len(self._labels), None
        self._labels.append(name)
        self.taken.add(name)

    def derive(self, name: str, compute: Callable[["Frame"], Any]) -> None:
        """Add a column that is computed when it is read, in place of any that has its name."""
        self.derived[name] = compute
        self.categories.discard(name)
        self._append(name)

    @property
    def levels(self) -> list[str]:
        """The names of the levels of a pandas index."""
        names = () if self.row_index is None else self.row_index.names
        return [name for name in names if isinstance(name, str)]

    def has(self, name: str) -> bool:
        """A level of the index that is asked for becomes the last column, and is no feature."""
        if name not in self._places and name in self.levels:
            self._series[len(self._labels)] = as_series(self.row_index.get_level_values(name))
            self._append(name)
        if name in self._places:
            self._asked.add(self._places[name][0])
        return name in self._places

    def asked_labels(self) -> list[str]:
        """The table's own columns that have been asked for, and at least one."""
        asked = [self._labels[j] for j in sorted(self._asked) if j < len(self._kinds)]
        return asked or self._labels[:1]

    def filled(self, batch: "Frame", first_row: int) -> "Frame":
        """A table of these columns with the rows of a batch, which lacks those that go unread."""
        places = {label: j for j, label in enumerate(batch._labels)}

        def column(j: int) -> Any:
            place = places.get(self._labels[j])
            return self._column(j) if place is None else batch._column(place)

        frame = Frame(self._role, self._labels, column, batch.rows, self._kinds)
        frame.library, frame.row_index, frame.first_row = self.library, batch.row_index, first_row
        frame.taken, frame.fixed = frame.taken | self.taken, self.fixed
        return frame

    def elements_of(self, label: str) -> list[str]:
        """The names that a column counts as. There are none if the table lacks it."""
        elements = (name for name, (j, _) in self._places.items() if self._labels[j] == label)
        return [label] if self.has(label) else list(filter(self.has, elements))

    def take(self, labels: Sequence[str], role: str) -> list[str]:
        """Set these columns aside for ``role``, and return their names."""
        names = []
        for label in labels:
            if not (found := self.elements_of(label)):
                choices = list(dict.fromkeys([*self.names, *self.levels]))
                raise ValueError(
                    f"{role} is {label!r:.60}, which is no column of X; choose from "
                    f"{listing(choices)}"
                )
            names += found
        self.taken.update(names)
        return names

    def at(self, rows: Any) -> "Frame":
        """A copy of these rows."""
        part = copy.copy(self)
        part.rows, part._series, part._converted = len(rows), {}, {}
        part._fetch = lambda j: take(self._column(j), rows)
        part.row_index = None if self.row_index is None else self.row_index[rows]
        part._labels, part._places = self._labels.copy(), self._places.copy()
        part.derived = self.derived.copy()
        return part

    def series(self, name: str, role: str) -> Any:
        """The caller's own column, or a copy of one element of its cells."""
        j, element = self._places[name]
        return self._column(j) if element is None else np.concatenate(self.chunks(name, role))

    def chunks(self, name: str, role: str) -> Chunks:
        j, element = self._places[name]
        if j not in self._converted:
            self._converted[j] = number_chunks(self._column(j), Place(role, self._labels[j]))
        whole = self._converted[j]
        return whole if element is None else [chunk[:, element] for chunk in whole]


def _kind_of(dtype: Any) -> Literal["category", "nested", "plain"]:
    """For a dtype of narwhals, pandas or NumPy. The cells of a nested column may be arrays."""
    if isinstance(dtype, np.dtype):
        return "nested" if dtype.kind == "O" else "plain"
    if hasattr(dtype, "pyarrow_dtype"):
        import pyarrow as pa

        dtype = narwhals_of(pa.chunked_array([], dtype.pyarrow_dtype)).dtype
    if isinstance(dtype, nw.Array | nw.List | nw.Object):
        return "nested"
    coded = isinstance(dtype, nw.Categorical | nw.Enum) or hasattr(dtype, "categories")
    return "category" if coded else "plain"


def _kind_of_series(series: Any) -> str:
    if library_of(series) == "numpy" and series.ndim > 1:
        return "nested"
    native = library_of(series) in ("numpy", "pandas")
    return _kind_of(series.dtype if native else narwhals_of(series).dtype)


# narwhals takes longer to look at a pandas frame than the fit of a thousand rows takes.
def _of_pandas(native: Any, role: str) -> Frame:
    labels = native.columns.tolist()
    kinds = list(map(_kind_of, native.dtypes.tolist()))
    frame = Frame(role, labels, lambda j: native[labels[j]], len(native), kinds)
    frame.row_index = native.index
    return frame


def _of_frame(data: nw.DataFrame[Any], role: str) -> Frame:
    native, schema = data.to_native(), data.schema
    labels, kinds = schema.names(), list(map(_kind_of, schema.dtypes()))
    frame = Frame(role, labels, lambda j: native[labels[j]], len(data), kinds)
    if data.implementation.is_pyarrow():
        stored = (native.schema.pandas_metadata or {}).get("index_columns", ())
        frame.taken |= {name for name in stored if isinstance(name, str) and name in frame.names}
    frame.library = "pyarrow" if data.implementation.is_pyarrow() else "polars"
    return frame


def _of_series(series: Any, role: str) -> Frame:
    name = getattr(series, "name", None)
    label = role if (unnamed := name in (None, "")) else str(name)
    frame = Frame(role, [label], lambda _: series, len(series), [_kind_of_series(series)])
    frame.named, frame.library, frame.flat = (
        not unnamed,
        library_of(series),
        frame.names == (label,),
    )
    return frame


def _of_columns(given: Mapping[Any, Any], role: str, known: Sequence[str] = ()) -> Frame:
    """A single value stands for every row. So does a list, where its elements are ``known``."""

    def is_single(label: Any, value: Any) -> bool:
        if isinstance(value, str | bytes | Mapping) or not hasattr(value, "__len__"):
            return True
        if getattr(value, "ndim", 1) == 0:
            return True
        return f"{label}[0]" in known and np.ndim(next(iter(value), [])) == 0

    whole = {str(k): as_series(v) for k, v in given.items() if not is_single(k, v)}
    if len(lengths := {len(series): name for name, series in whole.items()}) > 1:
        (rows, first), (others, second) = list(lengths.items())[:2]
        raise ValueError(
            f"{role} has {rows} rows in {first!r} and {others} in {second!r}; make them agree"
        )
    indexed = {f"{role}[{name!r}]": s for name, s in whole.items() if index_of(s) is not None}
    require_aligned(None, **indexed)
    rows = next(iter(lengths), 1)
    columns = [
        whole[str(label)] if str(label) in whole else np.repeat(objects([value]), rows)
        for label, value in given.items()
    ]
    frame = Frame(role, list(given), columns.__getitem__, rows, list(map(_kind_of_series, columns)))
    frame.row_index = index_of(next(iter(indexed.values()), None))
    return frame


def as_frame(value: Any, role: str, known: Sequence[str] = ()) -> Frame | None:
    """Return None unless the value has named columns, or is a series.

    ``known`` are the columns that a fit reads. A pandas series with those labels is one row.
    """
    if isinstance(value, Frame):
        return value
    if isinstance(value, Mapping):
        return _of_columns(value, role, known)
    if isinstance(value, np.ndarray):
        return _of_columns({name: value[name] for name in value.dtype.names or ()}, role)
    if isinstance(value, list | tuple):
        if not all(isinstance(row, Mapping) for row in value):
            raise TypeError(f"{role} has both dicts and other rows; give a dict for each")
        labels = dict.fromkeys(label for row in value for label in row)
        return _of_columns({k: objects([row.get(k) for row in value]) for k in labels}, role)
    if nw.dependencies.is_pandas_like_dataframe(value):
        return _of_pandas(value, role)
    if (pa := nw.dependencies.get_pyarrow()) is not None and isinstance(value, pa.RecordBatch):
        value = pa.Table.from_batches([value])
    data = nw.from_native(value, pass_through=True) if hasattr(type(value), "columns") else None
    if isinstance(data, nw.LazyFrame) or lazy_library(value):
        raise TypeError(
            f"{role} is a lazy table, which this call cannot scan; collect it first, or pass it "
            "a batch at a time"
        )
    if data is not None:
        return _of_frame(data, role) if isinstance(data, nw.DataFrame) else None
    if library_of(series := as_series(value)) == "numpy":
        return None
    index = index_of(value)  # A pandas index or array has none of its own.
    if known and index is not None and str(series.name) not in known and known[0] in index:
        return _of_columns(series.to_dict(), role, known)
    frame = _of_series(series, role)
    frame.row_index = index
    return frame
