"""Several programs over the same rows as one, with each field that they have in common kept once."""

from collections.abc import Hashable
from functools import lru_cache, reduce
from typing import Any

from twostack.aggregate import TAGS
from twostack.compiler.tracing.nodes import Graph
from twostack.compiler.tracing.program import Program


def is_within(program: Program, other: Program) -> bool:
    """Whether the other's state seems to hold all of its own. That only says whether fusing them is worth it."""
    return program.outlines <= other.outlines


@lru_cache(maxsize=256)
def fused(programs: tuple[Program, ...]) -> Program:
    """Its results are those of each in turn, and it faults if any does.

    Fields are taken as equal if they start equal, and then told apart until `unit` and `combine` keep them so.
    """
    if len(programs) == 1:
        return programs[0]
    kinds = [kind for program in programs for kind in program.fields]
    empty = [value for program in programs for value in program.empty]
    width = len(programs[0].kinds) - len(programs[0].tags)
    tags = tuple([tag for tag in TAGS if any(tag in program.tags for program in programs)])
    columns = programs[0].kinds[:width] + (int,) * len(tags)
    twins = _first_equal(list(map(repr, empty)))
    while True:
        graph = Graph()
        row = [graph.input(k, kind) for k, kind in enumerate((*columns, bool))]
        older, newer = ([graph.input((side, twin), kinds[twin]) for twin in twins] for side in ("older", "newer"))
        units: list[int] = []
        combined: list[int] = []
        results: list[int] = []
        faults, state_faults = [], []
        for program in programs:
            own = slice(len(units), len(units) + len(program.fields))
            own_tags = [row[width + tags.index(tag)] for tag in program.tags]
            units += graph.inline(program.unit, [*row[:width], *own_tags, row[-1]])
            combined += graph.inline(program.combine, older[own] + newer[own])
            fault, *found = graph.inline(program.finalize, older[own])
            faults.append(fault)
            results += found
            state_faults += graph.inline(program.faulted, older[own])
        if (finer := _first_equal(list(zip(twins, units, combined, strict=True)))) == twins:
            break
        twins = finer

    def kept(items: list[Any]) -> list[Any]:
        return [item for k, item in enumerate(items) if twins[k] == k]

    return Program(
        columns,
        tags,
        tuple(kept(kinds)),
        tuple(kept(empty)),
        graph.extract(row, kept(units)),
        graph.extract(kept(older) + kept(newer), kept(combined)),
        graph.extract(kept(older), [reduce(graph.either, faults), *results]),
        graph.extract(kept(older), [reduce(graph.either, state_faults)]),
    )


def _first_equal(items: list[Hashable]) -> list[int]:
    """For each item, the place of the first that equals it."""
    firsts: dict[Hashable, int] = {}
    return [firsts.setdefault(item, k) for k, item in enumerate(items)]
