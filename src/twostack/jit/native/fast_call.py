"""What it takes to write a C function in Numba: raw memory, CPython's own functions, and calls through addresses.

Every pointer is an int64. Nothing here is checked, so a caller must know what its addresses hold.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from twostack.jit.fold import NativeFold
from twostack.jit.native.cache import DiskCache
from twostack.jit.native.compile import register_helpers

_WORD = ir.IntType(64)
_ITEMS = {float: types.float64, int: types.int64, bool: types.boolean}


@cache
def _compiled(function: Callable[..., int], first: Any) -> Any:
    arguments = (first, *[types.int64] * (function.__code__.co_argcount - 1))
    compiled: Any = CFunc(function, (arguments, types.int64), {}, {"error_model": "numpy", "_nrt": False})
    compiled._cache = DiskCache(f"{function.__module__}.{function.__qualname__}", on_miss=register_helpers)
    compiled.compile()
    return compiled


def address_of(function: Callable[..., int], fold: NativeFold | None = None) -> int:
    """A function of words, compiled for good. A `fold` is its first argument, for which callers pass any word."""
    return int(_compiled(function, types.int64 if fold is None else fold._numba_type_).address)


@cache
def from_python(function: Callable[..., int]) -> Callable[..., int]:
    """The compiled function, to call from Python. It runs without the GIL."""
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (function.__code__.co_argcount + 1))(address_of(function))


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


def _word_of(typing: Any, fold: Any) -> Any:
    """The word that the caller passed in a fold's place."""
    return types.int64(fold), lambda context, builder, signature, values: builder.ptrtoint(values[0], _WORD)


def _call(typing: Any, function: Any, arguments: Any) -> Any:
    """Call the address of a function of words, with a tuple of them."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], ir.FunctionType(_WORD, [_WORD] * len(arguments)).as_pointer())
        return builder.call(pointer, cgutils.unpack_tuple(builder, values[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(arguments))), emit


word_of, call = intrinsic(_word_of), intrinsic(_call)


def _external(name: str, arguments: int, returns: Any = types.int64) -> Any:
    return types.ExternalFunction(name, returns(*[types.int64] * arguments))


move = _external("memmove", 3)
incref, decref = _external("Py_IncRef", 1, types.void), _external("Py_DecRef", 1, types.void)
clear_error = _external("PyErr_Clear", 0, types.void)
vectorcall = _external("PyObject_Vectorcall", 4)
get_attribute = _external("PyObject_GetAttr", 2)
look_up = _external("PyDict_GetItemWithError", 2)
dict_size, set_item = _external("PyDict_Size", 1), _external("PyDict_SetItem", 3, types.int32)
tuple_size, tuple_item = _external("PyTuple_Size", 1), _external("PyTuple_GetItem", 2)
set_tuple_item = _external("PyTuple_SetItem", 3, types.int32)
int_value = _external("PyLong_AsLongLongAndOverflow", 2)
new_int, new_bool = _external("PyLong_FromLongLong", 1), _external("PyBool_FromLong", 1)
new_float = types.ExternalFunction("PyFloat_FromDouble", types.int64(types.float64))


def _array(context: Any, builder: Any, array_type: Any, address: Any, count: Any) -> Any:
    array, item = context.make_array(array_type)(context, builder), context.get_data_type(array_type.dtype)
    size = _WORD(context.get_abi_sizeof(item))
    data = builder.inttoptr(address, item.as_pointer())
    populate_array(array, data=data, shape=[count], strides=[size], itemsize=size, meminfo=None)
    return array._getvalue()


def _fold_arrays(typing: Any, fold: Any, columns: Any, step: Any, flags: Any, stack: Any, out: Any, rows: Any) -> Any:
    """A fold's `rows`, `stack` and `out`, from addresses. Those of its columns are `step` words apart at `columns`."""
    program = fold.program
    row_types = [types.Array(_ITEMS[kind], 1, "C") for kind in (*program.kinds, bool)]
    stack_type, out_type = types.Array(types.float64, 1, "C"), types.Array(_ITEMS[program.result], 1, "C")
    returns = types.Tuple([types.Tuple(row_types), stack_type, types.Tuple([out_type])])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, columns, step, flags, stack, out, rows = values
        table = builder.inttoptr(columns, _WORD.as_pointer())
        addresses = [builder.load(builder.gep(table, [builder.mul(step, _WORD(k))])) for k in range(len(program.kinds))]
        arrays = [_array(context, builder, *each, rows) for each in zip(row_types, [*addresses, flags], strict=True)]
        parts = [
            context.make_tuple(builder, returns[0], arrays),
            _array(context, builder, stack_type, stack, builder.mul(rows, _WORD(len(program.fields)))),
            context.make_tuple(builder, returns[2], [_array(context, builder, out_type, out, _WORD(1))]),
        ]
        return context.make_tuple(builder, returns, parts)

    return returns(fold, *[types.int64] * 6), emit


fold_arrays = intrinsic(_fold_arrays)
