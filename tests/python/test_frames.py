import datetime
import decimal

import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(7)
COLUMNS = {
    "price": RNG.standard_normal(700),
    "rooms": RNG.integers(0, 9, 700),
    "new": RNG.random(700) < 0.4,
}
X = np.column_stack(list(COLUMNS.values()))
y = X @ [1, 2, 3] + RNG.standard_normal(700)


def chunked(columns):
    """Each column is cut in its own places, with an empty chunk among them."""
    arrays = {name: pa.array(values) for name, values in columns.items()}
    return pa.table(
        {
            name: pa.chunked_array([a[: 5 + 7 * i], a[:0], a[5 + 7 * i : 300], a[300:]])
            for i, (name, a) in enumerate(arrays.items())
        }
    )


MAKERS = {
    "pandas": pd.DataFrame,
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: chunked(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda columns: pl.from_arrow(chunked(columns), rechunk=False),
    "pyarrow": chunked,
}


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def test_a_frame_fits_as_its_numbers_do(make):
    frame, others = make(COLUMNS), make({"y": y, "w": y**2, "g": np.arange(700) % 3})
    fit = gf.ridge_cv(frame, others["y"], [1.0], weights=others["w"], cv=others["g"])
    expected = reference.ridge_cv(X, y, [1.0], weights=y**2, cv=np.arange(700) % 3)
    assert_allclose([*fit.coef, *fit.scores], [*expected.coef, *expected.scores], rtol=1e-11)
    assert fit.feature_names == list(COLUMNS)
    assert_allclose(gf.gram(frame), reference.gram(X))
    assert "Least squares fit of y" in gf.least_squares(frame, make({"w": y**2, "y": y})).summary()


def test_columns_are_matched_by_name(make):
    frame, shuffled = make(COLUMNS), make(dict(reversed(COLUMNS.items())))
    basis = gf.Polynomial(2).on("rooms") + gf.Linear().on(["new", 0])
    fit = gf.least_squares(frame, y, basis=basis)
    assert fit.feature_names == ["rooms", "rooms^2", "new", "price"]
    for other in (shuffled, make({"note": ["a"] * 700} | COLUMNS), X):
        assert_array_equal(fit.predict(other), fit.predict(frame))
        assert_array_equal(fit.predict_std(other), fit.predict_std(frame))
    moments = gf.Moments(basis)
    moments.update(frame, y)
    moments.update(shuffled, y)
    assert_allclose(moments.least_squares().coef, fit.coef)
    lacking = make({"price": y, "new": y})
    for call in (fit.predict, lambda other: moments.update(other, y)):
        with pytest.raises(ValueError, match="lacks the column 'rooms'"):
            call(lacking)


def test_names_survive_a_file_and_guard_a_merge(tmp_path):
    one, other = gf.Moments(), gf.Moments()
    one.update(pd.DataFrame(COLUMNS), y)
    other.update(pd.DataFrame(COLUMNS).rename(columns={"new": "old"}), y)
    one.save(tmp_path / "m.npz")
    with pytest.raises(ValueError, match=r"'new'.*'old'"):
        gf.Moments.load(tmp_path / "m.npz") + other


def test_an_empty_cell_is_named_with_its_row(make):
    with pytest.raises(ValueError, match="at row 411, column 'area'"):
        gf.ridge(make(COLUMNS | {"area": [*y[:411], None, *y[412:]]}), y)


@pytest.mark.parametrize(
    ("kind", "value"), [("text", "a"), ("date", datetime.datetime(2020, 1, 1))]
)
def test_a_column_that_is_not_numbers_is_named(kind, value, make):
    with pytest.raises(TypeError, match=f"{kind}.* column 'odd'"):
        gf.ridge(make(COLUMNS | {"odd": [value] * 700}), y)


def test_categories_decimals_and_lazy_frames():
    with pytest.raises(TypeError, match="category column 'rooms'"):
        gf.ridge(pd.DataFrame(COLUMNS).astype({"rooms": "category"}), y)
    with pytest.raises(TypeError, match="lazy"):
        gf.ridge(pl.LazyFrame(COLUMNS), y)
    assert_array_equal(gf.gram(pl.DataFrame({"a": [decimal.Decimal("1.5")]})), [[2.25]])


def test_pandas_indexes_must_agree():
    frame, target = pd.DataFrame(COLUMNS), pd.Series(y)
    for call in (gf.ridge, gf.Moments().update, lambda X, w: gf.ridge(X, y, weights=w**2)):
        with pytest.raises(ValueError, match="indexes of X and"):
            call(frame, target[::-1])
    assert_allclose(gf.ridge(frame[::-1], target[::-1]).coef, reference.ridge(X, y).coef)


def test_frames_over_one_array_and_unnamed_series():
    for values in (X, np.asfortranarray(X), X[:, ::-1], X.astype(np.float16)):
        assert_allclose(
            gf.ridge(pd.DataFrame(values, copy=False), y).coef, reference.ridge(values, y).coef
        )
    assert gf.ridge(pd.Series(y), pl.Series(y)).feature_names == ["x0"]
