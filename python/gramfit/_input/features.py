"""Which columns of X become features, once the others have their roles."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._basis.basis import Basis, wrap
from .._basis.terms import Categorical, Linear, Polynomial
from .data import Reads, Table, Use, read
from .options import Options


def _basis_on(frame: Any, columns: list[str], category: Callable[[str], Basis] | None) -> Basis:
    parts: list[Basis] = []
    for coded, run in itertools.groupby(columns, frame.categories.__contains__):
        names = list(run)
        if coded:
            parts += [(category(name) if category else Categorical()).on(name) for name in names]
        else:
            parts.append(Linear().on(names))
    return sum(parts[1:], parts[0])


def default_basis(frame: Any, category: Callable[[str], Basis] | None = None) -> Basis | None:
    """The columns in their order, as they are or as categories. None if there is no category."""
    free = [name for name in frame.names if name not in frame.taken]
    if frame.categories.isdisjoint(free):
        return None
    return _basis_on(frame, free, category) if frame.named else Categorical()


def _reads(basis: Basis | None, chosen: bool) -> Reads | None:
    """Only a term that the caller has chosen reads dates."""
    if basis is None or chosen:
        return None if basis is None else basis._reads
    demoted: dict[Use, Use] = {"key": "key", "days": "number"}
    return lambda *columns: {j: demoted[use] for j, use in basis._reads(*columns).items()}


def role_basis(X: Any, given: Any, role: str, options: Options) -> Basis:
    """A category that is named here is measured from its first level, as in a formula."""
    if isinstance(given, Basis):
        return given
    single = isinstance(given, str) or not np.iterable(given)
    listed: list[Any] = [given] if single else list(itertools.islice(given, _count_columns(X) + 1))
    if not 0 < len(listed) <= _count_columns(X) or not all(
        isinstance(column, str | int | np.integer) for column in listed
    ):
        shown = " ".join(repr(given).split())
        raise TypeError(
            f"{role} is {shown:.60}; put those columns in X, and give their names, their "
            "positions or a basis that is placed on them"
        )
    if not getattr(X, "named", False):
        return Linear().on(listed)
    X.take([c for c in listed if isinstance(c, str)], role)
    names = [X.names[j] for j in Linear().on(listed)._reads(X.names, len(X.names))]
    reduced = options.get("intercept") is not False
    return _basis_on(X, names, lambda _: Categorical(drop_first=reduced))


def _count_columns(X: Any) -> int:
    return len(X.names) + len(X.levels) if hasattr(X, "taken") else math.prod(np.shape(X)[1:])


def read_by_position(
    X: Any, basis: Basis | None, gaps: bool, roles: tuple[Basis, ...], aside: list[int]
) -> tuple[Table, Basis]:
    """For columns with no names, of which some have another job than that of a feature."""
    count, chosen = _count_columns(X), basis is not None
    taken = {j % count for j in aside}.union(*(role._reads(None, count) for role in roles))
    free = [j for j in range(count) if j not in taken]
    basis = wrap((basis or (Linear() if free else Polynomial(0)))._core.pinned(free))
    return read(X, "X", reads=_reads(sum(roles, basis), chosen), gaps=gaps), basis


def read_features(
    X: Any, basis: Basis | None, gaps: bool, roles: tuple[Basis, ...]
) -> tuple[Table, Basis | None]:
    """The basis that comes back is None only if the columns are the features as they are."""
    wanted, chosen = None, basis is not None
    if hasattr(X, "taken"):
        for placed in (*roles, basis) if X.levels else ():
            for name in placed._names() if placed else ():
                X.has(name)
        for role in roles:
            X.taken.update(X.names[j] for j in role._reads(X.names, len(X.names)))
        basis = basis or default_basis(X)
    whole = basis
    if taken := getattr(X, "taken", None):
        free = [name for name in X.names if name not in taken]
        if not free and basis is None and not roles:
            raise ValueError(f"X has only the columns {sorted(taken)}; give it a feature too")
        basis = wrap((basis or (Linear() if free else Polynomial(0)))._core.pinned(free))
        used = set((whole := sum(roles, basis))._reads(X.names, len(X.names)))
        if both := [X.names[j] for j in used if X.names[j] in X.targets]:
            reader = "a control, an endogenous feature or an instrument" if roles else "the basis"
            raise ValueError(
                f"{reader} reads the column {both[0]!r}, which is the target; place it on the "
                "other columns, by name"
            )
        # The fit then knows X without those columns, so it can predict from an array of the others.
        if (free or roles) and not whole._core.counts_columns():
            wanted = [name for j, name in enumerate(X.names) if j in used or name not in taken]
    return read(X, "X", wanted, reads=_reads(whole, chosen), gaps=gaps), basis
