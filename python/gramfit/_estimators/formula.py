"""The estimator that a formula chooses."""

from typing import Any

from .._help import parameters_from
from .._input.families import Family
from .._input.robust import Errors
from .glm import glm
from .instruments import iv
from .linear import additive, least_squares


@parameters_from(least_squares)
def fit(
    formula: str,
    data: Any,
    *,
    family: Family | None = None,
    errors: Errors | None = None,
    **options: Any,
) -> Any:
    """Fit the model that a formula states: by `glm` if there is a family, by `iv` if it has
    instruments, by `additive` if it has ``s()`` or ``re()``, and otherwise by `least_squares`.

    It needs the extra ``formula``. No part of the text is ever run as Python.

    Parameters
    ----------
    formula : str
        Such as ``"log(price) ~ area * city + s(age) | year"``. Every other estimator takes one in
        place of ``y``.
    data : data frame or dict of columns
        Plain columns are read in place, and only derived ones are computed.
    family : "binomial", "poisson", "gamma" or Tweedie, optional
        The distribution of the target. The default is normal noise.
    errors, weights, missing, precision, threads, progress
        As for `least_squares`.

    Returns
    -------
    LeastSquaresFit, IVFit, AdditiveFit or GLMFit
        It remembers its ``formula``, and predicts from a table of the raw columns.

    Raises
    ------
    ValueError
        If the formula cannot be read, names a column that the data lack, or derives a value that
        is not finite; and as for the estimator.

    Examples
    --------
    >>> data = {"y": [1.0, 3.0, 4.0, 7.0], "x": [1, 2, 4, 8], "g": ["a", "b", "a", "b"]}
    >>> gf.fit("y ~ log(x) + g", data).feature_names
    ['log(x)', 'g[b]']
    """
    if not isinstance(formula, str):
        raise TypeError(f"formula is a {type(formula).__name__}; call gf.fit('y ~ x', data)")
    from .._formula.syntax import parse

    parsed = parse(formula)
    if errors is not None:
        options["errors"] = errors
    if family is not None:
        return glm(data, formula, family, **options)
    if parsed.endogenous:
        return iv(data, formula, **options)
    penalised = any(factor.penalised for factor in parsed.factors())
    return (additive if penalised else least_squares)(data, formula, **options)
