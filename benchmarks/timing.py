"""Timing calls side by side, and printing the outcome."""

import math
import time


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
    return best


def geometric_mean(ratios):
    return math.exp(sum(map(math.log, ratios)) / len(ratios))


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells):
    """A line of a Markdown table."""
    shown = (
        f"{c:,}"
        if isinstance(c, int)
        else f"{c:,.{0 if c >= 100 else 1 if c >= 10 else 2}f}"
        if isinstance(c, float)
        else c
        for c in cells
    )
    print("|", " | ".join(shown), "|", flush=True)
