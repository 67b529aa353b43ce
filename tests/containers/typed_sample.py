"""What an editor should know. This is type-checked, never run."""

from typing import Any, assert_type

import numpy as np
import polars as pl
import xarray as xr
from numpy.typing import NDArray

import twostack as ts


def arrays(x: NDArray[np.float64]) -> None:
    assert_type(ts.rolling(x, 3).mean(), NDArray[Any])
    assert_type(ts.rolling([1, 2], "1s", on=x, time_unit="s").p99(), NDArray[Any])
    assert_type(ts.rolling(x, 3).agg(top="max"), dict[str, NDArray[Any]])
    assert_type(ts.rolling(x, [3, 4]).std(ddof=0), dict[str, NDArray[Any]])
    assert_type(ts.expanding(x).agg(ts.Corr(), x), NDArray[Any])
    ts.rolling(x, 3).meen()  # type: ignore[attr-defined]
    ts.rolling(x, 3, closed="rigth")  # type: ignore[call-overload]


def polars(series: pl.Series, table: pl.DataFrame) -> None:
    assert_type(ts.rolling(series, 3).mean(), pl.Series)
    assert_type(ts.rolling(series, 3).agg(top="max"), pl.DataFrame)
    assert_type(ts.rolling(table, ["1h", "1d"], on="t").agg(top=("x", "max")), pl.DataFrame)
    assert_type(ts.rolling(table.lazy(), 3).mean(), pl.LazyFrame)
    assert_type(ts.rolling(pl.col("x"), 3).mean(), pl.Expr)
    assert_type(ts.expanding(pl.col("x")).mean(), pl.Expr)


def xarray(array: xr.DataArray, dataset: xr.Dataset) -> None:
    assert_type(ts.rolling(array, 3).mean(), xr.DataArray)
    assert_type(ts.rolling(dataset, 3).mean(), xr.Dataset)


def features(table: pl.DataFrame, x: NDArray[np.float64]) -> None:
    close = ts.col("close")
    assert_type((close / close.lag(1) - 1).rolling(20).std(), ts.Expr)
    line: ts.Expr = ts.rolling(1 - close, "1h", by=()).trend()
    assert_type(line["slope"], ts.Expr)
    assert_type(ts.expanding(close).max() > close.ewm(span=3).mean(), ts.Expr)
    assert_type(ts.where(close == 1, ts.across(close).rank(pct=True), 0), ts.Expr)
    assert_type(ts.where(len(x) > 1, 1.0, 2.0), float)
    both = ts.Features({"a": close.log(), "b": "mean(a, 3)"}, on="date")
    assert_type(both.batch(table), pl.DataFrame)
    assert_type(both.batch({"close": x}), dict[str, NDArray[Any]])
    close.lagg(1)  # type: ignore[attr-defined]
    ts.Features({"a": close.rolling(3)})  # type: ignore[dict-item]
