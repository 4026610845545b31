"""Every timed job, with its peers and its target. compare.py and the asv suite both read this."""

import functools
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import gramfit as gf
import numpy as np

LAMS = np.logspace(-3, 3, 50)

Call = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Workload:
    """Each call takes X and y, and returns numbers that must agree with the first peer's."""

    name: str
    rows: int
    cols: int
    target: float  # Speed over the fastest peer.
    ours: Call
    peers: dict[str, Call]
    flops_per_row: float = 0  # At the least, in the plain algorithm.
    tolerance: float = 1e-8
    dtype: type = np.float64
    order: Literal["C", "F"] = "C"
    correlation: float = 0

    def data(self) -> tuple[Any, Any]:
        """Made in small pieces, so that peak memory shows the job and not its data."""
        rng = np.random.default_rng(0)
        X: Any = np.empty((self.rows, self.cols), self.dtype, self.order)
        y: Any = np.empty(self.rows, self.dtype)
        coef, step = rng.standard_normal(self.cols), 2**17 // self.cols
        for first in range(0, self.rows, step):
            part = rng.standard_normal(X[first : first + step].shape)
            part += np.sqrt(self.correlation / (1 - self.correlation)) * rng.standard_normal(
                (len(part), 1)
            )
            X[first : first + step] = part
            y[first : first + step] = part @ coef + 0.1 * rng.standard_normal(len(part))
        return X, y


def numpy_ridge(X: Any, y: Any) -> Any:
    return np.linalg.solve(X.T @ X + np.eye(X.shape[1], dtype=X.dtype), X.T @ y)


def numpy_dual_ridge(X: Any, y: Any) -> Any:
    return X.T @ np.linalg.solve(X @ X.T + np.eye(len(X)), y)


@functools.cache
def _scipy_routines(dtype: Any) -> Any:
    from scipy.linalg import get_blas_funcs, get_lapack_funcs

    return *get_blas_funcs(("syrk", "gemv", "gemm"), dtype=dtype), get_lapack_funcs(
        "posv", dtype=dtype
    )


def scipy_ridge(X: Any, y: Any) -> Any:
    syrk, gemv, gemm, cholesky_solve = _scipy_routines(X.dtype)
    A, trans = (X, 1) if X.flags.f_contiguous else (X.T, 0)
    G = syrk(1.0, A, trans=trans, lower=1)
    G.flat[:: len(G) + 1] += 1
    if y.ndim == 1:
        b = gemv(1.0, A, y, trans=trans)
    else:
        B, turn = (y, 0) if y.flags.f_contiguous else (y.T, 1)
        b = gemm(1.0, A, B, trans_a=trans, trans_b=turn)
    return cholesky_solve(G, b, lower=1, overwrite_a=1, overwrite_b=1)[1]


def onedal_ridge(X: Any, y: Any) -> Any:
    from sklearnex.linear_model import Ridge

    return Ridge(1.0).fit(X, y).coef_


def _linear_model(name: str, X: Any, y: Any, **arguments: Any) -> Any:
    from sklearn import linear_model

    return getattr(linear_model, name)(**arguments).fit(X, y).coef_


def _statsmodels_errors(X: Any, y: Any) -> Any:
    from statsmodels.api import OLS, add_constant

    return OLS(y, add_constant(X)).fit().bse[1:]


def _expanded_ridge(X: Any, y: Any) -> Any:
    from sklearn.preprocessing import PolynomialFeatures

    return numpy_ridge(PolynomialFeatures(5).fit_transform(X), y)[1:]


@functools.cache
def _fitted(cols: int) -> gf.RidgeFit:
    rng = np.random.default_rng(1)
    return gf.ridge(rng.standard_normal((10 * cols, cols)), rng.standard_normal(10 * cols))


def _numpy_predict(X: Any, _: Any) -> Any:
    fit = _fitted(X.shape[1])
    return X @ fit.coef + fit.intercept


def _ridge(rows: int, cols: int, target: float, note: str = "", **layout: Any) -> Workload:
    peers: dict[str, Call] = {"NumPy": numpy_ridge, "SciPy": scipy_ridge}
    if importlib.util.find_spec("sklearnex"):
        peers["oneDAL"] = onedal_ridge
    name = f"{rows:,} × {cols}{note}"
    # The first two peers fit no intercept, so compare.py checks these against centred data.
    return Workload(
        name,
        rows,
        cols,
        target,
        lambda X, y: gf.ridge(X, y, 1.0).coef,
        peers,
        (cols + 1) * (cols + 2),
        **layout,
    )


SHAPES = [
    _ridge(100, 3, 2),
    _ridge(300, 10, 1.5),
    _ridge(800, 3, 2.5),
    _ridge(10_000, 20, 2),
    _ridge(4_000_000, 3, 6),
    _ridge(2_000_000, 8, 4),
    _ridge(1_000_000, 32, 3.3),
    _ridge(1_000_000, 32, 2, ", column-major", order="F"),
    _ridge(200_000, 128, 2),
    _ridge(50_000, 512, 1.3),
    _ridge(10_000, 2048, 1.1),
    _ridge(200_000, 128, 1.2, ", float32", dtype=np.float32),
    _ridge(50_000, 512, 1.2, ", float32", dtype=np.float32),
    _ridge(1_000_000, 32, 0, ", correlation 0.9", correlation=0.9),
    _ridge(50_000, 512, 0, ", correlation 0.9", correlation=0.9),
]

JOBS = [
    Workload(
        "leave-one-out, 50 λ, 200,000 × 64", 200_000, 64, 45,
        lambda X, y: gf.ridge_cv(X, y, LAMS).coef,
        {"RidgeCV": functools.partial(_linear_model, "RidgeCV", alphas=LAMS)},
        65 * 66 + 2 * 64 * (64 + 2 * 50), 1e-6,
    ),
    Workload(
        "5-fold, 50 λ, 50,000 × 64", 50_000, 64, 400,
        lambda X, y: gf.ridge_cv(X, y, LAMS, cv=5).coef,
        {"RidgeCV(cv=5)": functools.partial(_linear_model, "RidgeCV", alphas=LAMS, cv=5)},
        65 * 66, 1e-5,
    ),
    Workload(
        "evidence, 200,000 × 64", 200_000, 64, 35,
        lambda X, y: gf.bayes(X, y).coef,
        {"BayesianRidge": functools.partial(_linear_model, "BayesianRidge")},
        65 * 66,
    ),
    Workload(
        "standard errors, 200,000 × 64", 200_000, 64, 55,
        lambda X, y: gf.least_squares(X, y).stderr,
        {"statsmodels OLS": _statsmodels_errors},
        65 * 66,
    ),
    Workload(
        "degree-5 polynomial of 2,000,000 × 2", 2_000_000, 2, 8,
        lambda X, y: gf.ridge(X, y, 1.0, basis=gf.Polynomial(5)).coef,
        {"PolynomialFeatures, NumPy": _expanded_ridge},
        21 * 22,
    ),
    Workload(
        "predict, 1,000,000 × 32", 1_000_000, 32, 1,
        lambda X, _: _fitted(32).predict(X),
        {"X @ w + b": _numpy_predict},
        2 * 32,
    ),
    Workload(  # The samples differ, so the labels stand for the answer.
        "halfmoon, 4,000,000 samples", 4_000_000, 2, 3,
        lambda X, _: gf.halfmoon(len(X), seed=0)[1].sum() + 1,
        {"gramfit.reference": lambda X, _: gf.reference.halfmoon(len(X), seed=0)[1].sum() + 1},
    ),
    Workload(
        '"extended", 1,000,000 × 32', 1_000_000, 32, 1,
        lambda X, y: gf.ridge(X, y, 0.0, intercept=False, precision="extended").coef,
        {"numpy.linalg.lstsq": lambda X, y: np.linalg.lstsq(X, y, rcond=None)[0]},
    ),
    Workload(
        "gramfit.sklearn.Ridge, 1,000,000 × 32", 1_000_000, 32, 5,
        lambda X, y: gf.sklearn.Ridge().fit(X, y).coef_,
        {"scikit-learn Ridge": functools.partial(_linear_model, "Ridge")},
        33 * 34,
    ),
]  # fmt: skip
