"""Sums that stand in for data too large for memory."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple, Self, Unpack

from .. import _core
from .._basis.basis import Basis, check_basis, present
from .._basis.terms import Linear
from .._estimators import lasso as _lasso
from .._estimators import linear as _estimators
from .._estimators.linear import F
from .._help import parameters_from
from .._input import options as _options
from .._input.absorbed import factors_of, slopes_of
from .._input.arrays import Array, PerTarget, as_float, per_target, read_only
from .._input.call import read_call
from .._input.data import Names, Use, is_numeric_array, less_offset, read, rows_of
from .._input.labels import matched
from .._input.named import as_table, is_formula, is_name, key_of, separate
from .._input.options import ModelOptions, Options, drops, settings_of
from .._input.robust import read_inference
from .._io.versions import FORMAT_VERSION, require_known
from .._results.context import Context
from .._results.gaussian import AdditiveFit, Posterior
from .._results.least_squares import LeastSquaresFit
from .._results.penalised import LassoFit, RidgeCVFit, RidgeFit
from .._results.result import uses_of

_OF_FORMULA = ("formula", "derived", "offset", "intercept")


class _Started(NamedTuple):
    """What the first rows fix. The kernel's object is only ever changed under the GIL."""

    core: _core.Moments
    context: Context
    names: Names
    uses: dict[int, Use]

    @classmethod
    def of(cls, core: _core.Moments, context: Context) -> Self:
        names, count = core.columns()
        uses = uses_of(present(core.basis()), names, count, context)
        return cls(core, context, tuple(names) or None, uses)


class Moments:
    """Running sums that stand in for data too large for memory.

    They are the count, the means and the centred cross-products of the features and targets. That
    is all that a fit needs, and it does not grow with the rows. Feed them chunks with `update`,
    merge them with ``+`` or ``sum``, and fit at any time. The methods may be called from several
    threads, and one that fails changes nothing. A fit of empty moments raises ValueError.

    Parameters
    ----------
    basis : Basis, optional
        Turns the columns into features. A `Categorical` gains levels as they arrive.
    precision : {"auto", "double", "extended"}
        "extended" sums to about 32 digits, and takes about eight times as long. "auto" does so for
        each chunk that needs it. Moments cannot revisit their data, so a fit that would lose digits
        warns.

    Raises
    ------
    ValueError
        If the basis must see all rows first, as for quantile knots. Give it ``fit.basis`` of a
        sample instead, or give a `Smooth` its ``range``.

    Examples
    --------
    >>> moments = gf.Moments()
    >>> moments.update([0, 1], [1.0, 2.0])
    >>> moments.update([2, 3], [4.0, 5.0])
    >>> moments.least_squares().coef
    array([1.4])
    """

    def __init__(self, basis: Basis | None = None, precision: _options.Precision = "auto") -> None:
        self._basis = check_basis(basis)
        self._precision = precision
        self._empty()  # The kernel refuses a basis that needs all the rows at once.

    @property
    def _started(self) -> _Started | None:
        return self.__dict__.get("_first")

    def _start(self, started: _Started) -> bool:
        """Return False if another thread was first. This is one atomic step, and needs no lock."""
        return self.__dict__.setdefault("_first", started) is started

    @property
    def _kernel(self) -> _core.Moments:
        return self._started.core if self._started else self._empty()

    def _empty(self) -> _core.Moments:
        return _core.Moments((self._basis or Linear())._core, self._precision)

    @parameters_from(_estimators.least_squares)
    def update(
        self,
        X: Any,
        y: Any,
        weights: Any = None,
        *,
        missing: _options.Missing = "raise",
        threads: int | None = None,
        progress: _options.Progress = None,
    ) -> None:
        """Add a chunk of rows, which may be empty. A frame's columns are matched by name.

        Parameters
        ----------
        X, y, weights, missing, threads, progress
            As for `gramfit.least_squares`.

        Raises
        ------
        ValueError
            If the columns differ from those of the first chunk, or a value is not finite.
        """
        plain = weights is threads is progress is None and missing == "raise"
        started = self._started
        # One row takes about a microsecond, and so would reading arrays that need no reading.
        arrays = plain and is_numeric_array(X) and is_numeric_array(y)
        if (
            arrays
            and started
            and started.context.flat == (y.ndim == 1)
            and not started.context.formula
        ):
            started.core.update(X, y, {})
            return
        options = Options(weights=weights, missing=missing, threads=threads, progress=progress)
        if rows_of(X) == 0 and (rows_of(y) == 0 or is_name(y)):
            _core.check_settings(settings_of(options | {"weights": None}))
        elif started:
            self._add(started, X, y, options)
        elif not self._start(self._first_rows(X, y, options)):
            self.update(X, y, weights, missing=missing, threads=threads, progress=False)

    def _first_rows(self, X: Any, y: Any, options: Options) -> _Started:
        inputs, targets, settings, context, *_ = read_call(X, y, options | {"basis": self._basis})
        if context.effects:
            raise ValueError(
                "the formula absorbs effects, which sums do not determine; write them as C(firm) "
                "before the |, or use the estimator on the data"
            )
        core = _core.Moments(settings.pop("basis") or Linear()._core, self._precision)
        core.update(inputs, targets, settings)
        return _Started.of(core, context._replace(streamed=True))

    def _add(self, started: _Started, X: Any, y: Any, options: Options) -> None:
        (core, known, columns, uses), gaps = started, drops(options)
        if is_formula(X := as_table(X), y) or known.formula:
            y = _targets_of_formula(known, X, y, options)
        X, y, options["weights"] = separate(X, y, options["weights"])
        wanted = None if known.flat else known.target_names
        outputs = read(y, "y", wanted, True, gaps=gaps)
        if known.offset is not None:
            outputs = less_offset(outputs, read(X, "the offset", [known.offset]))
        targets, names, flat, _ = outputs
        if flat != known.flat:
            raise ValueError(_mixed_dimensions(known.flat))
        if wanted and names and names != wanted:
            raise ValueError(
                f"y was {list(wanted)} and is now {list(names)}; name the same targets"
            )
        only = not known.formula and (self._basis is None or type(self._basis) is Linear)
        inputs = read(X, "X", columns, only, lambda *_: uses, gaps).data
        core.update(inputs, targets, settings_of(options))

    def decay(self, factor: float) -> None:
        """Make all rows so far count for less, so that the fit follows recent ones.

        Parameters
        ----------
        factor : float
            Multiplies their row weights and their count. In the statistics of a fit, rows that have
            decayed by factors d stand for (Σd)²/Σd² rows.

        Raises
        ------
        ValueError
            Unless ``factor`` is above 0 and at most 1.
        """
        self._kernel.decay(as_float(factor, "the decay factor"))

    def copy(self) -> Self:
        """Return an independent copy."""
        twin = type(self)(self._basis, self._precision)
        if (started := self._started) is not None:
            twin._start(started._replace(core=started.core.copy()))
        return twin

    def __add__(self, other: "Moments") -> Self:
        if not isinstance(other, Moments):
            return NotImplemented
        total, more = self.copy(), other.copy()
        left, right = total._started, more._started
        if left and right:
            right = _renamed(right, left.names)
            _require_alike(left, right)
        try:
            if left and right:
                left.core.add(right.core)
            elif total._basis != more._basis:  # Empty moments have not yet settled their basis.
                total._kernel.copy().add(more._kernel)
        except ValueError as error:
            bases = " and ".join(repr(present(part._kernel.basis())) for part in (total, more))
            raise ValueError(f"{error} (their bases are {bases})") from None
        if right and not left:
            total._start(right)
        return total

    def __radd__(self, other: int) -> Self:
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented

    def _fit(self, result: type[F], kernel: Callable[..., Any], options: Any, *arguments: Any) -> F:
        _options.require_among(options, ModelOptions.__annotations__)
        # The kernel refuses keys, and needs only to know that there are some.
        absorbed = [*factors_of(options.get("absorb")), *slopes_of(options.get("absorb"))]
        factors = [key_of(None, [0], "absorb") for _ in absorbed]
        classical = str(options.get("errors", "classical")) == "classical"
        keys = read_inference(None, "classical" if classical else "HC0", factors)
        sums, targets = self._kernel, self._started.context.target_names if self._started else None
        settings = settings_of(options) | keys
        if self._started and (stated := self._started.context.intercept) is not None:
            if settings.get("intercept") not in (None, stated):
                raise ValueError("intercept differs from what the formula says; leave it out")
            settings["intercept"] = stated
        core = kernel(sums, *matched(settings, arguments, targets, lambda _: sums.outline()))
        assert self._started is not None, "the kernel refuses empty moments"
        return result._of(core, self._started.context)._checked()

    @parameters_from(_estimators.least_squares)
    def least_squares(self, **options: Unpack[ModelOptions]) -> LeastSquaresFit:
        """Fit by least squares.

        Parameters
        ----------
        intercept, threads, bounds
            As for `gramfit.least_squares`.

        Returns
        -------
        LeastSquaresFit
        """
        return self._fit(LeastSquaresFit, _core.Moments.least_squares, options)

    @parameters_from(_estimators.ridge)
    def ridge(self, lam: Any = 1.0, **options: Unpack[ModelOptions]) -> RidgeFit:
        """Fit by regularized least squares.

        Parameters
        ----------
        lam, penalty, standardize, bounds, intercept, threads
            As for `gramfit.ridge`.

        Returns
        -------
        RidgeFit
        """
        return self._fit(RidgeFit, _core.Moments.ridge, options, _options.per_target(lam, "lam"))

    @parameters_from(_estimators.ridge_cv)
    def ridge_cv(
        self, lams: Any = None, *, per_target: bool = False, **options: Unpack[ModelOptions]
    ) -> RidgeCVFit:
        """Fit at the λ that generalized cross-validation prefers, which needs no rows.

        Parameters
        ----------
        lams, per_target, penalty, standardize, intercept, threads
            As for `gramfit.ridge_cv`.

        Returns
        -------
        RidgeCVFit
        """
        search = _options.search(lams, "gcv", per_target)
        return self._fit(RidgeCVFit, _core.Moments.ridge_cv, options, search)

    @parameters_from(_lasso.lasso, standardize=True)
    def lasso(
        self, lam: Any = 1.0, *, l1_ratio: float = 1.0, **options: Unpack[ModelOptions]
    ) -> LassoFit:
        """Fit with a penalty that sets some coefficients exactly to 0.

        Parameters
        ----------
        lam, l1_ratio, standardize, bounds, intercept, threads
            As for `gramfit.lasso`.

        Returns
        -------
        LassoFit
        """
        arguments = _options.per_target(lam, "lam"), as_float(l1_ratio, "l1_ratio")
        return self._fit(LassoFit, _core.Moments.lasso, options, *arguments)

    @parameters_from(_estimators.bayes)
    def bayes(
        self,
        *,
        noise_var: Any = None,
        prior_var: Any = None,
        prior_mean: Any = None,
        **options: Unpack[ModelOptions],
    ) -> Posterior:
        """Return the posterior of the coefficients under a normal prior.

        Parameters
        ----------
        noise_var, prior_var, prior_mean, penalty, standardize, intercept, threads
            As for `gramfit.bayes`.

        Returns
        -------
        Posterior
        """
        prior = _options.prior(noise_var, prior_var, prior_mean)
        return self._fit(Posterior, _core.Moments.bayes, options, prior)

    @parameters_from(_estimators.additive)
    def additive(self, *, lams: Any = None, **options: Unpack[ModelOptions]) -> AdditiveFit:
        """Fit smooth curves and random effects, with their λs chosen from the data.

        Parameters
        ----------
        lams, intercept, threads
            As for `gramfit.additive`.

        Returns
        -------
        AdditiveFit
        """
        return self._fit(AdditiveFit, _core.Moments.additive, options, _options.fixed_lams(lams))

    def _get(self, name: str, targets: bool = False) -> PerTarget:
        started = self._started
        values = getattr(self._kernel, name)()
        flat = targets and started is not None and started.context.flat
        return values if isinstance(values, float) else per_target(values, flat)

    @property
    def count(self) -> float:
        """The number of rows whose row weight is not 0, less what has decayed."""
        return float(self._get("count"))

    @property
    def n_dropped(self) -> int:
        """The number of rows that ``missing="drop"`` left out."""
        return self._kernel.n_dropped()

    @property
    def total_weight(self) -> float:
        """The sum of the row weights."""
        return float(self._get("total_weight"))

    @property
    def x_mean(self) -> Array:
        """The weighted mean of each feature, shape (M,)."""
        return read_only(self._get("x_mean"))

    @property
    def y_mean(self) -> PerTarget:
        """The weighted mean of each target."""
        return self._get("y_mean", targets=True)

    @property
    def xx(self) -> Array:
        """The centred ΦᵀWΦ, shape (M, M)."""
        return read_only(self._get("xx"))

    @property
    def xy(self) -> Array:
        """The centred ΦᵀWt, shape (M,) or (M, K)."""
        return read_only(self._get("xy", targets=True))

    @property
    def yy(self) -> PerTarget:
        """The centred weighted sum of squares of each target."""
        return self._get("yy", targets=True)

    def _export(self) -> dict[str, Any]:
        known = self._started.context if self._started else Context(None, False)
        return self._kernel.state() | {
            "target_names": known.target_names,
            "flat": known.flat,
            "dated": known.dated,
            "default_basis": self._basis is None,
            "formula": {name: getattr(known, name) for name in _OF_FORMULA},
        }

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> Self:
        core, targets, flat = _core.Moments.from_state(state), len(state["yy"]), bool(state["flat"])
        moments = cls(
            None if state.get("default_basis") else present(core.basis()), state["precision"]
        )
        if state["inputs"] == 0:
            return moments
        names = None if state["target_names"] is None else tuple(map(str, state["target_names"]))
        if (names is not None and len(names) != targets) or (flat and targets != 1):
            raise ValueError("the names do not suit the shapes")
        dated = tuple((int(j), str(kind)) for j, kind in state.get("dated", ()))
        known = {name: state.get("formula", {}).get(name) for name in _OF_FORMULA}
        known["derived"] = tuple(
            (str(name), str(source)) for name, source in known["derived"] or ()
        )
        moments._start(_Started.of(core, Context(names, flat, True, dated=dated, **known)))
        return moments

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the moments to a ``.npz`` file. An old file stays until the new one is whole.

        Parameters
        ----------
        path : str or path
            The file's name, to which no suffix is added.

        Raises
        ------
        ValueError
            If the basis holds a `Custom` function, which only a pickle can store.
        """
        from .._io.files import write

        write(path, self._export())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Return the moments that `save` wrote, bit for bit, in this release or an earlier one.

        Parameters
        ----------
        path : str or path
            The file's name.

        Raises
        ------
        ValueError
            If the file is damaged, is not one of moments, or comes from a later release.
        """
        from .._io.files import read_file

        return read_file(path, cls._restore)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (FORMAT_VERSION, self._export())

    def __repr__(self) -> str:
        precision = self._kernel.precision()
        basis = present(self._kernel.basis())
        return f"Moments({basis!r}, precision={precision!r}, count={self.count:.10g})"


def _targets_of_formula(known: Context, X: Any, y: Any, options: Options) -> Any:
    """Also adds its derived columns to X."""
    from .._formula.model import add_derived

    if known.formula is None or not isinstance(y, str) or y.split() != known.formula.split():
        raise ValueError(
            f"the moments began with the formula {known.formula!r}, and y is now {y!r:.60}; give "
            "every update the same"
        )
    add_derived(y, X, known.derived, options)
    names = list(known.target_names or ())
    return names[0] if known.flat else names


def _mixed_dimensions(flat: bool) -> str:
    first, then = ("1-D", "2-D") if flat else ("2-D", "1-D")
    return f"y was {first} and is now {then}; give the targets the same shape throughout"


def _renamed(started: _Started, names: Names) -> _Started:
    """The same sums for a frame of other columns, if the basis reads the same ones from it."""
    if names is None or started.names is None or names == started.names:
        return started
    try:
        uses = present(started.core.basis())._reads(names, len(names))
    except ValueError:
        return started
    if [names[j] for j in uses] != [started.names[j] for j in started.uses]:
        return started
    state = started.core.state()
    seen = [[names.index(started.names[j]), *levels] for j, *levels in state["seen"]]
    moved = _core.Moments.from_state(state | {"names": names, "inputs": len(names), "seen": seen})
    dated = tuple((names.index(started.names[j]), kind) for j, kind in started.context.dated)
    return _Started.of(moved, started.context._replace(dated=dated))


def _require_alike(left: _Started, right: _Started) -> None:
    if left.context.flat != right.context.flat:
        raise ValueError(_mixed_dimensions(left.context.flat))
    if left.context.dated != right.context.dated and left.names == right.names:
        raise ValueError(
            "a column held dates in one of the moments and not in the other; give it one dtype"
        )
    if any(getattr(left.context, n) != getattr(right.context, n) for n in _OF_FORMULA[1:]):
        raise ValueError(
            f"the moments have the formulas {left.context.formula!r} and "
            f"{right.context.formula!r}; merge only moments of one model"
        )
    pairs = [("column", left.names, right.names)]
    if not left.context.flat or left.context.formula:
        pairs.append(("target", left.context.target_names, right.context.target_names))
    for what, ours, theirs in pairs:
        if ours != theirs:
            raise ValueError(
                f"the moments have the {what} names {ours} and {theirs}; "
                "merge only moments of the same columns, in the same order"
            )


def restore(version: int, state: dict[str, Any]) -> Moments:
    """Pickles name this function."""
    require_known(version, "the pickled Moments")
    return Moments._restore(state)
