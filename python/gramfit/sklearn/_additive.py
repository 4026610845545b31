"""The adapter of `gramfit.additive`."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._basis.basis import Basis
from .._estimators.linear import additive
from .._results.effects import AdditiveTerm
from .._results.gaussian import AdditiveFit
from ._base import Adapter


class AdditiveRegressor(MultiOutputMixin, RegressorMixin, Adapter):
    """Smooth curves and random effects, each with a penalty that is tuned on the data.

    Parameters
    ----------
    basis : Basis, optional
        Its `Smooth` and ``shrunk()`` terms bring the penalties. The default is the columns
        themselves, unpenalised, as in `gramfit.additive`.
    lams : list, optional
        A λ to fix, or None, for each penalty.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.

    Attributes
    ----------
    lams_ : array, shape (penalties,) or (targets, penalties)
    edf_, noise_var_ : float, or one for each target
        The effective degrees of freedom, and the variance of the noise.
    terms_ : list of AdditiveTerm
    coef_ : array, shape (features,) or (targets, features)
    intercept_ : float or array, shape (targets,)

    Raises
    ------
    ValueError
        From ``fit``, if a parameter is out of range or the data are not finite.

    Examples
    --------
    >>> gf.sklearn.AdditiveRegressor(gf.Smooth(10)).fit(*gf.halfmoon(seed=0)).lams_.shape
    (2,)
    """

    _result: AdditiveFit
    _ravels = False

    def __init__(
        self, basis: Basis | None = None, *, lams: Any = None, fit_intercept: bool = True
    ) -> None:
        self.basis = basis
        self.lams = lams
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row weight scales its precision, and is not a number of copies."""
        X, y = self._inputs(X, reset=True), self._targets(y)
        fit = additive(X, y, lams=self.lams, **self._common(X, sample_weight))
        self._adopt(fit, X)
        self.lams_, self.edf_, self.noise_var_ = np.array(fit.lams.T), fit.edf, fit.noise_var
        return self

    @property
    def terms_(self) -> list[AdditiveTerm]:
        return list(self._result.terms)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the posterior mean, and with ``return_std`` a new observation's deviation."""
        return self._decide_with_std(X) if return_std else self._decide(X)
