"""Live sets of features: an event, a block of events, and a day of bars."""

import sys
from collections import deque
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

import twostack as ts
from benchmarks.timing import print_header, print_row, seconds

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))

from alpha158 import FACTORS, make_bars
from fraud_features import FEATURES, make_payments

SYMBOLS, DAYS = 504, 360


def each(call, items, turns=5):
    """The best of some turns' mean times, each over new items."""
    size = len(items) // turns
    starts = range(0, turns * size, size)
    return min(seconds(lambda k=k: deque(map(call, items[k : k + size]), 0)) for k in starts) / size


def events():
    payments, fraud = make_payments(300_000, cards=2000), ts.Features(FEATURES, on="time", by="card")
    fraud.live(payments[:100])
    rows, made = payments[200_000:].to_dict("records"), []
    print_header("48 features of 2 keys and 4 durations", "µs a row")
    print_row("`live(history)`", seconds(lambda: made.append(fraud.live(payments[:200_000]))) / 0.2)
    print_row("`update`", each(made[0].update, rows[:80_000]) * 1e6)
    print_row("`peek`", each(made[0].peek, rows[80_000:]) * 1e6)


def blocks(count=1_000_000, size=20_000):
    random = np.random.default_rng(0)
    hosts = pl.Series([f"host-{k}" for k in range(50)]).gather(random.integers(50, size=count))
    log = pl.DataFrame({"ms": np.arange(count) * 10, "host": hosts, "x": random.lognormal(size=count)})
    print_header("Polars blocks of 20,000 rows, 50 keys", "Million rows a second")
    for formula in 'mean(x > 3, "5min")', 'p99(x, "5min")', "ewm_mean(x, span=20)", 'std(diff(x, 1), "5min")':
        live = ts.Features({"y": formula}, on="ms", by="host", time_unit="ms").live(log[:100])
        parts = list(log[100:].iter_slices(size))
        print_row(f"`{formula}`", size / each(live.extend, parts, 2) / 1e6)


def kunquant(days, quantiles, threads):
    from KunQuant.runner import KunRunner

    from benchmarks.kunquant import module

    pool = KunRunner.createMultiThreadExecutor(threads) if threads > 1 else KunRunner.createSingleThreadExecutor()
    stream = KunRunner.StreamContext(pool, compiled := module("stream", quantiles), SYMBOLS)
    outputs = [stream.queryBufferHandle(name) for name in compiled.getOutputNames()]
    inputs = {name: stream.queryBufferHandle(name) for name in days[0]}

    def day(bars):
        for name, handle in inputs.items():
            stream.pushData(handle, bars[name][0])
        stream.run()
        return [stream.getCurrentBuffer(handle).copy() for handle in outputs]

    return each(day, days, 3)


def bars():
    """A turn is two of the longest window, so that it has its share of the days on which the stacks flip.

    Each side has two runs. Our first may be on pages that a virtual machine is slow to provide, so it is shown too.
    """
    panel = make_bars(100 + DAYS, SYMBOLS)
    days = [{name: array[day : day + 1] for name, array in panel.items()} for day in range(100, 100 + DAYS)]
    symbols = [f"S{k}" for k in range(SYMBOLS)]
    long = pl.DataFrame({"day": np.arange(100 + DAYS).repeat(SYMBOLS), "symbol": symbols * (100 + DAYS)})
    long = long.with_columns(**{name: array.ravel() for name, array in panel.items()})
    print_header(
        "Alpha158, a day of 504 symbols",
        "Arrays, ms",
        "KunQuant, ms",
        "Ratio",
        "The first set, ms",
        "A Polars table, ms",
    )
    for quantiles in True, False:
        chosen = {name: x for name, x in FACTORS.items() if quantiles or not name.startswith("QTL")}
        history = {name: array[:100] for name, array in panel.items()}
        first, again = (each(ts.Features(chosen).live(history).extend, days, 3) for _ in range(2))
        ours, peer = min(first, again), ["", ""]
        if find_spec("KunQuant"):
            theirs = min(kunquant(days, quantiles, threads) for threads in (1, 2))
            peer = [theirs * 1e3, theirs / ours]
        live = ts.Features(chosen, on="day", by="symbol").live(long[: 100 * SYMBOLS])
        tables = each(live.extend, list(long[100 * SYMBOLS :].iter_slices(SYMBOLS)), 3)
        print_row("All" if quantiles else "Without quantiles", ours * 1e3, *peer, first * 1e3, tables * 1e3)


if __name__ == "__main__":
    events()
    blocks()
    bars()
