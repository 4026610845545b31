"""What every basis can do: be placed, joined, compared and stored."""

from typing import Any

import numpy as np

from .. import _core
from .._input.arrays import Array, as_whole, read_only
from .._input.data import Names, Use, read
from .._io.versions import FORMAT_VERSION, require_known

_KINDS: dict[str, type["Basis"]] = {}


class Basis:
    """A map from the D columns of X to the M features that get a coefficient.

    This is what `Polynomial`, `BSpline` and the others share. Bases are immutable. ``a + b`` puts
    the features of two side by side. ``a * b`` has every product of a feature of ``a`` and one of
    ``b``, with ``a``'s index running slowest. ``a.on(columns)`` applies a basis to some columns
    only. ``a(X)`` returns the matrix of features Φ itself, of shape (N, M).

    Examples
    --------
    >>> basis = gf.Polynomial(2).on(0) + gf.Linear().on(1)
    >>> basis([[3.0, 5.0]])
    array([[3., 9., 5.]])
    """

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            _KINDS[kind] = cls

    def _set(self, **arguments: Any) -> None:
        """The kernel checks the values."""
        kind = next(kind for kind, known in _KINDS.items() if isinstance(self, known))
        self.__dict__.update(arguments, _built=_core.Basis({"kind": kind} | arguments))

    @property
    def _core(self) -> _core.Basis:
        # A sum is joined when it is first used, or one of many terms would take quadratic time.
        if "_built" not in self.__dict__:
            parts, waiting = [], [self]
            while waiting:
                if "_built" in (fields := waiting.pop().__dict__):
                    parts.append(fields["_built"])
                else:
                    waiting += fields["_summands"][::-1]
            self.__dict__["_built"] = _core.Basis.join(parts)
        built: _core.Basis = self.__dict__["_built"]
        return built

    def _reads(self, names: Names, count: int) -> dict[int, Use]:
        """See `Reads`. The columns come term by term."""
        uses: dict[int, Use] = {}
        for leaf in self._core.leaves(names or (), count):
            category = leaf.category
            for j in leaf.inputs:
                uses[j] = uses.get(j, "key") if category else "days"
        return uses

    def _names(self) -> list[str]:
        """The columns that it is placed on by name."""
        names, waiting = [], [self._core.describe()]
        while waiting:
            part = waiting.pop()
            names += [column for column in part.get("columns", ()) if isinstance(column, str)]
            waiting += [part["basis"]] if "basis" in part else part.get("parts", [])
        return names

    def _extent(self, position: int) -> tuple[float, float] | None:
        """The range of one of its inputs over which it is worth drawing, if it knows one."""
        return None

    def on(self, columns: Any) -> "Basis":
        """Return this basis, applied to some columns of X only.

        Parameters
        ----------
        columns : int, str, or a list of those
            Positions or names. A fit raises ValueError if X lacks one.

        Examples
        --------
        >>> gf.Linear().on([2, 0])([[1.0, 2.0, 3.0]])
        array([[3., 1.]])
        """
        listed = [columns] if isinstance(columns, str) or not np.iterable(columns) else columns
        chosen = [str(c) if isinstance(c, str) else as_whole(c, "a column") for c in listed]
        return wrap(self._core.on(chosen))

    def shrunk(self) -> "Basis":
        """Return this basis as a random effect: one term whose coefficients are pulled towards 0.

        Its penalty ‖w‖² has a λ of its own, which `additive` chooses. The other estimators raise
        ValueError for such a term.

        Examples
        --------
        >>> basis = gf.Linear().on("price") + gf.Categorical().on("shop").shrunk()
        """
        return wrap(self._core.shrunk())

    def __add__(self, other: "Basis") -> "Basis":
        if not isinstance(other, Basis):
            return NotImplemented
        total = object.__new__(Basis)
        total.__dict__["_summands"] = [self, other]
        return total

    def __mul__(self, other: "Basis") -> "Basis":
        return wrap(self._core.times(other._core)) if isinstance(other, Basis) else NotImplemented

    def __call__(self, X: Any) -> Array:
        return self._core.evaluate(read(X, "X", reads=self._reads).data)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a basis cannot be changed; make a new one to set {name}")

    def __eq__(self, other: object) -> bool:
        return self._core.equals(other._core) if isinstance(other, Basis) else NotImplemented

    def __hash__(self) -> int:
        return hash(Basis)

    def __repr__(self) -> str:
        return _show(self._core.describe())

    def _show_term(self, arguments: dict[str, Any]) -> list[str]:
        def short(value: Any) -> str:
            if isinstance(value, np.ndarray):
                return repr(value.tolist()) if value.size <= 6 else f"<{len(value)} points>"
            return str(getattr(value, "__name__", repr(value)))

        # The first two arguments go by position.
        shown = (name for name in arguments if name != "names")
        return [f"{name}=" * (i > 1) + short(getattr(self, name)) for i, name in enumerate(shown)]

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (FORMAT_VERSION, self._core.describe())


def wrap(core: _core.Basis) -> Basis:
    """The kernel's basis, as any that is made of others."""
    basis = object.__new__(Basis)
    basis.__dict__["_built"] = core
    return basis


def present(core: _core.Basis) -> Basis:
    """The same, but a single term gets its own class and attributes."""
    arguments = core.describe()
    basis = object.__new__(_KINDS.get(arguments.pop("kind"), Basis))
    basis.__dict__["_built"] = core
    for name, value in arguments.items() if type(basis) is not Basis else ():
        if isinstance(value, np.ndarray):
            value = read_only(value[:, 0] if value.shape[1:] == (1,) else value)
        basis.__dict__[name] = value
    return basis


def _show(description: dict[str, Any], within: tuple[str, ...] = ()) -> str:
    """The kinds in ``within`` get brackets."""
    kind, joined = description["kind"], ("sum", "product")
    if kind in ("on", "rest"):
        columns = description["columns"]
        text = f"{_show(description['basis'])}.on({columns[0] if len(columns) == 1 else columns!r})"
    elif kind == "shrunk":
        text = f"{_show(description['parts'][0], joined)}.shrunk()"
    elif kind in joined:
        sign = " + " if kind == "sum" else " * "
        text = sign.join(_show(part, ("sum",)) for part in description["parts"])
    else:
        term = present(_core.Basis(description))
        arguments = {name: value for name, value in description.items() if name != "kind"}
        text = f"{type(term).__name__}({', '.join(term._show_term(arguments))})"
    return f"({text})" if kind in within else text


def check_basis(basis: Any) -> Basis | None:
    if basis is not None and not isinstance(basis, Basis):
        raise TypeError(f"basis is {basis!r}; give a basis such as gf.Polynomial(2) or gf.Custom")
    return basis


def restore(version: int, description: dict[str, Any]) -> Basis:
    """Pickles name this function."""
    require_known(version, "the pickled basis")
    return present(_core.Basis(description))
