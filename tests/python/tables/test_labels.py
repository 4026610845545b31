"""Labels are matched, not counted."""

import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal

ROW = np.arange(60)
FRAME = pd.DataFrame({"a": np.sin(ROW**2), "b": np.cos(ROW**2), "g": pd.Categorical(ROW % 3)})
FRAME["y"] = FRAME.a - FRAME.b + ROW % 3 + np.sin(ROW)
FRAME["z"] = FRAME.y**2
X, y = FRAME[["a", "b"]], FRAME.y


def streamed(X, y):
    moments = gf.Moments()
    moments.update(X, y)
    return moments


@pytest.mark.parametrize("labelled", [dict, pd.Series])
@pytest.mark.parametrize("stream", [False, True])
def test_arguments_by_feature_and_by_target(labelled, stream):
    def coef(name, y, *arguments, **options):
        if stream:
            return getattr(streamed(X, y), name)(*arguments, **options).coef
        return getattr(gf, name)(X, y, *arguments, **options).coef

    penalty = labelled({"b": 9.0, "a": 0.0})
    assert_allclose(coef("ridge", y, penalty=penalty), reference.ridge(X, y, penalty=[0, 9]).coef)
    assert_array_equal(
        coef("lasso", y, bounds=(labelled({"b": -0.5}), None)),
        coef("lasso", y, bounds=([None, -0.5], None)),
    )
    Y, lam = FRAME[["y", "z"]], labelled({"z": 50.0, "y": 1.0})
    assert_array_equal(coef("ridge", Y, lam), coef("ridge", Y, [1, 50]))
    assert_array_equal(
        coef("bayes", Y, noise_var=lam, prior_var=0.1, prior_mean=labelled({"b": 2.0})),
        coef("bayes", Y, noise_var=[1, 50], prior_var=0.1, prior_mean=[0, 2]),
    )


def test_a_term_stands_for_its_features_and_a_matrix_has_two_sets_of_labels():
    frame = FRAME[["a", "g", "y"]]
    fit = gf.ridge_cv(frame, "y", [3.0], cv=ROW % 4, penalty={"g[1]": 5, "g": 1, "a": 0})
    assert_array_equal(
        fit.coef, gf.ridge_cv(frame, "y", [3.0], cv=ROW % 4, penalty=[0, 1, 5, 1]).coef
    )
    matrix = pd.DataFrame([[1, 5], [2, 1]], index=["b", "a"], columns=["a", "b"])
    assert_allclose(
        gf.ridge(X, y, penalty=matrix).coef, reference.ridge(X, y, penalty=[[2, 1], [1, 5]]).coef
    )
    basis = gf.Smooth(6).on("a") + gf.Categorical().on("g").shrunk()
    assert gf.additive(frame, "y", basis=basis, lams={"g": 7.0}).lams[1] == 7


def test_restrictions_and_their_values():
    fit = gf.least_squares(X, y)
    want = fit.test([[1, 0], [1, 2]], [1, -1]).statistic
    frame = pd.DataFrame({"b": [0, 2], "a": [1, 1]}, index=["p", "q"])
    assert fit.test(frame, pd.Series({"q": -1, "p": 1})).statistic == want
    assert fit.test(pl.from_pandas(frame), [1, -1]).statistic == want
    assert fit.test({"b": 1}).statistic == fit.test([0, 1]).statistic
    assert fit.test(["a", "b"], {"b": -1, "a": 1}).statistic == pytest.approx(want)


@pytest.mark.parametrize(
    ("penalty", "message"),
    [
        ({"a": 1, "c": 1}, "the label 'c', which names no feature; choose from 'a', 'b'"),
        ({"a": 1}, "penalty lacks the label 'b'"),
        (pd.Series([1, 2], ["a", "a"]), "the label 'a' twice"),
    ],
)
def test_labels_that_do_not_match_are_named(penalty, message):
    with pytest.raises(ValueError, match=message):
        gf.ridge(X, y, penalty=penalty)


def test_without_names_on_either_side_positions_count():
    want = gf.ridge(X, y, penalty=[0, 9]).coef
    assert_array_equal(gf.ridge(X, y, penalty=pd.Series([0, 9])).coef, want)
    assert_allclose(gf.ridge(X.to_numpy(), y, penalty=pd.Series({"p": 0, "q": 9})).coef, want)


def test_rolling_predictions_follow_the_index():
    fits, order = gf.rolling(X, y, 9), ROW * 7 % 60
    assert_array_equal(fits.predict(X.iloc[order], lag=1), fits.predict(X, lag=1)[order])
    with pytest.raises(ValueError, match="does not tell which fitted row is which"):
        fits.predict(X.set_index(ROW + 1))
    with pytest.raises(ValueError, match="does not tell which fitted row is which"):
        gf.rolling(X.iloc[order], y.iloc[order], 9).predict(X)


def test_names_from_other_libraries_point_to_ours():
    with pytest.raises(TypeError, match="'alpha'; here it is called lam"):
        gf.ridge(X, y, alpha=1)
    with pytest.raises(TypeError, match="'sample_weight'; here it is called weights"):
        gf.least_squares(X, y, sample_weight=ROW)
