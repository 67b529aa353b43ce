"""Time and memory at ten times the size. Each job grows in its own way, and 1.00 means that a value costs as much."""

import time
import timeit
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import xarray as xr

import twostack as ts
from benchmarks.tables import trades
from benchmarks.timing import print_header, print_row

ROWS = 400_000


def jobs(rows):
    """Calls on so many values."""
    table, named = trades(rows, 1000), trades(rows, rows // 20, "strings")
    x, times, keys = (table[name].to_numpy() for name in ("x", "time", "key"))
    random = np.random.default_rng(0)
    shuffled, start, labels = random.permutation(times), random.integers(rows, size=rows), named.gather_every(10)
    years = times[0] + (times - times[0]) * 10**4
    wide = pd.DataFrame(x.reshape(1000, -1))
    variables = xr.Dataset({f"v{k}": ("time", each) for k, each in enumerate(x.reshape(-1, 4000))})
    by_name = partial(ts.rolling, named, "1min", on="time", by="key")
    expression = ts.rolling(pl.col("x"), "1min", on="time", by="key").std()
    return {
        "Rows: std of 1,000 rows": lambda: ts.rolling(x, 1000).std(),
        "Rows: median of 1,000 rows": lambda: ts.rolling(x, 1000).median(),
        "Rows: std of 1s": lambda: ts.rolling(x, "1s", on=times).std(),
        "Rows: the same, shuffled": lambda: ts.rolling(x, "1s", on=shuffled).std(),
        "Rows: std of 1min by 1,000 keys": lambda: ts.rolling(x, "1min", on=times, by=keys).std(),
        "Rows: mean of 1mo": lambda: ts.rolling(x, "1mo", on=years).mean(),
        "Rows and window: std": lambda: ts.rolling(x, rows // 20).std(),
        "Rows and window: centred std": lambda: ts.rolling(x, rows // 20, center=True).std(),
        "Rows and window: std by time": lambda: ts.rolling(x, f"{rows // 20}ms", on=times).std(),
        "Rows and window: median": lambda: ts.rolling(x, rows // 20).median(),
        "Rows and window: std of any `Bounds`": lambda: ts.rolling(x, ts.Bounds(start // 2, start)).std(),
        "Rows and window: expanding std by time": lambda: ts.expanding(x, on=times, at=times).std(),
        "Text keys: std of 1min": lambda: by_name().agg(x=("x", "std")),
        "Text keys: an expression": lambda: named.select(expression),
        "Text keys: `at`": lambda: by_name(at=labels).agg(x=("x", "std")),
        "Text keys: `step`": lambda: by_name(step="10s").agg(x=("x", "std")),
        "Texts: nunique of 100 rows": lambda: ts.rolling(named["key"], 100).nunique(),
        "Columns of pandas: std": lambda: ts.rolling(wide, 20).std(),
        "Columns of pandas: min and max": lambda: ts.rolling(wide, 20).agg(["min", "max"]),
        "Variables of xarray: std": lambda: ts.rolling(variables, 20).std(),
    }


def processor_seconds(call):
    """Of all threads together, since the larger job may be given more of them."""
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=3))


def peak_bytes(call):
    """Of Python and NumPy, the results included. What Polars allocates is not traced."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    print_header(f"What grows, from {ROWS:,} values", "ns/value", "Tenfold", "Bytes/value", "Tenfold")
    small, large = jobs(ROWS), jobs(10 * ROWS)
    for name in small:
        cells = []
        for measure, unit in (processor_seconds, 1e9), (peak_bytes, 1):
            cost = measure(small[name])
            cells += [cost / ROWS * unit, measure(large[name]) / cost / 10]
        print_row(name, *cells)


if __name__ == "__main__":
    main()
