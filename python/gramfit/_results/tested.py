"""Tests and intervals of the coefficients, for the fits that maximise a likelihood."""

from typing import Any

import numpy as np

from .. import _core
from .._input.arrays import Array, PerTarget, as_float, as_floats, as_matrix
from .._input.labels import Axis, Outline, arranged, labels_of
from .._input.named import is_name
from .._warnings import listing
from .fits import Fit
from .gaussian import FTest, UncertainFit
from .result import once


class TestedFit(UncertainFit):
    @property
    @once
    def pvalues(self) -> Array:
        """The p-value of the two-sided test that each coefficient is 0, shape (M,)."""
        return self._array(self._core.pvalues())

    @property
    def intercept_pvalue(self) -> PerTarget:
        """The p-value of the two-sided test that the intercept is 0."""
        return self._present(self._core.intercept_pvalue())

    def _test_of(self, test: _core.FTest) -> FTest:
        df = int(test.df_tested), test.df_resid
        return FTest(self._present(test.statistic), df, self._present(test.pvalue))

    def test(self, restrictions: Any, value: Any = 0.0) -> FTest:
        """Test that some coefficients, or combinations of them, equal ``value``: Wald's F test.

        Parameters
        ----------
        restrictions : name, list of names, or array of shape (q, M)
            The name of a feature, or of a term for all of its features. An array has a column for
            each entry of ``coef``. The columns of a data frame, and the labels of a dict or series
            for one restriction, are matched by name. Redundant restrictions do not count.
        value : float or array of shape (q,)
            What each restriction is claimed to equal.

        Returns
        -------
        FTest

        Raises
        ------
        ValueError
            If a name is unknown, a shape is wrong, or there are too few clusters for the test.

        Examples
        --------
        >>> fit = gf.least_squares([1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0])
        >>> fit.test("x0", 2.0).df
        (1, 2.0)
        """
        features = Outline.of(self._core).features._replace(default=0.0)
        if is_name(restrictions):
            names = [restrictions] if isinstance(restrictions, str) else restrictions
            if unknown := [name for name in names if name not in features.places]:
                raise ValueError(
                    f"the test names {unknown[0]!r}; choose from {listing(list(features.places))}"
                )
            chosen = [j for name in names for j in features.places[name]]
            own = self.feature_names
            tested = Axis.of("restriction", [own[j] for j in chosen])
            restrictions = np.equal.outer(chosen, np.arange(len(own)))
        else:
            labels = labels_of(restrictions)
            listed = labels[0] if len(labels) == 2 else None
            tested = Axis.of("restriction", listed or (), bool(listed))
            axes = (None, features) if len(labels) == 2 else (features,)
            restrictions = arranged(restrictions, "restrictions", *axes)
        value = arranged(value, "value", tested)
        rows = np.atleast_2d(as_matrix(restrictions, "the restrictions"))
        values = as_floats(value, "value")
        return self._test_of(
            self._core.test(rows, list(values) * (len(rows) if len(values) == 1 else 1))
        )

    def _estimates(self) -> dict[str, tuple[Any, Any]]:
        return self._tests(0.95) if self._core.has_covariance() else Fit._estimates(self)

    def conf_int(self, level: float = 0.95) -> tuple[Array, Array]:
        """Return a confidence interval for each coefficient.

        Parameters
        ----------
        level : float
            The probability that the interval covers, between 0 and 1.

        Returns
        -------
        lower, upper : array, shape (M,) or (M, K)

        Raises
        ------
        ValueError
            If the fit has bounds, or ``level`` is out of range.
        """
        lower, upper = self._core.conf_int(as_float(level, "level"))
        return self._rows(lower), self._rows(upper)
