"""Additive models against the dense reference, R's answers and exact arithmetic."""

import json
import pickle

import exact
import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from gramfit import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag


def table(seed=0, rows=240, levels=7):
    rng = np.random.default_rng(seed)
    x, z, g = rng.uniform(0, 1, rows), rng.uniform(-3, 5, rows), np.arange(rows) % levels
    rng.shuffle(g)
    signal = np.sin(6 * x) + 0.1 * z**2 * x + rng.normal(size=levels)[g] * (1 + 0.2 * z)
    return np.column_stack([x, z, g]), signal + rng.normal(0, 0.3, rows)


def side_by_side(*terms):
    """Each term is its features and its penalties."""
    blank = [np.zeros((Phi.shape[1],) * 2) for Phi, _ in terms]
    penalties = [
        block_diag(*blank[:t], P, *blank[t + 1 :]) for t, (_, own) in enumerate(terms) for P in own
    ]
    return np.hstack([Phi for Phi, _ in terms]), penalties


def smooth(x, *arguments, **keywords):
    Phi, P = reference.smooth(x, *arguments, **keywords)
    return Phi, [P]


def shrunk(Phi, own=()):
    return Phi, [*own, np.eye(Phi.shape[1])]


def times(a, b):
    left, right = (np.eye(Phi.shape[1]) for Phi, _ in (a, b))
    penalties = [np.kron(P, right) for P in a[1]] + [np.kron(left, P) for P in b[1]]
    return reference.product(a[0], b[0]), penalties


S, L, C = gf.Smooth, gf.Linear(), gf.Categorical()
dummies = reference.categorical
# Each model's basis, and its terms from the columns x, z and g.
MODELS = {
    "smooths": (S(8).on([0, 1]), lambda x, z, g: [smooth(x, 8), smooth(z, 8)]),
    "orders": (
        S(9, degree=2, order=1).on(0) + S(7, order=3).on(1) + C.on(2),
        lambda x, z, g: [smooth(x, 9, degree=2, order=1), smooth(z, 7, order=3), (dummies(g), [])],
    ),
    "periodic": (
        S(8, period=1.0).on(0) + gf.Polynomial(2).on(1),
        lambda x, z, g: [smooth(x, 8, period=1.0), (reference.polynomial(z, 2), [])],
    ),
    "tensor": (
        S(5).on(0) * S(6).on(1) + C.on(2).shrunk(),
        lambda x, z, g: [times(smooth(x, 5), smooth(z, 6)), shrunk(dummies(g))],
    ),
    "curves": (
        S(6).on(0) + S(6).on(0) * C.on(2).shrunk(),
        lambda x, z, g: [smooth(x, 6), times(smooth(x, 6), shrunk(dummies(g)))],
    ),
    "curve by level": (
        S(5).on(0) * C.on(2),
        lambda x, z, g: [times(smooth(x, 5), (dummies(g), []))],
    ),
    "slopes": (
        L.on([0, 1]) + C.on(2).shrunk() + (L.on(1) * C.on(2)).shrunk(),
        lambda x, z, g: [
            (np.column_stack([x, z]), []),
            shrunk(dummies(g)),
            shrunk(reference.product(z, dummies(g))),
        ],
    ),
    "bands": (
        (L.on(1) + gf.Fourier(1, 2).on(0)).shrunk() + S(6).on(1).shrunk(),
        lambda x, z, g: [
            shrunk(np.column_stack([z, reference.fourier(x, 1, 2)])),
            shrunk(*smooth(z, 6)),
        ],
    ),
}


def assert_same_fit(fit, expected, X, Phi, rtol=1e-7):
    for name in ("coef", "intercept", "rss", "noise_var", "edf", "cov", "intercept_cov", "stderr"):
        wanted = getattr(expected, name)
        atol = rtol * np.abs(wanted).max()
        assert_allclose(getattr(fit, name), wanted, rtol=0, atol=atol, err_msg=name)
    assert fit.log_evidence == pytest.approx(expected.log_evidence, abs=1e-6)
    assert_allclose(fit.predict(X), expected.predict(Phi), atol=rtol)
    assert_allclose(
        fit.predict_std(X, noise=False), expected.predict_std(Phi, False), rtol=rtol, atol=1e-12
    )


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=4)
@given(seed=st.integers(0, 99), weighted=st.booleans(), intercept=st.booleans())
def test_the_fit_is_the_posterior_at_a_maximum_of_the_evidence(name, seed, weighted, intercept):
    X, y = table(seed)
    basis, terms = MODELS[name]
    Phi, penalties = side_by_side(*terms(*X.T))
    common = {"weights": 0.5 + X[::-1, 0] if weighted else None, "intercept": intercept}
    fit = gf.additive(X, y, basis=basis, **common)
    assert_allclose(fit.basis(X), Phi, atol=1e-13)
    assert_same_fit(fit, reference.additive(Phi, y, penalties, fit.lams, **common), X, Phi)
    assert sum(term.edf for term in fit.terms) + intercept == pytest.approx(fit.edf)
    assert_allclose(fit.baseline + sum(t.effect(X) for t in fit.terms), fit.predict(X), atol=1e-11)

    def evidence(j, factor):
        lams = fit.lams * np.where(np.arange(len(penalties)) == j, factor, 1)
        return reference.additive(Phi, y, penalties, lams, **common).log_evidence

    for j in np.flatnonzero(fit.lams < np.inf):
        below, at, above = (evidence(j, np.exp(step)) for step in (-3e-3, 0, 3e-3))
        # The top of the parabola through the three is the maximum.
        assert abs(3e-3 * (above - below) / 2) <= 1e-5 * (2 * at - above - below) + 1e-12


@pytest.mark.parametrize("name", ["smooths", "slopes", "bands"])
def test_no_search_on_a_grid_finds_more_evidence(name):
    X, y = table(1, rows=60)
    basis, terms = MODELS[name]
    Phi, penalties = side_by_side(*terms(*X.T))
    best = reference.additive(Phi, y, penalties).log_evidence
    assert gf.additive(X, y, basis=basis).log_evidence > best - 1e-6


@pytest.mark.parametrize("amplitude", [0.15, 0.25, 0.35, 0.5])
def test_the_better_of_two_maxima_is_found(amplitude, rng):
    x = np.linspace(0, 1, 150)
    y = np.sin(3 * x) + amplitude * np.sin(70 * x) + rng.normal(0, 0.3, 150)
    Phi, P = reference.smooth(x, 40)
    scan = [reference.additive(Phi, y, [P], [lam]).log_evidence for lam in np.logspace(-4, 7, 45)]
    assert gf.additive(x, y, basis=S(40)).log_evidence > max(scan) - 1e-6


def test_a_line_and_a_variance_of_zero_have_an_infinite_lam():
    x, g = np.repeat(np.arange(20.0), 2), np.arange(40) // 2 % 5
    y = 3 * x + np.tile([1.0, -1.0], 20)
    fit = gf.additive(np.column_stack([x, g]), y, basis=S().on(0) + C.on(1).shrunk())
    assert list(fit.lams) == [np.inf, np.inf]
    assert [term.variances[0] for term in fit.terms] == [0, 0]
    assert_allclose([term.edf for term in fit.terms], [1, 0], atol=1e-12)
    assert_allclose(fit.predict([[-50, 0], [100, 1]]), [-150, 300])
    assert fit.noise_var == pytest.approx(40 / 38)


def test_a_given_lam_is_kept_and_the_others_are_chosen():
    X, y = table()
    basis, terms = MODELS["smooths"]
    Phi, penalties = side_by_side(*terms(*X.T))
    for lam in (0.3, 1e9, np.inf):
        fit = gf.additive(X, y, basis=basis, lams=[lam, None])
        expected = reference.additive(Phi, y, penalties, [min(lam, 1e9), None])
        assert fit.lams[0] == lam
        assert fit.lams[1] == pytest.approx(expected.lams[1], rel=1e-2)
    free = gf.additive(X, y, basis=basis, lams=[0, 0])
    assert_allclose(free.coef, reference.ridge(Phi, y, 0).coef, atol=1e-9)
    huge, endless = (gf.additive(X, y, basis=basis, lams=[lam, 1]) for lam in (1e200, np.inf))
    assert_allclose(huge.coef, endless.coef, atol=1e-13)
    assert huge.log_evidence == pytest.approx(endless.log_evidence, rel=1e-13)


@pytest.mark.parametrize("lam", [2.0**-30, 2.0**-10, 2.0**20, 2.0**47])
@pytest.mark.parametrize("rows", [90, 4000])
def test_the_coefficients_keep_eleven_digits_at_any_lam(lam, rows):
    X, y = table(rows=rows)
    X[:, 1] += 1e6
    basis = S(12).on(0) + L.on(1) + C.on(2).shrunk()
    fit = gf.additive(X, y + 1e5, basis=basis, lams=[lam, 0.25], intercept=False)
    penalty = block_diag(lam * gf.difference_penalty(12), 0, np.eye(7) / 4)
    expected = exact.solve(fit.basis(X), y + 1e5, 1.0, penalty=penalty, intercept=False)
    assert exact.error(fit.coef, expected) <= 1e-11


def test_with_one_identity_penalty_it_is_bayes(rng):
    X = rng.normal(size=(50, 4)) * [1e-3, 1, 10, 1e3] + 7
    y = X @ [1, 1, 0.5, 0] + rng.normal(size=50)
    fit, posterior = gf.additive(X, y, basis=L.shrunk()), gf.bayes(X, y)
    assert fit.terms[0].name == "x0 + x1 + x2 + x3"
    assert fit.lams[0] == pytest.approx(posterior.lam, rel=1e-7)
    expected = reference.bayes(X, y, noise_var=fit.noise_var, prior_var=fit.terms[0].variances[0])
    assert fit.log_evidence == pytest.approx(expected.log_evidence, abs=1e-6)


def test_each_target_has_its_own_lams():
    X, y = table()
    Y = np.column_stack([y, X[:, 1] + np.cos(np.arange(len(y))), 1e-30 * y**2])
    basis = MODELS["tensor"][0]
    fit = gf.additive(X, Y, basis=basis)
    assert (fit.lams.shape, fit.terms[0].lams.shape, fit.terms[0].edf.shape) == (
        (3, 3),
        (2, 3),
        (3,),
    )
    for k in range(3):
        alone = gf.additive(X, Y[:, k], basis=basis)
        for name in ("lams", "coef", "stderr", "cov", "intercept_stderr", "baseline", "edf"):
            assert_allclose(np.asarray(getattr(fit, name))[..., k], getattr(alone, name), rtol=1e-6)
        assert_allclose(fit.predict_std(X)[:, k], alone.predict_std(X), rtol=1e-7)
        assert_allclose(fit.terms[0].effect_std(X)[:, k], alone.terms[0].effect_std(X), rtol=1e-7)
    assert_allclose(gf.additive(X, Y, basis=basis, lams=fit.lams).coef, fit.coef, rtol=1e-9)


@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_an_eliminated_term_gives_the_dense_answer(slope, intercept):
    X, y = table(2, rows=400, levels=90)
    x, z, g = X.T
    weights = 0.5 + x[::-1]
    open_ended = gf.Categorical(unseen="zero").on(2)
    basis = S(7).on(0) + (L.on(1) * open_ended if slope else open_ended).shrunk() + L.on(1).shrunk()
    large = reference.product(z, dummies(g)) if slope else dummies(g)
    Phi, penalties = side_by_side(smooth(x, 7), shrunk(large), shrunk(z[:, None]))
    common = {"weights": weights, "intercept": intercept}
    fit = gf.additive(X, y, basis=basis, **common)
    expected = reference.additive(Phi, y, penalties, fit.lams, **common)
    assert_same_fit(fit, expected, X, Phi)
    assert fit.intercept_stderr == pytest.approx(expected.intercept_stderr)
    term = fit.terms[1]
    own = expected.cov[term.columns, term.columns]
    assert_allclose(term.effect_std(X) ** 2, (large @ own * large).sum(axis=1), rtol=1e-7)
    assert term.effect_std([[0.5, 1, -1]]) ** 2 == pytest.approx(term.variances)

    moments = gf.Moments(fit.basis, "extended")
    moments.update(X, y, weights)
    dense = moments.additive(intercept=intercept)
    assert_allclose(fit.lams, dense.lams, rtol=1e-7)
    assert_allclose([t.edf for t in fit.terms], [t.edf for t in dense.terms], rtol=1e-7)
    draws = fit.sample(4000, seed=0)[0]
    assert_allclose(draws.std(axis=0), expected.stderr, rtol=0.06)


def test_many_levels_match_the_formulas_of_a_balanced_design(rng):
    levels, size = 100_000, 3
    y = 1e6 + rng.normal(0, 2, (levels, 1)) + rng.normal(size=(levels, size))
    fit = gf.additive(np.repeat(np.arange(levels), size), y.ravel(), basis=C.shrunk())
    within, between = y.var(axis=1, ddof=1).mean(), y.mean(axis=1).var(ddof=1)
    assert fit.noise_var == pytest.approx(within, rel=1e-8)
    assert fit.terms[0].variances[0] == pytest.approx(between - within / size, rel=1e-8)
    assert fit.intercept_stderr == pytest.approx(np.sqrt(between / levels), rel=1e-8)
    assert_allclose(
        fit.coef, (1 - within / size / between) * (y - y.mean()).mean(axis=1), atol=1e-7
    )
    assert np.isfinite(
        fit.predict_std([0, 5]) + fit.stderr[:2] + fit.terms[0].effect_std([0, 5])
    ).all()


@pytest.mark.parametrize("name", MODELS)
def test_moments_in_chunks_give_the_same_fit(name, tmp_path):
    X, y = table()
    whole = gf.additive(X, y, basis=MODELS[name][0])
    parts = [gf.Moments(whole.basis, "extended") for _ in range(3)]
    for part, rows in zip(parts, np.array_split(np.argsort(X[:, 1]), 3), strict=True):
        part.update(X[rows], y[rows])
    sum(parts).save(tmp_path / "sums")
    fit = gf.Moments.load(tmp_path / "sums").additive()
    assert_allclose(fit.lams, whole.lams, rtol=1e-6)
    assert_allclose(fit.predict(X), whole.predict(X), atol=1e-7)
    assert (fit.log_evidence, fit.baseline) == pytest.approx((whole.log_evidence, whole.baseline))


def test_decay_alone_changes_only_the_scale_of_lam():
    X, y = table()
    moments = gf.Moments(gf.additive(X, y, basis=MODELS["tensor"][0]).basis)
    moments.update(X, y)
    before = moments.additive()
    moments.decay(0.01)
    after = moments.additive()
    assert_allclose(after.lams, before.lams * 0.01, rtol=1e-6)
    assert_allclose(after.predict_std(X), before.predict_std(X), rtol=1e-6)
    assert after.log_evidence == pytest.approx(before.log_evidence)


def test_a_frame_with_gaps_is_the_fit_of_its_whole_rows_and_pickles():
    X, y = table()
    frame = pd.DataFrame({"x": X[:, 0], "y": y, "z": X[:, 1], "shop": X[:, 2].astype(str)})
    frame.loc[3, ["x", "z"]] = np.nan, 99
    basis = S(8).on(["x", "z"]) + C.on("shop").shrunk()
    fit = gf.additive(frame, "y", basis=basis, missing="drop")
    assert_allclose(fit.coef, gf.additive(frame.dropna(), "y", basis=basis).coef, atol=1e-9)
    assert [term.name for term in fit.terms] == ["smooth(x)", "smooth(z)", "shop"]
    twin = pickle.loads(pickle.dumps(fit))
    assert (twin.basis, twin.summary(), twin.n_dropped) == (fit.basis, fit.summary(), 1)
    assert_array_equal(twin.terms[0].effect_std(frame), fit.terms[0].effect_std(frame))
    assert_array_equal(twin.predict_interval(frame), fit.predict_interval(frame))


def test_integer_stamps_are_exact_in_a_smooth_and_beside_one(rng):
    steps = rng.integers(0, 2000, (300, 2))
    y = np.sin(steps[:, 0] / 300) + (steps[:, 1] / 1000) ** 2 + rng.normal(0, 0.1, 300)
    basis = S(9).on(0) + gf.Polynomial(2).on(1) + S(6, period=500).on(0)
    late = steps + 1_700_000_000_000_000_000
    near, far = gf.additive(steps, y, basis=basis), gf.additive(late, y, basis=basis)
    assert_allclose(far.predict(late), near.predict(steps), atol=1e-8)
    assert_allclose(far.predict_std(late), near.predict_std(steps), rtol=1e-7)


HARD_COLUMNS = {
    "three values": np.arange(60.0) % 3,
    "a long gap": np.append(np.linspace(0, 1, 30), np.linspace(50, 51, 30)),
    "fewer rows than columns": np.linspace(0, 1, 9),
}


@pytest.mark.parametrize("x", HARD_COLUMNS.values(), ids=HARD_COLUMNS)
def test_the_penalty_decides_what_the_data_leave_open(x, rng):
    y = np.cos(3 * x) + rng.normal(0, 0.3, len(x))
    Phi, P = reference.smooth(x, 20)
    fit = gf.additive(x, y, basis=S(20))
    assert fit.log_evidence > reference.additive(Phi, y, [P]).log_evidence - 1e-3
    assert_allclose(
        fit.predict(x), reference.additive(Phi, y, [P], fit.lams).predict(Phi), atol=1e-6
    )


def test_a_target_without_noise_is_fitted_exactly():
    x = np.linspace(-1, 2, 80)
    for y in (0 * x + 4, 2 * x - 1):
        fit = gf.additive(x, y, basis=S())
        assert (fit.lams[0], fit.noise_var, fit.log_evidence) == (np.inf, 0, np.inf)
    assert_allclose(gf.additive(x, x**3, basis=S()).predict(x), x**3, atol=1e-12)


def test_outside_its_range_a_smooth_is_a_line_whose_band_widens():
    X, y = table()
    fit = gf.additive(X[:, 0], y, basis=S())
    far = np.arange(1.0, 6.0)
    assert_allclose(np.diff(fit.predict(far), 2), 0, atol=1e-11)
    assert (np.diff(fit.predict_std(far, noise=False)) > 0.1).all()


def test_the_bands_cover_the_true_curve(rng):
    x = np.linspace(0, 1, 200)
    truth = 2 * np.sin(np.pi * x) + np.exp(-80 * (x - 0.6) ** 2)
    fit = gf.additive(x, truth[:, None] + rng.normal(0, 0.5, (200, 200)), basis=S())
    lower, upper = fit.predict_interval(x, noise=False)
    assert 0.92 < ((lower < truth[:, None]) & (truth[:, None] < upper)).mean() < 0.98


@pytest.mark.parametrize(
    ("basis", "names"),
    [
        (S().on("x") + S().on("twice"), r"'smooth\(x\)', 'smooth\(twice\)'"),
        (S().on("x") + L.on(["z", "x"]), r"'smooth\(x\)', 'x'"),
        (C.on("g").shrunk() + S().on("x") + C.on("h").shrunk(), "'g', 'h'"),
        (C.on("g") + C.on("h").shrunk(), "'g', 'h'"),
    ],
)
@pytest.mark.parametrize("levels", [7, 70])
def test_terms_that_cannot_be_told_apart_are_named(basis, names, levels):
    X, y = table(levels=levels)
    frame = pd.DataFrame(X, columns=["x", "z", "g"]).assign(twice=2 * X[:, 0] + 1, h=-X[:, 2])
    with pytest.warns(gf.RankWarning, match=f"the terms {names} cannot be told apart"):
        fit = gf.additive(frame, y, basis=basis)
    assert np.isfinite(fit.predict_std(frame)).all()


def test_the_summary_lists_the_terms_and_says_when_k_is_too_small(rng):
    frame = pd.DataFrame(rng.uniform(size=(500, 3)), columns=["<a>", "b", "c"])
    y = np.sin(11 * frame["<a>"]) + frame.b + rng.normal(0, 0.2, 500)
    summary = gf.additive(frame, y, basis=S(7).on(["<a>", "b"]) + L.on("c")).summary()
    assert "smooth(<a>) uses nearly all of its 7 columns" in summary
    assert "smooth(b) uses" not in summary
    assert "smooth(&lt;a&gt;)" in summary._repr_html_()
    assert [line.split()[:3] for line in summary.splitlines()].count(["c", "1", "1.00"]) == 1


FRAME = pd.DataFrame({"x": [1.0, 2, 4, 8], "flat": 3.0, "word": list("abab"), "y": [1.0, 3, 2, 5]})


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("column 'flat' is 3 in every row", lambda: gf.additive(FRAME, "y", basis=S().on("flat"))),
        ("'word'", lambda: gf.additive(FRAME, "y", basis=S().on("word"))),
        ("NaN at row 1", lambda: gf.additive([1, np.nan, 3], [1, 2, 3], basis=S())),
        (r"here smooth\(x\), cannot go", lambda: gf.ridge(FRAME, "y", basis=S().on("x"))),
        ("here word, cannot go", lambda: gf.least_squares(FRAME, "y", basis=C.on("word").shrunk())),
        ("fit.basis", lambda: gf.Moments(S())),
        ("lams has 2 values", lambda: gf.additive(FRAME.x, FRAME.y, basis=S(), lams=[1, 2])),
        ("lams has -1", lambda: gf.additive(FRAME.x, FRAME.y, basis=S(), lams=[-1])),
        ("lams has NaN", lambda: gf.additive(FRAME.x, FRAME.y, basis=S(), lams=[np.nan])),
        ("k is 3", lambda: S(3)),
        ("order is 5", lambda: S(5, order=5)),
        ("period is 0", lambda: S(period=0)),
    ],
)
def test_bad_input_is_named(message, call):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_moments_refuse_a_terms_own_penalty_in_the_other_estimators():
    moments = gf.Moments(C.on("word").shrunk())
    moments.update(FRAME, "y")
    with pytest.raises(ValueError, match="here word, cannot go"):
        moments.bayes()


def published(data, name):
    return pd.read_csv(data / f"r/{name}.csv"), json.loads((data / f"r/{name}.json").read_text())


def assert_matches_mgcv(fit, frame, expected):
    close = {"rtol": 1e-4, "atol": 1e-4 * np.std(expected["fitted"])}
    assert_allclose(fit.predict(frame), expected["fitted"], **close)
    assert_allclose(fit.predict_std(frame, noise=False), expected["fitted_se"], rtol=1e-4)
    assert (fit.edf, fit.noise_var, fit.baseline) == pytest.approx(
        (expected["edf_total"], expected["noise_variance"], expected["coef"][0]), rel=1e-4
    )
    for term, wanted in zip(fit.terms, expected["smooths"].values(), strict=True):
        assert (term.edf, term.lams[0]) == pytest.approx(
            (wanted["edf"], wanted["lambda"]), rel=1e-3
        )
        assert_allclose(term.effect(frame), wanted["effect"], **close)
        assert_allclose(term.effect_std(frame), wanted["effect_se"], rtol=1e-3)


def test_mgcvs_curve_of_a_motorcycle_crash(data):
    frame, answers = published(data, "mcycle")
    assert_matches_mgcv(
        gf.additive(frame, "accel", basis=S(20).on("times")), frame, answers["pspline"]
    )


def test_mgcvs_three_smooths_of_air_quality(data):
    frame, answers = published(data, "airquality")
    basis = S(10).on(["Solar.R", "Wind", "Temp"])
    fit = gf.additive(frame, np.log(frame.Ozone), basis=basis, missing="drop")
    assert_matches_mgcv(fit, frame.iloc[answers["gam"]["rows_used"]], answers["gam"])


SUBJECT = L.on("Days") + C.on("Subject").shrunk()


@pytest.mark.parametrize(
    ("name", "model", "target", "basis"),
    [
        ("dyestuff", "random_intercept", "Yield", C.on("Batch").shrunk()),
        ("dyestuff2", "random_intercept", "Yield", C.on("Batch").shrunk()),
        ("sleepstudy", "random_intercept", "Reaction", SUBJECT),
        (
            "sleepstudy",
            "random_intercept_and_slope",
            "Reaction",
            SUBJECT + (L.on("Days") * C.on("Subject")).shrunk(),
        ),
    ],
)
def test_lme4s_random_effects(data, name, model, target, basis):
    frame, answers = published(data, name)
    expected, fit = answers[model], gf.additive(frame, target, basis=basis)
    slopes = len(expected["coef"]) - 1
    assert_allclose([fit.intercept, *fit.coef[:slopes]], expected["coef"], rtol=1e-9)
    assert_allclose([fit.intercept_stderr, *fit.stderr[:slopes]], expected["stderr"], rtol=1e-5)
    assert_allclose(fit.predict(frame), expected["fitted"], rtol=1e-5)
    assert fit.noise_var == pytest.approx(expected["noise_variance"], rel=1e-5)
    assert -2 * fit.log_evidence == pytest.approx(expected["reml_criterion"], abs=1e-7)
    for term, wanted in zip(fit.terms[slopes:], expected["random"].values(), strict=True):
        assert term.variances[0] == pytest.approx(wanted["variance"], rel=1e-5)
        assert_allclose(fit.coef[term.columns], wanted["effects"], rtol=1e-3)
