"""The fraction done, and the bar."""

import io
import itertools
import sys
import time

import gramfit as gf
import numpy as np
import pytest


def slow_basis(seconds):
    return gf.Custom(lambda rows: (time.sleep(seconds), rows)[1], "slow")


def data(blocks):
    rng = np.random.default_rng(0)
    return rng.normal(size=(256 * blocks, 2)), rng.normal(size=256 * blocks)


JOBS = {
    "least_squares": gf.least_squares,
    "ridge": gf.ridge,
    "leave-one-out": gf.ridge_cv,
    "folds": lambda X, y, **more: gf.ridge_cv(X, y, cv=3, **more),
    "bayes": gf.bayes,
    "gram": lambda X, y, **more: gf.gram(X, **more),
    "moments": lambda X, y, basis, **more: gf.Moments(basis).update(X, y, **more),
}


@pytest.mark.parametrize("job", JOBS)
def test_the_fraction_rises_to_one(job):
    seen = []
    JOBS[job](*data(48), basis=slow_basis(0.004), progress=seen.append)
    assert all(a < b for a, b in itertools.pairwise(seen))
    assert seen[0] >= 0
    assert 0 < seen[-2] < seen[-1] == 1


def test_what_the_function_raises_stops_the_job_and_loses_nothing():
    def stop(fraction):
        raise KeyError(fraction)

    moments = gf.Moments()
    moments.update(*data(1))
    with pytest.raises(KeyError):
        moments.update(*data(400), progress=stop)
    assert moments.count == 256


class Logger:
    def write(self, text):
        return len(text)

    def flush(self):
        pass


@pytest.mark.parametrize("stream", [Logger(), None])
def test_a_bar_survives_any_stand_in_for_stderr(stream, monkeypatch):
    monkeypatch.setattr("sys.stderr", stream)
    slow = gf.Custom(lambda rows: time.sleep(1.1) or rows, "slow")
    assert gf.least_squares([1.0, 2.0, 3.0], [2.0, 4.0, 6.0], basis=slow).coef == pytest.approx(2)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "progress", "seconds", "shown"),
    [
        (Terminal, None, 0.07, True),
        (Terminal, None, 0, False),
        (Terminal, False, 0.07, False),
        (io.StringIO, None, 0.07, False),
    ],
)
def test_only_a_long_job_in_a_terminal_shows_a_bar(monkeypatch, stream, progress, seconds, shown):
    monkeypatch.setattr(sys, "stderr", stream())
    gf.gram(data(32)[0], basis=slow_basis(seconds), progress=progress)
    assert ("%|" in sys.stderr.getvalue()) == shown


def test_anything_else_is_refused():
    with pytest.raises(TypeError, match="progress is 'yes'; give"):
        gf.ridge(*data(1), progress="yes")
