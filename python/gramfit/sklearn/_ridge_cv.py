"""Adapters of `gramfit.ridge_cv`."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .. import _core
from .._basis.basis import Basis
from .._estimators.linear import estimate, held_out_residuals, ridge
from .._input import options as _options
from .._results.fits import Fit
from .._results.penalised import RidgeCVFit
from ._base import Adapter, Classifier, checked_alphas, routing_enabled
from ._ridge import Ridge, RidgeClassifier

_MOST_RESIDUALS = 2**25  # At once: 256 MB.


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: Any) -> Any:
        return predictions


class _EchoClasses(ClassifierMixin, BaseEstimator):
    """The same for the scores of classes, which are numbered."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.classes_ = np.arange(count)

    def decision_function(self, scores: Any) -> Any:
        return scores

    def predict(self, scores: Any) -> Any:
        return scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)


class _QuietFit(RidgeCVFit):
    """scikit-learn says nothing of an optimum at the edge of its grid, by default of three."""

    def _checked(self) -> Self:
        return Fit._checked(self)


class _BaseRidgeCV(Adapter):
    alphas: Any
    scoring: Any
    cv: Any
    store_cv_results: bool
    alpha_per_target = False
    _fewest_rows = 2
    _default_scoring = "r2"
    _model: type[Adapter] = Ridge

    def _encode(self, y: Any, common: dict[str, Any]) -> tuple[Any, Any]:
        """Return y as a splitter and a scorer read it, and as it is fitted."""
        y = self._targets(y)
        return y, y

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose ``alpha`` and fit the model."""
        for name in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible")
        for_scorer = self._route(sample_weight, params)
        X = self._inputs(X, reset=True)
        alphas, common = checked_alphas(self.alphas, "alphas"), self._common(X, sample_weight)
        labels, y = self._encode(y, common)
        each = bool(self.alpha_per_target) and y.ndim == 2 and y.shape[1] > 1
        simple = self.cv is None or (isinstance(self.cv, numbers.Integral) and self._model is Ridge)
        if simple and self.scoring is None and not self.store_cv_results:
            fit = self._search(X, y, alphas, each, common)
        else:
            for keywords in (params, for_scorer):
                if common["weights"] is not None and (
                    keywords is params or "sample_weight" in keywords
                ):
                    keywords["sample_weight"] = common["weights"]
            if self.cv is None:
                self._choose_by_rows(X, y, alphas, each, common, for_scorer)
            else:
                self._choose_by_grid(X, labels, alphas, params)
            fit = ridge(X, y, self.alpha_, **common)
        self._adopt(fit, X)
        return self

    def _route(self, sample_weight: Any, params: dict[str, Any]) -> dict[str, Any]:
        """Refuse keywords that nothing takes, and return those of the scorer."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if routing_enabled():
            return dict(process_routing(self, "fit", **params, **weights).scorer.score)
        if unknown := sorted(set(params) - {"groups"}):
            raise ValueError(
                f"{type(self).__name__}.fit got the unknown keyword {unknown[0]!r}; it takes "
                "sample_weight and groups, and others only with "
                "sklearn.set_config(enable_metadata_routing=True)"
            )
        if params.get("groups") is not None and not hasattr(self.cv, "split"):
            raise ValueError(
                f"groups is given but cv is {self.cv!r}; give a splitter such as GroupKFold"
            )
        return weights

    def _scorer(self) -> Any:
        scorer = check_scoring(self, scoring=self.scoring or self._default_scoring)
        if routing_enabled() and self.scoring is None:
            scorer.set_score_request(sample_weight=True)
        return scorer

    def get_metadata_routing(self) -> Any:
        """Return where ``fit`` sends its keywords: to the scorer and to the splitter."""
        scoring, splitting = (
            MethodMapping().add(caller="fit", callee=c) for c in ("score", "split")
        )
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(scorer=self._scorer(), method_mapping=scoring)
            .add(splitter=self.cv, method_mapping=splitting)
        )

    def _search(
        self, X: Any, y: Any, alphas: list[float], each: bool, common: dict[str, Any]
    ) -> Fit:
        search = _options.search(alphas, "loo" if self.cv is None else self.cv, each, by_r2=True)
        fit = estimate(_QuietFit, _core.ridge_cv, X, y, common, search)
        errors = fit.scores.reshape(len(alphas), -1)
        least = errors.min(axis=0) if each else errors.mean(axis=1).min()
        # scikit-learn divides weighted errors by the number of rows, not by their weight.
        mean_weight = 1.0 if common["weights"] is None else common["weights"].mean(dtype=float)
        self.best_score_ = -least * mean_weight if self.cv is None else 1 - least
        self.alpha_ = np.array(fit.lam) if each else float(np.ravel(fit.lam)[0])
        return RidgeCVFit._of(fit._core, fit._context)

    def _choose_by_grid(self, X: Any, y: Any, alphas: list[float], params: dict[str, Any]) -> None:
        model = self._model(fit_intercept=self.fit_intercept, basis=self.basis)
        if routing_enabled():
            model.set_fit_request(sample_weight=True)
        grid = GridSearchCV(
            model, {"alpha": alphas}, cv=self.cv, scoring=self._scorer(), refit=False
        )
        grid.fit(X, y, **params)
        self.alpha_, self.best_score_ = grid.best_params_["alpha"], grid.best_score_

    def _choose_by_rows(
        self,
        X: Any,
        y: Any,
        alphas: list[float],
        each: bool,
        common: dict[str, Any],
        params: dict[str, Any],
    ) -> None:
        T = y.reshape(len(y), -1)
        weights = np.broadcast_to(1.0 if common["weights"] is None else common["weights"], len(T))
        absent, results, scores = weights == 0, [], []
        for batch in np.array_split(
            alphas, min(len(alphas), T.size * len(alphas) // _MOST_RESIDUALS + 1)
        ):
            residuals = held_out_residuals(X, T, batch.tolist(), common)
            for alpha, errors in zip(batch, np.moveaxis(residuals, -1, 0), strict=True):
                if absent.any():  # Such a row is held out of the ordinary fit already.
                    errors[absent] = (T - ridge(X, T, alpha, **common).predict(X))[absent]
                result = weights[:, None] * errors**2 if self.scoring is None else T - errors
                columns = range(T.shape[1]) if each else [slice(None) if y.ndim == 2 else 0]
                scores.append([self._score(result[:, k], T[:, k], params) for k in columns])
                if self.store_cv_results:
                    results.append(result)
        chosen, best = np.array(alphas)[np.argmax(scores, axis=0)], np.max(scores, axis=0)
        self.alpha_, self.best_score_ = (chosen, best) if each else (float(chosen[0]), best[0])
        if self.store_cv_results:
            self.cv_results_ = np.stack(results, axis=-1).reshape(*y.shape, len(alphas))

    def _score(self, results: Any, y: Any, params: dict[str, Any]) -> Any:
        if self.scoring is None:
            return -results.mean()
        return self._scorer()(_Echo(), results, y, **params)


class RidgeCV(MultiOutputMixin, RegressorMixin, _BaseRidgeCV):
    """`Ridge` with ``alpha`` chosen by cross-validation.

    Leave-one-out and a number of folds take the fast route. A splitter, or ``scoring`` with
    ``cv``, goes through ``GridSearchCV``, to which ``fit`` passes ``groups``. With metadata routing
    enabled, ``fit`` passes on whatever the scorer and the splitter request.

    Parameters
    ----------
    alphas : array, shape (alphas,)
        The candidates for the strength of the penalty.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    scoring : str or callable, optional
        A scikit-learn scorer, whose greatest value is chosen.
    cv : int, splitter or (train, test) pairs, optional
        Which rows to hold out. The default is each on its own, which is leave-one-out.
    store_cv_results : bool
        Whether to keep the leave-one-out result of each row in ``cv_results_``.
    gcv_mode
        Accepted for compatibility. It has no effect.
    alpha_per_target : bool
        Whether each target gets its own ``alpha``, under leave-one-out.
    basis : Basis, optional
        Turns the columns of X into features. The default is the columns themselves.

    Attributes
    ----------
    alpha_ : float, or one for each target with ``alpha_per_target``
    best_score_ : float, or one for each target with ``alpha_per_target``
        Minus the mean squared error for leave-one-out, and the mean R² for folds.
    cv_results_ : array, shape (rows, alphas) or (rows, targets, alphas)
        With ``store_cv_results``: squared errors, or predictions if ``scoring`` is given.
    coef_ : array, shape (features,) or (targets, features)
    intercept_ : float or array, shape (targets,)

    Raises
    ------
    ValueError
        From ``fit``, if a parameter is out of range or the data are not finite.

    Examples
    --------
    >>> float(gf.sklearn.RidgeCV(alphas=[10.0, 1e6]).fit(*gf.halfmoon(seed=0)).alpha_)
    10.0
    """

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        basis: Basis | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.basis = basis

    def predict(self, X: Any) -> Any:
        """Return the fitted values."""
        return self._decide(X)


class RidgeClassifierCV(Classifier, _BaseRidgeCV):
    """`RidgeClassifier` with ``alpha`` chosen by cross-validation.

    Leave-one-out scores the labels of ±1 by squared error, and ``cv`` by accuracy, unless
    ``scoring`` is given.

    Parameters
    ----------
    alphas : array, shape (alphas,)
        The candidates for the strength of the penalty.
    fit_intercept : bool
        Whether to fit an unpenalised intercept.
    scoring : str or callable, optional
        A scikit-learn scorer, whose greatest value is chosen.
    cv : int, splitter or (train, test) pairs, optional
        Which rows to hold out. The default is each on its own, which is leave-one-out.
    store_cv_results : bool
        Whether to keep the leave-one-out result of each row in ``cv_results_``.
    class_weight : dict or "balanced", optional
        A factor on the row weights of each class.
    basis : Basis, optional
        Turns the columns of X into features. The default is the columns themselves.

    Attributes
    ----------
    classes_ : array, shape (classes,)
    alpha_, best_score_, cv_results_, coef_, intercept_
        Those of `RidgeCV`, with a target for each class, or one for two classes.

    Raises
    ------
    ValueError
        From ``fit``, if a parameter is out of range or the data are not finite.

    Examples
    --------
    >>> float(gf.sklearn.RidgeClassifierCV(alphas=[10.0, 1e6]).fit(*gf.halfmoon(seed=0)).alpha_)
    10.0
    """

    _default_scoring = "accuracy"
    _model = RidgeClassifier

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        class_weight: Any = None,
        store_cv_results: bool = False,
        basis: Basis | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.class_weight = class_weight
        self.store_cv_results = store_cv_results
        self.basis = basis

    def _score(self, results: Any, y: Any, params: dict[str, Any]) -> Any:
        if self.scoring is None:
            return super()._score(results, y, params)
        echo = _EchoClasses(max(2, y.shape[1]))
        if y.shape[1] == 1:
            results, y = results[:, 0], y[:, 0]
        return self._scorer()(echo, results, echo.predict(y), **params)
