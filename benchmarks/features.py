"""Sets in batch: Alpha158 against KunQuant, and everyday sets against the same written in Polars and pandas."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from resource import RUSAGE_SELF, getrusage

import numpy as np
import pandas as pd
import polars as pl

import twostack as ts
from benchmarks.timing import print_header, print_row, race, seconds

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.insert(0, str(EXAMPLES))

from alpha101 import alphas  # noqa: E402
from alpha158 import FACTORS, alpha158, make_bars  # noqa: E402
from fraud_features import FEATURES  # noqa: E402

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


def payments(rows, keys):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "time": np.datetime64("2025-01-01", "ms") + np.sort(random.integers(30 * 86_400_000, size=rows)),
            "card": random.integers(keys, size=rows),
            "device": random.integers(keys // 2 + 1, size=rows),
            "amount": random.lognormal(3, 1, rows).round(2),
        }
    ).with_columns(pl.format("card-{}", "card").alias("card"), pl.format("device-{}", "device").alias("device"))


def fraud_in_polars(table, labels=None):
    """A label is a row with no amount. One `rolling` for each key and size is quicker than `over` for each feature."""
    if labels is not None:
        table = table.merge_sorted(labels.with_columns(amount=pl.lit(None, pl.Float64)), "time")
    amount, parts = pl.col("amount"), []
    for key in "card", "device":
        rows = table.lazy().with_row_index().sort(key, maintain_order=True).cache()
        order = rows.select("index", "amount")
        for size in "10m", "1h", "24h", "7d":
            names = "count", "sum", "mean", "std", "min", "max"
            windows = rows.rolling("time", period=size, group_by=key, closed="left")
            found = windows.agg(**{f"{name}_{size}_{key}": getattr(amount, name)() for name in names}).drop(key, "time")
            order = pl.concat([order, found], how="horizontal")
        order = order if labels is None else order.filter(amount.is_null())
        parts.append(order.sort("index").drop("index", "amount"))
    return pl.concat(parts, how="horizontal").collect()


def beside(features, table, in_polars, in_pandas, **placing):
    """The set on each library's table, and that library's own way."""
    made, frame = ts.Features(features, **placing), table.to_pandas()
    return {
        "Polars": (partial(made.batch, table), partial(table.select, *in_polars)),
        "pandas": (partial(made.batch, frame), lambda: pd.DataFrame(dict(enumerate(in_pandas(frame))))),
    }


def of_fraud(rows, keys, labels=0):
    table, features = payments(rows, keys), ts.Features(FEATURES, on="time")
    at = table.sample(labels, seed=0).sort("time") if labels else None
    return {"Polars": (partial(features.batch, table, at=at), partial(fraud_in_polars, table, at))}


def of_rows(rows, keys=0):
    """A return, its volatility and a z-score."""
    x, by = pl.col("amount"), "card" if keys else None
    change = x / x.shift(1) - 1
    in_polars = change.alias("r"), change.rolling_std(20).alias("v"), (x - x.rolling_mean(20)) / x.rolling_std(20)

    def in_pandas(frame):
        def windows(values):
            return values.groupby(frame.card).rolling(20) if keys else values.rolling(20)

        x = frame.amount
        change = x / (x.groupby(frame.card) if keys else x).shift(1) - 1
        found = windows(change).std(), (both := windows(x)).mean(), both.std()
        spread, mean, std = (each.droplevel(0) if keys else each for each in found)
        return change, spread, (x - mean) / std

    features = {"r": "pct_change(amount)", "v": "std(r, 20)", "z": "(amount - mean(amount, 20)) / std(amount, 20)"}
    in_polars = [each.over(by) if keys else each for each in in_polars]
    return beside(features, payments(rows, keys or 1), in_polars, in_pandas, by=by)


def of_durations(rows, keys=0):
    """A ratio to the week's mean, and the day's sum and maximum."""
    x, by = pl.col("amount"), "card" if keys else None
    in_polars = x / x.rolling_mean_by("time", "7d"), x.rolling_sum_by("time", "1d"), x.rolling_max_by("time", "1d")

    def in_pandas(frame):
        week, day = ((frame.groupby(by) if keys else frame).rolling(size, on="time").amount for size in ("7D", "1D"))
        order = frame.card.argsort(kind="stable").argsort().to_numpy() if keys else slice(None)
        mean, total, top = (each.to_numpy()[order] for each in (week.mean(), day.sum(), day.max()))
        return frame.amount / mean, total, top

    features = {"ratio": "amount / mean(amount, '7d')", "sum": "sum(amount, '1d')", "max": "max(amount, '1d')"}
    in_polars = [(each.over(by) if keys else each).alias(str(k)) for k, each in enumerate(in_polars)]
    return beside(features, payments(rows, keys or 1), in_polars, in_pandas, on="time", by=by)


def of_fading(rows, keys):
    """MACD's difference of two means that fade, and a volatility."""
    x = pl.col("amount")
    in_polars = (x.ewm_mean(span=12) - x.ewm_mean(span=26)).over("card").alias("macd"), x.ewm_std(span=20).over("card")

    def in_pandas(frame):
        fast, slow, middle = (frame.groupby("card").amount.ewm(span=span) for span in (12, 26, 20))
        return (fast.mean() - slow.mean()).droplevel(0), middle.std().droplevel(0)

    features = {"macd": "ewm_mean(amount, span=12) - ewm_mean(amount, span=26)", "v": "ewm_std(amount, span=20)"}
    return beside(features, payments(rows, keys), in_polars, in_pandas, by="card")


def of_peers(rows, keys):
    """A rank and a z-score among the rows of each time, a tenth of which are absent."""
    times = pl.int_range(rows * 10 // 9, eager=True).sample(rows, seed=0).sort() // keys
    table, x = payments(rows, keys).with_columns(time=times), pl.col("amount")
    in_polars = x.rank().over("time").alias("rank"), ((x - x.mean()) / x.std()).over("time")

    def in_pandas(frame):
        peers = frame.groupby("time").amount
        return peers.rank(), (frame.amount - peers.transform("mean")) / peers.transform("std")

    features = {"rank": "rank(amount, 'across')", "z": "zscore(amount, 'across')"}
    return beside(features, table, in_polars, in_pandas, on="time", by="card")


EVERYDAY = {
    "48 fraud features, 500,000 rows of 100,000 keys": partial(of_fraud, 500_000, 100_000),
    "The same at 50,000 labels": partial(of_fraud, 500_000, 100_000, 50_000),
    "Across 500 keys, 1,000,000 rows": partial(of_peers, 1_000_000, 500),
    "3 of N rows, one series of 2,000,000": partial(of_rows, 2_000_000),
    "3 of N rows, 1,000,000 rows of 1,000 keys": partial(of_rows, 1_000_000, 1000),
    "3 of durations, one series of 2,000,000": partial(of_durations, 2_000_000),
    "3 of durations, 1,000,000 rows of 1,000 keys": partial(of_durations, 1_000_000, 1000),
    "3 that fade, 1,000,000 rows of 1,000 keys": partial(of_fading, 1_000_000, 1000),
    "3 of N rows, 1,000 rows": partial(of_rows, 1000),
    "3 of N rows, 1,000 rows of 10 keys": partial(of_rows, 1000, 10),
    "3 of durations, 1,000 rows": partial(of_durations, 1000),
    "3 of durations, 1,000 rows of 10 keys": partial(of_durations, 1000, 10),
    "3 that fade, 1,000 rows of 10 keys": partial(of_fading, 1000, 10),
    "Across 10 keys, 1,000 rows": partial(of_peers, 1000, 10),
}


def everyday():
    print_header("Set", "Table", "twostack, ms", "Its own library, ms", "Times as fast")
    for name, case in EVERYDAY.items():
        for library, calls in case().items():
            ours, theirs = race(dict(enumerate(calls)), patience=0.3).values()
            print_row(name, library, ours * 1e3, theirs * 1e3, theirs / ours)


def memory_and_first_result(bars):
    """It reads the rise in the process's peak memory, so it must come first."""
    alpha158.batch(make_bars())
    before = getrusage(RUSAGE_SELF).ru_maxrss
    results = sum(panel.nbytes for panel in alpha158.batch(bars).values())
    peak = (getrusage(RUSAGE_SELF).ru_maxrss - before) * (1 if sys.platform == "darwin" else 1024)
    command = [sys.executable, "-c", f"from alpha158 import *; alpha158.batch(make_bars({DAYS}, {SYMBOLS}))"]
    with tempfile.TemporaryDirectory() as cache:
        settings = {"cwd": EXAMPLES, "env": os.environ | {"TWOSTACK_CACHE_DIR": cache}, "check": True}
        cold, cached = (seconds(lambda: subprocess.run(command, **settings)) for _ in range(2))
    print_header("Alpha158's results, MB", "Peak memory, MB", "A new process with an empty cache, s", "The next, s")
    print_row(results / 1e6, peak / 1e6, cold, cached)


if __name__ == "__main__":
    panel = make_bars(DAYS, SYMBOLS)
    memory_and_first_result(panel)
    against_kunquant(panel)
    long_tables(panel)
    everyday()
