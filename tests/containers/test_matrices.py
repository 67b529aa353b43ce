"""`cov_matrix` and `corr_matrix`: each entry is `cov` or `corr` of its pair, bit for bit, in batch and live."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import twostack as ts
from twostack.batch import matrices

ROWS, NAMES = 60, ["a", "b", "c", "d"]
DRAW = np.random.default_rng(0)
X = np.where(DRAW.random((ROWS, 4)) < 0.15, np.nan, DRAW.normal(size=(ROWS, 4)))
X[20] = np.nan
TIMES = DRAW.choice([0, 1, 2, 9], ROWS).cumsum().astype("M8[s]").astype("M8[us]")
KEYS = DRAW.integers(0, 3, ROWS)

each_matrix = pytest.mark.parametrize("name", ["cov", "corr"])


@each_matrix
def test_agrees_with_pandas(name):
    expected = getattr(pd.DataFrame(X).rolling(9, min_periods=5), name)().to_numpy().reshape(ROWS, 4, 4)
    np.testing.assert_allclose(ts.rolling(X, 9, min_periods=5, jit=False).agg(f"{name}_matrix"), expected, atol=1e-12)


@pytest.mark.usefixtures("compiled")
@each_matrix
@pytest.mark.parametrize(
    "options",
    [{"size": 5}, {"size": 7, "min_periods": 3, "by": KEYS, "center": True}, {"size": "9s", "on": TIMES, "step": "5s"}],
    ids=["rows", "groups", "steps"],
)
def test_an_entry_has_the_bits_of_its_pair(name, options, monkeypatch):
    monkeypatch.setattr(matrices, "VALUES_AT_ONCE", 200)
    x = X + 1e9
    found = ts.rolling(x, **options, threads=2).agg(f"{name}_matrix")
    np.testing.assert_array_equal(found, found.swapaxes(1, 2))
    for i, j in zip(*np.triu_indices(4), strict=True):
        np.testing.assert_array_equal(found[:, i, j], ts.rolling(x[:, i], **options, jit=False).agg(name, x[:, j]))


def test_every_container():
    expected = ts.rolling(X, "9s", on=TIMES, by=KEYS).cov_matrix(ddof=0)
    table = {"t": TIMES, "k": KEYS, "note": ["x"] * ROWS} | dict(zip(NAMES, X.T, strict=True))
    for data in pd.DataFrame(table), pl.DataFrame(table).fill_nan(None), pa.table(table):
        np.testing.assert_array_equal(ts.rolling(data, "9s", on="t", by="k").cov_matrix(ddof=0), expected)
    labelled = xr.DataArray(X.T, {"name": NAMES, "t": TIMES})
    for data in labelled, labelled.to_dataset("name"):
        np.testing.assert_array_equal(ts.rolling(data, "9s", dim="t", by=KEYS).cov_matrix(ddof=0), expected)
    both = ts.rolling(X.T.copy(), ["9s", "1s"], on=TIMES, by=KEYS, axis=1, masked=True).agg(ts.CovMatrix(ddof=0))
    np.testing.assert_array_equal(both["9s"].filled(np.nan), expected)
    assert ts.rolling(X.astype("f4"), 3).corr_matrix().dtype == np.float32
    assert ts.rolling(X[:0], 3).corr_matrix().shape == (0, 4, 4)


@each_matrix
@pytest.mark.parametrize(
    "options", [{"min_periods": 3}, {"min_periods": 2, "skipna": False}, {"closed": "left"}], ids=str
)
@pytest.mark.parametrize("size", [4, "9s"])
def test_live_has_the_bits_of_batch(name, size, options):
    times = None if size == 4 else TIMES
    expected = ts.rolling(X, size, on=times, **options).agg(f"{name}_matrix")
    first, second = (ts.Window(f"{name}_matrix", size, **options) for _ in range(2))
    np.testing.assert_array_equal(first.extend(X[:2], None if size == 4 else TIMES[:2]), expected[:2])
    buffer = np.empty(4)
    for row in range(2, 30):
        buffer[:] = X[row]
        found = first.update(buffer, None if size == 4 else TIMES[row])
        np.testing.assert_array_equal(np.nan if found is None else found, expected[row])
    second.restore(first.snapshot())
    np.testing.assert_array_equal(second.extend(pd.DataFrame(X[30:]), None if size == 4 else TIMES[30:]), expected[30:])
    keyed = ts.KeyedWindow(f"{name}_matrix", size, **options).extend(KEYS, tuple(X.T), times)
    np.testing.assert_array_equal(keyed, ts.rolling(X, size, on=times, by=KEYS, **options).agg(f"{name}_matrix"))


@pytest.mark.parametrize("closed", ["right", "left"])
@pytest.mark.parametrize("bad", [(1, 2, 3), 5.0, ("a", 1), ()], ids=str)
def test_a_bad_row_is_refused_and_changes_nothing(bad, closed):
    rows = [(1, 2), (3, 6), (4, 0), (2, 2), (0, 7), (5, 1), (1, 1)]
    window, expected = (
        ts.Window("cov_matrix", 3, closed=closed),
        ts.rolling(np.array(rows), 3, closed=closed).cov_matrix(),
    )
    for row, wanted in zip(rows, expected, strict=True):
        found = window.update(row)
        np.testing.assert_array_equal(np.nan if found is None else found, wanted)
        with pytest.raises(ts.TwostackError, match="row"):
            window.update(bad)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ts.rolling(X[:, 0], 3).cov_matrix(),
        lambda: ts.rolling(X[None], 3).cov_matrix(),
        lambda: ts.rolling(pl.Series(X[:, 0]), 3).cov_matrix(),
        lambda: ts.rolling(pl.LazyFrame(X), 3).cov_matrix(),
        lambda: ts.rolling(X, 3).agg(both="cov_matrix", top="max"),
    ],
)
def test_what_has_no_matrix_is_refused(call):
    with pytest.raises(ts.InvalidTypeError, match="matrix"):
        call()


@pytest.mark.parametrize("order", "CF")
def test_many_series_against_one(order):
    returns = np.asarray(np.random.default_rng(0).normal(size=(6, 6)), order=order)
    market = np.array([1, 4, None, 2, 8, 5])
    wanted = np.transpose([ts.rolling(each, 4, min_periods=3).ols(market).beta1 for each in returns.T])
    np.testing.assert_array_equal(ts.rolling(returns, 4, min_periods=3).ols(market).beta1, wanted)
    np.testing.assert_array_equal(ts.rolling(returns.T, 4, min_periods=3, axis=1).ols(market).beta1, wanted.T)
