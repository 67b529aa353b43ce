"""Live windows beside their peers: `python -m benchmarks.live [events] [calls] [blocks] [late] [tail] [memory]`."""

import gc
import sys
import time
import tracemalloc
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import screamer
from river import stats, utils

import twostack as ts
from benchmarks.timing import print_header, print_row, race

EVENTS = 200_000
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


def datetimes(count, zone=None):
    """About a thousand a second."""
    return [
        START.replace(tzinfo=zone) + timedelta(microseconds=t) for t in rng.integers(1, 2000, count).cumsum().tolist()
    ]


class RiverByKey:
    def __init__(self, statistic, period):
        self.windows = defaultdict(lambda: utils.TimeRolling(statistic, period=period))

    def update(self, key, x, t):
        window = self.windows[key]
        window.update(x, t=t)
        return window.get()


def events():
    xs = rng.normal(size=EVENTS).tolist()
    print_header("`update`, by rows", "Window", "twostack, ns", "screamer, ns", "Ratio")
    for name in "mean", "std", "max":
        for size in 10, 1000, 100_000:
            ours, theirs = ts.Window(name, size).update, getattr(screamer, f"Rolling{name.title()}")(size)
            feed(ours, xs)
            a, b = nanoseconds(
                {"ours": partial(feed, ours, xs), "theirs": partial(feed, theirs, xs)}, EVENTS, rounds=15
            )
            print_row(name, size, a, b, b / a)

    print_header("`update`, keyed, 60 s of datetimes", "Keys", "twostack, ns", "River, ns", "Ratio")
    times = datetimes(EVENTS)
    for name, statistic in ("mean", stats.Mean), ("var", stats.Var):
        for count in 10, 1000, 100_000:
            columns = [f"key{k}" for k in rng.integers(count, size=EVENTS)], xs, times
            ours, theirs = partial(ts.KeyedWindow, name, "60s"), partial(RiverByKey, statistic, timedelta(seconds=60))
            a, b = nanoseconds({"ours": fresh(ours, *columns), "theirs": fresh(theirs, *columns)}, EVENTS)
            print_row(name, count, a, b, b / a)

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
    print_header("`update`, 1,000 rows", "ns")
    runs = {"screamer's median": partial(feed, screamer.RollingMedian(1000), xs)}
    for name in "mean", "median", "p99", "rank", "mad", "nunique", "mode", "approx_nunique":
        runs[name] = partial(feed, ts.Window(name, 1000).update, xs)
    runs["approx_quantile"] = partial(feed, ts.Window(ts.ApproxQuantile(0.99), 1000).update, xs)
    runs["mean, DABA"] = partial(feed, ts.Window("mean", 1000, algorithm="daba").update, xs)
    runs["mean and std"] = partial(feed, ts.Window(ts.join(a="mean", b="std"), 1000).update, xs)
    runs["and median"] = partial(feed, ts.Window(ts.join(a="mean", b="std", c="median"), 1000).update, xs)
    for name in "nunique", "max":
        runs[f"{name} of text"] = partial(feed, ts.Window(name, 1000).update, texts)

    def timed(call):
        window = ts.Window("mean", "1000s", time_unit="s")
        update, peek = window.update, window.peek
        for x, t in zip(xs, seconds, strict=True):
            update(x, t=t) if call == "t=t" else update(x, t) if call == "t" else (peek(t), update(x, t))

    runs |= {f"mean by time, {call}": partial(timed, call) for call in ("t", "t=t", "with a peek")}
    for label, spent in zip(runs, nanoseconds(runs, EVENTS, rounds=3), strict=True):
        print_row(label, spent)

    print_header("A short `extend`", "µs", "Its `update`s")
    for count in 10, 504:
        window, keys, x = (
            ts.KeyedWindow("mean", 20, dtype=float),
            [f"key{k}" for k in range(count)],
            np.array(xs[:count]),
        )
        runs = {
            "extend": lambda w=window, keys=keys, x=x: [w.extend(keys, x) for _ in range(200)],
            "update": lambda w=window, keys=keys: [feed(w.update, keys, xs[: len(keys)]) for _ in range(200)],
        }
        print_row(f"One event for each of {count} keys", *nanoseconds(runs, 200_000))


def blocks():
    rows = 2_000_000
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
        a, b, c = nanoseconds(calls, rows)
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
        a, b, c = nanoseconds(calls, EVENTS)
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
    for millions in 1, 100:
        print_row(f"Keys that come and go, after {millions} million events", held(partial(steady, millions)))
    print_row("A key with one event, compiled", held(partial(one_each, dtype=float)) // 50_000)
    print_row("A key with one event, in Python", held(partial(one_each, jit=False)) // 50_000)
    print_row("`approx_nunique` holding 10 million distinct values", held(distinct))


if __name__ == "__main__":
    for table in events, calls, blocks, late, tail, memory:
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            table()
