"""Cross-validated lasso paths, and a non-negative fit. The races with glmnet need Rscript.

adelie needs NumPy 1, so give it an environment of its own, and run its races with --only adelie.

Run from the repository root: python -m benchmarks.lasso
"""

import functools
import warnings
from typing import Any

import gramfit as gf
import numpy as np

from .in_r import InR
from .neighbours import Race, Races, run


def _data(rows: int, cols: int, used: int, correlation: float = 0) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, cols))
    X += np.sqrt(correlation / (1 - correlation)) * rng.standard_normal((rows, 1))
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


def _glmnet(X: Any, y: Any) -> Any:
    setup = "suppressMessages(library(glmnet)); x <- as.matrix(d[-1])"
    columns = {"y": y} | {f"x{j}": column for j, column in enumerate(X.T)}
    return InR(columns, setup, "cv.glmnet(x, d$y, nfolds = 5)$lambda.min")


def _adelie(X: Any, y: Any) -> Any:
    import adelie

    scaled, glm = np.asfortranarray(X / X.std(axis=0)), adelie.glm.gaussian(y)
    settings = {"n_folds": 5, "min_ratio": 0.01, "seed": 0, "progress_bar": False}
    return lambda: adelie.cv_grpnet(scaled, glm, n_threads=2, **settings).best_idx


def wide_path(peer: Any, rows: int, cols: int, correlation: float = 0) -> Race:
    """Each side has its own default path, of 100 values over two decades."""
    from sklearn.linear_model import Lasso

    X, y = _data(rows, cols, 20, correlation)

    def converged() -> Any:
        lasso = Lasso(gf.lasso_cv(X, y).lam / rows, tol=1e-14, max_iter=100_000)
        return lasso.fit(X / X.std(axis=0), y).coef_ / X.std(axis=0)

    return Race(lambda: gf.lasso_cv(X, y).coef, peer(X, y), converged)


def non_negative() -> Race:
    from scipy.optimize import nnls

    X, y = _data(200_000, 100, 100)
    return Race(
        lambda: gf.least_squares(X, y, intercept=False, bounds=(0, None)).coef,
        lambda: nnls(X, y)[0],
        None,
    )


_WIDE: dict[str, tuple[Any, ...]] = {
    "500 × 5,000": (500, 5000),
    "1,000 × 2,000, correlation 0.5": (1000, 2000, 0.5),
    "200 × 20,000": (200, 20_000),
}
RACES: Races = {
    "lasso path, 200,000 × 200": (functools.partial(path, 200_000, 200), "LassoCV", 12),
    **{
        f"{shape}, against {name}": (functools.partial(wide_path, peer, *sizes), name, target)
        for name, peer, target in [("glmnet", _glmnet, 3), ("adelie", _adelie, 1)]
        for shape, sizes in _WIDE.items()
    },
    "non-negative fit, 200,000 × 100": (non_negative, "SciPy's nnls", 15),
}

if __name__ == "__main__":
    run(RACES, __doc__)
