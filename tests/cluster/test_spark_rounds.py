"""Sets of features, `at` and `step` on Spark, against the same call on the table in Spark's order."""

import numpy as np
import pyarrow as pa
import pytest
from cluster.samples import (
    ROUNDING,
    arrow,
    assert_same_table,
    labels,
    odd_columns_as_text,
    of_many_types,
    table,
    with_odd_columns,
)
from cluster.test_spark import WANTED, shuffled, sql, tiny_pieces  # noqa: F401

import twostack as ts

pytestmark = pytest.mark.usefixtures("tiny_pieces")

X = ts.col("x")
FEATURES = {
    "nested": X.diff(2).rolling(5, min_periods=1).agg(ROUNDING).rolling("20s", by="s").agg(ROUNDING),
    "decayed": X.ewm(halflife="9s").sum(),
    "exact": "sum(lag(n, 1), 3, min_periods=1)",
    "text": "concat(lag(s, 1), '5s', by='s')",
    "gap": "seconds(max(mean(diff(t, 1), 3), 2, by='s'))",
    "when": "lag(t, 2)",
    "word": "'high' if x > mean(x, 3) else s",
    "top": "top_k(x, 4, k=2)",
    "line": "trend(x, 4)",
}


def rows(found):
    """In one order, and by repr, so that every bit counts."""
    return sorted(map(repr, found.to_pylist()))


def beside(data, results):
    return pa.table(data.columns + results.columns, data.column_names + results.column_names)


def test_ties_follow_the_keys_and_then_every_column(spark):
    frame = table(120).assign(t=lambda rows: rows.t.dt.floor("5s"), x=lambda rows: rows.x.fillna(0))
    data = arrow(frame[["t", "s", "n", "x", "k"]]).drop_columns("id").take([*range(120), *range(30)])
    made = ts.Features(FEATURES | {"across": ts.across(ts.col("s")).agg("concat")}, on="t", by="k")
    ordered = data.sort_by([(name, "ascending") for name in ("t", "k", "s", "n", "x")])
    expected = beside(ordered, made.batch(ordered))
    assert rows(made.batch(shuffled(spark, data)).toArrow().cast(expected.schema)) == rows(expected)


def test_a_backfill_at_labels(spark):
    data, at = arrow(frame := table(200)), arrow(labels(frame, 60))
    everyone = {"all": X.rolling("9s", by=()).agg(ROUNDING), "ever": X.rolling("1mo", by=()).agg(ROUNDING)}
    made = ts.Features(FEATURES | everyone, on="t", by="k", tiebreak="id")
    assert_same_table(made.batch(shuffled(spark, data), at=shuffled(spark, at)), at, made.batch(data, at=at))


def test_one_long_series_with_labels_in_memory(spark):
    data, at = arrow(frame := table(500)), arrow(labels(frame, 200))
    inner = X.lag(3).rolling(4, min_periods=1, center=True).agg(ROUNDING)
    made = ts.Features({"nested": inner.rolling(7, min_periods=1, closed="left").agg(ROUNDING)}, on="t", tiebreak="id")
    assert_same_table(made.batch(shuffled(spark, data), at=at), at, made.batch(data, at=at))


def test_rolling_at_labels_whose_keys_have_another_type(spark):
    data = arrow((frame := table(90)).assign(k=np.arange(90) % 5))
    at = arrow(labels(frame, 30).assign(k=np.arange(30) % 6.0))
    given = {"size": [3, "9s"], "on": "t", "by": "k", "tiebreak": "id"}
    found = ts.rolling(shuffled(spark, data), at=at, **given).agg(**WANTED)
    assert_same_table(found, at, ts.rolling(data, at=at, **given).agg(**WANTED))


@pytest.mark.parametrize(("step", "by"), [(7, None), ("4s", None), ("4s", "k")])
def test_steps(spark, step, by):
    frame = table(300).assign(t=lambda rows: rows.t + (rows.index > 150) * np.timedelta64(200, "s"))
    data, given = arrow(frame), {"size": "9s", "on": "t", "by": by, "tiebreak": "id", "step": step}
    expected = ts.rolling(data, **given).agg(**WANTED)
    expected = beside(data.take(np.arange(0, 300, 7)), expected) if step == 7 else expected
    found = ts.rolling(shuffled(spark, data), **given).agg(**WANTED).toArrow()
    assert rows(found.cast(expected.schema)) == rows(expected)


def test_values_of_many_types(spark):
    frame, made = of_many_types()
    data = arrow(frame.drop(columns="id"))
    assert_same_table(made.batch(shuffled(spark, data)), data, made.batch(data))


def test_columns_of_any_type_are_carried_and_ordered(spark):
    data = with_odd_columns(spark.range(6).selectExpr("id", "id % 2 as k", "id * 10 as x"))
    found = ts.Features({"total": "sum(sum(x, 'all'), 'across')"}, on="id", by="k").batch(data)
    assert found.dtypes[:-1] == data.dtypes
    expected = data.withColumn("total", sql.expr("array(0L, 10L, 20L, 40L, 60L, 90L)[id]"))
    assert sorted(odd_columns_as_text(found, "total").collect()) == odd_columns_as_text(expected, "total").collect()


def test_what_cannot_be_done_is_refused_by_the_features_name(spark):
    never = spark.range(9).select("id", sql.raise_error("read").cast("double").alias("x"), sql.lit("a").alias("s"))
    assert ts.Features({"a": "lag(x, 1)"}, on="id").batch(never, at=[1]).columns == ["id", "a"]
    for formula, at, words in (
        ("argmax(x, 3)", None, "max_by"),
        ("mean(x, 'across')", [1], "across"),
        ("mean(s, 3) + 1", None, "str"),
        ("mean(xx, 3)", None, "did you mean 'x'"),
    ):
        with pytest.raises(ts.TwostackError, match=f"(?s)'bad'.*{words}"):
            ts.Features({"bad": formula}, on="id").batch(never, at=at)
    with pytest.raises(ts.InvalidTypeError, match="'s' holds bigint in at"):
        ts.Features({"a": "lag(x, 1)"}, on="id", by="s").batch(never, at=([1], [2]))
