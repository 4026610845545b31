"""Cuts Dask collections into blocks whose rows can be paired by position.

A shuffle (behind merge, sort_values, set_index, drop_duplicates and groupby) puts a partition's
rows in the order in which they happen to arrive. Two inputs therefore agree only if they come out
of one and the same run of it. Dask's optimiser would give each its own, with only its columns.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import dask.array as da
import dask.base
import numpy as np
from dask.delayed import delayed

# The start of the names of the tasks that put out a data frame's shuffled partitions.
_SHUFFLES = ("diskshuffle-", "taskshuffle-", "simpleshuffle-", "p2pshuffle-", "hashjoinp2p-")


class Blocks(NamedTuple):
    parts: list[Any]  # Delayed blocks of whole rows.
    lengths: list[int] | None  # If they are known without computing.
    shuffles: frozenset[str] = frozenset()  # Those that decide the order of the rows.


def blocks_of(data: Any) -> Blocks:
    if not dask.base.is_dask_collection(data):
        return Blocks([delayed(data, traverse=False)], [len(data)])
    return _array_blocks(data) if isinstance(data, da.Array) else _frame_blocks(data)


def _array_blocks(data: Any) -> Blocks:
    if data.ndim not in (1, 2):
        raise ValueError(f"a Dask array has shape {data.shape}; give a 1-D or 2-D array")
    # Left unoptimised, what X and y have in common is computed once.
    grid = data.to_delayed(optimize_graph=False).reshape(data.numblocks[0], -1)
    rows = [row[0] if len(row) == 1 else delayed(_side_by_side)(*row) for row in grid]
    names = (key[0] for key in data.__dask_graph__() if isinstance(key, tuple))
    shuffles = frozenset(name for name in names if str(name).startswith(_SHUFFLES))
    return Blocks(rows, None if math.isnan(data.shape[0]) else list(data.chunks[0]), shuffles)


def _side_by_side(*blocks: Any) -> Any:
    return np.ma.hstack(blocks)


def _row_sources(expr: Any) -> Iterator[Any]:
    """The expressions that rows pass through, which leaves out those behind a scalar."""
    waiting, seen = [expr], set()
    while waiting:
        node = waiting.pop()
        if node._name not in seen and not np.isscalar(node._meta):
            seen.add(node._name)
            waiting += node.dependencies()
            yield node


def _frame_blocks(data: Any) -> Blocks:
    names = (node._name for node in _row_sources(data.expr.lower_completely()))
    shuffles = frozenset(name for name in names if name.startswith(_SHUFFLES))
    # Without a shuffle, unused columns can go. Fusing would run a user's function once for each
    # input, and that function may draw rows at random.
    ready = data if shuffles else data.optimize(fuse=False)
    return Blocks(ready.to_delayed(optimize_graph=False), None, shuffles)


def _sorted_without_ties(data: Any, compute: dict[str, Any]) -> bool:
    """Whether the last reordering is a sort by unique keys, which leaves only one order."""
    if not hasattr(data, "npartitions") or isinstance(data, da.Array):
        return False
    from dask._collections import new_collection
    from dask.dataframe.dask_expr._expr import Blockwise

    for node in _row_sources(data.expr):
        if (kind := type(node).__name__) in ("SortValues", "SetIndex"):
            rows = new_collection(node)
            keys = rows[node.by] if kind == "SortValues" else rows.index
            # A sort brings equal keys into one partition.
            ties = [delayed(_has_ties)(part) for part in keys.to_delayed()]
            return not any(dask.base.compute(*ties, **compute))
        if not isinstance(node, Blockwise) and kind != "Repartition":
            return False
    return False


def _has_ties(keys: Any) -> bool:
    return bool(keys.duplicated().any())


def require_one_order(
    inputs: dict[str, Any], blocks: list[Blocks], compute: dict[str, Any]
) -> None:
    if len({each.shuffles for each in blocks}) == 1:
        return
    for (role, data), each in zip(inputs.items(), blocks, strict=True):
        if each.shuffles and not _sorted_without_ties(data, compute):
            other = next(
                r for r, b in zip(inputs, blocks, strict=True) if b.shuffles != each.shuffles
            )
            raise ValueError(
                f"{role} comes out of a Dask merge, sort or shuffle that {other} does not share, "
                "so it is unknown which of their rows belong together; select both as columns of "
                "the one shuffled frame, or persist that frame first"
            )
