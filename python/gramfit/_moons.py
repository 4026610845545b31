"""The double moon, and the line that splits it."""

from typing import Any

import numpy as np

from . import _core
from ._arrays import Array, as_array, as_flag, as_float, as_seed, as_whole
from ._fits import Fit


def halfmoon(
    n: int = 800,
    *,
    radius: float = 10.0,
    width: float = 6.0,
    distance: float = 1.0,
    seed: int | None = None,
    shuffle: bool = True,
) -> tuple[Array, Array]:
    """Draw the double moon: points X of shape (n, 2), and labels t of ±1.

    With ρ uniform on radius ± width/2 and θ uniform on [0, π), label +1 lies at
    (ρ cos θ, ρ sin θ + distance/2) and label −1 at (ρ cos θ + radius, −ρ sin θ − distance/2).
    One seed gives the same sample in Python and C++, on every platform and in every release.
    Unshuffled, the ⌈n/2⌉ rows labelled +1 come first.

    Examples
    --------
    >>> gf.halfmoon(5, seed=0, shuffle=False)[1]
    array([ 1.,  1.,  1., -1., -1.])
    """
    shape = as_float(radius, "radius"), as_float(width, "width"), as_float(distance, "distance")
    rows = as_whole(n, "n", 1, 2**40)
    return _core.halfmoon(rows, *shape, as_seed(seed), as_flag(shuffle, "shuffle"))


def decision_line(fit: Fit, x1: Any) -> Array:
    """Return the x₂ at which the fit predicts 0, in the shape of ``x1``.

    The fit must be linear, of one target, and on two columns; or on three with no intercept, the
    third being the ones.
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"fit is a {type(fit).__name__}; give the result of an estimator")
    points = as_array(x1, "x1").astype(np.float64)
    x2: Array = _core.decision_line(fit._core, points.ravel()).reshape(points.shape)[()]
    return x2
