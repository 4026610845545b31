"""Dates and durations under a term, and as the time of a window."""

import datetime as dt

import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal

HOURS = np.arange(80) * 19
WHEN = np.datetime64("2021-03-01T00", "h") + HOURS
DAYS = 18687 + HOURS / 24
x, y = np.sin(HOURS**2.0), np.sin(DAYS) + np.cos(HOURS**2.0)
ZONED = pd.DatetimeIndex(WHEN.astype("M8[s]"), tz="UTC").tz_convert("America/Lima")
SPELLINGS = [
    WHEN,
    WHEN.astype(">M8[ns]"),
    WHEN.tolist(),
    ZONED,
    list(ZONED),
    pl.Series(ZONED.as_unit("ms")),
    pa.array(ZONED),
    pd.Series(pa.array(ZONED), dtype=pd.ArrowDtype(pa.array(ZONED).type)),
]


@pytest.mark.parametrize("i", range(len(SPELLINGS)))
def test_a_term_on_dates_reads_days_since_1970(i):
    basis = (gf.Linear() + gf.Fourier("7d", 2)).on("day")
    fit = gf.least_squares({"day": SPELLINGS[i]}, y, basis=basis)
    Phi = np.c_[DAYS, reference.fourier(DAYS, 7, 2)]
    assert_allclose(fit.coef, reference.least_squares(Phi, y).coef, rtol=1e-8)
    assert_array_equal(fit.predict({"day": SPELLINGS[i - 1]}), fit.predict({"day": SPELLINGS[i]}))
    assert_allclose(fit.predict({"day": ZONED[3]}), fit.predict(DAYS[3:4]))
    assert_array_equal(
        gf.rolling(x, y, "3d", time=SPELLINGS[i]).count, np.minimum(HOURS // 19 + 1, 4)
    )


def test_durations_periods_and_ranges_are_in_days():
    assert_allclose(gf.Linear()(WHEN - WHEN[0])[:, 0], HOURS / 24)
    for half_day in ("12h", dt.timedelta(hours=12), np.timedelta64(720, "m"), pd.Timedelta("12h")):
        assert gf.Fourier(half_day, 1).period == gf.Smooth(period=half_day).period == 0.5
    assert gf.Smooth(range=(dt.date(1970, 1, 2), pd.Timestamp("1970-01-11"))).range == (1, 10)
    with pytest.raises(ValueError, match="period is '1y'; give a number, or a fixed duration"):
        gf.Fourier("1y", 1)


def test_dates_do_not_pass_for_numbers_that_were_fitted(tmp_path):
    fit = gf.least_squares({"day": HOURS}, y, basis=gf.Linear())
    with pytest.raises(TypeError, match="date or time column 'day'"):
        fit.predict({"day": WHEN})
    moments = gf.Moments(gf.Linear())
    moments.update({"day": WHEN}, y)
    moments.save(tmp_path / "dated")
    moments = gf.Moments.load(tmp_path / "dated")
    moments.update({"day": ZONED}, y)
    assert_allclose(moments.least_squares().coef, reference.least_squares(DAYS[:, None], y).coef)


@pytest.mark.parametrize("window", ["6mo", "2q", pd.DateOffset(months=6), np.timedelta64(6, "M")])
@pytest.mark.parametrize(("frequency", "zone"), [("MS", None), ("ME", None), ("MS", "Europe/Oslo")])
def test_a_window_of_six_months_holds_six_monthly_rows(window, frequency, zone):
    time = pd.date_range("2019-01-01", periods=80, freq=frequency, tz=zone)
    assert_array_equal(gf.rolling(x, y, window, time=time).count, np.minimum(np.arange(1, 81), 6))


def test_calendar_windows_of_days_follow_the_calendar_within_each_group():
    time, by = pd.date_range("2020-01-01", periods=80, freq="5D"), np.arange(80) % 2
    want = [
        ((time > t - pd.DateOffset(months=1)) & (time <= t) & (by == g)).sum()
        for t, g in zip(time, by, strict=True)
    ]
    assert_array_equal(gf.rolling(x, y, "1mo", time=time, by=by).count, want)
    for forever in ("213510d", "9999y"):
        assert gf.rolling(x, y, forever, time=time.as_unit("ns")).count[-1] == 80


def test_every_kind_of_gap_in_dates_is_a_gap():
    absent = np.arange(80) == 7
    time = np.where(absent, np.datetime64("NaT"), WHEN.astype("M8[D]"))
    want = gf.rolling(x, y, 5, time=np.where(absent, np.nan, np.floor(DAYS)), missing="drop").count
    arrow = pd.Series(pa.array(time), dtype=pd.ArrowDtype(pa.date32()))
    for each in (
        time,
        np.ma.array(WHEN.astype("M8[D]"), mask=absent),
        pd.Series(time).dt.date,
        arrow,
    ):
        assert_array_equal(gf.rolling(x, y, "5d", time=each, missing="drop").count, want)
        with pytest.raises(ValueError, match="time has an empty cell at row 7"):
            gf.rolling(x, y, "5d", time=each)


def test_dates_that_are_text_are_called_so():
    frame = pd.DataFrame({"day": WHEN.astype("M8[D]").astype(str), "y": y})
    with pytest.raises(TypeError, match="'day', whose dates are still text, such as '2021-03-01'"):
        gf.additive(frame, "y", basis=gf.Smooth().on("day"))
    with pytest.raises(TypeError, match="whose dates are still text"):
        gf.rolling(frame.assign(x=x), "y", "3d", time="day")
