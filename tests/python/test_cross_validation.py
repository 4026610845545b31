import exact
import gramfit as gf
import numpy as np
import pytest
from gramfit import reference
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore:the best lam")

LAMS = [3.0, 0.0, 0.01, np.inf, 40.0]


@pytest.fixture
def problem(rng):
    X = rng.standard_normal((31, 5)) + 2
    return X, X @ rng.standard_normal((5, 2)) * [0.3, 2] + rng.standard_normal((31, 2))


@pytest.mark.parametrize(
    "cv", ["loo", "gcv", 2, 4, 31, np.arange(31) % 3 * 7 - 5, np.array(list("abcd" * 8)[1:])]
)
@pytest.mark.parametrize("penalty", [None, [0, 1, 2, 3, 4], gf.difference_penalty(5)])
@pytest.mark.parametrize("intercept", [True, False])
def test_scores_are_those_of_explicit_refits(cv, penalty, intercept, problem, rng):
    model = {"penalty": penalty, "intercept": intercept, "weights": rng.integers(0, 9, 31)}
    fit, expected = (f(*problem, LAMS, cv=cv, **model) for f in (gf.ridge_cv, reference.ridge_cv))
    assert_array_equal(fit.lams, LAMS)
    assert_array_equal(fit.lam, [expected.lam] * 2)
    for name in ("scores", "effective_df", "coef", "intercept"):
        assert_allclose(
            getattr(fit, name), getattr(expected, name), rtol=1e-9, atol=1e-12, err_msg=name
        )
    path = [reference.ridge(*problem, lam, **model) for lam in LAMS]
    assert_allclose(fit.path, [point.coef for point in path], atol=1e-11)
    assert_allclose(fit.intercept_path, [point.intercept for point in path], atol=1e-10)


def test_groups_that_span_many_windows_of_rows(rng):
    X, y = rng.standard_normal((300_000, 2)), rng.standard_normal(300_000)
    groups = np.append(rng.integers(0, 2, 200_000), rng.integers(1, 4, 100_000))
    with pytest.warns(UserWarning, match="edge"):
        fit = gf.ridge_cv(X, y, [1.0, 1e5], cv=groups)
    folds = [(reference.ridge(X[groups != g], y[groups != g]), groups == g) for g in range(4)]
    assert fit.scores[0] == pytest.approx(
        sum(((y[rows] - f.predict(X[rows])) ** 2).sum() for f, rows in folds) / len(y), rel=1e-11
    )


@pytest.mark.parametrize(
    "kind",
    [
        "alone in a dummy",
        "far out",
        "heavy",
        "units",
        "timestamps",
        "dummy trap",
        "collinear",
        "wide",
    ],
)
@pytest.mark.parametrize("cv", ["loo", 14])
def test_hard_designs_match_exact_refits(kind, cv, rng):
    X, y, weights = (
        rng.standard_normal((14, 15 if kind == "wide" else 3)),
        rng.standard_normal(14),
        np.ones(14),
    )
    if kind == "alone in a dummy":
        X[:, 0] = np.arange(14) == 4
    X[3] *= 1e6 if kind == "far out" else 1
    weights[3] = 1e11 if kind == "heavy" else 1
    X[:, :3] *= [1e-7, 1e9, 1] if kind == "units" else 1
    X[:, 1] += 1.8e9 * (kind == "timestamps")
    if kind == "dummy trap":
        X = np.eye(3)[np.arange(14) % 3]
    if kind == "collinear":
        X[:, 0] = X[:, 1] + 1e-6 * X[:, 0]
    lams = [0.0, 1e-13, 1e-6, 5.0][kind == "wide" :]
    fit, _ = exact.with_warnings(gf.ridge_cv, X, y, lams, cv=cv, weights=weights)
    assert_allclose(
        fit.scores, [exact.leave_one_out(X, y, lam, weights) for lam in lams], rtol=1e-8
    )


@pytest.mark.parametrize("cv", ["loo", "gcv", 5])
@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_the_automatic_search_matches_a_fine_grid(cv, unit, problem):
    X, Y = problem
    found = gf.ridge_cv(X * unit, Y * unit, cv=cv, per_target=True)
    grid = gf.ridge_cv(X, Y, np.logspace(-6, 6, 3000), cv=cv, per_target=True)
    assert found.lam[0] != found.lam[1]
    assert_allclose(found.lam / unit**2, grid.lam, rtol=0.02)
    assert_allclose(found.coef, reference.ridge(X, Y, found.lam / unit**2).coef, rtol=1e-9)
    assert_array_equal(found.lams[found.scores.argmin(axis=0)], found.lam)
    assert (np.diff(found.lams) > 0).all()


def test_many_columns_in_mixed_units(rng):
    X, y = rng.standard_normal((200, 150)) * np.logspace(-4, 4, 150), rng.standard_normal(200)
    fit, expected = (f(X, y, [1e-4, 1e4], cv=3) for f in (gf.ridge_cv, reference.ridge_cv))
    assert_allclose(fit.scores, expected.scores, rtol=1e-7)


def test_ties_take_the_larger_lam(problem):
    assert gf.ridge_cv(problem[0], np.ones(31), [1.0, 9.0, 2.0]).lam == 9


def test_only_an_edge_that_can_be_passed_warns(problem):
    X, Y = problem
    assert exact.with_warnings(gf.ridge_cv, X, Y, [1e3, 1e4])[1] == [UserWarning]
    for lams in ([0.0, 1e4], [1e3], None):
        assert exact.with_warnings(gf.ridge_cv, X, Y, lams)[1] == []


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("cv is 1 ", {"cv": 1}),
        ("cv is 32 ", {"cv": 32}),
        ("folds, is 2.5", {"cv": 2.5}),
        ("cv is 'kfold'", {"cv": "kfold"}),
        ("cv has shape \\(3, 1\\)", {"cv": [0, 1, 2]}),
        ("only one fold", {"cv": np.zeros(31)}),
        ("cv has a NaN", {"cv": np.full(31, np.nan)}),
        ("lams has shape \\(0,\\)", {"lams": []}),
        ("lams is -1", {"lams": [1, -1]}),
        ("row 0 alone", {"weights": np.arange(31) == 0}),
    ],
)
def test_an_impossible_search_is_named(message, arguments, problem):
    with pytest.raises(ValueError, match=message):
        gf.ridge_cv(*problem, **arguments)


@pytest.mark.parametrize(("rows", "features"), [(400, 200), (100, 300)])
def test_a_path_takes_no_memory_until_it_is_read(rows, features, python):
    code = f"""
import re, numpy as np, gramfit as gf
from gramfit import reference
rng = np.random.default_rng(0)
X, Y = rng.normal(size=({rows}, {features})), rng.normal(size=({rows}, 1000))
fit = gf.ridge_cv(X, Y, [0, *np.logspace(-2, 4, 200), np.inf], cv="gcv")
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
expected = reference.ridge(X, Y[:, ::99], fit.lams[77])
np.testing.assert_allclose(fit.path[77, :, ::99], expected.coef, atol=1e-10)
np.testing.assert_allclose(fit.intercept_path[77, ::99], expected.intercept, atol=1e-10)"""
    assert int(python("-c", code)) < 200_000  # The path has over 320 MB.


def test_the_warning_of_an_edge_is_short_for_many_targets(rng):
    X = rng.normal(size=(50, 3))
    Y = X[:, :1] * np.logspace(-2, 2, 200) + rng.normal(size=(50, 200))
    with pytest.warns(
        UserWarning, match=r"lam of \d+ of the 200 targets, 1 or 100, is at the edge"
    ):
        gf.ridge_cv(X, Y, [1, 10, 100], per_target=True)
