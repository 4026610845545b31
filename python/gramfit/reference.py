"""The estimators, bases and moons in plain NumPy, to read beside the formulas.

This is the tests' oracle and shares no code with the kernel. It is slow, copies its data, checks
nothing, and is accurate only on well-conditioned problems.
"""

import itertools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._help import parameters_from

__all__ = [
    "additive",
    "bayes",
    "bspline",
    "categorical",
    "fourier",
    "gaussian",
    "glm",
    "gram",
    "halfmoon",
    "iv",
    "lasso",
    "least_squares",
    "log_evidence",
    "polynomial",
    "product",
    "ridge",
    "ridge_cv",
    "sandwich",
    "sigmoid",
    "smooth",
]

_Array = NDArray[Any]


def _columns(X: Any) -> _Array:
    X = X.toarray() if hasattr(X, "toarray") else X
    return np.asarray(X, dtype=np.float64).reshape(len(X), -1)


def _problem(Phi: Any, t: Any, weights: Any, penalty: Any) -> tuple[_Array, _Array, _Array, _Array]:
    """Return Φ, t, the row weights and P, without the rows of weight 0."""
    Phi, t = _columns(Phi), np.asarray(t, dtype=np.float64)
    w = np.ones(len(t)) if weights is None else np.asarray(weights, dtype=np.float64)
    P = np.eye(Phi.shape[1]) if penalty is None else np.asarray(penalty, dtype=np.float64)
    return Phi[w > 0], t[w > 0], w[w > 0], np.diag(P) if P.ndim == 1 else P


def _split(P: _Array) -> tuple[_Array, _Array, _Array]:
    """Return P's positive eigenvalues, their eigenvectors, and a basis of its null space."""
    values, vectors = np.linalg.eigh(P)
    positive = values > 1e-12 * values.max(initial=0)
    return values[positive], vectors[:, positive], vectors[:, ~positive]


def gram(Phi: Any, *, weights: Any = None) -> _Array:
    """Return the Gram matrix ΦᵀWΦ.

    Parameters
    ----------
    Phi : array, shape (N, M)
        The features.
    weights : array, shape (N,), optional
        The row weights, which are the diagonal of W.

    Returns
    -------
    array, shape (M, M)

    Examples
    --------
    >>> gf.reference.gram([3, 4])
    array([[25.]])
    """
    Phi = _columns(Phi)
    result: _Array = Phi.T @ (Phi if weights is None else Phi * np.asarray(weights)[:, None])
    return result


def ridge(
    Phi: Any,
    t: Any,
    lam: Any = 1.0,
    *,
    penalty: Any = None,
    intercept: bool = True,
    weights: Any = None,
) -> SimpleNamespace:
    """Minimise Σ weightᵢ·rᵢ² + λ·wᵀPw, as least squares with √(λP) stacked below √W·Φ.

    Parameters
    ----------
    Phi : array, shape (N, M)
        The features.
    t : array, shape (N,) or (N, K)
        The targets.
    lam : float
        The strength λ of the penalty.
    penalty : array, shape (M,) or (M, M), optional
        The matrix P, or its diagonal. The default is the identity.
    intercept : bool
        Whether to fit an unpenalised intercept.
    weights : array, shape (N,), optional
        The row weights.

    Returns
    -------
    SimpleNamespace
        It has ``coef``, ``intercept``, ``rss`` and ``predict``.

    Examples
    --------
    >>> gf.reference.ridge([-1, 0, 1], [0.0, 1.0, 2.0], lam=2.0).coef
    array([0.5])
    """
    Phi, t, w, P = _problem(Phi, t, weights, penalty)
    T = _columns(t)
    phi_mean, t_mean = (intercept * np.average(a, axis=0, weights=w) for a in (Phi, T))
    A, B = np.sqrt(w)[:, None] * (Phi - phi_mean), np.sqrt(w)[:, None] * (T - t_mean)
    values, vectors, null = _split(P)

    def solve(b: _Array, lam: float) -> Any:
        if lam == np.inf:
            return null @ np.linalg.lstsq(A @ null, b, rcond=1e-10)[0]
        stacked = np.vstack([A, (np.sqrt(lam * values) * vectors).T])
        return np.linalg.lstsq(stacked, np.append(b, 0 * values), rcond=1e-13)[0]

    coef = np.column_stack(list(map(solve, B.T, np.broadcast_to(lam, T.shape[1]))))
    offset, rss = t_mean - phi_mean @ coef, ((B - A @ coef) ** 2).sum(axis=0)
    if t.ndim == 1:
        coef, offset, rss = coef[:, 0], offset[0], rss[0]
    return SimpleNamespace(
        coef=coef, intercept=offset, rss=rss, predict=lambda X: _columns(X) @ coef + offset
    )


@parameters_from(ridge)
def lasso(
    Phi: Any,
    t: Any,
    lam: float = 1.0,
    *,
    l1_ratio: float = 1.0,
    standardize: bool = True,
    bounds: tuple[Any, Any] = (None, None),
    intercept: bool = True,
    weights: Any = None,
) -> SimpleNamespace:
    """Minimise ½Σ weightᵢ·rᵢ² + λ·(l1_ratio·‖w‖₁ + ½(1 − l1_ratio)·‖w‖²), by coordinates.

    Parameters
    ----------
    Phi, t, lam, intercept, weights
        As for `ridge`.
    l1_ratio, standardize, bounds
        Those of `gramfit.lasso`.

    Returns
    -------
    SimpleNamespace
        It has what `ridge` returns.

    Examples
    --------
    >>> gf.reference.lasso([-1, 0, 1], [0.0, 1.0, 2.0], standardize=False).coef
    array([0.5])
    """
    Phi, t, w, _ = _problem(Phi, t, weights, None)
    phi_mean, t_mean = (intercept * np.average(a, axis=0, weights=w) for a in (Phi, t))
    A, b = np.sqrt(w)[:, None] * (Phi - phi_mean), np.sqrt(w) * (t - t_mean)
    G, c, coef = A.T @ A, A.T @ b, np.zeros(A.shape[1])
    lower, upper = (
        np.broadcast_to(none if side is None else side, coef.shape)
        for side, none in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    scale = np.sqrt(np.average((Phi - np.average(Phi, 0, w)) ** 2, 0, w)) ** int(standardize)
    for _ in range(100_000):
        before = coef.copy()
        for j in range(len(coef)):
            slope = c[j] - G[j] @ coef + G[j, j] * coef[j]
            shrunk = np.sign(slope) * max(abs(slope) - lam * l1_ratio * scale[j], 0)
            best = shrunk and shrunk / (G[j, j] + lam * (1 - l1_ratio) * scale[j] ** 2)
            coef[j] = min(max(best, lower[j]), upper[j])
        if np.abs(coef - before).max() <= 1e-15 * np.abs(coef).max():
            break
    offset, rss = t_mean - phi_mean @ coef, ((b - A @ coef) ** 2).sum()
    return SimpleNamespace(
        coef=coef, intercept=offset, rss=rss, predict=lambda X: _columns(X) @ coef + offset
    )


def _add_covariance(fit: SimpleNamespace, full: _Array, intercept: bool) -> SimpleNamespace:
    """``full`` covers the coefficients and then the intercept, if there is one."""
    m = len(fit.coef)
    full = full if intercept else np.pad(full, (0, 1))
    fit.cov, fit.intercept_cov = full[:m, :m], full[:m, m]
    fit.stderr, fit.intercept_stderr = np.sqrt(np.diag(fit.cov)), np.sqrt(full[m, m])

    def predict_std(X: Any, noise: bool = True) -> Any:
        Z = _with_ones(_columns(X), True)
        return np.sqrt(((Z @ full) * Z).sum(axis=1) + noise * fit.noise_var)

    fit.predict_std = predict_std
    return fit


def _with_ones(Phi: _Array, intercept: bool) -> _Array:
    return np.column_stack([Phi, np.ones(len(Phi))]) if intercept else Phi


@parameters_from(ridge)
def least_squares(
    Phi: Any, t: Any, *, intercept: bool = True, weights: Any = None
) -> SimpleNamespace:
    """Maximum likelihood. Only a 1-D t gets the statistics.

    Parameters
    ----------
    Phi, t, intercept, weights
        As for `ridge`.

    Returns
    -------
    SimpleNamespace
        It has what `ridge` returns, and statistics named as in `gramfit.LeastSquaresFit`.

    Examples
    --------
    >>> gf.reference.least_squares([1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0]).stderr.round(3)
    array([0.265])
    """
    fit = ridge(Phi, t, 0.0, intercept=intercept, weights=weights)
    Phi, t, w, _ = _problem(Phi, t, weights, None)
    if t.ndim > 1:
        return fit
    Z, n = _with_ones(Phi, intercept), len(t)
    rank = np.linalg.matrix_rank(Z)
    fit.df_resid, fit.noise_var_ml = n - rank, fit.rss / n
    fit.noise_var = fit.rss / (n - rank) if n > rank else np.nan
    fit.r2 = 1 - fit.rss / (w @ (t - intercept * np.average(t, weights=w)) ** 2)
    fit.log_likelihood = (np.log(w).sum() - n * np.log(2 * np.pi * fit.noise_var_ml) - n) / 2
    fit.aic, fit.bic = (cost * rank - 2 * fit.log_likelihood for cost in (2, np.log(n)))
    return _add_covariance(fit, fit.noise_var * np.linalg.pinv(gram(Z, weights=w)), intercept)


def _influence(Z: _Array, instruments: _Array | None) -> _Array:
    """The map from targets to coefficients."""
    fitted = Z if instruments is None else instruments @ np.linalg.lstsq(instruments, Z, 1e-10)[0]
    return np.linalg.pinv(fitted, 1e-10)


@parameters_from(ridge)
def iv(Z: Any, t: Any, instruments: Any, *, weights: Any = None) -> SimpleNamespace:
    """Two-stage least squares. Each matrix has the controls, and any column of ones.

    Parameters
    ----------
    Z : array, shape (N, M)
        The features.
    t, weights
        As for `ridge`.
    instruments : array, shape (N, Q)
        The columns that the features are projected on.

    Returns
    -------
    SimpleNamespace
        It has ``coef``, the classical ``cov``, and the statistic of ``sargan``.

    Examples
    --------
    >>> gf.reference.iv([1, 2], [3.0, 3.0], [1, 1]).coef
    array([2.])
    """
    H = _problem(instruments, t, weights, None)[0]
    Z, t, w, _ = _problem(Z, t, weights, None)
    Z, H, t = np.sqrt(w)[:, None] * Z, np.sqrt(w)[:, None] * H, np.sqrt(w) * t
    influence = _influence(Z, H)
    residuals = t - Z @ (coef := influence @ t)
    rss, explained = residuals @ residuals, residuals @ H @ _influence(H, None) @ residuals
    cov = rss / (len(t) - np.linalg.matrix_rank(Z)) * influence @ influence.T
    return SimpleNamespace(coef=coef, cov=cov, sargan=len(t) * explained / rss)


@parameters_from(ridge)
def sandwich(
    Z: Any,
    t: Any,
    errors: str,
    *,
    weights: Any = None,
    clusters: Sequence[Any] = (),
    lags: int = 0,
    instruments: Any = None,
) -> _Array:
    """The robust covariance of least squares on Z, which has any column of ones that is wanted.

    Multi-way clusters are not repaired.

    Parameters
    ----------
    Z : array, shape (N, M)
        The features.
    t, weights
        As for `ridge`.
    errors : str
        "HC0" to "HC3", "clustered", "jackknife", "Newey-West" or "Driscoll-Kraay".
    clusters : list of arrays of shape (N,)
        Each row's cluster, in each way. For Driscoll-Kraay it is the row's time.
    lags : int
        The reach of Newey-West and Driscoll-Kraay.
    instruments : array, shape (N, Q), optional
        With these it is the covariance of `iv`.

    Returns
    -------
    array, shape (M, M)

    Examples
    --------
    >>> gf.reference.sandwich([1, 1], [0.0, 2.0], "HC0")
    array([[0.5]])
    """
    present = slice(None) if weights is None else np.asarray(weights) > 0
    labels = [np.unique(np.asarray(each)[present], return_inverse=True)[1] for each in clusters]
    H = None if instruments is None else _problem(instruments, t, weights, None)[0]
    Z, t, w, _ = _problem(Z, t, weights, None)
    Z, t, H = np.sqrt(w)[:, None] * Z, np.sqrt(w) * t, H if H is None else np.sqrt(w)[:, None] * H
    influence = _influence(Z, H)
    residuals, leverage = t - Z @ (influence @ t), np.einsum("nm,mn->n", Z, influence)
    n, df = len(t), len(t) - round(leverage.sum())
    fewest = n if errors == "Newey-West" else min((each.max() + 1 for each in labels), default=n)
    if errors == "jackknife":
        rests = (labels[0] != g for g in range(fewest))
        each = [_influence(Z[rest], H if H is None else H[rest]) @ t[rest] for rest in rests]
        changes = np.array(each) - influence @ t
        return np.asarray(changes.T @ changes * (fewest - 1) / fewest)
    if errors == "clustered":
        together = np.any([each[:, None] == each for each in labels], axis=0)
        kernel = together * (n - 1) / df * fewest / (fewest - 1)
    elif errors in ("Newey-West", "Driscoll-Kraay"):
        steps = labels[0] if errors == "Driscoll-Kraay" else np.arange(n)
        apart = np.abs(np.subtract.outer(steps, steps))
        kernel = np.maximum(0, 1 - apart / (lags + 1)) * (n - 1) / df * fewest / (fewest - 1)
    else:
        power = {"HC2": 1, "HC3": 2}.get(errors, 0)
        kernel = np.diag((n / df if errors == "HC1" else 1) / (1 - leverage) ** power)
    result: _Array = (influence * residuals) @ kernel @ (influence * residuals).T
    return result


@parameters_from(ridge)
def log_evidence(
    Phi: Any,
    t: Any,
    noise_var: float,
    prior_var: float,
    *,
    penalty: Any = None,
    intercept: bool = True,
    weights: Any = None,
) -> float:
    """The density of t ~ N(Fβ, σ²W⁻¹ + σ_w²·ΦP⁺Φᵀ), integrated over the flat β.

    Parameters
    ----------
    Phi, t, penalty, intercept, weights
        As for `ridge`.
    noise_var, prior_var : float
        The variances of the noise and of the prior.

    Returns
    -------
    float
        The logarithm of that density.

    Examples
    --------
    >>> round(gf.reference.log_evidence([0], [0.0], 1.0, 1.0, intercept=False), 3)
    -0.919
    """
    Phi, t, w, P = _problem(Phi, t, weights, penalty)
    values, vectors, null = _split(P)
    F = _with_ones(Phi @ null, intercept)
    C = np.diag(noise_var / w) + prior_var * (Phi @ vectors / values) @ (Phi @ vectors).T
    H = F.T @ np.linalg.solve(C, F)
    r = t - F @ np.linalg.solve(H, F.T @ np.linalg.solve(C, t))
    log_dets = np.linalg.slogdet(2 * np.pi * C)[1] + np.linalg.slogdet(H / (2 * np.pi))[1]
    return float(-(log_dets + r @ np.linalg.solve(C, r)) / 2)


@parameters_from(ridge)
def bayes(
    Phi: Any,
    t: Any,
    *,
    noise_var: float,
    prior_var: float,
    prior_mean: Any = 0.0,
    penalty: Any = None,
    intercept: bool = True,
    weights: Any = None,
) -> SimpleNamespace:
    """The posterior of a 1-D t for given variances. Maximise `log_evidence` to choose them.

    Parameters
    ----------
    Phi, t, penalty, intercept, weights
        As for `ridge`.
    noise_var, prior_var : float
        The variances of the noise and of the prior.
    prior_mean : float or array of shape (M,)
        The mean of the prior.

    Returns
    -------
    SimpleNamespace
        Its attributes are named as in `gramfit.Posterior`.

    Examples
    --------
    >>> gf.reference.bayes([-1, 0, 1], [0.0, 1.0, 2.0], noise_var=1.0, prior_var=0.5).stderr
    array([0.5])
    """
    Phi, t, w, P = _problem(Phi, t, weights, penalty)
    mean, lam = np.broadcast_to(prior_mean, len(P)), noise_var / prior_var
    model: dict[str, Any] = {"penalty": P, "intercept": intercept, "weights": w}
    fit = ridge(Phi, t - Phi @ mean, lam, **model)
    fit.coef += mean
    fit.noise_var, fit.prior_var, fit.lam = noise_var, prior_var, lam
    fit.log_evidence = log_evidence(Phi, t - Phi @ mean, noise_var, prior_var, **model)
    A = gram(_with_ones(Phi, intercept), weights=w) + lam * np.pad(P, (0, int(intercept)))
    return _add_covariance(fit, noise_var * np.linalg.inv(A), intercept)


def _additive_at(
    Phi: _Array, t: _Array, w: _Array, penalties: _Array, lams: _Array, intercept: bool
) -> SimpleNamespace:
    """The posterior at these λ, with the noise variance that has the greatest evidence."""
    Z, infinite = _with_ones(Phi, intercept), lams == np.inf
    mean = intercept * np.average(Phi, axis=0, weights=w)
    # λ = ∞ confines w to its penalty's null space. Of the rest, the flat directions that
    # the data cannot see either are left out, which gives the answer of least norm.
    allowed = _split(penalties[infinite].sum(axis=0))[2]
    _, penalised, flat = _split(allowed.T @ penalties[~infinite & (lams > 0)].sum(axis=0) @ allowed)
    penalised, flat = allowed @ penalised, allowed @ flat
    _, values, seen = np.linalg.svd((Phi - mean) @ flat, full_matrices=False)
    flat = flat @ seen[values > 1e-9 * np.linalg.norm(Phi)].T
    axes = np.pad(np.hstack([penalised, flat]), (0, int(intercept)))
    axes[len(Phi.T) :, -1:] = 1

    r = penalised.shape[1]
    P = penalised.T @ np.tensordot(lams[~infinite], penalties[~infinite], 1) @ penalised
    G = gram(Z @ axes, weights=w)
    A = G + np.pad(P, (0, len(G) - r))
    x = np.linalg.solve(A, (Z @ axes).T @ (w * t))
    coef, df = axes @ x, len(t) - (len(G) - r)
    fit = SimpleNamespace(
        coef=coef[: len(Phi.T)], intercept=coef[-1] if intercept else 0.0, lams=lams
    )
    fit.rss, fit.edf = w @ (t - Z @ coef) ** 2, np.trace(np.linalg.solve(A, G))
    fit.noise_var = (fit.rss + x[:r] @ P @ x[:r]) / df
    log_dets = np.linalg.slogdet(A)[1] - np.linalg.slogdet(P)[1] - np.log(w).sum()
    fit.log_evidence = -(df * (np.log(2 * np.pi * fit.noise_var) + 1) + log_dets) / 2
    fit.predict = lambda X: _columns(X) @ fit.coef + fit.intercept
    return _add_covariance(fit, fit.noise_var * axes @ np.linalg.solve(A, axes.T), intercept)


@parameters_from(ridge)
def additive(
    Phi: Any,
    t: Any,
    penalties: Sequence[Any],
    lams: Sequence[float | None] | None = None,
    *,
    intercept: bool = True,
    weights: Any = None,
) -> SimpleNamespace:
    """The posterior of a 1-D t under the penalty Σ λⱼ·Pⱼ, for M × M matrices Pⱼ or their diagonals.

    Each λ that is None maximises the evidence: one at a time, on grids that become finer.

    Parameters
    ----------
    Phi, t, intercept, weights
        As for `ridge`.
    penalties : list of arrays of shape (M,) or (M, M)
        The matrices Pⱼ.
    lams : list, optional
        A λ or None for each.

    Returns
    -------
    SimpleNamespace
        Its attributes are named as in `gramfit.AdditiveFit`.

    Examples
    --------
    >>> gf.reference.additive([-1, 0, 1], [0.0, 1.0, 2.0], [[1.0]], [2.0]).coef
    array([0.5])
    """
    matrices = np.array([_problem(Phi, t, weights, P)[3] for P in penalties])
    Phi, t, w, _ = _problem(Phi, t, weights, None)
    matrices = matrices.reshape(-1, len(Phi.T), len(Phi.T))
    given = np.array([None] * len(matrices) if lams is None else lams, dtype=np.float64)
    sizes = np.array([w @ Phi**2 @ (np.diag(P) > 0) / np.trace(P) for P in matrices])
    best = _additive_at(Phi, t, w, matrices, np.where(np.isnan(given), sizes, given), intercept)
    for step in np.repeat(4.0 ** -np.arange(9), 3):
        for j in np.flatnonzero(np.isnan(given)):
            coarse = step == 1 or best.lams[j] == np.inf
            grid = (
                sizes[j] * np.exp(np.arange(-14, 15))
                if coarse
                else best.lams[j] * np.exp(step * np.arange(-3, 4))
            )
            for lam in [np.inf, *grid]:
                lams_tried = np.where(np.arange(len(given)) == j, lam, best.lams)
                tried = _additive_at(Phi, t, w, matrices, lams_tried, intercept)
                best = tried if tried.log_evidence > best.log_evidence else best
    return best


@parameters_from(ridge)
def glm(
    Phi: Any,
    t: Any,
    family: Any,
    *,
    lam: float = 0.0,
    l1_ratio: float = 0.0,
    penalty: Any = None,
    offset: Any = 0.0,
    intercept: bool = True,
    weights: Any = None,
) -> SimpleNamespace:
    """Minimise half the deviance plus a penalty, by iteratively reweighted least squares.

    The optimum must be finite. A binomial t holds shares from 0 to 1.

    Parameters
    ----------
    Phi, t, lam, penalty, intercept, weights
        As for `ridge`.
    family, l1_ratio, offset
        Those of `gramfit.glm`. Nothing is standardised.

    Returns
    -------
    SimpleNamespace
        Its attributes are named as in `gramfit.GLMFit`, with classical errors. It also has the
        ``working_weights`` and ``working_targets`` of the last step.

    Examples
    --------
    >>> gf.reference.glm([0, 0, 1, 1], [1, 3, 5, 7], "poisson").predict([0, 1])
    array([2., 6.])
    """
    present = np.ones(len(t), bool) if weights is None else np.asarray(weights) > 0
    offset = np.broadcast_to(offset, len(t))[present]
    Phi, t, w, P = _problem(Phi, t, weights, penalty)
    logit, power = family == "binomial", getattr(family, "power", 2 if family == "gamma" else 1)

    def mean_of(eta: _Array) -> Any:
        return np.exp(-np.logaddexp(0, -eta) if logit else eta)

    eta = np.log((t + 0.5) / (1.5 - t) if logit else (t + t.mean()) / 2)
    for _ in range(200):
        mean = mean_of(eta)
        if logit:
            score, expected = t - mean, mean * (1 - mean)
            curvature = expected
        else:
            score, expected = (t - mean) * mean ** (1 - power), mean ** (2 - power)
            curvature = expected + (power - 1) * score
        curvature = np.maximum(curvature, 1e-4 * np.abs(score))  # Far rows would swamp the QR.
        z, common = eta - offset + score / curvature, {"intercept": intercept}
        if lam and l1_ratio:
            own = {"l1_ratio": l1_ratio, "standardize": False, "weights": w * curvature}
            fit = lasso(Phi, z, lam, **own, **common)  # type: ignore[arg-type]
        else:
            fit = ridge(Phi, z, lam, penalty=P, weights=w * curvature, **common)
        step = fit.predict(Phi) + offset - eta
        if (size := np.abs(step).max()) < 1e-13:
            break
        eta += step / max(1, size / 2)

    def times_log(a: _Array, b: _Array) -> Any:
        return a * np.log(np.where(a > 0, a, 1) / np.where(a > 0, b, 1))

    if logit:
        half = times_log(t, mean) + times_log(1 - t, mean_of(-eta))
    elif power in (1, 2):
        half = times_log(t, mean) - t + mean if power == 1 else t / mean - 1 - np.log(t / mean)
    else:
        a, b = 1 - power, 2 - power
        half = t**b / (a * b) - t * mean**a / a + mean**b / b
    G = gram(_with_ones(Phi, intercept), weights=w * expected)
    inverse = np.linalg.pinv(G + lam * np.pad(P, (0, int(intercept))), hermitian=True)
    fit.deviance, fit.edf = 2 * w @ half, np.trace(inverse @ G)
    known = family in ("binomial", "poisson")
    fit.dispersion = 1.0 if known else w @ (score**2 / expected) / (len(t) - fit.edf)
    fit.working_weights, fit.working_targets = w * expected, eta - offset + score / expected
    fit.noise_var, fit.linear_predictor = 0.0, fit.predict
    fit.predict = lambda X, offset=0.0: mean_of(fit.linear_predictor(X) + offset)
    fit.linear_predictor_std = _add_covariance(fit, fit.dispersion * inverse, intercept).predict_std
    return fit


def _splits(cv: Any, Phi: Any, t: Any) -> list[tuple[Any, Any]]:
    """The training rows and the test rows of each fold."""
    rows = np.arange(len(t))
    if isinstance(cv, str):
        cv = rows
    elif isinstance(cv, int):
        cv = np.repeat(np.arange(cv), [len(part) for part in np.array_split(rows, cv)])
    cv = list(cv.split(Phi, t) if hasattr(cv, "split") else cv)
    if isinstance(cv[0], tuple | list):
        return [(rows[train], rows[test]) for train, test in cv]
    return [(rows[np.asarray(cv) != fold], rows[np.asarray(cv) == fold]) for fold in np.unique(cv)]


@parameters_from(ridge)
def ridge_cv(
    Phi: Any,
    t: Any,
    lams: Sequence[float],
    *,
    cv: Any = "loo",
    penalty: Any = None,
    intercept: bool = True,
    weights: Any = None,
) -> SimpleNamespace:
    """Score each λ by refitting on each training set, or by GCV, and fit at the best.

    Parameters
    ----------
    Phi, t, penalty, intercept, weights
        As for `ridge`.
    lams, cv
        Those of `gramfit.ridge_cv`.

    Returns
    -------
    SimpleNamespace
        It has what `ridge` returns, with ``lam`` and ``scores``.

    Examples
    --------
    >>> float(gf.reference.ridge_cv([1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0], [0.1, 100.0]).lam)
    0.1
    """
    n = len(t)
    present = np.ones(n, dtype=bool) if weights is None else np.asarray(weights) > 0
    place = np.cumsum(present) - 1
    splits = [[place[rows][present[rows]] for rows in pair] for pair in _splits(cv, Phi, t)]
    Phi, t, w, P = _problem(Phi, t, weights, penalty)

    def fit(target: _Array, lam: float, rows: Any = slice(None)) -> SimpleNamespace:
        return ridge(Phi[rows], target[rows], lam, penalty=P, intercept=intercept, weights=w[rows])

    def effective_df(lam: float) -> Any:
        return np.trace(fit(np.eye(len(t)), lam).predict(Phi))

    def score(lam: float) -> Any:
        if isinstance(cv, str) and cv == "gcv":
            return fit(t, lam).rss / w.sum() / (1 - effective_df(lam) / len(t)) ** 2
        errors = (
            w[test] @ (t[test] - fit(t, lam, train).predict(Phi[test])) ** 2
            for train, test in splits
            if len(test)
        )
        return sum(errors) / sum(w[test].sum() for _, test in splits)

    scores = np.array([score(lam) for lam in lams])
    best = -min(zip(_columns(scores).mean(axis=1), -np.asarray(lams), strict=True))[1]
    result = fit(t, best)
    result.lam, result.scores = best, scores
    result.effective_df = np.array([effective_df(lam) for lam in lams])
    return result


def polynomial(X: Any, degree: int) -> _Array:
    """The features of `gramfit.Polynomial`.

    Parameters
    ----------
    X : array, shape (N, D)
        The columns.
    degree
        Those of `gramfit.Polynomial`.

    Returns
    -------
    array, shape (N, M)

    Examples
    --------
    >>> gf.reference.polynomial([2.0], 3)
    array([[2., 4., 8.]])
    """
    X = _columns(X)
    terms = (
        X[:, list(inputs)].prod(axis=1, keepdims=True)
        for d in range(1, degree + 1)
        for inputs in itertools.combinations_with_replacement(range(X.shape[1]), d)
    )
    return np.hstack([X[:, :0], *terms])


def gaussian(X: Any, centers: Any, width: float) -> _Array:
    """The features of `gramfit.Gaussian`.

    Parameters
    ----------
    X : array, shape (N, D)
        The columns.
    centers, width
        Those of `gramfit.Gaussian`.

    Returns
    -------
    array, shape (N, M)

    Examples
    --------
    >>> gf.reference.gaussian([0.0], [0.0, 1.0], 1.0).round(3)
    array([[1.   , 0.607]])
    """
    squares = ((_columns(X)[:, None, :] - _columns(centers)) ** 2).sum(axis=2)
    result: _Array = np.exp(-squares / (2 * width**2))
    return result


def sigmoid(x: Any, centers: Any, width: float) -> _Array:
    """The features of `gramfit.Sigmoid`.

    Parameters
    ----------
    x : array, shape (N,)
        The column.
    centers, width
        Those of `gramfit.Sigmoid`.

    Returns
    -------
    array, shape (N, M)

    Examples
    --------
    >>> gf.reference.sigmoid([0.0], [0.0], 1.0)
    array([[0.5]])
    """
    result: _Array = np.exp(-np.logaddexp(0, -(_columns(x) - np.asarray(centers)) / width))
    return result


def fourier(x: Any, period: float, harmonics: int) -> _Array:
    """The features of `gramfit.Fourier`.

    Parameters
    ----------
    x : array, shape (N,)
        The column.
    period, harmonics
        Those of `gramfit.Fourier`.

    Returns
    -------
    array, shape (N, M)

    Examples
    --------
    >>> gf.reference.fourier([0.0], 12, 1)
    array([[0., 1.]])
    """
    angles = 2 * np.pi * (_columns(x) % period) / period * np.arange(1, harmonics + 1)
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(angles), -1)


def bspline(x: Any, knots: Any, degree: int = 3) -> _Array:
    """The features of `gramfit.BSpline`, by the Cox-de Boor recurrence.

    Parameters
    ----------
    x : array, shape (N,)
        The column.
    knots, degree
        Those of `gramfit.BSpline`.

    Returns
    -------
    array, shape (N, M)

    Examples
    --------
    >>> gf.reference.bspline([0.25], [0, 1, 2], 1)
    array([[0.75, 0.25, 0.  ]])
    """
    x, k, steps = _columns(x), np.asarray(knots, dtype=np.float64), np.arange(1, degree + 1)
    gaps = np.diff(np.unique(k))
    t = np.concatenate([k[0] - steps[::-1] * gaps[0], k, k[-1] + steps * gaps[-1]])
    inside = np.clip(x, k[0], k[-1])
    cell = np.minimum(np.searchsorted(t, inside, side="right"), np.searchsorted(t, k[-1])) - 1
    B = (cell == np.arange(len(t) - 1)).astype(np.float64)
    slope = 0 * B
    for d in steps:
        ratio = B / np.where(t[d:] > t[:-d], t[d:] - t[:-d], np.inf)
        B = (inside - t[: -d - 1]) * ratio[:, :-1] + (t[d + 1 :] - inside) * ratio[:, 1:]
        slope = d * (ratio[:, :-1] - ratio[:, 1:])
    result: _Array = B + (x - inside) * slope
    return result


def smooth(
    x: Any, k: int = 20, *, degree: int = 3, order: int = 2, period: float | None = None
) -> tuple[_Array, _Array]:
    """The features of `gramfit.Smooth` fitted to x, and its penalty.

    Parameters
    ----------
    x : array, shape (N,)
        The column.
    k, degree, order, period
        Those of `gramfit.Smooth`.

    Returns
    -------
    Phi : array, shape (N, k)
    penalty : array, shape (k, k)

    Examples
    --------
    >>> gf.reference.smooth([0.0, 1.0, 2.0], 5)[0].shape
    (3, 5)
    """
    x, D = _columns(x), np.eye(k)
    for _ in range(order):
        D = np.diff(D, axis=0) if period is None else np.roll(D, -1, axis=0) - D
    if period is None:
        return bspline(x, np.linspace(x.min(), x.max(), k - degree + 1), degree), D.T @ D
    B = bspline(x % period, np.linspace(0, period, k + 1), degree)
    B[:, :degree] += B[:, k:]
    return B[:, :k], D.T @ D


def categorical(x: Any, levels: Any = None, *, drop_first: bool = False) -> _Array:
    """The features of `gramfit.Categorical` on one column. An unseen level has none.

    Parameters
    ----------
    x : array, shape (N,)
        The column.
    levels, drop_first
        Those of `gramfit.Categorical`.

    Returns
    -------
    array, shape (N, M)

    Examples
    --------
    >>> gf.reference.categorical(["b"], ["a", "b"])
    array([[0., 1.]])
    """
    levels = sorted(set(x)) if levels is None else list(levels)
    rows = [[value == level for level in levels[drop_first:]] for value in x]
    return np.array(rows, dtype=np.float64)


def product(A: Any, B: Any) -> _Array:
    """The features of ``a * b``, from those of ``a`` and of ``b``.

    Parameters
    ----------
    A, B : array, shape (N, Ma) and (N, Mb)
        The features of the two factors.

    Returns
    -------
    array, shape (N, Ma·Mb)

    Examples
    --------
    >>> gf.reference.product([[1, 2]], [[3, 4]])
    array([[3., 4., 6., 8.]])
    """
    result: _Array = (_columns(A)[:, :, None] * _columns(B)[:, None, :]).reshape(len(A), -1)
    return result


def halfmoon(
    n: int = 800,
    *,
    radius: float = 10.0,
    width: float = 6.0,
    distance: float = 1.0,
    seed: int | None = None,
    shuffle: bool = True,
) -> tuple[_Array, _Array]:
    """The distribution of `gramfit.halfmoon`, drawn from NumPy's generator.

    Parameters
    ----------
    n, radius, width, distance, seed, shuffle
        Those of `gramfit.halfmoon`.

    Returns
    -------
    X : array, shape (n, 2)
    t : array, shape (n,)

    Examples
    --------
    >>> gf.reference.halfmoon(10, seed=0)[0].shape
    (10, 2)
    """
    rng = np.random.default_rng(seed)
    t = np.where(np.arange(n) < (n + 1) // 2, 1.0, -1.0)
    if shuffle:
        rng.shuffle(t)
    rho, theta = rng.uniform(radius - width / 2, radius + width / 2, n), rng.uniform(0, np.pi, n)
    x1 = rho * np.cos(theta) + radius * (t < 0)
    return np.column_stack([x1, t * (rho * np.sin(theta) + distance / 2)]), t
