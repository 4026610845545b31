"""What every basis can do: be placed, joined, compared and stored."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from .. import _core
from .._input.arrays import Array, as_whole
from .._input.data import Names, Reads, read
from .._io.versions import FORMAT_VERSION, require_known
from .selection import Columns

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

    _kind: ClassVar[str]
    _reads_labels: ClassVar[bool] = False
    _arguments: dict[str, Any]

    def __init_subclass__(cls) -> None:
        if "_kind" in cls.__dict__:
            _KINDS[cls._kind] = cls

    def _set(self, **arguments: Any) -> None:
        self.__dict__.update(arguments, _arguments=arguments)
        if not isinstance(self, _On):
            self._bind(None)  # The kernel checks the values.

    def _bind(self, names: Names) -> _core.Basis:
        """Return the kernel's basis, for columns of these names."""
        return self._make(Columns(names))

    def _reads(self, names: Names, count: int) -> dict[int, bool]:
        """See `Reads`. The columns come term by term."""
        uses: dict[int, bool] = {}
        for term, columns in self._leaves(Columns(names, range(count))):
            for place in term._places(columns):
                uses[place] = uses.get(place, True) and term._reads_labels
        return uses

    def _leaves(self, columns: Columns) -> Iterator[tuple["Basis", Columns]]:
        """The terms that it is made of, each with the columns that it is given."""
        yield self, columns

    def _kinds(self) -> Iterator["Basis"]:
        """The same terms, before there are columns to place them on."""
        inner = [
            v
            for value in self._describe().values()
            for v in (value if isinstance(value, list) else [value])
            if isinstance(v, Basis)
        ]
        return (term for part in inner for term in part._kinds()) if inner else iter([self])

    def _learnt(self, columns: Columns, lessons: Iterator[_core.Lesson]) -> "Basis":
        """Return it with what the kernel's basis holds, of which it takes its own lessons."""
        return self

    def _make(self, columns: Columns) -> _core.Basis:
        bound: _core.Basis = getattr(_core.Basis, self._kind)(*self._arguments.values())
        return bound

    def _places(self, columns: Columns) -> list[int]:
        return columns.places

    def _extent(self, position: int) -> tuple[float, float] | None:
        """The range of one of its inputs over which it is worth drawing, if it knows one."""
        return None

    def _pinned(self, names: list[str]) -> "Basis":
        """Return it with each term that is not yet placed on these columns."""
        return _Rest(self, names)

    def _counts_columns(self) -> bool:
        """Whether it finds some column of X by its position."""
        return False

    def _describe(self) -> dict[str, Any]:
        """Return what `_rebuild` needs."""
        return self._arguments

    @classmethod
    def _rebuild(cls, **arguments: Any) -> "Basis":
        return cls(**arguments)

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
        return _On(self, columns)

    def shrunk(self) -> "Basis":
        """Return this basis as a random effect: one term whose coefficients are pulled towards 0.

        Its penalty ‖w‖² has a λ of its own, which `additive` chooses. The other estimators raise
        ValueError for such a term.

        Examples
        --------
        >>> basis = gf.Linear().on("price") + gf.Categorical().on("shop").shrunk()
        """
        return _Shrunk([self])

    def __add__(self, other: "Basis") -> "Basis":
        return _Sum([self, other]) if isinstance(other, Basis) else NotImplemented

    def __mul__(self, other: "Basis") -> "Basis":
        return _Product([self, other]) if isinstance(other, Basis) else NotImplemented

    def __call__(self, X: Any) -> Array:
        data, names, _ = read(X, "X", reads=self._reads)
        return self._bind(names).evaluate(data)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a basis cannot be changed; make a new one to set {name}")

    def __eq__(self, other: object) -> bool:
        return describe(self) == describe(other) if isinstance(other, Basis) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._kind)

    def __repr__(self) -> str:
        def short(value: Any) -> str:
            if isinstance(value, np.ndarray):
                return repr(value.tolist()) if value.size <= 6 else f"<{len(value)} points>"
            return str(getattr(value, "__name__", repr(value)))

        # The first two arguments go by position.
        parts = [
            f"{name}=" * (i > 1) + short(v) for i, (name, v) in enumerate(self._arguments.items())
        ]
        return f"{type(self).__name__}({', '.join(parts)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (FORMAT_VERSION, describe(self))


class _On(Basis):
    _kind = "on"
    basis: Basis
    columns: list[int | str]

    def __init__(self, basis: Basis, columns: Any) -> None:
        listed = [columns] if isinstance(columns, str) or not np.iterable(columns) else columns
        chosen = [str(c) if isinstance(c, str) else as_whole(c, "a column") for c in listed]
        if not chosen:
            raise ValueError("columns is empty; give at least one")
        self._set(basis=basis, columns=chosen)

    def _positions(self, columns: Columns) -> list[int]:
        return [j for column in self.columns for j in columns.positions(column)]

    def _make(self, columns: Columns) -> _core.Basis:
        positions = self._positions(columns)
        return self.basis._make(columns.subset(positions)).on(positions)

    def _leaves(self, columns: Columns) -> Iterator[tuple[Basis, Columns]]:
        return self.basis._leaves(columns.subset(self._positions(columns)))

    def _learnt(self, columns: Columns, lessons: Iterator[_core.Lesson]) -> Basis:
        inner = self.basis._learnt(columns.subset(self._positions(columns)), lessons)
        return self if inner is self.basis else type(self)(inner, self.columns)

    def _pinned(self, names: list[str]) -> Basis:
        return self

    def _counts_columns(self) -> bool:
        return any(isinstance(column, int) for column in self.columns)

    def __repr__(self) -> str:
        inner = f"({self.basis!r})" if isinstance(self.basis, _Sum | _Product) else repr(self.basis)
        return f"{inner}.on({self.columns[0] if len(self.columns) == 1 else self.columns!r})"


class _Rest(_On):
    """A basis on all columns but those named as y or the weights."""

    _kind = "rest"

    def _make(self, columns: Columns) -> _core.Basis:
        # The kernel's fastest routes are for a basis that is not placed.
        if tuple(self.columns) == columns.names:
            return self.basis._make(columns)
        return super()._make(columns)


class _Joined(Basis):
    """A basis made of others, each of which is given the same columns."""

    @property
    def parts(self) -> list[Basis]:
        parts: list[Basis] = self.__dict__["_parts"]
        return parts

    def __init__(self, parts: list[Basis]) -> None:
        self.__dict__["_parts"] = parts

    def _describe(self) -> dict[str, Any]:
        return {"parts": self.parts}

    def _leaves(self, columns: Columns) -> Iterator[tuple[Basis, Columns]]:
        return (leaf for part in self.parts for leaf in part._leaves(columns))

    def _learnt(self, columns: Columns, lessons: Iterator[_core.Lesson]) -> Basis:
        return type(self)([part._learnt(columns, lessons) for part in self.parts])

    def _pinned(self, names: list[str]) -> Basis:
        return type(self)([part._pinned(names) for part in self.parts])

    def _counts_columns(self) -> bool:
        return any(part._counts_columns() for part in self.parts)


class _Sum(_Joined):
    _kind = "sum"

    @property
    def parts(self) -> list[Basis]:
        # Flattening at each + would make a long sum take quadratic time.
        flat, waiting = [], super().parts[::-1]
        while waiting:
            if isinstance(part := waiting.pop(), _Sum):
                waiting += part.__dict__["_parts"][::-1]
            else:
                flat.append(part)
        return flat

    def _make(self, columns: Columns) -> _core.Basis:
        return _core.Basis.join([part._make(columns) for part in self.parts])

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


class _Product(_Joined):
    _kind = "product"

    def _make(self, columns: Columns) -> _core.Basis:
        left, right = (part._make(columns) for part in self.parts)
        return left.times(right)

    def __repr__(self) -> str:
        return " * ".join(f"({p!r})" if isinstance(p, _Sum) else repr(p) for p in self.parts)


class _Shrunk(_Joined):
    _kind = "shrunk"

    def _make(self, columns: Columns) -> _core.Basis:
        return self.parts[0]._make(columns).shrunk()

    def __repr__(self) -> str:
        inner = self.parts[0]
        return (
            f"({inner!r}).shrunk()" if isinstance(inner, _Sum | _Product) else f"{inner!r}.shrunk()"
        )


def sum_of(parts: list[Basis]) -> Basis:
    return parts[0] if len(parts) == 1 else _Sum(parts)


def reads_of(basis: Any) -> Reads | None:
    """None stands for every column."""
    return None if (checked := check_basis(basis)) is None else checked._reads


def check_basis(basis: Any) -> Basis | None:
    if basis is not None and not isinstance(basis, Basis):
        raise TypeError(f"basis is {basis!r}; give a basis such as gf.Polynomial(2) or gf.Custom")
    return basis


def describe(value: Any) -> Any:
    """Return a basis as dicts and lists, which suit JSON unless it holds a function."""
    if isinstance(value, Basis):
        return {"kind": value._kind} | {key: describe(v) for key, v in value._describe().items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def rebuild(value: Any) -> Any:
    """The inverse of `describe`."""
    if isinstance(value, dict):
        return _KINDS[value["kind"]]._rebuild(
            **{k: rebuild(v) for k, v in value.items() if k != "kind"}
        )
    return [rebuild(item) for item in value] if isinstance(value, list) else value


def _unpickle(version: int, description: dict[str, Any]) -> Any:
    require_known(version, "the pickled basis")
    return rebuild(description)
