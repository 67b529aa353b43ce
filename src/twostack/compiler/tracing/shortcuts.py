"""What dense steps can leave out, since numbers are nearly always *ordinary*: floats finite, and integers small.

A shortcut names the values that it relies on, and the loop *watches* those. A block in which one proves not to be
ordinary is done again without shortcuts, so no result's bits depend on them.
"""

import operator
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from twostack.compiler.tracing.nodes import Graph

SMALL = 2**51
"""An ordinary integer is from -SMALL up to SMALL."""

_COMPARISONS = {"lt": operator.lt, "le": operator.le, "eq": operator.eq}


class Shortened(NamedTuple):
    outputs: list[int]
    watched: list[int]


def signed_zeros(graph: Graph, results: Sequence[int], made: Mapping[int, Sequence[int]]) -> tuple[set[int], set[int]]:
    """The floats that can be -0.0, and those of which a result can tell whether they are.

    `made` has the nodes that each input of a state can hold.
    """
    nodes = graph.nodes
    possible: set[int] = set()

    def can_be(number: int) -> bool:
        op, _, operands, detail = nodes[number]
        if op == "constant":
            return repr(detail) == "-0.0"
        if op in ("add", "sub"):
            return operands[0] in possible and (operands[1] in possible if op == "add" else operands[0] != operands[1])
        if op == "select" or number in made:
            return not possible.isdisjoint(made.get(number, operands[1:]))
        return op != "to_float"

    def telling(number: int) -> Sequence[int]:
        op, _, operands, _ = nodes[number]
        if op == "div" or op == "call":  # these can make much of a zero's sign
            return operands if number in shown else operands[op == "div" :]
        if number not in shown or op in _COMPARISONS:
            return ()
        sure = [operand for operand in operands if operand not in possible]
        return sure if op == "add" and sure else made.get(number, operands)

    shown, floats = set(results), [number for number, node in enumerate(nodes) if node.kind is float]
    while more := {number for number in floats if can_be(number)} - possible:
        possible |= more
    while more := {operand for number in reversed(floats) for operand in telling(number)} - shown:
        shown |= more
    return possible, shown


class Shortcuts:
    """Rewrites code about a `row`. Only nodes that `vary` between lanes are taken to be ordinary."""

    def __init__(
        self, graph: Graph, row: Sequence[int], vary: Collection[int], zeros: tuple[set[int], set[int]]
    ) -> None:
        self._graph, self._row, self._vary, (self._can_be_minus, self._shows_sign) = graph, row, vary, zeros

    def through(self, outputs: Sequence[int]) -> Shortened:
        self._watched: list[int] = []
        new: dict[int, int] = {}
        for number in self._graph.behind(outputs):
            op, kind, old, detail = self._graph.nodes[number]
            operands = [new[operand] for operand in old]
            if op == "select":
                new[number] = self._graph.select(*operands)
            elif op == "not":
                new[number] = self._graph.negate(*operands)
            elif operands and (short := self._shorter(number, operands[0], operands[-1])) is not None:
                new[number] = short
            else:
                new[number] = self._graph.add(op, kind, *operands, detail=detail)
        return Shortened([new[number] for number in outputs], self._watched)

    def _relying(self, on: int, value: float) -> int:
        if self._graph.nodes[on].kind is float:
            self._watched.append(on)
        return self._graph.constant(value)

    def _shorter(self, number: int, a: int, b: int) -> int | None:
        graph, (op, kind, old, _) = self._graph, self._graph.nodes[number]
        if op in _COMPARISONS and None not in (known := (graph.value_of(a), graph.value_of(b))):
            return graph.constant(_COMPARISONS[op](*known))
        if op == "to_float" and graph.value_of(a) is not None:
            return graph.constant(float(graph.value_of(a)))
        if number not in self._vary:
            return None
        if op == "to_float" and a in self._row:
            self._watched.append(a)
            return graph.add("small_to_float", float, a)
        if op == "to_int" and graph.nodes[a].op == "small_to_float":
            return graph.nodes[a].operands[0]
        if a == b and op in ("sub", "xor", "eq"):
            return self._relying(a, True if op == "eq" else kind())
        for x, other, was in (a, b, old[0]), (b, a, old[-1]):
            constant = graph.value_of(other)
            if op in _COMPARISONS and constant is not None:
                if abs(constant) > (SMALL if graph.nodes[x].op == "small_to_float" else sys.float_info.max):
                    return self._relying(x, _COMPARISONS[op](*((0, constant) if x == a else (constant, 0))))
            elif constant == 0 and op == "add" and (number not in self._shows_sign or was not in self._can_be_minus):
                return x
            elif constant == 0 and op in ("mul", "and") and number not in self._shows_sign:
                return self._relying(x, kind())
        return None


def spoilers(graph: Graph, number: int) -> set[int]:
    """The nodes that must be finite if this one is, itself included."""
    found = {number}
    for each in reversed(graph.behind([number])):
        op, kind, operands, detail = graph.nodes[each]
        if (
            each in found
            and kind is float
            and (op in ("add", "sub", "mul", "div", "neg") or detail in ("sqrt", "fabs"))
        ):
            found.update(operands[: 1 if op == "div" else 2])
    return found


def fewest(graph: Graph, watched: list[int], lasting: dict[int, int]) -> tuple[list[int], list[int]]:
    """Which of the watched nodes, and which of some fields that cost nothing to watch, vouch for all those nodes."""
    left, nodes, fields = set(watched), [], []
    for field, node in lasting.items():
        if left & (vouched := spoilers(graph, node)):
            fields.append(field)
            left -= vouched
    while left:
        nodes.append(max(left))
        left -= spoilers(graph, nodes[-1])
    return nodes, fields
