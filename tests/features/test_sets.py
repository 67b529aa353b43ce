"""Sets on each kind of table, on panels, and at labels."""

import pickle
import tracemalloc
from collections import namedtuple
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from features.graphs import PLACING, bits, random_rows

import twostack as ts
from twostack.features import batch

x, y = ts.col("x"), ts.col("y")
MIXED = ts.Features(
    {
        "z": "(x - mean(x, 3)) / std(x, '1min')",
        "tags": "nunique(tag, '1min', by='site')",
        "large": x > 0,
        "place": "argmax(y, 3)",
        "before": "lag(tag, 1)",
        "copy": y,
        "one": "1",
    },
    **PLACING,
)
WIDE = pd.DataFrame({"a": [1.0, 2.0, 3.0], "b": [4.0, 5.0, 6.0]})
DAYS = pd.date_range("2025-01-01", periods=3)
NUMERIC = [name for name in MIXED.names if name != "before"]
KINDS = {
    "pandas": lambda table: table,
    "nullable": pd.DataFrame.convert_dtypes,
    "arrow-backed": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda table: table.astype({"key": "category", "tag": "category"}),
    "polars": pl.from_pandas,
    "lazy": lambda table: pl.from_pandas(table).lazy(),
    "arrow": pa.table,
    "record batch": pa.RecordBatch.from_pandas,
    "arrays": lambda table: {name: column.to_numpy() for name, column in table.items()},
    "xarray": lambda table: pytest.importorskip("xarray").Dataset(table),
}


def as_pandas(table):
    table = table.collect() if hasattr(table, "collect") else table
    return table.to_pandas() if hasattr(table, "to_pandas") else pd.DataFrame(table)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table(kind):
    rows = pd.DataFrame(random_rows(0, 30))
    for data, at in (rows, None), (rows, rows[::7].reset_index(drop=True)), (rows[:0], None), (rows[:0], rows[:2]):
        given = KINDS[kind](data)
        found, wanted = MIXED.batch(given, at=None if at is None else KINDS[kind](at)), MIXED.batch(data, at=at)
        assert type(found) is type(given)
        found = as_pandas(found)
        assert bits(found[NUMERIC].astype("Float64").to_numpy(float, na_value=np.nan)) == bits(wanted[NUMERIC])
        assert found.before.dropna().tolist() == wanted.before.dropna().tolist()


def test_types_of_results():
    rows = pd.DataFrame(random_rows(0, 30), index=range(100, 130))
    found = MIXED.batch(rows)
    assert found.index.equals(rows.index)
    assert set(found[NUMERIC].dtypes) == {np.dtype(float)}
    assert not np.shares_memory(found["copy"].to_numpy(), rows.y.to_numpy())
    assert MIXED.batch(pl.from_pandas(rows)).dtypes[:5] == [pl.Float64, pl.Int64, pl.Boolean, pl.Int64, pl.String]
    assert ts.Features({"f": x / 3}).batch({"x": np.float32([0.1])})["f"].tolist() == [float(np.float32(0.1)) / 3]
    assert ts.Features({"f": x * 2}).batch(pl.DataFrame({"x": [Decimal("0.1"), None]}))["f"].to_list() == [0.2, None]


@pytest.mark.parametrize("kind", ["nullable", "arrow-backed", "polars", "arrow"])
def test_types_do_not_depend_on_what_is_missing(kind):
    features = ts.Features({"whole": "n + 1", "truth": "n > 0", "mean": "mean(n, 2, min_periods=1)"})
    table = KINDS[kind](pd.DataFrame({"n": pd.array([1, 2, None], "Int64")}))
    full, blank = (features.batch(table[rows]) for rows in (slice(2), slice(2, 3)))
    assert list(full.schema.types if kind == "arrow" else full.dtypes) == list(
        blank.schema.types if kind == "arrow" else blank.dtypes
    )


def test_text_that_is_all_missing_is_still_text():
    table = pl.DataFrame({"x": [1, 2], "tag": ["a", "b"]})
    features = ts.Features({"kept": "filter(tag, x > 5)", "chosen": "lag(where(x > 0, 'yes', tag), 2)"})
    assert features.batch(table).dtypes == [pl.String] * 2
    assert features.batch(pa.table(table)).schema.types == [pa.string()] * 2


@pytest.mark.parametrize("sizes", [[6] * 8, [1, 9, 4, 0, 34]])
@pytest.mark.parametrize("dtype", ["Float64", "Int64", "UInt64", "boolean"])
def test_ranks_across_keys_with_ties_and_gaps(sizes, dtype, compiled):
    random = np.random.default_rng(0)
    values = pd.Series(random.integers(2 if dtype == "boolean" else 5, size=48)).astype(dtype)
    table = pd.DataFrame({"x": values.mask(random.random(48) < 0.2), "time": np.arange(len(sizes)).repeat(sizes)})
    table = table.sample(frac=1, random_state=0)
    found = ts.Features({"r": "rank(x, 'across', pct=True)"}, on="time").batch(table)
    assert bits(found.r.astype(float)) == bits(table.x.astype(float).groupby(table.time).rank(pct=True))


def test_a_panel_takes_series_with_its_labels():
    wide = WIDE.set_axis(DAYS)
    panel = {"x": wide, "of_key": wide.mean(), "of_time": wide.b, "t": pd.Series(DAYS)}
    found = ts.Features({"f": "(x - of_key) * of_time"}, on="t").batch(panel)["f"]
    assert np.array_equal(found, (wide - wide.mean()).mul(wide.b, axis=0))


def test_names_that_are_tuples_survive_pickling():
    table = pd.DataFrame({("a", "x"): [1.0, 2.0, 3.0], ("a", "t"): [3, 2, 1], ("a", "k"): [0, 1, 0]})
    features = ts.Features({"f": ts.col(("a", "x")).lag()}, on=("a", "t"), by=[("a", "k")])
    assert bits(pickle.loads(pickle.dumps(features)).batch(table)) == bits([3.0, None, None])


def test_an_index_serves_as_on_and_by():
    rows = pd.DataFrame(random_rows(1, 30))
    features = {"f": "sum(x, '10s') + lag(x)", "g": "rank(x, 'across')"}
    indexed = ts.Features(features, by="key").batch(rows.set_index(["time", "key"]))
    assert bits(indexed) == bits(ts.Features(features, **PLACING).batch(rows))
    with pytest.raises(ts.InvalidValueError, match="not in order of time"):
        ts.Features(features, by="key").batch(rows.set_index("time")[::-1])


def test_tiebreak_and_rows_with_no_time(monkeypatch):
    monkeypatch.setattr(batch, "TILE_ROWS", 1)
    data = {"t": [1, np.nan, 1, 1], "turn": [2, 0, 1, 0], "k": [0, 0, 0, 1], "x": [1.0, 2.0, 3.0, 4.0]}
    features = {"f": "x + fill_missing(lag(x), 10)", "n": "count(x, 'all')", "first": "first(x, 'across')"}
    found = ts.Features(features, on="t", by="k", tiebreak="turn").batch(data)
    assert bits(list(found.values())) == bits([[4, 12, 13, 14], [2, np.nan, 1, 1], [4, np.nan, 4, 4]])


def test_at():
    times = np.datetime64("2025-01-01", "s") + np.array([0, 10, 10, 20, 30])
    data = pd.DataFrame({"time": times, "key": [*"aaaba"], "x": [1.0, 2.0, 4.0, 8.0, 16.0]})
    labels = pd.DataFrame({"time": times[[1, 3, 3]], "key": [*"aac"], "x": 100.0}, index=[7, 8, 9])
    features = {"own": "x + sum(x, '1min')", "lag": "lag(x, 1)", "nested": "max(diff(x, 1), 2)", "back": "lag(x, 3)"}
    found = ts.Features(features | {"faded": "ewm_sum(x, halflife='10s')"}, **PLACING).batch(data, at=labels)
    assert found.index.tolist() == [7, 8, 9]
    assert bits(found) == bits([[107, 1, 2, np.nan, 6.5], [107, 4, 2, 1, 3.25], [np.nan] * 5])
    for at in times[[3]], pd.Series(times[[3]]), pl.DataFrame({"time": [times[3].item()]}):
        assert ts.Features({"f": "sum(x, '1min')"}, on="time").batch(data, at=at).f.tolist() == [15]
        assert ts.Features({"f": "sum(x, '1min')"}).batch(data.set_index("time"), at=at).f.tolist() == [15]
    with pytest.raises(ts.InvalidValueError, match=r"'r'.*across"):
        ts.Features({"r": ts.across(x).rank()}, **PLACING).batch(data, at=labels)
    with pytest.raises(ts.UnknownNameError, match=r"'own'.*for at, 'x'"):
        ts.Features(features, **PLACING).batch(data, at=labels[["time", "key"]])


def test_at_may_be_one_row_or_one_time():
    rows = pd.DataFrame(random_rows(0, 30))
    assert MIXED.batch(rows, at=rows.iloc[20].to_dict()).equals(MIXED.batch(rows, at=rows[20:21].reset_index()))
    total = ts.Features({"f": "sum(x, 'all')"}, on="t")
    assert total.batch(pd.DataFrame({"t": [1, 2, 3], "x": [1, 2, 4]}), at=2).f.tolist() == [3]
    for at in 2, {"t": 2}, pd.DataFrame({"t": [2], "other": 0}):
        assert total.batch({"t": [1, 2, 3], "x": WIDE}, at=at)["f"].tolist() == [[3, 9]]


@pytest.mark.parametrize("intercept", [True, False])
def test_a_residual_across_keys_is_of_each_row(intercept):
    panel = dict(zip("xyz", np.random.default_rng(0).normal(5, 1, (3, 2, 9)), strict=True))
    panel["x"][0, 2] = panel["y"][0, -1] = np.nan
    fit = ts.across(y).ols(x, ts.col("z"), intercept=intercept)
    found = ts.Features({"fit": fit}).batch(panel)["fit_residual"]
    for day, residuals in enumerate(found):
        given = np.array([panel["x"][day], panel["z"][day], np.full(9, intercept)]).T
        known = ~np.isnan(panel["x"][day] + panel["y"][day])
        betas = np.linalg.lstsq(given[known], panel["y"][day, known])[0]
        np.testing.assert_allclose(residuals, panel["y"][day] - given @ betas, atol=1e-12)


def test_each_time_keeps_its_zone_in_one_loop(compiled):
    utc = pd.Series(pd.to_datetime(["2025-01-01"], utc=True))
    data = pd.DataFrame({"a": utc, "b": utc.dt.tz_convert("Asia/Tokyo"), "c": utc.dt.tz_localize(None)})
    found = ts.Features({name: f"{name} + duration('1h')" for name in data}).batch(data)
    assert [str(found[name].dt.tz) for name in data] == ["UTC", "Asia/Tokyo", "None"]


def test_the_operators_of_a_long_series_are_shared_among_threads(compiled):
    values = np.arange(500_001)
    assert (ts.Features({"f": x * 2}).batch({"x": values}, threads=2)["f"] == 2 * values).all()
    with pytest.raises(OverflowError, match="feature 'f'"):
        ts.Features({"f": x.lag(1) * 2**45}).batch({"x": values[::-1] * (values < 9)}, threads=2)


def test_across_is_as_in_pandas():
    rows = pd.DataFrame(random_rows(2, 60)).assign(time=lambda table: table.time.dt.floor("2min"))
    peers, groups = ts.across(x, by="site"), rows.groupby(["time", "site"]).x
    found = ts.Features({"r": peers.rank(pct=True), "z": peers.zscore(), "n": peers.count()}, **PLACING).batch(rows)
    assert bits(found.r) == bits(groups.rank(pct=True))
    assert bits(found.n) == bits(groups.transform("count"))
    np.testing.assert_allclose(found.z, (rows.x - groups.transform("mean")) / groups.transform("std"))


@pytest.mark.parametrize("is_dated", [False, True])
def test_a_panel_is_its_long_table(is_dated, monkeypatch):
    monkeypatch.setattr(batch, "TILE_ROWS", 20)
    random, days = np.random.default_rng(0), np.datetime64("2025-01-01") + np.arange(9) * 2
    panel = {"x": random.normal(size=(9, 4)), "y": random.normal(size=9), "sector": np.array([*"abab"])}
    features = {"f": "corr(diff(x), y, 3)", "r": "rank(x, 'across', by='sector') + mean(mean(x, 'across'), 2)"}
    features |= {"all": "sum(x, 5, by=())"} | ({"week": "max(x, '7d')"} if is_dated else {})
    features = ts.Features(features, on="date", by="symbol")
    long = {"x": panel["x"].ravel(), "y": panel["y"].repeat(4), "sector": np.tile(panel["sector"], 9)}
    wanted = features.batch(long | {"date": days.repeat(4), "symbol": np.tile(range(4), 9)})
    for name, results in features.batch(panel | ({"date": days} if is_dated else {})).items():
        assert results.shape == (9, 4)
        assert bits(results) == bits(wanted[name])


def test_a_panel_at_times_and_in_xarray():
    values, days = np.arange(12.0).reshape(4, 3) % 5, pd.date_range("2025-01-01", periods=4).to_numpy()
    features = ts.Features({"f": "sum(x, '2d')", "place": "argmax(x, 2)"}, on="date")
    found = features.batch({"x": values, "date": days})
    assert bits(found["place"]) == bits(ts.rolling(values, 2).argmax())
    assert bits(features.batch({"x": values, "date": days}, at=days[[2]])["f"]) == bits(found["f"][2])
    dataset = pytest.importorskip("xarray").Dataset({"x": (("symbol", "date"), values.T)}, {"date": days})
    assert features.batch(dataset).f.equals(dataset.x.copy(data=found["f"].T))


def test_several_results():
    Range = namedtuple("Range", "lo hi")
    extent = ts.Aggregate(
        empty=lambda: (np.inf, -np.inf),
        unit=lambda value: (value, value),
        combine=lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
        finalize=lambda state: Range(*state),
    )
    windows = x.rolling(2)
    features = {"a": windows.agg(n="count", top="max"), "b": windows.agg(extent), "c": windows.agg(extent)["hi"] + 1}
    found = ts.Features(features).batch({"x": [1.0, 3.0]})
    assert {name: column[1] for name, column in found.items()} == {"a_n": 2, "a_top": 3, "b_lo": 1, "b_hi": 3, "c": 4}
    assert np.isnan(found["a_n"][0])  # the fields of a join share its min_periods


def test_lists_are_typed_as_those_of_rolling():
    table = pl.DataFrame({"x": [3, 1, 3], "tag": [*"aab"]})
    found = ts.Features({"top": "top_k(x, 2, k=2)", "usual": "most_common(tag, 2, k=1)"}).batch(table.lazy()).collect()
    assert found["top"].equals(ts.rolling(table["x"], 2).top_k(2), check_dtypes=True)
    assert found["usual"].equals(ts.rolling(table["tag"], 2).most_common(1), check_dtypes=True)


def test_step_and_bounds():
    features = {"step": x.rolling(2, step=2).sum(), "bounds": x.rolling(ts.Bounds([0, 0, 2], [3, 1, 3])).sum()}
    assert bits(list(ts.Features(features).batch({"x": [1, 2, 4]}).values())) == bits([[np.nan, np.nan, 6], [7, 1, 4]])


def test_what_is_shared_is_done_once():
    calls = []
    noted = ts.apply(lambda value: calls.append(value) or value, x, returns=float)
    features = ts.Features({"a": noted.rolling(2).mean(), "b": noted.rolling(2).std() / noted, "c": noted * 2}, on="t")
    features.batch({"x": [1.0, 2.0, 3.0], "t": [1, 2, 3]})
    assert calls == [1, 2, 3]


def test_windows_of_one_duration_share_a_step():
    features = {"a": "sum(x, '1h') / 2", "b": "count(filter(x, x > 0), '1h')", "c": "max(a, '1h')"}
    assert ts.Features(features).explain().splitlines()[1:] == [
        "    $1 = filter(x, x > 0)",
        '    $2 = sum(x, "1h")',
        '  + b = count($1, "1h")',
        "    a = $2 / 2",
        '    c = max(a, "1h")',
    ]


def test_explain_and_repr():
    features = ts.Features({"z": (x - x.rolling(3).mean()) / x.rolling(3).std(), "r": "rank(z, 'across')"}, **PLACING)
    assert features.explain().splitlines() == [
        'by "key", in order of "time":',
        "    $1 = mean(x, 3)",
        "  + $2 = std(x, 3)",
        "    z = (x - $1) / $2",
        'across the rows of each time "time":',
        '    r = rank(z, "across")',
    ]
    assert repr(eval(repr(features), dict(vars(ts)))) == repr(features) == repr(pickle.loads(pickle.dumps(features)))
    assert repr(x.rolling("1h", by="k")) == 'rolling(x, "1h", by="k")'
    assert repr(ts.across(x, by="k")) == 'across(x, by="k")'


def test_memory_is_the_results_and_tiles(compiled, monkeypatch):
    monkeypatch.setattr(batch, "TILE_ROWS", 4000)
    chain, data = x, {"x": np.ones(400_000), "key": np.arange(400_000, dtype=np.int32) // 1000}
    for _ in range(10):
        chain = chain.rolling(3).mean() + chain.lag(1)
    features = ts.Features({"f": chain}, by="key")
    features.batch(data)
    tracemalloc.start()
    features.batch(data, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * data["x"].nbytes


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ts.Features([x]), "must be a dict"),
        (lambda: ts.Features({"f": x.rolling(3)}), "choose an aggregate"),
        (lambda: ts.Features({"_f": x}), "at least one"),
        (lambda: ts.Features({"f": "trend(x, 2)", "f_r2": x}), "two features"),
        (lambda: ts.Features({"f": x}, on=np.arange(3)), "must name"),
        (lambda: ts.Features({"f": x}).batch([1, 2]), "must be a table"),
        (lambda: ts.Features({"f": x + y}).batch({"x": [1], "y": [1, 2]}), "one length"),
        (lambda: ts.Features({"f": x + y}).batch({"x": np.ones((2, 3)), "y": np.ones((3, 2))}), "shape"),
        (lambda: ts.Features({"f": "mean(x, '1h')"}).batch({"x": np.ones((2, 3))}), "on="),
        (lambda: ts.Features({"f": "mean(x, 'across')"}).batch({"x": [1]}), "on="),
        (lambda: ts.Features({"_a": x, "f": ts.col("_a")}).batch({"x": [1]}), "ts.formula"),
        (lambda: x.rolling(3, on="t"), "up to its ts.Features"),
        (lambda: x.rolling([3, 4]), "one size"),
        (lambda: x.mean(), "needs a window"),
        (lambda: x.rolling(3).cov_matrix(), "reads a table"),
        (lambda: x.lag(-1), "shift=1"),
        (lambda: x + np.ones(3), "ts.col"),
        (lambda: x.shift(1), "did you mean 'lag'"),
        (lambda: x + np.timedelta64(1, "M"), "not a fixed duration"),
        (lambda: ts.apply(abs, "x"), "ts.col"),
        (lambda: ts.Features({"f": ts.where("y", x, 1)}), "cannot take text"),
        (lambda: ts.Features({"f": x + y}).batch({"x": np.ones((2, 2)), "y": [1, 2]}), "square"),
        (lambda: ts.Features({"f": x + y}).batch({"x": WIDE, "y": WIDE[["b", "a"]]}), "different labels"),
        (lambda: ts.Features({"f": x + y}).batch({"x": WIDE.a, "y": WIDE.b[::-1]}), "different labels"),
        (lambda: ts.Features({"f": x + y}).batch({"x": WIDE, "y": WIDE.mean()[::-1]}), "different labels"),
        (lambda: ts.Features({"f": y + x}).batch({"x": WIDE, "y": WIDE.a[::-1]}), "different labels"),
        (lambda: ts.Features({"f": x.lag()}, on="t").batch({"x": WIDE.set_axis(DAYS[::-1])}), "not in order of time"),
        (lambda: ts.Features({"f": "sum(a, 'across', by='k')"}, on="a").batch(WIDE.assign(k=[[1]] * 3)), "be a key"),
        (lambda: ts.Features({"f": x.lag()}, on="t").batch({"x": WIDE, "t": 5}), "must be a list"),
        (lambda: ts.Features({"f": "rank(x, 'across')"}, on="t").batch({"x": [1, "a"], "t": [0, 0]}), "object"),
        (lambda: x.rolling(3).agg([ts.Min()]), "not an aggregate"),
        (lambda: x - x.ewm(span=3), "choose an aggregate"),
        (lambda: 0 < x < 1, "use &"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(ts.TwostackError, match=message):
        mistake()


def test_a_lag_of_missing_bytes_is_missing():
    table = pd.DataFrame({"raw": [b"a", None, b"b", b"c"], "k": [1, 1, 1, 2]})[::-1]
    found = ts.Features({"old": "lag(raw, 1)"}, by="k").batch(table)
    assert found["old"].tolist() == [None, None, b"b", None]


def test_the_most_common_text_is_a_struct_where_lists_hold_one_type():
    made, pairs = ts.Features({"top": "most_common(s, 2, k=1)"}), [None, [{"value": "a", "count": 2}]]
    assert made.batch(pa.table({"s": ["a", "a"]}))["top"].to_pylist() == pairs
    assert made.batch(pl.DataFrame({"s": ["a", "a"]}))["top"].to_list() == pairs


def test_a_rank_across_keys_is_of_each_row_with_a_function_before_or_after():
    across = ts.across(x)
    features = {
        "after": across.agg(ts.Rank().map(lambda place: 2 * place)),
        "before": across.agg(ts.Rank().premap(abs)),
        "both": across.agg(ts.ZScore().premap(abs).map(abs)),
    }
    found = ts.Features(features).batch({"x": np.array([[2.0, -3.0, 1.0]])})
    assert [each[0].tolist() for each in found.values()] == [[6, 2, 4], [2, 3, 1], [0, 1, 1]]


def test_a_panel_takes_its_shape_from_what_is_read():
    found = ts.Features({"f": x.lag(1)}).batch({"x": np.ones((3, 2)), "weights": np.ones((9, 9, 9))})
    assert found["f"].shape == (3, 2)


@pytest.mark.parametrize("kind", [pa.table, pl.DataFrame, pd.DataFrame, dict])
def test_decimals_are_counted_unless_floats_would_merge_them(kind):
    short = kind({"x": [Decimal("1.5"), None, Decimal("1.5"), Decimal("2.5")]})
    found = as_pandas(ts.Features({"n": "nunique(x, 'all')", "top": "most_common(x, 'all', k=1)"}).batch(short))
    assert found.n.tolist() == [1, 1, 1, 2]
    assert found.top[3][0] in ((1.5, 2), {"value": 1.5, "count": 2})
    long = kind({"x": [Decimal(10**20), Decimal(10**20 + 1)]})
    assert as_pandas(ts.Features({"f": "mean(x, 2)"}).batch(long)).f[1] == 1e20
    for text in "nunique(lag(x, 1), 2)", "x == lag(x, 1)":
        with pytest.raises(ValueError, match=r"feature 'f'.*integers or text"):
            ts.Features({"f": text}).batch(long)
        live = ts.Features({"f": text}).live()
        live.update({"x": Decimal(10**20)})
        for call, data in (live.extend, long), (live.update, {"x": Decimal(10**20 + 1)}):
            with pytest.raises(ValueError, match=r"feature 'f'.*integers or text"):
                call(data)


@pytest.mark.parametrize("kind", [pa.table, pl.DataFrame, pd.DataFrame, dict])
def test_at_needs_no_key_of_an_inner_window(kind):
    rows = kind({"t": [1, 2, 3, 4], "card": ["a", "a", "b", "a"], "device": [7, 8, 7, 7], "x": [1.0, 2.0, 4.0, 8.0]})
    features = ts.Features({"f": "sum(sum(x, 'all', by='device'), 2) + 1"}, on="t", by="card")
    found = features.batch(rows, at=kind({"t": [2, 9], "card": ["a", "a"]}))
    assert as_pandas(found).f.tolist() == [1 + 2 + 1, 2 + 13 + 1]


def test_an_error_in_a_users_function_names_the_feature():
    with pytest.raises(ZeroDivisionError, match="in feature 'inverse'"):
        ts.Features({"inverse": ts.apply(lambda value: 1 / value, x)}).batch({"x": [0]})


def test_lists_of_computed_values_have_a_type_with_no_rows():
    features = ts.Features({"a": "top_k(x * 2, 2, k=1)", "b": "collect(x / 2, 2)", "c": "most_common(lag(s), 1, k=1)"})
    data = pl.DataFrame({"x": [1, 2], "s": ["p", "q"]})
    assert features.batch(data.lazy()).collect().row(1) == ([4], [0.5, 1.0], [{"value": "p", "count": 1}])
    assert features.batch(data.to_arrow()[:0]).schema == features.batch(data.to_arrow()).schema


def test_uuids_are_constants_and_numpys_integers_are_names():
    keys = [UUID(int=1), UUID(int=2)]
    data = pd.DataFrame(zip(keys, [5, 7], strict=True))
    key, amount = map(ts.col, np.arange(2))
    features = {"a": key == keys[1], "b": amount.filter(key.is_in(keys[:1])).expanding(by=np.int64(0)).count()}
    assert ts.Features(features).batch(data).to_dict("list") == {"a": [0, 1], "b": [1, 0]}


def test_short_groups_do_not_spoil_later_tiles_or_calls(compiled, monkeypatch):
    monkeypatch.setattr(batch, "TILE_ROWS", 200)
    values, rows = np.random.default_rng(0).lognormal(size=1000), np.arange(1000)
    short, long = rows // 10, 100 + rows // 100
    for keys in [short, long], [long, short], [np.where(rows < 500, long - 100, short)]:
        features = ts.Features({"fall": "max_drawdown(x, 20, min_periods=1)", "sum": "sum(x, 20)"}, by="key")
        for key in keys:
            found = features.batch({"x": values, "key": key})
            assert found["fall"].tobytes() == ts.rolling(values, 20, by=key, min_periods=1).max_drawdown().tobytes()
            assert found["sum"].tobytes() == ts.rolling(values, 20, by=key).sum().tobytes()


def test_long_results_are_written_in_place_from_columns_read_on_threads(compiled):
    panel = dict(zip("xyzw", np.random.default_rng(0).normal(size=(4, 2100, 500)), strict=True))
    found = ts.Features({"sum": "sum(x, 3)", "product": "y * z * w"}).batch(panel, threads=2)
    assert np.array_equal(found["sum"], ts.rolling(panel["x"], 3).sum(), equal_nan=True)
    assert np.array_equal(found["product"], panel["y"] * panel["z"] * panel["w"])


def test_windows_of_times_have_missing_results():
    features = ts.Features({"newest": "max(t, 2)", "pause": "mean(diff(t), 2)"})
    found = features.batch({"t": np.array([0, 4, 2], "M8[s]")})
    assert np.array_equal(found["newest"], np.array(["NaT", 4, 4], "M8[s]"), equal_nan=True)
    assert np.array_equal(found["pause"], np.array(["NaT", "NaT", 1], "m8[s]"), equal_nan=True)
