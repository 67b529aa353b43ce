"""The compiled fold: a Numba type that carries a program, and whose methods expand in place."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AttributeTemplate, bound_function, infer_getattr, signature
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox

from twostack.jit.fold import FAULTED, MISSING
from twostack.jit.native.emit import SCALARS, Emitter, Value
from twostack.jit.native.memory import Memory
from twostack.jit.program import Program
from twostack.jit.steps import Steps

Type = Any  # a Numba type


class _ProgramType(types.Type):  # type: ignore[misc]
    def __init__(self, program: Program | Steps, lanes: int) -> None:
        self.program: Any = program
        self.lanes = lanes
        super().__init__(f"{type(self).__name__}_{program.digest}_{lanes}")


class FoldType(_ProgramType):
    @property
    def state(self) -> "StateType":
        return StateType(self.program, self.lanes)


class StateType(_ProgramType):
    """Opaque to kernels."""


@register_model(StateType)
class _StateModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, state: StateType) -> None:
        fields = map(Emitter(None, state.lanes).type_of, state.program.fields)
        super().__init__(manager, state, ir.LiteralStructType(list(fields)))


register_model(FoldType)(models.OpaqueModel)
unbox(FoldType)(lambda fold, value, unboxer: NativeValue(unboxer.context.get_dummy_value()))
lower_constant(FoldType)(lambda context, builder, fold, value: context.get_dummy_value())


class Site(Emitter):
    """One call of a fold's method. Arrays come as `Memory`, tuples and states as lists, integers as int64."""

    def __init__(self, context: Any, builder: Any, fold: FoldType) -> None:
        super().__init__(builder, fold.lanes)
        self.context, self.fold, self.program = context, fold, fold.program

    def argument(self, numba_type: Type, value: Value) -> Any:
        if isinstance(numba_type, types.Array):
            return Memory(self.context, self.builder, numba_type, value)
        if isinstance(numba_type, types.BaseTuple):
            return list(map(self.argument, numba_type, cgutils.unpack_tuple(self.builder, value)))
        if isinstance(numba_type, StateType):
            return cgutils.unpack_tuple(self.builder, value)
        if isinstance(numba_type, types.Integer):
            return self.context.cast(self.builder, value, numba_type, types.int64)
        return value

    def _places(self, slot: Value, count: int) -> list[Value]:
        first = self.builder.mul(slot, slot.type(count * self.lanes))
        return [self.builder.add(first, slot.type(i * self.lanes)) for i in range(count)]

    def load_record(self, scratch: Memory, slot: Value, kinds: Sequence[type]) -> list[Value]:
        """Scratch memory is float64, and holds records with a word for each lane of each field."""
        values = []
        for place, kind in zip(self._places(slot, len(kinds)), kinds, strict=True):
            value = scratch.load(place, ir.IntType(self.lanes) if kind is bool else self.type_of(kind))
            values.append(self.builder.bitcast(value, self.type_of(kind)))
        return values

    def store_record(self, scratch: Memory, slot: Value, values: Sequence[Value]) -> None:
        for place, value in zip(self._places(slot, len(values)), values, strict=True):
            is_flag = value.type == self.type_of(bool)
            scratch.store(place, self.builder.bitcast(value, ir.IntType(self.lanes)) if is_flag else value)

    def with_presence(self, row: list[Value]) -> list[Value]:
        """From a row's values and any flags that mark it missing, its values and whether it is present."""
        builder, kinds, present = self.builder, self.program.kinds, self.constant(True)
        for value, kind in zip(row, kinds, strict=False):
            if kind is float:
                present = builder.and_(present, builder.fcmp_ordered("ord", value, value))
        for missing in row[len(kinds) :]:
            present = builder.and_(present, builder.not_(missing))
        return [*row[: len(kinds)], present]

    def unit(self, row: list[Value]) -> list[Value]:
        return self.run(self.program.unit, self.with_presence(row))

    def finalize(self, state: list[Value], least: Value) -> tuple[Value, Value, Value]:
        return self.outcome(*self.run(self.program.finalize, [*state, self.splat(least)]))

    def outcome(self, result: Value, present: Value, fault: Value) -> tuple[Value, Value, Value]:
        """The result as it is stored, whether it is missing, and whether it faulted."""
        builder = self.builder
        if result.type == self.type_of(float):  # a NaN's sign depends on the order of operands, so all become one NaN
            is_number = builder.and_(present, builder.fcmp_ordered("ord", result, result))
            result = builder.select(is_number, result, self.constant(math.nan))
        return result, builder.not_(present), fault


@infer_getattr
class _Methods(AttributeTemplate):  # type: ignore[misc]
    key = FoldType


STATE = object()


def method(returns: Type) -> Callable[[Callable[..., Any]], None]:
    """Make a function of a `Site` into a method of compiled folds. It `returns` a Numba type, or `STATE`."""

    def register(emit: Callable[..., Any]) -> None:
        key = f"twostack.fold.{emit.__name__}"

        def resolve(_: Any, fold: FoldType, arguments: tuple[Type, ...], keywords: Any) -> Any:
            return signature(fold.state if returns is STATE else returns, *map(types.unliteral, arguments))

        def lower(context: Any, builder: Any, called: Any, values: list[Value]) -> Value:
            site = Site(context, builder, called.args[0])
            result = emit(site, *map(site.argument, called.args[1:], values[1:]))
            if returns is STATE:
                return cgutils.make_anonymous_struct(builder, result)
            return context.get_dummy_value() if result is None else result

        setattr(_Methods, f"resolve_{emit.__name__}", bound_function(key)(resolve))
        lower_builtin(key, FoldType, types.VarArg(types.Any))(lower)

    return register


@method(STATE)
def empty(site: Site) -> list[Value]:
    return list(map(site.constant, site.program.empty))


@method(STATE)
def combine(site: Site, older: list[Value], newer: list[Value]) -> list[Value]:
    return site.run(site.program.combine, older + newer)


@method(STATE)
def read(site: Site, columns: list[Memory], row: Value) -> list[Value]:
    return site.unit([column.widened(column.load(row, column.stored)) for column in columns])


@method(types.int64)
def write(site: Site, out: list[Memory], row: Value, state: list[Value], least: Value) -> Value:
    result, missing, fault = site.finalize(state, least)
    for array, value in zip(out, (result, missing), strict=False):
        array.store(row, array.narrowed(value))
    word, select = SCALARS[int], site.builder.select
    return site.builder.or_(select(fault, word(FAULTED), word(0)), select(missing, word(MISSING), word(0)))


@method(STATE)
def load(site: Site, stack: Memory, slot: Value) -> list[Value]:
    return site.load_record(stack, slot, site.program.fields)


@method(types.void)
def store(site: Site, stack: Memory, slot: Value, state: list[Value]) -> None:
    site.store_record(stack, slot, state)


@method(types.boolean)
def faulted(site: Site, state: list[Value]) -> Value:
    return site.run(site.program.faulted, state)[0]
