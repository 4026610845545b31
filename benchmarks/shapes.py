"""Sweep the number of features and of targets, to show cliffs between the tuned shapes.

Run from the repository root: python -m benchmarks.shapes
"""

import functools
import timeit

import gramfit as gf
import numpy as np

from .timing import header, ms, row
from .workloads import numpy_ridge

FEATURES = [
    *range(1, 10),
    12,
    16,
    17,
    24,
    33,
    40,
    48,
    49,
    56,
    64,
    65,
    80,
    103,
    104,
    129,
    160,
    193,
    256,
    300,
]
TARGETS = [2, 3, 5, 10, 30, 48, 49, 100, 300, 1000]

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    cases = [(m, 1) for m in FEATURES] + [(m, k) for m in (4, 32, 128) for k in TARGETS]
    values = rng.standard_normal(16_000_000)
    times: dict[tuple[int, int], list[float]] = {case: [] for case in cases}
    # NumPy's threads spin after a call, so all of gramfit's turns come first.
    for fit in (gf.ridge, numpy_ridge):
        for m, k in cases:
            n = len(values) // (m + k)
            X, y = values[: n * m].reshape(n, m), values[n * m : n * (m + k)].reshape(n, k)
            times[m, k].append(min(timeit.repeat(functools.partial(fit, X, y), number=1, repeat=5)))
    header("M", "K", "gramfit", "NumPy", "ratio")
    for (m, k), (ours, theirs) in times.items():
        row(m, k, ms(ours), ms(theirs), f"{theirs / ours:.1f}×")
