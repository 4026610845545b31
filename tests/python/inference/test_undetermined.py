"""What the data do not determine is NaN, or is refused."""

import pickle

import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal

X = gf.Linear().on("x")


@pytest.fixture
def panel(rng):
    frame = pd.DataFrame({"firm": np.repeat(np.arange(20), 8), "year": np.tile(np.arange(8), 20)})
    frame["x"], frame["w"] = rng.normal(size=160), rng.uniform(1, 9, 160)
    return frame.assign(y=frame.x + rng.normal(size=160))


def test_the_clusters_own_effects_have_no_clustered_error(panel):
    fit = gf.least_squares(
        panel, "y", basis=X + gf.Categorical().on("firm"), errors=gf.Clustered("firm")
    )
    fit = pickle.loads(pickle.dumps(fit))
    Z = np.column_stack([panel.x, reference.categorical(panel.firm)])
    expected = reference.sandwich(Z, panel.y, "clustered", clusters=[panel.firm])[0, 0]
    assert fit.stderr[0] ** 2 == pytest.approx(expected)
    assert np.isnan([*fit.pvalues[1:], fit.intercept_stderr, fit.test("firm[3]").pvalue]).all()
    assert np.isnan(
        [*fit.predict_std(panel), *fit.cov[0, 1:], *fit.terms[1].effect_std(panel)]
    ).all()
    assert "cannot be estimated" in fit.summary()


def test_more_features_than_clusters_still_have_errors(panel, rng):
    features, clusters = rng.normal(size=(160, 30)), panel.firm // 4
    fit = gf.least_squares(features, panel.y, errors=gf.Clustered(clusters))
    expected = reference.sandwich(
        np.c_[features, np.ones(160)], panel.y, "clustered", clusters=[clusters]
    )
    assert_allclose(fit.stderr**2, np.diag(expected)[:-1])


@pytest.mark.parametrize("errors", [gf.Clustered("firm"), gf.Clustered("year", "firm")])
@pytest.mark.parametrize("absorb", [None, "firm", ["firm", "year"]])
@pytest.mark.filterwarnings("ignore:the multi-way")
def test_the_treatment_of_a_single_cluster_has_no_error(panel, errors, absorb):
    panel = panel.assign(
        one=(panel.firm == 3) & (panel.year > 3), some=(panel.firm > 9) & (panel.year > 3)
    )
    fit = gf.least_squares(
        panel, "y", basis=gf.Linear().on(["x", "one", "some"]), errors=errors, absorb=absorb
    )
    assert_array_equal(np.isnan(fit.stderr), [False, True, False])
    assert np.isnan(fit.intercept_stderr) == bool(absorb)


def test_a_variance_of_exactly_zero_is_nan(panel):
    two = panel[panel.firm < 2]
    fit = gf.least_squares(two, "y", basis=X, absorb=["firm", "year"], errors=gf.Clustered("firm"))
    assert np.isnan(fit.stderr[0])


@pytest.mark.parametrize("errors", ["classical", "HC1", gf.Clustered("firm")])
def test_singletons_count_in_nothing(panel, errors):
    """Once the first of the new rows is gone, the second is alone in its year."""
    more = pd.DataFrame(
        {"firm": [30, 0, 31], "year": [9, 9, 0], "x": 1.0, "y": [5.0, 7.0, 9.0], "w": 2.0}
    )
    model = {"basis": X, "absorb": ["firm", "year"], "errors": errors, "weights": "w"}
    fit, expected = (
        gf.least_squares(rows, "y", **model) for rows in (pd.concat([panel, more]), panel)
    )
    for name in ("coef", "stderr", "pvalues", "df_resid", "aic", "bic", "noise_var_ml"):
        assert_allclose(getattr(fit, name), getattr(expected, name), err_msg=name)
    assert_allclose(fit.predict(more), more.y)


def test_nested_factors_count_once_and_unlinked_levels_predict_nan(panel):
    panel = panel.assign(trade=panel.firm // 5, cell=panel.firm // 5 * 8 + panel.year)
    Z = np.column_stack(
        [panel.x, reference.categorical(panel.firm), reference.categorical(panel.cell)]
    )
    expected = reference.least_squares(Z, panel.y)
    for order in (["trade", "year", "firm", "cell"], ["cell", "firm", "year", "trade"]):
        fit = pickle.loads(pickle.dumps(gf.least_squares(panel, "y", basis=X, absorb=order)))
        assert (fit.df_resid, list(fit.absorbed)) == (expected.df_resid, order)
        assert_allclose(fit.predict(panel), expected.predict(Z), atol=1e-9)
        assert_array_equal(np.isnan(fit.predict(panel.assign(firm=0))), panel.trade > 0)


def test_dependence_through_the_effects_is_named_and_the_rest_is_tested(panel, rng):
    panel["since"] = panel.year - rng.integers(2, 6, 20)[panel.firm]
    basis = X + gf.Categorical(drop_first=True).on("since")
    with pytest.warns(gf.RankWarning, match="since"):
        fit = gf.least_squares(panel, "y", basis=basis, absorb=["firm", "year"])
    effects = np.hstack([reference.categorical(panel[name]) for name in ("firm", "year")])
    full, less = (
        reference.least_squares(np.hstack([b(panel), effects]), panel.y) for b in (basis, X)
    )
    tested = less.df_resid - full.df_resid
    assert fit.df_resid == full.df_resid
    assert fit.anova()["since"].statistic == pytest.approx(
        (less.rss - full.rss) / tested / full.noise_var
    )


def test_newey_west_counts_the_distinct_times_within_each_series(panel):
    panel = panel.assign(year=panel.year**2).sample(frac=0.8, random_state=0)
    fit = gf.least_squares(
        panel, "y", basis=X, absorb="firm", errors=gf.NeweyWest(2, time="year", by="firm")
    )
    Z = np.column_stack([panel.x, reference.categorical(panel.firm)])
    influence, step = np.linalg.pinv(Z), np.sqrt(panel.year.to_numpy())
    scores = influence[0] * (panel.y - Z @ influence @ panel.y)
    kernel = np.maximum(0, 1 - abs(step - step[:, None]) / 3) * np.equal.outer(
        *[panel.firm.to_numpy()] * 2
    )
    assert fit.stderr[0] ** 2 == pytest.approx(scores @ kernel @ scores * len(Z) / fit.df_resid)
    with pytest.raises(ValueError, match="have the same time"):
        gf.least_squares(panel, "y", basis=X, errors=gf.NeweyWest(2, time="year"))
    with pytest.raises(ValueError, match="give NeweyWest time and by"):
        gf.least_squares(panel, "y", basis=X, absorb="firm", errors=gf.NeweyWest(2))


def test_long_series_in_any_order_have_the_errors_of_the_sorted_ones(rng):
    x, y, order = rng.normal(size=5000), rng.normal(size=5000), rng.permutation(5000)
    days = np.datetime64("2001-01-01") + np.arange(5000)
    fit = gf.least_squares(x[order], y[order], errors=gf.NeweyWest(300, time=days[order]))
    assert_allclose(fit.stderr, gf.least_squares(x, y, errors=gf.NeweyWest(300)).stderr)


def test_times_as_text_are_in_the_order_of_time_or_refused(rng):
    x, y, order = rng.normal(size=40), rng.normal(size=40), rng.permutation(40)
    days = pd.date_range("2001-12-20", periods=40, freq="13h")

    def stderr(time):
        errors = gf.NeweyWest(3, time=pd.Series(time).iloc[order].reset_index(drop=True))
        return gf.least_squares(x[order], y[order], errors=errors).stderr

    names = [f"wave {i}" for i in range(40)]
    quarters = pd.period_range("1999Q1", periods=40, freq="Q")
    for time in (days, days.astype(str), quarters, pd.Categorical(names, names)):
        assert_allclose(stderr(time), gf.least_squares(x, y, errors=gf.NeweyWest(3)).stderr)
    unpadded = [f"2001-{i}" for i in range(40)]
    for time in (names, unpadded, days.strftime("%d/%m/%Y %H"), days.strftime("%Y %b %d %H")):
        with pytest.raises(ValueError, match="do not sort in the order of time"):
            stderr(time)


def test_a_variance_that_is_not_determined_is_refused_or_nan(panel):
    with pytest.raises(ValueError, match="cannot be told from the noise"):
        gf.additive(panel.assign(g=range(160)), "y", basis=X + gf.Categorical().on("g").shrunk())
    with pytest.warns(gf.RankWarning, match="do not give its variance"):
        fit = gf.additive(panel.assign(g=1), "y", basis=X + gf.Categorical().on("g").shrunk())
    assert np.isnan(fit.terms[1].variances[0])


def test_levels_without_noise_have_the_variance_of_their_values(panel, rng):
    values = rng.normal(size=20)
    fit = gf.additive(panel.firm, values[panel.firm], basis=gf.Categorical().shrunk())
    assert fit.terms[0].variances[0] == pytest.approx(values.var(ddof=1), rel=1e-4)


def test_bands_and_diagnostics_find_the_fits_weights(panel):
    fit = gf.least_squares(panel, "y", basis=X, weights="w")
    curve = reference.least_squares(panel.x, panel.y, weights=panel.w).predict_std(panel.x, False)
    assert_allclose(fit.predict_std(panel), np.sqrt(curve**2 + fit.noise_var / panel.w))
    assert_allclose(fit.predict_std(panel[["x"]]), np.sqrt(curve**2 + fit.noise_var))
    assert_allclose(fit.diagnostics(panel, "y").leverage, panel.w * curve**2 / fit.noise_var)
    with pytest.raises(ValueError, match="had row weights"):
        fit.diagnostics(panel[["x", "y"]], "y")
    with pytest.raises(ValueError, match="not those of the fit"):
        fit.diagnostics(panel, "y", panel.w + 1)
    with pytest.raises(ValueError, match="weights has -1 at row 0"):
        fit.predict_interval(panel, weights=-np.ones(160))


def test_the_target_is_never_a_feature(panel):
    with pytest.raises(ValueError, match="'y', which is the target"):
        gf.least_squares(panel[["y", "x"]], "y", basis=gf.Linear().on([0, 1]))


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("lam", [0.0, 2.0])
def test_a_group_ignores_the_levels_that_it_lacks(panel, drop_first, lam):
    panel["kind"] = (panel.year % 3 + panel.firm) % 4
    kind = gf.Categorical(drop_first=drop_first).on("kind")
    basis = X + kind if drop_first else X + kind + X * kind
    fits = pickle.loads(
        pickle.dumps(gf.grouped(panel, "y", "firm", basis=basis, lam=lam, stderr=not lam))
    )
    for firm, rows in panel.groupby("firm"):
        lacking = (firm + 3) % 4
        if lam and drop_first and lacking == 0:
            continue  # Under a penalty it matters which level is dropped.
        own = (
            gf.ridge(rows, "y", lam, basis=basis)
            if lam
            else gf.least_squares(rows, "y", basis=basis)
        )
        places = [fits.feature_names.index(name) for name in own.feature_names]
        assert_allclose(fits.coef[firm, places], own.coef, atol=1e-9)
        assert_array_equal(
            np.isnan(fits.coef[firm]), [f"[{lacking}]" in name for name in fits.feature_names]
        )
        assert_allclose(fits.predict(rows), own.predict(rows), atol=1e-9)
        assert np.isnan(fits.predict(rows.assign(kind=lacking))).all()
        if not lam:
            assert_allclose(fits.stderr[firm, places], own.stderr, rtol=1e-7)


@pytest.mark.parametrize("window", [None, 20])
def test_later_rows_do_not_change_a_rolling_fit(panel, window):
    panel["kind"] = np.append(panel.year[:-2] % 2, [7, 8])
    basis = X + gf.Categorical().on("kind")
    whole, early = (gf.rolling(panel[:rows], "y", window, basis=basis) for rows in (160, 158))
    assert_allclose(whole.coef[:158, :3], early.coef, atol=1e-10)
    assert np.isnan(whole.coef[:158, 3:]).all()
    assert np.isfinite(whole.coef[-1]).all()
    with pytest.raises(ValueError, match=r"from later rows.*fit\.basis"):
        gf.rolling(panel, "y", window, basis=gf.BSpline("quantile", n_knots=4).on("x"))


@pytest.mark.parametrize("absorb", ["g", ["g", "h"]])
@pytest.mark.parametrize("seed", range(6))
def test_penalised_terms_that_the_effects_explain_add_nothing(seed, absorb):
    rng = np.random.default_rng(seed)
    g, h, x = rng.integers(0, 30, 400), rng.integers(0, 7, 400), rng.normal(size=400)
    data = pd.DataFrame({"x": x, "g": g, "h": h, "z": rng.normal(size=30)[g]})
    y, weights = x + np.sin(g) + rng.normal(size=400), rng.uniform(size=400) ** (seed % 2)
    dummies = [reference.categorical(data[name]) for name in absorb]
    root = np.sqrt(weights)
    slope = np.linalg.lstsq(np.column_stack([x, *dummies]) * root[:, None], y * root, None)[0][0]
    for term in (gf.Smooth(8).on("z"), gf.Categorical().on("g").shrunk()):
        with pytest.warns(gf.RankWarning):
            fit = gf.additive(data, y, basis=X + term, absorb=absorb, weights=weights)
        assert fit.coef[0] == pytest.approx(slope, rel=1e-10)
        assert_allclose(fit.coef[1:], 0, atol=1e-12)
    assert np.isnan(fit.terms[1].variances[0])


@pytest.mark.parametrize("absorb", [None, "f"])
def test_diagnostics_count_only_the_determined_levels_of_a_category(absorb):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60), "y": rng.normal(size=60)})
    frame["g"], frame["f"] = np.arange(60) % 3, np.arange(60) % 4
    full, reduced = (
        gf.least_squares(frame, "y", basis=gf.Linear().on("x") + levels.on("g"), absorb=absorb)
        for levels in (gf.Categorical(), gf.Categorical(drop_first=True))
    )
    assert_allclose(full.diagnostics(frame), reduced.diagnostics(frame))
    assert full.diagnostics(frame).leverage.sum() == pytest.approx(7 if absorb else 4)
