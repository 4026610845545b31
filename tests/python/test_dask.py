import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import gramfit as gf
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from gramfit import reference
from numpy.testing import assert_allclose
from scipy import sparse
from test_moments import assert_same_state

X = np.random.default_rng(6).standard_normal((1000, 4))
y = X.sum(axis=1) + np.sin(np.arange(1000))
w = 1.0 + np.arange(1000) % 3
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=y, w=w)


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


def assert_fits(moments, rows=slice(None)):
    assert_allclose(
        moments.ridge().coef, reference.ridge(X[rows], y[rows], weights=w[rows]).coef, rtol=1e-11
    )


@pytest.mark.parametrize("chunks", [(1000, 4), (37, 4), (300, 3), ((0, 1, 999, 0), (1, 3))])
def test_arrays_in_any_chunks(chunks, client):
    assert_fits(gf.dask.moments(da.from_array(X, chunks), da.from_array(y, 210), w))


@pytest.mark.parametrize("y_chunks", [250, (100, 400, 1, 499), 77])
def test_chunks_of_unknown_size(y_chunks, client):
    rows = X[:, 0] > -0.5
    inputs, targets, weights = (
        da.from_array(a, (c, *a.shape[1:]))[da.from_array(rows, (c,))]
        for a, c in ((X, 250), (y, y_chunks), (w, 250))
    )
    assert np.isnan(inputs.shape[0])
    assert_fits(gf.dask.moments(inputs, targets, weights), rows)


def test_frames_keep_their_names(client):
    frame = dd.from_pandas(FRAME.reset_index(names="row"), npartitions=7).query("row > 300")
    moments = gf.dask.moments(frame[list("abcd")], frame.y, frame.w, precision="extended")
    assert_fits(moments, slice(301, None))
    assert moments.ridge().feature_names == list("abcd")
    assert_fits(gf.dask.moments(frame[list("abcd")], y[301:], frame.w), slice(301, None))


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="X has 1000 rows and y has 999"):
        gf.dask.moments(da.from_array(X, 100), y[1:], scheduler="threads")
    with pytest.raises(ValueError, match=r"NaN at row 5.*\n.*chunk 3"):
        gf.dask.moments(
            da.from_array(X, 100), np.where(np.arange(1000) == 305, np.nan, y), scheduler="threads"
        )


def test_a_killed_worker_leaves_the_answer_unchanged(client, tmp_path):
    test_process, marker = os.getpid(), tmp_path / "killed"

    def die_once(block, block_id=None):
        if block_id == (13, 0) and os.getpid() != test_process and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    inputs, targets = da.from_array(X, (50, 4)), da.from_array(y, 50)
    survived = gf.dask.moments(inputs.map_blocks(die_once, meta=X[:0]), targets, w)
    assert marker.exists()
    assert_same_state(survived, gf.dask.moments(inputs, targets, w))
    assert_fits(survived)


SHOPS = pd.DataFrame({"shop": np.arange(40), "size": np.cos(np.arange(40))})
REORDERINGS = {
    "merge": lambda frame: frame.merge(dd.from_pandas(SHOPS, npartitions=6), on="shop"),
    "sort": lambda frame: frame.sort_values("shop").reset_index(drop=True),
    "shuffle": lambda frame: frame.shuffle("shop"),
    "set_index": lambda frame: frame.set_index("shop"),
    "drop_duplicates": lambda frame: frame.drop_duplicates(split_out=3),
    "random": lambda frame: frame.map_partitions(lambda part: part.sample(frac=1)),
}


def sales():
    return dd.from_pandas(FRAME.assign(shop=np.arange(1000) * 7 % 40), npartitions=6)


@pytest.mark.parametrize("method", ["disk", "tasks", "p2p"])
@pytest.mark.parametrize("reorder", REORDERINGS)
def test_rows_stay_paired_through_any_reordering(reorder, method, client):
    scheduler = client if method == "p2p" else "threads"
    with dask.config.set({"dataframe.shuffle.method": method, "scheduler": scheduler}):
        frame = REORDERINGS[reorder](sales())
        assert_fits(gf.dask.moments(frame[list("abcd")], frame.y + 0, frame.w))


@pytest.mark.parametrize(
    "targets",
    [
        lambda frame: y,
        lambda frame: frame.y.to_dask_array(),
        lambda frame: sales()[["shop", "y"]].sort_values("shop").y,
    ],
)
@pytest.mark.parametrize("reorder", ["merge", "sort", "set_index"])
def test_rows_whose_pairing_is_unknown_are_refused(reorder, targets, client):
    frame = REORDERINGS[reorder](sales())
    with pytest.raises(ValueError, match="which of their rows belong together"):
        gf.dask.moments(frame[list("abcd")], targets(frame))


def test_a_sort_without_ties_has_a_known_order(client):
    order = np.argsort(X[:, 0])
    for frame in (sales().sort_values("a"), sales().assign(key=lambda f: f.a).set_index("key")):
        assert_fits(gf.dask.moments(frame[list("abcd")], y[order], w[order]))


def test_indexes_that_label_rows_must_agree():
    for index in (pd.date_range("2020", periods=1000), pd.RangeIndex(1000)):
        frame = FRAME.set_index(index)
        parts = [dd.from_pandas(part, npartitions=4) for part in (frame[["a"]][:-1], frame.y[1:])]
        with pytest.raises(ValueError, match="indexes of X and y disagree"):
            gf.dask.moments(*parts, scheduler="threads")


@pytest.mark.parametrize("chunks", [(300, 4), (77, 3)])
def test_sparse_chunks(chunks):
    inputs = da.from_array(X, chunks).map_blocks(sparse.csr_array)
    assert_fits(gf.dask.moments(inputs, da.from_array(y, 210), w, scheduler="threads"))


def test_indexes_that_only_count_rows_may_differ():
    inputs = dd.from_pandas(FRAME[list("abcd")], npartitions=4).reset_index(drop=True)
    for each in (inputs, inputs.repartition(npartitions=3)):
        assert_fits(
            gf.dask.moments(each, dd.from_pandas(FRAME.y, npartitions=5), w, scheduler="threads")
        )
    with pytest.raises(ValueError, match="indexes of X and y disagree"):
        gf.dask.moments(inputs, FRAME.y[::-1], scheduler="threads")
