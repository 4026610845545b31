"""Seeded models in which features meet: products, effects, instruments, errors and windows.

They have offsets, uneven weights and uneven noise, and each is checked against `precise`. Run this
file with a count for a long sweep.
"""

import collections
import sys
import warnings
from types import SimpleNamespace

import gramfit as gf
import numpy as np
import pandas as pd
import precise
from model_sweep import RANGES, exact_powers, relative
from precise import floats, numbers

N = 96
ERRORS = ["classical", "HC0", "HC1", "HC2", "HC3", "clustered", "two-way", "Newey-West"]
ERRORS += ["Driscoll-Kraay", "jackknife"]
# The factors f and h; F, the slopes of f on a timestamp; and z, an instrument for x.
KINDS = ["", "f", "fh", "", "f", "rolling", "grouped", "z", "fz", "fF", "fFh", "fFz"]


def indicators(codes):
    return numbers(np.equal.outer(np.asarray(codes), np.unique(codes)).astype(int))


def crossed(A, B):
    return (A[:, :, None] * B[:, None, :]).reshape(len(A), -1)


def terms(form, frame, degree):
    """The basis beside x, and the exact features, of which x is the first."""
    x, g, t = gf.Linear().on("x"), gf.Categorical().on("g"), gf.Polynomial(degree).on("t")
    X, G = numbers(frame[["x"]].to_numpy()), indicators(frame.g)
    T = exact_powers(frame[["t"]].to_numpy(), degree)
    basis, columns = [
        (t, [X, T]),
        (g + t * g, [X, G, crossed(T, G)]),
        (t + g + t * g, [X, G, crossed(T, G)]),
        (g + x * g + t, [X, G, crossed(X, G[:, 1:] - G[:, :1]), T]),
    ][form]
    return basis, np.hstack(columns)


def model(seed):
    rng = np.random.default_rng(seed)
    centre, width = RANGES[rng.integers(len(RANGES))]
    u, row = np.sort(rng.uniform(-0.5, 0.5, N)), np.arange(N)
    frame = pd.DataFrame({"t": centre + (width * u).astype(type(centre * width))})
    frame["x"] = rng.normal(size=N) + rng.choice([0, 1e3, 1e6])
    frame["g"], frame["half"] = row % 3, row // 3 % 2
    for name, levels in {"f": 6, "h": 4, "a": 12, "b": 8}.items():
        frame[name] = rng.permutation(N) % levels
    noise = rng.choice([1, 1e-3, 1e-9]) * np.array([1, 1, rng.choice([1, 1e5])])[frame.g]
    frame["y"] = frame.x - frame.x.mean() + (frame.g + 1) * u**2 + noise * rng.normal(size=N)
    frame["w"] = 10 ** (rng.choice([0, 1, 4]) * rng.uniform(-1, 1, N))
    if rng.random() < 0.2:
        frame.loc[N - 5, "x"] += 1e5
    frame["z"] = frame.x + rng.choice([1e-7, 1]) * rng.normal(size=N) + rng.choice([0, 1e6])
    frame["s"] = rng.choice([0, 2000, 1_700_000_000]) + rng.integers(1000, size=N)
    kind = KINDS[seed % len(KINDS)]
    basis, Phi = terms(rng.integers(3 if "z" in kind else 4), frame, int(rng.integers(2, 4)))
    no_leverages = "h" in kind or "z" in kind
    errors = rng.choice([e for e in ERRORS if not no_leverages or e not in ("HC2", "HC3")])
    return SimpleNamespace(frame=frame, basis=basis, Phi=Phi, kind=kind, errors=errors)


def slope_error(case, truth, kind):
    """The standard error of x's slope, from each row's influence on it."""
    frame, n = case.frame, truth.count
    df = n - len(truth.P) + truth.nullity - 1
    if kind == "classical":
        return (truth.rss / df * truth.inverse[0, 0]).sqrt()
    scores = precise.matmul(truth.Z, truth.inverse[0]) * truth.w * truth.residuals
    if kind in ("HC2", "HC3"):
        return (scores * scores / (1 - truth.leverages()) ** (int(kind[2]) - 1)).sum().sqrt()
    a, b = (np.equal.outer(*[frame[name].to_numpy()] * 2) for name in "ab")
    apart, steps = (np.abs(np.subtract.outer(v, v)) for v in (np.arange(n), frame.a.to_numpy()))
    kernel, factor = {
        "HC0": (apart == 0, 1),
        "HC1": (apart == 0, n / df),
        "clustered": (a, (n - 1) / df * 12 / 11),
        "two-way": (a | b, (n - 1) / df * 8 / 7),
        "Newey-West": (np.maximum(0, 4 - apart), n / df / 4),
        "Driscoll-Kraay": (np.maximum(0, 4 - steps), (n - 1) / df * 12 / 11 / 4),
    }[kind]
    return (scores @ precise.matmul(numbers(kernel.astype(int)), scores) * factor).sqrt()


def exact_fit(case, Phi, rows):
    """With an instrument it is the second stage, whose residuals use x itself."""
    frame, none = case.frame[rows], numbers(np.zeros([Phi.shape[1]] * 2))
    w, y, fitted = frame.w.to_numpy(), frame.y.to_numpy(), Phi[rows].copy()
    if "z" in case.kind:
        fitted[:, 0] = numbers(frame.z.to_numpy())
        fitted[:, 0] = precise.Fit(fitted, frame.x.to_numpy(), w, True, 0, none).predict(fitted)
    truth = precise.Fit(fitted, y, w, True, 0, none)
    truth.residuals = numbers(y) - truth.predict(Phi[rows])
    truth.rss = truth.w @ (truth.residuals * truth.residuals)
    return truth


def jackknife_error(case, Phi, truth):
    slopes = (exact_fit(case, Phi, case.frame.a.to_numpy() != g).coef[0] for g in range(12))
    return (sum((slope - truth.coef[0]) ** 2 for slope in slopes) * 11 / 12).sqrt()


def errors_of(case):
    """Each error over what the contract allows."""
    frame, rows, Phi = case.frame, np.ones(N, bool), case.Phi
    common, x = {"basis": gf.Linear().on("x") + case.basis, "weights": "w"}, 0
    if case.kind in ("rolling", "grouped"):
        rolls, kind = case.kind == "rolling", "classical"
        fits = getattr(gf, case.kind)(frame, "y", 60 if rolls else "half", stderr=True, **common)
        rows = np.arange(N) >= N - 60 if rolls else frame.half.to_numpy() == 1
        slope, stderr = fits.coef[-1, 0], fits.stderr[-1, 0]
        shown = np.arange(N) == N - 1 if rolls else rows
        predictions = fits.predict(frame)[shown]
    else:
        kind, shown = case.errors, rows
        errors = {
            "clustered": gf.Clustered("a"),
            "two-way": gf.Clustered("a", "b"),
            "Newey-West": gf.NeweyWest(3, time=np.arange(N)),
            "Driscoll-Kraay": gf.DriscollKraay(3, time="a"),
            "jackknife": gf.Clustered("a", jackknife=True),
        }.get(kind, kind)
        effects = {name: (name, indicators(frame[name])) for name in "fh"}
        trends = crossed(numbers(frame[["s"]].to_numpy()), indicators(frame.f))
        effects["F"] = gf.Categorical().on("f") * gf.Linear().on("s"), trends
        used = [effects[name] for name in case.kind if name != "z"]
        common |= {"absorb": [given for given, _ in used] or None, "errors": errors}
        if "z" in case.kind:
            fit, x = gf.iv(frame, "y", "x", "z", **common | {"basis": case.basis}), -1
        else:
            fit = gf.least_squares(frame, "y", **common)
        slope, stderr, predictions = fit.coef[x], fit.stderr[x], fit.predict(frame)
        Phi = np.hstack([Phi, *(columns for _, columns in used)])
    y, truth = frame.y.to_numpy()[rows], exact_fit(case, Phi, rows)
    misses = predictions - floats(truth.predict(Phi[shown]))
    refits = kind == "jackknife"
    expected = float(
        jackknife_error(case, Phi, truth) if refits else slope_error(case, truth, kind)
    )
    return {
        "predict": np.abs(misses).max() / y.std() / 1e-8,
        "slope": abs(slope - float(truth.coef[0])) / max(abs(slope), expected) / 1e-9,
        f"stderr, {kind}": relative(stderr, expected) / 1e-8,
    }


def check(seed):
    """Assert the contract. Return the errors over what it allows, or None if the fit warned."""
    case = model(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", gf.WeakInstrumentWarning)
        errors = errors_of(case)
    if caught:
        assert {warning.category for warning in caught} <= {gf.AccuracyWarning, gf.RankWarning}
        return None
    context = seed, case.kind, case.errors, case.basis
    assert all(error <= 1 for error in errors.values()), (context, errors)
    return errors


if __name__ == "__main__":
    worst, warned = collections.Counter(), 0
    for seed in range(int(sys.argv[1])):
        found = check(seed)
        worst, warned = worst | collections.Counter(found), warned + (found is None)
    for name, error in sorted(worst.items()):
        print(f"{name:20} worst error {error:.1e} of what is allowed")
    print("warned:", warned)
