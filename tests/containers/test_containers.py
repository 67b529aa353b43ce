"""What goes in comes out: each library's columns and tables, with their types, nulls and indexes."""

import json
import subprocess
import sys
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from polars.testing import assert_frame_equal

import twostack as ts
from twostack.aggregates import resolve
from twostack.containers.source import source_of
from twostack.data.column import is_missing
from twostack.testing.oracle import recompute

BERLIN = ZoneInfo("Europe/Berlin")
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.float64(): pd.Float64Dtype(), pa.bool_(): pd.BooleanDtype()}
NULLABLE[pa.string()] = pd.StringDtype()
LIBRARIES = {
    "arrow": lambda table: pa.concat_tables([table[:2], table[2:]]),
    "polars": lambda table: pl.from_arrow(pa.concat_tables([table[:2], table[2:]]), rechunk=False),
    "pandas": lambda table: table.to_pandas(),
    "pandas nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}
VALUES = {
    "float": [2.5, None, -1.0, 2.5, 7.0, None, None],
    "int": [3, None, -1, 3, 9, None, None],
    "bool": [True, None, False, True, True, None, None],
    "text": ["b", None, "", "b", "é", None, None],
    "date": [date(2024, 1, k) if k else None for k in (3, 0, 1, 3, 9, 0, 0)],
    "time": [datetime(2024, 1, k, tzinfo=BERLIN) if k else None for k in (3, 0, 1, 3, 9, 0, 0)],
    "lapse": [timedelta(k) if k else None for k in (3, 0, 1, 3, 9, 0, 0)],
    "money": [Decimal(k) / 4 if k else None for k in (3, 0, 1, 3, 9, 0, 0)],
}
VALUES["category"] = VALUES["text"]
TABLE = pa.table(VALUES | {"category": pa.array(VALUES["text"]).dictionary_encode(), "row": range(7)})


@pytest.fixture(params=LIBRARIES)
def convert(request):
    return LIBRARIES[request.param]


def listed(column):
    items = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    return [None if is_missing(item) else item for item in items]


def type_of(column):
    return column.type if isinstance(column, pa.ChunkedArray) else column.dtype


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("aggregate", ["min", "max", "first", "last", "mode", "count", "nunique", "argmax"])
def test_any_type_can_be_picked_and_counted(convert, name, aggregate):
    column = convert(TABLE)[name]
    found = ts.rolling(column, 2, min_periods=1).agg(aggregate)
    assert type(found) is type(column)
    values = listed(found)
    if name == "date" and isinstance(values[0], pd.Timestamp):  # pandas holds dates as objects
        values = [value and value.date() for value in values]
    elif resolve(aggregate).picks and not (name == "bool" and type_of(column) == np.dtype(object)):
        assert type_of(found) == type_of(column)
    assert values == recompute(aggregate, VALUES[name], 2, min_periods=1)


@pytest.mark.parametrize("name", VALUES)
def test_any_type_can_be_a_key(convert, name):
    table = convert(TABLE)
    found = ts.rolling(table, 9, by=name, min_periods=1).agg(first=("row", "first"))
    assert type(found) is type(table)
    assert listed(found["first"]) == [0, 1, 2, 0, 4 if name != "bool" else 0, 1, 1]
    for other in LIBRARIES.values():
        asked = ts.rolling(table, 9, on="row", by=[name, "float"], at=other(TABLE.take([4, 6, 3])), min_periods=1)
        assert listed(asked.agg(total=("row", "sum"))["total"]) == [4, 12, 3]


@pytest.mark.parametrize("name", ["date", "time", "lapse"])
def test_any_time_can_be_on(convert, name):
    found = ts.rolling(convert(TABLE), "3d", on=name).agg(total=("row", "sum"))
    assert listed(found["total"]) == [2, None, 2, 5, 4, None, None]


def test_a_sketch_of_strings_is_that_of_their_own_hashes(convert):
    words = [f"user {k % 300}" if k % 7 else None for k in range(400)]
    sketch = ts.ApproxNUnique(precision=6)
    found = ts.rolling(convert(pa.table({"user": words}))["user"], 90, min_periods=1).agg(sketch)
    assert listed(found) == recompute(sketch, words, 90, min_periods=1)


def test_strings_run_compiled(compiled):
    window = ts.rolling(pl.from_arrow(TABLE), 7, min_periods=1)
    wanted = {
        "top": ("text", "max"),
        "who": (("text", "time"), "min_by"),
        "ends": ("time", ts.join(a="min", n="count")),
    }
    assert "Python" not in window.explain(**wanted)
    found = window.agg(**wanted)
    assert listed(found["top"]) == ["b", "b", "b", "b", "é", "é", "é"]
    assert listed(found["who"]) == ["b", "b", "", "", "", "", ""]
    assert listed(found["ends_n"]) == [1, 1, 2, 3, 4, 4, 4]


def test_a_table_gives_its_numeric_columns(convert):
    table = convert(TABLE.select(["float", "int", "text", "time", "row"]))
    found = ts.rolling(table, [2, "1w"], on="time", by="int").mean()
    assert list(getattr(found, "column_names", found.columns)) == ["float_2", "float_1w", "row_2", "row_1w"]
    assert listed(ts.rolling(table, 2).cov("row")["int"]) == [None, None, None, 2, 3, None, None]


def test_no_rows(convert):
    table = convert(TABLE.slice(0, 0))
    for options in {}, {"step": 2}, {"step": "1d"}, {"at": table}:
        window = ts.rolling(table, ["1d", "1mo", 2], on="time", by=["text", "int"], **options)
        assert len(window.agg(a=("float", "std"), b=("text", "max"), c=("text", "concat"), d=("time", "last"))) == 0
    asked = ts.rolling(table, "1d", on="time", by="text", at=convert(TABLE[:2])).agg(
        n=("int", "count"), s=("text", "max")
    )
    assert (listed(asked["n"]), listed(asked["s"])) == ([0, None], [None, None])


@pytest.mark.parametrize("library", ["arrow", "polars", "pandas nullable", "pandas arrow"])
def test_nulls_keep_integers_exact_and_differ_from_nan(library):
    big = 2**60 + 1
    table = LIBRARIES[library](pa.table({"x": [big, None, 2, big]}))
    found = ts.rolling(table, 2, min_periods=1).agg(total=("x", "sum"))
    assert listed(found["total"]) == [big, big, 2, big + 2]
    if library in ("arrow", "polars"):
        spread = ts.rolling(LIBRARIES[library](pa.table({"x": [None, 1.0, 3.0]}))["x"], 1).std()
        assert str(list(spread.to_pylist() if library == "arrow" else spread)) == "[None, nan, nan]"


def test_plain_pandas_integers_give_floats_or_an_error():
    assert ts.rolling(pd.Series([1, 2]), 2).sum().dtype == np.float64
    with pytest.raises(OverflowError, match="masked=True"):
        ts.rolling(pd.Series([2**60, 1]), 2).sum()
    assert ts.rolling(pd.Series([2**60, 1]), 2, masked=True).sum().tolist() == [pd.NA, 2**60 + 1]


@pytest.mark.parametrize("wrap", [pd.Series, pl.Series, pa.array, xr.DataArray])
def test_a_column_is_not_copied_and_float32_stays(wrap):
    column = wrap(np.arange(9, dtype=np.float32))
    assert np.shares_memory(source_of(column, "data").column.values, column.to_numpy())
    assert np.asarray(ts.rolling(column, 3).mean()).dtype == np.float32


CASES = json.loads((Path(__file__).parents[1] / "data" / "reported.json").read_text())


@pytest.mark.parametrize("case", [case for case in CASES if "chunks" in case], ids=lambda case: case["id"])
def test_reported_cases_in_chunks(case):
    values, k = case["values"], case["chunks"]
    chunked = pa.chunked_array([values[i : i + k] for i in range(0, len(values), k)], case["dtype"])
    for column in chunked, pl.from_arrow(chunked, rechunk=False):
        found = ts.rolling(column, case["window"], min_periods=case["min_periods"]).agg(case["agg"])
        np.testing.assert_allclose(np.array(listed(found), float), np.array(case["expected"], float), rtol=1e-14)


def test_pandas_indexes():
    index = pd.DatetimeIndex(["2024-01-03", "2024-01-01", "2024-01-02"], tz=timezone(timedelta(hours=2)), name="day")
    series = pd.Series([4.0, 1.0, 2.0], index, name="x")
    pd.testing.assert_series_equal(ts.rolling(series, "2d").sum(), pd.Series([6.0, 1.0, 3.0], index, name="x"))
    pd.testing.assert_series_equal(ts.rolling(series, "1mo", step=2).sum(), pd.Series([7.0, 1.0], index[:2], name="x"))
    pd.testing.assert_series_equal(ts.rolling(series, "1d", at=index[::-1]).sum(), series[::-1])
    pd.testing.assert_series_equal(ts.rolling(series, 2).cov(series.sort_index()), series.rolling(2).var())
    assert ts.rolling(series, "1d", step="1d").sum().index.hour.tolist() == [0, 0, 0]
    assert ts.rolling(series, "1d", step="1mo").sum().index.day.tolist() == [1, 1]
    labels = pd.DataFrame({"day": index[:1]}, ["first"])
    assert ts.rolling(series.to_frame(), "2d", at=labels).sum().to_dict() == {"x": {"first": 6.0}}
    stacked = pd.concat({"a": series, "b": series}, names=["key"])
    assert ts.rolling(stacked, "2d", by="key").sum().tolist() == [6, 1, 3] * 2
    with pytest.raises(ValueError, match="other index labels"):
        ts.rolling(series, 2).corr(series.reset_index(drop=True))


def test_a_key_made_from_a_column_leaves_the_column_in():
    table = pl.DataFrame({"n": [1, 2, 3]})
    for by in pl.col("n") % 2, [pl.col("n") % 2], table["n"] % 2:
        assert ts.rolling(table, 2, by=by).sum()["n"].to_list() == [None, None, 4]


def test_times_as_keys_match_by_their_instant():
    twice = [datetime(2024, 10, 27, 2, 30, fold=fold, tzinfo=BERLIN) for fold in (0, 1)]
    table = pl.DataFrame({"t": [1, 1], "hour": twice, "day": [date(2024, 10, 27)] * 2, "x": [1, 2]})
    assert ts.rolling(table, ts.Span(1), on="t", by=["hour", "day"], at=table.to_pandas()).sum()["x"].to_list() == [
        1,
        2,
    ]


def test_expressions_match_eager_calls():
    table = pl.from_arrow(TABLE).with_columns(single=pl.col("float").cast(pl.Float32))
    wanted = [("float", "std"), ("int", "sum"), ("single", "mean"), ("category", "max"), ("text", "concat")]
    wanted += [("time", "first"), ("bool", "any"), ("int", "collect"), ("text", "nunique"), ("money", "last")]
    named = {f"{name}_{aggregate}": (name, aggregate) for name, aggregate in wanted}
    options = {"size": "1w", "on": "time", "by": ["bool"]}
    expected = ts.rolling(table, **options).agg(**named)
    query = table.lazy().select(**{k: ts.rolling(pl.col(c), **options).agg(a) for k, (c, a) in named.items()})
    for lazy in query, ts.rolling(table.lazy(), **options).agg(**named):
        assert lazy.collect_schema() == expected.schema
        assert_frame_equal(lazy.collect(), expected)
        assert_frame_equal(
            lazy.filter(pl.col("int_sum") > 3).tail(1).collect(engine="streaming"),
            expected.filter(pl.col("int_sum") > 3).tail(1),
        )


def test_expressions_of_several_columns_and_results():
    table = pl.DataFrame({"x": [1, 2, 4], "w": [1.0, 1.0, 3.0], "k": [0, 1, 0]})
    assert table.select(ts.rolling(pl.col("x", "w"), 2).sum()).rows() == [(None, None), (3, 2.0), (6, 4.0)]
    both = ts.rolling(pl.col("x"), 2, by=pl.col("k") > 0).agg(top="max", mean=("w", "weighted_mean"))
    assert table.select(both).unnest("x").row(2) == (4, 3.25)
    assert table.select(ts.expanding(pl.col("x")).sum().over("k"))["x"].to_list() == [1, 2, 5]
    with pytest.raises(TypeError, match="returns=str"):
        table.select(ts.rolling(pl.col("x"), 1).agg(ts.Max().map(lambda x: f"#{x}")))


def test_decimals_are_floats_in_arithmetic_only(convert):
    money = [Decimal("0.35"), None, Decimal("1.15"), Decimal("2.30")]
    windows = ts.rolling(convert(pa.table({"money": money, "text": list("abcd")})), 2, min_periods=1)
    assert listed(windows.sum()["money"]) == [0.35, 0.35, 1.15, 1.15 + 2.3]
    assert ts.rolling(money, 2, min_periods=1).sum().tolist() == [0.35, 0.35, 1.15, 1.15 + 2.3]
    assert listed(windows.max()["money"]) == [money[0], money[0], money[2], money[3]]


def test_a_dict_chooses_the_aggregates_of_each_column(convert):
    found = ts.rolling(convert(TABLE[2:5]), 2).agg({"int": "sum", "text": ["min", "count"]})
    assert [listed(found[name]) for name in ("int", "text_min", "text_count")] == [
        [None, 2, 12],
        [None, "", "b"],
        [1, 2, 2],
    ]


def test_a_table_of_keys(convert):
    table = convert(pa.table({"a": [1, 1, 1, 2], "b": list("xyxx"), "v": [1, 2, 4, 8]}))
    keys = table.select(["a", "b"]) if isinstance(table, pa.Table) else table[["a", "b"]]
    for by in keys, pd.MultiIndex.from_arrays([[1, 1, 1, 2], list("xyxx")]):
        assert listed(ts.expanding(table["v"], by=by).sum()) == [1, 2, 5, 8]


@pytest.mark.parametrize("column", [TABLE["category"][:0], pa.chunked_array([pa.nulls(3)])])
def test_picks_among_no_values_keep_an_arrow_type(column):
    found = ts.rolling(column, 2).max()
    assert (found.type, found.to_pylist()) == (column.type, [None] * len(column))


@pytest.mark.parametrize("name", ["std", "argmax", "count", "collect"])
@pytest.mark.parametrize("options", [{}, {"step": 2}, {"by": [0, 1, 0, 1, 1]}, {"at": pd.to_datetime(["2024-01-03"])}])
def test_a_matrix_of_floats_gives_what_its_columns_do(name, options):
    frame = pd.DataFrame(np.random.default_rng(0).random((5, 3)), pd.date_range("2024", periods=5), list("abc"))
    each = {column: ts.rolling(frame[column], "3d", **options).agg(name) for column in frame}
    pd.testing.assert_frame_equal(getattr(ts.rolling(frame, "3d", **options), name)(), pd.DataFrame(each))


def test_expressions_as_arguments():
    frame = pl.DataFrame({"t": [1, 2, 2], "k": [0, 0, 0], "v": [1, 2, 4]})
    found = ts.rolling(frame, ts.Span(1), on=pl.col("t"), by=[pl.col("k")]).sum()
    assert found.to_dict(as_series=False) == {"v": [1, 2, 6]}
    assert ts.rolling(frame, ts.Span(1), on="t", at=pl.col("t")).sum()["v"].to_list() == [1, 6, 6]
    assert frame.select(ts.rolling(pl.col("v"), 2).agg(a=("v", "sum"))).unnest("v")["a"].to_list() == [None, 3, 6]
    for data in frame, pl.col("v"):
        with pytest.raises(ts.TwostackError, match="several columns"):
            ts.rolling(data, 2, by=pl.col("k", "t")).sum()


@pytest.mark.parametrize("finish", [str, lambda total: int(f"{total:9<18}"), lambda total: (str(total),)])
def test_a_lazy_query_changes_no_result_to_fit_its_type(finish):
    frame, aggregate = pl.LazyFrame({"v": [1, 2]}), ts.Sum().map(finish)
    column, struct = ts.rolling(pl.col("v"), 2).agg(aggregate), ts.rolling(pl.col("v"), 2).agg(a=aggregate)
    for query in frame.select(column), frame.select(struct), ts.rolling(frame, 2).agg(aggregate):
        with pytest.raises(ts.TwostackError, match="returns="):
            query.collect()


@pytest.mark.parametrize(("name", "returns"), [("time", datetime), ("date", date), ("lapse", timedelta), ("int", int)])
def test_a_lazy_query_gives_the_declared_type(name, returns):
    newest = ts.Aggregate(lambda: None, lambda x: x, lambda a, b: a if b is None else b, returns=returns)
    found = pl.from_arrow(TABLE).lazy().select(ts.rolling(pl.col(name), 1).agg(newest)).collect()
    assert found[name].to_list() == VALUES[name]


def test_the_coordinates_of_a_dataset_serve_in_at():
    coords = {"time": pd.date_range("2024", periods=3), "key": ("time", list("aba"))}
    data = xr.Dataset({"v": ("time", [1.0, 2.0, 4.0])}, coords)
    assert ts.rolling(data, "3d", by="key", at=data.isel(time=[2, 1])).sum()["v"].values.tolist() == [5, 2]


def test_xarray():
    times = pd.date_range("2024-03-31", periods=4, freq="h", tz=BERLIN)
    coords = {"time": times, "site": ["a", "b"], "shift": ("time", [0, 1, 0, 1])}
    array = xr.DataArray([[1.0, 2, 4, 8], [1, 1, 1, 1]], coords, ("site", "time"), "x", {"units": "m"})
    xr.testing.assert_identical(ts.rolling(array, "2h").sum(), array.rolling(time=2, min_periods=1).sum())
    xr.testing.assert_identical(ts.rolling(array, 2, dim="site").sum(), array.rolling(site=2).sum())
    xr.testing.assert_identical(ts.rolling(array, 1, step=2).sum(), array[:, ::2])
    assert ts.rolling(array, 2, by="shift").sum()[0, 2:].values.tolist() == [5, 10]
    stepped = ts.rolling(array, "1h", step="1h").sum()
    xr.testing.assert_identical(stepped, array.drop_vars("shift"))
    xr.testing.assert_identical(ts.rolling(array, "1h", at=times[::-1]).sum(), stepped[:, ::-1])
    dataset = xr.Dataset({"x": array, "w": ("time", [1, 3, 1, 1]), "height": ("site", [5, 6])})
    xr.testing.assert_identical(ts.rolling(dataset, 2).mean(), dataset.rolling(time=2).mean())
    assert ts.rolling(dataset, 2).agg(m=(("x", "w"), "weighted_mean"))["m"][0, 1] == 1.75
    with pytest.raises(KeyError, match="did you mean 'time'"):
        ts.rolling(array, 2, dim="tim")


def test_xarray_keeps_the_attributes_that_still_hold():
    attrs = {"long_name": "Depth", "units": "m", "valid_min": 0, "flag_values": [1, 2], "actual_range": [1, 4]}
    array = xr.DataArray([1.0, 2, 4], {"t": pd.date_range("2024", periods=3)}, "t", "x", attrs)
    window, fading = ts.rolling(array, 2), ts.ewm(array, halflife="1d")
    by_how_many_hold = {
        4: [window.max(), window.last(), window.top_k(1)],
        3: [window.mean(), window.p90(), fading.mean()],
        2: [window.std(), window.sum(), window.trend()["residual"], fading.std(), fading.sum()],
        1: [
            *window.agg(["count", "var", "skew", "rank", "argmax", "rate"]).values(),
            *(window.corr(array), window.trend()["r2"], window.agg(ts.Mean().map(abs)), fading.var()),
        ],
    }
    for count, results in by_how_many_hold.items():
        assert [list(each.attrs) for each in results] == [list(attrs)[:count]] * len(results)
    assert array.attrs == attrs


def test_a_dataset_keeps_the_other_variables_that_line_up():
    variables = {"key": ("t", [0, 1, 0]), "x": ("t", [1.0, 2, 4]), "note": ("t", list("abc")), "size": ("s", [5, 6])}
    data = xr.Dataset(variables, {"t": pd.date_range("2024", periods=3), "s": [7, 8], "depth": [1.5]}, {"title": "T"})
    expected = data.assign(x=("t", [1.0, 2, 5]))
    xr.testing.assert_identical(found := ts.rolling(data, "3d", by="key").sum(), expected)
    assert list(found) == list(data)
    xr.testing.assert_identical(ts.rolling(data, "3d", by="key", step=2).sum(), expected.isel(t=[0, 1]))
    assert list(ts.rolling(data, "3d", by="key", step="1d").sum()) == ["x", "size"]
    assert list(ts.rolling(data, [1, 2]).sum()) == ["note", "size", "key_1", "key_2", "x_1", "x_2"]
    assert list(ts.rolling(data, 2).agg(top=("x", "max"))) == ["top"]


ODD = np.array([1, 2]), pl.Series([[1], [2]]), pd.NA, [[1], [1, 2]], pd.period_range("2024", periods=2), pl.LazyFrame()
OPTIONS = "min_periods closed center shift step skipna time_unit axis dim masked threads jit resolution on by tiebreak"


@pytest.mark.parametrize("door", ["array", "pandas", "arrow", "xarray", "lazy", "expression"])
def test_odd_arguments_raise_our_errors(door):
    frame = pl.DataFrame({"x": [1.0, 2.0, 4.0]})
    tables = {"pandas": frame.to_pandas(), "arrow": frame.to_arrow(), "xarray": frame.to_pandas().to_xarray()}
    data = (tables | {"array": np.ones(3), "lazy": frame.lazy(), "expression": pl.col("x")})[door]
    calls = [{"size": 2, name: odd} for name in OPTIONS.split() for odd in [*ODD, "nope"]]
    calls += [{"size": size} for odd in ODD for size in (odd, ts.Bounds(odd, [0]))]
    for call in [*calls, {"size": 2, "tiebreak": [1, "a", 2]}, {"size": 2, "by": [{1}] * 4}]:
        with pytest.raises(ts.TwostackError):
            found = ts.rolling(data, **call).mean()
            frame.select(found) if door == "expression" else found.collect()


@pytest.mark.parametrize("wrap", [list, pd.Series, lambda items: pl.Series(items, dtype=pl.Object)])
@pytest.mark.parametrize("aggregate", ["max", "argmin", "mode", "median", "mean"])
def test_values_that_do_not_compare_raise_our_errors(wrap, aggregate):
    with pytest.raises(ts.TwostackError):
        ts.rolling(wrap([1, "a", 2.5]), 2).agg(aggregate)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda t: ts.rolling(t, 2, by="txet"), KeyError, "did you mean 'text'"),
        (lambda t: ts.rolling(t, 2, by=["text", "ints"]), KeyError, "did you mean 'int'"),
        (lambda t: ts.rolling(t[:2], 2, by=["text", "ints"]), KeyError, "did you mean 'int'"),
        (lambda t: ts.rolling(t, 2)["int"], TypeError, "choose columns in agg"),
        (lambda t: ts.rolling(t, pd.DateOffset(months=1), on="time"), TypeError, "write a duration"),
        (lambda t: ts.rolling(t, 2, axis=1), ValueError, "down its rows"),
        (lambda t: ts.rolling(t, "1d"), ValueError, "pass on="),
        (lambda t: ts.rolling(t, 2).agg(top="max"), TypeError, "which column"),
        (lambda t: ts.rolling(t, 2).agg(), TypeError, "either an aggregate"),
        (lambda t: ts.rolling(t, 2).agg(a=("text", "mean")), TypeError, "str values"),
        (lambda t: ts.rolling(t, 2).meen(), AttributeError, "did you mean 'mean'"),
        (lambda t: ts.rolling(t, 2, on="time", step="1d").agg(time=("int", "max")), ValueError, "named 'time'"),
        (lambda t: ts.rolling(t, 2, on="time", at=[datetime(2024, 1, 1)]), TypeError, "without a time zone"),
    ],
)
def test_refusals_name_the_fix(convert, call, error, words):
    with pytest.raises(error, match=words) as raised:
        call(convert(TABLE))
    assert isinstance(raised.value, ts.TwostackError)


@pytest.mark.parametrize(
    ("setup", "absent"),
    [
        ("data = [1.0, 2.0]", "pandas polars pyarrow xarray numba"),
        ("import polars; data = polars.Series([1, None])", "pandas pyarrow xarray"),
        ("import pandas; data = pandas.Series([1, None], dtype='Int64')", "polars xarray"),
    ],
)
def test_no_other_library_is_imported(setup, absent):
    code = f"import sys, twostack as ts; {setup}; ts.rolling(data, 2, by=['a', 'b']).max(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not set(absent.split()) & set(loaded)


@pytest.mark.parametrize("aggregate", [ts.Collect(), ts.MostCommon(1)])
def test_no_lists_of_polars_objects(aggregate):
    assert ts.rolling(pl.Series([object()], dtype=pl.Object), 2).agg(aggregate).to_list() == [None]


@pytest.mark.parametrize("values", [pl.col("x"), pl.col("x") * 1, pl.all()], ids=str)
def test_one_expression_serves_frames_of_different_types(values):
    total = ts.rolling(values, 2).sum()
    for column in [1, 2], [0.5, 2.0]:
        found = pl.DataFrame({"x": column}).select(total)["x"]
        assert (found.dtype, found[1]) == (pl.Series(column).dtype, sum(column))


def test_several_sizes_keep_their_names_in_groups():
    found = pl.DataFrame({"x": [1, 2, 4], "k": [0, 1, 0]}).select(ts.rolling(pl.col("x"), [1, 2]).sum().over("k"))
    assert found["x"][2] == {"x_1": 4, "x_2": 5}


@pytest.mark.parametrize(
    "call",
    [
        lambda: ts.rolling(np.ones(2), 2).corr(pl.DataFrame({"a": [[1], [2, 3]], "b": ["x", "y"]})),
        lambda: ts.rolling(pa.array([1, 2]), "1s", on=pa.array([1, 2], pa.timestamp("s", "Mars/Gale"))),
        lambda: ts.rolling(pa.array([1, 2]), 2, tiebreak=pa.array([{"a": 1}, {"a": 0}])).sum(),
        lambda: ts.rolling(both := xr.Dataset({"a": ("t", [1, 2])}), 2).agg(b=(both, "max")),
    ],
)
def test_odd_columns_raise_our_errors(call):
    with pytest.raises(ts.TwostackError):
        call()


def test_an_xarray_result_shares_nothing_that_can_be_changed():
    data = xr.DataArray([1.0, 2.0], {"t": [0, 1], "site": "a"}, "t", attrs={"units": "K"})
    data.encoding = {"dtype": "int16", "scale_factor": 0.1}
    means = ts.rolling(data, 2).mean()
    assert means.encoding == {} and means.attrs == {"units": "K"}
    del means.coords["site"], means.attrs["units"]
    assert "site" in data.coords and data.attrs and data.encoding
