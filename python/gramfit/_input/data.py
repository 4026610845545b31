"""Reads X, y and the weights, whether they are arrays or data frames."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .arrays import NUMERIC, as_matrix, is_sparse, may_be_rounded
from .columns import filled, with_gaps
from .labels import array_labels, is_missing

Names: TypeAlias = tuple[str, ...] | None
# From the names of the columns and their number, the positions of those that a basis reads, each
# with whether it is read only as a category.
Reads: TypeAlias = Callable[[Names, int], dict[int, bool]]


class Table(NamedTuple):
    data: Any  # What the kernel reads: see to_data() in the bindings.
    names: Names
    flat: bool  # It was one-dimensional.

    def dense(self, used: Sequence[int] | None = None) -> NDArray[Any]:
        """A copy of these columns, or of all, with NaN for an empty cell."""
        if isinstance(self.data, tuple):
            chunks = self.data[1] if used is None else [self.data[1][j] for j in used]
            values = np.column_stack([np.concatenate(list(map(filled, c))) for c in chunks])
        else:
            whole = (
                self.data
                if isinstance(self.data, np.ndarray)
                else _core.Basis({"kind": "linear"}).evaluate(self.data)
            )
            whole = whole[:, None] if whole.ndim == 1 else whole
            values = whole if used is None else whole[:, used]
        return values[:, 0] if self.flat and used is None else values


def is_numeric_array(value: Any) -> bool:
    return type(value) is np.ndarray and 0 < value.ndim < 3 and value.dtype.kind in NUMERIC


def read(
    value: Any,
    role: str,
    wanted: Sequence[str] | None = None,
    only: bool = False,
    reads: Reads | None = None,
    gaps: bool = False,
) -> Table:
    """Read a frame's ``wanted`` columns in that order; with ``only`` it may have no others.

    Columns that ``reads`` leaves out keep their place, but are neither required nor looked at.
    With ``gaps``, a masked entry or None is an empty cell, where otherwise it is refused at once.
    """
    if is_numeric_array(value):
        return Table(value, None, value.ndim == 1)
    if isinstance(value, Table):
        return value
    if role == "X" and is_sparse(value):
        return _read_sparse(value)
    if not isinstance(value, np.ndarray | list | tuple):
        from .frames import as_frame

        if (frame := as_frame(value, role)) is not None:
            return _read_frame(frame, role, wanted if frame.named else None, only, reads)
    try:
        array = as_matrix(value, role)
    except (TypeError, ValueError):
        if (table := _read_by_columns(value, role, wanted, reads, gaps)) is None:
            raise
        return table
    wide = array.dtype in (np.float64, np.longdouble)
    converted = wide and getattr(value, "dtype", object) != array.dtype
    if converted and may_be_rounded(array).any():
        # Large integers may stand beside floats or NaN. Each column alone can keep them exact.
        cells = np.array(value, dtype=object).reshape(len(array), -1)
        columns = [_column(column, role, gaps) for column in cells.T]
        return Table(((), columns, {}), None, array.ndim == 1)
    return Table(array, None, array.ndim == 1)


def _read_sparse(matrix: Any) -> Table:
    """Compressed rows are read where they lie. Other formats are turned into them."""
    if matrix.ndim > 2:
        raise ValueError(f"X has shape {matrix.shape}; give a 1-D or 2-D array")
    rows = (matrix.reshape((-1, 1)) if matrix.ndim == 1 else matrix).tocsr()
    indices = (np.require(part, requirements=["C", "A"]) for part in (rows.indptr, rows.indices))
    return Table([*rows.shape, *indices, as_matrix(rows.data, "X")], None, matrix.ndim == 1)


def _unread(rows: int) -> list[NDArray[Any]]:
    return [np.broadcast_to(0.0, rows)]


def _read_frame(
    frame: Any, role: str, wanted: Sequence[str] | None, only: bool, reads: Reads | None
) -> Table:
    names = frame.names if wanted is None else tuple(wanted)
    shown = names if frame.named else None
    uses = dict.fromkeys(range(len(names)), False) if reads is None else reads(shown, len(names))
    used = sorted(uses)
    positions = {name: j for j, name in enumerate(frame.names)}
    if missing := [names[j] for j in used if names[j] not in positions]:
        raise ValueError(
            f"{role} lacks the column {missing[0]!r}; pass the columns "
            f"{[names[j] for j in used]}, in any order"
        )
    if only and (new := set(positions) - set(names) - frame.taken):
        raise ValueError(f"{role} has the new column {min(new)!r}; drop it")
    columns, dictionaries = [_unread(frame.rows)] * len(names), {}
    for j in used if frame.rows else ():  # With no rows, a reader could not tell the dtypes.
        if not uses[j]:
            columns[j] = frame.chunks(positions[names[j]], role)
            continue
        columns[j], dictionary = frame.labels(positions[names[j]], role)
        if dictionary is not None:
            dictionaries[j] = dictionary
    return Table((shown or (), columns, dictionaries), shown, frame.flat)


def _column(cells: Any, role: str, gaps: bool) -> list[Any]:
    if not gaps:
        return [as_matrix(cells, role)]
    missing, values = np.ma.getmaskarray(cells), np.ma.getdata(cells)
    if values.dtype.kind == "O":
        missing = missing | np.array([is_missing(cell) for cell in values], dtype=bool)
        values = np.where(missing, 0, values)
    return [with_gaps(as_matrix(values, role), missing)]


def _read_by_columns(
    value: Any, role: str, wanted: Sequence[str] | None, reads: Reads | None, gaps: bool
) -> Table | None:
    """For an array or list with other things than numbers, which its columns may allow."""
    if isinstance(value, list | tuple) and len({np.size(row) for row in value}) == 1:
        value = np.ma.array(value, dtype=object)
    if not isinstance(value, np.ndarray) or value.ndim not in (1, 2) or value.size == 0:
        return None
    cells = np.ma.array(np.asarray(value), mask=np.ma.getmask(value)).reshape(len(value), -1)
    rows, count = cells.shape
    names = None if wanted is None else tuple(wanted)
    uses = dict.fromkeys(range(count), False) if reads is None else reads(names, count)
    columns, dictionaries = [_unread(rows)] * count, {}
    for j in sorted(j for j in uses if j < count):
        if uses[j] and cells.dtype.kind not in NUMERIC:
            columns[j], dictionaries[j] = array_labels(cells.data[:, j], np.ma.getmask(cells[:, j]))
        else:
            columns[j] = _column(cells[:, j], role, gaps)
    return Table(((), columns, dictionaries), None, value.ndim == 1)


def is_empty(value: Any) -> bool:
    try:
        return bool((value.shape[0] if is_sparse(value) else len(value)) == 0)
    except TypeError:  # It will be refused when it is read.
        return False


def require_aligned(X: Any, **others: Any) -> None:
    """Rows are matched by position, so pandas indexes that say otherwise are a mistake."""
    first: tuple[str, Any] | None = None
    for role, value in {"X": X, **others}.items():
        if value is None or not hasattr(value, "iloc"):
            continue
        if first is None:
            first = role, value.index
        elif len(first[1]) == len(value.index) and not first[1].equals(value.index):
            raise ValueError(
                f"the pandas indexes of {first[0]} and {role} disagree; align them with "
                f"{role}.loc[{first[0]}.index], or pass {role}.to_numpy() to match by position"
            )
