"""What the plots share."""

from typing import Any

import numpy as np

from .._basis.terms import Linear
from .._input.arrays import Array, as_whole, is_sparse
from .._input.data import read
from .._input.named import separate
from .._results.fits import Fit

_MOST_POINTS = 20_000
MOST_IN_LEGEND = 12


def pick(fit: Fit, values: Any, target: int) -> Any:
    target = as_whole(target, "target", 0, np.size(fit.intercept) - 1)
    return values if fit.coef.ndim == 1 else values[..., target]


def observed(fit: Fit, X: Any, y: Any, target: int) -> Array:
    """The target, which may be named. Where the fit dropped rows, it may have NaN."""
    y = separate(X, y, None)[1]
    if fit._core.predictor.drops_missing:
        values = np.asarray(read(y, "y", gaps=True).dense(), np.float64)
        values = values.reshape(len(values), -1)
    else:
        values = Linear()(y)
    if len(values) != (rows := X.shape[0] if is_sparse(X) else len(X)):
        raise ValueError(f"X has {rows} rows and y has {len(values)}; give one for each")
    return values[
        :, as_whole(target, "target", 0, values.shape[1] - 1) if values.shape[1] > 1 else 0
    ]


def scatter(ax: Any, x: Array, y: Array, **style: Any) -> None:
    """Beyond some thousands of points, an even sample looks the same."""
    step = -(-len(x) // _MOST_POINTS) or 1
    size = 14 if len(x) < 200 else 7 if len(x) < 2000 else 2
    ax.scatter(x[::step], y[::step], s=size, linewidths=0, **style)


def legend_for(ax: Any, label: str | None) -> None:
    if label is not None:
        ax.legend()
