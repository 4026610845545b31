"""Cuts Dask collections into blocks whose rows can be paired by position, and reduces those.

A shuffle (behind merge, sort_values, set_index, drop_duplicates and groupby) puts a partition's
rows in the order in which they happen to arrive. Two inputs therefore agree only if they come out
of one and the same run of it. Dask's optimiser would give each its own, with only its columns.
"""

import bisect
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask.array as da
import dask.base
import numpy as np
from dask.delayed import delayed

from .arrays import is_sparse
from .data import rows_of

_FAN_IN = 8
# The start of the names of the tasks that put out a data frame's shuffled partitions. Dask has no
# other way to tell that a collection comes out of a shuffle.
_SHUFFLES = ("diskshuffle-", "taskshuffle-", "simpleshuffle-", "p2pshuffle-", "hashjoinp2p-")


class Blocks(NamedTuple):
    parts: list[Any]  # Delayed blocks of whole rows.
    lengths: list[int] | None  # If they are known without computing.
    shuffles: frozenset[str] = frozenset()  # Those that decide the order of the rows.


def blocks_of(data: Any) -> Blocks:
    if not dask.base.is_dask_collection(data):
        return Blocks([delayed(data, traverse=False)], [rows_of(data) or 0])
    return _array_blocks(data) if isinstance(data, da.Array) else _frame_blocks(data)


def _array_blocks(data: Any) -> Blocks:
    if data.ndim not in (1, 2):
        raise ValueError(f"a Dask array has shape {data.shape}; give a 1-D or 2-D array")
    # Left unoptimised, what X and y have in common is computed once.
    grid = data.to_delayed(optimize_graph=False).reshape(data.numblocks[0], -1)
    rows = [row[0] if len(row) == 1 else delayed(_side_by_side)(*row) for row in grid]
    lengths = None if math.isnan(data.shape[0]) else list(data.chunks[0])
    return Blocks(rows, lengths, _shuffles_of(data))


def _shuffles_of(data: Any) -> frozenset[str]:
    names = {key[0] for key in data.__dask_graph__() if isinstance(key, tuple)}
    return frozenset(name for name in names if str(name).startswith(_SHUFFLES))


def _side_by_side(*blocks: Any) -> Any:
    if not is_sparse(blocks[0]):
        return np.ma.hstack(blocks)
    from scipy import sparse

    return sparse.hstack(blocks, format="csr")


def _frame_blocks(data: Any) -> Blocks:
    shuffles = _shuffles_of(data)
    # Without a shuffle, unused columns can go. Fusing would run a user's function once for each
    # input, and that function may draw rows at random.
    ready = data if shuffles else data.optimize(fuse=False)
    return Blocks(ready.to_delayed(optimize_graph=False), None, shuffles)


def _strict_ends(part: Any) -> Any:
    """The first and last rows of the columns, and index levels, that strictly rise or fall."""
    frame = part.to_frame() if part.ndim == 1 else part
    levels = (frame.index.get_level_values(j) for j in range(frame.index.nlevels))
    ends = {}
    for j, column in enumerate([*levels, *(frame.iloc[:, j] for j in range(frame.shape[1]))]):
        if (column.is_monotonic_increasing or column.is_monotonic_decreasing) and column.is_unique:
            ends[j] = column.take([0, -1][: len(column)]).tolist()
    return ends


def _sorted_without_ties(data: Any, blocks: Blocks, compute: dict[str, Any]) -> bool:
    """Whether some column or the index strictly rises or falls, which leaves only one order."""
    if isinstance(data, da.Array):
        return False
    parts = dask.base.compute(*map(delayed(_strict_ends), blocks.parts), **compute)
    for j in set.intersection(*map(set, parts)):
        steps = list(itertools.pairwise(end for part in parts for end in part[j]))
        if all(a < b for a, b in steps) or all(a > b for a, b in steps):
            return True
    return False


def require_one_order(
    inputs: dict[str, Any], blocks: list[Blocks], compute: dict[str, Any]
) -> None:
    if len({each.shuffles for each in blocks}) == 1:
        return
    for (role, data), each in zip(inputs.items(), blocks, strict=True):
        if each.shuffles and not _sorted_without_ties(data, each, compute):
            other = next(
                r for r, b in zip(inputs, blocks, strict=True) if b.shuffles != each.shuffles
            )
            raise ValueError(
                f"{role} comes out of a Dask merge, sort or shuffle that {other} does not share, "
                "so it is unknown which of their rows belong together; select both as columns of "
                "the one shuffled frame, or persist that frame first"
            )


def without_rows(data: Any) -> Any:
    if isinstance(data, da.Array):
        return np.empty((0, *data.shape[1:]), data.dtype)
    if not dask.base.is_dask_collection(data):
        return getattr(data, "iloc", data)[:0]
    from dask.dataframe.utils import make_meta  # type: ignore[attr-defined]

    return make_meta(data)


class Part(NamedTuple):
    batch: dict[str, Any]  # The same rows of each input.
    number: int  # Of so many parts.
    parts: int
    first_row: int  # 0 if it is not known.


class _Piece(NamedTuple):
    block: Any
    cut: tuple[int, int, int] | None = None  # The first row, the end, and the block's length.


class _MisalignedError(ValueError):
    pass


class _UnnumberedError(ValueError):
    """A job has refused its rows, and would name them by their place in the part."""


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


@dataclass
class _Task:
    """Calls the job on one part."""

    job: Callable[[Part], Any]
    roles: list[str]
    labelled: bool  # Every pandas index is known to label its rows, and not only to count them.
    wants_numbers: bool

    def run(self, place: tuple[int, int, int], cuts: list[Any], *blocks: Any) -> Any:
        data = list(blocks)
        for i, cut in enumerate(cuts):
            if cut is None:
                continue
            first, last, length = cut
            if (rows := rows_of(data[i])) != length:
                raise ValueError(
                    f"a chunk of {self.roles[i]} has {rows} rows where it had {length}; "
                    "persist data that differs each time it is computed"
                )
            whole = data[i].tocsr() if is_sparse(data[i]) else data[i]
            data[i] = getattr(whole, "iloc", whole)[first:last]
        if len(set(map(rows_of, data))) > 1:
            raise _MisalignedError
        # Other indexes say which rows belong together, so they are refused if they disagree.
        if not self.labelled and all(_in_row_order(d.index) for d in data if hasattr(d, "iloc")):
            data = [d.reset_index(drop=True) if hasattr(d, "iloc") else d for d in data]
        try:
            return self.job(Part(dict(zip(self.roles, data, strict=True)), *place))
        except ValueError:
            if self.wants_numbers and place[0] > 0:
                raise _UnnumberedError from None
            raise


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _apply_to_list(function: Callable[..., Any], *results: Any) -> Any:
    return function(list(results))


class Partitions:
    """Rows are paired by position, in any chunking."""

    def __init__(self, inputs: dict[str, Any], compute: dict[str, Any], numbered: bool) -> None:
        """If ``numbered``, a job that raises ValueError is run again with its ``first_row``."""
        self._roles, self._compute, self._numbered = list(inputs), compute, numbered
        self._labelled = all(getattr(data, "known_divisions", True) for data in inputs.values())
        self._each = [blocks_of(data) for data in inputs.values()]
        require_one_order(inputs, self._each, compute)
        blocks = [each.parts for each in self._each]
        # Counting the rows would take a pass, and blocks of unknown length mostly line up.
        self._counted = False
        if any(each.lengths is None for each in self._each) and len(set(map(len, blocks))) == 1:
            self._pieces = [list(map(_Piece, row)) for row in zip(*blocks, strict=True)]
        else:
            self._count()

    def _count(self) -> None:
        counts = [each.lengths or list(map(delayed(rows_of), each.parts)) for each in self._each]
        blocks = [each.parts for each in self._each]
        sizes = dask.base.compute(*counts, **self._compute)
        self._pieces = _common_pieces(self._roles, blocks, sizes) or [
            [_Piece(b[0]) for b in blocks]
        ]
        self._counted = True

    def reduce(
        self,
        job: Callable[[Part], Any],
        merge: Callable[[list[Any]], Any],
        conclude: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Runs the job on each part, and merges the results in a tree of a fixed shape."""
        task = _Task(job, self._roles, self._labelled, self._numbered and not self._counted)
        # Each function is sent once, and not with each task.
        run, merging = (delayed([f], traverse=False)[0] for f in (task.run, merge))
        results, first_row = [], 0
        for number, piece in enumerate(self._pieces):
            blocks, cuts = zip(*piece, strict=True)
            place = (number, len(self._pieces), first_row)
            results.append(delayed(_apply)(run, place, list(cuts), *blocks))
            first_row += cuts[0][1] - cuts[0][0] if cuts[0] else 0
        while len(results) > 1:
            groups = (results[i : i + _FAN_IN] for i in range(0, len(results), _FAN_IN))
            results = [delayed(_apply_to_list)(merging, *group) for group in groups]
        last = delayed(conclude, pure=False)(results[0]) if conclude else results[0]
        try:
            return dask.base.compute(last, **self._compute)[0]
        except (_MisalignedError, _UnnumberedError):
            if self._counted:
                raise
        self._count()
        return self.reduce(job, merge, conclude)
