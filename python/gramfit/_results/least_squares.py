"""The result of least squares, with its tests."""

from typing import Any, NamedTuple

from .._input.arrays import Array, PerTarget, read_only
from .._input.named import has_column, key_of
from .gaussian import FTest, GaussianFit
from .result import once
from .summary import Summary, summarise, summarise_fit
from .tested import TestedFit


class Diagnostics(NamedTuple):
    """How far each row stands out. The values are NaN for a row that the fit left out.

    Attributes
    ----------
    leverage : array, shape (N,)
        How much a row's target counts in its own fitted value, from 0 to 1.
    studentized : array, shape (N,)
        Its residual over that residual's standard deviation, as estimated without the row.
    cooks_distance : array, shape (N,)
        How far the fit would move without the row.

    Examples
    --------
    >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0]
    >>> gf.least_squares(x, y).diagnostics(x, y).leverage
    array([0.7, 0.3, 0.3, 0.7])
    """

    leverage: Array
    studentized: Array
    cooks_distance: Array


class LeastSquaresFit(TestedFit, GaussianFit):
    """The result of `least_squares`. What is undefined is NaN, and `summary` says why.

    Examples
    --------
    >>> fit = gf.least_squares([1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0])
    >>> fit.stderr.round(3), fit.df_resid
    (array([0.265]), 2.0)
    """

    @property
    def df_resid(self) -> float:
        """The number of rows fitted, less the rank, the intercept and the absorbed effects."""
        return float(self._core.df_resid)

    @property
    def noise_var_ml(self) -> PerTarget:
        """The maximum-likelihood variance, RSS / N."""
        return self._present(self._core.noise_var_ml)

    @property
    def r2(self) -> PerTarget:
        """The share of variance explained; uncentred if the model cannot express a constant."""
        return self._present(self._core.r2)

    @property
    def log_likelihood(self) -> PerTarget:
        """The log-likelihood, as in statsmodels' WLS. It is infinite for a perfect fit."""
        return self._present(self._core.log_likelihood)

    @property
    def aic(self) -> PerTarget:
        """Akaike's criterion, counting the rank and the intercept as parameters."""
        return self._present(self._core.aic)

    @property
    def bic(self) -> PerTarget:
        """The Bayesian criterion, counting the same."""
        return self._present(self._core.bic)

    @property
    def adjusted_r2(self) -> PerTarget:
        """R², less what so many parameters would explain by chance."""
        return self._present(self._core.adjusted_r2())

    @property
    def within_r2(self) -> PerTarget:
        """The share explained of what the absorbed effects leave. With none, it is ``r2``."""
        return self._present(self._core.within_r2 or self._core.r2)

    @once
    def _overall(self) -> FTest:
        return self._test_of(self._core.overall_test())

    @property
    def f_statistic(self) -> PerTarget:
        """The Wald test that every coefficient is 0, but for a constant."""
        return self._overall().statistic

    @property
    def f_pvalue(self) -> PerTarget:
        """The p-value of ``f_statistic``. Both are NaN if there are too few clusters."""
        return self._overall().pvalue

    @property
    @once
    def vif(self) -> Array:
        """How much the other features inflate each coefficient's variance: always shape (M,).

        It is infinite for a dependent feature, and uncentred if no intercept was fitted.
        """
        return read_only(self._core.vif())

    def anova(self) -> dict[str, FTest]:
        """Test whether each term can be left out, as R's ``drop1`` does. Returns them by name.

        A term that a product contains is not tested.
        """
        return {
            self._summands[row.term].name: self._test_of(row.test) for row in self._core.anova()
        }

    def diagnostics(
        self, X: Any, y: Any = None, weights: Any = None, *, absorb: Any = None
    ) -> Diagnostics:
        """Return how far each of the rows that were fitted stands out, and how much it matters.

        Parameters
        ----------
        X, y, weights
            The inputs, targets and row weights that were fitted, since a fit keeps none of them.
            Targets and weights that were named columns of X are found again.
        absorb : array of shape (N,), or a list of those, optional
            Each row's levels of the absorbed factors, if X lacks those columns.

        Returns
        -------
        Diagnostics

        Raises
        ------
        ValueError
            If the fit has bounds or several absorbed factors, or the data do not suit it.
        """
        frame, weights = self._fitted_weights(X, weights)
        if weights is None and self._context.weights:
            raise ValueError("the fit had row weights, and weights is None; pass the same ones")
        inputs, targets, settings = self._observed(frame, y, weights, absorb)
        gaps = self._core.predictor.drops_missing
        keys = [key for key in self._context.keys if gaps and has_column(frame, key)]
        settings["clusters"] = [key_of(frame, key, "clusters").read(named=False) for key in keys]
        return Diagnostics(*map(self._rows, self._core.diagnostics(inputs, targets, settings)))

    def summary(self) -> Summary:
        """Return the table of coefficients and statistics: text, which a notebook shows as HTML."""
        if not self._core.has_covariance():
            return summarise_fit(self)
        return summarise(self)

    def _headline(self) -> dict[str, Any]:
        return {"r2": self.r2, "noise_var": self.noise_var}
