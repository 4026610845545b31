"""One factor of a formula: a column, or a call that stands for a basis."""

import ast
import dataclasses
import inspect
from typing import Any, Literal

from .. import _core
from .._basis.basis import Basis, wrap
from .._basis.terms import Categorical, Fourier, Linear, Polynomial, Smooth
from .._input.arrays import as_flag
from .._input.keys import as_levels
from .expressions import (
    TERMS,
    columns_of,
    function_of,
    name_of,
    not_allowed,
    source_of,
    text_of,
    tree_of,
)

# Each margin of a surface has this many splines, unless k is given.
_SURFACE_SIZE = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Factor:
    """Whether a "column" is a number or a category is for the data to say."""

    name: str
    kind: Literal["column", "category", "basis", "offset", "slopes"]
    columns: tuple[str, ...]  # Those that it reads, which may be derived.
    derived: tuple[tuple[str, str], ...] = ()  # The name and the source of each of those.
    basis: Basis | None = None
    penalised: bool = False
    reference: Any = None
    by: str | None = None  # A column that multiplies the basis.

    def category(self, reduced: bool) -> Basis:
        if self.reference is None:
            return Categorical(drop_first=reduced).on(self.columns[0])
        described = {"kind": "categorical", "unseen": "raise", "reference": self.reference}
        return wrap(_core.Basis(described | {"drop_first": reduced})).on(self.columns[0])


def column_factor(name: str) -> Factor:
    return Factor(name, "column", (name,))


class _Call:
    """Each public method reads the arguments of the call that has its name."""

    def __init__(self, tree: ast.expr) -> None:
        self._name = text_of(tree)
        self._columns: list[str] = []
        self._derived: dict[str, str] = {}

    def _column(self, tree: ast.expr, name: str | None = None) -> str:
        if (found := name_of(tree)) is None or name is not None:
            columns_of(tree)
            found = name or text_of(tree)
            self._derived[found] = source_of(tree)
        self._columns.append(found)
        return found

    def _key(self, tree: ast.expr) -> str:
        if isinstance(tree, ast.BinOp):
            raise ValueError(
                f"the formula has {self._name!r:.80}; write rooms within schools as re(school) + "
                "re(school:room), and any arithmetic within I()"
            )
        return self._column(tree)

    def _value(self, tree: Any) -> Any:
        try:
            return ast.literal_eval(tree) if isinstance(tree, ast.expr) else tree
        except (ValueError, TypeError):
            raise ValueError(
                f"the formula has {text_of(tree)!r:.60} in {self._name!r:.80}, where a value is "
                "needed; write a number, or text within quotes"
            ) from None

    def _factor(self, kind: Any, basis: Basis | None = None, **more: Any) -> Factor:
        derived = tuple(self._derived.items())
        return Factor(self._name, kind, tuple(self._columns), derived, basis, **more)

    def column(self, tree: ast.expr) -> Factor:
        self._name = self._column(tree)
        return self._factor("column")

    def slopes(self, key: ast.expr, inputs: ast.expr) -> Factor:
        for tree in [key, *(inputs.elts if isinstance(inputs, ast.Tuple) else [inputs])]:
            self._column(tree)
        return self._factor("slopes")

    def offset(self, x: ast.expr) -> Factor:
        self._column(x, self._name)
        return self._factor("offset")

    def C(self, g: ast.expr, *, ref: Any = None) -> Factor:
        self._column(g)
        reference = None if ref is None else as_levels([self._value(ref)])[0]
        return self._factor("category", reference=reference)

    def poly(self, x: ast.expr, degree: Any, *, raw: Any = True) -> Factor:
        if not as_flag(self._value(raw), "raw"):
            raise ValueError(f"the formula has {self._name!r:.80}; only raw powers exist")
        return self._factor("basis", Polynomial(self._value(degree)).on(self._column(x)))

    def fourier(self, t: ast.expr, period: Any, harmonics: Any) -> Factor:
        waves = Fourier(self._value(period), self._value(harmonics))
        return self._factor("basis", waves.on(self._column(t)))

    def s(
        self,
        x: ast.expr,
        z: ast.expr | None = None,
        *,
        k: Any = None,
        by: ast.expr | None = None,
        period: Any = None,
        range: Any = None,
        degree: Any = 3,
        order: Any = 2,
    ) -> Factor:
        if isinstance(z, ast.Constant):
            raise ValueError(f"the formula has {self._name!r:.80}; give the size as k={z.value!r}")
        size = _SURFACE_SIZE if k is None and z is not None else self._value(k)
        settings = {"period": period, "range": range, "degree": degree, "order": order}
        smooth = Smooth(size, **{name: self._value(value) for name, value in settings.items()})
        basis = smooth.on(self._column(x))
        if z is not None:
            basis *= smooth.on(self._column(z))
        return self._factor("basis", basis, penalised=True, by=by and self._column(by))

    def re(self, g: ast.expr, x: ast.expr | None = None, *, unseen: Any = "raise") -> Factor:
        keys: list[ast.expr] = []
        while isinstance(g, ast.BinOp) and isinstance(g.op, ast.MatMult):
            keys.insert(0, g.right)
            g = g.left
        levels = Categorical(unseen=self._value(unseen))
        basis = levels.on(self._key(g))
        for key in keys:
            basis *= levels.on(self._key(key))
        if x is not None:
            basis = Linear().on(self._column(x)) * basis
        return self._factor("basis", basis.shrunk(), penalised=True)


def read_factor(source: str) -> Factor:
    tree = tree_of(source)
    call, function = _Call(tree), function_of(tree)
    if isinstance(tree, ast.Subscript) and name_of(tree) is None:
        return call.slopes(tree.value, tree.slice)
    if not isinstance(tree, ast.Call) or function not in TERMS:
        return call.column(tree)
    method = getattr(call, function)
    signature, keywords = inspect.signature(method), {k.arg or "**": k.value for k in tree.keywords}
    try:
        signature.bind(*tree.args, **keywords)
    except TypeError:
        listed = (p.name + "=" * (p.kind is p.KEYWORD_ONLY) for p in signature.parameters.values())
        raise not_allowed(tree, f"but {function} takes ({', '.join(listed)})") from None
    factor: Factor = method(*tree.args, **keywords)
    return factor
