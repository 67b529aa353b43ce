"""What is not the loop: starting up, compiling, small calls, and a user's aggregates."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import bottleneck
import numpy as np
import polars as pl

import twostack as ts
from benchmarks.timing import print_header, print_row, race, seconds

USERS = {
    "mean": ts.Aggregate(
        empty=lambda: (0, 0),
        unit=lambda x: (x, 1),
        combine=lambda a, b: (a[0] + b[0], a[1] + b[1]),
        finalize=lambda s: s[0] / s[1] if s[1] else None,
    ),
    "max": ts.Aggregate(lambda: -np.inf, lambda x: x, max),
    "var": ts.Aggregate(
        empty=lambda: (0.0, 0.0, 0.0),
        unit=lambda x: (1.0, x, 0.0),
        combine=lambda a, b: merged(a, b),
        finalize=lambda s: s[2] / (s[0] - 1) if s[0] > 1 else None,
    ),
}


def merged(a, b):
    count, step = a[0] + b[0], b[1] - a[1]
    share = b[0] / ts.where(count > 0, count, 1.0)
    return count, a[1] + step * share, a[2] + b[2] + step * step * a[0] * share


def in_new_process(source, cache):
    command, environment = [sys.executable, "-c", source], os.environ | {"TWOSTACK_CACHE_DIR": cache}
    return seconds(partial(subprocess.run, command, env=environment, check=True))


def starting():
    print_header("A new process, to its first result", "Empty cache (s)", "Full cache (s)")
    sources = {"pandas, 1,000 rows": "import pandas; pandas.Series(range(1000)).rolling(20).std()"}
    for name, rows in ("std", 1000), ("std", 10**6), ("kurt", 10**6), ("median", 10**6), ("nunique", 10**6):
        sources[f"{name}, {rows:,} rows"] = (
            f"import numpy, twostack; twostack.rolling(numpy.ones({rows}), 200).{name}()"
        )
    for name, source in sources.items():
        with tempfile.TemporaryDirectory() as cache:
            print_row(name, in_new_process(source, cache), min(in_new_process(source, cache) for _ in range(3)))


def compiling():
    x = np.ones(60_000)
    ts.rolling(x, 20).min()
    print_header("Once the process has compiled one", "Seconds")
    for name, theirs in USERS.items():
        print_row(f"A user's {name}", seconds(partial(ts.rolling(x, 20).agg, theirs)))
    print_row("`kurt`", seconds(ts.rolling(x, 20).kurt))
    print_row("`std` of float32", seconds(ts.rolling(x.astype(np.float32), 20).std))
    print_row("50 values of `ewma`'s `alpha`", seconds(lambda: [ts.rolling(x, 20).ewma(k / 51) for k in range(1, 51)]))
    names = "sum mean min max var std sem skew kurt zscore rms prod count argmax median rank nunique"
    source = f"import numpy, twostack; twostack.rolling(numpy.ones(10**5), [5, 10, 20, 30, 60]).agg({names.split()})"
    with tempfile.TemporaryDirectory() as cache:
        print_row("17 aggregates at 5 sizes, in a new process with an empty cache", in_new_process(source, cache))


def small_calls():
    x = np.random.default_rng(0).normal(size=1000)
    print_header("One call on 1,000 rows (\N{MICRO SIGN}s)", "twostack", "Polars", "Bottleneck")
    for name in "mean", "max", "std":
        calls = {
            "ours": lambda name=name: getattr(ts.rolling(x, 20), name)(),
            "Polars": partial(getattr(pl.Series(x), f"rolling_{name}"), 20),
            "Bottleneck": partial(getattr(bottleneck, f"move_{name}"), x, 20),
        }
        seconds(calls["ours"], repeats=100)
        print_row(name, *(time * 1e6 for time in race(calls, rounds=30).values()))


def users():
    print_header("A user's aggregate: its time over the built-in's", "100,000 rows", "10,000,000 rows")
    columns = [np.random.default_rng(0).normal(size=rows) for rows in (10**5, 10**7)]
    for name, theirs in USERS.items():
        times = [race({each: partial(ts.rolling(x, 500).agg, each) for each in (theirs, name)}) for x in columns]
        print_row(name, *(time[theirs] / time[name] for time in times))


if __name__ == "__main__":
    for part in starting, compiling, small_calls, users:
        part()
