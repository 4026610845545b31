"""Smooths and random effects beside R's mgcv and lme4. They need Rscript on the PATH.

Run from the repository root: python -m benchmarks.additive
"""

from typing import Any

import gramfit as gf
import numpy as np

from .in_r import InR
from .neighbours import Race, Races, run

_SHOWN = 100  # The fitted values that are compared.


def _fitted(fit: str) -> str:
    return f"head(fitted({fit}), {_SHOWN})"


def _four_curves(rows: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.random((rows, 4))
    a, b, c, _ = X.T
    curves = 2 * np.sin(np.pi * a) + np.exp(2 * b) + 1e4 * c**3 * (1 - c) ** 10
    return X, curves + rng.normal(0, 2, rows)


def _smooths_of(X: Any, y: Any) -> Any:
    return gf.additive(X, y, basis=gf.Smooth(20)).predict(X[:_SHOWN])


def smooths() -> Race:
    X, y = _four_curves(1_000_000)
    terms = " + ".join(f's({name}, bs = "ps", k = 20)' for name in "abcd")
    peer = InR(
        dict(zip("abcdy", [*X.T, y], strict=True)),
        "suppressMessages(library(mgcv))",
        _fitted(f"bam(y ~ {terms}, data = d, discrete = TRUE, nthreads = 2)"),
    )
    return Race(lambda: _smooths_of(X, y), peer, None, 1e-2)  # mgcv bins the inputs.


def ten_times_the_rows() -> Race:
    X, y = _four_curves(10_000_000)
    return Race(
        lambda: _smooths_of(X, y), lambda: _smooths_of(X[:1_000_000], y[:1_000_000]), None, 1e-2
    )


def random_intercepts(rows: int = 1_000_000, groups: int = 100_000) -> Race:
    import pandas as pd

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((rows, 5)), columns=list("abcde"))
    codes = rng.integers(groups, size=rows)
    frame["y"] = frame.sum(axis=1) + rng.standard_normal(groups)[codes] + rng.standard_normal(rows)
    peer = InR(
        {**frame, "g": codes},
        "suppressMessages(library(lme4)); d$g <- factor(d$g)",
        _fitted("lmer(y ~ a + b + c + d + e + (1 | g), data = d)"),
    )
    frame["g"] = pd.Categorical(codes)
    basis = gf.Linear().on(list("abcde")) + gf.Categorical().on("g").shrunk()
    return Race(
        lambda: gf.additive(frame, "y", basis=basis).predict(frame[:_SHOWN]), peer, None, 1e-4
    )


def crossed(*keys: str) -> Race:
    """Students' ratings of lecturers at ETH Zürich, which lme4 has as InstEval."""
    import pandas as pd

    names, setup = ["y", "service", *keys], "suppressMessages(library(lme4))"
    columns = ", ".join(f"InstEval${name}" for name in names)
    values = InR({"none": [0]}, setup, f"sapply(list({columns}), as.integer)")()
    frame = pd.DataFrame(dict(zip(names, values.reshape(len(names), -1), strict=True)))
    theirs = " + ".join(f"(1 | {key})" for key in keys)
    peer = InR({"none": [0]}, setup, _fitted(f"lmer(y ~ service + {theirs}, InstEval)"))
    formula = "y ~ service + " + " + ".join(f"re({key})" for key in keys)
    return Race(lambda: gf.fit(formula, frame).predict(frame[:_SHOWN]), peer, None, 1e-4)


def one_small_smooth() -> Race:
    X, y = _four_curves(200)
    peer = InR(
        {"x": X[:, 2], "y": y},
        "suppressMessages(library(mgcv))",
        _fitted('gam(y ~ s(x, bs = "ps", k = 20), data = d, method = "REML")'),
    )
    return Race(lambda: _smooths_of(X[:, 2], y), peer, None, 1e-2)


RACES: Races = {
    "four smooths of 20, 1,000,000 rows": (smooths, "bam(discrete=TRUE)", 30),
    "the same, 10,000,000 rows": (ten_times_the_rows, "gramfit, on a tenth", 0.091),
    "100,000 random intercepts and 5 slopes, 1,000,000 rows": (random_intercepts, "lmer", 20),
    "two crossed random effects, `InstEval`": (lambda: crossed("s", "d"), "lmer", 4),
    "three of them": (lambda: crossed("s", "d", "dept"), "lmer", 1),
    "one smooth, 200 rows": (one_small_smooth, "gam", 1),
}

if __name__ == "__main__":
    run(RACES, __doc__)
