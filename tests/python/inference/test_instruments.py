"""Two-stage least squares against the reference, exact arithmetic and its own definitions."""

import itertools
import pickle

import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

pytestmark = pytest.mark.filterwarnings("ignore::gramfit.WeakInstrumentWarning")

N = 240
ERRORS = {
    "classical": "classical",
    "HC0": "HC0",
    "HC1": "HC1",
    "clustered": gf.Clustered("a"),
    "jackknife": gf.Clustered("a", jackknife=True),
    "Newey-West": gf.NeweyWest(2, time="row"),
    "Driscoll-Kraay": gf.DriscollKraay(2, time="a"),
}
X, E = gf.Linear().on("x"), gf.Linear().on("e")
Z = gf.Linear().on(["z", "v"])


def market(seed=0, strength=1.0, n=N):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "v"])
    for name, levels in {"f": 7, "g": 5, "a": 20, "judge": 4}.items():
        frame[name] = rng.permutation(n) % levels
    shock = rng.normal(size=n)
    frame["e"] = strength * (frame.z + frame.v**2 + frame.v + frame.judge) + frame.x + shock
    frame["y"] = 2 * frame.e - frame.x + frame.f / 3 + shock + rng.normal(size=n) / 2
    return frame.assign(w=rng.uniform(0.3, 3, n), row=np.arange(n))


def expected_cov(kind, Z, t, w, frame, instruments):
    if kind == "classical":
        return reference.iv(Z, t, instruments, weights=w).cov
    known = {"weights": w, "clusters": [frame.a], "lags": 2, "instruments": instruments}
    return reference.sandwich(Z, t, kind, **known)


def wald(kind, H, t, w, frame, count):
    """F of the first columns of H."""
    coef = reference.iv(H, t, H, weights=w).coef[:count]
    cov = expected_cov(kind, H, t, w, frame, H)[:count, :count]
    return coef @ np.linalg.solve(cov, coef) / count


MODELS = {
    "one": ((E, Z), lambda f: (f[["e"]], f[["z", "v"]])),
    "just": ((E, gf.Linear().on("z")), lambda f: (f[["e"]], f[["z"]])),
    "curve": (
        (gf.Polynomial(2).on("e"), gf.Polynomial(2).on(["z", "v"])),
        lambda f: (reference.polynomial(f.e, 2), reference.polynomial(f[["z", "v"]], 2)),
    ),
    "judges": (
        (E, gf.Categorical().on("judge")),
        lambda f: (f[["e"]], reference.categorical(f.judge, drop_first=True)),
    ),
}
TREND = gf.Categorical().on("f") * gf.Linear().on("row")
EFFECTS = {"none": None, "one": "f", "two": ["f", "g"], "slopes": ["f", "g", TREND]}


def dummies_of(frame, effects):
    columns = [np.ones(len(frame))]
    for name in {"none": "", "one": "f"}.get(effects, "fg"):
        columns.append(reference.categorical(frame[name], drop_first=True))
    slopes = [reference.product(frame.row / N, reference.categorical(frame.f))]
    return np.column_stack(columns + slopes * (effects == "slopes"))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kind", ERRORS)
def test_each_combination_equals_the_dense_reference(kind, model):
    roles, columns = MODELS[model]
    for seed, (effects, uneven) in enumerate(itertools.product(EFFECTS, [False, True])):
        given = market(seed)
        if uneven:
            given.loc[5, "w"], given.loc[9, "y"], given.loc[11, "e"] = 0, np.nan, np.nan
        rows = {"weights": "w", "missing": "drop"} if uneven else {}
        options = {"basis": X, "errors": ERRORS[kind], "absorb": EFFECTS[effects]} | rows
        fit = gf.iv(given, "y", *roles, **options)
        frame = given.dropna().query("w > 0")
        w, D = frame.w if uneven else None, dummies_of(frame, effects)
        endogenous, instruments = map(np.asarray, columns(frame))
        Phi = np.column_stack([frame.x, endogenous, D])
        H = np.column_stack([instruments, frame.x, D])
        truth, m = reference.iv(Phi, frame.y, H, weights=w), len(fit.coef)
        assert_allclose(fit.coef, truth.coef[:m], rtol=1e-9)
        assert_allclose(fit.predict(frame), Phi @ truth.coef, atol=1e-8)
        assert_allclose(fit.cov, expected_cov(kind, Phi, frame.y, w, frame, H)[:m, :m], rtol=1e-7)
        q = instruments.shape[1]
        assert fit.sargan.df == q - m + 1
        assert fit.sargan.statistic == pytest.approx(
            truth.sargan if fit.sargan.df else np.nan, nan_ok=True
        )
        assert_allclose(
            fit.first_stage_f, [wald(kind, H, e, w, frame, q) for e in endogenous.T], rtol=1e-7
        )
        for first, e in zip(fit.first_stage.values(), endogenous.T, strict=True):
            fitted = H @ reference.iv(H, e, H, weights=w).coef
            assert_allclose(first.predict(frame), fitted, atol=1e-8)
        df = 19 if kind in ("clustered", "jackknife", "Driscoll-Kraay") else len(H) - H.shape[1]
        for end in np.ravel(fit.anderson_rubin(0.9)) if m == 2 else ():
            found = wald(kind, H, frame.y - end * frame.e, w, frame, q)
            assert found == pytest.approx(stats.f.ppf(0.9, q, df), rel=1e-6)


def test_every_way_to_state_the_roles_gives_one_fit():
    frame = market()[["z", "x", "e", "v", "y"]]
    array = frame.to_numpy()[:, :4]
    expected = gf.iv(frame, "y", E, Z, basis=X)
    assert expected.feature_names == ["x", "e"]
    assert expected.first_stage["e"].feature_names == ["x", "z", "v"]
    for fit in (
        gf.iv(frame, "y", "e", ["z", "v"]),
        gf.iv(frame, "y", 2, [0, 3], basis=gf.Polynomial(1)),
        gf.iv(pl.from_pandas(frame), "y", ["e"], ("z", "v")),
        gf.iv(frame, "y ~ x + [e ~ z + v]"),
        gf.fit("y ~ . + [e ~ z + v]", frame),
        gf.iv(array, frame.y, 2, [0, -1]),
        gf.iv(array.tolist(), frame.y, [2], np.array([0, 3]), basis=gf.Polynomial(1)),
        gf.iv(sparse.csr_array(array), frame.y, 2, [0, 3]),
        pickle.loads(pickle.dumps(expected)),
    ):
        assert type(fit) is gf.IVFit
        assert_allclose([fit.coef, fit.stderr], [expected.coef, expected.stderr], rtol=1e-12)
        assert_allclose(fit.anderson_rubin(), expected.anderson_rubin(), rtol=1e-10)
    assert_array_equal(expected.predict(frame[["e", "x"]]), expected.predict(frame))


def test_categories_serve_in_each_role_and_there_need_be_no_control():
    frame = market().assign(high=lambda f: np.where(f.e > 2, "yes", "no"))
    typed = frame.astype({"judge": "category", "high": "category"})[["y", "high", "judge"]]
    one, judges = np.ones(N), reference.categorical(frame.judge)
    truth = reference.iv(np.column_stack([frame.e > 2, one]), frame.y, judges)
    for fit in (gf.iv(typed, "y", "high", "judge"), gf.fit("y ~ [high ~ C(judge)]", frame)):
        assert list(fit.first_stage) == fit.feature_names == ["high[yes]"]
        assert_allclose([*fit.coef, fit.intercept], truth.coef)


def test_several_targets_equal_one_at_a_time():
    frame = market().assign(other=lambda f: f.y**2 * 1e9)
    both = gf.fit("y + other ~ x + [e ~ z + v] | f", frame, errors="HC1")
    for k, name in enumerate(["y", "other"]):
        one = gf.fit(f"{name} ~ x + [e ~ z + v] | f", frame, errors="HC1")
        assert_allclose([both.coef[:, k], both.stderr[:, k]], [one.coef, one.stderr], rtol=1e-10)
        assert_allclose(both.sargan.pvalue[k], one.sargan.pvalue, rtol=1e-9)
        assert_allclose(both.anderson_rubin(0.999)[k], one.anderson_rubin(0.999), rtol=1e-9)
    assert both.summary().count("first stage of e") == 2


@pytest.mark.parametrize("errors", ["classical", "HC1"])
def test_the_anderson_rubin_set_covers_where_the_interval_does_not(errors):
    rng, draws, covered = np.random.default_rng(1), 1500, np.zeros(2)
    for _ in range(draws):
        z, shock, rest = rng.normal(size=(3, 200))
        e = 0.03 * z + shock
        fit = gf.iv(np.column_stack([e, z]), e + 3 * shock + rest / 3, 0, 1, errors=errors)
        lower, upper = fit.conf_int()
        covered += any(a <= 1 <= b for a, b in fit.anderson_rubin()), lower[0] <= 1 <= upper[0]
    assert stats.binomtest(int(covered[0]), draws, 0.95).pvalue > 0.01
    assert covered[1] / draws < 0.85


def test_a_weak_instrument_warns_and_the_summary_shows_the_set():
    with pytest.warns(gf.WeakInstrumentWarning, match="weak for 'e'.*anderson_rubin"):
        fit = gf.fit("y ~ x + [e ~ z]", market(strength=0.0))
    assert np.isinf(fit.anderson_rubin()).any()
    assert "95% Anderson-Rubin set: [-inf" in fit.summary()
    strong = gf.fit("y ~ x + [e ~ z + v]", market()).summary()
    assert "Sargan chi^2(1)" in strong
    assert "Anderson" not in strong
    assert "likelihood" not in strong


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ [e + x ~ z]", {}, "too few instruments, 'z', for the endogenous features 'e', 'x'"),
        ("y ~ x + [e ~ z + I(2 * x)]", {}, r"instruments 'I\(2 \* x\)' are explained by the con"),
        ("y ~ [e ~ I(f + 1)] | f", {}, "explained by the controls, the absorbed effects"),
        ("y ~ [I(f + 1) ~ z] | f", {}, "do not move the endogenous features"),
        ("y ~ [e ~ e + z]", {}, "'e' is both endogenous and an instrument"),
        ("y ~ e + [e ~ z]", {}, "endogenous feature and an instrument that are no controls"),
        ("y ~ x + [e ~ y]", {}, "'y' on both sides"),
        ("y ~ s(x) + [e ~ z]", {}, "penalty and a lam of its own"),
        ("y ~ [e ~ z]", {"errors": "HC3"}, "leverage"),
        ("y ~ [e ~ z]", {"bounds": (0, 1)}, "bounds"),
        ("y ~ x", {}, "needs an endogenous feature"),
        ("y ~ [e ~ z]", {"instruments": "v"}, "formula gives instruments"),
        ("y", {"endogenous": "e", "instruments": "y"}, "'y', which is the target"),
        ("y", {"endogenous": "e", "instruments": "q"}, "instruments is 'q', which is no column"),
        ("y", {"endogenous": "e", "instruments": "z", "basis": X + E}, "both a control and endog"),
        ("y", {"endogenous": "e"}, "instruments is None; put those columns in X"),
        ("y", {"endogenous": np.ones(N), "instruments": "z"}, "put those columns in X"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(formula, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gf.iv(market(), formula, **options)


def test_what_two_stages_do_not_define_is_refused():
    frame = market()
    with pytest.raises(ValueError, match="has instruments; fit it by"):
        gf.ridge(frame, "y ~ [e ~ z]")
    fit = gf.fit("y ~ [e + x ~ z + v]", frame)
    with pytest.raises(ValueError, match="one endogenous"):
        fit.anderson_rubin()
    with pytest.raises(ValueError, match="no leverage"):
        fit.diagnostics(frame)
