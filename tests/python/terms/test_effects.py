"""The terms of a fit."""

import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from gramfit import reference
from numpy.testing import assert_allclose

BASIS = (
    gf.Linear().on(["u", "v"])
    + gf.Categorical(unseen="zero").on(["a", "b"])
    + gf.Polynomial(2).on("year")
    + gf.BSpline("uniform", n_knots=4).on("x") * gf.Categorical().on("a")
)


def table(rows, levels=4):
    rng = np.random.default_rng(0)
    numbers = dict(zip("uvxyz", rng.random((5, rows)), strict=True))
    labels = {"a": rng.choice(["p", "q"], rows), "b": np.arange(rows) % levels}
    return pd.DataFrame(numbers | labels | {"year": rng.uniform(20, 23, rows)})


@pytest.mark.parametrize(("rows", "levels"), [(400, 4), (120, 120)], ids=["tall", "wide"])
def test_effects_and_their_deviations_are_the_references(rows, levels):
    frame, prior = table(rows, levels), {"noise_var": 0.5, "prior_var": 2.0}
    fit = gf.bayes(frame, ["y", "z"], basis=BASIS, **prior)
    assert [term.name for term in fit.terms] == [
        "u",
        "v",
        "a",
        "b",
        "polynomial(year)",
        "bspline(x):a",
    ]
    assert_allclose(
        fit.baseline + sum(term.effect(frame) for term in fit.terms), fit.predict(frame)
    )
    Phi = fit.basis(frame)
    expected = reference.bayes(Phi, frame.z, **prior)
    for term in fit.terms:
        own, cov = Phi[:, term.columns], expected.cov[term.columns, term.columns]
        assert_allclose(term.effect(frame)[:, 1], own @ expected.coef[term.columns], atol=1e-8)
        assert_allclose(
            term.effect_std(frame)[:, 1], np.sqrt((own @ cov * own).sum(axis=1)), rtol=1e-6
        )


def test_a_term_needs_only_its_own_columns():
    fit = gf.least_squares(table(400), "y", basis=BASIS, missing="drop")
    term, new = fit.terms[3], pd.DataFrame({"b": [1, 9, None]})
    assert_allclose(term.effect(new), [fit.coef[term.columns][1], 0, np.nan])
    assert_allclose(term.effect_std(new), [fit.stderr[term.columns][1], np.inf, np.nan])


def test_plain_columns_are_terms_and_only_a_covariance_gives_deviations():
    X = table(50)[["u", "v", "v"]].to_numpy()
    fit = gf.ridge(X, X.sum(axis=1))
    assert [(term.name, term.columns) for term in fit.terms][1] == ("x1", slice(1, 2))
    assert_allclose(fit.terms[1].effect(X), X[:, 1] * fit.coef[1])
    assert not hasattr(fit.terms[0], "effect_std")
    with pytest.warns(gf.RankWarning):
        fit = gf.least_squares(X, table(50).y)
    assert [np.isinf(term.effect_std(X)).all() for term in fit.terms] == [False, True, True]
