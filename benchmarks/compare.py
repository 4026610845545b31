"""Time gramfit beside its peers, check each answer, print the tables and draw the chart.

Run from the repository root: python -m benchmarks.compare
"""

import argparse
import functools
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import gramfit as gf
import numpy as np

from .timing import best_times, header, ms, row
from .workloads import JOBS, SHAPES, Workload, numpy_ridge


class Machine(NamedTuple):
    bytes_per_second: float
    flops_per_second: float

    def limit(self, work: Workload) -> float:
        """The longer of reading the data once and doing the plain algorithm's arithmetic."""
        size = np.dtype(work.dtype).itemsize
        reading = work.rows * (work.cols + 1) * size / self.bytes_per_second
        return float(
            max(reading, work.rows * work.flops_per_row * size / 8 / self.flops_per_second)
        )


def measure_machine() -> Machine:
    threads = len(os.sched_getaffinity(0))
    large, square = np.ones((threads, 2**26 // threads)), np.ones((2500, 2500))
    with ThreadPoolExecutor(threads) as pool:
        times = best_times(
            {
                "max": lambda: list(pool.map(np.max, large)),
                "dot": lambda: large.ravel() @ large.ravel(),
                "dgemm": lambda: square @ square,
            }
        )
    return Machine(large.nbytes / min(times["max"], times["dot"]), 2 * 2500**3 / times["dgemm"])


def compare(work: Workload, machine: Machine) -> float:
    X, y = work.data()
    if work in SHAPES:
        expected = numpy_ridge(X - X.mean(axis=0, dtype=float), y - y.mean(dtype=float))
    else:
        expected = next(iter(work.peers.values()))(X, y)
    error = np.linalg.norm(work.ours(X, y) - expected) / np.linalg.norm(expected)
    if not error <= work.tolerance:
        raise SystemExit(f"{work.name}: the answer is off by {error:.1e}")
    calls = {"gramfit": work.ours} | work.peers
    times = best_times({name: functools.partial(call, X, y) for name, call in calls.items()})
    ours = times.pop("gramfit")
    ratio = min(times.values()) / ours
    target = f"{work.target:g}×{'' if ratio >= work.target else ' (missed)'}" if work.target else ""
    peers = [ms(t) if work in SHAPES else f"{name}: {ms(t)}" for name, t in times.items()]
    share = f"{machine.limit(work) / ours:.0%}" if work.flops_per_row else ""
    row(work.name, ms(ours), *peers, f"**{ratio:.{1 if ratio < 100 else 0}f}×**", target, share)
    return ratio


def draw(ratios: dict[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1 + 0.26 * len(ratios)), layout="constrained")
    ax = figure.subplots()
    shapes = {work.name for work in SHAPES}
    labels = [f"ridge, {name}" if name in shapes else name for name in ratios]
    colours = ["C0" if name in shapes else "C2" for name in ratios]
    bars = ax.barh(labels, np.array(list(ratios.values())) - 1, left=1, color=colours)
    ax.bar_label(
        bars,
        [f"{ratio:.3g}×" if ratio > 10 else f"{ratio:.1f}×" for ratio in ratios.values()],
        padding=3,
    )
    ax.axvline(1, color="black", linewidth=1)
    ax.set(
        xscale="log", xlim=(0.35, 2.5 * max(ratios.values())), xlabel="speed over the fastest peer"
    )
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
    print(f"\nsaved the chart to {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the workloads whose names contain this")
    parser.add_argument("--chart", type=Path, default=Path("speed.png"))
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "the best lam")
    gf.show_config()
    peers = ("scipy", "scikit-learn", "scikit-learn-intelex", "statsmodels")
    print(
        ", ".join(
            sorted(f"{d.name} {d.version}" for d in metadata.distributions() if d.name in peers)
        )
    )
    machine = measure_machine()
    print("reads {:.0f} GB/s, dgemm {:.0f} GFLOP/s".format(*(rate / 1e9 for rate in machine)))
    ratios: dict[str, float] = {}
    for title, table, columns in (
        ("N × M", SHAPES, list(SHAPES[0].peers)),
        ("job", JOBS, ["peer"]),
    ):
        header(title, "gramfit", *columns, "ratio", "target", "share of limit")
        ratios |= {work.name: compare(work, machine) for work in table if args.only in work.name}
    if ratios:
        draw(ratios, args.chart)


if __name__ == "__main__":
    main()
