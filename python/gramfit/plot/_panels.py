"""A panel for each term of a fit."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from .._basis.basis import present
from .._basis.terms import Categorical
from .._input.arrays import Array, as_float, as_whole
from .._input.data import Table
from .._input.labels import Dictionary, Level
from .._results.effects import Term, UncertainTerm
from .._results.fits import Fit
from .._warnings import listing
from ._drawing import MOST_IN_LEGEND, legend_for, observed, pick, scatter

_CURVE_POINTS = 300
_CONTOUR_POINTS = 60
_MOST_LABELS = 30
_MOST_CURVES = 100
_MOST_PANELS = 100
_PANELS_ACROSS = 3
_DASHES = ("-", "--", ":", "-.")


class _Input(NamedTuple):
    """One column of X, as an axis. A category's values are the positions of its levels."""

    place: int
    name: str
    levels: list[Level] | None
    extent: tuple[float, float] | None
    seen: Array | None  # Its value in each row that was given.

    def grid(self, points: int) -> Any:
        if self.levels is not None:
            return np.arange(len(self.levels))
        assert self.extent is not None, "a term without one is drawn by its coefficients"
        return np.linspace(*self.extent, points)


def _positions(table: Table, place: int, levels: list[Level]) -> Array:
    """NaN for a level that the fit does not have."""
    known: dict[Any, int] = {level: i for i, level in enumerate(levels)}
    dictionary = table.data[2].get(place) if isinstance(table.data, tuple) else None
    labels = {} if dictionary is None else dict(enumerate(dictionary.levels))
    values, inverse = np.unique(table.dense([place])[:, 0], return_inverse=True)
    found = (value if dictionary is None else labels.get(value) for value in values.tolist())
    positions: Array = np.array([known.get(level, np.nan) for level in found], np.float64)[inverse]
    return positions


def _inputs(fit: Fit, table: Table | None) -> dict[int, _Input]:
    names = fit._names
    levels: dict[int, list[Level] | None] = {}
    extents: dict[int, tuple[float, float] | None] = {}
    for leaf in fit.basis._core.leaves(names or (), fit._core.predictor.inputs()):
        term = present(leaf.term)
        for i, j in enumerate(leaf.inputs):
            levels[j] = term.levels if isinstance(term, Categorical) else levels.get(j)
            extents[j] = extents.get(j) or term._extent(i)
    result = {}
    for j, own in levels.items():
        seen = None
        if table is not None and own is not None:
            seen = _positions(table, j, own)
        elif table is not None:
            seen = table.dense([j])[:, 0].astype(np.float64)
            extents[j] = np.nanmin(seen), np.nanmax(seen)
        result[j] = _Input(j, names[j] if names else f"x{j}", own, extents[j], seen)
    return result


class _Painter:
    def __init__(
        self, fit: Fit, X: Any, y: Any, level: float, target: int, color: Any, label: str | None
    ) -> None:
        self._fit, self._target, self._color, self._label = fit, target, color, label
        table = None
        if X is not None:
            table = fit._table(X)
            fitted = pick(fit, fit.predict(X), target)
        self._table, self._inputs = table, _inputs(fit, table)
        self._residuals = None if y is None else observed(fit, X, y, target) - fitted
        target = as_whole(target, "target", 0, np.size(fit.intercept) - 1)
        self._factor = fit._core.band_factor(level, target) if fit._core.has_covariance() else 0.0

    def _at(self, term: Term, *axes: tuple[_Input, Any]) -> tuple[Array, Array]:
        """The effect at these values of its inputs, and the half-width of its band."""
        rows = axes[0][1].size
        columns, dictionaries = (
            [[np.broadcast_to(0.0, rows)]] * self._fit._core.predictor.inputs(),
            {},
        )
        for axis, values in axes:
            if axis.levels is not None and any(isinstance(level, str) for level in axis.levels):
                dictionaries[axis.place] = Dictionary(axis.levels)
            elif axis.levels is not None:
                values = np.array(axis.levels)[values]
            columns[axis.place] = [values.ravel()]
        table = Table(((), columns, dictionaries), None, False)
        effect = pick(self._fit, term.effect(table), self._target)
        if not isinstance(term, UncertainTerm):
            return effect, np.full(rows, np.nan)
        deviation = pick(self._fit, term.effect_std(table), self._target)
        return effect, self._factor * np.where(deviation < np.inf, deviation, np.nan)

    def _partial_residuals(self, ax: Axes, term: Term, x: Array | None) -> None:
        if self._residuals is not None and x is not None:
            effect = pick(self._fit, term.effect(self._table), self._target)
            scatter(ax, x, effect + self._residuals, color="0.45", alpha=0.5, zorder=1)

    def _points(
        self, ax: Axes, places: Any, values: Array, widths: Array, labels: list[str]
    ) -> None:
        many = len(labels) > _MOST_LABELS
        shown = np.argsort(places)[:: math.ceil(len(places) / _CURVE_POINTS) or 1]
        bars = None if np.isnan(widths).all() else widths[shown]
        ax.errorbar(
            places[shown],
            values[shown],
            bars,
            fmt="o",
            markersize=2 if many else 5,
            elinewidth=0.4 if many else 1.5,
            color=self._color,
            label=self._label,
        )
        legend_for(ax, self._label)
        ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
        if not many:
            crowded = sum(map(len, labels)) > _MOST_LABELS
            ax.set_xticks(places, labels, rotation=90 if crowded else 0, parse_math=False)

    def _curves(self, ax: Axes, term: Term, x: _Input, by: _Input | None = None) -> None:
        grid, levels = x.grid(_CURVE_POINTS), (by and by.levels) or [""]
        few = len(levels) <= MOST_IN_LEGEND
        color = self._color
        for i in range(0, len(levels), math.ceil(len(levels) / _MOST_CURVES)):
            others = [(by, np.full(len(grid), i))] if by else []
            effect, width = self._at(term, (x, grid), *others)
            named = by is not None and few
            name = f"{self._label or ''} {levels[i]}".strip() if named else self._label
            (line,) = ax.plot(
                grid,
                effect,
                color=color,
                linewidth=1.6 if few else 0.4,
                linestyle=_DASHES[i % len(_DASHES)] if named and color is not None else "-",
                label=name if named or i == 0 else None,
            )
            color = color if few else line.get_color()
            if few and isinstance(term, UncertainTerm):
                ax.fill_between(
                    grid,
                    effect - width,
                    effect + width,
                    color=line.get_color(),
                    alpha=0.2,
                    linewidth=0,
                )
        self._partial_residuals(ax, term, x.seen)
        ax.set(xlabel=x.name, ylabel="effect")
        if by and few:
            ax.legend(title=by.name, fontsize="small")
        else:
            legend_for(ax, self._label)

    def _levels(self, ax: Axes, term: Term, x: _Input, levels: list[Level]) -> None:
        effect, width = self._at(term, (x, x.grid(0)))
        # Levels that are too many to name are easier to take in when they are sorted.
        many = len(levels) > _MOST_LABELS
        places = np.argsort(np.argsort(effect)) if many else np.arange(len(levels))
        self._points(ax, places, effect, width, [str(level) for level in levels])
        if x.seen is not None:
            spread = np.random.default_rng(0).uniform(-0.25, 0.25, len(x.seen))
            self._partial_residuals(ax, term, np.interp(x.seen, x.grid(0), places) + spread)
        ax.set(xlabel=f"{x.name}, sorted by effect" if many else x.name, ylabel="effect")

    def _contour(self, ax: Axes, term: Term, x: _Input, z: _Input) -> None:
        across, up = np.meshgrid(x.grid(_CONTOUR_POINTS), z.grid(_CONTOUR_POINTS))
        effect = self._at(term, (x, across), (z, up))[0].reshape(across.shape)
        filled = ax.contourf(across, up, effect, 10, alpha=0.55)
        color = "0.15" if self._color is None else self._color
        lines = ax.contour(across, up, effect, filled.levels, colors=[color], linewidths=0.6)
        if self._label is not None:
            ax.plot([], [], color=color, linewidth=0.6, label=self._label)
            ax.legend()
        ax.clabel(lines, fontsize="x-small")
        if x.seen is not None and z.seen is not None:
            scatter(ax, x.seen, z.seen, color="0.2", alpha=0.3)
        ax.set(xlabel=x.name, ylabel=z.name)

    def _coefficients(self, ax: Axes, term: Term) -> None:
        fit = self._fit
        stderr = fit._estimates().get("stderr", (None, fit.coef * np.nan))[1]
        coef, deviation = (pick(fit, v, self._target)[term.columns] for v in (fit.coef, stderr))
        self._points(
            ax,
            np.arange(len(coef)),
            coef,
            self._factor * deviation,
            fit.feature_names[term.columns],
        )
        ax.set_ylabel("coefficient")

    def draw(self, ax: Axes, term: Term) -> None:
        inputs = [self._inputs[j] for j in dict.fromkeys(term._summand.inputs)]
        numbers = [each for each in inputs if each.levels is None]
        categories = [each for each in inputs if each.levels is not None]
        ranged = all(each.extent and each.extent[0] < each.extent[1] for each in numbers)
        shape = (len(numbers), len(categories)) if ranged else None
        if shape in ((1, 0), (1, 1)):
            self._curves(ax, term, *numbers, *categories)
        elif shape == (0, 1):
            self._levels(ax, term, categories[0], categories[0].levels or [])
        elif shape == (2, 0):
            self._contour(ax, term, *numbers)
        else:
            self._coefficients(ax, term)
        ax.set_title(term.name)


def _new_axes(count: int) -> list[Axes]:
    from matplotlib import pyplot

    across = 2 if count == 4 else min(count, _PANELS_ACROSS)
    down = math.ceil(count / across)
    figure = pyplot.figure(figsize=(3.8 * across, 3.1 * down), layout="constrained")
    return [figure.add_subplot(down, across, i + 1) for i in range(count)]


def effects(
    fit: Fit,
    X: Any = None,
    y: Any = None,
    *,
    terms: Sequence[str] | None = None,
    level: float = 0.95,
    target: int = 0,
    ax: Any = None,
    color: Any = None,
    label: str | None = None,
) -> Any:
    """Draw each term's effect in a panel of its own, with its band if the fit has one.

    A term of one number is a curve, a category is points with bars, their product is a curve for
    each level, and a term of two numbers is a contour. Any other term shows its coefficients, and
    so does one that has no range of its own, such as `Linear`, unless X is given.

    Parameters
    ----------
    fit : Fit
        The result of an estimator.
    X : array or data frame, shape (N, D), optional
        Rows that set the range of each panel.
    y : array of shape (N,) or (N, K), or the name of a column, optional
        Their targets. Each row's residual is then drawn around the effect.
    terms : list of str, optional
        The names of the terms to draw. The default is all of them.
    level : float
        The probability that the bands cover.
    target : int
        Which target to show, if the fit has several.
    ax : Axes, or one for each term, optional
        Where to draw. The default is a new figure.
    color : colour, optional
        Any that Matplotlib knows. The default is the next in each panel's cycle.
    label : str, optional
        The name in each panel's legend.

    Returns
    -------
    array of Axes, one for each term

    Raises
    ------
    ValueError
        If a term is unknown, or there are too few axes.

    Examples
    --------
    >>> X, t = gf.halfmoon(seed=0)
    >>> gf.plot.effects(gf.additive(X, t, basis=gf.Smooth()), X, t).shape
    (2,)
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"fit is a {type(fit).__name__}; give the result of an estimator")
    if not 0 < (level := as_float(level, "level")) < 1:
        raise ValueError(f"level is {level}; it must be between 0 and 1")
    if X is None and y is not None:
        raise ValueError("y is given without X; give both to draw the residuals")
    chosen = fit.terms
    if terms is not None:
        known = {term.name: term for term in chosen}
        wanted = [terms] if isinstance(terms, str) else list(terms)
        if not wanted or not known.keys() >= set(wanted):
            raise ValueError(f"terms is {terms!r}; choose from {listing(list(known))}")
        chosen = [known[name] for name in wanted]
    if len(chosen) > _MOST_PANELS:
        raise ValueError(f"the fit has {len(chosen)} terms; name up to {_MOST_PANELS} with terms")
    painter = _Painter(fit, X, y, level, target, color, label)
    axes = np.ravel(np.array(_new_axes(len(chosen)) if ax is None else ax, dtype=object))
    if len(axes) < len(chosen):
        raise ValueError(f"ax has {len(axes)} axes for {len(chosen)} terms; give one for each")
    for panel, term in zip(axes, chosen, strict=False):
        painter.draw(panel, term)
    return axes[: len(chosen)]
