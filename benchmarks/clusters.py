"""Dask and Spark on two cores: a rolling deviation beside each engine's own, and a backfill of features at labels.

Tables are read from Parquet, and the results are summed. Both count in every time, so the last column of a table gives
them alone. Spark's own windows use its segment tree, without which a row costs its whole window.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import twostack as ts
from benchmarks.timing import print_header, print_row, race
from tests.cluster.local import dask_client, spark_session

WINDOW = 1000
KEYS = 100
FEW = 10_000
TARGET = 2.0

SECONDS = {"1h": 3600, "1d": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}
STATISTICS = {"count": "count", "sum": "sum", "max": "max", "std": "stddev"}
FEATURES = ts.Features({f"{a}_{b}": f"{a}(x, '{b}')" for a in STATISTICS for b in SECONDS}, on="t", by="k")


def written(folder, rows, files, keys=KEYS):
    """A folder with about a row a second, at uneven times that never tie."""
    rng = np.random.default_rng(0)
    times = (1_700_000_000_000_000 + rng.integers(2, 2_000_000, rows).cumsum()).view("M8[us]")
    index = pd.DatetimeIndex(times, tz="UTC", name="t")
    frame = pd.DataFrame({"k": rng.integers(0, keys, rows), "x": rng.normal(size=rows)}, index)
    path = Path(tempfile.mkdtemp(dir=folder))
    for k in range(files):
        frame.iloc[rows * k // files : rows * (k + 1) // files].to_parquet(
            path / f"{k:03}.parquet", use_dictionary=["k"]
        )
    return path


def backfill(folder, rows):
    """Folders of payments, a hundred for each card, and of a label just after every tenth."""
    payments, labels = written(folder, rows, 4, keys=rows // 100), Path(tempfile.mkdtemp(dir=folder))
    tenths = pd.read_parquet(payments, columns=["k"])[::10].reset_index()
    tenths.assign(t=tenths.t + pd.Timedelta(1, "us")).to_parquet(labels / "0.parquet", index=False)
    return payments, labels


def header(engine):
    print_header(engine, "rows", "twostack, ms", "the engine's own", "ratio", "target", "reading and summing")


def report(case, rows, rounds, *calls):
    """Ours, the engine's own, and neither. A first run of the two checks that they agree, and warms them up."""
    np.testing.assert_allclose(calls[0](), calls[1](), rtol=1e-6)
    ours, theirs, floor = (best * 1e3 for best in race(dict(enumerate(calls)), rounds, patience=3).values())
    print_row(case, rows, ours, theirs, theirs / ours, TARGET, floor)


def numbered(file, start):
    values = pq.read_table(file, columns=["x"])["x"].to_numpy()
    return pd.Series(values, pd.RangeIndex(start, start + len(values)), name="x", copy=False)


def dask_backfill(payments, labels):
    """For one partition of whole cards. The labels go among the payments, as rows with no amount."""
    rows = pd.concat([payments, labels]).sort_values(["k", "t"]).set_index("t")
    windows = [rows.groupby("k").x.rolling(f"{seconds}s") for seconds in SECONDS.values()]
    results = [getattr(each, name)().to_numpy() for name in STATISTICS for each in windows]
    return pd.DataFrame(dict(zip(FEATURES.names, results, strict=True)))[rows.x.isna().to_numpy()]


def on_dask(folder, rows):
    import bottleneck
    import dask.array as da
    import dask.dataframe as dd

    def compare(case, count, *lazy):
        """Each gives a collection. One that was kept would not be planned again."""
        report(case, count, 4, *[lambda each=each: np.sum(each().sum().compute()) for each in lazy])

    def series(case, count, data, size):
        compare(case, count, lambda: ts.rolling(data, size).std(), lambda: data.rolling(size).std(), lambda: data)

    def timed(path, *columns):
        """Dask's own rolling needs known divisions."""
        return dd.read_parquet(path, columns=list(columns), calculate_divisions=True)

    def groups(case, count, data, size):
        def own():
            """Dask's own `groupby.rolling` of rows is wrong near the start of each partition."""
            if isinstance(size, str):
                return data.groupby("k").x.rolling(size).std()
            whole = data.shuffle("k")
            return whole.map_partitions(lambda x: x.sort_index().groupby("k").x.rolling(size).std(), meta=("x", float))

        compare(case, count, lambda: ts.rolling(data.x, size, by=data.k).std(), own, lambda: data.x + data.k)

    files = max(rows // 2_000_000, 2)
    large, medium, small = (written(folder, *size) for size in ((rows, files), (rows // 8, 4), (FEW, 4)))
    starts, paths = [rows * k // files for k in range(files)], sorted(large.iterdir())
    plain = dd.from_map(numbered, paths, starts, divisions=[*starts, rows - 1])
    payments, labels = map(dd.read_parquet, backfill(folder, rows // 32))
    header("Dask, 2 workers")
    with dask_client(folder):
        series("rows", rows, plain, WINDOW)
        series("rows, with a time index", rows, timed(large, "x").x, WINDOW)
        series("duration", rows, timed(large, "x").x, f"{WINDOW}s")
        series("duration", FEW, timed(small, "x").x, f"{WINDOW}s")
        groups(f"rows, {KEYS} keys", rows // 8, timed(medium, "k", "x"), WINDOW)
        groups(f"duration, {KEYS} keys", rows // 8, timed(medium, "k", "x"), f"{WINDOW * KEYS}s")

        array = plain.to_dask_array(lengths=np.diff([*starts, rows]).tolist()).persist()
        moving = partial(array.map_overlap, bottleneck.move_std, {0: (WINDOW - 1, 0)}, "none", dtype=float)
        arrays = lambda: ts.rolling(array, WINDOW).std(), lambda: moving(window=WINDOW, ddof=1), lambda: array
        compare(
            "array in memory; Bottleneck",
            rows,
            *[lambda each=each: da.nansum(each(), keepdims=True) for each in arrays],
        )

        def own():
            cards = [each.shuffle("k", npartitions=4) for each in (payments.reset_index(), labels)]
            return dd.map_partitions(
                dask_backfill, *cards, meta=dict.fromkeys(FEATURES.names, float), align_dataframes=False
            )

        compare(
            "16 features with `at`; pandas",
            rows // 32,
            lambda: FEATURES.batch(payments, at=labels),
            own,
            lambda: payments,
        )


def on_spark(folder, rows):
    from pyspark.sql import Window
    from pyspark.sql import functions as sql

    def total(table, *names):
        return sum(table.agg(*[sql.sum(sql.nanvl(name, sql.lit(0.0))) for name in names]).first())

    def seconds_before(seconds, *by):
        return Window.partitionBy(*by).orderBy(sql.unix_micros("t")).rangeBetween(1 - seconds * 10**6, 0)

    def compare(case, data, size, *by):
        own = seconds_before(int(size[:-1]), *by) if isinstance(size, str) else None
        own = own or Window.partitionBy(*by).orderBy("t").rowsBetween(1 - size, 0)
        ours = partial(ts.rolling, data, size, on="t", by=by or None, min_periods=2)
        tables = lambda: ours().agg(y=("x", "std")), lambda: data.withColumn("y", sql.stddev("x").over(own))
        report(
            case, data.count(), 2, *[lambda each=each: total(each(), "y") for each in tables], lambda: total(data, "x")
        )

    def own_backfill(payments, labels):
        """The labels go among the payments, as rows with no amount."""
        windows = [seconds_before(seconds, "k") for seconds in SECONDS.values()]
        columns = [getattr(sql, name)("x").over(each) for name in STATISTICS.values() for each in windows]
        both = payments.unionByName(labels, allowMissingColumns=True)
        return both.withColumns(dict(zip(FEATURES.names, columns, strict=True))).where("x is null")

    paths = written(folder, rows, 4), written(folder, FEW, 4), *backfill(folder, rows // 10)
    header("Spark, local[2]")
    with spark_session(folder) as spark:
        spark.conf.set("spark.sql.window.segmentTree.enabled", True)
        large, small, payments, labels = (spark.read.parquet(str(path)) for path in paths)
        compare(f"duration, {KEYS} keys", large, f"{WINDOW * KEYS}s", "k")
        compare(f"rows, {KEYS} keys", large, WINDOW, "k")
        compare("duration", large, f"{WINDOW}s")
        compare("rows", large, WINDOW)
        compare("duration", small, f"{WINDOW}s")
        tables = partial(FEATURES.batch, payments, at=labels), partial(own_backfill, payments, labels)
        calls = [lambda each=each: total(each(), *FEATURES.names) for each in tables]
        report("16 features with `at`", rows // 10, 2, *calls, lambda: total(payments, "x"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["dask", "spark"])
    parser.add_argument("--rows", type=int, help="by default 16 million for Dask and 2 million for Spark")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.engine != "spark":
            on_dask(Path(folder), given.rows or 16_000_000)
        if given.engine != "dask":
            on_spark(Path(folder), given.rows or 2_000_000)


if __name__ == "__main__":
    main()
