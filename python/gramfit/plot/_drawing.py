"""What the plots share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._basis.terms import Linear
from .._input.arrays import Array, as_whole, is_sparse
from .._input.data import read, read_targets, rows_of
from .._input.named import has_column, separate
from .._results.fits import Fit
from .._results.glm import GLMFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 20_000
CROWD = 3000
MOST_IN_LEGEND = 12
# Marks a line whose label is a name from the data, which Matplotlib must not read as markup.
NAMED = "gramfit-name"


def axes_or_new(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def pick(fit: Fit, values: Any, target: int) -> Any:
    target = as_whole(target, "target", 0, np.size(fit.intercept) - 1)
    return values if fit.coef.ndim == 1 else values[..., target]


def observed(fit: Fit, X: Any, y: Any, target: int) -> tuple[Any, Array]:
    """X and the target, which may be named, without the rows that lack a target or a weight.

    Those took no part in the fit, which may not know their levels. Two classes count as 0 and 1.
    """
    weights = fit._context.weights if has_column(X := fit._frame(X), fit._context.weights) else None
    classes, gaps = list(getattr(fit, "classes", ())), fit._core.predictor.drops_missing
    X, y, weights = separate(X, fit._target_names(X, y), weights, bool(classes))
    if classes:
        values = _core.positions(read_targets(y, None, gaps, True).data, 0, classes)
    elif gaps:
        values = np.asarray(read(y, "y", gaps=True).dense(), np.float64)
        values = values.reshape(len(values), -1)
    else:
        values = Linear()(y)
    if len(values) != (rows := rows_of(X)):
        raise ValueError(f"X has {rows} rows and y has {len(values)}; give one for each")
    kept = ~np.isnan(values).any(axis=1) & (True if weights is None else weights.dense() > 0)
    if not kept.all():
        chosen, values = np.flatnonzero(kept), values[kept]
        if hasattr(X, "taken"):
            X = X.at(chosen)
        else:
            X = X.tocsr()[chosen] if is_sparse(X) else np.asanyarray(X)[chosen]
    last = values.shape[1] - 1
    return X, values[:, as_whole(target, "target", 0, last) if last else 0]


def link_residuals(fit: Fit, X: Any, values: Array, target: int) -> Array:
    """The residuals on the scale of the terms' effects, to first order."""
    fitted = pick(fit, fit.predict(X), target)
    residuals: Array = values - fitted
    if not isinstance(fit, GLMFit):
        return residuals
    with np.errstate(divide="ignore", invalid="ignore"):
        residuals /= fitted * (1 - fitted) if fit.family == "binomial" else fitted
    return residuals


def scatter(ax: Any, x: Array, y: Array, most: int = _MOST_POINTS, **style: Any) -> None:
    """Beyond some thousands of points a sample looks the same. Every nth could miss a cycle."""
    size = 14 if len(x) < 200 else 7 if len(x) < 2000 else 2
    if len(x) > most:
        shown = np.random.default_rng(0).choice(len(x), most, replace=False)
        x, y = x[shown], y[shown]
    ax.scatter(x, y, s=size, linewidths=0, **style)


def scatter_behind(ax: Any, x: Array, y: Array, label: str | None = None) -> None:
    """Points under a curve. The more there are, the fainter, so that they do not bury it."""
    alpha = 0.8 if len(x) < 200 else 0.5 if len(x) < CROWD else 0.3
    scatter(ax, x, y, CROWD, color="0.3", alpha=alpha, zorder=0.5, label=label)


def name_axis(fit: Fit, axis: Any, place: int, name: str) -> None:
    """For an axis that shows a column of X. Matplotlib's dates are days since 1970 too."""
    kind = dict(fit._context.dated).get(place)
    axis.set_label_text(name + ", in days" * (kind == "m"), parse_math=False)
    if kind == "M":
        from matplotlib import dates

        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def legend(ax: Any, title: str | None = None, **style: Any) -> None:
    """Names from the data appear as they are, with their dollars and leading underscores."""
    named = [line for line in ax.lines if line.get_gid() == NAMED]
    handles = named + [h for h in ax.get_legend_handles_labels()[0] if h not in named]
    box = ax.legend(handles, ["entry"] * len(handles), title=title, **style)
    box.get_title().set_parse_math(False)
    for handle, text in zip(handles, box.get_texts(), strict=True):
        text.set(text=handle.get_label(), parse_math=handle not in named)


def legend_for(ax: Any, label: str | None) -> None:
    if label is not None:
        legend(ax)
