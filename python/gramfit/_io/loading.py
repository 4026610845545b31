"""Opens any file that gramfit has written."""

import os
from pathlib import Path
from typing import Any

from .._results.result import decode
from .._streaming.moments import Moments

_OPENING_BYTES = 64


def load(path: str | os.PathLike[str]) -> Any:
    """Return the fit or the `Moments` that a file holds, bit for bit.

    It may come from Python or C++, and from this release or an earlier one. Loading runs no code
    from the file.

    Parameters
    ----------
    path : str or path
        The name of a file that ``save`` wrote.

    Returns
    -------
    Fit, ManyFits or Moments
        An object of the class that was saved.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, foreign or newer. The message says which.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "line.gramfit")
    ...     gf.least_squares([0, 1, 2], [1.0, 3.0, 5.0]).save(path)
    ...     gf.load(path).predict([10])
    array([21.])
    """
    with Path(path).open("rb") as file:
        data = file.read(_OPENING_BYTES)
        if data.startswith(b"PK"):
            return Moments.load(path)
        if b"gramfit.fit" in data:  # A foreign file may be huge, and its opening is enough.
            data += file.read()
    return decode(data, os.fspath(path).encode(errors="replace").decode(), [], {})
