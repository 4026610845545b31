"""What is read from a fit for a report: scores, tests of terms, tables and plots."""

import html

import gramfit as gf
import maketables
import numpy as np
import pandas as pd
import pytest
from gramfit import reference
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse, stats


@pytest.fixture
def table(rng):
    columns = {"x": rng.uniform(size=120), "z": rng.uniform(size=120), "g": np.arange(120) % 8}
    table = pd.DataFrame(columns | {"w": rng.uniform(size=120) * (np.arange(120) > 3)})
    return table.assign(y=np.sin(5 * table.x) + table.g / 8 + rng.normal(size=120) / 2)


@pytest.mark.parametrize(
    "estimator", [gf.least_squares, gf.ridge, gf.ridge_cv, gf.lasso, gf.lasso_cv, gf.bayes]
)
def test_every_fit_has_its_rows_residuals_and_score(estimator, table):
    table.loc[50, "x"] = np.nan
    fit = estimator(table, "y", weights="w", missing="drop")
    residuals = table.y - table[["x", "z", "g"]] @ fit.coef - fit.intercept
    assert fit.n_rows == 115
    assert_allclose(fit.residuals(table, "y"), residuals, atol=1e-12)
    kept = table.dropna()
    spread = np.average((kept.y - np.average(kept.y, weights=kept.w)) ** 2, weights=kept.w)
    expected = 1 - np.average(residuals.dropna() ** 2, weights=kept.w) / spread
    assert fit.score(table) == pytest.approx(expected)


def test_wide_sparse_and_absorbed_fits_count_their_rows(rng):
    X, y = rng.normal(size=(20, 300)), rng.normal(size=20)
    huge = sparse.random(20, 30_000, 0.001, "csr", random_state=0)
    assert {
        gf.ridge(X, y).n_rows,
        gf.lasso(X, y).n_rows,
        gf.bayes(X, y).n_rows,
        gf.ridge(huge, y).n_rows,
    } == {20}
    assert gf.ridge(X[:, 0], y, absorb=np.minimum(np.arange(20), 5)).n_rows == 15


def test_a_score_refuses_what_the_fit_would(table):
    fit = gf.ridge(table.x.to_numpy(), table.y.to_numpy())
    with pytest.raises(ValueError, match="NaN at row 0"):
        fit.score(table.x, table.y.shift())
    with pytest.raises(ValueError, match="120 rows"):
        fit.residuals(table.x.to_numpy(), [1, 2])
    with pytest.raises(TypeError, match="y is missing"):
        fit.score(table.x)


@pytest.mark.parametrize("text", ["y ~ x * z + C(g)", "y ~ 0 + x", "y ~ x | g"])
def test_an_additive_fit_without_penalties_reports_as_least_squares(text, table):
    fit, expected = (f(table, text, weights="w") for f in (gf.additive, gf.least_squares))
    assert (fit.r2, fit.aic) == pytest.approx((expected.r2, expected.aic))
    assert list(fit.anova()) == list(expected.anova())
    for found, known in zip(fit.anova().values(), expected.anova().values(), strict=True):
        assert (found.statistic, *found.df, found.pvalue) == pytest.approx(
            (known.statistic, *known.df, known.pvalue)
        )


def test_the_test_of_balanced_random_intercepts_is_the_one_way_f(table):
    test = gf.fit("y ~ re(g)", table.assign(y=table.y + table.g / 4)).anova()["g"]
    shifted = stats.f_oneway(*(own.y + g / 4 for g, own in table.groupby("g")))
    assert (test.statistic, test.df[0]) == pytest.approx((shifted.statistic, 7))
    assert test.pvalue == pytest.approx(stats.f.sf(test.statistic, *test.df), rel=1e-9)


def test_a_straight_smooth_is_tested_as_its_line(table):
    test = next(iter(gf.fit("y ~ s(z, k=8)", table, lams=[np.inf]).anova().values()))
    line = reference.least_squares(table.z, table.y)
    assert (test.statistic, test.df[0]) == pytest.approx(((line.coef[0] / line.stderr[0]) ** 2, 1))


def test_terms_that_do_nothing_are_seldom_significant(rng):
    pvalues = []
    for _ in range(300):
        table = {name: rng.uniform(size=150) for name in "xzt"} | {"g": rng.geometric(0.2, 150)}
        table["y"] = np.sin(6 * table["x"]) + rng.normal(size=150) / 2
        fit = gf.fit("y ~ s(x, k=8) + s(z, k=8) + s(t, k=8, period=1) + re(g)", table)
        pvalues.append([test.pvalue for test in fit.anova().values()])
        test = list(fit.anova().values())[1]
        assert test.pvalue == pytest.approx(stats.f.sf(test.statistic, *test.df))
    rates = np.mean(np.array(pvalues) < 0.05, axis=0)
    assert rates[0] == 1 and (rates[1:] > 0.015).all() and (rates[1:] < 0.085).all()


def test_maketables_writes_fits_side_by_side(table):
    odd = "R&D <b>_'1'"
    table[odd] = table.z
    fits = [
        gf.fit(f"y ~ `{odd}` + s(x)", table),
        gf.fit(f"y ~ `{odd}` + x | g", table, errors=gf.Clustered("g")),
        gf.ridge(table, "y ~ x"),
    ]
    made = maketables.ETable(fits, model_stats=["N", "r2", "se_type"], coef_fmt="b:.4f (se:.4f)")
    rows = made.df.droplevel(0)
    assert rows.loc[odd].iloc[1] == f"{fits[1].coef[0]:.4f} ({fits[1].stderr[0]:.4f})"
    assert list(rows.index[:4]) == [odd, "x", "Intercept", "g"]
    assert list(rows.loc["Observations"]) == ["120"] * 3
    assert "g" in rows.loc["S.E. type"].iloc[1]
    assert html.escape(odd) in fits[1].summary()._repr_html_()
    with pytest.raises(ValueError, match="one target"):
        maketables.ETable([gf.fit("y + z ~ x", table)])


def test_coefficients_of_several_fits_share_their_rows(table):
    fits = {"_$a$": gf.fit("y ~ x + z", table), "b": gf.fit("y ~ z | g", table)}
    ax = gf.plot.coefficients(fits, level=0.9, ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x", "z"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(fits)
    assert_allclose(ax.collections[1].get_segments()[0][:, 0], np.ravel(fits["b"].conf_int(0.9)))
    with pytest.raises(ValueError, match="terms names 'q'"):
        gf.plot.coefficients(fits, terms="q")


def test_an_event_study_shows_its_reference_period(table):
    fit = gf.fit("y ~ C(period, ref=-1) + x", table.assign(period=table.g - 4))
    ax = gf.plot.coefficients(fit, terms="period", ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_xydata().T, [[-4, -3, -2, 0, 1, 2, 3], fit.coef[:7]])
    assert ax.lines[1].get_xydata().tolist() == [[-1, 0]]
    assert gf.plot.residuals(fit, table.assign(period=0), ax=Figure().subplots()).has_data()
