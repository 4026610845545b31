"""What the estimators take as ``absorb``: factors, and slopes for each level of a key."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._basis.basis import Basis
from .arrays import is_sparse
from .data import Use, read
from .keys import Key
from .named import has_column, is_combination, key_of
from .series import as_series

Column: TypeAlias = str | int


@dataclass(frozen=True)
class Slopes:
    """Columns of X. The inputs that are ``dated`` were dates when they were fitted."""

    key: tuple[Column, ...]
    inputs: tuple[Column, ...]
    dated: tuple[int, ...] | None = None

    def labels(self) -> list[str]:
        """One for each input, as a formula writes it."""

        def label(column: Column) -> str:
            return column if isinstance(column, str) else f"x{column}"

        return [f"{':'.join(map(label, self.key))}[{label(each)}]" for each in self.inputs]


def _parts(description: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    if description["kind"] != kind:
        return [description]
    return [leaf for part in description["parts"] for leaf in _parts(part, kind)]


def _slopes_in(basis: Basis) -> Iterator[Slopes]:
    for summand in _parts(basis._core.describe(), "sum"):
        factors = _parts(summand, "product")
        keys, inputs = (
            [f["columns"] for f in factors if f.get("basis", {}).get("kind") == kind]
            for kind in ("categorical", "linear")
        )
        if not keys or len(inputs) != 1 or len(factors) != len(keys) + 1:
            raise ValueError(
                f"absorb holds {basis!r:.100}; name a factor by its column, and write its slopes "
                'as gf.Categorical().on("firm") * gf.Linear().on("year")'
            )
        yield from (Slopes(key, tuple(inputs[0])) for key in itertools.product(*keys))


def _named(absorb: Any) -> list[tuple[Any, Any]]:
    several = isinstance(absorb, list | tuple) and all(
        isinstance(f, str) or hasattr(f, "__len__") for f in absorb
    )
    # Names do not repeat, so a list of texts that do has a label for each row.
    if several and all(isinstance(f, str) for f in absorb):
        several = len(set(absorb)) == len(absorb)
    names = [
        f if isinstance(f, str) else tuple(f) if is_combination(f) else getattr(f, "name", None)
        for f in (absorb if several else [absorb])
    ]
    unique = [name if name and names.count(name) == 1 else i for i, name in enumerate(names)]
    return list(zip(unique, absorb if several else [absorb], strict=True))


def _is_slopes(entry: Any) -> bool:
    return isinstance(entry, Basis | Slopes)


def factors_of(absorb: Any) -> list[tuple[Any, Any]]:
    """Each factor's name, or else its position, and what stands for it."""
    if absorb is None or _is_slopes(absorb):
        return []
    if isinstance(absorb, dict):
        return [pair for pair in absorb.items() if not _is_slopes(pair[1])]
    if getattr(absorb, "ndim", 1) == 2 or hasattr(absorb, "columns"):
        labels = getattr(absorb, "column_names", getattr(absorb, "columns", None))
        return list(enumerate(absorb.T)) if labels is None else [(n, absorb[n]) for n in labels]
    listed = isinstance(absorb, list | tuple)
    return _named(list(itertools.filterfalse(_is_slopes, absorb)) if listed else absorb)


def slopes_of(absorb: Any) -> list[Slopes]:
    """One for each key, with all of its inputs."""
    entries = absorb.values() if isinstance(absorb, dict) else absorb
    inputs: dict[tuple[Column, ...], tuple[Column, ...]] = {}
    for entry in filter(
        _is_slopes, entries if isinstance(absorb, dict | list | tuple) else [absorb]
    ):
        for each in [entry] if isinstance(entry, Slopes) else _slopes_in(entry):
            inputs[each.key] = tuple(dict.fromkeys(inputs.get(each.key, ()) + each.inputs))
    return [Slopes(*pair) for pair in inputs.items()]


def _column_at(X: Any, position: int) -> Any:
    if not hasattr(X, "series") and not is_sparse(X):
        X = np.asanyarray(X, None if hasattr(X, "dtype") else object).reshape(len(X), -1)
    count = len(X.names) if hasattr(X, "series") else X.shape[-1]
    if not -count <= position < count:
        raise ValueError(
            f"absorb reads column {position} but X has {count}; choose from 0 to {count - 1}"
        )
    if hasattr(X, "series"):
        return X.names[position] if X.named else X.series(X.names[position], "absorb")
    return X.tocsr()[:, [position]].toarray()[:, 0] if is_sparse(X) else X[:, position]


def read_slopes(X: Any, slopes: Slopes, gaps: bool) -> tuple[Slopes, Key, Any]:
    """Return them as the fit remembers them, their key, and their inputs as the kernel reads them.

    Named columns are then no features.
    """
    given = (*slopes.key, *slopes.inputs)
    if lacking := [c for c in given if isinstance(c, str) and not has_column(X, c)]:
        raise ValueError(
            f"X lacks the column {lacking[0]!r} of the absorbed slopes {slopes.labels()[0]}; "
            "pass a table that has it"
        )
    found = [c if isinstance(c, str) else _column_at(X, c) for c in given]
    keys, inputs = found[: len(slopes.key)], found[len(slopes.key) :]

    def uses(_: Any, count: int) -> dict[int, Use]:
        dated = range(count) if slopes.dated is None else slopes.dated
        return {j: "days" if j in dated else "number" for j in range(count)}

    if getattr(X, "named", False):
        if targets := X.targets.intersection(inputs):
            raise ValueError(
                f"absorb has slopes on {min(targets)!r}, which is the target; use another"
            )
        table = read(X, "absorb", X.take(inputs, "absorb"), reads=uses, gaps=gaps)
        slopes, key = Slopes(tuple(keys), table.names or ()), key_of(X, tuple(keys), "absorb")
    else:
        columns = {str(j): column for j, column in enumerate(inputs)}
        table = read(columns, "absorb", reads=uses, gaps=gaps)
        key = Key("absorb", (None,) * len(keys), tuple(map(as_series, keys)))
    return Slopes(slopes.key, slopes.inputs, tuple(dict(table.dated))), key, table.data
