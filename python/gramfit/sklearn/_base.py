"""scikit-learn's conventions for input and output, which all the adapters share."""

import numbers
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted, validate_data

from .._basis.basis import Basis
from .._basis.terms import Categorical
from .._input.arrays import as_array, as_flag, as_floats
from .._input.columns import Place
from .._input.features import default_basis
from .._input.keys import Dictionary, code
from .._input.named import as_table
from .._input.series import narwhals_of
from .._results.fits import Fit


def routing_enabled() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def checked_alphas(values: Any, name: str) -> list[float]:
    alphas = as_floats(values, name)
    if bad := [alpha for alpha in alphas if not alpha >= 0]:
        raise ValueError(f"{name} has {bad[0]}; it must be from 0 to infinity")
    return alphas


def total_weight(X: Any, common: dict[str, Any]) -> float:
    """What turns ``alpha`` into λ. A bad row weight is left for the kernel to name."""
    weights = common["weights"]
    total = np.shape(X)[0] if weights is None else weights.sum(dtype=float)
    return float(total) if 0 < total < np.inf else 1.0


def _is_frame(X: Any) -> bool:
    return isinstance(nw.from_native(X, pass_through=True), nw.DataFrame)


def _as_numeric(values: Any, name: str, **checks: Any) -> Any:
    """The kernel finds values that are not finite in its one pass, so scikit-learn need not."""
    if isinstance(values, np.ma.MaskedArray):
        values = as_array(values, name)
    return check_array(values, dtype="numeric", ensure_all_finite=False, input_name=name, **checks)


def _has_categories(basis: Any) -> bool:
    return isinstance(basis, Basis) and basis._core.has_categories()


def _declared_levels(X: Any) -> Basis | None:
    """The default basis, with every level that a dtype lists, since a fold may lack a rare one."""
    frame = as_table(X)

    def category(name: str) -> Basis:
        series = frame.series(name, "X")
        if narwhals_of(series).dtype == nw.Categorical and frame.library == "polars":
            return Categorical()  # It lists none.
        levels, ordered, _ = code(series, Place("X", name))[1] or Dictionary([])
        distinct = list(dict.fromkeys(levels))
        return Categorical((distinct if ordered else sorted(distinct, key=str)) or None)

    return default_basis(frame, category)


def _output_dtype(X: Any) -> type:
    if _is_frame(X):
        single = all(column.dtype == nw.Float32 for column in nw.from_native(X).iter_columns())
    else:
        single = X.dtype == np.float32
    return np.float32 if single else np.float64


class Adapter(BaseEstimator):
    basis: Basis | None
    fit_intercept: bool
    intercept_: Any
    # Whether a single target loses its axis even if y was 2-D, as in scikit-learn's ridge.
    _ravels = True
    _fewest_rows = 1
    _passes_for_columns = False

    @property
    def coef_(self) -> Any:
        """One value for each feature of the basis, unless those could pass for the columns of X.

        A feature selector would then silently rank the wrong columns.
        """
        if not self.__sklearn_is_fitted__():
            raise AttributeError(f"this {type(self).__name__} has no coef_ until it is fitted")
        if self._passes_for_columns:
            raise AttributeError(
                f"with basis={self.basis!r}, coef_ would be taken for one value for each column of "
                "X, which it is not; read basis_coef_, which has one for each feature"
            )
        return self.basis_coef_

    @coef_.setter
    def coef_(self, value: Any) -> None:
        self.basis_coef_ = value

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of formats 1 and 2 hold ``coef_``."""
        super().__setstate__({"basis_coef_" if k == "coef_" else k: v for k, v in state.items()})

    def _inputs(self, X: Any, *, reset: bool = False) -> Any:
        if _has_categories(self.basis) and not _is_frame(X) and not issparse(X):
            X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        elif not _is_frame(X):  # Frames are read where they lie.
            X = _as_numeric(
                X,
                "X",
                accept_sparse=["csr"],
                estimator=self,
                ensure_min_samples=self._fewest_rows if reset else 1,
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _new_rows(self, X: Any) -> tuple[Any, Any]:
        """Return X as the fit takes it, and the dtype of the results."""
        check_is_fitted(self)
        X = self._inputs(X)
        dtype = _output_dtype(X) if np.asarray(self.basis_coef_).dtype == np.float32 else np.float64
        # Names that are not all strings do not count in scikit-learn, so columns go by position.
        if not hasattr(self, "feature_names_in_"):
            X = self._result._table(X, by_name=False)
        return X, dtype

    def _targets(self, y: Any, *, several: bool = True) -> Any:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = _as_numeric(y, "y", ensure_2d=False)
        return y if several else column_or_1d(y, warn=True)

    def _common(self, X: Any, sample_weight: Any) -> dict[str, Any]:
        if isinstance(sample_weight, numbers.Real):
            sample_weight = np.broadcast_to(float(sample_weight), np.shape(X)[0])
        elif sample_weight is not None:
            sample_weight = as_array(sample_weight, "sample_weight")
            if sample_weight.ndim != 1:
                raise ValueError(f"sample_weight has shape {sample_weight.shape}; give a 1-D array")
        intercept = as_flag(self.fit_intercept, "fit_intercept")
        basis = _declared_levels(X) if self.basis is None and _is_frame(X) else self.basis
        return {"basis": basis, "intercept": intercept, "weights": sample_weight}

    def _bounds(self) -> tuple[float, None] | None:
        return (0.0, None) if as_flag(getattr(self, "positive", False), "positive") else None

    def _adopt(self, fit: Fit, X: Any) -> None:
        dtype = _output_dtype(X)
        self._result = fit
        self.basis_coef_, self.intercept_ = self._fitted_values(dtype)
        # Any other number of values fails in a selector, but for too few in RFE, which fits arrays.
        spare = self.n_features_in_ - len(fit.coef)
        self._passes_for_columns = (
            self.basis is not None
            and (spare == 0 or (spare > 0 and not fit._names))
            and fit.feature_names
            != list(fit._names or (f"x{j}" for j in range(len(fit.coef) + spare)))
        )

    def _fitted_values(self, dtype: Any) -> tuple[Any, Any]:
        fit = self._result
        coef = np.array(fit.coef.T, dtype)
        if self._ravels and coef.ndim == 2 and len(coef) == 1:
            coef = coef[0]
        return coef, np.array(fit.intercept, dtype)[()] if self.fit_intercept else 0.0

    def _values(self, fit: Fit, rows: Any) -> Any:
        return fit.predict(rows)

    def _decide(self, X: Any) -> Any:
        rows, dtype = self._new_rows(X)
        given = np.asarray(self.basis_coef_)
        coef, intercept = self._fitted_values(np.result_type(given, np.float32))
        same = (self.intercept_ == intercept) | (np.isnan(self.intercept_) & np.isnan(intercept))
        if np.array_equal(given, coef, equal_nan=True) and np.all(same):
            fit = self._result
        else:  # The caller has changed them.
            fit = self._result._with(given.T, self.intercept_)
        values = self._values(fit, rows).astype(dtype, copy=False)
        return values.ravel() if given.ndim == 1 else values

    def _decide_with_std(self, X: Any) -> tuple[Any, Any]:
        fit: Any = self._result
        mean = self._decide(X)
        return mean, fit.predict_std(self._new_rows(X)[0]).astype(mean.dtype, copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_result")


class Classifier(ClassifierMixin, Adapter):
    """Regression on labels of ±1, one class against the rest."""

    class_weight: Any

    def _encode(self, y: Any, common: dict[str, Any]) -> tuple[Any, Any]:
        """Return the classes and their labels of ±1, and weigh the rows by their class."""
        y = self._targets(y) if y is None else np.asarray(y)
        if y.dtype.kind == "f":
            assert_all_finite(y, input_name="y")
        binarizer = LabelBinarizer(neg_label=-1).fit(y)
        self._multilabel = binarizer.y_type_.startswith("multilabel")
        if not self._multilabel:
            y = column_or_1d(y, warn=True)
        self.classes_ = binarizer.classes_
        if self.class_weight:
            given = 1.0 if common["weights"] is None else common["weights"]
            common["weights"] = given * self._weights_of_classes(y, common["weights"])
        return y, binarizer.transform(y)

    def _weights_of_classes(self, y: Any, weights: Any) -> Any:
        return compute_sample_weight(self.class_weight, y)

    def decision_function(self, X: Any) -> Any:
        """Return the score of each class, or of the second if there are two."""
        return self._decide(X)

    def predict(self, X: Any) -> Any:
        """Return the class with the highest score."""
        scores = self._decide(X)
        if self._multilabel:
            return (scores > 0).astype(int)
        if scores.ndim == 2:
            return self.classes_[scores.argmax(axis=1)]
        return self.classes_[np.where(scores > 0, -1, 0)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
