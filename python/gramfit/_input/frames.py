"""A data frame or series as a list of named columns, each converted only when it is asked for."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw

from .._warnings import listing
from .columns import Chunks, Place, arrow_chunks, cell_size, pandas_chunks, polars_chunks
from .labels import Labels, arrow_labels, is_category, pandas_labels, polars_labels


class Frame:
    """A column whose cells are arrays counts as the columns ``name[0]``, ``name[1]``, and so on."""

    def __init__(self, data: nw.DataFrame[Any] | nw.Series[Any], role: str) -> None:
        native, library = data.to_native(), data.implementation
        self.rows = len(data)
        self.library = str(library.value)
        self.taken: set[str] = set()  # The names that stand for y or the weights.
        self._convert, self._convert_labels = (
            (polars_chunks, polars_labels)
            if library.is_polars()
            else (arrow_chunks, arrow_labels)
            if library.is_pyarrow()
            else (pandas_chunks, pandas_labels)
        )
        self._column: Callable[[int], Any]
        if isinstance(data, nw.Series):
            self.named = data.name not in (None, "")
            labels = [data.name if self.named else role]
            dtypes = [native.type if library.is_pyarrow() else native.dtype]
            self._column = lambda _: native
        else:
            self.named, labels = True, data.columns
            dtypes = native.schema.types if library.is_pyarrow() else native.dtypes
            self._column = lambda j: native[labels[j]]
        self._labels = [str(label) for label in labels]
        # For each name: the native column, and the element of its cells if they are arrays.
        self._places: list[tuple[int, int | None]] = []
        for j, size in enumerate(map(cell_size, dtypes)):
            self._places += [(j, None)] if size is None else [(j, i) for i in range(size)]
        self.names = tuple(
            self._labels[j] + ("" if i is None else f"[{i}]") for j, i in self._places
        )
        self.categories = {
            label for label, dtype in zip(self._labels, dtypes, strict=True) if is_category(dtype)
        }
        self.flat = isinstance(data, nw.Series) and self._places == [(0, None)]
        self._converted: dict[int, Chunks] = {}
        if len(set(self.names)) < len(self.names):
            twice = Counter(self.names).most_common(1)[0][0]
            raise ValueError(f"{role} has two columns that read {twice!r}; rename one")

    def take(self, labels: list[str], role: str) -> list[str]:
        """Set these columns aside for ``role``, and return their names."""
        names = []
        for label in labels:
            places = zip(self.names, self._places, strict=True)
            found = [name for name, (j, _) in places if label in (name, self._labels[j])]
            if not found:
                raise ValueError(
                    f"{role} is {label!r}, which is no column of X; choose from "
                    f"{listing(self.names)}"
                )
            names += found
        self.taken.update(names)
        return names

    def native(self, position: int) -> Any:
        """The caller's own column."""
        return self._column(self._places[position][0])

    def labels(self, position: int, role: str) -> Labels:
        j, element = self._places[position]
        if element is not None:
            return self.chunks(position, role), None
        return self._convert_labels(self._column(j), Place(role, self._labels[j]))

    def chunks(self, position: int, role: str) -> Chunks:
        j, element = self._places[position]
        if j not in self._converted:
            self._converted[j] = self._convert(self._column(j), Place(role, self._labels[j]))
        whole = self._converted[j]
        return whole if element is None else [chunk[:, element] for chunk in whole]


def as_frame(value: Any, role: str) -> Frame | None:
    """Return None if the value is neither a frame nor a series."""
    if isinstance(value, Frame):
        return value
    if (pa := nw.dependencies.get_pyarrow()) is not None:
        if isinstance(value, pa.RecordBatch):
            value = pa.Table.from_batches([value])
        elif isinstance(value, pa.Array):
            value = pa.chunked_array([value])
    data = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(data, nw.LazyFrame):
        raise TypeError(f"{role} is a lazy frame; collect it first, or stream it through Moments")
    return Frame(data, role) if isinstance(data, nw.DataFrame | nw.Series) else None
