"""Each rolling or grouped fit is the single fit of its rows."""

import datetime
import pickle
import warnings

import exact
import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from gramfit import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal


def problem(rng, rows, cols, targets=None):
    X = rng.normal(size=(rows, cols)) * 10.0 ** rng.integers(-1, 2, cols) + rng.integers(0, 3, cols)
    Y = X @ rng.normal(size=(cols, targets or 1)) + rng.normal(size=(rows, targets or 1))
    return X, Y if targets else Y[:, 0]


def assert_is_the_fit(fits, at, Phi, y, weights, lam=0.0, intercept=True, fewest=1, decay=1.0):
    """`at` is the index of one fit and target, and the weights are 0 outside its rows."""
    i, k = at[0], at[1:]
    count = np.count_nonzero(weights)
    assert fits.count[at] == count
    if count < max(fewest, 0 if lam else Phi.shape[1] + intercept):
        assert np.isnan([*fits.coef[i, :, *k], fits.intercept[at], fits.rss[at], fits.r2[at]]).all()
        return
    common = {"weights": weights, "intercept": intercept}
    expected = (
        reference.ridge(Phi, y, lam, **common) if lam else reference.least_squares(Phi, y, **common)
    )
    assert_allclose(fits.coef[i, :, *k], expected.coef, rtol=1e-7, atol=1e-9)
    assert fits.intercept[at] == pytest.approx(expected.intercept, rel=1e-7, abs=1e-9)
    assert fits.rss[at] == pytest.approx(expected.rss, rel=1e-8, abs=1e-15)
    factors = decay * (weights > 0)
    df = factors.sum() ** 2 / (factors @ factors) - Phi.shape[1] - intercept
    if fits.stderr is not None and df > 2:
        wider = np.sqrt(expected.df_resid / df)
        assert fits.r2[at] == pytest.approx(expected.r2)
        assert_allclose(fits.stderr[i, :, *k], wider * expected.stderr, rtol=1e-6)
        assert fits.intercept_stderr[at] == pytest.approx(
            wider * expected.intercept_stderr, rel=1e-6
        )


@settings(max_examples=120)
@given(
    seed=st.integers(0, 10_000),
    cols=st.sampled_from([1, 2, 5, 9]),
    window=st.sampled_from([None, 12, 130, 400]),
    groups=st.sampled_from([0, 1, 4]),
    halflife=st.sampled_from([None, None, 3.5, 90]),
    lam=st.sampled_from([0.0, 0.0, 2.5]),
    flags=st.lists(st.booleans(), min_size=5, max_size=5),
)
def test_each_window_is_the_fit_of_its_rows(seed, cols, window, groups, halflife, lam, flags):
    timed, weighted, gaps, intercept, extended = flags
    rng, rows = np.random.default_rng(seed), 900
    X, Y = problem(rng, rows, cols, 3)
    by = (
        rng.choice(groups, rows, p=np.arange(1, groups + 1) / sum(range(groups + 1)))
        if groups
        else None
    )
    time = (
        np.cumsum(rng.choice([0, 1, 2, 300], rows, p=[0.3, 0.5, 0.197, 0.003])) if timed else None
    )
    weights = rng.choice([0, 0.5, 3], rows, p=[0.1, 0.4, 0.5]) if weighted else np.ones(rows)
    if gaps:
        X[rng.random(rows) < 0.03, 0] = Y[rng.random(rows) < 0.1, 1] = np.nan
    fits = gf.rolling(
        X,
        Y,
        window,
        min_rows=3,
        by=by,
        time=time,
        halflife=halflife,
        lam=lam,
        stderr=lam == 0,
        intercept=intercept,
        weights=weights if weighted else None,
        missing="drop" if gaps else "raise",
        precision="extended" if extended else "auto",
    )
    for i in [0, 11, rows - 1, *rng.integers(rows, size=12)]:
        mine = (np.arange(rows) <= i) & (by == by[i] if groups else True)
        age = np.cumsum(mine[::-1])[::-1] - 1
        inside = mine & (
            True if window is None else time > time[i] - window if timed else age < window
        )
        decay = 0.5 ** (age / halflife) if halflife else 1
        own = inside * weights * decay
        for k in range(3):
            present = ~np.isnan(X[:, 0] + Y[:, k])
            assert_is_the_fit(fits, (i, k), X, Y[:, k], own * present, lam, intercept, 3, decay)


@pytest.mark.parametrize("window", [30, 9000, None])
def test_long_series_give_the_same_bits_on_any_threads(window, rng):
    X, y = problem(rng, 40_000, 2)
    fits = gf.rolling(X, y, window, stderr=True)
    assert_array_equal(fits.coef, gf.rolling(X, y, window, stderr=True, threads=1).coef)
    for i in [8191, 8192, 8998, 8999, 16_384, 39_999]:
        inside = (np.arange(40_000) <= i) & (np.arange(40_000) > i - (window or 1e9))
        assert_is_the_fit(fits, (i,), X, y, inside * 1.0, fewest=window or 1)


@pytest.mark.parametrize("where", ["x", "y", "x and y", "row"])
@pytest.mark.parametrize("halflife", [None, 2])
def test_an_outlier_spoils_no_window_while_it_passes_or_after(where, halflife, rng):
    X, y = problem(rng, 150, 3)
    X[:, 2] = 1.7e9 + 60 * np.arange(150)
    X[60, : {"x": 1, "y": 0, "x and y": 1, "row": 2}[where]] = 1e12
    y[60] = 1e12 if "y" in where else y[60]
    fits = gf.rolling(X, y, 20, halflife=halflife)
    weights = None if halflife is None else 0.5 ** (np.arange(19, -1, -1) / halflife)
    for i in [19, 59, 60, 61, 70, 79, 80, 81, 100, 149]:
        rows = slice(i - 19, i + 1)
        assert exact.error(fits.coef[i], exact.solve(X[rows], y[rows], 0, weights)) <= 1e-11


def test_an_outlier_fades_from_an_exponentially_weighted_fit(rng):
    X, y = problem(rng, 700, 2)
    X[0, 0], X[:, 1] = 1e12, 1.7e9 + np.arange(700)
    fits, weights = gf.rolling(X, y, None, halflife=4), 0.5 ** (np.arange(699, -1, -1) / 4)
    assert exact.error(fits.coef[-1], exact.solve(X, y, 0, weights)) <= 1e-11


@pytest.mark.parametrize("basis", [None, gf.Polynomial(3)])
def test_integer_stamps_are_exact(basis, rng):
    steps, y = np.cumsum(rng.integers(1, 40, 90)), rng.normal(size=90)
    stamps = steps + (1_700_000_000 if basis else 1_700_000_000_000_000_000)
    fits, near = gf.rolling(stamps, y, 25, basis=basis), gf.rolling(steps, y, 25, basis=basis)
    assert_allclose(fits.coef[:, -1], near.coef[:, -1], rtol=1e-9)
    assert_allclose(fits.predict(stamps), near.predict(steps), atol=1e-10)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    lam=st.sampled_from([0.0, 0.7]),
    flags=st.lists(st.booleans(), min_size=3, max_size=3),
)
def test_each_group_is_the_fit_of_its_rows(seed, lam, flags):
    shuffled, scattered, intercept = flags
    rng = np.random.default_rng(seed)
    keys = rng.choice(10**17 if scattered else 30, 13, replace=False) - 7
    by = np.repeat(
        np.sort(keys), rng.permutation([1, 2, 4, 5, 9, 9, 30, 31, 255, 256, 257, 700, 3000])
    )
    by = rng.permutation(by) if shuffled else by
    X, Y = problem(rng, len(by), 3, 2)
    Y[rng.random(len(by)) < 0.1, 0] = np.nan
    weights = rng.uniform(0.5, 2, len(by))
    fits = gf.grouped(
        X, Y, by, lam=lam, stderr=lam == 0, weights=weights, intercept=intercept, missing="drop"
    )
    assert_array_equal(fits.keys, np.sort(keys))
    for g, key in enumerate(fits.keys):
        for k in range(2):
            assert_is_the_fit(
                fits, (g, k), X, Y[:, k], weights * (by == key) * ~np.isnan(Y[:, k]), lam, intercept
            )
    own = np.searchsorted(fits.keys, by)
    assert_allclose(
        fits.predict(X, by), fits.intercept[own] + np.einsum("nm,nmk->nk", X, fits.coef[own])
    )


def test_many_targets_are_each_fitted_as_if_alone(rng):
    X, Y = problem(rng, 120, 3, 70)
    Y[50, [3, 40]] = Y[9, 69] = np.nan
    fits = gf.rolling(X, Y, 30, min_rows=10, missing="drop")
    for k in (0, 3, 33, 40, 68, 69):
        for i in (20, 60, 119):
            inside = (np.arange(120) <= i) & (np.arange(120) > i - 30) & ~np.isnan(Y[:, k])
            assert_is_the_fit(fits, (i, k), X, Y[:, k], inside * 1.0)


@pytest.mark.parametrize("lam", [0.0, 0.5])
def test_dependence_that_the_terms_imply_gives_the_least_norm(lam, rng):
    X = np.column_stack([rng.uniform(size=300), np.arange(300) % 3])
    y, basis = rng.normal(size=300), gf.BSpline([0, 0.5, 1]).on(0) + gf.Categorical().on(1)
    fits = gf.rolling(X, y, 100, basis=basis, lam=lam, stderr=lam == 0)
    assert_allclose(fits.coef[-1], reference.ridge(basis(X)[200:], y[200:], lam).coef, atol=1e-9)
    if lam == 0:
        single = gf.least_squares(X[200:], y[200:], basis=basis)
        assert_allclose(fits.stderr[-1], single.stderr, rtol=1e-8)
        assert fits.intercept_stderr[-1] == pytest.approx(single.intercept_stderr)


@pytest.mark.parametrize("fault", ["constant", "rounded copy"])
def test_dependent_columns_spoil_their_own_fits_alone(fault, rng):
    X, y = problem(rng, 100, 3)
    X[40:60, 1] = 0.1 if fault == "constant" else X[40:60, 0] / 3 + 0.1
    with pytest.warns(gf.RankWarning, match="11 of the 100 fits") as caught:
        fits = gf.rolling(X, y, 10)
    assert len(caught) == 1
    assert list(np.flatnonzero(np.isnan(fits.intercept))) == [*range(9), *range(49, 60)]
    with pytest.warns(gf.RankWarning, match="1 of the 5 fits"):
        fits = gf.grouped(X, y, np.arange(100) // 20)
    assert list(np.isnan(fits.r2)) == [False, False, True, False, False]
    assert np.isfinite(gf.rolling(X, y, 10, lam=0.1).coef[9:]).all()


@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_extreme_magnitudes_are_fitted(scale, rng):
    X, y = problem(rng, 40, 2)
    assert_allclose(gf.rolling(X * scale, y, 10).coef * scale, gf.rolling(X, y, 10).coef, rtol=1e-9)


def test_a_perfect_fit_and_an_infinite_lam(rng):
    X = rng.integers(-9, 9, (50, 2))
    fits = gf.rolling(X, X @ [2, -1] + 5, 12)
    assert_allclose(fits.coef[11:], [[2, -1]] * 39)
    assert (fits.rss[11:] == 0).all()
    flat = gf.rolling(X, X[:, 0], 5, lam=np.inf)
    assert_allclose(flat.intercept, pd.Series(X[:, 0]).rolling(5).mean(), atol=1e-14)


def test_r2_is_centred_where_the_columns_can_express_a_constant(rng):
    X, y = problem(rng, 40, 1)
    for more in (np.ones((40, 1)), np.eye(2)[np.arange(40) % 2]):
        fits = gf.rolling(np.hstack([X, more]), y, 40, intercept=False)
        assert fits.r2[-1] == pytest.approx(reference.least_squares(np.hstack([X, more]), y).r2)


def test_one_pass_in_double_warns_where_it_falls_short(rng):
    x = rng.normal(size=60)
    X = np.column_stack([x, x + 1e-4 * rng.normal(size=60)])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gf.rolling(X, x + rng.normal(size=60), 30, precision="double")
    assert [warning.category for warning in caught] == [gf.AccuracyWarning]


def test_a_lag_takes_the_fit_of_an_earlier_row_or_time_of_the_group(rng):
    X, y = problem(rng, 8, 1)
    by, time = list("abababab"), [1, 1, 1, 2, 2, 2, 5, 3]
    cases = [
        ({}, 1, [-1, 0, 1, 2, 3, 4, 5, 6]),
        ({"by": by}, 2, [-1, -1, -1, -1, 0, 1, 2, 3]),
        ({"by": by, "time": time}, 1, [-1, -1, -1, 1, 2, 1, 4, 5]),
        ({"by": by, "time": time}, 0, range(8)),
    ]
    for arguments, lag, used in cases:
        fits = gf.rolling(X, y, None, lam=1.0, min_rows=1, **arguments)
        expected = [
            fits.intercept[j] + X[i] @ fits.coef[j] if j >= 0 else np.nan
            for i, j in enumerate(used)
        ]
        assert_allclose(pickle.loads(pickle.dumps(fits)).predict(X, lag=lag), expected)


DAYS = pd.DataFrame(
    {
        "day": pd.to_datetime("2024-01-01") + pd.to_timedelta([0, 1, 1, 2, 5, 6, 7, 7], "D"),
        "shop": list("babababa"),
        "count": [1.0, 4, 2, 8, 5, 7, 3, 9],
        "y": [2.0, 1, 5, 3, 4, 9, 1, 6],
    },
    index=list("stuvwxyz"),
)


@pytest.mark.parametrize(
    "convert", [lambda f: f, pl.from_pandas, lambda f: pa.table(f.reset_index(drop=True))]
)
def test_frames_come_back_as_the_callers_kind(convert):
    frame = convert(DAYS)
    for window in ("3d", datetime.timedelta(days=2.5), np.timedelta64(72, "h"), pd.Timedelta("3D")):
        fits = gf.rolling(frame, "y", window, time="day", basis=gf.Linear().on("count"))
        assert list(fits.count) == [1, 2, 3, 4, 1, 2, 3, 4]
    table = fits.to_frame()
    assert type(table) is type(frame)
    assert_array_equal(np.asarray(table["count"]), fits.coef[:, 0])
    assert_array_equal(np.asarray(table["count_"]), fits.count)

    groups = gf.grouped(frame, ["y"], "shop", basis=gf.Linear().on("count"), stderr=True)
    twin = pickle.loads(pickle.dumps(groups))
    assert_array_equal(twin.predict(frame), groups.predict(frame, DAYS.shop.tolist()))
    keyed = twin.to_frame()
    assert_array_equal(np.asarray(keyed["count_stderr"]), groups.stderr[:, 0, 0])
    if frame is DAYS:
        assert table.index.equals(DAYS.index)
        keyed = keyed.reset_index()
    assert np.asarray(keyed["shop"]).tolist() == ["a", "b"]
    assert gf.grouped(frame, "y", "day", basis=gf.Polynomial(0).on("y")).keys[0] == np.datetime64(
        "2024-01-01"
    )


def test_a_null_key_is_missing_data_and_keys_follow_their_dtype():
    frame = DAYS.drop(columns="day").assign(shop=pd.Categorical([*"baba", None, *"aba"], [*"zba"]))
    with pytest.raises(ValueError, match="by has an empty cell at row 4"):
        gf.grouped(frame, "y", "shop")
    fits = gf.grouped(frame, "y", "shop", missing="drop")
    assert (list(fits.keys), list(fits.count), fits.feature_names) == (
        ["b", "a"],
        [3, 4],
        ["count"],
    )
    assert list(np.isnan(fits.predict(frame))) == [i == 4 for i in range(8)]
    assert list(gf.rolling(frame, "y", 2, by="shop", missing="drop").count) == [
        1,
        1,
        2,
        2,
        0,
        2,
        2,
        2,
    ]


X8, Y8 = np.arange(8.0) ** 2, DAYS.y.to_numpy()


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("backwards at row 3", lambda: gf.rolling(X8, Y8, 2, time=[0, 1, 1, 0, 2, 1, 3, 4])),
        ("window is 1 for 2 coefficients", lambda: gf.rolling(X8, Y8, 1)),
        ("window is 0", lambda: gf.rolling(X8, Y8, 0)),
        ("window is 2.5", lambda: gf.rolling(X8, Y8, 2.5)),
        ("window is '3d'", lambda: gf.rolling(X8, Y8, "3d")),
        ("window is 3, but time holds dates", lambda: gf.rolling(X8, Y8, 3, time=DAYS.day)),
        ("min_rows is 4", lambda: gf.rolling(X8, Y8, 3, min_rows=4)),
        ("halflife is 0", lambda: gf.rolling(X8, Y8, 3, halflife=0)),
        ("lam is -1", lambda: gf.rolling(X8, Y8, 3, lam=-1)),
        ("standard errors are", lambda: gf.rolling(X8, Y8, 3, lam=1, stderr=True)),
        ("y has a NaN at row 5", lambda: gf.rolling(X8, np.where(X8 > 20, np.nan, 0), 3)),
        (
            "X has an infinity at row 7",
            lambda: gf.grouped([*Y8[1:], np.inf], Y8, X8, missing="drop"),
        ),
        ("weights has -1 at row 0", lambda: gf.rolling(X8, Y8, 3, weights=X8 - 1)),
        (r"by has shape \(7, 1\)", lambda: gf.grouped(X8, Y8, X8[1:])),
        ("the key 5 at row 0", lambda: gf.grouped(X8, Y8, X8 > 9).predict([1], [5])),
        ("X has 7 rows and 8 were", lambda: gf.rolling(X8, Y8, 3).predict(X8[1:])),
        ("lag is -1", lambda: gf.rolling(X8, Y8, 3).predict(X8, lag=-1)),
        ("a lam of its own", lambda: gf.rolling(X8, Y8, 8, basis=gf.Smooth(4))),
    ],
)
def test_bad_input_is_named(message, call):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
