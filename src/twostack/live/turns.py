"""One call at a time on a window: among threads, from inside a user's function, and across a fork."""

import os
import threading
from weakref import WeakSet

from twostack.errors import InvalidValueError

_ALL: "WeakSet[Turns]" = WeakSet()
_registering = threading.RLock()
_held_over_fork: list[threading.RLock] = []


class Turns:
    __slots__ = ("__weakref__", "_is_taken", "lock")

    def __init__(self) -> None:
        self.lock, self._is_taken = threading.RLock(), False
        with _registering:
            _ALL.add(self)

    def __enter__(self) -> None:
        self.lock.acquire()
        if self._is_taken:
            self.lock.release()
            raise InvalidValueError("a window was called from inside one of its own calls: use it after that returns")
        self._is_taken = True

    def __exit__(self, *_: object) -> None:
        self._is_taken = False
        self.lock.release()


def _before_fork() -> None:
    """A child has no other thread to finish a call, so let each finish first."""
    _registering.acquire()
    for turns in list(_ALL):
        turns.lock.acquire()
        _held_over_fork.append(turns.lock)


def _after_fork() -> None:
    while _held_over_fork:
        _held_over_fork.pop().release()
    _registering.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
