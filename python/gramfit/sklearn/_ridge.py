"""Adapters of `gramfit.ridge`."""

from typing import Any, Self

from sklearn import linear_model
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._basis.basis import Basis
from .._estimators.linear import ridge
from ._base import Adapter, Classifier, checked_alphas


# RANSACRegressor takes its default sample size only for an instance of scikit-learn's own class.
class LinearRegression(Adapter, linear_model.LinearRegression):
    """Least squares.

    Parameters
    ----------
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    copy_X, tol
        Accepted for compatibility. They have no effect, since the optimum is found exactly.
    n_jobs : int, optional
        If positive, the most threads to use.
    positive : bool
        Whether to keep every coefficient from being negative.
    basis : Basis, optional
        Turns the columns of X into features. The default is the columns themselves.

    Attributes
    ----------
    coef_ : array, shape (features,) or (targets, features)
    intercept_ : float or array, shape (targets,)
    rank_ : int
        The number of independent features.

    Raises
    ------
    ValueError
        From ``fit``, if a parameter is out of range or the data are not finite.

    Examples
    --------
    >>> gf.sklearn.LinearRegression().fit([[0], [1], [2], [3]], [1.0, 3.0, 5.0, 7.0]).coef_
    array([2.])
    """

    _ravels = False

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        basis: Basis | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.basis = basis

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        X, y = self._inputs(X, reset=True), self._targets(y)
        threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
        self._adopt(
            ridge(
                X, y, 0.0, bounds=self._bounds(), threads=threads, **self._common(X, sample_weight)
            ),
            X,
        )
        self.rank_ = self._result.report.rank
        return self

    def predict(self, X: Any) -> Any:
        """Return the fitted values."""
        return self._decide(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags


class _BaseRidge(Adapter):
    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        basis: Basis | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.basis = basis

    def _solve(self, X: Any, y: Any, common: dict[str, Any]) -> Self:
        self._adopt(
            ridge(X, y, checked_alphas(self.alpha, "alpha"), bounds=self._bounds(), **common), X
        )
        self.n_iter_, self.solver_ = 1, "cholesky"
        return self


class Ridge(MultiOutputMixin, RegressorMixin, _BaseRidge):
    """Least squares with a penalty on the sum of the squared coefficients.

    Parameters
    ----------
    alpha : float, or one for each target
        The strength λ of the penalty.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    copy_X, max_iter, tol, solver, random_state
        Accepted for compatibility. They have no effect, since the optimum is found exactly.
    positive : bool
        Whether to keep every coefficient from being negative.
    basis : Basis, optional
        Turns the columns of X into features. The default is the columns themselves.

    Attributes
    ----------
    coef_ : array, shape (features,) or (targets, features)
    intercept_ : float or array, shape (targets,)
    n_iter_ : int
        Always 1.
    solver_ : str
        Always "cholesky", scikit-learn's name for the normal equations.

    Raises
    ------
    ValueError
        From ``fit``, if a parameter is out of range or the data are not finite.

    Examples
    --------
    >>> gf.sklearn.Ridge(alpha=5.0).fit([[0], [1], [2], [3]], [1.0, 3.0, 5.0, 7.0]).coef_
    array([1.])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        X, y = self._inputs(X, reset=True), self._targets(y)
        return self._solve(X, y, self._common(X, sample_weight))

    def predict(self, X: Any) -> Any:
        """Return the fitted values."""
        return self._decide(X)


class RidgeClassifier(Classifier, _BaseRidge):
    """`Ridge` on labels of ±1, one class against the rest.

    Parameters
    ----------
    alpha : float
        The strength λ of the penalty.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    copy_X, max_iter, tol, solver, random_state
        Accepted for compatibility. They have no effect, since the optimum is found exactly.
    class_weight : dict or "balanced", optional
        A factor on the row weights of each class.
    positive : bool
        Whether to keep every coefficient from being negative.
    basis : Basis, optional
        Turns the columns of X into features. The default is the columns themselves.

    Attributes
    ----------
    classes_ : array, shape (classes,)
    coef_, intercept_, n_iter_
        Those of `Ridge`, with a target for each class, or one for two classes.

    Raises
    ------
    ValueError
        From ``fit``, if a parameter is out of range or the data are not finite.

    Examples
    --------
    >>> model = gf.sklearn.RidgeClassifier().fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.score([[5]], ["b"])
    1.0
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        basis: Basis | None = None,
    ) -> None:
        super().__init__(
            alpha,
            fit_intercept=fit_intercept,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            solver=solver,
            positive=positive,
            random_state=random_state,
            basis=basis,
        )
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        X = self._inputs(X, reset=True)
        common = self._common(X, sample_weight)
        return self._solve(X, self._encode(y, common)[1], common)
