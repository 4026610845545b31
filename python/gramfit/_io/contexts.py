"""The stored form of a fit's `Context`, which docs/saving.md describes."""

from typing import Any

import numpy as np

from .. import _core
from .._results.context import Context
from .typed import Describer, restored


def describe(context: Context) -> tuple[dict[str, Any], dict[str, Any]]:
    """Also returns the fields that have lost some type in it, which a pickle can still keep."""
    stored, inexact = {}, {}
    for name, value in context._asdict().items():
        default = Context._field_defaults.get(name, ...)
        if type(value) is type(default) and value == default:
            continue
        stored[name] = (describer := Describer())(value)
        if not describer.exact:
            inexact[name] = value
    return stored, inexact


def _targets(core: Any) -> int:
    return int(np.shape(core.intercept)[-1])


def _of_cpp(kind: str, core: Any) -> Context:
    """C++ saves no context. These names are those of `LoadedFit::inputs`."""
    context = Context(None, _targets(core) == 1)
    if kind == "GroupedFits":
        keys = core.keys
        return context._replace(
            index=np.array(keys, object if len(set(map(type, keys))) > 1 else None)
        )
    if kind == "RollingFits":
        return context
    counts = (each.slopes.shape[1] // _targets(core) for each in core.absorbed_slopes)
    slopes = (
        ((f"key{s}",), tuple(f"slope{s}_{j}" for j in range(count)), None)
        for s, count in enumerate(counts)
    )
    return context._replace(factors=tuple(range(len(core.absorbed))), slopes=tuple(slopes))


def _all_are(values: Any, kind: Any) -> bool:
    return type(values) is tuple and all(isinstance(value, kind) for value in values)


def _are_pairs(values: Any, first: Any, second: Any) -> bool:
    return _all_are(values, tuple) and all(
        isinstance(a, first) and isinstance(b, second) for a, b in values
    )


def _impossible_fields(c: Context, kind: str, core: Any) -> list[str]:
    many, k, inputs = isinstance(core, _core.ManyFits), _targets(core), core.predictor.inputs()
    fits = len(core.intercept) if many else 0
    absorbed, sloped = ([], []) if many else (core.absorbed, core.absorbed_slopes)
    sizes = [len(each.effects) for each in absorbed] + [len(each.slopes) for each in sloped]
    names = c.target_names
    possible = {
        "target_names": names is None or (_all_are(names, str) and len(names) == k),
        "flat": c.flat is False or (c.flat is True and k == 1),
        "library": c.library in ("numpy", "pandas", "polars", "pyarrow"),
        "factors": type(c.factors) is tuple and len(set(c.factors)) == len(absorbed),
        "index": kind != "GroupedFits"
        if c.index is None
        else len(c.index) == fits == c.index.shape[0],
        "by": c.by is None or type(c.by) is str or _all_are(c.by, str),
        "weights": isinstance(c.weights, str | bool),
        "keys": type(c.keys) is tuple,
        "dated": _are_pairs(c.dated, int, str) and all(0 <= j < inputs for j, _ in c.dated),
        "levels": _all_are(c.levels, np.ndarray | None)
        and all(
            own is None or own.shape == (size,)
            for own, size in zip(c.levels, sizes, strict=bool(c.levels))
        ),
        "key_columns": all(column.shape == (fits,) for _, column in c.key_columns),
        "formula": isinstance(c.formula, str | None),
        "derived": _are_pairs(c.derived, str, str),
        "offset": isinstance(c.offset, str | None),
        "slopes": all(
            _all_are(key + own, str | int) and len(own) * k == each.slopes.shape[1]
            for (key, own, _), each in zip(c.slopes, sloped, strict=True)
        ),
    }
    return [name for name, fine in possible.items() if not fine]


def context_of(stored: Any, kind: str, core: Any, source: str) -> Context:
    if stored is None:
        return _of_cpp(kind, core)
    try:
        context = Context(**{name: restored(value) for name, value in stored.items()})
        if wrong := _impossible_fields(context, kind, core):
            raise ValueError(f"its {wrong[0]!r} is impossible")
    except ImportError:
        raise
    except Exception as error:  # A false description can trip NumPy or pandas in any way.
        raise ValueError(f"{source} is damaged: {error}; restore it from a copy") from error
    return context
