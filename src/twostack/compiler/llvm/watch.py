"""Finding out whether any of many values is not ordinary, as `tracing.shortcuts` needs them to be."""

from collections.abc import Iterable

from twostack.compiler.llvm.builder import DOUBLE, Value
from twostack.compiler.llvm.operations import Lanes
from twostack.compiler.tracing.shortcuts import SMALL


class Watch:
    """Floats are multiplied in pairs and added up, since no such sum recovers from an infinity or a NaN."""

    def __init__(self, lanes: Lanes) -> None:
        self._lanes, self._waiting = lanes, list[Value]()
        self._floats, self._integers = (lanes.function.variable(lanes.constant(zero)) for zero in (0.0, 0))

    def add(self, values: Iterable[Value]) -> None:
        self._waiting += values

    def settle(self) -> None:
        """Take in the values so far. A product that overflows is a false alarm, which costs only time."""
        lanes, builder = self._lanes, self._lanes.builder
        floats = [value for value in self._waiting if value.type == lanes.wide(DOUBLE)]
        for value in self._waiting:
            if value.type != lanes.wide(DOUBLE):
                self._integers.set([builder.or_(*self._integers.get(), builder.add(value, lanes.constant(SMALL)))])
        if pairs := list(zip(floats[::2], [*floats[1::2], *floats[-1:]], strict=False)):
            total = builder.fmul(*pairs[0])
            for pair in pairs[1:]:
                total = lanes.instruction("fmuladd", [*pair, total])
            self._floats.set([builder.fadd(*self._floats.get(), total)])
        self._waiting = []

    def alarm(self) -> Value:
        self.settle()
        lanes, builder, (total,) = self._lanes, self._lanes.builder, self._floats.get()
        is_large = builder.icmp_unsigned(">=", *self._integers.get(), lanes.constant(2 * SMALL))
        return lanes.any_of([lanes.as_bool(is_large), *lanes.nans([builder.fsub(total, total)])])
