"""A key is its value, in whatever library, dtype or container it comes."""

import datetime as dt
import io
import pickle
from decimal import Decimal

import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from gramfit import reference
from libraries import LONG_INTEGER
from numpy.testing import assert_allclose, assert_array_equal

G = np.arange(60) * 7 % 3
x = np.sin(np.arange(60.0) ** 2)
y = 2 * x + 5.0 * G + np.cos(np.arange(60.0))
DUMMIES = reference.least_squares(np.c_[x, G == 1, G == 2], y).coef
LONG = [89470000000000000000 + k for k in range(3)]
NANOS = np.datetime64("2021-01-01T10:00", "ns") + np.array([0, 100, 2000])
DAYS = pd.to_datetime(["2024-01-01", "2024-03-31", "2024-10-27"]).tz_localize("Europe/Oslo")
TERMS = np.array([-7, 14, 100], "m8[D]")


def repeating(values):
    """An Arrow dictionary that holds each value twice."""
    return pa.DictionaryArray.from_arrays(G + 3 * (np.arange(60) % 2), pa.array(values * 2))


# Each list has the same three rising values, of which the rows take those in G.
SPELLINGS = {
    "long ids": [
        np.array(LONG, object)[G],
        [LONG[k] for k in G],
        pl.Series(map(Decimal, LONG)).cast(LONG_INTEGER)[G],
        pl.Series(map(Decimal, LONG))[G],
        pa.array(map(Decimal, LONG), pa.decimal128(38, 0)).take(G),
        pd.Series([Decimal(k) for k in LONG])[G].reset_index(drop=True),
    ],
    "ids around 64 bits": [
        pl.Series(map(Decimal, [-(10**25), 5, 2**64])).cast(LONG_INTEGER)[G],
        np.array([-(10**25), 5.0, 2**64], object)[G],
    ],
    "decimals": [
        pa.array(map(Decimal, ["0.10", "0.1000000000000000000001", "2"])).take(G),
        np.array([0.1, Decimal("0.100000000000000000000100"), 2], object)[G],
    ],
    "nanoseconds": [NANOS[G], NANOS[G].astype(">M8[ns]"), pl.Series(NANOS)[G], pa.array(NANOS[G])],
    "instants": [
        DAYS[G],
        list(DAYS[G]),
        pd.Series(DAYS.as_unit("s")[G]).astype("category"),
        pl.Series(DAYS.tz_convert("Asia/Tokyo"))[G],
        pa.array(DAYS.tz_convert("UTC")[G]),
    ],
    "durations": [
        TERMS[G],
        TERMS[G].tolist(),
        pd.Series(TERMS[G]),
        pl.Series(TERMS.astype("m8[ms]"))[G],
        pa.array(TERMS[G].astype("m8[s]")),
    ],
    "text": [
        np.array(list("abc"))[G],
        pd.Series(list("abc"))[G].array,
        pa.array(["abc"[k] for k in G], pa.string_view()),
        pl.Series(list("abc"), dtype=pl.Categorical)[G],
        repeating(list("abc")),
    ],
    "pairs": [
        np.c_[G // 2, G * 10],
        [(k // 2, k * 10.0) for k in G.tolist()],
        pd.MultiIndex.from_arrays([G // 2 == 1, G * 10]),
        pl.DataFrame({"a": G // 2, "b": G * 10}).to_struct(),
    ],
}
EACH = [(kind, i) for kind, keys in SPELLINGS.items() for i in range(len(keys))]


@pytest.mark.parametrize(("kind", "i"), EACH)
def test_every_spelling_of_a_key_gives_the_same_fit_in_every_role(kind, i):
    key, other = SPELLINGS[kind][i], SPELLINGS[kind][i - 1]
    fit = pickle.loads(pickle.dumps(gf.least_squares(x, y, absorb=[key])))
    assert_allclose(fit.coef, DUMMIES[:1])
    assert_allclose(
        fit.predict(x, absorb=[other]), gf.least_squares(x, y, absorb=G).predict(x, absorb=G)
    )
    fits = pickle.loads(pickle.dumps(gf.grouped(x, y, key)))
    want = [reference.least_squares(x[k == G, None], y[k == G]).coef for k in range(3)]
    assert_allclose(fits.coef, want)
    assert len(fits.keys) == len(fits.to_frame()) == 3
    assert_array_equal(fits.predict(x, other), gf.grouped(x, y, G).predict(x, G))
    for role in (
        lambda k: gf.least_squares(x, y, errors=gf.Clustered(k)).stderr,
        lambda k: gf.ridge_cv(x, y, [1.0], cv=k).scores,
        lambda k: gf.rolling(x, y, 5, by=k).coef,
        lambda k: gf.least_squares(x, y, errors=gf.NeweyWest(1, time=np.arange(60), by=k)).stderr,
    ):
        assert_array_equal(role(key), role(G))


@pytest.mark.parametrize(("kind", "i"), [each for each in EACH if each[0] != "pairs"])
def test_levels_sort_by_value_however_the_chunks_arrive(kind, i):
    basis = gf.Linear().on("x") + gf.Categorical(drop_first=True).on("key")
    key, other = SPELLINGS[kind][i], SPELLINGS[kind][i - 1]
    assert_allclose(gf.least_squares({"x": x, "key": key}, y, basis=basis).coef, DUMMIES)
    moments = gf.Moments(basis)
    for k, spelt in ((2, key), (0, other), (1, key)):
        moments.update({"x": x, "key": spelt}, y, weights=1.0 * (k == G))
    assert_allclose(moments.least_squares().coef, DUMMIES)


def test_keys_come_back_in_the_callers_dtype():
    for key in (pl.Series(DAYS)[G], SPELLINGS["text"][3], *SPELLINGS["long ids"][2:4]):
        frame = pl.DataFrame({"x": x, "y": y, "key": key})
        keys = gf.grouped(frame, "y", "key").to_frame()["key"]
        assert (keys.dtype, keys.to_list()) == (key.dtype, key[:3].to_list())
    frame = pd.DataFrame({"x": x, "y": y, "day": DAYS[G], "term": TERMS[G]})
    fits = gf.grouped(frame, "y", ["day", "term"])
    assert fits.to_frame().index.equals(frame.groupby(["day", "term"]).size().index)
    assert fits.keys[1] == (DAYS[1], TERMS[1])
    assert_allclose(fits.predict(frame), gf.grouped(x, y, G).predict(x, G))
    for key in (NANOS, TERMS, np.array(LONG, object), np.arange(3, dtype=np.uint8)):
        levels = gf.least_squares(x, y, absorb=key[G]).absorbed[0][0]
        assert levels.dtype == key.dtype
        assert_array_equal(levels, key)


def test_index_levels_and_combinations_serve_by_name():
    frame = pd.DataFrame({"x": x, "y": y, "a": G // 2, "b": G % 2}).set_index(["a", "b"])
    fit = gf.least_squares(frame, "y", absorb=[("a", "b")], errors=gf.Clustered(("a", "b")))
    plain = gf.least_squares(x, y, absorb=G, errors=gf.Clustered(G))
    assert_allclose([fit.coef, fit.stderr], [plain.coef, plain.stderr])
    assert_allclose(fit.predict(frame), plain.predict(x, absorb=G))
    assert fit.absorbed["a", "b"][0].tolist() == [(0, 0), (0, 1), (1, 0)]
    basis = gf.Linear().on("x") + gf.Categorical(drop_first=True).on(["b", "a"])
    fit = gf.least_squares(frame, "y", basis=basis)
    assert_allclose(fit.coef, DUMMIES)
    assert_array_equal(fit.predict(frame), fit.predict(frame.reset_index()))


def test_no_text_can_pass_for_another_combination():
    by = [["a', 'b", "a"] * 30, ["c", "b', 'c"] * 30]
    assert len(gf.least_squares(x, y, absorb=[by]).absorbed[0][0]) == 2


@pytest.mark.parametrize("dtype", ["float64", "category"])
def test_ids_that_a_float_has_rounded_are_refused(dtype):
    frame = pd.DataFrame({"x": x, "y": y, "id": pd.Series(1e17 + G).astype(dtype)})
    for role in (
        {"absorb": "id"},
        {"errors": gf.Clustered("id")},
        {"basis": gf.Categorical().on("id")},
    ):
        with pytest.raises(
            ValueError, match=r"'id'.* rounded and merge; read the column as integers"
        ):
            gf.least_squares(frame, "y", **role)
    with pytest.raises(ValueError, match="rounded and merge"):
        gf.least_squares(x, y, absorb=10**17 + G).predict(x, absorb=frame.id)


def test_a_key_that_turns_from_numbers_to_text_is_refused():
    text = "zip,y\n" + "10,1\n20,2\n10,3\n" + "10,4\nK1A,5\n20,6\n"
    first, second = pd.read_csv(io.StringIO(text), chunksize=3)
    parts = [gf.Moments(gf.Categorical(unseen="zero")) for _ in range(2)]
    parts[0].update(first, "y")
    parts[1].update(second, "y")
    for action in (
        lambda: parts[0].update(second, "y"),
        lambda: parts[1] + parts[0],
        lambda: parts[0].ridge().predict(second),
        lambda: parts[1].ridge().predict(first),
    ):
        with pytest.raises(ValueError, match=r"column 'zip'.* had .* and now has .* same dtype"):
            action()
    assert parts[0].count == 3


@pytest.mark.parametrize("gap", [None, "", np.nan])
def test_a_gap_in_a_key_drops_its_row_or_needs_a_weight_of_zero(gap):
    key = np.array(list("abc"), object)[G]
    key[7] = gap
    kept = np.arange(60) != 7
    for fitted in (
        lambda k, rows, **o: gf.grouped(x[rows], y[rows], k, **o).coef,
        lambda k, rows, **o: gf.ridge_cv(x[rows], y[rows], [1.0], cv=k, **o).scores,
        lambda k, rows, **o: gf.least_squares(x[rows], y[rows], absorb=[(k, k)], **o).coef,
    ):
        want = fitted(G[kept], kept)
        assert_allclose(fitted(key, ..., missing="drop"), want)
        assert_allclose(fitted(key, ..., weights=1.0 * kept), want)
        with pytest.raises(ValueError, match="at row 7"):
            fitted(key, ...)


def test_flags_with_a_gap_keep_their_names():
    flags = [None, *(G[1:] > 0).tolist()]
    for column in (pl.Series(flags), pa.array(flags), pd.Series(flags, dtype="boolean"), flags):
        fit = gf.least_squares(column, y, basis=gf.Categorical(), missing="drop")
        assert fit.feature_names == ["x0[False]", "x0[True]"]


def test_arrow_dictionaries_may_outgrow_their_index():
    kind = pa.dictionary(pa.int8(), pa.string())
    key = pa.chunked_array(
        [pa.array([f"{c}{i:02}" for i in range(100)] * 2).cast(kind) for c in "ab"]
    )
    fits = gf.grouped(np.repeat([0.0, 1, 0, 1], 100), np.arange(400.0), key)
    assert fits.keys[[0, -1]].tolist() == ["a00", "b99"]
    assert_allclose(fits.coef, 100)


def test_newey_west_orders_durations_and_refuses_a_category_sorted_as_text():
    order = np.arange(60) * 7 % 60
    want = gf.least_squares(x, y, errors=gf.NeweyWest(2, time=order)).stderr
    time = pd.to_timedelta(order, "D")
    assert_allclose(gf.least_squares(x, y, errors=gf.NeweyWest(2, time=time)).stderr, want)
    days = pd.Categorical([f"{dt.date(2020, 1, 1) + day:%d/%m/%Y}" for day in time])
    with pytest.raises(ValueError, match="do not sort in the order of time"):
        gf.least_squares(x, y, errors=gf.NeweyWest(2, time=days))
