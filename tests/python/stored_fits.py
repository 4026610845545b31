"""One small fit of each kind, with each kind of covariance. The fixtures hold these."""

import warnings

import gramfit as gf
import numpy as np
import pandas as pd

ROW = np.arange(120)
FRAME = pd.DataFrame({"x": np.sin(ROW * 1.3), "z": np.cos(ROW * 0.7), "g": ROW % 4, "h": ROW % 70})
FRAME["y"] = FRAME.x + FRAME.g + np.sin(FRAME.h**2) + np.sin(ROW**2) / 2
WIDE = np.sin(np.outer(np.arange(1, 7), np.arange(1, 131)) ** 1.5)
XZ = gf.Linear().on(["x", "z"])
TERMS = (gf.Gaussian([0, 1], 2) + gf.Sigmoid([0], 1) + gf.Fourier(7, 1) + gf.Constant()).on(
    "x"
) + gf.BSpline([-1, 0, 2], 2).on("z") * gf.Categorical(drop_first=True).on("g")


def fitted(version=3):
    """Those whose names start with "wide" are of WIDE, and the others of FRAME."""
    x, levels = gf.Linear().on("x"), gf.Categorical(unseen="zero").on("h")
    with warnings.catch_warnings(action="ignore", category=gf.RankWarning):
        fits = {
            "robust": gf.least_squares(FRAME, "y", basis=XZ, errors=gf.NeweyWest(2)),
            "absorbed": gf.least_squares(FRAME, "y", basis=XZ, absorb="g", errors="HC1"),
            "clustered": gf.least_squares(FRAME, "y", basis=XZ, errors=gf.Clustered("h")),
            "bounded": gf.least_squares(FRAME, "y", basis=XZ, bounds=(None, 0.5)),
            "dependent": gf.least_squares(FRAME, "y", basis=x + XZ),
            "lasso": gf.lasso(FRAME, "y", 0.0, basis=XZ),
            "lasso_cv": gf.lasso_cv(FRAME, "y", [0.0, 1e4], basis=XZ),
            "ridge_cv": gf.ridge_cv(FRAME[["x", "y"]], "y", [0, 1, np.inf], basis=gf.Polynomial(2)),
            "mixed": gf.additive(FRAME, "y", basis=gf.Smooth(5).on("x") + levels.shrunk()),
            "rolling": gf.rolling(FRAME, "y", 10, basis=XZ, by="g", stderr=True),
            "grouped": gf.grouped(FRAME, "y", "g", basis=XZ),
        }
        wide = {
            "wide": gf.bayes(WIDE, ROW[:6], noise_var=1.0, prior_var=2.0),
            "wide_unpenalised": gf.least_squares(WIDE, ROW[:6]),
        }
    if version >= 3:
        text = "y ~ [x ~ I(x**3) + I(x**5)] | g[z]"
        fits["iv"] = gf.fit(text, FRAME, errors=gf.DriscollKraay(1, time="h"))
        fits["ridge"] = gf.ridge(FRAME, "y ~ x + offset(z)")
        fits["bases"] = gf.bayes(FRAME, "y", basis=TERMS, noise_var=1.0, prior_var=2.0)
        counts = FRAME.assign(y=(ROW**2 % 5) * (FRAME.g != 2))
        with warnings.catch_warnings(action="ignore", category=gf.SeparationWarning):
            fits["poisson"] = gf.fit("y ~ x + C(g) + offset(z)", counts, family="poisson")
        classes = FRAME.assign(y=np.where(3 + 2 * FRAME.x > ROW**2 % 7, "yes", "no"))
        fits["logistic"] = gf.fit("y ~ s(x, k=5) | g", classes, family="binomial")
    return fits | wide
