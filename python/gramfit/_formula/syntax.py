"""From the text of a formula to its terms. formulaic parses it, and its tree is expanded here.

Its own expansion takes kⁿ steps for a power of k terms, with no limit.
"""

import functools
import itertools
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from .._extras import needs_extra
from .factors import Factor, column_factor, read_factor

with needs_extra("formula"):
    from formulaic.errors import FormulaParsingError
    from formulaic.parser import DefaultOperatorResolver
    from formulaic.parser.algos import tokenize, tokens_to_ast
    from formulaic.parser.types import Token

# Its factors, in the order written. With none it is the intercept.
Term: TypeAlias = tuple[Factor, ...]
# Terms in order, each under the names of its factors.
_Terms: TypeAlias = dict[frozenset[str], Term]

# The Gram matrix of so many terms takes 7 GB, and so many products of two take half a second.
MOST_TERMS = 30_000
_MOST_PRODUCTS = 250_000
_INTERCEPT: _Terms = {frozenset(): ()}
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Formula(NamedTuple):
    text: str
    targets: tuple[Factor, ...]
    intercept: bool
    terms: tuple[Term, ...]
    absorbed: tuple[Term, ...]
    endogenous: tuple[Term, ...]
    instruments: tuple[Term, ...]
    has_dot: bool

    def factors(self) -> list[Factor]:
        parts = self.terms + self.absorbed + self.endogenous + self.instruments
        return [*self.targets, *itertools.chain(*parts)]


def too_large(text: str) -> ValueError:
    return ValueError(
        f"the formula {text!r:.80} expands to more than the {MOST_TERMS:,} terms that can be "
        "fitted; cross fewer columns, as (a + b + c)**2 does in place of a * b * c"
    )


def _symbol(node: Any) -> str | None:
    return None if isinstance(node, Token) else str(node.operator.symbol)


def _is_value(node: Any, text: str) -> bool:
    return isinstance(node, Token) and node.kind is Token.Kind.VALUE and node.token == text


def _keyed(terms: Iterable[Term]) -> _Terms:
    keyed: _Terms = {}
    for term in terms:
        keyed.setdefault(frozenset(factor.name for factor in term), term)
    return keyed


class _Expansion:
    def __init__(self, text: str, others: tuple[str, ...]) -> None:
        self._text, self._others, self._products = text, others, 0
        self.stages: list[tuple[_Terms, _Terms]] = []
        self.has_dot = False

    def sum(self, node: Any, start: _Terms, staged: bool = False) -> _Terms:
        """Only a ``staged`` sum may hold instruments."""
        steps = []
        while (sign := _symbol(node)) in ("+", "-") and len(node.args) == 2:
            node, last = node.args
            steps.append((sign, last))
        terms = dict(start)
        for sign, summand in [("+", node), *reversed(steps)]:
            adds = sign == "+"
            while _symbol(summand) in ("+", "-") and len(summand.args) == 1:
                adds, summand = adds == (_symbol(summand) == "+"), summand.args[0]
            if _symbol(summand) == "~" and staged and adds:
                left, right = (self.sum(side, {}) for side in summand.args)
                self.stages.append((left, right))
                continue
            zero = _is_value(summand, "0")
            for key, term in (_INTERCEPT if zero else self._terms(summand)).items():
                if adds != zero:
                    terms.setdefault(key, term)
                else:
                    terms.pop(key, None)
        return terms

    def _terms(self, node: Any) -> _Terms:
        if _is_value(node, "1"):
            return _INTERCEPT
        if isinstance(node, Token):
            if node.kind is Token.Kind.VALUE:
                raise ValueError(
                    f"the formula has the value {node.token:.40} as a term; put arithmetic within "
                    "I(), and an odd name of a column between backticks"
                )
            read = column_factor if node.kind is Token.Kind.NAME else read_factor
            return _keyed([(read(node.token),)])
        symbol = _symbol(node)
        if symbol in ("+", "-"):
            return self.sum(node, {})
        if symbol == ".":
            self.has_dot = True
            return _keyed((column_factor(name),) for name in self._others)
        if symbol in ("**", "^"):
            return self._power(*node.args)
        if symbol in ("~", "|"):
            raise ValueError(
                f"the formula {self._text!r:.80} has {symbol} out of place; write it as "
                "y ~ x + [educ ~ near] | firm + year"
            )
        left, right = map(self._terms, node.args[:: -1 if symbol == "in" else 1])
        if symbol == ":":
            return self._product(left, right)
        if symbol == "*":
            return _keyed([*left.values(), *right.values(), *self._product(left, right).values()])
        outer = _keyed([tuple({f.name: f for f in itertools.chain(*left.values())}.values())])
        return _keyed([*left.values(), *self._product(outer, right).values()])

    def _product(self, left: _Terms, right: _Terms) -> _Terms:
        self._products += len(left) * len(right)
        if self._products > _MOST_PRODUCTS:
            raise too_large(self._text)
        terms: _Terms = {}
        for (a, first), (b, second) in itertools.product(left.items(), right.items()):
            if (both := a | b) not in terms:
                terms[both] = first + tuple(f for f in second if f.name not in a)
            if len(terms) > MOST_TERMS:
                raise too_large(self._text)
        return terms

    def _power(self, base: Any, power: Any) -> _Terms:
        if not (isinstance(power, Token) and re.fullmatch("[1-9][0-9]{0,17}", power.token)):
            raise ValueError(
                f"the formula {self._text!r:.80} has a power that is no positive whole number; "
                "write a product of terms as a:b, and arithmetic within I()"
            )
        terms = summands = self._terms(base)
        if isinstance(base, Token) and power.token != "1":
            written = f"{base.token:.40}**{power.token}"
            raise ValueError(
                f"the formula has {written}, which crosses a term with itself and so changes "
                f"nothing; for a power write I({written})"
            )
        for _ in range(min(int(power.token), len(summands)) - 1):
            terms = self._product(terms, summands)
        return terms


def _tree(text: str) -> Any:
    try:
        tokens, depth = list(tokenize(text)), 0
        for token in tokens:
            if token.token == ".":
                token.kind = Token.Kind.OPERATOR
            if token.kind is Token.Kind.CONTEXT:
                depth += (token.token == "(") - (token.token == ")")
            if token.kind is Token.Kind.OPERATOR and "|" in token.token and depth > 0:
                raise ValueError(
                    f"the formula {text!r:.80} has | within brackets; write (1 | g) as re(g), and "
                    "(1 + x || g) as re(g) + re(g, x)"
                )
        flags: Any = {"all"}
        return tokens_to_ast(tokens, DefaultOperatorResolver(feature_flags=flags))
    except FormulaParsingError as error:
        reason, _, marked = _COLOUR.sub("", str(error)).partition("\n\n")
        before, _, rest = marked.partition("⧛")
        place = "^" * max(1, len(rest.partition("⧚")[0]))
        shown = f"\n    {text[max(0, len(before) - 60) :][:120]}\n    {' ' * min(60, len(before))}"
        raise ValueError(f"the formula cannot be read: {reason}{shown}{place}") from None


def _by_degree(terms: _Terms) -> tuple[Term, ...]:
    return tuple(sorted(filter(None, terms.values()), key=len))


def _expand(text: str, others: tuple[str, ...]) -> Formula:
    root, expansion = _tree(text.replace("\n", " ")), _Expansion(text, others)
    if root is None or _symbol(root) != "~" or len(root.args) != 2:
        raise ValueError(f"the formula {text!r:.80} has no target; write it as y ~ x")
    left, right = root.args
    right, effects = right.args if _symbol(right) == "|" else (right, None)
    targets = list(expansion.sum(left, {}).values())
    if not targets or any(len(term) != 1 or term[0].kind != "column" for term in targets):
        raise ValueError(
            f"the formula {text!r:.80} has something other than columns before ~; write y or "
            "y1 + y2, with any arithmetic within I()"
        )
    terms = expansion.sum(right, _INTERCEPT, staged=True)
    absorbed = {} if effects is None else expansion.sum(effects, {})
    if len(terms) > MOST_TERMS + len(others):
        raise too_large(text)
    endogenous, instruments = (
        _by_degree(_keyed(term for stage in expansion.stages for term in stage[side].values()))
        for side in (0, 1)
    )
    if expansion.stages and not endogenous:
        raise ValueError(f"the formula {text!r:.80} has nothing to instrument; write [x ~ z]")
    return Formula(
        text,
        tuple(term[0] for term in targets),
        frozenset() in terms,
        _by_degree(terms),
        tuple(filter(None, absorbed.values())),
        endogenous,
        instruments,
        expansion.has_dot,
    )


@functools.lru_cache(128)
def parse(text: str, others: tuple[str, ...] = ()) -> Formula:
    """``others`` are the columns that a dot stands for."""
    try:
        return _expand(text, others)
    except RecursionError:
        raise too_large(text) from None
