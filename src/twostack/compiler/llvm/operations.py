"""A program's arithmetic as LLVM instructions, on one state or on a vector of them. No fast-math flag is ever set.

A bool is a word with all its bits alike, as AVX2's comparisons give. LLVM's own flags would be repacked at each step.
"""

from collections.abc import Sequence
from functools import partial, reduce

from llvmlite import ir

from twostack.compiler.llvm.builder import DOUBLE, FLAG, I32, WORD, Function, Memory, Type, Value, Word
from twostack.compiler.llvm.machine import HAS_FMA, HAS_MASKS, c_function
from twostack.compiler.tracing.nodes import Code, Node
from twostack.compiler.tracing.program import ONE
from twostack.compiler.tracing.shortcuts import SMALL

SCALARS = {float: DOUBLE, int: WORD, bool: WORD}

_ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "neg": "fneg"}
_ON_INTEGERS = {"div": "sdiv", "rem": "srem", "and": "and_", "or": "or_", "shift_right": "ashr"}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "=="}
_INSTRUCTIONS = {"sqrt", "fabs", "copysign", "floor", "ceil", "trunc", "rint"}  # exact, so the CPU's will do


class Lanes:
    """Emits instructions that work on `width` values at once. One lane is a scalar."""

    def __init__(self, function: Function, width: int, parameters: Memory | None = None) -> None:
        self.function, self.builder, self.width = function, function.builder, width
        self._parameters, self._loaded = parameters, {}  # type: ignore[var-annotated]
        self._uniform: dict[Value, Value] = {}

    def parameter(self, place: int) -> Value:
        assert self._parameters
        if place not in self._loaded:
            with self.function.at_start():
                self._loaded[place] = self.splat(self._parameters.load(place))
        return self._loaded[place]

    def wide(self, scalar: Type) -> Type:
        return scalar if self.width == 1 else ir.VectorType(scalar, self.width)

    def constant(self, value: float) -> Value:
        one = ir.Constant(SCALARS[type(value)], -value if type(value) is bool else value)
        return one if self.width == 1 else ir.Constant(self.wide(one.type), [one] * self.width)

    def splat(self, value: Value) -> Value:
        if self.width == 1:
            return value
        first = self.builder.insert_element(ir.Constant(self.wide(value.type), None), value, I32(0))
        vector = self.shuffle(first, first, [0] * self.width)
        self._uniform[vector] = value
        return vector

    def shuffle(self, a: Value, b: Value, order: Sequence[int]) -> Value:
        return self.builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(order)), list(order)))

    def transposed(self, a: Value, b: Value) -> list[Value]:
        """Each square of two lanes of the two vectors, transposed."""
        width = self.width
        return [self.shuffle(a, b, [k + width * (i % 2) + (i & -2) for i in range(width)]) for k in (0, 1)]

    def lane(self, value: Value, lane: int) -> Value:
        return value if self.width == 1 else self.builder.extract_element(value, I32(lane))

    def from_lanes(self, values: Sequence[Value]) -> Value:
        if self.width == 1:
            return values[0]
        vector = ir.Constant(self.wide(values[0].type), None)
        for lane, value in enumerate(values):
            vector = self.builder.insert_element(vector, value, I32(lane))
        return vector

    def as_bool(self, flag: Value) -> Value:
        return self.builder.sext(flag, self.wide(WORD))

    def as_flag(self, condition: Value) -> Value:
        return (
            condition.operands[0]
            if _is_fresh(condition)
            else self.builder.icmp_signed("<", condition, self.constant(0))
        )

    def logic(self, op: str, *conditions: Value) -> Value:
        """`and_`, `or_` or `not_`. On flags if all are fresh from comparisons, or the processor has mask registers."""
        operate = getattr(self.builder, op)
        if (HAS_MASKS and self.width > 1) or all(map(_is_fresh, conditions)):
            return self.as_bool(operate(*map(self.as_flag, conditions)))
        return operate(*conditions)

    def any_of(self, conditions: Sequence[Value]) -> Value:
        return reduce(partial(self.logic, "or_"), conditions) if conditions else self.constant(False)

    def bits(self, condition: Value) -> Word:
        """A bit for each lane."""
        packed = self.builder.bitcast(self.as_flag(condition), ir.IntType(self.width))
        return Word(self.builder, self.builder.zext(packed, WORD))

    def from_bits(self, bits: Word) -> Value:
        return self.as_bool(
            self.builder.bitcast(self.builder.trunc(bits.value, ir.IntType(self.width)), self.wide(FLAG))
        )

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        """A condition that all lanes share makes a branch, which costs the vector units nothing."""
        if condition in self._uniform:
            return self.builder.select(self.builder.icmp_signed("<", self._uniform[condition], WORD(0)), a, b)
        return self.builder.select(self.as_flag(condition), a, b)

    def differ(self, a: Value, b: Value) -> Value:
        """In any bit."""
        return self.as_bool(self.builder.icmp_signed("!=", *[self.builder.bitcast(x, self.wide(WORD)) for x in (a, b)]))

    def nans(self, floats: Sequence[Value]) -> list[Value]:
        """Conditions of which some holds if any is NaN. One comparison tests two."""
        pairs = zip(floats[::2], [*floats[1::2], *floats[-1:]], strict=False)
        return [self.as_bool(self.builder.fcmp_unordered("uno", a, b)) for a, b in pairs]

    def run(self, code: Code, inputs: Sequence[Value]) -> list[Value]:
        values: list[Value] = []
        spare = _spare_additions(code)
        for number, node in enumerate(code.nodes):
            operands = [values[operand] for operand in node.operands]
            if node.op == "input":
                values.append(inputs[node.detail])
            elif number in spare:
                a, b = operands
                values.append(self.add_aside(a, self.builder.fneg(b) if node.op == "sub" else b))
            else:
                values.append(self._operate(node, operands, [code.nodes[operand] for operand in node.operands]))
        return [values[number] for number in code.outputs]

    def add_aside(self, a: Value, b: Value) -> Value:
        """`a + b` as `b * 1 + a`, which is exact, on a multiplier that would stand idle. It is slower to finish."""
        if self.width == 1 or not HAS_FMA or not self._parameters:
            return self.builder.fadd(a, b)
        return self.instruction("fma", [b, self.parameter(ONE), a])

    def instruction(self, name: str, operands: list[Value]) -> Value:
        suffix = "f64" if self.width == 1 else f"v{self.width}f64"
        return self.function.call(f"llvm.{name}.{suffix}", self.wide(DOUBLE), operands)

    def _to_float(self, whole: Value, *, is_small: bool) -> Value:
        """AVX2 has no such instruction. But a float whose last bit is worth 1 has an integer in its low bits."""
        builder = self.builder
        if self.width == 1 or HAS_MASKS:
            return builder.sitofp(whole, self.wide(DOUBLE))

        def exactly(small: Value, worth: float) -> Value:
            origin = self.constant(3.0 * SMALL * worth)
            return builder.fsub(
                builder.bitcast(builder.add(small, builder.bitcast(origin, small.type)), origin.type), origin
            )

        if is_small:
            return exactly(whole, 1.0)
        high, low = builder.ashr(whole, self.constant(32)), builder.and_(whole, self.constant(2**32 - 1))
        return builder.fadd(exactly(high, 2.0**32), exactly(low, 1.0))

    def _operate(self, node: Node, operands: list[Value], sources: list[Node]) -> Value:
        builder, on_floats = self.builder, bool(sources) and sources[0].kind is float
        each_lane = ([self.lane(operand, lane) for operand in operands] for lane in range(self.width))
        match node.op:
            case "constant":
                return self.constant(node.detail)
            case "parameter":
                return self.parameter(node.detail)
            case "select" if node.kind is bool:
                condition, a, b = operands
                constants = [source.detail if source.op == "constant" else None for source in sources]
                if constants[1] is True or constants[2] is False:
                    return self.logic("or_", condition, b) if constants[1] is True else self.logic("and_", condition, a)
                otherwise = self.logic("and_", self.logic("not_", condition), b)
                return self.logic("or_", self.logic("and_", condition, a), otherwise)
            case "not":
                return self.logic("not_", *operands)
            case "select":
                return self.select(*operands)
            case "lt" | "le" | "eq":
                compare = builder.fcmp_ordered if on_floats else builder.icmp_signed
                return self.as_bool(compare(_COMPARISONS[node.op], *operands))
            case "to_float" | "small_to_float":
                return self._to_float(*operands, is_small=node.op != "to_float")
            case "to_int":
                return builder.fptosi(*operands, self.wide(WORD))
            case "mul_overflows":
                flags = [builder.extract_value(builder.smul_with_overflow(*pair), 1) for pair in each_lane]
                return self.as_bool(self.from_lanes(flags))
            case "call" if node.detail in _INSTRUCTIONS:
                return self.instruction(node.detail, operands)
            case "call":
                name = c_function(node.detail)
                return self.from_lanes([self.function.call(name, DOUBLE, x, "readnone", "nounwind") for x in each_lane])
            case op:
                return getattr(builder, (_ON_FLOATS if on_floats else _ON_INTEGERS).get(op, op))(*operands)


def _is_fresh(condition: Value) -> bool:
    return getattr(condition, "opname", None) == "sext"


def _spare_additions(code: Code) -> list[int]:
    """Those to `add_aside`."""
    floats = {k: node for k, node in enumerate(code.nodes) if node.kind is float}
    varying = {k: node for k, node in floats.items() if all(code.nodes[x].op != "constant" for x in node.operands)}
    additions = [k for k, node in varying.items() if node.op in ("add", "sub")]
    surplus = len(additions) - sum(node.op in ("mul", "select") for node in varying.values())
    inner = [k for k in additions if k not in code.outputs]  # the next row waits for the outputs
    return inner[1::2][: max(surplus + 1, 0) // 2]  # every other one, until the two kinds of unit have as much to do
