"""Products beside their margins, and their origins."""

import json
import pickle

import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from gramfit import reference
from numpy.testing import assert_allclose
from scipy import linalg

X, G, H = gf.Linear().on("x"), gf.Categorical().on("g"), gf.Categorical().on("h")


@pytest.fixture
def frame(rng):
    made = pd.DataFrame(
        {"x": rng.random(300) ** 2, "z": rng.random(300), "half": np.arange(300) % 2}
    )
    made["g"], made["h"] = rng.choice(3, 300, p=[0.2, 0.3, 0.5]), rng.integers(2, size=300)
    return made.assign(
        y=np.sin(5 * made.x) * (1 + made.g) + made.x * made.z + rng.normal(0, 0.2, 300)
    )


def zero_sum(*normals):
    """A basis of a product's coefficients that are orthogonal to each factor's normal."""
    parts = [linalg.null_space(np.atleast_2d(normal)) for normal in normals]
    return parts[0] if len(parts) == 1 else np.kron(*parts)


def test_rs_interaction_of_birth_weights(data):
    answer = json.loads((data / "r/birthwt.json").read_text())["interaction"]
    weight, race = gf.Linear().on("lwt"), gf.Categorical().on("race")
    fit = gf.least_squares(
        pd.read_csv(data / "r/birthwt.csv"), "bwt", basis=weight + race + weight * race
    )
    shown = [0, 1, 2, 4, 5]  # R leaves out the last level of each.
    assert_allclose([fit.intercept, *fit.coef[shown]], answer["coef"], rtol=1e-11)
    assert_allclose([fit.intercept_stderr, *fit.stderr[shown]], answer["stderr"], rtol=1e-10)
    for test in (fit.test("lwt:race"), fit.anova()["lwt:race"]):
        assert test.statistic == pytest.approx(answer["f_last_term"], rel=1e-10)


@pytest.mark.parametrize(
    "how", ["least_squares", "extended", "additive", "moments", "grouped", "rolling"]
)
def test_coefficients_sum_to_zero_over_each_factor_that_repeats_a_term(frame, how):
    basis, rows = X + G + H + X * G + G * H, frame[frame.half == 1]
    three, two = np.ones(3), np.ones(2)
    Z = linalg.block_diag(1, *map(zero_sum, (three, two, three)), zero_sum(three, two))
    expected = reference.least_squares(basis(rows) @ Z, rows.y)
    if how in ("grouped", "rolling"):
        if how == "grouped":
            fits = gf.grouped(frame, "y", "half", basis=basis, stderr=True)
        else:
            fits = gf.rolling(frame.sort_values("half"), "y", 150, basis=basis, stderr=True)
        coef, stderr = fits.coef[-1], fits.stderr[-1]
    else:
        moments = gf.Moments(basis)
        moments.update(rows, "y")
        fit = {
            "extended": lambda: gf.least_squares(rows, "y", basis=basis, precision=how),
            "moments": moments.least_squares,
        }.get(how, lambda: getattr(gf, how)(rows, "y", basis=basis))()
        coef, stderr = fit.coef, fit.stderr
    assert_allclose(coef, Z @ expected.coef, atol=1e-10)
    assert_allclose(stderr, np.sqrt(np.diag(Z @ expected.cov @ Z.T)), rtol=1e-8)


def test_a_product_that_repeats_nothing_keeps_a_slope_for_each_level(frame):
    fit = gf.least_squares(frame, "y", basis=G + X * G)
    slopes = [np.polyfit(rows.x, rows.y, 1)[0] for _, rows in frame.groupby("g")]
    assert_allclose(fit.coef[3:], slopes)


def test_a_surface_beside_finer_smooths_is_centred_in_each_direction(frame):
    (A, PA), (B, PB) = reference.smooth(frame.x, 9), reference.smooth(frame.z, 8)
    (a, Pa), (b, Pb) = reference.smooth(frame.x, 5), reference.smooth(frame.z, 6)
    Z = linalg.block_diag(np.eye(17), zero_sum(a.mean(axis=0), b.mean(axis=0)))
    blocks = [PA, PB, np.kron(Pa, np.eye(6)), np.kron(np.eye(5), Pb)]
    penalties = [
        np.pad(P, (at, 47 - at - len(P))) for P, at in zip(blocks, [0, 9, 17, 17], strict=True)
    ]
    Phi, lams = np.hstack([A, B, reference.product(a, b)]), [0.5, 2.0, 0.1, 3.0]
    S = gf.Smooth
    fit = gf.additive(
        frame, "y", basis=S(9).on("x") + S(8).on("z") + S(5).on("x") * S(6).on("z"), lams=lams
    )
    expected = reference.additive(Phi @ Z, frame.y, [Z.T @ P @ Z for P in penalties], lams)
    assert_allclose(fit.coef, Z @ expected.coef, atol=1e-8)
    assert_allclose(fit.cov, Z @ expected.cov @ Z.T, atol=1e-8)
    assert_allclose([fit.edf, 1 + sum(term.edf for term in fit.terms)], expected.edf)


@pytest.mark.parametrize("common", [False, True])
def test_the_levels_beside_their_curves_are_the_curves_mean_heights(frame, common):
    smooth = gf.Smooth(8).on("x")
    fit = gf.additive(frame, "y", basis=G + smooth * G + smooth if common else G + smooth * G)
    curves = np.column_stack([fit.predict(frame.assign(g=level)) for level in range(3)])
    assert_allclose(fit.coef[:3], curves.mean(axis=0) - curves.mean(), atol=1e-9)
    if common:
        assert_allclose(fit.coef[3:27].reshape(8, 3).sum(axis=1), 0, atol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("how", ["least_squares", "additive", "moments", "first dropped"])
def test_a_polynomial_in_a_product_has_an_origin(frame, how, intercept):
    frame = frame.assign(t=1_700_000_000 + np.arange(300), u=np.linspace(-1, 1, 300))
    levels = gf.Categorical(drop_first=True).on("g") if how == "first dropped" and intercept else G
    basis = levels + gf.Polynomial(3).on("t") * G
    moments = gf.Moments(basis)
    for first in range(0, 300, 100):
        moments.update(frame[first : first + 100], "y")
    estimator = gf.additive if how == "additive" else gf.least_squares
    fit = (
        moments.least_squares(intercept=intercept)
        if how == "moments"
        else estimator(frame, "y", basis=basis, intercept=intercept)
    )
    Phi = reference.product(np.vander(frame.u, 4), reference.categorical(frame.g))
    expected = reference.least_squares(Phi, frame.y, intercept=False)
    fit = pickle.loads(pickle.dumps(fit))
    assert_allclose(fit.predict(frame), expected.predict(Phi), atol=1e-9)
    assert_allclose(fit.predict_std(frame), expected.predict_std(Phi), rtol=1e-8)
    assert_allclose(fit.coef[-3:] * 149.5**3, expected.coef[:3], rtol=1e-9)


def test_the_raw_coefficients_of_such_a_product_meet_the_constraints(frame):
    frame = frame.assign(t=2000 + 10 * frame.x)
    powers = gf.Polynomial(2).on("t")
    basis = G + powers + powers * G
    fit = gf.least_squares(frame, "y", basis=basis)
    each = np.array([np.polyfit(rows.t - 2000, rows.y, 2) for _, rows in frame.groupby("g")])
    raw = each @ [[4e6, -4e3, 1], [-2e3, 1, 0], [1, 0, 0]]
    common, own = raw.mean(axis=0), (raw - raw.mean(axis=0)).T
    assert_allclose(
        [fit.intercept, *fit.coef], [common[0], *own[0], *common[1:], *own[1], *own[2]], rtol=1e-9
    )


def test_two_terms_never_share_a_name(rng):
    fit = gf.least_squares(
        np.arange(99.0), rng.normal(size=99), basis=gf.Fourier(24, 1) + gf.Fourier(7, 2)
    )
    assert [test.df[0] for test in fit.anova().values()] == [2, 4]
    assert len(set(fit.feature_names)) == 6


def test_a_matrix_penalty_on_the_powers_of_nanoseconds_names_the_offset(rng):
    stamps, root = 17 * 10**17 + rng.integers(10**7, size=(60, 3)), rng.integers(-3, 4, (10, 5))
    basis = gf.Linear().on([0, 1]) + gf.Polynomial(3).on(2)
    with pytest.raises(ValueError, match=r"offset 1\.7"):
        gf.bayes(stamps, rng.normal(size=60), basis=basis, penalty=root.T @ root, intercept=False)
