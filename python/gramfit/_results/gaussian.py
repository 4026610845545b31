"""Fits whose coefficients have a distribution: what they share, and the Bayesian ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .._input.arrays import (
    Array,
    PerTarget,
    as_flag,
    as_float,
    as_seed,
    as_whole,
    read_only,
)
from .._input.options import Missing, Options, settings_of
from .._warnings import (
    warn_of_dependence,
    warn_of_derived,
    warn_of_rss,
    warn_of_sandwich,
    warn_of_terms,
)
from .effects import AdditiveTerm
from .fits import Fit
from .result import once
from .summary import Summary, summarise_additive


class FTest(NamedTuple):
    """Wald's F test of some restrictions on the coefficients.

    Attributes
    ----------
    statistic : float, or one for each target
        It is NaN if the data do not determine what is tested.
    df : (int, float)
        The number of independent restrictions, and the degrees of freedom of the noise.
    pvalue : float, or one for each target
        The chance of so large a statistic if the restrictions hold.

    Examples
    --------
    >>> round(gf.least_squares([1, 2, 3, 4], [1.0, 3.0, 4.0, 7.0]).test("x0").statistic, 2)
    51.57
    """

    statistic: PerTarget
    df: tuple[Any, Any]
    pvalue: PerTarget


def term_tests(fit: Fit) -> dict[str, FTest]:
    """For a fit whose terms may have penalties of their own."""
    tests = {}
    for rows in zip(*map(fit._core.anova, range(np.size(fit.intercept))), strict=True):
        each = [
            (*r.test.statistic, r.test.df_tested, r.test.df_resid, *r.test.pvalue) for r in rows
        ]
        statistic, tested, resid, pvalue = map(fit._present, zip(*each, strict=True))
        tests[fit._summands[rows[0].term].name] = FTest(statistic, (tested, resid), pvalue)
    return tests


class UncertainFit(Fit):
    _derived = "the standard errors and bands"

    def _checked(self) -> Self:
        if not warn_of_rss(self._core, self._context.streamed):
            warn_of_derived(self._core, self._derived, self._context.streamed)
        warn_of_sandwich(self._core)
        return super()._checked()

    @property
    @once
    def cov(self) -> Array:
        """The covariance of ``coef``, shape (M, M)."""
        each = [self._core.cov(k) for k in range(np.size(self.intercept))]
        return read_only(each[0] if self._context.flat else np.stack(each, axis=-1))

    @property
    @once
    def stderr(self) -> Array:
        """The standard error of each coefficient, shape (M,). It is NaN for a dependent feature."""
        return self._array(self._core.standard_error())

    @property
    @once
    def intercept_stderr(self) -> PerTarget:
        """The standard error of the intercept."""
        return self._present(self._core.intercept_standard_error())

    @property
    @once
    def intercept_cov(self) -> Array:
        """The covariance of the intercept with each coefficient, shape (M,)."""
        return self._array(self._core.intercept_cov())

    def _caveats(self) -> list[str]:
        if not self._core.has_covariance():
            return ["There are no standard errors, since the coefficients have bounds."]
        return [
            "Some robust errors cannot be estimated (nan): a single cluster or row decides the "
            "coefficient, or its variance came out as 0."
        ] * self._core.unknown_errors()

    def _estimates(self) -> dict[str, tuple[Any, Any]]:
        return super()._estimates() | {"stderr": (self.intercept_stderr, self.stderr)}

    def _tests(self, level: float) -> dict[str, tuple[Any, Any]]:
        core = self._core
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.divide(self.intercept, self.intercept_stderr), self.coef / self.stderr
        lower, upper = zip(core.intercept_conf_int(level), core.conf_int(level), strict=True)
        pvalue = core.intercept_pvalue(), core.pvalues()
        tests = {"t": t, "pvalue": pvalue, "lower": lower, "upper": upper}
        return UncertainFit._estimates(self) | tests


class GaussianFit(UncertainFit):
    @property
    def noise_var(self) -> PerTarget:
        """The noise variance σ² at a row weight of 1. For least squares it is rss / df_resid."""
        return self._present(self._core.noise_var)

    def predict_std(
        self, X: Any, *, noise: bool = True, weights: Any = None, threads: int | None = None
    ) -> Array:
        """Return the standard deviation of the prediction at each row.

        Parameters
        ----------
        X : array, data frame or sparse matrix, shape (N, D) or (N,)
            The rows. A frame's columns are found by name, and an array's by position.
        noise : bool
            Whether to include the noise of a new observation. Without it, the result is for the
            fitted curve itself.
        weights : array of shape (N,), or the name of a column, optional
            The rows' weights, by which their noise variance is divided. The default is the column
            that was named when fitting, if X has it, and otherwise 1.
        threads : int, optional
            The most threads to use. The default is what the estimator was given.

        Returns
        -------
        array, shape (N,) or (N, K)
            It is infinite at a row that the data do not determine.

        Raises
        ------
        ValueError
            If the fit has bounds or absorbed effects, or X does not suit it.
        """
        return self._rows(self._core.predict_std(*self._band(X, noise, weights, threads)))

    def _band(self, X: Any, noise: bool, weights: Any, threads: int | None) -> tuple[Any, ...]:
        noise = as_flag(noise, "noise")
        X, weights = self._fitted_weights(X, weights) if noise else (X, None)
        missing: Missing = "drop" if self._core.predictor.drops_missing else "raise"
        settings = settings_of(Options(weights=weights, missing=missing, threads=threads))
        return self._table(X).data, noise, settings

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        noise: bool = True,
        weights: Any = None,
        threads: int | None = None,
    ) -> tuple[Array, Array]:
        """Return the band around the predictions. It uses Student's t if the noise was estimated.

        Parameters
        ----------
        X : array, data frame or sparse matrix, shape (N, D) or (N,)
            The rows. A frame's columns are found by name, and an array's by position.
        level : float
            The probability that the interval covers, between 0 and 1.
        noise : bool
            Whether to include the noise of a new observation. Without it, the result is for the
            fitted curve itself.
        weights : array of shape (N,), or the name of a column, optional
            The rows' weights, by which their noise variance is divided. The default is the column
            that was named when fitting, if X has it, and otherwise 1.
        threads : int, optional
            The most threads to use. The default is what the estimator was given.

        Returns
        -------
        lower, upper : array, shape (N,) or (N, K)

        Raises
        ------
        ValueError
            If the fit has bounds or absorbed effects, or X does not suit it.
        """
        band = self._band(X, noise, weights, threads)
        lower, upper = self._core.predict_interval(as_float(level, "level"), *band)
        return self._rows(self._with_offset(lower, X)), self._rows(self._with_offset(upper, X))


class _BayesianFit(GaussianFit):
    _derived = "the evidence, the variances and the bands"

    @property
    def log_evidence(self) -> PerTarget:
        """The log marginal likelihood. It is infinite for a perfect fit."""
        return self._present(self._core.log_evidence)

    def sample(self, n: int, seed: int | None = None) -> tuple[Array, Array]:
        """Draw coefficients from the posterior.

        Parameters
        ----------
        n : int
            The number of draws.
        seed : int, optional
            Makes the draws repeatable.

        Returns
        -------
        coefs : array, shape (n, M) or (n, M, K)
        intercepts : array, shape (n,) or (n, K)
        """
        coefs, intercepts = self._core.sample(as_whole(n, "n", 0), as_seed(seed))
        return coefs.reshape(len(coefs), *self.coef.shape), self._rows(intercepts)


class Posterior(_BayesianFit):
    """The result of `bayes`: ``coef`` is the posterior mean, which is also the MAP estimate.

    Examples
    --------
    >>> fit = gf.bayes([-1, 0, 1], [0.0, 1.0, 2.0], noise_var=1.0, prior_var=0.5)
    >>> fit.lam, fit.predict_std([0.0]).round(3)
    (2.0, array([1.155]))
    """

    @property
    def prior_var(self) -> PerTarget:
        """The prior's variance σ_w². It is 0 if the evidence finds no signal."""
        return self._present(self._core.prior_var)

    @property
    def lam(self) -> PerTarget:
        """``noise_var / prior_var``: the λ at which `ridge` gives the same coefficients."""
        return self._present(self._core.lam)

    def _headline(self) -> dict[str, Any]:
        return {"noise_var": self.noise_var, "prior_var": self.prior_var}


class AdditiveFit(_BayesianFit):
    """The result of `additive`: the posterior at the chosen λs. Each term is an `AdditiveTerm`.

    Examples
    --------
    >>> shop, sales = ["a", "a", "b", "b", "c", "c"], [1.0, 3.0, 4.0, 6.0, 7.0, 9.0]
    >>> fit = gf.additive(shop, sales, basis=gf.Categorical().shrunk())
    >>> fit.lams.round(3), round(fit.edf, 2)
    (array([0.25]), 2.78)
    """

    @property
    def terms(self) -> Sequence[AdditiveTerm]:
        """An `AdditiveTerm` for each summand of the basis, in order."""
        return self._terms(AdditiveTerm)

    def _checked(self) -> Self:
        warn_of_terms(self._core, self._summands)
        return super()._checked()

    def _warn_of_dependence(self) -> None:
        dependent = set(self._core.report.dependent)
        holders = [
            t.name
            for t in self._summands
            if dependent.intersection(range(t.first, t.first + t.count))
        ]
        warn_of_dependence(self._core, self.feature_names, self._context.streamed, holders)

    @property
    @once
    def lams(self) -> Array:
        """The λ of each penalty, in the order of the terms. Infinity is an ordinary value."""
        return self._array(self._core.lams)

    @property
    def edf(self) -> PerTarget:
        """The effective degrees of freedom: the trace of the hat matrix, intercept included."""
        return self._present(self._core.edf)

    @property
    def r2(self) -> PerTarget:
        """The share of variance that the fitted values explain."""
        return self._present(self._core.r2 or np.full(np.size(self.intercept), np.nan))

    @property
    def aic(self) -> PerTarget:
        """Akaike's criterion, as for least squares, with ``edf`` for the number of parameters."""
        return self._present(self._core.aic or np.full(np.size(self.intercept), np.nan))

    def anova(self) -> dict[str, FTest]:
        """Test whether each term can be left out. Returns the tests by name.

        A smooth is tested as a whole, with its straight line, and a random effect for a variance of
        0. Both tests are approximate, and their degrees of freedom need not be whole.
        """
        return term_tests(self)

    def summary(self) -> Summary:
        """Return the table of terms: text, which a notebook shows as HTML."""
        return summarise_additive(self)

    def _headline(self) -> dict[str, Any]:
        return {"edf": self.edf, "noise_var": self.noise_var}
