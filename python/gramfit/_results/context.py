"""What Python knows about a fit's inputs and the kernel does not."""

from typing import Any, NamedTuple

from .._input.absorbed import Slopes
from .._input.data import Names


class Context(NamedTuple):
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
    levels: tuple[Any, ...] = ()  # Of each absorbed key: see `Key.typed_levels`.
    key_columns: tuple[
        tuple[str | None, Any], ...
    ] = ()  # The groups' keys, in the caller's library.
    formula: str | None = None
    derived: tuple[tuple[str, str], ...] = ()  # The name and the source of each column it computes.
    offset: str | None = None  # The name of its column.
    intercept: bool | None = None  # What the formula says of one.
    slopes: tuple[Any, ...] = ()  # The fields of each `Slopes` that was absorbed.

    @property
    def effects(self) -> list[Any]:
        """The names of all that was absorbed."""
        return [*self.factors, *(name for each in self.slopes for name in Slopes(*each).labels())]
