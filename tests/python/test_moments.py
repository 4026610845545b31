import operator
from concurrent.futures import ThreadPoolExecutor

import exact
import gramfit as gf
import numpy as np
import pytest
from gramfit import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

X = np.random.default_rng(4).standard_normal((60, 3))
y = X @ [1, 2, 3] + np.random.default_rng(5).standard_normal(60)
FIELDS = ("count", "total_weight", "x_mean", "y_mean", "xx", "xy", "yy")


def moments_of(X, y, weights=None, **settings):
    moments = gf.Moments(**settings)
    assert moments.update(X, y, weights) is None
    return moments


def assert_same_state(one, other):
    for name in FIELDS:
        assert_array_equal(getattr(one, name), getattr(other, name), strict=True, err_msg=name)


@given(
    cuts=st.lists(st.integers(0, 60), max_size=12),
    order=st.randoms(use_true_random=False),
    precision=st.sampled_from(["double", "extended"]),
    offset=st.sampled_from([0, 1.8e9, 1e13]),
    unit=st.sampled_from([1, 1e-150, 1e130]),
    merged=st.booleans(),
)
def test_any_split_and_order_keeps_the_contract(cuts, order, precision, offset, unit, merged):
    inputs, weights = (X + [offset, 0, 0]) * unit, np.arange(60) % 5
    inputs[30:, 1] += 1000 * unit  # Chunks with very different means.
    chunks = [(inputs[r], y[r], weights[r]) for r in np.split(np.arange(60), sorted(cuts))]
    order.shuffle(chunks)
    total = sum(
        moments_of(*chunk, precision=precision) for chunk in (chunks if merged else chunks[:1])
    )
    for chunk in [] if merged else chunks[1:]:
        total.update(*chunk)
    assert exact.error(total.least_squares().coef, exact.solve(inputs, y, weights=weights)) <= 1e-11


def test_the_fields_are_the_centred_sums():
    Y, w = np.column_stack([y, y**2]), np.arange(60.0)
    moments = moments_of(X, Y, w)
    Z = np.hstack([X, Y])
    S = reference.gram(Z - np.average(Z, axis=0, weights=w), weights=w)
    expected = (59, w.sum(), w @ X / w.sum(), w @ Y / w.sum(), S[:3, :3], S[:3, 3:], np.diag(S)[3:])
    for name, value in zip(FIELDS, expected, strict=True):
        assert_allclose(getattr(moments, name), value, rtol=1e-12, err_msg=name)
    assert moments_of(X, y).xy.shape == (3,)
    with pytest.raises(AttributeError):
        moments.count = 3


@pytest.mark.parametrize("intercept", [None, False])
@pytest.mark.parametrize("step", [1, 25])
@pytest.mark.parametrize("degree", [1, 2])
def test_every_estimator_matches_the_reference(intercept, step, degree):
    w, Phi = 1 + np.arange(60) % 3, reference.polynomial(X, degree)
    moments = gf.Moments(gf.Polynomial(2) if degree == 2 else None)
    for i in range(0, 60, step):
        moments.update(X[i : i + step], y[i : i + step], w[i : i + step])
    model, prior = (
        {"intercept": intercept is None, "weights": w},
        {"noise_var": 2, "prior_var": 1, "prior_mean": 1},
    )
    fit, expected = (
        moments.least_squares(intercept=intercept),
        reference.least_squares(Phi, y, **model),
    )
    assert_allclose(
        [*fit.stderr, fit.r2, fit.bic], [*expected.stderr, expected.r2, expected.bic], rtol=1e-10
    )
    fit, expected = (
        moments.bayes(intercept=intercept, **prior),
        reference.bayes(Phi, y, **prior, **model),
    )
    assert_allclose(
        [*fit.coef, fit.log_evidence], [*expected.coef, expected.log_evidence], rtol=1e-10
    )
    lams = [0, 1, np.inf]
    assert_allclose(
        moments.ridge_cv(lams, intercept=intercept).scores,
        reference.ridge_cv(Phi, y, lams, cv="gcv", **model).scores,
    )


def test_a_stream_may_start_singular():
    inputs, moments = np.column_stack([X[:, 0], np.repeat([998.2, 998.9, 997.6], 20)]), gf.Moments()
    moments.update(inputs[:20], y[:20])
    with pytest.warns(gf.RankWarning, match="'x1'"):
        assert moments.least_squares().coef[1] == 0
    moments.update(inputs[20:], y[20:])
    assert exact.error(moments.least_squares().coef, exact.solve(inputs, y)) <= 1e-11


@pytest.mark.parametrize("gap", [1e-5, 1e-9])
def test_double_points_to_extended(gap):
    inputs = np.column_stack([X[:, 0], X[:, 0] + gap * X[:, 1]])
    with pytest.warns((gf.AccuracyWarning, gf.RankWarning), match='precision="extended"') as caught:
        moments_of(inputs, y, precision="double").ridge(0)
    assert gf.AccuracyWarning in [warning.category for warning in caught]
    for precision in ("auto", "extended"):
        fit = moments_of(inputs, y, precision=precision).ridge(0)
        assert exact.error(fit.coef, exact.solve(inputs, y)) <= 1e-11


def test_by_default_only_the_chunks_that_need_it_are_summed_in_double_double():
    assert moments_of(X, y).ridge(0).report.precision == "double"
    assert moments_of(X, X[:, 0] + 1e-9 * y).ridge(0).report.precision == "extended"


def test_a_nearly_perfect_ridge_fit_warns_those_who_read_its_rss():
    fit = moments_of(X, X[:, 0] + 1e-9 * y, precision="double").ridge(0)
    with pytest.warns(gf.AccuracyWarning, match="rss"):
        assert fit.rss < 1e-12


def test_many_single_rows_do_not_wear_the_sums_down():
    moments = gf.Moments()
    for _ in range(2000):
        for i in range(60):
            moments.update(X[i : i + 1], y[i : i + 1])
    assert_allclose(moments.xx / 2000, exact.solve(X, y).G.astype(float), rtol=0, atol=1e-13)


def test_decay_is_explicit_weights_with_an_honest_noise_variance(rng):
    inputs = rng.standard_normal((3000, 2))
    targets, moments = inputs @ [1, -1] + 0.5 * rng.standard_normal(3000), gf.Moments()
    for i in range(0, 3000, 10):
        assert moments.decay(0.99) is None
        moments.update(inputs[i : i + 10], targets[i : i + 10])
    weights, fit = np.repeat(0.99 ** np.arange(300)[::-1], 10), moments.least_squares()
    assert_allclose(fit.coef, reference.ridge(inputs, targets, 0, weights=weights).coef, rtol=1e-11)
    assert moments.count == pytest.approx(weights.sum())
    assert fit.noise_var == pytest.approx(0.25, rel=0.1)


def test_moments_that_have_faded_away_start_afresh():
    moments = moments_of(X + 5, -y)
    for _ in range(4):
        moments.decay(1e-100)
    moments.update(X, y)
    assert_allclose(moments.ridge().coef, reference.ridge(X, y).coef)


def interrupt(rows):
    if (rows == 99).any():
        raise KeyboardInterrupt
    return rows


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (ValueError, (np.vstack([X, X * np.nan]), np.tile(y, 2))),
        (ValueError, (X[:1] * np.inf, y[:1])),
        (ValueError, (X[:, :2], y)),
        (ValueError, (X, y[:, None])),
        (ValueError, (X[:1], y[:1], [-1])),
        (KeyboardInterrupt, (np.vstack([np.tile(X, (9, 1)), X * 0 + 99]), np.tile(y, 10))),
    ],
)
def test_a_failed_update_changes_nothing(error, arguments):
    moments = moments_of(
        X, y, basis=gf.Custom(interrupt, "x") if error is KeyboardInterrupt else None
    )
    before = moments.copy()
    with pytest.raises(error):
        moments.update(*arguments)
    assert_same_state(moments, before)


def test_a_failed_or_empty_first_update_fixes_no_shape():
    moments = gf.Moments()
    moments.update([], [])
    with pytest.raises(ValueError, match="NaN"):
        moments.update([np.nan], [[1, 2]])
    with pytest.raises(ValueError, match="empty"):
        moments.ridge()
    moments.update(X, y)
    assert_same_state(moments, moments_of(X, y) + gf.Moments())


def test_updates_from_several_threads_all_count():
    moments = gf.Moments()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda i: moments.update(X[i % 60 :][:1], y[i % 60 :][:1]), range(3000)))
    assert moments.count == 3000
    assert_allclose(moments.ridge(0).coef, reference.ridge(X, y, 0).coef, rtol=1e-12)


@pytest.mark.parametrize(
    ("message", "other"),
    [
        ("3 and 2 columns", moments_of(X[:, :2], y)),
        ("1-D", moments_of(X, X)),
        ("Linear.. and Polynomial.2", moments_of(X, y, basis=gf.Polynomial(2))),
        ("Linear.. and Constant", gf.Moments(gf.Constant())),
    ],
)
def test_a_merge_of_unlike_moments_names_the_difference(message, other):
    with pytest.raises(ValueError, match=message):
        operator.add(moments_of(X, y), other)


@pytest.mark.parametrize("factor", [0, -1, 1.5, np.nan])
def test_an_impossible_decay_is_refused(factor):
    with pytest.raises(ValueError, match="decay factor"):
        moments_of(X, y).decay(factor)
