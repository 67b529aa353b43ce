"""`ewm`, `mad` and the matrices, beside the fastest peers. Times are in nanoseconds for each number written."""

import sys

import numbagg
import numpy as np
import pandas as pd
import polars as pl
import screamer
import talib

import twostack as ts
from benchmarks.timing import print_header, print_row, race

SPAN = 20
ALPHA = 2 / (SPAN + 1)
DRAW = np.random.default_rng(0)


def compare(case, numbers, ours, peers):
    times = race({"ours": ours, **peers}, patience=0.3)
    own, fastest = times.pop("ours"), min(times, key=times.get)
    print_row(case, own / numbers * 1e9, fastest, times[fastest] / numbers * 1e9, times[fastest] / own)


def array_peers(name, x):
    """Of series down the first axis."""
    return {
        "numbagg": lambda: getattr(numbagg, f"move_exp_nan{name}")(x, alpha=ALPHA, axis=0),
        "screamer": lambda: getattr(screamer, f"Ew{name.title()}")(span=SPAN)(x),
    }


def ewm_of_series(name, rows):
    x = DRAW.normal(size=rows)
    series = pl.Series(x)
    peers = array_peers(name, x) | {"Polars": lambda: getattr(series, f"ewm_{name}")(span=SPAN)}
    if name == "mean":
        peers["TA-Lib"] = lambda: talib.EMA(x, SPAN)
    compare(f"{name}, {rows:,} rows", rows, lambda: getattr(ts.ewm(x, span=SPAN), name)(), peers)


def ewm_of_columns(name):
    x = DRAW.normal(size=(2500, 504))
    frame = pl.DataFrame(x)
    peers = array_peers(name, x) | {"Polars": lambda: frame.select(getattr(pl.all(), f"ewm_{name}")(span=SPAN))}
    compare(f"{name}, 504 columns", x.size, lambda: getattr(ts.ewm(x, span=SPAN), name)(), peers)


def ewm_of_groups(name, rows=1_000_000):
    table = {"x": DRAW.normal(size=rows), "k": DRAW.integers(0, 1000, rows)}
    frame, grouped = pl.DataFrame(table), pd.DataFrame(table)
    peers = {
        "Polars": lambda: frame.select(getattr(pl.col("x"), f"ewm_{name}")(span=SPAN).over("k")),
        "pandas": lambda: getattr(grouped.groupby("k")["x"].ewm(span=SPAN), name)(),
    }
    compare(f"{name}, 1,000 groups", rows, lambda: getattr(ts.ewm(frame, span=SPAN, by="k"), name)(), peers)


def ewm_by_time(rows=1_000_000):
    times = DRAW.integers(1, 2000, rows).cumsum().astype("M8[ms]")
    frame = pl.DataFrame({"x": DRAW.normal(size=rows), "t": times})
    peers = {"Polars": lambda: frame.select(pl.col("x").ewm_mean_by("t", half_life="1m"))}
    compare("mean by time", rows, lambda: ts.ewm(frame, halflife="1m", on="t", adjust=False).mean(), peers)


def ewm():
    for name in "mean", "std":
        ewm_of_series(name, 300_000)
        ewm_of_series(name, 8_000_000)
        ewm_of_columns(name)
        ewm_of_groups(name)
    ewm_by_time()


def mad(rows=100_000):
    x = DRAW.normal(size=rows)
    for size in 5, 14, 100, 1000:
        peers = {"screamer": lambda size=size: screamer.RollingMedianAD(size)(x)}
        compare(f"{size:,} rows", rows, lambda size=size: ts.rolling(x, size).mad(), peers)


def matrix(name, rows, columns, gaps=0.0, size=60):
    x = np.where(DRAW.random((rows, columns)) < gaps, np.nan, DRAW.normal(size=(rows, columns)))
    peers = {"numbagg": lambda: getattr(numbagg, f"move_{name}matrix")(x, window=size, min_count=size // 2)}
    ours = getattr(ts.rolling(x, size, min_periods=size // 2), f"{name}_matrix")
    compare(f"{name}, {rows:,} rows of {columns}" + ", with gaps" * bool(gaps), rows * columns**2, ours, peers)


def matrices():
    for name in "cov", "corr":
        for shape in (200_000, 3), (50_000, 10), (2500, 50), (50_000, 10, 0.02):
            matrix(name, *shape)


def main():
    ts.rolling(np.zeros(100_000), 2).sum()  # so that all that follows is compiled
    for family in ewm, mad, matrices:
        if family.__name__ in sys.argv or not sys.argv[1:]:
            print_header(f"`{family.__name__}`", "twostack, ns", "Fastest peer", "Its ns", "Ratio")
            family()


if __name__ == "__main__":
    main()
