"""Structured Streaming, from a folder of Parquet files that are a micro-batch each."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cluster.samples import (
    LONG_DECIMAL,
    ROUNDING,
    arrow,
    assert_same_table,
    odd_columns_as_text,
    table,
    with_odd_columns,
)

import twostack as ts

sql = pytest.importorskip("pyspark.sql.functions", reason="the spark extra is not installed")
errors = pytest.importorskip("pyspark.errors")

WANTED = {"rounding": ("x", ROUNDING), "std": ("x", "std"), "total": ("n", "sum"), "when": (("t", "x"), "max_by")}
START = 1_698_541_000  # just before the clocks of the session's zone go back


class Feed:
    def __init__(self, spark, folder):
        self.spark, self.folder, self.files = spark, folder, 0
        (folder / "in").mkdir()

    def add(self, *batches):
        for batch in batches:
            self.files += 1
            pq.write_table(batch, path := self.folder / "in" / f"{self.files}.parquet")
            os.utime(path, (START + self.files,) * 2)  # Spark takes the oldest first

    def stream(self):
        source = str(self.folder / "in")
        return (
            self.spark.readStream.schema(self.spark.read.parquet(source).schema)
            .option("maxFilesPerTrigger", 1)
            .parquet(source)
        )

    def run(self, results):
        writer = results.writeStream.option("checkpointLocation", str(self.folder / "checkpoint"))
        query = writer.trigger(availableNow=True).start(str(self.folder / "out"), "parquet")
        try:
            assert query.awaitTermination(300)
        finally:
            query.stop()
        return [progress["stateOperators"][0] for progress in query.recentProgress]

    def output(self):
        return self.spark.read.parquet(str(self.folder / "out"))


@pytest.fixture
def feed(spark, tmp_path):
    return Feed(spark, tmp_path)


def events(*rows):
    seconds, keys, values = zip(*rows, strict=True)
    times = pa.array([(START + second) * 10**6 for second in seconds], pa.timestamp("us", "UTC"))
    return pa.table({"t": times, "k": keys, "x": values})


@pytest.mark.parametrize("size", ["30s", 7])
def test_a_query_killed_in_a_batch_goes_on_from_its_checkpoint(feed, size):
    frame = table(300)
    frame["t"] += np.timedelta64(START, "s")
    frame.loc[::17, "n"] = None
    frame.loc[[40, 250], "x"] = np.inf, -np.inf
    data, fuse = arrow(frame), feed.folder / "fuse"
    feed.add(data[:100], data[100:103], data[103:200], data[200:])
    given = {"size": size, "on": "t", "by": "k", "tiebreak": "id", "min_periods": 1}

    def fatal(row):
        if row == 150 and fuse.exists():
            os._exit(9)
        return row

    wanted = {**WANTED, "row": ("id", ts.Last().premap(fatal).map(float))}
    fuse.touch()
    with pytest.raises(errors.StreamingQueryException, match="exited unexpectedly"):
        feed.run(ts.rolling(feed.stream(), **given).agg(**wanted))
    assert feed.output().count() == 103
    fuse.unlink()
    feed.run(ts.rolling(feed.stream(), **given).agg(**wanted))
    assert_same_table(feed.output(), data, ts.rolling(data, **given).agg(**wanted))


def test_late_rows_take_their_place_and_idle_keys_are_forgotten(feed):
    feed.add(
        events((0, "idle", 1), (0, "a", 1), (20, "a", 10)),
        events((5, "a", 100), (21, "a", 1000), (500, "b", 0)),
        events((501, "b", 0)),
        events((22, "a", 5)),
    )

    def sums(size):
        return ts.rolling(feed.stream().withWatermark("t", "1 minute"), size, on="t", by="k").sum()

    states = feed.run(sums("30s"))
    found = feed.output().where("k = 'a'").orderBy("t").select("x", "x_sum").collect()
    assert list(map(tuple, found)) == [(1, 1), (100, 101), (10, 11), (1000, 1111)]
    assert [state["numRowsTotal"] for state in states[:3]] == [2, 3, 1]
    assert sum(state["numRowsDroppedByWatermark"] for state in states) == 1

    feed.add(events((502, "b", 0)))
    with pytest.raises(errors.StreamingQueryException, match="checkpoint is of another size"):
        feed.run(sums("1h"))


def test_without_a_watermark_a_row_that_is_too_late_is_refused_not_lost(feed):
    feed.add(events((0, "a", 1), (100, "a", 2)), events((95, "a", 4)), events((50, "a", 8)))
    with pytest.raises(errors.StreamingQueryException, match=r"LateEventError.*withWatermark\('t'"):
        feed.run(ts.rolling(feed.stream(), "10s", on="t").sum())
    assert sorted(row.x_sum for row in feed.output().collect()) == [1, 2, 4]


def test_decimal_keys_and_columns_that_are_only_carried(feed):
    rows = events(*((second, "", 2**60 + second) for second in range(6))).append_column("id", pa.array(range(6)))
    feed.add(rows[:4], rows[4:])
    wanted = {"total": ("x", "sum"), "first": ("t", "first"), "all": ("x", "collect"), "key": ("k", "last")}
    stream = with_odd_columns(feed.stream().withColumn("k", sql.expr(LONG_DECIMAL)))
    results = ts.rolling(stream, 2, on="t", by="k").agg(**wanted)
    assert results.dtypes[:-4] == stream.dtypes
    feed.run(odd_columns_as_text(results, "total", "unix_seconds(first)", "all", "key == k"))

    expected = [(None,) * 4] * 3
    expected += [(2**61 + 2 * k + 3, START + k, [2**60 + k, 2**60 + k + 3], True) for k in range(3)]
    found, carried = sorted(feed.output().collect()), odd_columns_as_text(with_odd_columns(feed.spark.range(6)))
    assert [row[1:5] for row in found] == expected
    assert [row[5:] for row in found] == [row[1:] for row in carried.collect()]


def test_structs_and_arrays_as_keys(feed):
    feed.add(events((0, "a", 1), (1, "b", 10), (2, None, 100)), events((3, "a", 1000), (4, None, 10000)))
    stream = feed.stream().selectExpr("t", "x", "struct(k, 1.5) as pair", "array(k) as list")
    feed.run(ts.rolling(stream, "1h", on="t", by=["pair", "list"]).sum())
    assert sorted(row.x_sum for row in feed.output().collect()) == [1, 10, 100, 1001, 10100]


def test_what_a_stream_cannot_do_is_refused_by_name(feed):
    feed.add(events((0, "a", 1)))
    stream = feed.stream().withColumn("other", sql.col("t"))
    for given, name in ({"center": True}, "center"), ({"shift": "1s"}, "shift"), ({"on": "x", "time_unit": "s"}, "on"):
        with pytest.raises(ts.TwostackError, match=f"{name}="):
            ts.rolling(stream, "10s", **{"on": "t", **given}).agg(n=("k", "count"))
    with pytest.raises(ValueError, match="watermark is on 'other'"):
        ts.rolling(stream.withWatermark("other", "1 second"), "10s", on="t").sum()
