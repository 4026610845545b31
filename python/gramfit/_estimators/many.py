"""Many small fits in one call: rolling windows and groups."""

from typing import Any, Unpack

import numpy as np

from .. import _core
from .._help import parameters_from
from .._input.arrays import as_flag, as_float, as_whole
from .._input.call import read_call
from .._input.keys import Key
from .._input.labels import Labelled
from .._input.named import as_table, is_name, key_of, lists_columns
from .._input.options import Options
from .._input.series import index_of, library_of, require_aligned
from .._input.times import read_times
from .._results.many import GroupedFits, RollingFits
from .linear import least_squares


def _read_many(X: Any, y: Any, options: Options) -> tuple[Any, ...]:
    """The kernel refuses a penalty and bounds, so their labels need no matching."""
    inputs, targets, settings, context, *_ = read_call(X, y, options)
    stand_ins = {"penalty": np.ones(1), "bounds": ([0.0], [])}
    settings |= {k: v for k, v in stand_ins.items() if isinstance(settings.get(k), Labelled)}
    return inputs, targets, settings, context


@parameters_from(least_squares)
def rolling(
    X: Any,
    y: Any,
    window: Any,
    *,
    min_rows: int | None = None,
    by: Any = None,
    time: Any = None,
    halflife: float | None = None,
    lam: float = 0.0,
    stderr: bool = False,
    **options: Unpack[Options],
) -> RollingFits:
    """Fit once for each row, on the window of rows that ends with it.

    With ``missing="drop"`` each target keeps its own rows, and a dropped row still takes its place
    in the window.

    Parameters
    ----------
    X, y
        As for `least_squares`.
    window : int, duration or None
        A number of rows, or None for all rows so far. With ``time`` it is a duration, and holds the
        times in (t − window, t] but no later row. That is a number for numeric times, and otherwise
        a timedelta or a text such as "30d", "12h" or "5min". Calendar months and years are "12mo",
        "1y" or a pandas DateOffset.
    min_rows : int, optional
        A fit with fewer rows is NaN. The default is ``window`` if that is a number of rows, and
        otherwise the number of coefficients.
    by : array of shape (N,), or the name of a column, optional
        Each row's group. A window stays within its group, whose rows need not lie together.
    time : array of shape (N,), or the name of a column, optional
        Numbers or dates, which must never decrease within a group.
    halflife : float, optional
        The age, in rows, at which a row weight has halved. Standard errors count such rows as
        `Moments.decay` does.
    lam : float
        The strength λ of a `ridge` penalty. The default of 0 is least squares.
    stderr : bool
        Whether to compute the standard errors, which need ``lam=0``.
    basis, intercept, weights, missing, precision, threads, progress
        As for `least_squares`.

    Returns
    -------
    RollingFits
        The coefficients ``coef``, of shape (N, M) or (N, M, K).

    Raises
    ------
    ValueError
        If shapes disagree, or a value is not finite, ``window`` is not positive, or time decreases.
    TypeError
        If text, dates or complex values would have to be read as numbers.
    MemoryError
        If the work would not fit in memory. The message gives the size.

    Warns
    -----
    RankWarning
        Once, with the number of fits that are NaN because their features depend on each other.

    Examples
    --------
    >>> gf.rolling([0, 1, 2, 3], [0.0, 1.0, 4.0, 9.0], 2).coef[:, 0]
    array([nan,  1.,  3.,  5.])
    """
    X = as_table(X)
    require_aligned(X, y=y, by=by, time=time)
    index = index_of(y) if index_of(X) is None else index_of(X)
    shape = {
        "by": None if by is None else key_of(X, by, "by").read(named=False),
        "min_rows": None if min_rows is None else as_whole(min_rows, "min_rows"),
        "halflife": None if halflife is None else as_float(halflife, "halflife"),
    }
    if time is not None:
        shape |= read_times(key_of(X, time, "time"), window)
    elif isinstance(window, int | float | np.integer | np.floating) and not isinstance(
        window, np.timedelta64
    ):
        shape["rows"] = as_whole(window, "window", most=2**62)
    elif window is not None:
        raise TypeError(f"window is {window!r}; give a number of rows, or give time for a duration")
    inputs, targets, settings, context = _read_many(X, y, options)
    core = _core.rolling(
        inputs, targets, shape, as_float(lam, "lam"), as_flag(stderr, "stderr"), settings
    )
    index = index if context.library == "pandas" else None
    return RollingFits._of(core, context._replace(index=index))._checked()


@parameters_from(rolling)
def grouped(
    X: Any, y: Any, by: Any, *, lam: float = 0.0, stderr: bool = False, **options: Unpack[Options]
) -> GroupedFits:
    """Fit once for each group of rows, which may come in any order.

    Parameters
    ----------
    X, y
        As for `rolling`.
    by : array of shape (N,), the name of a column, or a list of those
        Each row's key: numbers, text, dates or a category. Several columns make a group of each of
        their combinations. A null key is missing data.
    lam, stderr, basis, intercept, weights, missing, precision, threads, progress
        As for `rolling`.

    Returns
    -------
    GroupedFits
        The G ``keys``, and their coefficients ``coef``, of shape (G, M) or (G, M, K).

    Raises
    ------
    ValueError
        If shapes disagree, or a value is not finite.
    TypeError
        If text, dates or complex values would have to be read as numbers.
    MemoryError
        If the work would not fit in memory. The message gives the size.

    Warns
    -----
    RankWarning
        Once, with the number of fits that are NaN because their features depend on each other.

    Examples
    --------
    >>> fits = gf.grouped([0, 0, 1, 1], [1.0, 5.0, 3.0, 4.0], ["b", "a", "b", "a"])
    >>> fits.keys.tolist(), fits.coef[:, 0]
    (['a', 'b'], array([-1.,  2.]))
    """
    X = as_table(X)
    require_aligned(X, y=y, by=by)
    key = key_of(X, by, "by")
    inputs, targets, settings, context = _read_many(X, y, options)
    core = _core.grouped(
        inputs, targets, key.read(), as_float(lam, "lam"), as_flag(stderr, "stderr"), settings
    )
    firsts = key.at(core.first_rows())
    columns = [
        (name, own if library_of(own) == context.library else Key("by", (name,), (own,)).values())
        for name, own in zip(firsts.names, firsts.columns, strict=True)
    ]
    named = (
        by if isinstance(by, str) else tuple(by) if lists_columns(X, by) and is_name(by) else None
    )
    context = context._replace(index=firsts.values(), by=named, key_columns=tuple(columns))
    return GroupedFits._of(core, context)._checked()
