"""Tables at rest. Pieces are made tiny, so that small tables are cut in many places."""

import numpy as np
import pyarrow as pa
import pytest
from cluster.samples import (
    LONG_DECIMAL,
    ROUNDING,
    arrow,
    assert_same_table,
    odd_columns_as_text,
    options,
    table,
    with_odd_columns,
)

import twostack as ts

sql = pytest.importorskip("pyspark.sql.functions", reason="the spark extra is not installed")
from pyspark.sql.pandas.types import from_arrow_schema  # noqa: E402

from twostack.cluster.spark import split  # noqa: E402
from twostack.cluster.spark.aliased import AliasedFrame  # noqa: E402

WANTED = {
    "rounding": ("x", ROUNDING),
    "std": ("x", "std"),
    "median": ("x", "median"),
    "when": (("t", "x"), "max_by"),
    "total": ("n", "sum"),
    "text": ("s", "concat"),
    "least": ("s", "min"),
}


@pytest.fixture
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(split, "PIECE_ROWS", 40)
    monkeypatch.setattr(split, "CELL_ROWS", 4)
    monkeypatch.setattr(split, "WINDOWS_PER_PIECE", 1)


def shuffled(spark, data):
    schema = from_arrow_schema(data.schema, prefer_timestamp_ntz=True)
    return spark.createDataFrame(data.take(np.random.default_rng(0).permutation(len(data))), schema)


@pytest.mark.parametrize("seed", range(6))
def test_any_options(spark, tiny_pieces, seed):
    rng = np.random.default_rng(seed)
    frame, given = table(500, seed), options(rng) | {"on": "t", "tiebreak": "id"}
    frame.loc[rng.random(500) < 0.05, "t"] = None
    data = arrow(frame)
    found = ts.rolling(shuffled(spark, data), **given).agg(**WANTED)
    assert_same_table(found, data, ts.rolling(data, **given).agg(**WANTED))


@pytest.mark.parametrize("size", [25, "40s"])
def test_one_long_series_is_split_and_its_ties_go_by_value(spark, tiny_pieces, size):
    data = arrow(table(1500))
    found = ts.rolling(shuffled(spark, data), size, on="t", center=True, min_periods=1).agg(
        r=("x", ROUNDING), i=("id", "last")
    )
    ordered = data.sort_by([("t", "ascending"), ("x", "ascending"), ("id", "ascending")])
    results = ts.rolling(ordered, size, on="t", center=True, min_periods=1).agg(r=("x", ROUNDING), i=("id", "last"))
    assert_same_table(found, data, results.take(np.argsort(ordered["id"])))

    call = ts.rolling(found, size, on="t")._sample.job(None, (), {"sum": ("x", "sum")})
    pieces = (split.by_rows if size == 25 else split.by_time)(
        AliasedFrame(shuffled(spark, data), call, [], data.column_names)
    )
    assert max(row["count"] for row in pieces.groupBy(split.PIECE).count().collect()) < 250


def test_a_table_that_changes_between_readings_is_refused(spark, tiny_pieces):
    fickle = (
        spark.range(900)
        .withColumn("x", sql.lit(1.0))
        .where("double(reflect('java.lang.Math', 'random')) < 0.5 + id * 0")
    )
    with pytest.raises(Exception, match="other rows when it was read again"):
        ts.rolling(fickle, 9, on="id").sum().collect()


def test_other_axes_names_and_types(spark, tiny_pieces):
    days = np.random.default_rng(0).integers(1, 4, 200).cumsum()
    data = pa.table(
        {
            "id": np.arange(200),
            "day": days.astype("M8[D]"),
            "local": (days * 3600 + 1_679_000_000).astype("M8[s]").astype("M8[us]"),
            "depth m.": days / 7,
            "seconds": days.astype(np.int32),
            "piece": np.where(days % 3, np.nan, 1.0),
            "x": (days / 3).astype(np.float32),
        }
    )
    found, results = shuffled(spark, data), {}
    for on, size, unit in (
        ("day", "9d", None),
        ("local", "9h", None),
        ("depth m.", ts.Span(1.5), None),
        ("seconds", "9s", "s"),
    ):
        given = {"size": size, "on": on, "by": "piece", "time_unit": unit, "closed": "both"}
        wanted = {f"{on} sum": ("x", "sum"), f"{on} all": ("id", "collect")}
        found = ts.rolling(found, **given).agg(**wanted)
        results |= zip(wanted, ts.rolling(data, **given).agg(**wanted).columns, strict=True)
    assert_same_table(found, data, pa.table(results))


@pytest.mark.parametrize("size", [2, ts.Span(4)])
def test_decimal_keys_and_columns_that_are_only_carried(spark, size):
    data = with_odd_columns(spark.range(6).selectExpr("id", f"{LONG_DECIMAL} as k", "id * 10 as x"))
    found = ts.rolling(data, size, on="id", by="k", min_periods=1).agg(total=("x", "sum"))
    assert found.dtypes[:-1] == data.dtypes
    expected = data.withColumn("total", sql.expr("if(id < 3, x, 2 * x - 30)"))
    assert sorted(odd_columns_as_text(found, "total").collect()) == odd_columns_as_text(expected, "total").collect()
    assert ts.rolling(data.drop("void"), size, on="id", by="k").mean().columns[-2:] == ["far", "x_mean"]


def test_keys_that_only_spark_can_compare_are_refused_by_name(spark):
    data = with_odd_columns(spark.range(6).selectExpr("id", "struct(id) as pair", "array(id) as list"))
    assert ts.rolling(data.withColumn("plain", sql.collate("collated", "UTF8_BINARY")), 2, on="id", by="plain")
    for key in "pair", "list", "collated", "variant", "months", "numbered":
        with pytest.raises(ts.InvalidTypeError, match=f"by='{key}'"):
            ts.rolling(data, 2, on="id", by=["bytes", key])
    with pytest.raises(ts.InvalidTypeError, match="column 'months'"):
        ts.rolling(data, 2, on="id").agg(last=("months", "last"))


def test_the_call_is_lazy_and_keeps_the_tables_columns(spark):
    never = spark.range(9).select("id", sql.raise_error("read").cast("double").alias("x"))
    assert ts.rolling(never, 3, on="id").mean().columns == ["id", "x", "x_mean"]
    assert ts.rolling(never, [3, 5], on="id").agg(top=("x", "max")).columns == ["id", "x", "top_3", "top_5"]
    assert ts.rolling(spark.range(0).withColumn("x", sql.lit(1.0)), 3, on="id").mean().collect() == []


def test_what_spark_cannot_do_is_refused_by_name(spark):
    data = spark.range(9).withColumn("x", sql.lit(1.0))
    for call, name in (
        (lambda: ts.rolling(data, 3), "on="),
        (lambda: ts.rolling(data, 3, on="id", step=2, at=[1]), "step and at"),
        (lambda: ts.rolling(data, 3, on="id", by="y"), "by"),
        (lambda: ts.rolling(data, 3, on=data.id), "on must name a column"),
        (lambda: ts.rolling(data, "3s", on="id").max(), "time_unit"),
        (lambda: ts.rolling(data, ts.Bounds([0], [1])), "Bounds"),
        (lambda: ts.rolling(data, 3, on="id").argmax(), "max_by"),
        (lambda: ts.rolling(data, 3, on="id").agg(x=("x", "max")), "own column 'x'"),
        (lambda: ts.rolling(data, [3, "3s"], on="id", time_unit="s").max(), "mixes"),
    ):
        with pytest.raises(ts.TwostackError, match=name):
            call()
