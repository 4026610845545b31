"""Moments of Dask arrays and data frames. Needs the extra ``dask``."""

import bisect
import itertools
import math
from typing import Any, Literal

import numpy as np

from ._bases import Basis
from ._extras import needs_extra
from ._moments import Moments

with needs_extra("dask"):
    import dask.array as da
    import dask.base
    from dask.delayed import delayed

__all__ = ["moments"]

_FAN_IN = 8
_ROLES = ("X", "y", "weights")


class _MisalignedError(ValueError):
    pass


def moments(
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    basis: Basis | None = None,
    precision: Literal["double", "extended"] = "double",
    **compute: Any,
) -> Moments:
    """Reduce Dask collections to `Moments`, as a tree on Dask's current scheduler.

    Each task runs on one thread and returns O(M²) numbers.

    Parameters
    ----------
    X, y, weights : Dask arrays, data frames or series
        Rows are matched by position, in any chunking. If chunks of unknown size do not line up,
        an extra pass counts their rows. Data in memory may stand in for any of the three.
    basis, precision
        As for `Moments`.
    **compute
        Passed to `dask.compute`, for example ``scheduler``.
    """
    empty = Moments(basis, precision)
    blocks, sizes = zip(*(_blocks(v) for v in (X, y, weights) if v is not None), strict=True)
    if None in sizes and len(set(map(len, blocks))) == 1:
        try:
            return _reduce(
                empty, [[(b, None) for b in row] for row in zip(*blocks, strict=True)], compute
            )
        except _MisalignedError:
            pass
    counts = [s or [delayed(len)(block) for block in b] for b, s in zip(blocks, sizes, strict=True)]
    return _reduce(empty, _common_pieces(blocks, dask.base.compute(*counts, **compute)), compute)


def _blocks(data: Any) -> tuple[list[Any], list[int] | None]:
    """Return blocks of whole rows, and their lengths if those are known."""
    if not dask.base.is_dask_collection(data):
        return [delayed(data, traverse=False)], [len(data)]
    if not isinstance(data, da.Array):
        return data.to_delayed(), None
    if data.ndim not in (1, 2):
        raise ValueError(f"a Dask array has shape {data.shape}; give a 1-D or 2-D array")
    # Left unoptimised, what X and y have in common is computed once.
    grid = data.to_delayed(optimize_graph=False).reshape(data.numblocks[0], -1)
    rows = [row[0] if len(row) == 1 else delayed(_side_by_side)(*row) for row in grid]
    return rows, None if math.isnan(data.shape[0]) else list(data.chunks[0])


def _side_by_side(*blocks: Any) -> Any:
    return np.ma.hstack(blocks)


def _common_pieces(blocks: Any, sizes: Any) -> list[list[tuple[Any, slice | None]]]:
    """Cut at every input's boundaries, so that each piece is a slice of one block of each."""
    starts = [[0, *itertools.accumulate(lengths)] for lengths in sizes]
    for role, bounds in zip(_ROLES, starts, strict=False):
        if bounds[-1] != starts[0][-1]:
            raise ValueError(
                f"X has {starts[0][-1]} rows and {role} has {bounds[-1]}; make them agree"
            )
    pieces: list[list[tuple[Any, slice | None]]] = []
    for first, last in itertools.pairwise(sorted(set().union(*starts))):
        pieces.append([])
        for each, bounds in zip(blocks, starts, strict=True):
            i = bisect.bisect_right(bounds, first) - 1
            pieces[-1].append((each[i], slice(first - bounds[i], last - bounds[i])))
    return pieces


def _accumulate(empty: Moments, number: int, cuts: list[slice | None], *blocks: Any) -> Moments:
    data = [
        block if cut is None else getattr(block, "iloc", block)[cut]
        for block, cut in zip(blocks, cuts, strict=True)
    ]
    if len(set(map(len, data))) > 1:
        raise _MisalignedError
    result = empty.copy()
    try:
        result.update(*data, threads=1)
    except ValueError as error:
        error.add_note(f"Rows are counted from the start of chunk {number}.")
        raise
    return result


def _reduce(empty: Moments, pieces: list[Any], compute: dict[str, Any]) -> Moments:
    start, accumulate = delayed(empty, traverse=False), delayed(_accumulate)
    parts = [
        accumulate(start, number, [cut for _, cut in piece], *(block for block, _ in piece))
        for number, piece in enumerate(pieces)
    ]
    while len(parts) > 1:
        parts = [delayed(sum)(parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    result: Moments = dask.base.compute(parts[0], **compute)[0] if parts else empty
    return result
