"""Cuts Dask collections into blocks whose rows can be paired by position.

A shuffle (behind merge, sort_values, set_index, drop_duplicates and groupby) puts a partition's
rows in the order in which they happen to arrive. Two inputs therefore agree only if they come out
of one and the same run of it. Dask's optimiser would give each its own, with only its columns.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import dask.array as da
import dask.base
import numpy as np
from dask.delayed import delayed

from .arrays import is_sparse
from .data import rows_of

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


def empty_frame(data: Any) -> Any:
    """None for an array."""
    if isinstance(data, da.Array):
        return None
    from dask.dataframe.utils import make_meta  # type: ignore[attr-defined]

    return make_meta(data)


def paired_blocks(inputs: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Computes the blocks of rows in turn, on the current scheduler."""
    whole, each = inputs["X"], {}
    for role, data in inputs.items():
        cut = data
        if isinstance(whole, da.Array) and not math.isnan(whole.shape[0] + np.shape(data)[0]):
            if len(data) != len(whole):
                raise ValueError(
                    f"X has {len(whole)} rows and {role} has {len(data)}; make them agree"
                )
            cut = da.asarray(data).rechunk({0: whole.chunks[0]})
        each[role] = blocks_of(cut)
        if each[role].shuffles:
            raise ValueError(
                f"{role} comes out of a Dask merge, sort or shuffle, which each pass would repeat "
                "for each partition; persist it first"
            )
        if len(each[role].parts) != len(each["X"].parts):
            raise ValueError(
                f"X has {len(each['X'].parts)} partitions and {role} has {len(each[role].parts)}; "
                f"make {role} a column of X, and give its name"
            )
    for parts in zip(*(blocks.parts for blocks in each.values()), strict=True):
        yield dict(zip(inputs, dask.base.compute(*parts), strict=True))
