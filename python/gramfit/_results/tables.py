"""Results as data frames of the caller's kind."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def make_frame(library: str, labels: Any, listed: Iterable[tuple[str, Any]]) -> Any:
    """The labels are a pandas index, or a list of named columns.

    Those columns are the index in pandas, and elsewhere come first.
    """
    keys = labels if isinstance(labels, list) else []
    columns: dict[str, Any] = {}
    for label, values in [*keys * (library != "pandas"), *listed]:
        while label in columns:  # A feature may be called "count".
            label += "_"
        boxed = isinstance(values, np.ndarray) and values.dtype.kind == "O"
        columns[label] = values.tolist() if boxed else values
    if library == "pandas":
        import pandas as pd

        levels = [pd.Index(values, name=name) for name, values in keys] or [labels]
        index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
        return pd.DataFrame(columns, index=index)
    import narwhals.stable.v2 as nw

    backend: Any = library
    return nw.from_dict(columns, backend=backend).to_native()


def estimates_of(fit: Any, estimates: Any = None) -> tuple[list[str], dict[str, Any]]:
    """The names of the coefficients, and each column of their table with shape (names, targets)."""
    names, targets, keep = (
        fit.feature_names,
        np.size(fit.intercept),
        int(fit._core.predictor.has_intercept),
    )
    table = {
        title: np.vstack(
            [np.reshape(first, (1, targets))[:keep], rest.reshape(len(names), targets)]
        )
        for title, (first, rest) in (estimates or fit._estimates()).items()
    }
    return ["intercept"] * keep + names, table


def coefficient_tests(fit: Any, level: float = 0.95) -> tuple[list[str], dict[str, Any]]:
    """The same with any tests and intervals, and without the terms that have their own penalty."""
    names, table = estimates_of(fit, fit._tests(level) if fit._core.has_covariance() else None)
    kept = [True] * fit._core.predictor.has_intercept
    kept += [term.lam_count == 0 for term in fit._summands for _ in range(term.count)]
    rows = np.flatnonzero(kept)
    return [names[row] for row in rows], {title: values[rows] for title, values in table.items()}


def with_targets(context: Any, rows: int, targets: int) -> list[tuple[str, Any]]:
    """The column that tells the targets apart, if there may be several."""
    return (
        [] if context.flat else [("target", np.tile(context.target_names or range(targets), rows))]
    )


def coefficient_frame(fit: Any) -> Any:
    (names, table), targets = estimates_of(fit), np.size(fit.intercept)
    columns = with_targets(fit._context, len(names), targets)
    columns += [(title, values.ravel()) for title, values in table.items()]
    return make_frame(fit._context.library, [("feature", np.repeat(names, targets))], columns)
