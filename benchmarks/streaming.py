"""Streaming, Dask, data frames, growth with the rows, and import time.

Run from the repository root: python -m benchmarks.streaming
"""

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import gramfit as gf
import numpy as np

from .timing import best_times, header, ms, row

CHUNK = 100_000


def _data(rows: int, cols: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, cols))
    return X, X.sum(axis=1) + rng.standard_normal(rows)


def _versus(job: str, ours: Callable[[], object], name: str, other: Callable[[], object]) -> None:
    times = best_times({"ours": ours, name: other})
    row(job, ms(times["ours"]), f"{name}: {ms(times[name])}", f"{times[name] / times['ours']:.2f}×")


def billion_rows() -> None:
    X, y = _data(10 * CHUNK, 8)
    moments, start = gf.Moments(), time.perf_counter()
    for i in range(10**9 // CHUNK):
        rows = slice(i % 10 * CHUNK, (i % 10 + 1) * CHUNK)
        moments.update(X[rows], y[rows])
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    np.testing.assert_allclose(moments.ridge(0).coef, gf.ridge(X, y, 0).coef, rtol=1e-11)
    print(
        f"{moments.count:,.0f} × 8 in {seconds:.1f} s; the process peaked at {peak / 1024:.0f} MB"
    )


def chunks(rows: int, cols: int) -> None:
    X, y = _data(rows, cols)

    def stream() -> object:
        moments = gf.Moments()
        for i in range(0, rows, CHUNK):
            moments.update(X[i : i + CHUNK], y[i : i + CHUNK])
        return moments.ridge()

    _versus(
        f"{rows:,} × {cols} in chunks of {CHUNK:,}", stream, "in memory", lambda: gf.ridge(X, y)
    )


def single_rows() -> None:
    X, y = _data(1, 8)
    moments, x = gf.Moments(), X[0]

    def update() -> None:
        for _ in range(1000):
            moments.update(X, y)

    def outer() -> None:
        G = np.zeros((8, 8))
        for _ in range(1000):
            G += np.outer(x, x)

    _versus("1,000 one-row updates, M = 8", update, "`G += np.outer(x, x)`", outer)


def on_dask() -> None:
    import dask.array as da

    X, y = _data(2_000_000, 32)
    A, b = da.from_array(X, (CHUNK, 32)).persist(), da.from_array(y, CHUNK).persist()
    _versus(
        "Dask, 2,000,000 × 32",
        lambda: gf.dask.moments(A, b).ridge(0),
        "`dask.array.linalg.lstsq`",
        lambda: da.linalg.lstsq(A, b)[0].compute(),
    )


def frame(name: str) -> None:
    X, y = _data(1_000_000, 32)
    table = __import__(name).DataFrame({f"c{j}": X[:, j].copy() for j in range(32)})
    _versus(
        f"{name} frame, 1,000,000 × 32", lambda: gf.ridge(table, y), "array", lambda: gf.ridge(X, y)
    )


def growth() -> None:
    X, y = _data(10_000_000, 16)
    _versus(
        "1,000,000 × 16",
        lambda: gf.ridge(X[: 10**6], y[: 10**6]),
        "ten times the rows",
        lambda: gf.ridge(X, y),
    )


def import_time() -> None:
    code = "import numpy, timeit; print(timeit.timeit('import gramfit', number=1))"
    seconds = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(10))
    print(f"\n`import gramfit` adds {ms(seconds)} ms to NumPy's")


if __name__ == "__main__":
    billion_rows()
    header("job", "gramfit", "against", "ratio")
    chunks(4_000_000, 8)
    chunks(2_000_000, 32)
    single_rows()
    on_dask()
    frame("pandas")
    frame("polars")
    growth()
    import_time()
