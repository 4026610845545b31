"""Reads the data and the options of one call."""

from collections.abc import Callable
from dataclasses import astuple
from typing import Any, NamedTuple

from .._basis.basis import Basis, check_basis
from .._results.context import Context
from .absorbed import Slopes, factors_of, read_slopes, slopes_of
from .data import Table, less_offset, read, read_targets
from .features import read_by_position, read_features, role_basis
from .keys import Key
from .named import as_table, is_formula, key_of, offset_of, separate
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
    roles: tuple[Basis, ...]  # The endogenous features and the instruments.


class Link(NamedTuple):
    """What a generalized linear model reads otherwise than a linear one."""

    offset: Any
    classes: bool  # The target may be a category.


def _require_true_text(X: Any, inputs: Table, inferred: frozenset[str]) -> None:
    """Numbers with a stray word would otherwise become a category of very many levels."""
    for j, dictionary in inputs.data[2].items():
        name = (inputs.names or ())[j]
        if name in inferred and may_be_misread(dictionary.levels):
            cure = f"write C({name}) if it is a category"
            if (end := cure_of_text(cells_of(X.series(name, "X")), cure)) != f"; {cure}":
                more = f". Or {cure}" * (cure not in end)
                raise ValueError(f"the formula has the text column {name!r}{end}{more}")


def _read_formula(
    X: Any, text: str, options: Options, instrumented: bool, link: Link | None
) -> Call:
    from .._formula.model import translate

    formula, layout, bases, options, targets, inferred = translate(text, X, options)
    if link and formula.endogenous:
        raise ValueError(
            f"the formula {text!r:.80} has instruments, which need a linear model; leave out family"
        )
    if link and layout.offset is not None:
        if link.offset is not None:
            raise ValueError("the formula has an offset, and offset is given too; use only one")
        link = link._replace(offset=layout.offset)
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

    def read_inputs(X: Any, gaps: bool, _: list[Slopes]) -> tuple[Table, Basis]:
        inputs = read(X, "X", wanted, reads=sum(roles, basis)._reads, gaps=gaps)
        _require_true_text(X, inputs, inferred)
        return inputs, basis

    call = _read(X, targets, options, read_inputs, roles, link, None if link else layout.offset)
    known = {"derived": layout.derived, "intercept": options["intercept"]}
    context = call.context._replace(formula=text, **known)  # type: ignore[arg-type]
    return call._replace(context=context)


def _read(
    X: Any,
    y: Any,
    options: Options,
    read_inputs: Callable[[Any, bool, list[Slopes]], tuple[Table, Basis | None]],
    roles: tuple[Basis, ...],
    link: Link | None,
    offset: str | None = None,
    targets: bool = True,
) -> Call:
    """Every column that an option names is taken before X is read, so that it is no feature."""
    gaps, absorbed = drops(options), factors_of(options.get("absorb"))
    given = options.get("weights")
    classes = link is not None and link.classes
    X, y, weights = separate(X, y, given, classes)
    settings = settings_of(options | {"weights": weights})
    if link and link.offset is not None:
        settings["offset"] = offset_of(X, link.offset, gaps)
    factors = [key_of(X, factor, "absorb") for _, factor in absorbed]
    found = [read_slopes(X, each, gaps) for each in slopes_of(options.get("absorb"))]
    slopes, sloped = [each for each, _, _ in found], [(key, data) for _, key, data in found]
    settings |= read_inference(X, options.get("errors", "classical"), factors, sloped)
    if link and "errors" not in options:
        settings["errors"] = "usual"
    inputs, basis = read_inputs(X, gaps, slopes)
    settings["basis"] = basis and basis._core
    outputs = read_targets(y, None, gaps, classes) if targets else Table(None, None, True)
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
        offset=link.offset if link and isinstance(link.offset, str) else offset,
        slopes=tuple(map(astuple, slopes)),
    )
    keys = factors + [key for key, _ in sloped]
    return Call(inputs.data, outputs.data, settings, context, keys, roles)


def read_call(
    X: Any,
    y: Any,
    options: Options,
    targets: bool = True,
    roles: dict[str, Any] | None = None,
    link: Link | None = None,
) -> Call:
    """``roles`` are the endogenous features and the instruments, for an estimator that has them."""
    if is_formula(X := as_table(X), y):
        if given := [role for role, value in (roles or {}).items() if value is not None]:
            raise ValueError(f"a formula gives {given[0]}, and that is given too; use only one")
        return _read_formula(X, y, options, roles is not None, link)
    basis = check_basis(options.get("basis"))
    bases = tuple(role_basis(X, value, role, options) for role, value in (roles or {}).items())

    def read_inputs(X: Any, gaps: bool, slopes: list[Slopes]) -> tuple[Table, Basis | None]:
        if (bases or slopes) and not getattr(X, "named", False):
            aside: list[Any] = [j for each in slopes for j in each.key + each.inputs]
            return read_by_position(X, basis, gaps, bases, aside)
        return read_features(X, basis, gaps, bases)

    return _read(X, y, options, read_inputs, bases, link, targets=targets)
