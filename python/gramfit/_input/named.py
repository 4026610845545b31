"""Arguments that may be given as the names of X's columns."""

from typing import Any

import numpy as np

from .data import read, require_aligned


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
