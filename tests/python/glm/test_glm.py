"""Generalized linear models: R's answers, the NumPy reference, and what users may pass."""

import json
import pickle
import tracemalloc
import warnings

import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats

pytestmark = pytest.mark.filterwarnings("error")
FAMILIES = ["binomial", "poisson", "gamma", gf.Tweedie(1.4)]


def published(data, name, model):
    answers = json.loads((data / f"r/{name}.json").read_text())
    return pd.read_csv(data / f"r/{name}.csv"), answers[model]


def sampled(rng, family, eta):
    if family == "binomial":
        return (rng.random(len(eta)) < 1 / (1 + np.exp(-eta))) * 1.0
    if family == "gamma":
        return rng.gamma(3, np.exp(eta) / 3)
    return rng.poisson(np.exp(eta)) * (1.0 if family == "poisson" else rng.gamma(4, 0.25, len(eta)))


@pytest.mark.parametrize(
    ("name", "model", "tolerance"),
    [("birthwt", "logistic", 1e-8), ("birthwt", "gamma", 1e-5), ("insurance", "poisson", 1e-8)],
)
def test_the_fits_of_r(data, name, model, tolerance):
    frame, r = published(data, name, model)
    for errors, expected in r["stderr"].items():
        fit = gf.fit(r["formula"], frame, family=r["family"].lower(), errors=errors)
        assert_allclose(np.append(fit.intercept_stderr, fit.stderr), expected, rtol=tolerance)
    fit = gf.fit(r["formula"], frame, family=r["family"].lower(), errors="classical")
    assert_allclose(np.append(fit.intercept, fit.coef), r["coef"], rtol=tolerance)
    assert_allclose(fit.pvalues, r["p_value_classical"][1:], rtol=30 * tolerance)
    assert_allclose(fit.predict(frame), r["fitted"], rtol=tolerance)
    assert_allclose(fit.linear_predictor_std(frame), r["link_se"], rtol=tolerance)
    for statistic in ("deviance", "null_deviance", "dispersion", "log_likelihood"):
        assert getattr(fit, statistic) == pytest.approx(r[statistic], rel=tolerance)
    assert fit.aic == pytest.approx(2 * (len(r["coef"]) + (model == "gamma") - r["log_likelihood"]))


@pytest.mark.parametrize(
    ("name", "model", "formula"),
    [
        ("pima", "smooths", "type ~ bmi + s(glu, k=10) + s(age, k=10)"),
        ("epil", "random_intercept", "y ~ lbase + period + re(subject)"),
    ],
)
def test_the_fits_of_mgcv(data, name, model, formula):
    frame, r = published(data, name, model)
    fit = gf.fit(formula, frame, family=r["family"], errors="classical")
    assert_allclose([fit.edf, fit.deviance], [r["edf_total"], r["deviance"]], rtol=1e-3)
    assert_allclose(fit.predict(frame), r["fitted"], rtol=1e-3)
    assert_allclose(fit.linear_predictor_std(frame), r["link_se"], rtol=1e-3)
    effects = [term.effect(frame) for term in fit.terms]
    assert_allclose(fit.baseline + sum(effects), fit.linear_predictor(frame), atol=1e-11)
    assert name == "epil" or abs(effects[-1].mean()) < 1e-12


def test_the_absorbed_fit_of_fixest(data):
    frame, r = published(data, "epil", "absorbed")
    for name, errors in {"HC1": None, "cluster_subject": gf.Clustered("subject")}.items():
        with pytest.warns(gf.SeparationWarning, match="4 rows"):
            fit = gf.fit(r["formula"], frame, family="poisson", errors=errors)
        assert_allclose(
            [*fit.coef, fit.deviance, fit.n_rows], [*r["coef"], r["deviance"], r["n"]], 1e-8
        )
        assert_allclose(fit.stderr, r["stderr"][name], rtol=1e-8)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("levels", [12, 80])
@pytest.mark.parametrize("absorbs", [False, True])
def test_the_variance_of_a_random_effect_maximises_laplaces_approximation(
    rng, family, levels, absorbs
):
    n = 320
    g, h, x = np.arange(n) % levels, rng.integers(3, size=n), rng.normal(size=n)
    y = sampled(rng, family, 0.5 * x + rng.normal(size=levels)[g] + h / 3)
    Phi = np.column_stack([x, reference.categorical(h, drop_first=True), reference.categorical(g)])
    own = np.arange(Phi.shape[1]) >= 3

    def cost(log_lam):
        at = reference.glm(Phi, y, family, lam=np.exp(log_lam), penalty=own)
        A = reference.gram(np.column_stack([Phi, np.ones(n)]), weights=at.working_weights)
        log_det = np.linalg.slogdet(A + np.diag(np.append(own, 0)) * np.exp(log_lam))[1]
        return (
            at.deviance + np.exp(log_lam) * np.sum(at.coef[own] ** 2) + log_det - levels * log_lam
        )

    best = optimize.minimize_scalar(cost, bounds=(-3, 3), options={"xatol": 1e-6})
    formula = "y ~ x + re(g) " + ("| h" if absorbs else "+ C(h)")
    fit = gf.fit(formula, {"x": x, "g": g, "h": h, "y": y}, family=family, errors="classical")
    assert fit.lams[0] == pytest.approx(np.exp(best.x), rel=2e-4)
    assert fit.terms[1].variances == pytest.approx(1 / fit.lams)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_default_smooth_finds_its_curve(rng, family):
    x = rng.uniform(0, 1, 6000)
    eta = np.sin(30 * x)
    fit = gf.glm(x, sampled(rng, family, eta), family, basis=gf.Smooth())
    assert np.std(fit.linear_predictor(x) - eta) < 0.2
    assert fit.anova()[fit.terms[0].name].pvalue < 1e-20


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("case", ["plain", "gaps", "lasso", "levels", "sorted", "sparse", "wide"])
def test_many_rows_give_the_reference_whatever_the_threads(rng, family, case):
    n, m = (45_000, 104) if case == "wide" else (40_000, 9)
    X, g, offset = rng.normal(size=(n, m)), rng.integers(7, size=n), rng.normal(0, 0.3, n)
    if case == "sparse":
        X *= rng.random((n, m)) < 0.1
    if case == "sorted":
        X, g = np.sort(X, axis=0) + rng.normal(0, 0.1, (n, m)), np.sort(g)
    Phi, given, options, kept = X, X, {}, np.ones(n, bool)
    y = sampled(rng, family, X @ rng.normal(0, 0.5 / m**0.5, m) + g / 7 + offset)
    if case in ("levels", "sorted"):
        Phi, given = (
            np.hstack([X, reference.categorical(g, drop_first=True)]),
            np.column_stack([X, g]),
        )
        options["basis"] = gf.Linear().on(range(m)) + gf.Categorical(drop_first=True).on(m)
    elif case == "gaps":
        kept = rng.random(n) > 0.01
        given, options = np.where(kept[:, None], X, np.nan), {"missing": "drop"}
    elif case == "sparse":
        given = sparse.csr_array(X)
    penalty = {"lam": 300.0, "l1_ratio": 0.9} if case == "lasso" else {}
    options |= penalty | {"offset": offset, "errors": "classical", "standardize": False}
    fit, alone = (gf.glm(given, y, family, threads=t, **options) for t in (2, 1))
    expected = reference.glm(Phi[kept], y[kept], family, offset=offset[kept], **penalty)
    assert_array_equal(fit.coef, alone.coef)
    assert_allclose(fit.coef, expected.coef, rtol=0, atol=1e-10)
    assert fit.deviance == pytest.approx(expected.deviance, rel=1e-10)
    if case == "lasso":
        assert_array_equal(fit.coef == 0, expected.coef == 0)
    else:
        assert_allclose(fit.stderr, expected.stderr, rtol=1e-8)
    assert case != "plain" or fit.n_iterations <= 3


def test_more_features_than_rows_and_sparse_rows_too_wide_to_factor(rng):
    X, y = rng.normal(size=(40, 200)), np.arange(40) % 2
    fit, expected = gf.glm(X, y, "binomial", lam=2.0), reference.glm(X, y, "binomial", lam=2.0)
    assert_allclose([*fit.coef, fit.edf], [*expected.coef, expected.edf], rtol=1e-8)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-8)
    words = sparse.random_array((6000, 20_000), density=0.001, rng=rng, format="csr")
    y = rng.integers(2, size=6000)
    fit = gf.glm(words, y, "binomial", lam=0.5)
    assert_allclose(words.T @ fit.residuals(words, y), 0.5 * fit.coef, atol=1e-10)


def test_the_lasso_does_not_depend_on_the_units(rng):
    X, w = rng.normal(size=(200, 4)), rng.uniform(0.5, 2, 200)
    y, units = sampled(rng, "poisson", X[:, 0] / 2), np.array([1e-3, 1, 50, 1e6])
    deviations = np.sqrt(np.average((X - np.average(X, 0, w)) ** 2, 0, w))
    expected = reference.glm(X / deviations, y, "poisson", lam=15.0, l1_ratio=1.0, weights=w).coef
    fit = gf.glm(X * units, y, "poisson", lam=15.0, l1_ratio=1.0, weights=w)
    assert_allclose(fit.coef * units * deviations, expected, rtol=1e-9)
    assert fit.edf == 1 + np.count_nonzero(expected) < 5
    with pytest.raises(ValueError, match="no standard errors"):
        _ = fit.stderr


def test_rare_events_and_a_row_that_is_far_off(rng):
    x = rng.normal(size=100_000)
    y = np.isin(np.arange(100_000), [5, 70, 9000])
    assert_allclose(gf.glm(x, y, "binomial").coef, reference.glm(x, y, "binomial").coef, rtol=1e-9)
    x, y = x[:3000], sampled(rng, "binomial", 3 * x[:3000])
    x[:2], y[:2] = (1e9, -25), 1  # The first is fitted with odds of exp(1e9).
    expected = reference.glm(x[1:], y[1:], "binomial")
    assert_allclose(gf.glm(x, y, "binomial").coef, expected.coef, rtol=1e-9)


def test_a_huge_offset_goes_to_the_intercept_or_to_the_feature_that_explains_it(rng):
    x = rng.normal(size=500)
    y = sampled(rng, "poisson", x / 2)
    plain = reference.glm(x, y, "poisson")
    fit = gf.glm(x, y, "poisson", offset=2.0**40)
    assert_allclose([*fit.coef, fit.intercept], [*plain.coef, plain.intercept - 2**40], rtol=1e-9)
    assert_allclose(gf.glm(x, y, "poisson", offset=512 * x).coef + 512, plain.coef, rtol=1e-9)


def test_a_fit_that_has_not_converged_says_so(rng):
    x = rng.normal(size=300)
    X = np.column_stack([x, x + 1e-7 * rng.normal(size=300)])
    with pytest.warns(gf.AccuracyWarning, match="not converged"):
        fit = gf.glm(X, sampled(rng, "poisson", x), "poisson", precision="double")
    assert not fit.converged
    assert "NOT CONVERGED" in fit.summary()


YES = np.array([0, 1, 0, 0, 1, 1, 0, 1])
WORDS = np.where(YES, "yes", "no")


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (2 * YES - 1, (-1, 1)),
        (YES == 1, (False, True)),
        (YES / 2 + 0.25, (0.25, 0.75)),
        (WORDS, ("no", "yes")),
        (WORDS.tolist(), ("no", "yes")),
        (pd.Series(WORDS, dtype=pd.CategoricalDtype(["yes", "maybe", "no"])), ("no", "yes")),
        (
            pd.Series(np.where(YES, "hi", "lo"), dtype=pd.CategoricalDtype(["lo", "hi"], True)),
            ("lo", "hi"),
        ),
        (pl.Series(WORDS), ("no", "yes")),
        (pa.array(WORDS), ("no", "yes")),
    ],
)
def test_the_greater_of_any_two_values_is_the_success(y, classes):
    x, expected = np.arange(8.0), reference.glm(np.arange(8), YES, "binomial")
    table = {"x": x, "y": y}
    for fit, X in (
        (gf.glm(x, y, "binomial"), x),
        (gf.fit("y ~ x", table, family="binomial"), table),
    ):
        assert fit.classes == classes
        assert_allclose(fit.predict(X), expected.predict(x), rtol=1e-10)
        assert_allclose(fit.residuals(X, y), YES - expected.predict(x), rtol=1e-10)
        assert fit.score(X, y) == pytest.approx(1 - expected.deviance / (16 * np.log(2)))


def test_shares_with_their_trials_equal_the_rows_that_they_count():
    x, trials, hits = np.array([0.0, 1, 2]), np.array([4, 100, 6]), np.array([0, 50, 3])
    fit = gf.glm(x, hits / trials, "binomial", weights=trials)
    each = np.concatenate([np.arange(n) < k for n, k in zip(trials, hits, strict=True)])
    expected = reference.glm(np.repeat(x, trials), each, "binomial")
    assert_allclose([*fit.coef, *fit.stderr], [*expected.coef, *expected.stderr], rtol=1e-9)
    assert fit.log_likelihood == pytest.approx(
        stats.binom.logpmf(hits, trials, fit.predict(x)).sum()
    )


def test_the_likelihood_of_large_counts_keeps_its_digits(rng):
    y = rng.poisson(1e9, 50)
    fit = gf.glm(np.arange(50), y, "poisson")
    means = fit.predict(np.arange(50))
    # Beside the first of these terms, the next is 1e-9 of it.
    relative = (y - means) / means
    assert fit.deviance == pytest.approx(means @ (relative**2 - relative**3 / 3), rel=1e-8)
    assert fit.log_likelihood == pytest.approx(
        -(fit.deviance + np.log(2 * np.pi * y).sum()) / 2, 1e-10
    )


def test_an_offset_is_needed_again_and_found_by_its_name(rng):
    frame = pd.DataFrame({"x": rng.normal(size=60), "years": rng.uniform(1, 9, 60)})
    frame["y"], logs = rng.poisson(frame.years), np.log(frame.years)
    expected = reference.glm(frame.x, frame.y, "poisson", offset=logs)
    named = gf.glm(frame.assign(years=logs), "y", "poisson", offset="years")
    by_formula = gf.fit("y ~ x + offset(log(years))", frame, family="poisson")
    given = gf.glm(frame[["x"]], frame.y, "poisson", offset=logs)
    means = expected.predict(frame.x, logs.to_numpy())
    assert_allclose(named.predict(frame.assign(years=logs)), means)
    assert_allclose(by_formula.predict(frame), means)
    assert_allclose(by_formula.predict(frame.iloc[0].to_dict()), means[:1])
    assert_allclose(given.residuals(frame, frame.y, offset=logs), frame.y - means)
    assert by_formula.score(frame) == pytest.approx(1 - given.deviance / given.null_deviance)
    for fit in (named, by_formula, given):
        assert_allclose(fit.predict(frame[["x"]], offset=0), expected.predict(frame.x))
        for method in (fit.predict, fit.linear_predictor, fit.mean_interval):
            with pytest.raises(ValueError, match="offset"):
                method(frame[["x"]])


def test_poissons_errors_are_robust_by_default_and_the_bands_follow_them(rng):
    x = rng.normal(size=200)
    y = rng.negative_binomial(1, 1 / (1 + np.exp(1 + x / 2)))
    fit, plain = gf.glm(x, y, "poisson"), reference.glm(x, y, "poisson")
    Z, means = np.column_stack([x, np.ones(200)]), plain.predict(x)
    influence = (Z * (y - means)[:, None]) @ np.linalg.inv(reference.gram(Z, weights=means))
    deviation = np.linalg.norm(influence @ Z.T, axis=0) * np.sqrt(200 / 198)
    assert_allclose(fit.linear_predictor_std(x), deviation, rtol=1e-8)
    assert_allclose(fit.mean_interval(x, 0.9)[1], means * np.exp(stats.norm.ppf(0.95) * deviation))
    assert fit.test("x0").pvalue == pytest.approx(fit.pvalues[0]) == fit.anova()["x0"].pvalue
    assert list(fit.to_frame()) == ["coef", "stderr", "z", "pvalue", "lower", "upper"]
    assert "standard errors: HC1" in fit.summary()


def test_a_gap_in_the_offset_or_the_classes_drops_its_row(rng):
    frame = pd.DataFrame({"x": rng.normal(size=50), "o": rng.normal(size=50)})
    frame["y"] = rng.choice(["a", "b"], 50)
    holed = frame.assign(o=frame.o.mask(frame.index == 3), y=frame.y.mask(frame.index == 9))
    fit = gf.glm(holed, "y", "binomial", offset="o", missing="drop")
    assert fit.n_dropped == 2
    assert_allclose(fit.coef, gf.glm(frame.drop([3, 9]), "y", "binomial", offset="o").coef)
    assert np.flatnonzero(np.isnan(fit.residuals(holed))).tolist() == [3, 9]
    assert fit.score(holed) == pytest.approx(1 - fit.deviance / fit.null_deviance)


@pytest.mark.parametrize(
    ("y", "family", "options", "message"),
    [
        ([1, 2, -3, 4], "poisson", {}, "y has -3 at row 2; a poisson target must not be negative"),
        ([1, 0, 3, 4], "gamma", {}, "y has 0 at row 1; a gamma target is positive"),
        ([0, 1, 2, 1], "binomial", {}, "y has 2 at row 2; a binomial target has two values"),
        (list("abca"), "binomial", {}, "y has 3 classes"),
        (list("aaaa"), "binomial", {}, "needs both classes"),
        ([1, 1, 1, 1], "binomial", {}, "y is 1 in every row"),
        ([0, 0, 0, 0], "poisson", {}, "y is 0 in every row"),
        ([0, 0, 1, 1], "binomial", {}, "every row is separated.*lam > 0"),
        ([0, 1, np.nan, 1], "binomial", {}, "y has a NaN at row 2"),
        (np.ones((4, 2)), "poisson", {}, "y has 2 columns"),
        ([1, 2, 3, 4], "normal", {}, "family is 'normal'"),
        ([1, 2, 3, 4], "poisson", {"offset": [0, np.inf, 0, 0]}, "offset has an infinity at row 1"),
        ([1, 2, 3, 4], "poisson", {"offset": [0, 0]}, r"offset has shape \(2, 1\)"),
        ([1, 2, 3, 4], "poisson", {"weights": [1, -1, 1, 1]}, "weights has -1 at row 1"),
        ([1, 2, 3, 4], "poisson", {"weights": np.zeros(4)}, "weights are all zero"),
        ([1, 2, 3, 4], "poisson", {"lam": -1}, "lam is -1"),
        ([1, 2, 3, 4], "poisson", {"lam": 1, "l1_ratio": 2}, "l1_ratio is 2"),
        ([1, 2, 3, 4], "poisson", {"lams": [1]}, "no term has a penalty of its own"),
    ],
)
def test_bad_input_is_named(y, family, options, message):
    with pytest.raises(ValueError, match=message):
        gf.glm([1.0, 2, 3, 4], y, family, **options)


def test_a_bad_value_among_many_rows_is_named_by_its_first_row(rng):
    X = rng.normal(size=(50_000, 8))
    X[[20_001, 40_000], 3] = np.nan
    with pytest.raises(ValueError, match="X has a NaN at row 20001"):
        gf.glm(X, np.arange(50_000) % 2, "binomial")


def test_the_threads_of_a_custom_basis_and_a_pickle(rng):
    x = rng.normal(size=40_000)
    y = sampled(rng, "poisson", np.tanh(x))
    fit = gf.glm(x, y, "poisson", basis=gf.Custom(np.tanh, "tanh"))
    assert_allclose(fit.coef, reference.glm(np.tanh(x), y, "poisson").coef, rtol=1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(x), fit.predict(x))


def test_python_copies_no_column(rng):
    X, y = rng.normal(size=(200_000, 3)), rng.integers(2, size=200_000)
    tracemalloc.start()
    with warnings.catch_warnings(action="error"):
        gf.glm(X, y, "binomial", offset=X[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


def test_a_table_for_a_paper_has_the_coefficients(rng):
    maketables = pytest.importorskip("maketables")
    frame = pd.DataFrame({"x": rng.normal(size=90), "g": rng.integers(3, size=90)})
    frame["y"] = rng.poisson(np.exp(frame.x / 2))
    fits = [gf.fit(text, frame, family="poisson") for text in ("y ~ x", "y ~ x | g")]
    expected = reference.glm(frame.x, frame.y, "poisson").coef[0]
    assert f"{expected:.3f}" in maketables.ETable(fits).df.to_string()


def test_the_jackknife_refits_without_each_cluster(rng):
    x, g = rng.normal(size=120), np.arange(120) % 8
    y = sampled(rng, "poisson", x / 2)
    whole = reference.glm(x, y, "poisson").coef[0]
    each = np.array([reference.glm(x[g != j], y[g != j], "poisson").coef[0] for j in range(8)])
    fit = gf.glm(x, y, "poisson", errors=gf.Clustered(g, jackknife=True))
    assert fit.stderr[0] == pytest.approx(np.sqrt(np.sum((each - whole) ** 2) * 7 / 8), rel=1e-7)
