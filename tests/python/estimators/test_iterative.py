"""Sparse fits with no Gram matrix."""

import gramfit as gf
import numpy as np
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import TimeSeriesSplit

USED, ROWS, COLS = 60, 150_000, 200_000


def problem(hard=False):
    """A small problem within a huge one: the other columns are empty, and the other rows absent."""
    rng = np.random.default_rng(0)
    dense = (
        rng.integers(1, 9, (300, USED))
        * (rng.random((300, USED)) < 1 / np.arange(1, USED + 1) ** 0.6)
        * 1.0
    )
    if hard:
        dense[:, 1], dense[:, 2], dense[:, 3] = dense[:, 0], 5.0, 2000 + dense[:, 3]
    y = dense @ rng.normal(size=(USED, 2)) + 10 * rng.normal(size=(300, 2))
    weights = rng.uniform(1, 2, 300)
    X = sparse.csr_array(dense)
    X.resize((ROWS, COLS))
    return (dense, y, weights), (
        X,
        np.pad(y, [(0, ROWS - 300), (0, 0)]),
        np.pad(weights, (0, ROWS - 300)),
    )


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("lam", [1e-3, [30.0, np.inf]])
def test_ridge_is_within_the_contract(hard, intercept, lam):
    (dense, y, w), (X, Y, W) = problem(hard)
    penalty = np.linspace(1, 4000, COLS)
    fit = gf.ridge(X, Y, lam, weights=W, intercept=intercept, penalty=penalty)
    common = {"weights": w, "intercept": intercept, "penalty": penalty[:USED]}
    expected = gf.ridge(dense, y, lam, precision="extended", **common)
    assert_allclose(expected.coef, reference.ridge(dense, y, lam, **common).coef, atol=1e-7)
    norms = np.linalg.norm(dense - intercept * dense.mean(axis=0), axis=0)[:, None]
    error = np.linalg.norm(norms * (fit.coef[:USED] - expected.coef))
    assert error <= 1e-11 * np.linalg.norm(norms * expected.coef)
    assert not fit.coef[USED:].any()
    assert_allclose(fit.rss, expected.rss, rtol=1e-9)
    assert_allclose(fit.predict(X)[:300], expected.predict(dense), atol=1e-8)


def test_the_threads_change_no_bit():
    (_, _, _), (X, Y, _) = problem()
    assert_array_equal(*(gf.ridge(X, Y[:, 0], threads=threads).coef for threads in (1, 3)))


def test_folds_score_as_the_reference_does():
    (dense, y, w), (X, Y, W) = problem()
    lams, cv = [3.0, 1e5, 0.01], list(TimeSeriesSplit(2).split(dense))
    fit = gf.ridge_cv(X, Y[:, 0], lams, cv=cv, weights=W)
    expected = reference.ridge_cv(dense, y[:, 0], lams, cv=cv, weights=w)
    assert_allclose(fit.scores, expected.scores, rtol=1e-8)
    assert_allclose(fit.coef[:USED], expected.coef, atol=1e-9)
    assert_allclose(
        fit.path[2, :USED], reference.ridge(dense, y[:, 0], 0.01, weights=w).coef, atol=1e-9
    )


def test_the_search_finds_the_optimum():
    (dense, y, w), (X, Y, W) = problem()
    fit = gf.ridge_cv(X[:, :60_000], Y[:, 0], cv=np.arange(ROWS) % 2, weights=W)
    grid = reference.ridge_cv(
        dense, y[:, 0], np.logspace(0, 3, 40), cv=np.arange(300) % 2, weights=w
    )
    assert fit.scores.min() <= grid.scores.min() * (1 + 1e-3)


@pytest.mark.parametrize(
    "call",
    [
        gf.least_squares,
        gf.bayes,
        gf.ridge_cv,
        lambda X, y: gf.ridge(X, y, 0.0),
        lambda X, y: gf.ridge(X, y, penalty=np.arange(COLS)),
        lambda X, y: gf.ridge_cv(X, y, [0, 1], cv=3),
    ],
)
def test_what_needs_the_dense_matrix_is_refused_and_names_ridge(call):
    with pytest.raises(MemoryError, match=r"\d+ GB.*use ridge, or ridge_cv with folds"):
        call(*problem()[1][:2])


def test_a_bad_value_is_named():
    X, Y, _ = problem()[1]
    Y[77, 1] = np.inf
    with pytest.raises(ValueError, match="y has an infinity at row 77, column 1"):
        gf.ridge(X, Y)


def test_the_search_goes_on_to_features_in_smaller_units(rng):
    words = sparse.random_array((4000, 2500), density=0.003, rng=rng, format="csr")
    prices = rng.normal(size=(4000, 2))
    y = words @ rng.normal(size=2500) + 0.1 * prices[:, 0] + 0.3 * rng.normal(size=4000)
    X = sparse.hstack([words, 1e4 * prices]).tocsr()
    known = gf.ridge_cv(X, y, [0.01, 0.1, 1.0], cv=3).scores.min()
    assert gf.ridge_cv(X, y, cv=3).scores.min() <= 1.001 * known
