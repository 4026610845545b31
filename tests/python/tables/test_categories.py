"""Categorical, beside the same fit on dummies."""

import datetime
import pickle

import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from gramfit import reference
from libraries import each_library
from numpy.testing import assert_allclose, assert_array_equal

CITIES = ["Rome", "Oslo", "Zürich", "Lima", "Paris"]


def homes(rows=300, dtype="category"):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=rows), "city": rng.choice(CITIES, rows)})
    frame["price"] = frame["size"] + frame.city.map(len) + rng.normal(size=rows)
    return frame.astype({"city": dtype})


def dummies(frame, **coding):
    return np.column_stack([frame["size"], reference.categorical(frame.city, **coding)])


@each_library
@pytest.mark.parametrize("dtype", ["category", str, object])
@pytest.mark.parametrize("drop_first", [False, True])
def test_least_squares_is_that_on_dummies_with_no_warning(convert, dtype, drop_first):
    frame = homes(dtype=dtype)
    frame.loc[[3, 40], "city"] = None
    basis = gf.Linear().on("size") + gf.Categorical(drop_first=drop_first).on("city")
    fit = gf.least_squares(convert(frame), "price", basis=basis, missing="drop")
    fit, whole = pickle.loads(pickle.dumps(fit)), frame.dropna()
    Phi = dummies(whole, drop_first=drop_first)
    expected = reference.least_squares(Phi, whole.price)
    assert fit.feature_names == ["size", *(f"city[{c}]" for c in sorted(CITIES)[drop_first:])]
    assert (fit.n_dropped, fit.df_resid) == (2, expected.df_resid)
    assert_allclose(fit.coef, expected.coef, rtol=1e-10)
    assert_allclose(fit.predict_std(convert(whole)), expected.predict_std(Phi), rtol=1e-9)
    assert_array_equal(fit.basis(convert(whole)), Phi)
    assert_array_equal(np.flatnonzero(np.isnan(fit.predict(convert(frame)))), [3, 40])


ORDERED = {
    "pandas": lambda values: pd.Series(pd.Categorical(values, [*CITIES, "unused"]), name="c"),
    "polars": lambda values: pl.Series("c", values, pl.Enum([*CITIES, "unused"])),
    "Arrow": lambda values: pa.table({"c": pd.Categorical(values, CITIES, ordered=True)}),
}
UNORDERED = {
    "polars Categorical": lambda values: pl.Series("c", values, pl.Categorical),
    "Arrow chunks": lambda values: pa.table(
        {"c": pa.chunked_array([pa.array(v).dictionary_encode() for v in (values[:2], values[2:])])}
    ),
}
TEXT = {"list": list, "array": np.array, "polars text": lambda values: pl.Series("c", values)}


@pytest.mark.parametrize("fitted", ORDERED | UNORDERED)
@pytest.mark.parametrize("new", ORDERED | UNORDERED | TEXT)
def test_levels_follow_the_dtype_and_are_matched_by_value(fitted, new):
    forms = ORDERED | UNORDERED | TEXT
    fit = gf.least_squares(
        forms[fitted](CITIES[::-1] * 2), np.arange(10.0) % 5 + np.arange(10) // 5
    )
    order = CITIES if fitted in ORDERED else sorted(CITIES)
    assert fit.feature_names == [f"c[{city}]" for city in order]
    assert_allclose(fit.predict(forms[new](["Oslo", "Paris", "Rome"])), [3.5, 0.5, 4.5])


DAYS = [datetime.date(2020, 1, day) for day in (3, 1, 2)]


@pytest.mark.parametrize(
    ("fitted", "new", "first"),
    [
        (np.array([7, -2, 5]), np.array([7.0, -2.0, 5.0]), "-2"),
        (np.array([0.5, -0.0, 1e300]), pd.Series([0.5, 0, 1e300], dtype="category"), "0"),
        (
            np.array([2**63 - 1, -(2**63), 2**63 - 2]),
            [2**63 - 1, -(2**63), 2**63 - 2],
            str(-(2**63)),
        ),
        (np.array([2**64 - 1, 2**64 - 3, 2**64 - 2], np.uint64), None, str(2**64 - 3)),
        (np.array([True, False, True]), [1, 0, 1], "False"),
        (pl.Series(DAYS), pd.Series(pd.to_datetime(DAYS)), "2020-01-01"),
        (pd.cut(pd.Series([2.5, 0.5, 1.5]), range(4)), None, "(0, 1]"),
    ],
)
def test_any_kind_of_value_is_a_level(fitted, new, first):
    fit = pickle.loads(pickle.dumps(gf.ridge(fitted, [3.0, 1, 3], 0.0, basis=gf.Categorical())))
    assert fit.feature_names[0] == f"x0[{first}]"
    assert_allclose(fit.predict(fitted if new is None else new), [3, 1, 3])


def test_several_columns_are_one_term_each():
    X = np.random.default_rng(0).integers(0, [3, 4], (50, 2))
    fit = pickle.loads(pickle.dumps(gf.ridge(X, X.prod(axis=1), basis=gf.Categorical())))
    assert fit.basis == gf.Categorical(range(3)).on(0) + gf.Categorical(range(4)).on(1)
    Phi = np.hstack([reference.categorical(column) for column in X.T])
    assert_allclose(fit.predict(X), reference.ridge(Phi, X.prod(axis=1)).predict(Phi))


@pytest.mark.parametrize("drop_first", [False, True])
def test_absent_rows_teach_no_level_and_one_level_is_enough(drop_first):
    frame = pd.DataFrame({"c": list("aabca"), "y": [1, 2, np.nan, 9, 6], "w": [1, 1, 1, 0, 1]})
    basis = gf.Categorical(drop_first=drop_first)
    fit = gf.least_squares(frame, "y", weights="w", basis=basis, missing="drop")
    assert fit.feature_names == ["c[a]"][drop_first:]
    assert (fit.predict(frame[:1])[0], fit.df_resid) == (pytest.approx(3), 2)
    with pytest.raises(ValueError, match="unseen level 'b' at row 2, column 'c'"):
        fit.predict(frame)


def test_an_unseen_level_is_refused_or_has_no_effect_and_a_wide_band():
    frame, new = homes(), pd.DataFrame({"size": [2.0, 2.0], "city": ["Bern", "Rome"]})
    with pytest.raises(ValueError, match=r"level 'Bern' at row 0, column 'city';.*unseen=.zero"):
        gf.ridge(frame, "price").predict(new)
    basis = gf.Linear().on("size") + gf.Categorical(unseen="zero").on("city")
    fit = gf.least_squares(frame, "price", basis=basis)
    assert fit.predict(new)[0] == pytest.approx(fit.intercept + 2 * fit.coef[0])
    assert np.isinf(fit.predict_std(new)).tolist() == [True, False]
    assert_allclose(gf.least_squares(frame, "price", basis=fit.basis).coef, fit.coef)

    prior = {"noise_var": 1.0, "prior_var": 2.0}
    fit = gf.bayes(frame, "price", basis=basis, penalty=[1, 4, 4, 4, 4, 4], **prior)
    levels = [*sorted(CITIES), "Bern"]
    expected = reference.bayes(
        dummies(frame, levels=levels), frame.price, penalty=[1] + [4] * 6, **prior
    )
    assert_allclose(
        pickle.loads(pickle.dumps(fit)).predict_std(new),
        expected.predict_std(dummies(new, levels=levels)),
    )
    fit = gf.bayes(frame, "price", basis=basis, penalty=[1, 0, 0, 0, 0, 0], **prior)
    assert np.isinf(fit.predict_std(new)).tolist() == [True, False]


def test_rows_sorted_by_level_fold_as_dummies_do():
    frame = homes().sort_values("city")
    frame["w"] = np.random.default_rng(0).uniform(1, 2, len(frame))
    fit = gf.ridge_cv(frame, "price", [1.0], cv=12, weights="w")
    expected = reference.ridge_cv(dummies(frame), frame.price, [1.0], cv=12, weights=frame.w)
    assert_allclose(fit.scores, expected.scores, rtol=1e-10)


def test_dependence_in_the_data_still_warns():
    frame = homes()
    frame["north"] = frame.city.isin(["Oslo", "Paris"])
    with pytest.warns(gf.RankWarning, match="north"):
        gf.least_squares(frame, "price")


def test_refusals():
    with pytest.raises(TypeError, match=r"text column 'city'; read it with gf\.Categorical"):
        gf.ridge(homes(dtype=str), "price")
    with pytest.raises(TypeError, match="category column 'city'"):
        gf.ridge(homes(), "price", basis=gf.Linear())
    with pytest.raises(MemoryError, match=r"300000 levels of column 0 needs .* [GT]i?B"):
        gf.ridge(np.arange(300_000), np.zeros(300_000), basis=gf.Categorical())
    with pytest.raises(ValueError, match="levels has 1 twice"):
        gf.Categorical([1, 2, 1.0])
    with pytest.raises(ValueError, match="an infinity at row 1"):
        gf.ridge([1, np.inf], [1, 2], basis=gf.Categorical(unseen="zero"), missing="drop")


@pytest.mark.parametrize("unit", ["M8[ns]", "M8[D]", "m8[ns]", "m8[s]"])
def test_dates_and_durations_are_the_same_levels_in_any_container(unit):
    days = np.array([1, 2, "NaT", 2], unit[:2] + "[D]").astype(unit)
    fit = gf.least_squares(days, [1.0, 2, 9, 4], basis=gf.Categorical(), missing="drop")
    series = pd.Series(days)
    for other in (series, pl.from_pandas(series), pa.array(series)):
        assert_allclose(fit.predict(other), [1, 3, np.nan, 3])
