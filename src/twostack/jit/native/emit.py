"""A program's steps as LLVM instructions, on one state or on a vector of them."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from twostack.jit.graph import Code, Node

Value = Any  # an LLVM value

SCALARS = {float: ir.DoubleType(), int: ir.IntType(64), bool: ir.IntType(1)}
I32 = ir.IntType(32)

_ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "neg": "fneg"}
_ON_INTEGERS = {"div": "sdiv", "rem": "srem", "and": "and_", "or": "or_", "not": "not_", "shift_right": "ashr"}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "=="}
_INSTRUCTIONS = {"sqrt", "fabs", "copysign", "floor", "ceil", "trunc", "rint"}  # exact, so the CPU's will do


class Emitter:
    """Writes instructions that work on `lanes` values at once. It never sets a fast-math flag."""

    def __init__(self, builder: Any, lanes: int) -> None:
        self.builder = builder
        self.lanes = lanes

    def wide(self, scalar: Any) -> Any:
        return scalar if self.lanes == 1 else ir.VectorType(scalar, self.lanes)

    def type_of(self, kind: type) -> Any:
        return self.wide(SCALARS[kind])

    def constant(self, value: float, scalar: Any = None) -> Value:
        one = ir.Constant(scalar or SCALARS[type(value)], value)
        return one if self.lanes == 1 else ir.Constant(self.wide(one.type), [one] * self.lanes)

    def splat(self, value: Value) -> Value:
        if self.lanes == 1:
            return value
        first = self.builder.insert_element(ir.Constant(self.wide(value.type), None), value, I32(0))
        return self.shuffle(first, first, [0] * self.lanes)

    def shuffle(self, a: Value, b: Value, order: list[int]) -> Value:
        return self.builder.shuffle_vector(a, b, ir.Constant(self.wide(I32), order))

    def lane(self, value: Value, lane: int) -> Value:
        return value if self.lanes == 1 else self.builder.extract_element(value, I32(lane))

    def from_lanes(self, values: Sequence[Value]) -> Value:
        if self.lanes == 1:
            return values[0]
        vector = ir.Constant(self.wide(values[0].type), None)
        for lane, value in enumerate(values):
            vector = self.builder.insert_element(vector, value, I32(lane))
        return vector

    def any_lane(self, flags: Value) -> Value:
        bits = self.builder.bitcast(flags, ir.IntType(self.lanes))
        return self.builder.icmp_unsigned("!=", bits, bits.type(0))

    def call(self, name: str, returns: Any, arguments: Sequence[Value], *attributes: str) -> Value:
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        for attribute in attributes:
            function.attributes.add(attribute)
        return self.builder.call(function, arguments)

    def run(self, code: Code, inputs: Sequence[Value]) -> list[Value]:
        values: list[Value] = []
        for node in code.nodes:
            operands = [values[number] for number in node.operands]
            on_floats = bool(operands) and code.nodes[node.operands[0]].kind is float
            values.append(inputs[node.detail] if node.op == "input" else self._operate(node, operands, on_floats))
        return [values[number] for number in code.outputs]

    def _operate(self, node: Node, operands: list[Value], on_floats: bool) -> Value:
        builder, result = self.builder, self.type_of(node.kind)
        each_lane = ([self.lane(operand, lane) for operand in operands] for lane in range(self.lanes))
        match node.op:
            case "constant":
                return self.constant(node.detail)
            case "lt" | "le" | "eq":
                return (builder.fcmp_ordered if on_floats else builder.icmp_signed)(_COMPARISONS[node.op], *operands)
            case "to_float":
                return builder.sitofp(*operands, result)
            case "to_int":
                return builder.fptosi(*operands, result)
            case "mul_overflows":
                return self.from_lanes([builder.extract_value(builder.smul_with_overflow(*x), 1) for x in each_lane])
            case "call" if node.detail in _INSTRUCTIONS:
                return self.call(
                    f"llvm.{node.detail}.{'' if self.lanes == 1 else f'v{self.lanes}'}f64", result, operands
                )
            case "call":  # nobuiltin: LLVM would turn pow(x, 2) into x * x, which rounds differently
                attributes = "nobuiltin", "readnone", "nounwind"
                return self.from_lanes([self.call(node.detail, SCALARS[float], x, *attributes) for x in each_lane])
            case op:
                return getattr(builder, (_ON_FLOATS if on_floats else _ON_INTEGERS).get(op, op))(*operands)
