"""Robust errors, absorbed effects and tests, against the reference and R's answers."""

import json
import pickle

import exact
import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gramfit import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

dummies = reference.categorical


def with_ones(Phi):
    return np.column_stack([Phi, np.ones(len(Phi))])


def whole_cov(fit, k=...):
    """That of the coefficients and then the intercept."""
    cov, cross, own = (
        np.asarray(v) if k is ... else v[..., k]
        for v in (fit.cov, fit.intercept_cov, fit.intercept_stderr)
    )
    return np.block([[cov, cross[:, None]], [cross, own**2]])


def assert_same_cov(actual, expected, tolerance=1e-8):
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(actual / scale, expected / scale, rtol=0, atol=tolerance)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "one", "two", "lags", "many lags"])
@settings(max_examples=6)
@given(seed=st.integers(0, 999), flags=st.lists(st.booleans(), min_size=3, max_size=3))
def test_a_robust_covariance_is_the_references(kind, seed, flags):
    weighted, curved, gaps = flags
    rng, rows = np.random.default_rng(seed), 1300
    X = rng.normal(size=(rows, 2)) + [0, 50]
    a, b = rng.integers(400, size=rows), rng.integers(60, size=rows)
    Y = X @ [[1, 0], [2, 1]] + rng.normal(size=(rows, 2)) * (1 + X[:, :1] ** 2) + np.sin(a)[:, None]
    basis = gf.BSpline([-2, 0, 1, 2], 1).on(0) + gf.Polynomial(2).on(1) if curved else gf.Linear()
    Z = with_ones(basis(X - [0, 50]))
    weights = rng.choice([0, 1, 3.0], rows, p=[0.2, 0.4, 0.4]) if weighted else np.ones(rows)
    Y[rng.random(rows) < 0.1 * gaps, 0] = np.nan
    errors, arguments = {
        "one": (gf.Clustered(a), {"errors": "clustered", "clusters": [a]}),
        "two": (gf.Clustered(a, b), {"errors": "clustered", "clusters": [a, b]}),
        "lags": (gf.NeweyWest(3), {"errors": "Newey-West", "lags": 3}),
        "many lags": (gf.NeweyWest(500), {"errors": "Newey-West", "lags": 500}),
    }.get(kind, (kind, {"errors": kind}))
    common = {"weights": weights if weighted else None, "missing": "drop" if gaps else "raise"}
    fit = pickle.loads(pickle.dumps(gf.least_squares(X, Y, basis=basis, errors=errors, **common)))
    for k in range(2):
        cov = reference.sandwich(Z, Y[:, k], weights=weights * ~np.isnan(Y[:, 0]), **arguments)
        bands = fit.predict_std(X, noise=False)[:, k]
        assert_allclose(bands**2, (Z @ cov * Z).sum(axis=1), rtol=1e-8)
        if not curved:
            shift = np.array([[1, 0, 0], [0, 1, 0], [0, -50, 1]])
            assert_same_cov(whole_cov(fit, k), shift @ cov @ shift.T)


@pytest.mark.parametrize("errors", ["HC3", gf.NeweyWest(7), gf.Clustered(np.arange(60_000) % 999)])
def test_robust_errors_do_not_depend_on_the_threads(errors, rng):
    X, y = rng.normal(size=(60_000, 9)), rng.normal(size=60_000)
    one, two = (gf.least_squares(X, y, errors=errors, threads=n).cov for n in (1, 2))
    assert_array_equal(one, two)


def factors(rng, rows, layout):
    a = rng.integers(30, size=rows)
    return {
        "one": [a],
        "crossed": [a, rng.integers(7, size=rows)],
        "nested": [a // 5, a],
        "disconnected": [a, 3 * (a // 10) + rng.integers(3, size=rows)],
        "three": [rng.integers(4, size=rows), a, rng.integers(6, size=rows)],
        "three, one nested": [a, rng.integers(6, size=rows), a // 3],
    }[layout]


@pytest.mark.parametrize(
    "layout", ["one", "crossed", "nested", "disconnected", "three", "three, one nested"]
)
@settings(max_examples=8)
@given(seed=st.integers(0, 999), flags=st.lists(st.booleans(), min_size=3, max_size=3))
def test_absorbing_is_fitting_the_dummies(layout, seed, flags):
    weighted, curved, many = flags
    rng, rows = np.random.default_rng(seed), 400
    absorb = factors(rng, rows, layout)
    D = np.hstack([dummies(f) for f in absorb])
    X = rng.normal(size=(rows, 2)) + D @ rng.normal(size=(D.shape[1], 2))
    Y = (X.sum(axis=1) + D @ rng.normal(size=D.shape[1]))[:, None] + rng.normal(
        size=(rows, 20 if many else 1)
    )
    weights = rng.uniform(0.1, 3, rows) if weighted else None
    basis = gf.Polynomial(2).on(0) + gf.Fourier(5, 1).on(1) if curved else None
    Phi = basis(X) if curved else X
    fit = gf.least_squares(X, Y, basis=basis, absorb=absorb, weights=weights)
    Z, m = np.hstack([Phi, D]), Phi.shape[1]
    expected = reference.least_squares(Z, Y[:, -1], weights=weights)
    assert_allclose(fit.coef[:, -1], expected.coef[:m], rtol=1e-9, atol=1e-11)
    assert_allclose(fit.predict(X, absorb=absorb)[:, -1], expected.predict(Z), atol=1e-9)
    assert (fit.df_resid, fit.r2[-1]) == (expected.df_resid, pytest.approx(expected.r2))
    assert_allclose(fit.stderr[:, -1], expected.stderr[:m], rtol=1e-8)
    for factor, (levels, effects) in zip(absorb, fit.absorbed.values(), strict=True):
        mean = np.average(effects[np.searchsorted(levels, factor), -1], weights=weights)
        assert mean == pytest.approx(0, abs=1e-12)
    kind = "HC3" if layout == "one" else "HC0"
    robust = gf.least_squares(X, Y[:, -1], basis=basis, absorb=absorb, weights=weights, errors=kind)
    assert_same_cov(robust.cov, reference.sandwich(Z, Y[:, -1], kind, weights=weights)[:m, :m])


@pytest.mark.parametrize("between", [1, 1e4, 1e9])
def test_what_little_the_effects_leave_keeps_its_digits(between, rng):
    a, b = rng.integers(6, size=80), rng.integers(4, size=80)
    X = rng.normal(size=(80, 2)) + between * (np.sin(a) + np.cos(b))[:, None]
    y = X @ [1, -2] + rng.normal(size=80)
    truth = exact.solve(np.hstack([X, dummies(a)[:, 1:], dummies(b)[:, 1:]]), y)
    assert_allclose(
        gf.least_squares(X, y, absorb=[a, b]).coef, truth.coef[:2].astype(float), rtol=1e-11
    )


def test_a_chain_of_firms_is_solved_in_full(rng):
    """Each firm is linked to the next by one worker, so the effects are exactly those put in."""
    firms = 3000
    worker = np.repeat(np.arange(3 * firms - 1), 3)
    firm = (worker // 3 + (worker % 3 == 2) * np.tile([0, 0, 1], 3 * firms - 1)).astype(int)
    x, effects = rng.normal(size=len(worker)), np.cumsum(rng.normal(size=firms))
    y = 2 * x + effects[firm] + np.cos(worker)
    fit = gf.least_squares(x + np.sqrt(firm), y, absorb={"worker": worker, "firm": firm})
    assert fit.coef[0] == pytest.approx(2, rel=1e-11)
    assert_allclose(
        np.diff(fit.absorbed["firm"][1]),
        np.diff(effects - 2 * np.sqrt(np.arange(firms))),
        atol=1e-8,
    )
    assert fit.df_resid == len(worker) - 1 - (3 * firms - 1) - (firms - 1)


@pytest.mark.parametrize("absorb", ["a", ["a", "b"]])
def test_a_column_that_the_effects_explain_is_named(absorb, rng):
    frame = pd.DataFrame({"a": rng.integers(40, size=500), "b": rng.integers(9, size=500)})
    frame = frame.assign(x=rng.normal(size=500), y=rng.normal(size=500))
    frame["size"] = np.sqrt(frame.a) + (absorb != "a") * np.exp(frame.b / 3)
    with pytest.warns(gf.RankWarning, match="column 'size' is explained by the absorbed"):
        fit = gf.least_squares(frame, "y", basis=gf.Linear().on(["x", "size"]), absorb=absorb)
    alone = gf.least_squares(frame, "y", basis=gf.Linear().on("x"), absorb=absorb)
    assert_allclose(
        [fit.coef, fit.stderr], [[alone.coef[0], 0], [alone.stderr[0], np.nan]], atol=1e-12
    )


def test_gaps_in_a_factor_or_a_cluster_drop_their_rows(rng):
    frame = pl.DataFrame(
        {
            "f": [None, "z", *"abc" * 20],
            "c": [1, None, *range(30), *range(30)],
            "x": rng.normal(size=62),
            "y": rng.normal(size=62),
        }
    )
    common = {"absorb": "f", "errors": gf.Clustered("c")}
    fit, clean = (
        gf.least_squares(frame, "y", missing="drop", **common),
        gf.least_squares(frame[2:], "y", **common),
    )
    assert_allclose([fit.coef, fit.stderr], [clean.coef, clean.stderr])
    assert (fit.feature_names, list(fit.absorbed["f"][0])) == (["x"], ["a", "b", "c"])
    twin = pickle.loads(pickle.dumps(fit))
    assert_allclose(twin.predict(frame[2:]), clean.predict(frame[2:]))
    assert np.isnan(twin.predict(frame[:1])).all()
    for words in ("clustered, with 30 clusters", "missing values: 2", "absorbed: f (3 levels)"):
        assert words in twin.summary()
    with pytest.raises(ValueError, match="absorb has an empty cell at row 0"):
        gf.least_squares(frame, "y", absorb="f", basis=gf.Linear().on("x"))


def test_a_two_way_covariance_is_repaired_in_the_raw_coefficients():
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(60, 4)) * [1, 10, 1, 3] + 2, rng.normal(size=60)
    a, b = np.arange(60) % 3, np.arange(60) // 15
    values, vectors = np.linalg.eigh(
        reference.sandwich(with_ones(X), y, "clustered", clusters=[a, b])
    )
    with pytest.warns(gf.AccuracyWarning, match="set to 0"):
        fit = gf.least_squares(X, y, errors=gf.Clustered(a, b))
    assert_same_cov(whole_cov(fit), vectors * values.clip(0) @ vectors.T)
    with pytest.raises(ValueError, match="3 restrictions, and 3 clusters support only 2"):
        fit.test(["x0", "x1", "x2"])
    assert np.isnan(fit.f_statistic)


def test_a_row_of_leverage_one_is_left_out_of_hc3(rng):
    X, y = np.column_stack([rng.normal(size=30), np.arange(30) == 0]), rng.normal(size=30)
    fit = gf.least_squares(X, y, errors="HC3")
    assert np.isnan(fit.stderr[1])
    assert fit.stderr[0] ** 2 == pytest.approx(
        reference.sandwich(with_ones(X[1:, 0]), y[1:], "HC3")[0, 0]
    )


def test_anova_compares_each_model_with_the_one_without_the_term(rng):
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=200),
            "z": rng.normal(size=200),
            "g": np.arange(200) % 4,
            "h": np.arange(200) % 3,
        }
    )
    y = frame.x * frame.g / 9 + rng.normal(size=200)
    x, g = gf.Linear().on("x"), gf.Categorical().on("g")
    terms = {
        "x": x,
        "g": g,
        "x:g": x * g,
        "h": gf.Categorical().on("h"),
        "polynomial(z)": gf.Polynomial(3).on("z"),
    }
    fit = gf.least_squares(frame, y, basis=sum(list(terms.values())[1:], x))
    table = fit.anova()
    assert list(table) == ["x:g", "h", "polynomial(z)"]
    for name, test in table.items():
        less = reference.least_squares(
            np.hstack([t(frame) for n, t in terms.items() if n != name]), y
        )
        df = less.df_resid - fit.df_resid
        f = (less.rss - fit.rss) / df / fit.noise_var
        assert test.df == (df, fit.df_resid)
        assert (test.statistic, test.pvalue) == pytest.approx(
            (f, stats.f.sf(f, df, fit.df_resid)), rel=1e-9
        )
    assert fit.test("h").statistic == pytest.approx(table["h"].statistic)
    assert fit.f_statistic == pytest.approx(fit.r2 / 12 / (1 - fit.r2) * fit.df_resid)


@pytest.mark.parametrize("errors", ["classical", "HC3"])
def test_a_polynomial_of_timestamps_is_tested_like_one_near_zero(errors, rng):
    steps, y = 7 * np.arange(80), rng.normal(size=80)
    fit = gf.least_squares(steps + 1_700_000_000, y, basis=gf.Polynomial(3), errors=errors)
    Z = with_ones(reference.polynomial(steps / 280 - 1, 3))
    plain = reference.least_squares(Z, y, intercept=False)
    cov = plain.cov if errors == "classical" else reference.sandwich(Z, y, errors)
    tests = (
        fit.anova()["polynomial(x0)"],
        fit.test(fit.feature_names[1:]),
        fit.test(fit.feature_names[2]),
    )
    for first, test in enumerate(tests):
        own = plain.coef[first:3]
        assert test.statistic == pytest.approx(
            own @ np.linalg.solve(cov[first:3, first:3], own) / len(own), rel=1e-9
        )
    assert fit.f_statistic == pytest.approx(tests[0].statistic)


def test_statistics_are_those_of_statsmodels_however_the_constant_is_given(rng):
    import statsmodels.api as sm

    X = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 3)) * [1e-4, 1, 1e5] + 1
    y = X[:, 1] + rng.normal(size=50)
    for ours, theirs, intercept in (
        (X, with_ones(X), True),
        (with_ones(X),) * 2 + (False,),
        (X, X, False),
    ):
        fit, peer = (
            gf.least_squares(ours, y, intercept=intercept),
            sm.OLS(y, theirs).fit(method="qr"),
        )
        assert (fit.adjusted_r2, fit.f_statistic, fit.f_pvalue) == pytest.approx(
            (peer.rsquared_adj, peer.fvalue, peer.f_pvalue), rel=1e-6
        )
    fit = gf.least_squares(X, y)
    assert_allclose(fit.vif, np.diag(np.linalg.inv(np.corrcoef(X.T))))
    expected = reference.least_squares((X - X.mean(axis=0)) / X.std(axis=0), y)
    t = (expected.coef[1] - 2 * X[:, 1].std()) / expected.stderr[1]
    assert fit.test([[0, 1, 0], [0, -2, 0]], [2, -4]).statistic == pytest.approx(t**2)


def test_diagnostics_with_an_absorbed_factor_are_those_with_its_dummies(rng):
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=60),
            "y": rng.normal(size=60),
            "w": rng.uniform(1, 2, 60),
            "g": np.arange(60) % 5,
        }
    )
    fit = gf.least_squares(frame, "y", weights="w", absorb="g", errors="HC1")
    Z = np.sqrt(frame.w.to_numpy())[:, None] * np.column_stack([frame.x, dummies(frame.g)])
    h = np.diag(Z @ np.linalg.pinv(Z))
    r = np.sqrt(frame.w) * (frame.y - fit.predict(frame)) / np.sqrt(fit.noise_var * (1 - h))
    expected = h, r * np.sqrt(53 / (54 - r**2)), r**2 * h / (1 - h) / 6
    assert_allclose(fit.diagnostics(frame, "y", "w"), expected)
    drawn = gf.plot.diagnostics(fit, frame, "y", "w", ax=Figure().subplots())
    assert_allclose(drawn.collections[0].get_offsets().T, expected[:2])
    assert drawn.texts[0].get_text() == str(expected[2].argmax())


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "estimator", [gf.least_squares, gf.ridge, gf.ridge_cv, gf.bayes, gf.additive]
)
def test_every_fit_has_a_summary_and_a_frame(estimator, library, rng):
    frame = library.DataFrame(dict(zip(["<x>", "y", "z"], rng.normal(size=(3, 20)), strict=True)))
    fit = estimator(frame, ["y", "z"])
    table = fit.to_frame()
    assert type(table) is library.DataFrame
    assert_array_equal(table["coef"], [*fit.intercept, *fit.coef[0]])
    assert list(table["target"]) == ["y", "z"] * 2
    assert "&lt;x&gt;" in fit.summary()._repr_html_()
    assert "fit of z" in fit.summary()


def test_the_summary_of_a_wide_fit_needs_no_square_matrix(rng):
    with pytest.warns(gf.RankWarning):
        fit = gf.least_squares(rng.normal(size=(4, 70_000)), rng.normal(size=4))
    assert "F(3, 0) = nan" in fit.summary()


def test_many_fits_have_a_summary():
    summary = gf.rolling([0, 1, 2, 3], [0.0, 1, 4, 9], 2).summary()
    assert ["x0", "1", "2", "3", "4", "5"] in [line.split() for line in summary.splitlines()]
    assert "4 fits, of which 1 are NaN" in summary


X6, Y6, G6 = np.arange(6.0), [1.0, 3, 2, 5, 9, 4], [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("only 1 cluster", lambda: gf.least_squares(X6, Y6, errors=gf.Clustered([1] * 6))),
        ("errors is 'HC4'", lambda: gf.least_squares(X6, Y6, errors="HC4")),
        ("lags is -1", lambda: gf.NeweyWest(-1)),
        ("lags is 6 for 6 rows", lambda: gf.least_squares(X6, Y6, errors=gf.NeweyWest(6))),
        (
            "cannot go with HC2 or HC3",
            lambda: gf.least_squares(X6, Y6, errors="HC2", absorb=[G6, G6]),
        ),
        (
            "diagnostics need",
            lambda: gf.least_squares(X6, Y6, absorb=[G6, G6]).diagnostics(X6, Y6, absorb=[G6, G6]),
        ),
        ("needs the rows", lambda: gf.Moments().least_squares(errors="HC1")),
        (r"absorb has shape \(5, 1\)", lambda: gf.least_squares(X6, Y6, absorb=G6[1:])),
        ("levels as absorb", lambda: gf.least_squares(X6, Y6, absorb=G6).predict(X6)),
        (
            "the key 2 at row 0",
            lambda: gf.least_squares(X6, Y6, absorb=G6).predict([1], absorb=[2]),
        ),
        ("bands need", lambda: gf.least_squares(X6, Y6, absorb=G6).predict_std(X6)),
        ("names 'z'; choose from 'x0'", lambda: gf.least_squares(X6, Y6).test("z")),
        (r"shape \(1, 2\)", lambda: gf.least_squares(X6, Y6).test([0, 1])),
    ],
)
def test_bad_input_is_named(message, call):
    with pytest.raises(ValueError, match=message):
        call()


def published(data, name):
    return pd.read_csv(data / f"r/{name}.csv"), json.loads((data / f"r/{name}.json").read_text())


def errors_of(fit):
    return [fit.intercept_stderr, *fit.stderr]


@pytest.mark.parametrize(
    ("model", "absorb"),
    [("pooled", None), ("absorb_firm", "firm"), ("absorb_firm_year", ["firm", "year"])],
)
def test_fixests_errors_for_petersens_panel(data, model, absorb):
    frame, answers = published(data, "petersen")
    expected, shown = answers[model], slice(absorb is not None, None)
    for name, wanted in expected["errors"].items():
        clusters = name.split("_")[1:]
        errors = gf.Clustered(*clusters) if clusters else {"iid": "classical"}.get(name, name)
        fit = gf.least_squares(frame, "y", basis=gf.Linear().on("x"), absorb=absorb, errors=errors)
        assert_allclose([fit.intercept, *fit.coef][shown], expected["coef"], rtol=1e-10)
        assert_allclose(errors_of(fit)[shown], wanted["stderr"], rtol=1e-9)
        assert_allclose([fit.intercept_pvalue, *fit.pvalues][shown], wanted["p_value"], rtol=1e-8)
        assert fit.test("x").df == (1, wanted["t_df"])
        for statistic in ("df_resid", "r2", "adjusted_r2", "within_r2"):
            assert getattr(fit, statistic) == pytest.approx(
                expected.get(statistic, expected["r2"]), rel=1e-10
            )
    for kind, wanted in answers["lm"]["stderr"].items():
        assert_allclose(
            errors_of(gf.least_squares(frame.x, frame.y, errors=kind)), wanted, rtol=1e-10
        )


def test_sandwichs_newey_west_errors_for_investment(data):
    frame, answers = published(data, "investment")
    for lags, wanted in answers["stderr_newey_west_by_lag"].items():
        basis, errors = gf.Linear().on(["RealGNP", "RealInt"]), gf.NeweyWest(int(lags))
        assert_allclose(
            errors_of(
                gf.least_squares(frame, "RealInv", basis=basis, errors=errors, missing="drop")
            ),
            wanted,
            rtol=1e-10,
        )


def test_rs_tests_and_diagnostics_of_air_quality(data):
    frame, answers = published(data, "airquality")
    expected = answers["lm"]
    basis = gf.Linear().on(["Wind", "Temp"]) + gf.Categorical(drop_first=True).on("Month")
    fits = {
        kind: gf.least_squares(frame, "Ozone", basis=basis, errors=kind, missing="drop")
        for kind in expected["stderr"]
    }
    for kind, fit in fits.items():
        assert_allclose(errors_of(fit), expected["stderr"][kind], rtol=1e-10)
        rows = np.array(fit.diagnostics(frame, "Ozone"))
        assert np.isnan(rows).sum() == 3 * fit.n_dropped
        assert_allclose(
            rows[:, expected["rows_used"]],
            [expected[n] for n in ("hat", "rstudent", "cooks_distance")],
            rtol=1e-9,
        )
    fit = fits["classical"]
    assert (fit.adjusted_r2, fit.f_statistic, fit.f_pvalue) == pytest.approx(
        (expected["adjusted_r2"], expected["f_overall"]["f"], expected["f_overall"]["p_value"]),
        rel=1e-10,
        abs=0,
    )
    tests = [*fit.anova().values(), fit.test(["Wind", "Temp"]), fits["HC3"].test(["Wind", "Temp"])]
    for test, wanted in zip(
        tests,
        [*expected["drop1"].values(), expected["f_zero"], expected["f_zero_HC3"]],
        strict=True,
    ):
        assert test.df == (wanted["df_num"], wanted["df_den"])
        assert_allclose([test.statistic, test.pvalue], [wanted["f"], wanted["p_value"]], rtol=1e-9)
