"""Fits of Parquet files, beside the reader alone: time and peak memory.

Run from the repository root: python -m benchmarks.scans
"""

import functools
import multiprocessing
import resource
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import Any

import gramfit as gf
import numpy as np

from .neighbours import Race, Races, run

FILE_ROWS, FILES = 2_000_000, 8
FORMULA = "y ~ a + b + c + d + e + kind"
LIBRARIES = ("polars", "pyarrow", "DuckDB")


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    import polars as pl

    rng, folder = np.random.default_rng(0), tempfile.TemporaryDirectory()
    columns = {name: rng.standard_normal(FILE_ROWS) for name in "abcdey"}
    columns["y"] += sum(columns[name] for name in "abcde")
    kinds = pl.Series([f"kind {i}" for i in range(20)]).gather(rng.integers(20, size=FILE_ROWS))
    pl.DataFrame(columns | {"kind": kinds}).write_parquet(Path(folder.name, "rows.parquet"))
    return folder


def _jobs(library: str, path: str, files: int) -> tuple[Any, Any]:
    """The fit, and the reader alone. The one file is read so many times over."""
    import duckdb
    import polars as pl
    import pyarrow.dataset as ds

    data, batches = {
        "polars": (pl.scan_parquet, lambda data: data.collect_batches(engine="streaming")),
        "pyarrow": (ds.dataset, lambda data: data.to_batches()),
        "DuckDB": (duckdb.read_parquet, lambda data: data.to_arrow_reader(2**17)),
    }[library]
    source = data([path] * files)
    return lambda: gf.fit(FORMULA, source).coef, lambda: deque(batches(source), 0)


def one_pass(library: str) -> Race:
    import polars as pl

    path = str(Path(_folder().name, "rows.parquet"))
    return Race(*_jobs(library, path, FILES), lambda: gf.fit(FORMULA, pl.read_parquet(path)).coef)


def _cost(library: str, path: str, files: int, job: int) -> tuple[float, float]:
    _jobs(library, path, 1)[job]()  # So that the imports are not timed.
    work, start = _jobs(library, path, files)[job], time.perf_counter()
    work()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def growth() -> None:
    """Each job has a process of its own, whose peak is not that of the one that wrote the file."""
    with multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as pool:
        path = str(Path(_folder().name, "rows.parquet"))
        print("| library | rows | seconds | peak MB | the reader's |\n|---|---|---|---|---|")
        for library in LIBRARIES:
            for files in (FILES, 10 * FILES):
                ours, alone = (pool.apply(_cost, (library, path, files, job)) for job in (0, 1))
                rows = files * FILE_ROWS
                print(f"| {library} | {rows:,} | {ours[0]:.2f} | {ours[1]:.0f} | {alone[1]:.0f} |")


RACES: Races = {
    f"one pass over 16,000,000 rows, by {library}": (
        functools.partial(one_pass, library),
        "the reader alone",
        1 / 1.6,
    )
    for library in LIBRARIES
}

if __name__ == "__main__":
    growth()
    run(RACES, __doc__)
