"""The results of ridge and the lasso."""

from typing import Any, Self

import numpy as np

from .._input.arrays import Array, PerTarget, read_only
from .._warnings import warn, warn_of_derived, warn_of_rss
from .fits import Fit
from .result import once


class PenalisedFit(Fit):
    @property
    def lam(self) -> PerTarget:
        """The strength λ of the penalty."""
        return self._present(self._core.lam)

    @property
    def rss(self) -> PerTarget:
        """The sum of squared residuals, each times its row weight."""
        # Nothing else in such a fit rests on it, so only those who ask for it need the warning.
        warn_of_rss(self._core, self._context.streamed)
        return super().rss

    def _headline(self) -> dict[str, Any]:
        return {"lam": self.lam}


class ValidatedFit(PenalisedFit):
    def _checked(self) -> Self:
        if self._core.at_edge:
            chosen = np.ravel(self.lam)
            edges = np.isin(chosen, (self.lams.min(), self.lams.max()))
            which = f" of {edges.sum()} of the {len(chosen)} targets" * (len(set(chosen)) > 1)
            values = " or ".join(f"{lam:g}" for lam in np.unique(chosen[edges]))
            warn(
                f"the best lam{which}, {values}, is at the edge of lams; "
                "widen the grid, or pass lams=None to search the whole range",
                UserWarning,
            )
        return super()._checked()

    @property
    @once
    def lams(self) -> Array:
        """The candidates, shape (L,): in the caller's order, or rising if they were found."""
        return read_only(self._core.lams)

    @property
    @once
    def scores(self) -> Array:
        """The weighted mean squared error of held-out rows for each candidate, shape (L,)."""
        warn_of_derived(self._core, "the scores of the least lams", self._context.streamed)
        return self._array(self._core.scores)

    def _path_fields(self) -> dict[str, Array]:
        return {"path": self._core.path, "intercept_path": self._core.intercept_path}

    @property
    @once
    def path(self) -> Array:
        """The coefficients for each candidate, shape (L, M)."""
        shape = len(self.lams), len(self.coef), np.size(self.intercept)
        return self._array(self._path_fields()["path"].reshape(shape))

    @property
    @once
    def intercept_path(self) -> Array:
        """The intercept for each candidate, shape (L,)."""
        return self._array(self._path_fields()["intercept_path"])


class RidgeFit(PenalisedFit):
    """The result of `ridge`: a `Fit` with its λ.

    Examples
    --------
    >>> gf.ridge([-1, 0, 1], [0.0, 1.0, 2.0], lam=2.0)
    RidgeFit(features=1, lam=2)
    """


class RidgeCVFit(ValidatedFit, RidgeFit):
    """The result of `ridge_cv`: the fit at the best λ, and all L candidates.

    The path is computed when it is first read.

    Examples
    --------
    >>> fit = gf.ridge_cv(*gf.halfmoon(seed=0), [0.0, 10.0, 1e6])
    >>> fit.effective_df.round(2)
    array([3. , 3. , 1.1])
    """

    @once
    def _path_fields(self) -> dict[str, Array]:
        return dict(zip(("path", "intercept_path"), self._core.evaluate_path(), strict=True))

    @property
    @once
    def effective_df(self) -> Array:
        """The trace of the hat matrix, intercept included, for each candidate: always (L,).

        It is NaN for a sparse fit that was found by iteration.
        """
        return read_only(self._core.effective_df)


class LassoFit(PenalisedFit):
    """The result of `lasso`: a `Fit` with its λ. A coefficient that is left out is exactly 0.

    Examples
    --------
    >>> gf.lasso([-1, 0, 1], [0.0, 1.0, 2.0], lam=5.0).coef
    array([0.])
    """

    @property
    def l1_ratio(self) -> float:
        """The share of the penalty that is on absolute values."""
        return float(self._core.l1_ratio)


class LassoCVFit(ValidatedFit, LassoFit):
    """The result of `lasso_cv`: the fit at the best λ, and all L candidates.

    Examples
    --------
    >>> fit = gf.lasso_cv(*gf.halfmoon(seed=0), [0.0, 1e3, 1e6], cv=4)
    >>> fit.scores.shape, fit.fold_scores.shape
    ((3,), (3, 4))
    """

    @property
    @once
    def fold_scores(self) -> Array:
        """The same as ``scores`` for each fold on its own, shape (L, folds)."""
        shape = len(self.lams), -1, np.size(self.intercept)
        return self._array(self._core.fold_scores.reshape(shape))
