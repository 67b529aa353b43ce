"""The three steps that a lane takes over a block of N rows, each as one piece of code.

Where no row is missing, much of a state is known from its place in the block alone: its count, and all that follows
from counts, such as the weights in a variance. *Dense* steps look those up in a table, which serves every block and
every lane, and compute only the rest. They are the same operations on the same numbers, so the bits do not change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeVar

from twostack.compiler.tracing.nodes import Code, Graph
from twostack.compiler.tracing.program import Program
from twostack.data.kinds import Kinds

T = TypeVar("T")


class Step(NamedTuple):
    varying: Code
    """(*the inputs that differ between lanes, *the table's entries) -> such outputs"""
    shared: Code
    """(the other inputs) -> (*the other outputs, *the table's entries)"""
    entries: Kinds


@dataclass(frozen=True)
class Steps:
    """`fields` and `empty` describe the part of a state that differs between lanes."""

    program: Program
    is_dense: bool
    fields: Kinds
    empty: tuple[float, ...]
    shared_fields: Kinds
    shared_empty: tuple[float, ...]
    front: Step
    """(*state, *values, is present) -> the state with that row put before it"""
    back: Step
    """The same, with the row put after it"""
    result: Step
    """(*front, *back) -> what the program's `finalize` gives. If dense: (whether any faults or is missing, *results)"""

    @property
    def each(self) -> tuple[Step, Step, Step]:
        return self.front, self.back, self.result

    @property
    def table_words(self) -> int:
        """The words in the table for each row of a block."""
        return len(self.shared_fields) + sum(len(step.entries) for step in self.each)


def steps_of(program: Program, *, dense: bool) -> Steps:
    graph = Graph()
    older, newer = ([graph.input((side, i), kind) for i, kind in enumerate(program.fields)] for side in "ab")
    row = [graph.input(("row", i), kind, never_nan=dense) for i, kind in enumerate((*program.kinds, bool))]
    unit = graph.inline(program.unit, [*row[:-1], graph.true] if dense else row)
    front, back = graph.inline(program.combine, unit + older), graph.inline(program.combine, older + unit)
    # A result always follows a step of the back, so it knows any field that every such step sets to one constant.
    grown = [field if graph.value_of(made) is None else made for field, made in zip(newer, back, strict=True)]
    result = graph.inline(program.finalize, graph.inline(program.combine, older + grown))

    every = range(len(program.fields))
    own = [] if dense else list(every)
    while True:
        varies = graph.ahead([*row, *(state[i] for i in own for state in (older, newer))])
        if not (more := [i for i in every if i not in own and {front[i], back[i]} & varies]):
            break
        own = sorted(own + more)
    common = [i for i in every if i not in own]
    counted = graph.ahead([*older, *newer]) - varies

    refuses = graph.false
    if dense:
        causes = [result[0], *map(graph.negate, result[2::2])]
        varies = graph.ahead(list(varies))  # with the nodes that have just been added
        refuses = reduce(graph.either, [cause for cause in causes if cause not in varies], refuses)
        result = [reduce(graph.either, [cause for cause in causes if cause in varies], graph.false), *result[1::2]]
        varies = graph.ahead(list(varies))

    def step(inputs: list[int], outputs: list[int], shared_inputs: list[int], shared_outputs: list[int]) -> Step:
        used = [*outputs, *(n for node in graph.behind(outputs) if node in varies for n in graph.nodes[node].operands)]
        entries = [node for node in dict.fromkeys(used) if node in counted]
        kinds = tuple(graph.nodes[node].kind for node in entries)
        return Step(
            graph.extract(inputs + entries, outputs), graph.extract(shared_inputs, shared_outputs + entries), kinds
        )

    def grow(made: list[int]) -> Step:
        return step(_at(older, own) + row, _at(made, own), _at(older, common), _at(made, common))

    return Steps(
        program,
        dense,
        tuple(_at(program.fields, own)),
        tuple(_at(program.empty, own)),
        tuple(_at(program.fields, common)),
        tuple(_at(program.empty, common)),
        grow(front),
        grow(back),
        step(_at(older, own) + _at(newer, own), result, _at(older, common) + _at(newer, common), [refuses]),
    )


def _at(items: Sequence[T], places: list[int]) -> list[T]:
    return [items[place] for place in places]
