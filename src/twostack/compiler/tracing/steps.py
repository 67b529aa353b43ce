"""The three steps that a lane takes over a block of N rows, each as one piece of code.

Where no row is missing, much of a state is known from its place in the block alone: its count, and all that follows
from counts, such as the weights in a variance. *Dense* steps look those up in a table, which serves every block and
every lane, and compute only the rest, less what `shortcuts` finds needless. The bits do not change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeVar

from twostack.compiler.tracing.nodes import Code, Graph
from twostack.compiler.tracing.program import Program
from twostack.compiler.tracing.shortcuts import Shortcuts, fewest, signed_zeros, spoilers
from twostack.data.kinds import Kinds

T = TypeVar("T")


class Step(NamedTuple):
    varying: Code
    """(*the inputs that differ between lanes, *the table's entries) -> (*such outputs, *the values to watch)"""
    shared: Code
    """(the other inputs) -> (*the other outputs, *the table's entries)"""
    entries: Kinds
    watched: int
    lasting: tuple[int, ...]
    """Fields to watch too. One that is not finite stays so, and the end of a block is soon enough to look."""


@dataclass(frozen=True)
class Steps:
    program: Program
    is_dense: bool
    own: list[int]
    """The places of the fields that differ between lanes."""
    common: list[int]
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
        return len(self.common) + sum(len(step.entries) for step in self.each)


class _Split(NamedTuple):
    own: list[int]
    common: list[int]


def steps_of(program: Program, *, dense: bool) -> Steps:
    graph, every = Graph(), range(len(program.fields))
    older, newer = ([graph.input((side, i), kind) for i, kind in enumerate(program.fields)] for side in "ab")
    row = [graph.input(("row", i), kind, never_nan=dense) for i, kind in enumerate((*program.kinds, bool))]
    unit = graph.inline(program.unit, [*row[:-1], graph.true] if dense else row)
    front, back = graph.inline(program.combine, unit + older), graph.inline(program.combine, older + unit)
    # A result always follows a step of the back, so it knows any field that every such step sets to one constant.
    grown = [field if graph.value_of(made) is None else made for field, made in zip(newer, back, strict=True)]
    result = graph.inline(program.finalize, graph.inline(program.combine, older + grown))

    def varying() -> set[int]:
        """The nodes that differ between lanes."""
        varies = graph.ahead(row if dense else [*row, *older, *newer])
        while more := [i for i in every if older[i] not in varies and {front[i], back[i]} & varies]:
            varies = graph.ahead([*varies, *at(older, more), *at(newer, more)])
        return varies

    refuses, watched = graph.false, [[], [], []]  # type: ignore[var-annotated]
    if dense:
        gap = graph.inline(program.combine, older + graph.inline(program.unit, [*row[:-1], graph.false]))
        sources = list(zip(map(graph.constant, program.empty), front, back, gap, strict=True))
        held = dict(zip(older + newer, sources * 2, strict=True))
        shortcuts = Shortcuts(graph, row, varying(), signed_zeros(graph, result, held))
        (front, back, result), watched = zip(*map(shortcuts.through, [front, back, result]), strict=True)  # type: ignore[assignment]
        causes, varies = [result[0], *map(graph.negate, result[2::2])], varying()
        refuses = reduce(graph.either, [cause for cause in causes if cause not in varies], refuses)
        result = [reduce(graph.either, [cause for cause in causes if cause in varies], graph.false), *result[1::2]]
        for nodes, others in zip(watched, [row, row, result], strict=True):  # a NaN is a gap, or a result to put right
            nodes += [node for node in others if graph.nodes[node].kind is float]
    varies = varying()
    own = [i for i in every if older[i] in varies]
    common, counted = [i for i in every if i not in own], graph.ahead([*older, *newer]) - varies

    def step(before: _Split, after: _Split, watched: list[int], lasting: Sequence[int] = ()) -> Step:
        needed = after.own + watched
        used = [*needed, *(n for node in graph.behind(needed) if node in varies for n in graph.nodes[node].operands)]
        entries = [node for node in dict.fromkeys(used) if node in counted]
        code = graph.extract(before.own + entries, needed), graph.extract(before.common, after.common + entries)
        return Step(*code, tuple(graph.nodes[node].kind for node in entries), len(watched), tuple(lasting))

    def grow(made: list[int], watched: list[int]) -> Step:
        before, after = _Split(at(older, own) + row, at(older, common)), _Split(at(made, own), at(made, common))
        lasting = {k: node for k, node in enumerate(after.own) if before.own[k] in spoilers(graph, node)}
        return step(before, after, *fewest(graph, watched, lasting))

    both = _Split(*[at(older, fields) + at(newer, fields) for fields in (own, common)])
    last = step(both, _Split(result, [refuses]), *fewest(graph, watched[2], {}))
    return Steps(program, dense, own, common, grow(front, watched[0]), grow(back, watched[1]), last)


def at(items: Sequence[T], places: list[int]) -> list[T]:
    return [items[place] for place in places]
