"""What maketables asks of a fit, to write it into LaTeX, HTML or Word."""

from typing import Any

import numpy as np

from .summary import BY_CLUSTERS
from .tables import coefficient_tests

_COLUMNS = {"coef": "b", "stderr": "se", "t": "t", "pvalue": "p"}
_COLUMNS |= {"lower": "ci95l", "upper": "ci95u"}
_STATISTICS = {
    "N": "n_rows",
    "adj_r2": "adjusted_r2",
    "r2_within": "within_r2",
    "ll": "log_likelihood",
    "fvalue": "f_statistic",
    "fstat_1st": "first_stage_f",
    **{n: n for n in ("r2", "aic", "bic", "df_resid", "f_pvalue", "edf", "lam", "deviance")},
}


def _label(key: Any) -> str:
    return ":".join(key) if isinstance(key, tuple) else key if type(key) is str else f"factor {key}"


class Tabulated:
    """A mixin of `Fit`."""

    @property
    def __maketables_coef_table__(self: Any) -> Any:
        import pandas as pd

        names, table = coefficient_tests(self)
        if self._core.predictor.has_intercept:
            names[0] = "Intercept"
        columns = {
            new: table[old][:, 0] if old in table else np.nan for old, new in _COLUMNS.items()
        }
        frame = pd.DataFrame(columns, index=pd.Index(names, name="Coefficient"))
        # Beside absorbed effects the intercept is only their mean, which tables leave out.
        return frame.iloc[1:] if self._context.effects else frame

    @property
    def __maketables_depvar__(self: Any) -> str:
        # maketables hides an error that the table itself raises.
        if (targets := np.size(self.intercept)) > 1:
            raise ValueError(
                f"a table has one target a column, and the fit has {targets}; fit each"
            )
        return str((self._context.target_names or ["y"])[0])

    @property
    def __maketables_fixef_string__(self: Any) -> str | None:
        return "+".join(map(_label, self._context.effects)) or None

    @property
    def __maketables_vcov_info__(self: Any) -> dict[str, Any]:
        if not self._core.has_covariance():
            return {}
        kind = self._core.errors()
        clusters = "+".join(map(_label, self._context.keys)) if kind in BY_CLUSTERS else None
        return {"vcov_type": kind, "clustervar": clusters or None}

    def __maketables_stat__(self: Any, key: str) -> Any:
        if key == "n_clusters":
            return min(getattr(self._core, "cluster_counts", ()), default=None)
        if key == "r2_within" and not self._context.effects:
            return None
        value = getattr(self, _STATISTICS[key], None) if key in _STATISTICS else None
        return value if value is None else np.min(value).item()
