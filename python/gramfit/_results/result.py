"""What one fit and many fits share: their columns, their basis and their pickles."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from .. import _core
from .._basis.basis import Basis, present, wrap
from .._input.data import Names, Table, Use, frame_of, is_numeric_array, read
from .._input.rows import RowReader
from .._io.versions import FORMAT_VERSION, require_known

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


class Context(NamedTuple):
    """What Python knows about a fit's inputs and the kernel does not."""

    target_names: Names
    flat: bool  # y was one-dimensional.
    streamed: bool = False
    library: str = "pandas"  # That of the caller's frame.
    factors: tuple[Any, ...] = ()  # The name, or else the position, of each that was absorbed.
    index: Any = None  # Of many fits: a pandas index of the rows, or the groups' keys.
    by: Any = None  # The name of the column of X that those keys came from, or a tuple of names.
    weights: str | bool = False  # The name of their column, or else whether there were any.
    keys: tuple[Any, ...] = ()  # The columns that the errors read, whose gaps dropped rows too.
    dated: tuple[tuple[int, str], ...] = ()  # As in `Table`.
    levels: tuple[Any, ...] = ()  # Of each absorbed factor: see `Key.typed_levels`.
    key_columns: tuple[
        tuple[str | None, Any], ...
    ] = ()  # The groups' keys, in the caller's library.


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
        return RowReader(self._names, self._uses) if self._names else None

    def _frame(self, X: Any) -> Any:
        """New rows as `as_table` returns them. A dict or series may also be one row."""
        names = self._names or ()
        return frame_of(X, "X", [names[j] for j in self._uses] if names else ()) or X

    def _table(self, X: Any, only: set[int] | None = None, by_name: bool = True) -> Table:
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
    def feature_names(self) -> list[str]:
        """A name for each of the M coefficients."""
        names: list[str] = self._core.feature_names()
        return names

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a fit cannot be changed, so {name} cannot be set")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"a fit cannot be changed, so {name} cannot be deleted")

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (FORMAT_VERSION, _core.store_fit(self._core), self._context._asdict())


def restore(version: int, stored: dict[str, Any], known: dict[str, Any]) -> Result:
    """Pickles name this function."""
    require_known(version, "the pickled fit")
    return _KINDS[stored["kind"]]._of(_core.restore_fit(stored), Context(**known))
