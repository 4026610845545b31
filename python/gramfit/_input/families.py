"""What `glm` takes as ``family``."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from .arrays import as_float

_POWERS = {"binomial": 1.0, "poisson": 1.0, "gamma": 2.0}


@dataclass(frozen=True)
class Tweedie:
    """A family for `glm` whose variance is the dispersion times a power of the mean.

    Between 1 and 2 it suits amounts that are often exactly 0, such as claims. The power 1 is
    Poisson's with an estimated dispersion, and 2 is the gamma.

    Parameters
    ----------
    power : float
        From 1 to 2.

    Raises
    ------
    ValueError
        If ``power`` is outside that range.

    Examples
    --------
    >>> gf.glm([0, 0, 1, 1], [0.0, 2.0, 1.0, 5.0], gf.Tweedie(1.5)).predict([0, 1])
    array([1., 3.])
    """

    power: float

    def __post_init__(self) -> None:
        if not 1 <= as_float(self.power, "power") <= 2:
            raise ValueError(
                f"power is {self.power}; it must be from 1 to 2, and for 0 use least_squares"
            )


Family: TypeAlias = Literal["binomial", "poisson", "gamma"] | Tweedie


def read_family(family: Any) -> tuple[str, float]:
    """The kernel's name for it, and its power."""
    if isinstance(family, Tweedie):
        return "tweedie", float(family.power)
    if isinstance(family, str) and family in _POWERS:
        return family, _POWERS[family]
    raise ValueError(
        f"family is {family!r:.60}; choose 'binomial', 'poisson', 'gamma' or gf.Tweedie(power), "
        "and for normal noise use least_squares"
    )
