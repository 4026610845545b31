"""Reads the data and the options of one call."""

import itertools
from typing import Any, NamedTuple

from .._basis.basis import Basis, check_basis, reads_of, wrap
from .._basis.terms import Categorical, Linear
from .._results.result import Context
from .._results.tables import library_of
from .data import read
from .named import is_name, separate
from .options import Options, Settings, drops, settings_of
from .robust import factors_of, key_names, read_inference


class Call(NamedTuple):
    """The first three are as the kernel reads them."""

    X: Any
    y: Any
    settings: Settings
    context: Context


def _default_basis(frame: Any) -> Basis | None:
    """The columns in their order, as they are or as categories. None if there is no category."""
    free = [name for name in frame.names if name not in frame.taken]
    if frame.categories.isdisjoint(free):
        return None
    if not frame.named:
        return Categorical()
    parts: list[Basis] = []
    for category, run in itertools.groupby(free, frame.categories.__contains__):
        names = list(run)
        parts += [Categorical().on(n) for n in names] if category else [Linear().on(names)]
    return sum(parts[1:], parts[0])


def _read_inputs(X: Any, basis: Basis | None, targets: Any, gaps: bool) -> tuple[Any, Basis | None]:
    """The basis that comes back is None only if the columns are the features as they are."""
    wanted = None
    if basis is None and hasattr(X, "taken"):
        basis = _default_basis(X)
    if taken := getattr(X, "taken", None):
        free = [name for name in X.names if name not in taken]
        if not free and basis is None:
            raise ValueError(f"X has only the columns {sorted(taken)}; give it a feature too")
        basis = wrap((basis or Linear())._core.pinned(free))
        used = set(basis._reads(X.names, len(X.names)))
        if both := [X.names[j] for j in used if X.names[j] in targets]:
            raise ValueError(
                f"the basis reads the column {both[0]!r}, which is the target; place it on the "
                "other columns, by name"
            )
        # The fit then knows X without those columns, so it can predict from an array of the others.
        if free and not basis._core.counts_columns():
            wanted = [name for j, name in enumerate(X.names) if j in used or name not in taken]
    return read(X, "X", wanted, reads=reads_of(basis), gaps=gaps).data, basis


def read_call(X: Any, y: Any, options: Options, targets: bool = True) -> Call:
    """Every column that an option names is taken before X is read, so that it is no feature."""
    gaps, factors = drops(options), factors_of(options.get("absorb"))
    named_y = y
    frame, y, weights = separate(X, y, options.get("weights"))
    settings = settings_of(options | {"weights": weights})
    settings |= read_inference(frame, X, options.get("errors", "classical"), factors, gaps)
    named = y.names if is_name(named_y) else ()
    inputs, basis = _read_inputs(frame, check_basis(options.get("basis")), named, gaps)
    settings["basis"] = basis and basis._core
    y, target_names, flat = read(y, "y", gaps=gaps) if targets else (None, None, True)
    names = tuple(name for name, _ in factors)
    given = options.get("weights")
    weighted = given if isinstance(given, str) else given is not None
    context = Context(target_names, flat, False, library_of(frame), names)
    context = context._replace(weights=weighted, keys=key_names(options.get("errors")))
    return Call(inputs, y, settings, context)
