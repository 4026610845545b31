"""One row as a dict, which a server may ask a fit about for every request."""

from typing import Any

import numpy as np

from .data import Table, Use
from .keys import Dictionary

_NUMBERS = {float, int, bool, np.float64, np.float32}
_EXACT = 2**53


class RowReader:
    """Reads a row of plain numbers and text in a few microseconds, with no frame in between."""

    def __init__(self, names: tuple[str, ...], uses: dict[int, Use]) -> None:
        self._names = names
        self._places = np.array(sorted(uses), np.intp)
        self._used = [names[j] for j in sorted(uses)]
        self._keys = [(i, j) for i, j in enumerate(sorted(uses)) if uses[j] == "key"]

    def __call__(self, row: dict[str, Any]) -> Table | None:
        """None leaves anything else, and every complaint, to the reader of frames."""
        values: list[Any] = list(map(row.get, self._used))
        dictionaries = {}
        for i, j in self._keys:
            if type(values[i]) is str and values[i]:
                dictionaries[j], values[i] = Dictionary([values[i]]), 0.0
        kinds = set(map(type, values))
        if not kinds <= _NUMBERS or (int in kinds and not max(map(abs, values)) < _EXACT):
            return None
        matrix = np.array([values], np.float64)
        if len(values) < len(self._names):
            matrix, used = np.zeros((1, len(self._names))), matrix
            matrix[0, self._places] = used[0]
        return Table((self._names, matrix, dictionaries), self._names, False)
