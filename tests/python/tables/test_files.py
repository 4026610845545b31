"""One table, saved and read back in every way, gives the same fit or says why it cannot."""

import functools
import io

import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose

ROWS, LEVELS = 90, 5
READERS = {
    "pandas": (pd.read_csv, pd.read_parquet),
    **{
        f"pandas, {backend}": tuple(
            functools.partial(read, dtype_backend=backend)
            for read in (pd.read_csv, pd.read_parquet)
        )
        for backend in ("numpy_nullable", "pyarrow")
    },
    "polars": (pl.read_csv, pl.read_parquet),
    "polars, parsing dates": (
        functools.partial(pl.read_csv, try_parse_dates=True),
        pl.read_parquet,
    ),
    "pyarrow": (pyarrow.csv.read_csv, pyarrow.parquet.read_table),
}


def draw(seed):
    """The table, and for each key the plain numbers that it stands for, with NaN for its gaps."""
    rng = np.random.default_rng(seed)
    steps = np.sort(rng.choice(np.arange(1, 200), LEVELS, replace=False))
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(steps, "D")
    values = {
        "text": (pd.array([f"Å, {step:03}" for step in steps], "string"), None),
        "id": (pd.array(10**18 + steps, "Int64"), None),
        "flag": (pd.array([False, True], "boolean"), np.arange(2)),
        "day": (days.array, 19723 + steps),
        "instant": (days.tz_localize("Etc/GMT-9").array, 19723 + steps - 9 / 24),
        "term": (pd.to_timedelta(36 * steps, "h").array, 1.5 * steps),
    }
    table, plain = {}, {}
    for name, (levels, numbers) in values.items():
        codes = np.sort(rng.integers(len(levels), size=ROWS))
        codes[rng.choice(ROWS, 3 * (seed % 2))] = -1
        table[name] = levels.take(codes, allow_fill=True)
        plain[name] = np.where(codes < 0, np.nan, (steps if numbers is None else numbers)[codes])
    both = {"x": rng.integers(-99, 99, ROWS) / 8, "y": rng.integers(-99, 99, ROWS) / 8}
    both |= {"row": np.arange(ROWS), "series": np.arange(ROWS) % (ROWS // 2)}
    return pd.DataFrame(table | both), plain | both


OPTIONS = {"basis": gf.Linear().on("x"), "missing": "drop"}


def under(term):
    def fitted(table, key):
        return gf.least_squares(
            table, "y", **OPTIONS | {"basis": gf.Linear().on("x") + term.on(key)}
        ).coef

    return fitted


def with_errors(errors):
    return lambda t, key: gf.least_squares(t, "y", errors=errors(key), **OPTIONS).stderr


def window(table, key):
    length = 30 if isinstance(table, dict) else "30d"
    return gf.rolling(table, "y", length, time=key, lam=1.0, **OPTIONS).coef


ROLES = {
    "levels": under(gf.Categorical(drop_first=True)),
    "absorb": lambda t, key: gf.least_squares(t, "y", absorb=key, **OPTIONS).coef,
    "pair": lambda t, key: gf.least_squares(t, "y", absorb=[(key, "text")], **OPTIONS).coef,
    "groups": lambda t, key: gf.grouped(t, "y", key, lam=1.0, **OPTIONS).coef,
    "series": lambda t, key: gf.rolling(t, "y", 5, by=key, lam=1.0, **OPTIONS).coef,
    "folds": lambda t, key: gf.ridge_cv(t, "y", [1.0], cv=key, **OPTIONS).scores,
    "clusters": with_errors(gf.Clustered),
    "lags by": with_errors(lambda key: gf.NeweyWest(1, time="row", by=key)),
    "lags": with_errors(lambda key: gf.NeweyWest(1, time=key, by="series")),
    "number": under(gf.Linear()),
    "window": window,
}
# The roles that a kind of column cannot have.
UNFIT = {
    "text": {"number", "window", "lags"},
    "id": {"number", "window", "lags"},
    "flag": {"window", "lags"},
}
# What a CSV file loses, and how the message names it.
CAUSES = {
    "id": "floating-point number, in which such long ids are rounded",
    "day": "dates are still text",
    "instant": "dates are still text",
    "term": "durations are still text|holds the text",
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("library", READERS)
@pytest.mark.parametrize("parquet", [False, True])
def test_every_reading_gives_the_same_fit_or_names_the_cause(seed, library, parquet):
    frame, plain = draw(seed)
    saved = frame.to_parquet() if parquet else frame.to_csv(index=seed > 1).encode()
    table = READERS[library][parquet](io.BytesIO(saved))
    for key in ("text", "id", "flag", "day", "instant", "term"):
        for role in ROLES.keys() - UNFIT.get(key, set()):
            try:
                got = ROLES[role](table, key)
            except (TypeError, ValueError) as error:
                if parquet or key not in CAUSES:
                    raise
                assert any(cause in str(error) for cause in CAUSES[key].split("|")), (key, role)
            else:
                assert_allclose(got, ROLES[role](plain, key), rtol=1e-9, err_msg=f"{key} as {role}")
