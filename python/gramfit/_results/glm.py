"""The result of `glm`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._help import parameters_from
from .._input.arrays import Array, PerTarget, as_float, as_threads
from .._input.families import Family, Tweedie
from .._input.named import has_column, offset_of
from .._input.options import Settings
from .._warnings import warn_of_confounded, warn_of_newton, warn_of_sandwich, warn_of_separation
from .effects import AdditiveTerm, Term
from .gaussian import FTest, term_tests
from .result import once
from .summary import Summary, summarise_glm
from .tested import TestedFit


class GLMFit(TestedFit):
    """The result of `glm`. Coefficients, their errors and the terms are on the scale of the link.

    Tests use the normal distribution, or Student's t if the dispersion was estimated or the errors
    are clustered. With a ridge penalty the covariance is the posterior's, and with the lasso's or
    with bounds there is none.

    Examples
    --------
    >>> fit = gf.glm([0, 0, 0, 1, 1, 1], ["no", "no", "yes", "no", "yes", "yes"], "binomial")
    >>> fit.classes, fit.predict([0, 1]).round(3), fit.stderr.round(3)
    (('no', 'yes'), array([0.333, 0.667]), array([1.732]))
    """

    def _checked(self) -> Self:
        core = self._core
        if count := len(core.separated()):
            warn_of_separation(count, [self.feature_names[j] for j in core.report.dependent])
        elif core.report.dependent:
            self._warn_of_dependence()
        warn_of_confounded(core, self._summands)
        warn_of_newton(core)
        warn_of_sandwich(core)
        return self

    def _has_classes(self) -> bool:
        return self.family == "binomial"

    @property
    def family(self) -> Family:
        """The distribution of the target."""
        name, power = self._core.family()
        return Tweedie(power) if name == "tweedie" else name

    @property
    def classes(self) -> tuple[Any, ...]:
        """The failure and the success of a binomial target. It is empty for any other."""
        return tuple(self._core.classes())

    @property
    def lam(self) -> float:
        """The strength λ of the ridge or lasso penalty."""
        return float(self._core.lam)

    @property
    def l1_ratio(self) -> float:
        """The share of that penalty that is on absolute values."""
        return float(self._core.l1_ratio)

    @property
    @once
    def lams(self) -> Array:
        """The λ of each of the terms' own penalties, in their order."""
        return self._array(self._core.lams.reshape(-1, 1))

    @property
    def terms(self) -> Sequence[Term]:
        """A `Term` for each summand of the basis: an `AdditiveTerm` if any has a penalty."""
        return self._terms(AdditiveTerm) if len(self.lams) else super().terms

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood that the fit lacks of a perfect one, at a dispersion of 1."""
        return float(self._core.deviance)

    @property
    def null_deviance(self) -> float:
        """The deviance with only the offset, and a constant if the model has one."""
        return float(self._core.null_deviance)

    @property
    def dispersion(self) -> float:
        """1, or for the gamma and Tweedie families Pearson's statistic over ``df_resid``."""
        return float(self._core.dispersion)

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood, as in R. It is NaN for a Tweedie power below 2."""
        return float(self._core.log_likelihood)

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting ``edf`` and an estimated dispersion as parameters."""
        return float(self._core.aic[0])

    @property
    def edf(self) -> float:
        """The effective degrees of freedom, with the intercept and the absorbed effects.

        The lasso counts its coefficients that are not 0. It is NaN for the elastic net, and for a
        ridge penalty beside bounds or on sparse rows that were fitted by iteration.
        """
        return float(self._core.edf[0])

    @property
    def df_resid(self) -> float:
        """``n_rows`` less ``edf``."""
        return self.n_rows - self.edf

    @property
    def rss(self) -> PerTarget:
        """Pearson's statistic: the weighted sum of the squared residuals over their variances."""
        return super().rss

    @property
    def n_iterations(self) -> int:
        """The number of Newton's steps that were taken on all the rows."""
        return int(self._core.n_iterations)

    @property
    def converged(self) -> bool:
        """Whether the coefficients are within 1e-9 of the optimum. If not, the fit has warned."""
        return bool(self._core.converged)

    @property
    @once
    def separated(self) -> NDArray[np.bool_]:
        """Marks the rows that were left out because they can be fitted perfectly, shape (N,)."""
        marks = np.zeros(self._core.n_given, bool)
        marks[self._core.separated()] = True
        marks.flags.writeable = False
        return marks

    def _with_link(self, frame: Any, settings: Settings, offset: Any) -> Settings:
        """The settings, with the rows' offset. By default that is the column that the fit had."""
        if offset is None and (name := self._context.offset) is not None:
            self._require_sources(frame, [name])
            offset = name if has_column(frame, name) else None
        if offset is None:
            return settings
        return settings | {"offset": offset_of(frame, offset, self._core.predictor.drops_missing)}

    def _new_rows(self, X: Any, offset: Any, absorb: Any, threads: int | None) -> tuple[Any, Any]:
        frame, settings = self._with_factors(X, absorb)
        settings = self._with_link(frame, settings, offset) | {"threads": as_threads(threads)}
        return self._table(frame).data, settings

    def predict(
        self, X: Any, *, offset: Any = None, absorb: Any = None, threads: int | None = None
    ) -> Array:
        """Return the mean at new rows: for the binomial, the probability of success.

        Parameters
        ----------
        X : array, data frame or sparse matrix, shape (N, D) or (N,)
            The rows. A frame's columns are found by name, and an array's by position. One row
            may be a dict or a pandas series, and several a list of dicts.
        offset : array of shape (N,), the name of a column, or a number, optional
            The default is the column that was named when fitting.
        absorb : array of shape (N,), or a list of those, optional
            Each row's levels of the absorbed factors, if X lacks those columns.
        threads : int, optional
            The most threads to use. The default is what the estimator was given.

        Returns
        -------
        array, shape (N,)
            It is NaN where it needs what only the separated rows could tell.

        Raises
        ------
        ValueError
            If the fit had an offset and there is none, or X does not suit the fit.
        """
        return self._rows(
            self._core.predict_with_effects(*self._new_rows(X, offset, absorb, threads))
        )

    @parameters_from(predict)
    def linear_predictor(
        self, X: Any, *, offset: Any = None, absorb: Any = None, threads: int | None = None
    ) -> Array:
        """Return the link of the mean, offset included: for the binomial, the log odds.

        Parameters
        ----------
        X, offset, absorb, threads
            As for `predict`.

        Returns
        -------
        array, shape (N,)
        """
        return self._rows(self._core.linear_predictor(*self._new_rows(X, offset, absorb, threads)))

    @parameters_from(predict)
    def linear_predictor_std(self, X: Any, *, threads: int | None = None) -> Array:
        """Return the standard deviation of the linear predictor.

        Parameters
        ----------
        X, threads
            As for `predict`.

        Returns
        -------
        array, shape (N,)
            It is infinite at a row that the data do not determine.

        Raises
        ------
        ValueError
            If the fit has no covariance or has absorbed effects, or X does not suit it.
        """
        settings = {"threads": as_threads(threads)}
        return self._rows(self._core.predict_std(self._table(X).data, False, settings))

    @parameters_from(predict)
    def mean_interval(
        self, X: Any, level: float = 0.95, *, offset: Any = None, threads: int | None = None
    ) -> tuple[Array, Array]:
        """Return a confidence interval for the mean, which is that of the linear predictor.

        Parameters
        ----------
        X, offset, threads
            As for `predict`.
        level : float
            The probability that the interval covers, between 0 and 1.

        Returns
        -------
        lower, upper : array, shape (N,)

        Raises
        ------
        ValueError
            If the fit has no covariance or has absorbed effects, or X does not suit it.
        """
        settings = self._with_link(
            frame := self._frame(X), {"threads": as_threads(threads)}, offset
        )
        rows = self._table(frame).data
        lower, upper = self._core.predict_interval(as_float(level, "level"), rows, False, settings)
        return self._rows(lower), self._rows(upper)

    def _compared(self, X: Any, y: Any, weights: Any, offset: Any, absorb: Any) -> tuple[Any, ...]:
        frame, targets, settings = self._rows_and_targets(X, y, weights, absorb)
        settings = self._with_link(frame, settings, offset)
        return self._table(frame).data, targets.data, settings

    @parameters_from(predict)
    def residuals(self, X: Any, y: Any = None, *, offset: Any = None, absorb: Any = None) -> Array:
        """Return the targets less their means, shape (N,). The two classes count as 0 and 1.

        Parameters
        ----------
        X, offset, absorb
            As for `predict`.
        y : array or name, optional
            The targets. The default is the fit's own, from the columns of X.

        Raises
        ------
        ValueError
            If the data do not suit the fit.
        """
        return self._rows(self._core.residuals(*self._compared(X, y, None, offset, absorb)))

    @parameters_from(predict, residuals)
    def score(
        self, X: Any, y: Any = None, weights: Any = None, *, offset: Any = None, absorb: Any = None
    ) -> PerTarget:
        """Return the share of some rows' deviance that the fit explains, beside their own constant.

        Parameters
        ----------
        X, y, offset, absorb
            As for `residuals`.
        weights : array of shape (N,), or the name of a column, optional
            The default is the column that was named when fitting, if X has it, and otherwise 1.

        Raises
        ------
        ValueError
            If the data do not suit the fit.
        """
        X, weights = self._fitted_weights(X, weights)
        return self._present(self._core.score(*self._compared(X, y, weights, offset, absorb)))

    def anova(self) -> dict[str, FTest]:
        """Test whether each term can be left out, by Wald's test. Returns the tests by name.

        Those of smooths and random effects are approximate, as for `AdditiveFit`.
        """
        return term_tests(self)

    def _estimates(self) -> dict[str, tuple[Any, Any]]:
        normal = self._core.df_bands[0] == np.inf
        return {"z" if normal and k == "t" else k: v for k, v in super()._estimates().items()}

    def _caveats(self) -> list[str]:
        caveats = super()._caveats()
        if not self._core.has_covariance() and self.lam > 0:
            caveats = ["There are no standard errors with this penalty."]
        if count := len(self._core.separated()):
            caveats.append(f"{count} separated rows were left out; what needs them is nan.")
        return caveats + ["The fit has NOT CONVERGED."] * (not self.converged)

    def summary(self) -> Summary:
        """Return the table of coefficients and statistics: text, which a notebook shows as HTML."""
        return summarise_glm(self)

    def _headline(self) -> dict[str, Any]:
        return {"deviance": self.deviance, "edf": self.edf}
