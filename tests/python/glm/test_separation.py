"""Separated rows, against a linear program and the published files of ppmlhdfe."""

import os
import pickle
import warnings

import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

pytestmark = pytest.mark.filterwarnings(
    "ignore::gramfit.SeparationWarning",
    "ignore::gramfit.RankWarning",
    "error::gramfit.AccuracyWarning",
    "ignore:the standard errors and bands may have",  # Weights may span a hundred decades.
)
SEEDS = range(int(os.environ.get("GRAMFIT_SWEEP", "300")))


def separated_by_program(Z, y, family, bounds=(None, None)):
    """Maximises Σ min(1, move) over the directions that move no row the wrong way."""
    side = (y == 1) * (family == "binomial") * 1.0 - (y == 0)
    edge, m = side != 0, Z.shape[1]
    count = edge.sum()
    found = linprog(
        np.append(np.zeros(m), -np.ones(count)),
        np.hstack([-side[edge, None] * Z[edge], np.eye(count)]),
        np.zeros(count),
        np.hstack([Z[~edge], np.zeros((len(y) - count, count))]),
        np.zeros(len(y) - count),
        (bounds if isinstance(bounds, list) else [bounds] * m) + [(0, 1)] * count,
    )
    marks = np.zeros(len(y), bool)
    marks[edge] = found.x[m:] > 0.5
    return marks


def draw(seed):
    """Few rows of small whole numbers, so that ties and separation are common."""
    rng = np.random.default_rng(seed)
    n, m = rng.integers(8, 70), rng.integers(1, 6)
    X = rng.integers(-3, 4, (n, m)) * (rng.random((n, m)) < rng.choice([0.15, 0.5, 1], m)) * 1.0
    if seed % 5 == 0:
        X[:, 0] = rng.normal(size=n)
    factors = [rng.integers(rng.integers(2, 9), size=n) for _ in range(rng.choice([0, 0, 1, 2, 3]))]
    eta = X @ rng.normal(0, rng.choice([0.5, 3]), m) - rng.random()
    family = ("binomial", "poisson", gf.Tweedie(1.5))[seed % 3]
    if family == "binomial":
        y = (rng.random(n) < 1 / (1 + np.exp(-eta))) * 1.0
        y[: 3 * (seed % 2)] = np.array([0.25, 0.5, 0.75])[: 3 * (seed % 2)]
    else:
        y = rng.poisson(np.exp(np.minimum(eta, 5))) * 1.0
    y[-2:] = 0, 1
    return rng, X, y, family, factors


@pytest.mark.parametrize("seed", SEEDS)
def test_the_separated_rows_are_those_of_a_linear_program(seed):
    rng, X, y, family, factors = draw(seed)
    free = np.column_stack([y * 0 + 1, *map(reference.categorical, factors)])
    options = {"absorb": factors or None, "errors": "classical"}
    if factors and seed % 4 == 1:
        options["absorb"] = [*factors, gf.Categorical().on(-1) * gf.Linear().on(-2)]
        trend = rng.integers(3, size=len(y))
        free = np.hstack([free, reference.product(trend, reference.categorical(factors[0]))])
    limits, unpenalised = [(None, None)] * X.shape[1], X
    if seed % 7 == 3:
        kept = rng.random(X.shape[1]) < 0.5
        options |= {"lam": 1.0, "penalty": 1.0 - kept}
        limits, unpenalised = limits[: kept.sum()], X[:, kept]
    elif seed % 7 == 5:
        options["bounds"], limits = (0, None), [(0, None)] * X.shape[1]
    limits += [(None, None)] * free.shape[1]
    expected = separated_by_program(np.hstack([unpenalised, free]), y, family, limits)
    given = X * 10.0 ** (rng.integers(-4, 5, X.shape[1]) * (seed % 2) * ("lam" not in options))
    if factors and seed % 4 == 1:
        given = np.column_stack([given, trend, factors[0]])
    if expected.all():
        with pytest.raises(ValueError, match=r"every row is separated.*lam > 0"):
            gf.glm(given, y, family, **options)
        return
    fit = gf.glm(given, y, family, **options)
    assert_array_equal(fit.separated, expected)
    means = fit.predict(given, absorb=factors or None)
    assert_array_equal(np.isnan(means), expected)
    # The rest is at its optimum, where the score is orthogonal to all that is free.
    score = ((y - means) * means ** (1 - getattr(family, "power", 1)))[~expected]
    Z = free if "bounds" in options else np.hstack([unpenalised, free])
    assert_allclose(score @ Z[~expected], 0, atol=1e-8)


@pytest.mark.parametrize("name", ["01", "02", "03", "05", "07", "09", "11", "15", "16"])
def test_the_files_of_ppmlhdfe(data, name):
    frame = pd.read_csv(data / f"separation/{name}.csv")
    features, factors = (" + ".join(frame.filter(regex=f"^{start}")) for start in ("x", "id"))
    formula = f"y ~ {features or 1}" + f" | {factors}" * bool(factors)
    assert_array_equal(gf.fit(formula, frame, family="poisson").separated, frame.separated)


@pytest.mark.parametrize("overlap", [1e-3, 1e-8, 1e-12])
def test_classes_that_overlap_however_little_are_not_separated(overlap):
    x, y = [-2, -1, 0, overlap, 1, 2], [0, 0, 1, 0, 1, 1]
    fit = gf.glm(x, y, "binomial")
    assert not fit.separated.any()
    # At the optimum the two nearest rows pull by overlap/2, and the next two by 2·exp(−slope).
    assert fit.coef[0] == pytest.approx(np.log(4 / overlap), rel=1e-3)


def test_only_what_the_separated_rows_determine_is_nan(rng):
    frame = pd.DataFrame({"x": rng.normal(size=90), "g": np.repeat(list("abc"), 30)})
    frame["y"] = rng.poisson(2, 90) * (frame.g != "b")
    with pytest.warns(gf.SeparationWarning, match=r"30 rows.*'g\[b\]' are nan"):
        fit = gf.fit("y ~ x + g", frame, family="poisson")
    rest = gf.fit("y ~ x + g", frame[frame.g != "b"], family="poisson")
    fit = pickle.loads(pickle.dumps(fit))
    for name in ("coef", "stderr", "pvalues"):
        assert_allclose(getattr(fit, name), np.insert(getattr(rest, name), 1, np.nan), rtol=1e-8)
    for name in ("intercept", "deviance", "null_deviance", "aic", "n_rows", "df_resid"):
        assert getattr(fit, name) == pytest.approx(getattr(rest, name), rel=1e-9)
    assert fit.anova()["g"].statistic == pytest.approx(rest.anova()["g"].statistic, rel=1e-7)
    assert_array_equal(np.isnan(fit.terms[1].effect(frame)), frame.g == "b")
    assert_array_equal(np.isnan(fit.mean_interval(frame)[0]), frame.g == "b")
    assert "30 separated rows" in fit.summary()
    with warnings.catch_warnings(action="error"):
        assert not gf.fit("y ~ x + g", frame, family="poisson", lam=0.1).separated.any()


def test_an_absorbed_level_of_zeros_keeps_its_place_with_no_effect():
    frame = {"y": [0, 0, 1, 3, 2, 7], "x": [1, 2, 1, 2, 1, 3], "g": list("aabbcc")}
    fit = gf.fit("y ~ x | g", frame, family="poisson")
    levels, effects = fit.absorbed["g"]
    assert (levels.tolist(), np.isnan(effects).tolist()) == (list("abc"), [True, False, False])
    assert_array_equal(np.isnan(fit.predict(frame)), fit.separated)


def test_a_smooth_keeps_its_line_free_to_separate(rng):
    x = rng.uniform(-1, 1, 200)
    with pytest.raises(ValueError, match="every row is separated"):
        gf.glm(x, x > 0, "binomial", basis=gf.Smooth(8))
    z = np.arange(200) < 9
    y = (rng.random(200) < 0.5 + 0.4 * np.sin(4 * x)) | z
    fit = gf.fit("y ~ s(x, k=8) + z", {"x": x, "y": y, "z": z * 1}, family="binomial")
    assert_array_equal(fit.separated, z)


def test_a_rare_indicator_among_many_rows(rng):
    X = np.column_stack([rng.normal(size=(60_000, 8)), np.arange(60_000) % 9001 == 0])
    y = (rng.random(60_000) < 1 / (1 + np.exp(-X[:, 0]))) | (X[:, -1] == 1)
    fit = gf.glm(X, y, "binomial")
    assert_array_equal(fit.separated, X[:, -1])
    kept = ~fit.separated
    assert_allclose(fit.coef[:-1], reference.glm(X[kept, :-1], y[kept], "binomial").coef, rtol=1e-9)
