"""Jobs beside the tall, dense fit: many targets, wide designs, distances, dummies and streams.

Run from the repository root: python -m benchmarks.neighbours
"""

import argparse
import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import gramfit as gf
import numpy as np

from .timing import best_times, header, ms, row
from .workloads import numpy_dual_ridge, numpy_ridge

LAMS = np.logspace(-2, 4, 20)


class Race(NamedTuple):
    ours: Callable[[], Any]
    peer: Callable[[], Any]
    check: Callable[[], Any] | None  # Computes what `ours` should return. None is for the peer.
    tolerance: float = 1e-8  # How far that may itself be off.


# Each job's race, the name of its peer, and the target for the peer's time over ours.
Races: TypeAlias = dict[str, tuple[Callable[[], Race], str, float]]


def _data(rows: int, cols: int, targets: int = 1) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, cols))
    y = X @ rng.standard_normal((cols, targets)) + rng.standard_normal((rows, targets))
    return X, y.squeeze()


def _centred(peer: Any, X: Any, y: Any) -> Any:
    return peer(X - X.mean(axis=0, dtype=float), y - y.mean(axis=0, dtype=float))


def ridge(peer: Any, *shape: int) -> Race:
    X, y = _data(*shape)
    return Race(lambda: gf.ridge(X, y, 1.0).coef, lambda: peer(X, y), lambda: _centred(peer, X, y))


def leave_one_out(*shape: int) -> Race:
    from sklearn.linear_model import RidgeCV

    X, y = _data(*shape)
    return Race(lambda: gf.ridge_cv(X, y, LAMS).coef, lambda: RidgeCV(LAMS).fit(X, y).coef_.T, None)


def _numpy_folds(X: Any, Y: Any, lams: Any, folds: int = 5) -> Any:
    """Each target's best λ, from one spectrum for each fold."""
    X, Y, scores = X - X.mean(axis=0), Y - Y.mean(axis=0), np.zeros((len(lams), Y.shape[1]))
    gram, sides = X.T @ X, X.T @ Y
    for A, B in zip(np.array_split(X, folds), np.array_split(Y, folds), strict=True):
        values, vectors = np.linalg.eigh(gram - A.T @ A)
        left, right = A @ vectors, vectors.T @ (sides - A.T @ B)
        scores += [((B - left / (values + lam) @ right) ** 2).sum(axis=0) for lam in lams]
    best, (values, vectors) = lams[scores.argmin(axis=0)], np.linalg.eigh(gram)
    return vectors @ (vectors.T @ sides / (values[:, None] + best))


def folds_by_target(search: bool) -> Race:
    X, Y = _data(8000, 384, 300)
    Y += np.geomspace(1, 300, 300) * np.random.default_rng(1).standard_normal(Y.shape)
    X, Y, lams = X.astype(np.float32), Y.astype(np.float32), np.geomspace(1, 1e6, 15)

    def ours() -> Any:
        return gf.ridge_cv(X, Y, None if search else lams, cv=5, per_target=True)

    return Race(
        lambda: ours().coef,
        lambda: _numpy_folds(X, Y, lams.astype(np.float32)),
        lambda: gf.ridge(X, Y, ours().lam).coef if search else _numpy_folds(X * 1.0, Y, lams),
        1e-8 if search else 2e-2,  # The peer centres once, so it may choose a neighbouring λ.
    )


def gaussians() -> Race:
    X, y = _data(20_000, 784)
    centers, width = X[:1000].copy(), 20.0

    def features() -> Any:
        squares = (X**2).sum(axis=1)[:, None] + (centers**2).sum(axis=1) - 2 * X @ centers.T
        return np.exp(squares / (-2 * width**2))

    return Race(
        lambda: gf.ridge(X, y, 1.0, basis=gf.Gaussian(centers, width)).coef,
        lambda: numpy_ridge(features(), y),
        lambda: _centred(numpy_ridge, features(), y),
    )


def dummies() -> Race:
    numbers, y = _data(200_000, 10)
    full = np.column_stack(
        [numbers, np.eye(100)[np.random.default_rng(1).integers(100, size=len(y))]]
    )
    reduced = full[:, :-1].copy()
    return Race(
        lambda: gf.least_squares(full, y).coef[:10],
        lambda: gf.least_squares(reduced, y).coef[:10],
        None,
    )


def evidence() -> Race:
    X, y = _data(10_000, 2048)
    return Race(
        lambda: gf.bayes(X, y).coef,
        lambda: gf.ridge(X, y, 1.0),
        lambda: gf.ridge(X, y, gf.bayes(X, y).lam).coef,
    )


def chunks() -> Race:
    X, y = _data(2_000_000, 32)

    def stream(step: int) -> Any:
        moments = gf.Moments()
        for first in range(0, len(X), step):
            moments.update(X[first : first + step], y[first : first + step])
        return moments.ridge().coef

    return Race(lambda: stream(100_000), lambda: stream(len(X)), None)


RACES: Races = {
    "ridge, 5,000 × 500, 5,000 targets": (
        functools.partial(ridge, numpy_ridge, 5000, 500, 5000),
        "NumPy",
        0.95,
    ),
    "5 folds, 8,000 × 384, 15 λ for each of 300 targets": (
        functools.partial(folds_by_target, False),
        "NumPy in float32",
        2,
    ),
    "the same, with the default search": (
        functools.partial(folds_by_target, True),
        "that run",
        0.75,
    ),
    "leave-one-out, 20 λ, 5,000 × 500, 5,000 targets": (
        functools.partial(leave_one_out, 5000, 500, 5000),
        "RidgeCV",
        1.5,
    ),
    "wide ridge, 2,000 × 20,000": (
        functools.partial(ridge, numpy_dual_ridge, 2000, 20_000),
        "NumPy, dual form",
        1.2,
    ),
    "1,000 Gaussians on 20,000 × 784": (gaussians, "NumPy", 1.2),
    "all 100 dummies, 200,000 × 110": (dummies, "gramfit, with 99", 0.4),
    "leave-one-out, 20 λ, 10,000 × 2048": (
        functools.partial(leave_one_out, 10_000, 2048),
        "RidgeCV",
        6,
    ),
    "evidence, 10,000 × 2048": (evidence, "gramfit's ridge", 0.2),
    "Moments, 20 chunks of 100,000 × 32": (chunks, "one chunk", 0.95),
}


def run(races: Races, description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", default="", help="run the jobs whose names contain this")
    only = parser.parse_args().only
    warnings.filterwarnings("ignore", "the best lam")
    warnings.filterwarnings("ignore", ".* singleton fixed effect")
    warnings.simplefilter("ignore", gf.RankWarning)
    warnings.simplefilter("ignore", gf.SeparationWarning)
    header("job", "gramfit", "peer", "ratio", "target")
    for name, (make, peer, target) in races.items():
        if only not in name:
            continue
        try:
            race = make()
        except ModuleNotFoundError as error:
            row(name, "", f"{error.name} is not installed", "", "")
            continue
        expected = (race.check or race.peer)()
        if not np.linalg.norm(race.ours() - expected) <= race.tolerance * np.linalg.norm(expected):
            raise SystemExit(f"{name}: the answers differ")
        times = best_times({"ours": race.ours, "peer": race.peer})
        ratio = times["peer"] / times["ours"]
        goal = f"{target:g}×{'' if ratio >= target else ' (missed)'}"
        row(name, ms(times["ours"]), f"{peer}: {ms(times['peer'])}", f"**{ratio:.2f}×**", goal)


if __name__ == "__main__":
    run(RACES, __doc__)
