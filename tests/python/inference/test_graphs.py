"""Absorbed effects on every kind of graph, whichever way their equations are solved."""

import gramfit as gf
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

ROWS = 60_000
ROW = np.arange(ROWS)


def firms(kind, rng):
    """Workers have ten rows each, and some move once."""
    home, moved = rng.integers(1500, size=ROWS // 10).repeat(10), ROW % 10 > ROW // 10 % 9
    return {
        "random": rng.integers(1500, size=ROWS),
        "ring": ROW % 1499,
        "chain": home + moved,
        "grid": home + moved * np.where(ROW // 10 % 2, 1, 40),
        "islands": home // 5 * 5 + moved * (ROW // 10 % 5),
        "wide band": (home + rng.integers(60, size=ROWS)) % 1500,
        "hub": np.where(moved, 0, home),
    }[kind]


@pytest.mark.parametrize("kind", ["random", "ring", "chain", "grid", "islands", "wide band", "hub"])
@pytest.mark.parametrize(("count", "columns"), [(2, 1), (3, 13), (4, 3)])
def test_known_slopes_are_found_on_any_graph(kind, count, columns, rng):
    """The target is exact, and so has no residual, only if every effect has been found."""
    order = rng.permutation(ROWS) if count == 3 else ROW
    factors = [ROW // 10, firms(kind, rng), ROW % 10, rng.integers(300, size=ROWS)][:count]
    factors = [factor[order] for factor in factors]
    effects = sum(rng.integers(-9, 9, size=ROWS)[factor] for factor in factors)
    X = rng.integers(-9, 9, size=(ROWS, columns)) + effects[:, None]
    noise, slopes = rng.normal(size=ROWS), np.arange(1.0, columns + 1)
    weights = rng.integers(4, size=ROWS) if count == 4 else np.ones(ROWS)
    options = {"absorb": factors, "weights": weights if count == 4 else None}
    fit = gf.least_squares(X, np.c_[X @ slopes + effects + noise, noise], **options)
    assert_allclose(fit.coef[:, 0] - fit.coef[:, 1], slopes, rtol=1e-11)
    assert fit.report.precision == "double"

    kept = weights > 0
    left = noise[kept] - fit.predict(X[kept], absorb=[factor[kept] for factor in factors])[:, 1]
    for factor in factors:
        dummies = sparse.csr_array((weights[kept], (factor[kept], np.arange(kept.sum()))))
        assert np.abs(dummies @ left).max() < 1e-8
    again = gf.least_squares(X, np.c_[X @ slopes + effects + noise, noise], threads=1, **options)
    assert np.array_equal(again.coef, fit.coef)
