"""Locks that a fork waits for, because the child has no other thread to finish a call, a compilation or an import."""

# The hooks of thread pools and logging take locks that a call may need. Hooks that are registered first run last.
import concurrent.futures.thread  # noqa: F401
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from importlib import _bootstrap, import_module
from itertools import chain
from weakref import WeakSet

from twostack.errors import InvalidValueError

_PATIENCE = 0.1  # seconds
_IMPORTED_LATE = {"twostack", "numba", "llvmlite", "numpy", "pandas", "polars", "pyarrow"}

_ALL: "WeakSet[threading.RLock]" = WeakSet()
_registering = threading.RLock()
_held: list[ExitStack] = []


def new_lock() -> "threading.RLock":
    with _registering:
        _ALL.add(lock := threading.RLock())
    return lock


def reentered() -> InvalidValueError:
    return InvalidValueError("a window was called from inside one of its own calls: wait until that returns")


def _importing() -> set[str]:
    """The imports in progress that a call can have begun. Another may be a whole program, and never end."""
    names = vars(_bootstrap)["_module_locks"].copy()
    return {name for name in names if name.partition(".")[0] in _IMPORTED_LATE}


def _locks() -> Iterator["threading.RLock"]:
    yield _registering
    yield from list(_ALL)
    yield from getattr(sys.modules.get("twostack.compiler.numba.compile"), "LOCKS", ())


def _before_fork() -> None:
    """Calls nest, so the locks have no set order. A lock that does not come soon may be held by a thread that wants
    one of ours: give them all back, and begin again with that one."""
    first: list[threading.RLock] = []
    while True:
        for name in (awaited := _importing()):
            with suppress(ImportError):
                import_module(name)  # it waits for a thread that is importing it
        with ExitStack() as held:
            for lock in chain(first, _locks()):
                if not lock.acquire(timeout=_PATIENCE):
                    first = [lock, *(other for other in first if other is not lock)]
                    break
                held.callback(lock.release)
            else:
                if _importing() <= awaited:
                    return _held.append(held.pop_all())


def _after_fork() -> None:
    if _held:
        _held.pop().close()


def _free_cached_properties() -> None:
    """Until Python 3.12, each has one lock for all its instances."""
    modules = [module for name, module in sys.modules.items() if name.startswith("twostack.")]
    classes = [each for module in modules for each in vars(module).values() if isinstance(each, type)]
    for member in (member for cls in classes for member in vars(cls).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
    if sys.version_info < (3, 12):
        os.register_at_fork(after_in_child=_free_cached_properties)
