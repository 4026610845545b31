"""The result of two-stage least squares."""

from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from .._input.arrays import Array, PerTarget, as_float, read_only
from .._warnings import WeakInstrumentWarning, listing, warn, warn_of_coefficients
from .least_squares import LeastSquaresFit
from .result import once
from .summary import Summary, summarise_instrumented

_WEAKEST = 10  # Staiger and Stock's rule for the first stage's F.


class SarganTest(NamedTuple):
    """Sargan's test that the instruments agree with each other. It assumes classical noise.

    Attributes
    ----------
    statistic : float, or one for each target
        n·R² of the residuals on the controls and the instruments. It is NaN if ``df`` is 0.
    df : int
        How many more instruments there are than endogenous features.
    pvalue : float, or one for each target
        The chance of so large a statistic if all instruments are valid.

    Examples
    --------
    >>> data = {"y": [1.0, 3, 4, 8, 9], "x": [1.0, 2, 3, 5, 6], "z": [0.0, 1, 2, 3, 4]}
    >>> gf.iv(data, "y", "x", gf.Polynomial(2).on("z")).sargan.df
    1
    """

    statistic: PerTarget
    df: int
    pvalue: PerTarget


class IVFit(LeastSquaresFit):
    """The result of `iv`. ``coef`` has the controls, and then the endogenous features.

    Predictions and residuals use those features themselves, so ``r2`` may be negative. There is no
    likelihood, so that, ``aic`` and ``bic`` are NaN.

    Examples
    --------
    >>> data = {"y": [1.0, 3, 4, 8, 9], "x": [1.0, 2, 3, 5, 6], "z": [0.0, 1, 2, 3, 4]}
    >>> fit = gf.iv(data, "y", "x", "z")
    >>> fit.first_stage["x"].coef, fit.first_stage_f.round()
    (array([1.3]), array([169.]))
    """

    def _weak(self) -> list[str]:
        stages = zip(self.first_stage, self.first_stage_f, strict=True)
        return [name for name, strength in stages if strength < _WEAKEST]

    def _checked(self) -> Self:
        super()._checked()
        for stage in self.first_stage.values() if self._core.report.accurate() else ():
            warn_of_coefficients(stage._core, False)
        if weak := self._weak():
            least = np.nanmin(self.first_stage_f)
            cure = "use fit.anderson_rubin(), or " * (len(self.first_stage) == 1)
            warn(
                f"the instruments are weak for {listing(weak)}, with a first-stage F of "
                f"{least:.3g}, so the estimate may be biased and its interval too narrow; {cure}"
                "find stronger ones",
                WeakInstrumentWarning,
            )
        return self

    @property
    def first_stage(self) -> dict[str, LeastSquaresFit]:
        """The fit of each endogenous feature, by name, on the controls and the instruments."""
        return dict(self._first_stage())

    @once
    def _first_stage(self) -> dict[str, LeastSquaresFit]:
        stages = self._core.first_stage
        shared = self._context._replace(flat=True, formula=None, offset=None)
        return {
            name: LeastSquaresFit._of(stage, shared._replace(target_names=(name,)))
            for name, stage in zip(self.feature_names[-len(stages) :], stages, strict=True)
        }

    @property
    def first_stage_f(self) -> Array:
        """Wald's F of the instruments in each first stage, under the fit's own errors."""
        return read_only(np.array(self._core.first_stage_f))

    @property
    def sargan(self) -> SarganTest:
        """The test that the instruments agree, if there are more of them than are needed."""
        statistic, df, pvalue = self._core.sargan()
        return SarganTest(self._present(statistic), int(df), self._present(pvalue))

    def anderson_rubin(self, level: float = 0.95) -> list[Any]:
        """Return the values of the endogenous coefficient that the data do not reject.

        Unlike ``conf_int``, this set keeps its level however weak the instruments are.

        Parameters
        ----------
        level : float
            The probability that the set covers, between 0 and 1.

        Returns
        -------
        list of (lower, upper), or such a list for each target
            The intervals rise, and may be unbounded. If there is none, the instruments disagree.

        Raises
        ------
        ValueError
            If there are several endogenous features, or ``level`` is out of range.
        """
        level, targets = as_float(level, "level"), range(np.size(self.intercept))
        sets: list[Any] = [self._core.anderson_rubin(level, k) for k in targets]
        return sets[0] if self._context.flat else sets

    def diagnostics(
        self, X: Any, y: Any = None, weights: Any = None, *, absorb: Any = None
    ) -> NoReturn:
        """Raise ValueError, since a row has no leverage in two stages.

        Parameters
        ----------
        X, y, weights, absorb
            They are not read.
        """
        raise ValueError(
            "a row has no leverage in two stages; use residuals, or diagnose a first stage"
        )

    def summary(self) -> Summary:
        """Return the table of coefficients, with the tests of the instruments."""
        return summarise_instrumented(self)
