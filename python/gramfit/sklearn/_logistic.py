"""The adapter of `gramfit.glm` for two classes."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.utils.multiclass import check_classification_targets

from .._basis.basis import Basis
from .._estimators.glm import glm
from .._input.arrays import as_float
from .._results.fits import Fit
from ._base import Classifier

_RATIOS = {"l2": 0.0, "l1": 1.0}


class LogisticRegression(Classifier):
    """Logistic regression of two classes, with a ridge, lasso or elastic-net penalty.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        The older way to choose the penalty. By default ``l1_ratio`` and ``C`` do that.
    C : float
        1 over the λ of `gramfit.glm`. Infinity is no penalty.
    l1_ratio : float
        The share of the penalty that is on absolute values, from 0 to 1.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    class_weight : dict or "balanced", optional
        A weight for the rows of each class.
    dual, tol, intercept_scaling, random_state, solver, max_iter, verbose, warm_start, n_jobs
        Accepted for compatibility. They have no effect, since the optimum is found to 9 digits.
    basis : Basis, optional
        Turns the columns of X into features. The default is the columns themselves.

    Attributes
    ----------
    classes_ : array, shape (2,)
    coef_ : array, shape (1, features)
    intercept_, n_iter_ : array, shape (1,)

    Raises
    ------
    ValueError
        From ``fit``, if there are not two classes, a parameter is out of range, or the data are not
        finite.

    Examples
    --------
    >>> X, t = gf.halfmoon(seed=0)
    >>> gf.sklearn.LogisticRegression().fit(X, t).predict([[0, 10]])
    array([1.])
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        basis: Basis | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.basis = basis

    def _strengths(self) -> dict[str, Any]:
        if not (inverse := as_float(self.C, "C")) > 0:
            raise ValueError(f"C is {inverse}; it must be positive, and infinity is no penalty")
        if self.penalty not in (*_RATIOS, "elasticnet", "deprecated", None):
            raise ValueError(
                f"penalty is {self.penalty!r}; choose 'l2', 'l1', 'elasticnet' or None"
            )
        ratio = _RATIOS.get(self.penalty or "l2", self.l1_ratio or 0.0)
        return {"lam": 1 / inverse if self.penalty else 0.0, "l1_ratio": ratio}

    def _weights_of_classes(self, y: Any, weights: Any) -> Any:
        """As in scikit-learn, only this classifier balances the row weights, and not the rows."""
        if weights is None or self.class_weight != "balanced":
            return super()._weights_of_classes(y, weights)
        places = np.searchsorted(self.classes_, y)
        totals = np.bincount(places, weights)
        return (totals.mean() / np.where(totals > 0, totals, 1))[places]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        X = self._inputs(X, reset=True)
        common = self._common(X, sample_weight)
        y, labels = self._encode(y, common)
        check_classification_targets(y)
        present = y[common["weights"] != 0] if np.shape(common["weights"]) == y.shape else y
        if len(present) and (present == present[0]).all():
            raise ValueError(f"y has only one class, {present[0]!r}; give rows of two")
        if labels.shape[1] > 1:
            raise ValueError(
                f"Only binary classification is supported. y has {len(self.classes_)} classes; "
                "wrap the estimator in OneVsRestClassifier"
            )
        fit = glm(X, labels[:, 0], "binomial", standardize=False, **self._strengths(), **common)
        self._adopt(fit, X)
        self.n_iter_ = np.array([fit.n_iterations])
        return self

    def _fitted_values(self, dtype: Any) -> tuple[Any, Any]:
        return np.array([self._result.coef], dtype), np.array([self._result.intercept], dtype)

    def _values(self, fit: Fit, rows: Any) -> Any:
        return fit._core.linear_predictor(fit._table(rows).data, {})[:, 0]

    def predict(self, X: Any) -> Any:
        """Return the likelier class."""
        if np.isnan(scores := self._decide(X)).any():
            raise ValueError(
                f"row {np.argmax(np.isnan(scores))} of X needs a coefficient that separation left "
                "undetermined; fit with a finite C"
            )
        return self.classes_[(scores > 0).astype(int)]

    def predict_proba(self, X: Any) -> Any:
        """Return the probability of each class."""
        scores = self._decide(X)
        return expit(np.column_stack([-scores, scores]))

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of the probability of each class."""
        scores = self._decide(X)
        return log_expit(np.column_stack([-scores, scores]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = tags.classifier_tags.multi_label = False
        return tags
