"""Runs an estimator on a Dask collection, with a tree of tasks for each pass.

Each task runs the whole kernel, which takes the earlier passes from a log and stops after the next;
see cpp/src/scan/gathering.hpp. The calling process only keeps the log, so its processor and its
build need not be those of the workers.
"""

import itertools
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from .. import _core
from .._progress import Bar
from .batches import BatchReader, for_kernel, merge_values_by_level
from .data import rows_of
from .labels import Outline
from .partitions import Part, Partitions, without_rows

_PEEKED_ROWS = 100
_SECONDS_BEFORE_A_BAR = 2
_SHARE_OF_A_PASS = 0.25  # Of what is left, since their number is not known.


def _arithmetic() -> str:
    return "gramfit {version} from {compiler} on {isa}".format(**_core.config())


class _Rows:
    """What the kernel takes for its SpreadRows."""

    def __init__(self, job: "_Job", part: Part | None, gathered: list[Any] | None) -> None:
        self.outline = for_kernel(*job.reader.read(job.head, 0))
        self.log, self.gathered = list(job.log), gathered
        batch, self.number, self.parts, self.first_row = part or Part({}, 0, 1, 0)
        self._batches = (
            for_kernel(*job.reader.read(batch, self.first_row))
            for _ in range(bool(batch and rows_of(batch["X"])))
        )

    def __call__(self, _: None) -> Callable[[None], Any]:
        return lambda _: next(self._batches, None)


class _Step(NamedTuple):
    gathered: Any
    arithmetic: str
    result: Any  # None if it takes another pass.


@dataclass(frozen=True)
class _Job:
    reader: BatchReader
    head: dict[str, Any]  # A batch that shows the types of the columns.
    kernel: str
    arguments: tuple[Any, ...]
    settings: dict[str, Any]
    log: tuple[Any, ...] = ()
    arithmetic: str | None = None

    def _run(self, rows: _Rows, **settings: Any) -> Any:
        if self.arithmetic not in (None, _arithmetic()):
            raise ValueError(
                f"one Dask worker runs {self.arithmetic} and another {_arithmetic()}, and a fit of "
                "several passes needs the same bits from all; give them one version, and set "
                "GRAMFIT_ISA to an instruction set that all have"
            )
        return getattr(_core, self.kernel)(rows, None, *self.arguments, self.settings | settings)

    def _gather(self, rows: _Rows) -> Any:
        try:
            self._run(rows, threads=1)
        except _core.PassEnd as end:
            return end.args[0]
        raise RuntimeError("a Dask worker ended the fit before the others")

    def scan(self, part: Part) -> Any:
        return self._gather(_Rows(self, part, None))

    def merge(self, gathered: list[Any]) -> Any:
        return self._gather(_Rows(self, None, gathered))

    def conclude(self, gathered: Any) -> _Step:
        try:
            core = self._run(_Rows(replace(self, log=(*self.log, gathered)), None, []))
        except _core.PassEnd:
            return _Step(gathered, _arithmetic(), None)
        stored = (
            Outline.of(core) if self.kernel == "outline" else _core.encode_fit(core, None, True)
        )
        return _Step(None, _arithmetic(), stored)


def _head(part: Part) -> dict[str, Any]:
    return {role: getattr(v, "iloc", v)[:_PEEKED_ROWS] for role, v in part.batch.items()}


def _first_with_rows(heads: list[dict[str, Any]]) -> dict[str, Any]:
    return next((head for head in heads if rows_of(head["X"])), heads[0])


def _holds_objects(data: Any) -> bool:
    kinds = data.dtypes.tolist() if hasattr(data, "columns") else [getattr(data, "dtype", "O")]
    return any(str(kind) in ("O", "object") for kind in kinds)


def _values_by_level(reader: BatchReader, part: Part) -> Any:
    return reader.values_by_level(part.batch, part.first_row)


class SpreadScans:
    def __init__(self, X: Any, paired: dict[str, Any], reader: BatchReader) -> None:
        columns = reader.columns()
        inputs = {"X": X[columns] if columns else X, **paired}
        self._partitions = Partitions(inputs, {}, numbered=True)
        self._head = {role: without_rows(data) for role, data in inputs.items()}
        if any(map(_holds_objects, self._head.values())):  # Only their values tell what they are.
            self._head = self._partitions.reduce(_head, _first_with_rows)
        self._reader = replace(reader, options=reader.options | {"progress": False})
        if reader.fixed:
            job = partial(_values_by_level, self._reader)
            reader.settle(self._partitions.reduce(job, merge_values_by_level))
        self.first, _ = reader.read(self._head, 0)

    def run(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """As `Scans.run`."""
        settings, start = arguments[-1], time.monotonic()
        quiet, progress = settings | {"progress": False}, settings.get("progress")
        job = _Job(self._reader, self._head, kernel.__name__, arguments[:-1], quiet)
        with ExitStack() as bars:
            for passes in itertools.count(1):
                step = self._partitions.reduce(job.scan, job.merge, job.conclude)
                done = 1 - (1 - _SHARE_OF_A_PASS) ** passes * (step.result is None)
                if progress is None and time.monotonic() - start > _SECONDS_BEFORE_A_BAR:
                    progress = bars.enter_context(closing(Bar(done)))
                if progress:
                    progress(done)
                if step.result is not None:
                    break
                job = replace(job, log=(*job.log, step.gathered), arithmetic=step.arithmetic)
        if isinstance(step.result, Outline):
            return step.result
        data, customs = step.result
        return _core.decode_fit(data, "the workers' fit", customs)[1]
