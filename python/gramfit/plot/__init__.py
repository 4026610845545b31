"""Pictures of fits. They need the extra ``plot``.

Each function draws on ``ax``, or on a new figure, and returns the axes. To compare fits, draw them
on the same axes with a ``label`` for each.
"""

from typing import Any

import numpy as np

from .._extras import needs_extra
from .._help import parameters_from
from .._input.arrays import Array
from .._input.data import Table, read
from .._results.fits import Fit
from .._results.gaussian import GaussianFit
from .._results.glm import GLMFit
from .._results.least_squares import LeastSquaresFit
from .._results.penalised import ValidatedFit
from ._drawing import (
    MOST_IN_LEGEND,
    NAMED,
    axes_or_new,
    legend,
    legend_for,
    name_axis,
    observed,
    pick,
    scatter,
    scatter_behind,
)

with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.colors import LinearSegmentedColormap

    from ._coefficients import coefficients
    from ._panels import effects

__all__ = [
    "coefficient_path",
    "coefficients",
    "cv_curve",
    "decision_boundary",
    "diagnostics",
    "effects",
    "fit_band",
    "residuals",
]

_GRID = 300
_MOST_NUMBERED = 3


def _unless_listed(ax: Axes, label: str) -> str | None:
    """Several fits on one pair of axes share the legend's entry for their data."""
    return None if label in ax.get_legend_handles_labels()[1] else label


def _curve(fit: Fit, rows: Table) -> Array:
    """The predictions. A generalized linear model is drawn at an offset of 0."""
    if isinstance(fit, GLMFit):
        return fit.predict(rows, offset=np.zeros(len(rows.dense([0]))))
    return fit.predict(rows)


class _Plane:
    """The columns of X that the fit reads, which must be as many as the plot has axes."""

    def __init__(self, fit: Fit, X: Any, count: int) -> None:
        names, self._width = fit._names, fit._core.predictor.inputs()
        self._fit, whole = fit, self._width == count
        self._used = list(range(count)) if whole else sorted(fit._uses)
        if len(self._used) != count:
            raise ValueError(f"the fit reads {len(self._used)} columns; this plot needs {count}")
        if "key" in fit._uses.values():
            raise ValueError(
                "the fit reads a category, which this plot has no axis for; use residuals"
            )
        uses: Any = {j: fit._uses.get(j, "number") for j in self._used}
        gaps = fit._core.predictor.drops_missing
        fit._require_sources(X := fit._frame(X), names or ())
        table = read(X, "X", names, reads=lambda *_: uses, gaps=gaps)
        _curve(fit, table)  # It refuses an X that does not suit the fit.
        self.points = table.dense(self._used).astype(np.float64)

    def name_axes(self, ax: Axes) -> None:
        names = self._fit._names
        plain = ["x"] if len(self._used) == 1 else ["$x_1$", "$x_2$"]
        for axis, j, text in zip((ax.xaxis, ax.yaxis), self._used, plain, strict=False):
            name_axis(self._fit, axis, j, names[j] if names else text)
            axis.label.set_parse_math(not names)

    def rows(self, points: Array) -> Table:
        """Points of the plot as rows for the fit."""
        rows = np.zeros((len(points), self._width))
        rows[:, self._used] = points.reshape(len(points), -1)
        return Table(rows, None, False)


def _two_labels(labels: Array) -> tuple[float, float]:
    """Scores around ±1, or a sample of only one of those labels, are split at 0."""
    values = np.unique(labels)
    if len(values) == 2:
        return values[0], values[1]
    if values[0] < 0 < values[-1] or values.tolist() in ([-1], [1]):
        return -1, 1
    raise ValueError(f"y has {len(values)} different labels; give exactly two")


def fit_band(
    fit: Fit,
    X: Any,
    y: Any = None,
    *,
    level: float = 0.95,
    noise: bool = True,
    target: int = 0,
    ax: Axes | None = None,
    color: Any = None,
    label: str | None = None,
) -> Axes:
    """Draw a fit of one column over the range of X, with its band if it has one.

    Parameters
    ----------
    fit : Fit
        The result of an estimator.
    X : array or data frame, shape (N, D) or (N,)
        The rows to draw.
    y : array of shape (N,) or (N, K), or the name of a column
        Their targets.
    level : float
        The probability that the band covers.
    noise : bool
        Whether the band is for new observations, or else for the curve itself. That of a `GLMFit`
        is always for its mean, at an offset of 0.
    target : int
        Which target to show, if the fit has several.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    color : colour, optional
        Any that Matplotlib knows. The default is the next in the axes' cycle.
    label : str, optional
        The name in the legend.

    Returns
    -------
    Axes

    Raises
    ------
    ValueError
        If the fit reads more than one column, or a category.

    Examples
    --------
    >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0]
    >>> ax = gf.plot.fit_band(gf.least_squares(x, y), x, y, color="purple", label="line")
    """
    X, values = (X, None) if y is None else observed(fit, X, y, target)
    plane = _Plane(fit, X, 1)
    points, ax = plane.points, axes_or_new(ax)
    grid = np.linspace(np.nanmin(points), np.nanmax(points), 10 * _GRID)
    curve = pick(fit, _curve(fit, plane.rows(grid)), target)
    (line,) = ax.plot(grid, curve, color=color, label="fit" if label is None else label)
    if isinstance(fit, GaussianFit | GLMFit) and fit._core.has_covariance():
        if isinstance(fit, GLMFit):
            ends, what = fit.mean_interval(plane.rows(grid), level, offset=0 * grid), "the mean"
        else:
            ends = fit.predict_interval(plane.rows(grid), level, noise=noise)
            what = "new data" if noise else "the curve"
        lower, upper = (pick(fit, edge, target) for edge in ends)
        name = f"{100 * level:g}% band for {what}"
        style: dict[str, Any] = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
        ax.fill_between(grid, lower, upper, label=_unless_listed(ax, name), **style)
    if values is not None:
        scatter_behind(ax, points[:, 0], values, _unless_listed(ax, "data"))
    plane.name_axes(ax)
    ax.set_ylabel((fit._context.target_names or ["y"] * (target + 1))[target], parse_math=False)
    ax.legend()
    return ax


@parameters_from(fit_band)
def decision_boundary(
    fit: Fit,
    X: Any,
    y: Any,
    *,
    target: int = 0,
    ax: Axes | None = None,
    color: Any = None,
    label: str | None = None,
) -> Axes:
    """Draw two classes of points, and the curve on which the fit is midway between their labels.

    For a logistic fit that is the probability ½, and the shading shows the others.

    Parameters
    ----------
    fit, X, y, target, ax, label
        As for `fit_band`.
    color : colour, optional
        That of the curve. The default is black.

    Returns
    -------
    Axes

    Raises
    ------
    ValueError
        Unless the fit reads two columns of numbers, and y has two labels.

    Examples
    --------
    >>> X, t = gf.halfmoon(seed=0)
    >>> ax = gf.plot.decision_boundary(gf.ridge(X, t), X, t, color="green", label="ridge")
    """
    X, labels = observed(fit, X, y, target)
    plane = _Plane(fit, X, 2)
    points, ax = plane.points, axes_or_new(ax)
    whole = ~np.isnan(points.sum(axis=1) + labels)
    points, labels = points[whole], labels[whole]
    low, high = (0, 1) if getattr(fit, "classes", ()) else _two_labels(labels)
    middle = low / 2 + high / 2
    margin = 0.08 * np.ptp(points, axis=0)
    x1, x2 = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, _GRID).T
    # Limits that the caller has set are filled to their edges.
    x1 = x1 if ax.get_autoscalex_on() else np.linspace(*ax.get_xbound(), _GRID)
    x2 = x2 if ax.get_autoscaley_on() else np.linspace(*ax.get_ybound(), _GRID)
    grid = np.stack(np.meshgrid(x1, x2), axis=-1).reshape(-1, 2)
    scores = pick(fit, _curve(fit, plane.rows(grid)), target).reshape(_GRID, _GRID)
    if classes := getattr(fit, "classes", ()):
        # A colour bar would take room from the caller's axes, so the contours carry their values.
        shades = LinearSegmentedColormap.from_list("odds", ["C1", "white", "C0"])
        ax.contourf(x1, x2, scores, np.linspace(0, 1, 21), cmap=shades, alpha=0.25)
        ax.clabel(ax.contour(x1, x2, scores, [0.1, 0.9], colors="0.5", linewidths=0.6), fontsize=8)
    else:
        ax.contourf(x1, x2, scores, [-np.inf, middle, np.inf], colors=["C1", "C0"], alpha=0.08)
    low, high = classes or (low, high)
    for value, chosen, shade in ((high, labels > middle, "C0"), (low, labels <= middle, "C1")):
        if isinstance(value, str | bool) or isinstance(low, str):
            name = f" {value}".replace("$", r"\$")  # A legend hides a label that starts with _.
        else:
            name = f"{value:{'+' if low < 0 else ''}g}".replace("-", "−")
        scatter(ax, *points[chosen].T, color=shade, label=_unless_listed(ax, name))
    color = "black" if color is None else color
    ax.contour(x1, x2, scores, levels=[middle], colors=[color], linewidths=1.2)
    if label is not None:  # A legend cannot show a contour, so an empty line stands in for it.
        ax.plot([], [], color=color, linewidth=1.2, label=label)
    plane.name_axes(ax)
    ax.legend(loc="upper right", markerscale=2)
    return ax


def _against_lam(
    fit: Fit, attribute: str, target: int, ax: Axes | None, color: Any, label: str | None
) -> tuple[Axes, list[Any]]:
    if not isinstance(fit, ValidatedFit):
        raise TypeError(
            f"fit is a {type(fit).__name__}; this plot needs the result of ridge_cv or lasso_cv"
        )
    ax = axes_or_new(ax)
    order = [i for i in np.argsort(fit.lams) if 0 < fit.lams[i] < np.inf]  # A log axis has no ends.
    values = pick(fit, getattr(fit, attribute), target)[order]
    lines = ax.semilogx(fit.lams[order], values, color=color)
    lines[0].set_label(label)
    best = float(pick(fit, fit.lam, target))
    if 0 < best < np.inf:
        shade = lines[0].get_color() if label is not None or color is not None else "0.4"
        ax.axvline(best, color=shade, linestyle="--", linewidth=1)
    ax.set_xlabel(f"λ (chosen: {best:.3g})" if label is None else "λ")
    legend_for(ax, label)
    return ax, lines


@parameters_from(fit_band)
def coefficient_path(
    fit: ValidatedFit,
    *,
    target: int = 0,
    ax: Axes | None = None,
    color: Any = None,
    label: str | None = None,
) -> Axes:
    """Draw each coefficient against λ. Without a colour or label, the legend names the features.

    Parameters
    ----------
    fit : RidgeCVFit or LassoCVFit
        Its chosen λ is marked with a dashed line.
    target, ax, color, label
        As for `fit_band`.

    Returns
    -------
    Axes

    Raises
    ------
    TypeError
        For any other kind of fit.

    Examples
    --------
    >>> ax = gf.plot.coefficient_path(gf.lasso_cv(*gf.halfmoon(seed=0)))
    """
    ax, lines = _against_lam(fit, "path", target, ax, color, label)
    ax.set_ylabel("coefficient")
    if label is None and color is None and len(lines) <= MOST_IN_LEGEND:
        for line, name in zip(lines, fit.feature_names, strict=True):
            line.set(label=name, gid=NAMED)
        legend(ax, fontsize="small")
    return ax


@parameters_from(fit_band)
def cv_curve(
    fit: ValidatedFit,
    *,
    target: int = 0,
    ax: Axes | None = None,
    color: Any = None,
    label: str | None = None,
) -> Axes:
    """Draw the mean squared error of the held-out rows against λ.

    Parameters
    ----------
    fit : RidgeCVFit or LassoCVFit
        Its chosen λ is marked with a dashed line.
    target, ax, color, label
        As for `fit_band`.

    Returns
    -------
    Axes

    Raises
    ------
    TypeError
        For any other kind of fit.

    Examples
    --------
    >>> ax = gf.plot.cv_curve(gf.ridge_cv(*gf.halfmoon(seed=0)), label="leave-one-out")
    """
    ax, _ = _against_lam(fit, "scores", target, ax, color, label)
    ax.set_ylabel("held-out mean squared error")
    return ax


@parameters_from(fit_band)
def residuals(
    fit: Fit,
    X: Any,
    y: Any = None,
    *,
    target: int = 0,
    ax: Axes | None = None,
    color: Any = None,
    label: str | None = None,
) -> Axes:
    """Draw the residuals against the fitted values. A pattern shows what the model misses.

    Parameters
    ----------
    fit, X, y, target, ax, color, label
        As for `fit_band`.

    Returns
    -------
    Axes

    Raises
    ------
    ValueError
        If the data do not suit the fit.

    Examples
    --------
    >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0]
    >>> ax = gf.plot.residuals(gf.least_squares(x, y), x, y)
    """
    X, values = observed(fit, X, y, target)
    fitted = pick(fit, fit.predict(X), target)
    errors, ax = values - fitted, axes_or_new(ax)
    scatter(ax, fitted, errors, color=color, label=label)
    legend_for(ax, label)
    ax.axhline(0, color="0.4", linewidth=1)
    ax.set(xlabel="fitted value", ylabel="residual")
    return ax


@parameters_from(fit_band)
def diagnostics(
    fit: LeastSquaresFit,
    X: Any,
    y: Any = None,
    weights: Any = None,
    *,
    target: int = 0,
    ax: Axes | None = None,
    color: Any = None,
    label: str | None = None,
) -> Axes:
    """Draw the studentized residuals against the leverages, and number the rows that matter most.

    Parameters
    ----------
    fit : LeastSquaresFit
        The result of `least_squares`.
    X, y, weights
        The inputs, targets and row weights that were fitted.
    target, ax, color, label
        As for `fit_band`.

    Returns
    -------
    Axes

    Raises
    ------
    TypeError
        For any other kind of fit.

    Examples
    --------
    >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0]
    >>> ax = gf.plot.diagnostics(gf.least_squares(x, y), x, y)
    """
    if not isinstance(fit, LeastSquaresFit):
        raise TypeError(
            f"fit is a {type(fit).__name__}; this plot needs the result of least_squares"
        )
    leverage, residual, distance = (pick(fit, v, target) for v in fit.diagnostics(X, y, weights))
    ax = axes_or_new(ax)
    scatter(ax, leverage, residual, color=color, label=label)
    worst = np.argsort(-distance)[:_MOST_NUMBERED]
    name = _unless_listed(ax, "greatest Cook's distance")
    ax.scatter(leverage[worst], residual[worst], s=20, color="C3", label=name)
    for row in worst[np.isfinite(distance[worst])]:
        ax.annotate(str(row), (leverage[row], residual[row]), (4, 3), textcoords="offset points")
    ax.axhline(0, color="0.4", linewidth=1)
    ax.set(xlabel="leverage", ylabel="studentized residual")
    ax.legend()
    return ax
