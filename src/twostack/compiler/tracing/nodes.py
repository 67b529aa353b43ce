"""Straight-line arithmetic on float64, int64 and bool, each distinct operation recorded once."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class UncompilableError(Exception):
    """The aggregate must run in Python. The message says why."""


class Node(NamedTuple):
    """An operation on earlier nodes. `detail` is a constant's value, an input's name or a function's."""

    op: str
    kind: type
    operands: tuple[int, ...] = ()
    detail: Any = None


class Code(NamedTuple):
    """A function: its nodes in order, with inputs named by position, and which nodes it returns."""

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]


class Graph:
    """Nodes by number. It simplifies only what decides which fields a state needs; LLVM does the rest."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[str, int] = {}
        self._never_nan: set[int] = set()
        self.false, self.true = self.constant(False), self.constant(True)

    def add(self, op: str, kind: type, *operands: int, detail: Any = None) -> int:
        node = Node(op, kind, operands, detail)
        number = self._numbers.setdefault(repr(node), len(self.nodes))  # repr tells 0.0 from -0.0
        if number == len(self.nodes):
            self.nodes.append(node)
        return number

    def constant(self, value: float) -> int:
        if type(value) is int and not -(2**63) <= value < 2**63:
            raise UncompilableError(f"the integer {value} is beyond 64 bits")
        return self.add("constant", type(value), detail=value)

    def input(self, name: object, kind: type, *, never_nan: bool = False) -> int:
        number = self.add("input", kind, detail=name)
        if never_nan:
            self._never_nan.add(number)
        return number

    def value_of(self, number: int) -> Any:
        """A constant's value, or None."""
        return self.nodes[number].detail if self.nodes[number].op == "constant" else None

    def is_never_nan(self, number: int) -> bool:
        op, kind, operands, detail = self.nodes[number]
        if op == "select" and number not in self._never_nan and all(map(self.is_never_nan, operands[1:])):
            self._never_nan.add(number)
        return kind is not float or number in self._never_nan or (op == "constant" and detail == detail)

    def _is_never_zero(self, number: int) -> bool:
        """Recognises constants, and the guarded divisor `where(x > 0, x, 1)`."""
        op, _, operands, _ = self.nodes[number]
        if op != "select":
            return bool(self.value_of(number))
        test = self.nodes[operands[0]]
        is_positive = test.op == "lt" and self.value_of(test.operands[0]) == 0 and test.operands[1] == operands[1]
        return is_positive and self._is_never_zero(operands[2])

    def equal(self, a: int, b: int) -> int:
        if a == b and self.is_never_nan(a):
            return self.true
        if self.value_of(b) == 0 and self._is_never_zero(a):
            return self.false
        return self.add("eq", bool, a, b)

    def negate(self, a: int) -> int:
        if a in (self.false, self.true):
            return self.true if a == self.false else self.false
        return self.nodes[a].operands[0] if self.nodes[a].op == "not" else self.add("not", bool, a)

    def either(self, a: int, b: int) -> int:
        return self.select(a, self.true, b)

    def both(self, a: int, b: int) -> int:
        return self.select(a, b, self.false)

    def select(self, condition: int, a: int, b: int) -> int:
        if condition == self.true or a == b:
            return a
        if condition == self.false:
            return b
        if (a, b) == (self.true, self.false):
            return condition
        return self.add("select", self.nodes[a].kind, condition, a, b)

    def behind(self, outputs: Sequence[int], *, until: Sequence[int] = ()) -> list[int]:
        """These nodes and all that they are computed from, in order."""
        needed = set(outputs)
        for number in reversed(range(len(self.nodes))):
            if number in needed and number not in until:
                needed.update(self.nodes[number].operands)
        return sorted(needed)

    def ahead(self, inputs: Sequence[int]) -> set[int]:
        """These nodes and all that are computed from them."""
        reached = set(inputs)
        for number, node in enumerate(self.nodes):
            if not reached.isdisjoint(node.operands):
                reached.add(number)
        return reached

    def extract(self, inputs: Sequence[int], outputs: Sequence[int]) -> Code:
        """The function from some nodes to others."""
        renumbered = {old: new for new, old in enumerate(self.behind(outputs, until=inputs))}

        def moved(old: int) -> Node:
            node = self.nodes[old]
            if old in inputs:
                return Node("input", node.kind, detail=inputs.index(old))
            return node._replace(operands=tuple(renumbered[operand] for operand in node.operands))

        return Code(tuple(map(moved, renumbered)), tuple(renumbered[number] for number in outputs))

    def inline(self, code: Code, inputs: Sequence[int]) -> list[int]:
        """Call a function on these nodes."""
        made: list[int] = []
        for op, kind, numbers, detail in code.nodes:
            operands = [made[number] for number in numbers]
            if op == "select":
                made.append(self.select(*operands))
            else:
                made.append(inputs[detail] if op == "input" else self.add(op, kind, *operands, detail=detail))
        return [made[number] for number in code.outputs]
