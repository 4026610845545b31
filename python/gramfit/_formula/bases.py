"""The basis that a formula stands for, once it is known which of its columns are categories."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _core
from .._basis.basis import Basis, wrap
from .._basis.terms import Categorical, Linear
from .coding import Coder, Piece
from .factors import Factor
from .syntax import Formula, Term


class Bases(NamedTuple):
    """Each is None if it has no term."""

    terms: Basis | None
    endogenous: Basis | None
    instruments: Basis | None


def _basis_of(factor: Factor, reduced: bool, keys: frozenset[str]) -> Basis:
    if factor.kind == "category" or factor.name in keys:
        return factor.category(reduced)
    if factor.basis is None:
        return Linear().on(factor.name)
    if factor.by is None:
        return factor.basis
    return factor.basis * (Categorical() if factor.by in keys else Linear()).on(factor.by)


def _product(left: Basis, right: Basis) -> Basis:
    """As in R, the left factor runs fastest, which shows only where both have several columns."""
    parts = [basis._core.describe() for basis in (right, left)]
    if any(part.get("basis") == {"kind": "linear"} for part in parts):
        return left * right
    return wrap(_core.Basis({"kind": "product", "parts": parts, "reversed": True}))


def _summands(terms: tuple[Term, ...], coder: Coder, keys: frozenset[str]) -> Iterator[Basis | str]:
    """A plain column comes as its name."""
    for term in terms:
        for piece in map(dict, coder.pieces_of(term)):
            factors = [factor for factor in term if factor.name in piece]
            if len(factors) == 1 and factors[0].kind == "column" and factors[0].name not in keys:
                yield factors[0].name
            else:
                yield functools.reduce(
                    _product, (_basis_of(f, piece[f.name], keys) for f in factors)
                )


def _sum(summands: Iterator[Basis | str]) -> Basis | None:
    parts: list[_core.Basis] = []
    for plain, alike in itertools.groupby(summands, lambda summand: isinstance(summand, str)):
        run: list[Any] = list(alike)
        parts += [basis._core for basis in ([Linear().on(run)] if plain else run)]
    return wrap(_core.Basis.join(parts)) if parts else None


@functools.lru_cache(128)
def bases_of(formula: Formula, keys: frozenset[str], spanned: frozenset[Piece]) -> Bases:
    """``keys`` are the columns that hold categories. ``spanned`` needs no coefficients."""
    categories = keys | {factor.name for factor in formula.factors() if factor.kind == "category"}
    controls = tuple(term for term in formula.terms if term[0].kind != "offset")

    def after_controls(terms: tuple[Term, ...]) -> Basis | None:
        coder = Coder(formula.text, categories, spanned)
        for term in controls if terms else ():
            coder.pieces_of(term)
        return _sum(_summands(terms, coder, keys))

    return Bases(
        _sum(_summands(controls, Coder(formula.text, categories, spanned), keys)),
        after_controls(formula.endogenous),
        after_controls(formula.instruments),
    )
