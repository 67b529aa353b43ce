"""The rules of live windows, each on a small case with a known answer."""

import copy
import gc
import math
import time
import tracemalloc
import weakref
from datetime import UTC, date, datetime, timedelta, timezone
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import twostack as ts
from twostack.live import clock, stream

NOON = datetime(2024, 2, 29, 12, tzinfo=UTC)
SCALE = 2.0


def test_every_spelling_of_a_time_is_the_same_instant(jit):
    window = ts.Window("sum", "1us", time_unit="s", jit=jit)
    seconds = int(NOON.timestamp())
    spellings = [NOON, NOON.astimezone(ZoneInfo("Asia/Kathmandu")), NOON.astimezone(timezone(-timedelta(hours=13)))]
    spellings += [np.datetime64("2024-02-29T12", unit) for unit in ("h", "s", "ns", "2h")]
    spellings += [
        pd.Timestamp(NOON),
        seconds,
        float(seconds),
        np.int64(seconds),
        np.float64(seconds),
        np.uint32(seconds),
    ]
    assert [window.update(1, t) for t in spellings] == list(range(1, len(spellings) + 1))
    assert window.clock == seconds


@pytest.mark.parametrize("zone", [None, "Asia/Kathmandu"])
def test_timestamps_keep_their_nanoseconds(jit, zone):
    window, first = ts.Window("sum", "2ns", max_ahead=None, jit=jit), pd.Timestamp("2024-01-01", tz=zone)
    assert [window.update(1, first + pd.Timedelta(k)) for k in (0, 1, 2, 5)] == [1, 2, 2, 1]
    assert window.clock == (first + pd.Timedelta(5)).asm8
    assert window.update(1, pd.Timestamp("2500-01-01", tz=zone)) == 1


def test_datetimes_are_read_right_on_any_day(jit):
    window = ts.Window("sum", "1d", max_ahead=None, jit=jit)
    for day in range(-45_000, 48_000, 13):
        moment = datetime(1970, 1, 1) + timedelta(day, day * 7 % 86_400, day * 997 % 10**6)
        window.update(1, moment)
        assert window.clock == np.datetime64(moment)


@pytest.mark.parametrize("first", [-(2**63), -(2**62) - 2, -3, 2**62 - 3, 2**63 - 7])
@pytest.mark.parametrize("size, unit", [("3ns", "ns"), ("3s", "s"), (ts.Span(3), None)])
def test_times_before_1970_and_at_the_ends_of_int64(jit, first, size, unit):
    times, expected = [first + k for k in (0, 1, 2, 4, 3, 6)], [1, 3, 7, 12, 28, 40]
    one, block = (ts.KeyedWindow("sum", size, time_unit=unit, jit=jit) for _ in range(2))
    assert [one.update("a", 2**k, t) for k, t in enumerate(times)] == expected
    assert block.extend(["a"] * 6, 2 ** np.arange(6), np.array(times)).tolist() == expected
    block.restore(one.snapshot())
    assert block.eval("a", first + 6) == 40


def test_dates_far_from_the_epoch(jit):
    window = ts.Window("sum", "2d", lateness=None, max_ahead=None, jit=jit)
    assert [window.update(1, day) for day in (date.min, date(1, 1, 2), NOON.date(), date.max, date.max)] == [
        1,
        2,
        1,
        1,
        2,
    ]


@pytest.mark.parametrize("size", [10**15, 10**30])
def test_a_huge_window_reserves_nothing(jit, size):
    ts.Window("sum", 2, jit=jit).update(1)
    tracemalloc.start()
    window = ts.Window("sum", size, min_periods=1, jit=jit)
    results = [window.update(1), *window.extend([2, 3])]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert results == [1, 3, 6] and peak < 200_000


def test_the_wall_clock_never_steps_back(jit, monkeypatch):
    window, readings = ts.Window("sum", "10s", jit=jit), [100, 105, 50, 112]
    for expected, reading in zip([1, 2, 3, 3], readings, strict=True):
        monkeypatch.setattr(time, "time_ns", lambda reading=reading: reading * 10**9)
        assert window.update(1) == expected
    assert window.extend([1, 1]).tolist() == [4, 5]


def test_naive_times_do_not_mix_with_zoned_ones(jit, monkeypatch):
    window = ts.Window("sum", "10s", jit=jit)
    window.update(1, NOON)
    with pytest.raises(ts.InvalidTypeError, match="time zone"):
        window.update(1, NOON.replace(tzinfo=None))
    with pytest.raises(ts.InvalidTypeError, match="time zone"):
        window.extend([1], [NOON.replace(tzinfo=None)])
    monkeypatch.setattr(clock, "WALL_IS_ZONED", True)
    window = ts.Window("sum", "10s", jit=jit)
    window.update(1)
    with pytest.raises(ts.InvalidTypeError, match="time zone"):
        window.eval(datetime.now())


@pytest.mark.parametrize("size", [1, 2, 40, ts.Span(3)])
def test_blocks_of_any_shape_find_room(size):
    rng, window = np.random.default_rng(0), ts.KeyedWindow("sum", size, min_periods=1, dtype=float)
    blocks = [np.arange(count) for count in (133, 133, 133, 3000, 3000, 3000, 9000, 1, 9000)]
    blocks += [rng.zipf(1.3, count) % 5000 for count in rng.choice([1, 200, 700, 8000], 12)]
    keys, ends = np.concatenate(blocks), np.cumsum([0, *map(len, blocks)])
    values = rng.normal(size=len(keys))
    on = None if isinstance(size, int) else np.repeat(np.arange(len(blocks)), np.diff(ends))
    parts = [window.extend(*[c[a:b] for c in (keys, values, on) if c is not None]) for a, b in pairwise(ends)]
    assert window.explain().endswith(": compiled")
    assert np.concatenate(parts).tobytes() == ts.rolling(values, size, on=on, by=keys, min_periods=1).sum().tobytes()


def test_one_bad_stamp_expires_nothing(jit):
    window = ts.Window("sum", ts.Span(10), max_ahead=100, on_late="drop", jit=jit)
    window.update(1, 0)
    for call in lambda: window.update(1, 101), lambda: window.eval(101), lambda: window.extend([1, 1], [5, 106]):
        with pytest.raises(ts.InvalidValueError, match="max_ahead=100"):
            call()
    assert window.update(2, 1) == 3
    assert window.update(4, -10) == 3 and window.dropped == 1
    assert window.eval(101) is None


def test_idle_keys_are_freed(jit):
    class Key:
        pass

    window, key = ts.KeyedWindow("sum", ts.Span(5), jit=jit), Key()
    window.update(key, 1, 0)
    key = weakref.ref(key)
    for block in range(1, 4):
        window.extend(
            np.arange(block * 25_000, (block + 1) * 25_000) // 100, np.ones(25_000, int), [block * 20] * 25_000
        )
    window.update("a", 1, 100)
    assert len(window) == 1 and key() is None


def test_missing_keys_are_one_key(jit):
    window = ts.KeyedWindow("sum", 9, min_periods=1, jit=jit)
    assert [window.update(key, 1) for key in (None, math.nan, float("nan"), pd.NA, 1, 1.0, np.int8(1))] == [
        1,
        2,
        3,
        4,
        1,
        2,
        3,
    ]
    assert window.extend(np.array([np.nan, 1.0, 7.5]), [1, 1, 1]).tolist() == [5, 4, 1]
    assert window.extend(pl.Series([None, "x", None]), [1, 1, 1]).tolist() == [6, 1, 7]
    assert window.eval("unknown") is None and len(window) == 4
    for call in lambda: window.update([], 1), lambda: window.extend([{}], [1]):
        with pytest.raises(ts.InvalidTypeError, match="hashable"):
            call()


def test_a_wider_value_widens_the_window_for_good(jit):
    window = ts.Window("sum", 2, min_periods=1, jit=jit)
    results = [window.update(x) for x in (None, True, np.bool_(True), 2**53, 1, 0.5, 2, np.float32(0.25), np.int64(1))]
    assert list(map(repr, results)) == list(map(repr, [None, 1, 2, 2**53 + 1, 2**53 + 1, 1.5, 2.5, 2.25, 1.25]))


def test_dtype_fixes_the_type():
    window = ts.Window("max", 2, min_periods=1, dtype=np.int32, jit=False)
    assert repr(window.update(3.0)) == "3"
    for value in 0.5, math.inf, "3":
        with pytest.raises(ts.InvalidTypeError, match="dtype=int"):
            window.update(value)
        with pytest.raises(ts.InvalidTypeError, match="dtype=int"):
            window.extend([1, value])


def test_values_that_cannot_be_compared_are_refused_at_once():
    window = ts.Window("max", 2, closed="left", min_periods=1)
    window.update(1.0)
    with pytest.raises(ts.InvalidTypeError, match="cannot compare str"):
        window.update("a")
    assert window.update(0.0) == 1.0


def test_integers_never_wrap_around(jit):
    window = ts.Window("sum", 3, min_periods=1, jit=jit)
    values = [1, 2**62, 2**62, 2**62, 2**70, *range(400)]
    assert [window.update(x) for x in values] == [sum(values[max(k - 2, 0) : k + 1]) for k in range(len(values))]
    before = window.snapshot()
    with pytest.raises(ts.IntegerOverflowError, match="masked=True"):
        window.extend([2**60, 1])
    assert window.snapshot() == before
    assert window.extend([2**60, 1], masked=True).tolist() == [2**60 + 797, 2**60 + 400]


RECIPROCALS = ts.Aggregate(lambda: 0.0, lambda x: SCALE / x, lambda a, b: a + b)


@pytest.mark.parametrize("options", [{}, {"closed": "left"}, {"algorithm": "daba"}])
def test_a_function_that_raises_changes_nothing(jit, options):
    window, twin = (ts.Window(RECIPROCALS, 3, jit=jit, **options) for _ in range(2))
    for x in 1.0, 2.0, 4.0, 8.0, 0.5:
        assert window.update(x) == twin.update(x)
        for call in (
            lambda: window.update(0.0),
            lambda: window.extend([1.0, 0.0]),
            lambda: window.extend([1.0] * 9000 + [0.0]),
        ):
            window.restore(window.snapshot())  # back to compiled code, if a fault had ended that
            with pytest.raises(ZeroDivisionError):
                call()
            assert window.snapshot() == twin.snapshot()


def test_globals_are_read_when_the_window_starts(jit, monkeypatch):
    window = ts.Window(RECIPROCALS, 1, jit=jit)
    assert window.update(1) == 2
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert window.update(1) == window.update(1.0) == window.extend(np.ones(60_000))[-1] == 2
    assert ts.Window(RECIPROCALS, 1, jit=False).update(1.0) == 3


def test_any_python_values_and_states():
    union = ts.Aggregate(frozenset, frozenset, frozenset.union)
    window = ts.Window(union, 2, min_periods=1)
    assert [window.update(x) for x in ([1], "ab", (2, 3))] == [{1}, {1, "a", "b"}, {"a", "b", 2, 3}]
    pairs = ts.Window("nunique", 3, min_periods=1)
    assert pairs.extend([(1, "a"), (1, None), (1, "a")]).tolist() == [1, 2, 2]
    latest = ts.Window("max", 2)
    assert latest.extend([NOON.date(), date.min]).tolist() == [None, NOON.date()]


def test_every_way_to_give_columns():
    y, x = [1.0, 3.0, None, 8.0], [1, 2, 3, 4]
    expected = ts.rolling(y, 3, min_periods=2).slope(x)
    for values in list(zip(y, x, strict=True)), (y, x), np.array([y, x], float).T, (pl.Series(y), pd.Series(x)):
        np.testing.assert_array_equal(ts.Window("slope", 3, min_periods=2).extend(values), expected)
    window = ts.Window("slope", 2)
    assert [window.update(row) for row in ([1, 1], np.array([3, 2]))] == [None, 2]
    with pytest.raises(ts.InvalidValueError, match="2 columns"):
        window.update(1.0)


def test_extend_gives_the_types_that_batch_gives(jit):
    both = ts.join(spread="std", at="argmax", n="count")
    for masked in False, True:
        x = np.array([1, np.nan, 4, 2], np.float32)
        for ours, theirs in zip(
            ts.Window(both, 2, jit=jit).extend(x, masked=masked),
            ts.rolling(x, 2, masked=masked, jit=False).agg(both),
            strict=True,
        ):
            assert ours.dtype == theirs.dtype and repr(ours.tolist()) == repr(theirs.tolist())
    assert (
        ts.Window("std", 2, jit=jit).extend([]).shape
        == ts.KeyedWindow("std", "1s", jit=jit).extend([], [], []).shape
        == (0,)
    )


def test_a_captured_update_becomes_the_compiled_one(monkeypatch):
    values, window = np.random.default_rng(0).normal(size=200).tolist(), ts.Window("std", 100)
    update = window.update
    results = [update(values[0])]
    monkeypatch.setattr(stream.Stream, "update", lambda *_: pytest.fail("the work was done in Python"))
    results += map(update, values[1:])
    assert results[99:] == ts.rolling(values, 100, jit=False).std()[99:].tolist()
    assert ts.Window("std", 5, dtype=float).explain().endswith(": compiled")


def test_blocks_compile_once_the_process_has_had_enough_rows():
    window = ts.Window("std", 100)
    for is_compiled in False, False, True:
        window.extend(np.ones(17_000))
        assert window.explain().endswith(": compiled") == is_compiled


def test_a_window_compiles_when_it_learns_or_widens_its_type():
    seeded = ts.Window("std", 3)
    seeded.extend([1.0, 2.0])
    assert "no update" in seeded.explain()
    assert seeded.update(3.0) == 1 and seeded.explain().endswith(": compiled")
    window = ts.Window("sum", 2, min_periods=1)
    assert window.update(None) is None and "no value has told the type" in window.explain()
    assert window.update(1) == 1 and window.explain().endswith(": compiled")
    assert window.update(0.5) == 1.5 and window.explain().endswith(": compiled")


@pytest.mark.parametrize(
    "unit, value, expected",
    [(lambda x: x * SCALE, 3.0, 6), (lambda x: (x & 1) * SCALE, 3, 2), (lambda x: x[0] * x[1] * SCALE, (3, 0.5), 3)],
)
def test_globals_are_read_before_the_first_value(monkeypatch, unit, value, expected):
    window = ts.Window(ts.Aggregate(lambda: 0.0, unit, lambda a, b: a + b), 1)
    monkeypatch.setitem(globals(), "SCALE", 100.0)
    assert window.update(value) == expected
    assert window.extend([value]).tolist() == [expected]


@pytest.mark.parametrize(
    "drop",
    [
        lambda window: window.update(0.5, 0),
        lambda window: window.extend(np.array([0.5]), [0]),
        lambda window: window.extend(iter([7, 0.5, 0]), [None, 0, 100], masked=True),
    ],
)
def test_a_dropped_value_widens_nothing(jit, drop):
    window = ts.Window("sum", ts.Span(10), on_late="drop", jit=jit)
    window.update(2**53 + 2, 100)
    drop(window)
    assert window.dropped == 1 and window.update(1, 101) == 2**53 + 3
    with pytest.raises(TypeError, match="str"):
        window.update("text", 0)


def test_one_dtype_serves_every_column():
    window = ts.Window(ts.join(slope="slope", half=ts.Cov().map(lambda c: c / 2)), 2, dtype=float, jit=False)
    assert [window.update(row) for row in ((1, 1), (5, 3))] == [None, (2, 2)]


BRANCHING = ts.Aggregate(lambda: 0, lambda x: x / 2 if x > 5 else 1, lambda a, b: a + b)


@pytest.mark.parametrize(
    "aggregate, values",
    [
        (BRANCHING, np.array([1, 2])),
        (BRANCHING.map(lambda total: total > 1), np.array([1])),
        (ts.Aggregate(lambda: 0, lambda x: x, lambda a, b: a + b), np.array([1])),
        (ts.Max(), np.array([5000, 7000], "M8[ns]")),
        (ts.Last(), np.array([5, 7], "m8[s]")),
        (ts.join(ends=ts.join(low="min", high="max"), n="count"), np.array([1, 2], np.float32)),
    ],
)
def test_extend_has_the_dtype_of_batch_whatever_the_values(aggregate, values):
    ours, theirs = ts.Window(aggregate, 2).extend(values, masked=True), ts.rolling(values, 2, masked=True)
    assert repr(ours) == repr(theirs.agg(aggregate))


def test_a_copy_keeps_the_attributes_of_a_subclass():
    class Named(ts.Window):
        pass

    window = Named("sum", 1)
    window.name = "spent"
    assert copy.copy(window).name == "spent"


def test_approx_nunique_takes_up_a_block_without_a_list_of_its_rows():
    window, values = ts.Window("approx_nunique", ts.Span(10**6)), np.arange(60_000)
    window.extend(values, values)
    tracemalloc.start()
    try:
        estimate = window.update(-1, 60_000)
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert estimate == pytest.approx(60_001, rel=0.03) and peak < 2 * held


def test_long_blocks_give_the_bits_of_batch():
    rng = np.random.default_rng(1)
    x, keys, times = rng.normal(size=200_000), rng.integers(50, size=200_000), rng.integers(3, size=200_000).cumsum()
    for size, by in (1000, None), (77, keys), (ts.Span(500), keys):
        window = (ts.Window if by is None else ts.KeyedWindow)("std", size)
        on = None if isinstance(size, int) else times
        cuts = [0, 333, 60_001, 61_000, 90_000, 199_000, 200_000]
        parts = [window.extend(*[c[a:b] for c in (by, x, on) if c is not None]) for a, b in pairwise(cuts)]
        assert np.concatenate(parts).tobytes() == ts.rolling(x, size, on=on, by=by).std().tobytes()


def test_approx_nunique_forgets_most_rows_and_no_result_changes():
    window, values = ts.Window(ts.ApproxNUnique(6), ts.Span(12_000), jit=False), np.arange(16_000)
    results = [window.update(k, k) for k in values.tolist()]
    assert len(window.snapshot()) < 12 * 6000
    for last in 100, 9000, 15_999:
        assert results[last] == ts.ApproxNUnique(6).of(
            [ts.ApproxNUnique(6).key(k) for k in range(max(last - 11_999, 0), last + 1)], None
        )


def test_daba_bounds_the_combines_of_every_event():
    calls = []
    window, most = ts.Window(ts.Aggregate(int, int, lambda a, b: calls.append(1) or a + b), 300, algorithm="daba"), 0
    for _ in range(1000):
        calls.clear()
        result = window.update(1)
        most = max(most, len(calls))
    assert result == 300 and most <= 6


def test_a_dropped_window_is_freed_without_the_collector(jit):
    gc.disable()
    try:
        window = ts.Window("sum", 2, jit=jit)
        update, inside = window.update, weakref.ref(window._stream)
        del window
        assert [update(1), update(x=2)] == [None, 3]
        del update
        assert inside() is None
    finally:
        gc.enable()


def test_a_subclass_can_wrap_update():
    class Doubling(ts.Window):
        def update(self, x, t=None):
            return super().update(2 * x, t)

    assert Doubling("sum", 1).update(4) == 8


@pytest.mark.parametrize(
    "size, options, error, words",
    [
        ("1mo", {}, ValueError, "batch only"),
        (5, {"lateness": "1s"}, ValueError, "window of rows"),
        ("5s", {"lateness": 3}, ValueError, "no unit"),
        ("5s", {"lateness": "-1s"}, ValueError, "0 or more"),
        (ts.Span(2), {"max_ahead": "1s"}, TypeError, "size's kind"),
        ("5s", {"on_late": "dorp"}, ValueError, "did you mean 'drop'"),
        ("5s", {"algorithm": "daba", "lateness": "1s"}, ValueError, "no late events"),
        (5, {"dtype": "text"}, TypeError, "not a type"),
        (5, {"dtype": str}, TypeError, "cannot aggregate str"),
        (5, {"min_periods": 6}, ValueError, "never be met"),
    ],
)
def test_bad_arguments(size, options, error, words):
    with pytest.raises(error, match=words) as caught:
        ts.Window("sum", size, **options)
    assert isinstance(caught.value, ts.TwostackError)


@pytest.mark.parametrize(
    "size, call, words",
    [
        (5, lambda w: w.update(1, NOON), "takes no time"),
        ("5s", lambda w: w.update(1, 17), "time_unit"),
        ("5s", lambda w: w.update(1, "noon"), "datetimes"),
        ("5s", lambda w: w.update(1, [NOON]), "datetimes"),
        ("5s", lambda w: w.eval(pd.NaT), "no window ends"),
        ("5s", lambda w: w.extend([1, 2], [NOON]), "each of the 2 values"),
        (5, lambda w: w.extend(1), "use update"),
        (ts.Span(2), lambda w: w.update(1), "place on its axis"),
        (ts.Span(2), lambda w: w.update(1, NOON), "needs numbers"),
        (ts.Span(2), lambda w: w.update(1, math.inf), "infinity"),
    ],
)
def test_bad_calls(jit, size, call, words):
    window = ts.Window("sum", size, jit=jit)
    window.update(1, {5: None, "5s": NOON}.get(size, 0))
    with pytest.raises(ts.TwostackError, match=words):
        call(window)
