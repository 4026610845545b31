"""The adapters of `gramfit.glm` for counts and amounts."""

from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.metrics import d2_tweedie_score

from .._basis.basis import Basis
from .._estimators.glm import glm
from .._estimators.linear import ridge
from .._help import parameters_from
from .._input.families import Tweedie
from .._results.fits import Fit
from ._base import Adapter, checked_alphas, total_weight


class _DevianceRegressor(RegressorMixin, Adapter):
    power: float

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
        basis: Basis | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.basis = basis

    def _estimate(self, X: Any, y: Any, lam: float, common: dict[str, Any]) -> Fit:
        # Unlike "poisson", this family takes no pass for robust errors that nobody would read.
        return glm(X, y, Tweedie(self.power), lam=lam, **common)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        X, y = self._inputs(X, reset=True), self._targets(y, several=False)
        common = self._common(X, sample_weight)
        (alpha,) = checked_alphas(self.alpha, "alpha")
        self._adopt(fit := self._estimate(X, y, alpha * total_weight(X, common), common), X)
        self.n_iter_ = getattr(fit, "n_iterations", 1)
        return self

    def predict(self, X: Any) -> Any:
        """Return the fitted means."""
        return self._decide(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return D², the share of the deviance that the model explains."""
        means = self.predict(X)
        return float(d2_tweedie_score(y, means, sample_weight=sample_weight, power=self.power))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.power != 0
        return tags


class PoissonRegressor(_DevianceRegressor):
    """Regression of counts, with a log link and a ridge penalty.

    Parameters
    ----------
    alpha : float
        The strength of the penalty: the λ of `gramfit.glm` over the sum of the row weights.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    solver : str
        This and the next four are accepted for compatibility, and have no effect.
    max_iter : int
        The optimum is found to 9 digits, however many steps that takes.
    tol : float
        Likewise.
    warm_start : bool
        Each fit starts anew.
    verbose : int
        Nothing is printed.
    basis : Basis, optional
        Turns the columns of X into features. The default is the columns themselves.

    Attributes
    ----------
    coef_ : array, shape (features,)
    intercept_ : float
    n_iter_ : int

    Raises
    ------
    ValueError
        From ``fit``, if a parameter or a target is out of range, or the data are not finite.

    Examples
    --------
    >>> gf.sklearn.PoissonRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6)
    array([8.])
    """

    power = 1.0


@parameters_from(PoissonRegressor)
class GammaRegressor(_DevianceRegressor):
    """Regression of positive amounts, with a log link and a ridge penalty.

    Parameters
    ----------
    alpha, fit_intercept, solver, max_iter, tol, warm_start, verbose, basis
        As for `PoissonRegressor`.

    Attributes
    ----------
    coef_ : array, shape (features,)
    intercept_ : float
    n_iter_ : int

    Raises
    ------
    ValueError
        From ``fit``, if a parameter or a target is out of range, or the data are not finite.

    Examples
    --------
    >>> gf.sklearn.GammaRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6)
    array([8.])
    """

    power = 2.0


@parameters_from(PoissonRegressor)
class TweedieRegressor(_DevianceRegressor):
    """Regression of a target whose variance is a power of its mean, with a ridge penalty.

    Parameters
    ----------
    power : float
        0 for normal noise, or from 1 to 2.
    link : {"auto", "identity", "log"}
        It must be the identity for the power 0, and otherwise the logarithm.
    alpha, fit_intercept, solver, max_iter, tol, warm_start, verbose, basis
        As for `PoissonRegressor`.

    Attributes
    ----------
    coef_ : array, shape (features,)
    intercept_ : float
    n_iter_ : int

    Raises
    ------
    ValueError
        From ``fit``, if a parameter or a target is out of range, or the data are not finite.

    Examples
    --------
    >>> model = gf.sklearn.TweedieRegressor(power=1.5, alpha=0)
    >>> model.fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6)
    array([8.])
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
        basis: Basis | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            fit_intercept=fit_intercept,
            solver=solver,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            verbose=verbose,
            basis=basis,
        )
        self.power = power
        self.link = link

    def _estimate(self, X: Any, y: Any, lam: float, common: dict[str, Any]) -> Fit:
        link = "identity" if self.power == 0 else "log"
        if self.link not in ("auto", link):
            raise ValueError(f"link is {self.link!r}; with power={self.power} use {link!r}")
        if self.power == 0:
            return ridge(X, y, lam, **common)
        return super()._estimate(X, y, lam, common)
