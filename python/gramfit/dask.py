"""Moments of Dask arrays and data frames. Needs the extra ``dask``."""

from functools import partial
from typing import Any

from ._basis.basis import Basis
from ._extras import needs_extra
from ._input.named import is_name
from ._input.options import Missing, Precision
from ._streaming.moments import Moments

with needs_extra("dask"):
    from ._input.partitions import Part, Partitions

__all__ = ["moments"]


def moments(
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    basis: Basis | None = None,
    precision: Precision = "auto",
    missing: Missing = "raise",
    **compute: Any,
) -> Moments:
    """Reduce Dask collections to `Moments`, as a tree on Dask's current scheduler.

    Each task runs on one thread and returns about M² numbers, for M features.

    Parameters
    ----------
    X, y, weights : Dask arrays, data frames or series
        The inputs of shape (N, D), the targets of shape (N,) or (N, K), and the row weights of
        shape (N,). Rows are matched by position, in any chunking. If chunks of unknown size do not
        line up, an extra pass counts their rows. Data in memory may stand in for any of the three,
        and names of X's columns for the last two.
    basis : Basis, optional
        Turns the columns into features.
    precision : {"auto", "double", "extended"}
        The arithmetic of the sums, as for `Moments`.
    missing : {"raise", "drop"}
        Whether to refuse or leave out a row with a NaN or an empty cell.
    **compute
        Passed to `dask.compute`, for example ``scheduler``.

    Returns
    -------
    Moments

    Raises
    ------
    ValueError
        If the rows cannot be paired. After a merge, sort or shuffle, all three must be columns of
        the one resulting frame.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.arange(100.0, chunks=10)
    >>> gf.dask.moments(x, 3 * x).ridge(0.0).coef
    array([3.])
    """
    empty = Moments(basis, precision)
    empty.update([], [], missing=missing)  # A bad value is refused before any task runs.
    given = {role: v for role, v in {"X": X, "y": y, "weights": weights}.items() if v is not None}
    named = {role: v for role, v in given.items() if is_name(v)}
    inputs = {role: v for role, v in given.items() if role not in named}
    job = partial(_accumulate, empty, {"missing": missing, **named})
    result: Moments = Partitions(inputs, compute, numbered=False).reduce(job, sum)
    return result


def _accumulate(empty: Moments, keywords: dict[str, Any], part: Part) -> Moments:
    result = empty.copy()
    try:
        result.update(**part.batch, **keywords, threads=1, progress=False)
    except ValueError as error:
        error.add_note(f"Rows are counted from the start of chunk {part.number}.")
        raise
    return result
