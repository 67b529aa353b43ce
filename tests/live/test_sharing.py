"""Threads, re-entry, forks, and what the compiled `update` owes the interpreter."""

import contextlib
import itertools
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, tzinfo

import pytest

import twostack as ts

NOON = datetime(2024, 1, 1, 12, tzinfo=UTC)


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


class SlowKey(str):
    """Hashing it runs Python, which lets other threads in."""

    def __hash__(self):
        return super().__hash__()


@pytest.mark.parametrize("jit", [True, False])
def test_threads_lose_no_event(compiled, eager_switching, jit):
    window = ts.KeyedWindow("sum", "1h", jit=jit)

    def work(thread):
        seen = []
        for k in range(1500):
            if k % 50 == thread:
                seen += window.extend(["all", (thread, k)], [1, 1], [NOON, NOON])[:1].tolist()
                window.snapshot()
            else:
                seen.append(window.update(SlowKey("all") if k else "all", 1.0 if k > 999 else 1, NOON))
        return seen

    window.update("all", 0, NOON)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(total for seen in pool.map(work, range(4)) for total in seen) == list(range(1, 6001))


def test_a_function_that_calls_its_own_window_is_refused():
    window = ts.Window(ts.Sum().premap(lambda x: window.update(1) if x < 0 else x), 2)
    window.update(5)
    with pytest.raises(ts.InvalidValueError, match="inside one of its own calls"):
        window.update(-1)
    assert window.update(6) == 11


def test_a_time_zone_that_replaces_the_window_mid_call(compiled):
    class Meddling(tzinfo):
        def utcoffset(self, moment):
            while snapshots:
                window.restore(snapshots.pop())
            return timedelta()

    window = ts.Window("sum", "1h")
    window.update(1, NOON)
    snapshots = [window.snapshot()]
    window.update(10, NOON)
    assert window.update(100, NOON.replace(tzinfo=Meddling())) == 101


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_fork_in_the_middle_of_another_threads_call():
    inside = threading.Event()
    window = ts.Window(ts.Sum().premap(lambda x: inside.set() or time.sleep(0.05) or x), 9, min_periods=1)
    thread = threading.Thread(target=window.update, args=(1,))
    thread.start()
    inside.wait()
    if not (child := os.fork()):
        signal.alarm(20)
        try:
            os._exit(window.update(2))
        finally:
            os._exit(99)
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    assert window.update(4) == 5


def test_the_compiled_update_counts_references_right(compiled):
    window = ts.KeyedWindow(ts.join(spread="std", at="argmax", n="count"), "1s", min_periods=3)
    rows, key, value = ts.Window("std", 10**6), "".join(["k", "ey"]), float("1.5")
    moment = NOON.astimezone(ts_zone := type(UTC)(offset := timedelta(hours=1)))

    def run():
        for k in range(3000):
            window.update(key, value, moment + timedelta(seconds=k // 5))
            rows.update(value)
        window.restore(start)

    window.update(key, value, moment)
    start = window.snapshot()
    run()
    watched = key, value, ts_zone, offset
    counts, nones, blocks = list(map(sys.getrefcount, watched)), sys.getrefcount(None), sys.getallocatedblocks()
    run()
    assert all(abs(after - before) <= 1 for after, before in zip(map(sys.getrefcount, watched), counts, strict=True))
    assert abs(sys.getrefcount(None) - nones) < 300 and sys.getallocatedblocks() - blocks < 300
    assert window.explain().endswith(": compiled") and rows.explain().endswith(": compiled")


@pytest.mark.parametrize("size", [3, "1s"])
def test_the_compiled_update_checks_its_arguments(size):
    window = ts.Window("std", size, dtype=float, min_periods=0)
    window.update(1.0)
    before = window.snapshot()
    for arguments in (), ("a",), (object(),), ((1.0, 2.0),), (1j,), (10**400,), (1.0, object()), (1.0, None, None):
        with pytest.raises((TypeError, ValueError, OverflowError)):
            window.update(*arguments)
    with pytest.raises(TypeError):
        window.update(1.0, other=2)
    assert window.snapshot() == before


class Interrupt(BaseException):
    pass


def interrupted_at(call_number, function, *arguments):
    """Raise where Ctrl-C can: on entering a Python function, or on leaving one of C. False if there were too few."""
    calls = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(calls) == call_number:
            raise Interrupt

    with contextlib.suppress(Interrupt):  # Python itself drops one that lands in a generator being closed
        sys.setprofile(profile)
        function(*arguments)
        sys.setprofile(None)
    return next(calls) > call_number


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "name, options",
    [("std", {}), ("std", {"jit": False}), ("sum", {"algorithm": "daba"}), ("median", {}), ("approx_nunique", {})],
)
def test_after_ctrl_c_anywhere_a_block_is_all_in_or_all_out(compiled, name, options):
    def started():
        window = ts.KeyedWindow(name, ts.Span(3), **options)
        for k in range(6):
            window.update("a", k / 2, k)
        return window

    block, outcomes = (("a", "b", "a"), [1.0, 2.0, 4.0], [6, 7, 7]), {}  # a list of keys would need no Python
    for count in 0, 1:
        window = started()
        for _ in range(count):
            window.extend(*block)
        state = window.snapshot()
        outcomes[state] = window.update("a", 8.0, 7)
    for call_number in itertools.count():
        window = started()
        if not interrupted_at(call_number, window.extend, *block):
            break
        expected = outcomes[window.snapshot()]
        assert window.update("a", 8.0, 7) == expected
    assert call_number > 100
