"""Reads one call whose X may be scanned."""

import itertools
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

from .batches import OF_ROWS, BatchReader, for_kernel, merge_values_by_level, reader_of
from .call import Call, Link, read_call
from .data import rows_of
from .options import Options
from .sources import Source, source_of


class Scans:
    """The kernel calls it to start each scan, and calls the result for each batch."""

    def __init__(self, source: Source, reader: BatchReader) -> None:
        self._source, self._reader, self._columns = source, reader, reader.columns()
        if reader.fixed:
            with closing(self._scan(reader.values_by_level)) as found:
                reader.settle(merge_values_by_level(found))
        self._calls = self._scan(reader.read)
        if (first := next(self._calls, None)) is None:
            raise ValueError("X is empty; give at least one row")
        self._peeked = [first]
        self.first: Call = first[0]

    def _scan(self, read: Callable[[dict[str, Any], int], Any]) -> Generator[Any, None, None]:
        first_row = 0
        with closing(self._source.batches(self._columns)) as batches:
            for batch in batches:
                if rows := rows_of(batch):
                    yield read({"X": batch}, first_row)
                    first_row += rows

    def __call__(self, _: None) -> Callable[[None], Any]:
        if not self._peeked:
            self._calls.close()
            self._calls = self._scan(self._reader.read)
        calls, self._peeked = itertools.chain(self._peeked, self._calls), []
        batches = itertools.starmap(for_kernel, calls)
        return lambda _: next(batches, None)

    def run(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """The arguments are those after X and y. The reader is released afterwards."""
        try:
            return kernel(self, None, *arguments)
        finally:
            self._calls.close()


def read_rows(
    X: Any, y: Any, options: Options, roles: dict[str, Any] | None = None, link: Link | None = None
) -> Call:
    """As `read_call`. If X is scanned, that of the call runs the kernel, and its y is None."""
    if (source := source_of(X)) is None:
        return read_call(X, y, options, roles=roles, link=link)
    reader, paired = reader_of(source, y, options, roles, link)
    if source.collection is None:
        scans: Any = Scans(source, reader)
    else:
        from .spread import SpreadScans

        scans = SpreadScans(source.collection, paired, reader)
    call: Call = scans.first
    return call._replace(X=scans, y=None, settings=call.settings | OF_ROWS)
