"""A query typed, with its shared work merged and each part's path chosen. What runs it decides none of this again."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from twostack.aggregates import AnyAggregate
from twostack.compiler.tracing.fusion import fused, is_within
from twostack.compiler.tracing.memo import Traced, traced
from twostack.compiler.tracing.program import Program, Shape
from twostack.data.column import Column
from twostack.data.kinds import NUMBERS, Kinds
from twostack.query.graph import Aggregation
from twostack.query.results import dtype_for, from_python

Tracer = Callable[[AnyAggregate, Kinds, bool, type | None], Traced]


@dataclass(slots=True, eq=False)
class Part:
    """A field of an aggregation, for columns of known kinds."""

    asked: Aggregation
    kinds: Kinds
    least: float
    declared: type | None
    """The type that the aggregate says its results have."""
    shape: Shape = None
    """That which its traced program gives them, whichever branches the data takes; None if it has no program."""
    program: Program | None = None
    reason: str = ""
    """Why it must run in Python, if it must."""

    @property
    def aggregate(self) -> AnyAggregate:
        return self.asked.aggregate

    @property
    def result(self) -> Shape:
        """None if only the results can tell."""
        return self.shape or self.declared

    def arrays(self) -> list[tuple[Any, bool]]:
        """The type of the array for each of its program's results, and whether that has flags for the missing."""
        assert self.program
        if type(self.shape) is tuple:  # its items become Python's own values, which may be None
            return [(kind, True) for kind in self.program.results]
        is_made_float = self.shape is not float and not self.asked.nullable
        return [(float if is_made_float else dtype_for(self.shape, self.asked.inputs), self.asked.nullable)]

    def from_python(self, results: Column) -> Column:
        """Python's results in that same type."""
        return from_python(results.values.tolist(), self.declared, self.asked.inputs, self.asked.nullable, self.shape)


@dataclass(slots=True)
class Pass:
    """Parts that are computed together, in one walk over their columns. They are alike in all but their aggregates."""

    parts: list[Part]
    program: Program | None
    """All of theirs as one; None if they slide, or run in Python."""


def typed(field: Aggregation, kinds: Kinds, trace: Tracer = traced) -> Part:
    aggregate, window = field.aggregate, field.window
    part = Part(field, kinds, field.least, aggregate.result_type(kinds), reason="" if window.jit else "jit=False")
    if aggregate.slides or not (window.jit or part.declared is None):
        return part
    found = trace(aggregate, kinds, window.skipna, None).program
    if isinstance(found, str):
        part.reason = part.reason or found
        return part
    part.shape = found.shape
    if window.jit and not field.nullable and found.shape in NUMBERS[1:]:  # then an inexact conversion is a fault too
        found = trace(aggregate, kinds, window.skipna, float).program
    part.program = found if window.jit and not isinstance(found, str) else None
    return part


def passes(parts: Iterable[Part]) -> list[Pass]:
    """Parts that slide share a pass, and its structures. Those that fold share one if its state is no larger.

    So do the fields of one built-in, on any path.
    """
    alike: dict[Any, list[Pass]] = {}
    for part in parts:
        _, inputs, window, nullable = part.asked
        others = alike.setdefault((*map(id, inputs), id(window), part.least, nullable), [])
        if not any(_joins(part, other) for other in others):
            others.append(Pass([part], part.program))
    return [each for others in alike.values() for each in others]


def _joins(part: Part, other: Pass) -> bool:
    first = other.parts[0]
    whole = part.aggregate.field_of
    is_sibling = whole is not None and any(each.aggregate.field_of == whole for each in other.parts)
    if part.program and other.program and part.program.tags == other.program.tags:
        if not (is_sibling or is_within(part.program, other.program) or is_within(other.program, part.program)):
            return False
        other.program = fused((other.program, part.program))
    elif is_sibling:
        if part.program or other.program:
            return False
    elif not (part.aggregate.slides and first.aggregate.slides and part.aggregate.tags == first.aggregate.tags):
        return False
    other.parts.append(part)
    return True
