"""Reads the data and the options of one call."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from .._basis.basis import Basis, check_basis, wrap
from .._basis.terms import Categorical, Linear
from .._results.result import Context
from .data import Reads, Table, Use, less_offset, read
from .keys import Key
from .named import as_table, is_formula, key_of, separate
from .options import Options, Settings, drops, settings_of
from .robust import factors_of, key_names, read_inference
from .series import cells_of
from .text import cure_of_text, may_be_misread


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


def _require_true_text(X: Any, inputs: Table, inferred: frozenset[str]) -> None:
    """Numbers with a stray word would otherwise become a category of very many levels."""
    for j, dictionary in inputs.data[2].items():
        name = (inputs.names or ())[j]
        if name in inferred and may_be_misread(dictionary.levels):
            cure = f"write C({name}) if it is a category"
            if (end := cure_of_text(cells_of(X.series(name, "X")), cure)) != f"; {cure}":
                more = f". Or {cure}" * (cure not in end)
                raise ValueError(f"the formula has the text column {name!r}{end}{more}")


def _read_formula(X: Any, text: str, options: Options) -> Call:
    from .._formula.model import translate

    formula, layout, _, options, targets, inferred = translate(text, X, options)
    if formula.endogenous:
        raise ValueError(f"the formula {text!r:.80} has instruments, which do not exist yet")
    basis: Any = options["basis"]
    wanted = [name for label in layout.columns for name in X.elements_of(label)]

    def read_inputs(X: Any, gaps: bool) -> tuple[Table, Basis]:
        inputs = read(X, "X", wanted, reads=basis._reads, gaps=gaps)
        _require_true_text(X, inputs, inferred)
        return inputs, basis

    call = _read(X, targets, options, read_inputs, layout.offset)
    known = {"derived": layout.derived, "offset": layout.offset, "intercept": options["intercept"]}
    return call._replace(context=call.context._replace(formula=text, **known))  # type: ignore[arg-type]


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
    settings |= read_inference(X, options.get("errors", "classical"), factors)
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
    )
    return Call(inputs.data, outputs.data, settings, context, factors)


def read_call(X: Any, y: Any, options: Options, targets: bool = True) -> Call:
    if is_formula(X := as_table(X), y):
        return _read_formula(X, y, options)
    basis = check_basis(options.get("basis"))
    return _read(X, y, options, lambda X, gaps: _read_inputs(X, basis, gaps), targets=targets)
