"""Logistic and Poisson regression, beside peers at a tolerance of 1e-8. mgcv needs Rscript.

Run from the repository root: python -m benchmarks.glm
"""

import functools
from typing import Any

import gramfit as gf
import numpy as np

from .in_r import InR
from .inference import GRAPHS, ROWS, YEARS
from .neighbours import Race, Races, run
from .tables import LEVELS
from .timing import best_times

_TOLERANCE = 1e-8


def _successes(rng: Any, eta: Any) -> Any:
    return (rng.random(len(eta)) < 1 / (1 + np.exp(-eta))) * 1.0


def logistic(rows: int, cols: int) -> Race:
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, cols))
    y = _successes(rng, X @ rng.normal(0, 1.5 / cols**0.5, cols))

    def peer(solver: str) -> Any:
        return LogisticRegression(C=np.inf, solver=solver, tol=_TOLERANCE).fit(X, y).coef_[0]

    solvers = {name: functools.partial(peer, name) for name in ("lbfgs", "newton-cholesky")}
    times = best_times(solvers)
    fastest = solvers[min(times, key=times.__getitem__)]
    return Race(lambda: gf.glm(X, y, "binomial").coef, fastest, None, 1e-5)


def categories(errors: Any) -> Race:
    import pandas as pd
    from glum import GeneralizedLinearRegressor

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((ROWS, 10)), columns=[f"x{j}" for j in range(10)])
    eta = frame.to_numpy() @ rng.normal(0, 0.1, 10)
    for count in LEVELS:
        codes = rng.integers(count, size=ROWS)
        frame[f"c{count}"] = pd.Categorical.from_codes(codes, [f"{i:03}" for i in range(count)])
        eta += rng.normal(0, 0.2, count)[codes]
    y = rng.poisson(np.exp(eta)) * 1.0
    peer = GeneralizedLinearRegressor(
        family="poisson", alpha=0, drop_first=True, gradient_tol=_TOLERANCE
    )
    return Race(
        lambda: gf.glm(frame, y, "poisson", errors=errors).coef[:10],
        lambda: peer.fit(frame, y).coef_[:10],
        None,
        1e-5,
    )


def absorbed() -> Race:
    import fereg
    import pandas as pd

    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(5)]
    worker, year = np.divmod(np.arange(ROWS), YEARS)
    factors = {"worker": worker, "year": year, "firm": GRAPHS["at random"]()}
    shared = sum(rng.normal(0, 0.3, codes.max() + 1)[codes] for codes in factors.values())
    frame = pd.DataFrame({name: rng.standard_normal(ROWS) + shared / 2 for name in names})
    frame = frame.assign(y=rng.poisson(np.exp(frame.sum(axis=1) / 10 + shared)), **factors)
    formula = f"y ~ {' + '.join(names)} | worker + firm + year"
    lean: dict[str, Any] = {"lean": True, "copy_data": False, "store_data": False}
    return Race(
        lambda: gf.fit(formula, frame, family="poisson").coef,
        lambda: fereg.fepois(formula, frame, "HC1", iwls_tol=_TOLERANCE, **lean).coef().to_numpy(),
        None,
        1e-5,
    )


def smooths() -> Race:
    rng = np.random.default_rng(0)
    X = rng.random((ROWS, 4))
    a, b, c, _ = X.T
    y = _successes(rng, np.sin(np.pi * a) + np.exp(2 * b) / 2 + 3e3 * c**3 * (1 - c) ** 10 - 3)
    terms = " + ".join(f's({name}, bs = "ps", k = 20)' for name in "abcd")
    peer = InR(
        dict(zip("abcdy", [*X.T, y], strict=True)),
        "suppressMessages(library(mgcv))",
        f"head(fitted(bam(y ~ {terms}, binomial, d, discrete = TRUE, nthreads = 2)), 100)",
    )

    def ours() -> Any:
        return gf.glm(X, y, "binomial", basis=gf.Smooth(20)).predict(X[:100])

    return Race(ours, peer, None, 1e-2)  # mgcv bins the inputs.


RACES: Races = {
    "logistic, 1,000,000 × 32": (functools.partial(logistic, ROWS, 32), "scikit-learn", 5),
    "logistic, 200,000 × 128": (functools.partial(logistic, 200_000, 128), "scikit-learn", 2.5),
    "Poisson, 10 numbers and 5 categories": (functools.partial(categories, "classical"), "glum", 6),
    "the same with HC1 errors, which the peer leaves out": (
        functools.partial(categories, "HC1"),
        "glum",
        6,
    ),
    "Poisson, 5 slopes and 3 absorbed factors": (absorbed, "fereg", 1.5),
    "logistic, four smooths of 20": (smooths, "bam(discrete=TRUE)", 8),
}

if __name__ == "__main__":
    run(RACES, __doc__)
