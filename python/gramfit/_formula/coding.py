"""Treatment coding: which categories of a term drop their first level.

With every category reduced, the products of different sets of factors are independent. A term with
all its levels spans one such piece for each subset of its categories. So each term gets the pieces
that no earlier one has, and two that differ by one category join into one with all its levels.
"""

import itertools
from collections.abc import Container, Iterable
from typing import TypeAlias

from .syntax import MOST_TERMS, Term, too_large

# The names of some factors, each with whether it is a category that drops a level.
Piece: TypeAlias = frozenset[tuple[str, bool]]


def _joined(pieces: Iterable[Piece]) -> list[Piece]:
    places: dict[Piece, int] = {}
    for place, piece in enumerate(sorted(pieces, key=len)):
        while found := [f for f in piece if f[1] and piece - {f} in places]:
            factor = min(found, key=lambda f: places[piece - {f}])
            del places[piece - {factor}]
            piece = piece - {factor} | {(factor[0], False)}
        places[piece] = place
    return list(places)


class Coder:
    """Codes the terms of one formula, in their order."""

    def __init__(self, text: str, categories: Container[str], spanned: Iterable[Piece]) -> None:
        self._text, self._categories, self._spanned = text, categories, set(spanned)
        self._room = 4 * MOST_TERMS

    def pieces_of(self, term: Term) -> list[Piece]:
        numbers = frozenset((f.name, False) for f in term if f.name not in self._categories)
        choices = [[{(f.name, True)}, set()] for f in term if f.name in self._categories]
        self._room -= 2 ** len(choices) - 1
        if self._room < 0 or 2 ** len(choices) > MOST_TERMS:
            raise too_large(self._text)
        pieces = (numbers.union(*chosen) for chosen in itertools.product(*choices))
        fresh = [piece for piece in pieces if piece not in self._spanned]
        self._spanned.update(fresh)
        return _joined(fresh)
