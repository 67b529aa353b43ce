"""Several fields, the rows' times and durations, on each engine."""

import numpy as np
import pandas as pd
import pytest

import twostack as ts

RNG = np.random.default_rng(0)
TIMES = pd.DatetimeIndex(RNG.integers(1, 9, 60).cumsum().astype("M8[s]").astype("M8[us]"), name="time")
TABLE = pd.DataFrame(RNG.normal(size=(60, 3)), TIMES, ["y", "a", "b"]).assign(
    wait=RNG.integers(0, 99, 60).astype("m8[us]")
)
ASKED = {"fit": (("y", "a", "b"), "ols"), "line": ("y", "trend"), "area": ("y", "integral"), "usual": ("wait", "mean")}


def test_on_dask_with_the_index_as_the_times():
    dd = pytest.importorskip("dask.dataframe")
    found = ts.rolling(dd.from_pandas(TABLE, npartitions=4), 7).agg(**ASKED).compute(scheduler="sync")
    pd.testing.assert_frame_equal(found, ts.rolling(TABLE, 7).agg(**ASKED), check_exact=True)


def test_on_a_dask_array():
    da = pytest.importorskip("dask.array")
    y, a, b = TABLE[["y", "a", "b"]].to_numpy().T
    found = ts.rolling(da.from_array(y, 16), 7).ols(da.from_array(a, 16), da.from_array(b, 16))
    np.testing.assert_array_equal([each.compute(scheduler="sync") for each in found], ts.rolling(y, 7).ols(a, b))


def test_on_spark(spark):
    expected = ts.rolling(TABLE, 7).agg(**ASKED).reset_index(drop=True)
    found = ts.rolling(spark.createDataFrame(TABLE.reset_index()), 7, on="time").agg(**ASKED).toPandas()
    found = found.sort_values("time", ignore_index=True)[expected.columns]
    pd.testing.assert_frame_equal(found, expected, check_exact=True, check_dtype=False)
