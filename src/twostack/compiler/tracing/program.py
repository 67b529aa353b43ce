"""Turning an aggregate into straight-line code on a fixed set of fields.

A state is any nest of tuples, numbers and None, and its *shape* may vary: `(0, 0)` when empty, `(1.5, 1)` later. Each
number in each shape has a *slot*, and a flag says which shape a state has. We trace `combine` on the shapes seen so
far until no new one appears. On the way we learn which slots are constant and which are always equal; the rest,
if a result depends on them, are the fields.
"""

import hashlib
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

from twostack.compiler.tracing.nodes import Code, Graph, Node, UncompilableError
from twostack.compiler.tracing.paths import FAULT, Fork, Outputs, Path, explore, leaves, merge
from twostack.compiler.tracing.symbols import Symbol, is_number, kind_of
from twostack.data.kinds import Kinds

MOST_SHAPES = 12
LEAST, ONE, FIRST_OWN = range(3)
"""What a compiled program is told when it runs: `min_periods`, a 1.0 that LLVM cannot see, and its `parameters`."""

_COUNT = (0,), float  # the slot in which `Counted` counts

Shape = Any  # None, float, int, bool, or (a tuple type, *the shapes of its items)


@dataclass(frozen=True, eq=False)
class Program:
    """A counted aggregate for columns of given kinds. A fault in any step stays with the state that it made."""

    kinds: Kinds
    tags: tuple[str, ...]
    """What the last columns hold."""
    fields: Kinds
    empty: tuple[float, ...]
    unit: Code
    """(*values, is present) -> fields"""
    combine: Code
    """(*older fields, *newer fields) -> fields"""
    finalize: Code
    """fields -> (fault, then each result and whether it is present)"""
    faulted: Code
    """fields -> (fault,)"""
    shape: Shape = field(default=None, repr=False)
    """How the results make up what the aggregate returns. A tuple has a result of its own, before its items'."""
    slots: Any = field(default=None, repr=False)
    """If it was traced `whole`: the layout of its states, and the slot that each field holds. See `states.py`."""
    forgets_after: int = field(default=0, repr=False)
    """That of the aggregate."""
    count: int = field(default=0, repr=False)
    """The field that counts the present rows."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    @cached_property
    def results(self) -> Kinds:
        return tuple([self.finalize.nodes[node].kind for node in self.finalize.outputs[1::2]])

    @cached_property
    def _digest(self) -> bytes:
        return hashlib.sha256(repr(self).encode()).digest()

    @cached_property
    def _steps(self) -> tuple[Code, ...]:
        return self.unit, self.combine, self.finalize, self.faulted

    @cached_property
    def outlines(self) -> frozenset[Hashable]:
        """How each field starts and is computed, though not from which fields. Equal ones have equal outlines."""

        def outputs(code: Code) -> list[int]:
            hashes: list[int] = []
            for op, kind, operands, detail in code.nodes:
                name = None if op == "input" and code is self.combine else repr(detail)
                hashes.append(hash((op, kind, name, *[hashes[operand] for operand in operands])))
            return [hashes[node] for node in code.outputs]

        return frozenset(zip(map(repr, self.empty), outputs(self.unit), outputs(self.combine), strict=True))

    @cached_property
    def parameters(self) -> tuple[float, ...]:
        """Its floats, but for those that code can be simplified with."""
        constants = [node.detail for code in self._steps for node in code.nodes if node[:2] == ("constant", float)]
        return tuple(dict.fromkeys(x for x in constants if math.isfinite(x) and x not in (0, 1, 2**63, -(2**63))))

    @cached_property
    def general(self) -> "Program":
        """The same, but told its `parameters` when it runs: one compiled loop serves every `alpha` of `ewma`."""

        def lifted(node: Node) -> Node:
            is_parameter = node[:2] == ("constant", float) and node.detail in self.parameters
            return (
                Node("parameter", float, detail=FIRST_OWN + self.parameters.index(node.detail))
                if is_parameter
                else node
            )

        unit, combine, finalize, faulted = (x._replace(nodes=tuple(map(lifted, x.nodes))) for x in self._steps)
        steps = unit, combine, finalize, faulted
        return Program(self.kinds, self.tags, self.fields, self.empty, *steps, count=self.count)


class _Fact(NamedTuple):
    """What holds of a slot in every state."""

    kind: type
    constant: str | None
    never_nan: bool
    field: Hashable  # the first slot that always has the same value


@dataclass
class _Layout:
    shapes: list[Shape] = field(default_factory=list)
    facts: dict[Hashable, _Fact] = field(default_factory=dict)
    constants: dict[Hashable, float] = field(default_factory=dict)

    def slot(self, path: Path, side: str, name: Hashable) -> Any:
        fact = self.facts[name]
        if fact.constant is not None:
            return self.constants[name]
        return Symbol(path, path.graph.input((side, fact.field), fact.kind, never_nan=fact.never_nan))

    def any_state(self, path: Path, side: str) -> Any:
        """A state of whichever shape this path decides on."""

        def build(shape: Shape, at: tuple[int, ...]) -> Any:
            if isinstance(shape, tuple):
                return tuple.__new__(shape[0], [build(item, (*at, i)) for i, item in enumerate(shape[1:])])
            return shape and self.slot(path, side, (at, shape))

        path.fault_if(_symbol(path, self.slot(path, side, FAULT)).node)
        number = next((k for k in range(1, len(self.shapes)) if self.slot(path, side, k)), 0)
        return build(self.shapes[number], ())

    def slots_of(self, path: Path, state: Any) -> Outputs:
        slots: Outputs = {}

        def visit(value: Any, at: tuple[int, ...]) -> None:
            if isinstance(value, tuple):
                for i, item in enumerate(value):
                    visit(item, (*at, i))
            elif value is not None:
                slots[at, kind_of(value)] = _symbol(path, value).node

        visit(state, ())
        number = self.shapes.index(_shape_of(state))
        return slots | {k: path.graph.constant(k == number) for k in range(1, len(self.shapes))}

    def weakened(self, graph: Graph, steps: list[Outputs]) -> dict[Hashable, _Fact]:
        """The facts that still hold once these steps have made states."""
        facts: dict[Hashable, _Fact] = {}
        fields: dict[Hashable, Hashable] = {}
        for name in dict.fromkeys([*self.facts, *(name for step in steps for name in step)]):
            before, nodes = self.facts.get(name), [step[name] for step in steps if name in step]
            values = {repr(graph.value_of(node)) for node in nodes} | ({str(before.constant)} if before else set())
            constant = values.pop() if len(values) == 1 and "None" not in values else None
            if constant is not None and nodes:
                self.constants[name] = graph.value_of(nodes[0])
            never_nan = all(map(graph.is_never_nan, nodes)) and (not before or before.never_nan)
            history = before and before.field, constant, *(step.get(name) for step in steps)
            kind = before.kind if before else graph.nodes[nodes[0]].kind
            facts[name] = _Fact(kind, constant, never_nan, fields.setdefault(history, name))
        return facts


def _symbol(path: Path, value: Any) -> Symbol:
    return value if isinstance(value, Symbol) else Symbol(path, path.graph.constant(value))


def _shape_of(state: Any) -> Shape:
    if isinstance(state, tuple):
        return (type(state), *map(_shape_of, state))
    if state is not None and not is_number(state):
        raise UncompilableError(f"its state holds a {type(state).__name__}")
    return None if state is None else kind_of(state)


def trace(counted: Any, kinds: Kinds, tags: tuple[str, ...], result: type | None, whole: bool = False) -> Program:
    """The program of an admitted aggregate. The last columns hold the rows' `tags`.

    If `whole`, its fields hold all of a state, even what no result depends on.
    """

    def empty(path: Path) -> Any:
        return counted.empty()

    def unit(path: Path) -> Any:
        if not Symbol(path, path.graph.input(len(kinds), bool)):
            return counted.unit(None)
        inputs = [Symbol(path, path.graph.input(i, kind, never_nan=True)) for i, kind in enumerate(kinds)]
        values = inputs[: len(inputs) - len(tags)]
        value = values[0] if len(values) == 1 else tuple(values)
        return counted.unit((value, *inputs[len(values) :]) if tags else value)

    def combine(path: Path) -> Any:
        return counted.combine(layout.any_state(path, "older"), layout.any_state(path, "newer"))

    def finalize(path: Path) -> Any:
        return counted.finalize(
            layout.any_state(path, "older"), Symbol(path, path.graph.add("parameter", float, detail=LEAST))
        )

    layout = _Layout()
    while True:
        graph = Graph()
        trees = [explore(graph, step) for step in ([empty, unit, combine] if layout.facts else [empty, unit])]
        present = trees[1].if_true if isinstance(trees[1], Fork) else trees[1]
        if not all(map(leaves, [*trees, present])):
            raise UncompilableError("one of its functions raises whatever the values")
        made = (_shape_of(leaf.result) for tree in trees for leaf in leaves(tree))
        layout.shapes = list(dict.fromkeys([*layout.shapes, *made]))
        if len(layout.shapes) > MOST_SHAPES:
            raise UncompilableError("its state keeps changing its size or its types")
        steps = [merge(tree, layout.slots_of, graph) for tree in trees]
        facts = layout.weakened(graph, steps)
        if facts == layout.facts:
            break
        layout.facts = facts

    ending = explore(graph, finalize)
    shape = _result_shape([leaf.result for leaf in leaves(ending)], kinds, result)
    ends = merge(ending, partial(_results_as, shape, ()), graph)
    outputs = [ends[FAULT]]
    for at, kind in _results_of(shape, ()):
        outputs += [ends.get((at, "value"), graph.constant(kind())), ends.get((at, "present"), graph.false)]
    anywhere = Path(graph, [])
    faulted = _symbol(anywhere, layout.slot(anywhere, "older", FAULT)).node

    fields = {name: facts[name].kind for name in _slots_behind([*outputs, faulted], steps[-1], graph)}
    fields |= {fact.field: fact.kind for fact in facts.values() if whole and fact.constant is None}
    older, newer = ([graph.input((side, name), kind) for name, kind in fields.items()] for side in ("older", "newer"))
    of_empty, of_unit, of_combine = (
        [step.get(name, graph.constant(kind())) for name, kind in fields.items()] for step in steps
    )
    return Program(
        kinds,
        tags,
        tuple(fields.values()),
        tuple(map(graph.value_of, of_empty)),
        graph.extract([graph.input(i, kind) for i, kind in enumerate((*kinds, bool))], of_unit),
        graph.extract(older + newer, of_combine),
        graph.extract(older, outputs),
        graph.extract(older, [faulted]),
        shape,
        (layout, tuple(fields)) if whole else None,
        counted.inner.forgets_after,
        list(fields).index(facts[_COUNT].field),
    )


def _slots_behind(outputs: list[int], combined: Outputs, graph: Graph) -> list[Hashable]:
    """The slots that these nodes read, directly or through any number of combines."""
    slots: list[Hashable] = []
    while True:
        nodes = graph.behind([*outputs, *(combined[name] for name in slots if name in combined)])
        inputs = (graph.nodes[node].detail for node in nodes if graph.nodes[node].op == "input")
        read = list(dict.fromkeys(name[1] for name in inputs))
        if len(read) == len(slots):
            return slots
        slots = read


def _result_shape(results: list[Any], kinds: Kinds, declared: type | None) -> Shape:
    """The one shape that holds the results of every branch."""
    results = [result for result in results if result is not None]
    if results and isinstance(first := results[0], tuple) and issubclass(declared or tuple, tuple):
        if any(type(result) is not type(first) or len(result) != len(first) for result in results):
            raise UncompilableError("its results are tuples of different lengths or types")
        cls = next((base for base in type(first).__mro__ if "_fields" in vars(base)), tuple)  # not its stand-in
        return cls, *[_result_shape(list(items), kinds, None) for items in zip(*results, strict=True)]
    for kind in map(kind_of, results) if declared is None else [*map(kind_of, results), declared]:
        if kind not in (float, int, bool):
            raise UncompilableError(f"its result is a {kind.__name__}, not a number")
    if declared:
        return declared
    if float not in kinds:  # the largest of some integers is an integer, even if that of none is -inf
        results = [result for result in results if type(result) is not float or math.isfinite(result)]
    return next((kind for kind in (float, int, bool) if kind in map(kind_of, results)), float)


def _results_of(shape: Shape, at: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], type]]:
    """The place and the kind of each. That of a tuple only says whether it is present."""
    yield at, bool if isinstance(shape, tuple) else shape
    for i, item in enumerate(shape[1:] if isinstance(shape, tuple) else ()):
        yield from _results_of(item, (*at, i))


def _results_as(shape: Shape, at: tuple[int, ...], path: Path, result: Any) -> Outputs:
    outputs: Outputs = {(at, "present"): path.graph.constant(result is not None)}
    if result is None:
        return outputs
    if isinstance(shape, tuple):
        for i, (item_shape, item) in enumerate(zip(shape[1:], result, strict=True)):
            outputs |= _results_as(item_shape, (*at, i), path, item)
        return outputs
    symbol = _symbol(path, result)
    if shape is float:
        symbol = symbol.as_float(exactly=True)
    elif (shape, symbol.kind) == (int, bool):
        symbol = symbol.as_int()
    elif symbol.kind is not shape:
        path.fault_if(path.graph.true)
        return {}
    return outputs | {(at, "value"): symbol.node}
