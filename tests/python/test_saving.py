"""Saved fits. tests/consumers has C++ predict from them, and tests/cpp fuzzes the loader."""

import datetime
import enum
import os
import pickle
import tracemalloc
import uuid
import zlib
from decimal import Decimal

import gramfit as gf
import msgpack
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from stored_fits import FRAME, WIDE, fitted

pytestmark = pytest.mark.filterwarnings("ignore::gramfit.RankWarning", "ignore:the best lam")


@pytest.fixture(scope="module")
def fits():
    return fitted()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.gramfit"


def reloaded(fit, path):
    fit.save(path)
    return gf.load(path)


def bits_of(fit):
    found = {}
    for name in (name for name in dir(fit) if not name.startswith("_")):
        try:
            value = getattr(fit, name)
        except ValueError as error:
            value = str(error)
        if not callable(value) and name not in ("terms", "first_stage"):
            found[name] = pickle.dumps(value)
    return found


def test_every_kind_comes_back_to_the_bit_and_a_pickle_holds_the_same_bytes(fits, path):
    for name, fit in fits.items():
        twin, rows = reloaded(fit, path), WIDE + 1 if name.startswith("wide") else FRAME
        assert type(twin) is type(fit)
        assert bits_of(twin) == bits_of(fit)
        assert twin.predict(rows).tobytes() == fit.predict(rows).tobytes()
        assert path.read_bytes() in pickle.dumps(fit)
        assert path.read_bytes() in pickle.dumps(twin)
    assert list(path.parent.iterdir()) == [path]


def test_a_custom_basis_is_refused_and_the_old_file_stays(path):
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match="Custom function, which is code"):
        gf.ridge(FRAME.x, FRAME.y, basis=gf.Custom(np.tanh, "tanh")).save(path)
    assert path.read_bytes() == b"old"


def test_a_failed_write_leaves_the_old_file(fits, path, monkeypatch):
    fits["lasso"].save(path)
    monkeypatch.setattr(os, "fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fits["ridge"].save(path)
    assert type(gf.load(path)) is gf.LassoFit
    assert list(path.parent.iterdir()) == [path]


DAYS = pd.date_range("2024-03-29", periods=4)
KEYS = {
    "int32": np.arange(4, dtype="i4"),
    "uint64": np.arange(4, dtype="u8") + 2**63,
    "floats": [-1.0, 0.5, 2.0, 3.0],
    "bytes": [b"a", b"\xff", b"c", b"d"],
    "days": DAYS,
    "zone": DAYS.tz_localize("Europe/Oslo"),
    "durations": DAYS - DAYS[0],
    "periods": pd.period_range("2024-01", periods=4, freq="M"),
    "dates": [day.date() for day in DAYS],
    "clock": [datetime.time(h) for h in range(4)],
    "decimals": [Decimal(i) / 8 for i in range(4)],
    "huge": [10**30 + i for i in range(4)],
    "uuid": [uuid.UUID(int=i) for i in range(4)],
    "category": pd.Categorical(list("dcba"), list("dcbae"), ordered=True),
    "nullable": pd.array([1, 2, 3, 4], "Int16"),
    "text": ["ø", "'", "$", "a\0b"],
    "tuples": [("a", 1), ("a", 2), ("b", 1), ("b", 2)],
}


@pytest.mark.parametrize("name", KEYS)
def test_keys_and_indexes_keep_their_types(name, path):
    frame = FRAME.assign(key=pd.Series(KEYS[name]).take(FRAME.g).array)
    fit = gf.fit("y ~ x | key", frame)
    assert repr(reloaded(fit, path).absorbed) == repr(fit.absorbed)
    for many in (
        gf.grouped(frame, "y ~ x", "key"),
        gf.grouped(frame, "y ~ x", ["key", "g"]),
        gf.rolling(frame.set_index("key"), "y ~ x", 9),
        gf.rolling(frame.set_index(["key", "h"]), "y ~ x", 9),
    ):
        twin = reloaded(many, path)
        assert_frame_equal(twin.to_frame(), many.to_frame())
        assert repr(twin.keys) == repr(many.keys)


def test_an_index_keeps_its_frequency_and_other_libraries_their_frames(path):
    fits = gf.rolling(FRAME.set_axis(pd.bdate_range("2024", periods=120)), "y ~ x", 9)
    assert_frame_equal(reloaded(fits, path).to_frame(), fits.to_frame())
    for table in (pl.from_pandas(FRAME), pa.table(FRAME)):
        fits = gf.grouped(table, "y ~ x", "g")
        assert reloaded(fits, path).to_frame().equals(fits.to_frame())


Colour = enum.Enum("Colour", "red green blue grey")


def test_any_other_object_is_its_text_in_a_file_and_itself_in_a_pickle(path):
    keys = [list(Colour)[g] for g in FRAME.g]
    fits = gf.grouped(FRAME.x, FRAME.y, keys)
    twin = reloaded(fits, path)
    assert list(twin.keys) == list(map(str, fits.keys))
    assert_array_equal(twin.predict(FRAME.x, keys), fits.predict(FRAME.x, keys))
    assert list(pickle.loads(pickle.dumps(fits)).keys) == list(fits.keys)


def test_every_cut_and_every_flipped_byte_is_refused(fits, path):
    fits["absorbed"].save(path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="truncated"):
            gf.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        with pytest.raises(ValueError, match="damaged" if at > 27 else "not a saved"):
            gf.load(path)


def rewrite(path, place, value):
    """As a program in another language would, from the manual."""
    part = file = msgpack.unpackb(path.read_bytes())
    *parents, last = (int(step) if step.isdigit() else step for step in place.split("."))
    for step in parents:
        part = part[step]
    part[last] = value
    body = msgpack.packb(file)[:-4]
    path.write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))


def matrix(rows, cols, values=None):
    data = np.ones(rows * cols if values is None else values).tobytes()
    return msgpack.ExtType(2, np.array([rows, cols], "<i8").tobytes() + data)


def nested(depth):
    basis = {"kind": "linear"}
    for _ in range(depth):
        basis = {"kind": "shrunk", "parts": [basis]}
    return basis


def test_the_manuals_description_is_enough_to_change_a_file(fits, path):
    fits["lasso"].save(path)
    rewrite(path, "fit.coef", [matrix(1, 1), matrix(1, 1)])
    assert_array_equal(gf.load(path).coef, [1, 1])
    rewrite(path, "version", 4)
    with pytest.raises(ValueError, match="version 4, which is newer than this release's 3; up"):
        gf.load(path)


SMOOTH = {"kind": "smooth", "k": 10**7, "degree": 3, "order": 2, "learnt": [0, 0, 1]}


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("robust", "fit", None),
        ("robust", "fit.kind", "Posterior"),
        ("robust", "fit.coef", matrix(3, 1)),
        ("robust", "fit.coef", matrix(2**40, 2**40, 0)),
        ("robust", "fit.r2", []),
        ("robust", "fit.covariance.bread.whitening.high", matrix(1, 1)),
        ("robust", "fit.predictor.layout.inputs", 2**40),
        ("robust", "fit.predictor.layout.basis", SMOOTH),
        ("robust", "fit.predictor.layout.basis", nested(150)),
        ("robust", "fit.escapes", [{}] * 10**5),
        ("robust", "context.target_names", ["a", "b"]),
        ("robust", "context.library", "os"),
        ("dependent", "fit.report.dependent", [0, 99]),
        ("absorbed", "fit.absorbed.0.levels", [1, 1, 2, 3]),
        ("absorbed", "context.factors", []),
        ("mixed", "fit.confounded", [7]),
        ("mixed", "fit.lams", matrix(1, 1)),
        ("poisson", "fit.separated", [120]),
        ("poisson", "fit.predictor.response", None),
        ("iv", "fit.first_stage.0.intercept", []),
        ("lasso_cv", "fit.path", matrix(2, 1)),
        ("rolling", "fit.previous.5", 120),
        ("rolling", "context.index.ends", [0, 10**12, 1]),
        ("grouped", "fit.keys", [1]),
        ("grouped", "context.index", {"type": "array", "dtype": "U999999999", "values": ["a"]}),
    ],
)
def test_false_shapes_are_refused_under_a_true_checksum(name, place, value, fits, path):
    fits[name].save(path)
    rewrite(path, place, value)
    tracemalloc.start()
    with pytest.raises(ValueError, match="damaged"):
        gf.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


def test_foreign_files_are_refused(path, fits):
    for data in (pickle.dumps(fits["lasso"]), b"x,y\n1,2\n", msgpack.packb({"format": "other"})):
        path.write_bytes(data)
        with pytest.raises(ValueError, match="not a saved gramfit fit"):
            gf.load(path)


SIZED = {
    "classical": lambda X, y: gf.least_squares(X, y),
    "robust": lambda X, y: gf.least_squares(X, y, errors="HC1"),
    "absorbed": lambda X, y: gf.least_squares(X, y, absorb=np.arange(len(y)) // 4, errors="HC1"),
    "polynomial": lambda X, y: gf.least_squares(X[:, :2] + 9, y, basis=gf.Polynomial(12)),
    "bayes": lambda X, y: gf.bayes(X, y),
    "smooths": lambda X, y: gf.additive(X[:, :4], y, basis=gf.Smooth(20), errors="HC1"),
    "logistic": lambda X, y: gf.glm(X, y > 0, "binomial"),
    "poisson": lambda X, y: gf.glm(X, y**2, "poisson"),
    "ridge": lambda X, y: gf.ridge(X.T, X[0]),
    "lasso_cv": lambda X, y: gf.lasso_cv(X, y),
    "rolling": lambda X, y: gf.rolling(X[:, :5], y, 50),
}


@pytest.mark.parametrize("name", SIZED)
def test_a_file_is_at_most_twice_what_it_must_hold(name, rng, path):
    X = rng.normal(size=(2000, 80))
    fit = SIZED[name](X, X[:, 0] + rng.normal(size=2000))
    fit.save(path)
    values = sum(np.size(getattr(fit, part, ())) for part in ("coef", "intercept", "cov", "path"))
    values += sum(2 * len(levels) for levels, _ in getattr(fit, "absorbed", {}).values())
    assert path.stat().st_size <= 2 * 8 * values + 6000
