"""From a saved fit, a C++ program built against the installed package predicts as Python does."""

import re
import warnings

import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stored_fits import FRAME, WIDE, fitted
from test_scans import MODELS, by, draw, of

pytestmark = pytest.mark.filterwarnings(
    "ignore::gramfit.RankWarning", "ignore::gramfit.SeparationWarning", "ignore:the best lam"
)


@pytest.fixture(scope="module")
def program(build, root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    build(root / "tests/consumers/rows", folder, f"-Dgramfit_DIR={gf.get_cmake_dir()}")
    return folder / "predict_rows"


def column(frame, name):
    """The cells that the manual asks a C++ caller for."""
    if name in frame:
        return frame[name]
    if name == "year:g":
        return [f"({year}, '{g}')" for year, g in zip(frame.year, frame.g, strict=True)]
    functions = {"log": np.log, "I": lambda x: x * 1.0, "offset": lambda x: x}
    return eval(name, functions, dict(frame.items()))


def expected_of(fit, rows):
    """The prediction twice and the ends of the band, of shape (N, K) each, and which band it is."""
    values, generalized = fit.predict(rows), isinstance(fit, gf.GLMFit)
    try:
        ends = fit.mean_interval(rows) if generalized else fit.predict_interval(rows)
    except (AttributeError, ValueError):
        ends = [values * np.nan] * 2
    return np.reshape([values, values, *ends], (4, len(rows), -1)), int(not generalized)


@pytest.fixture
def check(program, run, tmp_path):
    def check(fit, rows):
        fit.save(saved := tmp_path / "fit.gramfit")
        frame = rows if hasattr(rows, "iloc") else pd.DataFrame(rows).add_prefix("x")
        columns = [list(column(frame, name)) for name in run(program, saved).splitlines()]
        cells = (cell for row in zip(*columns, strict=True) for cell in row)
        marks = {str: "t", int: "i", float: "f"}
        (tmp_path / "rows").write_text("".join(f"{marks[type(c)]}{c}\n" for c in cells))
        expected, band = expected_of(fit, rows)
        for target in range(expected.shape[2]):
            found = run(program, saved, tmp_path / "rows", band, target).split()
            assert_allclose(
                np.array(found, float).reshape(-1, 4).T, expected[..., target], 1e-11, 1e-11
            )

    return check


UNSEEN = gf.Categorical(unseen="zero")
MORE = {
    "surface and period": by("y ~ s(a, b, k=4) + s(z, period=2, k=5) + s(b, by=g, k=4)"),
    "cells": by("y ~ a + re(many:year) + re(g, a, unseen='zero')"),
    "powers": of(gf.bayes, "y", basis=gf.Polynomial(4).on(["a", "b", "stamp"])),
    "product of sums": of(
        gf.bayes,
        "y",
        basis=(gf.Polynomial(2).on("stamp") + UNSEEN.on("g")) * gf.Fourier(2, 2).on("b"),
    ),
    "low degrees": of(
        gf.ridge,
        "y",
        basis=gf.BSpline([0, 1, 1.001, 1.002, 3], 0).on("b")
        + gf.BSpline([-1, 0, 0, 3], 1).on("a")
        + gf.BSpline([-2, 3], 2).on("z"),
    ),
    "dependent": by("y ~ a + I(a * (a < 3)) + b"),
    "unknown errors": by("y ~ a + I(firm == 7)", errors="HC1"),
    "robust targets": by("y + z ~ a + g + offset(b)", errors="HC1"),
    "unlinked": by("y ~ a | firm + many"),
    "groups": of(gf.grouped, "y ~ a + g + poly(stamp, 2)", "firm"),
}


@pytest.mark.parametrize("name", MODELS | MORE)
def test_each_kind_of_model(name, check):
    frame = draw(0, 700)
    if name == "unlinked":
        frame["many"] = frame.many % 5 + frame.firm % 3 * 5
    rows = frame.tail(40).assign(a=np.linspace(-2, 4, 40), many=frame.many[:40].to_numpy())
    if name in ("cells", "product of sums"):
        rows["g"] = rows.g.replace("p", "unseen")
    check((MODELS | MORE)[name](frame), rows)


def test_the_fixtures_and_what_cpp_saves_of_them(check, program, run, tmp_path):
    rows = FRAME.assign(h=FRAME.h + 9, absorb0=FRAME.g, key0=FRAME.g, slope0_0=FRAME.z)
    for name, fit in fitted().items():
        if name != "rolling":
            check(fit, np.vstack([WIDE, WIDE + 1]) if name.startswith("wide") else rows)
        fit.save(tmp_path / "python")
        run(program, tmp_path / "python", tmp_path / "cpp")
        with warnings.catch_warnings(action="error"):
            plain = gf.load(tmp_path / "cpp")
        assert_array_equal(plain.coef, fit.coef)
        assert plain.summary()
        if name == "iv":
            assert_array_equal(
                plain.predict(rows.assign(**{"I(x ** 3)": 0, "I(x ** 5)": 0}), absorb=rows.g),
                fit.predict(rows),
            )


@pytest.mark.thorough
def test_the_manuals_example(build, root, run, python, tmp_path):
    page = (root / "docs/saving.md").read_text()
    script, source, *_ = re.findall(r"```(?:python|cpp)\n(.*?)```", page, re.S)
    (tmp_path / "moons.cpp").write_text(source)
    (tmp_path / "CMakeLists.txt").write_text((root / "cpp/examples/CMakeLists.txt").read_text())
    folder = build(tmp_path, tmp_path / "build", f"-Dgramfit_DIR={gf.get_cmake_dir()}")
    assert python("-c", script) == run(folder / "moons", cwd=tmp_path)
