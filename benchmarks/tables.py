"""Categories, formulas, sparse rows and gaps, from the input to the coefficients.

Run from the repository root: python -m benchmarks.tables
"""

import functools
from typing import Any

import gramfit as gf
import numpy as np

from .neighbours import Race, Races, run

LEVELS = [10, 30, 100, 250, 500]


def categories(rows: int = 1_000_000) -> Race:
    import pandas as pd
    from glum import GeneralizedLinearRegressor

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((rows, 10)), columns=[f"x{j}" for j in range(10)])
    y = frame.to_numpy() @ rng.standard_normal(10) + rng.standard_normal(rows)
    for count in LEVELS:
        codes = rng.integers(count, size=rows)
        frame[f"c{count}"] = pd.Categorical.from_codes(codes, [f"{i:03}" for i in range(count)])
        y += rng.standard_normal(count)[codes]
    peer = GeneralizedLinearRegressor(alpha=1 / rows, l1_ratio=0)
    return Race(lambda: gf.ridge(frame, y, 1.0).coef, lambda: peer.fit(frame, y).coef_, None, 1e-5)


def formula(rows: int) -> Race:
    """A large table is raced with the same basis, and a small one with statsmodels."""
    import pandas as pd
    from statsmodels.formula.api import ols

    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(5)]
    frame = pd.DataFrame(rng.standard_normal((rows, 6)), columns=["y", *names])
    frame["city"] = pd.Categorical.from_codes(rng.integers(8, size=rows), list("abcdefgh"))
    text = f"y ~ city + {' + '.join(names)}"
    basis = gf.Categorical(drop_first=True).on("city") + gf.Linear().on(names)

    def peer() -> Any:
        if rows > 1000:
            return gf.least_squares(frame, "y", basis=basis).coef
        return ols(text, frame).fit().params.to_numpy()[1:]

    return Race(lambda: gf.fit(text, frame).coef, peer, None)


def _targets(X: Any) -> Any:
    rng = np.random.default_rng(1)
    return X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(X.shape[0])


def words(tol: float) -> Race:
    """Documents of about 100 words, which follow Zipf's law."""
    from scipy import sparse
    from sklearn.linear_model import Ridge

    rng, (rows, cols) = np.random.default_rng(0), (100_000, 50_000)
    frequency = rng.permutation(1 / np.arange(1, cols + 1))
    document = np.repeat(np.arange(rows, dtype=np.int32), rng.poisson(100, rows))
    word = rng.choice(cols, len(document), p=frequency / frequency.sum()).astype(np.int32)
    X = sparse.csr_array((np.ones(len(word)), (document, word)), (rows, cols))
    y = _targets(X)
    return Race(
        lambda: gf.ridge(X, y, 1.0).coef,
        lambda: Ridge(1.0, tol=tol).fit(X, y).coef_,
        lambda: Ridge(1.0, tol=1e-13).fit(X, y).coef_,
        1e-7,
    )


def sparse_tall() -> Race:
    from scipy import linalg, sparse

    X = sparse.random_array((1_000_000, 1000), density=0.01, format="csr", rng=0)
    y = _targets(X)
    return Race(
        lambda: gf.ridge(X, y, 1.0, intercept=False).coef,
        lambda: linalg.solve((X.T @ X).toarray() + np.eye(1000), X.T @ y, assume_a="pos"),
        None,
    )


def gaps() -> Race:
    rng = np.random.default_rng(0)
    clean = rng.standard_normal((1_000_000, 32))
    X, y, rows = clean.copy(), _targets(clean), rng.random(len(clean)) < 0.01
    X[rows, rng.integers(32, size=rows.sum())] = np.nan
    return Race(
        lambda: gf.ridge(X, y, 1.0, missing="drop").coef,
        lambda: gf.ridge(clean, y, 1.0),
        lambda: gf.ridge(X[~rows], y[~rows], 1.0).coef,
    )


RACES: Races = {
    "1,000,000 rows, 10 numbers and 5 categories": (categories, "glum", 6),
    "a formula, 1,000 rows": (functools.partial(formula, 1000), "statsmodels", 10),
    "the same, 1,000,000 rows": (functools.partial(formula, 10**6), "gramfit, by a basis", 0.95),
    "word counts, 100,000 × 50,000": (functools.partial(words, 1e-10), "Ridge(tol=1e-10)", 2.5),
    "the same, against 4 digits": (functools.partial(words, 1e-4), "Ridge()", 1),
    "sparse 1,000,000 × 1,000, 1% filled": (sparse_tall, "SciPy", 4),
    "1,000,000 × 32, 1% of rows dropped": (gaps, "gramfit, with no gaps", 0.67),
}

if __name__ == "__main__":
    run(RACES, __doc__)
