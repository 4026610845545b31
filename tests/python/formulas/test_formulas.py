"""Formulas against formulaic's own model matrices, R's results and the basis objects."""

import json
import pickle
import re

import formulaic
import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gramfit import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from libraries import each_library
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import csv

N = 400
_rng = np.random.default_rng(0)
TABLE = pd.DataFrame({name: _rng.uniform(0.5, 3, N) for name in ("x", "z", "u", "y", "y2")})
TABLE["g"] = _rng.choice(["a", "b", "c"], N)
TABLE["h"] = pd.Categorical(_rng.choice(["q", "p", "r"], N), ["r", "p", "q"], ordered=True)
TABLE["k"] = _rng.integers(2, size=N)
TABLE["flag"] = _rng.random(N) < 0.5
TABLE["y"] += TABLE.x + (TABLE.g == "b") + np.sin(3 * TABLE.z)

FACTORS = st.sampled_from(["x", "z", "g", "h", "C(k)", "np.log(u)", "I(u ** 2 / z)"])
SUMS = st.recursive(
    FACTORS,
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("++*:/"), inner)
        | st.builds("({} + {} + {})**2".format, FACTORS, inner, FACTORS)
    ),
    max_leaves=4,
)
STARTS, ENDS = (
    st.sampled_from(["", "0 + ", "-1 + "]),
    st.sampled_from(["", " - g", " - x", " + x:g"]),
)


@settings(max_examples=250)
@given(STARTS, st.lists(SUMS, min_size=1, max_size=3), ENDS)
def test_a_fit_is_least_squares_on_formulaics_matrix(start, terms, end):
    text = f"y ~ {start}{' + '.join(terms)}{end}"
    matrix = formulaic.model_matrix(text, TABLE).rhs
    if not 0 < matrix.shape[1] < N / 3 or np.linalg.cond(matrix) > 1e6:
        return
    expected = reference.least_squares(matrix, TABLE.y, intercept=False)
    found = gf.fit(text, TABLE).to_frame()
    names = [re.sub(r"C\(k\)", "k", name).replace("[T.", "[") for name in matrix.columns]
    assert list(found.index) == [name.replace("Intercept", "intercept") for name in names]
    assert_allclose(found.coef, expected.coef, rtol=1e-7, atol=1e-8)
    assert_allclose(found.stderr, expected.stderr, rtol=1e-6)


@pytest.fixture(params=[pd.read_csv, pl.read_csv, csv.read_csv])
def published(request, data):
    folder = data / "r"
    return lambda name: (
        request.param(folder / f"{name}.csv"),
        json.loads((folder / f"{name}.json").read_text()),
    )


def test_airquality(published):
    table, known = published("airquality")
    fit = gf.fit("Ozone ~ Wind + Temp + C(Month)", table, missing="drop")
    assert_allclose([fit.intercept, *fit.coef], known["lm"]["coef"], rtol=1e-10)
    assert_allclose(fit.stderr, known["lm"]["stderr"]["classical"][1:], rtol=1e-10)
    text = "log(Ozone) ~ s(Solar.R, k=10) + s(Wind, k=10) + s(Temp, k=10)"
    fit = gf.fit(text, table, missing="drop")
    assert fit.n_rows == known["gam"]["n"]
    assert_allclose(fit.predict(table)[known["gam"]["rows_used"]], known["gam"]["fitted"], 1e-5)


def test_petersen(published):
    table, known = published("petersen")
    fit = gf.fit("y ~ x | firm + year", table, errors=gf.Clustered("firm"))
    assert_allclose(fit.coef, known["absorb_firm_year"]["coef"], rtol=1e-10)
    assert_allclose(fit.stderr, known["absorb_firm_year"]["errors"]["cluster_firm"]["stderr"], 1e-9)


def test_sleepstudy(published):
    table, known = published("sleepstudy")
    fit = gf.fit("Reaction ~ Days + re(Subject) + re(Subject, Days)", table)
    assert_allclose(fit.predict(table), known["random_intercept_and_slope"]["fitted"], rtol=1e-6)


X, Z, G, H = gf.Linear().on("x"), gf.Linear().on("z"), *(gf.Categorical().on(c) for c in "gh")


@pytest.mark.parametrize(
    ("text", "basis"),
    [
        ("poly(x, 3)", gf.Polynomial(3).on("x")),
        ("fourier(x, 2.5, 2)", gf.Fourier(2.5, 2).on("x")),
        ("C(g, ref='b')", gf.Categorical(["b", "a", "c"], drop_first=True).on("g")),
        ("flag", gf.Categorical(drop_first=True).on("flag")),
        ("s(x) + z", gf.Smooth().on("x") + Z),
        ("s(x, k=6, period=2)", gf.Smooth(6, period=2).on("x")),
        ("s(x, k=5, by=g)", gf.Smooth(5).on("x") * G),
        ("s(x, k=5, by=z)", gf.Smooth(5).on("x") * Z),
        ("s(x, z, k=4)", gf.Smooth(4).on("x") * gf.Smooth(4).on("z")),
        ("re(g) + re(g, x)", G.shrunk() + (X * G).shrunk()),
        ("re(g:h)", (G * H).shrunk()),
    ],
)
@each_library
def test_each_call_stands_for_its_basis(text, basis, convert):
    table = convert(TABLE)
    fit, expected = gf.fit(f"y ~ {text}", table), gf.additive(table, "y", basis=basis)
    assert fit.feature_names == expected.feature_names
    assert_allclose(fit.coef, expected.coef, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("log1p(x / 1e20)", lambda t: t.x / 1e20),
        ("sqrt(abs(-exp(x)))", lambda t: np.exp(t.x / 2)),
        ("I(small * small)", lambda t: t.small.astype(float) ** 2),
        ("I(1 < x <= 2)", lambda t: (t.x > 1) & (t.x <= 2)),
        ("I((g == 'b') & ~flag)", lambda t: (t.g == "b") & ~t.flag),
        ("I('r' != h or k)", lambda t: (t.h != "r") | t.k),
        ("I(day >= '2020-03-01')", lambda t: t.day >= "2020-03-01"),
        ("{x % 1}", lambda t: t.x % 1),
        ("log(`a: b`)", lambda t: np.log(t.u)),
        ("log(lambda)", lambda t: np.log(t.z)),
    ],
)
@each_library
def test_derived_columns(text, values, convert):
    more = {"a: b": TABLE.u, "lambda": TABLE.z, "small": (np.arange(N) % 100).astype(np.int8)}
    table = TABLE.assign(day=pd.date_range("2020-01-01", periods=N), **more)
    expected = reference.least_squares(
        np.asarray(values(table), float)[:, None] / values(table).max(), table.y
    )
    assert gf.fit(f"y ~ {text}", convert(table)).coef * values(table).max() == pytest.approx(
        expected.coef
    )


BY_HAND = pd.DataFrame({"a": np.log(TABLE.x), "b": TABLE.g == "b", "c": TABLE.g == "c"})


@pytest.mark.parametrize(
    ("estimator", "arguments"),
    [
        *((name, {}) for name in ("least_squares", "ridge", "lasso", "bayes", "additive")),
        ("ridge_cv", {"cv": np.arange(N) % 3}),
        ("lasso_cv", {}),
        ("rolling", {"window": 50}),
        ("grouped", {"by": np.arange(N) % 3}),
    ],
)
@each_library
def test_every_estimator_takes_a_formula(estimator, arguments, convert):
    table, estimate = convert(TABLE), getattr(gf, estimator)
    fit = estimate(table, "log(y) ~ log(x) + g + offset(z / 2)", **arguments)
    expected = estimate(BY_HAND, np.log(TABLE.y) - TABLE.z / 2, **arguments)
    by = {"by": arguments["by"]} if "by" in arguments else {}
    assert_allclose(fit.coef, expected.coef, atol=1e-10)
    found = pickle.loads(pickle.dumps(fit)).predict(table, **by)
    assert_allclose(found, expected.predict(BY_HAND, **by) + TABLE.z / 2, atol=1e-10)


@pytest.mark.parametrize("start", ["", "0 + "])
@each_library
def test_moments_take_a_formula_and_keep_it(start, convert, tmp_path):
    text = f"log(y) ~ {start}log(x) * C(g, ref='c') + offset(z)"
    table, moments, last = TABLE.sort_values("g", ignore_index=True), gf.Moments(), gf.Moments()
    moments.update(convert(table[:50]), text)
    moments.save(tmp_path / "sums")
    moments = gf.Moments.load(tmp_path / "sums")
    moments.update(convert(table[50:300].reset_index(drop=True)), text)
    last.update(convert(table[300:].reset_index(drop=True)), text)
    fit, expected = (moments + last).least_squares(), gf.fit(text, TABLE)
    assert (fit.formula, fit.feature_names) == (text, expected.feature_names)
    assert_allclose(fit.predict(TABLE), expected.predict(TABLE), atol=1e-11)
    with pytest.raises(ValueError, match="began with the formula"):
        moments.update(table, "y ~ x")
    with pytest.raises(ValueError, match="absorbs effects"):
        gf.Moments().update(table, "y ~ x | g")


def test_a_dot_is_every_column_without_another_role():
    text, options = "log(y) + y2 ~ . - z | h", {"weights": "u", "errors": gf.Clustered("k")}
    fit = gf.fit(text, TABLE, **options)
    assert (fit.feature_names, fit.coef.shape) == (["x", "g[b]", "g[c]", "flag[True]"], (4, 2))


def test_effects_after_the_bar_are_absorbed():
    fit = gf.fit("y ~ x | g:h + C(k)", TABLE)
    assert list(fit.absorbed) == [("g", "h"), "k"]
    assert_allclose(fit.predict(TABLE), gf.fit("y ~ x + g:h + C(k)", TABLE).predict(TABLE))
    means = TABLE.groupby("g").y.transform("mean")
    assert_allclose(gf.fit("y ~ 1 | g", TABLE).predict(TABLE), means)


@pytest.mark.parametrize("sign", [":", "*"])
@pytest.mark.parametrize("kind", [int, bool])
def test_an_event_study_keeps_its_reference_period(sign, kind, rng):
    firm, year = np.divmod(np.arange(100), 5)
    panel = {
        "firm": firm,
        "year": year,
        "treated": (firm % 2).astype(kind),
        "y": rng.normal(size=100),
    }
    fit = gf.fit(f"y ~ C(year, ref=2){sign}treated | firm + year", panel)
    gaps = np.diff(panel["y"].reshape(10, 2, 5).mean(axis=0), axis=0)[0]
    assert_allclose(fit.coef, np.delete(gaps - gaps[2], 2))


def test_a_fit_predicts_from_raw_rows():
    fit = gf.fit("log(y) ~ log(x) + g + offset(z) + offset(u)", TABLE)
    expected = fit.predict(TABLE)
    for row in (TABLE.iloc[3], TABLE.iloc[3].to_dict(), [TABLE.iloc[3].to_dict()]):
        assert fit.predict(row) == pytest.approx(expected[3:4])
    assert_allclose(np.mean(fit.predict_interval(TABLE), axis=0), expected)
    assert_allclose(fit.residuals(TABLE), np.log(TABLE.y) - expected, atol=1e-12)
    assert_allclose(fit.terms[0].effect(TABLE[["x"]]), fit.coef[0] * np.log(TABLE.x))
    assert fit.diagnostics(TABLE).leverage.sum() == pytest.approx(4)
    for lacking, name in ((TABLE.drop(columns="x"), "x"), (TABLE.drop(columns="u"), "u")):
        with pytest.raises(ValueError, match=f"lacks the column '{name}'"):
            fit.predict(lacking)
    with pytest.raises(ValueError, match="raw columns"):
        fit.predict(np.ones((2, 2)))
    with pytest.raises(ValueError, match="the fit is of"):
        fit.residuals(TABLE, "y")


def test_a_row_that_is_left_out_may_be_out_of_range():
    table = TABLE.assign(x=TABLE.x.where(TABLE.index > 1, 0), w=TABLE.index > 0)
    table.loc[1, "g"] = None
    fit = gf.fit("y ~ log(x) + g", table, weights="w", missing="drop")
    assert_array_equal(fit.n_rows, N - 2)
    assert_allclose(fit.coef, gf.fit("y ~ log(x) + g", TABLE[2:]).coef)


def test_an_intercept_alone_is_the_mean():
    fit = gf.fit("y ~ 1", TABLE)
    assert (fit.feature_names, fit.intercept) == ([], pytest.approx(TABLE.y.mean()))
    assert fit.predict({"x": [1, 2]}) == pytest.approx([TABLE.y.mean()] * 2)


WIDE = [f"c{j}" for j in range(40)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ I(__import__('os').system('true'))", "no function or attribute.*log, log1p"),
        ("y ~ x.mean()", "no function or attribute.*log, log1p"),
        ("y ~ I(x.real)", "no attributes.*log, log1p"),
        ("y ~ I([a for a in x])", "cannot be read"),
        ("y ~ {(lambda: 1)()}", "no function or attribute"),
        ("y ~ I(9**9**9 * x)", "is inf at row 0"),
        ("y ~ flog", "no column of the data; did you mean 'flag'"),
        ("y ~ x + * z", r"cannot be read[^\x1b]*\n    y ~ x \+ \* z\n {10}\^"),
        ("y ~ log(x", "cannot be read"),
        ("y ~ log(k)", r"log\(k\) is -inf at row \d+, where column 'k' has 0.*log1p"),
        ("sqrt(-y) ~ x", "is nan at row 0, where column 'y'"),
        ("y ~ x + (1 | g)", r"re\(g\)"),
        ("y ~ re(g / h)", r"re\(school:room\)"),
        ("y ~ x**2", r"I\(x\*\*2\)"),
        ("y ~ I(x ^ 2)", r"power with \*\*"),
        ("y ~ s(x, bs='cr')", r"s takes \(x, z, k="),
        ("y ~ C(g, ref='d')", "ref is 'd', which no row fitted has"),
        ("y ~ y + x", "both sides"),
        ("y ~ x:offset(z)", "on its own"),
        ("y ~ x | s(z)", "out of place"),
        ("y ~ x | g | h", "out of place"),
        ("~ x", "no target"),
        ("y ~ stray", "mostly numbers, but row 7 has 'n/a'"),
        ("y ~ when", "dates are still text.*C\\(when\\)"),
        (f"y ~ {' * '.join(WIDE)}", "more than the 30,000 terms"),
        (f"y ~ ({' + '.join(WIDE)})**30", "more than the 30,000 terms"),
        (f"y ~ {':'.join(f'C({name})' for name in WIDE)}", "more than the 30,000 terms"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(text, message):
    stray = TABLE.x.astype(str).where(TABLE.index != 7, "n/a")
    table = TABLE.assign(stray=stray, when="2020-01-05", **dict.fromkeys(WIDE, 1))
    with pytest.raises(ValueError, match=message):
        gf.fit(text, table)


def test_a_high_power_of_few_terms_and_a_long_sum_are_fitted(rng):
    assert len(gf.fit("y ~ (x + z + u)**99", TABLE).coef) == 7
    table = {f"c{j}": rng.normal(size=20) for j in range(1500)}
    assert len(gf.ridge(table, f"c0 ~ {' + '.join(list(table)[1:])}").coef) == 1499


def test_options_that_a_formula_also_states_are_refused():
    for text, options in {
        "y ~ x": {"basis": X},
        "y ~ x | g": {"absorb": "h"},
        "y ~ 0 + x": {"intercept": True},
    }.items():
        with pytest.raises(ValueError, match=next(iter(options))):
            gf.fit(text, TABLE, **options)
    with pytest.raises(TypeError, match="named columns"):
        gf.ridge(np.ones((3, 2)), "y ~ x")
