"""Any partitioning gives the bits that one machine does. These run on Dask's own thread; the cluster has its file."""

import itertools

import numpy as np
import pandas as pd
import pytest
from engines.samples import ROUNDING, options, table

import twostack as ts

dask = pytest.importorskip("dask", reason="the dask extra is not installed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

WANTED = {
    "rounding": ("x", ROUNDING),
    "std": ("x", "std"),
    "where": ("x", "argmax"),
    "median": ("x", "median"),
    "corr": (("x", "n"), "corr"),
    "total": ("n", "sum"),
    "text": ("s", "concat"),
    "least": ("s", "min"),
}


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def cuts(rows, rng):
    """Partitions of any size, empty ones too."""
    inner = rng.integers(0, rows + 1, rng.integers(0, 9))
    return list(itertools.pairwise(sorted([0, *inner, *inner[:1], rows])))


def partitioned(frame, spans):
    return dd.from_map(lambda span: frame.iloc[slice(*span)], spans, meta=frame.iloc[:0], enforce_metadata=False)


def assert_same(lazy, expected):
    found = lazy.compute()
    same = pd.testing.assert_frame_equal if expected.ndim == 2 else pd.testing.assert_series_equal
    same(found, expected, check_exact=True, check_dtype=False, check_freq=False)
    for name in expected.select_dtypes("number") if expected.ndim == 2 else ():
        assert lazy[name].dtype == found[name].dtype == expected[name].dtype


@pytest.mark.parametrize("seed", range(60))
def test_any_partitions_and_options(seed):
    rng = np.random.default_rng(seed)
    frame, given = table(90, seed), options(rng)
    if seed % 3 == 0:
        frame.loc[rng.random(90) < 0.1, "t"] = pd.NaT
    if seed % 4 == 0 and given["by"]:  # only each key's own times need be in order
        frame = frame.sort_values("k", kind="stable")
    lazy = ts.rolling(partitioned(frame, cuts(90, rng)), **given).agg(**WANTED)
    assert_same(lazy, ts.rolling(frame, **given).agg(**WANTED))


@pytest.mark.parametrize("seed", range(20))
def test_a_time_index_with_known_divisions(seed):
    rng = np.random.default_rng(seed)
    frame, given = table(90, seed).set_index("t"), options(rng) | {"on": None}
    lazy = ts.rolling(dd.from_pandas(frame, npartitions=int(rng.integers(1, 20))), **given).agg(**WANTED)
    assert lazy.known_divisions
    assert_same(lazy, ts.rolling(frame, **given).agg(**WANTED))


@pytest.mark.parametrize("seed", range(40))
def test_arrays_with_any_chunks(seed):
    rng = np.random.default_rng(seed)
    frame, given, axis = table(60, seed), options(rng), seed % 3
    values = np.moveaxis(rng.normal(size=(60, 2, 3)), 0, axis)
    chunks = [1, 2]
    chunks.insert(axis, tuple(b - a for a, b in cuts(60, rng)))
    given |= {"on": given["on"] and frame.t.to_numpy("M8[s]"), "by": given["by"] and frame.s.to_numpy(str)}
    wanted = {"rounding": ROUNDING, "where": "argmin", "corr": (values**2, "corr")}
    expected = ts.rolling(values, axis=axis, **given).agg(**wanted)
    if seed % 4 == 0 and given["on"] is not None:
        given["on"] = da.from_array(given["on"], 17)
    (found,) = dask.compute(ts.rolling(da.from_array(values, chunks), axis=axis, **given).agg(**wanted))
    for name in wanted:
        np.testing.assert_array_equal(found[name], expected[name], strict=True)
