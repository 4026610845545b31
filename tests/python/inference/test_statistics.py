"""Least squares and the posterior, against the reference, statsmodels and simulation."""

from fractions import Fraction

import exact
import gramfit as gf
import numpy as np
import pytest
import statsmodels.api as sm
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal

SPREAD = ("coef", "intercept", "cov", "stderr", "intercept_stderr", "intercept_cov", "noise_var")


@pytest.fixture
def problem(rng):
    X = rng.standard_normal((40, 4)) + [0, 3, -1, 10]
    return X, X @ [1, -0.5, 0, 0.1] + rng.standard_normal(40), rng.uniform(0.2, 3, 40)


def assert_same(fit, expected, names, X):
    for name in names:
        assert_allclose(
            getattr(fit, name), getattr(expected, name), rtol=1e-8, atol=1e-11, err_msg=name
        )
    for noise in (True, False):
        assert_allclose(
            fit.predict_std(X, noise=noise), expected.predict_std(X, noise=noise), rtol=1e-8
        )


@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_matches_the_reference(intercept, problem):
    X, y, w = problem
    fit, expected = (
        f(X, y, weights=w, intercept=intercept) for f in (gf.least_squares, reference.least_squares)
    )
    assert_same(
        fit,
        expected,
        (*SPREAD, "noise_var_ml", "df_resid", "r2", "log_likelihood", "aic", "bic"),
        X,
    )


@pytest.mark.parametrize("constant", ["intercept", "ones", "dummies", "none"])
def test_least_squares_matches_statsmodels(constant, problem):
    X, y, w = problem
    extra = {"dummies": np.eye(2)[np.arange(40) % 2], "none": X[:, :0]}.get(constant, np.ones(40))
    full = np.column_stack([X, extra])
    peer, own = sm.WLS(y, full, w).fit(), constant == "intercept"
    X = X if own else full
    fit, m = gf.least_squares(X, y, weights=w, intercept=own), X.shape[1]
    assert_allclose(
        [fit.r2, fit.log_likelihood, fit.aic, fit.bic],
        [peer.rsquared, peer.llf, peer.aic, peer.bic],
        rtol=1e-8,
    )
    assert_allclose(np.append(fit.pvalues, [fit.intercept_pvalue] * own), peer.pvalues, rtol=1e-8)
    assert_allclose(np.transpose(fit.conf_int(0.9)), peer.conf_int(0.1)[:m], rtol=1e-8)
    bands = peer.get_prediction(full, weights=1)
    for noise in (True, False):
        assert_allclose(
            np.transpose(fit.predict_interval(X, noise=noise)), bands.conf_int(obs=noise), rtol=1e-8
        )


@pytest.mark.parametrize("estimator", [gf.least_squares, gf.bayes])
def test_several_targets_add_a_last_axis(estimator, problem):
    X, y, _ = problem
    both, second = estimator(X, np.column_stack([y**2, y])), estimator(X, y)
    for name in (*SPREAD, "rss"):
        assert_allclose(getattr(both, name)[..., 1], getattr(second, name), rtol=1e-9, err_msg=name)
    assert_allclose(
        np.array(both.predict_interval(X))[..., 1], second.predict_interval(X), rtol=1e-9
    )


def test_what_is_undefined_is_nan_and_explained(problem):
    fit = gf.least_squares(problem[0][:5], problem[1][:5])
    assert (fit.df_resid, fit.rss) == (0, 0)
    assert np.isnan([fit.noise_var, *fit.stderr, *fit.pvalues, *fit.conf_int()[0]]).all()
    assert "No residual degrees of freedom" in fit.summary()


def test_the_summary_is_text_and_a_table(problem):
    X, y, _ = problem
    summary = gf.least_squares(X, y, basis=gf.Custom(np.abs, "<b>")).summary()
    assert f"{reference.least_squares(abs(X), y).stderr[2]:.4g}" in repr(summary)
    assert summary._repr_html_().count("<tr>") == 6
    assert "<b>" not in summary._repr_html_()


def test_the_band_of_a_quartic_in_years(rng):
    x, y = np.arange(1990.0, 2030.0), rng.standard_normal(40)
    fit, centred = (
        gf.least_squares(x, y, basis=gf.Polynomial(4)),
        reference.polynomial((x - 2010) / 20, 4),
    )
    assert_allclose(
        fit.predict_std(x, noise=False),
        reference.least_squares(centred, y).predict_std(centred, False),
        rtol=1e-5,
    )


def test_intervals_cover_95_percent(rng):
    X, new, runs = rng.standard_normal((12, 2)), np.array([[2.0, -1.0]]), 8000
    W = 1.5 * rng.standard_normal((2, runs))
    Y, curve = 3 + X @ W + 0.5 * rng.standard_normal((12, runs)), 3 + new @ W
    for fit in (gf.least_squares(X, Y), gf.bayes(X, Y, noise_var=0.25, prior_var=2.25)):
        checks = [
            (curve, fit.predict_interval(new, noise=False)),
            (curve + 0.5 * rng.standard_normal(runs), fit.predict_interval(new)),
        ]
        if isinstance(fit, gf.LeastSquaresFit):
            checks.append((W, fit.conf_int()))
        for truth, (lower, upper) in checks:
            assert np.mean((lower < truth) & (truth < upper)) == pytest.approx(0.95, abs=0.008)


@pytest.mark.parametrize("penalty", [None, [0, 1, 2, 0], gf.difference_penalty(4), np.eye(4) + 0.5])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rows", [40, 4])
def test_the_posterior_matches_dense_formulas(penalty, intercept, rows, problem):
    X, y, w = (a[:rows] for a in problem)
    model = {"noise_var": 0.7, "prior_var": 0.2, "prior_mean": [1, 0, -2, 0.5]}
    model |= {"penalty": penalty, "intercept": intercept, "weights": w}
    assert_same(
        gf.bayes(X, y, **model),
        reference.bayes(X, y, **model),
        (*SPREAD, "lam", "log_evidence"),
        problem[0],
    )


def test_map_is_ridge_and_a_flat_prior_is_maximum_likelihood(problem):
    X, y, _ = problem
    assert_allclose(
        gf.bayes(X, y, noise_var=3, prior_var=0.5).coef, reference.ridge(X, y, 6).coef, rtol=1e-11
    )
    assert_same(gf.bayes(X, y, prior_var=np.inf), reference.least_squares(X, y), SPREAD, X)
    pinned = gf.bayes(X, y, prior_var=0, prior_mean=2)
    assert_array_equal([pinned.coef, pinned.stderr], [[2] * 4, [0] * 4])


@pytest.mark.parametrize("given", [{}, {"noise_var": 0.3}, {"prior_var": 1e-4}])
def test_the_evidence_is_at_its_global_maximum(given):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 20, 15)
        Phi, y = reference.polynomial(x, 3), np.sin(x / 3) + 0.2 * rng.standard_normal(15)
        fit = gf.bayes(Phi, y, **given)
        assert fit.log_evidence == pytest.approx(
            reference.log_evidence(Phi, y, fit.noise_var, fit.prior_var), abs=1e-5
        )
        noises = [given["noise_var"]] if "noise_var" in given else np.logspace(-2.5, 0.5, 13)
        priors = [given["prior_var"]] if "prior_var" in given else np.logspace(-11, 1, 37)
        assert (
            fit.log_evidence
            >= max(reference.log_evidence(Phi, y, a, b) for a in noises for b in priors) - 1e-5
        )


@pytest.mark.parametrize("y_unit", [1e-100, 1e-6, 1, 1e6, 1e100])
@pytest.mark.parametrize("x_unit", [1e-40, 1, 1e40])
def test_the_evidence_is_the_same_in_any_units(y_unit, x_unit, problem):
    x, y = problem[0][:, 0] * x_unit, problem[1] * y_unit
    truth = exact.solve(x, y)
    noise = truth.rss / 38
    slope = truth.coef[0] - noise / truth.G[0, 0] / truth.coef[0]  # One feature has a closed form.
    fit = gf.bayes(x, y)
    assert_allclose([fit.coef[0], fit.noise_var], [float(slope), float(noise)], rtol=1e-11)


def test_no_signal_and_a_perfect_fit_are_answers(rng):
    x = np.arange(-5.0, 6.0)
    silent = gf.bayes(x, x**2)
    assert (silent.prior_var, silent.lam, silent.coef[0]) == (0, np.inf, 0)
    assert silent.noise_var == pytest.approx(np.var(x**2, ddof=1))
    perfect = gf.bayes(x, 3 * x + 1)
    assert_allclose(
        [perfect.noise_var, perfect.prior_var, *perfect.coef, *perfect.predict_std([9])],
        [0, 9, 3, 0],
    )
    flat = gf.bayes(x, 0 * x + 2)
    assert (flat.noise_var, flat.prior_var, flat.intercept) == (0, 0, 2)


@pytest.mark.parametrize("m", [12, 130])
def test_the_evidence_of_a_wide_problem(m, rng):
    for _ in range(8):
        X = rng.standard_normal((9, m))
        y = X @ rng.standard_normal(m)
        fit = gf.bayes(X, y)
        grid = np.logspace(-4, 4, 9)
        assert (
            fit.log_evidence
            >= max(reference.log_evidence(X, y, a, b) for a in grid for b in grid) - 1e-7
        )
        assert np.isfinite([*fit.stderr, *fit.predict_std(X), fit.log_evidence]).all()


def test_the_band_of_a_wide_design_far_from_zero(rng):
    X, y = 1e4 + rng.integers(-4, 5, (4, 9)), rng.standard_normal(4)
    truth, new = exact.solve(X, y, 1), np.array([X.mean(axis=0), X[0], np.zeros(9)])
    gaps = exact.rationals(new) - truth.mean
    variances = Fraction(5, 4) + (gaps.T * exact.eliminate(truth.A, gaps.T)[0]).sum(axis=0)
    assert_allclose(
        gf.bayes(X, y, noise_var=1, prior_var=1).predict_std(new) ** 2,
        variances.astype(float),
        rtol=1e-11,
    )


def test_samples_have_the_posteriors_moments(problem):
    X, y, _ = problem
    fit, expected = (f(X, y, noise_var=1, prior_var=0.1) for f in (gf.bayes, reference.bayes))
    coefs, intercepts = fit.sample(100_000, seed=0)
    assert_allclose(coefs.mean(axis=0), expected.coef, atol=0.002)
    assert_allclose(np.cov(coefs.T), expected.cov, atol=4e-4)
    assert_allclose(
        (coefs @ X[:5].T + intercepts[:, None]).std(axis=0),
        expected.predict_std(X[:5], False),
        rtol=0.01,
    )
    assert_array_equal(fit.sample(3, seed=0)[0], coefs[:3])
    assert [a.shape for a in gf.bayes(X, np.column_stack([y, -y])).sample(3)] == [(3, 4, 2), (3, 2)]


@pytest.mark.parametrize(
    "bad",
    [
        {"noise_var": 0},
        {"noise_var": np.inf},
        {"prior_var": -1},
        {"prior_var": [1, 2]},
        {"prior_mean": [1, 2]},
    ],
)
def test_an_impossible_prior_is_named(bad, problem):
    with pytest.raises(ValueError, match=next(iter(bad))):
        gf.bayes(*problem[:2], **bad)
