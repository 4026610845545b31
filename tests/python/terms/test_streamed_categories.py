"""Moments whose categories gain levels."""

import pickle

import dask.dataframe as dd
import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from gramfit import reference
from numpy.testing import assert_allclose

SIZES = ["small", "medium", "large", "huge"]


def table():
    """Later rows bring levels that come first."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": rng.uniform(100, 103, 240),
            "shop": np.repeat(list("fdecab"), 40),
            "size": pd.Categorical.from_codes(
                np.r_[rng.integers(2, 4, 90), rng.integers(0, 4, 150)], SIZES
            ),
            "y": np.where(np.arange(240) < 2, np.nan, rng.normal(size=240)),
            "w": rng.uniform(1, 2, 240),
        }
    )


BASES = [
    gf.Categorical().on(["shop", "size"]),
    gf.Polynomial(2).on("x") + gf.Categorical(drop_first=True).on("shop"),
    gf.Custom(np.cos, "cos").on("x") * gf.Categorical(drop_first=True).on("size"),
    gf.Categorical(list("abcdef"), unseen="zero").on("shop"),
    gf.Categorical(list("ca"), unseen="zero").on("shop"),
]


@pytest.mark.parametrize("basis", BASES, ids=repr)
@pytest.mark.parametrize("route", ["updates", "merges", "dask"])
def test_the_fit_is_that_of_all_rows_at_once(basis, route):
    frame, settings = table(), {"missing": "drop"}
    chunks = [frame[a:b] for a, b in [(0, 2), (2, 3), (3, 40), (40, 130), (130, 240)]]
    parts = [gf.Moments(basis, "extended") for _ in chunks]
    for i, chunk in enumerate(chunks):
        i = 0 if route == "updates" else i
        parts[i].update(
            chunk[chunk.columns[:: -1 if route == "updates" and len(chunk) == 1 else 1]],
            "y",
            "w",
            **settings,
        )
        parts[i] = pickle.loads(pickle.dumps(parts[i]))
    moments = sum(parts)
    if route == "dask":
        moments = gf.dask.moments(
            dd.from_pandas(frame, 7), "y", "w", basis=basis, precision="extended", **settings
        )
    fit, whole = pickle.loads(pickle.dumps(moments.least_squares())), frame.dropna()
    Phi = basis(whole)
    expected = reference.least_squares(Phi - Phi.mean(axis=0), whole.y, weights=whole.w)
    assert fit.basis == gf.ridge(frame, "y", basis=basis, **settings).basis
    assert_allclose(fit.coef, expected.coef, rtol=1e-7)
    assert_allclose(moments.x_mean, np.average(Phi, axis=0, weights=whole.w))
    assert_allclose(fit.predict(whole), expected.predict(Phi - Phi.mean(axis=0)), atol=1e-8)


def test_files_keep_the_levels_and_their_order(tmp_path):
    frame, moments = table().dropna().drop(columns="shop"), gf.Moments()
    moments.update(frame[:50], "y")
    moments.save(tmp_path / "file")
    moments = gf.Moments.load(tmp_path / "file")
    moments.update(frame[50:].astype({"size": str}), "y")
    assert moments.ridge().feature_names == ["x", *(f"size[{size}]" for size in SIZES), "w"]
    Phi = np.column_stack([frame.x, reference.categorical(frame["size"], SIZES), frame.w])
    assert_allclose(moments.ridge().coef, reference.ridge(Phi, frame.y).coef, rtol=1e-9)


def test_a_category_that_is_too_large_is_refused_and_nothing_is_lost():
    moments = gf.Moments(gf.Categorical())
    moments.update([1, 2], [3.0, 5.0])
    with pytest.raises(MemoryError, match="300000 levels"):
        moments.update(np.arange(300_000), np.zeros(300_000))
    assert_allclose(moments.least_squares().coef, [-1, 1])
