"""Reads the data and the options of one call."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from .._basis.basis import Basis, check_basis, wrap
from .._basis.terms import Categorical, Linear
from .._results.result import Context
from .data import Reads, Table, Use, read
from .keys import Key
from .named import key_of, separate
from .options import Options, Settings, drops, settings_of
from .robust import factors_of, key_names, read_inference


class Call(NamedTuple):
    """The first three are as the kernel reads them."""

    X: Any
    y: Any
    settings: Settings
    context: Context
    factors: list[Key]


def default_basis(frame: Any, category: Callable[[str], Basis] | None = None) -> Basis | None:
    """The columns in their order, as they are or as categories. None if there is no category."""
    free = [name for name in frame.names if name not in frame.taken]
    if frame.categories.isdisjoint(free):
        return None
    if not frame.named:
        return Categorical()
    parts: list[Basis] = []
    for coded, run in itertools.groupby(free, frame.categories.__contains__):
        names = list(run)
        if coded:
            parts += [(category(name) if category else Categorical()).on(name) for name in names]
        else:
            parts.append(Linear().on(names))
    return sum(parts[1:], parts[0])


def _reads(basis: Basis | None, chosen: bool) -> Reads | None:
    """Only a term that the caller has chosen reads dates."""
    if basis is None or chosen:
        return None if basis is None else basis._reads
    demoted: dict[Use, Use] = {"key": "key", "days": "number"}
    return lambda *columns: {j: demoted[use] for j, use in basis._reads(*columns).items()}


def _read_inputs(X: Any, basis: Basis | None, gaps: bool) -> tuple[Table, Basis | None]:
    """The basis that comes back is None only if the columns are the features as they are."""
    wanted, chosen = None, basis is not None
    if hasattr(X, "taken"):
        for name in basis._names() if basis and X.levels else ():
            X.has(name)
        basis = basis or default_basis(X)
    if taken := getattr(X, "taken", None):
        free = [name for name in X.names if name not in taken]
        if not free and basis is None:
            raise ValueError(f"X has only the columns {sorted(taken)}; give it a feature too")
        basis = wrap((basis or Linear())._core.pinned(free))
        used = set(basis._reads(X.names, len(X.names)))
        if both := [X.names[j] for j in used if X.names[j] in X.targets]:
            raise ValueError(
                f"the basis reads the column {both[0]!r}, which is the target; place it on the "
                "other columns, by name"
            )
        # The fit then knows X without those columns, so it can predict from an array of the others.
        if free and not basis._core.counts_columns():
            wanted = [name for j, name in enumerate(X.names) if j in used or name not in taken]
    return read(X, "X", wanted, reads=_reads(basis, chosen), gaps=gaps), basis


def read_call(X: Any, y: Any, options: Options, targets: bool = True) -> Call:
    """Every column that an option names is taken before X is read, so that it is no feature."""
    gaps, absorbed = drops(options), factors_of(options.get("absorb"))
    given = options.get("weights")
    X, y, weights = separate(X, y, given)
    settings = settings_of(options | {"weights": weights})
    factors = [key_of(X, factor, "absorb") for _, factor in absorbed]
    settings |= read_inference(X, options.get("errors", "classical"), factors)
    inputs, basis = _read_inputs(X, check_basis(options.get("basis")), gaps)
    settings["basis"] = basis and basis._core
    outputs = read(y, "y", gaps=gaps) if targets else Table(None, None, True)
    context = Context(
        outputs.names,
        outputs.flat,
        library=getattr(X, "library", "pandas"),
        factors=tuple(name for name, _ in absorbed),
        weights=given if isinstance(given, str) else given is not None,
        keys=key_names(options.get("errors")),
        dated=inputs.dated,
    )
    return Call(inputs.data, outputs.data, settings, context, factors)
