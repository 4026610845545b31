"""Lays out a least-squares fit as text and as HTML."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._warnings import listing

if TYPE_CHECKING:
    from ._inference import LeastSquaresFit

_HEADER = ["", "coef", "std err", "t", "P>|t|", "[0.025", "0.975]"]


class Summary(str):
    """Text that also shows as a table in a notebook."""

    _html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


class _Section(NamedTuple):
    title: str
    rows: list[list[str]]
    notes: list[str]

    def text(self) -> str:
        table = [_HEADER, *self.rows]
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

        body = row(_HEADER, "th") + "".join(row(cells, "td") for cells in self.rows)
        notes = "<br>".join(map(escape, self.notes))
        return f"<table><caption>{escape(self.title)}</caption>{body}</table><p>{notes}</p>"


def _section(fit: "LeastSquaresFit", k: int) -> _Section:
    core, context = fit._core, fit._context

    def pick(values: Any) -> Any:
        return values if context.flat else values[..., k]

    names = fit.feature_names
    dependent = [names[j] for j in core.dependent]
    coef, stderr, pvalues = pick(fit.coef), pick(fit.stderr), pick(fit.pvalues)
    if core.has_intercept:
        names = ["intercept", *names]
        coef = np.append(pick(fit.intercept), coef)
        stderr = np.append(pick(fit.intercept_stderr), stderr)
        pvalues = np.append(pick(fit.intercept_pvalue), pvalues)
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = zip(
            names,
            coef,
            stderr,
            coef / stderr,
            pvalues,
            *fit._around(coef, stderr, 0.95),
            strict=True,
        )
    rows = [
        [name, f"{w:.6g}", f"{error:.4g}", f"{t:.4g}", f"{p:.3g}", f"{low:.6g}", f"{high:.6g}"]
        for name, w, error, t, p, low, high in columns
    ]
    notes = [
        f"R^2 {pick(fit.r2):.6g}, noise variance {pick(fit.noise_var):.6g} "
        f"on {fit.df_resid:.10g} degrees of freedom",
        f"log-likelihood {pick(fit.log_likelihood):.6g}, AIC {pick(fit.aic):.6g}, "
        f"BIC {pick(fit.bic):.6g}",
    ]
    if fit.df_resid == 0:
        notes.append("No residual degrees of freedom are left, so the noise is undefined (nan).")
    elif pick(fit.rss) == 0:
        notes.append("The fit is perfect, so the likelihood is unbounded.")
    if dependent:
        notes.append(
            f"The columns {listing(dependent)} are linearly dependent, "
            "so their standard errors are undefined (nan)."
        )
    if np.isnan(pick(fit.r2)):
        notes.append("The target is constant, so R^2 is undefined (nan).")
    if context.target_names:
        target = context.target_names[k]
    else:
        target = "y" if context.flat else f"target {k}"
    return _Section(f"Least squares fit of {target} on {core.count:.10g} rows", rows, notes)


def summarise(fit: "LeastSquaresFit") -> Summary:
    sections = [_section(fit, k) for k in range(len(fit._core.rss))]
    summary = Summary("\n\n".join(section.text() for section in sections))
    summary._html = "".join(section.html() for section in sections)
    return summary
