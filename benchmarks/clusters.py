"""Dask and Spark: a rolling deviation beside each engine's own, and a backfill. From Parquet, reading included."""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import twostack as ts
from benchmarks.timing import print_header, print_row, race
from tests.cluster.local import dask_client, spark_session

WINDOWS = [1000, 10_000]
KEYS = 100
TARGET = 2.0


def write(folder, rows, files, keys=KEYS):
    """About a row a second, at uneven times that never tie."""
    rng = np.random.default_rng(0)
    times = pd.to_datetime(1_700_000_000_000_000 + rng.integers(1, 2_000_000, rows).cumsum(), unit="us", utc=True)
    frame = pd.DataFrame(
        {"k": rng.integers(0, keys, rows), "x": rng.normal(size=rows)}, times.as_unit("us").rename("t")
    )
    folder.mkdir()
    for k in range(files):
        frame.iloc[rows * k // files : rows * (k + 1) // files].to_parquet(folder / f"part.{k:03}.parquet")


def agreeing(totals):
    """Run each call once, which also warms it up."""
    ours, *theirs = (call() for call in totals.values())
    assert np.allclose(theirs, ours, rtol=1e-6), (ours, theirs)
    return totals


def numbered(file, start):
    values = pq.read_table(file, columns=["x"])["x"].to_numpy()
    return pd.Series(values, pd.RangeIndex(start, start + len(values)), name="x", copy=False)


def first(partition, _token):
    """The token keeps Dask from reusing the last run's answer."""
    return partition.iloc[:1]


def on_dask(folder, rows, windows, files=20):
    import dask.dataframe as dd

    def total(roll, series, size):
        return roll(series, size).std().sum().compute()

    write(folder / "data", rows, files)
    starts = [rows * k // files for k in range(files)]
    # Dask's own rolling needs known divisions: of the times, or of row numbers, which cost nothing to read.
    timed = dd.read_parquet(folder / "data", columns=["x"], calculate_divisions=True)["x"]
    plain = dd.from_map(numbered, sorted((folder / "data").iterdir()), starts, divisions=[*starts, rows - 1])
    print_header("Dask, 2 workers", "window", "twostack, ns a row", "Dask", "ratio", "target", "reading alone")
    with dask_client(folder):
        for window in windows:
            cases = ("rows", plain, window), ("rows, time index", timed, window), ("duration", timed, f"{window}s")
            for case, series, size in cases:
                rolls = {"ours": ts.rolling, "theirs": dd.Series.rolling}
                calls = agreeing({name: partial(total, roll, series, size) for name, roll in rolls.items()})
                calls["reading"] = lambda series=series: series.map_partitions(first, uuid4()).sum().compute()
                ours, theirs, floor = (best / rows * 1e9 for best in race(calls, 5, patience=5).values())
                print_row(case, window, ours, theirs, theirs / ours, TARGET, floor)


def on_spark(folder, rows, windows, cases):
    from pyspark.sql import Window
    from pyspark.sql import functions as sql

    def total(add, data, tree=True):
        data.sparkSession.conf.set("spark.sql.window.segmentTree.enabled", tree)
        return add(data).agg(sql.sum(sql.nanvl("std", sql.lit(0.0)))).first()[0]

    def ours(size, by, data):
        return ts.rolling(data, size, on="t", by=by or None, min_periods=2).agg(std=("x", "std"))

    def theirs(size, by, data):
        series = Window.partitionBy(*by)
        if isinstance(size, int):
            frame = series.orderBy("t").rowsBetween(1 - size, 0)
        else:
            frame = series.orderBy(sql.unix_micros("t")).rangeBetween(1 - int(size[:-1]) * 10**6, 0)
        return data.withColumn("std", sql.stddev("x").over(frame))

    write(folder / "table", rows, files=4)
    print_header(
        "Spark, local[2]", "window", "twostack, ns a row", "segment tree on", "ratio", "off", "ratio", "target"
    )
    with spark_session(folder) as spark:
        data = spark.read.parquet(str(folder / "table"))
        for window in windows:
            for case in cases:
                by = ["k"] if "keys" in case else []
                size = window if "rows" in case else f"{window * (KEYS if by else 1)}s"
                calls = {
                    name: partial(total, partial(add, size, by), data) for name, add in (("ours", ours), ("on", theirs))
                }
                mine, tree = (best / rows * 1e9 for best in race(agreeing(calls), 2).values())
                # Without the tree a row costs its whole window, so only the start of one series is timed.
                few = data.where("k = 0" if by else "true").limit(max(3 * window, 10**8 // window)).localCheckpoint()
                (best,) = race({"off": partial(total, partial(theirs, size, by), few, tree=False)}, 1).values()
                plain = best / few.count() * 1e9 / (2 if by else 1)  # many keys would keep both cores busy
                print_row(case, window, mine, tree, tree / mine, plain, plain / mine, TARGET)


def backfill(folder, rows, engines):
    """Sixteen features of 10,000 cards, at a label for every tenth payment. Spark's own way puts the labels among
    the payments, as rows with no amount, and is timed on a tenth of the cards. Dask has none."""
    sizes = {"1h": 3600, "1d": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}
    statistics = {"count": "count", "sum": "sum", "max": "max", "std": "stddev"}
    features = ts.Features({f"{a}_{b}": f"{a}(x, '{b}')" for a in statistics for b in sizes}, on="t", by="k")
    write(folder / "payments", rows, files=8, keys=10_000)
    payments = pd.read_parquet(folder / "payments").reset_index()
    labels = payments[["t", "k"]][::10].assign(t=lambda table: table.t + pd.Timedelta(1, "us"))
    labels.to_parquet(folder / "labels", index=False)
    in_memory = {"memory": lambda: features.batch(payments, at=labels).sum().sum()}

    def report(engine, call, theirs=None):
        memory, ours = (best / rows * 1e9 for best in race(agreeing(in_memory | {"ours": call}), 2).values())
        print_row(engine, rows, ours, theirs or "", theirs / ours if theirs else "", memory)

    print_header("Backfill with `at`", "rows", "twostack, ns a row", "the engine's own", "ratio", "in memory")
    if "dask" in engines:
        import dask.dataframe as dd

        data, at = dd.read_parquet(folder / "payments"), dd.read_parquet(folder / "labels")
        with dask_client(folder):
            report("Dask, 2 workers", lambda: features.batch(data, at=at).sum().sum().compute())
    if "spark" in engines:
        from pyspark.sql import Window
        from pyspark.sql import functions as sql

        def total(results):
            return sum(results.agg(*map(sql.sum, features.names)).first())

        def theirs(data, at):
            card = Window.partitionBy("k").orderBy(sql.unix_micros("t"))
            columns = {
                f"{name}_{size}": getattr(sql, function)("x").over(card.rangeBetween(1 - seconds * 10**6, 0))
                for name, function in statistics.items()
                for size, seconds in sizes.items()
            }
            return data.unionByName(at, allowMissingColumns=True).withColumns(columns).where("x is null")

        with spark_session(folder) as spark:
            spark.conf.set("spark.sql.window.segmentTree.enabled", True)
            data, at = (spark.read.parquet(str(folder / name)) for name in ("payments", "labels"))
            few = [each.where("k < 1000").localCheckpoint() for each in (data, at)]  # Spark's own is slow
            calls = {"ours": lambda: total(features.batch(few[0], at=few[1])), "own": lambda: total(theirs(*few))}
            own = race(agreeing(calls), 1)["own"] / few[0].count() * 1e9
            report("Spark, local[2]", lambda: total(features.batch(data, at=at)), own)


SPARK_CASES = ["rows", "duration", f"rows, {KEYS} keys", f"duration, {KEYS} keys"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["dask", "spark"])
    parser.add_argument(
        "--rows", type=int, help="by default 40 million for Dask and 8 million for Spark; a million to backfill"
    )
    parser.add_argument("--only", choices=["rolling", "backfill"])
    parser.add_argument("--windows", type=int, nargs="+", default=WINDOWS)
    parser.add_argument("--cases", nargs="+", choices=SPARK_CASES, default=SPARK_CASES, help="for Spark")
    given = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    with tempfile.TemporaryDirectory() as folder:
        engines = [given.engine] if given.engine else ["dask", "spark"]
        if given.only != "backfill" and "dask" in engines:
            on_dask(Path(folder), given.rows or 40_000_000, given.windows)
        if given.only != "backfill" and "spark" in engines:
            on_spark(Path(folder), given.rows or 8_000_000, given.windows, given.cases)
        if given.only != "rolling":
            backfill(Path(folder), given.rows or 1_000_000, engines)


if __name__ == "__main__":
    main()
