"""Locks that a fork waits for, because the child has no other thread to finish a call."""

import os
import threading
from weakref import WeakSet

_ALL: "WeakSet[threading.RLock]" = WeakSet()
_registering = threading.RLock()
_held: "list[threading.RLock]" = []


def new_lock() -> "threading.RLock":
    with _registering:
        _ALL.add(lock := threading.RLock())
    return lock


def _before_fork() -> None:
    _registering.acquire()
    for lock in list(_ALL):
        lock.acquire()
        _held.append(lock)


def _after_fork() -> None:
    while _held:
        _held.pop().release()
    _registering.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
