"""Generalized linear models."""

from typing import Any, Unpack

from .. import _core
from .._help import parameters_from
from .._input.arrays import as_float
from .._input.call import Link
from .._input.families import Family, read_family
from .._input.options import Options, fixed_lams
from .._input.scans import read_rows
from .._results.glm import GLMFit
from .linear import additive, least_squares, ridge, run


@parameters_from(least_squares, ridge, additive, errors=None, standardize=None)
def glm(
    X: Any,
    y: Any,
    family: Family,
    *,
    lam: float = 0.0,
    l1_ratio: float = 0.0,
    offset: Any = None,
    lams: Any = None,
    **options: Unpack[Options],
) -> GLMFit:
    """Fit a generalized linear model: logistic, Poisson, gamma or Tweedie regression.

    The coefficients w minimise half the deviance plus λ·(l1_ratio·‖w‖₁ + ½(1 − l1_ratio)·‖w‖²).
    `Smooth` and ``shrunk()`` terms choose their own λs, by Laplace's approximation of the evidence.

    Parameters
    ----------
    X
        As for `least_squares`.
    y : array or series of shape (N,), the name of a column, or a formula
        The one target. For the binomial it has any two values, of which the greater is the
        success; or it holds shares from 0 to 1, with the trials as ``weights``.
    family : "binomial", "poisson", "gamma" or Tweedie
        The distribution of the target. The link is the logit for the binomial, and otherwise the
        logarithm.
    lam : float
        λ, from 0 to infinity. It is scikit-learn's ``1 / C``.
    l1_ratio : float
        0 is a ridge penalty, 1 is the lasso's, and the values between are the elastic net's.
    offset : array of shape (N,), the name of a column, or a number, optional
        A known part of the linear predictor, such as the logarithm of each row's exposure.
        Predictions then need one too.
    weights : array of shape (N,), or the name of a column, optional
        Each multiplies its row's deviance, and a weight of 0 leaves the row out.
    errors : "classical", "HC0" to "HC3", Clustered, NeweyWest or DriscollKraay, optional
        How to estimate the covariance. The default is "HC1" for the Poisson with no ``lam`` or
        bounds, since real counts are overdispersed, and otherwise "classical".
    standardize : bool, optional
        Whether the penalty acts on each coefficient times its feature's weighted standard
        deviation. The default is yes if ``l1_ratio`` is positive.
    lams, penalty, bounds, absorb, basis, intercept, missing, precision, threads, progress
        As for `additive`.

    Returns
    -------
    GLMFit
        Its coefficients are on the scale of the link, and its predictions are means.

    Raises
    ------
    ValueError
        If a target is outside the family's range, or every row is separated; and as for
        `least_squares`.

    Warns
    -----
    SeparationWarning
        If some rows can be fitted perfectly, and were left out.
    AccuracyWarning
        If the fit has not converged to within 1e-9.

    Examples
    --------
    >>> fit = gf.glm([0, 0, 1, 1], [1, 3, 5, 7], "poisson")
    >>> fit.coef.round(4), fit.predict([0, 1])
    (array([1.0986]), array([2., 6.]))
    """
    name, power = read_family(family)
    penalty = as_float(lam, "lam"), as_float(l1_ratio, "l1_ratio"), fixed_lams(lams)
    if options.get("errors") is None:
        options.pop("errors", None)
    call = read_rows(X, y, options, link=Link(offset, name == "binomial"))
    return run(GLMFit, _core.glm, call, name, power, *penalty)
