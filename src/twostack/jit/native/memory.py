"""Hand-made loads and stores, which obey Numba's bounds checking when it is on."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from twostack.jit.native.emit import SCALARS, Value


def _as_wide_as(value: Value, scalar: Any) -> Any:
    return ir.VectorType(scalar, value.type.count) if isinstance(value.type, ir.VectorType) else scalar


class Memory:
    """A contiguous array, read and written as floats, integers and bools, one or a vector at a time."""

    def __init__(self, context: Any, builder: Any, numba_type: Any, value: Value) -> None:
        assert numba_type.layout in "CF", "hand-made loads and stores need contiguous arrays"
        self._context, self._builder, self._dtype = context, builder, numba_type.dtype
        self._array = context.make_array(numba_type)(context, builder, value)
        self.stored = context.get_data_type(numba_type.dtype)
        self.kind = bool if self._dtype == types.boolean else float if self._dtype in types.real_domain else int

    def check(self, index: Value) -> None:
        if self._context.enable_boundscheck:
            cgutils.do_boundscheck(self._context, self._builder, index, self._array.nitems)

    def address(self, index: Value, as_type: Any) -> Value:
        """Unchecked."""
        return self._builder.bitcast(self._builder.gep(self._array.data, [index]), as_type.as_pointer())

    def _checked_address(self, index: Value, as_type: Any) -> Value:
        self.check(index)
        self.check(self._builder.add(index, index.type(getattr(as_type, "count", 1) - 1)))
        return self.address(index, as_type)

    def load(self, index: Value, as_type: Any) -> Value:
        return self._builder.load(self._checked_address(index, as_type), align=1)

    def store(self, index: Value, value: Value) -> None:
        self._builder.store(value, self._checked_address(index, value.type), align=1)

    def widened(self, value: Value) -> Value:
        """Stored values as the program's float64, int64 or bool."""
        builder = self._builder
        if self.kind is bool:
            return builder.icmp_unsigned("!=", value, ir.Constant(value.type, None))
        extend = builder.fpext if self.kind is float else builder.sext if self._dtype.signed else builder.zext
        return extend(value, _as_wide_as(value, SCALARS[self.kind]))

    def narrowed(self, value: Value) -> Value:
        convert = {bool: self._builder.zext, float: self._builder.fptrunc, int: self._builder.trunc}[self.kind]
        return convert(value, _as_wide_as(value, self.stored))
