"""Public data sets with published answers."""

import json

import exact
import gramfit as gf
import nist
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gramfit import reference
from numpy.testing import assert_allclose
from pyarrow import csv


@pytest.fixture(params=nist.NAMES)
def case(request, data):
    return nist.load(data / "nist", request.param)


def test_nist_from_a_matrix_of_powers(case):
    # Rounding Filip's tenth powers leaves only 7.6 digits to find.
    least = 7.3 if case.powers.shape[1] == 10 else 12
    for fit in (gf.least_squares, lambda *a, **k: gf.ridge(*a, 0.0, **k)):
        found = nist.coefficients(fit(case.powers, case.y, intercept=case.intercept), case)
        assert nist.digits(found, case.coef) >= least


def test_nist_through_polynomial(case):
    fit = gf.least_squares(case.x, case.y, basis=case.basis, intercept=case.intercept)
    assert nist.digits(nist.coefficients(fit, case), case.coef) >= 12
    assert (
        nist.digits(np.append([fit.intercept_stderr] * case.intercept, fit.stderr), case.stderr)
        >= 9
    )
    assert fit.r2 == pytest.approx(case.r2, rel=1e-10)


def test_nist_row_by_row_in_extended(case):
    moments = gf.Moments(case.basis if case.powers.shape != case.x.shape else None, "extended")
    for x, y in zip(case.x, case.y, strict=True):
        moments.update([x], [y])
    assert (
        nist.digits(
            nist.coefficients(moments.least_squares(intercept=case.intercept), case), case.coef
        )
        >= 11
    )


def test_the_prostate_tables_of_esl(data):
    table = pd.read_csv(data / "esl/prostate.data", sep="\t", index_col=0)
    X, y, train = table.iloc[:, :8], table.lpsa, table.train == 1
    X = (X - X.mean()) / X.std()
    first, second = (pd.read_csv(data / f"esl/table3_{i}.csv", index_col=0) for i in (2, 3))
    fit = gf.least_squares(X[train], y[train])
    coef, stderr = np.append(fit.intercept, fit.coef), np.append(fit.intercept_stderr, fit.stderr)
    assert_allclose(np.column_stack([coef, stderr, coef / stderr]), first, atol=0.005)
    assert_allclose(
        [*coef, np.mean((y[~train] - fit.predict(X[~train])) ** 2)], second.LS[:10], atol=0.0005
    )
    mean = y[train].mean()
    fit = gf.ridge_cv(X[train], y[train] - mean, [24.176431], intercept=False)
    assert_allclose(
        [mean, *fit.coef, np.mean((y[~train] - mean - fit.predict(X[~train])) ** 2)],
        second.Ridge[:10],
        atol=0.0005,
    )
    assert_allclose(fit.effective_df, 5, atol=1e-6)
    scaled = X / X[train].std(ddof=0)
    fit = gf.lasso(scaled[train], y[train], 14.01)
    error = np.mean((y[~train] - fit.predict(scaled[~train])) ** 2)
    coef = fit.coef / X[train].std(ddof=0)
    assert_allclose(
        [fit.intercept, *coef, error],
        [2.468, 0.533, 0.169, 0, 0.002, 0.094, 0, 0, 0, 0.479],
        atol=0.0005,
    )
    assert np.count_nonzero(fit.coef) == 4


@pytest.mark.parametrize("degree", [0, 1, 3, 9])
def test_table_1_1_of_prml(degree, data):
    t = np.loadtxt(data / "prml/curvefitting.txt")[1]
    printed = pd.read_csv(data / "prml/table1_1.csv")[f"M={degree}"].dropna()
    fit = gf.least_squares(np.arange(10) / 9, t, basis=gf.Polynomial(degree))
    # The targets were published to six decimals, which moves the degree-9 weights by up to 0.13.
    assert_allclose([fit.intercept, *fit.coef], printed, atol=0.13 if degree == 9 else 0.005)


@pytest.mark.parametrize("colour", ["red", "white"])
def test_wine_quality(colour, data):
    table = pd.read_csv(data / f"real/winequality-{colour}.csv", sep=";")
    y = table.pop("quality")
    for lam in (0, 1):
        assert_allclose(
            gf.ridge(table, y, lam).coef, reference.ridge(table, y, lam).coef, rtol=1e-9
        )


def test_housing_names_its_text_column_and_then_its_empty_cells(data):
    table = pd.read_csv(data / "real/housing.csv")
    y = table.pop("median_house_value")
    with pytest.raises(TypeError, match="ocean_proximity"):
        gf.ridge(table, y)
    first = table.total_bedrooms.isna().argmax()
    with pytest.raises(ValueError, match=f"row {first}, column 'total_bedrooms'"):
        gf.ridge(table.drop(columns="ocean_proximity"), y)


def test_bike_counts_are_named_as_dependent(data):
    table = pd.read_csv(data / "real/bike-hour.csv").drop(columns="dteday")
    y = table.pop("temp")
    with pytest.warns(gf.RankWarning, match="columns 'casual', 'registered', 'cnt' are"):
        fit = gf.least_squares(table, y)
    assert exact.error(fit.coef, exact.solve(table.to_numpy(), y.to_numpy())) <= 1e-11


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv, csv.read_csv])
def test_rs_linear_model_of_air_quality_with_its_gaps(data, read_csv):
    expected = json.loads((data / "r/airquality.json").read_text())["lm"]
    basis = gf.Linear().on(["Wind", "Temp"]) + gf.Categorical(drop_first=True).on("Month")
    fit = gf.least_squares(
        read_csv(data / "r/airquality.csv"), "Ozone", basis=basis, missing="drop"
    )
    assert_allclose([fit.intercept, *fit.coef], expected["coef"], rtol=1e-12)
    assert_allclose(
        [fit.intercept_stderr, *fit.stderr], expected["stderr"]["classical"], rtol=1e-12
    )
    assert fit.r2 == pytest.approx(expected["r2"], rel=1e-12)
    assert (fit.df_resid, fit.n_dropped) == (expected["df_resid"], 153 - expected["n"])


@pytest.mark.parametrize(("name", "effects"), [("year_1995", ""), ("absorbed", " | state + year")])
def test_the_demand_for_cigarettes_is_that_of_fixest(data, name, effects):
    frame = pd.read_csv(data / "r/cigarettes.csv")
    expected = json.loads((data / "r/cigarettes.json").read_text())[name]
    rows = frame if effects else frame[frame.year == 1995]
    text = "log_packs ~ log_income + [log_price ~ sales_tax + excise]" + effects
    for kind, stderr in expected["stderr"].items():
        fit = gf.fit(text, rows, errors=gf.Clustered("state") if "cluster" in kind else kind)
        table = fit.to_frame().rename({"intercept": "(Intercept)"}).loc[expected["names"]]
        assert_allclose([table.coef, table.stderr], [expected["coef"], stderr], rtol=1e-8)
        assert_allclose(fit.first_stage_f, expected["first_stage_f"][kind], rtol=1e-8)
        assert_allclose(fit.sargan.statistic, expected["sargan"], rtol=1e-8)
    assert effects or round(fit.coef[1], 2) == -1.28  # Stock and Watson's elasticity.


def test_the_investment_of_grunfelds_firms_is_that_of_r(data):
    frame = pd.read_csv(data / "r/grunfeld.csv")
    expected = json.loads((data / "r/grunfeld.json").read_text())["panel"]
    n, df = expected["n"], expected["df_resid"]
    for key, errors, scale in [
        ("newey_west_unscaled", gf.NeweyWest(3, time="year", by="firm"), n / df),
        ("driscoll_kraay_unscaled", gf.DriscollKraay(3, time="year"), (n - 1) / df * 20 / 19),
        ("jackknife_by_unit", gf.Clustered("firm", jackknife=True), 1),
    ]:
        fit = gf.fit("invest ~ value + capital | firm", frame, errors=errors)
        assert_allclose(
            [fit.coef, fit.stderr / scale**0.5], [expected["coef"], expected[key]], 1e-8
        )
    fit, trends = gf.fit("invest ~ value + capital | firm[year]", frame), expected["trends"]
    assert_allclose([fit.coef, fit.stderr], [trends["coef"], trends["stderr_classical"]], 1e-8)
