"""Timing calls side by side, and printing the outcome."""

import math
import platform
import re
import time
from pathlib import Path

LINGERING = {"numbagg": 0.01}
"""For how many seconds a peer's threads go on spinning after a call, and so would take a core from the next."""


def machine():
    """The processor, and what twostack makes of it."""
    from llvmlite.binding import get_host_cpu_name

    from twostack.batch.threads import cores
    from twostack.compiler.llvm.machine import CPU, LANES

    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", about.read_text() if about.exists() else "")
    name = named[1] if named else platform.processor()
    return f"{cores()} cores of {name} ({get_host_cpu_name()}), compiled for {CPU} with {LANES} lanes"


def seconds(call, repeats=1):
    began = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - began) / repeats


def race(calls, rounds=6, patience=0.8):
    """The best time of each call. They take turns, so that noise falls on all alike; slow ones get fewer turns."""
    best = {name: seconds(call) for name, call in calls.items()}
    for turn in range(1, rounds):
        for name, call in calls.items():
            if turn < 2 or best[name] * turn < patience:
                best[name] = min(best[name], seconds(call, repeats=math.ceil(5e-3 / best[name])))
                time.sleep(LINGERING.get(name, 0))
    return best


def geometric_mean(ratios):
    return math.exp(sum(map(math.log, ratios)) / len(ratios))


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def _shown(cell):
    if isinstance(cell, float):
        return f"{cell:,.{0 if cell >= 100 else 1 if cell >= 10 else 2}f}"
    return f"{cell:,}" if isinstance(cell, int) else cell


def print_row(*cells):
    """A line of a Markdown table."""
    print("|", " | ".join(map(_shown, cells)), "|", flush=True)
