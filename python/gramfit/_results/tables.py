"""Results as data frames of the caller's kind."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def library_of(X: Any) -> str:
    """X is as `_call.separate` returns it."""
    library = getattr(X, "library", "pandas")
    return library if library in ("polars", "pyarrow") else "pandas"


def make_frame(
    library: str, labels: Any, name: str | None, listed: Iterable[tuple[str, Any]]
) -> Any:
    """The labels are the index in pandas, and elsewhere the first column if they have a name."""
    columns: dict[str, Any] = {}
    first = [(name, labels)] if library != "pandas" and name else []
    for label, values in [*first, *listed]:
        while label in columns:  # A feature may be called "count".
            label += "_"
        columns[label] = values.tolist() if values.dtype.kind == "O" else values
    if library == "pandas":
        import pandas as pd

        return pd.DataFrame(columns, index=labels if name is None else pd.Index(labels, name=name))
    import narwhals.stable.v2 as nw

    backend: Any = library
    return nw.from_dict(columns, backend=backend).to_native()


def estimates_of(fit: Any) -> tuple[list[str], dict[str, Any]]:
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
        for title, (first, rest) in fit._estimates().items()
    }
    return ["intercept"] * keep + names, table


def with_targets(context: Any, rows: int, targets: int) -> list[tuple[str, Any]]:
    """The column that tells the targets apart, if there may be several."""
    return (
        [] if context.flat else [("target", np.tile(context.target_names or range(targets), rows))]
    )


def coefficient_frame(fit: Any) -> Any:
    (names, table), targets = estimates_of(fit), np.size(fit.intercept)
    columns = with_targets(fit._context, len(names), targets)
    columns += [(title, values.ravel()) for title, values in table.items()]
    return make_frame(fit._context.library, np.repeat(names, targets), "feature", columns)
