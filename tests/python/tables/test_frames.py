import datetime
import decimal
import io

import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from gramfit import reference
from libraries import LONG_INTEGER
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


def test_decimals_and_lazy_frames():
    with pytest.raises(TypeError, match="lazy"):
        gf.rolling(pl.LazyFrame(COLUMNS), y, 2)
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


STAMPS = 1_700_000_000_000_000_000 + RNG.integers(0, 10**6, 700)
PRICES = [decimal.Decimal(f"{value:.2f}") for value in y]


@pytest.fixture
def no_long_double(monkeypatch):
    """As on Windows and Apple silicon, where it is no wider than a double."""
    monkeypatch.setattr(np, "longdouble", np.float64)


@pytest.mark.parametrize(
    "table",
    [
        pa.record_batch({"t": STAMPS, "z": X[:, 0]}),
        pa.table({"t": pa.array(STAMPS.tolist(), pa.decimal128(19, 0)), "z": X[:, 0]}),
        pl.DataFrame({"t": pl.Series(STAMPS).cast(pl.Decimal(19, 0)), "z": X[:, 0]}),
        pl.DataFrame({"t": pl.Series(STAMPS).cast(LONG_INTEGER), "z": X[:, 0]}),
        pd.DataFrame({"t": STAMPS, "z": X[:, 0]}).astype(object),
        pd.DataFrame({"t": list(map(decimal.Decimal, STAMPS.tolist())), "z": X[:, 0]}),
        pd.DataFrame({"t": pd.arrays.SparseArray(STAMPS), "z": X[:, 0]}),
        pd.DataFrame({"t": STAMPS, "z": X[:, 0]}).astype(object).to_numpy(),
        list(zip(STAMPS.tolist(), X[:, 0].tolist(), strict=True)),
        [[2**63 + stamp, z] for stamp, z in zip(STAMPS.tolist(), X[:, 0].tolist(), strict=True)],
    ],
)
@pytest.mark.usefixtures("no_long_double")
def test_integers_keep_all_their_digits_in_any_container(table):
    expected = reference.ridge(np.column_stack([STAMPS - STAMPS[0], X[:, 0]]), y, 0)
    assert_allclose(gf.least_squares(table, y).coef, expected.coef, rtol=1e-10)


@pytest.mark.parametrize("container", [list, lambda cells: np.array(cells, object)[:, None]])
@pytest.mark.usefixtures("no_long_double")
def test_integers_in_a_list_keep_their_digits_beside_a_nan(container):
    stamps = container([np.nan, *STAMPS[1:].tolist()])
    fit = gf.least_squares(stamps, y, missing="drop")
    expected = reference.ridge(STAMPS[1:, None] - STAMPS[0], y[1:], 0)
    assert_allclose(fit.coef, expected.coef, rtol=1e-10)
    assert_allclose(fit.predict(stamps), [np.nan, *expected.predict(STAMPS[1:, None] - STAMPS[0])])


def test_a_decimal_just_under_one_is_not_cut_to_zero_beside_a_large_integer():
    nearly_one = decimal.Decimal("0.99999999999999999999")
    assert gf.Linear()([nearly_one, 2**60]).tolist() == [[1], [2**60]]


@pytest.mark.filterwarnings("error")
def test_a_list_of_half_precision_rows_is_read_without_a_warning():
    rows = X.astype(np.float16)
    assert_allclose(gf.ridge(list(rows), y).coef, reference.ridge(rows, y).coef)


def test_a_record_batch_keeps_its_names():
    fit = gf.least_squares(pa.record_batch(COLUMNS), pa.array(y))
    assert fit.feature_names == list(COLUMNS)
    assert_allclose(
        fit.predict(pa.record_batch(dict(reversed(COLUMNS.items())))),
        reference.ridge(X, y, 0).predict(X),
    )


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(PRICES),
        pd.Series(list(map(float, PRICES)), dtype=object),
        pd.Series(pd.arrays.SparseArray(list(map(float, PRICES)), fill_value=0)),
        pd.Series(PRICES, dtype=pd.ArrowDtype(getattr(pa, "decimal64", pa.decimal128)(12, 2))),
        pl.Series(PRICES),
        pl.Series(PRICES, dtype=pl.Object),
        *(
            pa.array(PRICES, kind(8, 2))
            for kind in (
                getattr(pa, "decimal32", pa.decimal128),
                getattr(pa, "decimal64", pa.decimal128),
                pa.decimal256,
            )
        ),
    ],
)
def test_numbers_are_numbers_however_they_are_held(column):
    assert_allclose(gf.Linear()(column)[:, 0], list(map(float, PRICES)), rtol=3e-16)


@pytest.mark.parametrize("library", ["polars", "pyarrow", "pandas arrow"])
def test_a_column_of_arrays_is_a_column_for_each_element(library):
    cells = pa.FixedSizeListArray.from_arrays(X[:, :2].ravel(), 2)
    frame = MAKERS[library]({"v": cells, "new": X[:, 2]})
    fit = gf.ridge(frame, y)
    assert fit.feature_names == ["v[0]", "v[1]", "new"]
    assert_allclose(fit.coef, reference.ridge(X, y).coef)
    assert_array_equal((gf.Linear().on("v") + gf.Linear().on("v[0]"))(frame), X[:, [0, 1, 0]])
    gap = pa.array([[1.0, 2.0]] * 699 + [[3.0, None]], cells.type)
    with pytest.raises(ValueError, match=r"row 699, column 'v\[1\]'"):
        gf.ridge(MAKERS[library]({"v": gap}), y)


@pytest.mark.parametrize(
    ("cell", "error"), [(None, ValueError), (pd.NA, ValueError), ("1", TypeError)]
)
def test_a_bad_cell_among_objects_is_named(cell, error):
    with pytest.raises(error, match="column 'price'"):
        gf.ridge(pd.DataFrame({"price": [*PRICES[1:], cell]}), y)


def test_an_empty_chunk_changes_nothing_whatever_its_dtypes():
    empty, moments = pd.read_csv(io.StringIO("price,rooms,new,y")), gf.Moments()
    for inputs, targets in [(empty, empty.y), (pd.DataFrame(COLUMNS), y), (pl.DataFrame(), [])]:
        moments.update(inputs, targets)
    assert moments.count == 700
    assert moments.ridge().predict(empty).shape == (0,)


def test_a_column_that_no_term_reads_is_left_alone(make):
    basis, expected = gf.Linear().on(["price", -1]), reference.ridge(X[:, [0, 2]], y)
    clutter = {"note": ["a"] * 700, "gap": [None, *y[1:]], "day": [datetime.date.max] * 700}
    fit = gf.ridge(make(clutter | COLUMNS), y, basis=basis)
    assert_allclose(fit.predict(make(COLUMNS)), expected.predict(X[:, [0, 2]]))
    assert_allclose(gf.gram(make(clutter | COLUMNS), basis=basis), reference.gram(X[:, [0, 2]]))
    one, other = gf.Moments(basis), gf.Moments(basis)
    one.update(make(COLUMNS), y)
    one.update(make(clutter | COLUMNS), y)
    other.update(make(clutter | COLUMNS), y)
    assert_allclose((one + other).ridge(3).coef, expected.coef)
    plain = gf.Moments()
    plain.update(make(COLUMNS), y)
    with pytest.raises(ValueError, match="new column 'day'"):
        plain.update(make(clutter | COLUMNS), y)


def test_unread_columns_of_arrays_and_lists_may_hold_anything():
    rows = [["a", *row] for row in X.tolist()]
    masked = np.ma.masked_invalid(np.column_stack([np.full(700, np.nan), X]))
    for inputs in (rows, np.array(rows, dtype=object), masked, list(masked)):
        assert_array_equal(gf.Linear().on([1, 2, 3])(inputs), X)
    with pytest.raises(ValueError, match="masked entry at row 0"):
        gf.ridge(list(masked), y)


def test_named_centres_are_matched_by_name(make, tmp_path):
    centres = make({"rooms": [1, 5], "price": [0.0, 1.0]})
    basis, expected = gf.Gaussian(centres, 2), reference.gaussian(X[:, :2], [[0, 1], [1, 5]], 2)
    gf.Moments(basis).save(tmp_path / "m.npz")
    for same in (basis, basis.on([0, 1]), gf.Moments.load(tmp_path / "m.npz")._basis):
        assert_allclose(same(make(COLUMNS)), expected)
    assert_allclose(basis(make({"a": X[:, 1], "b": X[:, 0]})), expected)
    with pytest.raises(ValueError, match="centers have the column 'price'"):
        basis.on(["rooms", "new"])(make(COLUMNS))
