"""Moments of Dask arrays and data frames. Needs the extra ``dask``."""

import bisect
import itertools
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._basis.basis import Basis
from ._extras import needs_extra
from ._input.arrays import is_sparse
from ._input.data import rows_of
from ._input.named import is_name
from ._input.options import Missing, Precision
from ._streaming.moments import Moments

with needs_extra("dask"):
    import dask.base
    from dask.delayed import delayed

    from ._input.partitions import blocks_of, require_one_order

__all__ = ["moments"]

_FAN_IN = 8
_ROLES = ("X", "y", "weights")


class _MisalignedError(ValueError):
    pass


@dataclass
class _Start:
    """What each task begins with."""

    empty: Moments
    roles: list[str]  # Of its blocks.
    keywords: dict[str, Any]  # The other arguments of update.
    labelled: bool  # Every pandas index is known to label its rows, and not only to count them.


class _Piece(NamedTuple):
    block: Any
    cut: tuple[int, int, int] | None = None  # The first row, the end, and the block's length.


def moments(
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    basis: Basis | None = None,
    precision: Precision = "auto",
    missing: Missing = "raise",
    **compute: Any,
) -> Moments:
    """Reduce Dask collections to `Moments`, as a tree on Dask's current scheduler.

    Each task runs on one thread and returns about M² numbers, for M features.

    Parameters
    ----------
    X, y, weights : Dask arrays, data frames or series
        The inputs of shape (N, D), the targets of shape (N,) or (N, K), and the row weights of
        shape (N,). Rows are matched by position, in any chunking. If chunks of unknown size do not
        line up, an extra pass counts their rows. Data in memory may stand in for any of the three,
        and names of X's columns for the last two.
    basis : Basis, optional
        Turns the columns into features.
    precision : {"auto", "double", "extended"}
        The arithmetic of the sums, as for `Moments`.
    missing : {"raise", "drop"}
        Whether to refuse or leave out a row with a NaN or an empty cell.
    **compute
        Passed to `dask.compute`, for example ``scheduler``.

    Returns
    -------
    Moments

    Raises
    ------
    ValueError
        If the rows cannot be paired. After a merge, sort or shuffle, all three must be columns of
        the one resulting frame.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.arange(100.0, chunks=10)
    >>> gf.dask.moments(x, 3 * x).ridge(0.0).coef
    array([3.])
    """
    empty = Moments(basis, precision)
    empty.update([], [], missing=missing)  # A bad value is refused before any task runs.
    given = {role: v for role, v in zip(_ROLES, (X, y, weights), strict=True) if v is not None}
    named = {role: v for role, v in given.items() if is_name(v)}
    inputs = {role: v for role, v in given.items() if role not in named}
    labelled = all(getattr(data, "known_divisions", True) for data in inputs.values())
    start = _Start(empty, list(inputs), {"missing": missing, **named}, labelled)
    each = [blocks_of(data) for data in inputs.values()]
    require_one_order(inputs, each, compute)
    blocks, sizes = [b.parts for b in each], [b.lengths for b in each]
    if None in sizes and len(set(map(len, blocks))) == 1:
        with suppress(_MisalignedError):
            pieces = [[_Piece(block) for block in row] for row in zip(*blocks, strict=True)]
            return _reduce(start, pieces, compute)
    counts = [
        s or [delayed(rows_of)(block) for block in b] for b, s in zip(blocks, sizes, strict=True)
    ]
    return _reduce(
        start, _common_pieces(start.roles, blocks, dask.base.compute(*counts, **compute)), compute
    )


def _common_pieces(roles: list[str], blocks: Any, sizes: Any) -> list[list[_Piece]]:
    """Cut at every input's boundaries, so that each piece is a slice of one block of each."""
    starts = [[0, *itertools.accumulate(lengths)] for lengths in sizes]
    for role, bounds in zip(roles, starts, strict=True):
        if bounds[-1] != starts[0][-1]:
            raise ValueError(
                f"X has {starts[0][-1]} rows and {role} has {bounds[-1]}; make them agree"
            )
    pieces: list[list[_Piece]] = []
    for first, last in itertools.pairwise(sorted(set().union(*starts))):
        pieces.append([])
        for each, bounds in zip(blocks, starts, strict=True):
            i = bisect.bisect_right(bounds, first) - 1
            pieces[-1].append(
                _Piece(each[i], (first - bounds[i], last - bounds[i], bounds[i + 1] - bounds[i]))
            )
    return pieces


def _in_row_order(index: Any) -> bool:
    """Whether the labels only count rows: they rise, but may restart at 0, as after read_csv."""
    if index.dtype.kind not in "iu" or index.name is not None:
        return False
    labels = np.asarray(index)
    return bool(np.all((labels[1:] >= labels[:-1]) | (labels[1:] == 0)))


def _accumulate(
    start: _Start, number: int, cuts: list[tuple[int, int, int] | None], *blocks: Any
) -> Moments:
    data = list(blocks)
    for i, cut in enumerate(cuts):
        if cut is None:
            continue
        first, last, length = cut
        if (rows := rows_of(data[i])) != length:
            raise ValueError(
                f"a chunk of {start.roles[i]} has {rows} rows where it had {length}; "
                "persist data that differs each time it is computed"
            )
        whole = data[i].tocsr() if is_sparse(data[i]) else data[i]
        data[i] = getattr(whole, "iloc", whole)[first:last]
    if len(set(map(rows_of, data))) > 1:
        raise _MisalignedError
    # Other indexes say which rows belong together, so update refuses them if they disagree.
    if not start.labelled and all(
        _in_row_order(part.index) for part in data if hasattr(part, "iloc")
    ):
        data = [part.reset_index(drop=True) if hasattr(part, "iloc") else part for part in data]
    result = start.empty.copy()
    try:
        result.update(
            **dict(zip(start.roles, data, strict=True)), **start.keywords, threads=1, progress=False
        )
    except ValueError as error:
        error.add_note(f"Rows are counted from the start of chunk {number}.")
        raise
    return result


def _reduce(start: _Start, pieces: list[list[_Piece]], compute: dict[str, Any]) -> Moments:
    shared, accumulate = delayed(start, traverse=False), delayed(_accumulate)
    parts = [
        accumulate(shared, number, [cut for _, cut in piece], *(block for block, _ in piece))
        for number, piece in enumerate(pieces)
    ]
    while len(parts) > 1:
        parts = [delayed(sum)(parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    result: Moments = dask.base.compute(parts[0], **compute)[0] if parts else start.empty
    return result
