"""Rolling and grouped fits.

Run from the repository root: python -m benchmarks.many
"""

import functools
from typing import Any

import gramfit as gf
import numpy as np

from .neighbours import Race, Races, run


def _series(rows: int, cols: int, targets: int = 1) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, cols))
    return X, X @ rng.standard_normal((cols, targets)) + rng.standard_normal((rows, targets))


def _polars_ds(X: Any, Y: Any, window: int) -> Any:
    import polars as pl
    import polars_ds

    frame = pl.from_numpy(X).hstack(pl.from_numpy(Y, [f"y{k}" for k in range(Y.shape[1])]))
    features, targets = frame.columns[: X.shape[1]], frame.columns[X.shape[1] :]

    def last(target: str) -> Any:
        fits = polars_ds.rolling_lin_reg(
            *features, target=target, window_size=window, add_bias=True
        )
        return frame.select(fits).to_series()[-1]["coeffs"][:-1]

    return lambda: np.array([last(target) for target in targets]).T


def _polars_ols(X: Any, Y: Any, window: int) -> Any:
    import polars as pl
    import polars_ols

    frame = pl.from_numpy(X).with_columns(y=Y[:, 0])
    fits = polars_ols.compute_rolling_least_squares(
        "y",
        *frame.columns[:-1],
        add_intercept=True,
        mode="coefficients",
        rolling_kwargs=polars_ols.RollingKwargs(window_size=window),
    )
    return lambda: np.array([*frame.select(fits).to_series()[-1].values()])[:-1, None]


def rolling(peer: Any, rows: int = 1_000_000, cols: int = 5, targets: int = 1) -> Race:
    X, Y = _series(rows, cols, targets)
    return Race(lambda: gf.rolling(X, Y, 252).coef[-1], peer(X, Y, 252), None, 1e-6)


def long_window() -> Race:
    X, Y = _series(1_000_000, 5)
    return Race(
        lambda: gf.rolling(X, Y, 50_000).coef[-1],
        lambda: gf.rolling(X, Y, 252),
        lambda: gf.reference.ridge(X[-50_000:], Y[-50_000:], 0).coef,
    )


def groups(shuffled: bool, intercept: bool = True, count: int = 100_000, size: int = 50) -> Race:
    X, Y = _series(count * size, 5)
    by = np.repeat(np.arange(count), size)
    by = np.random.default_rng(1).permutation(by) if shuffled else by

    def batched() -> Any:
        order = np.argsort(by, kind="stable") if shuffled else slice(None)
        A, B = X[order].reshape(count, size, -1), Y[order].reshape(count, size, 1)
        if intercept:
            A = np.concatenate([A, np.ones_like(B)], axis=2)
        return np.linalg.solve(A.mT @ A, A.mT @ B)[:, :5]

    return Race(lambda: gf.grouped(X, Y, by, intercept=intercept).coef, batched, None)


RACES: Races = {
    "rolling, 1,000,000 × 5, window 252": (functools.partial(rolling, _polars_ds), "polars-ds", 15),
    "the same, against another": (functools.partial(rolling, _polars_ols), "polars-ols", 15),
    "the same, window 50,000": (long_window, "gramfit, window 252", 0.67),
    "rolling, 5,000 × 3, 2,000 targets": (
        functools.partial(rolling, _polars_ds, 5000, 3, 2000),
        "a loop over polars-ds",
        20,
    ),
    "100,000 groups of 50 × 5, sorted": (functools.partial(groups, False), "batched NumPy", 4),
    "the same groups, with no intercept": (
        functools.partial(groups, False, False),
        "batched NumPy",
        4,
    ),
    "the same groups, shuffled": (functools.partial(groups, True), "NumPy with its sort", 4),
}

if __name__ == "__main__":
    run(RACES, __doc__)
