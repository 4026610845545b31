"""What one fit and many fits share: their columns, their basis and their pickles."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from .. import _core
from .._basis.basis import Basis, present, wrap
from .._input.data import Names, read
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
    by: str | None = None  # The column of X that those keys came from.
    weights: str | bool = False  # The name of their column, or else whether there were any.
    keys: tuple[str, ...] = ()  # The columns that the errors read, whose gaps dropped rows too.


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
    def _uses(self) -> dict[int, bool]:
        """The columns that it reads, each with whether it is read only as a category."""
        predictor = self._core.predictor
        return wrap(predictor.basis())._reads(self._names, predictor.inputs())

    def _table(self, X: Any, only: set[int] | None = None, by_name: bool = True) -> Any:
        def reads(_: Names, count: int) -> dict[int, bool]:
            uses = self._uses.items()
            return {j: use for j, use in uses if j < count and (only is None or j in only)}

        names = self._names if by_name else None
        return read(X, "X", names, reads=reads, gaps=self._core.predictor.drops_missing)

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
