"""Files and pickles, of this release and of every earlier format."""

import copy
import gc
import io
import os
import pickle
import re
import signal
import subprocess
import sys
import weakref
import zipfile

import gramfit as gf
import numpy as np
import pytest
from gramfit import reference
from gramfit._io.versions import FORMAT_VERSION
from numpy.testing import assert_allclose, assert_array_equal
from stored_fits import FRAME, WIDE, fitted
from test_moments import X, assert_same_state, moments_of, y

EVERY_BASIS = (
    gf.Polynomial(2).on([0, 1])
    + (
        gf.Gaussian([0, 1], 2) + gf.Sigmoid([0], 1) + gf.Fourier(7, 1) + gf.BSpline([-1, 0, 2], 1)
    ).on(2)
    + gf.Linear().on(2)
)


@pytest.fixture
def saved(tmp_path):
    moments_of(X, y).save(tmp_path / "state")
    return tmp_path / "state"


@pytest.mark.parametrize(
    "moments",
    [
        gf.Moments(gf.Polynomial(3), "extended"),
        moments_of(X * 1e-120, y),
        moments_of(X, X, y**2, basis=EVERY_BASIS, precision="extended"),
        moments_of(X, y, basis=gf.Polynomial(0)),
    ],
)
def test_moments_come_back_bit_for_bit(moments, tmp_path):
    moments.save(tmp_path / "m.npz")
    for twin in (
        gf.Moments.load(tmp_path / "m.npz"),
        pickle.loads(pickle.dumps(moments)),
        copy.copy(moments),
    ):
        assert_same_state(twin, moments)
        assert pickle.dumps(twin._export()) == pickle.dumps(moments._export())
        assert repr(twin) == repr(moments)
    with np.load(tmp_path / "m.npz", allow_pickle=False) as plain:
        assert dict(plain)["version"] == FORMAT_VERSION
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]


def test_a_custom_basis_pickles_but_is_not_saved(saved):
    moments, before = moments_of(X, y, basis=gf.Custom(np.tanh, "tanh")), saved.read_bytes()
    with pytest.raises(ValueError, match="Custom"):
        moments.save(saved)
    assert saved.read_bytes() == before
    assert_same_state(pickle.loads(pickle.dumps(moments)) + moments, moments + moments)


def test_every_cut_and_flipped_byte_is_refused_or_harmless(saved):
    whole, original = saved.read_bytes(), gf.Moments.load(saved)
    for at in range(0, len(whole), 7):
        saved.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="truncated"):
            gf.Moments.load(saved)
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            loaded = gf.Moments.load(saved)
        except ValueError:
            continue
        assert_same_state(loaded, original)


def rewrite(path, **changes):
    with np.load(path) as old:
        members = dict(old) | changes
    with path.open("wb") as file:
        np.savez(file, **members)


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("newer", {"version": FORMAT_VERSION + 1}),
        ("not a gramfit", {"format": "other"}),
        ("damaged", {"inputs": 10**12}),
        ("damaged", {"inputs": 100_000}),
        ("damaged", {"xx": np.full((6, 2), np.nan)}),
        ("damaged", {"count": -1.0}),
        ("damaged", {"unit": np.zeros(4)}),
        ("damaged", {"widths": [3]}),
        ("damaged", {"decay_ratio": 0.0}),
        ("damaged", {"origin": [1.0]}),
        ("damaged", {"magnitude": [1.0]}),
        ("damaged", {"header": "{}"}),
        ("damaged", {"xy": np.array([None])}),
    ],
)
def test_a_wrong_file_says_what_is_wrong(message, changes, saved):
    rewrite(saved, **changes)
    with pytest.raises(ValueError, match=message):
        gf.Moments.load(saved)


def test_foreign_files_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=X)
    np.save(tmp_path / "b.npy", X)
    for name in ("a.npz", "b.npy"):
        with pytest.raises(ValueError, match="not a gramfit"):
            gf.Moments.load(tmp_path / name)


def test_a_false_header_allocates_nothing(saved):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (2**50, 2)}
    )
    with zipfile.ZipFile(saved, "a") as archive:
        archive.writestr("more.npy", header.getvalue())
    with pytest.raises(ValueError, match=r"damaged \(cannot reshape"):
        gf.Moments.load(saved)


def test_a_process_killed_during_save_leaves_the_old_file(saved):
    before = gf.Moments.load(saved)
    code = """
import resource, signal, sys, numpy as np, gramfit as gf
moments = gf.Moments()
moments.update(np.eye(100), np.ones(100))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Dies once the file reaches 20 kB.
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
moments.save(sys.argv[1])"""
    assert subprocess.run([sys.executable, "-Bc", code, saved]).returncode == -signal.SIGXFSZ
    assert_same_state(gf.Moments.load(saved), before)


def public_values(fit):
    names = (name for name in dir(fit) if not name.startswith("_"))
    return {name: getattr(fit, name) for name in names if not callable(getattr(fit, name))}


@pytest.mark.parametrize("estimator", [gf.least_squares, gf.ridge, gf.ridge_cv, gf.bayes])
@pytest.mark.parametrize("basis", [gf.Polynomial(2) + gf.Custom(np.tanh, "tanh"), gf.Polynomial(8)])
@pytest.mark.filterwarnings("ignore::gramfit.RankWarning")
def test_a_fit_is_immutable_picklable_and_free_of_its_data(estimator, basis):
    inputs = X.copy()
    fit, alive = estimator(inputs, y, basis=basis), weakref.ref(inputs)
    del inputs
    gc.collect()
    assert alive() is None
    twin = pickle.loads(pickle.dumps(fit))
    np.testing.assert_equal(public_values(twin), public_values(fit))
    assert_array_equal(twin.predict(X), fit.predict(X))
    assert repr(twin).startswith(type(fit).__name__)
    with pytest.raises(AttributeError):
        fit.coef = 0
    assert not any(
        v.flags.writeable for v in public_values(fit).values() if isinstance(v, np.ndarray)
    )


@pytest.mark.parametrize("thing", [gf.Linear(), gf.ridge(X, y), gf.Moments()])
def test_a_newer_pickle_is_refused(thing):
    restore, (version, *state) = thing.__reduce__()
    with pytest.raises(ValueError, match="newer"):
        restore(version + 1, *state)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_released_format_still_opens(version, root):
    """The fixtures hold these rows under Polynomial(2), as the release that wrote them saw them."""
    x, t = np.arange(8.0), np.array([1, 3, 2, 5, 8, 9, 15, 17])
    folder, Phi = root / f"tests/fixtures/v{version}", reference.polynomial(x, 2)
    stored = pickle.loads((folder / "objects.pickle").read_bytes())
    expected = reference.least_squares(Phi, t)
    for fit in (
        gf.Moments.load(folder / "moments.npz").least_squares(),
        gf.load(folder / "moments.npz").least_squares(),
        stored["moments"].least_squares(),
        stored["least_squares"],
    ):
        assert_allclose(
            [*fit.predict(x), *fit.stderr, fit.aic],
            [*expected.predict(Phi), *expected.stderr, expected.aic],
        )
    assert_allclose(stored["ridge"].predict(x), reference.ridge(Phi, t).predict(Phi))
    assert_allclose(stored["ridge_cv"].scores, reference.ridge_cv(Phi, t, [0, 1, np.inf]).scores)
    assert_allclose(
        stored["bayes"].predict_std(x),
        reference.bayes(Phi, t, noise_var=1, prior_var=2).predict_std(Phi),
    )
    assert stored["basis"] == EVERY_BASIS


def test_save_keeps_the_mode_of_the_file_behind_a_link_and_syncs_its_folder(saved, monkeypatch):
    link, synced = saved.with_name("link"), []
    link.symlink_to(saved)
    saved.chmod(0o640)
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_ino))
    gf.Moments().save(link)
    assert link.is_symlink()
    assert saved.stat().st_mode & 0o777 == 0o640
    assert synced == [saved.stat().st_ino, saved.parent.stat().st_ino]


def test_version_1_counts_decayed_rows_as_it_did_and_merges_with_any_origin(root):
    x, t = np.arange(8.0), np.array([1, 3, 2, 5, 8, 9, 15, 17])
    total = gf.Moments.load(root / "tests/fixtures/v1/moments.npz")
    total.update(x / 8 + 20, t)
    expected = reference.least_squares(reference.polynomial([*x, *x / 8 + 20], 2), [*t, *t])
    assert_allclose([*total.least_squares().stderr, total.count], [*expected.stderr, 16])


def test_version_2_keeps_its_origin_and_its_decay(root):
    """The fixtures hold those rows at integer stamps, the first four decayed by a half."""
    x, t, d = np.arange(8), np.array([1, 3, 2, 5, 8, 9, 15, 17]), np.repeat([0.5, 1], 4)
    folder, Phi = root / "tests/fixtures/v2", reference.polynomial(x, 2)
    stored = pickle.loads((folder / "objects.pickle").read_bytes())["stamps"]
    for fit in (stored, gf.Moments.load(folder / "stamps.npz").least_squares()):
        assert_allclose(
            fit.predict(x + 1_700_000_000), reference.ridge(Phi, t, 0, weights=d).predict(Phi)
        )
        assert fit.df_resid == pytest.approx(6**2 / 5 - 3)


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_each_kind_of_fit_of_each_format_equals_the_same_fit_made_now(version, root, tmp_path):
    folder = root / f"tests/fixtures/v{version}"
    stored = pickle.loads((folder / "fits.pickle").read_bytes())
    for name, fit in fitted(version).items():
        old, rows = stored[name], WIDE + 1 if name.startswith("wide") else FRAME
        # From format 3 there are files too. An earlier fit can be saved as one.
        file = folder / f"{name}.gramfit" if version >= 3 else old.save(tmp_path / "f")
        old = gf.load(file or tmp_path / "f")
        assert old.summary() == stored[name].summary()
        assert (type(old), old.basis, old.feature_names) == (
            type(fit),
            fit.basis,
            fit.feature_names,
        )
        # Format 2 lacks the rows of some fits, and R² and AIC of additive ones.
        newer = r" on \d+ rows|R\^2 \S+, AIC \S+" if version == 2 else "^$"
        assert re.sub(newer, "", old.summary()) == re.sub(newer, "", fit.summary())
        assert_allclose(old.predict(rows), fit.predict(rows), rtol=1e-7)
        if hasattr(fit, "predict_std") and name not in ("absorbed", "bounded", "iv"):
            assert_allclose(old.predict_std(rows), fit.predict_std(rows), rtol=1e-7)
            # The middle spline of a smooth that is a line has an error of 0, but for rounding.
            assert_allclose(old.stderr, fit.stderr, rtol=1e-7, atol=1e-30)


def test_the_small_classes_of_earlier_releases_open_under_their_old_names():
    for module, name in [("fits", "Report"), ("errors", "Clustered"), ("least_squares", "FTest")]:
        assert pickle.loads(f"cgramfit._{module}\n{name}\n.".encode()) is getattr(gf, name)
