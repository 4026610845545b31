"""The accuracy contract, against exact arithmetic."""

import exact
import gramfit as gf
import numpy as np
import pytest
import sweep
from gramfit import reference
from numpy.testing import assert_allclose


def assert_exact(X, y, lam=0.0, warns=(), **model):
    fit, warned = exact.with_warnings(gf.ridge, X, y, lam, **model)
    truth = exact.solve(X, y, lam, **model)
    assert warned == list(warns)
    assert exact.error(fit.coef, truth) <= 1e-11
    return fit, truth


@pytest.fixture
def easy(rng):
    X = rng.standard_normal((50, 3))
    return X, 7 + X @ [2.0, -1.0, 0.5] + 0.1 * rng.standard_normal(50)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_no_random_problem_is_silently_wrong(first):
    for seed in range(first, first + 50):
        sweep.check(seed)


def test_float32_far_from_zero(rng):
    Z = rng.standard_normal((30_000, 2))
    assert_exact(
        (Z + [4096, -777]).astype(np.float32), (Z @ [1, 2] + Z[::-1, 0]).astype(np.float32)
    )


@pytest.mark.parametrize(("start", "step"), [(1.8e9, 1.0), (1_800_000_000_000_000_001, 1_000_003)])
def test_timestamps_keep_their_digits(start, step, rng):
    t = start + step * np.arange(90)
    y = 0.3 * np.arange(90) + rng.standard_normal(90)
    fit, truth = assert_exact(t, y)
    assert fit.intercept == pytest.approx(float(truth.intercept), rel=1e-12)
    assert_allclose(
        fit.predict(t),
        (exact.rationals(t) * truth.coef + truth.intercept).astype(float),
        atol=1e-11,
    )


def test_raw_powers_of_years(rng):
    years = np.arange(1980.0, 2030.0)
    assert_exact(years[:, None] ** [1, 2, 3, 4], np.sin(years / 9) + 0.01 * rng.standard_normal(50))


@pytest.mark.parametrize(
    "units", [[1e7, 1e-3, 1], [1e-9] * 3, [1e150] * 3, [1e-150] * 3, [1e150, 1e-150, 1]]
)
@pytest.mark.parametrize("y_unit", [1e-150, 1, 1e150])
@pytest.mark.parametrize("lam", [0.0, 1.0])
def test_units_do_not_matter(units, y_unit, lam, easy):
    X, y = easy[0] * units, easy[1] * y_unit
    if lam and max(units) * y_unit < 1e-290:
        lam = 1e-300  # Otherwise the answer itself is too small for a double.
    fit, truth = assert_exact(X, y, lam)
    assert fit.rss == pytest.approx(float(truth.rss), rel=1e-9, abs=0)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e200), (1e-200, 1e150), (1e300, 1e300)])
def test_results_beyond_double_are_refused(x_unit, y_unit, easy):
    with pytest.raises(ValueError, match="rescale"):
        gf.ridge(easy[0] * x_unit, easy[1] * y_unit, 0.0)


@pytest.mark.parametrize("heavy", [1e12, 1e20])
@pytest.mark.parametrize("scale", [1e-150, 1, 1e130])
def test_extreme_weights(heavy, scale, easy):
    weights = np.full(50, float(scale))
    weights[[17, 33]] *= heavy
    assert_exact(*easy, weights=weights)


def test_an_outlier_in_any_row(easy):
    for row in range(0, 50, 7):
        X = easy[0].copy()
        X[row] *= 1e7
        assert_exact(X, easy[1])


@pytest.mark.parametrize("filler", [1e30, 1e300, np.nan])
def test_rows_of_weight_zero_are_absent(filler, easy):
    X, y = easy
    expected = reference.least_squares(X[30:], y[30:])
    X[:30], y[:30] = filler, -filler
    fit = gf.least_squares(X, y, weights=np.arange(50) >= 30)
    assert fit.df_resid == 16
    assert_allclose([*fit.coef, fit.noise_var], [*expected.coef, expected.noise_var], rtol=1e-11)


def test_the_intercept_is_not_penalised(easy):
    X, y = easy
    near, far = gf.ridge(X, y, 25.0), gf.ridge(X, y + 512, 25.0)
    assert_allclose([*far.coef, far.intercept], [*near.coef, near.intercept + 512], rtol=1e-12)


@pytest.mark.parametrize("noise", [1e-5, 1e-9, 1e-13, 0])
@pytest.mark.parametrize("precision", ["auto", "extended"])
def test_rss_of_a_nearly_perfect_fit(noise, precision, easy, rng):
    X = easy[0]
    y = 5 + X @ [1.0, 2.0, 3.0] + noise * rng.standard_normal(50)
    fit = gf.least_squares(X, y, precision=precision)
    assert fit.rss == pytest.approx(float(exact.solve(X, y).rss), rel=1e-9, abs=0)


def test_double_warns_of_what_it_cannot_do(easy):
    X, y = easy
    with pytest.warns(gf.AccuracyWarning, match="rss"):
        gf.least_squares(X, X[:, 0] / 3 + 1e-9 * y, precision="double")
    X[:, 0] = X[:, 1] + 1e-5 * X[:, 0]
    with pytest.warns(gf.AccuracyWarning, match=r"\d correct digits.*auto") as caught:
        fit = gf.ridge(X, y, 0.0, precision="double")
    assert caught[0].filename == __file__
    assert (fit.report.precision, fit.report.refinements) == ("double", 0)
    assert 3e4 < fit.report.condition < 1e6


@pytest.mark.parametrize("kind", ["offset", "units", "noise", "sorted", "rare dummies"])
def test_easy_data_takes_one_pass_in_double(kind, rng):
    X = rng.standard_normal((400_000, 12))
    y = rng.standard_normal(len(X)) + (kind != "noise") * X.sum(axis=1)
    X += 1e6 * (kind == "offset")
    X *= np.logspace(-8, 8, 12) if kind == "units" else 1
    if kind == "sorted":
        X[:, 0] = 1.8e9 + np.arange(len(X))
    if kind == "rare dummies":
        X[:, 6:] = X[:, 6:] > 2.5
    rows_seen = []
    counting = gf.Custom(lambda block: rows_seen.append(len(block)) or block, "x")
    for basis in (None, counting):
        report = gf.least_squares(X, y, basis=basis).report
        assert (report.precision, report.refinements) == ("double", 0)
    assert sum(rows_seen) < 1.01 * len(X)


def test_many_repeated_rows_do_not_add_up_their_rounding(easy):
    X, y = easy
    X[:, 0] = X[:, 1] + 0.05 * X[:, 0]
    fit = gf.ridge(np.tile(X, (40_000, 1)), np.tile(y, 40_000), 0.0)
    assert exact.error(fit.coef, exact.solve(X, y)) <= 1e-11


@pytest.mark.parametrize("lam", [1e-3, 1e6, 1e18, 1e40, 1e200])
@pytest.mark.parametrize(
    "penalty", [[0, 1, 5], gf.difference_penalty(3, 1), gf.difference_penalty(3)]
)
def test_penalties_of_any_strength(lam, penalty, easy):
    assert_exact(*easy, lam, penalty=penalty)


@pytest.mark.parametrize("penalty", [None, [0, 1, 5], gf.difference_penalty(3)])
def test_an_infinite_penalty_leaves_its_null_space(penalty, easy):
    fit, expected = (ridge(*easy, np.inf, penalty=penalty) for ridge in (gf.ridge, reference.ridge))
    assert_allclose(
        [*fit.coef, fit.intercept, fit.rss],
        [*expected.coef, expected.intercept, expected.rss],
        atol=1e-12,
    )


def test_each_target_may_have_its_own_lam(easy, rng):
    Y, lams = rng.standard_normal((50, 4)), [3.0, 0.0, np.inf, 3.0]
    assert_allclose(
        gf.ridge(easy[0], Y, lams).coef, reference.ridge(easy[0], Y, lams).coef, atol=1e-14
    )
