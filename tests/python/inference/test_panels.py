"""Absorbed slopes, the jackknife, Driscoll-Kraay errors and clusters in three ways."""

import pickle

import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal

N = 400


def slopes(key, inputs):
    return gf.Categorical().on(key) * gf.Linear().on(inputs)


def panel(seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(N, 3)), columns=["x", "z", "u"])
    for name, levels in {"firm": 20, "worker": 40, "year": 11, "a": 16, "b": 25}.items():
        frame[name] = rng.permutation(N) % levels
    frame["region"], frame["w"] = frame.firm // 2, rng.uniform(0.3, 3, N)
    trend = rng.normal(size=20)[frame.firm] * frame.year
    return frame.assign(y=frame.x + trend + frame.worker / 9 + rng.normal(size=N))


def explicit(frame, factors, trends):
    columns = [frame[["x", "z"]], np.ones(len(frame))]
    columns += [reference.categorical(frame[name]) for name in factors]
    columns += [reference.product(frame[i], reference.categorical(frame[k])) for k, i in trends]
    return np.column_stack(columns)


XZ = gf.Linear().on(["x", "z"])
LAYOUTS = [
    (["firm"], [("firm", "year")]),
    (["firm"], [("firm", "year"), ("firm", "u")]),
    (["worker", "firm"], [("firm", "year")]),
    (["firm", "year"], [("firm", "year")]),
    (["firm", "worker"], [("firm", "year"), ("worker", "year")]),
    (["worker"], [("firm", "u")]),
    ([], [("firm", "u")]),
    (["firm", "region"], [("region", "year"), ("firm", "year")]),
]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("factors", "trends"), LAYOUTS)
def test_absorbed_slopes_equal_explicit_products(factors, trends, weights):
    frame = panel()
    options = {"basis": XZ, "weights": weights, "absorb": factors + [slopes(*t) for t in trends]}
    Z, w = explicit(frame, factors, trends), weights and frame.w
    truth = reference.iv(Z, frame.y, Z, weights=w)
    fit = gf.least_squares(frame, "y", **options)
    assert fit.df_resid == N - np.linalg.matrix_rank(Z)
    assert_allclose(fit.coef, truth.coef[:2], rtol=1e-10)
    assert_allclose(fit.cov, truth.cov[:2, :2], rtol=1e-9)
    assert_allclose(fit.predict(frame), Z @ truth.coef, atol=1e-8)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(frame), fit.predict(frame))
    robust = gf.least_squares(frame, "y", errors="HC1", **options)
    assert_allclose(robust.cov, reference.sandwich(Z, frame.y, "HC1", weights=w)[:2, :2], rtol=1e-9)
    shrunk = gf.ridge(frame, "y", 30.0, **options)
    free = np.linalg.svd(Z[:, 2:], full_matrices=False)[0][:, : N - 2 - int(fit.df_resid)]
    P, Phi = np.arange(2 + free.shape[1]) < 2, np.hstack([Z[:, :2], free])
    expected = reference.ridge(Phi, frame.y, 30.0, penalty=P, weights=w, intercept=False)
    assert_allclose(shrunk.coef, expected.coef[:2], rtol=1e-9)


def test_each_way_to_state_slopes_gives_each_level_its_own():
    frame = panel()[["x", "firm", "z", "year", "y"]]
    Z = explicit(frame, ["firm"], [("firm", "year")])
    truth, array = np.linalg.lstsq(Z, frame.y)[0], frame.to_numpy()[:, :4]
    for fit, X, name in [
        (gf.fit("y ~ x + z | firm[year]", frame), frame, "firm[year]"),
        (gf.fit("y ~ . | firm[I(year + 3)]", frame), frame, "firm[I(year + 3)]"),
        (gf.least_squares(frame, "y", absorb=["firm", slopes(1, 3)]), frame, "firm[year]"),
        (
            gf.least_squares(pl.from_pandas(frame), "y", absorb=["firm", slopes("firm", "year")]),
            frame,
            "firm[year]",
        ),
        (gf.least_squares(array, frame.y, absorb=[array[:, 1], slopes(1, 3)]), array, "x1[x3]"),
    ]:
        assert_allclose(fit.coef, truth[:2])
        assert_allclose(fit.absorbed[name], [np.arange(20), truth[-20:]])
        absorb = None if X is frame else array[:, 1]
        assert_allclose(fit.predict(X, absorb=absorb), Z @ truth)
        assert f"{name} (20 levels)" in fit.summary()


@pytest.mark.parametrize("origin", [2000, 1_700_000_000, 1_700_000_000 * 10**9])
def test_the_origin_of_each_level_costs_no_digits(origin):
    frame = panel()
    text = "y ~ x + z | worker + firm[year]"
    near = gf.fit(text, frame, errors=gf.Clustered("a"))
    moved = frame.assign(year=frame.year + origin + frame.firm * (origin // 100))
    far = gf.fit(text, moved, errors=gf.Clustered("a"))
    assert_allclose([far.coef, far.stderr], [near.coef, near.stderr], rtol=1e-11)
    assert_allclose(far.predict(moved), near.predict(frame), atol=1e-9)


def test_dates_have_slopes_by_the_day_and_gaps_drop_rows():
    frame = panel()
    dated = frame.assign(year=pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.year, "D"))
    dated.loc[3, "year"] = pd.NaT
    fit = gf.fit("y ~ x | firm[year]", dated, missing="drop")
    expected = gf.fit("y ~ x | firm[year]", frame.drop(3))
    assert_allclose(fit.absorbed["firm[year]"], expected.absorbed["firm[year]"])
    assert_array_equal(np.isnan(fit.predict(dated)), np.arange(N) == 3)
    with pytest.raises(ValueError, match="year"):
        gf.fit("y ~ x | firm[year]", dated)
    with pytest.raises(TypeError, match="year"):
        expected.predict(dated)


def test_a_level_that_cannot_determine_its_slope_disturbs_no_other():
    frame = panel()
    frame.loc[frame.firm == 4, "year"] = 7
    frame.loc[[0, 1, 2], ["firm", "year"]] = [[20, 1], [21, 1], [21, 2]]
    fit = gf.fit("y ~ x + z | firm[year]", frame)
    Z = explicit(frame, ["firm"], [("firm", "year")])
    truth = reference.iv(Z, frame.y, Z)
    assert fit.df_resid == N - np.linalg.matrix_rank(Z)
    assert_allclose(fit.cov, truth.cov[:2, :2], rtol=1e-9)
    assert_allclose(fit.predict(frame), Z @ truth.coef, atol=1e-9)
    assert np.flatnonzero(np.isnan(fit.absorbed["firm[year]"][1])).tolist() == [4, 20]
    assert np.isnan(fit.predict({"x": 0, "z": 0, "firm": 4, "year": 8}))


def test_slopes_that_make_no_sense_are_refused():
    frame = panel()
    for absorb, message in [
        (gf.Polynomial(2).on("year"), "write its slopes as"),
        (slopes("firm", "yr"), "lacks the column 'yr'"),
        (slopes("firm", "y"), "'y', which is the target"),
        (slopes(0, 99), "reads column 99"),
    ]:
        with pytest.raises(ValueError, match=message):
            gf.least_squares(frame, "y", absorb=absorb)
    with pytest.raises(ValueError, match="closed form"):
        gf.grouped(frame, "y", "a", absorb=slopes("firm", "year"))
    with pytest.raises(ValueError, match="lacks the column 'year'"):
        gf.fit("y ~ x | firm[year]", frame).predict(frame[["x", "firm"]])
    with pytest.warns(gf.RankWarning, match="'year' is explained by the absorbed effects"):
        gf.fit("y ~ x + year | firm[year]", frame)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", ["", "firm", "firm[year]", "year", "firm + year"])
def test_the_jackknife_equals_refits(effects, weights):
    frame = panel()
    text = "y ~ x + z" + f" | {effects}" * bool(effects)
    fit = gf.fit(text, frame, errors=gf.Clustered("region", jackknife=True), weights=weights)
    factors = effects.replace("[year]", "").replace("+", "").split()
    Z = explicit(frame, factors, [("firm", "year")] * ("[" in effects))
    known = {"clusters": [frame.region], "weights": weights and frame.w}
    assert_allclose(fit.cov, reference.sandwich(Z, frame.y, "jackknife", **known)[:2, :2], 1e-9)
    assert fit.test("x").df == (1, 9)


def test_three_ways_and_common_shocks_equal_the_reference():
    frame = panel().assign(y=lambda f: f.y + 9 * f.x * np.sin(f.a + f.b))
    Z = explicit(frame, [], [])
    ways = reference.sandwich(Z, frame.y, "clustered", clusters=[frame.a, frame.b, frame.firm])
    fit = gf.fit("y ~ x + z", frame, errors=gf.Clustered("a", "b", "firm"))
    assert_allclose(fit.cov, ways[:2, :2], rtol=1e-10)
    assert "16 and 25 and 20 clusters and t on 15" in fit.summary()
    for lags in (0, 3, 10):
        cov = reference.sandwich(Z, frame.y, "Driscoll-Kraay", clusters=[frame.year], lags=lags)
        fit = gf.fit("y ~ x + z", frame, errors=gf.DriscollKraay(lags, time="year"))
        assert_allclose(fit.cov, cov[:2, :2], rtol=1e-10)
        assert f"with {lags} lags and t on 10 degrees" in fit.summary()


def test_errors_that_make_no_sense_are_refused():
    frame = panel().assign(one=1)
    for errors, message in [
        (gf.Clustered("a", "b", jackknife=True), "jackknife"),
        (gf.Clustered("one", jackknife=True), "at least"),
        (gf.DriscollKraay(1, time="one"), "at least"),
        (gf.DriscollKraay(11, time="year"), "lags is 11 for 11 distinct times"),
        (gf.DriscollKraay(1, time=None), "time"),
    ]:
        with pytest.raises(ValueError, match=message):
            gf.fit("y ~ x", frame, errors=errors)
