"""What is said about a fit that is not the plain, unique and accurate answer."""

import math
import sys
import warnings
from collections.abc import Sequence
from typing import Literal

from . import _core

_MOST_NAMED = 12
_MOST_LISTED = 120  # Characters.
_LONGEST_NAME = 60


class AccuracyWarning(UserWarning):
    """The answer may have fewer correct digits than promised. The message says what to do.

    Examples
    --------
    To refuse such an answer, make the warning an error.

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=gf.AccuracyWarning):
    ...     fit = gf.ridge([0, 1, 2], [1.0, 3.0, 4.0])
    """


class RankWarning(UserWarning):
    """Some features depend on each other, so the answer is not unique. The message names them.

    Examples
    --------
    A repeated column shares its coefficient equally, which is the answer of least norm.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=gf.RankWarning):
    ...     gf.least_squares([[0, 0], [1, 1], [2, 2]], [1.0, 3.0, 5.0]).coef
    array([1., 1.])
    """


class SeparationWarning(UserWarning):
    """Some rows of a `glm` can be fitted perfectly, by infinite coefficients, and were left out.

    Examples
    --------
    The second feature is 1 only where the count is 0.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=gf.SeparationWarning):
    ...     fit = gf.glm([[0, 0], [1, 0], [2, 0], [1, 1]], [1, 2, 4, 0], "poisson")
    >>> fit.separated, fit.coef.round(3)
    (array([False, False, False,  True]), array([0.693,   nan]))
    """


class WeakInstrumentWarning(UserWarning):
    """A first stage has an F below 10, so `iv` may be biased and its intervals too narrow.

    Examples
    --------
    >>> import warnings
    >>> data = {"y": [1.0, 3, 2, 5, 4], "x": [1.0, 2, 4, 3, 2], "z": [0.0, 1, 0, 1, 0]}
    >>> with warnings.catch_warnings(action="ignore", category=gf.WeakInstrumentWarning):
    ...     gf.iv(data, "y", "x", "z").anderson_rubin()
    [(-inf, inf)]
    """


def warn(message: str, category: type[Warning]) -> None:
    """Point at the first caller outside the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("gramfit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(names: Sequence[str]) -> str:
    """As many as fit on a few lines."""
    shown: list[str] = []
    for name in names[:_MOST_NAMED]:
        if sum(map(len, shown)) < _MOST_LISTED:
            shown.append(repr(name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "…"))
    more = f" and {len(names) - len(shown)} more" if len(names) > len(shown) else ""
    return ", ".join(shown) + more


def _digits(error: float) -> int:
    return max(0, math.floor(-math.log10(error)))


def _cure(core: _core.Fit | _core.ManyFits, streamed: bool) -> str:
    if core.report.precision == "extended":
        return "remove nearly dependent columns, rescale the inputs of a basis, or add a penalty"
    if streamed:
        return 'accumulate with gf.Moments(precision="extended")'
    return 'use precision="auto" or "extended"'


def _cause_of_dependence(core: _core.Fit, names: Sequence[str], rows: float) -> tuple[str, str]:
    """What is wrong, and the cure."""
    dependent, predictor = core.report.dependent, core.predictor
    columns = listing([names[j] for j in dependent])
    absorbs = core.absorbed or core.absorbed_slopes
    if 0 < rows < len(names) + predictor.has_intercept:
        fault = f"the columns {columns} are linearly dependent, since there are only {rows:g} rows"
        return fault, "use fewer features, or a penalty such as that of ridge"
    terms = [t for t in core.terms() if any(0 <= j - t.first < t.count for j in dependent)]
    if len(dependent) == 1 and terms[0].count > 1 and not absorbs:
        fault = f"the column {columns} is constant, as that of a level or cell with no rows is"
        return fault, f"give {terms[0].name!r} fewer levels or features"
    if len(dependent) == 1:
        cause = "explained by the absorbed effects" if absorbs else "constant"
        return f"the column {columns} is {cause}", "leave it out"
    fault = f"the columns {columns} are linearly dependent or constant"
    if absorbs:
        cure = "leave out those that do not vary within the absorbed levels"
        return f"{fault}, or explained by the absorbed effects", cure
    if wide := [term.name for term in terms if term.count > 1]:
        if len(terms) > 1:
            return fault, f"{listing([t.name for t in terms])} overlap, so leave one term out"
        return fault, f"{wide[0]!r} has more features than the data can tell apart, so use fewer"
    means = predictor.centre
    shares = [means[j] for j in dependent] if len(means) == len(names) else [0.0]
    if predictor.has_intercept and min(shares) > 0 and math.isclose(sum(shares), 1):
        return fault, "if they are a full set of dummies, drop one or use gf.Categorical"
    return fault, "drop one that the others determine, or add a penalty"


def warn_of_dependence(
    core: _core.Fit,
    names: Sequence[str],
    streamed: bool,
    terms: Sequence[str] = (),
) -> None:
    """If the columns belong to several ``terms``, those are named in their place."""
    settled = core.report.precision == "extended" or core.report.refinements > 0
    doubt = f" Sums in double cannot tell this from near dependence; {_cure(core, streamed)}."
    if len(terms) > 1:
        fault, cure = f"the terms {listing(terms)} cannot be told apart", "leave one out"
    else:
        fault, cure = _cause_of_dependence(core, names, getattr(core, "count", 0))
    if core.report.least_norm:
        outcome = (
            f" (rank {core.report.rank} of {len(names)}), so this is the solution of least norm"
        )
    else:
        outcome = ", so this is one of several optima, which all have the same fitted values"
        cure = cure.removesuffix(", or add a penalty") + ", or add a quadratic penalty"
    warn(f"{fault}{outcome}; {cure}." + ("" if settled else doubt), RankWarning)


def warn_of_confounded(core: _core.Fit, terms: Sequence[_core.Summand]) -> None:
    # Terms that share their unpenalised columns too are named by the warning of that.
    if len(core.confounded) == 1:
        warn(
            f"the term {terms[core.confounded[0]].name!r} adds nothing to the intercept or the "
            "absorbed effects, so the data do not give its variance (nan); leave it out",
            RankWarning,
        )
    elif core.confounded and not core.report.dependent:
        warn(
            f"the terms {listing([terms[t].name for t in core.confounded])} cannot be told apart, "
            "so the data do not say how the variance divides between them; leave one out",
            RankWarning,
        )


def warn_of_terms(core: _core.Fit, terms: Sequence[_core.Summand]) -> None:
    warn_of_confounded(core, terms)
    if not core.converged:
        warn(
            "the search for lams did not converge, so the evidence may not be at its maximum; "
            "remove terms that nearly repeat each other, or fix some values with lams",
            AccuracyWarning,
        )


def warn_of_separation(count: int, features: Sequence[str]) -> None:
    lost = f", so the coefficients of {listing(features)} are nan" * bool(features)
    warn(
        f"{count} {'rows' if count > 1 else 'row'} can be fitted perfectly, which would take "
        f"infinite coefficients or effects. They were left out{lost}; fit.separated marks them"
        + ", and lam > 0 would keep them"
        * bool(features),
        SeparationWarning,
    )


def warn_of_newton(core: _core.Fit) -> None:
    report = core.report
    if core.converged:
        if not report.derived_accurate():
            digits = _digits(report.derived_error)
            message = f"the standard errors and bands may have only {digits} correct digits"
            warn(f"{message}; {_cure(core, False)}", AccuracyWarning)
    elif report.error > 1e-9 or not core.lams.size:
        warn(
            f"the fit has not converged in {core.n_iterations} steps, so the coefficients may "
            f"have only {_digits(report.error)} correct digits; {_cure(core, False)}",
            AccuracyWarning,
        )
    else:
        warn(
            "the search for lams has not converged, so the evidence may not be at its maximum; "
            "remove terms that nearly repeat each other, or fix some values with lams",
            AccuracyWarning,
        )


def warn_of_coefficients(core: _core.Fit, streamed: bool) -> None:
    if not core.report.accurate():
        warn(
            f"the coefficients may have only {_digits(core.report.error)} correct digits "
            f"(condition number about {core.report.condition:.0e}); {_cure(core, streamed)}",
            AccuracyWarning,
        )


def warn_of_rss(core: _core.Fit, streamed: bool) -> bool:
    """Sums in double cannot resolve the residuals of a nearly perfect fit. True if it warned."""
    if (
        core.report.rss_accurate()
        or core.report.precision == "extended"
        or not core.report.accurate()
    ):
        return False
    warn(
        f"the fit is nearly perfect, so rss and the statistics built on it may have only "
        f"{_digits(core.report.rss_error)} correct digits; {_cure(core, streamed)}",
        AccuracyWarning,
    )
    return True


def warn_of_derived(core: _core.Fit, what: str, streamed: bool) -> None:
    """Where the coefficients are inaccurate too, their own warning says enough."""
    if not core.report.derived_accurate() and core.report.accurate():
        warn(
            f"{what} may have only {_digits(core.report.derived_error)} correct digits; "
            f"{_cure(core, streamed)}",
            AccuracyWarning,
        )


def warn_of_many(core: _core.ManyFits) -> None:
    if core.n_dependent:
        warn(
            f"{core.n_dependent} of the {core.rss.size} fits have columns that are linearly "
            "dependent or constant, so they are NaN; drop a column or give lam > 0",
            RankWarning,
        )
    warn_of_worst(core, "", "the coefficients")


def warn_of_worst(core: _core.ManyFits, which: Literal["", "rss_", "derived_"], what: str) -> None:
    """``which`` chooses among the errors of the report."""
    if not getattr(core.report, f"{which}accurate")():
        error = getattr(core.report, f"{which}error")
        warn(
            f"in some of the fits, {what} may have only {_digits(error)} correct digits; "
            f"{_cure(core, False)}",
            AccuracyWarning,
        )


def warn_of_sandwich(core: _core.Fit) -> None:
    if core.repaired:
        warn(
            "the multi-way clustered covariance was not positive semi-definite, so its negative "
            "eigenvalues were set to 0; one of the ways may have too few clusters",
            AccuracyWarning,
        )
