"""Windows with a resolution: the memory of a long one, and the time of each route beside a window that has none."""

import gc
import tracemalloc
from itertools import count

import numpy as np

import twostack as ts
from benchmarks.timing import print_header, print_row, race

MINUTE = 60_000  # times are in milliseconds
AGGREGATES = {"mean": "mean", "std": "std", "approx p99": ts.ApproxQuantile(0.99), "approx_nunique": "approx_nunique"}


def memory():
    """An interval's state is no larger for more events, so only the last minutes of `mean` come at full rate."""
    print_header("Aggregate", "Intervals", "Events a second", "Held, MB", "Snapshot, MB")
    rng = np.random.default_rng(0)
    for name, minutes, each, busy in [
        ("mean", 30 * 1440, 1, 3),
        ("approx p99", 1440, 600, 0),
        ("approx_nunique", 1440, 120, 0),
    ]:
        quiet = np.arange(0, (minutes + 1) * MINUTE, MINUTE // each)
        times = np.append(quiet, quiet[-1] + np.arange(busy * MINUTE))
        values = rng.lognormal(size=len(times))
        warm = ts.Window(AGGREGATES[name], "1h", resolution="1min", time_unit="ms")
        warm.extend(np.ones(MINUTE), np.arange(MINUTE))  # so that the compilers are not counted
        tracemalloc.start()
        window = ts.Window(AGGREGATES[name], f"{minutes}min", resolution="1min", time_unit="ms")
        window.extend(values, times)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        print_row(name, minutes, 1000 if busy else each // 60, held / 1e6, len(window.snapshot()) / 1e6)


def speed():
    print_header("ns an event", "batch", "batch, no resolution", "`extend`", "`update`")
    for name, aggregate in AGGREGATES.items():
        rows = 100_000 if name.startswith("approx") else 1_000_000
        values, times, turns = np.random.default_rng(0).lognormal(size=1_000_000), np.arange(1_000_000), count()
        block, single = (ts.Window(aggregate, "5min", resolution="10s", time_unit="ms") for _ in range(2))
        few, ticks = values[:100_000].tolist(), count()

        def batch(aggregate=aggregate, values=values, times=times, **options):
            return ts.rolling(values, "5min", on=times, time_unit="ms", threads=1, **options).agg(aggregate)

        def extend(block=block, values=values[:rows], times=times[:rows], turns=turns):
            return block.extend(values, times + next(turns) * len(times))

        calls = {
            "batch": lambda batch=batch: batch(resolution="10s"),
            "plain": batch,
            "extend": extend,
            "update": lambda single=single, few=few, ticks=ticks: list(map(single.update, few, ticks)),
        }
        best = race(calls, rounds=3)
        print_row(name, *[best[call] / n * 1e9 for call, n in zip(calls, (10**6, 10**6, rows, len(few)), strict=True)])


def main():
    memory()
    speed()


if __name__ == "__main__":
    main()
