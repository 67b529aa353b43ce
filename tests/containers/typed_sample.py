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
