"""Robust errors and absorbed effects. The race with fixest needs Rscript on the PATH.

Run from the repository root: python -m benchmarks.inference
"""

import functools
from typing import Any, Literal

import gramfit as gf
import numpy as np

from .in_r import InR
from .neighbours import Race, Races, run


def _table(rows: int, cols: int, **factors: Any) -> tuple[Any, list[str]]:
    import pandas as pd

    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(cols)]
    shared = sum(rng.standard_normal(codes.max() + 1)[codes] for codes in factors.values())
    frame = pd.DataFrame({name: rng.standard_normal(rows) + shared / 2 for name in names})
    return frame.assign(y=frame.sum(axis=1) + shared + rng.standard_normal(rows), **factors), names


def _codes(rows: int, count: int) -> Any:
    return np.random.default_rng(count).integers(count, size=rows)


def robust(clustered: bool) -> Race:
    import pyfixest

    frame, names = _table(1_000_000, 32, firm=_codes(1_000_000, 10_000))
    basis, formula = gf.Linear().on(names), f"y ~ {' + '.join(names)}"
    ours: gf.Clustered | Literal["HC3"] = gf.Clustered("firm") if clustered else "HC3"
    theirs = {"CRV1": "firm"} if clustered else "HC3"
    return Race(
        lambda: gf.least_squares(frame, "y", basis=basis, errors=ours).stderr,
        lambda: pyfixest.feols(formula, frame, vcov=theirs).se().to_numpy()[1:],
        None,
        1e-4,
    )


def serial() -> Race:
    import statsmodels.api as sm

    frame, names = _table(1_000_000, 32)
    X, y = np.ascontiguousarray(frame[names]), frame.y.to_numpy()
    Z, settings = sm.add_constant(X), {"maxlags": 10, "use_correction": True}
    return Race(
        lambda: gf.least_squares(X, y, errors=gf.NeweyWest(10)).stderr,
        lambda: sm.OLS(y, Z).fit(cov_type="HAC", cov_kwds=settings).bse[1:],
        None,
    )


def two_factors(rows: int = 5_000_000) -> Race:
    frame, names = _table(rows, 5, a=_codes(rows, 100_000), b=_codes(rows, 1000))
    peer = InR(
        dict(frame),
        "suppressMessages(library(fixest)); d$a <- as.integer(d$a); d$b <- as.integer(d$b)",
        f"se(feols(y ~ {' + '.join(names)} | a + b, d, cluster = ~a, nthreads = 2))",
    )
    return Race(
        lambda: gf.least_squares(frame, "y", absorb=["a", "b"], errors=gf.Clustered("a")).stderr,
        peer,
        None,
        1e-5,
    )


def seldom_moving(workers: int = 100_000, years: int = 10, firms: int = 2000) -> Race:
    """Each year, one worker in fifty moves to another firm."""
    import pyfixest

    rng = np.random.default_rng(1)
    moves = rng.integers(firms, size=(workers, years)) * (rng.random((workers, years)) < 0.02)
    firm = (rng.integers(firms, size=(workers, 1)) + moves.cumsum(axis=1)) % firms
    frame, _ = _table(
        workers * years, 2, worker=np.repeat(np.arange(workers), years), firm=firm.ravel()
    )
    return Race(
        lambda: gf.least_squares(frame, "y", absorb=["worker", "firm"]).coef,
        lambda: pyfixest.feols("y ~ x0 + x1 | worker + firm", frame, vcov="iid").coef().to_numpy(),
        None,
        1e-5,
    )


RACES: Races = {
    "HC3, 1,000,000 × 32": (functools.partial(robust, False), "pyfixest", 6),
    "clustered, the same": (functools.partial(robust, True), "pyfixest", 12),
    "Newey–West, 10 lags, the same": (serial, "statsmodels", 20),
    "5,000,000 × 5, 100,000 + 1,000 effects, clustered": (two_factors, "fixest", 4),
    "1,000,000 rows, two weakly connected factors": (seldom_moving, "pyfixest", 5),
}

if __name__ == "__main__":
    run(RACES, __doc__)
