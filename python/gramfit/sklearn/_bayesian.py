"""The adapter of `gramfit.bayes`."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from .. import _core
from .._basis.basis import Basis
from .._estimators.linear import estimate
from .._results.gaussian import Posterior
from ._base import Adapter

_VAGUE = 1e-6  # scikit-learn's default for each parameter of the Gamma hyperpriors.


class BayesianRidge(RegressorMixin, Adapter):
    """Bayesian regression at the global maximum of the evidence.

    Row weights count as repeated rows.

    Parameters
    ----------
    max_iter, tol, alpha_init, lambda_init, copy_X, verbose
        Accepted for compatibility. They have no effect, since the optimum is found exactly.
    alpha_1, alpha_2, lambda_1, lambda_2 : float
        There are no hyperpriors, so these may only be 0 or their vague default.
    compute_score : bool
        Whether to keep the log evidence in ``scores_``.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    basis : Basis, optional
        Turns the columns of X into features. The default is the columns themselves.

    Attributes
    ----------
    alpha_ : float
        The precision of the noise, which is infinite for a perfect fit.
    lambda_ : float
        The precision of the prior on the coefficients, which is infinite if there is no signal.
    sigma_ : array, shape (features, features)
        The covariance of the coefficients.
    scores_ : array, shape (1,)
        With ``compute_score``, the log evidence at the maximum.
    coef_, intercept_, n_iter_
        Those of `Ridge`.

    Raises
    ------
    ValueError
        From ``fit``, if a parameter is out of range or the data are not finite.

    Examples
    --------
    >>> model = gf.sklearn.BayesianRidge().fit(*gf.halfmoon(seed=0))
    >>> model.predict([[0.0, 10.0]], return_std=True)[1].round(1)
    array([0.4])
    """

    _result: Posterior
    _fewest_rows = 2

    def __init__(
        self,
        *,
        max_iter: int = 300,
        tol: float = 1e-3,
        alpha_1: float = _VAGUE,
        alpha_2: float = _VAGUE,
        lambda_1: float = _VAGUE,
        lambda_2: float = _VAGUE,
        alpha_init: float | None = None,
        lambda_init: float | None = None,
        compute_score: bool = False,
        fit_intercept: bool = True,
        copy_X: bool = True,
        verbose: bool = False,
        basis: Basis | None = None,
    ) -> None:
        self.max_iter = max_iter
        self.tol = tol
        self.alpha_1 = alpha_1
        self.alpha_2 = alpha_2
        self.lambda_1 = lambda_1
        self.lambda_2 = lambda_2
        self.alpha_init = alpha_init
        self.lambda_init = lambda_init
        self.compute_score = compute_score
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.verbose = verbose
        self.basis = basis

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        for name in ("alpha_1", "alpha_2", "lambda_1", "lambda_2"):
            if not 0 <= getattr(self, name) <= _VAGUE:
                raise ValueError(
                    f"{name} is {getattr(self, name)}, but hyperpriors are not supported; leave "
                    "it at its default, or fix a variance with gramfit.bayes"
                )
        X, y = self._inputs(X, reset=True), self._targets(y, several=False)
        prior = {"weights_repeat_rows": True}
        fit = estimate(Posterior, _core.bayes, X, y, self._common(X, sample_weight), prior)
        self._adopt(fit, X)
        self.alpha_, self.lambda_ = (1 / v if v else np.inf for v in (fit.noise_var, fit.prior_var))
        self.scores_ = np.array([fit.log_evidence] if self.compute_score else [])
        self.n_iter_ = 1
        return self

    @property
    def sigma_(self) -> Any:
        return self._result.cov.astype(self.basis_coef_.dtype)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the posterior mean, and with ``return_std`` a new observation's deviation."""
        return self._decide_with_std(X) if return_std else self._decide(X)
