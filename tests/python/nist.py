"""NIST's certified regressions. Run this file with their folder for the table in the docs."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import gramfit as gf
import numpy as np

NAMES = [
    "Filip",
    "Longley",
    "NoInt1",
    "NoInt2",
    "Norris",
    "Pontius",
    *(f"Wampler{i}" for i in range(1, 6)),
]


def load(folder, name):
    text = (Path(folder) / f"{name}.dat").read_text()
    certified = np.array(re.findall(r"^\s*B\d+\s+(\S+)\s+(\S+)\s*$", text, re.M), float)
    table, intercept = np.loadtxt(text.splitlines()[60:]), "NoInt" not in name
    x = table[:, 1:]
    degree = (len(certified) - intercept) // x.shape[1]
    return SimpleNamespace(
        x=x, y=table[:, 0], basis=gf.Polynomial(degree), intercept=intercept,
        powers=np.hstack([x**d for d in range(1, degree + 1)]),
        coef=certified[:, 0], stderr=certified[:, 1],
        r2=float(re.search(r"R-Squared\s+(\S+)", text)[1]),
    )  # fmt: skip


def digits(found, certified):
    """Of the worst value, at most 15. A certified zero is judged absolutely."""
    error = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return float(np.clip(-np.log10(max(error.max(), 1e-15)), 0, 15)) + 0


def coefficients(fit, case):
    return np.append([fit.intercept] * case.intercept, fit.coef)


def _row(case):
    import statsmodels.api as sm
    from sklearn.linear_model import LinearRegression

    A = np.column_stack([np.ones((len(case.y), int(case.intercept))), case.powers])
    peer = LinearRegression(fit_intercept=case.intercept).fit(case.powers, case.y)
    answers = [
        np.linalg.solve(A.T @ A, A.T @ case.y),
        np.linalg.lstsq(A, case.y, rcond=None)[0],
        np.append([peer.intercept_] * case.intercept, peer.coef_),
        sm.OLS(case.y, A).fit(method="qr").params,
        coefficients(gf.least_squares(case.powers, case.y, intercept=case.intercept), case),
    ]
    fit = gf.least_squares(case.x, case.y, basis=case.basis, intercept=case.intercept)
    errors = np.append([fit.intercept_stderr] * case.intercept, fit.stderr)
    return [
        *(digits(a, case.coef) for a in [*answers, coefficients(fit, case)]),
        digits(errors, case.stderr),
    ]


if __name__ == "__main__":
    for name in NAMES:
        print(f"| {name} |", " | ".join(f"{d:.1f}" for d in _row(load(sys.argv[1], name))), "|")
