"""The keyword arguments that the estimators share, and their conversion for the kernel."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from .._basis.basis import Basis
from .arrays import as_flag, as_float, as_floats, as_matrix, as_threads, as_whole
from .data import read
from .labels import by_label
from .named import has_column, key_of
from .robust import Errors

Precision: TypeAlias = Literal["auto", "double", "extended"]
Missing: TypeAlias = Literal["raise", "drop"]
Progress: TypeAlias = Callable[[float], object] | Literal[False] | None
# What the kernel reads and checks. A key that is missing or None has its default.
Settings: TypeAlias = dict[str, Any]


class ModelOptions(TypedDict, total=False):
    """Those that say what is fitted. The kernel refuses the pairs that make no sense."""

    intercept: bool | None
    penalty: Any
    standardize: bool
    bounds: Any
    absorb: Any
    errors: Errors
    threads: int | None


class Options(ModelOptions, total=False):
    """With those that say how the rows are read."""

    basis: Basis | None
    weights: Any
    missing: Missing
    precision: Precision
    progress: Progress


DEFAULTS = dict.fromkeys(Options.__annotations__) | {
    "standardize": False,
    "errors": "classical",
    "missing": "raise",
    "precision": "auto",
}


def drops(options: Options) -> bool:
    return isinstance(missing := options.get("missing"), str) and missing == "drop"


_OUR_NAMES = {"alpha": "lam", "alphas": "lams", "sample_weight": "weights"}
_OUR_NAMES |= {"fit_intercept": "intercept", "n_jobs": "threads"}


def require_among(options: Any, known: Any) -> None:
    if unknown := [name for name in options if name not in known]:
        ours = _OUR_NAMES.get(unknown[0])
        cure = f"here it is called {ours}" if ours else f"choose from {sorted(known)}"
        cure += ", or lams where there are several" * (ours == "lam")
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}; {cure}")


def per_target(value: Any, name: str) -> Any:
    """One number, or one for each target."""
    return by_label(lambda v: as_floats(v, name), lambda n: [(n.targets,)], **{name: value})


def settings_of(options: Options) -> Settings:
    """Convert all but the basis and the keys, which need X."""
    require_among(options, DEFAULTS)
    converters: dict[str, Callable[[Any], Any]] = {
        "intercept": lambda value: as_flag(value, "intercept"),
        "standardize": lambda value: as_flag(value, "standardize"),
        "weights": lambda value: read(value, "weights", gaps=drops(options)).data,
        "penalty": lambda value: by_label(
            lambda given: as_matrix(given, "penalty"),
            lambda n: [(n.features(),) * 2],
            penalty=value,
        ),
        "threads": as_threads,
        "bounds": _limits,
    }
    given: Settings = {**options, "basis": None, "absorb": None, "errors": None}
    for name, value in options.items():
        if value is not None and name in converters:
            given[name] = converters[name](value)
    return given


def _limits(bounds: Any) -> Any:
    """The kernel checks their number and values."""
    if isinstance(bounds, np.ndarray):
        bounds = bounds.tolist()
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise TypeError(f"bounds is {bounds!r:.60}; give a pair (lower, upper), such as (0, None)")

    def side(given: Any, none: float) -> list[float]:
        if isinstance(given, list | tuple):
            given = [none if limit is None else limit for limit in given]
        return [] if given is None else as_floats(given, "bounds")

    return by_label(
        lambda lower, upper: (side(lower, -np.inf), side(upper, np.inf)),
        lambda names: [(names.features(None),)] * 2,
        **{"the lower side of bounds": bounds[0], "the upper side of bounds": bounds[1]},
    )


def search(lams: Any, cv: Any, per_target: bool, by_r2: bool = False, X: Any = None) -> Settings:
    """``cv`` may name columns of X, which is as `as_table` returns it."""
    method, folds, groups, splits = "groups", 0, None, []
    if isinstance(cv, Iterator):
        cv = list(cv)
    if isinstance(cv, str) and cv in ("loo", "gcv"):
        method = cv
    elif isinstance(cv, int | float | np.number):
        method, folds = "folds", as_whole(cv, "cv, the number of folds,")
    elif isinstance(cv, list | tuple) and (not cv or _is_pair(cv[0])):
        method, splits = "splits", [_split(pair) for pair in cv]
    elif not has_column(X, cv) and (isinstance(cv, str) or not hasattr(cv, "__len__")):
        raise ValueError(
            f"cv is {cv!r}; give 'loo', 'gcv', a number of folds, each row's fold or the name of "
            "their column, a splitter, or (train, test) pairs"
        )
    else:
        groups = key_of(X, cv, "cv").read(named=False)
    return {
        "lams": None if lams is None else as_floats(lams, "lams"),
        "method": method,
        "folds": folds,
        "groups": groups,
        "per_target": as_flag(per_target, "per_target"),
        "by_r2": by_r2,
        "splits": splits,
    }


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


def _prior(noise_var: Any, prior_var: Any, mean: Any) -> Settings:
    if mean is not None:
        mean = as_matrix([mean] if np.ndim(mean) == 0 else mean, "prior_mean")
    return {
        "noise_var": None if noise_var is None else as_floats(noise_var, "noise_var"),
        "prior_var": None if prior_var is None else as_floats(prior_var, "prior_var"),
        "mean": mean,
    }


def prior(noise_var: Any, prior_var: Any, mean: Any) -> Any:
    return by_label(
        _prior,
        lambda names: [(names.targets,), (names.targets,), (names.features(0.0), names.targets)],
        noise_var=noise_var,
        prior_var=prior_var,
        prior_mean=mean,
    )


def _fixed_lams(given: Any) -> list[float | None]:
    """Row by row. The kernel checks their number and values."""
    if given is None:
        return []
    values = np.array(given, dtype=object)
    if values.ndim > 2:
        raise ValueError(f"lams has shape {values.shape}; give a value or None for each penalty")
    return [None if lam is None else as_float(lam, "a value of lams") for lam in values.flat]


def fixed_lams(given: Any) -> Any:
    return by_label(_fixed_lams, lambda names: [(names.penalties(), names.targets)], lams=given)
