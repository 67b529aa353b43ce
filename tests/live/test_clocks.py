"""A wrong time loses nothing, the wall clock may step, and `eval` answers for the time that it is given."""

import copy
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

import twostack as ts
from twostack.live import clock, stream

NOW, MINUTE, HOUR, DAY = 1_800_000_000, 60, 3600, 86_400

BEFORE_LOOKING_BACK = bytes.fromhex(
    "54574f535441434b010000002809280c280273056b6579656446280273036167672801730373756d2802730473697a652802690500e40b54"
    "0273026e732802730b6d696e5f706572696f647369010128027306636c6f7365647305726967687428027306736b69706e61542802730974"
    "696d655f756e6974730173280273086c6174656e657373690500e40b5402280273076f6e5f6c61746573057261697365280273096d61785f"
    "61686561644e2802730564747970654e28027309616c676f726974686d730a74776f2d737461636b7328046905007841cb024e6901036901"
    "0028017303696e7428014e5108020000000000000051100050d6dc01000000007841cb020000004e4e280151100100000000000000010000"
    "000000000022de6d7c5ddf0108c6863aec461af3851a04b433571adf3f4fad45428c89ad35"
)
"""`Window("sum", "10s", time_unit="s", max_ahead=None)` after a 1 at 0, 8 and 12. It left out the first."""


@pytest.fixture
def machine(monkeypatch):
    """Its clocks stand still: `uptime` is the seconds that have passed, and `step` moves the wall clock alone."""
    machine = SimpleNamespace(uptime=0, step=0, east=0)
    monkeypatch.setattr(time, "time_ns", lambda: (NOW + machine.uptime + machine.step) * 10**9)
    monkeypatch.setattr(time, "localtime", lambda _: SimpleNamespace(tm_gmtoff=machine.east))
    monkeypatch.setattr(clock, "_uptime", lambda: machine.uptime * 10**9)
    return machine


@pytest.mark.parametrize("options", [{}, {"on_late": "drop"}, {"lateness": None}, {"algorithm": "daba"}])
@pytest.mark.parametrize(
    "start, wrong",
    [
        (NOW, NOW * 1000),
        (NOW, NOW * 1000.0),
        (NOW, NOW + 2 * HOUR),
        (NOW + MINUTE, NOW + 2 * HOUR),
        (NOW - 900 * DAY, NOW + 16 * MINUTE),
        (NOW + 50 * DAY, NOW + 351 * DAY),
    ],
)
def test_a_leap_into_the_future_loses_nothing(jit, machine, options, start, wrong):
    window = ts.KeyedWindow("sum", "1h", time_unit="s", jit=jit, **options)
    window.update("a", 1.0, start)
    before = window.snapshot()
    for call in 3 * [
        lambda: window.update("b", 1.0, wrong),
        lambda: window.eval("b", wrong),
        lambda: window.extend(["b"], [1.0], [wrong]),
        lambda: window.extend(["a", "b", "a"], np.ones(3), np.array([start, wrong, start])),
    ]:
        with pytest.raises(ts.InvalidValueError, match=r"max_ahead=None|time_unit"):
            call()
    assert window.snapshot() == before and window.update("a", 2.0, start + 1) == 3


@pytest.mark.parametrize(
    "times, options",
    [
        ([NOW - 3 * DAY, NOW + 15 * MINUTE], {}),
        ([0, NOW - 900 * DAY, NOW], {}),
        ([NOW + DAY, NOW + 4 * DAY, NOW + 304 * DAY], {}),
        ([NOW, NOW + HOUR, NOW + 3 * HOUR], {}),
        ([NOW, NOW * 1000], {"max_ahead": None}),
        ([NOW, NOW + DAY], {"max_ahead": "1d"}),
    ],
)
def test_honest_gaps_pass(jit, machine, times, options):
    one, block = (ts.Window("sum", "1h", time_unit="s", jit=jit, **options) for _ in range(2))
    assert [one.update(1.0, t) for t in times] == block.extend(np.ones(len(times)), times).tolist() == [1] * len(times)


@pytest.mark.parametrize("size, start, wrong", [(60, NOW, NOW * 1000), (0.5, 12.25, 1e12), (5, -3, 2**32 - 1)])
def test_a_leap_on_a_span_loses_nothing(jit, size, start, wrong):
    window, unguarded = (ts.Window("sum", ts.Span(size), jit=jit, **more) for more in ({}, {"max_ahead": None}))
    window.update(1.0, start)
    for call in window.update, lambda x, t: window.eval(t), lambda x, t: window.extend([x, x], [start, t]):
        with pytest.raises(ts.InvalidValueError, match="1,000,000 windows"):
            call(1.0, wrong)
    assert window.update(2.0, start) == 3 and unguarded.extend([1.0, 2.0], [start, wrong]).tolist() == [1, 2]


def test_honest_gaps_on_a_span_pass(jit):
    times = [0, 5 * 10**6, 10**8, 9 * 10**9, 9 * 10**9 + 10**8]
    one, block = (ts.Window("sum", ts.Span(5), jit=jit) for _ in range(2))
    assert [one.update(1.0, t) for t in times] == block.extend(np.ones(5), times).tolist() == [1] * 5


@pytest.mark.parametrize("east", [-8, 9])
@pytest.mark.parametrize("spell", [lambda t: t, np.datetime64, lambda t: t.replace(tzinfo=UTC)])
def test_a_naive_time_may_be_local_or_utc(jit, machine, east, spell):
    machine.east, window = east * HOUR, ts.Window("sum", "1min", jit=jit)
    now = datetime(1970, 1, 1) + timedelta(seconds=NOW)
    latest = now + timedelta(hours=0 if getattr(spell(now), "tzinfo", None) else max(east, 0), minutes=15)
    window.update(1.0, spell(now - timedelta(1)))
    with pytest.raises(ts.InvalidValueError, match="future"):
        window.update(1.0, spell(latest + timedelta(seconds=1)))
    assert window.update(1.0, spell(latest)) == 1


def test_usual_events_stay_compiled_and_leave_the_machines_clock_alone(monkeypatch):
    window, wall = (ts.Window("sum", "10s", time_unit="s", dtype=float) for _ in range(2))
    window.update(1.0, 0.0), wall.update(1.0)
    monkeypatch.setattr(stream.Stream, "update", lambda *_: pytest.fail("the work was done in Python"))
    assert wall.update(1.0) == 2
    monkeypatch.setattr(time, "time_ns", lambda: pytest.fail("it read the clock"))
    assert [window.update(1.0, t) for t in (1, 2.5, 2, 1000)] == [2, 3, 4, 1]


@pytest.mark.parametrize("max_ahead", [..., "1s"])
@pytest.mark.parametrize("steps", [[-HOUR], [HOUR], [400 * DAY, 0], [-NOW, 0]])
def test_a_step_of_the_wall_clock_changes_no_result(jit, machine, steps, max_ahead):
    window = ts.Window("sum", "10s", max_ahead=max_ahead, jit=jit)
    results = []
    for machine.step in 0, *steps:
        for _ in range(5):
            machine.uptime += 3
            results.append(window.update(1.0))
    assert results == [1, 2, 3] + [4] * (len(results) - 3)
    machine.uptime += 2 * DAY
    assert window.extend([1.0]).tolist() == [1]


def test_eval_on_the_wall_clock_is_as_of_now(jit, machine):
    window = ts.KeyedWindow("sum", "10s", time_unit="s", jit=jit)
    window.update("a", 1.0)
    machine.uptime = 5
    window.update("a", 2.0)
    restored = ts.KeyedWindow("sum", "10s", time_unit="s", jit=jit)
    restored.restore(window.snapshot())
    windows = window, restored, copy.copy(window)
    for machine.uptime, expected in (9, 3), (10, 2), (15, None):
        assert [each.eval("a") for each in windows] == [expected] * 3
    window.update("a", 4.0, NOW + 15)
    machine.uptime = 99
    assert window.eval("a") == 4


def test_eval_behind_the_clock_answers_for_that_time_or_raises(jit):
    window = ts.KeyedWindow("sum", "100s", time_unit="s", on_late="drop", jit=jit)
    for t in range(1000):
        window.update("a", float(t), t)
    window.update("b", 4.0, 1020)
    for each in window, copy.copy(window):
        assert [each.eval("a", t) for t in (920, 1010, 950)] == [
            sum(range(t - 99, min(t + 1, 1000))) for t in (920, 1010, 950)
        ]
        assert each.eval("b", 1019) is None and each.clock == 1020
        with pytest.raises(ts.LateEventError, match="ask for 920 or later"):
            each.eval("a", 919)


def test_a_snapshot_without_the_older_rows_does_not_answer_for_them(jit):
    window = ts.Window("sum", "10s", time_unit="s", jit=jit)
    window.restore(BEFORE_LOOKING_BACK)
    assert window.update(1, 14) == 3
    window.restore(window.snapshot())
    assert window.eval(12) == 2
    with pytest.raises(ts.LateEventError, match="ask for 12 or later"):
        window.eval(9)
