"""A formula and a table, as the arguments that the estimators take."""

import difflib
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._basis.terms import Polynomial
from .._input.absorbed import Slopes, factors_of, slopes_of
from .._input.arrays import as_flag
from .._input.data import read
from .._input.frames import Frame
from .._input.named import is_name
from .._input.options import Options, drops
from .._input.robust import key_names
from .._input.series import is_key
from .._warnings import listing
from .bases import Bases, bases_of
from .coding import Piece
from .derived import add_columns, codes_of, gaps_in, sources_of
from .expressions import FUNCTIONS
from .factors import Factor
from .syntax import Formula, parse

# A basis must read some column, even to make no feature of it.
_NO_FEATURE = ("(none)", "0")


class Layout(NamedTuple):
    """What follows from a formula alone."""

    columns: tuple[str, ...]  # Those that its bases read.
    sources: tuple[str, ...]  # Those that the table must have.
    derived: tuple[tuple[str, str], ...]
    undecided: tuple[str, ...]  # Those whose dtype says whether they are categories.
    offset: str | None


class Translation(NamedTuple):
    formula: Formula
    layout: Layout
    bases: Bases
    options: Options  # With the basis, the intercept and the absorbed factors.
    targets: Any  # A name, or a list of several.
    inferred: frozenset[str]  # The columns that are categories without C().


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _require_places(formula: Formula) -> None:
    def refuse(factor: Factor, cure: str) -> ValueError:
        return ValueError(f"the formula has {factor.name!r:.80} out of place; {cure}")

    for term in formula.terms + formula.endogenous + formula.instruments:
        for factor in term:
            if factor.kind == "slopes":
                raise refuse(factor, "levels with slopes of their own go after |")
            if factor.kind == "offset" and (len(term) > 1 or term not in formula.terms):
                raise refuse(factor, "add an offset on its own, as in y ~ x + offset(z)")
    for term in formula.absorbed:
        for factor in term:
            if factor.kind in ("basis", "offset") or (
                factor.kind == "slopes" and factor != term[-1]
            ):
                raise refuse(factor, "after | write columns, a:b for combinations, or f[x]")


@functools.lru_cache(128)
def _layout_of(formula: Formula) -> Layout:
    _require_places(formula)
    factors = [f for term in formula.terms + formula.endogenous + formula.instruments for f in term]
    derived = dict(pair for factor in formula.factors() for pair in factor.derived)
    offsets = [factor.name for factor in factors if factor.kind == "offset"]
    if len(offsets) > 1:
        derived[" + ".join(offsets)] = " + ".join(f"({derived[name]})" for name in offsets)
    named = (name for factor in formula.factors() for name in factor.columns)
    sources = (s for n in named for s in (sources_of(derived[n]) if n in derived else [n]))
    undecided = (f.name if f.kind == "column" else f.by for f in factors)
    layout = Layout(
        _unique(name for f in factors if f.kind != "offset" for name in f.columns),
        _unique(sources),
        tuple(derived.items()),
        _unique(name for name in undecided if name is not None and name not in derived),
        " + ".join(offsets) or None,
    )
    if both := [target.name for target in formula.targets if target.name in layout.columns]:
        raise ValueError(f"the formula has {both[0]!r} on both sides of ~; leave it off the right")
    return layout


def _require_column(frame: Frame, name: str) -> None:
    if frame.elements_of(name):
        return
    known = {other.casefold(): other for other in (*frame.levels, *frame.names)}
    near = [known[other] for other in difflib.get_close_matches(name.casefold(), known)]
    cure = f"did you mean {' or '.join(map(repr, near))}?" if near else ""
    cure = cure or f"choose from {listing([*frame.names, *frame.levels])}"
    if "." in name and not near:
        cure += f". A column has no attributes, and the functions are {', '.join(FUNCTIONS)}"
    raise ValueError(f"the formula names {name!r:.60}, which is no column of the data; {cure}")


def _named_by(options: Options) -> list[str]:
    given: list[Any] = [options.get("weights"), *key_names(options.get("errors"))]
    given += [factor for _, factor in factors_of(options.get("absorb"))]
    given += [each.key + each.inputs for each in slopes_of(options.get("absorb"))]
    return [n for each in given if is_name(each) for n in ([each] if type(each) is str else each)]


def _with_dot(formula: Formula, frame: Frame, options: Options) -> Formula:
    """A dot stands for each column that has no other role."""
    roles = formula._replace(terms=tuple(t for t in formula.terms if t[0].kind == "offset"))
    used = {*_layout_of(roles).sources, *frame.taken, *_named_by(options)}
    return parse(formula.text, tuple(name for name in frame.names if name not in used))


def value_by_level(frame: Frame, name: str, key: str) -> dict[Any, Any] | None:
    """None unless the column has one value within each level of the key."""
    (keys, levels), (values, labels) = (codes_of(frame, column) for column in (key, name))
    keys, values = (column[~np.isnan(keys + values)] for column in (keys, values))
    distinct, first, level = np.unique(keys, return_index=True, return_inverse=True)
    if np.any(values != values[first][level]):
        return None
    return {
        levels[int(k)] if levels else k: labels[int(v)] if labels else v
        for k, v in zip(distinct.tolist(), values[first].tolist(), strict=True)
    }


def _is_fixed_within(frame: Frame, name: str, key: str) -> bool:
    if name == key:
        return True
    if frame.fixed is not None:
        return frame.fixed.setdefault((name, key), True)
    return value_by_level(frame, name, key) is not None


def _absorbed_margins(formula: Formula, frame: Frame, keys: frozenset[str]) -> Iterable[Piece]:
    """In an event study, ``C(year, ref=2010):treated``, the effects span both margins."""
    absorbed = [term[0].columns[0] for term in formula.absorbed if len(term) == 1]
    for term in formula.terms if absorbed else ():
        if len(term) != 2 or all(factor.reference is None for factor in term):
            continue
        for factor in term:
            if factor.kind != "basis" and sum(
                _is_fixed_within(frame, factor.columns[0], key) for key in absorbed
            ):
                yield frozenset({(factor.name, factor.kind == "category" or factor.name in keys)})


def _intercept_of(formula: Formula, options: Options) -> bool:
    given = options.get("intercept")
    if given is not None and as_flag(given, "intercept") and not formula.intercept:
        raise ValueError("intercept is True, and the formula removes it; leave one of the two out")
    absorbs = bool(formula.absorbed) or options.get("absorb") is not None
    return (formula.intercept or absorbs) if given is None else bool(given)


def _absorb_of(formula: Formula, options: Options) -> Any:
    if not formula.absorbed:
        return options.get("absorb")
    if options.get("absorb") is not None:
        raise ValueError("the formula has effects after |, and absorb is given too; use only one")
    absorb: list[Any] = []
    for term in formula.absorbed:
        key = tuple(factor.columns[0] for factor in term)
        absorb.append(key if len(key) > 1 else key[0])
        if term[-1].kind == "slopes":
            absorb.append(Slopes(key, term[-1].columns[1:]))
    return list(dict.fromkeys(absorb))


def _left_out(layout: Layout, options: Options, frame: Frame) -> Any:
    rows = np.zeros(frame.rows, bool)
    if (weights := options.get("weights")) is not None:
        named = [weights] if isinstance(weights, str) else None
        table = read(frame if named else weights, "weights", named, gaps=True)
        rows |= ~(table.dense().ravel() > 0)
    return rows | gaps_in(frame, [*layout.sources, *_named_by(options)]) if drops(options) else rows


def _require_sources(frame: Any, layout: Layout) -> None:
    if not getattr(frame, "named", False):
        raise TypeError("a formula needs named columns; pass a data frame, or a dict of columns")
    for name in layout.sources:
        _require_column(frame, name)


def add_derived(formula: str, frame: Any, derived: Any, options: Options) -> None:
    """For later chunks of a stream, whose first has been translated."""
    _require_sources(frame, layout := _layout_of(parse(formula)))
    add_columns(frame, derived, functools.partial(_left_out, layout, options))


def translate(text: str, frame: Any, options: Options) -> Translation:
    """Adds the derived columns to the frame."""
    if options.get("basis") is not None:
        raise ValueError("a formula gives the basis, and basis is given too; use only one")
    _require_sources(frame, layout := _layout_of(formula := parse(text)))
    if formula.has_dot:
        layout = _layout_of(formula := _with_dot(formula, frame, options))
    if not layout.columns:
        layout = layout._replace(columns=_NO_FEATURE[:1], derived=(*layout.derived, _NO_FEATURE))
    add_columns(frame, layout.derived, functools.partial(_left_out, layout, options))
    keys = frozenset(
        name
        for name in layout.undecided
        if name in frame.categories or (frame.has(name) and is_key(frame.series(name, "X")))
    )
    intercept = _intercept_of(formula, options)
    spanned: list[Piece] = [frozenset()] * intercept
    spanned += _absorbed_margins(formula, frame, keys)
    bases = bases_of(formula, keys, frozenset(spanned))
    chosen = Options(
        basis=bases.terms or Polynomial(0).on(layout.columns[0]),
        intercept=intercept,
        absorb=_absorb_of(formula, options),
    )
    names = [target.name for target in formula.targets]
    targets = names if len(names) > 1 else names[0]
    return Translation(formula, layout, bases, options | chosen, targets, keys - frame.categories)
