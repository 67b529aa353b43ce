"""Dask and Spark on two cores: a rolling deviation and two sets of features, each beside the engine's own way.

Tables are read from Parquet, and the results are summed. Both count in every time, so the last column of a table gives
them alone. Spark's own long windows use its segment tree, without which a row costs its whole window. The short ones of
the sets are quicker without it.
"""

import argparse
import logging
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import twostack as ts
from benchmarks.timing import print_header, print_row, seconds
from tests.cluster.local import dask_client, spark_session

WINDOW = 1000
KEYS = 100
FEW = 10_000
TARGET = 2.0

SECONDS = {"1h": 3600, "1d": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}
STATISTICS = {"count": "count", "sum": "sum", "max": "max", "std": "stddev"}
FRAUD = ts.Features({f"{a}_{b}": f"{a}(x, '{b}')" for a in STATISTICS for b in SECONDS}, on="t", by="k")

DAYS = 5, 20, 60
FACTORS = ts.Features(
    {f"{a}_{n}": f"rank({a}(x, {n}), 'across')" for a in ("mean", "std") for n in DAYS}, on="t", by="k"
)


def saved(frame, folder, files):
    path, rows = Path(tempfile.mkdtemp(dir=folder)), len(frame)
    for k in range(files):
        part = frame.iloc[rows * k // files : rows * (k + 1) // files]
        part.to_parquet(path / f"{k:03}.parquet", use_dictionary=["k"])
    return path


def events(rows, keys=KEYS):
    """About a row a second, at uneven times that never tie."""
    rng = np.random.default_rng(0)
    times = (1_700_000_000_000_000 + rng.integers(2, 2_000_000, rows).cumsum()).view("M8[us]")
    index = pd.DatetimeIndex(times, tz="UTC", name="t")
    return pd.DataFrame({"k": rng.integers(0, keys, rows), "x": rng.normal(size=rows)}, index)


def backfill(rows):
    """Payments, a hundred for each card, and a label just after every tenth."""
    payments = events(rows, rows // 100).reset_index()
    return payments, payments[::10].assign(t=payments.t + pd.Timedelta(1, "us"))[["t", "k"]].reset_index(drop=True)


def market(rows):
    """A thousand days of some symbols."""
    days, symbols = np.divmod(np.arange(rows), rows // 1000)
    times = pd.to_datetime(days, unit="D", utc=True).as_unit("us")
    return pd.DataFrame({"t": times, "k": symbols, "x": np.random.default_rng(0).normal(size=rows)})


def header(engine):
    print_header(engine, "rows", "twostack, ms", "the engine's own", "ratio", "target", "reading and summing")


def report(case, rows, *calls, turns=3):
    """The best times of ours, the engine's own, and neither. The first two must give the same total."""
    totals = []
    times = [[seconds(lambda call=call: totals.append(call())) for call in calls] for _ in range(turns)]
    np.testing.assert_allclose(*totals[:2], rtol=1e-6)
    ours, theirs, floor = np.min(times, axis=0) * 1e3
    print_row(case, rows, ours, theirs, theirs / ours, TARGET, floor)


def numbered(file, start):
    values = pq.read_table(file, columns=["x"])["x"].to_numpy()
    return pd.Series(values, pd.RangeIndex(start, start + len(values)), name="x", copy=False)


def pandas_backfill(payments, labels):
    """For one partition of whole cards. The labels go among the payments, as rows with no amount."""
    rows = pd.concat([payments, labels]).sort_values(["k", "t"]).set_index("t")
    windows = [rows.groupby("k").x.rolling(f"{length}s") for length in SECONDS.values()]
    results = [getattr(each, name)().to_numpy() for name in STATISTICS for each in windows]
    return pd.DataFrame(dict(zip(FRAUD.names, results, strict=True)))[rows.x.isna().to_numpy()]


def pandas_factors(rows):
    """For one partition of whole symbols, before they are ranked."""
    rows = rows.sort_values(["k", "t"])
    results = [rows.groupby("k").x.rolling(n).agg(name).to_numpy() for name in ("mean", "std") for n in DAYS]
    return rows[["t"]].assign(**dict(zip(FACTORS.names, results, strict=True)))


def on_dask(folder, scale):
    import bottleneck
    import dask.array as da
    import dask.dataframe as dd

    def compare(case, rows, *lazy, turns=3):
        """Each gives a collection. One that was kept would not be planned again."""
        report(case, rows, *[lambda each=each: np.sum(each().sum().compute()) for each in lazy], turns=turns)

    def series(case, rows, data, size):
        compare(case, rows, lambda: ts.rolling(data, size).std(), lambda: data.rolling(size).std(), lambda: data)

    def timed(path, *columns):
        """Dask's own rolling needs known divisions."""
        return dd.read_parquet(path, columns=list(columns), calculate_divisions=True)

    def groups(case, rows, data, size):
        """Dask's own `groupby.rolling` is slower than this, and for rows is wrong near the start of a partition."""

        def own():
            whole = data.shuffle("k")
            return whole.map_partitions(lambda x: x.sort_index().groupby("k").x.rolling(size).std(), meta=("x", float))

        compare(case, rows, lambda: ts.rolling(data.x, size, by=data.k).std(), own, lambda: data.x + data.k)

    def own_backfill():
        cards = [each.shuffle("k", npartitions=payments.npartitions) for each in (payments, labels)]
        meta = dict.fromkeys(FRAUD.names, float)
        return dd.map_partitions(pandas_backfill, *cards, meta=meta, align_dataframes=False)

    def own_factors():
        days = prices.shuffle("k").map_partitions(pandas_factors).shuffle("t")
        return days.map_partitions(lambda rows: rows.groupby("t").rank())

    rows, files = int(16_000_000 * scale), max(int(8 * scale), 2)
    large, medium = (saved(events(count), folder, files) for count in (rows, rows // 8))
    starts = [rows * k // files for k in range(files)]
    plain = dd.from_map(numbered, sorted(large.iterdir()), starts, divisions=[*starts, rows - 1])
    tables = *backfill(rows // 32), market(rows // 16)
    payments, labels, prices = (dd.read_parquet(saved(each, folder, max(files // 2, 2))) for each in tables)
    header("Dask, 2 workers")
    with dask_client(folder, silence_logs=logging.ERROR):
        series("rows", rows, plain, WINDOW)
        series("rows, with a time index", rows, timed(large, "x").x, WINDOW)
        series("duration", rows, timed(large, "x").x, f"{WINDOW}s")
        series("duration", FEW, timed(saved(events(FEW), folder, 4), "x").x, f"{WINDOW}s")
        groups(f"rows, {KEYS} keys", rows // 8, timed(medium, "k", "x"), WINDOW)
        groups(f"duration, {KEYS} keys", rows // 8, timed(medium, "k", "x"), f"{WINDOW * KEYS}s")
        fraud, factors = partial(FRAUD.batch, payments, at=labels), partial(FACTORS.batch, prices)
        compare("16 features with `at`", rows // 32, fraud, own_backfill, lambda: payments.x, turns=2)
        compare("6 features with `across`", rows // 16, factors, own_factors, lambda: prices.x, turns=2)

        array = plain.to_dask_array(lengths=np.diff([*starts, rows]).tolist()).persist()
        moving = partial(array.map_overlap, bottleneck.move_std, {0: (WINDOW - 1, 0)}, "none", dtype=float)
        arrays = lambda: ts.rolling(array, WINDOW).std(), lambda: moving(window=WINDOW, ddof=1), lambda: array
        totals = [lambda each=each: da.nansum(each()).compute() for each in arrays]
        report("an array in memory, beside Bottleneck", rows, *totals)


def spark_cases(spark, folder, rows):
    """For each, its name, its rows, and the calls that `report` takes."""
    from pyspark.sql import Window
    from pyspark.sql import functions as sql

    def total(table, names):
        spark.conf.set("spark.sql.window.segmentTree.enabled", len(names) == 1)
        return sum(table().agg(*[sql.sum(sql.nanvl(name, sql.lit(0.0))) for name in names]).first())

    def case(name, count, data, names, *tables):
        return name, count, *[partial(total, each, names) for each in tables], partial(total, lambda: data, ["x"])

    def window(size, *by):
        if isinstance(size, int):
            return Window.partitionBy(*by).orderBy("t").rowsBetween(1 - size, 0)
        return Window.partitionBy(*by).orderBy(sql.unix_micros("t")).rangeBetween(1 - int(size[:-1]) * 10**6, 0)

    def series(name, count, data, size, *by):
        ours = partial(ts.rolling, data, size, on="t", by=by or None, min_periods=2)
        own = partial(data.withColumn, "y", sql.stddev("x").over(window(size, *by)))
        return case(name, count, data, ["y"], lambda: ours().agg(y=("x", "std")), own)

    def own_backfill():
        """The labels go among the payments, as rows with no amount."""
        windows = [window(f"{length}s", "k") for length in SECONDS.values()]
        columns = [getattr(sql, name)("x").over(each) for name in STATISTICS.values() for each in windows]
        both = payments.unionByName(labels, allowMissingColumns=True)
        return both.withColumns(dict(zip(FRAUD.names, columns, strict=True))).where("x is null")

    def own_factors():
        place = sql.row_number().over(Window.partitionBy("k").orderBy("t"))
        columns = [sql.when(place >= n, f("x").over(window(n, "k"))) for f in (sql.mean, sql.stddev) for n in DAYS]
        ranks = {x: sql.rank().over(Window.partitionBy("t").orderBy(sql.asc_nulls_last(x))) for x in FACTORS.names}
        factors = prices.withColumns(dict(zip(FACTORS.names, columns, strict=True)))
        return factors.withColumns({x: sql.when(sql.col(x).isNotNull(), rank) for x, rank in ranks.items()})

    tables = events(rows), events(FEW), *backfill(rows // 4), market(rows // 4)
    large, small, payments, labels, prices = (spark.read.parquet(str(saved(each, folder, 4))) for each in tables)
    fraud, factors = partial(FRAUD.batch, payments, at=labels), partial(FACTORS.batch, prices)
    return [
        series(f"duration, {KEYS} keys", rows, large, f"{WINDOW * KEYS}s", "k"),
        series(f"rows, {KEYS} keys", rows, large, WINDOW, "k"),
        series("duration", rows, large, f"{WINDOW}s"),
        series("rows", rows, large, WINDOW),
        series("duration", FEW, small, f"{WINDOW}s"),
        case("16 features with `at`", rows // 4, payments, FRAUD.names, fraud, own_backfill),
        case("6 features with `across`", rows // 4, prices, FACTORS.names, factors, own_factors),
    ]


def on_spark(folder, scale):
    """Each call is timed once, after a run on a tenth of the rows has warmed up the JVM."""
    header("Spark, local[2]")
    with spark_session(folder) as spark:
        short, full = (spark_cases(spark, folder, int(rows * scale)) for rows in (100_000, 1_000_000))
        full[0][2]()  # enough rows for every worker to load the compiler
        for (_, _, *rehearsals), case in zip(short, full, strict=True):
            for call in rehearsals:
                call()
            report(*case, turns=1)


def main():
    engines = {"dask": on_dask, "spark": on_spark}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=engines)
    parser.add_argument("--scale", type=float, default=1, help="how many times the usual number of rows")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in [given.engine] if given.engine else engines:
            engines[name](Path(folder), given.scale)


if __name__ == "__main__":
    main()
