"""Columns, expressions and groups through each table library, beside that library's own rolling windows."""

import argparse
import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr

import twostack as ts
from benchmarks.timing import print_header, print_row, race

RANDOM = np.random.default_rng(5)


def trades(rows, groups, keys="integers"):
    """A table in order of time, a second a row within each group on average."""
    codes = RANDOM.integers(groups, size=rows)
    names = {
        "integers": np.arange(groups),
        "wide integers": RANDOM.integers(2**62, size=groups),
        "strings": np.array([f"user-{k:06}" for k in RANDOM.permutation(groups)]),
    }
    micros = np.cumsum(RANDOM.exponential(1e6 / groups, rows).astype(np.int64) + 1) + 1_700_000_000 * 10**6
    key = pl.Series(names[keys]).gather(codes)
    return pl.DataFrame({"time": micros.view("M8[us]"), "key": key, "x": RANDOM.normal(size=rows)})


def check(ours, theirs):
    """All but a few must agree: Polars' windows of a month never start earlier than the one before, though some do."""
    agree = np.isclose(np.asarray(ours, float), np.asarray(theirs, float), rtol=1e-5, atol=1e-7, equal_nan=True)
    if agree.mean() < 0.995:
        raise SystemExit(f"only {agree.mean():.1%} of the results agree")


def warmed(call):
    """The call, once it has earned its kernels."""
    began = time.perf_counter()
    for turn in range(300):
        call()
        if turn and time.perf_counter() - began > 2:
            break
    return call


def column_calls(x, window):
    """For each container: our call, and the same in its own library."""
    series, polars, nullable = pd.Series(x), pl.Series("x", x), pd.Series(x, dtype="Float64")
    frame, arrow = polars.to_frame(), pa.chunked_array([x])
    mean = ts.rolling(pl.col("x"), window).mean(), pl.col("x").rolling_mean(window)
    return {
        "pandas": (lambda: ts.rolling(series, window).mean(), lambda: series.rolling(window).mean()),
        "pandas, nullable": (lambda: ts.rolling(nullable, window).mean(), lambda: nullable.rolling(window).mean()),
        "Polars": (lambda: ts.rolling(polars, window).mean(), lambda: polars.rolling_mean(window)),
        "Polars expression": (lambda: frame.select(mean[0])["x"], lambda: frame.select(mean[1])["x"]),
        "Arrow": (lambda: ts.rolling(arrow, window).mean(), None),
    }


def columns():
    print_header("Mean of 100 rows", "Rows", "µs", "Over the bare array", "Its library's µs", "Ratio")
    for rows in 1_000, 100_000, 10_000_000:
        x = RANDOM.normal(size=rows)
        bare = warmed(lambda x=x: ts.rolling(x, 100).mean())
        print_row("NumPy", rows, race({"bare": bare})["bare"] * 1e6, "", "", "")
        for name, (ours, theirs) in column_calls(x, 100).items():
            check(warmed(ours)(), bare())
            times = race({"ours": ours, "bare": bare} | ({"theirs": theirs} if theirs else {}))
            own = [times["theirs"] * 1e6, times["theirs"] / times["ours"]] if theirs else ["", ""]
            print_row(name, rows, times["ours"] * 1e6, times["ours"] / times["bare"], *own)


def compare(setting, rows, ours, theirs):
    check(warmed(ours)(), theirs())
    times = race({"ours": ours, "theirs": theirs}, rounds=5)
    print_row(*setting, times["ours"] / rows * 1e9, times["theirs"] / rows * 1e9, times["theirs"] / times["ours"])


def grouped_calls(table):
    x = pl.col("x")
    return {
        "mean of 20 rows": (
            lambda: ts.rolling(table, 20, by="key").agg(x=("x", "mean"))["x"],
            lambda: table.select(x.rolling_mean(20).over("key"))["x"],
        ),
        "std of 1min": (
            lambda: ts.rolling(table, "1min", on="time", by="key").agg(x=("x", "std"))["x"],
            lambda: table.select(x.rolling_std_by("time", "1m").over("key"))["x"],
        ),
    }


def groups(rows=2_000_000):
    print_header("Polars table", "Groups", "Keys", "ns/row", "Polars' ns/row", "Ratio")
    settings = [(10, "integers"), (1000, "integers"), (1000, "wide integers"), (1000, "strings")]
    for count, keys in [*settings, (100_000, "integers"), (100_000, "strings")]:
        for name, (ours, theirs) in grouped_calls(trades(rows, count, keys)).items():
            if count < 100_000 or "rows" in name:
                compare([name, count, keys], rows, ours, theirs)


def many(rows=2_000_000):
    """Polars takes seconds over these, so they have a table of their own."""
    print_header("Polars table", "Groups", "Keys", "ns/row", "Polars' ns/row", "Ratio")
    for keys in "integers", "strings":
        compare(["std of 1min", 100_000, keys], rows, *grouped_calls(trades(rows, 100_000, keys))["std of 1min"])


def others(rows=2_000_000):
    print_header("1,000 groups", "Peer", "ns/row", "Peer's ns/row", "Ratio")
    table, x = trades(rows, 1000, "strings"), pl.col("x")
    shuffled = table.sample(fraction=1, shuffle=True, seed=1)
    volatility = ts.rolling(x, "1min", on="time", by="key").std()
    theirs = x.rolling_std_by("time", "1m").over("key")
    for name, data in ("expression, std of 1min", table), ("the same, shuffled", shuffled):
        calls = [lambda data=data, each=each: data.lazy().select(each).collect()["x"] for each in (volatility, theirs)]
        compare([name, "Polars"], rows, *calls)
    years = table.with_columns(time=pl.col("time").min() + (pl.col("time") - pl.col("time").min()) * 100_000)
    compare(
        ["mean of 1mo", "Polars"],
        rows,
        lambda: ts.rolling(years, "1mo", on="time", by="key").mean()["x"],
        lambda: years.select(x.rolling_mean_by("time", "1mo").over("key"))["x"],
    )


def queries(rows=2_000_000):
    """No peer does these in one call, so each stands beside our own result at every row."""
    print_header("1,000 groups, 1min", "ns/row")
    table = trades(rows, 1000).with_columns(name=trades(rows, 5000, "strings")["key"])
    start = RANDOM.integers(rows, size=rows)

    def timed(name, column="x", aggregate="std", size="1min", on="time", by="key", **options):
        call = warmed(lambda: ts.rolling(table, size, on=on, by=by, **options).agg(x=(column, aggregate)))
        print_row(name, race({name: call}, rounds=3)[name] / rows * 1e9)

    timed("std at every row")
    timed("std at 20,000 times", at=table.sample(20_000, shuffle=True, seed=1))
    timed("std at every 100th row", step=100)
    timed("std every 5min", step="5min")
    timed("std of any Bounds, no groups", size=ts.Bounds(start // 2, start), on=None, by=None)
    for aggregate in "max", "last", "nunique", "approx_nunique":
        timed(f"{aggregate} of strings", "name", aggregate)


def polars_calls(table):
    x, series, times = pl.col("x"), table["x"], table["time"]
    shuffled = table.sample(fraction=1, shuffle=True, seed=1)
    named = table.with_columns(key=pl.format("user-{}", "key"))
    gappy = table.with_columns(x=pl.when(x.abs() > 0.06).then(x))
    coded = named.cast({"key": pl.Categorical})

    def by_time(data):
        return (
            lambda: ts.rolling(data, "5s", on="time").agg(x=("x", "mean"))["x"],
            lambda: data.select(x.rolling_mean_by("time", "5s"))["x"],
        )

    return {
        "a column, mean of 5s": (
            lambda: ts.rolling(series, "5s", on=times).mean(),
            lambda: series.rolling_mean_by(times, "5s"),
        ),
        "mean of 5s": by_time(table),
        "mean of 5s, with nulls": by_time(gappy),
        "mean of 5s, shuffled": by_time(shuffled),
        "mean of 20 rows by integers": grouped_calls(table)["mean of 20 rows"],
        "mean of 20 rows by text": grouped_calls(named)["mean of 20 rows"],
        "mean of 20 rows by categories": grouped_calls(coded)["mean of 20 rows"],
        "std of 1min by integers": grouped_calls(table)["std of 1min"],
        "mean of each minute": (
            lambda: ts.rolling(table, "1min", on="time", step="1min", closed="left").agg(x=("x", "mean"))["x"],
            lambda: table.group_by_dynamic("time", every="1m").agg(x.mean())["x"],
        ),
        "an expression, mean of 20 rows": (
            lambda: table.select(ts.rolling(x, 20).mean())["x"],
            lambda: table.select(x.rolling_mean(20))["x"],
        ),
        "an expression, mean of 5s": (
            lambda: table.select(ts.rolling(x, "5s", on="time").mean())["x"],
            by_time(table)[1],
        ),
    }


def pandas_calls(table):
    frame = table.with_columns(key=pl.format("user-{}", "key")).to_pandas()
    series = frame.set_index("time")["x"]
    return {
        "mean of 5s": (lambda: ts.rolling(series, "5s").mean(), lambda: series.rolling("5s").mean()),
        "mean of 20 rows by text": (
            lambda: ts.rolling(frame, 20, by="key").agg(x=("x", "mean"))["x"],
            lambda: frame.groupby("key")["x"].rolling(20).mean().droplevel(0).sort_index(),
        ),
        "mean of each minute": (
            lambda: ts.rolling(series, "1min", step="1min", closed="left").mean(),
            lambda: series.resample("1min").mean(),
        ),
    }


def xarray_calls(table):
    """xarray hands these to numbagg, which is among the peers."""
    times, x = table["time"].to_numpy(), table["x"].to_numpy()
    series = xr.DataArray(x, {"time": times}, "time")
    panel = xr.DataArray(x.reshape(-1, 10), {"time": times[::10]}, ("time", "site"))
    return {
        f"{name}, mean of 20 rows": (
            lambda data=data: ts.rolling(data, 20).mean(),
            lambda data=data: data.rolling(time=20).mean(),
        )
        for name, data in (("a series", series), ("10 series", panel))
    }


def everyday(rows, count):
    print_header(f"{rows:,} rows of {count:,} keys", "Library", "ns/row", "Its library's ns/row", "Ratio")
    table = trades(rows, count)
    for library, calls in ("Polars", polars_calls), ("pandas", pandas_calls), ("xarray", xarray_calls):
        for name, (ours, theirs) in calls(table).items():
            compare([name, library], rows, ours, theirs)


def small():
    everyday(1000, 10)


def large():
    everyday(1_000_000, 300)


def durations(rows=2_000_000):
    print_header("std of 1min", "ns/row", "Polars' ns/row", "Ratio")
    table = trades(rows, 1)
    compare(
        ["alone"],
        rows,
        lambda: ts.rolling(table, "1min", on="time").agg(x=("x", "std"))["x"],
        lambda: table.select(pl.col("x").rolling_std_by("time", "1m"))["x"],
    )
    compare(["in 1,700 groups"], rows, *grouped_calls(trades(rows, 1700))["std of 1min"])


def main():
    parts = {part.__name__: part for part in (columns, durations, groups, many, others, queries, small, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
