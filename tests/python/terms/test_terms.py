"""What terms tell the solver: their origin, uncertainty, storage and dependence."""

import pickle

import exact
import gramfit as gf
import model_sweep
import numpy as np
import precise
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal
from precise import floats, numbers
from scipy import interpolate

STAMP = 1_700_000_000_123_456_789  # Doubles lie 256 apart here.


@pytest.mark.parametrize("seed", range(100))
def test_a_seeded_model_keeps_the_whole_contract(seed):
    assert model_sweep.check(seed) is not None or model_sweep.model(seed).streamed == "double"


def test_a_dense_prior_on_nanosecond_times_keeps_the_standard_errors():
    assert model_sweep.check(2631)["stderr"] < 1e-3


def truth_of(Phi, y, intercept=True, lam=0):
    return precise.Fit(Phi, y, np.ones(len(y)), intercept, lam, numbers(np.eye(Phi.shape[1])))


@pytest.mark.parametrize("ones", ["intercept", "none", "term", "column"])
@pytest.mark.parametrize("lam", [0.0, 1.0])
def test_a_quintic_in_unix_seconds_is_right_and_silent(ones, lam, rng):
    t = 1.7e9 + 300.0 * np.arange(288)
    X, y = np.column_stack([t, np.ones(288)]), np.sin(t / 9000) + 0.01 * rng.standard_normal(288)
    basis, Phi = gf.Polynomial(5).on(0), model_sweep.exact_powers(X[:, :1], 5)
    if ones in ("term", "column"):
        basis += gf.Constant() if ones == "term" else gf.Linear().on(1)
        Phi = np.column_stack([Phi, numbers(X[:, 1])])
    fit = gf.ridge(X, y, lam, basis=basis, intercept=ones == "intercept")
    truth = truth_of(Phi, y, ones == "intercept", lam)
    assert truth.coefficient_error(fit.coef) < 1e-11
    assert fit.intercept == pytest.approx(floats(truth.predict(0 * Phi[:1]))[0], rel=1e-9)
    assert_allclose(
        pickle.loads(pickle.dumps(fit)).predict(X), floats(truth.predict(Phi)), atol=1e-10
    )


def test_the_origin_stays_private(rng):
    x, y = 2000 + rng.uniform(0, 30, 90), rng.standard_normal(90)
    basis, truth = gf.Polynomial(3), truth_of(model_sweep.exact_powers(x[:, None], 3), y)
    parts = [gf.Moments(basis) for _ in range(3)]
    for part, rows in zip(parts, np.split(np.argsort(x), [1, 40]), strict=True):
        part.update(x[rows], y[rows])
    total = pickle.loads(pickle.dumps(sum(parts)))
    assert_allclose(total.xx, floats(truth.G), rtol=1e-13)
    assert_allclose(total.xy, floats(truth.Z.T @ truth.t), rtol=1e-10)
    assert_allclose(total.x_mean, floats(truth.mean), rtol=1e-15)
    assert_allclose(gf.gram(x, basis=basis), reference.gram(reference.polynomial(x, 3)))
    assert_allclose(total.least_squares().cov / floats(truth.inverse), float(truth.rss) / 86)


def test_the_origin_follows_a_stream_that_forgets(rng):
    t, moments = STAMP + 1000 * np.arange(1500), gf.Moments(gf.Polynomial(2))
    y = np.sin(np.arange(1500) / 50) + 0.1 * rng.standard_normal(1500)
    for i in range(1500):
        moments.decay(0.9)
        moments.update(t[i : i + 1], y[i : i + 1])
    Phi, weights = reference.polynomial(np.arange(-1499, 1), 2), 0.9 ** np.arange(1499, -1, -1)
    expected = reference.ridge(Phi, y, 0, weights=weights).predict(Phi[-9:])
    assert_allclose(moments.least_squares().predict(t[-9:]), expected, atol=1e-10)


def test_a_chunk_in_which_a_column_is_nearly_flat_does_no_harm(rng):
    X = rng.standard_normal((300, 2)) * [1, 5] + [0, 20]
    X[100:200, 1] = 20.1 + np.spacing(20.1) * rng.integers(-2, 3, 100)
    y, moments = X[:, 0] + X[:, 1] ** 2 + 9 * rng.standard_normal(300), gf.Moments(gf.Polynomial(2))
    for rows in np.split(np.arange(300), 3):
        moments.update(X[rows], y[rows])
    truth = truth_of(model_sweep.exact_powers(X, 2), y)
    assert truth.coefficient_error(moments.least_squares().coef) < 1e-11


@pytest.mark.parametrize(
    "make",
    [
        lambda _: gf.Linear(),
        lambda _: gf.Linear().on(0),
        lambda _: gf.Fourier(256, 3),
        lambda start: gf.Gaussian(start + np.array([0, 1024]), 700),
        lambda start: gf.Sigmoid(start + np.array([256, 1024]), 300),
        lambda start: gf.BSpline(start + 512 * np.arange(5)),
        lambda _: gf.Polynomial(3),
    ],
)
@pytest.mark.parametrize("precision", ["double", "extended"])
def test_integers_are_exact_in_every_term(make, precision, rng):
    start, elapsed = STAMP // 256 * 256, rng.integers(0, 2000, 300)
    y = np.cos(elapsed / 300) + 0.1 * rng.standard_normal(300)
    Phi, moments = make(0)(elapsed), gf.Moments(make(start), precision)
    expected = floats(truth_of(numbers(Phi), y, lam=1e-20).predict(numbers(Phi)))
    for rows in np.split(np.arange(300), 3):
        moments.update(start + elapsed[rows], y[rows])
    for fit in (gf.least_squares(start + elapsed, y, basis=make(start)), moments.least_squares()):
        assert_allclose(fit.predict(start + elapsed), expected, atol=1e-10)


@pytest.mark.parametrize("harmonics", [6, 8])
def test_harmonics_that_monthly_data_cannot_see_get_no_weight(harmonics, rng):
    t, y = 1990 + np.arange(360) / 12, rng.standard_normal(360)
    with pytest.warns(gf.RankWarning, match="'sin6"):
        fit = gf.least_squares(t, y, basis=gf.Fourier(1, harmonics))
    Phi = np.tile(reference.fourier(np.arange(12), 12, harmonics), (30, 1))
    assert_allclose(fit.coef, reference.ridge(Phi, y, 0).coef, atol=1e-9)
    assert np.isinf(fit.predict_std([2000, 2000.01])).tolist() == [False, True]


@pytest.mark.parametrize("degree", [0, 1, 2, 3, 4, 9])
@pytest.mark.parametrize(
    "knots", [[0, 2, 4, 4, 4, 7, 10], [0, 0, 3, 10, 10, 10], np.geomspace(1e-9, 10, 60)]
)
def test_splines_on_repeated_and_clustered_knots_are_scipys(degree, knots, rng):
    x = np.append(rng.uniform(knots[0], 10, 200), [v for v in knots if v < 10])
    gaps, steps = np.diff(np.unique(knots)), np.arange(1, degree + 1)
    padded = np.concatenate([knots[0] - steps[::-1] * gaps[0], knots, 10 + steps * gaps[-1]])
    expected = interpolate.BSpline.design_matrix(x, padded, degree).toarray()
    assert_allclose(gf.BSpline(knots, degree)(x), expected, rtol=1e-13, atol=1e-300)
    ends = [-3.0, 10.0, 14.0]
    assert_allclose(
        gf.BSpline(knots, degree)(ends),
        reference.bspline(ends, knots, degree),
        rtol=1e-9,
        atol=1e-13,
    )


def test_dependence_that_the_terms_imply_is_silent_and_stays_in_double(rng):
    X, y = rng.uniform(0, 5, (4000, 2)), rng.standard_normal(4000)
    basis = gf.BSpline([0, 1, 3, 5, 5, 5]).on(0) + gf.BSpline([0, 2, 5], 1).on(1) + gf.Constant()
    for intercept in (True, False):
        fit = gf.least_squares(X, y, basis=basis, intercept=intercept)
        Phi = basis(X) - intercept * basis(X).mean(axis=0)
        inverse = np.linalg.pinv(Phi, rcond=1e-10)
        assert (fit.report.precision, fit.df_resid) == ("double", 4000 - 8)
        assert_allclose(fit.coef, inverse @ (y - intercept * y.mean()), atol=1e-12)
        assert_allclose(fit.cov, fit.noise_var * inverse @ inverse.T, atol=1e-12)
    with pytest.warns(gf.RankWarning, match="'x0'"):
        gf.least_squares(X, y, basis=basis + gf.Linear().on(0))


@pytest.mark.parametrize("spread", [1, 1e-3, 1e-9, 0])
def test_a_spline_whose_input_hardly_varies_is_centred_without_loss(spread, rng):
    x, y = 0.4 + spread * rng.uniform(0, 0.5, 500), rng.standard_normal(500)
    basis = gf.BSpline([0, 1, 2], 2)
    fit = gf.ridge(x, y, 1e-3, basis=basis)
    Phi = exact.rationals(basis(x))
    Phi[:, 1] += 1 - Phi.sum(axis=1)  # The fullest column takes up the rounding of their sum.
    assert exact.error(fit.coef, exact.solve(Phi, y, 1e-3)) < 1e-11


def test_banded_terms_give_the_same_bits_on_any_number_of_threads(rng):
    X, y = rng.uniform(0, 1, (60_000, 2)), rng.standard_normal((60_000, 2))
    X[:, 0].sort()
    for basis in (
        gf.BSpline(np.linspace(0, 1, 40)).on(0) + gf.Linear().on(1),
        gf.BSpline([0, 0.5, 1]).on(0) + gf.BSpline([0, 1], 5).on(1),
    ):
        one, three = (gf.ridge_cv(X, y, [0, 9, np.inf], basis=basis, threads=n) for n in (1, 3))
        assert_array_equal([*one.coef, *one.scores], [*three.coef, *three.scores])
        assert_allclose(one.coef, reference.ridge(basis(X), y, one.lam).coef, atol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
def test_leverages_from_a_splines_cells_are_those_of_refits(weighted, rng):
    X, Y = rng.uniform(0, 1, (260, 2)), rng.standard_normal((260, 2))
    basis = gf.Linear().on(1) + gf.BSpline(np.linspace(0, 1, 24)).on(0)
    model = {
        "penalty": np.pad(gf.difference_penalty(26), (1, 0)),
        "weights": rng.integers(0, 4, 260) if weighted else None,
    }
    lams = [0.0, 0.1, 1e3, np.inf][weighted:]
    fit, _ = exact.with_warnings(gf.ridge_cv, X, Y, lams, basis=basis, **model)
    assert_allclose(fit.scores, reference.ridge_cv(basis(X), Y, lams, **model).scores, rtol=1e-8)
