"""Knots, centres and widths that the data chooses."""

import pickle

import gramfit as gf
import numpy as np
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(0)
X = RNG.exponential(size=(5000, 2))
Y = np.sin(X).prod(axis=1) + 0.1 * RNG.normal(size=5000)
LEARNT = [
    gf.BSpline("uniform", n_knots=6).on(0),
    gf.BSpline("quantile", 2, n_knots=4).on(0) * gf.BSpline("uniform", n_knots=3).on(1),
    gf.Gaussian(n_centers=9),
    gf.Gaussian(n_centers=4, width=2.0, seed=3).on(1) + gf.Gaussian([0, 1, 3]).on(0),
]


@pytest.mark.parametrize("rows", [2, 7, 5000])
@pytest.mark.parametrize("count", [2, 5, 12])
def test_knots_are_numpys(rows, count):
    x, y = X[:rows, 0], Y[:rows]
    expected = {
        "uniform": np.linspace(x.min(), x.max(), count),
        "quantile": np.quantile(x, np.linspace(0, 1, count)),
    }
    for kind, knots in expected.items():
        fit = gf.ridge(x, y, basis=gf.BSpline(kind, n_knots=count))
        assert_allclose(fit.basis.knots, knots, rtol=1e-13)
        assert_allclose(fit.coef, reference.ridge(reference.bspline(x, knots), y).coef, atol=1e-10)


def test_tied_quantiles_are_one_knot():
    fit = gf.ridge([0, 0, 0, 0, 0, 0, 1, 2, 3], Y[:9], basis=gf.BSpline("quantile", n_knots=5))
    assert_array_equal(fit.basis.knots, [0, 1, 3])


@pytest.mark.parametrize("offset", [0, 1e9])
def test_centres_find_clusters(offset):
    means = np.array([[0.0, 0], [10, 0], [0, 10]])
    points = means[np.arange(300) % 3] + 0.01 * X[:300] + offset
    found = gf.ridge(points, Y[:300], basis=gf.Gaussian(n_centers=3)).basis
    assert_allclose(sorted((found.centers - offset).round(1).tolist()), sorted(means.tolist()))
    assert found.width == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize("basis", LEARNT, ids=repr)
def test_the_fit_freezes_them_and_absent_rows_teach_nothing(basis):
    fit = gf.ridge(X, Y, basis=basis)
    dirty = np.vstack([[1e6, -1e6], [-1e6, 1e6], [np.inf, np.inf], X])
    weights = np.r_[0, 1, 0, np.ones(len(X))]
    other = gf.ridge(dirty, np.r_[0, np.nan, 0, Y], basis=basis, weights=weights, missing="drop")
    assert other.basis == fit.basis != basis
    assert pickle.loads(pickle.dumps(basis)) == basis
    expected = reference.ridge(fit.basis(X), Y).predict(fit.basis(X[:3] + 1))
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(X[:3] + 1), expected, rtol=1e-9)
    with pytest.raises(ValueError, match=r"fit\.basis"):
        gf.Moments(basis)
    moments = gf.Moments(fit.basis)
    moments.update(X, Y)
    assert_allclose(moments.ridge().coef, fit.coef, atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gf.BSpline("uniform"), "n_knots is None"),
        (lambda: gf.BSpline("even", n_knots=4), "knots is 'even'"),
        (lambda: gf.BSpline([0, 1], n_knots=4), "leave it out"),
        (lambda: gf.BSpline("uniform", n_knots=1), "n_knots is 1"),
        (lambda: gf.BSpline("uniform", -1, n_knots=3), "degree is -1"),
        (lambda: gf.Gaussian(), "centers or n_centers"),
        (lambda: gf.Gaussian([0], n_centers=2), "centers or n_centers"),
        (lambda: gf.Gaussian(n_centers=3)([1, 2]), "n_centers is 3 for 2 rows"),
        (lambda: gf.Gaussian(n_centers=2)([1, np.nan]), "a NaN at row 1"),
        (lambda: gf.BSpline("quantile", n_knots=3)([4, 4]), "column 0 is 4 in every row"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
