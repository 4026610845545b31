"""Fits of Dask collections, whose passes run as tasks. Each equals the fit in memory."""

import itertools
import os
import pickle
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from distributed import Client, LocalCluster
from gramfit import reference
from gramfit._input import spread
from numpy.testing import assert_allclose, assert_array_equal
from test_scans import MODELS, assert_same_fit, by, draw, of

pytestmark = pytest.mark.filterwarnings(
    "ignore::gramfit.RankWarning", "ignore::gramfit.SeparationWarning", "ignore:the best lam"
)


class Partitioned:
    """Uneven partitions, of which some are empty. Each scan has its rows in another order."""

    def __init__(self, frame, parts=3, change=lambda part, scan: part):
        cuts = np.sort([0, 0, 1, len(frame), *np.linspace(0, len(frame), parts)[1:-1] ** 0.99])
        self.scans, self.parts = 0, [frame[a:b] for a, b in itertools.pairwise(cuts.astype(int))]
        counts = [0] * len(self.parts)

        def read(i):
            scan, counts[i] = counts[i], counts[i] + 1
            self.scans = max(counts)
            return change(self.parts[i], scan).sample(frac=1, random_state=scan)

        tasks = [dask.delayed(read, pure=False)(i) for i in range(len(self.parts))]
        self.frame = dd.from_delayed(tasks, meta=frame.head(0), verify_meta=False)


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.mark.parametrize("name", MODELS)
def test_each_estimator(name):
    seed = list(MODELS).index(name)
    frame, common = draw(seed, 700 if seed % 3 else 6000), {}
    if seed % 2:
        frame.loc[[0, 5, len(frame) - 2], ["a", "g"]] = None
        common["missing"] = "drop"
    if seed // 2 % 2:
        common["weights"] = "w"
    found = MODELS[name](Partitioned(frame).frame, **common)
    assert_same_fit(found, MODELS[name](frame, **common), frame)


@pytest.mark.parametrize(
    "model",
    [
        by("y ~ a + re(many) + re(firm) + re(many:year)"),
        by("y ~ C(year, ref=3):I(firm > 8) | firm + year"),
        by("y ~ a + I(firm == 1) + I(many == 2) | year", errors=gf.Clustered("firm")),
        by("y ~ a + I(stamp == stamp0) | year", errors="HC3"),
        by("y ~ a + I(a + z * 1e-9) + g"),
        of(gf.ridge_cv, "y ~ a + I((stamp == stamp0) + z * 1e-7)", [0.0, 1.0]),
        of(gf.ridge, "y", basis=gf.Custom(lambda x: np.tanh(x), "tanh").on("a")),
        of(gf.additive, "y ~ s(b) + re(g)", lams={"g": 3.0}),
    ],
)
def test_the_rarer_passes_and_a_deep_tree(model):
    frame = draw(1, 2500).assign(stamp0=lambda f: f.stamp[1700])
    assert_same_fit(model(Partitioned(frame, 10).frame), model(frame), frame)


def test_rows_are_numbered_through_all_partitions():
    frame = draw(0, 25_000)
    spread_frame = dd.from_pandas(frame, npartitions=3)
    model = by("count ~ a + g", family="poisson")
    assert_array_equal(model(spread_frame).separated, frame.g == "r")
    model = of(gf.ridge, "y", basis=gf.Gaussian(n_centers=4).on(["a", "b"]))
    assert_allclose(model(spread_frame).coef, model(frame).coef, 1e-9)
    frame.loc[20_000, ["a", "b", "count"]] = np.inf, -1, -1
    for call, message in [
        (by("y ~ z + a"), "an infinity at row 20000, column 'a'"),
        (by("y ~ log(b)"), "log.b. is nan at row 20000"),
        (by("count ~ z", family="poisson"), "y has -1 at row 20000"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(dd.from_pandas(frame, npartitions=3))


def test_types_that_the_partitions_do_not_declare():
    frame = draw(0, 300).astype({"g": object})
    frame["day"] = pd.to_datetime(frame.year, unit="D")
    with dask.config.set({"dataframe.convert-string": False}):
        data = Partitioned(
            frame, change=lambda p, _: p.assign(year=p.year / 3) if 299 in p.index else p
        )
        found = gf.fit("y ~ year + g | day", data.frame, errors="HC1")
    frame = pd.concat([*data.parts[:-1], data.parts[-1].assign(year=lambda p: p.year / 3)])
    assert_same_fit(found, gf.fit("y ~ year + g | day", frame, errors="HC1"), frame)
    assert_array_equal(found.absorbed["day"][0], np.unique(frame.day))


@pytest.mark.parametrize(("name", "passes"), {"ridge": 1, "HC3": 3, "logistic": 6}.items())
def test_only_sums_travel_in_few_passes(name, passes):
    data, sizes = Partitioned(draw(0, 200_000)[:-9]), []

    def note(key, result, *_):
        if not isinstance(result, pd.DataFrame):
            sizes.append(len(pickle.dumps(result)) if "apply" in str(key) else 0)

    with Callback(posttask=note):
        MODELS[name](data.frame)
    assert data.scans <= passes
    assert 0 < max(sizes) < (10_000 if passes == 1 else 200_000)


def test_arrays_are_paired_in_any_chunking(rng):
    X, y, w = rng.normal(size=(500, 4)), rng.poisson(2, 500), rng.uniform(1, 2, 500)
    fit = gf.glm(da.from_array(X, (130, 3)), da.from_array(y, 77), "poisson", weights=w)
    assert_allclose(fit.coef, reference.glm(X, y, "poisson", weights=w).coef, 1e-9)
    frame = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "y": y}), npartitions=3).shuffle("y")
    expected = reference.least_squares(X[:, :1], y).coef
    assert_allclose(gf.least_squares(frame[["x"]], frame.y, errors="HC1").coef, expected)
    with pytest.raises(ValueError, match="which of their rows belong together"):
        gf.least_squares(frame[["x"]], y)


def test_what_cannot_give_one_answer_is_an_error(monkeypatch):
    frame, model = draw(0, 300), by("y ~ a + g", errors="HC1")
    with pytest.raises(ValueError, match="changed between two passes"):
        model(Partitioned(frame, change=lambda p, scan: p.assign(a=p.a + scan // 2)).frame)
    with pytest.raises(ValueError, match="X is empty"):
        model(dd.from_pandas(frame, npartitions=2).query("b < 0"))
    with pytest.raises(ZeroDivisionError):
        model(Partitioned(frame, change=lambda p, scan: p[: 1000 // (1 - scan)]).frame)
    monkeypatch.setattr(spread, "_arithmetic", lambda: str(data.scans))
    data = Partitioned(frame)
    with pytest.raises(ValueError, match="GRAMFIT_ISA"):
        model(data.frame)


def test_a_logistic_fit_outlives_a_worker(tmp_path):
    frame, fractions, client_process = draw(0, 4000)[["a", "b", "flag"]], [], os.getpid()
    expected = reference.glm(frame[["a", "b"]], frame.flag == "yes", "binomial")

    def die_when_told(part):
        if 2000 in part.index and (tmp_path / "die").exists() and os.getpid() != client_process:
            (tmp_path / "die").rename(tmp_path / "died")
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    def progress(fraction):
        fractions.append(fraction)
        if len(fractions) == 2:
            (tmp_path / "die").touch()

    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        data = dd.from_pandas(frame, npartitions=5).map_partitions(die_when_told, meta=frame[:0])
        with dask.config.set(scheduler=client):
            survived = gf.fit("flag ~ a + b", data, family="binomial", progress=progress)
            undisturbed = gf.fit("flag ~ a + b", data, family="binomial")
    assert (tmp_path / "died").exists()
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert pickle.dumps(survived) == pickle.dumps(undisturbed)
    assert_allclose(survived.coef, expected.coef, 1e-9)
