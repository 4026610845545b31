"""A fit of scanned data equals that of the same rows in memory, which other tests check."""

import _thread
import gc
import itertools
import threading
import weakref

import dask.dataframe as dd
import duckdb
import gramfit as gf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from gramfit import reference
from gramfit._input.sources import Source
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings(
    "ignore::gramfit.RankWarning", "ignore::gramfit.SeparationWarning", "ignore:the best lam"
)

LONG = 140_000  # More than one window, and than the sample.


def draw(seed, n):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=n), "b": rng.uniform(0, 3, n)})
    frame["z"], frame["w"] = frame.a + rng.normal(size=n), rng.uniform(0.5, 2, n) * (frame.b > 0.1)
    frame["g"] = np.array(list("pqrs"))[rng.integers(4, size=n)]
    frame["firm"], frame["year"] = rng.integers(25, size=n) * 10**17 + 1, rng.integers(9, size=n)
    frame["many"], frame["fold"] = rng.integers(min(n // 3, 900), size=n), rng.integers(4, size=n)
    frame["stamp"] = 1_700_000_000 * 10**9 + rng.integers(10**6, size=n)
    frame.loc[n - 9 :, "g"] = "a late level"
    frame.loc[n - 1, "firm"] = 7  # A singleton.
    eta = frame.a / 2 + np.sin(2 * frame.b) + frame.year / 9 + frame.firm % 7 / 7 - 1
    frame["y"] = eta + (frame.g == "q") + np.sin(frame.many) + rng.normal(size=n) * frame.b
    frame["flag"] = np.where(rng.logistic(size=n) < eta, "yes", "no")
    frame["count"] = rng.poisson(np.exp(eta)) * (frame.year != 3) * (frame.g != "r")
    return frame


def by(formula, **options):
    return lambda data, **common: gf.fit(formula, data, **options, **common)


def of(estimator, formula, *arguments, **options):
    return lambda data, **common: estimator(data, formula, *arguments, **options, **common)


MODELS = {
    "least squares": by("y ~ a * g + log(b + 1)"),
    "targets": by("y + z ~ a + C(year)"),
    "stamps": by("y ~ poly(stamp, 2) + a"),
    "ridge": of(gf.ridge, "y ~ a + b + g", 30.0, standardize=True),
    "bounds": of(gf.least_squares, "y ~ a + b + g", bounds=({"a": 0.7}, None)),
    "lasso": of(gf.lasso, "y ~ a + z + g", 20.0),
    "bayes": of(gf.bayes, "y ~ a + b + g"),
    "gcv": of(gf.ridge_cv, "y ~ a + b + g", [1.0, 500], cv="gcv"),
    "leave-one-out": of(gf.ridge_cv, "y ~ a + b + g", [1.0, 500]),
    "ridge by folds": of(gf.ridge_cv, "y ~ a + b + g", [1.0, 500], cv="fold"),
    "lasso by folds": of(gf.lasso_cv, "y ~ a + z + g", [1.0, 50], cv="fold"),
    "HC3": by("y ~ a + g", errors="HC3"),
    "two ways": by("y ~ a + b", errors=gf.Clustered("many", ("year", "g"))),
    "Driscoll-Kraay": by("y ~ a | firm", errors=gf.DriscollKraay(2, time="year")),
    "jackknife": by("y ~ a + b", errors=gf.Clustered("firm", jackknife=True)),
    "refitted jackknife": by("y ~ a | firm", errors=gf.Clustered("fold", jackknife=True)),
    "absorbed": by("y ~ a + b | many", errors="HC2"),
    "three factors": by("y ~ a + b | firm + many + year:g", errors=gf.Clustered("firm")),
    "slopes": by("y ~ a | firm[year]", errors="HC3", precision="extended"),
    "absorbed lasso": of(gf.lasso, "y ~ a + z | firm", 20.0),
    "instruments": by("y ~ b + [a ~ z] | firm", errors=gf.Clustered("many")),
    "smooth": by("y ~ s(b) + s(stamp, k=6) + a | firm", errors=gf.Clustered("firm")),
    "random effect": by("y ~ a + re(many)"),
    "quantiles and centres": of(
        gf.ridge, "y", basis=gf.BSpline("quantile", n_knots=5).on("b") + gf.Linear().on("a")
    ),
    "logistic": by("flag ~ a + b + C(year)", family="binomial"),
    "logistic smooth": by("flag ~ a + s(b, k=8)", family="binomial"),
    "separated": by("count ~ a + g + offset(b / 3)", family="poisson"),
    "absorbed counts": by("count ~ a + g | year + firm", family="poisson"),
    "gamma lasso": of(gf.glm, "I(y * y) ~ a + z", "gamma", lam=9.0, l1_ratio=1),
}
COMPARED = ("coef", "intercept", "stderr", "rss", "scores", "n_rows", "n_dropped", "df_resid", "r2")
COMPARED += ("deviance", "null_deviance", "log_likelihood", "first_stage_f")


def assert_same_fit(found, expected, frame):
    # A search for λ ends within a tolerance, and not at the last digit.
    tolerance = (
        1e-5 if np.size(getattr(expected, "variances", getattr(expected, "lams", ()))) else 1e-8
    )
    tolerance = 1e-8 if hasattr(expected, "scores") else tolerance
    assert found.feature_names == expected.feature_names
    for name in COMPARED:
        try:
            value = getattr(expected, name)
        except (AttributeError, ValueError):
            continue
        ours, theirs = (
            list(v.values()) if isinstance(v, dict) else v for v in (getattr(found, name), value)
        )
        size = np.nanmax(np.abs(np.append(theirs, 0)))
        assert_allclose(ours, theirs, tolerance, tolerance * size / 100, err_msg=name)
    rows = frame[frame.w > 0].dropna().head(300)
    assert_allclose(found.predict(rows), expected.predict(rows), tolerance, tolerance)
    assert np.sum(getattr(found, "separated", 0)) == np.sum(getattr(expected, "separated", 0))


class Reordered:
    """Each scan has batches of its own, and all but the first another order."""

    def __init__(self, frame, change=lambda frame, scan: frame):
        self.scans, self.columns = 0, None

        def batches(columns):
            rng, self.columns = np.random.default_rng(self.scans), columns
            rows = change(frame, self.scans)[columns]
            rows = rows.sample(frac=1, random_state=self.scans) if self.scans else rows
            self.scans += 1
            cuts = np.sort([0, 0, 1, len(rows), *rng.integers(len(rows), size=3)])
            for first, end in itertools.pairwise(cuts):
                yield rows.iloc[first:end]

        self.source = Source(frame.head(0), batches)


@pytest.mark.parametrize("n", [700, LONG])
@pytest.mark.parametrize("name", MODELS)
def test_each_estimator_under_any_batching_and_order(name, n):
    seed = list(MODELS).index(name)
    frame, common = draw(seed, n), {}
    if (seed + (n == LONG)) % 2:
        frame.loc[[5, n - 2], ["a", "g"]] = None
        common["missing"] = "drop"
    if (seed // 2 + (n == LONG)) % 2:
        common["weights"] = "w"
    found = MODELS[name](Reordered(frame).source, **common)
    assert_same_fit(found, MODELS[name](frame, **common), frame)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """One is empty, and each has dictionaries of its own. A gap first shows in the last."""
    folder, frame = tmp_path_factory.mktemp("parquet"), draw(0, 900)
    frame.loc[898, "a"] = None
    for i, part in enumerate([frame[:0], frame[:400], frame[400:401], frame[401:]]):
        table = pa.Table.from_pandas(part, pa.Schema.from_pandas(frame), preserve_index=False)
        pq.write_table(table, folder / f"{i}.parquet", row_group_size=300)
    return folder, frame


SOURCES = {
    "polars": lambda folder: pl.scan_parquet(folder / "*.parquet"),
    "polars categories": lambda folder: SOURCES["polars"](folder).cast({"g": pl.Categorical}),
    "pyarrow": ds.dataset,
    "pyarrow dictionaries": lambda folder: ds.dataset(
        folder, format=ds.ParquetFileFormat(dictionary_columns=["g", "flag"])
    ),
    "duckdb": lambda folder: duckdb.connect().read_parquet(str(folder / "*.parquet")),
    "dask": dd.read_parquet,
}


@pytest.mark.parametrize("library", SOURCES)
def test_each_estimator_on_each_library(files, library):
    folder, frame = files
    source = SOURCES[library](folder)  # test_spread.py has all the estimators on Dask.
    for name, model in MODELS.items():
        if library != "dask" or name in ("least squares", "three factors", "logistic"):
            assert_same_fit(model(source, missing="drop"), model(frame, missing="drop"), frame)
    with pytest.raises(ValueError, match=r"at row 898, column 'a'"):
        gf.fit("y ~ a", source)


@pytest.mark.parametrize("library", ["polars", "pyarrow", "duckdb", "dask"])
def test_names_stay_names(tmp_path, library):
    names = ["a.b", '"; drop table t; --', "^a.*$", "select"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 5)), columns=[*names, "a"])
    frame.to_parquet(tmp_path / "0.parquet")
    fit = gf.least_squares(SOURCES[library](tmp_path), names[3], basis=gf.Linear().on(names[:3]))
    assert_allclose(fit.coef, reference.least_squares(frame[names[:3]], frame[names[3]]).coef)


@pytest.mark.parametrize(
    ("name", "passes"),
    {
        "least squares": 1,
        "ridge": 1,
        "lasso": 1,
        "bayes": 1,
        "gcv": 1,
        "ridge by folds": 2,
        "lasso by folds": 2,
        "leave-one-out": 3,
        "HC3": 3,
        "logistic": 6,
    }.items(),
)
def test_the_number_of_passes(name, passes):
    data = Reordered(draw(0, LONG)[:-9])  # With no rare level.
    MODELS[name](data.source)
    assert data.scans <= passes


@pytest.mark.parametrize("switches", [False, True])
def test_an_event_study_looks_at_all_the_rows_for_its_margins(switches):
    frame = draw(0, 700).assign(treated=lambda f: f.firm % 3 == 1)
    frame.loc[690, "treated"] ^= switches
    model = by("y ~ C(year, ref=3):I(treated * 2) | firm + year")
    assert_same_fit(model(Reordered(frame).source), model(frame), frame)


def test_only_the_columns_of_the_model_are_read():
    data = Reordered(draw(0, 200))
    gf.fit("log(w + 1) ~ a | firm", data.source, errors=gf.Clustered("g"))
    assert data.columns == ["a", "w", "g", "firm"]


def test_the_bits_do_not_depend_on_the_batches_or_the_threads():
    frame = draw(0, LONG)
    cuts = (pa.Table.from_pandas(frame).to_batches(rows) for rows in (5000, LONG))
    first, second = (
        gf.fit("y ~ a + g | firm", ds.dataset(cut), errors="HC1", threads=threads)
        for threads, cut in enumerate(cuts, 1)
    )
    assert_array_equal(first.stderr, second.stderr)


def test_centres_dates_and_whole_numbers_that_later_are_not():
    frame = draw(0, 3000).assign(day=lambda f: pd.to_datetime(f.year, unit="D"))
    options = {"basis": gf.Gaussian(n_centers=4).on(["a", "b"]), "absorb": "day"}
    found, expected = (gf.ridge(X, "y", **options) for X in (pl.from_pandas(frame).lazy(), frame))
    assert_allclose(found.coef, expected.coef, 1e-9)
    assert_array_equal(found.absorbed["day"][0], np.unique(frame.day))
    parts = [frame[["year", "y"]][:99], frame[["year", "y"]][99:] / 3]
    source = Source(parts[0].head(0), lambda _: (part for part in parts))
    expected = reference.least_squares(*pd.concat(parts).to_numpy().T)
    assert_allclose(gf.least_squares(source, "y", errors="HC1").coef, expected.coef)


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame[1:],
        lambda frame: frame.head(0),
        lambda frame: pd.concat([frame, frame[:1]]),
        lambda frame: frame.assign(a=np.nextafter(frame.a, 9).where(frame.index == 7, frame.a)),
        lambda frame: frame.assign(a=frame.a.to_numpy()[::-1]),
        lambda frame: frame.assign(g=frame.g.replace("p", "new")),
        lambda frame: frame.assign(firm=frame.firm.to_numpy()[::-1]),
    ],
)
def test_rows_that_change_between_passes_are_an_error(change):
    frame = draw(0, 300)

    def batches(columns):
        yield (change(frame) if scans else frame)[columns]
        scans.append(1)

    for formula, family in [
        ("y ~ a + g | firm + year", None),
        ("flag ~ a + g + C(firm)", "binomial"),
    ]:
        scans = []
        with pytest.raises(ValueError, match=r"changed between two passes.*Moments"):
            gf.fit(formula, Source(frame.head(0), batches), family=family)


@pytest.mark.parametrize(
    ("column", "value", "call", "message"),
    [
        ("a", np.inf, by("y ~ b + a"), "an infinity at row 139000, column 'a'"),
        ("g", None, by("y ~ b | g"), "at row 139000, column 'g'"),
        ("w", -1, by("y ~ b", weights="w"), "weights has -1 at row 139000"),
        ("b", -1, by("y ~ log(b)"), "log.b. is nan at row 139000"),
        ("count", -1, by("count ~ b", family="poisson"), "y has -1 at row 139000"),
        ("a", 1e200, by("y ~ poly(a, 3)"), "overflows at row 139000"),
        ("year", 99, of(gf.ridge_cv, "y", basis=gf.Categorical(range(9)).on("year")), "row 139000"),
    ],
)
def test_a_bad_value_is_named_by_its_column_and_row(column, value, call, message):
    frame = draw(0, LONG)
    frame.loc[139_000, column] = value
    with pytest.raises(ValueError, match=message):
        call(ds.dataset(pa.Table.from_pandas(frame).to_batches(30_000)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (by("y ~ a", errors=gf.NeweyWest(2)), "no order.*DriscollKraay"),
        (of(gf.lasso_cv, "y ~ a"), "no order.*the name of a column"),
        (of(gf.ridge_cv, "y ~ a", cv=np.arange(90) % 2), "make cv a column"),
        (by("y ~ a", weights=np.ones(90)), "make weights a column"),
        (by("y ~ a", errors=gf.Clustered(np.arange(90) % 9)), "a key of errors"),
        (of(gf.ridge, np.ones(90)), "make y a column"),
        (of(gf.rolling, "y ~ a", 9), "cannot scan"),
        (of(gf.grouped, "y ~ a", "g"), "cannot scan"),
        (lambda data: gf.fit("y ~ a", data.filter(pl.col("b") < 0)), "X is empty"),
        (lambda data: gf.fit("y ~ a", data.collect_batches()), "only once.*Moments"),
        (lambda data: gf.fit("y ~ a", data.collect().to_arrow().to_reader()), "only once"),
    ],
)
def test_what_needs_an_order_or_a_second_look_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(pl.from_pandas(draw(0, 90)).lazy())


@pytest.mark.parametrize("failing", [0, 1, 2])
def test_a_readers_error_comes_out_as_it_is(failing):
    error, frame, scans = OSError("the disk is gone"), draw(0, 90), []

    def batches(columns):
        yield frame[columns]
        if len(scans) == failing:
            raise error
        scans.append(1)

    with pytest.raises(OSError, match="gone") as caught:
        gf.fit("y ~ a", Source(frame.head(0), batches), errors="HC1")
    assert caught.value is error


def test_an_endless_scan_shows_progress_and_ctrl_c_releases_its_reader():
    frame, fractions, readers = draw(0, 50_000), [], []

    def batches(columns):
        reader = threading.Event()
        readers.append(weakref.ref(reader))
        while True:
            yield frame[columns]

    def progress(fraction):
        fractions.append(fraction)
        if len(fractions) == 3:
            _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt):
        gf.fit("y ~ a", Source(frame.head(0), batches), progress=progress)
    gc.collect()
    assert fractions == sorted(set(fractions))
    assert [reader() for reader in readers] == [None]
