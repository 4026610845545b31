"""What every fit has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

import numpy as np

from .. import _core
from .._input.absorbed import Slopes, factors_of, read_slopes
from .._input.arrays import Array, PerTarget, as_threads, per_target
from .._input.data import Table, less_offset, read_targets
from .._input.named import as_table, has_column, is_name, key_of, separate
from .._input.options import Options, Settings, settings_of
from .._input.robust import read_inference
from .._warnings import warn_of_coefficients, warn_of_dependence
from .effects import Term, UncertainTerm
from .publishing import Tabulated
from .result import Result, once
from .summary import Summary, summarise_fit
from .tables import coefficient_frame

TermType = TypeVar("TermType", bound=Term)


@dataclass(frozen=True)
class Report:
    """How a fit was computed, and how far it can be trusted. Releases may differ in its values.

    Attributes
    ----------
    rank : int
        The number of independent features, after centring and with the penalty.
    condition : float
        An estimate of the condition number of the centred, scaled features, with the penalty
        stacked below them. It says by how much an error in the data can grow.
    precision : str
        The arithmetic of the Gram matrix: "single", "double" or "extended".
    refinements : int
        The number of further passes that corrected the answer against the data.
    isa : str
        The processor's instruction set that was used.
    threads : int
        The most threads that ran at once.
    error : float
        The estimated relative error of the coefficients.

    Examples
    --------
    >>> report = gf.least_squares([1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0]).report
    >>> report.rank, report.error < 1e-11
    (1, True)
    """

    rank: int
    condition: float
    precision: Literal["single", "double", "extended"]
    refinements: int
    isa: str
    threads: int
    error: float


class Fit(Result, Tabulated):
    """What the results of all estimators share. Only an estimator can make one.

    Fits are immutable and picklable, and keep none of the data. Shapes are given for M features
    and a 1-D ``y``. A 2-D ``y`` adds a last axis of K targets to each result.

    Examples
    --------
    >>> fit = gf.ridge([0, 1, 2], [1.0, 3.0, 5.0], lam=0.0)
    >>> fit.coef, fit.intercept, fit.predict([10])
    (array([2.]), 1.0, array([21.]))
    """

    def _checked(self) -> Self:
        if not self._core.clean():
            if self._core.report.dependent:
                self._warn_of_dependence()
            warn_of_coefficients(self._core, self._context.streamed)
        return self

    def _warn_of_dependence(self) -> None:
        streamed = self._context.streamed
        warn_of_dependence(self._core, self.feature_names, streamed)

    def _present(self, values: Any) -> PerTarget:
        return per_target(values, self._context.flat)

    def _array(self, values: Any) -> Array:
        return np.asarray(self._present(values))

    def _rows(self, values: Array) -> Array:
        return values[:, 0] if self._context.flat else values

    @property
    def coef(self) -> Array:
        """The coefficients w, shape (M,)."""
        coef: Array = self._core.read_only_coef(self._context.flat)
        return coef

    @property
    @once
    def intercept(self) -> PerTarget:
        """The unpenalised intercept, or 0 if none was fitted."""
        return self._present(self._core.intercept)

    @property
    def rss(self) -> PerTarget:
        """The sum of squared residuals, each times its row weight."""
        return self._present(self._core.rss)

    @property
    @once
    def _summands(self) -> list[_core.Summand]:
        summands: list[_core.Summand] = self._core.terms()
        return summands

    @property
    def terms(self) -> Sequence[Term]:
        """A `Term` for each summand of the basis, in order."""
        return self._terms(UncertainTerm if self._core.has_covariance() else Term)

    def _terms(self, kind: type[TermType]) -> list[TermType]:
        return [kind._of(self, t) for t in range(len(self._summands))]

    @property
    def baseline(self) -> PerTarget:
        """What `predict` adds the effects of the terms to.

        It is the intercept, plus what was taken off each smooth to centre it over the rows fitted.
        """
        return self._present(self._core.baseline())

    @property
    def n_rows(self) -> float:
        """The number of rows fitted, without those that are alone in an absorbed level.

        It is a whole number, unless `Moments.decay` has aged them.
        """
        rows: float = self._core.n_rows
        return int(rows) if rows.is_integer() else rows

    @property
    def n_dropped(self) -> int:
        """The number of rows that ``missing="drop"`` left out."""
        return int(self._core.n_dropped)

    @property
    @once
    def report(self) -> Report:
        """How the fit was computed, and its estimated error."""
        return Report(*(getattr(self._core.report, name) for name in Report.__dataclass_fields__))

    @property
    def absorbed(self) -> dict[Any, tuple[Array, Array]]:
        """Each absorbed factor's levels and effects, by its name or else its position.

        Absorbed slopes have names such as ``"firm[year]"``, and are NaN where the rows of a level
        do not determine one.
        """
        context, parts = self._context, [*self._core.absorbed, *self._core.absorbed_slopes]
        typed = context.levels or [None] * len(parts)
        levels = [np.array(p.levels if t is None else t) for p, t in zip(parts, typed, strict=True)]
        count = len(context.factors)
        found = [(levels[f], parts[f].effects) for f in range(count)]
        for s, (_, inputs, _) in enumerate(context.slopes, count):
            found += [(levels[s], each) for each in np.hsplit(parts[s].slopes, len(inputs))]
        return {
            name: (own, self._array(values))
            for name, (own, values) in zip(context.effects, found, strict=True)
        }

    def _with(self, coef: Any, intercept: Any) -> "Fit":
        """A fit that predicts with these in place of its own."""
        if np.size(coef) != self.coef.size:
            raise ValueError(f"coef_ has shape {np.shape(coef)}; give {self.coef.size} values")
        coef = np.reshape(coef, (len(self.coef), -1))
        core = self._core.with_coefficients(
            coef, np.broadcast_to(intercept, coef.shape[1]).tolist()
        )
        return Fit._of(core, self._context)

    def _with_factors(self, X: Any, absorb: Any) -> tuple[Any, Settings]:
        """X, and the settings that hold each row's level of each absorbed factor."""
        frame, names = self._frame(X), self._context.factors
        if absorb is None and not all(has_column(frame, name) for name in names):
            raise ValueError(
                f"the fit absorbed {list(names)}, which X lacks; pass each row's levels as absorb"
            )
        factors = [(name, name) for name in names] if absorb is None else factors_of(absorb)
        if set(dict(factors)) == set(names):
            factors = [(name, dict(factors)[name]) for name in names]
        keys = [key_of(frame, factor, "absorb") for _, factor in factors]
        gaps = self._core.predictor.drops_missing
        slopes = [read_slopes(frame, Slopes(*each), gaps)[1:] for each in self._context.slopes]
        return frame, read_inference(frame, "classical", keys, slopes)

    def predict(self, X: Any, *, threads: int | None = None, absorb: Any = None) -> Array:
        """Return the predictions at new rows, with any absorbed effects.

        Parameters
        ----------
        X : array, data frame or sparse matrix, shape (N, D) or (N,)
            The rows. A frame's columns are found by name, and an array's by position. One row
            may be a dict or a pandas series, and several a list of dicts.
        threads : int, optional
            The most threads to use. The default is what the estimator was given.
        absorb : array of shape (N,), or a list of those, optional
            Each row's levels of the absorbed factors, if X lacks those columns.

        Returns
        -------
        array, shape (N,) or (N, K)

        Raises
        ------
        ValueError
            If a column is missing, a value is not finite, or a level was not fitted.
        """
        if absorb is None and not self._context.factors and not self._context.slopes:
            values = self._core.predict(self._table(X).data, as_threads(threads))
        else:
            X, settings = self._with_factors(X, absorb)
            settings["threads"] = as_threads(threads)
            values = self._core.predict_with_effects(self._table(X).data, settings)
        return self._rows(values if self._context.offset is None else self._with_offset(values, X))

    def _target_names(self, X: Any, y: Any) -> Any:
        """y as `separate` takes it. None, and the fit's formula, stand for its own targets."""
        context = self._context
        names = list(context.target_names or ())
        if y is None or (isinstance(y, str) and y == context.formula):
            if not names:
                raise TypeError("y is missing, and the fit's target had no name; pass its values")
            self._require_sources(X, names)
            return names[0] if context.flat else names
        derives = any(name in dict(context.derived) for name in names)
        if derives and is_name(y) and ([y] if isinstance(y, str) else list(y)) != names:
            raise ValueError(f"y is {y!r:.60}, but the fit is of {names}; leave y out")
        return y

    def _has_classes(self) -> bool:
        return False

    def _rows_and_targets(
        self, X: Any, y: Any, weights: Any, absorb: Any
    ) -> tuple[Any, Table, Settings]:
        """X as a frame if it is one, the targets, and the settings."""
        frame, settings = self._with_factors(X, absorb)
        classes = self._has_classes()
        frame, y, weights = separate(frame, self._target_names(frame, y), weights, classes)
        gaps, names = self._core.predictor.drops_missing, self._context.target_names
        by_name = not self._context.flat and names and has_column(y := as_table(y), names)
        targets = read_targets(y, names if by_name else None, gaps, classes)
        options = Options(weights=weights, missing="drop" if gaps else "raise")
        return frame, targets, settings_of(options) | settings

    def _observed(self, X: Any, y: Any, weights: Any, absorb: Any) -> tuple[Any, Any, Settings]:
        """The inputs, the targets less any offset, and the settings, as the kernel reads them."""
        frame, targets, settings = self._rows_and_targets(X, y, weights, absorb)
        if (offset := self._offset(frame)) is not None:
            targets = less_offset(targets, offset)
        return self._table(frame).data, targets.data, settings

    def residuals(self, X: Any, y: Any = None, *, absorb: Any = None) -> Array:
        """Return the targets less the predictions, shape (N,) or (N, K).

        Parameters
        ----------
        X, absorb
            The rows, as `predict` takes them.
        y : array or name, optional
            The targets. The default is the fit's own, from the columns of X.

        Raises
        ------
        ValueError
            If the data do not suit the fit.
        """
        return self._rows(self._core.residuals(*self._observed(X, y, None, absorb)))

    def score(self, X: Any, y: Any = None, weights: Any = None, *, absorb: Any = None) -> PerTarget:
        """Return R² on some rows: 1 less their squared residuals over their own spread.

        Parameters
        ----------
        X, y, absorb
            The rows and their targets, as `residuals` takes them.
        weights : array of shape (N,), or the name of a column, optional
            The default is the column that was named when fitting, if X has it, and otherwise 1.

        Raises
        ------
        ValueError
            If the data do not suit the fit.
        """
        X, weights = self._fitted_weights(X, weights)
        return self._present(self._core.score(*self._observed(X, y, weights, absorb)))

    def _fitted_weights(self, X: Any, weights: Any) -> tuple[Any, Any]:
        """X and the weights, which by default are the column that the fit had."""
        name, frame = self._context.weights, self._frame(X)
        if weights is None and has_column(frame, name):
            weights = name
        frame, _, weights = separate(frame, None, weights)
        return frame, weights

    def _estimates(self) -> dict[str, tuple[Any, Any]]:
        """The columns of the table of coefficients, each for the intercept and for the rest."""
        return {"coef": (self.intercept, self.coef)}

    def summary(self) -> Summary:
        """Return the coefficients and statistics as text, which a notebook shows as a table."""
        return summarise_fit(self)

    def to_frame(self) -> Any:
        """Return a row for the intercept and each coefficient, and with several targets for each.

        It is the caller's kind of frame, or for arrays one of pandas. The names are the index in
        pandas, and otherwise the column ``feature``.
        """
        return coefficient_frame(self)

    def _caveats(self) -> list[str]:
        """Why some results are missing."""
        return []

    def _headline(self) -> dict[str, Any]:
        return {}

    def __repr__(self) -> str:
        parts = [f"features={len(self.coef)}"]
        if self._context.flat:
            parts += [f"{name}={value:.4g}" for name, value in self._headline().items()]
        else:
            parts.append(f"targets={self.coef.shape[1]}")
        return f"{type(self).__name__}({', '.join(parts)})"
