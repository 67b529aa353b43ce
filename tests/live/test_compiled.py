"""Long streams through the compiled calls, beside batch and Python."""

import threading

import numpy as np
import pytest

import twostack as ts
from twostack.live import stream

rng = np.random.default_rng(0)
STREAMS = {
    "floats": np.where(rng.random(6000) < 0.05, np.nan, rng.normal(size=6000).round(3)).tolist(),
    "rising": [k // 2 * (-1) ** (k // 2500) for k in range(6000)],
    "text": [f"{k:03}" for k in rng.integers(900, size=5000)] + [f"5{k:04}" for k in range(1000)],
}


@pytest.mark.parametrize("values", STREAMS)
def test_deep_trees(values):
    names = ["mode", "nunique", *(["min"] if values == "text" else ["p99", "rank", "mad", "approx_nunique"])]
    lists = {"usual": ts.MostCommon(4)} | ({} if values == "text" else {"top": ts.TopK(40)})
    for aggregate in ts.join(**{name: name for name in names}, **lists), "approx_nunique":
        ours, python = (ts.Window(aggregate, 1500, min_periods=1, jit=jit) for jit in (True, False))
        assert list(map(ours.update, STREAMS[values])) == list(map(python.update, STREAMS[values]))
        assert ours.explain().endswith(": compiled")


@pytest.mark.parametrize("size", [1, 700, ts.Span(300)])
@pytest.mark.parametrize("closed", ["right", "left"])
def test_daba_has_the_bits_of_python_whatever_is_peeked(size, closed):
    ours, python = (ts.Window("std", size, closed=closed, algorithm="daba", jit=jit) for jit in (True, False))
    for k, x in enumerate(STREAMS["floats"]):
        t = None if isinstance(size, int) else k // 2 + 200 * (k // 2000)
        if t and k % 50 == 0:
            assert repr(ours.peek(t + k % 400)) == repr(python.peek(t + k % 400))
        assert repr(ours.update(x, t)) == repr(python.update(x, t))
    assert ours.explain().endswith(": compiled")


def test_keywords_peeks_and_short_blocks_need_no_python(monkeypatch):
    window = ts.KeyedWindow(ts.join(total="sum", mid="median"), "10s", time_unit="s", dtype=float)
    window.update("a", 1.0, 0)
    monkeypatch.setattr(stream.Stream, "do", lambda *_: pytest.fail("the work was done in Python"))
    assert window.update("a", 2.0, t=1) == (3, 1.5) and window.update(key="a", x=6, t=2) == (9, 2)
    assert window.peek("a", t=10) == (8, 4) and window.peek("a", 10.5) == (8, 4) and window.peek("b", 3) is None
    results = window.extend(np.array(["b", "a"]), np.array([5.0, 7.0]), np.array([3, 1], "M8[s]"))
    assert (results.total.tolist(), results.mid.tolist(), window.peek("a")) == ([5, 16], [5, 4], (16, 4))


@pytest.mark.parametrize("options", [{}, {"algorithm": "daba"}, {"resolution": "5s"}])
@pytest.mark.parametrize("size", [100, 300, 1000])
def test_a_steady_stream_seldom_leaves_compiled_code(monkeypatch, size, options):
    window, calls = ts.Window("mean", f"{size}s", time_unit="s", dtype=float, **options), []
    monkeypatch.setattr(stream.Stream, "update", lambda *given, f=stream.Stream.update: calls.append(1) or f(*given))
    assert [window.update(1.0, t) for t in range(20_000)] == [1] * 20_000 and len(calls) < 20


def test_a_map_that_raises_or_calls_its_window_changes_nothing():
    def risky(middle):
        return window.update(0.0) if middle == 5 else f"{1 / (middle - 4):.1f}"

    window = ts.Window(ts.Median().map(risky), 3, min_periods=1, dtype=float)
    for value, error in (7.0, ZeroDivisionError), (9.0, ts.InvalidValueError):
        window.restore(ts.Window(ts.Median().map(risky), 3, min_periods=1, dtype=float).snapshot())
        assert window.update(1.0) == "-0.3" and window.explain().endswith(": compiled")
        with pytest.raises(error):
            window.update(value)
        assert window.update(3.0) == "-0.5"


def test_a_map_that_lets_another_thread_in_loses_no_event():
    others = []

    def slow(top):
        if top == (2, 1) and not others:
            others.append(threading.Thread(target=window.update, args=(3,)))
            others[0].start(), others[0].join(30)
        return top

    window = ts.Window(ts.TopK(9).map(slow), 9, min_periods=1, dtype=int)
    assert [window.update(x) for x in (1, 2, 4)] == [(1,), (3, 2, 1), (4, 3, 2, 1)]


@pytest.mark.parametrize("name, good, bad", [("var", 1, 10**400), ("max", (1, "a"), (1, 2))])
def test_values_that_a_built_in_cannot_combine_get_our_error(name, good, bad):
    window = ts.Window(name, 3, min_periods=1)
    window.update(good)
    for call in window.update, lambda value: window.extend([value]):
        with pytest.raises(ts.TwostackError):
            call(bad)


def test_a_short_block_that_overflows_adds_nothing():
    window = ts.Window("sum", 3, min_periods=1, dtype=int)
    window.update(1)
    with pytest.raises(OverflowError):
        window.extend([2, 2**60])
    assert window.update(4) == 5


@pytest.mark.parametrize("name, pick", [("min", min), ("max", max)])
@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[ns]"])
def test_times_in_whole_and_fractional_microseconds(name, pick, dtype):
    times, window = np.array([2000, 1500, 1000, 2001, 3000], dtype), ts.Window(name, 2, min_periods=1)
    results = [np.array(window.update(time)).astype(dtype) for time in times]
    assert results == [pick(times[max(k - 1, 0) : k + 1]) for k in range(5)]


def test_a_window_of_numbers_can_be_restored_to_one_of_text():
    numbers, texts = ts.Window("max", 2), ts.Window("max", 2)
    numbers.update(1.0), texts.update("b")
    numbers.restore(texts.snapshot())
    assert numbers.extend(["a", "a"]).tolist() == ["b", "a"]


def test_texts_that_close_in_on_each_other_keep_their_order():
    texts = [f"{'01' * (k // 2)}{'1' if k % 2 else '00'}" for k in range(400)]
    window = ts.Window("max", 3, min_periods=1)
    assert list(map(window.update, texts)) == [max(texts[max(k - 2, 0) : k + 1]) for k in range(400)]


@pytest.mark.parametrize("name", ["median", "max"])
def test_a_late_event_keeps_a_block_compiled(compiled, monkeypatch, name):
    monkeypatch.setattr(stream.Store, "extend", lambda *_: pytest.fail("the work was done in Python"))
    times, values = [*range(300), 290, *range(300, 400)], STREAMS["floats"][:401]
    python = ts.Window(name, ts.Span(50), jit=False)
    expected = np.array(list(map(python.update, values, times)), float)
    np.testing.assert_array_equal(ts.Window(name, ts.Span(50)).extend(values, times), expected)
