"""The lasso and the elastic net."""

from typing import Any, Unpack

from .. import _core
from .._help import parameters_from
from .._input.arrays import as_float
from .._input.options import Options, per_target
from .._results.penalised import LassoCVFit, LassoFit
from .linear import estimate, least_squares, read_search


@parameters_from(least_squares, standardize=True)
def lasso(
    X: Any, y: Any, lam: Any = 1.0, *, l1_ratio: float = 1.0, **options: Unpack[Options]
) -> LassoFit:
    """Fit with a penalty that sets some coefficients exactly to 0.

    The coefficients w minimise ½Σ weightᵢ·rᵢ² + λ·(l1_ratio·‖w‖₁ + ½(1 − l1_ratio)·‖w‖²), where rᵢ
    is the residual of row i and weightᵢ is its row weight. The answer is the exact optimum, so
    there is no tolerance to tune.

    Parameters
    ----------
    X, y
        As for `least_squares`.
    lam : float, or one for each target
        λ, from 0 to infinity. It is scikit-learn's ``alpha`` times the sum of the row weights,
        for standardised columns or with ``standardize=False``.
    l1_ratio : float
        1 is the lasso, 0 is `ridge`, and the values between are the elastic net.
    standardize : bool
        Whether the penalty acts on each coefficient times its feature's weighted standard
        deviation, as in glmnet, so that the fit does not depend on the units.
        ``coef`` is in the data's units either way.
    bounds, absorb, basis, intercept, weights, missing, precision, threads, progress
        As for `least_squares`.

    Returns
    -------
    LassoFit
        The coefficients ``coef``, of shape (M,) or (M, K). Each target is fitted on its own.

    Raises
    ------
    ValueError
        If ``lam`` is negative or ``l1_ratio`` is outside [0, 1]; and as `least_squares` does.

    Warns
    -----
    RankWarning
        If the optimum is not unique, as with a repeated column. The predictions still are.
    AccuracyWarning
        If the coefficients may have fewer than 11 correct digits.

    Examples
    --------
    >>> X = [[-1, 1], [0, -2], [1, 1]]
    >>> gf.lasso(X, [0.0, 1.1, 2.0], lam=1.0, standardize=False).coef
    array([0.5, 0. ])
    """
    arguments = per_target(lam, "lam"), as_float(l1_ratio, "l1_ratio")
    return estimate(LassoFit, _core.lasso, X, y, options, *arguments)


@parameters_from(lasso, standardize=True)
def lasso_cv(
    X: Any,
    y: Any,
    lams: Any = None,
    *,
    l1_ratio: float = 1.0,
    cv: Any = 5,
    **options: Unpack[Options],
) -> LassoCVFit:
    """Fit `lasso` at the λ with the least held-out squared error. Ties take the larger λ.

    Each target gets its own λ. A training set is fitted at λ times its share of the row weights,
    and is standardised on its own.

    Parameters
    ----------
    X, y
        As for `lasso`.
    lams : array, shape (L,), optional
        The candidates; an optimum at their edge warns. The default is 100 values down from the λ
        that keeps every coefficient at 0, with more below them and around the optimum as needed.
    cv : int, name, array of shape (N,), splitter, or (train, test) pairs
        That many contiguous folds, each row's fold or their column, an object whose ``split(X, y)``
        gives pairs of row numbers, or those pairs.
    l1_ratio, standardize, bounds, basis, intercept, weights, missing, precision, threads, progress
        As for `lasso`.

    Returns
    -------
    LassoCVFit
        The fit at the best ``lam``, with the ``scores`` and coefficient ``path`` of all candidates.

    Raises
    ------
    ValueError
        If ``cv`` is "loo" or "gcv", or leaves nothing to fit or score; and as `lasso` does.

    Examples
    --------
    >>> X, t = gf.halfmoon(seed=0)
    >>> fit = gf.lasso_cv(X, t, [0.0, 1e3, 1e6])
    >>> fit.path.shape, fit.path[2]
    ((3, 2), array([0., 0.]))
    """
    X, search = read_search(X, y, lams, cv, True)
    ratio = as_float(l1_ratio, "l1_ratio")
    return estimate(LassoCVFit, _core.lasso_cv, X, y, options, search, ratio)
