"""The kinds of basis function, as descriptions. The kernel evaluates them."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from .._input.arrays import (
    Array,
    as_flag,
    as_float,
    as_floats,
    as_seed,
    as_whole,
    read_only,
)
from .._input.data import read
from .._input.dates import as_length, as_places
from .._input.keys import Level, levels_of
from .._input.series import as_series
from .basis import Basis


class Linear(Basis, kind="linear"):
    """The columns themselves, as one feature each. This is the default.

    Examples
    --------
    >>> gf.Linear()([[2.0, 3.0]])
    array([[2., 3.]])
    """

    def __init__(self) -> None:
        self._set()


class Constant(Basis, kind="constant"):
    """One feature that is always 1. It turns the intercept off, and unlike that it is penalised.

    Examples
    --------
    >>> (gf.Linear() + gf.Constant())([[2.0, 3.0]])
    array([[2., 3., 1.]])
    """

    def __init__(self) -> None:
        self._set()


class Polynomial(Basis, kind="polynomial"):
    """All products of the columns up to a total degree, in the order of scikit-learn's.

    On hard problems the powers are computed to about 32 digits, so a fit keeps more digits than one
    on a matrix of powers can.

    Parameters
    ----------
    degree : int
        The highest total degree. D columns give C(D + degree, degree) − 1 features, with no
        constant among them.

    Raises
    ------
    ValueError
        If ``degree`` is negative.

    Examples
    --------
    >>> gf.Polynomial(2)([[2.0, 3.0]])
    array([[2., 3., 4., 6., 9.]])
    """

    degree: int

    def __init__(self, degree: int) -> None:
        self._set(degree=as_whole(degree, "degree"))


class Gaussian(Basis, kind="gaussian"):
    """A bump exp(−‖x − c‖² / (2·width²)) around each centre c. Values below 1e-150 are 0.

    How centres and widths are chosen from the data may change between releases. ``fit.basis`` holds
    those that were chosen.

    Parameters
    ----------
    centers : array or data frame, shape (C, D), or (C,) for one column, optional
        A frame is matched to the columns of X by name, unless the two have no name in common.
    width : float, optional
        The default is about the distance between neighbouring centres.
    n_centers : int, optional
        In place of ``centers``, the number that k-means should find in a sample of the rows fitted.
    seed : int
        Draws that sample.

    Raises
    ------
    ValueError
        If ``width`` is not positive, or not just one of ``centers`` and ``n_centers`` is given.

    Examples
    --------
    >>> gf.Gaussian([0.0, 1.0], width=1.0)([0.0]).round(3)
    array([[1.   , 0.607]])
    """

    centers: Array | None
    width: float | None
    n_centers: int | None = None
    seed: int = 0

    def __init__(
        self,
        centers: Any = None,
        width: float | None = None,
        *,
        n_centers: int | None = None,
        seed: int = 0,
    ) -> None:
        width = None if width is None else as_float(width, "width")
        more: dict[str, Any] = {}
        if n_centers is not None:
            more = {"n_centers": as_whole(n_centers, "n_centers"), "seed": as_seed(seed)}
        if centers is not None:
            table = read(centers, "centers")
            centers, names = read_only(table.dense().astype(np.float64)), table.names or ()
            # The labels that pandas and polars make up for an array say nothing about its columns.
            if any(name.removeprefix("column_") != str(j) for j, name in enumerate(names)):
                more["names"] = names
        self._set(centers=centers, width=width, **more)

    def _extent(self, position: int) -> tuple[float, float] | None:
        if self.centers is None or self.width is None:
            return None
        centers = self.centers.reshape(len(self.centers), -1)[:, position]
        return centers.min() - self.width, centers.max() + self.width


class Sigmoid(Basis, kind="sigmoid"):
    """A smooth step 1 / (1 + exp(−(x − c) / width)) of one column, at each centre c.

    Parameters
    ----------
    centers : array, shape (C,)
        Where the steps are half-way up.
    width : float
        How gradual they are.

    Raises
    ------
    ValueError
        If ``width`` is not positive, or a centre is not finite.

    Examples
    --------
    >>> gf.Sigmoid([0.0, 1.0], width=1.0)([0.0]).round(3)
    array([[0.5  , 0.269]])
    """

    centers: Array
    width: float

    def __init__(self, centers: Any, width: float) -> None:
        self._set(centers=read_only(as_floats(centers, "centers")), width=as_float(width, "width"))

    def _extent(self, position: int) -> tuple[float, float] | None:
        return self.centers.min() - 3 * self.width, self.centers.max() + 3 * self.width


class Fourier(Basis, kind="fourier"):
    """The sine and cosine of 2πkx / period of one column, in turns, for k = 1 … harmonics.

    Parameters
    ----------
    period : float or duration
        The length of one cycle, in the units of the column. For dates that is days, or a
        duration such as "7d" or "24h".
    harmonics : int
        The number of frequencies, each of which gives two features.

    Raises
    ------
    ValueError
        If ``period`` or ``harmonics`` is not positive.

    Examples
    --------
    >>> gf.Fourier(period=12, harmonics=1)([1.0]).round(3)
    array([[0.5  , 0.866]])
    """

    period: float
    harmonics: int

    def __init__(self, period: Any, harmonics: int) -> None:
        self._set(period=as_length(period, "period"), harmonics=as_whole(harmonics, "harmonics"))

    def _extent(self, position: int) -> tuple[float, float] | None:
        return 0, self.period


class BSpline(Basis, kind="bspline"):
    """B-splines of one column, whose sums are polynomial pieces that join smoothly at the knots.

    There are ``len(knots) + degree − 1`` features, which go on as lines outside the knots. They sum
    to 1, so beside an intercept their coefficients sum to 0.

    Parameters
    ----------
    knots : array, "uniform" or "quantile"
        The places where pieces meet, in rising order and with both ends. Each repeat of a knot
        takes away one continuous derivative. "uniform" and "quantile" place them from the least
        value fitted to the greatest, and quantiles that tie are one knot.
    degree : int
        The degree of the pieces.
    n_knots : int, optional
        How many knots "uniform" or "quantile" should place.

    Raises
    ------
    ValueError
        If the knots are too few or out of order, or ``n_knots`` does not go with ``knots``.

    Examples
    --------
    >>> gf.BSpline([0, 1, 2], degree=1)([0.25])
    array([[0.75, 0.25, 0.  ]])
    """

    knots: Array | Literal["uniform", "quantile"]
    degree: int
    n_knots: int | None = None

    def __init__(self, knots: Any, degree: int = 3, *, n_knots: int | None = None) -> None:
        self._set(
            knots=knots if isinstance(knots, str) else read_only(as_places(knots, "knots")),
            degree=as_whole(degree, "degree"),
            n_knots=None if n_knots is None else as_whole(n_knots, "n_knots"),
        )

    def _extent(self, position: int) -> tuple[float, float] | None:
        return None if isinstance(self.knots, str) else (self.knots[0], self.knots[-1])


class Smooth(Basis, kind="smooth"):
    """A curve of unknown shape, whose smoothness `additive` chooses from the data.

    It is a P-spline: B-splines with a penalty. Their cells run from the least value fitted to the
    greatest, and the curve goes on as a line beyond them. Several columns make one term each.

    Parameters
    ----------
    k : int, optional
        The number of features, on equal cells. By default the knots lie at quantiles of the data,
        and there are as many as the fit needs. With ``period`` or ``range`` the default is 20.
    degree : int
        The degree of the B-splines.
    order : int
        The penalty is the sum of the squared differences of this order between neighbouring
        coefficients. Order 2 leaves a straight line free.
    period : float or duration, optional
        Makes the curve repeat, with ``k`` cells from 0 to the period. Only a constant is free.
    range : (low, high), optional
        The ends of the cells, as numbers or dates. The smooth then needs no sample of the data,
        as `Moments` require.

    Raises
    ------
    ValueError
        If ``k`` is too small for the degree or the order, or ``period`` is not positive.

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)
    >>> fit = gf.additive(x, np.sin(6 * x), basis=gf.Smooth(10))
    >>> fit.predict([0.25]).round(2)
    array([1.])
    """

    k: int | None
    degree: int
    order: int
    period: float | None

    def __init__(
        self,
        k: int | None = None,
        *,
        degree: int = 3,
        order: int = 2,
        period: Any = None,
        range: tuple[Any, Any] | None = None,
    ) -> None:
        self._set(
            k=None if k is None else as_whole(k, "k"),
            degree=as_whole(degree, "degree"),
            order=as_whole(order, "order"),
            period=None if period is None else as_length(period, "period"),
            range=None if range is None else as_places(range, "range"),
        )
        self.__dict__["k"] = self._core.describe()["k"]

    @property
    def range(self) -> tuple[float, float] | None:
        """The ends of the cells, once they are known."""
        return None if self._core.describe()["learnt"] is None else self._extent(0)

    def _extent(self, position: int) -> tuple[float, float]:
        learnt = self._core.describe()["learnt"]
        origin, least, greatest = (0, 0, self.period or 0) if learnt is None else learnt
        return origin + least, origin + greatest

    def _show_term(self, arguments: dict[str, Any]) -> list[str]:
        usual = {"degree": 3, "order": 2, "period": None}
        parts = [f"{name}={arguments[name]!r}" for name in usual if arguments[name] != usual[name]]
        if arguments["learnt"] is not None:
            parts.append("<from {:.6g} to {:.6g}>".format(*self._extent(0)))
        return [str(self.k)] * (self.k is not None) + parts


class Categorical(Basis, kind="categorical"):
    """An indicator for each level of a column, with names like ``city[Paris]``.

    The column may hold numbers, text or a category dtype. Levels are matched by value, and one that
    is neither a number nor text, such as a date, is shown as text. Several columns make one term
    each.

    Parameters
    ----------
    levels : list, optional
        The values that get a feature. The default is those of the rows fitted, in the dtype's order
        or else sorted.
    drop_first : bool
        Leave out the first indicator, as R and statsmodels do. Otherwise all stay, and beside an
        intercept their coefficients sum to 0.
    unseen : {"raise", "zero"}
        What to make of any other level. "zero" gives it no effect, and a band that is infinite
        unless the term has a prior.

    Raises
    ------
    ValueError
        If ``levels`` is empty, or holds None or one level twice.

    Examples
    --------
    >>> fit = gf.least_squares(["b", "a", "b"], [3.0, 1.0, 5.0], basis=gf.Categorical())
    >>> fit.basis.levels, fit.coef
    (['a', 'b'], array([-1.5,  1.5]))
    """

    drop_first: bool
    unseen: Literal["raise", "zero"]

    def __init__(
        self,
        levels: Any = None,
        *,
        drop_first: bool = False,
        unseen: Literal["raise", "zero"] = "raise",
    ) -> None:
        if levels is not None:
            if isinstance(levels, str) or not np.iterable(levels):
                raise TypeError(f"levels is {levels!r}; give a list, and place a basis with .on")
            listed = levels if hasattr(levels, "dtype") or hasattr(levels, "type") else list(levels)
            if not (found := levels_of(as_series(listed))) or "" in found:
                raise ValueError(
                    f"levels is {levels!r:.60}; give at least one, and no None or other gap"
                )
            levels = found
        self._set(levels=levels, drop_first=as_flag(drop_first, "drop_first"), unseen=str(unseen))

    @property
    def levels(self) -> list[Level] | None:
        """The levels, or None if they are left to the data."""
        levels: list[Level] | None = self.__dict__["levels"]
        return levels and levels.copy()

    def _show_term(self, arguments: dict[str, Any]) -> list[str]:
        parts = []
        if levels := self.levels:
            parts.append(repr(levels) if len(levels) <= 6 else f"<{len(levels)} levels>")
        parts += ["drop_first=True"] * self.drop_first + ["unseen='zero'"] * (self.unseen == "zero")
        return parts


class Custom(Basis, kind="custom"):
    """Features that a Python function of your own computes.

    Parameters
    ----------
    function : callable
        Maps a float64 block of rows, of shape (n, D), to its features, of shape (n, M) or (n,). It
        must treat each row on its own, since it sees blocks of any size, some more than once. It
        runs on the calling thread only.
    name : str
        Names the features. `Moments` take two custom bases of one name for the same.

    Raises
    ------
    TypeError
        If ``function`` cannot be called.

    Examples
    --------
    >>> gf.Custom(np.sqrt, "root")([4.0, 9.0])
    array([[2.],
           [3.]])
    """

    function: Callable[[Array], Any]
    name: str

    def __init__(self, function: Callable[[Array], Any], name: str) -> None:
        if not callable(function):
            raise TypeError(f"function is {function!r}; give a callable")
        self._set(function=function, name=str(name))
