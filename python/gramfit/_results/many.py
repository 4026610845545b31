"""The results of many small fits."""

from typing import Any, Self

import numpy as np

from .._input.arrays import Array, as_threads, as_whole
from .._input.named import key_of
from .._input.series import index_of, take
from .._warnings import warn_of_many, warn_of_worst
from .result import Result, once
from .summary import Summary, summarise_many
from .tables import make_frame, with_targets


class ManyFits(Result):
    """What the results of `rolling` and `grouped` share: G fits of the same M features.

    They are immutable and picklable, and keep none of the data. Shapes are given for a 1-D ``y``,
    and a 2-D ``y`` adds a last axis of K targets to each result. A fit is NaN if it has too few
    rows, or if its features depend on each other.

    Examples
    --------
    >>> fits = gf.rolling([0, 1, 2, 3], [0.0, 1.0, 4.0, 9.0], 2)
    >>> fits.count, fits.coef.shape
    (array([1, 2, 2, 2]), (4, 1))
    """

    def _checked(self) -> Self:
        warn_of_many(self._core)
        if self.stderr is not None:
            warn_of_worst(self._core, "rss_", "the standard errors")
        return self

    def _present(self, values: Array, by_feature: bool = False) -> Array:
        if by_feature:
            targets = self._core.intercept.shape[1]
            values = values.reshape(len(values), values.shape[1] // targets, targets)
        values = values[..., 0] if self._context.flat else values
        values.flags.writeable = False
        return values

    def _predictions(self, values: Array, X: Any) -> Array:
        warn_of_worst(self._core, "derived_", "the predictions")
        values = self._with_offset(values, X)
        return values[:, 0] if self._context.flat else values

    @property
    def coef(self) -> Array:
        """The coefficients, shape (G, M)."""
        return self._present(self._core.coef, by_feature=True)

    @property
    def intercept(self) -> Array:
        """The intercepts, or 0 if none was fitted, shape (G,)."""
        return self._present(self._core.intercept)

    @property
    @once
    def count(self) -> Array:
        """The number of rows in each fit, not counting those of row weight 0, shape (G,)."""
        return self._present(self._core.count.astype(np.int64))

    @property
    def rss(self) -> Array:
        """The sums of squared residuals, each times its row weight, shape (G,)."""
        warn_of_worst(self._core, "rss_", "rss")
        return self._present(self._core.rss)

    @property
    def r2(self) -> Array:
        """The share of variance explained, as in `LeastSquaresFit`, shape (G,)."""
        return self._present(self._core.r2)

    @property
    def stderr(self) -> Array | None:
        """The classical standard errors, shape (G, M), or None unless ``stderr=True``."""
        values = self._core.standard_error
        return self._present(values, by_feature=True) if len(values) else None

    @property
    def intercept_stderr(self) -> Array | None:
        """The same for the intercepts, shape (G,)."""
        values = self._core.intercept_standard_error
        return self._present(values) if len(values) else None

    @property
    def keys(self) -> Any:
        """The key of each group, shape (G,). It is None for rolling fits, which follow the rows."""
        return None

    def _columns(self) -> list[tuple[str, Any]]:
        """Each has a value for each target of each fit."""
        core, names = self._core, self.feature_names
        fits, targets = core.intercept.shape

        def estimates(intercepts: Array, values: Array, suffix: str) -> list[tuple[str, Any]]:
            own = values.reshape(fits, len(names), targets).transpose(1, 0, 2)
            listed = [("intercept", intercepts)] * core.predictor.has_intercept + list(
                zip(names, own, strict=True)
            )
            return [(name + suffix, column.flatten()) for name, column in listed]

        columns = estimates(core.intercept, core.coef, "")
        if self.stderr is not None:
            columns += estimates(core.intercept_standard_error, core.standard_error, "_stderr")
        columns += [(name, getattr(self, name).flatten()) for name in ("count", "rss", "r2")]
        return with_targets(self._context, fits, targets) + columns

    def to_frame(self) -> Any:
        """Return a row for each fit, and with several targets for each target of each.

        It is the caller's kind of frame, or for arrays one of pandas. In pandas the index is that
        of the rows, or the groups' keys. In the other libraries the keys are the first columns.
        """
        fits, targets = self._core.intercept.shape
        each = np.repeat(np.arange(fits), targets)
        return make_frame(self._context.library, self._labels(each), self._columns())

    def _labels(self, fits: Any) -> Any:
        """As `make_frame` takes them, for these fits."""
        return fits if self._context.index is None else self._context.index[fits]

    def summary(self) -> Summary:
        """Return how each coefficient varies over the fits, as text or a notebook's table."""
        return summarise_many(self)

    def __repr__(self) -> str:
        fits, targets = self._core.intercept.shape
        more = "" if self._context.flat else f", targets={targets}"
        return f"{type(self).__name__}(fits={fits}, features={self.coef.shape[1]}{more})"


class RollingFits(ManyFits):
    """The result of `rolling`: one fit for each row.

    Examples
    --------
    >>> x = [0, 1, 2, 3]
    >>> gf.rolling(x, [0.0, 1.0, 4.0, 9.0], 2).predict(x, lag=1)
    array([nan, nan,  2.,  7.])
    """

    def predict(self, X: Any, *, lag: int = 0, threads: int | None = None) -> Array:
        """Return a prediction for each of the rows that were fitted.

        Parameters
        ----------
        X : array or data frame, shape (N, D) or (N,)
            Those rows, in the same order unless a pandas index tells them apart.
        lag : int
            Each row takes the fit so many rows before it in its group, or with ``time`` so many
            distinct times before. So ``lag=1`` is a backtest in which no row sees its own target.
        threads : int, optional
            The most threads to use. The default is what the estimator was given.

        Returns
        -------
        array, shape (N,) or (N, K)

        Raises
        ------
        ValueError
            If X has another number of rows, or ``lag`` is negative.
        """
        places = self._places_of(index_of(X))
        rows = self._table(X if places is None else X.iloc[np.argsort(places)]).data
        values = self._core.predict(rows, as_whole(lag, "lag"), as_threads(threads))
        return self._predictions(values if places is None else values[places], X)

    def _places_of(self, index: Any) -> Any:
        """Where these rows were among those fitted, or None if they are taken to be in order."""
        fitted = self._context.index
        if index is None or fitted is None or len(index) != len(fitted) or index.equals(fitted):
            return None
        places = fitted.get_indexer(index) if fitted.is_unique and index.is_unique else [-1]
        counts = index.tolist() == list(range(len(index)))
        if counts and min(places) < 0:
            return None
        if counts or min(places) < 0:  # A reset index could pass for the same rows in other order.
            raise ValueError(
                "the pandas index of X does not tell which fitted row is which; pass the rows with "
                "the index and in the order that they were fitted"
            )
        return places


class GroupedFits(ManyFits):
    """The result of `grouped`: one fit for each of ``keys``.

    Examples
    --------
    >>> fits = gf.grouped([0, 0, 1, 1], [1.0, 5.0, 3.0, 4.0], ["b", "a", "b", "a"])
    >>> fits.predict([2, 2], by=["a", "b"])
    array([3., 5.])
    """

    @property
    def keys(self) -> Any:
        """The key of each group, shape (G,), in the order that `Categorical` would give them.

        A key of several columns is a tuple.
        """
        keys = self._context.index.view()
        keys.flags.writeable = False
        return keys

    def _labels(self, fits: Any) -> Any:
        columns = self._context.key_columns or [(self._context.by, self._context.index)]
        return [(name or "key", take(series, fits)) for name, series in columns]

    def predict(self, X: Any, by: Any = None, *, threads: int | None = None) -> Array:
        """Return each row's prediction under the fit of its group.

        Parameters
        ----------
        X : array, data frame or sparse matrix, shape (N, D) or (N,)
            The rows. A frame's columns are found by name, and an array's by position.
        by : array of shape (N,), or the name of a column, optional
            The rows' keys. The default is the column that was named when fitting.
        threads : int, optional
            The most threads to use. The default is what the estimator was given.

        Returns
        -------
        array, shape (N,) or (N, K)

        Raises
        ------
        ValueError
            If a key is not one of ``keys``, a column is missing, or a value is not finite.
        """
        if (by := self._context.by if by is None else by) is None:
            raise TypeError("by is missing; give each row's key, or the name of their column")
        X = self._frame(X)
        keys = key_of(X, by, "by").read()
        values = self._core.predict(self._table(X).data, keys, as_threads(threads))
        return self._predictions(values, X)
