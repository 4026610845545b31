"""The terms of a fit, one at a time."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from .. import _core
from .._input.arrays import Array, PerTarget, as_threads


@dataclass(frozen=True)
class Term:
    """One summand of a fit's basis. `Linear`, `Categorical` and `Smooth` are one for each column.

    Attributes
    ----------
    name : str
        What summaries and plots call it.
    columns : slice
        Its part of the fit's ``coef``.

    Examples
    --------
    >>> term = gf.ridge([0, 1, 2], [1.0, 3.0, 5.0], lam=0.0).terms[0]
    >>> term.name, term.effect([10])
    ('x0', array([20.]))
    """

    name: str
    columns: slice = field(hash=False)

    @classmethod
    def _of(cls, fit: Any, index: int) -> Self:
        summand = fit._summands[index]
        term = cls(summand.name, slice(summand.first, summand.first + summand.count))
        term.__dict__.update(_fit=fit, _index=index)
        return term

    if TYPE_CHECKING:  # Not as fields, which would show in help().

        @property
        def _fit(self) -> Any: ...
        @property
        def _index(self) -> int: ...

    @property
    def _summand(self) -> _core.Summand:
        summand: _core.Summand = self._fit._summands[self._index]
        return summand

    def _call(self, method: Any, X: Any, threads: int | None, over: Any = None) -> Array:
        """``over`` is a `Table`, over whose rows the effect is then centred."""
        rows = self._fit._table(X, set(self._summand.inputs)).data
        values = method(self._index, rows, over and over.data, as_threads(threads))
        result: Array = self._fit._rows(values)
        return result

    def effect(self, X: Any, *, threads: int | None = None) -> Array:
        """Return what the term adds to the fit's ``baseline`` at each row.

        Parameters
        ----------
        X : array or data frame, shape (N, D) or (N,)
            The rows. A frame needs only this term's columns.
        threads : int, optional
            The most threads to use. The default is what the estimator was given.

        Returns
        -------
        array, shape (N,) or (N, K)

        Raises
        ------
        ValueError
            If a column is missing, a value is not finite, or a level was not fitted.
        """
        return self._call(self._fit._core.effect, X, threads)


class UncertainTerm(Term):
    """A `Term` of a fit that has a covariance, so that its effect has a standard deviation.

    Examples
    --------
    >>> gf.least_squares([1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0]).terms[0].effect_std([10]).round(2)
    array([2.65])
    """

    def effect_std(self, X: Any, *, threads: int | None = None) -> Array:
        """Return the standard deviation of `effect`: infinite where the data leave it open.

        Parameters
        ----------
        X : array or data frame, shape (N, D) or (N,)
            The rows. A frame needs only this term's columns.
        threads : int, optional
            The most threads to use. The default is what the estimator was given.

        Returns
        -------
        array, shape (N,) or (N, K)

        Raises
        ------
        ValueError
            If a column is missing, a value is not finite, or a level was not fitted.
        """
        return self._call(self._fit._core.effect_std, X, threads)


class AdditiveTerm(UncertainTerm):
    """A `Term` of the result of `additive`, with what was chosen for its penalties.

    Examples
    --------
    >>> shop, sales = ["a", "a", "b", "b", "c", "c"], [1.0, 3.0, 4.0, 6.0, 7.0, 9.0]
    >>> term = gf.additive(shop, sales, basis=gf.Categorical().shrunk()).terms[0]
    >>> term.variances.round(3), round(term.edf, 2)
    (array([8.]), 1.78)
    """

    def _own(self, values: Array) -> Array:
        return values[self._summand.first_lam :][: self._summand.lam_count]

    @property
    def lams(self) -> Array:
        """The λ of each of its penalties. An unpenalised term has none."""
        return self._own(self._fit.lams)

    @property
    def variances(self) -> Array:
        """The prior variance that goes with each: ``noise_var`` / λ."""
        return self._own(self._fit._present(self._fit._core.variances))

    @property
    def edf(self) -> PerTarget:
        """Its effective degrees of freedom: 1 for a smooth that has become a straight line."""
        edf: PerTarget = self._fit._present(self._fit._core.term_edf[self._index])
        return edf
