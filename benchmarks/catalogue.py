"""Every built-in, in ns a row as the window grows. Most have no peer; the figures should stay flat."""

import argparse
from functools import partial

import numpy as np

import twostack as ts
from benchmarks.timing import print_header, print_row, race
from twostack.aggregates import BUILTINS, resolve

PARAMETERS = {"ewma": {"alpha": 0.1}, "quantile": {"q": 0.9}, "approx_quantile": {"q": 0.9}}
PARAMETERS |= {"top_k": {"k": 3}, "most_common": {"k": 3}}
SEQUENCES = {"concat", "collect"}  # each result is as long as its window
WINDOWS = [10, 1000, 50_000]


def measure(name, rows):
    """Nanoseconds a row for each window by rows, and then for each by a duration that holds about as many."""
    rng, aggregate = np.random.default_rng(0), resolve(name, **PARAMETERS.get(name, {}))
    levels = rng.normal(60, 5, (aggregate.arity or 4, rows)).round(2)
    x, *others = (levels * 100).astype(np.int64) if name.startswith("bit_") else levels
    times = np.cumsum(rng.exponential(1e6, rows).astype(np.int64)).astype("M8[us]")
    on = times if aggregate.timed else None
    windows = [ts.rolling(x, size, on=on) for size in WINDOWS]
    windows += [ts.rolling(x, f"{size}s", on=times) for size in WINDOWS]
    best = race({place: partial(window.agg, aggregate, *others) for place, window in enumerate(windows)})
    return [seconds / rows * 1e9 for seconds in best.values()]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[name for name in BUILTINS if name not in SEQUENCES])
    parser.add_argument("--rows", type=int, default=4_000_000)
    arguments = parser.parse_args(argv)
    print_header("Aggregate", *(f"{size:,} rows" for size in WINDOWS), *(f"{size:,} s" for size in WINDOWS))
    for name in arguments.names:
        print_row(name, *measure(name, arguments.rows))


if __name__ == "__main__":
    main()
