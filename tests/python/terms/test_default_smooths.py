"""Smooths that were given no k, or a range."""

import pickle

import gramfit as gf
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

SHAPES = {
    "one far row": (lambda u: np.append(10 * u[1:], 1e4), np.sin),
    "skewed": (lambda u: np.exp(12 * u), np.log),
    "thirty cycles": (lambda u: 60 * np.pi * u, np.sin),
    "two clumps": (lambda u: 6 * u + 500 * (u > 0.5), np.cos),
    "nanoseconds": (
        lambda u: 17 * 10**17 + (1e6 * u).astype(int),
        lambda x: np.sin(x % 10**7 / 1e5),
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_curve_is_found(name, rng):
    x = SHAPES[name][0](rng.random(3000))
    curve = SHAPES[name][1](x)
    fit = gf.additive(x, curve + rng.normal(0, 0.3, 3000), basis=gf.Smooth())
    assert np.std(fit.predict(x) - curve) < min(0.1, 2 * 0.3 * np.sqrt(fit.edf / 3000))
    again = gf.additive(x, fit.predict(x), basis=pickle.loads(pickle.dumps(fit)).basis)
    assert again.basis == fit.basis


@pytest.mark.parametrize("order", [1, 2, 3])
def test_polynomials_stay_free_on_uneven_knots(order, rng):
    x, y = rng.lognormal(size=200), rng.normal(size=200)
    fit = gf.additive(x, y, basis=gf.Smooth(order=order), lams=[np.inf])
    assert_allclose(fit.predict(x), np.polyval(np.polyfit(x, y, order - 1), x), atol=1e-9)


def test_few_values_take_few_knots_and_a_plain_curve_takes_no_more(rng):
    x = rng.random(2000)
    assert gf.additive(np.round(4 * x), rng.normal(size=2000), basis=gf.Smooth()).basis.k == 7
    assert gf.additive(x, x**2 + rng.normal(size=2000), basis=gf.Smooth()).basis.k == 20


def test_a_stream_must_stay_within_the_range(rng, tmp_path):
    x = np.append([0.0, 10], rng.uniform(0, 10, 998))
    y, moments = np.sin(x) + rng.normal(size=1000), gf.Moments(gf.Smooth(range=(0, 10)))
    moments.update(x, y)
    assert_allclose(moments.additive().coef, gf.additive(x, y, basis=gf.Smooth(20)).coef, atol=1e-6)
    moments.update(x[:9] + 11, y[:9])
    assert_array_equal(moments.additive().basis.range, [0, 10])
    moments.save(tmp_path / "sums")
    moments = gf.Moments.load(tmp_path / "sums")
    moments.update(x[:9] - 11, y[:9])
    with pytest.raises(
        ValueError, match=r"2% of the rows lie outside the range of smooth\(x0\), 0 to 10"
    ):
        moments.additive()
    with pytest.raises(ValueError, match=r"range is \(1, 1\)"):
        gf.Smooth(range=(1, 1))
