"""Data that is scanned a batch at a time, by the reader of the library that holds it."""

import sys
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any, NamedTuple, TypeAlias

from .series import is_instance, lazy_library

Batches: TypeAlias = Generator[Any, None, None]

# Reading a batch as a call takes about a millisecond, which so many values make up for.
_BATCH_VALUES = 2**21


class Source(NamedTuple):
    empty: Any  # A table in memory that has the columns and no rows. None for an array.
    batches: Any  # From a list of columns to `Batches` of them.
    collection: Any = None  # One of Dask's, in place of that.
    cv: Any = None


def _batch_rows(columns: list[str]) -> int:
    return max(2**10, _BATCH_VALUES // len(columns))


def _of_polars(frame: Any) -> Source:
    pl, schema = sys.modules["polars"], frame.collect_schema()

    def batches(columns: list[str]) -> Batches:
        # By position, since pl.col takes some names for patterns.
        chosen = frame.select(pl.nth(list(map(schema.names().index, columns))))
        # Text is coded by the batch, since a cast within the query would queue rows of its own.
        coded = {pl.String: pl.Categorical(pl.Categories.random())}
        for batch in chosen.collect_batches(chunk_size=_batch_rows(columns), engine="streaming"):
            yield batch.cast(coded)

    return Source(pl.DataFrame(schema=schema), batches)


def _of_arrow(dataset: Any) -> Source:
    def batches(columns: list[str]) -> Batches:
        held, rows = [], 0
        # By default it reads gigabytes ahead of a consumer that is slower than itself.
        for batch in dataset.to_batches(columns=columns, batch_readahead=2, fragment_readahead=1):
            held.append(batch)
            if (rows := rows + len(batch)) >= _batch_rows(columns):
                yield sys.modules["pyarrow"].Table.from_batches(held)
                held, rows = [], 0
        if held:
            yield sys.modules["pyarrow"].Table.from_batches(held)

    return Source(dataset.schema.empty_table(), batches)


def _of_duckdb(relation: Any) -> Source:
    def batches(columns: list[str]) -> Batches:
        # A name that comes alone is parsed, and one that follows its table's is not.
        chosen = (sys.modules["duckdb"].ColumnExpression("t", name) for name in columns)
        query = relation.set_alias("t").select(*chosen)
        with closing(query.to_arrow_reader(_batch_rows(columns))) as rows:
            yield from rows

    return Source(relation.limit(0).to_arrow_table(), batches)


def _of_dask(data: Any) -> Source:
    from .partitions import without_rows

    return Source(without_rows(data) if hasattr(data, "iloc") else None, None, data)


_ADAPTERS = {
    "polars": _of_polars,
    "pyarrow.dataset": _of_arrow,
    "duckdb": _of_duckdb,
    "dask.dataframe": _of_dask,
}


def source_of(X: Any) -> Source | None:
    """None for data in memory."""
    if isinstance(X, Source):
        return X
    if isinstance(X, Iterator) or is_instance(X, "pyarrow", "RecordBatchReader"):
        raise TypeError(
            f"X is a {type(X).__name__}, which can be read only once, and a fit may take several "
            "passes; give each of its batches to Moments.update"
        )
    if is_instance(X, "dask.array", "Array"):
        return _of_dask(X)
    return _ADAPTERS[library](X) if (library := lazy_library(X)) else None
