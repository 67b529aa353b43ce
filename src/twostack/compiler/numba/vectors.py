"""Searching and shifting a short array of words as one vector. Unlike a loop or `memmove`, that has no branch."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LENGTH = 32
_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, LENGTH)


def _spread(builder: Any, word: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), word, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LENGTH)(None))


def _pointer(builder: Any, items: Any, first: Any) -> Any:
    return builder.bitcast(builder.gep(items, [first]), _VECTOR.as_pointer())


def _count_below(typing: Any, items: Any, first: Any, limit: Any) -> Any:
    """How many items of the array that begins at `items[first]` are less than the limit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        items, first, limit = values
        array = builder.load(_pointer(builder, items, first), align=8)
        flags = builder.icmp_signed("<", array, _spread(builder, limit))
        return builder.zext(builder.ctpop(builder.bitcast(flags, ir.IntType(LENGTH))), _WORD)

    return types.int64(items, types.int64, types.int64), emit


def _splice(typing: Any, items: Any, first: Any, place: Any, offset: Any, change: Any) -> Any:
    """In that array, make each item from `place` on the one `offset` after it, plus `change`.

    It reads as far beyond the array as the offset goes.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        items, first, place, offset, change = values
        here, there = (_pointer(builder, items, start) for start in (first, builder.add(first, offset)))
        moved = builder.add(builder.load(there, align=8), _spread(builder, change))
        stays = builder.icmp_signed("<", _VECTOR(list(range(LENGTH))), _spread(builder, place))
        builder.store(builder.select(stays, builder.load(here, align=8), moved), here, align=8)

    return types.void(items, *[types.int64] * 4), emit


count_below, splice = intrinsic(_count_below), intrinsic(_splice)
