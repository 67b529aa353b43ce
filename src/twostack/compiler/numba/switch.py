"""A Python function that can turn into a compiled one, even for those who already hold it. It needs no Numba.

It is a real builtin, so calling it costs what calling `abs` does. CPython reads a builtin's C function from its
`PyMethodDef` at every call. Ours begins as `PyObject_Vectorcall`, which has the right signature and calls the
builtin's `self`; that is a `Switch`, which calls the Python function. Later we write another address there.
"""

import ctypes
import struct
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import numpy as np

NAME, FUNCTION, FLAGS, DOC, STATE, TURN, SCRATCH, _WORDS = range(8)
"""The words of a switch: a `PyMethodDef`, where the compiled function's state is, how often it was paused, a spare."""
BYTES = 5
"""The word of a `bytearray` object that holds the address of its bytes."""

_FASTCALL_WITH_KEYWORDS = 0x82


class Switch(bytearray):
    """The builtin holds its switch, so the definition in the switch's own bytes lasts as long as it is needed.

    A compiled function gets the switch as its first argument. It calls that for whatever it will not do itself, as
    it must while the state is 0.
    """

    __slots__ = ("__call__", "__weakref__", "words")  # a method would put a Python frame in every call

    def __init__(self, python: Callable[..., Any]) -> None:
        super().__init__(8 * _WORDS)
        self.__call__ = python
        self.words = (ctypes.c_int64 * _WORDS).from_address(ctypes.addressof(ctypes.c_char.from_buffer(self)))

    def builtin(self, name: str, doc: str) -> Any:
        """A `doc` that begins "name(parameters)\\n--\\n\\n" gives it a signature."""
        if not is_supported():
            return self
        self.words[NAME], self.words[DOC], self.words[FLAGS] = _text(name), _text(doc), _FASTCALL_WITH_KEYWORDS
        self.words[FUNCTION] = ctypes.cast(ctypes.pythonapi.PyObject_Vectorcall, ctypes.c_void_p).value or 0
        return _new_builtin()(ctypes.addressof(self.words), self, None)

    def pause(self) -> None:
        self.words[STATE] = 0
        self.words[TURN] += 1

    def resume(self, function: int, state: int) -> None:
        self.words[FUNCTION], self.words[STATE] = function, state


@cache
def _kept(text: str) -> Any:
    return ctypes.create_string_buffer(text.encode())


def _text(text: str) -> int:
    return ctypes.addressof(_kept(text))


@cache
def _new_builtin() -> Any:
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    return prototype(("PyCFunction_NewEx", ctypes.pythonapi))


@cache
def is_supported() -> bool:
    """Whether calls hold a GIL, and objects are laid out as compiled code reads them."""
    if sys.implementation.name != "cpython" or sys.byteorder != "little" or object.__basicsize__ != 16:
        return False
    some = bytearray(1)
    layouts = [
        (some, f"{8 * BYTES}xP", (ctypes.addressof(ctypes.c_char.from_buffer(some)),)),
        (1.5, "8xPd", (id(float), 1.5)),
        (np.int64(7), "16xq", (7,)),
        (np.datetime64(7, "us"), "16xqii", (7, 9, 1)),
        (timedelta(1, 2, 3), "24xiii", (1, 2, 3)),
        (datetime(258, 3, 4, 5, 6, 7, 8, UTC), "24x11BP", (1, 1, 2, 3, 4, 5, 6, 7, 0, 0, 8, id(UTC))),
    ]
    return all(struct.unpack(form, ctypes.string_at(id(x), struct.calcsize(form))) == held for x, form, held in layouts)
