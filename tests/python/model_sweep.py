"""Seeded models that cross every basis, penalty, estimator, weights and offset, up to 200 columns.

Each is checked against `precise`. Run this file with a count for a long sweep.
"""

import collections
import itertools
import sys
import warnings
from types import SimpleNamespace

import gramfit as gf
import numpy as np
import precise
from precise import floats, numbers

# The centre and width of an input: plain, years, Unix seconds, and integer nanoseconds.
RANGES = [(0, 2.0), (3, 1.0), (2005, 40.0), (1.7e9, 86400.0), (1_700_000_000_123_456_789, 10**7)]
KINDS = ["linear", "polynomial", "gaussian", "sigmoid", "fourier", "bspline", "custom", "constant"]


def exact_powers(X, degree):
    return np.column_stack(
        [
            np.prod(numbers(X)[:, list(inputs)], axis=1)
            for d in range(1, degree + 1)
            for inputs in itertools.combinations_with_replacement(range(X.shape[1]), d)
        ]
    )


def summing_to_one(case, by_scaling=False):
    """The features, with the rounding that keeps splines from summing to 1 taken out.

    The contract does not say which values take it up. So there are two ways, and how far their
    answers differ is how far the reference itself is open.
    """
    Phi = np.vstack([case.Phi, case.new_Phi])
    for own in case.splines:
        values = Phi[:, own]
        if by_scaling:
            Phi[:, own] = values / values.sum(axis=1, keepdims=True)
        else:
            values[np.arange(len(Phi)), floats(values).argmax(axis=1)] += 1 - values.sum(axis=1)
    return np.split(Phi, [len(case.y)])


def term(kind, size, centre, width, rng):
    """Return a basis, its number of inputs, and a function for its exact features."""
    points = centre + width * np.linspace(-0.5, 0.5, size + 1)
    if kind == "polynomial":
        inputs = int(rng.integers(1, 3))
        degree = int(rng.integers(2, 7 if inputs == 1 else 5))
        return gf.Polynomial(degree), inputs, lambda X: exact_powers(X, degree)
    if kind == "linear":
        return gf.Linear(), min(size, 6), numbers
    if kind == "bspline":
        knots = np.sort(np.append(points, rng.choice(points, rng.integers(0, 3))))
        spline = gf.BSpline(knots, int(rng.choice([0, 1, 2, 3, 3, 3, 5])))
        return spline, 1, lambda X: numbers(spline(X))
    basis = {
        "gaussian": gf.Gaussian(points, width / size * rng.uniform(0.5, 2)),
        "sigmoid": gf.Sigmoid(points, width / size * rng.uniform(0.2, 1)),
        "fourier": gf.Fourier(width * rng.uniform(0.3, 1.05), (size + 1) // 2),
        "custom": gf.Custom(lambda a: np.exp((a - centre) / width * [1, 2, -3]), "exp"),
        "constant": gf.Constant(),
    }[kind]
    return basis, 1, lambda X: numbers(basis(X))


def penalty(form, m, rng):
    """Return the argument, and the matrix that it stands for."""
    if form == 0 or m < 3:
        return None, numbers(np.eye(m))
    if form == 1:
        diagonal = 10 ** rng.uniform(-3, 3, m) * (rng.random(m) > min(0.3, 2 / m))
        return diagonal, numbers(np.diag(diagonal))
    if form == 2:
        differences, scale = gf.difference_penalty(m, min(m - 1, int(rng.integers(1, 5)))), 0.1
        return scale * differences, numbers(differences) * scale
    root = rng.integers(-3, 4, (m - 2, m)) if form == 3 else rng.standard_normal((2 * m, m))
    matrix = np.triu(root.T @ root) + np.triu(root.T @ root, 1).T
    return matrix, numbers(matrix)


def model(seed):
    rng = np.random.default_rng(seed)
    large, whole = seed % 29 == 5, rng.random() < 0.2
    kinds = [KINDS[seed % 7], *rng.choice(KINDS, rng.integers(0, 3))]
    sizes = [190 // len(kinds) if large else int(rng.integers(2, 12)) for _ in kinds]
    rows = 40 + int(sum(sizes) * rng.uniform(3, 6)) + 30 * kinds.count("polynomial")
    columns, parts, features = [], [], []
    for kind, size in zip(kinds, sizes, strict=True):
        centre, width = RANGES[-1] if whole else RANGES[rng.integers(4)]
        basis, inputs, exact = term(kind, size, centre, width, rng)
        own = list(range(len(columns), len(columns) + inputs))
        for _ in own:
            offsets = width * rng.uniform(-0.5, 0.5, rows + 20)
            columns.append(centre + (offsets.astype(np.int64) if whole else offsets))
        parts.append(basis.on(own))
        features.append(exact(np.column_stack(columns)[:, own]))
    X, Phi = np.column_stack(columns), np.hstack(features)
    unit = (X - X[0]) / np.ptp(X, axis=0)
    y = np.sin(4 * unit).sum(axis=1) + rng.standard_normal(len(X)) * rng.choice([1, 0.1, 1e-4])
    weights = np.ones(rows)
    if weighted := rng.random() < 0.5:
        weights = 10 ** rng.uniform(-2, 2, rows) * (rng.random(rows) < 0.95)
    given, P = penalty(rng.integers(5), Phi.shape[1], rng)
    ends = np.cumsum([0, *(each.shape[1] for each in features)])
    case = SimpleNamespace(
        splines=[slice(*ends[i : i + 2]) for i, kind in enumerate(kinds) if kind == "bspline"],
        X=X[:rows], y=y[:rows] + rng.choice([0, 1000]), Phi=Phi[:rows], new=X[rows:],
        new_Phi=Phi[rows:], weights=weights, given_weights=weights if weighted else None,
        basis=sum(parts[1:], parts[0]), intercept=bool(rng.random() < 0.7), penalty=given, P=P,
        lam=float(10 ** rng.uniform(-6, 6)), estimator=rng.choice(list(CHECKS)),
        streamed=rng.choice([None, None, None, "double", "extended"]), rng=rng,
    )  # fmt: skip
    case.other_Phi = summing_to_one(case, by_scaling=True)[0]
    case.Phi, case.new_Phi = summing_to_one(case)
    return case


def fitted(case, name, *arguments, **keywords):
    """Call an estimator on the rows, or on Moments that are merged from chunks."""
    keywords["intercept"] = case.intercept
    if not case.streamed or keywords.get("cv", "gcv") != "gcv":
        common = {"basis": case.basis, "weights": case.given_weights}
        return getattr(gf, name)(case.X, case.y, *arguments, **common, **keywords)
    keywords.pop("cv", None)
    parts, cuts = [], np.sort(case.rng.integers(0, len(case.y), 4))
    for rows in np.split(np.argsort(case.X[:, 0]), [1, *cuts[cuts > 0]]):
        parts.append(gf.Moments(case.basis, case.streamed))
        parts[-1].update(case.X[rows], case.y[rows], case.weights[rows])
    total = sum(parts[i] for i in case.rng.permutation(len(parts)))
    return getattr(total, name)(*arguments, **keywords)


def truth_of(case, lam, weights=None):
    weights = case.weights if weights is None else weights
    return precise.Fit(case.Phi, case.y, weights, case.intercept, lam, case.P)


def relative(found, expected):
    return np.max(np.abs(np.divide(found, floats(expected)) - 1))


def common_errors(case, fit, truth):
    """Each error over what the contract allows."""
    expected = floats(truth.predict(case.new_Phi))
    spread = np.maximum(case.y.std(), np.abs(expected - case.y.mean()))
    coef_error = truth.coefficient_error(fit.coef)
    if coef_error > 1e-11 and case.splines:
        other = precise.Fit(case.other_Phi, case.y, case.weights, case.intercept, truth.lam, case.P)
        coef_error = max(0, coef_error - 20 * truth.coefficient_error(floats(other.coef)))
    return {
        "coef": coef_error / 1e-11,
        "predict": np.max(np.abs(fit.predict(case.new) - expected) / spread) / 1e-8,
        "rss": relative(fit.rss, truth.rss) / 1e-8,
    }


def band_errors(case, fit, truth, noise_var):
    band, variances = fit.predict_std(case.new, noise=False), floats(truth.variance(case.new_Phi))
    known = variances < 1e150
    assert np.isinf(band).tolist() == (~known).tolist(), (band, variances)
    errors = {"band": relative(band[known], np.sqrt(noise_var * variances[known])) / 1e-8}
    if truth.nullity == 0:
        at_zero = floats(truth.variance(0 * case.Phi[:1]))[0]
        expected = np.sqrt(noise_var * floats(np.diag(truth.inverse)))
        errors["stderr"] = relative(fit.stderr, expected) / 1e-8
        if case.intercept:
            errors["intercept"] = (
                relative(fit.intercept_stderr, np.sqrt(noise_var * at_zero)) / 1e-8
            )
    return errors


def check_least_squares(case):
    fit, truth = fitted(case, "least_squares"), truth_of(case, 0)
    df = truth.count - len(case.P) + truth.nullity - case.intercept
    if fit.df_resid > df:
        return None  # Columns within the rounding of the inputs count as dependent, and it warned.
    return common_errors(case, fit, truth) | band_errors(case, fit, truth, float(truth.rss) / df)


def check_ridge(case):
    fit = fitted(case, "ridge", case.lam, penalty=case.penalty)
    return common_errors(case, fit, truth_of(case, case.lam))


def check_bayes(case):
    variances = {"noise_var": 0.5, "prior_var": 0.5 / case.lam} if case.lam > 1 else {}
    fit = fitted(case, "bayes", penalty=case.penalty, **variances)
    if fit.lam == np.inf:
        fit = fitted(case, "bayes", penalty=case.penalty, noise_var=0.5, prior_var=2.0)
    if fit.noise_var == 0:
        return None
    truth = truth_of(case, fit.lam)
    errors = common_errors(case, fit, truth) | band_errors(case, fit, truth, fit.noise_var)
    evidence = truth.log_evidence(fit.noise_var)
    return errors | {"evidence": abs(fit.log_evidence - evidence) / max(1, abs(evidence)) / 1e-8}


def score_of(case, cv, lam):
    if cv == 3:
        total = 0
        for rows in np.array_split(np.arange(len(case.y)), 3):
            others = np.where(np.isin(np.arange(len(case.y)), rows), 0, case.weights)
            misses = numbers(case.y[rows]) - truth_of(case, lam, others).predict(case.Phi[rows])
            total += numbers(case.weights[rows]) @ (misses * misses)
        return total / case.weights.sum()
    truth = truth_of(case, lam)
    leverages = truth.leverages()
    misses = truth.residuals / (1 - (leverages if cv == "loo" else leverages.sum() / truth.count))
    return truth.w @ (misses * misses) / truth.total


def check_ridge_cv(case):
    cv, lams = ["loo", "loo", "gcv", 3][case.rng.integers(4)], [case.lam, 1e3 * case.lam]
    try:
        fit = fitted(case, "ridge_cv", lams, cv=cv, penalty=case.penalty)
    except ValueError as error:
        if "offset" in str(error):
            raise
        assert float(max(truth_of(case, case.lam).leverages())) > 1 - 1e-12
        return None
    scores = [score_of(case, cv, lam) for lam in lams]
    errors = common_errors(case, fit, truth_of(case, fit.lam))
    errors[f"scores by {cv}"] = relative(fit.scores, scores) / 1e-8
    best = fitted(case, "ridge_cv", cv=cv, penalty=case.penalty)
    grid = fitted(
        case, "ridge_cv", [0, *np.geomspace(1e-40, 1e40, 400), np.inf], cv=cv, penalty=case.penalty
    )
    return errors | {"search": (best.scores.min() / grid.scores.min() - 1) / 1e-3}


CHECKS = {
    "least_squares": check_least_squares,
    "ridge": check_ridge,
    "bayes": check_bayes,
    "ridge_cv": check_ridge_cv,
}


def check(seed):
    """Assert the contract. Return the errors over what it allows, or None if the fit warned."""
    case = model(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            errors = CHECKS[case.estimator](case)
        except ValueError as error:
            # A matrix penalty is refused on powers that double-double cannot hold side by side.
            far = np.ndim(case.penalty) == 2 and np.abs(floats(case.Phi)).max() > 1e27
            if far and "offset" in str(error):
                return None
            raise
    kinds = {warning.category for warning in caught}
    # Sums in double say in their RankWarning that they cannot tell it from near dependence.
    doubtful = case.streamed == "double" and gf.RankWarning in kinds
    if errors is None or doubtful or gf.AccuracyWarning in kinds:
        assert case.estimator == "ridge_cv" or kinds
        return None
    context = seed, case.estimator, case.basis, case.streamed, case.intercept, kinds
    assert all(error <= 1 for error in errors.values()), (context, errors)
    return errors


if __name__ == "__main__":
    worst, warned = collections.Counter(), collections.Counter()
    for seed in range(int(sys.argv[1])):
        found = check(seed)
        worst |= collections.Counter(found)
        warned[str(model(seed).streamed)] += found is None
    for name, error in sorted(worst.items()):
        print(f"{name:16} worst error {error:.1e} of what is allowed")
    print("warned, by precision of the Moments:", dict(warned))
