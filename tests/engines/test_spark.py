"""Tables at rest. Pieces are made tiny, so that small tables are cut in many places."""

import numpy as np
import pyarrow as pa
import pytest
from engines.samples import ROUNDING, options, table

import twostack as ts

sql = pytest.importorskip("pyspark.sql.functions", reason="the spark extra is not installed")
from twostack.engines.spark import split  # noqa: E402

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


def arrow(frame):
    found = pa.Table.from_pandas(frame, preserve_index=False).append_column("id", pa.array(range(len(frame))))
    return found.set_column(0, "t", found["t"].cast(pa.timestamp("us", "UTC")))


def assert_same(found, data, results):
    """By repr, so that NaN is not null and every bit counts."""
    found = found.toArrow().sort_by("id")
    assert found.column_names == data.column_names + results.column_names
    for column, expected in zip(found.columns, data.columns + results.columns, strict=True):
        assert repr(column.cast(expected.type).to_pylist()) == repr(expected.to_pylist())


def shuffled(spark, data):
    return spark.createDataFrame(data.take(np.random.default_rng(0).permutation(len(data))))


@pytest.mark.parametrize("seed", range(10))
def test_any_options(spark, tiny_pieces, seed):
    rng = np.random.default_rng(seed)
    frame, given = table(500, seed), options(rng) | {"on": "t", "tiebreak": "id"}
    frame.loc[rng.random(500) < 0.05, "t"] = None
    data = arrow(frame)
    found = ts.rolling(shuffled(spark, data), **given).agg(**WANTED)
    assert_same(found, data, ts.rolling(data, **given).agg(**WANTED))
