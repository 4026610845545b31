"""A seeded sweep of hard models, each checked by a step of Newton's method in 60 digits."""

import os
import warnings
from types import SimpleNamespace

import gramfit as gf
import mpmath
import numpy as np
import pytest

FAMILIES = ["binomial", "shares", "poisson", "gamma", gf.Tweedie(1.3), gf.Tweedie(1), "huge"]
SEEDS = range(int(os.environ.get("GRAMFIT_SWEEP", "140")))
precise = np.vectorize(mpmath.mpf, [object])


def targets(rng, family, eta):
    """With their weights."""
    n = len(eta)
    weights = rng.uniform(0.1, 5, n) * 10.0 ** rng.integers(-3, 4) if rng.random() < 0.4 else None
    if family == "binomial":
        return (rng.random(n) < 1 / (1 + np.exp(-eta))) * 1.0, weights
    if family == "shares":
        trials = rng.integers(1, 10 ** rng.integers(1, 10), n)
        return rng.binomial(trials, 1 / (1 + np.exp(-eta))) / trials, trials * 1.0
    if family == "gamma":
        return rng.gamma(rng.choice([0.3, 5]), np.exp(eta)), weights
    counts = rng.poisson(np.exp(np.minimum(eta, 9)) * (1e9 if family == "huge" else 1))
    return counts * (rng.gamma(2, size=n) if isinstance(family, gf.Tweedie) else 1.0), weights


def draw(seed):
    rng, kind = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
    n, m = rng.integers(150, 400), rng.integers(1, 6)
    X = rng.standard_t(rng.choice([3, 30]), (n, m))
    eta = np.clip(X @ rng.normal(0, 0.6, m), -8, 8) + rng.choice([0, -2.5])
    offset = rng.normal(0, rng.choice([0.3, 2]), n) if rng.random() < 0.5 else None
    y, weights = targets(rng, kind, eta + (0 if offset is None else offset))
    intercept = rng.random() < 0.85
    if kind == "gamma" and intercept:
        y *= 10.0 ** rng.integers(-9, 9)
    if offset is not None and intercept:
        offset = offset * rng.choice([1, 1, 10]) + rng.choice([0, 700, -1e6])
    if rng.random() < 0.3:
        X[:, -1] = X[:, 0] + X[:, -1] * 10.0 ** rng.integers(-7, -1)
    if rng.random() < 0.5:
        X = (X + rng.choice([0, 1e4], m) * intercept) * 10.0 ** rng.integers(-8, 9, m)
    basis, Phi = None, precise(X)
    if rng.random() < 0.2:
        X = X[:, 0] / np.abs(X[:, 0]).max() + rng.choice([0, 2000]) * intercept * (m > 3)
        basis, Phi = gf.Polynomial(2), np.column_stack([precise(X), precise(X) ** 2])
    family = {"shares": "binomial", "huge": "poisson"}.get(kind, kind)
    lam = rng.choice([0, 0, 1e-3, 10.0])
    options = {"offset": offset, "weights": weights, "intercept": intercept, "basis": basis}
    return SimpleNamespace(X=X, Phi=Phi, y=y, family=family, lam=lam, options=options)


def exact_optimum(model, fit):
    """Returns it, its covariance at a dispersion of 1, and Pearson's statistic."""
    given, n = model.options, len(model.y)
    Z = np.column_stack([model.Phi, *[precise(np.ones(n))] * given["intercept"]])
    w, offset = (
        precise(np.full(n, none) if given[name] is None else given[name])
        for name, none in (("weights", 1.0), ("offset", 0.0))
    )
    y, S = precise(model.y), np.diag(model.lam * (np.arange(Z.shape[1]) < len(fit.coef)))
    power = mpmath.mpf(getattr(model.family, "power", 2 if model.family == "gamma" else 1))
    beta = precise(np.append(fit.coef, [fit.intercept] * given["intercept"]))

    def inverse(curvature):
        A = (Z.T * (w * curvature)) @ Z + S
        scale = np.diag(A) ** -0.5
        even = mpmath.matrix((A * np.outer(scale, scale)).tolist()) ** -1
        return np.array(even.tolist()) * np.outer(scale, scale)

    for _ in range(5):  # Rounded raw coefficients of a polynomial can start far from it.
        mean = np.vectorize(mpmath.exp, [object])(Z @ beta + offset)
        if model.family == "binomial":
            score, expected = y - mean / (1 + mean), mean / (1 + mean) ** 2
        else:
            score, expected = (y - mean) * mean ** (1 - power), mean ** (2 - power)
        beta = beta + inverse(expected + (power - 1) * score) @ (Z.T @ (w * score) - S @ beta)
    return beta.astype(float), inverse(expected).astype(float), float(w @ (score**2 / expected))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_coefficients_have_nine_digits_and_their_errors_eight(seed):
    with warnings.catch_warnings(action="error"), mpmath.workdps(60):
        model = draw(seed)
        fit = gf.glm(
            model.X, model.y, model.family, lam=model.lam, errors="classical", **model.options
        )
        beta, covariance, pearson = exact_optimum(model, fit)
    m = len(fit.coef)
    spread = model.Phi.astype(float).std(axis=0)
    error = np.linalg.norm((fit.coef - beta[:m]) * spread)
    assert error <= 1e-9 * max(np.linalg.norm(beta[:m] * spread), 1e-3)
    assert fit.converged
    if model.family not in ("binomial", "poisson"):
        assert fit.dispersion == pytest.approx(pearson / fit.df_resid, rel=1e-8)
    expected = np.sqrt(fit.dispersion * np.diag(covariance)[:m])
    np.testing.assert_allclose(fit.stderr, expected, rtol=1e-8)
