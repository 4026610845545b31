"""Checks keyword arguments, and gathers them in the classes that the kernel reads."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .. import _core
from .._basis.basis import Basis, check_basis
from .arrays import as_flag, as_float, as_floats, as_matrix, as_threads, as_whole
from .data import read

Precision: TypeAlias = Literal["auto", "double", "extended"]
Missing: TypeAlias = Literal["raise", "drop"]
Progress: TypeAlias = Callable[[float], object] | Literal[False] | None

_PRECISIONS = dict(_core.Precision.__members__)


class Options(NamedTuple):
    basis: _core.Basis | None
    intercept: bool | None
    weights: Any
    precision: _core.Precision
    threads: int
    penalty: Any
    progress: Progress
    drop: bool
    inference: Any
    bounds: tuple[list[float], list[float]]


class Search(NamedTuple):
    lams: list[float]
    method: _core.Validation
    folds: int
    groups: Any
    per_target: bool
    by_r2: bool
    splits: list[tuple[Any, Any]]
    relative: bool = False


class Prior(NamedTuple):
    noise_var: list[float]
    prior_var: list[float]
    mean: Any
    weights_repeat_rows: bool


def options(
    basis: Basis | None = None,
    intercept: bool | None = None,
    weights: Any = None,
    precision: str = "auto",
    threads: int | None = None,
    penalty: Any = None,
    progress: Progress = None,
    missing: str = "raise",
    inference: Any = None,
    bounds: Any = None,
) -> Options | None:
    """None stands for the defaults, which on a small problem saves much of the call's time."""
    if not isinstance(precision, str) or precision not in _PRECISIONS:
        raise ValueError(f"precision is {precision!r}; choose 'auto', 'double' or 'extended'")
    if not isinstance(missing, str) or missing not in ("raise", "drop"):
        raise ValueError(f"missing is {missing!r}; choose 'raise' or 'drop'")
    unset = basis is weights is threads is penalty is progress is inference is None is intercept
    if unset and bounds is None and precision == "auto" and missing == "raise":
        return None
    if not (progress is None or progress is False or callable(progress)):
        raise TypeError(f"progress is {progress!r}; give None, False or a function of one number")
    basis = check_basis(basis)
    return Options(
        basis=None if basis is None else basis._core,
        intercept=None if intercept is None else as_flag(intercept, "intercept"),
        weights=None if weights is None else read(weights, "weights", gaps=missing == "drop").data,
        precision=_PRECISIONS[precision],
        threads=as_threads(threads),
        penalty=None if penalty is None else as_matrix(penalty, "penalty"),
        progress=progress,
        drop=missing == "drop",
        inference=inference,
        bounds=_limits(bounds),
    )


def _limits(bounds: Any) -> tuple[list[float], list[float]]:
    """The kernel checks their number and values."""
    if bounds is None:
        return [], []
    if isinstance(bounds, np.ndarray):
        bounds = bounds.tolist()
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise TypeError(f"bounds is {bounds!r:.60}; give a pair (lower, upper), such as (0, None)")

    def side(given: Any, none: float) -> list[float]:
        if isinstance(given, list | tuple):
            given = [none if limit is None else limit for limit in given]
        return [] if given is None else as_floats(given, "bounds")

    return side(bounds[0], -np.inf), side(bounds[1], np.inf)


def search(lams: Any, cv: Any, per_target: bool, by_r2: bool = False) -> Search:
    method, folds, groups, splits = "groups", 0, None, []
    if isinstance(cv, Iterator):
        cv = list(cv)
    if isinstance(cv, str) and cv in ("loo", "gcv"):
        method = cv
    elif isinstance(cv, int | float | np.number):
        method, folds = "folds", as_whole(cv, "cv, the number of folds,")
    elif isinstance(cv, list | tuple) and (not cv or _is_pair(cv[0])):
        method, splits = "splits", [_split(pair) for pair in cv]
    elif np.ndim(cv) == 0:
        raise ValueError(
            f"cv is {cv!r}; give 'loo', 'gcv', a number of folds, each row's fold, a splitter or "
            "(train, test) pairs"
        )
    else:
        groups = _labels(cv)
    return Search(
        lams=[] if lams is None else as_floats(lams, "lams"),
        method=getattr(_core.Validation, method),
        folds=folds,
        groups=groups,
        per_target=as_flag(per_target, "per_target"),
        by_r2=by_r2,
        splits=splits,
    )


def _is_pair(value: Any) -> bool:
    return (
        isinstance(value, list | tuple | np.ndarray) and len(value) == 2 and np.ndim(value[0]) > 0
    )


def _split(pair: Any) -> tuple[Any, Any]:
    if not _is_pair(pair):
        raise ValueError(f"cv holds {pair!r:.60}; give each split as (train, test)")
    given = (as_matrix(rows, "cv") for rows in pair)
    train, test = (np.flatnonzero(rows) if rows.dtype == bool else rows for rows in given)
    return train, test


def _labels(cv: Any) -> Any:
    labels = np.asarray(cv)
    if labels.dtype.kind in "fiub":
        return as_matrix(cv if isinstance(cv, np.ndarray) else labels, "cv")
    try:
        return np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
    except TypeError as error:
        raise ValueError("cv has missing or mixed labels; give each row a fold") from error


def prior(noise_var: Any, prior_var: Any, mean: Any, repeats: bool = False) -> Prior:
    if mean is not None:
        mean = as_matrix([mean] if np.ndim(mean) == 0 else mean, "prior_mean")
    return Prior(
        noise_var=[] if noise_var is None else as_floats(noise_var, "noise_var"),
        prior_var=[] if prior_var is None else as_floats(prior_var, "prior_var"),
        mean=mean,
        weights_repeat_rows=repeats,
    )


def fixed_lams(given: Any) -> list[float | None]:
    """Row by row. The kernel checks their number and values."""
    if given is None:
        return []
    values = np.array(given, dtype=object)
    if values.ndim > 2:
        raise ValueError(f"lams has shape {values.shape}; give a value or None for each penalty")
    return [None if lam is None else as_float(lam, "a value of lams") for lam in values.flat]
