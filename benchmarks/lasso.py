"""Cross-validated lasso paths, and a non-negative fit.

Run from the repository root: python -m benchmarks.lasso
"""

import functools
import warnings
from typing import Any

import gramfit as gf
import numpy as np

from .neighbours import Race, Races, run


def _data(rows: int, cols: int, used: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, cols))
    return X, X[:, :used] @ rng.standard_normal(used) + rng.standard_normal(rows)


def path(rows: int, cols: int) -> Race:
    """Both sides take 100 values of λ over three decades, and 5 folds."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import Lasso, LassoCV

    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = _data(rows, cols, 20)
    lams = np.abs(X.T @ (y - y.mean())).max() * np.geomspace(1, 1e-3, 100)

    def converged() -> Any:
        alpha = gf.lasso_cv(X, y, lams, standardize=False).lam / rows
        return Lasso(alpha, tol=1e-14, max_iter=100_000).fit(X, y).coef_

    peer = LassoCV(alphas=lams / rows)
    return Race(
        lambda: gf.lasso_cv(X, y, lams, standardize=False).coef,
        lambda: peer.fit(X, y).coef_,
        converged,
    )


def non_negative() -> Race:
    from scipy.optimize import nnls

    X, y = _data(200_000, 100, 100)
    return Race(
        lambda: gf.least_squares(X, y, intercept=False, bounds=(0, None)).coef,
        lambda: nnls(X, y)[0],
        None,
    )


RACES: Races = {
    "lasso path, 200,000 × 200": (functools.partial(path, 200_000, 200), "LassoCV", 12),
    "lasso path, 500 × 5,000": (functools.partial(path, 500, 5000), "LassoCV", 2),
    "non-negative fit, 200,000 × 100": (non_negative, "SciPy's nnls", 15),
}

if __name__ == "__main__":
    run(RACES, __doc__)
