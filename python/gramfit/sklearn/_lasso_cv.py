"""Adapters of `gramfit.lasso_cv`."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .. import _core
from .._basis.basis import Basis
from .._estimators.lasso import lasso
from .._estimators.linear import estimate
from .._input import options as _options
from .._input.arrays import as_float, as_floats, as_whole
from .._results.fits import Fit
from .._results.penalised import LassoCVFit
from ._base import checked_alphas, routing_enabled, total_weight
from ._lasso import BaseElasticNet


class _QuietFit(LassoCVFit):
    """scikit-learn says nothing of an optimum at the edge of its grid."""

    def _checked(self) -> Self:
        return Fit._checked(self)


class _BaseElasticNetCV(BaseElasticNet):
    eps: float
    alphas: Any
    cv: Any
    n_jobs: int | None
    _fewest_rows = 2

    def _folds(self, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]) -> Any:
        if routing_enabled():
            routed = process_routing(self, "fit", sample_weight=sample_weight, **params)
            params = routed.splitter.split
        elif params:
            raise ValueError(
                f"{type(self).__name__}.fit got the unknown keyword {min(params)!r}; it takes "
                "sample_weight, and others only with "
                "sklearn.set_config(enable_metadata_routing=True)"
            )
        if self.cv is None or isinstance(self.cv, numbers.Integral):
            return 5 if self.cv is None else self.cv
        return list(check_cv(self.cv).split(X, y, **params))

    def _grid(self) -> tuple[Any, bool]:
        """The falling alphas, and whether they are fractions of the one that zeroes ``coef_``."""
        if not isinstance(self.alphas, numbers.Integral):
            return np.sort(checked_alphas(self.alphas, "alphas"))[::-1], False
        if not 0 < as_float(self.eps, "eps") < np.inf:
            raise ValueError(f"eps is {self.eps}; give a positive number, such as 1e-3")
        return np.geomspace(1, self.eps, as_whole(self.alphas, "alphas", 1)), True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose ``alpha`` and fit the model."""
        X, y = self._inputs(X, reset=True), self._targets(y, several=False)
        common = self._common(X, sample_weight)
        common["standardize"] = False
        total, (grid, relative) = total_weight(X, common), self._grid()
        common["bounds"] = self._bounds()
        common["threads"] = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
        folds = self._folds(X, y, sample_weight, params)
        search = _options.search(grid if relative else grid * total, folds, True)
        ratios = as_floats(self.l1_ratio, "l1_ratio")
        fits = [
            estimate(_QuietFit, _core.lasso_cv, X, y, common, search | {"relative": relative}, r)
            for r in ratios
        ]
        # scikit-learn gives each fold the same say, whatever its size.
        errors = np.array([fit.fold_scores for fit in fits])
        which, best = np.unravel_index(errors.mean(axis=2).argmin(), errors.shape[:2])
        found = np.array([fit.lams / total for fit in fits])
        found[found == 0] = np.finfo(float).resolution  # A constant target's grid stays positive.
        self.mse_path_ = np.squeeze(errors)
        self.alphas_ = (found if len(fits) > 1 else found[0]) if relative else grid
        self.alpha_ = found[which, best] if relative else grid[best]
        if "l1_ratio" in self.get_params(deep=False):
            self.l1_ratio_ = ratios[which]
        chosen = fits[which]
        if chosen.lam == chosen.lams[best]:
            return self._finish(LassoCVFit._of(chosen._core, chosen._context), X)
        return self._finish(lasso(X, y, chosen.lams[best], l1_ratio=ratios[which], **common), X)

    def get_metadata_routing(self) -> Any:
        """Return where ``fit`` sends its keywords: to the splitter."""
        splitting = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=check_cv(self.cv), method_mapping=splitting)


class ElasticNetCV(_BaseElasticNetCV):
    """`ElasticNet` with ``alpha``, and one of several ``l1_ratio``, chosen by folds.

    Parameters
    ----------
    l1_ratio : float or list
        The share of the penalty that is on absolute values, or the candidates for it.
    eps : float
        The least ``alpha`` to try, over the one that keeps every coefficient at 0.
    alphas : int or array
        How many values to try between those two, or the values themselves.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    cv : int, splitter or (train, test) pairs, optional
        Which rows to hold out. The default is five folds.
    n_jobs : int, optional
        If positive, the most threads to use.
    precompute, max_iter, tol, copy_X, verbose, random_state, selection
        Accepted for compatibility. They have no effect, since the optimum is found exactly.
    positive : bool
        Whether to keep every coefficient from being negative.
    basis : Basis, optional
        Turns the columns of X into features. The default is the columns themselves.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : array, shape (alphas,), or (ratios, alphas) if each ratio has its own
    mse_path_ : array, shape (alphas, folds) or (ratios, alphas, folds)
    coef_, intercept_, n_iter_, dual_gap_
        Those of `ElasticNet`.

    Raises
    ------
    ValueError
        From ``fit``, if a parameter is out of range or the data are not finite.

    Examples
    --------
    >>> gf.sklearn.ElasticNetCV(l1_ratio=[0.5, 1]).fit(*gf.halfmoon(seed=0)).mse_path_.shape
    (2, 100, 5)
    """

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: Any = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        basis: Basis | None = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.basis = basis


class LassoCV(_BaseElasticNetCV):
    """`Lasso` with ``alpha`` chosen by folds.

    Parameters
    ----------
    eps : float
        The least ``alpha`` to try, over the one that keeps every coefficient at 0.
    alphas : int or array
        How many values to try between those two, or the values themselves.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    cv : int, splitter or (train, test) pairs, optional
        Which rows to hold out. The default is five folds.
    n_jobs : int, optional
        If positive, the most threads to use.
    precompute, max_iter, tol, copy_X, verbose, random_state, selection
        Accepted for compatibility. They have no effect, since the optimum is found exactly.
    positive : bool
        Whether to keep every coefficient from being negative.
    basis : Basis, optional
        Turns the columns of X into features. The default is the columns themselves.

    Attributes
    ----------
    alpha_ : float
    alphas_ : array, shape (alphas,)
    mse_path_ : array, shape (alphas, folds)
    coef_, intercept_, n_iter_, dual_gap_
        Those of `Lasso`.

    Raises
    ------
    ValueError
        From ``fit``, if a parameter is out of range or the data are not finite.

    Examples
    --------
    >>> gf.sklearn.LassoCV().fit(*gf.halfmoon(seed=0)).mse_path_.shape
    (100, 5)
    """

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: Any = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        basis: Basis | None = None,
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.basis = basis
