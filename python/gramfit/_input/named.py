"""Arguments that may be given as the names of X's columns."""

import numbers
from typing import Any

import numpy as np

from .data import frame_of, read, read_targets, rows_of
from .keys import Key
from .series import as_series, cells_of, is_key, require_aligned


def is_name(value: Any) -> bool:
    """One name, or a list of them."""
    listed = value if isinstance(value, list | tuple) else [value]
    return len(listed) > 0 and all(isinstance(item, str) for item in listed)


def is_combination(key: Any) -> bool:
    """Whether it is a few names of columns, and not a text for each row."""
    return isinstance(key, tuple) and is_name(key) and len(set(key)) == len(key)


def as_table(X: Any) -> Any:
    """X as a `Frame`, which remembers the columns that are set aside, if it is any kind of one."""
    return frame_of(X, "X") or X


def has_column(X: Any, name: Any) -> bool:
    """Whether the table has this column, or each of a tuple of them."""
    names = name if isinstance(name, tuple) else [name]
    return getattr(X, "named", False) and all(isinstance(n, str) and X.has(n) for n in names)


def is_formula(X: Any, y: Any) -> bool:
    return isinstance(y, str) and "~" in y and not has_column(X, y)


def _set_aside(X: Any, value: Any, role: str) -> list[str]:
    if not getattr(X, "named", False):
        raise TypeError(
            f"{role} is {value!r:.60}, but X has no column names; pass a data frame, or give "
            f"{role} as real numbers or keys, one for each row"
        )
    names: list[str] = X.take([value] if isinstance(value, str) else value, role)
    return names


def _taken(X: Any, value: Any, role: str, classes: bool = False) -> Any:
    if not is_name(value):
        return value
    names = _set_aside(X, value, role)
    table = read_targets(X, names, classes=True) if classes else read(X, role, names)
    return table._replace(flat=names == [value])


def _repeated_targets(X: Any, y: Any) -> list[str]:
    """The columns of X that y holds too, by the same name and with the same values."""

    def is_same(name: str) -> bool:
        if any(is_key(both) for both in (X.series(name, "y"), y.series(name, "y"))):
            return cells_of(X.series(name, "y")) == cells_of(y.series(name, "y"))
        own, theirs = (read(frame, "y", [name]).dense([0]) for frame in (y, X))
        return np.array_equal(own, theirs, equal_nan=True)

    shared = [name for name in y.names if name in X.names] if y.named and y.rows == X.rows else []
    return list(filter(is_same, shared))


def offset_of(X: Any, offset: Any, gaps: bool) -> Any:
    """As the kernel reads it. It may be a name, or one number for every row."""
    if isinstance(offset, numbers.Real):
        return np.broadcast_to(float(offset), rows_of(X) or 0)
    require_aligned(X, offset=offset)
    return read(_taken(X, offset, "offset"), "offset", gaps=gaps).data


def separate(X: Any, y: Any, weights: Any, classes: bool = False) -> tuple[Any, Any, Any]:
    """Return the three, with any names replaced by their columns. y may hold ``classes``."""
    X = as_table(X)
    require_aligned(X, y=y, weights=weights)
    if is_name(y) and not (classes and not isinstance(y, str) and 1 < len(y) == rows_of(X)):
        y = _taken(X, y, "y", classes)
        X.targets.update(y.names)
    elif getattr(X, "named", False) and (targets := frame_of(y, "y")) is not None:
        y = targets
        X.targets.update(X.take(_repeated_targets(X, y), "y"))
    return X, y, _taken(X, weights, "weights")


def lists_columns(X: Any, given: Any) -> bool:
    """Whether a list has a key's columns, and not a value for each row."""
    if not isinstance(given, list | tuple) or not given:
        return False
    if isinstance(given[0], str) and len(given) == rows_of(X):
        return has_column(X, tuple(given))
    if isinstance(given[0], str):
        return hasattr(X, "named") and any(has_column(X, name) for name in given[:2])
    if isinstance(given[0], list | tuple):
        return len(given) != rows_of(X)
    return not isinstance(given[0], bytes) and hasattr(given[0], "__len__")


def _columns_of(X: Any, given: Any, role: str) -> list[tuple[str | None, Any]]:
    if isinstance(given, str):
        found: list[tuple[str | None, Any]] = [
            (name, X.series(name, role)) for name in _set_aside(X, given, role)
        ]
    elif lists_columns(X, given):
        return [column for part in given for column in _columns_of(X, part, role)]
    elif hasattr(given, "nlevels") and given.nlevels > 1:
        found = [(n, as_series(given.get_level_values(j))) for j, n in enumerate(given.names)]
    elif (frame := frame_of(given, role)) is not None:
        require_aligned(X, **{role: frame})
        found = [(n if frame.named else None, frame.series(n, role)) for n in frame.names]
    elif (values := as_series(given)).ndim in (1, 2):
        found = [(None, column) for column in (values.T if values.ndim == 2 else [values])]
    else:
        raise ValueError(f"{role} has shape {values.shape}; give a key for each row, or a name")
    return found


def key_of(X: Any, given: Any, role: str) -> Key:
    """A column of X that is named here is then no feature. X is as `as_table` returns it."""
    if not (columns := _columns_of(X, given, role)):
        raise ValueError(f"{role} has no column; give a key for each row, or a name")
    names, series = zip(*columns, strict=True)
    return Key(role, tuple(None if name is None else str(name) for name in names), series)
