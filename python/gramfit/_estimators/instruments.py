"""Instrumental variables."""

from typing import Any, Unpack

from .. import _core
from .._help import parameters_from
from .._input.options import Options
from .._input.scans import read_rows
from .._results.instruments import IVFit
from .linear import least_squares, run


@parameters_from(least_squares)
def iv(
    X: Any, y: Any, endogenous: Any = None, instruments: Any = None, **options: Unpack[Options]
) -> IVFit:
    """Fit by two-stage least squares, where some features are correlated with the noise.

    Only the part of those features that the instruments and the controls explain is used.

    Parameters
    ----------
    X, y
        As for `least_squares`.
    endogenous : names or positions of columns of X, or a Basis that is placed on some
        The features that are correlated with the noise. A formula states them and the instruments
        itself, as in ``"wage ~ age + [school ~ distance]"``.
    instruments : the same
        What moves those features, and has no other effect on the target. Each needs at least one.
    basis : Basis, optional
        The controls. Unless it is placed, it acts on the columns that have no other role. The
        default is those columns themselves.
    errors, absorb, intercept, weights, missing, precision, threads, progress
        As for `least_squares`.

    Returns
    -------
    IVFit
        It has what `least_squares` gives, the first stages, and the tests of the instruments.

    Raises
    ------
    ValueError
        If the instruments are too few, or the controls explain one; if a feature has two roles; if
        ``errors`` is "HC2" or "HC3"; and as for `least_squares`.

    Warns
    -----
    WeakInstrumentWarning
        If a first stage's F is below 10.

    Examples
    --------
    >>> data = {"y": [1.0, 3, 4, 8, 9], "x": [1.0, 2, 3, 5, 6], "z": [0.0, 1, 2, 3, 4]}
    >>> gf.iv(data, "y", "x", "z").coef.round(3)
    array([1.615])
    """
    call = read_rows(X, y, options, roles={"endogenous": endogenous, "instruments": instruments})
    return run(IVFit, _core.iv, call, *(role._core for role in call.roles))
