"""The vector instructions behind `compiler.ranks`."""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from twostack.compiler.ranks import FEW, MORE, rank_among

type_callable(rank_among)(lambda context: lambda values, row, keys, i, inclusive, found: types.int64)

_WORD, _I32 = ir.IntType(64), ir.IntType(32)


@lower_builtin(rank_among, types.Array, types.int64, types.Array, types.int64, types.boolean, types.Array)  # type: ignore[untyped-decorator]
def _rank_among(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
    def pointer(argument: int, first: Any, offset: int, count: int = 1) -> Any:
        array = context.make_array(signature.args[argument])(context, builder, arguments[argument])
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, builder.add(first, _WORD(offset + count - 1)), array.nitems)
        item = builder.gep(array.data, [builder.add(first, _WORD(offset))])
        vector = ir.VectorType(context.get_data_type(signature.args[argument].dtype), count)
        return item if count == 1 else builder.bitcast(item, vector.as_pointer())

    def splat(value: Any) -> Any:
        first = builder.insert_element(ir.VectorType(value.type, FEW)(None), value, _I32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_I32, FEW)(None))

    row, i, inclusive = arguments[1], arguments[3], arguments[4]
    compare = builder.fcmp_ordered if signature.args[0].dtype == types.float64 else builder.icmp_signed
    keys, last = builder.load(pointer(2, i, 0, FEW), align=1), splat(builder.load(pointer(2, i, FEW - 1)))
    among = [splat(builder.load(pointer(0, row, j))) for j in range(MORE)]
    runs = [builder.load(pointer(0, row, j, FEW), align=1) for j in range(0, MORE, FEW)]
    passed = cgutils.alloca_once(builder, _WORD)
    with builder.if_else(inclusive) as branches:
        for branch, op in zip(branches, ("<=", "<"), strict=True):
            with branch:
                below = [builder.zext(compare(op, value, keys), ir.VectorType(_WORD, FEW)) for value in among]
                builder.store(reduce(builder.add, below, splat(row)), pointer(5, i, 0, FEW), align=1)
                # The caller waits for this count, and it comes sooner this way than out of the sum above.
                masks = [builder.bitcast(compare(op, each, last), ir.IntType(FEW)) for each in runs]
                builder.store(reduce(builder.add, [builder.ctpop(builder.zext(x, _WORD)) for x in masks]), passed)
    return builder.load(passed)
