"""Lays out a fit as text and as HTML."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._warnings import listing
from .tables import estimates_of

_HEADER = ["", "coef", "std err", "t", "P>|t|", "[0.025", "0.975]"]
_NORMAL_HEADER = ["", "coef", "std err", "z", "P>|z|", "[0.025", "0.975]"]
_FORMATS = [".6g", ".4g", ".4g", ".3g", ".6g", ".6g"]
BY_CLUSTERS = ("clustered", "jackknife")
_QUANTILES = [0, 0.25, 0.5, 0.75, 1]
_NEARLY_ALL = 0.85  # Of the degrees of freedom that a smooth could have.


class Summary(str):
    """Text that also shows as a table in a notebook."""

    _html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


class _Section(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]

    def text(self) -> str:
        table = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for name, *cells in table
        ]
        rule = "-" * len(lines[0])
        return "\n".join([self.title, rule, lines[0], rule, *lines[1:], rule, *self.notes])

    def html(self) -> str:
        from html import escape

        def row(cells: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        body = row(self.header, "th") + "".join(row(cells, "td") for cells in self.rows)
        notes = "<br>".join(map(escape, self.notes))
        return f"<table><caption>{escape(self.title)}</caption>{body}</table><p>{notes}</p>"


def _errors_used(core: Any) -> str:
    kind = core.errors()
    if kind in BY_CLUSTERS:
        counts = " and ".join(map(str, core.cluster_counts))
        df = min(core.cluster_counts) - 1
        return f"{kind}, with {counts} clusters and t on {df} degrees of freedom"
    if kind == "Driscoll-Kraay":
        return f"{kind}, with {core.lags} lags and t on {core.df_bands[0]:g} degrees of freedom"
    return f"{kind}, with {core.lags} lags" if kind == "Newey-West" else kind


def _common_notes(fit: Any) -> list[str]:
    names = fit.feature_names
    dependent = [names[j] for j in fit._core.report.dependent]
    notes = [
        f"rows dropped for missing values: {fit.n_dropped}"
    ] * fit._core.predictor.drops_missing
    if factors := [f"{name} ({len(levels)} levels)" for name, (levels, _) in fit.absorbed.items()]:
        notes.insert(0, f"absorbed: {', '.join(factors)}")
    notes += fit._caveats()
    if dependent and not np.isnan(fit.coef).any():
        has_errors = "stderr" in fit._estimates()
        effect = "standard errors are undefined (nan)" if has_errors else "values are not unique"
        notes.append(f"The columns {listing(dependent)} are linearly dependent, so their {effect}.")
    return notes


def _notes(fit: Any, instead: list[list[str]] | None = None) -> Iterator[list[str]]:
    """The lines under each target's table. A fit with no likelihood has others ``instead``."""
    df, overall, common = fit.df_resid, fit._overall(), _common_notes(fit)
    used = f"standard errors: {_errors_used(fit._core)}"
    absorbed = common.pop(0) if fit._context.effects else None
    shares = np.column_stack(
        [fit.r2, fit.adjusted_r2, fit.within_r2, overall.statistic, overall.pvalue]
    )
    sizes = np.column_stack([fit.rss, fit.noise_var, fit.log_likelihood, fit.aic, fit.bic])
    for (r2, adjusted, within, f, p), (rss, noise_var, likelihood, aic, bic), own in zip(
        shares, sizes, instead or [[]] * len(shares), strict=True
    ):
        notes = [
            f"R^2 {r2:.6g}, noise variance {noise_var:.6g} on {df:.10g} degrees of freedom",
            f"adjusted R^2 {adjusted:.6g}, "
            f"F({overall.df[0]}, {overall.df[1]:.10g}) = {f:.4g}, p = {p:.3g}",
            *(own or [f"log-likelihood {likelihood:.6g}, AIC {aic:.6g}, BIC {bic:.6g}"]),
            used,
        ]
        if absorbed:
            notes.append(f"{absorbed}; within R^2 {within:.6g}")
        if fit._core.errors() in BY_CLUSTERS and absorbed and np.isnan(fit.intercept_stderr).all():
            notes.append("Beside these effects, the clusters give the intercept no error (nan).")
        if df == 0:
            notes.append(
                "No residual degrees of freedom are left, so the noise is undefined (nan)."
            )
        elif rss == 0 and not own:
            notes.append("The fit is perfect, so the likelihood is unbounded.")
        if np.isnan(r2):
            notes.append("The target is constant, so R^2 is undefined (nan).")
        yield notes + common


def _title(kind: str, fit: Any, k: int) -> str:
    context = fit._context
    if context.target_names:
        target = context.target_names[k]
    else:
        target = "y" if context.flat else f"target {k}"
    count = getattr(fit, "n_rows", np.nan)
    rows = "" if np.isnan(count) else f" on {count:.10g} rows"
    return f"{kind} fit of {target}{rows}"


def _summary_of(sections: Iterable[_Section]) -> Summary:
    listed = list(sections)
    summary = Summary("\n\n".join(section.text() for section in listed))
    summary._html = "".join(section.html() for section in listed)
    return summary


def _coefficient_sections(fit: Any, kind: str, notes: Iterable[list[str]]) -> Iterator[_Section]:
    names, table = estimates_of(fit)
    for k, (cells, own) in enumerate(zip(np.stack(list(table.values())).T, notes, strict=True)):
        rows = [[name, *map(format, row, _FORMATS)] for name, row in zip(names, cells, strict=True)]
        header = _NORMAL_HEADER if "z" in table else _HEADER
        yield _Section(_title(kind, fit, k), header[: 1 + len(table)], rows, own)


def summarise(fit: Any) -> Summary:
    """Lay out a `LeastSquaresFit`."""
    return _summary_of(_coefficient_sections(fit, "Least squares", _notes(fit)))


def _instrument_notes(fit: Any) -> Iterator[list[str]]:
    sargan, stages = fit.sargan, zip(fit.first_stage, fit.first_stage_f, strict=True)
    strengths = [f"first stage of {name}: F = {f:.4g}" for name, f in stages]
    for k, (statistic, p) in enumerate(np.column_stack([sargan.statistic, sargan.pvalue])):
        notes = strengths + [f"Sargan chi^2({sargan.df}) = {statistic:.4g}, p = {p:.3g}"] * (
            sargan.df > 0
        )
        if len(strengths) == 1 and fit._weak():
            intervals = (f"[{a:.6g}, {b:.6g}]" for a, b in fit._core.anderson_rubin(0.95, k))
            notes.append(f"95% Anderson-Rubin set: {' and '.join(intervals) or 'empty'}")
        yield notes


def summarise_instrumented(fit: Any) -> Summary:
    """Lay out an `IVFit`."""
    notes = _notes(fit, list(_instrument_notes(fit)))
    return _summary_of(_coefficient_sections(fit, "Two-stage least squares", notes))


def summarise_fit(fit: Any) -> Summary:
    """Lay out any other fit, with the few numbers that its repr has."""
    headline, common = fit._headline(), _common_notes(fit)
    notes = (
        [", ".join(f"{name} {v:.6g}" for name, v in zip(headline, values, strict=True)), *common]
        for values in np.column_stack(list(headline.values()))
    )
    return _summary_of(_coefficient_sections(fit, type(fit).__name__.removesuffix("Fit"), notes))


def _term_table(fit: Any, kind: str, k: int, notes: list[str], last: list[str]) -> _Section:
    core, rows, stiff = fit._core, [], []
    lams, variances = core.lams, core.variances
    for term, edf in zip(fit._summands, core.term_edf[:, k], strict=True):
        own = slice(term.first_lam, term.first_lam + term.lam_count)
        lists = (", ".join(f"{v:.4g}" for v in a[own, k]) or "-" for a in (lams, variances))
        rows.append([term.name, str(term.count), f"{edf:.2f}", *lists])
        if term.smooth and edf > _NEARLY_ALL * (term.count - 1):
            stiff.append(
                f"{term.name} uses nearly all of its {term.count} columns, so it may be too "
                "stiff; raise k."
            )
    header = ["term", "columns", "edf", "lam", "variance"]
    return _Section(_title(kind, fit, k), header, rows, notes + stiff + last)


def _term_sections(fit: Any, kind: str, notes: Iterable[list[str]]) -> Iterator[_Section]:
    core, terms, common = fit._core, fit._summands, _common_notes(fit)
    names, coef = fit.feature_names, core.coef
    if core.errors() != "classical":
        common.insert(0, f"standard errors: {_errors_used(core)}")
    free = [j for t in terms if t.lam_count == 0 for j in range(t.first, t.first + t.count)]
    stderr = fit.stderr.reshape(coef.shape)
    for k, own in enumerate(notes):
        yield _term_table(fit, kind, k, own, common)
        if free:
            rows = [[names[j], f"{coef[j, k]:.6g}", f"{stderr[j, k]:.4g}"] for j in free]
            yield _Section("Unpenalised coefficients", _HEADER[:3], rows, [])


def summarise_additive(fit: Any) -> Summary:
    """Lay out an `AdditiveFit`."""
    totals = [fit.baseline, fit.noise_var, fit.edf, fit.log_evidence, fit.r2, fit.aic]
    notes = (
        [
            f"baseline {baseline:.6g}, noise variance {noise_var:.6g}",
            f"R^2 {r2:.6g}, AIC {aic:.6g}",
            f"effective degrees of freedom {edf:.4g}, log evidence {evidence:.6g}",
        ]
        for baseline, noise_var, edf, evidence, r2, aic in np.column_stack(totals)
    )
    return _summary_of(_term_sections(fit, "Additive", notes))


def summarise_glm(fit: Any) -> Summary:
    """Lay out a `GLMFit`."""
    name, power = fit._core.family()
    kind = {"binomial": "Logistic", "tweedie": f"Tweedie({power:g})"}.get(name, name.title())
    notes = [
        f"deviance {fit.deviance:.6g} on {fit.df_resid:.6g} degrees of freedom, "
        f"null deviance {fit.null_deviance:.6g}",
        f"dispersion {fit.dispersion:.6g}, log-likelihood {fit.log_likelihood:.6g}, "
        f"AIC {fit.aic:.6g}",
    ]
    if fit.classes:
        notes.insert(0, "the log odds are those of {1!r} against {0!r}".format(*fit.classes))
    if fit.lam > 0:
        notes.append(f"lam {fit.lam:.6g}, l1_ratio {fit.l1_ratio:g}")
    if len(fit.lams):
        baseline = np.ravel(fit.baseline)[0]
        notes.append(f"baseline {baseline:.6g}, effective degrees of freedom {fit.edf:.4g}")
        return _summary_of(_term_sections(fit, kind, [notes]))
    if fit._core.has_covariance():
        notes.append(f"standard errors: {'posterior' if fit.lam else _errors_used(fit._core)}")
    return _summary_of(_coefficient_sections(fit, kind, [notes + _common_notes(fit)]))


def _known(values: Any) -> Any:
    """Without the fits that lack the level, unless all do."""
    return values if (lacking := np.isnan(values)).all() else values[~lacking]


def _quantile_sections(fits: Any) -> Iterator[_Section]:
    core, kind = fits._core, type(fits).__name__.removesuffix("Fits")
    count, targets = core.intercept.shape
    names = ["intercept"] * core.predictor.has_intercept + fits.feature_names
    header = ["", "least", "25%", "median", "75%", "greatest"]
    for k in range(targets):
        found = ~np.isnan(core.rss[:, k])
        columns = [core.intercept[:, k]] * core.predictor.has_intercept + [core.coef[:, k::targets]]
        values = (
            np.column_stack(columns)[found] if found.any() else np.full((1, len(names)), np.nan)
        )
        spread = [np.quantile(_known(column), _QUANTILES) for column in values.T]
        rows = [[name, *(f"{v:.6g}" for v in row)] for name, row in zip(names, spread, strict=True)]
        yield _Section(
            _title(kind, fits, k),
            header,
            rows,
            [f"{count} fits, of which {count - found.sum()} are NaN"],
        )


def summarise_many(fits: Any) -> Summary:
    """Lay out the quantiles of the coefficients of `ManyFits`."""
    return _summary_of(_quantile_sections(fits))
