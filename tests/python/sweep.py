"""Random problems of known difficulty. Run this file with a count for a long sweep."""

import collections
import sys
from types import SimpleNamespace

import exact
import gramfit as gf
import numpy as np


def problem(seed):
    rng = np.random.default_rng(seed)
    m = int(rng.integers(1, 12))
    n = m + 2 + int(10 ** rng.uniform(0, 3.7 if rng.random() < 0.2 else 2.3))
    left, right = (np.linalg.qr(rng.standard_normal((rows, m)))[0] for rows in (n, m))
    steps = np.linspace(0, 1, m) if rng.random() < 0.5 else np.arange(m) == m - 1
    X = (left * 10.0 ** (-rng.uniform(0, 14) * steps)) @ right.T * np.sqrt(n)
    if rng.random() < 0.2:  # Few distinct values make rounding errors add up.
        X[:, 0] = 0.1 * (X[:, 0] > 0)
    y = X @ rng.standard_normal(m) * (rng.random() < 0.9)
    y += rng.standard_normal(n) * 10 ** rng.choice([-20.0, -12, -6, -2, 0, 3])
    if rng.random() < 0.4:
        X += 10 ** rng.uniform(0, 6, m) * (rng.random(m) < 0.5)
        y += 10 ** rng.uniform(0, 6)
    if rng.random() < 0.5:
        reach = 100 if rng.random() < 0.2 else 10
        X *= 10 ** rng.uniform(-reach, reach, m)
        y *= 10 ** rng.uniform(-reach, reach)
    weights = None
    if rng.random() < 0.4:
        weights = 10 ** (rng.choice([1, 4, 8]) * rng.uniform(-1, 1, n))
        weights[m + 2 :] *= rng.random(n - m - 2) < 0.9
    lam = 0.0 if rng.random() < 0.5 else np.median(X.var(axis=0)) * n * 10 ** rng.uniform(-20, 4)
    penalty = [None, None, rng.integers(0, 3, m), gf.difference_penalty(m, min(2, m - 1))][seed % 4]
    model = {"weights": weights, "intercept": bool(rng.random() < 0.8), "penalty": penalty}
    return SimpleNamespace(X=X, y=y, lam=float(lam), model=model)


def condition(truth):
    """Of the centred, scaled design with its penalty, from the exact inverse."""
    m = len(truth.A)
    if truth.rank < m:
        return np.inf
    diagonal = np.diag(truth.A)
    inverse = exact.eliminate(truth.A, exact.rationals(np.eye(m)))[0]

    def norm(matrix, scale):
        squares = (matrix**2 * np.outer(scale, scale)).clip(max=10**300).astype(float)
        return np.linalg.norm(np.sqrt(squares) * np.where(matrix > 0, 1, -1), 2)

    return np.sqrt(norm(truth.A, 1 / diagonal)) * np.sqrt(norm(inverse, diagonal))


def streamed(case, precision, seed):
    rng = np.random.default_rng(seed)
    weights, parts = case.model["weights"], []
    for rows in np.array_split(np.arange(len(case.y)), np.sort(rng.integers(0, len(case.y), 6))):
        parts.append(gf.Moments(precision=precision))
        parts[-1].update(case.X[rows], case.y[rows], None if weights is None else weights[rows])
    total = sum(parts[i] for i in rng.permutation(len(parts)))
    return total.ridge(case.lam, intercept=case.model["intercept"], penalty=case.model["penalty"])


def check(seed):
    """Assert the contract on every route. Return the default's rung and error."""
    case = problem(seed)
    truth = exact.solve(case.X, case.y, case.lam, **case.model)
    routes = {
        "auto": lambda: gf.ridge(case.X, case.y, case.lam, **case.model),
        "double": lambda: gf.ridge(case.X, case.y, case.lam, precision="double", **case.model),
        "extended": lambda: gf.ridge(case.X, case.y, case.lam, precision="extended", **case.model),
        "streamed double": lambda: streamed(case, "double", seed),
        "streamed extended": lambda: streamed(case, "extended", seed),
    }
    for name, route in routes.items():
        fit, warned = exact.with_warnings(route)
        error = exact.error(fit.coef, truth)
        assert warned or error <= 1e-11, (seed, name, error, fit.report)
        if warned and "double" not in name:
            # Columns that differ by less than the rounding of their offsets are dependent.
            offset = max(
                1 + truth.total_weight * truth.mean**2 / np.maximum(np.diag(truth.A), 1e-300)
            )
            limit = min(1e9, 1e14 / float(offset) ** 0.5) if gf.RankWarning in warned else 1e9
            assert condition(truth) > limit, (seed, name, warned, condition(truth), fit.report)
        if name == "auto":
            rung = "refined" if fit.report.refinements else "direct"
            outcome = ("warned", 0.0) if warned else (f"{fit.report.precision}, {rung}", error)
            miss = abs(exact.rationals(fit.rss) - truth.rss)
            assert warned or miss <= truth.rss / 10**8 + truth.tt / 10**36, (
                seed,
                fit.rss,
                float(truth.rss),
            )
    return outcome


if __name__ == "__main__":
    errors = collections.defaultdict(list)
    for rung, error in map(check, range(int(sys.argv[1]))):
        errors[rung].append(error)
    for rung, found in sorted(errors.items()):
        print(f"{rung:20} {len(found):5} problems, worst error {max(found):.1e}")
