"""Reads the data of one call, in which y and the weights may be names of X's columns."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from .._basis.basis import Basis, check_basis, reads_of, wrap
from .._basis.terms import Categorical, Linear
from .._results.tables import library_of
from .data import Table, read, require_aligned


class Call(NamedTuple):
    X: Table
    y: Any  # These two are still to be read.
    weights: Any
    basis: Basis | None  # None only if the columns are the features as they are.
    library: str


def is_name(value: Any) -> bool:
    """One name, or a list of them."""
    listed = value if isinstance(value, list | tuple) else [value]
    return len(listed) > 0 and all(isinstance(item, str) for item in listed)


def _frame_of(X: Any) -> Any:
    if isinstance(X, np.ndarray | list | tuple):
        return None
    from .frames import as_frame

    return as_frame(X, "X")


def _taken(frame: Any, value: Any, role: str) -> Any:
    if not is_name(value):
        return value
    if frame is None or not frame.named:
        raise TypeError(
            f"{role} is {value!r:.60}, but X has no column names; pass a data frame, or give "
            f"{role} as real numbers"
        )
    names = frame.take([value] if isinstance(value, str) else list(value), role)
    return read(frame, role, names)._replace(flat=names == [value])


def separate(X: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
    """Return the three, with any names replaced by their columns."""
    require_aligned(X, y=y, weights=weights)
    frame = _frame_of(X)
    return frame or X, _taken(frame, y, "y"), _taken(frame, weights, "weights")


def column_of(X: Any, value: Any, role: str) -> Any:
    """The column of X that the value names, which is then no feature; or else the value itself."""
    if not isinstance(value, str):
        require_aligned(X, **{role: value})
        return value
    frame = _frame_of(X)
    if frame is None or not frame.named:
        raise TypeError(
            f"{role} is {value!r:.60}, but X has no column names; pass a data frame, or give "
            f"{role} a value for each row"
        )
    return frame.native(frame.names.index(frame.take([value], role)[0]))


def read_keys(X: Any, keys: Any, gaps: bool, role: str = "by") -> Any:
    """One label for each row, as the kernel reads it."""
    column = column_of(X, keys, role)
    return read(
        column, role, reads=lambda _, count: dict.fromkeys(range(count), True), gaps=gaps
    ).data


def _default_basis(frame: Any) -> Basis | None:
    """The columns in their order, as they are or as categories. None if there is no category."""
    free = [name for name in frame.names if name not in frame.taken]
    if frame.categories.isdisjoint(free):
        return None
    if not frame.named:
        return Categorical()
    parts: list[Basis] = []
    for category, run in itertools.groupby(free, frame.categories.__contains__):
        names = list(run)
        parts += [Categorical().on(n) for n in names] if category else [Linear().on(names)]
    return sum(parts[1:], parts[0])


def read_call(X: Any, y: Any, weights: Any, basis: Basis | None, missing: str = "raise") -> Call:
    X, y, weights = separate(X, y, weights)
    basis, wanted = check_basis(basis), None
    if basis is None and hasattr(X, "taken"):
        basis = _default_basis(X)
    if taken := getattr(X, "taken", None):
        free = [name for name in X.names if name not in taken]
        if not free and basis is None:
            raise ValueError(f"X has only the columns {sorted(taken)}; give it a feature too")
        basis = wrap((basis or Linear())._core.pinned(free))
        # The fit then knows X without those columns, so it can predict from an array of the others.
        if free and not basis._core.counts_columns():
            used = set(basis._reads(X.names, len(X.names)))
            wanted = [name for j, name in enumerate(X.names) if j in used or name not in taken]
    return Call(
        read(X, "X", wanted, reads=reads_of(basis), gaps=missing == "drop"),
        y,
        weights,
        basis,
        library_of(X),
    )
