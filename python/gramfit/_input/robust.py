"""What the estimators take as ``errors`` and ``absorb``."""

import re
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias, get_args

from .arrays import as_whole
from .data import require_aligned
from .named import read_keys


@dataclass(frozen=True, eq=False)
class Clustered:
    """Standard errors that allow any correlation between the rows of one cluster.

    Give it to `least_squares` or `additive` as ``errors``. It needs at least two clusters.

    Parameters
    ----------
    a : array of shape (N,), or the name of a column
        Each row's cluster. A named column is not used as a feature, unless a basis is placed on it.
    b : array of shape (N,), or the name of a column, optional
        A second way in which the rows cluster, such as by year as well as by firm.

    Examples
    --------
    >>> errors = gf.Clustered(["p", "p", "q", "q"])
    >>> gf.least_squares([1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0], errors=errors).stderr.round(3)
    array([0.122])
    """

    a: Any
    b: Any = None


@dataclass(frozen=True)
class NeweyWest:
    """Standard errors that allow correlation between nearby rows, as in a time series.

    Give it to `least_squares` or `additive` as ``errors``.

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


ErrorKind: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3"]
Errors: TypeAlias = ErrorKind | Clustered | NeweyWest


def factors_of(absorb: Any) -> list[tuple[Any, Any]]:
    """Each factor's name, or else its position, and what stands for it."""
    if absorb is None:
        return []
    if isinstance(absorb, dict):
        return list(absorb.items())
    if getattr(absorb, "ndim", 1) == 2 or hasattr(absorb, "columns"):
        labels = getattr(absorb, "column_names", getattr(absorb, "columns", None))
        return list(enumerate(absorb.T)) if labels is None else [(n, absorb[n]) for n in labels]
    several = isinstance(absorb, list | tuple) and all(
        isinstance(f, str) or hasattr(f, "__len__") for f in absorb
    )
    # Names do not repeat, so a list of texts that do has a label for each row.
    if several and all(isinstance(f, str) for f in absorb):
        several = len(set(absorb)) == len(absorb)
    names = [
        f if isinstance(f, str) else getattr(f, "name", None)
        for f in (absorb if several else [absorb])
    ]
    unique = [name if name and names.count(name) == 1 else i for i, name in enumerate(names)]
    return list(zip(unique, absorb if several else [absorb], strict=True))


def key_names(errors: Any) -> tuple[str, ...]:
    """The columns of X that the errors name."""
    keys = (getattr(errors, role, None) for role in ("a", "b", "time", "by"))
    return tuple(key for key in keys if isinstance(key, str))


def _in_order_of_time(keys: Any) -> Any:
    """Text is sorted as text, which is the order of time only from the year down: 2024-03-09."""
    dictionary = keys[2].get(0) if isinstance(keys, tuple) else None
    if dictionary is None or dictionary.ordered:
        return keys
    before: list[int] = []
    for text in sorted(level for level in dictionary.levels if isinstance(level, str) and level):
        parts = list(map(int, re.findall(r"\d+", text)))
        if not re.fullmatch(r"\d{4}[-+/:. \dQTWZ]*", text) or parts < before:
            raise ValueError(
                f"time holds {text!r:.60}, and such values do not sort in the order of time; "
                "give numbers, dates, or a category whose levels are in order"
            )
        before = parts
    return keys


def read_inference(
    X: Any, original: Any, errors: Any, factors: list[tuple[Any, Any]], gaps: bool
) -> dict[str, Any]:
    """Return the kernel's settings. ``original`` is the caller's X, whose index the keys share."""
    clusters, lags = [], 0
    if isinstance(errors, Clustered):
        kind, clusters = "clustered", [errors.a] if errors.b is None else [errors.a, errors.b]
    elif isinstance(errors, NeweyWest):
        kind, lags = "Newey-West", int(errors.lags)
    elif isinstance(errors, str) and errors in get_args(ErrorKind):
        kind = errors
    else:
        raise ValueError(
            f"errors is {errors!r:.60}; choose 'classical', 'HC0' to 'HC3', gf.Clustered(a) or "
            "gf.NeweyWest(lags)"
        )

    def keys(column: Any, role: str) -> Any:
        if column is None:
            return None
        require_aligned(original, **{role: column})
        return read_keys(X, column, gaps, role)

    return {
        "errors": kind,
        "lags": lags,
        "time": _in_order_of_time(keys(getattr(errors, "time", None), "time")),
        "by": keys(getattr(errors, "by", None), "by"),
        "clusters": [keys(c, "clusters") for c in clusters],
        "absorb": [keys(f, "absorb") for _, f in factors],
    }
