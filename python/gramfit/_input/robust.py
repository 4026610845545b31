"""What the estimators take as ``errors``."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias, get_args

from .arrays import as_flag, as_whole
from .keys import Key
from .named import is_combination, key_of
from .text import require_order_of_time


@dataclass(frozen=True, eq=False)
class Clustered:
    """Standard errors that allow any correlation between the rows of one cluster.

    Give it to `least_squares`, `iv` or `additive` as ``errors``. It needs at least two clusters.

    Parameters
    ----------
    a : array of shape (N,), or the name of a column
        Each row's cluster. A named column is not used as a feature, unless a basis is placed on it.
        A tuple of columns makes a cluster of each of their combinations.
    b : array of shape (N,), or the name of a column, optional
        A second way in which the rows cluster, such as by year as well as by firm.
    c : array of shape (N,), or the name of a column, optional
        A third way.
    jackknife : bool
        Whether to measure how far the coefficients move when each cluster is left out. That holds
        better with few clusters, or with uneven ones. It takes one way of clustering.

    Examples
    --------
    >>> errors = gf.Clustered(["p", "p", "q", "q"])
    >>> gf.least_squares([1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0], errors=errors).stderr.round(3)
    array([0.122])
    """

    a: Any
    b: Any = None
    c: Any = None
    _: KW_ONLY
    jackknife: bool = False

    def __post_init__(self) -> None:
        as_flag(self.jackknife, "jackknife")


@dataclass(frozen=True)
class NeweyWest:
    """Standard errors that allow correlation between nearby rows, as in a time series.

    Give it to `least_squares`, `iv` or `additive` as ``errors``.

    Parameters
    ----------
    lags : int
        How many steps apart two rows may still be correlated. Their share falls linearly with the
        distance, which is Bartlett's kernel.
    time : array of shape (N,), or the name of a column, optional
        Each row's time. A step is then from one distinct time in the data to the next, and the rows
        may come in any order. Without it a step is a row. Absorbed effects need it.
    by : array of shape (N,), or the name of a column, optional
        Each row's series, such as its firm. Only rows of one series are correlated, and no time may
        repeat within one.

    Raises
    ------
    ValueError
        If ``lags`` is negative.

    Examples
    --------
    >>> gf.least_squares([1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0], errors=gf.NeweyWest(1)).stderr.round(3)
    array([0.169])
    """

    lags: int
    _: KW_ONLY
    time: Any = None
    by: Any = None

    def __post_init__(self) -> None:
        as_whole(self.lags, "lags", 0)


@dataclass(frozen=True, eq=False)
class DriscollKraay:
    """Standard errors for a panel whose units share shocks, at one time and at nearby ones.

    Give it to `least_squares`, `iv` or `additive` as ``errors``. It needs many times.

    Parameters
    ----------
    lags : int
        How many steps apart two rows may still be correlated, as for `NeweyWest`.
    time : array of shape (N,), or the name of a column
        Each row's time. A step is from one distinct time in the data to the next.

    Raises
    ------
    ValueError
        If ``lags`` is negative.

    Examples
    --------
    >>> errors = gf.DriscollKraay(0, time=[2020, 2020, 2021, 2021])
    >>> gf.least_squares([1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0], errors=errors).stderr.round(3)
    array([0.122])
    """

    lags: int
    _: KW_ONLY
    time: Any

    def __post_init__(self) -> None:
        as_whole(self.lags, "lags", 0)


ErrorKind: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3"]
Errors: TypeAlias = ErrorKind | Clustered | NeweyWest | DriscollKraay


def key_names(errors: Any) -> tuple[Any, ...]:
    """The columns of X that the errors name."""
    keys = (getattr(errors, role, None) for role in ("a", "b", "c", "time", "by"))
    return tuple(key for key in keys if isinstance(key, str) or is_combination(key))


def _read_time(key: Key) -> Any:
    time = key.read(named=False)
    for levels, ordered, ranked in time[2].values():
        # A category of text is sorted as text, unless someone has put it in another order.
        if not ranked and (not ordered or levels == sorted(levels, key=str)):
            require_order_of_time(levels)
    return time


def read_inference(
    X: Any, errors: Any, factors: Sequence[Key], slopes: Sequence[tuple[Key, Any]] = ()
) -> dict[str, Any]:
    """Return the kernel's settings. Each of the slopes has its key and its inputs."""
    clusters, lags = [], 0
    if isinstance(errors, Clustered):
        kind = "jackknife" if errors.jackknife else "clustered"
        clusters = [errors.a, *(way for way in (errors.b, errors.c) if way is not None)]
    elif isinstance(errors, NeweyWest):
        kind, lags = "Newey-West", int(errors.lags)
    elif isinstance(errors, DriscollKraay):
        kind, lags = "Driscoll-Kraay", int(errors.lags)
    elif isinstance(errors, str) and errors in get_args(ErrorKind):
        kind = errors
    else:
        raise ValueError(
            f"errors is {errors!r:.60}; choose 'classical', 'HC0' to 'HC3', gf.Clustered(a), "
            "gf.NeweyWest(lags) or gf.DriscollKraay(lags, time=t)"
        )

    time, by = getattr(errors, "time", None), getattr(errors, "by", None)
    return {
        "errors": kind,
        "lags": lags,
        "time": None if time is None else _read_time(key_of(X, time, "time")),
        "by": None if by is None else key_of(X, by, "by").read(named=False),
        "clusters": [key_of(X, each, "clusters").read(named=False) for each in clusters],
        "absorb": [factor.read() for factor in factors],
        "slopes": [(key.read(), inputs) for key, inputs in slopes],
    }
