import gramfit as gf
import numpy as np
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp


@pytest.mark.parametrize("n", [1, 2, 801, 40_001])
def test_exactly_n_rows_lie_on_their_moons(n):
    X, t = gf.halfmoon(n, radius=7, width=5, distance=-3, seed=n)
    assert (X.shape, np.sum(t == 1), np.sum(t == -1)) == ((n, 2), (n + 1) // 2, n // 2)
    across, up = X[:, 0] - 7 * (t < 0), t * X[:, 1] + 1.5
    assert (up >= 0).all()
    assert (np.abs(np.hypot(across, up) - 7) <= 2.5).all()


def test_the_moons_have_the_reference_distribution():
    (X, t), (Z, u) = (
        gf.halfmoon(40_000, width=5, seed=1),
        reference.halfmoon(40_000, width=5, seed=1),
    )
    for view in (lambda A: A[:, 0], lambda A: A[:, 1], lambda A: np.hypot(*A.T)):
        assert ks_2samp(view(X), view(Z)).pvalue > 0.01
    assert ks_2samp(np.flatnonzero(t > 0), np.flatnonzero(u > 0)).pvalue > 0.01


def test_a_seed_gives_the_documented_sample():
    def draw(key, index):
        z = (key + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    def uniform(stream, index):
        return (draw(draw(42, stream), index) >> 11) / 2**53

    assert draw(0, 0) == 0xE220A8397B1DCDAF  # SplitMix64's first output from the state 0.
    rows, drawn = [], [0, 0]
    for i in range(101):
        moon = int(int(uniform(2, i) * (101 - i)) >= 51 - drawn[0])
        rho = 10 + 6 * (uniform(moon, 2 * drawn[moon]) - 0.5)
        theta = np.pi * uniform(moon, 2 * drawn[moon] + 1)
        rows.append((rho * np.cos(theta) + 10 * moon, (1 - 2 * moon) * (rho * np.sin(theta) + 0.5)))
        drawn[moon] += 1
    assert_allclose(gf.halfmoon(101, seed=42)[0], rows, rtol=0, atol=1e-14)


def test_shuffling_only_reorders_and_no_seed_differs():
    (X, t), (Z, u) = (gf.halfmoon(50_001, seed=3, shuffle=s) for s in (True, False))
    assert_array_equal(X[np.argsort(-t, kind="stable")], Z)
    assert (u[:25_001] == 1).all()
    assert not np.array_equal(gf.halfmoon()[0], gf.halfmoon()[0])


@pytest.mark.parametrize(("distance", "rate"), [(1, 0.0083), (-4, 0.101)])
def test_a_million_samples_give_the_known_error_rates(distance, rate):
    X, t = gf.halfmoon(1_000_000, distance=distance, seed=0)
    assert np.mean(np.sign(gf.least_squares(X, t).predict(X)) != t) == pytest.approx(rate, rel=0.05)


@pytest.mark.parametrize("lam", [0, 0.1, 1000])
def test_ridge_is_the_textbook_formula(lam):
    X, t = gf.halfmoon(seed=0)
    Phi = np.column_stack([X, np.ones(800)])
    expected = np.linalg.solve(Phi.T @ Phi + lam * np.eye(3), Phi.T @ t)
    assert_allclose(gf.ridge(Phi, t, lam, intercept=False).coef, expected, rtol=1e-10)
    assert_allclose(
        gf.ridge(X, t, lam, basis=gf.Linear() + gf.Constant()).coef, expected, rtol=1e-10
    )


def test_the_decision_line_is_where_the_fit_is_zero():
    X, t = gf.halfmoon(seed=0)
    plain, x1 = gf.least_squares(X, t), np.array([-5.0, 20.0])
    x2 = gf.decision_line(plain, x1)
    assert_allclose(plain.predict(np.column_stack([x1, x2])), 0, atol=1e-14)
    by_hand = gf.least_squares(np.column_stack([X, np.ones(800)]), t[:, None], intercept=False)
    for fit in (by_hand, gf.least_squares(X, t, basis=gf.Constant() + gf.Linear())):
        assert_allclose(gf.decision_line(fit, x1), x2)
    wide = np.column_stack([X, X[:, 0] ** 2])
    for fit in (
        gf.ridge(X[:, 0], t),
        gf.ridge(wide, t),
        gf.ridge(X, X),
        gf.ridge(X, t, basis=gf.Polynomial(2)),
    ):
        with pytest.raises(ValueError, match="linear fit of one target"):
            gf.decision_line(fit, x1)


def test_gaussians_separate_what_a_line_cannot():
    (X, t), (Z, u) = gf.halfmoon(distance=-4, seed=0), gf.halfmoon(200_000, distance=-4, seed=1)
    centers = [(a, b) for a in np.linspace(-13, 23, 8) for b in np.linspace(-11, 11, 5)]
    assert (
        np.mean(np.sign(gf.ridge_cv(X, t, basis=gf.Gaussian(centers, 5)).predict(Z)) != u) < 0.001
    )


@pytest.mark.parametrize(
    "bad", [{"n": 0}, {"n": 2.5}, {"radius": -1}, {"width": 21}, {"distance": np.nan}, {"seed": -1}]
)
def test_impossible_moons_are_refused(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} is"):
        gf.halfmoon(**bad)
