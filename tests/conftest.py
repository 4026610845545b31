import os
import subprocess
import sys
import sysconfig
from pathlib import Path

# The tests run in two processes. BLAS threads that wait by spinning would starve each other there,
# and NumPy reads this setting as it loads.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which docs/architecture.md lists."""
    folder = Path(os.environ.get("GRAMFIT_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        absent = pytest.fail if os.environ.get("CI") else pytest.skip
        absent("the public data sets are absent; point GRAMFIT_TEST_DATA at them")
    return folder


@pytest.fixture(scope="session")
def run():
    """Run a command, fail with its output if it fails, and return what it printed."""

    def run(*command, cwd=None, **env):
        done = subprocess.run(
            list(map(str, command)),
            cwd=cwd,
            env=os.environ | env,
            capture_output=True,
            text=True,
            timeout=1500,
        )
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    return run


@pytest.fixture
def python(run, tmp_path):
    """The same for a new interpreter in an empty folder."""
    return lambda *arguments, **env: run(sys.executable, *arguments, cwd=tmp_path, **env)


@pytest.fixture(scope="session")
def build(run):
    def build(source, folder, *settings, target="all"):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        site = Path(sysconfig.get_path("purelib"))
        wheels = f"-DCMAKE_PREFIX_PATH={site / 'cmeel.prefix'};{site}"
        run("cmake", "-S", source, "-B", folder, "-G", "Ninja", wheels, *settings, PATH=path)
        run("cmake", "--build", folder, "--target", target, "--parallel", os.cpu_count(), PATH=path)
        return folder

    return build
