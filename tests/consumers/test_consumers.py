"""Builds programs against the library in each way that the docs offer, and runs them."""

import importlib.util
import os
import re
import shutil
import sysconfig
from pathlib import Path

import gramfit as gf
import pytest

SITE = Path(sysconfig.get_path("purelib"))
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def shared():
    """A build of the shared library, which takes too long to make here. CI names one."""
    folder = os.environ.get("GRAMFIT_SHARED_BUILD")
    return Path(folder) if folder else pytest.skip("GRAMFIT_SHARED_BUILD names no shared build")


@pytest.fixture(scope="module")
def snippets(root):
    """The code blocks of the C++ page, by language."""
    found = {}
    for language, code in re.findall(
        r"```(\w+)\n(.*?)```", (root / "docs/cpp.md").read_text(), re.S
    ):
        found.setdefault(language, []).append(code)
    return found


def assert_prints_pythons_weights(output):
    fit = gf.ridge(*gf.halfmoon(distance=-4, seed=0))
    assert list(map(float, output.split())) == [*fit.coef, fit.intercept]


def test_the_cpp_tests_pass_on_the_wheels_library(build, run, root):
    settings = [f"-Dgramfit_DIR={gf.get_cmake_dir()}", "-DGRAMFIT_WERROR=ON"]
    settings += ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_CXX_FLAGS_DEBUG=-O0"]
    folder = build(root / "tests/cpp", root / "build/tests", *settings)
    assert "100% tests passed" in run("ctest", "--output-on-failure", cwd=folder)


@pytest.mark.thorough
def test_a_shared_build_exports_only_its_own_interface(shared, run, root):
    symbols = [
        line[19:]
        for line in run("nm", "-DC", "--defined-only", shared / "cpp/libgramfit.so").splitlines()
    ]
    assert any(symbol.startswith("gramfit::ridge(") for symbol in symbols)
    headers = "".join(path.read_text() for path in (root / "cpp/include/gramfit").iterdir())
    functions = re.findall(r"GRAMFIT_API [^;(]*?(\w+)\(", headers)
    declared = "|".join(functions + re.findall(r"(?:class|struct) GRAMFIT_API (\w+)", headers))
    public = rf"(\w+ (name )?for )?gramfit::(?!detail::(?!{declared}))"
    assert [symbol for symbol in symbols if not re.match(public, symbol)] == []


def test_the_kernels_share_no_code_between_instruction_sets(run, root):
    library = Path(gf.get_cmake_dir()).parents[1] / "libgramfit.a"
    members = run("nm", "-C", "--defined-only", "--extern-only", library).strip().split("\n\n")
    sources = (root / "cpp/src/kernels").glob("*.cpp")
    kernels = {f"{path.name}.o:" for path in sources if path.stem != "dispatch"}
    seen = set()
    for name, *symbols in map(str.splitlines, members):
        if name in kernels:
            seen.add(name)
            own = [line for line in symbols if "DW.ref" not in line and "__vector" not in line]
            sets = ("baseline", "avx2", "avx512")
            assert any(all(f"::{isa}::" in line for line in own) for isa in sets), (name, own)
    assert seen == kernels


@pytest.mark.thorough
def test_a_shared_build_is_found_once_installed(shared, build, run, root, tmp_path):
    run("cmake", "--install", shared, "--prefix", tmp_path / "prefix")
    folder = build(
        root / "cpp/examples", tmp_path / "build", f"-Dgramfit_ROOT={tmp_path / 'prefix'}"
    )
    assert_prints_pythons_weights(run(folder / "moons"))


@pytest.mark.thorough
def test_a_parent_project_keeps_its_flags_tests_and_eigen(build, run, root, tmp_path):
    eigency = importlib.util.find_spec("eigency")
    other = (
        Path(eigency.origin).parent / "eigen" if eigency else SITE / "cmeel.prefix/include/eigen3"
    )
    # The library takes minutes to compile, so its parent builds only a part, and runs the wheel's.
    settings = [
        f"-DGRAMFIT_SOURCE={root}",
        f"-DOTHER_EIGEN={other}",
        f"-Dgramfit_DIR={gf.get_cmake_dir()}",
    ]
    parent = build(HERE / "subdirectory", tmp_path / "parent", *settings, target="gramfit_baseline")
    assert "Total Tests: 1" in run("ctest", "--show-only", cwd=parent)
    folder = build(HERE / "subdirectory", tmp_path / "installed", *settings[1:])
    assert "100% tests passed" in run("ctest", "--output-on-failure", cwd=folder)


@pytest.mark.thorough
def test_the_docs_lines_build_against_the_wheel(build, run, snippets, tmp_path):
    (tmp_path / "moons.cpp").write_text(snippets["cpp"][0])
    project = snippets["cmake"][0]
    for i, code in enumerate(snippets["cpp"][1:]):
        (tmp_path / f"more{i}.cpp").write_text(code)
        project += f"add_executable(more{i} more{i}.cpp)\n"
        project += f"target_link_libraries(more{i} gramfit::gramfit)\n"
    (tmp_path / "CMakeLists.txt").write_text(project)
    flags = (
        f"-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror -isystem {SITE / 'cmeel.prefix/include/eigen3'}"
    )
    folder = build(tmp_path, tmp_path / "build", f"-Dgramfit_DIR={gf.get_cmake_dir()}", flags)
    assert_prints_pythons_weights(run(folder / "moons"))
    for i in range(len(snippets["cpp"]) - 1):
        run(folder / f"more{i}")


CYTHON_CHECK = """
import numpy as np, pytest, fits, moments
from gramfit import reference
rng = np.random.default_rng(0)
X, y, out = rng.standard_normal((16, 50, 3)), rng.standard_normal((16, 50)), np.zeros((16, 4))
expected = [reference.ridge(a, b, 2.0) for a, b in zip(X, y)]
fits.fit_each(X, y, 2.0, out[:, 1:])
np.testing.assert_allclose(out[:, 1:], [fit.coef for fit in expected])
assert moments.stream_each(X, y[..., None], out) == 16
np.testing.assert_allclose(out, [[fit.intercept, *fit.coef] for fit in expected])
a, b, w, p = X[0].astype("f"), y[0].astype("f"), y[1] ** 2, np.array([0.0, 1, 2])
fit = reference.ridge(a, b, penalty=p, weights=w, intercept=False)
np.testing.assert_allclose(moments.weighted(a, b, w, p), fit.coef)
pytest.raises(ValueError, fits.fit_each, X, y, -1.0, out)

import estimators, gramfit as gf
a, b, keys, offset = X[0], y[0] ** 2, np.arange(50.0) % 3, y[1]
estimators.save_each(a, b, keys, offset)
for name, fit in {
    "least_squares": gf.least_squares(a, b, absorb=keys, errors="HC1"),
    "ridge_cv": gf.ridge_cv(a, b, [0.5, 9]),
    "lasso": gf.lasso(a, b, 2.0),
    "lasso_cv": gf.lasso_cv(a, b, [0.5, 9]),
    "bayes": gf.bayes(a, b),
    "additive": gf.additive(a, b, basis=gf.Smooth().on(0) + gf.Polynomial(2).on(1)),
    "iv": gf.iv(a, b, 0, 1),
    "glm": gf.glm(a, b, "poisson", offset=offset),
    "rolling": gf.rolling(a, b, 9),
    "grouped": gf.grouped(a, b, keys),
}.items():
    np.testing.assert_array_equal(gf.load(name).coef, fit.coef, name)
table = {"x": a[:, 0], "count": np.arange(50), "city": ["Oslo", "Rome"] * 25, "y": b}
(fit := gf.fit("y ~ x + count + city", table)).save("formula")
row = {"x": 0.5, "count": 3, "city": "Rome"}
expected = [*fit.predict(row), *np.ravel(fit.predict_interval(row, level=0.9)), fit.intercept]
np.testing.assert_allclose(estimators.predict(b"formula", 0.5, 3, b"Rome"), expected)
pytest.raises(ValueError, estimators.predict, b"setup.py", 0.5, 3, b"Rome")
"""


@pytest.mark.thorough
def test_cython_calls_the_library_inside_prange(python, snippets, tmp_path):
    (tmp_path / "fits.pyx").write_text(snippets["cython"][0])
    shutil.copytree(HERE / "cython", tmp_path, dirs_exist_ok=True)
    for name in ("fits", "moments", "estimators"):
        (tmp_path / "setup.py").write_text(snippets["python"][0].replace("fits", name))
        python("setup.py", "build_ext", "--inplace", CFLAGS="-O0", CXXFLAGS="-O0")
    python("-c", CYTHON_CHECK, OMP_NUM_THREADS="4")
