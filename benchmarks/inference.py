"""Robust errors, absorbed effects, instruments and slopes, beside fereg.

Run from the repository root: python -m benchmarks.inference
"""

import functools
from collections.abc import Callable
from typing import Any

import gramfit as gf
import numpy as np

from .neighbours import Race, Races, run

ROWS, YEARS = 1_000_000, 10
WORKERS, FIRMS = ROWS // YEARS, ROWS // 230


def _table(cols: int, rows: int = ROWS, **factors: Any) -> tuple[Any, str]:
    """The frame, and the sum of its features' names."""
    import pandas as pd

    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(cols)]
    shared = sum(rng.standard_normal(codes.max() + 1)[codes] for codes in factors.values())
    frame = pd.DataFrame({name: rng.standard_normal(rows) + shared / 2 for name in names})
    y = frame.sum(axis=1) + shared + rng.standard_normal(rows)
    return frame.assign(y=y, **factors), " + ".join(names)


def _codes(count: int, shape: Any = ROWS) -> Any:
    return np.random.default_rng(count).integers(count, size=shape)


def _fereg(formula: str, frame: Any, vcov: Any, **more: Any) -> Callable[[], Any]:
    import fereg

    def errors() -> Any:
        fit = fereg.feols(
            formula, frame, vcov, lean=True, copy_data=False, store_data=False, **more
        )
        return fit.se().drop("Intercept", errors="ignore").sort_index().to_numpy()

    return errors


def _race(formula: str, frame: Any, errors: Any, peer: Callable[[], Any]) -> Race:
    def ours() -> Any:
        fit = gf.fit(formula, frame, errors=errors)
        return fit.stderr[np.argsort(fit.feature_names)]

    # The two count redundant effects, and so K, a little differently.
    return Race(ours, peer, None, 1e-3)


def robust(errors: Any, vcov: Any, **more: Any) -> Race:
    frame, features = _table(32, firm=_codes(10_000))
    frame["day"], formula = np.arange(ROWS), f"y ~ {features}"
    return _race(formula, frame, errors, _fereg(formula, frame, vcov, **more))


def _walk(steps: Any, share: float = 1) -> Any:
    """Each worker starts at any firm, and in this share of the years moves on by a step."""
    moves = np.random.default_rng(1).random((WORKERS, YEARS)) < share
    return (_codes(FIRMS, (WORKERS, 1)) + (steps * moves).cumsum(axis=1)).ravel() % FIRMS


def _clusters() -> Any:
    """Workers stay among 50 firms, but for one year in a thousand."""
    home = _codes(FIRMS // 50, (WORKERS, 1)) * 50 + _codes(50, (WORKERS, YEARS))
    return np.where(_codes(1000) == 0, _codes(FIRMS), home.ravel())


# The firm of each row.
GRAPHS: dict[str, Callable[[], Any]] = {
    "at random": lambda: _codes(FIRMS),
    "in a ring": lambda: np.arange(ROWS) % FIRMS,
    "in a chain": lambda: (_codes(FIRMS - 1, (WORKERS, 1)) + _codes(2, (WORKERS, YEARS))).ravel(),
    "in a grid": lambda: _walk(np.array([-66, -1, 1, 66])[_codes(4, (WORKERS, YEARS))]),
    "in clusters": _clusters,
    "with few movers": lambda: _walk(_codes(FIRMS, (WORKERS, YEARS)), 0.02),
    "of skewed sizes": lambda: (FIRMS * np.random.default_rng(1).random(ROWS) ** 5).astype(int),
}


def _panel(graph: str, cols: int) -> tuple[Any, str]:
    worker, year = np.divmod(np.arange(ROWS), YEARS)
    return _table(cols, worker=worker, year=year, firm=GRAPHS[graph](), job=_codes(500))


def absorbed(graph: str, cols: int = 1, effects: str = "worker + firm + year") -> Race:
    frame, features = _panel(graph, cols)
    formula = f"y ~ {features} | {effects}"
    return _race(formula, frame, gf.Clustered("worker"), _fereg(formula, frame, {"CRV1": "worker"}))


def instrument() -> Race:
    frame, controls = _panel("at random", 5)
    frame["z"] = np.random.default_rng(2).standard_normal(ROWS)
    frame["e"], effects = frame.z + frame.y / 10, "worker + firm + year"
    peer = _fereg(f"y ~ {controls} | {effects} | e ~ z", frame, "HC1")
    return _race(f"y ~ {controls} + [e ~ z] | {effects}", frame, "HC1", peer)


def jackknife() -> Race:
    frame, features = _table(5, firm=_codes(1000))

    def errors(jackknife: bool) -> Any:
        clusters = gf.Clustered("firm", jackknife=jackknife)
        return gf.fit(f"y ~ {features}", frame, errors=clusters).stderr

    theirs = _fereg(f"y ~ {features}", frame, {"CRV3": "firm"})  # Its factor is G/(G − 1).
    return Race(lambda: errors(True), lambda: errors(False), lambda: theirs() * 0.999, 1e-5)


def small_frame() -> Race:
    frame, features = _table(3, 1000, group=_codes(5, 1000))
    frame = frame.astype({"group": "category"})
    peer = _fereg(f"y ~ {features} + group", frame, "iid")
    return Race(lambda: gf.least_squares(frame, "y").stderr[:3], lambda: peer()[-3:], None)


_DAYS = {"time_id": "day", "lag": 10}
_partial = functools.partial
RACES: Races = {
    "HC3 errors, 32 features": (_partial(robust, "HC3", "HC3"), "fereg", 2),
    "10,000 clusters": (_partial(robust, gf.Clustered("firm"), {"CRV1": "firm"}), "fereg", 2),
    "Newey–West, 10 lags": (
        _partial(robust, gf.NeweyWest(10), "NW", vcov_kwargs=_DAYS),
        "fereg",
        2,
    ),
    "2 factors, at random": (_partial(absorbed, "at random", 1, "worker + firm"), "fereg", 2),
    **{f"3 factors, {graph}": (_partial(absorbed, graph), "fereg", 2) for graph in GRAPHS},
    "3 factors, at random, 10 features": (_partial(absorbed, "at random", 10), "fereg", 2),
    "3 factors, in a ring, 10 features": (_partial(absorbed, "in a ring", 10), "fereg", 2),
    "4 factors": (_partial(absorbed, "at random", 1, "worker + firm + year + job"), "fereg", 2),
    "`worker + firm[year]`, 5 features": (
        _partial(absorbed, "at random", 5, "worker + firm[year]"),
        "fereg",
        2,
    ),
    "an instrument, 5 controls, 3 factors, HC1": (instrument, "fereg", 2),
    "the jackknife of 1,000 clusters, 5 features": (jackknife, "gramfit, clustered", 0.33),
    "a pandas frame of 1,000 rows, with a category": (small_frame, "fereg", 8),
}

if __name__ == "__main__":
    run(RACES, __doc__)
