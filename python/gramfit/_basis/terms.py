"""The kinds of basis function, as descriptions. The kernel evaluates them."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from .. import _core
from .._input.arrays import (
    Array,
    as_flag,
    as_float,
    as_floats,
    as_matrix,
    as_seed,
    as_whole,
    read_only,
)
from .._input.data import Names, read
from .._input.labels import Level, as_levels
from .basis import Basis, sum_of
from .selection import Columns


def _one_for_each(terms: list[Basis], columns: Columns) -> Basis:
    if len(terms) == 1:
        return terms[0]
    return sum_of([term.on(columns.label(j)) for j, term in enumerate(terms)])


class Linear(Basis):
    """The columns themselves, as one feature each. This is the default.

    Examples
    --------
    >>> gf.Linear()([[2.0, 3.0]])
    array([[2., 3.]])
    """

    _kind = "linear"

    def __init__(self) -> None:
        self._set()


class Constant(Basis):
    """One feature that is always 1. It turns the intercept off, and unlike that it is penalised.

    Examples
    --------
    >>> (gf.Linear() + gf.Constant())([[2.0, 3.0]])
    array([[2., 3., 1.]])
    """

    _kind = "constant"

    def __init__(self) -> None:
        self._set()

    def _places(self, columns: Columns) -> list[int]:
        return []

    def _pinned(self, names: list[str]) -> Basis:
        return self


class Polynomial(Basis):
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

    _kind = "polynomial"
    degree: int

    def __init__(self, degree: int) -> None:
        self._set(degree=as_whole(degree, "degree"))


class Gaussian(Basis):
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

    _kind = "gaussian"
    centers: Any  # An array, or None.
    width: Any
    n_centers: int | None = None
    seed: int = 0
    _names: Names = None

    def __init__(
        self,
        centers: Any = None,
        width: float | None = None,
        *,
        n_centers: int | None = None,
        seed: int = 0,
    ) -> None:
        width = None if width is None else as_float(width, "width")
        if (centers is None) == (n_centers is None):
            raise ValueError("Gaussian takes either centers or n_centers; give one of the two")
        if centers is None:
            count = as_whole(n_centers, "n_centers")
            self._set(centers=None, width=width, n_centers=count, seed=as_seed(seed))
            return
        table = read(centers, "centers")
        points = read_only(table.dense().astype(np.float64))
        self._set(centers=points, width=width)
        # The labels that pandas and polars make up for an array say nothing about its columns.
        names = table.names or ()
        if any(name.removeprefix("column_") != str(j) for j, name in enumerate(names)):
            self.__dict__["_names"] = names

    def _describe(self) -> dict[str, Any]:
        return self._arguments | ({"names": list(self._names)} if self._names else {})

    @classmethod
    def _rebuild(cls, names: list[str] | None = None, **arguments: Any) -> Basis:
        basis = cls(**arguments)
        basis.__dict__["_names"] = None if names is None else tuple(names)
        return basis

    def _matched(self, columns: Columns) -> list[int] | None:
        if not self._names or not columns.names or set(self._names).isdisjoint(columns.names):
            return None
        if missing := set(self._names).difference(columns.names):
            raise ValueError(
                f"the Gaussian centers have the column {min(missing)!r}, which the basis is not "
                f"given; name the centers' columns as X's, or pass centers.to_numpy()"
            )
        positions = [columns.positions(name)[0] for name in self._names]
        return None if positions == list(range(len(columns.names))) else positions

    def _make(self, columns: Columns) -> _core.Basis:
        if self.n_centers is not None:
            return _core.Basis.gaussian_centers(self.n_centers, self.width, self.seed)
        bound, positions = super()._make(columns), self._matched(columns)
        return bound if positions is None else bound.on(positions)

    def _learnt(self, columns: Columns, lessons: Iterator[_core.Lesson]) -> Basis:
        lesson = next(lessons)
        if self.centers is not None:
            arguments: dict[str, Any] = dict(self._describe(), width=lesson.width)
            return self if self.width else self._rebuild(**arguments)
        return Gaussian(np.reshape(lesson.points, (-1, len(columns.places))), lesson.width)

    def _places(self, columns: Columns) -> list[int]:
        positions = self._matched(columns)
        return (columns if positions is None else columns.subset(positions)).places

    def _extent(self, position: int) -> tuple[float, float] | None:
        centers = self.centers.reshape(len(self.centers), -1)[:, position]
        return centers.min() - self.width, centers.max() + self.width


class Sigmoid(Basis):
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

    _kind = "sigmoid"
    centers: Array
    width: float

    def __init__(self, centers: Any, width: float) -> None:
        self._set(centers=read_only(as_floats(centers, "centers")), width=as_float(width, "width"))

    def _extent(self, position: int) -> tuple[float, float] | None:
        return self.centers.min() - 3 * self.width, self.centers.max() + 3 * self.width


class Fourier(Basis):
    """The sine and cosine of 2πkx / period of one column, in turns, for k = 1 … harmonics.

    Parameters
    ----------
    period : float
        The length of one cycle, in the units of the column.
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

    _kind = "fourier"
    period: float
    harmonics: int

    def __init__(self, period: float, harmonics: int) -> None:
        self._set(period=as_float(period, "period"), harmonics=as_whole(harmonics, "harmonics"))

    def _extent(self, position: int) -> tuple[float, float] | None:
        return 0, self.period


class BSpline(Basis):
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

    _kind = "bspline"
    knots: Any  # An array, or how the data places them.
    degree: int
    n_knots: int | None = None

    def __init__(self, knots: Any, degree: int = 3, *, n_knots: int | None = None) -> None:
        degree = as_whole(degree, "degree")
        if not isinstance(knots, str):
            if n_knots is not None:
                raise ValueError(f"n_knots is {n_knots} beside given knots; leave it out")
            self._set(knots=read_only(as_floats(knots, "knots")), degree=degree)
        elif knots not in ("uniform", "quantile") or n_knots is None:
            raise ValueError(
                f"knots is {knots!r} and n_knots is {n_knots}; give the knots, or 'uniform' or "
                "'quantile' with their number"
            )
        else:
            self._set(knots=knots, degree=degree, n_knots=as_whole(n_knots, "n_knots"))

    def _make(self, columns: Columns) -> _core.Basis:
        if self.n_knots is None:
            return super()._make(columns)
        return _core.Basis.bspline_knots(
            getattr(_core.Knots, self.knots), self.n_knots, self.degree
        )

    def _learnt(self, columns: Columns, lessons: Iterator[_core.Lesson]) -> Basis:
        return BSpline(next(lessons).points, self.degree)

    def _extent(self, position: int) -> tuple[float, float] | None:
        return self.knots[0], self.knots[-1]


class Smooth(Basis):
    """A curve of unknown shape, whose smoothness `additive` chooses from the data.

    It is a P-spline: ``k`` B-splines on equal cells, with a penalty. The cells run from the least
    value fitted to the greatest, and the curve goes on as a line beyond them. Several columns make
    one term each.

    Parameters
    ----------
    k : int
        The number of features. It only needs to be large enough, since the penalty sets the shape.
    degree : int
        The degree of the B-splines.
    order : int
        The penalty is the sum of the squared differences of this order between neighbouring
        coefficients. Order 2 leaves a straight line free.
    period : float, optional
        Makes the curve repeat, with ``k`` cells from 0 to the period. Only a constant is free.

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

    _kind = "smooth"
    k: int
    degree: int
    order: int
    period: float | None
    _range: list[float] | None = None  # As the kernel learnt it.

    def __init__(
        self, k: int = 20, *, degree: int = 3, order: int = 2, period: float | None = None
    ) -> None:
        self._set(
            k=as_whole(k, "k"),
            degree=as_whole(degree, "degree"),
            order=as_whole(order, "order"),
            period=None if period is None else as_float(period, "period"),
        )

    def _describe(self) -> dict[str, Any]:
        return self._arguments | {"learnt": self._range}

    @classmethod
    def _rebuild(cls, learnt: list[float] | None = None, **arguments: Any) -> Basis:
        basis = cls(**arguments)
        basis.__dict__["_range"] = learnt
        return basis

    def _make(self, columns: Columns) -> _core.Basis:
        if self._range is None:
            return super()._make(columns)
        return _core.Basis.ranged_smooth(self.k, self.degree, self.order, self._range)

    def _learnt(self, columns: Columns, lessons: Iterator[_core.Lesson]) -> Basis:
        points = [next(lessons).points for _ in columns.places]
        each = [self if self.period else self._rebuild(p, **self._arguments) for p in points]
        return _one_for_each(each, columns)

    def _extent(self, position: int) -> tuple[float, float]:
        origin, least, greatest = self._range or (0, 0, self.period or 0)
        return origin + least, origin + greatest

    def __repr__(self) -> str:
        usual = {"k": self.k, "degree": 3, "order": 2, "period": None}
        parts = [f"{name}={v!r}" for name, v in self._arguments.items() if v != usual[name]]
        if self._range:
            parts.append("<from {:.6g} to {:.6g}>".format(*self._extent(0)))
        return f"Smooth({', '.join([str(self.k), *parts])})"


class Categorical(Basis):
    """An indicator for each level of a column, with names like ``city[Paris]``.

    The column may hold numbers, text or a category dtype. Levels are matched by value, and one that
    is neither a number nor text counts as its text. Several columns make one term each.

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

    _kind = "categorical"
    _reads_labels = True
    drop_first: bool
    unseen: str

    def __init__(
        self,
        levels: Any = None,
        *,
        drop_first: bool = False,
        unseen: Literal["raise", "zero"] = "raise",
    ) -> None:
        if unseen not in ("raise", "zero"):
            raise ValueError(f"unseen is {unseen!r}; choose 'raise' or 'zero'")
        if levels is not None:
            if isinstance(levels, str) or not np.iterable(levels):
                raise TypeError(f"levels is {levels!r}; give a list, and place a basis with .on")
            levels = levels.to_pylist() if hasattr(levels, "to_pylist") else list(levels)
            if not levels or any(level is None for level in levels):
                raise ValueError(f"levels is {levels!r:.60}; give at least one, and no None")
            levels = as_levels(levels)
        self._set(levels=levels, drop_first=as_flag(drop_first, "drop_first"), unseen=unseen)

    @property
    def levels(self) -> list[Level] | None:
        """The levels, or None if they are left to the data."""
        levels: list[Level] | None = self._arguments["levels"]
        return levels and levels.copy()

    def _make(self, columns: Columns) -> _core.Basis:
        unseen = _core.Unseen.zero if self.unseen == "zero" else _core.Unseen.refuse
        return _core.Basis.categorical(self.levels or [], self.drop_first, unseen)

    def _learnt(self, columns: Columns, lessons: Iterator[_core.Lesson]) -> Basis:
        each = [
            self._rebuild(**dict(self._arguments, levels=next(lessons).levels))
            for _ in columns.places
        ]
        return _one_for_each(each, columns)

    def __repr__(self) -> str:
        parts = []
        if levels := self.levels:
            parts.append(repr(levels) if len(levels) <= 6 else f"<{len(levels)} levels>")
        parts += ["drop_first=True"] * self.drop_first + ["unseen='zero'"] * (self.unseen == "zero")
        return f"Categorical({', '.join(parts)})"


class Custom(Basis):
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

    _kind = "custom"
    function: Callable[[Array], Any]
    name: str

    def __init__(self, function: Callable[[Array], Any], name: str) -> None:
        if not callable(function):
            raise TypeError(f"function is {function!r}; give a callable")
        self._set(function=function, name=str(name))

    def _make(self, columns: Columns) -> _core.Basis:
        function, role = self.function, f"the result of the custom basis {self.name!r}"

        def features(rows: Array) -> Any:
            values = as_matrix(function(rows), role)
            return np.ascontiguousarray(values[:, None] if values.ndim == 1 else values, np.float64)

        return _core.Basis.custom(features, self.name)
