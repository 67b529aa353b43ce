"""The instructions behind `compiler.bits`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from twostack.compiler import bits

_WORD = ir.IntType(64)


def _unary(function: Callable[[int], int], emit: Callable[[Any, Any], Any]) -> None:
    def instruction(typing: Any, word: Any) -> Any:
        return types.int64(types.int64), lambda context, builder, signature, arguments: emit(builder, *arguments)

    native = intrinsic(instruction)
    overload(function, strict=False, jit_options={"forceinline": True})(lambda word: lambda word: native(word))


_unary(bits.popcount, lambda builder, word: builder.ctpop(word))
_unary(bits.lowest_bit, lambda builder, word: builder.cttz(word, ir.IntType(1)(0)))
_unary(bits.highest_bit, lambda builder, word: builder.sub(_WORD(63), builder.ctlz(word, ir.IntType(1)(0))))


def _deposit_nth(typing: Any, word: Any, n: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if "+bmi2" not in context.codegen().magic_tuple()[2]:
            return context.compile_internal(builder, bits.nth_bit, signature, arguments)
        deposit = builder.module.declare_intrinsic("llvm.x86.bmi.pdep.64", fnty=ir.FunctionType(_WORD, [_WORD] * 2))
        alone = builder.call(deposit, [builder.shl(_WORD(1), arguments[1]), arguments[0]])
        return builder.cttz(alone, ir.IntType(1)(0))

    return types.int64(types.int64, types.int64), emit


_nth_bit = intrinsic(_deposit_nth)
overload(bits.nth_bit, strict=False, jit_options={"forceinline": True})(
    lambda word, n: lambda word, n: _nth_bit(word, n)
)
overload(bits.unsigned, strict=False, jit_options={"forceinline": True})(
    lambda index: lambda index: types.uint64(index)
)
