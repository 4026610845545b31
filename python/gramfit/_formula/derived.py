"""Computes the columns that a formula derives, such as ``log(area)``.

The arithmetic is NumPy's on the buffers that every reader lends us. So the bits do not depend on
the library, small integers do not overflow, and ``log1p`` keeps its digits.
"""

import ast
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._input.arrays import may_be_rounded
from .._input.columns import Place, filled
from .._input.dates import days_of, stamps_of
from .._input.frames import Frame
from .._input.keys import code
from .._input.series import is_key
from .expressions import columns_of, function_of, name_of, text_of, tree_of

# The rows that the fit leaves out anyway. It is asked only when some value is out of range.
Excused = Callable[[Frame], Any]

_OPERATIONS: dict[Any, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("log", "log1p", "exp", "sqrt", "abs")},
    "I": np.positive,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    **dict.fromkeys((ast.And, ast.BitAnd), np.logical_and),
    **dict.fromkeys((ast.Or, ast.BitOr), np.logical_or),
    **dict.fromkeys((ast.Not, ast.Invert), np.logical_not),
}


@functools.lru_cache(1024)
def _read(source: str) -> tuple[ast.expr, tuple[str, ...]]:
    tree = tree_of(source)
    return tree, tuple(dict.fromkeys(columns_of(tree)))


def sources_of(source: str) -> tuple[str, ...]:
    return _read(source)[1]


def _real(values: Any) -> Any:
    """Only long doubles hold all integers of 64 bits."""
    values = np.asarray(values)
    large = values.dtype.kind in "iu" and may_be_rounded(values.astype(np.float64)).any()
    return values.astype(np.longdouble if large or values.dtype.itemsize > 8 else float, copy=False)


def _joined(chunks: list[Any]) -> Any:
    parts = [filled((_real(c[0]), *c[1:])) if isinstance(c, tuple) else _real(c) for c in chunks]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def numbers_of(frame: Frame, name: str) -> Any:
    """Dates count as days. A gap is NaN."""
    try:
        return _joined(frame.chunks(name, "X")) if frame.rows else np.empty(0)
    except TypeError:
        if (stamps := stamps_of(frame.series(name, "X"))) is None:
            raise
        return _joined([days_of(stamps)])


def codes_of(frame: Frame, name: str) -> tuple[Any, list[Any]]:
    """A number for each row's key, or NaN for a gap, and the levels if those are their places."""
    chunks, dictionary = code(frame.series(name, "X"), Place("X", name))
    codes = _joined(chunks)
    return (
        (codes, []) if dictionary is None else (np.where(codes < 0, np.nan, codes), dictionary[0])
    )


def gaps_in(frame: Frame, names: Iterable[str]) -> Any:
    present = [name for name in names if frame.has(name) and name not in frame.derived]
    return np.any([np.isnan(codes_of(frame, name)[0]) for name in present], axis=0)


class _Evaluation:
    def __init__(self, frame: Frame, excused: Excused) -> None:
        self._frame, self._excused = frame, excused

    def __call__(self, tree: ast.expr) -> Any:
        if (name := name_of(tree)) is not None:
            return numbers_of(self._frame, name)
        match tree:
            case ast.Constant(int(value)) if abs(value) < 2**64:
                return _real(value)
            case ast.Constant(int(value) | float(value)) if abs(value) < 1e308:
                return np.float64(value)
            case ast.Call(args=[operand]):
                return self._apply(tree, function_of(tree), self(operand))
            case ast.UnaryOp(unary, operand):
                return self._apply(tree, type(unary), self(operand))
            case ast.BinOp(left, binary, right):
                return self._apply(tree, type(binary), self(left), self(right))
            case ast.BoolOp(joining, values):
                return self._join(tree, type(joining), map(self, values))
            case ast.Compare(left, ops, others):
                pairs = zip(ops, [left, *others], others, strict=False)
                return self._join(tree, ast.And, (self._compare(tree, *pair) for pair in pairs))
        raise ValueError(f"the formula has {text_of(tree):.80} where a number is needed; give one")

    def _join(self, tree: ast.expr, operation: Any, values: Iterable[Any]) -> Any:
        return functools.reduce(lambda a, b: self._apply(tree, operation, a, b), values)

    def _compare(self, tree: ast.expr, operator: ast.cmpop, left: ast.expr, right: ast.expr) -> Any:
        for order, column, other in ((1, left, right), (-1, right, left)):
            if (name := name_of(column)) is not None and isinstance(other, ast.Constant):
                operands = self._beside(tree, operator, name, other)
                return self._apply(tree, type(operator), *operands[::order])
        return self._apply(tree, type(operator), self(left), self(right))

    def _beside(
        self, tree: ast.expr, operator: ast.cmpop, name: str, other: Any
    ) -> tuple[Any, Any]:
        """A column and a constant as numbers that compare as those do."""
        series, value = self._frame.series(name, "X"), other.value
        if name not in self._frame.categories and not is_key(series):
            dated = isinstance(value, str) and stamps_of(series) is not None
            constant = _joined([days_of(np.array([value], "M8"))])[0] if dated else self(other)
            return numbers_of(self._frame, name), constant
        codes, levels = codes_of(self._frame, name)
        if not levels:
            return codes, self(other)
        if not isinstance(operator, ast.Eq | ast.NotEq):
            raise ValueError(
                f"the formula has {text_of(tree)!r:.80}, but {name!r} is a category; use == or !="
            )
        same = np.array([level == value for level in levels], float)
        return same[np.nan_to_num(codes).astype(int)] + 0 * codes, np.float64(1)

    def _apply(self, tree: ast.expr, operation: Any, *operands: Any) -> Any:
        values = _OPERATIONS[operation](*operands)
        if values.dtype == bool or operation is ast.Pow:  # These would hide a gap.
            values = np.where(functools.reduce(np.add, map(np.isnan, operands)), np.nan, values)
        if np.isfinite(values).all():
            return values
        fresh = ~np.isfinite(values) & ~functools.reduce(np.add, map(np.isnan, operands))
        if fresh.any() and len(rows := np.flatnonzero(fresh & ~self._excused(self._frame))):
            raise self._out_of_range(
                tree, int(rows[0]), float(np.ravel(values)[rows[0] % values.size])
            )
        return np.where(fresh, np.nan, values)

    def _out_of_range(self, tree: ast.expr, row: int, value: float) -> ValueError:
        cells = ((n, codes_of(self._frame, n)[0][row]) for n in dict.fromkeys(columns_of(tree)))
        where = " and ".join(f"column {name!r} has {float(cell):g}" for name, cell in cells)
        cure = "; or use log1p, which takes 0" * (function_of(tree) == "log" and value == -np.inf)
        return ValueError(
            f"{text_of(tree)} is {value} at row {self._frame.first_row + row}"
            f"{', where ' * bool(where)}{where}; correct that row or leave it out{cure}"
        )


def _computed(source: str, excused: Excused, frame: Frame) -> Any:
    with np.errstate(all="ignore"):
        values = _Evaluation(frame, excused)(_read(source)[0])
    if values.dtype.itemsize > 8 and not may_be_rounded(values).any():
        values = values.astype(float)
    return np.broadcast_to(values, frame.rows)


def add_columns(frame: Frame, derived: Iterable[tuple[str, str]], excused: Excused) -> None:
    """Each is computed when it is first read. One whose sources are lacking may be given itself."""
    for name, source in derived:
        if name not in frame.derived and all(map(frame.has, sources_of(source))):
            frame.derive(name, functools.partial(_computed, source, excused))
