"""Every estimator with every feature: each cell equals the dense reference, or is refused."""

import itertools
import pickle
import re
from types import SimpleNamespace

import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from gramfit import _core, reference
from numpy.testing import assert_allclose
from scipy import optimize, sparse

pytestmark = pytest.mark.filterwarnings("ignore::gramfit.RankWarning", "ignore:the best lam")

N, LAM, NOISE_VAR = 90, 0.7, 0.5
KNOTS = np.linspace(-1, 1, 4)
X0 = gf.Linear().on("x")
STORAGES = {
    "dense": (X0 + gf.Polynomial(2).on("z"), lambda f: reference.polynomial(f.z, 2)),
    "banded": (X0 + gf.BSpline(KNOTS, 2).on("z"), lambda f: reference.bspline(f.z, KNOTS, 2)),
    "levels": (X0 + gf.Categorical().on("c"), lambda f: reference.categorical(f.c)),
    "product": (
        X0 + gf.Linear().on("z") * gf.Categorical().on("c"),
        lambda f: reference.product(f.z, reference.categorical(f.c)),
    ),
    "sparse": (None, lambda f: f[["z", "c"]].to_numpy() * (f[["z"]].to_numpy() > 0)),
}
# Each estimator's own arguments, and the choices in the table of refusals that it stands for.
ESTIMATORS = {
    "least_squares": ({}, set()),
    "ridge": ({"lam": LAM}, set()),
    "ridge_cv gcv": ({"lams": [LAM, 9.0], "cv": "gcv"}, {"cv='gcv'"}),
    "ridge_cv loo": ({"lams": [LAM, 9.0]}, {"cv='loo'"}),
    "ridge_cv folds": ({"lams": [LAM, 9.0], "cv": 3}, {"cv by folds"}),
    "lasso": ({"lam": LAM, "l1_ratio": 0.8}, set()),
    "lasso_cv": ({"lams": [LAM, 9.0], "l1_ratio": 0.8}, {"cv by folds"}),
    "lasso_cv loo": ({"cv": "loo"}, {"cv='loo'"}),
    "bayes": ({"noise_var": NOISE_VAR, "prior_var": NOISE_VAR / LAM}, set()),
    "additive": ({}, set()),
    "rolling": ({"window": 60, "min_rows": 30, "lam": LAM}, set()),
    "grouped": ({"by": np.arange(N) % 2, "lam": LAM}, set()),
    "least_squares of Moments": ({}, {"Moments"}),
    "ridge of Moments": ({"lam": LAM}, {"Moments"}),
    "ridge_cv of Moments": ({"lams": [LAM, 9.0]}, {"Moments"}),
    "lasso of Moments": ({"lam": LAM, "l1_ratio": 0.8}, {"Moments"}),
    "bayes of Moments": ({"noise_var": NOISE_VAR, "prior_var": NOISE_VAR / LAM}, {"Moments"}),
    "additive of Moments": ({}, {"Moments"}),
}
ERRORS = ["classical", "HC1", "HC3", "clustered", "Newey-West", "Driscoll-Kraay", "jackknife"]


def draw(rng, storage, shrunk):
    """The data of one cell, with or without weights, gaps and a second target."""
    frame = pd.DataFrame({"x": rng.normal(size=N), "z": rng.uniform(-1, 1, N)})
    for name, levels in {"c": 3, "r": 4, "f": 6, "g": 4, "cluster": 15}.items():
        frame[name] = rng.permutation(N) % levels
    frame["u"] = rng.normal(size=N)
    basis, rest = STORAGES[storage]
    Phi = np.column_stack([frame.x, rest(frame)])
    own = np.zeros(Phi.shape[1])
    if shrunk:
        basis += gf.Categorical().on("r").shrunk()
        Phi, own = np.hstack([Phi, reference.categorical(frame.r)]), np.append(own, np.ones(4))
    T = Phi @ rng.normal(size=(Phi.shape[1], 2)) + rng.normal(size=(N, 2))
    T += (frame.f + frame.g).to_numpy()[:, None] / 3
    weighted, gaps, several = rng.random(3) < 0.5
    w = rng.uniform(0.3, 3, N) * (np.arange(N) != 40) if weighted else np.ones(N)
    X, y, kept = frame.copy(), T.copy() if several else T[:, 0].copy(), w > 0
    if gaps:
        y[[3, 50]], kept[[3, 50]] = np.nan, False
        if basis:
            X.loc[70, "x"], kept[70] = np.nan, False
    rows = {"weights": w if weighted else None, "missing": "drop" if gaps else "raise"}
    return SimpleNamespace(**locals() | {"X": X if basis else sparse.csr_array(Phi)})


def absorb_of(frame, factors):
    """A capital stands for the slopes of that factor's levels on the column u."""
    trend = gf.Categorical().on("f") * gf.Linear().on("u")
    return [trend if name == "F" else frame[name].to_numpy() for name in factors]


def options_of(data, factors, errors, penalty, bounded, standardize):
    """Returns them with the choices that they stand for."""
    m, options, choices = (
        data.Phi.shape[1],
        {"standardize": standardize},
        {"standardize"} if standardize else set(),
    )
    if factors:
        options["absorb"] = absorb_of(data.frame, factors)
        choices |= {"absorb"} | ({"several absorbed factors"} if "g" in factors else set())
    if errors != "classical":
        made = {
            "clustered": gf.Clustered(data.frame.cluster),
            "Newey-West": gf.NeweyWest(2, time=np.arange(N)),
            "Driscoll-Kraay": gf.DriscollKraay(2, time=data.frame.cluster),
            "jackknife": gf.Clustered(data.frame.cluster, jackknife=True),
        }
        options["errors"] = made.get(errors, errors)
        choices |= {"robust errors"} | ({"HC2 or HC3"} if errors == "HC3" else set())
    if penalty:
        coupled = np.eye(m) + gf.difference_penalty(m, 1)
        options["penalty"] = coupled if penalty == "matrix" else np.linspace(0.5, 2, m)
        choices.add("penalty")
    if bounded:
        options["bounds"] = (-0.3, 0.4)
        choices.add("bounds")
    return options, choices


def run(name, data, arguments):
    estimator = name.split()[0]
    if "Moments" not in name:
        return getattr(gf, estimator)(data.X, data.y, basis=data.basis, **data.rows, **arguments)
    moments = gf.Moments(data.basis)
    moments.update(data.X, data.y, **data.rows)
    return getattr(moments, estimator)(**arguments)


def expected_fit(Phi, dummies, t, w, P, l1, bounds):
    """The fitted values, with the dummies free: the others are fitted to what those leave."""
    root = np.sqrt(w)[:, None]
    both, free = root * np.column_stack([Phi, t]), root * dummies
    rest = both - free @ np.linalg.lstsq(free, both, rcond=1e-10)[0]
    values, vectors = np.linalg.eigh(P)
    A = np.vstack([rest[:, :-1], (vectors * np.sqrt(np.abs(values))).T])
    b = np.append(rest[:, -1], 0 * values)
    if l1:
        coef = reference.lasso(
            A, b, l1, bounds=bounds or (None, None), intercept=False, standardize=False
        ).coef
    elif bounds:
        coef = optimize.lsq_linear(A, b, bounds, method="bvls", tol=1e-15).x
    else:
        coef = np.linalg.lstsq(A, b, rcond=1e-10)[0]
    return t - (rest[:, -1] - rest[:, :-1] @ coef) / root[:, 0], coef


def expected_stderr(Z, t, w, S, errors, clusters, noise_var):
    """Of the first coefficient."""
    Z, t, n = np.sqrt(w)[:, None] * Z, np.sqrt(w) * t, len(t)
    inverse = np.linalg.pinv(Z.T @ Z + S, 1e-11, hermitian=True)
    coef, leverage = inverse @ Z.T @ t, np.einsum("nm,mk,nk->n", Z, inverse, Z)
    residuals, df = t - Z @ coef, n - leverage.sum()
    flat = np.linalg.matrix_rank(Z[:, np.diag(S) == 0])
    noise_var = noise_var or (residuals @ residuals + coef @ S @ coef) / (n - flat)
    if errors == "classical":
        return np.sqrt(noise_var * inverse[0, 0])
    groups, apart = len(set(clusters)), np.abs(np.subtract.outer(np.arange(n), np.arange(n)))
    bias = noise_var * inverse[0] @ S @ inverse[0]
    if errors == "jackknife":
        rests = [(Z[clusters != g], t[clusters != g]) for g in set(clusters)]
        each = [np.linalg.pinv(A.T @ A + S, 1e-11, hermitian=True)[0] @ A.T @ b for A, b in rests]
        return np.sqrt(np.sum((each - coef[0]) ** 2) * (groups - 1) / groups + bias)
    bartlett = np.maximum(0, 1 - np.abs(np.subtract.outer(clusters, clusters)) / 3)
    kernel = {
        "Driscoll-Kraay": bartlett * (n - 1) / df * groups / (groups - 1),
        "HC1": np.eye(n) * n / df,
        "HC3": np.diag((1 - leverage) ** -2.0),
        "clustered": np.equal.outer(clusters, clusters) * (n - 1) / df * groups / (groups - 1),
        "Newey-West": np.maximum(0, 1 - apart / 3) * n / df,
    }[errors]
    scores = Z @ inverse[0] * residuals
    return np.sqrt(scores @ kernel @ scores + bias)


def stored(fit):
    """Each cell is checked as it comes back from the bytes of a file."""
    return pickle.loads(pickle.dumps(fit))


def check(name, fit, data, factors, errors, options):
    estimator, m = name.split()[0], data.Phi.shape[1]
    within = {"rolling": np.arange(N) >= N - 60, "grouped": np.arange(N) % 2 == 0}
    rows = data.kept & within.get(estimator, True)
    Phi, w, frame = data.Phi[rows], data.w[rows], data.frame[rows]
    levels = {name: reference.categorical(frame[name]) for name in "fg"}
    levels["F"] = reference.product(frame.u, levels["f"])
    dummies = np.column_stack([w * 0 + 1, *map(levels.get, factors)])
    shape = options.get("penalty", np.ones(m))
    shape = {"least_squares": np.zeros(m), "additive": data.own}.get(estimator, shape)
    shape = np.diag(shape) if shape.ndim == 1 else shape
    if estimator in within:
        one = -1 if estimator == "rolling" else 0
        found = Phi @ fit.coef[one] + fit.intercept[one]
    else:
        X = frame if data.basis else sparse.csr_array(Phi)
        found = fit.predict(X, absorb=absorb_of(frame, factors) or None)
    # The rest is in the units in which the penalty is stated.
    units = np.sqrt(np.average((Phi - np.average(Phi, 0, w)) ** 2, 0, w)) ** int(
        options["standardize"]
    )
    Phi, bounds = Phi / units, options.get("bounds") and np.outer(options["bounds"], units).tolist()
    for k, fitted in enumerate(found.reshape(len(Phi), -1).T):
        t, lam = data.T[rows, k], np.ravel(fit.lam)[k] if "_cv" in name else LAM
        share = 0.8 if "lasso" in name else 0
        P = lam * (1 - share) * shape
        expected = expected_fit(Phi, dummies, t, w, P, lam * share, bounds)[0]
        assert_allclose(fitted, expected, rtol=0, atol=1e-9)
        if estimator in ("least_squares", "bayes", "additive") and "bounds" not in options:
            Z, S = np.hstack([Phi, dummies]), np.pad(P, (0, dummies.shape[1]))
            known = NOISE_VAR if estimator == "bayes" else None
            expected = expected_stderr(Z, t, w, S, errors, frame.cluster.to_numpy(), known)
            assert np.ravel(fit.stderr[0])[k] * units[0] == pytest.approx(expected, rel=1e-8)
        if name == "ridge_cv gcv":
            Z, S = np.hstack([Phi, dummies[:, 1:]]), np.pad(shape, (0, dummies.shape[1] - 1))
            scores = reference.ridge_cv(Z, t, [LAM, 9.0], cv="gcv", penalty=S, weights=w).scores
            assert_allclose(fit.scores.reshape(2, -1)[:, k], scores, rtol=1e-8)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_cell_equals_the_dense_reference_or_is_in_the_table(name, storage):
    rng = np.random.default_rng([list(ESTIMATORS).index(name), list(STORAGES).index(storage)])
    arguments, own = ESTIMATORS[name]
    shrunk = name.startswith("additive") and storage != "sparse"
    effects = ["", "f", "fg"] + ["fF"] * (storage != "sparse")
    cells = itertools.product(effects, ERRORS, [None, "diagonal", "matrix"], *[[False, True]] * 2)
    data = draw(rng, storage, shrunk)
    for factors, errors, penalty, bounded, standardize in cells:
        options, choices = options_of(data, factors, errors, penalty, bounded, standardize)
        choices |= own | {name.split()[0]}
        given = arguments | options | ({"lams": [LAM]} if shrunk else {})
        reasons = [why for a, b, why in _core.refusals() if choices & {*a} and choices & {*b}]
        if reasons:
            with pytest.raises(ValueError, match="|".join(map(re.escape, reasons))):
                run(name, data, given)
            continue
        try:
            check(name, stored(run(name, data, given)), data, factors, errors, options)
        except Exception as error:
            error.add_note(f"{factors=}, {errors=}, {penalty=}, {bounded=}, {data.rows=}")
            raise
        data = draw(rng, storage, shrunk)


GLM_PENALTIES = {
    "none": ({}, set()),
    "ridge": ({"lam": LAM}, {"lam > 0"}),
    "lasso": ({"lam": LAM, "l1_ratio": 0.8}, {"lam > 0", "l1_ratio > 0"}),
    "own": ({"lams": [LAM]}, {"a Smooth or shrunk term"}),
}


def check_glm(name, fit, data, factors, errors, options):
    """The optimum is the least-squares fit of its own working targets, with its working weights."""
    Phi, w, frame, y = (part[data.kept] for part in (data.Phi, data.w, data.frame, data.y))
    X, absorb = frame if data.basis else sparse.csr_array(Phi), absorb_of(frame, factors) or None
    link = fit.linear_predictor(X, absorb=absorb, offset=0)
    mean = np.exp(link + frame.u.to_numpy() / 4)
    if fit.family == "binomial":
        mean = mean / (1 + mean)
    slope = mean * (1 - mean) if fit.family == "binomial" else mean
    curvature = w * (1 if fit.family == "gamma" else slope)
    t = link + (y - mean) / slope
    levels = {name: reference.categorical(frame[name]) for name in "fg"}
    levels["F"] = reference.product(frame.u, levels["f"])
    dummies = np.column_stack([w * 0 + 1, *map(levels.get, factors)])
    m = Phi.shape[1]
    shape = {"none": np.zeros(m), "own": data.own}.get(name, options.get("penalty", np.ones(m)))
    share = 0.8 * (name == "lasso")
    P = LAM * (1 - share) * (np.diag(shape) if shape.ndim == 1 else shape)
    deviations = np.sqrt(np.average((Phi - np.average(Phi, 0, w)) ** 2, 0, w))
    units = deviations ** int(options["standardize"])
    Phi, bounds = Phi / units, options.get("bounds") and np.outer(options["bounds"], units).tolist()
    expected = expected_fit(Phi, dummies, t, curvature, P, LAM * share, bounds)[0]
    assert_allclose(link, expected, rtol=0, atol=1e-8)
    if name != "lasso" and not bounds and errors != "jackknife":
        Z, S = np.hstack([Phi, dummies]), np.pad(P, (0, dummies.shape[1]))
        clusters = frame.cluster.to_numpy()
        expected = expected_stderr(Z, t, curvature, S, errors, clusters, fit.dispersion)
        assert fit.stderr[0] * units[0] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", GLM_PENALTIES)
def test_each_cell_of_glm_is_at_its_optimum_or_in_the_table(name, storage):
    if name == "own" and storage == "sparse":
        pytest.skip("a sparse matrix has no named terms")
    rng = np.random.default_rng([list(GLM_PENALTIES).index(name), list(STORAGES).index(storage)])
    arguments, own = GLM_PENALTIES[name]
    effects = ["", "f", "fg"] + ["fF"] * (storage != "sparse")
    shapes = [None] + ["diagonal", "matrix"] * (name != "none")
    data, families = None, itertools.cycle(["binomial", "poisson", "gamma"])
    for factors, errors, penalty, bounded, standardize in itertools.product(
        effects, ERRORS, shapes, *[[False, True]] * 2
    ):
        if data is None:
            data, family = draw(rng, storage, name == "own"), next(families)
            data.y = np.where(data.kept | (data.w == 0), rng.integers(1, 6, N), np.nan)
            data.y = {"binomial": data.y / 6, "poisson": data.y - 1, "gamma": data.y}[family]
        options, choices = options_of(data, factors, errors, penalty, bounded, standardize)
        choices |= own | {"glm"}
        given = {"family": family, "offset": data.frame.u / 4, "errors": "classical"}
        given |= arguments | options
        reasons = [why for a, b, why in _core.refusals() if choices & {*a} and choices & {*b}]
        if reasons:
            with pytest.raises(ValueError, match="|".join(map(re.escape, reasons))):
                run("glm", data, given)
            continue
        try:
            check_glm(name, stored(run("glm", data, given)), data, factors, errors, options)
        except Exception as error:
            error.add_note(f"{family=}, {factors=}, {errors=}, {penalty=}, {bounded=}")
            raise
        data = None


def test_the_manual_shows_the_table_of_refusals(root):
    page = (root / "docs/combining.md").read_text().split("## What is refused")[1]
    rows = [f"| {', '.join(a)} | {', '.join(b)} | {why} |" for a, b, why in _core.refusals()]
    assert [line for line in page.splitlines() if line.startswith("| ")][1:] == rows


def test_an_unknown_keyword_is_named():
    with pytest.raises(TypeError, match="'wieghts'"):
        gf.ridge([1, 2], [1, 2], wieghts=[1, 1])
    with pytest.raises(TypeError, match="'precision'"):
        gf.Moments().ridge(precision="extended")
