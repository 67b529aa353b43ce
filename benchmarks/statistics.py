"""Regressions and weighted means beside their fastest peers, in ns a row. Every field is written by default."""

import argparse
from contextlib import suppress
from functools import partial

import numpy as np

import twostack as ts
from benchmarks.timing import print_header, print_row, race

SIZE = 252


def contests(rows):
    """For each statistic, our call and those of the peers that are installed."""
    rng = np.random.default_rng(0)
    xs = rng.normal(size=(10, rows))
    y = xs[:3].sum(axis=0) + rng.normal(size=rows)
    window = ts.rolling(y, SIZE, threads=1)
    calls = {f"ols, {k} regressor{'s' * (k > 1)}": {"": lambda k=k: window.ols(*xs[:k])} for k in (1, 3, 10)}
    calls |= {name: {"": getattr(window, name)} for name in ("trend", "wma", "since_max")}
    calls["trend, slope only"] = {"": partial(window.agg, ts.Trend().map(lambda line: line.slope))}
    with suppress(ImportError):
        import screamer

        calls["ols, 1 regressor"]["screamer"] = lambda: screamer.RollingLinearRegression(SIZE)(y, xs[0])
        calls["ols, 3 regressors"]["screamer"] = lambda: screamer.RollingMultiRegression(SIZE, 3)(y, *xs[:3])
        calls["ols, 10 regressors"]["screamer"] = lambda: screamer.RollingMultiRegression(SIZE, 10)(y, *xs)
        calls["trend, slope only"]["screamer"] = lambda: screamer.RollingPoly1(SIZE, 1)(y)
        calls["wma"]["screamer"] = lambda: screamer.WMA(SIZE)(y)
        calls["since_max"]["screamer"] = lambda: screamer.RollingArgmax(SIZE)(y)
    with suppress(ImportError):
        import talib

        calls["trend"]["TA-Lib, slope only"] = partial(talib.LINEARREG_SLOPE, y, SIZE)
        calls["trend, slope only"]["TA-Lib"] = partial(talib.LINEARREG_SLOPE, y, SIZE)
        calls["wma"]["TA-Lib"] = lambda: talib.WMA(y, SIZE)
        calls["since_max"]["TA-Lib"] = lambda: talib.MAXINDEX(y, SIZE)
    with suppress(ImportError):
        import polars as pl
        import polars_ols  # noqa: F401

        table = pl.DataFrame({"y": y, "a": xs[0], "b": xs[1], "c": xs[2]})
        fit = pl.col("y").least_squares.rolling_ols(*"abc", window_size=SIZE, add_intercept=True, mode="coefficients")
        calls["ols, 3 regressors"]["polars-ols, coefficients only"] = lambda: table.select(fit)
    return calls


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args(argv).rows
    print_header(f"Window of {SIZE}, one thread", "twostack", "Fastest peer", "Its time", "Ratio")
    for name, calls in contests(rows).items():
        times = {who: seconds / rows * 1e9 for who, seconds in race(calls).items()}
        ours, peer = times.pop(""), min(times, key=times.get, default=None)
        print_row(name, ours, *([peer, times[peer], times[peer] / ours] if peer else [""] * 3))


if __name__ == "__main__":
    main()
