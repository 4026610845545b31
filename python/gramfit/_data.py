"""Reads X, y and the weights, whether they are arrays or data frames."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ._arrays import NUMERIC, as_matrix

Names: TypeAlias = tuple[str, ...] | None
# What the kernel reads, the column names if there are any, and whether it was one-dimensional.
Table: TypeAlias = tuple[Any, Names, bool]


def read(value: Any, role: str, wanted: Sequence[str] | None = None, only: bool = False) -> Table:
    """Read a frame's ``wanted`` columns in that order; with ``only`` it may have no others."""
    if type(value) is np.ndarray and 0 < value.ndim < 3 and value.dtype.kind in NUMERIC:
        return value, None, value.ndim == 1
    if not isinstance(value, np.ndarray | list | tuple):
        from ._frames import read_frame

        if (table := read_frame(value, role, wanted, only)) is not None:
            return table
    array = as_matrix(value, role)
    return array, None, array.ndim == 1


def require_aligned(X: Any, **others: Any) -> None:
    """Rows are matched by position, so pandas indexes that say otherwise are a mistake."""
    first: tuple[str, Any] | None = None
    for role, value in {"X": X, **others}.items():
        if not hasattr(value, "iloc"):
            continue
        if first is None:
            first = role, value.index
        elif len(first[1]) == len(value.index) and not first[1].equals(value.index):
            raise ValueError(
                f"the pandas indexes of {first[0]} and {role} disagree; align them with "
                f"{role}.loc[{first[0]}.index], or pass {role}.to_numpy() to match by position"
            )
