"""What it takes to write a C function in Numba: raw memory, CPython's own functions, and calls through addresses.

Every pointer is an int64. Nothing here is checked, so callers `require` their indices to be in range.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic, overload

from twostack.compiler.llvm.machine import CHECKS_BOUNDS
from twostack.compiler.numba.cache import DiskCache
from twostack.compiler.numba.compile import register_helpers

_WORD = ir.IntType(64)


@cache
def _compiled(function: Callable[..., int]) -> Any:
    arguments = (types.int64,) * function.__code__.co_argcount
    compiled: Any = CFunc(function, (arguments, types.int64), {}, {"error_model": "numpy", "_nrt": False})
    compiled._cache = DiskCache(f"{function.__module__}.{function.__qualname__}", on_miss=register_helpers)
    compiled.compile()
    return compiled


def address_of(function: Callable[..., int]) -> int:
    """A function of words, compiled for good."""
    return int(_compiled(function).address)


@cache
def from_python(function: Callable[..., int]) -> Callable[..., int]:
    """The compiled function, to call from Python. It runs without the GIL."""
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (function.__code__.co_argcount + 1))(address_of(function))


def compile_as(function: Callable[..., Any], of_ints: Callable[..., Any], of_floats: Callable[..., Any]) -> None:
    """What compiled code does for a function that asks the type of its first argument."""

    def choose(first: Any, *others: Any) -> Any:
        return of_floats if isinstance(first, types.Float) else of_ints

    overload(function, strict=False, jit_options={"forceinline": True, "error_model": "numpy"})(choose)


def _operation(returns: Any, takes: Any, emit: Callable[..., Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, values[0], context.get_value_type(returns))

    def typed(typing: Any, operand: Any) -> Any:
        return returns(takes), lower

    return intrinsic(typed)


words, halves, octets, singles = (
    _operation(types.CPointer(item), types.int64, ir.IRBuilder.inttoptr)
    for item in (types.int64, types.int32, types.uint8, types.float32)
)
"""The memory at an address, to index."""

as_float = _operation(types.float64, types.int64, ir.IRBuilder.bitcast)
as_word = _operation(types.int64, types.float64, ir.IRBuilder.bitcast)


def _require(typing: Any, condition: Any) -> Any:
    """With bounds checking on, stop the process unless it holds. Otherwise it costs nothing."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if CHECKS_BOUNDS:
            with builder.if_then(builder.not_(values[0]), likely=False):
                builder.call(builder.module.declare_intrinsic("llvm.trap", fnty=ir.FunctionType(ir.VoidType(), [])), [])

    return types.void(types.boolean), emit


def _call(typing: Any, function: Any, arguments: Any) -> Any:
    """Call the address of a function of words, with a tuple of them."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], ir.FunctionType(_WORD, [_WORD] * len(arguments)).as_pointer())
        return builder.call(pointer, cgutils.unpack_tuple(builder, values[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(arguments))), emit


def _move(typing: Any, target: Any, source: Any, size: Any) -> Any:
    """C's `memmove`. With a constant size, it is a load and a store."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        to, origin = (builder.inttoptr(value, cgutils.voidptr_t) for value in values[:2])
        cgutils.raw_memmove(builder, to, origin, values[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit


def _prefetch(typing: Any, address: Any) -> Any:
    """Ask for a line of memory to be brought into the cache. Any address is harmless."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arguments = [builder.inttoptr(values[0], cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments)

    return types.void(types.int64), emit


def _claim(typing: Any, address: Any, count: Any) -> Any:
    """Add to a word that threads share, and return what it was."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", builder.inttoptr(values[0], _WORD.as_pointer()), values[1], "monotonic")

    return types.int64(types.int64, types.int64), emit


require, call, move, prefetch, claim = map(intrinsic, (_require, _call, _move, _prefetch, _claim))


def _external(name: str, arguments: int, returns: Any = types.int64) -> Any:
    return types.ExternalFunction(name, returns(*[types.int64] * arguments))


incref, decref = _external("Py_IncRef", 1, types.void), _external("Py_DecRef", 1, types.void)
clear_error = _external("PyErr_Clear", 0, types.void)
vectorcall = _external("PyObject_Vectorcall", 4)
get_attribute = _external("PyObject_GetAttr", 2)
look_up = _external("PyDict_GetItemWithError", 2)
dict_size, set_item = _external("PyDict_Size", 1), _external("PyDict_SetItem", 3, types.int32)
allocate, release = _external("PyMem_RawMalloc", 1), _external("PyMem_RawFree", 1, types.void)
has_error, call_with = _external("PyErr_Occurred", 0), _external("PyObject_CallOneArg", 2)
new_object, to_tuple = _external("PyType_GenericAlloc", 2), _external("PyList_AsTuple", 1)
item_of = _external("PySequence_GetItem", 2)
int_value = _external("PyLong_AsLongLongAndOverflow", 2)
new_int = _external("PyLong_FromLongLong", 1)
new_float = types.ExternalFunction("PyFloat_FromDouble", types.int64(types.float64))
