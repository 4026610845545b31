"""Reads the data and the options of one call."""

import itertools
import math
from collections.abc import Callable
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from .._basis.basis import Basis, check_basis, wrap
from .._basis.terms import Categorical, Linear, Polynomial
from .._results.result import Context
from .absorbed import factors_of, read_slopes, slopes_of
from .data import Reads, Table, Use, less_offset, read
from .keys import Key
from .named import as_table, is_formula, key_of, separate
from .options import Options, Settings, drops, settings_of
from .robust import key_names, read_inference
from .series import cells_of
from .text import cure_of_text, may_be_misread


class Call(NamedTuple):
    """The first three are as the kernel reads them."""

    X: Any
    y: Any
    settings: Settings
    context: Context
    keys: list[Key]  # Of the absorbed factors, and then of the absorbed slopes.
    roles: tuple[Basis, ...] = ()  # The endogenous features and the instruments.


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


def _role_basis(X: Any, given: Any, role: str, options: Options) -> Basis:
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


def _read_by_position(
    X: Any, basis: Basis | None, gaps: bool, roles: tuple[Basis, ...], aside: list[int]
) -> tuple[Table, Basis]:
    """For columns with no names, of which some have another job than that of a feature."""
    count, chosen = _count_columns(X), basis is not None
    taken = {j % count for j in aside}.union(*(role._reads(None, count) for role in roles))
    free = [j for j in range(count) if j not in taken]
    basis = wrap((basis or (Linear() if free else Polynomial(0)))._core.pinned(free))
    return read(X, "X", reads=_reads(sum(roles, basis), chosen), gaps=gaps), basis


def _read_inputs(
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


def _require_true_text(X: Any, inputs: Table, inferred: frozenset[str]) -> None:
    """Numbers with a stray word would otherwise become a category of very many levels."""
    for j, dictionary in inputs.data[2].items():
        name = (inputs.names or ())[j]
        if name in inferred and may_be_misread(dictionary.levels):
            cure = f"write C({name}) if it is a category"
            if (end := cure_of_text(cells_of(X.series(name, "X")), cure)) != f"; {cure}":
                more = f". Or {cure}" * (cure not in end)
                raise ValueError(f"the formula has the text column {name!r}{end}{more}")


def _read_formula(X: Any, text: str, options: Options, instrumented: bool) -> Call:
    from .._formula.model import translate

    formula, layout, bases, options, targets, inferred = translate(text, X, options)
    if formula.endogenous and not instrumented:
        raise ValueError(f"the formula {text!r:.80} has instruments; fit it by gf.fit or gf.iv")
    roles = tuple(filter(None, (bases.endogenous, bases.instruments)))
    if instrumented and len(roles) < 2:
        raise ValueError(
            f"the formula {text!r:.80} needs an endogenous feature and an instrument that are no "
            "controls; write them as in y ~ age + [school ~ distance]"
        )
    basis: Any = options["basis"]
    wanted = [name for label in layout.columns for name in X.elements_of(label)]

    def read_inputs(X: Any, gaps: bool) -> tuple[Table, Basis]:
        inputs = read(X, "X", wanted, reads=sum(roles, basis)._reads, gaps=gaps)
        _require_true_text(X, inputs, inferred)
        return inputs, basis

    call = _read(X, targets, options, read_inputs, layout.offset)
    known = {"derived": layout.derived, "offset": layout.offset, "intercept": options["intercept"]}
    context = call.context._replace(formula=text, **known)  # type: ignore[arg-type]
    return call._replace(context=context, roles=roles)


def _read(
    X: Any,
    y: Any,
    options: Options,
    read_inputs: Callable[[Any, bool], tuple[Table, Basis | None]],
    offset: str | None = None,
    targets: bool = True,
) -> Call:
    """Every column that an option names is taken before X is read, so that it is no feature."""
    gaps, absorbed = drops(options), factors_of(options.get("absorb"))
    given = options.get("weights")
    X, y, weights = separate(X, y, given)
    settings = settings_of(options | {"weights": weights})
    factors = [key_of(X, factor, "absorb") for _, factor in absorbed]
    slopes = [read_slopes(X, each, gaps) for each in slopes_of(options.get("absorb"))]
    errors = options.get("errors", "classical")
    settings |= read_inference(X, errors, factors, [each[1:] for each in slopes])
    inputs, basis = read_inputs(X, gaps)
    settings["basis"] = basis and basis._core
    outputs = read(y, "y", gaps=gaps) if targets else Table(None, None, True)
    if offset is not None:
        outputs = less_offset(outputs, read(X, "the offset", [offset]))
    context = Context(
        outputs.names,
        outputs.flat,
        library=getattr(X, "library", "pandas"),
        factors=tuple(name for name, _ in absorbed),
        weights=given if isinstance(given, str) else given is not None,
        keys=key_names(options.get("errors")),
        dated=inputs.dated,
        slopes=tuple(astuple(each[0]) for each in slopes),
    )
    return Call(
        inputs.data, outputs.data, settings, context, factors + [each[1] for each in slopes]
    )


def read_call(
    X: Any, y: Any, options: Options, targets: bool = True, roles: dict[str, Any] | None = None
) -> Call:
    """``roles`` are the endogenous features and the instruments, for an estimator that has them."""
    if is_formula(X := as_table(X), y):
        if given := [role for role, value in (roles or {}).items() if value is not None]:
            raise ValueError(f"a formula gives {given[0]}, and that is given too; use only one")
        return _read_formula(X, y, options, roles is not None)
    basis = check_basis(options.get("basis"))
    bases = tuple(_role_basis(X, value, role, options) for role, value in (roles or {}).items())

    def read_inputs(X: Any, gaps: bool) -> tuple[Table, Basis | None]:
        if not getattr(X, "named", False):
            aside: list[Any] = [
                j for s in slopes_of(options.get("absorb")) for j in s.key + s.inputs
            ]
            if bases or aside:
                return _read_by_position(X, basis, gaps, bases, aside)
        return _read_inputs(X, basis, gaps, bases)

    call = _read(X, y, options, read_inputs, targets=targets)
    return call._replace(roles=bases) if bases else call
