"""Live sets of features: an event, a block of events, and a day of bars."""

import sys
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
    return (
        min(seconds(lambda k=k: [call(x) and None for x in items[k : k + size]]) for k in range(0, turns * size, size))
        / size
    )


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
        print_row(f"`{formula}`", size / each(lambda part, live=live: live.extend(part).height, parts, 2) / 1e6)


def kunquant(days, quantiles):
    from KunQuant.runner import KunRunner

    from benchmarks.kunquant import MODES, module

    MODES["stream"] = {"input_layout": "STREAM", "output_layout": "STREAM"}
    stream = KunRunner.StreamContext(
        KunRunner.createSingleThreadExecutor(), compiled := module("stream", quantiles), SYMBOLS
    )
    outputs = [stream.queryBufferHandle(name) for name in compiled.getOutputNames()]
    inputs = {name: stream.queryBufferHandle(name) for name in days[0]}

    def day(bars):
        for name, handle in inputs.items():
            stream.pushData(handle, bars[name][0])
        stream.run()
        return [stream.getCurrentBuffer(handle).copy() for handle in outputs]

    return each(day, days, 3)


def bars():
    """A turn is two of the longest window, so that it has its share of the days on which the stacks flip."""
    panel = make_bars(100 + DAYS, SYMBOLS)
    days = [{name: array[day : day + 1] for name, array in panel.items()} for day in range(100, 100 + DAYS)]
    print_header("Alpha158, a day of 504 symbols", "twostack, ms", "KunQuant, ms")
    for quantiles in True, False:
        factors = ts.Features({name: x for name, x in FACTORS.items() if quantiles or not name.startswith("QTL")})
        live = factors.live({name: array[:100] for name, array in panel.items()})
        peer = kunquant(days, quantiles) * 1e3 if find_spec("KunQuant") and "--alone" not in sys.argv else ""
        print_row("All" if quantiles else "Without quantiles", each(live.extend, days, 3) * 1e3, peer)


if __name__ == "__main__":
    events()
    blocks()
    bars()
