"""The contract beyond the coefficients: penalties, scores, bands, the choice of λ, and decay."""

import exact
import feature_sweep
import gramfit as gf
import numpy as np
import precise
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal
from precise import floats, numbers


def truth_of(X, y, lam=0, P=None, intercept=True):
    P = np.eye(X.shape[1]) if P is None else P
    return precise.Fit(numbers(X), y, np.ones(len(y)), intercept, lam, numbers(P))


def leave_one_out(truth):
    return np.mean(floats(truth.residuals / (1 - truth.leverages())) ** 2)


@pytest.mark.parametrize("lam", [1e26, np.inf])
@pytest.mark.parametrize("scale", [1, 0.1])
def test_fourth_differences_leave_exactly_a_cubic(lam, scale, rng):
    x, y = np.linspace(-1, 1, 300), rng.standard_normal(300)
    penalty = scale * gf.difference_penalty(300, 4)
    fit = gf.ridge(np.eye(300), y, lam, penalty=penalty, intercept=False)
    assert_allclose(fit.coef, np.polynomial.Legendre.fit(x, y, 3)(x), atol=1e-11)


def test_a_matrix_penalty_on_columns_in_mixed_units(rng):
    X, y = rng.standard_normal((40, 6)) * np.geomspace(1e10, 1e-10, 6), rng.standard_normal(40)
    P, lams = np.eye(6) + 0.5, [0, 1e-20, 1e-6, 1e8, 1e30]
    fit, _ = exact.with_warnings(gf.ridge_cv, X, y, lams, penalty=P)
    assert_allclose(fit.scores, [leave_one_out(truth_of(X, y, lam, P)) for lam in lams], rtol=1e-9)


def test_a_tensor_spline_over_empty_cells():
    X, y = gf.halfmoon(200, seed=3)
    a, b = (gf.BSpline(np.linspace(x.min(), x.max(), 8))(x) for x in X.T)
    Phi, D = (a[:, :, None] * b[:, None, :]).reshape(200, -1), gf.difference_penalty(10)
    P = np.kron(D, np.eye(10)) + np.kron(np.eye(10), D)
    posterior = gf.bayes(Phi, y, penalty=P, intercept=False)
    truth = truth_of(Phi, y, posterior.lam, P, intercept=False)
    assert posterior.log_evidence == pytest.approx(
        truth.log_evidence(posterior.noise_var), rel=1e-9
    )
    fit = gf.ridge_cv(Phi, y, [posterior.lam], penalty=P, intercept=False)
    assert fit.scores[0] == pytest.approx(leave_one_out(truth), rel=1e-9)
    with pytest.warns(gf.RankWarning):  # As bare columns, they do not say that they sum to 1.
        fit = gf.ridge(Phi, y, posterior.lam, penalty=P)
    assert_allclose(fit.predict(Phi), floats(truth.predict(numbers(Phi))), atol=1e-10)


@pytest.mark.parametrize("gap", [1e-6, 1e-11])
def test_predictions_bands_and_scores_survive_nearly_dependent_columns(gap, rng):
    X, y = rng.standard_normal((50, 3)), rng.standard_normal(50)
    X[:, 2] = X[:, 0] + X[:, 1] + gap * X[:, 2]
    truth, fit = truth_of(X, y), exact.with_warnings(gf.least_squares, X, y)[0]
    assert_allclose(fit.predict(X), floats(truth.predict(numbers(X))), atol=1e-9)
    variances = floats(truth.variance(numbers(X)))
    assert_allclose(fit.predict_std(X, noise=False) ** 2, fit.noise_var * variances, rtol=1e-9)
    flat = exact.with_warnings(gf.bayes, X, y, noise_var=1, prior_var=np.inf)[0]
    assert_allclose(flat.predict_std(X, noise=False) ** 2, variances, rtol=1e-9)
    for cv in ("loo", 50):
        scores, _ = exact.with_warnings(lambda cv=cv: gf.ridge_cv(X, y, [0], cv=cv).scores)
        assert scores[0] == pytest.approx(leave_one_out(truth), rel=1e-8)


def test_the_scores_of_a_nearly_perfect_fit(rng):
    X = rng.standard_normal((40, 3))
    y = X @ [1, 2, 3] + 1e-12 * rng.standard_normal(40)
    assert gf.ridge_cv(X, y, [0]).scores[0] == pytest.approx(
        leave_one_out(truth_of(X, y)), rel=1e-8, abs=0
    )


@pytest.mark.parametrize(("code", "columns"), [(9.99e9, 2), (1e13, 1), (9.97e36, 1)])
@pytest.mark.parametrize("penalty", [[1, 1, 1], [0, 1, 1]])
def test_a_row_of_missing_value_codes_is_left_out_exactly(code, columns, penalty, rng):
    X, y = rng.standard_normal((30, 3)), rng.standard_normal(30)
    X[17, :columns], lams = code, [0, 1, 1e3]
    fit, _ = exact.with_warnings(gf.ridge_cv, X, y, lams, penalty=penalty)
    expected = [leave_one_out(truth_of(X, y, lam, np.diag(penalty))) for lam in lams]
    assert_allclose(fit.scores, expected, rtol=1e-8)


def test_scores_that_sums_in_double_cannot_give_warn_when_they_are_read(rng):
    X, moments = rng.standard_normal((50, 2)) @ [[1, 1], [0, 1e-6]], gf.Moments(precision="double")
    moments.update(X, X[:, 0] + rng.standard_normal(50))
    fit = moments.ridge_cv([0, 1, np.inf])
    with pytest.warns(gf.AccuracyWarning, match="scores"):
        assert fit.scores.argmin() == 1


def test_the_search_reaches_the_lam_that_only_a_fold_needs(rng):
    X = np.column_stack([rng.standard_normal(100), np.exp(-np.arange(100) / 2)])
    y = X @ [1, 50] + 1e-6 * rng.standard_normal(100)
    found = gf.ridge_cv(X, y, cv=5)
    scores = reference.ridge_cv(X, y, [found.lam, *np.geomspace(1e-20, 1e4, 200)], cv=5).scores
    assert scores[0] <= 1.001 * scores.min()


@pytest.mark.parametrize("cv", ["loo", "gcv", 4])
def test_a_targets_own_lam_ignores_the_others(cv, rng):
    X = rng.standard_normal((60, 8))
    Y = X @ rng.standard_normal((8, 50)) * np.geomspace(1e-2, 1e5, 50) + rng.standard_normal(
        (60, 50)
    )
    together = gf.ridge_cv(X, Y, cv=cv, per_target=True).lam
    assert_array_equal(together, [gf.ridge_cv(X, y, cv=cv).lam for y in Y.T])


@pytest.mark.parametrize("copies", [1, 60])
@pytest.mark.filterwarnings("ignore::gramfit.RankWarning")
def test_a_band_is_infinite_where_the_data_say_nothing(copies, rng):
    levels, y = np.tile(np.eye(4)[:, 1:], copies), rng.standard_normal(30)
    X, moments = levels[np.arange(30) % 3], gf.Moments()
    moments.update(X, y)
    deviation = np.sqrt(y.reshape(10, 3).var(axis=0, ddof=1).mean() / 10)
    for fit in (gf.least_squares(X, y), moments.least_squares(), gf.bayes(X, y, prior_var=np.inf)):
        assert_allclose(fit.predict_std(levels, noise=False), [deviation] * 3 + [np.inf])
        assert [edge[3] for edge in fit.predict_interval(levels)] == [-np.inf, np.inf]
    assert np.isfinite(gf.bayes(X, y, prior_var=1).predict_std(levels)).all()


@pytest.fixture
def stream(rng):
    """Rows with a short memory: the data, each row's decay factor, and their Moments."""
    X, moments = rng.standard_normal((60, 2)), gf.Moments()
    y = X @ [1, -1] + rng.standard_normal(60)
    for rows in np.split(np.arange(60), [*range(1, 30), 40, 41, 55]):
        moments.decay(0.85)
        moments.update(X[rows], y[rows])
    return X, y, np.repeat(0.85 ** np.arange(32, -1, -1), [*[1] * 29, 11, 1, 14, 5]), moments


def test_decayed_rows_stand_for_kishs_number_of_rows(stream):
    X, y, d, moments = stream
    ratio, fit, expected = (
        (d @ d) / d.sum(),
        moments.least_squares(),
        reference.least_squares(X, y, weights=d),
    )
    rows = d.sum() / ratio
    assert_allclose([moments.count, fit.df_resid, fit.rss], [d.sum(), rows - 3, expected.rss])
    assert fit.noise_var == pytest.approx(expected.rss / ratio / (rows - 3))
    growth = np.sqrt(fit.noise_var * ratio / expected.noise_var)
    assert_allclose(fit.predict_std(X, noise=False), growth * expected.predict_std(X, noise=False))
    penalised = reference.ridge_cv(X, y, [2.0], weights=d)
    score = penalised.rss / d.sum() / (1 - penalised.effective_df / rows) ** 2
    assert_allclose(moments.ridge_cv([2.0]).scores, score)
    assert_allclose(moments.bayes(noise_var=1, prior_var=0.5).coef, penalised.coef)


def test_decay_with_no_new_rows_changes_only_the_scale_of_lam(stream):
    X, y, d, moments = stream
    later = moments.copy()
    later.decay(0.01)
    for name in ("least_squares", "bayes"):
        before, after = (getattr(each, name)() for each in (moments, later))
        assert_allclose(after.predict_interval(X), before.predict_interval(X))
    assert_allclose([after.lam, after.prior_var], [0.01 * before.lam, before.prior_var])
    assert_allclose(after.coef, reference.ridge(X, y, after.lam, weights=0.01 * d).coef)


@pytest.mark.parametrize("seed", [*range(144), 421, 1065])
def test_a_seeded_model_keeps_the_contract_where_features_meet(seed):
    """A two-way covariance may be indefinite, and a far outlier may swamp the jackknife's sum."""
    case = feature_sweep.model(seed)
    swamped = case.errors == "jackknife" and np.ptp(case.frame.x) > 1e4
    assert feature_sweep.check(seed) or case.errors == "two-way" or swamped
