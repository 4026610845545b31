"""Pictures of fits. Needs the extra ``plot``.

Each function draws on ``ax``, or on a new figure, and returns the axes. Of a fit with several
targets it shows number ``target``.
"""

from typing import Any

import numpy as np

from ._arrays import Array, as_whole
from ._bases import Linear
from ._data import read, require_aligned
from ._extras import needs_extra
from ._fits import Fit, RidgeCVFit
from ._inference import LeastSquaresFit, Posterior

with needs_extra("plot"):
    from matplotlib.axes import Axes

__all__ = ["coefficient_path", "cv_curve", "decision_boundary", "fit_band", "residuals"]

_GRID = 300
_MOST_POINTS = 20_000
_MOST_IN_LEGEND = 12


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _pick(fit: Fit, values: Any, target: int) -> Any:
    target = as_whole(target, "target", 0, np.size(fit.intercept) - 1)
    return values if fit.coef.ndim == 1 else values[..., target]


def _observed(X: Any, y: Any, target: int) -> Array:
    require_aligned(X, y=y)
    values = Linear()(y)
    if len(values) != len(X):
        raise ValueError(f"X has {len(X)} rows and y has {len(values)}; give one for each")
    return values[
        :, as_whole(target, "target", 0, values.shape[1] - 1) if values.shape[1] > 1 else 0
    ]


def _inputs(fit: Fit, X: Any, count: int) -> tuple[Array, list[str]]:
    """Return the columns of X in the fit's order, and their names."""
    names = fit._context.names
    in_order = Linear().on(names) if names and read(X, "X")[1] else Linear()
    points = in_order(X)
    if points.shape[1] != count:
        raise ValueError(f"X has {points.shape[1]} columns; this plot needs a fit on {count}")
    return points, list(names or (["x"] if count == 1 else ["$x_1$", "$x_2$"]))


def _scatter(ax: Axes, x: Array, y: Array, **style: Any) -> None:
    """Beyond some thousands of points, an even sample looks the same."""
    step = -(-len(x) // _MOST_POINTS) or 1
    size = 14 if len(x) < 200 else 7 if len(x) < 2000 else 2
    ax.scatter(x[::step], y[::step], s=size, linewidths=0, **style)


def decision_boundary(fit: Fit, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """Draw points of two columns by their label, and the curve on which the fit predicts 0."""
    points, names = _inputs(fit, X, 2)
    labels, ax = _observed(X, y, target), _axes(ax)
    margin = 0.08 * np.ptp(points, axis=0)
    x1, x2 = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, _GRID).T
    grid = np.stack(np.meshgrid(x1, x2), axis=-1).reshape(-1, 2)
    scores = _pick(fit, fit.predict(grid), target).reshape(_GRID, _GRID)
    ax.contourf(x1, x2, scores, levels=[-np.inf, 0, np.inf], colors=["C1", "C0"], alpha=0.08)
    for chosen, colour, label in ((labels > 0, "C0", "+1"), (labels <= 0, "C1", "−1")):
        _scatter(ax, *points[chosen].T, color=colour, label=label)
    ax.contour(x1, x2, scores, levels=[0], colors="black", linewidths=1.2)
    ax.set(xlabel=names[0], ylabel=names[1])
    ax.legend(loc="upper right", markerscale=2)
    return ax


def fit_band(
    fit: Fit,
    X: Any,
    y: Any = None,
    *,
    level: float = 0.95,
    noise: bool = True,
    target: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fit on one column over the range of X, with its predictive band if it has one."""
    points, names = _inputs(fit, X, 1)
    ax = _axes(ax)
    grid = np.linspace(points.min(), points.max(), 10 * _GRID)
    if isinstance(fit, LeastSquaresFit | Posterior):
        lower, upper = (
            _pick(fit, edge, target) for edge in fit.predict_interval(grid, level, noise=noise)
        )
        label = f"{100 * level:g}% band for {'new data' if noise else 'the curve'}"
        ax.fill_between(grid, lower, upper, color="C0", alpha=0.2, linewidth=0, label=label)
    if y is not None:
        _scatter(ax, points[:, 0], _observed(X, y, target), color="0.2", label="data")
    ax.plot(grid, _pick(fit, fit.predict(grid), target), color="C0", label="fit")
    ax.set(xlabel=names[0], ylabel=(fit._context.target_names or ["y"] * (target + 1))[target])
    ax.legend()
    return ax


def _against_lam(fit: Fit, attribute: str, target: int, ax: Axes | None) -> tuple[Axes, list[Any]]:
    if not isinstance(fit, RidgeCVFit):
        raise TypeError(f"fit is a {type(fit).__name__}; this plot needs the result of ridge_cv")
    ax = _axes(ax)
    order = [i for i in np.argsort(fit.lams) if 0 < fit.lams[i] < np.inf]  # A log axis has no ends.
    lines = ax.semilogx(fit.lams[order], _pick(fit, getattr(fit, attribute), target)[order])
    best = float(_pick(fit, fit.lam, target))
    if 0 < best < np.inf:
        ax.axvline(best, color="0.4", linestyle="--", linewidth=1)
    ax.set_xlabel(f"λ (chosen: {best:.3g})")
    return ax, lines


def coefficient_path(fit: RidgeCVFit, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """Draw each weight against λ."""
    ax, lines = _against_lam(fit, "path", target, ax)
    ax.set_ylabel("weight")
    if len(lines) <= _MOST_IN_LEGEND:
        ax.legend(lines, fit.feature_names, fontsize="small")
    return ax


def cv_curve(fit: RidgeCVFit, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """Draw the held-out error against λ."""
    ax, _ = _against_lam(fit, "scores", target, ax)
    ax.set_ylabel("held-out mean squared error")
    return ax


def residuals(fit: Fit, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """Draw the residuals against the fitted values."""
    fitted = _pick(fit, fit.predict(X), target)
    errors, ax = _observed(X, y, target) - fitted, _axes(ax)
    _scatter(ax, fitted, errors, color="C0")
    ax.axhline(0, color="0.4", linewidth=1)
    ax.set(xlabel="fitted value", ylabel="residual")
    return ax
