"""Many series at once: panels beside one long series, and lagged windows of short series beside coreforecast."""

from functools import partial

import numpy as np
from coreforecast.grouped_array import GroupedArray
from coreforecast.lag_transforms import RollingMax, RollingMean

import twostack as ts
from benchmarks.timing import print_header, print_row, race


def panels():
    print_header("A panel's time over one series'", *(f"{width} columns" for width in (4, 50, 504)))
    x = np.random.default_rng(0).normal(size=2500 * 504)
    for name in "sum", "max", "std":
        shapes = {width: x.reshape(-1, width) for width in (4, 50, 504)} | {1: x}
        times = race(
            {width: lambda data=data, name=name: ts.rolling(data, 20).agg(name) for width, data in shapes.items()}
        )
        print_row(name, *(times[width] / times[1] for width in (4, 50, 504)))


def lagged():
    print_header("Lag 1, window 7, a million rows", "Series of", "As rows of an array", "With `by=`")
    x = np.random.default_rng(0).normal(size=1_000_000)
    for name, transform in ("mean", RollingMean), ("max", RollingMax):
        for length in 100, 1000:
            keys, starts = np.arange(len(x)) // length, np.arange(0, len(x) + 1, length, dtype=np.int32)
            calls = {
                "theirs": partial(transform(lag=1, window_size=7).transform, GroupedArray(x, starts)),
                "array": lambda name=name, n=length: ts.rolling(x.reshape(-1, n), 7, axis=1, shift=-1).agg(name),
                "by": lambda name=name, keys=keys: ts.rolling(x, 7, by=keys, shift=-1).agg(name),
            }
            np.testing.assert_allclose(calls["array"]().ravel(), calls["theirs"](), atol=1e-9)
            times = race(calls)
            print_row(name, length, times["theirs"] / times["array"], times["theirs"] / times["by"])


if __name__ == "__main__":
    panels()
    lagged()
