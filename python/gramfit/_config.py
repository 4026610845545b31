"""How the package was built, and where its C++ library lies."""

import os.path

import numpy as np

from . import _core

_ROOT = os.path.dirname(os.path.abspath(_core.__file__))  # noqa: PTH100, PTH120 (pathlib is slow to import)


def get_include() -> str:
    """Return the folder of the C++ headers."""
    return f"{_ROOT}/include"


def get_library() -> str:
    """Return the path of the static C++ library, for builds that do not use CMake."""
    return f"{_ROOT}/lib/libgramfit.a"


def get_cmake_dir() -> str:
    """Return the value of ``gramfit_DIR`` with which ``find_package(gramfit)`` finds this copy."""
    return f"{_ROOT}/lib/cmake/gramfit"


def show_config() -> None:
    """Print the version, compiler, instruction set and default number of threads."""
    config = _core.config()
    print(f"gramfit          {config['version']}")
    print(f"compiler         {config['compiler']}")
    print(f"Eigen            {config['eigen']}")
    print(f"NumPy            {np.__version__}")
    print(f"instruction set  {config['isa']} (available: {', '.join(config['supported_isas'])})")
    print(f"threads          {config['threads']}")
