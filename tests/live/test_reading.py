"""Reading a window without changing it, and its keys."""

import copy
from datetime import UTC, datetime

import pytest

import twostack as ts


def test_peek_leaves_the_clock_and_the_axis_alone(jit):
    window = ts.Window("sum", "10s", time_unit="s", max_ahead="20s", jit=jit)
    assert window.peek(5) is None and window.peek(datetime.now(UTC)) is None and window.clock is None
    window.update(1, 0), window.update(2, 5)
    before = window.snapshot()
    assert [window.peek(t) for t in (None, 0, 9, 10, 9.5, 10.5, 1000)] == [3, 1, 3, 2, 3, 2, None]
    assert window.snapshot() == before and window.peek(t=12) == 2 and window.update(4, 6) == 7


def test_a_peek_between_a_spans_integers(jit):
    window = ts.KeyedWindow("sum", ts.Span(2), jit=jit)
    window.extend(["a", "a", "b"], [1, 2, 4], [0, 1, 1])
    assert window.items(2.5) == [("a", 2), ("b", 4)] and window.peek("a", 0.5) == 1 and type(window.clock) is int


@pytest.mark.parametrize("size, times", [(2, [None] * 4), (ts.Span(9), range(4))])
@pytest.mark.parametrize("name", ["max", "median"])
def test_a_deleted_key_starts_afresh(jit, name, size, times):
    window = ts.KeyedWindow(name, size, min_periods=1, jit=jit)
    for event in zip(["a", None, "b"], [9.0, 2.0, 3.0], times, strict=False):
        window.update(*event)
    assert window.keys() == ["a", None, "b"] and float("nan") in window
    for key in window:
        if key == "a":
            del window[key]
    with pytest.raises(KeyError, match="no key 'a'"):
        del window["a"]
    twin = copy.copy(window)
    twin.restore(window.snapshot())
    for each in window, twin:
        assert dict(each.items()) == {None: 2.0, "b": 3.0} and each.peek("a") is None and "a" not in each
        assert each.update("a", 1.0, times[3]) == 1.0
