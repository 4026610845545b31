"""Adapters of `gramfit.lasso`."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._basis.basis import Basis
from .._estimators.lasso import lasso
from .._results.fits import Fit
from ._base import Adapter, checked_alphas, total_weight


class BaseElasticNet(RegressorMixin, Adapter):
    l1_ratio: Any = 1.0

    def _finish(self, fit: Fit, X: Any) -> Self:
        self._adopt(fit, X)
        several = self.basis_coef_.ndim == 2
        self.n_iter_ = [1] * len(self.basis_coef_) if several else 1
        self.dual_gap_ = np.zeros(len(self.basis_coef_)) if several else 0.0
        return self

    def predict(self, X: Any) -> Any:
        """Return the fitted values."""
        return self._decide(X)


class ElasticNet(MultiOutputMixin, BaseElasticNet):
    """Least squares with a penalty on both the absolute values and the squares of the coefficients.

    Parameters
    ----------
    alpha : float
        The strength of the penalty: the λ of `gramfit.lasso` over the sum of the row weights.
    l1_ratio : float
        The share of the penalty that is on absolute values, from 0 to 1.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    precompute, max_iter, copy_X, tol, warm_start, random_state, selection
        Accepted for compatibility. They have no effect, since the optimum is found exactly.
    positive : bool
        Whether to keep every coefficient from being negative.
    basis : Basis, optional
        Turns the columns of X into features. The default is the columns themselves.

    Attributes
    ----------
    coef_ : array, shape (features,) or (targets, features)
    intercept_ : float or array, shape (targets,)
    sparse_coef_ : sparse matrix, shape (targets, features)
    n_iter_, dual_gap_
        Always 1 and 0, for each target.

    Raises
    ------
    ValueError
        From ``fit``, if a parameter is out of range or the data are not finite.

    Examples
    --------
    >>> gf.sklearn.ElasticNet(2.5).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).coef_
    array([0.5])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        basis: Basis | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.basis = basis

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the model. The input is checked in the one pass, whatever ``check_input`` says."""
        X, y = self._inputs(X, reset=True), self._targets(y)
        common = self._common(X, sample_weight)
        common["standardize"] = False
        lams = np.multiply(checked_alphas(self.alpha, "alpha"), total_weight(X, common))
        fit = lasso(X, y, lams, l1_ratio=self.l1_ratio, bounds=self._bounds(), **common)
        return self._finish(fit, X)

    @property
    def sparse_coef_(self) -> Any:
        return sparse.csr_matrix(np.atleast_2d(self.basis_coef_))


class Lasso(ElasticNet):
    """Least squares with a penalty on the absolute values, which sets some coefficients to 0.

    Parameters
    ----------
    alpha : float
        The strength of the penalty: the λ of `gramfit.lasso` over the sum of the row weights.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    precompute, max_iter, copy_X, tol, warm_start, random_state, selection
        Accepted for compatibility. They have no effect, since the optimum is found exactly.
    positive : bool
        Whether to keep every coefficient from being negative.
    basis : Basis, optional
        Turns the columns of X into features. The default is the columns themselves.

    Attributes
    ----------
    coef_ : array, shape (features,) or (targets, features)
    intercept_ : float or array, shape (targets,)
    sparse_coef_ : sparse matrix, shape (targets, features)
    n_iter_, dual_gap_
        Always 1 and 0, for each target.

    Raises
    ------
    ValueError
        From ``fit``, if a parameter is out of range or the data are not finite.

    Examples
    --------
    >>> gf.sklearn.Lasso(alpha=1.25).fit([[0], [1], [2], [3]], [1.0, 3.0, 5.0, 7.0]).coef_
    array([1.])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        basis: Basis | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.basis = basis
