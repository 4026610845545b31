"""The double moon, and the line that splits it."""

from typing import Any

import numpy as np

from . import _core
from ._input.arrays import Array, as_array, as_flag, as_float, as_seed, as_whole
from ._results.fits import Fit


def halfmoon(
    n: int = 800,
    *,
    radius: float = 10.0,
    width: float = 6.0,
    distance: float = 1.0,
    seed: int | None = None,
    shuffle: bool = True,
) -> tuple[Array, Array]:
    """Draw a sample of the double moon, a test problem of two interlocking classes.

    With ρ uniform on radius ± width/2 and θ uniform on [0, π), label +1 lies at
    (ρ cos θ, ρ sin θ + distance/2) and label −1 at (ρ cos θ + radius, −ρ sin θ − distance/2).

    Parameters
    ----------
    n : int
        The number of points, of which ⌈n/2⌉ have the label +1.
    radius, width : float
        The radius of the middle of each moon, and its thickness.
    distance : float
        The vertical gap between the moons. Below 0 they overlap, and no line can split them.
    seed : int, optional
        One seed gives the same sample in Python and C++, on every platform and in every release.
    shuffle : bool
        Whether to mix the two classes. Otherwise the label +1 comes first.

    Returns
    -------
    X : array, shape (n, 2)
        The points.
    t : array, shape (n,)
        Their labels, +1 or −1.

    Raises
    ------
    ValueError
        If ``n`` is less than 1, or the radius and the width do not make a moon.

    Examples
    --------
    >>> gf.halfmoon(5, seed=0, shuffle=False)[1]
    array([ 1.,  1.,  1., -1., -1.])
    """
    shape = as_float(radius, "radius"), as_float(width, "width"), as_float(distance, "distance")
    rows = as_whole(n, "n", 1, 2**40)
    return _core.halfmoon(rows, *shape, as_seed(seed), as_flag(shuffle, "shuffle"))


def decision_line(fit: Fit, x1: Any) -> Array:
    """Return the line on which a linear fit of two columns predicts 0.

    Parameters
    ----------
    fit : Fit
        It must have one target and two columns; or three and no intercept, the third being ones.
    x1 : float or array
        Values of the first column.

    Returns
    -------
    array, in the shape of ``x1``
        The values of the second column on the line.

    Raises
    ------
    ValueError
        If the fit is not of that kind, or the line is vertical.

    Examples
    --------
    >>> fit = gf.least_squares([[0, 0], [1, 0], [0, 1]], [-1.0, -3.0, 0.0])
    >>> gf.decision_line(fit, [0.0, 1.0])
    array([1., 3.])
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"fit is a {type(fit).__name__}; give the result of an estimator")
    points = as_array(x1, "x1").astype(np.float64)
    x2: Array = _core.decision_line(fit._core, points.ravel()).reshape(points.shape)[()]
    return x2
