"""Python functions that can turn into compiled ones, even for those who already hold them. It needs no Numba.

CPython calls a `functools.partial` through a C function whose address is in the object, by the vectorcall protocol.
We write another address there. Unlike a builtin, a partial can say how it is to be copied and pickled.
"""

import ctypes
import struct
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

STATE, TURN, SCRATCH, _WORDS = range(4)
"""The words of a switch: where the compiled functions' state is, how often they were paused, and a spare."""
FUNC, BYTES = 2, 5
"""The word of a partial that holds its function, and that of a `bytearray` that holds the address of its bytes."""
_VECTORCALL_OFFSET = 7  # the word of a type that says where its objects keep that address


class _Fallback(bytearray):
    """It calls the Python function, and its bytes are the address of its switch's words."""

    __slots__ = ("__call__", "switch")  # a method would put a Python frame in every call


class Switch:
    """A compiled function calls its `_Fallback` for whatever it will not do itself, as it must while the state is 0."""

    def __init__(self) -> None:
        self._words = (ctypes.c_int64 * _WORDS)()
        self._names: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._entries: dict[str, int] = {}

    def function(self, name: str, python: Callable[..., Any]) -> Any:
        fallback: Any = _Fallback(struct.pack("P", ctypes.addressof(self._words)))
        fallback.__call__, fallback.switch = python, self
        self._names[function := partial(fallback)] = name
        if name in self._entries:
            self._enter(function, self._entries[name])
        return function

    def pause(self) -> None:
        self._words[STATE] = 0
        self._words[TURN] += 1

    def resume(self, entries: dict[str, int], state: int) -> None:
        """`entries` has the address of each compiled function, by name."""
        if entries is not self._entries:
            for function, name in list(self._names.items()):
                self._enter(function, entries.get(name, 0))
            self._entries = entries
        self._words[STATE] = state

    @staticmethod
    def _enter(function: Any, entry: int) -> None:
        """With 0, CPython calls the partial in the ordinary way."""
        ctypes.c_int64.from_address(id(function) + _vectorcall_offset()).value = entry


def _vectorcall_offset() -> int:
    return ctypes.c_int64.from_address(id(partial) + 8 * _VECTORCALL_OFFSET).value


@cache
def is_supported() -> bool:
    """Whether calls hold a GIL, and objects are laid out as compiled code reads them."""
    if sys.implementation.name != "cpython" or sys.byteorder != "little" or object.__basicsize__ != 16:
        return False
    if not 8 * FUNC < _vectorcall_offset() < partial.__basicsize__:
        return False
    some = bytearray(1)
    layouts = [
        (some, f"{8 * BYTES}xP", (ctypes.addressof(ctypes.c_char.from_buffer(some)),)),
        (partial(abs), f"{8 * FUNC}xP", (id(abs),)),
        ([abs, abs], "16xq", (2,)),
        (1.5, "8xPd", (id(float), 1.5)),
        (np.int64(7), "16xq", (7,)),
        (np.datetime64(7, "us"), "16xqii", (7, 9, 1)),
        (timedelta(1, 2, 3), "24xiii", (1, 2, 3)),
        (datetime(258, 3, 4, 5, 6, 7, 8, UTC), "24x11BP", (1, 1, 2, 3, 4, 5, 6, 7, 0, 0, 8, id(UTC))),
    ]
    return all(struct.unpack(form, ctypes.string_at(id(x), struct.calcsize(form))) == held for x, form, held in layouts)
