"""Alpha158 in batch, against KunQuant: on a panel, from a long table, and in a new process with an empty cache."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

import twostack as ts
from benchmarks.timing import print_header, print_row, race, seconds

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.insert(0, str(EXAMPLES))

from alpha101 import alphas  # noqa: E402
from alpha158 import FACTORS, alpha158, make_bars  # noqa: E402

DAYS, SYMBOLS, THREADS = 2500, 504, os.cpu_count()


def against_kunquant(bars):
    unsorted = ts.Features({name: factor for name, factor in FACTORS.items() if not name.startswith("QTL")})
    print_header(f"{DAYS:,} days of {SYMBOLS} symbols", "twostack, s", "KunQuant, s", "Times as fast")
    for name, features in {"Alpha158": alpha158, "Without its ten quantiles": unsorted}.items():
        calls = {"ours": lambda features=features: features.batch(bars)}
        if find_spec("KunQuant"):
            from benchmarks.kunquant import backfill

            calls["peer"] = backfill("fastest", bars, quantiles=features is alpha158, threads=THREADS)
        best = race(calls, patience=2)
        print_row(name, best["ours"], *([best["peer"], best["peer"] / best["ours"]] if "peer" in best else ["", ""]))


def long_tables(bars):
    dates, symbols = np.datetime64("2015-01-01") + np.arange(DAYS), [f"S{k:03}" for k in range(SYMBOLS)]
    columns = {"date": dates.repeat(SYMBOLS), "symbol": np.tile(symbols, DAYS)}
    by_date = pl.DataFrame(columns | {name: panel.ravel() for name, panel in bars.items()})
    by_symbol = by_date.sort("symbol", "date")
    print_header("", "Panel, s", "Polars sorted by date, s", "Polars sorted by symbol, s")
    for name, features in {"Alpha158": alpha158, "Twelve alphas across symbols": alphas}.items():
        shapes = enumerate([bars, by_date, by_symbol])
        print_row(name, *race({k: lambda data=data, f=features: f.batch(data) for k, data in shapes}).values())


def memory_and_first_result(bars):
    tracemalloc.start()
    results = sum(panel.nbytes for panel in alpha158.batch(bars).values())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    command = [sys.executable, "-c", f"from alpha158 import *; alpha158.batch(make_bars({DAYS}, {SYMBOLS}))"]
    with tempfile.TemporaryDirectory() as cache:
        settings = {"cwd": EXAMPLES, "env": os.environ | {"TWOSTACK_CACHE_DIR": cache}, "check": True}
        cold, cached = (seconds(lambda: subprocess.run(command, **settings)) for _ in range(2))
    print_header("Alpha158's results, MB", "Peak memory, MB", "A new process with an empty cache, s", "The next, s")
    print_row(results / 1e6, peak / 1e6, cold, cached)


if __name__ == "__main__":
    panel = make_bars(DAYS, SYMBOLS)
    against_kunquant(panel)
    long_tables(panel)
    memory_and_first_result(panel)
