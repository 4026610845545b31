"""What every fit has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from .. import _core
from .._basis.basis import Basis
from .._basis.selection import Columns
from .._basis.terms import Linear
from .._input.arrays import Array, PerTarget, as_threads, per_target
from .._input.data import Names, read
from .._io.versions import FORMAT_VERSION, require_known
from .._warnings import warn_of_coefficients, warn_of_dependence
from .effects import Term
from .summary import Summary, summarise_fit
from .tables import coefficient_frame

T = TypeVar("T")


def once(method: Callable[[Any], T]) -> Callable[[Any], T]:
    """Keep the result. Python 3.11's cached_property holds a lock, which a fork can leave held."""
    key = f"_kept_{method.__name__}"

    @wraps(method)
    def kept(self: Any) -> T:
        known: dict[str, T] = self.__dict__
        return known[key] if key in known else known.setdefault(key, method(self))

    return kept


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
    precision: str
    refinements: int
    isa: str
    threads: int
    error: float


class Context(NamedTuple):
    """What Python knows about a fit's inputs and the kernel does not."""

    basis: Basis | None
    names: Names
    target_names: Names
    flat: bool  # y was one-dimensional.
    streamed: bool
    library: str = "pandas"  # That of the caller's frame.
    factors: tuple[Any, ...] = ()  # The name, or else the position, of each that was absorbed.
    lags: int = 0
    bounded: bool = False


class Fit:
    """What the results of all estimators share. Only an estimator can make one.

    Fits are immutable and picklable, and keep none of the data. Shapes are given for M features
    and a 1-D ``y``. A 2-D ``y`` adds a last axis of K targets to each result.

    Examples
    --------
    >>> fit = gf.ridge([0, 1, 2], [1.0, 3.0, 5.0], lam=0.0)
    >>> fit.coef, fit.intercept, fit.predict([10])
    (array([2.]), 1.0, array([21.]))
    """

    _core_type: ClassVar[type[Any]]
    _term_type: ClassVar[type[Term]] = Term
    # The kernel's fields that a pickle holds.
    _stored: ClassVar[tuple[str, ...]] = (
        *("coef", "intercept", "rss", "has_intercept", "anchor", "level", "inputs", "widths"),
        *("rank", "condition", "precision", "refinements", "isa", "threads"),
        *("error", "rss_error", "derived_error", "dependent"),
        *("thread_limit", "origin", "predictions_high", "predictions_low"),
        *("n_dropped", "drops_missing", "effect_centre"),
    )
    _core: Any
    _context: Context

    def __init__(self) -> None:
        raise TypeError("fits come from the estimators, such as gf.ridge")

    @classmethod
    def _of(cls, core: _core.Fit, context: Context) -> Self:
        fit = object.__new__(cls)
        fields = fit.__dict__
        fields["_core"], fields["_context"] = core, context
        return fit

    def _checked(self) -> Self:
        if not self._core.clean():
            if self._core.dependent:
                self._warn_of_dependence()
            warn_of_coefficients(self._core, self._context.streamed)
        return self

    def _warn_of_dependence(self) -> None:
        least_norm = not self._context.bounded and not isinstance(self._core, _core.LassoFit)
        warn_of_dependence(
            self._core, self.feature_names, self._context.streamed, least_norm=least_norm
        )

    def _present(self, values: Any) -> PerTarget:
        return per_target(values, self._context.flat)

    def _inputs(self, X: Any, only: set[int] | None = None) -> Any:
        def reads(names: Names, count: int) -> dict[int, bool]:
            uses = (self._context.basis or Linear())._reads(names, count)
            return uses if only is None else {j: use for j, use in uses.items() if j in only}

        return read(X, "X", self._context.names, reads=reads, gaps=self._core.drops_missing).data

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
    def basis(self) -> Basis:
        """The basis, with all that it learnt from the data filled in."""
        columns = Columns(self._context.names, range(self._core.inputs))
        return (self._context.basis or Linear())._learnt(columns, iter(self._core.basis.lessons()))

    @property
    @once
    def _summands(self) -> list[_core.Summand]:
        summands: list[_core.Summand] = self._core.terms(self._context.names or ())
        return summands

    @property
    def terms(self) -> list[Any]:
        """A `Term` for each summand of the basis, in order."""
        kind = Term if self._context.bounded else self._term_type
        return [
            kind(term.name, slice(term.first, term.first + term.count), self, t)
            for t, term in enumerate(self._summands)
        ]

    @property
    def baseline(self) -> PerTarget:
        """What `predict` adds the effects of the terms to.

        It is the intercept, plus what was taken off each smooth to centre it over the rows fitted.
        """
        return self._present(self._core.baseline())

    @property
    def n_dropped(self) -> int:
        """The number of rows that ``missing="drop"`` left out."""
        return int(self._core.n_dropped)

    @property
    def feature_names(self) -> list[str]:
        """A name for each of the M coefficients."""
        names: list[str] = self._core.feature_names(self._context.names or ())
        return names

    @property
    @once
    def report(self) -> Report:
        """How the fit was computed, and its estimated error."""
        return Report(*(getattr(self._core, name) for name in Report.__dataclass_fields__))

    def predict(self, X: Any, *, threads: int | None = None) -> Array:
        """Return the predictions at new rows.

        Parameters
        ----------
        X : array, data frame or sparse matrix, shape (N, D) or (N,)
            The rows. A frame's columns are found by name, and an array's by position.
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
        return self._rows(self._core.predict(self._inputs(X), as_threads(threads)))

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

    def _headline(self) -> dict[str, Any]:
        return {}

    def __repr__(self) -> str:
        parts = [f"features={len(self.coef)}"]
        if self._context.flat:
            parts += [f"{name}={value:.4g}" for name, value in self._headline().items()]
        else:
            parts.append(f"targets={self.coef.shape[1]}")
        return f"{type(self).__name__}({', '.join(parts)})"

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a fit cannot be changed, so {name} cannot be set")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"a fit cannot be changed, so {name} cannot be deleted")

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self._core, name) for name in self._stored}

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self._fields()
        known = self._context._replace(basis=self._context.basis and self.basis)._asdict()
        return _unpickle, (FORMAT_VERSION, type(self).__name__, known, fields)


def _unpickle(version: int, kind: str, known: dict[str, Any], fields: dict[str, Any]) -> Fit:
    import gramfit

    require_known(version, "the pickled fit")
    cls: type[Fit] = getattr(gramfit, kind)
    core, context = cls._core_type(), Context(**known)
    for name in cls._stored:
        # Version 1 had fewer fields, and the kernel's defaults for the others are what it meant.
        if name in fields:
            setattr(core, name, fields[name])
    if "effects" in fields:
        core.absorbed = [_core.AbsorbedFactor(*factor) for factor in fields["effects"]]
    if context.basis is not None:
        core.basis = context.basis._bind(context.names)
    return cls._of(core, context)
