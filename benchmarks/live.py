"""Live windows beside their peers: `python -m benchmarks.live [events] [calls] [blocks] [late] [tail] [memory]`.

A peer that is not installed is left out. csp pins an older PyArrow, so it may need an environment of its own.
"""

import gc
import sys
import time
import tracemalloc
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import twostack as ts
from benchmarks.timing import print_header, print_row, race

screamer, river, csp = (find_spec(name) and import_module(name) for name in ("screamer", "river", "csp"))

EVENTS = 100_000
START = datetime(2025, 1, 1)
rng = np.random.default_rng(0)


def feed(update, *columns):
    """The plainest loop, for us and the peers alike."""
    if len(columns) == 1:
        for x in columns[0]:
            update(x)
    elif len(columns) == 2:
        for x, t in zip(*columns, strict=True):
            update(x, t)
    else:
        for key, x, t in zip(*columns, strict=True):
            update(key, x, t)


def fresh(make, *columns):
    return lambda: feed(make().update, *columns)


def nanoseconds(calls, count, **options):
    return [best / count * 1e9 for best in race(calls, **options).values()]


def print_race(labels, ours, peers, count=EVENTS):
    """Our time, each peer's, and the ratio of the fastest of theirs to ours. A peer may be None."""
    calls = {"ours": ours} | {k: call for k, call in enumerate(peers) if call}
    spent = dict(zip(calls, nanoseconds(calls, count, rounds=9, patience=0.3), strict=True))
    own = spent.pop("ours")
    print_row(*labels, own, *[spent.get(k, "") for k in range(len(peers))], min(spent.values()) / own if spent else "")


def csp_run(name, size, values):
    """csp takes no single events, so its own engine feeds it, in place of our loop."""
    times = np.datetime64(START, "ns") + np.arange(len(values)) * 1000
    stats, kind = import_module("csp.stats"), float if values.ndim == 1 else np.ndarray
    statistic = partial(stats.quantile, quant=0.99) if name == "p99" else getattr(stats, name.replace("std", "stddev"))

    def graph():
        csp.add_graph_output("result", statistic(csp.curve(kind, (times, values)), size, min_window=1), tick_count=1)

    return partial(csp.run, graph, starttime=START, endtime=timedelta(1))


def datetimes(count, zone=None):
    """About a thousand a second."""
    return [
        START.replace(tzinfo=zone) + timedelta(microseconds=t) for t in rng.integers(1, 2000, count).cumsum().tolist()
    ]


class RiverByKey:
    def __init__(self, name, period):
        statistic = getattr(import_module("river.stats"), name.title())
        rolling = import_module("river.utils").TimeRolling
        self.windows = defaultdict(lambda: rolling(statistic, period=period))

    def update(self, key, x, t):
        window = self.windows[key]
        window.update(x, t=t)
        return window.get()


def events():
    xs = rng.normal(size=EVENTS).tolist()
    print_header("`update`, by rows", "Window", "twostack, ns", "screamer, ns", "csp, ns", "Ratio")
    for name in "mean", "std", "max", "median", "p99":
        for size in 10, 1000, 50_000:
            ours, theirs = partial(feed, ts.Window(name, size).update, xs), None
            if screamer:
                make = partial(screamer.RollingQuantile, quantile=0.99) if name == "p99" else None
                theirs = partial(feed, (make or getattr(screamer, f"Rolling{name.title()}"))(size), xs)
            print_race((name, size), ours, [theirs, csp and csp_run(name, size, np.array(xs))])

    print_header("`update`, keyed, 60 s of datetimes", "Keys", "twostack, ns", "River, ns", "Ratio")
    times = datetimes(EVENTS)
    for name in "mean", "var":
        for count in 10, 1000, 50_000:
            columns = [f"key{k}" for k in rng.integers(count, size=EVENTS)], xs, times
            ours, theirs = partial(ts.KeyedWindow, name, "60s"), partial(RiverByKey, name, timedelta(seconds=60))
            print_race((name, count), fresh(ours, *columns), [river and fresh(theirs, *columns)])

    print_header("`update`, 60 s of datetimes in UTC", "ns")
    xs, times = xs[:70_000], datetimes(70_000, UTC)
    for label, aggregate, options in [
        ("max and leq, joined", ts.join(top="max", leq="leq"), {}),
        ("mean, jit=False", "mean", {"jit": False}),
        ("mean, DABA", "mean", {"algorithm": "daba"}),
        *[(name, name, {}) for name in ("p99", "nunique", "approx_nunique")],
    ]:
        call = fresh(partial(ts.Window, aggregate, "60s", **options), xs, times)
        print_row(label, *nanoseconds({"ours": call}, len(xs), rounds=2))


def calls():
    xs, seconds = rng.normal(size=EVENTS).tolist(), list(range(EVENTS))
    texts = [f"user{k}" for k in rng.integers(5000, size=EVENTS)]
    print_header("`update`, 1,000 rows", "ns", "Times a mean")
    aggregates = {name: name for name in ("mean", "median", "rank", "mad", "nunique", "mode", "approx_nunique")} | {
        "approx_quantile": ts.ApproxQuantile(0.99),
        "top_k(3)": ts.TopK(3),
        "most_common(3)": ts.MostCommon(3),
        "p75 - p25, by `map`": ts.join(high="p75", low="p25").map(lambda both: both.high - both.low),
        "mean and std": ts.join(a="mean", b="std"),
        "mean, std and median": ts.join(a="mean", b="std", c="median"),
    }
    runs = {label: partial(feed, ts.Window(aggregate, 1000).update, xs) for label, aggregate in aggregates.items()}
    runs["mean, DABA"] = partial(feed, ts.Window("mean", 1000, algorithm="daba").update, xs)
    for name in "nunique", "max":
        runs[f"{name} of text"] = partial(feed, ts.Window(name, 1000).update, texts)

    def timed(call):
        window = ts.Window("mean", "1000s", time_unit="s")
        update, peek = window.update, window.peek
        for x, t in zip(xs, seconds, strict=True):
            update(x, t=t) if call == "t=t" else update(x, t) if call == "t" else (peek(t), update(x, t))

    runs |= {f"mean by time, {call}": partial(timed, call) for call in ("t", "t=t", "with a peek")}
    times = nanoseconds(runs, EVENTS, rounds=12, patience=0.2)
    for label, spent in zip(runs, times, strict=True):
        print_row(label, spent, spent / times[0])

    print_header("One event for each key, µs", "`extend`", "Its `update`s", "csp, on an array with no keys")
    for count in 10, 504:
        window, keys = ts.KeyedWindow("mean", 20, dtype=float), [f"key{k}" for k in range(count)]
        days = rng.normal(size=(1000, count))
        runs = {
            "extend": lambda w=window, keys=keys, days=days: [w.extend(keys, day) for day in days],
            "update": lambda w=window, keys=keys, day=xs[:count]: [feed(w.update, keys, day) for _ in range(1000)],
        } | ({"csp": csp_run("mean", 20, days)} if csp else {})
        print_row(f"{count} keys", *nanoseconds(runs, 1000 * len(days)), *[""] * (not csp))


def blocks():
    rows = 1_000_000
    x, keys = rng.normal(size=rows), rng.integers(1000, size=rows)
    times = np.datetime64(START, "us") + rng.integers(1, 2000, rows).cumsum()
    print_header("`extend`", "Batch, ns a row", "One block", "Ratio", "Blocks of 2,000")
    for name, size, by in [
        ("mean", 1000, None),
        ("std", 1000, None),
        ("std", "1s", None),
        ("mean", 20, keys),
        ("std", "60s", keys),
        ("p99", "1s", None),
        ("p99", "60s", keys),
    ]:
        on = None if isinstance(size, int) else times
        columns = [each for each in (by, x, on) if each is not None]

        def extend(step, name=name, size=size, columns=columns, by=by):
            window = (ts.Window if by is None else ts.KeyedWindow)(name, size)
            window.extend(*[column[:1] for column in columns])  # so that there is a past to join on to
            for at in range(1, rows if step == rows else rows // 10, step):
                window.extend(*[column[at : at + step] for column in columns])

        def batch(name=name, size=size, on=on, by=by):
            return ts.rolling(x, size, on=on, by=by).agg(name)

        calls = {"batch": batch, "whole": partial(extend, rows), "small": partial(extend, 2000)}
        a, b, c = nanoseconds(calls, rows, rounds=3)
        print_row(f"{name}, {size}{'' if by is None else ', 1,000 keys'}", a, b, b / a, c * 10)


def late():
    xs, times = rng.normal(size=EVENTS).tolist(), datetimes(EVENTS)
    print_header("`update`, 60 s", "In order, ns", "Up to 100 places late", "Ratio", "Up to 10,000", "Ratio")
    for name in "mean", "std", "max":
        calls = {}
        for places in 0, 100, 10_000:
            arrivals = np.argsort(np.arange(EVENTS) + rng.random(EVENTS) * places).tolist()
            shuffled = [times[row] + timedelta() for row in arrivals]  # made in order of arrival, as a stream's are
            calls[places] = fresh(partial(ts.Window, name, "60s", dtype=float), xs, shuffled)
        a, b, c = nanoseconds(calls, EVENTS, rounds=3)
        print_row(name, a, b, b / a, c, c / a)


def tail():
    from matplotlib.figure import Figure

    size, clock = 1_000_000, time.thread_time_ns  # the thread's own time leaves out the scheduler's pauses
    shares, curves = 1 - np.logspace(-0.3, -6.05, 200), {}
    print_header("Mean of a million rows, µs an event and its timing", "Median", "99.9%", "99.999%", "Worst")
    for label, options in [
        ("Two stacks, compiled", {"dtype": float}),
        ("Two stacks, in Python", {"jit": False}),
        ("DABA, compiled", {"algorithm": "daba", "dtype": float}),
    ]:
        update, spent = ts.Window("mean", size, **options).update, np.zeros(size * 11 // 10)
        feed(update, rng.normal(size=size * (4 if "dtype" in options else 1)).tolist())  # until its memory is settled
        for at, x in enumerate(map(float, rng.normal(size=len(spent)))):
            began = clock()
            update(x)
            spent[at] = clock() - began
        curves[label] = np.quantile(spent, shares, method="higher") / 1000
        print_row(label, *(np.quantile(spent, [0.5, 0.999, 0.99999, 1]) / 1000).tolist())

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for label, curve in curves.items():
        axes.loglog(1 / (1 - shares), curve, label=label)
    axes.set(xlabel="One event in ...", ylabel="... takes at least (µs)", title="Mean of the last million events")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(Path(__file__).parents[1] / "docs" / "img" / "latency.png", dpi=110)


def held(fill):
    """The bytes that what `fill` returns keeps alive, once whatever it loads has been loaded."""
    fill(small=True)
    gc.collect()
    tracemalloc.start()
    kept = fill(small=False)  # noqa: F841
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size


def memory():
    def steady(millions, small):
        window, x, keys = ts.KeyedWindow("std", "10s", time_unit="ms"), rng.normal(size=10**6), np.arange(10**6) // 100
        for k in range(1 if small else millions):
            window.extend(keys + k * 10**4, x, np.arange(k * 10**6, (k + 1) * 10**6))
        return window

    def one_each(small, names=tuple(f"key{k}" for k in range(50_000)), **options):
        window = ts.KeyedWindow("std", "1h", **options)
        for k, name in enumerate(names):
            window.update(name, k + 0.5, START)
        return window

    def distinct(small):
        window = ts.Window("approx_nunique", "1d", time_unit="ms")
        for k in range(2 if small else 100):
            window.extend(*[np.arange(k * 10**5, (k + 1) * 10**5)] * 2)
        window.update(-1, 10**7)
        return window

    print_header("Memory", "Bytes")
    for millions in 1, 20:
        print_row(f"Keys that come and go, after {millions} million events", held(partial(steady, millions)))
    print_row("A key with one event, compiled", held(partial(one_each, dtype=float)) // 50_000)
    print_row("A key with one event, in Python", held(partial(one_each, jit=False)) // 50_000)
    print_row("`approx_nunique` holding 10 million distinct values", held(distinct))


if __name__ == "__main__":
    for table in events, calls, blocks, late, tail, memory:
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            table()
