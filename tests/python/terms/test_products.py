"""Products of terms, and any structured basis beside the same fit on its dense features."""

import pickle
import warnings

import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from gramfit import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

KNOTS = np.linspace(0, 1, 4)


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.random(rows),
            "z": rng.random(rows),
            "a": pd.Categorical(rng.choice(list("pqrs"), rows)),
            "b": rng.integers(5, 8, rows),
        }
    )


# Each term, and its features from the reference.
TERMS = {
    "x": (gf.Linear().on("x"), lambda f: f[["x"]]),
    "x and z": (gf.Linear().on(["x", "z"]), lambda f: f[["x", "z"]]),
    "powers": (gf.Polynomial(2).on("x"), lambda f: reference.polynomial(f.x, 2)),
    "spline x": (gf.BSpline(KNOTS, 2).on("x"), lambda f: reference.bspline(f.x, KNOTS, 2)),
    "spline z": (gf.BSpline(KNOTS).on("z"), lambda f: reference.bspline(f.z, KNOTS)),
    "a": (gf.Categorical().on("a"), lambda f: reference.categorical(f.a)),
    "b": (gf.Categorical().on("b"), lambda f: reference.categorical(f.b)),
    "b less one": (
        gf.Categorical(drop_first=True).on("b"),
        lambda f: reference.categorical(f.b, drop_first=True),
    ),
    "custom": (gf.Custom(np.cos, "cos").on(["x", "z"]), lambda f: np.cos(f[["x", "z"]])),
}


def build(model, frame):
    """A model is a name, a tuple for a product of two, or a list for a sum."""
    if isinstance(model, str):
        return TERMS[model][0], np.asarray(TERMS[model][1](frame))
    bases, features = zip(*(build(part, frame) for part in model), strict=True)
    if isinstance(model, tuple):
        return bases[0] * bases[1], reference.product(*features)
    return sum(bases[1:], bases[0]), np.hstack(features)


NAMES = st.sampled_from(list(TERMS))
FACTORS = NAMES | st.lists(NAMES, min_size=2, max_size=2)
MODELS = st.lists(
    NAMES | st.tuples(FACTORS, NAMES) | st.tuples(NAMES, FACTORS), min_size=1, max_size=3
)


@given(
    MODELS,
    st.sampled_from(["ridge", "loo", "folds", "bayes"]),
    st.sampled_from(["auto", "extended"]),
    st.booleans(),
    st.booleans(),
)
def test_a_structured_fit_is_the_dense_one(model, job, precision, weighted, intercept):
    frame, rng = table(300), np.random.default_rng(1)
    basis, Phi = build(model, frame)
    y = Phi @ rng.normal(size=(Phi.shape[1], 2)) + rng.normal(size=(300, 2))
    common = {"weights": rng.integers(0, 3, 300) if weighted else None, "intercept": intercept}
    estimate = {
        "ridge": lambda *data, **more: gf.ridge(*data, 0.1, **more),
        "loo": lambda *data, **more: gf.ridge_cv(*data, [0.1], **more),
        "folds": lambda *data, **more: gf.ridge_cv(*data, [0.1], cv=3, **more),
        "bayes": lambda *data, **more: gf.bayes(*data, noise_var=1, prior_var=10, **more),
    }[job]
    fit = estimate(frame, y, basis=basis, precision=precision, **common)
    dense, expected = estimate(Phi, y, **common), reference.ridge(Phi, y, 0.1, **common)
    assert_allclose(basis(frame), Phi, atol=1e-14)
    assert_allclose(fit.coef, expected.coef, atol=1e-10)
    assert_allclose(
        pickle.loads(pickle.dumps(fit)).predict(frame), expected.predict(Phi), atol=1e-9
    )
    if job == "bayes":
        assert_allclose(fit.predict_std(frame), dense.predict_std(Phi), rtol=1e-8)
        assert_allclose(fit.log_evidence, dense.log_evidence, rtol=1e-8)
    elif job != "ridge":
        assert_allclose(fit.scores, dense.scores, rtol=1e-8)


IMPLIED = [
    ["x", "a", ("x", "a")],
    ["x and z", ("a", "x")],
    ["powers", ("x", "a"), ("b", "x")],
    ["a", "b", ("a", "b")],
    ["b less one", ("a", "b")],
    ["a", ("a", "b less one")],
    ["spline x", "a", ("spline x", "a")],
    ["spline z", ("spline x", "spline z")],
    [("x", "a"), (("b", "x"), "a"), "x"],
    ["a", (["x", "b"], "a")],
]


@pytest.mark.parametrize("model", IMPLIED, ids=str)
@pytest.mark.parametrize("precision", ["auto", "extended"])
@pytest.mark.parametrize("intercept", [True, False])
def test_implied_dependence_is_settled_with_no_warning(model, precision, intercept):
    frame, y = table(900), np.random.default_rng(1).normal(size=900)
    basis, Phi = build(model, frame)
    fit = gf.least_squares(frame, y, basis=basis, precision=precision, intercept=intercept)
    expected = reference.least_squares(Phi, y, intercept=intercept)
    assert (fit.df_resid, fit.report.precision == "extended") == (
        expected.df_resid,
        precision == "extended",
    )
    assert_allclose(Phi @ fit.coef + fit.intercept, expected.predict(Phi), atol=1e-9)
    assert_allclose(fit.predict_std(frame), expected.predict_std(Phi), rtol=1e-7)
    centred = Phi - Phi.mean(axis=0)
    assert_allclose(centred @ fit.cov @ centred[0], centred @ expected.cov @ centred[0], atol=1e-9)
    assert np.isfinite(fit.stderr).all()


def test_an_empty_cell_comes_from_the_data_and_is_named():
    frame = table(200)
    frame = frame[(frame.a != "q") | (frame.b != 6)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        gf.least_squares(frame, frame.z, basis=build([("a", "b")], frame)[0])
    assert "the column 'a[q]:b[6]' is constant, as that of a level or cell" in str(
        caught[0].message
    )


def test_an_unseen_level_has_a_slope_from_the_prior():
    frame, prior = table(100), {"noise_var": 1.0, "prior_var": 2.0}
    new = pd.DataFrame({"x": [3.0, 0.0, 1.0], "a": ["t", "t", "p"]})
    basis = gf.Linear().on("x") * gf.Categorical(unseen="zero").on("a")

    def features(f):
        return reference.product(f.x, reference.categorical(f.a, "pqrst"))

    expected = reference.bayes(features(frame), frame.z, **prior).predict_std(features(new))
    assert_allclose(gf.bayes(frame, "z", basis=basis, **prior).predict_std(new), expected)
    assert np.isinf(gf.least_squares(frame, "z", basis=basis).predict_std(new)).tolist() == [
        True,
        False,
        False,
    ]
