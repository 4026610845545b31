"""Linear basis-function regression at the speed of the normal equations, with more digits than QR.

The submodules ``reference``, ``plot``, ``sklearn`` and ``dask`` load on first use.
"""

import importlib as _importlib
import types as _types

from . import _threads as _threads
from ._basis.basis import Basis
from ._basis.terms import (
    BSpline,
    Categorical,
    Constant,
    Custom,
    Fourier,
    Gaussian,
    Linear,
    Polynomial,
    Sigmoid,
    Smooth,
)
from ._config import get_cmake_dir, get_include, get_library, show_config
from ._core import version as __version__
from ._estimators.formula import fit
from ._estimators.glm import glm
from ._estimators.instruments import iv
from ._estimators.lasso import lasso, lasso_cv
from ._estimators.linear import (
    additive,
    bayes,
    difference_penalty,
    gram,
    least_squares,
    ridge,
    ridge_cv,
)
from ._estimators.many import grouped, rolling
from ._input.families import Tweedie
from ._input.robust import Clustered, DriscollKraay, NeweyWest
from ._io import earlier as _earlier
from ._io.loading import load
from ._moons import decision_line, halfmoon
from ._results.effects import AdditiveTerm, Term, UncertainTerm
from ._results.fits import Fit, Report
from ._results.gaussian import AdditiveFit, FTest, Posterior
from ._results.glm import GLMFit
from ._results.instruments import IVFit, SarganTest
from ._results.least_squares import Diagnostics, LeastSquaresFit
from ._results.many import GroupedFits, ManyFits, RollingFits
from ._results.penalised import LassoCVFit, LassoFit, RidgeCVFit, RidgeFit
from ._streaming.moments import Moments
from ._warnings import AccuracyWarning, RankWarning, SeparationWarning, WeakInstrumentWarning

_earlier.register()

__all__ = [
    "AccuracyWarning",
    "AdditiveFit",
    "AdditiveTerm",
    "BSpline",
    "Basis",
    "Categorical",
    "Clustered",
    "Constant",
    "Custom",
    "Diagnostics",
    "DriscollKraay",
    "FTest",
    "Fit",
    "Fourier",
    "GLMFit",
    "Gaussian",
    "GroupedFits",
    "IVFit",
    "LassoCVFit",
    "LassoFit",
    "LeastSquaresFit",
    "Linear",
    "ManyFits",
    "Moments",
    "NeweyWest",
    "Polynomial",
    "Posterior",
    "RankWarning",
    "Report",
    "RidgeCVFit",
    "RidgeFit",
    "RollingFits",
    "SarganTest",
    "SeparationWarning",
    "Sigmoid",
    "Smooth",
    "Term",
    "Tweedie",
    "UncertainTerm",
    "WeakInstrumentWarning",
    "__version__",
    "additive",
    "bayes",
    "decision_line",
    "difference_penalty",
    "fit",
    "get_cmake_dir",
    "get_include",
    "get_library",
    "glm",
    "gram",
    "grouped",
    "halfmoon",
    "iv",
    "lasso",
    "lasso_cv",
    "least_squares",
    "load",
    "ridge",
    "ridge_cv",
    "rolling",
    "show_config",
]


def __getattr__(name: str) -> _types.ModuleType:
    if name in ("reference", "plot", "sklearn", "dask"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
