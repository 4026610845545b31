"""Rows with gaps."""

import pickle

import dask.array as da
import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gramfit import reference
from libraries import each_library
from numpy.testing import assert_allclose, assert_array_equal

ESTIMATORS = [gf.least_squares, gf.ridge, gf.ridge_cv, gf.bayes]


def data(rows=700, cols=3, targets=()):
    """X, y and weights with gaps, and the rows that have none."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, cols))
    y = X @ rng.normal(size=(cols, *targets)) + rng.normal(size=(rows, *targets))
    weights = rng.uniform(1, 2, rows)
    for values in (X, y, weights):
        values.flat[rng.choice(values.size, rows // 20)] = np.nan
    return X, y, weights, ~np.isnan(np.column_stack([X, y, weights])).any(axis=1)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("rows", "cols"), [(700, 3), (20_000, 12), (60, 150)])
@pytest.mark.filterwarnings("ignore::gramfit.RankWarning")
def test_the_fit_is_that_of_the_whole_rows(estimator, order, rows, cols):
    X, y, weights, whole = data(rows, cols, (2,))
    X = np.asarray(X, order=order)
    fit = estimator(X, y, weights=weights, missing="drop")
    assert fit.n_dropped == (~whole).sum()
    assert_allclose(fit.coef, estimator(X[whole], y[whole], weights=weights[whole]).coef, rtol=1e-6)


@each_library
def test_frames_give_the_references_statistics_and_nan_at_gaps(convert):
    X, y, _, _ = data()
    X[:, 1] = np.round(X[:, 1])
    gaps, whole = np.isnan(X).any(axis=1), ~np.isnan(X.sum(axis=1) + y)
    frame = convert(pd.DataFrame(X, columns=list("abc")).assign(unread=np.nan))
    basis = gf.Linear().on(["a", "b", "c"])
    fit = pickle.loads(pickle.dumps(gf.least_squares(frame, y, basis=basis, missing="drop")))
    expected = reference.least_squares(X[whole], y[whole])
    assert (fit.n_dropped, fit.df_resid) == ((~whole).sum(), expected.df_resid)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-10)
    assert_allclose(fit.predict(frame), expected.predict(X), rtol=1e-9)
    assert_allclose(fit.predict_std(frame), expected.predict_std(X), rtol=1e-9)
    assert_array_equal(np.isnan(fit.predict_interval(frame)[0]), gaps)
    with pytest.raises(ValueError, match='missing="drop"'):
        gf.least_squares(frame, y, basis=basis)


@pytest.mark.parametrize(
    "make",
    [
        lambda values: pl.DataFrame({"t": values}),
        lambda values: pd.DataFrame({"t": pd.array(values, dtype="Int64")}),
        lambda values: np.ma.masked_equal([v or 0 for v in values], 0),
        list,
    ],
)
def test_integers_beside_a_gap_keep_their_digits(make):
    stamps = [2**62 + 1, None, 2**62 + 2, 2**62 + 4]
    fit = gf.least_squares(make(stamps), [1.0, 7.0, 2.0, 4.0], missing="drop")
    assert (fit.coef[0], fit.n_dropped) == (pytest.approx(1, rel=1e-12), 1)


def test_infinity_is_never_missing_but_absent_rows_are_not_checked():
    X = np.array([[np.nan, np.inf], [np.nan, 0], [1, 0], [0, 1], [2, 2], [3, np.inf]])
    y, weights = np.arange(6.0), np.array([1, 0, 1, 1, 1, 0.0])
    fit = gf.ridge(X, y, weights=weights, missing="drop")
    assert fit.n_dropped == 1
    for call in (lambda: gf.ridge(X, y, missing="drop"), lambda: fit.predict(X)):
        with pytest.raises(ValueError, match="an infinity at row 5, column 1"):
            call()


def test_dropping_every_row_names_the_emptiest_columns():
    frame = pd.DataFrame({"full": 1.0, "some": [np.nan, 1, 2], "most": [1, np.nan, np.nan]})
    with pytest.raises(ValueError, match="'most' of X lacks 2, column 'some' of X lacks 1;"):
        gf.ridge(frame, [1, 2, 3], missing="drop")
    with pytest.raises(ValueError, match="missing is 'skip'; choose"):
        gf.ridge(frame, [1, 2, 3], missing="skip")


def test_moments_count_dropped_rows_through_merges_files_and_dask(tmp_path):
    X, y, weights, whole = data()
    parts = [gf.Moments(), gf.Moments()]
    for part, rows in zip(parts, (np.isnan(y), ~np.isnan(y)), strict=True):
        part.update(X[rows], y[rows], weights[rows], missing="drop")
    sum(parts).save(tmp_path / "file")
    spread = gf.dask.moments(da.from_array(X, 100), y, weights, missing="drop")
    expected = reference.ridge(X[whole], y[whole], weights=weights[whole])
    for moments in (gf.Moments.load(tmp_path / "file"), spread):
        assert moments.n_dropped == moments.ridge().n_dropped == (~whole).sum()
        assert_allclose(moments.ridge().predict(X), expected.predict(X), rtol=1e-9)
