"""The same data and the same aggregate give one answer, in any container, in batch and live."""

import math
import pickle
import random
import uuid
from datetime import datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import xarray as xr

import twostack as ts
from twostack.containers import source
from twostack.data.column import plain
from twostack.testing import recompute


def listed(column):
    return [plain(item) for item in (column.to_pylist() if hasattr(column, "to_pylist") else list(column))]


def updated(aggregate, values, size=2, **options):
    return list(map(ts.Window(aggregate, size, jit=False, **options).update, values))


def in_pandas(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


LEVELS, GRADES = ["low", "medium", "high"], ["low", "high", "medium", "low"]


def ordered(labels, levels=LEVELS):
    return pd.Series(pd.Categorical(labels, levels, ordered=True))


def by_way_of_polars(labels):
    column = pa.table(pl.DataFrame({"x": labels}, {"x": pl.Enum(LEVELS)}))["x"]
    return column if column.type.ordered else pytest.skip("this Polars does not tell Arrow of the order")


ORDERED = {
    "pandas": ordered,
    "polars": lambda labels: pl.Series(labels, dtype=pl.Enum(LEVELS)),
    "arrow": lambda labels: pa.array(ordered(labels)),
    "arrow from polars": by_way_of_polars,
    "arrow in pandas": lambda labels: in_pandas(pa.array(ordered(labels))),
    "a dictionary a chunk": lambda labels: pa.chunked_array(
        [pa.array(ordered(labels[:2], ["low", "high"])), pa.array(ordered(labels[2:]))]
    ),
}


@pytest.mark.parametrize("make", ORDERED.values(), ids=ORDERED)
def test_ordered_categories_compare_by_their_order(make):
    column, spread = make(GRADES), ts.join(lo="min", hi="max").map("-".join)
    for aggregate, wanted in [
        ("max", ["high", "high", "medium"]),
        ("mode", ["low", "medium", "low"]),
        ("argmin", [0, 2, 3]),
        (spread, ["low-high", "medium-high", "low-medium"]),
    ]:
        assert listed(ts.rolling(column, 2).agg(aggregate))[1:] == wanted
        assert listed(ts.Window(aggregate, 2).extend(column))[1:] == wanted
    both = ts.join(top="max", all="concat")
    assert listed(ts.rolling(column, 2).agg(both)["top"])[1:] == ["high", "high", "medium"]
    assert listed(ts.Window(both, 2).extend(column).top)[1:] == ["high", "high", "medium"]
    assert listed(ts.rolling([1, 2, 3, 4], 2).max_by(column))[1:] == [2, 2, 3]
    assert listed(ts.Window("max_by", 2).extend(([1, 2, 3, 4], column)))[1:] == [2, 2, 3]


def test_ordered_numbers_and_xarray():
    column = ordered([3, 1, 2, 3], [3, 2, 1])
    for each in column, pa.array(column):
        assert listed(ts.rolling(each, 2).max())[1:] == listed(ts.Window("max", 2).extend(each))[1:] == [1, 1, 2]
    assert ts.rolling(xr.DataArray(ordered(GRADES).array), 2).max().values[1:].tolist() == ["high", "high", "medium"]


def test_a_window_remembers_the_order_of_categories():
    first, window = ts.Window("max", 2), ts.Window("max", 2)
    first.extend(ordered(GRADES))
    window.restore(first.snapshot())
    window = pickle.loads(pickle.dumps(window))
    with pytest.raises(ts.InvalidTypeError, match="not among the ordered categories"):
        window.update("extreme")
    with pytest.raises(ts.InvalidTypeError, match="categories differ"):
        window.extend(ordered(GRADES, ["medium", "low", "high"]))
    assert [window.update(label) for label in ("high", "medium")] == ["high", "high"]


MONEY = [Decimal("0.35"), Decimal("12345678901234567.15"), None, Decimal("2.30"), Decimal("1.10")]


@pytest.mark.parametrize("make", [list, pd.Series, pl.Series, pa.array, lambda x: pa.array(x).dictionary_encode()])
def test_decimals_are_floats_only_to_the_parts_that_compute(make):
    both = ts.join(mean="mean", mid="median", top="max")
    floats = [each and float(each) for each in MONEY]
    wanted = [recompute("mean", floats, 2, min_periods=1), recompute("median", floats, 2, min_periods=1)]
    wanted.append([MONEY[k] for k in (0, 1, 1, 3, 3)])
    batch = ts.rolling(make(MONEY), 2, min_periods=1).agg(both=both)
    assert [listed(batch[f"both_{name}"]) for name in both.names] == wanted
    assert list(map(listed, ts.Window(both, 2, min_periods=1).extend(make(MONEY)))) == wanted
    assert listed(ts.rolling(make(MONEY), 2, min_periods=1).agg(both.map(lambda r: r.top))) == wanted[2]


def test_narrow_decimals_can_be_compared_and_grouped():
    column = pa.array(MONEY[3:], pa.decimal32(5, 2))
    assert listed(ts.rolling(column, 2).max()) == [None, MONEY[3]]
    assert listed(ts.expanding([1, 2], by=column).sum()) == [1, 2]


def test_decimals_one_at_a_time():
    values = [1, Decimal("1.5"), Decimal("NaN"), Decimal("2.5"), 3.5]
    wanted = [1, 1.25, 1.5, 2.5, 3]
    assert listed(ts.rolling(values, 2, min_periods=1).mean()) == wanted
    assert updated("mean", values, min_periods=1) == updated("mean", values, min_periods=1, dtype=float) == wanted
    assert updated(ts.Mean().premap(Decimal), values, min_periods=1) == wanted
    queue, both = ts.TwoStacks(ts.join(total="sum", top="max")), ts.join(total="sum", top="max")
    window, restored = ts.Window(both, 2), ts.Window(both, 2)
    queue.push(Decimal("0.1")), queue.push(Decimal("0.2")), window.update(Decimal("0.1"))
    restored.restore(window.snapshot())
    assert queue.eval() == restored.update(Decimal("0.2")) == (0.1 + 0.2, Decimal("0.2"))


def opaque(array):
    return pa.ExtensionArray.from_storage(pa.opaque(array.type, "unit", "test"), array)


ENCODINGS = {
    "dictionary": lambda x: x.dictionary_encode(),
    "dictionaries": lambda x: pa.chunked_array([x[:2].dictionary_encode(), x[2:].dictionary_encode()]),
    "dictionaries with nulls": lambda x: pa.chunked_array(
        [each.dictionary_encode("encode") for each in (x[:3], x[3:])]
    ),
    "runs": lambda x: pc.run_end_encode(pa.concat_arrays([x[3:], x]))[len(x) - 3 :],
    "extension": opaque,
    "views": lambda x: x.cast(pa.string_view()) if x.type == pa.string() else x,
    "dictionary of views": lambda x: pa.table(pl.DataFrame({"x": x}).cast({pl.String: pl.Categorical}))["x"],
}


@pytest.mark.parametrize("wrap", [lambda array: array, in_pandas], ids=["arrow", "pandas"])
@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_an_encoding_changes_no_result(encode, wrap):
    x, times = [1.0, 2.0, 4.0, 8.0, 16.0], [datetime(2025, 1, day) for day in (2, 2, 5, 1, 1)]
    for values in [2.5, 2.5, None, 1.0, 2.5], [2, 2, None, 1, 2], ["b", "b", None, "a", "b"], times:
        column = wrap(encode(pa.array(values)))
        for name in "max", "first", "mode", "nunique", "approx_nunique", "argmin", "collect":
            wanted = recompute(name, values, 2, min_periods=1)
            found = listed(ts.rolling(column, 2, min_periods=1).agg(name))
            assert [tuple(each) if isinstance(each, list) else each for each in found] == wanted
            assert listed(ts.Window(name, 2, min_periods=1, jit=False).extend(column)) == wanted
        wanted = recompute("sum", x, 2, by=values)
        assert listed(ts.rolling(x, 2, by=column).sum()) == wanted
        assert listed(ts.KeyedWindow("sum", 2, jit=False).extend(column, x)) == wanted
    assert listed(ts.rolling(x, "2d", on=column).sum()) == recompute("sum", x, "2d", on=times)
    columns = {"a": wrap(encode(pa.array(x))), "b": wrap(encode(pa.array(list("abcde")))), "c": wrap(pa.array(x))}
    sums = ts.rolling((pd.DataFrame if wrap is in_pandas else pa.table)(columns), 2).sum()
    assert source.column_names(sums) == ["a", "c"]
    assert listed(sums["a"]) == listed(sums["c"]) == [None, 3, 6, 12, 24]


def test_no_numeric_column_is_left_out():
    mixed, extension = np.array([1, Decimal(2)], object), opaque if hasattr(pl, "Extension") else pa.array
    for table in (
        pd.DataFrame({"a": pd.Categorical([1, 2]), "b": mixed, "text": pd.Categorical(["a", "b"])}),
        pl.DataFrame({"a": pl.Series([1.0, 2.0], dtype=pl.Object), "b": pl.Series(extension(pa.array([1, 2])))}),
        xr.Dataset({"a": ("t", mixed), "b": ("t", np.array([1.0, 2.0], object)), "text": ("t", ["a", "b"])}),
    ):
        sums = ts.rolling(table, 2).sum()
        assert source.column_names(sums) == ["a", "b"] + ["text"] * isinstance(sums, xr.Dataset)  # which keeps the rest
        assert float(sums["a"][1]) == float(sums["b"][1]) == 3
    for numbers in [1j, 2], [Fraction(1, 3), 2]:
        with pytest.raises(ts.InvalidTypeError, match="convert them to float"):
            ts.rolling(pd.DataFrame({"a": [1, 2], "b": numbers}), 2).sum()


def uuids(ids):
    return pa.array([each.bytes for each in ids], pa.uuid())


@pytest.mark.parametrize(
    "make",
    [list, pd.Series, lambda ids: pl.Series(ids, dtype=pl.Object), uuids, lambda ids: in_pandas(uuids(ids))],
)
def test_uuids_are_keys(make):
    ids = [uuid.UUID(int=k << 100) for k in (2, 1, 2, 1)]
    window, restored = (ts.KeyedWindow("sum", 2, jit=False) for _ in range(2))
    assert listed(ts.rolling([1, 2, 4, 8], 2, by=make(ids)).sum()) == [None, None, 5, 10]
    assert listed(ts.rolling(make(ids), 2).max())[1:] == [ids[0]] * 3
    assert listed(window.extend(make(ids), [1, 2, 4, 8])) == [None, None, 5, 10]
    restored.restore(window.snapshot())
    assert restored.update(ids[0], 16) == 20


@pytest.mark.parametrize("make", [np.asarray, pd.Series, xr.DataArray])
def test_byte_order_changes_no_result(make, compiled):
    x = np.array([1, 2, 2**64 - 1, 2, 1], ">u8")
    assert float(ts.rolling(make(x), 3).median()[3]) == 2
    assert listed(ts.Window("median", 3, jit=False).extend(make(x)))[3] == 2
    times = make(np.array([0, 1, 2, 4, 5], ">M8[s]"))
    assert listed(ts.rolling(np.ones(5), "9s", on=times, by=make(x), jit=False).sum()) == [1, 1, 1, 2, 2]
    assert listed(ts.KeyedWindow("sum", "9s", jit=False).extend(make(x), np.ones(5), times)) == [1, 1, 1, 2, 2]


@pytest.mark.parametrize("rows", [3, 20_001])
def test_repeated_column_names(rows):
    table = pd.DataFrame(np.tile([1.0, 2.0], (rows, 1)), columns=["a", "a"])
    assert ts.rolling(table, 2, jit=False).sum().iloc[-1].tolist() == [2, 4]


def test_repeated_names_in_every_shape_of_call():
    table = pd.DataFrame([[1, 2.0], [2, 6.0]], columns=["a", "a"])
    assert list(ts.rolling(table, 2).agg(["min", "max"]).columns) == ["a_min", "a_min", "a_max", "a_max"]
    assert ts.rolling(table, 2).cov(table).iloc[-1].tolist() == [0.5, 8]
    sums = ts.rolling(pa.table([[1, 2], [2, 6]], names=["a", "a"]), 2).sum()
    assert (sums.column_names, sums[0][1].as_py(), sums[1][1].as_py()) == (["a", "a"], 3, 8)
    with pytest.raises(ts.InvalidValueError, match="several such columns"):
        ts.rolling(table, 2).agg(total=("a", "sum"))


def test_the_names_of_a_table_are_not_listed_for_each_column(monkeypatch):
    calls, names = [], source.column_names
    monkeypatch.setattr(source, "column_names", lambda table: calls.append(1) or names(table))
    table = pl.DataFrame({f"x{k}": [1, 2] for k in range(50)})
    ts.rolling(table, 2).agg(dict.fromkeys(table.columns, "sum"))
    assert len(calls) < 5


@pytest.mark.parametrize("neighbour", ["count", "collect", "nunique"])
def test_a_field_does_not_change_with_its_neighbours(neighbour):
    parts = {"ms": ts.Max().premap(lambda e: e[0]), "users": ts.NUnique().premap(lambda e: e[1])}
    events = [(1.0, "a"), (900.0, None), (1.0, "b")]
    for join in ts.join(**parts), ts.join(**parts, other=neighbour):
        assert updated(join, events, 3, min_periods=1)[-1][:2] == (1.0, 2)
        assert recompute(join, events, 3, min_periods=1)[-1][:2] == (1.0, 2)


def test_a_part_reads_its_globals_once_whatever_its_neighbours():
    scale = 1.0
    scaled = ts.Sum().premap(lambda x: x * scale)
    windows = [ts.Window(ts.join(it=scaled, other=name), 1, jit=False) for name in ("mean", "median")]
    scale = 2.0
    assert [window.update(3.0).it for window in windows] == [3, 3]


def test_a_join_leaves_no_trace_on_its_parts(compiled):
    x, count = np.full(60_000, 10.0), ts.Count()
    ts.rolling(x, 5).agg(ts.join(n=count, digit=ts.Sum().premap(lambda v: int(v * 1e19) % 10)))
    assert ts.rolling(x, 5).agg(count)[:5].tolist() == [1, 2, 3, 4, 5]


def test_a_subclass_of_a_built_in_gets_the_values_themselves():
    class Longest(ts.Max):
        def prefers_newer(self, older, newer):
            return len(str(newer)) > len(str(older))

    assert ts.rolling(["aaa", "z"], 2).agg(Longest())[-1] == "aaa"


def none_if_small(x):
    return x if x > 2 else None


def nan_if_small(x):
    return x if x > 2 else math.nan


def holes(seed, count=200):
    draw = random.Random(seed)
    return [None if draw.random() < 0.1 else float(draw.randrange(12)) for _ in range(count)]


def spread(band):
    return band.hi - band.lo


INNER = {
    **{name: ts.join(only=name).parts[0] for name in ("count", "sum", "first", "argmax", "median", "rank", "nunique")},
    "a mapped join": ts.join(lo="min", hi="max").map(spread),
    "a mapped join that slides": ts.join(lo="p0", hi="max").map(spread),
    "another premap": ts.Last().premap(lambda x: None if x == 7 else x),
}


@pytest.mark.parametrize("options", [{}, {"min_periods": 0}, {"min_periods": 2}, {"min_periods": 1, "skipna": False}])
@pytest.mark.parametrize("drop", [none_if_small, nan_if_small])
@pytest.mark.parametrize("name", INNER)
def test_none_or_nan_out_of_a_premap_is_a_missing_row(name, drop, options):
    if "join" in name and options.get("min_periods") == 0:
        options = {"min_periods": 3}  # no values have no spread
    values, aggregate = holes(1), INNER[name].premap(drop)
    wanted = listed(recompute(INNER[name], [(x and none_if_small(x)) or None for x in values], 4, **options))
    assert listed(recompute(aggregate, values, 4, **options)) == wanted
    assert listed(ts.rolling(values, 4, jit=False, **options).agg(aggregate)) == wanted
    assert listed(updated(aggregate, values, 4, **options)) == wanted
    if options:
        beside = updated(ts.join(it=aggregate, n="count"), values, 4, **options)
        assert listed([each and each.it for each in beside]) == wanted


@pytest.mark.parametrize(
    "aggregate", [ts.Sum().premap(nan_if_small), ts.join(lo="p0", hi="p100").premap(none_if_small).map(spread)]
)
def test_a_compiled_premap_makes_rows_missing(aggregate, compiled, no_python):
    values = holes(2, 300)
    wanted = recompute(aggregate, values, 4, min_periods=3)
    assert listed(ts.rolling(values, 4, min_periods=3).agg(aggregate)) == wanted
    assert listed(ts.Window(aggregate, 4, min_periods=3, dtype=float).extend(values)) == wanted


def test_a_queue_skips_what_a_premap_makes_missing():
    queue = ts.SubtractOnEvict(ts.Sum().premap(none_if_small))
    for value in 1, 5, 2, 7:
        queue.push(value)
    queue.pop()
    assert queue.eval() == 12
