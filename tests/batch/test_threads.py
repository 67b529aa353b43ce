"""Calls from many threads, after a fork and at exit, and ones that are interrupted."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import twostack as ts
from twostack.batch.threads import share

START = (
    "import numpy as np, twostack as ts\nx = np.ones(2_000_000)\nlast = lambda: ts.rolling(x, 9, threads=2).sum()[-1]\n"
)


def printed(source):
    return subprocess.run(
        [sys.executable, "-c", START + source], capture_output=True, text=True, timeout=300
    ).stdout.split()


def test_tasks_and_their_successors_are_all_done_on_several_threads():
    done, both = [], threading.Barrier(2, timeout=60)

    def work(task):
        if task < 2:
            both.wait()
        done.append(task)
        return [task + 2] if task < 8 else []

    share(work, [0, 1], threads=2)
    assert sorted(done) == list(range(10))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_drops_the_remaining_tasks(error):
    done = []

    def work(task):
        done.append(task)
        raise error

    with pytest.raises(error):
        share(work, range(100), threads=3)
    assert len(done) <= 3


def test_many_threads_may_call_at_once():
    values = np.random.default_rng(0).normal(size=600_000)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda size: ts.rolling(values, size, threads=2).sum(), range(2, 26)))
    for size, result in enumerate(results, 2):
        assert result.tobytes() == ts.rolling(values, size, threads=1).sum().tobytes()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_after_a_fork_and_at_exit():
    source = (
        "import atexit, os\nlast()\nif os.fork():\n    os.wait()\natexit.register(lambda: print(last()))\nprint(last())"
    )
    assert printed(source) == ["9.0"] * 4


@pytest.mark.skipif(os.name != "posix", reason="it needs a timer's signal")
def test_ctrl_c_ends_a_long_call():
    source = """
import signal
from twostack.batch import lanes
last()
real, begun = lanes.Walker.__call__, []
def interrupting(*arguments):
    begun.append(0)
    if len(begun) == 2:
        signal.raise_signal(signal.SIGINT)
    return real(*arguments)
lanes.Walker.__call__ = interrupting
try:
    ts.rolling(np.broadcast_to(1.0, 200_000_000), 9, threads=2).sum()
except KeyboardInterrupt:
    print(len(begun) < 100, last())
"""
    assert printed(source) == ["True", "9.0"]
