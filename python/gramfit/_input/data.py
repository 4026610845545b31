"""Reads X, y and the weights, whether they are arrays or data frames."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._warnings import listing
from .arrays import NUMERIC, as_matrix, is_sparse, may_be_rounded
from .columns import Place, filled, number_chunks
from .dates import days_of, stamps_of
from .keys import code

Names: TypeAlias = tuple[str, ...] | None
# How a column is read: as a category only, as a number, or as a number that may also be a date.
Use: TypeAlias = Literal["key", "number", "days"]
# From the names of the columns and their number, the positions of those that a basis reads.
Reads: TypeAlias = Callable[[Names, int], dict[int, Use]]


class Table(NamedTuple):
    data: Any  # What the kernel reads: see to_data() in the bindings.
    names: Names
    flat: bool  # It was one-dimensional.
    dated: tuple[tuple[int, str], ...] = ()  # Columns read as days: "M" dates, or "m" durations.

    def dense(self, used: Sequence[int] | None = None) -> NDArray[Any]:
        """A copy of these columns, or of all, with NaN for an empty cell."""
        whole = self.data[1] if isinstance(self.data, tuple) else self.data
        if isinstance(self.data, tuple) and isinstance(whole, list):
            chunks = whole if used is None else [whole[j] for j in used]
            values = np.column_stack([np.concatenate(list(map(filled, c))) for c in chunks])
        else:
            if isinstance(whole, list):
                whole = _core.Basis({"kind": "linear"}).evaluate(whole)
            whole = whole[:, None] if whole.ndim == 1 else whole
            values = whole if used is None else whole[:, used]
        return values[:, 0] if self.flat and used is None else values


def frame_of(value: Any, role: str, known: Sequence[str] = ()) -> Any:
    """The value as a `Frame`, or None. Arrays and lists of numbers never import narwhals."""
    if isinstance(value, np.ndarray):
        plain = value.dtype.names is None
    elif isinstance(value, list | tuple):
        plain = not (value and isinstance(value[0], Mapping))
    else:
        plain = value is None or is_sparse(value)
    if plain:
        return None
    from .frames import as_frame

    return as_frame(value, role, known)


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
    if (frame := frame_of(value, role)) is not None:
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


def read_targets(
    value: Any, wanted: Sequence[str] | None = None, gaps: bool = False, classes: bool = False
) -> Table:
    """With ``classes``, what is not a number is a key. Only a ranked dtype orders those."""
    try:
        return read(value, "y", wanted, gaps=gaps)
    except TypeError:
        if not classes:
            raise
    table = read(value, "y", wanted, reads=lambda _, n: dict.fromkeys(range(n), "key"), gaps=gaps)
    names, columns, coded = table.data
    ranked = {j: each._replace(ordered=each.ranked) for j, each in coded.items()}
    return table._replace(data=(names, columns, ranked))


def _read_sparse(matrix: Any) -> Table:
    """Compressed rows are read where they lie. Other formats are turned into them."""
    if matrix.ndim > 2:
        raise ValueError(f"X has shape {matrix.shape}; give a 1-D or 2-D array")
    rows = (matrix.reshape((-1, 1)) if matrix.ndim == 1 else matrix).tocsr()
    if rows.dtype == bool and not rows.has_canonical_format:  # True twice is true, and not 2.
        rows = rows.copy()
        rows.sum_duplicates()
    indices = (np.require(part, requirements=["C", "A"]) for part in (rows.indptr, rows.indices))
    return Table([*rows.shape, *indices, as_matrix(rows.data, "X")], None, matrix.ndim == 1)


def _read_columns(
    uses: dict[int, Use],
    shape: tuple[int, int],
    series: Callable[[int], tuple[Any, Place]],
    numbers: Callable[[int], list[Any]],
) -> tuple[list[Any], dict[int, Any], tuple[tuple[int, str], ...]]:
    """Return the columns, their dictionaries, and which were dates. An unused one is zeros."""
    unread = [np.broadcast_to(0.0, shape[0])] if len(uses) < shape[1] or not shape[0] else []
    columns, dictionaries, dated = [unread] * shape[1], {}, []
    for j in sorted(uses) if shape[0] else ():  # With no rows, a reader could not tell the dtypes.
        if uses[j] == "key":
            columns[j], dictionary = code(*series(j))
            if dictionary is not None:
                dictionaries[j] = dictionary
            continue
        try:
            columns[j] = numbers(j)
        except TypeError:
            if uses[j] != "days" or (stamps := stamps_of(series(j)[0])) is None:
                raise
            columns[j] = [days_of(stamps)]
            dated.append((j, stamps.dtype.kind))
    return columns, dictionaries, tuple(dated)


def _uses(reads: Reads | None, names: Names, count: int) -> dict[int, Use]:
    uses: dict[int, Use] = dict.fromkeys(range(count), "number")
    return uses if reads is None else {j: u for j, u in reads(names, count).items() if j < count}


def _read_frame(
    frame: Any, role: str, wanted: Sequence[str] | None, only: bool, reads: Reads | None
) -> Table:
    names = frame.names if wanted is None else tuple(wanted)
    if wanted is None and role != "X":
        names = tuple(name for name in names if name not in frame.taken)
    if not names:
        return Table(np.empty((frame.rows, 0)), None, False)
    shown = names if frame.named else None
    uses = _uses(reads, shown, len(names))
    if missing := [names[j] for j in sorted(uses) if not frame.has(names[j])]:
        raise ValueError(
            f"{role} lacks the column {missing[0]!r}; pass the columns "
            f"{listing([names[j] for j in sorted(uses)])}, in any order"
        )
    if only and (new := set(frame.names) - set(names) - frame.taken):
        raise ValueError(f"{role} has the new column {min(new)!r}; drop it")
    columns, dictionaries, dated = _read_columns(
        uses,
        (frame.rows, len(names)),
        lambda j: (frame.series(names[j], role), Place(role, names[j])),
        lambda j: frame.chunks(names[j], role),
    )
    return Table((shown or (), columns, dictionaries), shown, frame.flat, dated)


def _column(cells: Any, role: str, gaps: bool) -> list[Any]:
    return number_chunks(cells, Place(role, None)) if gaps else [as_matrix(cells, role)]


def _read_by_columns(
    value: Any, role: str, wanted: Sequence[str] | None, reads: Reads | None, gaps: bool
) -> Table | None:
    """For an array or list with other things than numbers, which its columns may allow."""
    if isinstance(value, list | tuple) and len({np.size(row) for row in value}) == 1:
        value = np.ma.array(value, dtype=object)
    if not isinstance(value, np.ndarray) or value.ndim not in (1, 2) or value.size == 0:
        return None
    cells = np.ma.array(np.asarray(value), mask=np.ma.getmask(value)).reshape(len(value), -1)
    columns, dictionaries, dated = _read_columns(
        _uses(reads, None if wanted is None else tuple(wanted), cells.shape[1]),
        cells.shape,
        lambda j: (cells[:, j], Place(role, None)),
        lambda j: _column(cells[:, j], role, gaps),
    )
    return Table(((), columns, dictionaries), None, value.ndim == 1, dated)


def less_offset(targets: Table, offset: Table) -> Table:
    values = targets.dense().astype(np.float64)
    shift = offset.dense().reshape((-1,) + (1,) * (values.ndim - 1))
    if len(values) != len(shift):
        raise ValueError(f"X has {len(shift)} rows and y has {len(values)}; give one for each")
    return targets._replace(data=(targets.names or (), values - shift, {}))


def rows_of(value: Any) -> int | None:
    """None for something that will be refused when it is read."""
    if isinstance(value, Mapping):
        value = frame_of(value, "X")
    if hasattr(value, "row_index"):
        return int(value.rows)
    try:
        return int(value.shape[0] if is_sparse(value) else len(value))
    except TypeError:
        return None
