"""What one fit and many fits share: their columns, their basis and their stored form."""

import os
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Any, Self, TypeVar

from .. import _core
from .._basis.basis import Basis, present, wrap
from .._basis.terms import Linear
from .._input.arrays import Array
from .._input.data import Names, Table, Use, frame_of, is_numeric_array, read
from .._input.named import has_column
from .._input.rows import RowReader
from .._io.versions import FORMAT_VERSION, require_known
from .context import Context

T = TypeVar("T")
_KINDS: dict[str, type["Result"]] = {}


def once(method: Callable[[Any], T]) -> Callable[[Any], T]:
    """Keep the result. Python 3.11's cached_property holds a lock, which a fork can leave held."""
    key = f"_kept_{method.__name__}"

    @wraps(method)
    def kept(self: Any) -> T:
        known: dict[str, T] = self.__dict__
        return known[key] if key in known else known.setdefault(key, method(self))

    return kept


def uses_of(basis: Basis, names: Names, count: int, context: Context) -> dict[int, Use]:
    """How new rows are read. Dates in place of the numbers that were fitted would be a mistake."""
    dated = dict(context.dated)
    uses = basis._reads(names, count)
    return {j: use if use == "key" or j in dated else "number" for j, use in uses.items()}


class Result:
    if TYPE_CHECKING:  # Annotations would show in help().
        _core: Any
        _context: Context

    def __init_subclass__(cls) -> None:
        _KINDS.setdefault(cls.__name__, cls)

    def __init__(self) -> None:
        raise TypeError("fits come from the estimators, such as gf.ridge and gf.rolling")

    @classmethod
    def _of(cls, core: Any, context: Context) -> Self:
        result = object.__new__(cls)
        fields = result.__dict__
        fields["_core"], fields["_context"] = core, context
        return result

    def _checked(self) -> Self:
        """Warn of what the kernel reports."""
        return self

    @property
    @once
    def _names(self) -> Names:
        return tuple(self._core.predictor.names()) or None

    @property
    @once
    def _uses(self) -> dict[int, Use]:
        predictor = self._core.predictor
        return uses_of(wrap(predictor.basis()), self._names, predictor.inputs(), self._context)

    @property
    @once
    def _row_reader(self) -> RowReader | None:
        return RowReader(self._names, self._uses) if self._names and not self._derives else None

    @property
    @once
    def _derives(self) -> bool:
        """Whether predictions need columns that the formula computes."""
        derived = dict(self._context.derived)
        return bool(self._context.offset) or any(name in derived for name in self._names or ())

    def _frame(self, X: Any) -> Any:
        """New rows as `as_table` returns them. A dict or series may also be one row."""
        names = self._names or ()
        known = [names[j] for j in self._uses] if names else []
        if not (derived := self._context.derived):
            return frame_of(X, "X", known) or X
        from .._formula.derived import add_columns, gaps_in, sources_of

        sources = {name: sources_of(source) for name, source in derived}
        known = [source for name in known for source in sources.get(name, [name])]
        if (frame := frame_of(X, "X", known)) is None:
            return X
        drops = self._core.predictor.drops_missing
        add_columns(frame, derived, lambda rows: gaps_in(rows, known if drops else ()))
        return frame

    def _require_sources(self, frame: Any, names: Iterable[str | None]) -> None:
        """Raise unless the table has what these columns are computed from."""
        from .._formula.derived import sources_of

        derived = dict(self._context.derived)
        for name in names:
            if name is None or name not in derived or has_column(frame, name):
                continue
            lacking = [s for s in sources_of(derived[name]) if not has_column(frame, s)]
            raise ValueError(
                f"X lacks the column {(lacking or [name])[0]!r}, which the formula needs for "
                f"{name}; pass a table of the raw columns, by name"
            )

    def _offset(self, X: Any) -> Table | None:
        if (name := self._context.offset) is None:
            return None
        self._require_sources(frame := self._frame(X), [name])
        table = read(frame, "the offset", [name])
        if not self._core.predictor.drops_missing:
            Linear()(table)  # It refuses a gap.
        return table

    def _with_offset(self, values: Array, X: Any) -> Array:
        """Predictions of shape (N, K), plus the offset of their rows."""
        return values if (offset := self._offset(X)) is None else values + offset.dense()

    def _table(self, X: Any, only: set[int] | None = None, by_name: bool = True) -> Table:
        if self._context.derived and self._derives and not isinstance(X, Table):
            needed = [n for j, n in enumerate(self._names or ()) if only is None or j in only]
            self._require_sources(X := self._frame(X), needed)
        if is_numeric_array(X):
            return Table(X, None, X.ndim == 1)
        if type(X) is dict and (reader := self._row_reader) and (row := reader(X)):
            return row

        def reads(*_: Any) -> dict[int, Use]:
            return {j: use for j, use in self._uses.items() if only is None or j in only}

        names, gaps = self._names if by_name else None, self._core.predictor.drops_missing
        return read(self._frame(X), "X", names, reads=reads, gaps=gaps)

    @property
    @once
    def basis(self) -> Basis:
        """The basis, with all that it learnt from the data filled in."""
        return present(self._core.predictor.basis())

    @property
    def formula(self) -> str | None:
        """The formula that was fitted, or None."""
        return self._context.formula

    @property
    def feature_names(self) -> list[str]:
        """A name for each of the M coefficients."""
        names: list[str] = self._core.feature_names()
        return names

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a fit cannot be changed, so {name} cannot be set")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"a fit cannot be changed, so {name} cannot be deleted")

    def _encoded(self, keeps_customs: bool) -> tuple[bytes, list[Any], dict[str, Any]]:
        from .._io.contexts import describe

        context, inexact = describe(self._context)
        data, customs = _core.encode_fit(self._core, context, keeps_customs)
        return data, customs, inexact

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to a file, which `load` reads, and in C++ ``gramfit::load``.

        The file holds no code and no rows. A crash leaves the old file or the new one.

        Parameters
        ----------
        path : str or path
            The file's name, which by custom ends in ``.gramfit``.

        Raises
        ------
        ValueError
            If the basis holds a `Custom` function, which only a pickle can store.
        """
        from .._io.system import replacing

        data, _, _ = self._encoded(keeps_customs=False)
        with replacing(path) as file:
            file.write(data)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (FORMAT_VERSION, *self._encoded(keeps_customs=True))


def result_of(kind: str, core: Any, context: Context) -> Result:
    return _KINDS[kind]._of(core, context)


def decode(data: bytes, source: str, customs: list[Any], inexact: dict[str, Any]) -> Result:
    from .._io.contexts import context_of

    kind, core, stored = _core.decode_fit(data, source, customs)
    return result_of(kind, core, context_of(stored, kind, core, source)._replace(**inexact))


def restore(version: int, data: bytes, customs: list[Any], inexact: dict[str, Any]) -> Result:
    """Pickles name this function. They hold the bytes of a file, and the objects that it cannot."""
    require_known(version, "the pickled fit")
    return decode(data, "the pickled fit", customs, inexact)
