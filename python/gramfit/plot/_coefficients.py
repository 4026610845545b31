"""Coefficients with their intervals, of one fit or several."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from .._basis.basis import present
from .._basis.terms import Categorical
from .._input.arrays import as_float, as_whole
from .._results.fits import Fit
from .._results.tables import estimates_of
from .._warnings import listing
from ._drawing import NAMED, axes_or_new, legend

_MOST_POINTS = 200
_DODGE = 0.5  # The share of a step that the fits at one place spread over.


class _Point(NamedTuple):
    name: str
    level: Any  # Of the term's one category, or None.
    value: float
    lower: float
    upper: float
    is_reference: bool = False


def _category_of(fit: Fit, index: int) -> tuple[str, Categorical] | None:
    """The term's category and the name of its column, if it has a coefficient for each level."""
    leaves = [(leaf.inputs, present(leaf.term)) for leaf in fit._core.leaves_of(index)]
    count = fit._summands[index].count
    for inputs, part in leaves if count > 1 or len(leaves) == 1 else ():
        if isinstance(part, Categorical) and len(part.levels or ()) - part.drop_first == count:
            return fit._names[inputs[0]] if fit._names else f"x{inputs[0]}", part
    return None


def _points_of(fit: Fit, index: int, table: Any) -> Iterator[_Point]:
    term, names = fit._summands[index], fit.feature_names
    column, category = _category_of(fit, index) or ("", None)
    levels = list(category.levels or ()) if category else [None] * term.count
    points = []
    if category and category.drop_first:
        reference = levels.pop(0)
        points.append(_Point(f"{column}[{reference}] (reference)", reference, 0, 0, 0, True))
    for j, level in enumerate(levels, term.first):
        points.append(_Point(names[j], level, *table[j]))
    ordered = all(type(point.level) in (int, float) for point in points)
    return iter(sorted(points, key=lambda point: point.level) if ordered else points)


def _terms_of(fit: Fit, chosen: Any, level: float, target: int) -> dict[str, list[_Point]]:
    if not isinstance(fit, Fit):
        raise TypeError(f"fits holds a {type(fit).__name__}; give fits such as gf.fit returns")
    target = as_whole(target, "target", 0, np.size(fit.intercept) - 1)
    _, columns = estimates_of(fit, fit._tests(level) if fit._core.has_covariance() else None)  # type: ignore[attr-defined]
    blank = np.full(columns["coef"].shape, np.nan)
    table = np.array([columns.get(n, blank)[:, target] for n in ("coef", "lower", "upper")]).T
    table = table[int(fit._core.predictor.has_intercept) :]
    return {
        term.name: list(_points_of(fit, index, table))
        for index, term in enumerate(fit._summands)
        if (term.lam_count == 0 if chosen is None else term.name in chosen)
    }


def _labelled(fits: Any) -> dict[Any, Fit]:
    if isinstance(fits, Mapping):
        return {str(label): fit for label, fit in fits.items()}
    if not isinstance(fits, Sequence):
        return {None: fits}
    return {f"({i})" if len(fits) > 1 else None: fit for i, fit in enumerate(fits, 1)}


def _draw(ax: Axes, places: Any, points: list[_Point], upright: bool, **style: Any) -> None:
    value, lower, upper, reference = np.array([point[2:] for point in points]).T
    order = 1 if upright else -1
    shown = reference == 0
    (line,) = ax.plot(*(places[shown], value[shown])[::order], "o", markersize=5, **style)
    color = line.get_color()
    (ax.vlines if upright else ax.hlines)(places[shown], lower[shown], upper[shown], color=color)
    hollow: dict[str, Any] = {"color": color, "markerfacecolor": "white", "markersize": 5}
    ax.plot(*(places[~shown], value[~shown])[::order], "o", **hollow)


def coefficients(
    fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    *,
    terms: str | Sequence[str] | None = None,
    level: float = 0.95,
    target: int = 0,
    ax: Axes | None = None,
    color: Any = None,
    label: str | None = None,
) -> Axes:
    """Draw coefficients with their intervals. A reference level is a hollow point at 0.

    One term whose levels are numbers, such as the periods of an event study, is drawn along them.

    Parameters
    ----------
    fits : Fit, a list of fits, or a dict of them by label
        They are drawn side by side, and matched by the names of their features.
    terms : name or list of names, optional
        The terms to draw. The default is all but the intercept, smooths and random effects.
    level : float
        The probability that an interval covers.
    target : int
        Which of several targets to draw.
    ax : matplotlib Axes, optional
        The default is a new figure.
    color, label : optional
        For a single fit.

    Returns
    -------
    matplotlib Axes

    Raises
    ------
    ValueError
        If no fit has a term that is named, or there are no coefficients or over 200.

    Examples
    --------
    >>> ax = gf.plot.coefficients(gf.least_squares([1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0]))
    """
    chosen, labelled = [terms] if isinstance(terms, str) else terms, _labelled(fits)
    each = {k: _terms_of(f, chosen, as_float(level, "level"), target) for k, f in labelled.items()}
    found = list(dict.fromkeys(name for own in each.values() for name in own))
    if unknown := [name for name in chosen or () if name not in found]:
        known = dict.fromkeys(term.name for fit in labelled.values() for term in fit._summands)
        raise ValueError(f"terms names {unknown[0]!r}; choose from {listing(list(known))}")
    points = {key: [p for term in own.values() for p in term] for key, own in each.items()}
    every = [point for own in points.values() for point in own]
    rows = {name: row for row, name in enumerate(dict.fromkeys(point.name for point in every))}
    if not 0 < len(rows) <= _MOST_POINTS:
        raise ValueError(f"there are {len(rows)} coefficients; name 1 to {_MOST_POINTS} by terms")
    timed = len(found) == 1 and all(type(point.level) in (int, float) for point in every)
    step = min(np.diff(np.unique([point.level for point in every])), default=1) if timed else 1
    drawn: Axes = axes_or_new(ax)
    for i, (key, own) in enumerate(points.items()):
        places = np.array([point.level if timed else rows[point.name] for point in own], float)
        places += (i - (len(points) - 1) / 2) / len(points) * _DODGE * step
        style = {"color": color} if len(points) == 1 else {}
        if (name := label if key is None else key) is not None:
            style |= {"label": name, "gid": NAMED}
        if own:
            _draw(drawn, places, own, timed, **style)
    (drawn.axhline if timed else drawn.axvline)(0, color="0.6", linewidth=0.8, zorder=0)
    if timed:
        drawn.set_xlabel(found[0], parse_math=False)
        drawn.locator_params(axis="x", integer=bool(step >= 1))
        for place in {point.level for point in every if point.is_reference}:
            drawn.axvline(place, color="0.6", linewidth=0.8, linestyle="--", zorder=0)
    else:
        drawn.set_yticks(range(len(rows)), list(rows), parse_math=False)
        drawn.set_ylim(len(rows) - 0.5, -0.5)
    banded = any(np.isfinite(point.lower) and not point.is_reference for point in every)
    title = "coefficient" + f", with its {100 * level:g}% interval" * banded
    (drawn.set_ylabel if timed else drawn.set_xlabel)(title)
    if label is not None or None not in points:
        legend(drawn)
    return drawn
