"""Dependent columns, and more columns than rows."""

import exact
import gramfit as gf
import numpy as np
import pytest
from gramfit import reference
from numpy.testing import assert_allclose
from test_accuracy import assert_exact

RANK = [gf.RankWarning]


def dummies(rng, n=60):
    return np.eye(4)[rng.permutation(np.arange(n) % 4)]


@pytest.mark.parametrize("unit", [1e-120, 1e-9, 1, 1e9, 1e120])
def test_a_full_set_of_dummies_is_named_whatever_lies_beside_it(unit, rng):
    X, y = np.column_stack([unit * rng.standard_normal(60), dummies(rng)]), rng.standard_normal(60)
    assert_exact(X, y, warns=RANK)
    with pytest.warns(gf.RankWarning, match=r"columns 'x1', 'x2', 'x3', 'x4' are"):
        fit = gf.least_squares(X, y)
    assert (fit.report.rank, fit.df_resid) == (4, 55)
    assert np.isnan([*fit.stderr[1:], fit.intercept_stderr]).all()
    assert fit.stderr[0] == pytest.approx(
        reference.least_squares(X[:, :4] / [unit, 1, 1, 1], y).stderr[0] / unit
    )
    assert "linearly dependent" in fit.summary()


def test_the_rank_of_many_singular_designs(rng):
    for _ in range(100):
        X = np.column_stack([np.ones(60), dummies(rng), rng.standard_normal(60)])
        fit, warned = exact.with_warnings(
            gf.least_squares, X, rng.standard_normal(60), intercept=False
        )
        assert (fit.report.rank, warned) == (5, RANK)


@pytest.mark.parametrize("value", [0.0, 0.3, 1e40])
def test_a_constant_column_gets_no_weight(value, rng):
    X = np.column_stack([rng.standard_normal(70), np.full(70, value)])
    fit, _ = assert_exact(X, rng.standard_normal(70), warns=RANK, weights=rng.random(70))
    assert fit.coef[1] == 0
    assert_exact(X, rng.standard_normal(70), 1.0)


def test_random_dependence_in_random_units_gives_the_least_norm():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        n, rank, m = rng.integers(3, 30), rng.integers(1, 5), rng.integers(5, 9)
        X = rng.integers(-9, 10, (n, rank)) @ (
            rng.integers(-3, 4, (rank, m)) * (rng.random((rank, m)) < 0.6)
        )
        X = (X + rng.integers(0, 2, m) * 1000) * 2.0 ** (rng.integers(-60, 60, m) * (seed % 2))
        assert_exact(X, rng.standard_normal(n), warns=RANK, weights=rng.random(n))


def test_dependence_up_to_rounding_counts(rng):
    a, b, c = rng.standard_normal((3, 200))
    celsius = 15 + 8 * a
    X, y = np.column_stack([celsius, 1e-12 * b, 1.8 * celsius + 32]), a + b + c
    with pytest.warns(gf.RankWarning, match="columns 'x0', 'x2' are"):
        fit = gf.least_squares(X, y)
    slope, other = exact.solve(X[:, :2], y).coef.astype(float)
    assert_allclose(fit.coef, [slope / 4.24, other, 1.8 * slope / 4.24], rtol=1e-11)


@pytest.mark.parametrize("lam", [1.0, 1e-12, 1e-25, 1e-60])
def test_a_penalty_that_makes_the_answer_unique_is_silent(lam, rng):
    assert_exact(dummies(rng), rng.standard_normal(60), lam, penalty=[1, 2, 3, 4])


def test_a_penalty_that_misses_the_dependence_warns(rng):
    X = np.column_stack([dummies(rng), rng.standard_normal(60)])
    assert_exact(X, rng.standard_normal(60), 2.0, warns=RANK, penalty=[0, 0, 0, 0, 1])
    assert_exact(
        X[:, :4], rng.standard_normal(60), 2.0, warns=RANK, penalty=gf.difference_penalty(4)
    )


def test_one_row(rng):
    fit, _ = assert_exact(rng.standard_normal((1, 3)), np.array([5.0]), warns=RANK)
    assert fit.intercept == 5


def dual(X, y, lam, intercept):
    """The exact w = Φᵀ(ΦΦᵀ + λI)⁺t, and what the contract needs to judge it."""
    Z, t = exact.rationals(X), exact.rationals(y)
    Z, t = Z - intercept * Z.sum(axis=0) / len(y), t - intercept * t.sum() / len(y)
    K = Z @ Z.T + exact.rationals(lam * np.eye(len(y)))
    return (Z.T @ exact.eliminate(K, t)[0]).astype(float), np.sqrt(
        (Z * Z).sum(axis=0).astype(float)
    )


@pytest.mark.parametrize("m", [14, 150])
@pytest.mark.parametrize("lam", [0.0, 1.0])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    "kind", ["plain", "offset", "units", "wild units", "close rows", "tiny", "huge"]
)
def test_wide_problems_keep_the_contract(m, lam, intercept, kind, rng):
    X, y = rng.standard_normal((7, m)), rng.standard_normal(7)
    X[:, :2] += 1e8 * (kind == "offset")
    X[:, :3] *= {"units": [1e7, 1e3, 1e-8], "wild units": [1e25, 1e12, 1e-20]}.get(kind, 1)
    X *= {"tiny": 1e-100, "huge": 1e100}.get(kind, 1)
    if kind == "close rows":
        X[0] = X[1] + 1e-7 * X[0]
    fit, warned = exact.with_warnings(gf.ridge, X, y, lam, intercept=intercept)
    expected, norms = dual(X, y, lam, intercept)
    assert warned == ([] if lam else RANK)
    assert np.linalg.norm((fit.coef - expected) * norms) <= 1e-11 * np.linalg.norm(expected * norms)


def test_two_hundred_by_a_hundred_thousand(rng):
    X, y = rng.standard_normal((200, 100_000), np.float32), rng.standard_normal(200)
    Z = X - X.mean(axis=0, dtype=float)
    expected = Z.T @ np.linalg.solve(Z @ Z.T + 5 * np.eye(200), y - y.mean())
    assert_allclose(gf.ridge(X, y, 5.0).coef, expected, atol=1e-15)
    with pytest.warns(gf.RankWarning, match="rank 199 of 100000"):
        assert_allclose(gf.least_squares(X, y).predict(X), y, atol=1e-12)


@pytest.mark.parametrize("basis", [None, gf.Polynomial(2)])
def test_wide_problems_take_every_option(basis, rng):
    X, Y = rng.standard_normal((20, 16 if basis else 152)) + 1, rng.standard_normal((20, 2))
    X[5] = X[6]
    Phi = reference.polynomial(X, 2 if basis else 1)
    model = {"weights": rng.integers(0, 4, 20), "penalty": np.append([0, 0], rng.random(150) + 0.1)}
    lams = [0.3, 30.0, np.inf]
    for cv in ("loo", "gcv", 4):
        fit, _ = exact.with_warnings(gf.ridge_cv, X, Y, lams, cv=cv, basis=basis, **model)
        assert_allclose(
            fit.scores, reference.ridge_cv(Phi, Y, lams, cv=cv, **model).scores, rtol=1e-8
        )
    expected = reference.ridge(Phi, Y, 30.0, **model)
    assert_allclose(fit.path[1], expected.coef, atol=1e-11)
    assert_allclose(fit.intercept_path[1], expected.intercept, atol=1e-10)

    model |= {"noise_var": 0.5, "prior_var": 2.0, "prior_mean": rng.standard_normal(152)}
    fit, expected = (
        gf.bayes(X, Y[:, 0], basis=basis, **model),
        reference.bayes(Phi, Y[:, 0], **model),
    )
    for name in (
        "coef",
        "intercept",
        "cov",
        "stderr",
        "intercept_stderr",
        "intercept_cov",
        "log_evidence",
    ):
        assert_allclose(
            getattr(fit, name), getattr(expected, name), rtol=1e-8, atol=1e-9, err_msg=name
        )
    assert_allclose(
        fit.predict_std(X + 1),
        expected.predict_std(reference.polynomial(X + 1, 2 if basis else 1)),
        rtol=1e-8,
    )
    assert_allclose(fit.sample(4000, seed=1)[0].std(axis=0), expected.stderr, rtol=0.06)


@pytest.mark.parametrize(
    ("columns", "advice"),
    [
        (lambda x, g: np.c_[x, 0 * x + 3], "'x1' is constant.*leave it out"),
        (lambda x, g: np.c_[x, np.eye(3)[g]], "a full set of dummies"),
        (lambda x, g: np.c_[x, 2 * x], "drop one that the others determine"),
        (lambda x, g: np.sin(np.outer(x, np.arange(1, 40))), "only 12 rows.*fewer features"),
    ],
)
def test_the_advice_on_dependent_columns_fits_the_cause(columns, advice):
    x = np.arange(12.0)
    with pytest.warns(gf.RankWarning, match=advice) as caught:
        gf.least_squares(columns(x, np.arange(12) % 3), np.cos(x))
    assert len(str(caught[0].message)) < 400
