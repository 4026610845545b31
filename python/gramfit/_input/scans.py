"""Reads one call whose X may be scanned. Each batch is read as a call on its own rows would be."""

import itertools
import numbers
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

import numpy as np

from .absorbed import factors_of
from .call import Call, Link, read_call
from .data import frame_of, rows_of
from .named import is_name, key_of
from .options import Options, Settings
from .sources import Batches, Source, source_of

# The settings that have a value for each row, and what they are without any.
_OF_ROWS: Settings = dict.fromkeys(("weights", "offset", "time", "by"))
_OF_ROWS |= dict.fromkeys(("clusters", "absorb", "slopes"), ())


def require_name(role: str, value: Any) -> None:
    if value is not None and not is_name(value):
        raise TypeError(
            f"{role} is a {type(value).__name__}, but X is scanned, in no promised order; make "
            f"{role} a column of X and give its name, or load X into memory"
        )


def _with_derived(frame: Any, like: Any) -> Any:
    for name, compute in like.derived.items():
        frame.derive(name, compute)
    return frame


class Scans:
    """The kernel calls it to start each scan, and calls the result for each batch."""

    def __init__(
        self, source: Source, y: Any, options: Options, roles: Any, link: Link | None
    ) -> None:
        self._source, self._options, self._roles, self._link = source, options, roles, link
        self._given = {"y": y, "weights": options.get("weights"), "offset": link and link.offset}
        self._paired = {
            role: value
            for role, value in self._given.items()
            if not (value is None or is_name(value) or isinstance(value, numbers.Real))
        }
        keys = [("absorb", factor) for _, factor in factors_of(options.get("absorb"))]
        keys += [
            ("errors", getattr(options.get("errors"), n, None)) for n in ("a", "b", "c", "time")
        ]
        for role, value in keys + ([] if source.pairs else list(self._paired.items())):
            require_name("a key of errors" if role == "errors" else role, value)

        self._columns: list[str] = []
        if source.empty is not None:
            self._plan()
        self._calls = self._scan()
        if (first := next(self._calls, None)) is None:
            raise ValueError("X is empty; give at least one row")
        self._peeked = [first]
        call = first[0]
        self.call = call._replace(X=self, y=None, settings=call.settings | _OF_ROWS)

    def _plan(self) -> None:
        """Reads the call with no rows, to see what it asks of them."""
        self._outline, asking = (frame_of(self._source.empty, "X") for _ in range(2))
        self._outline.fixed = asking.fixed = {}
        self._read(dict.fromkeys(self._paired, np.empty(0)) | {"X": asking})
        self._columns = asking.asked_labels()
        if asking.fixed:
            from .._formula.model import settle_fixed

            with closing(self._batches()) as batches:
                settle_fixed(asking.fixed, (_with_derived(b["X"], asking) for b in batches))

    def _read(self, batch: dict[str, Any]) -> tuple[Call, Any]:
        X, given, cv = batch["X"], self._given | batch, self._source.cv
        folds = None if cv is None else key_of(X, cv, "cv").read(named=False)
        link = self._link and self._link._replace(offset=given["offset"])
        options = self._options | Options(weights=given["weights"])
        return read_call(X, given["y"], options, roles=self._roles, link=link), folds

    def _batches(self) -> Batches:
        first_row = 0
        with closing(self._source.batches(self._columns, self._paired)) as batches:
            for batch in batches:
                if not (rows := rows_of(batch["X"])):
                    continue
                if self._source.empty is not None:
                    batch["X"] = self._outline.filled(frame_of(batch["X"], "X"), first_row)
                yield batch
                first_row += rows

    def _scan(self) -> Generator[tuple[Call, Any], None, None]:
        with closing(self._batches()) as batches:
            yield from map(self._read, batches)

    def __call__(self, _: None) -> Callable[[None], Any]:
        if not self._peeked:
            self.close()
            self._calls = self._scan()
        calls, self._peeked = itertools.chain(self._peeked, self._calls), []

        def read(_: None) -> Any:
            for call, folds in calls:
                own = {name: call.settings.get(name) for name in (*_OF_ROWS, "errors")}
                return call.X, call.y, own, folds
            return None

        return read

    def close(self) -> None:
        """Releases the reader."""
        self._calls.close()


def read_rows(
    X: Any, y: Any, options: Options, roles: dict[str, Any] | None = None, link: Link | None = None
) -> Call:
    """As `read_call`. If X is scanned, that of the call is its `Scans`."""
    if (source := source_of(X)) is None:
        return read_call(X, y, options, roles=roles, link=link)
    return Scans(source, y, options, roles, link).call
