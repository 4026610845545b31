"""Opens the pickles of format versions 1 and 2.

They call ``_unpickle`` in one of four modules, and may name a class in a few others. This module
stands in for all of those. A fit was one flat dict, which is sorted here into its parts. What
version 1 lacks keeps the kernel's default, which is what it meant.
"""

import sys
from typing import Any

from .. import _core
from .._basis import basis
from .._results import result
from .._results.context import Context
from .._results.summary import Summary
from .._streaming import moments

_MODULES = "bases effects errors fits least_squares many_fits moments summary"
_ERRORS = ("classical", "HC0", "HC1", "HC2", "HC3", "clustered", "Newey-West")

Fields = dict[str, Any]


def register() -> None:
    sys.modules.update({f"gramfit._{name}": sys.modules[__name__] for name in _MODULES.split()})


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return Summary if name == "Summary" else getattr(sys.modules["gramfit"], name)


def _renamed(fields: Fields, **names: str) -> Fields:
    return {new: fields[old] for new, old in names.items() if old in fields}


def _functions(fields: Fields, stem: str) -> Fields:
    return _renamed(fields, high=f"{stem}_high", low=f"{stem}_low")


def _size(fields: Fields, name: str) -> int:
    return int(getattr(fields.get(name), "size", 0))


def _covariance(fields: Fields) -> Fields:
    parts = {"along_root": _functions(fields, "along_root")}
    if fields.get("null_tolerance"):
        parts["null"] = _renamed(fields, tolerance="null_tolerance", count="null_count")
        parts["null"]["along"] = {"high": fields["along_null"]}
    if _size(fields, "map"):
        parts["span"] = fields | _renamed(fields, flat="null_count")
    if _size(fields, "own_deviation"):
        parts["levels"] = {"deviation": fields["own_deviation"]}
    if _size(fields, "whitening_high"):
        parts["bread"] = {
            "root": fields["classical_root"],
            "whitening": _functions(fields, "whitening"),
        }
    return fields | parts


def _fit(kind: str, known: Fields, fields: Fields, labels: Fields) -> Any:
    """A part ignores the fields that are not its own."""
    described = known["basis"]._core.describe() if known["basis"] else {"kind": "linear"}
    predictor = _renamed(fields, centre="anchor", mean_response="level", threads="thread_limit")
    predictor |= _renamed(
        fields, **{n: n for n in ("has_intercept", "drops_missing", "effect_centre")}
    )
    predictor["layout"] = fields | {"basis": described, "names": known["names"]}
    predictor["predictions"] = _functions(fields, "predictions")
    stored = fields | {
        "kind": kind,
        "predictor": predictor,
        "report": fields | {"least_norm": not (known.get("bounded") or "Lasso" in kind)},
        "covariance": _covariance(fields)
        if "root" in fields and not fields.get("bounded")
        else None,
        "absorbed": [{"levels": a, "effects": b} for a, b in fields.get("effects", [])],
        "errors": _ERRORS[fields.get("errors", 0)],
        "lags": known.get("lags", 0),
        "n_rows": fields["count"] if isinstance(fields.get("count"), float) else float("nan"),
    }
    if kind == "LeastSquaresFit":
        clusters = fields.get("cluster_counts")
        df = min(clusters) - 1.0 if clusters else fields["df_resid"]
        stored["df_bands"] = [df] * len(fields["intercept"])
    context = {name: known[name] for name in Context._fields if name in known}
    context |= _renamed(labels, index="index", by="column")
    return result.result_of(kind, _core.restore_fit(stored), Context(**context))


def _unpickle(version: int, *state: Any) -> Any:
    match state:
        case [description]:
            return basis.restore(version, description)
        case [str(kind), known, fields]:
            return _fit(kind, known, fields, {})
        case [str(kind), known, labels, fields]:
            return _fit(kind, known, fields, labels)
    given, header, fields = state
    return moments.restore(version, fields | header | {"basis": given._core.describe()})
