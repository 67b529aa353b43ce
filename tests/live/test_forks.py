"""A fork at the worst moment: the parent goes on, and the child finds no lock held."""

import os
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import twostack as ts

signal.alarm(100)
inside = threading.Event()

def pause(x=None):
    inside.set()
    time.sleep(0.3)
    return x

def fork_during(call, child):
    thread = threading.Thread(target=call)
    inside.clear(), thread.start(), inside.wait()
    if not (pid := os.fork()):
        signal.alarm(60)
        os._exit(0 if child() else 1)
    assert os.waitpid(pid, 0)[1] == 0
    thread.join()
"""

CASES = {
    "windows that feed one another": """
        for order in 1, -1:
            for _ in range(2):
                feeds = [abs]
                made = [ts.Window(ts.Max().premap(lambda x, k=k: feeds[k](x)), 1) for k in (0, 1)[::order]]
                inner, outer = made[::order]
                feeds.append(lambda x: inner.update(pause(x)))
                fork_during(lambda: outer.update(7), lambda: (inner.eval(), outer.eval()) == (7, 7))
    """,
    "a window that makes a window and starts threads": """
        from twostack.batch.threads import share

        def busy(x):
            share(lambda _: None, [pause(x), x], 2)
            return ts.Window("sum", 1, jit=False).update(x)

        window = ts.Window(ts.Max().premap(busy), 1)
        fork_during(lambda: window.update(7), lambda: window.eval() == 7)
    """,
    "the compiler, as it loads and as it runs": """
        class Slow:
            def find_spec(self, name, *_):
                if name == "numba":
                    pause()

        sys.meta_path.insert(0, Slow())
        x = np.ones(60_000)
        fork_during(lambda: ts.rolling(x, 10).max(), lambda: ts.rolling(x, 10).max()[-1] == 1)

        from llvmlite.binding import ffi
        from numba import njit
        from numba.core.compiler_lock import global_compiler_lock

        def holding(lock):
            with lock:
                pause()

        def compiles():
            return njit(lambda: 1)()

        for lock in global_compiler_lock, ffi.lib._lock:
            fork_during(lambda: holding(lock), compiles)
        window = ts.Window(ts.Max().premap(lambda x: pause(x) * compiles()), 1)
        fork_during(lambda: window.update(7), lambda: window.eval() == 7)
    """,
    "a cached property": """
        from twostack.data.kinds import Categories

        def labels():
            yield from pause([]) if not inside.is_set() else []

        fork_during(lambda: Categories(labels()).ranks, lambda: Categories(labels()).ranks == {})
    """,
    "many busy threads": """
        def feed():
            outer = ts.Window(ts.Max().map(ts.Window("mean", 5, jit=False).update), 1, jit=False)
            while True:
                outer.update(1.0)

        for _ in range(4):
            threading.Thread(target=feed, daemon=True).start()
        for _ in range(5):
            assert os.waitpid(os.fork() or os._exit(0), 0)[1] == 0
        os._exit(0)
    """,
}


@pytest.mark.parametrize("case", CASES)
def test_a_fork_in_the_middle_of(case):
    program = PRELUDE + textwrap.dedent(CASES[case])
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
