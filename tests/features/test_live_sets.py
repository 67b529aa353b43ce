"""What a live set refuses, what it holds, and the kinds of data that it takes."""

import copy
import pickle
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from features.graphs import NEWEST_WINS, PLACING, bits, random_rows
from features.test_serving import assert_same, part, row_of

import twostack as ts

NESTED = {
    "a": 'std(mean(x, "10s", by="site"), 3)',
    "b": "ewm_mean(y, span=4) - lag(y, 2)",
    "c": 'sum(y, "1min", resolution="10s")',
    "d": 'nunique(tag, "20s")',
}
THINNED = {
    "e": 'approx_quantile(n, "1min", q=0.5, resolution="20s") + approx_nunique(tag, "all")',
    "f": ts.col("x").expanding().agg(NEWEST_WINS),
}


def by_rows(live, table):
    found = [live.update(row_of(table, k)) for k in range(len(next(iter(table.values()))))]
    return {name: [each[name] for each in found] for name in found[0]}


@pytest.mark.parametrize(("version", "formulas"), [(1, NESTED), (2, NESTED | THINNED)])
def test_a_stored_snapshot_opens(version, formulas):
    features, rows = ts.Features(formulas, **PLACING), random_rows(1)
    (live := features.live()).restore(Path(__file__).with_name(f"set_v{version}.snapshot").read_bytes())
    assert_same(live.extend(part(rows, slice(50, None))), part(features.batch(rows), slice(50, None)), "the rest")


@pytest.mark.parametrize(
    "formula", ["mean(x, 3, center=True)", "sum(x, 3, shift=1)", 'sum(x, "1mo")', "sum(x, 3, step=2)"]
)
def test_what_live_cannot_do_is_refused_by_name(formula):
    with pytest.raises(ts.InvalidValueError, match="feature 'bad'"):
        ts.Features({"fine": "x", "bad": formula}, **PLACING).live()


def test_a_changed_set_restores_or_names_what_it_lacks():
    rows = random_rows(2, 300)
    data = ts.Features(NESTED, **PLACING).live(part(rows, slice(250))).snapshot()
    changed = ts.Features(
        {"a": 'max(min(x, "10s", by="site"), 3)', "b": NESTED["b"], "e": 'sum(y, "5s") + n'}, **PLACING
    )
    (live := changed.live()).restore(data)
    assert_same(live.extend(part(rows, slice(250, None))), part(changed.batch(rows), slice(250, None)), "the rest")
    for formula in 'sum(x, "1h")', "lag(x, 40)", 'sum(n, "5s")', "ewm_mean(y, span=5)", 'sum(x, "5s", by="n")':
        with pytest.raises(ts.InvalidValueError, match="feature 'new'"):
            ts.Features({"b": NESTED["b"], "new": formula}, **PLACING).live().restore(data)
    with pytest.raises(ts.InvalidValueError, match="damaged"):
        live.restore(data[:-40] + bytes(40))


def test_a_call_that_fails_changes_nothing():
    features = ts.Features({"sum": "sum(n * n, 2, min_periods=1)"}, on="t", by="k")
    live = features.live({"t": [1, 2], "k": ["a", "b"], "n": [3, 4]})
    before = live.snapshot()
    for error, call in [
        (ts.IntegerOverflowError, lambda: live.extend({"t": [3, 4], "k": ["a", "c"], "n": [5, 2**40]})),
        (ts.IntegerOverflowError, lambda: live.update({"t": 9, "k": "a", "n": 2**40})),
        (ts.LateEventError, lambda: live.extend({"t": [3, 1], "k": ["a", "a"], "n": [5.5, 6.0]})),
        (ts.LateEventError, lambda: live.peek({"t": 1, "k": "a"})),
        (ts.InvalidTypeError, lambda: live.update({"t": 3, "k": "a", "n": "five"})),
        (ts.InvalidTypeError, lambda: live.update({"t": 3, "k": [], "n": 5})),
        (ts.UnknownNameError, lambda: live.update({"t": 3, "k": "a"})),
    ]:
        with pytest.raises(error):
            call()
        assert live.snapshot() == before
    for twin in copy.deepcopy(live), pickle.loads(pickle.dumps(live)), live:
        assert twin.update({"t": 3, "k": "a", "n": 0.5}) == {"sum": 9.25}


def test_dropped_rows_are_counted_and_flagged():
    live = ts.Features({"n": 'count(x, "10s")'}, on="t", time_unit="s").live(on_late="drop")
    assert live.extend(pl.DataFrame({"t": [100, 5, None, 95], "x": [1.0] * 4}))["n"].to_list() == [1, None, None, 1]
    assert live.last_dropped.tolist() == [False, True, False, False]
    assert (live.update({"t": 0, "x": 1.0}), live.dropped) == ({"n": None}, 2)
    assert repr(live) == "<LiveFeatures of n: 3 rows so far, clock at 100, 2 dropped>"


def test_it_holds_only_what_its_windows_can_reach():
    count = 100_000
    rows = {"t": np.arange(count), "k": np.arange(count) // 10, "x": np.ones(count)}
    features = {"a": 'max(mean(x, "20s"), "20s")', "b": 'sum(x, "all", by=[])', "c": "ewm_mean(x, span=3, by=[])"}
    live = ts.Features(features, on="t", by="k", time_unit="s").live(part(rows, slice(100)))
    assert live.extend(part(rows, slice(100, None)))["b"][-1] == count
    assert len(live.snapshot()) < 5000
    assert 9999 in (keys := live.keys()) and len(keys) < 8


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_text_times_and_python_aggregates(make):
    rows = random_rows(3)
    rows["time"] = rows["time"].astype("M8[us]")
    features = {
        "text": 'where(tag == "a", lag(tag, 1), "other")',
        "mode": 'mode(tag, "10s")',
        "first": 'first(time, "10s")',
        "pause": "mean(diff(time, 1), 3)",
        "top": "argmax(x, 4)",
        "sketch": 'approx_quantile(y, "20s", q=0.5, resolution="5s")',
        "bucket": "approx_quantile(n, 5, q=0.9) + approx_nunique(tag, 4)",
        "faded": 'ewm_sum(x, halflife="5s")',
        "whole": "sum(n, 3) // 2",
        "flag": "any(x > 1, 3)",
    }
    features, table = ts.Features(features, **PLACING), make(rows)
    live, expected = features.live(table[:20]), features.batch(table)[20:]
    live.restore(live.snapshot())
    assert live.extend(table[20:]).equals(expected)


@pytest.mark.parametrize("labels", [["low", "mid", "high"], ["high", "low", "mid"]])
def test_ordered_categories_keep_their_type(labels):
    rows = {"t": [1, 2, 3, 4], "c": ["high", "low", "low", "mid"]}
    features = ts.Features({"a": "max(c, 2)", "b": "lag(min(c, 2), 1)", "c": "c", "d": "lag(c, 9)"}, on="t")
    table = pd.DataFrame(rows).astype({"c": pd.CategoricalDtype(labels, ordered=True)})
    pd.testing.assert_frame_equal(features.live(table[:1]).extend(table[1:]), features.batch(table)[1:])
    table = pl.DataFrame(rows).cast({"c": pl.Enum(labels)})
    served, expected = features.live(table[:1]).extend(table[1:]), features.batch(table)[1:]
    assert served.equals(expected) and served.schema == expected.schema


def test_a_row_may_have_a_zone_or_no_time():
    live = ts.Features({"n": 'count(x, "1h")', "then": "lag(t, 1)", "x2": "x * 2"}, on="t").live()
    noon = datetime(2025, 1, 1, 12, tzinfo=UTC)
    assert live.update({"t": noon, "x": None}) == {"n": 0, "then": None, "x2": None}
    assert live.update({"t": None, "x": 1}) == {"n": None, "then": None, "x2": 2}
    assert live.update({"t": noon + timedelta(minutes=1), "x": 1.5}) == {"n": 1, "then": noon, "x2": 3.0}
    with pytest.raises(ts.InvalidValueError, match="future"):
        live.update({"t": noon.replace(year=2099), "x": 1.0})


@pytest.mark.parametrize("size", [ts.Span(2.5), "3s"])
def test_times_that_are_floats(size):
    rows = random_rows(4) | {"time": np.arange(80) * 0.1 * 5}
    features = ts.Features({"m": ts.col("x").rolling(size).sum().lag(1)}, **PLACING, time_unit="s")
    assert_same(by_rows(features.live(), rows), features.batch(rows), size)


def test_ties_follow_the_tiebreak():
    features = ts.Features({"before": "lag(id, 1)"}, on="t", tiebreak="id")
    live = features.live()
    assert bits(live.extend({"t": [1, 1, 2], "id": [5, 3, 9]})["before"]) == bits([3, None, 5])
    assert [live.update({"t": t, "id": k})["before"] for t, k in [(2, 7), (3, 1)]] == [5, 9]


def test_a_panel_a_day_at_a_time():
    panel = {"x": np.random.default_rng(0).normal(size=(30, 5)).round(1)}
    features = ts.Features({"a": "corr(rank(mean(x, 3), 'across'), x, 4)", "b": "argmax(x, 3)", "c": "x > lag(x, 1)"})
    expected, live = features.batch(panel), features.live(part(panel, slice(8)))
    for days in slice(8, 9), slice(9, 20), slice(20, 21), slice(21, 30):
        assert_same(live.extend(part(panel, days)), part(expected, days), days)
        live.restore(live.snapshot())
    with pytest.raises(ts.InvalidValueError, match="feature 'a'"):
        live.update({"x": 1.0})


def test_a_dataset_is_a_panel():
    values, days = np.random.default_rng(0).normal(size=(3, 20)), pd.date_range("2025-01-01", periods=20)
    data = xr.Dataset({"x": (("site", "time"), values)}, {"time": days})
    features = ts.Features({"m": 'mean(x, "3d")'}, on="time")
    served = features.live(data.isel(time=slice(9))).extend(data.isel(time=slice(9, None)))
    assert served.identical(features.batch(data).isel(time=slice(9, None)))


def test_a_peek_at_keys_that_no_grouping_has_seen():
    features = {"a": 'count(x, "1h")', "b": 'nunique(card, "1d", by="device")', "c": 'sum(x, "1h", by="device")'}
    live = ts.Features(features, on="t", by="card", time_unit="s").live()
    live.update({"t": 0, "card": "c", "device": "d", "x": 1.0})
    for t in range(1, 50):
        assert live.peek({"t": t, "card": f"c{t}", "device": f"d{t}"}) == {"a": 0, "b": None, "c": None}


def test_times_may_be_as_early_as_in_batch():
    rows = {"t": np.arange("1700-01", "1702-01", dtype="M8[M]").astype("M8[D]"), "x": np.arange(24.0)}
    features = ts.Features({"a": 'mean(x, "365d")', "b": "lag(x, 1)"}, on="t")
    live = features.live(part(rows, slice(12)))
    live.restore(live.snapshot())
    assert_same(live.extend(part(rows, slice(12, None))), part(features.batch(rows), slice(12, None)), "the rest")


def test_ordered_categories_break_ties_and_compare_across_keys_in_their_order():
    states = pd.Categorical(["open", "fill", "close", "open"], ["open", "fill", "close"], ordered=True)
    table = pd.DataFrame({"t": [0, 0, 0, 1], "s": states, "x": [1.0, 2.0, 3.0, 4.0]})
    live = ts.Features({"before": "lag(x, 1)"}, on="t", tiebreak="s").live(table[:3])
    assert live.extend(table[3:])["before"].tolist() == [3.0]
    with pytest.raises(ts.InvalidValueError, match="'void' is not one of them"):
        live.update({"t": 2, "s": "void", "x": 1.0})
    assert ts.Features({"a": 'max(s, "across")'}, on="t").live().extend(table[:3])["a"].tolist() == ["close"] * 3


def test_a_subclass_of_str_is_its_text():
    features = ts.Features({"n": "nunique(s, 3)", "same": "s == lag(s, 1)"})
    assert features.live({"s": list(np.array(["a", "b"]))}).update({"s": "b"}) == {"n": 2, "same": True}


def test_a_panel_cannot_lose_track_of_its_keys():
    features, ones = ts.Features({"before": "lag(x, 1)"}, by="s"), np.ones((1, 3))
    live = features.live({"x": np.array([[1.0, 2.0, 3.0]]), "s": np.array([["a", "b", "c"]])})
    for panel, problem in ({"x": ones, "s": ["a", "b", "b"]}, "all distinct"), ({"x": ones}, "not the keys"):
        with pytest.raises(ts.InvalidValueError, match=problem):
            live.extend(panel)
    assert live.extend({"x": ones, "s": ["c", "a", "b"]})["before"].tolist() == [[3.0, 1.0, 2.0]]
    with pytest.raises(ts.InvalidValueError, match="not the keys"):
        features.live({"x": ones}).extend({"x": ones[:, :2]})
    sectors = ts.Features({"a": 'mean(x, "across", by="s") + lag(x, 1)'}, by="s")
    panel = {"x": np.arange(8.0).reshape(2, 4), "s": np.array([0, 0, 1, 1])}
    assert_same(sectors.live().extend(panel), sectors.batch(panel), "sectors")


def test_a_dropped_row_leaves_no_trace():
    features = ts.Features({"sum": 'sum(n, "10s")', "tags": 'nunique(tag, "10s")'}, on="t", time_unit="s")
    live = features.live({"t": [100], "n": [2**53 + 1], "tag": ["a"]}, on_late="drop")
    for t in 101, 102:
        live.update({"t": 0, "n": 0.5, "tag": f"late {t}"})
        assert live.update({"t": t, "n": 0, "tag": "a"}) == {"sum": 2**53 + 1, "tags": 1}
    assert live.dropped == 2 and live._service.store.vocabulary == [None, "a"]


@pytest.mark.parametrize(
    ("row", "error"),
    [
        ({"t": np.datetime64("2025-01-01")}, ts.InvalidTypeError),
        ({"x": 10**400}, ts.IntegerOverflowError),
        ({"id": datetime(2025, 1, 1)}, ts.InvalidTypeError),
    ],
)
def test_a_row_that_cannot_join_the_earlier_ones(row, error):
    live = ts.Features({"a": ts.col("x").rolling(ts.Span(5)).sum()}, on="t", tiebreak="id").live()
    live.update(usual := {"t": 0, "id": "a", "x": 1.0})
    with pytest.raises(error):
        live.update(usual | row)
    assert live.update(usual) == {"a": 2.0}


def test_a_column_with_no_values_yet_has_its_type():
    times = [datetime(2025, 1, 1, 0, 0, k) for k in range(3)]
    table = pl.DataFrame({"t": times, "sent": [None, times[0], times[0]], "s": ["a", "b", "c"]})
    features = ts.Features({"wait": "seconds(sum(t - sent, 3, min_periods=1))", "s": "lag(s, 5)"}, on="t")
    served, expected = features.live(table[:1]).extend(table[1:]), features.batch(table)[1:]
    assert served.equals(expected) and served.schema == expected.schema


def test_a_table_of_floats_is_the_one_that_batch_gives():
    rows = {"t": [1, 2, 3, 4], "x": [1.0, None, 3.0, 4.0]}
    features, frame = ts.Features({"a": "lag(x, 1)", "b": "x / 2"}, on="t"), pd.DataFrame(rows, list("wxyz"))
    for table in frame.rename_axis(columns="field"), frame.astype({"x": "Float64"}):
        pd.testing.assert_frame_equal(features.live(table[:1]).extend(table[1:]), features.batch(table)[1:])
    table = pl.DataFrame(rows)
    assert features.live(table[:1]).extend(table[1:]).equals(features.batch(table)[1:])
    with pytest.raises(ts.InvalidTypeError, match="in memory"):
        features.live(table.lazy())


def test_a_span_of_floats_may_be_beyond_any_integer():
    rows = {"t": np.arange(1.0, 9.0) * 1e30, "x": 2.0 ** np.arange(8)}
    features = ts.Features({"a": ts.col("x").rolling(ts.Span(2.5e30)).sum()}, on="t")
    assert_same(features.live().extend(rows), features.batch(rows), "all")
