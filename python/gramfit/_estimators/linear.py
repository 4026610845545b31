"""The estimators on data in memory."""

from collections.abc import Callable
from typing import Any, TypeVar, Unpack

import numpy as np

from .. import _core
from .._basis.basis import Basis
from .._help import parameters_from
from .._input import options as _options
from .._input.arrays import Array, as_whole
from .._input.batches import require_name
from .._input.call import Call, read_call
from .._input.labels import Labelled, matched
from .._input.named import as_table, is_formula, is_name, separate
from .._input.options import Missing, Options, Progress, Settings
from .._input.scans import read_rows
from .._input.sources import source_of
from .._results.context import Context
from .._results.fits import Fit
from .._results.gaussian import AdditiveFit, Posterior
from .._results.least_squares import LeastSquaresFit
from .._results.penalised import RidgeCVFit, RidgeFit

F = TypeVar("F", bound=Fit)

_FLOAT64 = np.dtype(np.float64)
_PLAIN = {ndim: Context(None, ndim == 1) for ndim in (1, 2)}


def estimate(
    result: type[F], kernel: Callable[..., Any], X: Any, y: Any, options: Any, *arguments: Any
) -> F:
    # A small fit takes a few microseconds, and so would converting arguments that need none of it.
    if (
        not options
        and type(X) is type(y) is np.ndarray
        and X.dtype is y.dtype is _FLOAT64
        and 0 < X.ndim < 3
        and (context := _PLAIN.get(y.ndim))
        and not (arguments and type(arguments[0]) is Labelled)
    ):
        return result._of(kernel(X, y, *arguments, options), context)._checked()
    return run(result, kernel, read_rows(X, y, options), *arguments)


def run(result: type[F], kernel: Callable[..., Any], call: Call, *arguments: Any) -> F:
    X, y, settings, context, keys, _ = call

    scanned = y is None
    apply = X.run if scanned else lambda function, *rest: function(X, y, *rest)

    def outline(settings: Settings) -> Any:
        searched = kernel in (_core.ridge_cv, _core.lasso_cv)
        search = arguments[0] if searched else _options.search(None, "loo", False)
        return apply(_core.outline, search, settings)

    core = apply(kernel, *matched(settings, arguments, context.target_names, outline))
    if keys:
        levels = (
            key.retyped([*core.absorbed, *core.absorbed_slopes][f].levels)
            if scanned
            else key.typed_levels(core.first_rows(f))
            for f, key in enumerate(keys)
        )
        context = context._replace(levels=tuple(levels))
    return result._of(core, context)._checked()


@parameters_from()
def least_squares(X: Any, y: Any, **options: Unpack[Options]) -> LeastSquaresFit:
    """Fit by least squares, which is maximum likelihood under normal noise.

    The coefficients w minimise Σ weightᵢ·rᵢ², where rᵢ is the residual of row i and weightᵢ is its
    row weight.

    Parameters
    ----------
    X : array, data frame, dict of columns or sparse matrix, shape (N, D) or (N,)
        The inputs: N rows of D columns. They are read in place, in any real type and layout.
        A polars lazy frame, a pyarrow dataset, a DuckDB relation or a Dask collection is scanned
        once for each pass, and need not fit in memory.
    y : array, series or data frame, shape (N,) or (N, K); or names of columns of X; or a formula
        The targets. A 2-D ``y``, or a list of names, adds a last axis of K targets to every result.
        A column that is named here is never a feature. A formula, as `fit` takes it, also
        gives the basis.
    basis : Basis, optional
        Turns the D columns into the M features that get a coefficient. The default is the columns
        themselves, with an indicator for each level of a column that has a category dtype.
    intercept : bool, optional
        Whether to fit an intercept, which is never penalised. The default is yes, unless the basis
        holds `Constant`.
    weights : array of shape (N,), or the name of a column, optional
        The row weights. A row's noise variance is σ² over its weight, and a weight of 0 leaves the
        row out.
    missing : {"raise", "drop"}
        "drop" leaves out each row with a NaN or an empty cell in a column that the fit reads. The
        fit counts them in ``n_dropped``, and predicts NaN for such rows.
    precision : {"auto", "double", "extended"}
        "auto" does as much work as it takes to keep 11 digits. "double" makes one pass and warns if
        that falls short. "extended" starts in arithmetic of about 32 digits.
    threads : int, optional
        The most threads to use. The default follows the CPU affinity, the container's quota,
        ``OMP_NUM_THREADS`` and threadpoolctl. The result does not depend on it.
    progress : function or False, optional
        A function is called with the fraction done, which rises to 1. By default a job that has
        run for 2 s shows a bar in a terminal or notebook, if tqdm is installed. False shows none.
    errors : "classical", "HC0" to "HC3", Clustered, NeweyWest or DriscollKraay
        How to estimate the covariance, and with it the standard errors, tests and bands.
        "classical" assumes independent noise of one size. The HC kinds let it differ by row.
    absorb : name or array of shape (N,), or a list of those, optional
        Fixed effects: categories whose levels each get an effect, but no place in ``coef``. They
        may have millions of levels, and are never penalised. A tuple within the list, as in
        ``[("sector", "year"), "firm"]``, is one factor with a level for each combination.
        ``gf.Categorical().on("firm") * gf.Linear().on("year")`` gives each firm a slope too.
    bounds : (lower, upper), optional
        Limits on the coefficients. Each side is None, one number, or M of them, so ``(0, None)``
        keeps every coefficient from being negative. Equal limits fix a coefficient. The intercept
        is free. A dict or pandas series is matched to the features by name, here and in any other
        argument. A fit with bounds has no standard errors.

    Returns
    -------
    LeastSquaresFit
        The coefficients ``coef``, of shape (M,) or (M, K), with their standard errors and tests.

    Raises
    ------
    ValueError
        If shapes disagree, or a value is not finite, a row weight is negative, or bounds cross.
    TypeError
        If text, dates or complex values would have to be read as numbers.
    MemoryError
        If the work would not fit in memory. The message gives the size.

    Warns
    -----
    RankWarning
        If features depend on each other. Without bounds, the answer is then the one of least norm.
    AccuracyWarning
        If the coefficients may have fewer than 11 correct digits.

    Examples
    --------
    >>> fit = gf.least_squares([2021, 2022, 2023, 2024], [1.0, 3.0, 4.0, 7.0])
    >>> fit.coef, round(fit.r2, 3)
    (array([1.9]), 0.963)
    """
    return estimate(LeastSquaresFit, _core.least_squares, X, y, options)


@parameters_from(least_squares)
def ridge(X: Any, y: Any, lam: Any = 1.0, **options: Unpack[Options]) -> RidgeFit:
    """Fit by regularized least squares, which shrinks the coefficients towards 0.

    The coefficients w minimise Σ weightᵢ·rᵢ² + λ·wᵀPw, where rᵢ is the residual of row i and
    weightᵢ is its row weight.

    Parameters
    ----------
    X, y
        As for `least_squares`.
    lam : float, or one for each target
        The strength λ of the penalty, from 0 to infinity. At infinity only what P leaves free is
        fitted.
    penalty : array, shape (M,) or (M, M), optional
        The matrix P, which must be positive semi-definite, or its diagonal, in which a 0 leaves a
        coefficient free. The default is the identity.
    standardize : bool
        Whether the penalty acts on each coefficient times its feature's weighted standard
        deviation, so that the fit does not depend on the units.
        ``coef`` is in the data's units either way.
    bounds, absorb, basis, intercept, weights, missing, precision, threads, progress
        As for `least_squares`.

    Returns
    -------
    RidgeFit
        The coefficients ``coef``, of shape (M,) or (M, K).

    Raises
    ------
    ValueError
        If shapes disagree, or a value is not finite, or ``lam`` or ``penalty`` is negative.
    TypeError
        If text, dates or complex values would have to be read as numbers.
    MemoryError
        If the work would not fit in memory. The message gives the size.

    Warns
    -----
    RankWarning
        If features depend on each other, so that the answer is not unique.
    AccuracyWarning
        If the coefficients may have fewer than 11 correct digits.

    Examples
    --------
    >>> gf.ridge([-1, 0, 1], [0.0, 1.0, 2.0], lam=2.0).coef
    array([0.5])
    """
    lams = (lam,) if type(lam) is float else _options.per_target(lam, "lam")
    return estimate(RidgeFit, _core.ridge, X, y, options, lams)


@parameters_from(ridge)
def ridge_cv(
    X: Any,
    y: Any,
    lams: Any = None,
    *,
    cv: Any = "loo",
    per_target: bool = False,
    **options: Unpack[Options],
) -> RidgeCVFit:
    """Fit `ridge` at the λ that best predicts rows which were held out of the fit.

    The score is their mean squared error. Ties take the larger λ.

    Parameters
    ----------
    X, y
        As for `ridge`.
    lams : array, shape (L,), optional
        The candidates. By default the whole range from 0 to infinity is searched.
    cv : "loo", "gcv", int, name, array of shape (N,), splitter, or (train, test) pairs
        Which rows to hold out: each on its own ("loo"), an estimate of that ("gcv"), so many
        contiguous folds, each row's fold or their column, the pairs of row numbers that an object's
        ``split(X, y)`` gives, or those pairs. Folds take memory in proportion to folds × M².
    per_target : bool
        Choose a λ for each target, instead of the one that minimises their mean score.
    penalty, standardize, absorb, basis, intercept, weights, missing, precision, threads, progress
        As for `ridge`.

    Returns
    -------
    RidgeCVFit
        The fit at the best ``lam``, with the ``scores`` and coefficient ``path`` of all candidates.

    Raises
    ------
    ValueError
        If shapes disagree, or a value is not finite, or ``cv`` leaves nothing to fit or score.
    TypeError
        If text, dates or complex values would have to be read as numbers.
    MemoryError
        If the work would not fit in memory. The message gives the size.

    Warns
    -----
    RankWarning
        If features depend on each other, so that the answer is not unique.
    AccuracyWarning
        If the coefficients may have fewer than 11 correct digits.
    UserWarning
        If the best λ is at the edge of the ``lams`` that were given.

    Examples
    --------
    >>> X, t = gf.halfmoon(seed=0)
    >>> fit = gf.ridge_cv(X, t, [0.0, 10.0, 1e6], cv="gcv")
    >>> fit.lam, fit.path.shape
    (10.0, (3, 2))
    """
    X, search = read_search(X, y, lams, cv, per_target)
    return estimate(RidgeCVFit, _core.ridge_cv, X, y, options, search)


def read_search(X: Any, y: Any, lams: Any, cv: Any, per_target: bool) -> tuple[Any, Settings]:
    """Return X too, in which a column that ``cv`` names is set aside."""
    if (source := source_of(X)) is not None:
        if not isinstance(cv, int):
            require_name("cv", cv)
        search = _options.search(lams, cv, per_target, X=as_table(source.empty))
        return source._replace(cv=search["groups"] and cv), search | {"groups": None}
    table = as_table(X)
    if not isinstance(cv, str) and callable(getattr(cv, "split", None)):
        # Some splitters stratify by y. Its gaps stay, since only the fit may drop a row.
        rows = np.arange(table.rows) if isinstance(X, dict) else X
        if is_formula(table, y):
            y = None
        cv = list(cv.split(rows, separate(table, y, None)[1].dense() if is_name(y) else y))
    return table, _options.search(lams, cv, per_target, X=table)


def held_out_residuals(X: Any, y: Array, lams: list[float], options: Any) -> Array:
    """Return each row's leave-one-out residuals, shape (N, K, L). A row of weight 0 has NaN."""
    inputs, targets, settings, *_ = read_call(X, y, options)
    residuals: Array = _core.held_out_residuals(inputs, targets, lams, settings)
    return residuals.reshape(len(y), -1, len(lams))


@parameters_from(ridge)
def bayes(
    X: Any,
    y: Any,
    *,
    noise_var: Any = None,
    prior_var: Any = None,
    prior_mean: Any = None,
    **options: Unpack[Options],
) -> Posterior:
    """Return the posterior distribution of the coefficients under a normal prior.

    Its mean, which is also the MAP estimate, is the `ridge` fit at λ = ``noise_var / prior_var``.
    A variance that is not given is chosen to maximise the evidence, which is the probability of
    the targets with the coefficients integrated out.

    Parameters
    ----------
    X, y
        As for `ridge`.
    noise_var : float, or one for each target, optional
        The variance σ² of the noise.
    prior_var : float, or one for each target, optional
        The prior has the precision P / ``prior_var``. The intercept, and whatever P leaves free,
        have flat priors of density 1.
    prior_mean : float or array of shape (M,) or (M, K), optional
        The default is 0.
    penalty, standardize, absorb, basis, intercept, weights, missing, precision, threads, progress
        As for `ridge`.

    Returns
    -------
    Posterior
        The mean ``coef``, of shape (M,) or (M, K), with its covariance and predictive bands.

    Raises
    ------
    ValueError
        If shapes disagree, or a value is not finite, or a variance is negative.
    TypeError
        If text, dates or complex values would have to be read as numbers.
    MemoryError
        If the work would not fit in memory. The message gives the size.

    Warns
    -----
    RankWarning
        If features depend on each other, so that the answer is not unique.
    AccuracyWarning
        If the coefficients may have fewer than 11 correct digits.

    Examples
    --------
    >>> fit = gf.bayes([-1, 0, 1], [0.0, 1.0, 2.0], noise_var=1.0, prior_var=0.5)
    >>> fit.coef, fit.stderr
    (array([0.5]), array([0.5]))
    """
    prior = _options.prior(noise_var, prior_var, prior_mean)
    return estimate(Posterior, _core.bayes, X, y, options, prior)


@parameters_from(least_squares)
def additive(X: Any, y: Any, *, lams: Any = None, **options: Unpack[Options]) -> AdditiveFit:
    """Fit smooth curves and random effects, each with a penalty that is tuned on the data.

    `Smooth` and ``shrunk()`` terms bring their own penalties, and all else is unpenalised. Their
    strengths λ are chosen by restricted maximum likelihood (REML).

    Parameters
    ----------
    X, y, basis
        As for `least_squares`.
    lams : list, optional
        One entry for each of the J penalties, in the order of the terms: a λ from 0 to infinity to
        fix it, or None to choose it. With several targets, shape (J, K) gives each its own.
    absorb, errors, intercept, weights, missing, precision, threads, progress
        As for `least_squares`.

    Returns
    -------
    AdditiveFit
        The fit, whose ``terms`` have the effects, their bands and their λs.

    Raises
    ------
    ValueError
        If shapes disagree, or a value is not finite, or ``lams`` has the wrong length.
    TypeError
        If text, dates or complex values would have to be read as numbers.
    MemoryError
        If the work would not fit in memory. The message gives the size.

    Warns
    -----
    RankWarning
        If two terms cannot be told apart.
    AccuracyWarning
        If the search for λ did not converge, or the coefficients may have fewer than 11 digits.

    Examples
    --------
    >>> shop, sales = ["a", "a", "b", "b", "c", "c"], [1.0, 3.0, 4.0, 6.0, 7.0, 9.0]
    >>> fit = gf.additive(shop, sales, basis=gf.Categorical().shrunk())
    >>> fit.terms[0].variances.round(3), round(fit.noise_var, 3)
    (array([8.]), 2.0)
    """
    return estimate(AdditiveFit, _core.additive, X, y, options, _options.fixed_lams(lams))


@parameters_from(least_squares)
def gram(
    X: Any,
    *,
    basis: Basis | None = None,
    weights: Any = None,
    missing: Missing = "raise",
    threads: int | None = None,
    progress: Progress = None,
) -> Array:
    """Return the Gram matrix ΦᵀWΦ without forming the matrix of features Φ.

    W is the diagonal matrix of the row weights. Nothing is centred, and there is no intercept.

    Parameters
    ----------
    X, basis, weights, missing, threads, progress
        As for `least_squares`.

    Returns
    -------
    array, shape (M, M)
        The whole symmetric matrix.

    Raises
    ------
    ValueError
        If shapes disagree, or a value is not finite, or a row weight is negative.
    TypeError
        If text, dates or complex values would have to be read as numbers.
    MemoryError
        If the work would not fit in memory. The message gives the size.

    Examples
    --------
    >>> gf.gram([[1, 2], [3, 4]])
    array([[10., 14.],
           [14., 20.]])
    """
    options = Options(
        basis=basis, weights=weights, missing=missing, threads=threads, progress=progress
    )
    call = read_call(X, None, options, targets=False)
    return _core.gram(call.X, call.settings)


def difference_penalty(m: int, order: int = 2) -> Array:
    """Return the penalty matrix that keeps neighbouring coefficients alike, as for a P-spline.

    Parameters
    ----------
    m : int
        The number of coefficients.
    order : int
        The penalty is the sum of the squared differences of this order. Under a strong one, order 1
        makes the coefficients equal and order 2 puts them on a line.

    Returns
    -------
    array, shape (m, m)
        DᵀD, where the matrix D takes those differences.

    Raises
    ------
    ValueError
        If ``order`` is negative, or not less than ``m``.

    Examples
    --------
    >>> gf.difference_penalty(3, order=1)
    array([[ 1., -1.,  0.],
           [-1.,  2., -1.],
           [ 0., -1.,  1.]])
    """
    return _core.difference_penalty(as_whole(m, "m", 1), as_whole(order, "order"))
