"""Least squares in rational arithmetic, and the accuracy contract measured against it."""

import warnings
from fractions import Fraction
from types import SimpleNamespace

import numpy as np


def rationals(values):
    values = np.asarray(values)
    flat = [v if isinstance(v, Fraction) else Fraction(v) for v in values.ravel().tolist()]
    return np.array(flat, dtype=object).reshape(values.shape)


def _integers(values):
    """Whole numbers and one denominator for each column: their products are far quicker."""
    values = rationals(values)
    scale = np.array(
        [np.lcm.reduce(np.array([v.denominator for v in c], object)) for c in values.T], object
    )
    return np.vectorize(int, otypes=[object])(values * scale), scale


def eliminate(A, B):
    """Return one solution X of A·X = B, and the rank of A, which is positive semi-definite."""
    table = np.column_stack([A, B])
    kept = []
    for j in range(len(A)):
        if table[j, j] != 0:
            kept.append(j)
            row = table[j] / table[j, j]
            table = table - np.outer(table[:, j], row)
            table[j] = row
    return table[:, len(A) :].reshape(np.shape(B)), len(kept)


def solve(X, y, lam=0, weights=None, intercept=True, penalty=None):
    """The exact fit, of least norm if there are several."""
    X = np.asarray(X).reshape(len(y), -1)
    m = X.shape[1]
    Z, scale = _integers(np.column_stack([rationals(X), rationals(y), rationals(np.ones(len(y)))]))
    w, w_scale = _integers(
        np.ones((len(y), 1)) if weights is None else np.reshape(weights, (-1, 1))
    )
    S = rationals(Z.T @ (w * Z)) / np.outer(scale, scale) / w_scale[0]
    mean = S[-1, :-1] / S[-1, -1] * int(intercept)
    S, total = S[:-1, :-1] - np.outer(mean, mean) * S[-1, -1], S[-1, -1]
    P = np.eye(m) if penalty is None else np.asarray(penalty)
    G, b = S[:m, :m], S[:m, m]
    A = G + Fraction(lam) * rationals(np.diag(P) if P.ndim == 1 else P)
    coef, rank = eliminate(A, b)
    if rank < m:
        coef = A @ eliminate(A @ A, b)[0]
    rss = S[m, m] - 2 * coef @ b + coef @ G @ coef
    return SimpleNamespace(
        coef=coef, intercept=mean[m] - mean[:m] @ coef, rss=rss, rank=rank,
        G=G, A=A, tt=S[m, m], mean=mean[:m], total_weight=total,
    )  # fmt: skip


def error(coef, truth):
    """The contract's relative error: each coefficient is scaled by its column's norm."""
    squares, diagonal = np.diag(truth.G), np.diag(truth.A)
    share = max((g / a for g, a in zip(squares, diagonal, strict=True) if a), default=0)
    size = max(squares @ truth.coef**2, truth.tt * share**2 / 10**6)
    miss = squares @ (rationals(coef) - truth.coef) ** 2
    return float(miss / size) ** 0.5 if miss else 0.0


def leave_one_out(X, y, lam, weights=None):
    """The weighted mean squared error, by refitting without each row."""
    w = np.ones(len(y)) if weights is None else weights
    total = 0
    for i in range(len(y)):
        fit = solve(X, y, lam, np.where(np.arange(len(y)) == i, 0, w))
        total += Fraction(w[i]) * (Fraction(y[i]) - fit.intercept - rationals(X[i]) @ fit.coef) ** 2
    return float(total / rationals(w).sum())


def with_warnings(function, *args, **kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return function(*args, **kwargs), [warning.category for warning in caught]
