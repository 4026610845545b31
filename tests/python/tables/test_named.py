"""y and the weights as names of X's columns."""

import pickle

import dask.dataframe as dd
import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from gramfit import reference
from libraries import each_library
from numpy.testing import assert_allclose
from sklearn.model_selection import TimeSeriesSplit

FRAME = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (60, 4)), columns=["y", "a", "w", "b"])
X = FRAME[["a", "b"]].to_numpy()


@each_library
@pytest.mark.parametrize(
    ("basis", "Phi"),
    [
        (None, X),
        (gf.Polynomial(2), reference.polynomial(X, 2)),
        (gf.Linear().on(3) + gf.Linear().on(1), X[:, ::-1]),
        (gf.Linear() + gf.Linear().on("w"), FRAME[["a", "b", "w"]]),
    ],
)
def test_named_columns_are_features_only_where_a_basis_is_placed_on_them(convert, basis, Phi):
    fit = pickle.loads(pickle.dumps(gf.ridge(convert(FRAME), "y", weights="w", basis=basis)))
    expected = reference.ridge(Phi, FRAME.y, weights=FRAME.w)
    assert_allclose(fit.coef, expected.coef, rtol=1e-10)
    assert_allclose(fit.predict(convert(FRAME[["b", "w", "a"]])), expected.predict(Phi))


def test_a_list_of_names_is_several_targets_and_an_array_of_the_rest_predicts():
    fit = gf.least_squares(FRAME, ["y", "w"])
    assert_allclose(fit.predict(X), reference.least_squares(X, FRAME[["y", "w"]]).predict(X))
    assert "fit of w on" in fit.summary()
    assert_allclose(gf.gram(FRAME.drop(columns="y"), weights="w"), X.T * FRAME.w.to_numpy() @ X)


def test_a_splitter_takes_the_named_target():
    fit = gf.ridge_cv(FRAME, "y", [1.0], weights="w", cv=TimeSeriesSplit(3))
    expected = reference.ridge_cv(X, FRAME.y, [1.0], weights=FRAME.w, cv=TimeSeriesSplit(3))
    assert_allclose(fit.scores, expected.scores)


def test_moments_and_dask_take_names(tmp_path):
    first, second = gf.Moments(), gf.Moments()
    first.update(FRAME[:20], "y", "w")
    first.save(tmp_path / "file")
    first = gf.Moments.load(tmp_path / "file")
    first.update(FRAME[20:40][["b", "a", "w", "y"]], "y", weights="w")
    second.update(FRAME[["a", "b"]][40:], FRAME.y[40:], FRAME.w[40:])
    for moments in (
        gf.Moments() + first + second,
        gf.dask.moments(dd.from_pandas(FRAME, 3), "y", "w"),
    ):
        assert_allclose(moments.ridge().coef, reference.ridge(X, FRAME.y, weights=FRAME.w).coef)
    with pytest.raises(ValueError, match="new column 'more'"):
        first.update(FRAME.assign(more=1), "y", "w")


def test_a_name_must_be_one_of_a_frame():
    with pytest.raises(
        ValueError, match="weights is 'v', which is no column of X; choose from 'y'"
    ):
        gf.ridge(FRAME, "y", weights="v")
    with pytest.raises(TypeError, match="y is 'y', but X has no column names"):
        gf.ridge(X, "y")
