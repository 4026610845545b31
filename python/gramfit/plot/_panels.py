"""A panel for each term of a fit."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from .. import _core
from .._basis.basis import present
from .._basis.terms import Categorical, Linear, Polynomial
from .._input.arrays import Array, as_float, as_whole
from .._input.data import Table
from .._input.keys import Dictionary, Level
from .._results.effects import Term, UncertainTerm
from .._results.fits import Fit
from .._warnings import listing
from ._drawing import (
    CROWD,
    MOST_IN_LEGEND,
    NAMED,
    legend,
    legend_for,
    link_residuals,
    name_axis,
    observed,
    pick,
    scatter,
    scatter_behind,
)

_CURVE_POINTS = 300
_CONTOUR_POINTS = 60
_MOST_LABELS = 30
_MOST_CURVES = 100
_MOST_PANELS = 100
_PANELS_ACROSS = 3
# The share of the partial residuals, at each end, that may lie outside a crowded panel.
_OUTLYING = 0.01
# A surface is shown this many grid steps from the nearest row.
_REACH = 3
_DASHES = ("-", "--", ":", "-.")


class _Input(NamedTuple):
    """One column of X, as an axis. A category's values are the positions of its levels."""

    place: int
    name: str
    levels: list[Level] | None
    extent: tuple[float, float] | None
    seen: Array | None  # Its value in each row that was given.
    pinned: bool  # Its term is 0 where it is 0, as a line is, which may be far from the data.

    def grid(self, points: int) -> Any:
        if self.levels is not None:
            return np.arange(len(self.levels))
        assert self.extent is not None, "a term without one is drawn by its coefficients"
        return np.linspace(*self.extent, points)


def _positions(table: Table, place: int, levels: list[Level]) -> Array:
    """NaN for a level that the fit does not have."""
    positions: Array = _core.positions(table.data, place, levels)[:, 0]
    return positions


def _inputs(fit: Fit, term: Term, table: Table | None) -> list[_Input]:
    """A column that the term reads both as a number and as a category counts as a category."""
    names, found = fit._names, {}
    for leaf in fit._core.leaves_of(term._index):
        part = present(leaf.term)
        for i, j in enumerate(leaf.inputs):
            levels = part.levels if isinstance(part, Categorical) else None
            if j in found and levels is None:
                continue
            extent, seen = part._extent(i), None
            if table is not None and levels is not None:
                seen = _positions(table, j, levels)
            elif table is not None:
                seen = table.dense([j])[:, 0].astype(np.float64)
                extent = np.nanmin(seen), np.nanmax(seen)
            pinned = isinstance(part, Linear | Polynomial)
            found[j] = _Input(j, names[j] if names else f"x{j}", levels, extent, seen, pinned)
    return list(found.values())


def _near_rows(x: _Input, z: _Input) -> Any:
    """Which points of the grid have a row within reach."""
    near = np.full((_CONTOUR_POINTS, _CONTOUR_POINTS), x.seen is None)
    if x.seen is None or z.seen is None:
        return near
    whole, steps = np.isfinite(x.seen + z.seen), np.arange(_CONTOUR_POINTS)
    up, across = (np.interp(a.seen[whole], a.grid(_CONTOUR_POINTS), steps) for a in (z, x))  # type: ignore[index]
    near[np.rint(up).astype(int), np.rint(across).astype(int)] = True
    # Few rows, or few distinct values, are far apart even where they cover the plane.
    for axis, values in enumerate((up, across)):
        gap = np.median(np.diff(np.unique(values)))
        reach = max(_REACH, gap, _CONTOUR_POINTS / np.sqrt(whole.sum()))
        spread = (np.abs(steps[:, None] - steps) <= reach).astype(int)
        near = (spread @ near if axis == 0 else near @ spread) > 0
    return near


class _Painter:
    def __init__(
        self, fit: Fit, X: Any, y: Any, level: float, target: int, color: Any, label: str | None
    ) -> None:
        self._fit, self._target, self._color, self._label = fit, target, color, label
        self._table, self._residuals = None, None
        if X is not None:
            X, values = (X, None) if y is None else observed(fit, X, y, target)
            self._table = fit._table(X)
            if values is not None:
                self._residuals = link_residuals(fit, X, values, target)
        target = as_whole(target, "target", 0, np.size(fit.intercept) - 1)
        self._factor = fit._core.band_factor(level, target) if fit._core.has_covariance() else 0.0

    def _rows(self, *axes: tuple[_Input, Any]) -> Table:
        """These values of some inputs, as rows for the fit."""
        zeros = [np.broadcast_to(0.0, axes[0][1].size)]
        columns, dictionaries = [zeros] * self._fit._core.predictor.inputs(), {}
        for axis, values in axes:
            if axis.levels is not None and self._fit._uses[axis.place] == "key":
                dictionaries[axis.place] = Dictionary(axis.levels)
            elif axis.levels is not None:
                values = np.array(axis.levels)[values]
            columns[axis.place] = [values.ravel()]
        return Table(((), columns, dictionaries), None, False)

    def _at(self, term: Term, rows: Table, over: Table | None = None) -> tuple[Array, Array]:
        """The effect, which may be centred over other rows, and the half-width of its band."""
        core = self._fit._core
        effect = pick(self._fit, term._call(core.effect, rows, None, over), self._target)
        if not isinstance(term, UncertainTerm):
            return effect, np.full(len(effect), np.nan)
        deviation = pick(self._fit, term._call(core.effect_std, rows, None, over), self._target)
        return effect, self._factor * np.where(deviation < np.inf, deviation, np.nan)

    def _partial_residuals(self, ax: Axes, term: Term, x: Array | None, shift: Any = 0.0) -> None:
        """Many of them are faint, lie under the effect, and do not set the panel's whole range."""
        if self._residuals is None or x is None:
            return
        values = pick(self._fit, term.effect(self._table), self._target) + shift + self._residuals
        low, high = ax.get_ylim()
        scatter_behind(ax, x, values)
        if len(x) >= CROWD and ax.get_autoscaley_on() and np.isfinite(values).any():
            least, greatest = np.nanquantile(values, [_OUTLYING, 1 - _OUTLYING])
            ax.set_ylim(min(low, least), max(high, greatest), auto=None)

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
        _name_ticks(ax.xaxis, places, labels)

    def _curves(self, ax: Axes, term: Term, x: _Input, by: _Input | None = None) -> None:
        grid, levels = x.grid(_CURVE_POINTS), (by and by.levels) or [""]
        few = len(levels) <= MOST_IN_LEGEND
        color, shifts = self._color, np.zeros(len(levels) + 1)

        def rows(values: Array, level: int) -> Table:
            return self._rows((x, values), *([(by, np.full(len(values), level))] if by else []))

        # A line is centred over the rows, as a smooth is, or its band would grow from x = 0.
        centre = x.seen[np.isfinite(x.seen)] if x.pinned and x.seen is not None else None
        for i in range(0, len(levels), math.ceil(len(levels) / _MOST_CURVES)):
            over = None if centre is None else rows(centre, i)
            effect, width = self._at(term, rows(grid, i), over)
            shifts[i] = effect[0] - self._at(term, rows(grid[:1], i))[0][0]
            named = by is not None and few
            name = f"{self._label or ''} {levels[i]}".strip() if named else self._label
            (line,) = ax.plot(
                grid,
                effect,
                color=color,
                linewidth=1.6 if few else 0.4,
                linestyle=_DASHES[i % len(_DASHES)] if named and color is not None else "-",
                label=name if named or i == 0 else None,
                gid=NAMED if named else None,
            )
            color = color if few else line.get_color()
            if few and isinstance(term, UncertainTerm):
                style: Any = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
                ax.fill_between(grid, effect - width, effect + width, **style)
        own = 0 if by is None or by.seen is None else np.nan_to_num(by.seen, nan=-1).astype(int)
        if len(levels) <= _MOST_CURVES or centre is None:
            self._partial_residuals(ax, term, x.seen, shifts[own])
        name_axis(self._fit, ax.xaxis, x.place, x.name)
        ax.set_ylabel("effect")
        if by and few:
            legend(ax, by.name, fontsize="small")
        else:
            legend_for(ax, self._label)

    def _levels(self, ax: Axes, term: Term, x: _Input, levels: list[Level]) -> None:
        effect, width = self._at(term, self._rows((x, x.grid(0))))
        # Levels that are too many to name are easier to take in when they are sorted.
        many = len(levels) > _MOST_LABELS
        places = np.argsort(np.argsort(effect)) if many else np.arange(len(levels))
        self._points(ax, places, effect, width, [str(level) for level in levels])
        if x.seen is not None:
            spread = np.random.default_rng(0).uniform(-0.25, 0.25, len(x.seen))
            self._partial_residuals(ax, term, np.interp(x.seen, x.grid(0), places) + spread)
        ax.set_xlabel(f"{x.name}, sorted by effect" if many else x.name, parse_math=False)
        ax.set_ylabel("effect")

    def _over_plane(self, term: Term, x: _Input, z: _Input) -> tuple[Any, Any, Array]:
        across, up = np.meshgrid(x.grid(_CONTOUR_POINTS), z.grid(_CONTOUR_POINTS))
        effect = pick(self._fit, term.effect(self._rows((x, across), (z, up))), self._target)
        return across, up, effect.reshape(across.shape)

    def _contour(self, ax: Axes, term: Term, x: _Input, z: _Input) -> None:
        across, up, values = self._over_plane(term, x, z)
        effect = np.ma.array(values, mask=~_near_rows(x, z))
        filled = ax.contourf(across, up, effect, 10, alpha=0.8)
        color = "0.15" if self._color is None else self._color
        ax.contour(across, up, effect, filled.levels, colors=[color], linewidths=0.4)
        ax.figure.colorbar(filled, ax=ax, label="effect")
        if self._label is not None:
            ax.plot([], [], color=color, linewidth=0.6, label=self._label)
            legend(ax)
        if x.seen is not None and z.seen is not None:
            scatter(ax, x.seen, z.seen, CROWD, color="0.2", alpha=0.2)
        for axis, each in ((ax.xaxis, x), (ax.yaxis, z)):
            name_axis(self._fit, axis, each.place, each.name)

    def _cells(self, ax: Axes, term: Term, x: _Input, z: _Input) -> None:
        """A colour for each pair of levels, and none for a pair that no row has."""
        effect = self._over_plane(term, x, z)[2]
        empty = np.full(effect.shape, x.seen is not None)
        if x.seen is not None and z.seen is not None:
            whole = np.isfinite(x.seen + z.seen)
            empty[z.seen[whole].astype(int), x.seen[whole].astype(int)] = False
        cells = np.ma.array(effect, mask=empty)
        limit = float(np.abs(cells).max() or 1)
        style: Any = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "aspect": "auto"}
        image = ax.imshow(cells, origin="lower", interpolation="nearest", **style)
        ax.figure.colorbar(image, ax=ax, label="effect")
        ax.set_facecolor("0.85")
        for axis, each in ((ax.xaxis, x), (ax.yaxis, z)):
            _name_ticks(axis, each.grid(0), [str(level) for level in each.levels or ()])
            axis.set_label_text(each.name, parse_math=False)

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
        if self._table is not None:
            term.effect(self._table)  # It refuses an X that does not suit the term.
        inputs = _inputs(self._fit, term, self._table)
        numbers = [each for each in inputs if each.levels is None]
        categories = [each for each in inputs if each.levels is not None]
        ranged = all(each.extent and each.extent[0] < each.extent[1] for each in numbers)
        shape = (len(numbers), len(categories)) if ranged else None
        if shape in ((1, 0), (1, 1)):
            self._curves(ax, term, *numbers, *categories)
        elif shape == (0, 1):
            self._levels(ax, term, categories[0], categories[0].levels or [])
        elif shape == (0, 2):
            self._cells(ax, term, *categories)
        elif shape == (2, 0):
            self._contour(ax, term, *numbers)
        else:
            self._coefficients(ax, term)
        ax.set_title(term.name, parse_math=False)


def _name_ticks(axis: Any, places: Any, labels: list[str]) -> None:
    if len(labels) <= _MOST_LABELS:
        crowded = axis.axis_name == "x" and sum(map(len, labels)) > _MOST_LABELS
        size = "small" if len(labels) > MOST_IN_LEGEND else None
        axis.set_ticks(places, labels, rotation=90 * crowded, parse_math=False, fontsize=size)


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
    each level, a term of two numbers is a surface, and one of two categories is a grid of colours.
    Any other term shows its coefficients, and so does one that has no range of its own, such as
    `Linear`, unless X is given. Lines and polynomials are centred over the rows of X, as smooths
    are, and surfaces are shown only near those rows.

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
