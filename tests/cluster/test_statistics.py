"""Several fields, tuples, the rows' times and durations, on each engine: through `rolling`, and in a set."""

from decimal import DecimalTuple  # any named tuple that a worker can import

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cluster.samples import assert_same_table, assert_same_values

import twostack as ts

RNG = np.random.default_rng(0)
TIMES = pd.DatetimeIndex(RNG.integers(1, 9, 60).cumsum().astype("M8[s]").astype("M8[us]"), name="time")
TABLE = pd.DataFrame(RNG.normal(size=(60, 3)), TIMES, ["y", "a", "b"]).assign(
    wait=RNG.integers(0, 99, 60).astype("m8[us]"), word=RNG.choice(list("pqr"), 60), k=RNG.integers(0, 2, 60)
)
ENDS = lambda: (np.inf, -np.inf), lambda x: (x, x), lambda a, b: (min(a[0], b[0]), max(a[1], b[1]))
FOLDS = {
    "fit": (("y", "a", "b"), "ols"),
    "usual": ("wait", "mean"),
    "spread": ("wait", "std"),
    "timed": ("y", ts.Aggregate(lambda: 0.0, lambda row: row[0] * row[1], lambda a, b: a + b, timed=True)),
    "ends": ("y", ts.Aggregate(*ENDS, lambda state: DecimalTuple(state[0], state[1], 0))),
    "pair": ("y", ts.Aggregate(*ENDS, lambda state: (state[0], state[1]))),
} | {name: ("y", name) for name in ("trend", "wma", "since_min", "circmean", "integral", "time_weighted_mean", "rate")}
ASKED = FOLDS | {
    "mad": ("y", "mad"),
    "middle": ("wait", "median"),
    "share": ("y", ts.Rank(pct=True)),
    "top": ("y", ts.TopK(2)),
    "common": ("word", ts.MostCommon(2)),
}
WINDOWS = [
    pytest.param({"size": 7, "min_periods": 0.75}, ASKED, id="rows"),
    pytest.param({"size": "40s", "resolution": "15s"}, FOLDS, id="resolution"),
]


def as_set(window, asked, **placing):
    made = {}
    for name, (columns, aggregate) in asked.items():
        first, *others = map(ts.col, [columns] if isinstance(columns, str) else columns)
        made[name] = first.rolling(**window).agg(aggregate, *others)
    return ts.Features(made, **placing)


@pytest.fixture
def lazy():
    dask = pytest.importorskip("dask")
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
        yield pytest.importorskip("dask.dataframe").from_pandas(TABLE, npartitions=4)


@pytest.mark.parametrize(("window", "asked"), WINDOWS)
def test_on_dask_with_the_index_as_the_times(lazy, window, asked):
    for given in window, window | {"at": TIMES[::7]}:
        assert_same_values(ts.rolling(lazy, **given).agg(**asked), ts.rolling(TABLE, **given).agg(**asked))
    assert_same_values(as_set(window, asked).batch(lazy), as_set(window, asked).batch(TABLE))


@pytest.mark.parametrize("decay", [{"span": 5}, {"halflife": "9s"}])
def test_ewm_on_dask(lazy, decay):
    assert_same_values(ts.ewm(lazy.y, by=lazy.k, **decay).std(), ts.ewm(TABLE.y, by=TABLE.k, **decay).std())
    assert_same_values(ts.ewm(lazy.y, **decay).std(), ts.ewm(TABLE.y, **decay).std())


def test_on_a_dask_array():
    da = pytest.importorskip("dask.array")
    y, a, b = TABLE[["y", "a", "b"]].to_numpy().T
    found = ts.rolling(da.from_array(y, 16), 7).ols(da.from_array(a, 16), da.from_array(b, 16))
    np.testing.assert_array_equal([each.compute(scheduler="sync") for each in found], ts.rolling(y, 7).ols(a, b))


@pytest.fixture
def both(spark):
    data = pa.Table.from_pandas(TABLE.tz_localize("UTC").reset_index().assign(id=range(60)))
    return data, spark.createDataFrame(data)


@pytest.mark.parametrize(("window", "asked"), WINDOWS)
def test_on_spark(both, window, asked):
    data, lazy = both
    found, expected = (ts.rolling(each, on="time", **window).agg(**asked) for each in (lazy, data))
    assert_same_table(found, data, expected)
    made = as_set(window, asked, on="time", by="k")
    assert_same_table(made.batch(lazy), data, made.batch(data))


def test_ewm_on_spark(both):
    data, lazy = both
    found, expected = (ts.ewm(x.select(["id", "time", "y"]), halflife="9s", on="time").sum() for x in (lazy, data))
    assert_same_table(found, data.select(["id", "time", "y"]), expected.rename_columns(found.columns[3:]))
