"""The kernels agree with the reference on every shape, layout and instruction set."""

import gramfit as gf
import numpy as np
import pytest
from gramfit import _core, reference
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal


def unaligned(a):
    out = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    out[:] = a
    return out


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "spaced rows": lambda a: np.repeat(a, 3, axis=0)[::3],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
}


def assert_same_fit(fit, expected, X):
    assert_allclose(fit.coef, expected.coef, rtol=0, atol=1e-10 * np.abs(expected.coef).max())
    assert_allclose(fit.intercept, expected.intercept, rtol=1e-9, atol=1e-9)
    assert_allclose(fit.rss, expected.rss, rtol=1e-8, atol=1e-20)
    assert_allclose(fit.predict(X), expected.predict(X), rtol=1e-9, atol=1e-9)


@settings(max_examples=150)
@given(
    n=st.integers(2, 1500),
    m=st.integers(1, 9) | st.integers(1, 80),
    k=st.sampled_from([None, None, 1, 2, 5, 53]),
    layout=st.sampled_from(sorted(LAYOUTS)),
    dtype=st.sampled_from([np.float64, np.float32]),
    weighted=st.booleans(),
    intercept=st.booleans(),
    precision=st.sampled_from(["auto", "extended"]),
)
def test_ridge_matches_the_reference(n, m, k, layout, dtype, weighted, intercept, precision):
    rng = np.random.default_rng([n, m])
    X = LAYOUTS[layout]((rng.standard_normal((n, m)) + 1).astype(dtype))
    y = LAYOUTS[layout](rng.standard_normal(n if k is None else (n, k)).astype(dtype))
    weights = np.append([1, 2], rng.integers(0, 4, n - 2)) / 3 if weighted else None
    model = {"weights": weights, "intercept": intercept}
    fit = gf.ridge(X, y, 0.7, precision=precision, **model)
    assert_same_fit(fit, reference.ridge(X, y, 0.7, **model), X)


@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_tile_remainder_is_right(layout, dtype, rng):
    for m in [*range(1, 100), 191, 192, 193, 385, 650]:
        X = LAYOUTS[layout](rng.integers(-9, 10, (700 + m, m)).astype(dtype))
        assert_array_equal(gf.gram(X), reference.gram(X))
        if m < 100:
            y = X[:, 0] + rng.standard_normal(len(X)).astype(dtype)
            assert_same_fit(gf.ridge(X, y), reference.ridge(X, y), X)


@pytest.mark.parametrize("m", [104, 111, 129, 200, 645])
@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize("weighted", [False, True])
def test_float32_products_are_refined_to_full_accuracy(m, layout, weighted, rng):
    X = LAYOUTS[layout](rng.standard_normal((4500, m)) + 3)
    y = X @ rng.standard_normal(m) + rng.standard_normal(len(X))
    weights = rng.uniform(0.5, 2, len(X)) if weighted else None
    fit, expected = gf.ridge(X, y, weights=weights), reference.ridge(X, y, weights=weights)
    assert fit.report.precision == "single"
    assert np.linalg.norm(fit.coef - expected.coef) <= 1e-11 * np.linalg.norm(expected.coef)
    assert_same_fit(fit, expected, X)


def test_float32_products_give_way_to_hidden_collinearity(rng):
    X = rng.standard_normal((5000, 128))
    X[:, 60] = X[:, 70] + 1e-5 * X[:, 60]
    y = X @ rng.standard_normal(128) + rng.standard_normal(5000)
    fit = gf.ridge(X, y, 0.0)
    assert fit.report.precision != "single"
    assert_allclose(fit.coef, reference.ridge(X, y, 0.0).coef, rtol=1e-7)


@pytest.mark.parametrize(
    "shape", [(300_000, 3), (60_000, 20), (20_000, 130), (2500, 700), (150, 9000)]
)
def test_the_bits_do_not_depend_on_the_threads(shape, rng):
    X, y = rng.standard_normal(shape), rng.standard_normal(shape[0])
    one = gf.ridge(X, y, threads=1)
    for threads in (2, 3, 7):
        many = gf.ridge(X, y, threads=threads)
        assert many.report.threads > 1
        assert_array_equal(many.coef, one.coef)
        assert (many.intercept, many.rss) == (one.intercept, one.rss)


@pytest.mark.parametrize("cv", ["loo", 4, np.arange(30_000) % 7])
def test_the_bits_of_cross_validation_do_not_depend_on_the_threads(cv, rng):
    X, y = rng.standard_normal((30_000, 40)), rng.standard_normal(30_000)
    one, many = (gf.ridge_cv(X, y, cv=cv, threads=threads) for threads in (1, 3))
    assert_array_equal(one.scores, many.scores)


@pytest.mark.thorough
@pytest.mark.parametrize("isa", _core.config()["supported_isas"][:-1])
def test_lower_instruction_sets_pass_the_same_tests(isa, python, root):
    assert f"instruction set  {isa}" in python(
        "-c", "import gramfit; gramfit.show_config()", GRAMFIT_ISA=isa
    )
    files = ["kernels", "accuracy", "bases", "cross_validation", "moons"]
    paths = [root / f"tests/python/test_{name}.py" for name in files]
    python(
        "-m",
        "pytest",
        "-qx",
        "-p",
        "no:cacheprovider",
        "-k",
        "not instruction_set",
        *paths,
        GRAMFIT_ISA=isa,
    )


def test_an_unknown_instruction_set_is_refused(python):
    code = "import gramfit, pytest; print(pytest.raises(ValueError, gramfit.gram, [1.0]).value)"
    assert "GRAMFIT_ISA is 'mmx'" in python("-c", code, GRAMFIT_ISA="mmx")
