"""Jobs whose cost once grew faster than their size. At these sizes that would take hours."""

import functools
import operator
import pickle

import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from gramfit import reference
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

pytestmark = pytest.mark.filterwarnings("ignore:the best lam")


@pytest.mark.parametrize("factor", [gf.Linear(), gf.Polynomial(1)])
def test_a_product_of_many_factors(factor, rng):
    X = rng.uniform(0.9, 1.1, (50, 48))
    basis = functools.reduce(operator.mul, [factor.on(j) for j in range(48)])
    assert gf.least_squares(X, 3 * X.prod(axis=1), basis=basis).coef == pytest.approx([3])


NESTED = (gf.Categorical().on(0) * gf.Categorical().on(1)).shrunk()


def rooms(rng, schools):
    room = np.repeat(np.arange(3 * schools), 3)
    y = rng.normal(size=3 * schools)[room] + rng.normal(size=len(room))
    return np.column_stack([room // 3, room]), y


def test_a_nested_effect_has_columns_for_the_cells_with_rows(rng):
    X, y = rooms(rng, 25)
    fit = pickle.loads(pickle.dumps(gf.additive(X, y, basis=NESTED)))
    expected = reference.additive(reference.categorical(X[:, 1]), y, [np.ones(75)], fit.lams)
    assert fit.feature_names[4] == "x0[1]:x1[4]"
    assert_allclose(fit.coef, expected.coef, atol=1e-10)
    assert_allclose(fit.basis(X), reference.categorical(X[:, 1]))
    # A cell without rows has the prior, as it would with a column of its own.
    variance = fit.terms[0].variances[0] + expected.intercept_stderr**2
    assert fit.predict([[0, 70]]) == pytest.approx([expected.intercept])
    assert fit.predict_std([[0, 70]], noise=False) == pytest.approx([np.sqrt(variance)])
    X[:3, 0] = 7
    assert "x0[7]:x1[0]" in gf.additive(X, y, basis=fit.basis).feature_names


def test_a_nested_effect_of_many_levels(rng):
    assert gf.additive(*rooms(rng, 20_000), basis=NESTED).coef.shape == (60_000,)


def test_a_small_product_keeps_every_cell(rng):
    assert gf.additive(*rooms(rng, 5), basis=NESTED).coef.shape == (75,)


@pytest.mark.parametrize("lags", [255, 256, 700, 1499])
def test_lags_longer_than_a_block(lags, rng):
    X, y, w = rng.normal(size=(1600, 2)), rng.normal(size=1600), np.arange(1600) % 16 > 0
    Z = np.column_stack([X[w], np.ones(1500)])
    scores = np.linalg.pinv(Z).T * (y[w] - Z @ np.linalg.lstsq(Z, y[w])[0])[:, None]
    kernel = np.maximum(0, 1 - np.abs(np.subtract.outer(*[np.arange(1500)] * 2)) / (lags + 1))
    fit = gf.least_squares(X, y, weights=w, errors=gf.NeweyWest(lags))
    assert_allclose(fit.cov, (scores.T @ kernel @ scores)[:2, :2] * 1500 / 1497, rtol=1e-9)


@pytest.mark.parametrize("lag", [0, 1, 6, 1000, 2**30])
def test_a_long_lag_of_timed_fits(lag, rng):
    x, y, time = rng.normal(size=3000), rng.normal(size=3000), np.arange(3000) // 2
    fits = gf.rolling(x, y, 10, time=time)
    earlier = 2 * (time - lag) + 1 if lag else np.arange(3000)
    own = np.maximum(earlier, 0)
    expected = np.where(earlier >= 0, fits.coef[own, 0] * x + fits.intercept[own], np.nan)
    assert_allclose(fits.predict(x, lag=lag), expected, atol=1e-12)


def test_the_anova_of_plain_columns_is_their_t_tests(rng):
    X, y = rng.normal(size=(900, 700)), rng.normal(size=900)
    expected = reference.least_squares(X, y)
    found = [test.statistic for test in gf.least_squares(X, y).anova().values()]
    assert_allclose(found, (expected.coef / expected.stderr) ** 2, rtol=1e-7)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("rows", "lam"), [(6, 1.0), (130, 1.0), (130, 0.0)])
def test_wide_groups_and_windows(rows, lam, intercept, rng):
    X, Y = rng.normal(size=(2 * rows + 1, 110)), rng.normal(size=(2 * rows + 1, 2))
    w = rng.uniform(0.5, 2, len(X)) * (np.arange(len(X)) != 2)
    options = {"lam": lam, "weights": w, "intercept": intercept}
    groups = gf.grouped(X, Y, np.arange(len(X)) // rows, **options)
    last = slice(rows - 1, None)
    windows = gf.rolling(X[last], Y[last], rows, halflife=50, **options | {"weights": w[last]})
    own = slice(rows, 2 * rows)
    faded = w[own] * 0.5 ** (np.arange(rows)[::-1] / 50)
    for fits, place, weights in ((groups, 1, w[own]), (windows, rows, faded)):
        expected = reference.ridge(X[own], Y[own], lam, weights=weights, intercept=intercept)
        assert_allclose(fits.coef[place], expected.coef, atol=1e-9)
        assert_allclose(fits.rss[place], expected.rss, rtol=1e-8)
    assert groups.count[:, 0].tolist() == [rows - 1, rows, 1]
    assert np.isnan(windows.coef[0]).all() and np.isnan(groups.coef[2]).all() == (lam == 0)


def test_a_wide_group_ignores_the_levels_that_it_lacks(rng):
    level, y = np.tile(np.arange(120), 3), rng.normal(size=360)
    fits = gf.grouped(level, y, level >= 50, basis=gf.Categorical())
    means = y.reshape(3, -1).mean(axis=0)
    means[:50] = np.nan
    assert_allclose(fits.coef[1] + fits.intercept[1], means)


def test_each_target_of_a_frame_keeps_its_own_gaps(rng):
    values = np.where(rng.random((30, 40)) < 0.1, np.nan, rng.normal(size=(30, 40)))
    frame = pd.DataFrame(values).add_prefix("c").assign(x=np.arange(30.0), w=np.arange(30) % 5)
    fits = gf.rolling(frame, list(frame.columns[:40]), None, weights="w", missing="drop")
    for t, y in enumerate(values.T):
        kept = ~np.isnan(y)
        expected = reference.least_squares(frame.x[kept], y[kept], weights=frame.w[kept])
        assert fits.coef[-1, 0, t] == pytest.approx(expected.coef[0])


def test_a_stream_whose_chunks_hold_one_day_each(rng):
    knots = np.linspace(0, 9, 5)
    X = np.column_stack([np.repeat(np.arange(10.0), 300), rng.integers(30, size=3000)])
    y = np.sin(X[:, 0]) + rng.normal(size=3000)
    moments = gf.Moments(gf.BSpline(knots).on(0) + gf.Categorical().on(1))
    for chunk in np.split(np.arange(3000), 10):
        moments.update(X[chunk], y[chunk])
    Phi = np.hstack([reference.bspline(X[:, 0], knots), reference.categorical(X[:, 1])])
    assert_allclose(moments.ridge(0.1).coef, reference.ridge(Phi, y, 0.1).coef, atol=1e-10)


def test_the_path_of_many_targets_is_stored_as_a_product(rng):
    X = rng.normal(size=(300, 24))
    Y = X @ rng.normal(size=(24, 60)) * np.logspace(-2, 0, 60) + rng.normal(size=(300, 60))
    stored = pickle.dumps(fit := gf.ridge_cv(X, Y, cv=5, per_target=True))
    assert len(stored) < fit.path.nbytes / 4
    some = slice(1, -1, len(fit.lams) // 4)
    expected = reference.ridge_cv(X, Y, fit.lams[some], cv=5)
    path = [reference.ridge(X, Y, lam).coef for lam in fit.lams[some]]
    assert_allclose(pickle.loads(stored).path[some], path, atol=1e-10)
    assert_allclose(fit.scores[some], expected.scores, rtol=1e-9)


def test_each_lam_of_a_wide_lasso_path_is_optimal(rng):
    X = rng.normal(size=(60, 900)) + rng.normal(size=(60, 1))
    y = X[:, :4].sum(axis=1) + rng.normal(size=60)
    fit = gf.lasso_cv(X, y, standardize=False)
    slopes = (y - fit.path @ X.T - fit.intercept_path[:, None]) @ X / fit.lams[:, None]
    assert np.abs(slopes).max() < 1 + 1e-9
    assert_allclose(slopes[fit.path != 0], np.sign(fit.path[fit.path != 0]), atol=1e-9)
    errors = []
    for test in np.split(np.arange(60), 5):
        rest = np.delete(X, test, 0), np.delete(y, test)
        own = Lasso(fit.lam / 60, tol=1e-14, max_iter=100_000).fit(*rest)
        errors.append(y[test] - X[test] @ own.coef_ - own.intercept_)
    assert fit.scores.min() == pytest.approx(np.mean(np.square(errors)))


@pytest.mark.parametrize("sizes", [(90, 70, 4), (450, 410, 5)])
def test_crossed_random_effects_maximise_the_dense_evidence(sizes, rng):
    X = np.column_stack([rng.permutation(2400) % size for size in sizes] + [rng.normal(size=2400)])
    w = rng.uniform(0.5, 2, 2400)
    y = sum(rng.normal(size=size)[X[:, j].astype(int)] for j, size in enumerate(sizes))
    y += X[:, 3] + rng.normal(size=2400)
    effects = [gf.Categorical().on(j).shrunk() for j in range(3)]
    fit = gf.additive(X, y, basis=sum(effects, gf.Linear().on(3)), weights=w)
    Phi = np.hstack([X[:, 3:], *(reference.categorical(X[:, j]) for j in range(3))])
    owner = np.repeat([-1, 0, 1, 2], [1, *sizes])

    def at(lams):
        return reference.additive(Phi, y, [1.0 * (owner == j) for j in range(3)], lams, weights=w)

    expected = at(fit.lams)
    assert_allclose(fit.coef, expected.coef, atol=1e-10)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-8)
    for step in (1e-3 * np.array([1, -1, 3]), 1e-3 * np.array([1, 1, 0])):
        drops = [
            expected.log_evidence - at(fit.lams * np.exp(s)).log_evidence for s in (step, -step)
        ]
        assert drops[0] > 0 and drops[0] == pytest.approx(drops[1], rel=0.02)
