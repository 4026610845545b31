"""Dicts, records, list columns, and columns that are no features."""

import io

import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from gramfit import reference
from numpy.testing import assert_allclose
from scipy import sparse

ROW = np.arange(40)
X = np.sin(np.outer(ROW + 1, [1, 2, 3]) ** 1.5)
y = X @ [1, 2, 3] + np.cos(ROW) + ROW % 2
FRAME = pd.DataFrame(X, columns=list("abc")).assign(y=y)
WANT = reference.least_squares(X, y)


@pytest.mark.parametrize(
    "table", [FRAME.to_dict("list"), dict(FRAME), FRAME.to_dict("records"), FRAME.to_records(False)]
)
def test_dicts_and_records_are_tables(table):
    fit = gf.least_squares(table, "y")
    assert fit.feature_names == list("abc")
    assert_allclose(fit.predict(table), WANT.predict(X))


def test_one_row_predicts_as_it_does_in_its_frame():
    frame = FRAME.assign(g=np.array(["p", "q"])[ROW % 2], id=10**17 + ROW % 3, note="unread")
    basis = gf.Polynomial(2).on("c") + gf.Categorical().on(["g", "id"])
    for options in ({"basis": basis}, {"basis": gf.Linear().on("b"), "absorb": [("g", "id")]}):
        fit = gf.least_squares(frame, "y", missing="drop", **options)
        row = frame.iloc[5]
        for one in (row, dict(reversed(row.to_dict().items())), [row.to_dict()]):
            assert_allclose(fit.predict(one), fit.predict(frame)[5:6])
        assert np.isnan(fit.predict(row.to_dict() | {"g": None})).all()
        with pytest.raises(ValueError, match="'r'"):
            fit.predict(row.to_dict() | {"g": "r"})
    fit = gf.least_squares(FRAME, "y")
    assert_allclose(
        fit.predict_std({"a": [0, 1], "b": 2, "c": 3}), fit.predict_std([[0, 2, 3], [1, 2, 3]])
    )
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        fit.predict({"a": 1.0, "c": 2.0})
    with pytest.raises(ValueError, match="NaN at row 0, column 'b'"):
        fit.predict({"a": 1.0, "b": np.nan, "c": 2.0})
    with pytest.raises(ValueError, match="2 rows in 'a' and 3 in 'b'"):
        fit.predict({"a": [1, 2], "b": [1, 2, 3], "c": 1})


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.table, pl.from_pandas])
def test_lists_of_one_length_are_features(convert):
    cells = [*X[:-1], None]
    fit = gf.least_squares(convert(pd.DataFrame({"e": cells, "y": y})), "y", missing="drop")
    assert_allclose(fit.coef, reference.least_squares(X[:-1], y[:-1]).coef)
    assert_allclose(fit.predict({"e": X[0].tolist()}), fit.predict(X[:1]))
    with pytest.raises(TypeError, match="list column 'e'; give every cell the same number"):
        gf.least_squares(convert(pd.DataFrame({"e": [*X[:-1], X[0, :2]], "y": y})), "y")


@pytest.mark.parametrize("reader", [pd.read_csv, pl.read_csv, pyarrow.csv.read_csv])
def test_an_index_in_a_csv_file_is_no_feature(reader):
    assert_allclose(
        gf.least_squares(reader(io.BytesIO(FRAME.to_csv().encode())), "y").coef, WANT.coef
    )


def test_an_index_in_a_parquet_file_is_no_feature():
    for name, reader in ((None, pl.read_parquet), ("id", pyarrow.parquet.read_table)):
        table = reader(io.BytesIO(FRAME.set_index(pd.Index(ROW**2, name=name)).to_parquet()))
        assert_allclose(gf.least_squares(table, "y").coef, WANT.coef)


def test_a_target_that_the_frame_holds_is_no_feature():
    assert_allclose(gf.least_squares(FRAME, FRAME.y).coef, WANT.coef)
    assert gf.least_squares(FRAME, FRAME.y.shift(-1), missing="drop").feature_names == list("abcy")
    with pytest.raises(ValueError, match="'y', which is the target"):
        gf.least_squares(FRAME, FRAME[["y"]], basis=gf.Linear().on(["a", "y"]))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2", "n/a", "4"], "mostly numbers, but row 2 has 'n/a'"),
        (["1,5", "2,25", "3", "4,5"], "separators or signs, as in '1,5'"),
        (["1", "2", "3", "4"], "every cell spells a number"),
        (["a", "b", "c", "4"], "read it with gf.Categorical"),
    ],
)
@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_text_among_numbers_is_explained(cells, message, table):
    with pytest.raises(TypeError, match=f"text column 'x'.*{message}"):
        gf.least_squares(table({"x": cells, "y": [1, 2, 3, 5]}), "y")


def test_a_flag_that_a_sparse_row_repeats_is_true_once():
    words = sparse.csr_array((np.ones(120, bool), np.arange(120) ** 2 % 7, 3 * np.arange(41)))
    assert_allclose(gf.ridge(words, y).coef, reference.ridge(words.toarray(), y).coef, atol=1e-14)
    assert words.nnz == 120


def test_a_frame_without_columns_is_said_to_have_rows():
    with pytest.raises(ValueError, match="40 rows and no column"):
        gf.least_squares(FRAME[[]], y)
