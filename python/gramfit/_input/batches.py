"""Reads each batch of scanned data as a call on its own rows would be read."""

import numbers
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .absorbed import factors_of
from .call import Call, Link, read_call
from .data import frame_of
from .named import is_name, key_of
from .options import Options, Settings
from .sources import Source

# The settings that have a value for each row, and what they are without any.
OF_ROWS: Settings = dict.fromkeys(("weights", "offset", "time", "by"))
OF_ROWS |= dict.fromkeys(("clusters", "absorb", "slopes"), ())

Pair = tuple[str, str]


def require_name(role: str, value: Any) -> None:
    if value is not None and not is_name(value):
        raise TypeError(
            f"{role} is a {type(value).__name__}, but X is scanned, in no promised order; make "
            f"{role} a column of X and give its name, or load X into memory"
        )


@dataclass
class BatchReader:
    """It holds no rows, so it can be sent to a worker."""

    empty: Any  # As in `Source`, and so is `cv`.
    cv: Any
    given: dict[str, Any]  # The target, the weights and the offset; None where a batch has them.
    paired: tuple[str, ...]  # Those that it has.
    options: Options
    roles: Any
    link: Link | None
    fixed: dict[Pair, bool] = field(default_factory=dict)  # As in `Frame`.

    def _outline(self) -> Any:
        frame = frame_of(self.empty, "X")
        assert frame is not None
        frame.fixed = self.fixed
        return frame

    def _asked(self) -> Any:
        """Reads the call with no rows, to see what it asks of them."""
        frame = self._outline()
        self._call(dict.fromkeys(self.paired, np.empty(0)) | {"X": frame})
        return frame

    def columns(self) -> list[str]:
        return [] if self.empty is None else list(self._asked().asked_labels())

    def _call(self, batch: dict[str, Any]) -> tuple[Call, Any]:
        X, given = batch["X"], self.given | batch
        folds = None if self.cv is None else key_of(X, self.cv, "cv").read(named=False)
        link = self.link and self.link._replace(offset=given["offset"])
        options = self.options | Options(weights=given["weights"])
        return read_call(X, given["y"], options, roles=self.roles, link=link), folds

    def _filled(self, X: Any, first_row: int) -> Any:
        return X if self.empty is None else self._outline().filled(frame_of(X, "X"), first_row)

    def read(self, batch: dict[str, Any], first_row: int) -> tuple[Call, Any]:
        """Returns its folds too."""
        return self._call(batch | {"X": self._filled(batch["X"], first_row)})

    def values_by_level(self, batch: dict[str, Any], first_row: int) -> Any:
        """What this batch says of `fixed`, for `merge_values_by_level`."""
        from .._formula.model import value_by_level

        frame = self._filled(batch["X"], first_row)
        for name, compute in self._asked().derived.items():
            frame.derive(name, compute)
        return {pair: value_by_level(frame, *pair) for pair in self.fixed}

    def settle(self, values: Any) -> None:
        self.fixed |= {pair: found is not None for pair, found in values.items()}


def merge_values_by_level(parts: Any) -> dict[Pair, dict[Any, Any] | None]:
    merged: dict[Pair, dict[Any, Any] | None] = {}
    for part in parts:
        for pair, own in part.items():
            seen = merged.setdefault(pair, {})
            if (
                seen is None
                or own is None
                or any(seen.setdefault(*it) != it[1] for it in own.items())
            ):
                merged[pair] = None
    return merged


def for_kernel(call: Call, folds: Any) -> tuple[Any, ...]:
    own = {name: call.settings.get(name) for name in (*OF_ROWS, "errors")}
    return call.X, call.y, own, folds


def reader_of(
    source: Source, y: Any, options: Options, roles: Any, link: Link | None
) -> tuple[BatchReader, dict[str, Any]]:
    """Also returns the arguments that have rows of their own, which only Dask can pair with X."""
    given = {"y": y, "weights": options.get("weights"), "offset": link and link.offset}
    paired = {
        role: value
        for role, value in given.items()
        if not (value is None or is_name(value) or isinstance(value, numbers.Real))
    }
    keys = [("absorb", factor) for _, factor in factors_of(options.get("absorb"))]
    keys += [("errors", getattr(options.get("errors"), n, None)) for n in ("a", "b", "c", "time")]
    for role, value in keys + (list(paired.items()) if source.collection is None else []):
        require_name("a key of errors" if role == "errors" else role, value)
    reader = BatchReader(
        source.empty,
        source.cv,
        given | dict.fromkeys(paired),
        tuple(paired),
        options | Options(weights=None),
        roles,
        link and link._replace(offset=None),
    )
    return reader, paired
