"""The vector instructions behind `jit.ranks`."""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from twostack.jit.native.emit import SCALARS, Emitter, Value
from twostack.jit.native.memory import Memory
from twostack.jit.ranks import FEW, MORE, rank_among

type_callable(rank_among)(lambda context: lambda values, row, keys, i, inclusive, found: types.int64)


@lower_builtin(rank_among, types.Array, types.int64, types.Array, types.int64, types.boolean, types.Array)  # type: ignore[untyped-decorator]
def _rank_among(context: Any, builder: Any, signature: Any, arguments: list[Value]) -> Value:
    values, keys, found = (Memory(context, builder, signature.args[k], arguments[k]) for k in (0, 2, 5))
    row, i, inclusive = arguments[1], arguments[3], arguments[4]
    wide, word = Emitter(builder, FEW), SCALARS[int]
    compare = builder.fcmp_ordered if values.kind is float else builder.icmp_signed
    wanted = keys.load(i, wide.type_of(keys.kind))
    among = [wide.splat(values.load(builder.add(row, word(j)), values.stored)) for j in range(MORE)]

    last, run = wide.splat(keys.load(builder.add(i, word(FEW - 1)), keys.stored)), wide.type_of(values.kind)
    runs = [values.load(builder.add(row, word(j)), run) for j in range(0, MORE, FEW)]
    passed = cgutils.alloca_once(builder, word)
    with builder.if_else(inclusive) as branches:
        for branch, op in zip(branches, ("<=", "<"), strict=True):
            with branch:
                below = [builder.zext(compare(op, value, wanted), wide.type_of(int)) for value in among]
                found.store(i, reduce(builder.add, below, wide.splat(row)))
                # The caller waits for this count, and it comes sooner this way than out of the sum above.
                masks = [builder.bitcast(compare(op, each, last), ir.IntType(FEW)) for each in runs]
                builder.store(reduce(builder.add, [builder.ctpop(builder.zext(mask, word)) for mask in masks]), passed)
    return builder.load(passed)
