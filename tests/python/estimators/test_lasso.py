"""Bounds, the lasso and the elastic net."""

import pickle
import warnings
from fractions import Fraction

import exact
import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import TimeSeriesSplit


def sample(rng, rows=60, cols=6, noise=1.0):
    X = rng.standard_normal((rows, cols))
    return X, X[:, :3] @ [2.0, -1.0, 0.5] + noise * rng.standard_normal(rows) + 3


def assert_optimal(
    coef, X, y, lam=0, ratio=1, bounds=(-np.inf, np.inf), weights=None, intercept=True
):
    """Solve the fit's own face in rational arithmetic, and check that this is the optimum."""
    Z, m = exact.rationals(np.column_stack([X.astype(object), y])), len(coef)
    w = exact.rationals(np.ones(len(y)) if weights is None else weights)
    Z = Z - int(intercept) * (w @ Z) / w.sum()
    S = Z.T @ (w[:, None] * Z)
    l1, l2 = Fraction(lam) * Fraction(ratio), Fraction(lam) * (1 - Fraction(ratio))
    A, c = S[:m, :m] + l2 * np.eye(m, dtype=int), S[:m, m]
    lower, upper = (np.broadcast_to(side, m).astype(float) for side in bounds)
    free = (lower < coef) & (coef < upper) & ((coef != 0) | (l1 == 0))
    best, sign = exact.rationals(np.where(free, 0, coef)), np.sign(coef).astype(int).astype(object)
    if free.any():
        best[free] = exact.eliminate(A[np.ix_(free, free)], (c - A @ best - l1 * sign)[free])[0]
    for j, slope in enumerate(c - A @ best):
        assert lower[j] <= best[j] <= upper[j]
        assert best[j] == upper[j] or slope <= (l1 if best[j] >= 0 else -l1)
        assert best[j] == lower[j] or slope >= (l1 if best[j] > 0 else -l1)
    norms, best = np.sqrt(S.diagonal().astype(float)), best.astype(float)
    size = max(np.linalg.norm(best * norms[:m]), 1e-3 * norms[m] * (l2 == 0))
    assert np.linalg.norm((coef - best) * norms[:m]) <= 1e-11 * size


def hard_case(seed):
    rng = np.random.default_rng(seed)
    rows, cols = rng.integers(12, 40), rng.integers(1, 9)
    X = rng.standard_normal((rows, cols)) * 10.0 ** -rng.choice([0, 0, 2, 5, 7])
    X += rng.standard_normal((rows, 1)) + rng.choice([0, 0, 1e3])
    y = X @ rng.standard_normal(cols) + rng.choice([1, 1e-3, 1e-8]) * rng.standard_normal(rows)
    units = 10.0 ** (rng.uniform(-1, 1, cols) * rng.choice([0, 3, 12]))
    weights = rng.uniform(0, 3, rows) if rng.random() < 0.4 else None
    lower = rng.choice([-np.inf, -0.5, 0, 0.25], cols) / units
    upper = np.maximum(lower, rng.choice([np.inf, np.inf, 0, 0.75], cols) / units)
    return rng, X * units, y, (lower, upper), {"weights": weights, "intercept": rng.random() < 0.7}


@pytest.mark.parametrize("seed", range(120))
def test_the_lasso_meets_the_optimality_conditions_exactly(seed):
    rng, X, y, bounds, common = hard_case(seed)
    lam, ratio = np.abs(X.T @ y).max() * 10 ** rng.uniform(-12, 0), rng.choice([1, 1, 0.3])
    bounds = bounds if rng.random() < 0.4 else (-np.inf, np.inf)
    fit = gf.lasso(X, y, lam, l1_ratio=ratio, bounds=bounds, standardize=False, **common)
    assert_optimal(fit.coef, X, y, lam, ratio, bounds, **common)


# In case 447 the penalty keeps a coefficient tiny, but off its bound. In case 3835 a coefficient at
# its bound has a penalty far above the loss.
@pytest.mark.filterwarnings("ignore::gramfit.AccuracyWarning")
@pytest.mark.parametrize("seed", [*range(120), 447, 3835])
def test_a_bounded_fit_meets_them_too(seed):
    rng, X, y, bounds, common = hard_case(seed)
    lam = rng.choice([0, 0, 1e-6, 10])
    if lam:
        fit = gf.ridge(X, y, lam, bounds=bounds, **common)
    else:
        fit = gf.least_squares(X, y, bounds=bounds, **common)
    assert fit.report.error <= 1e-11 or fit.report.condition > 1e9
    assert_optimal(fit.coef, X, y, lam, 0, bounds, **common)


@pytest.mark.parametrize("ratio", [1.0, 0.4])
@pytest.mark.parametrize("shape", [(200, 30), (40, 100), (60, 700)])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_scikit_learn_agrees_once_it_has_converged(rng, shape, ratio, layout):
    X, y = sample(rng, *shape)
    w = rng.uniform(0, 2, len(y)) * (rng.random(len(y)) < 0.9)
    peer = ElasticNet(0.05, l1_ratio=ratio, tol=1e-14, max_iter=10**6).fit(X, y, w)
    fit = gf.lasso(layout(X), y, 0.05 * w.sum(), l1_ratio=ratio, weights=w, standardize=False)
    assert_allclose(fit.coef, peer.coef_, atol=1e-8)
    assert_array_equal(fit.coef == 0, peer.coef_ == 0)
    assert_allclose(fit.predict(layout(X)), peer.predict(X), atol=1e-8)
    assert_allclose(fit.rss, w @ (y - peer.predict(X)) ** 2, rtol=1e-8)


def test_a_wide_fit_is_exact_on_columns_far_from_zero_and_in_mixed_units(rng):
    X, y = sample(rng, 12, 300)
    X = (X + 1e6) * 10.0 ** rng.integers(-2, 3, 300)
    fit = gf.lasso(X, y, 20.0, standardize=False)
    kept = np.argsort(-np.abs((X - X.mean(axis=0)).T @ (y - fit.predict(X))))[:30]
    assert np.count_nonzero(fit.coef[kept]) == np.count_nonzero(fit.coef) > 5
    assert_optimal(fit.coef[kept], X[:, kept], y, 20.0)


def test_sparse_columns_too_many_for_a_gram_matrix(rng):
    X = sparse.random_array((3000, 300_000), density=1e-4, rng=rng, format="csr")
    y = rng.standard_normal(3000)
    fit = gf.lasso(X, y, 3.0, l1_ratio=0.9, standardize=False)
    slopes, used = X.T @ (y - fit.predict(X)) - 0.3 * fit.coef, fit.coef != 0
    assert used.sum() > 10
    assert_allclose(slopes[used], 2.7 * np.sign(fit.coef[used]), rtol=1e-10)
    assert np.abs(slopes[~used]).max() < 2.7


def test_non_negative_least_squares_is_scipys(rng):
    X, y = rng.standard_normal((300, 120)), rng.standard_normal(300)
    fit = gf.least_squares(X, y, intercept=False, bounds=(0, None))
    coef, norm = optimize.nnls(X, y)
    assert_allclose(fit.coef, coef, atol=1e-12)
    assert_array_equal(fit.coef == 0, coef == 0)
    assert_allclose([fit.rss, fit.r2], [norm**2, 1 - norm**2 / (y @ y)])
    assert fit.df_resid == 300 - np.count_nonzero(coef)


def test_a_spline_under_a_difference_penalty_stays_non_negative(rng):
    x = rng.uniform(0, 1, 200)
    y, basis = np.sin(9 * x) + 0.1 * rng.standard_normal(200), gf.BSpline(np.linspace(0, 1, 12))
    Phi, D = basis(x), np.diff(np.eye(14), 2, axis=0)
    fit = gf.ridge(x, y, 4.0, basis=basis, penalty=D.T @ D, intercept=False, bounds=(0, None))
    assert_allclose(
        fit.coef, optimize.nnls(np.vstack([Phi, 2 * D]), [*y, *[0] * 12])[0], atol=1e-10
    )


def test_powers_of_a_timestamp_keep_their_digits(rng):
    x = 1_700_000_000 + 3600 * np.arange(40)
    y, Phi = rng.standard_normal(40), x.astype(object)[:, None] ** np.array([1, 2], object)
    free = gf.least_squares(x, y, basis=gf.Polynomial(2))
    limit = free.coef[1] / 2
    bounds = ([-np.inf, -abs(limit)], [np.inf, abs(limit)])
    fit = gf.least_squares(x, y, basis=gf.Polynomial(2), bounds=bounds)
    assert fit.coef[1] == limit
    assert_optimal(fit.coef, Phi, y, bounds=bounds)
    assert_allclose(fit.rss, ((y - fit.predict(x)) ** 2).sum(), rtol=1e-9)


def test_bounds_that_do_not_bind_leave_the_solution_of_least_norm(rng):
    city, y = rng.integers(4, size=50), rng.standard_normal(50)
    fit = gf.least_squares(city, y, basis=gf.Categorical(), bounds=(-100, 100))
    assert_allclose(fit.coef, reference.least_squares(np.eye(4)[city], y).coef)


def test_a_frame_with_categories_gaps_and_two_targets(rng):
    X, y = sample(rng)
    frame = pd.DataFrame({"a": X[:, 0], "city": pd.Categorical(rng.choice(list("pqr"), 60))})
    frame = frame.assign(y=y, z=X[:, 0] * y, w=rng.uniform(1, 2, 60))
    frame.loc[4, "a"] = np.nan
    fit = gf.lasso(frame, ["y", "z"], [2.0, 0.5], weights="w", missing="drop", bounds=(0, None))
    whole = frame.dropna()
    Phi = np.column_stack([whole.a, pd.get_dummies(whole.city)])
    for k, (name, lam) in enumerate([("y", 2.0), ("z", 0.5)]):
        expected = reference.lasso(Phi, whole[name], lam, bounds=(0, None), weights=whole.w)
        assert_allclose(fit.coef[:, k], expected.coef, atol=1e-9)
        assert_allclose(fit.predict(whole)[:, k], expected.predict(Phi), atol=1e-9)
    assert (fit.n_dropped, len(fit.to_frame())) == (1, 10)


def test_moments_give_the_same_fits(rng):
    X, y = sample(rng)
    moments = gf.Moments()
    for rows in np.array_split(np.arange(60), 3):
        moments.update(X[rows], y[rows])
    assert_optimal(moments.lasso(9.0, l1_ratio=0.7, standardize=False).coef, X, y, 9.0, 0.7)
    assert_optimal(moments.ridge(2.0, bounds=(0, 1)).coef, X, y, 2.0, 0, (0, 1))
    assert_optimal(moments.least_squares(bounds=(0, 1)).coef, X, y, bounds=(0, 1))


@pytest.mark.parametrize("scale", [1e-140, 1e140])
@pytest.mark.parametrize("cols", [6, 300])
def test_the_units_do_not_matter(rng, scale, cols):
    X, y = sample(rng, 40, cols)
    plain = gf.lasso(X * scale, y, 9 * scale, standardize=False).coef * scale
    assert_allclose(plain, gf.lasso(X, y, 9, standardize=False).coef, atol=1e-11)
    assert_allclose(gf.lasso(X * scale, y, 9).coef * scale, gf.lasso(X, y, 9).coef, atol=1e-11)


@pytest.mark.parametrize("cols", [6, 300])
@pytest.mark.parametrize("intercept", [True, False])
def test_standardizing_is_the_fit_on_columns_of_deviation_one(rng, cols, intercept):
    X, y = sample(rng, 40, cols)
    X, w = (X + 1) * 10.0 ** rng.integers(-4, 5, cols), rng.uniform(0.5, 2, 40)
    deviation = np.sqrt(np.average((X - np.average(X, 0, w)) ** 2, 0, w))
    common, moments = {"weights": w, "intercept": intercept}, gf.Moments()
    moments.update(X, y, w)
    peer = ElasticNet(0.2, l1_ratio=0.7, fit_intercept=intercept, tol=1e-14, max_iter=10**6)
    expected = peer.fit(X / deviation, y, w).coef_
    for fit in (
        gf.lasso(X, y, 0.2 * w.sum(), l1_ratio=0.7, **common),
        moments.lasso(0.2 * w.sum(), l1_ratio=0.7, intercept=intercept),
    ):
        assert_allclose(fit.coef * deviation, expected, atol=1e-8)
    P = np.eye(cols) + gf.difference_penalty(cols, 1)
    for penalty in (None, P):
        expected = reference.ridge(X / deviation, y, 3.0, penalty=penalty, **common).coef
        own = {"penalty": penalty, "standardize": True}
        for fit in (
            gf.ridge(X, y, 3.0, **own, **common),
            gf.ridge_cv(X, y, [3.0], **own, **common),
            gf.bayes(X, y, noise_var=3.0, prior_var=1.0, **own, **common),
            moments.ridge(3.0, intercept=intercept, **own),
        ):
            assert_allclose(fit.coef * deviation, expected, atol=1e-9)


def test_the_chosen_lasso_does_not_depend_on_the_units(rng):
    X, y = sample(rng, 100, 20)
    units = 10.0 ** rng.integers(-5, 6, 20)
    plain, mixed = gf.lasso_cv(X, y), gf.lasso_cv(X * units, y)
    assert_allclose([mixed.lam, *mixed.coef * units], [plain.lam, *plain.coef], atol=1e-9)


def test_the_ends_of_the_family(rng):
    X, y = sample(rng)
    expected = reference.ridge(X, y, 3.0, penalty=X.var(axis=0))
    assert_allclose(gf.lasso(X, y, 3.0, l1_ratio=0).coef, expected.coef)
    assert_allclose(gf.lasso(X, y, 0.0).coef, reference.least_squares(X, y).coef)
    steepest = np.abs(X.T @ (y - y.mean()) / X.std(axis=0)).max()
    assert not gf.lasso(X, y, steepest * (1 + 1e-14)).coef.any()
    assert_array_equal(gf.lasso(X, y, np.inf, bounds=(1, 2)).coef, 1)
    assert_array_equal(gf.ridge(X, y, np.inf, bounds=(None, -1)).coef, -1)
    assert gf.least_squares(X, y, bounds=([0.1] + [None] * 5, [0.1] + [None] * 5)).coef[0] == 0.1


def test_noiseless_data_give_exact_zeros(rng):
    X = rng.integers(-9, 9, (30, 5))
    fit = gf.least_squares(X, X @ [1, 0, 2, 0, 3], bounds=(0, None))
    assert (fit.coef.tolist(), fit.rss) == ([1, 0, 2, 0, 3], 0)


@pytest.mark.parametrize("cols", [6, 300])
def test_a_repeated_column_warns_only_if_it_is_used(rng, cols):
    X, y = sample(rng, 60, cols)
    single = gf.lasso(X, y, 25.0)
    with pytest.warns(gf.RankWarning, match=f"'x0', 'x{cols}' are .* one of several optima"):
        fit = gf.lasso(np.column_stack([X, X[:, 0]]), y, 25.0)
    assert_allclose(fit.coef[0] + fit.coef[-1], single.coef[0])
    unused = np.column_stack([X, X[:, single.coef == 0][:, 0], np.full(60, 7.0)])
    assert_allclose(gf.lasso(unused, y, 25.0).coef, [*single.coef, 0, 0])


@pytest.mark.parametrize(
    "extra", [lambda X: np.ones(len(X)), lambda X: X[:, 0] / 3 + X[:, 2] / 7, lambda X: -X[:, 0]]
)
def test_dependent_columns_under_bounds_end_at_an_optimum(rng, extra):
    X, y = sample(rng)
    wider = np.column_stack([X, extra(X)])
    with pytest.warns(gf.RankWarning, match="'x6'"):
        fit = gf.least_squares(wider, y, bounds=(0, None))
    assert_allclose(fit.predict(wider), reference.lasso(X, y, 0, bounds=(0, None)).predict(X))


@pytest.mark.parametrize("cols", [60, 400])
def test_a_perfect_fit_by_many_columns_is_not_unique(rng, cols):
    X, y = sample(rng, 20, cols)
    with pytest.warns(gf.RankWarning):
        fit = gf.least_squares(X, y, bounds=(0, None))
    assert fit.coef.min() == 0
    assert_allclose(fit.predict(X), y)


def test_the_bounds_alone_can_make_a_wide_fit_unique(rng):
    X, coef = rng.integers(0, 9, (42, 50)), np.zeros(50)
    coef[[3, 20]] = 1, 2
    assert_array_equal(gf.least_squares(X, X @ coef, bounds=(0, None)).coef, coef)


def fold_errors(X, y, w, lam, splits, **given):
    errors = []
    for train, test in splits:
        share = w[train].sum() / w.sum()
        fit = reference.lasso(X[train], y[train], lam * share, weights=w[train], **given)
        errors.append([w[test] @ (y[test] - fit.predict(X[test])) ** 2, w[test].sum()])
    return np.transpose(errors)


@pytest.mark.parametrize("cols", [6, 260])
@pytest.mark.parametrize("given", [{}, {"l1_ratio": 0.5, "bounds": (0, None), "intercept": False}])
def test_the_scores_and_the_path_are_those_of_separate_fits(rng, cols, given):
    X, y = sample(rng, 48, cols)
    w, lams, cv = rng.uniform(0.5, 2, 48), [40.0, 20.0, 1e4], TimeSeriesSplit(2)
    with warnings.catch_warnings(action="ignore"):
        fit = gf.lasso_cv(X, y, lams, cv=cv, weights=w, **given)
    for i, lam in enumerate(lams):
        squares, weight = fold_errors(X, y, w, lam, cv.split(X), **given)
        assert_allclose(fit.fold_scores[i], squares / weight, rtol=1e-8)
        assert_allclose(fit.scores[i], squares.sum() / weight.sum(), rtol=1e-8)
        expected = reference.lasso(X, y, lam, weights=w, **given)
        assert_allclose(
            [*fit.path[i], fit.intercept_path[i]], [*expected.coef, expected.intercept], atol=1e-9
        )
    assert fit.lam == lams[fit.scores.argmin()]


@pytest.mark.parametrize("ratio", [1.0, 0.05, 0.0])
@pytest.mark.parametrize(
    ("cols", "noise", "units"),
    [(8, 1.0, 0), (8, 1e-7, 0), (8, 0.1, 5), (8, 50.0, 0), (270, 0.3, 0)],
)
def test_the_chosen_lam_is_the_best_of_a_far_wider_grid(rng, cols, noise, units, ratio):
    X, y = sample(rng, 40, cols, noise)
    X *= 10.0 ** np.linspace(-units, units, cols)
    fit = gf.lasso_cv(X, y, l1_ratio=ratio)
    lams = np.geomspace(1e-14, 1e14, 900) if cols < 40 else np.geomspace(1e-3, 1e4, 80)
    with warnings.catch_warnings(action="ignore"):
        assert fit.scores.min() <= 1.001 * gf.lasso_cv(X, y, lams, l1_ratio=ratio).scores.min()
    assert_allclose(fit.coef, gf.lasso(X, y, fit.lam, l1_ratio=ratio).coef, rtol=1e-9)


def test_each_target_chooses_on_its_own_and_threads_change_nothing(rng):
    X, y = sample(rng, 3000, 70)
    Y = np.column_stack([y, 1e3 * rng.standard_normal(3000), np.ones(3000)])
    both = gf.lasso_cv(X, Y, threads=1)
    assert both.lam.tolist() == [gf.lasso_cv(X, t).lam for t in Y.T]
    assert both.path.shape == (len(both.lams), 70, 3)
    assert_array_equal(both.scores, gf.lasso_cv(X, Y, threads=3).scores)


def test_an_optimum_at_the_edge_warns(rng):
    with pytest.warns(UserWarning, match="edge of lams"):
        gf.lasso_cv(*sample(rng), [30.0, 60.0])


def test_the_fits_pickle_and_draw(rng):
    X, y = sample(rng)
    fit = pickle.loads(pickle.dumps(gf.lasso_cv(X, y, l1_ratio=0.5)))
    assert_allclose(fit.predict(X), reference.lasso(X, y, fit.lam, l1_ratio=0.5).predict(X))
    assert (fit.l1_ratio, fit.summary().split()[0]) == (0.5, "LassoCV")
    assert_array_equal(gf.plot.cv_curve(fit).lines[0].get_ydata(), fit.scores[fit.lams > 0])
    assert_array_equal(
        gf.plot.coefficient_path(fit).lines[1].get_ydata(), fit.path[fit.lams > 0, 1]
    )


@pytest.mark.parametrize(
    "ask",
    [
        *(
            lambda fit, name=name: getattr(fit, name)
            for name in ("stderr", "cov", "pvalues", "vif")
        ),
        lambda fit: fit.f_statistic,
        lambda fit: fit.conf_int(),
        lambda fit: fit.test("x0"),
        lambda fit: fit.predict_interval([1.0]),
    ],
)
def test_a_bounded_fit_says_why_it_has_no_standard_errors(rng, ask):
    X, y = sample(rng)
    fit = pickle.loads(pickle.dumps(gf.least_squares(X[:, 0], y, bounds=(0, None))))
    with pytest.raises(ValueError, match="bounds has no standard errors"):
        ask(fit)
    assert "no standard errors" in fit.summary()
    assert list(fit.to_frame()) == ["coef"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda X, y: gf.ridge(X, y, bounds=(1, [2, 2, 0, 2, 2, 2])), "bounds cross for feature 2"),
        (lambda X, y: gf.least_squares(X, y, bounds=(np.nan, 1)), "bounds has NaN as the lower"),
        (lambda X, y: gf.least_squares(X, y, bounds=(np.inf, None)), "bounds has inf"),
        (lambda X, y: gf.lasso(X, y, bounds=([0, 0], None)), "2 lower limits for 6"),
        (lambda X, y: gf.lasso(X, y, bounds=0), "give a pair"),
        (lambda X, y: gf.lasso(X, y, l1_ratio=1.5), "l1_ratio is 1.5"),
        (lambda X, y: gf.lasso_cv(X, y, l1_ratio=np.nan), "l1_ratio is NaN"),
        (lambda X, y: gf.lasso(X, y, -1), "lam is -1"),
        (lambda X, y: gf.lasso_cv(X, y, cv="loo"), "give cv folds"),
        (lambda X, y: gf.lasso(X, y, basis=gf.Smooth()), "additive"),
        (
            lambda X, y: gf.least_squares(X, y, bounds=(0, 1), errors="HC1"),
            "bounds cannot go with robust",
        ),
        (lambda X, y: gf.lasso(np.tile(X, 50) * np.nan, y), "NaN at row 0"),
    ],
)
def test_bad_input_is_refused_by_name(rng, call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call(*sample(rng))
