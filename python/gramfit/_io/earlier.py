"""Opens the pickles of earlier releases, which name modules that have since moved."""

import sys

_MODULES = {
    "_bases": "_basis.basis",
    "_effects": "_results.effects",
    "_errors": "_input.robust",
    "_fits": "_results.fits",
    "_least_squares": "_results.least_squares",
    "_many_fits": "_results.many",
    "_moments": "_streaming.moments",
    "_summary": "_results.summary",
}


def register() -> None:
    for old, new in _MODULES.items():
        sys.modules[f"gramfit.{old}"] = sys.modules[f"gramfit.{new}"]
