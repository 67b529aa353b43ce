"""Running tasks on every core. Kernels release the GIL, so ordinary threads serve."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")


@cache
def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_for(rows: int, rows_per_thread: int, most: int | None) -> int:
    """As many threads as have enough to do to repay waking them."""
    return max(1, min(most or cores(), rows // rows_per_thread))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(cores(), 64), "twostack")  # it starts a thread only when none is idle


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def share(work: Callable[[T], Iterable[T] | None], tasks: Iterable[T], threads: int) -> None:
    """Do the tasks, and any that they return, on this thread and `threads - 1` others.

    An error or Ctrl-C in any thread drops the tasks that have not begun.
    """
    waiting, failed = deque(tasks), False

    def drain() -> None:
        nonlocal failed
        try:
            while not failed:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                waiting.extendleft(work(task) or ())
        except BaseException:
            failed = True
            raise

    helpers = []
    with contextlib.suppress(RuntimeError):  # at exit no thread can start, and this one does it all
        for _ in range(min(threads, len(waiting)) - 1):
            helpers.append(_pool().submit(drain))
    try:
        drain()
    finally:
        for helper in helpers:  # none may still be writing once this returns or raises
            if not helper.cancel():
                helper.result()
