"""Finds the columns that a basis names."""

from collections.abc import Iterable

from .._input.data import Names
from .._warnings import listing


class Columns:
    """The columns that a basis is given: their names if they have any, and where they lie in X."""

    def __init__(self, names: Names, places: Iterable[int] = ()) -> None:
        self.names = names
        self.places = list(places)  # Empty where only the kernel knows how many there are.
        self._positions: dict[str, list[int]] = {}

    def positions(self, column: int | str) -> list[int]:
        """There are several for the name of a column whose cells are arrays."""
        if self.names is None:
            if isinstance(column, str):
                raise ValueError(
                    f"the basis reads the column {column!r} but X has no column names; "
                    "pass a data frame, or give the column's position"
                )
            return [column]
        if isinstance(column, int) and -len(self.names) <= column < len(self.names):
            return [column]
        if not self._positions:
            for j, name in enumerate(self.names):
                if name.endswith("]"):
                    self._positions.setdefault(name.rpartition("[")[0], []).append(j)
            self._positions |= {name: [j] for j, name in enumerate(self.names)}
        if isinstance(column, int) or column not in self._positions:
            raise ValueError(
                f"the basis reads the column {column!r}; choose from {listing(self.names)}"
            )
        return self._positions[column]

    def label(self, position: int) -> int | str:
        """How a basis is best placed on this column."""
        unique = self.names and self.names.count(self.names[position]) == 1
        return self.names[position] if self.names and unique else position

    def subset(self, positions: list[int]) -> "Columns":
        names = None if self.names is None else tuple(self.names[j] for j in positions)
        count = len(self.places)  # The kernel refuses a position beyond it.
        return Columns(names, (self.places[j] for j in positions if -count <= j < count))
