"""Between an aggregate's own states and the fields of a program that was traced `whole`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from twostack.compiler.tracing.paths import FAULT
from twostack.compiler.tracing.program import Program, Shape
from twostack.data.column import Array

Place = tuple[int, ...]


def to_fields(program: Program, state: Any) -> list[Any] | None:
    """None if the program could not have made this state, as when it is of values of another type."""
    layout, names = program.slots
    slots: dict[Any, Any] = {FAULT: False}

    def shape_of(value: Any, at: Place) -> Shape:
        if isinstance(value, tuple):
            return type(value), *[shape_of(item, (*at, i)) for i, item in enumerate(value)]
        if value is None:
            return None
        slots[at, type(value)] = value
        return type(value)

    if (shape := shape_of(state, ())) not in layout.shapes:
        return None
    slots |= {k: shape == layout.shapes[k] for k in range(1, len(layout.shapes))}
    fields: dict[Hashable, Any] = {}
    for name, value in slots.items():
        fact = layout.facts[name]
        due = fields.setdefault(fact.field, value) if fact.constant is None else layout.constants[name]
        if (due != value and (fact.never_nan or due == due)) or (type(value) is int and not -(2**63) <= value < 2**63):
            return None
    return [fields.get(name, kind()) for name, kind in zip(names, program.fields, strict=True)]


def from_fields(program: Program, fields: Sequence[Any]) -> Any:
    """The state; None if it has faulted."""
    layout, names = program.slots
    values = dict(zip(names, fields, strict=True))

    def slot(name: Hashable) -> Any:
        fact = layout.facts[name]
        return values[fact.field] if fact.constant is None else layout.constants[name]

    def build(shape: Shape, at: Place) -> Any:
        if isinstance(shape, tuple):
            return tuple.__new__(shape[0], [build(item, (*at, i)) for i, item in enumerate(shape[1:])])
        return shape and slot((at, shape))

    number = next((k for k in range(1, len(layout.shapes)) if slot(k)), 0)
    return None if slot(FAULT) else build(layout.shapes[number], ())


def to_words(program: Program, states: Sequence[Any]) -> Array:
    """The fields of some states as compiled code holds them: a row for each, in which true is all ones."""
    words = np.empty((len(states), len(program.fields)), np.int64)
    for k, (kind, fields) in enumerate(zip(program.fields, zip(*states, strict=True), strict=False)):
        target = words.view(float) if kind is float else words
        target[:, k] = np.negative(fields, dtype=int) if kind is bool else fields
    return words


def from_words(program: Program, words: Array) -> list[Any]:
    """The reverse, as far as Python's own states."""
    columns = [words[:, k].view(float if kind is float else np.int64) for k, kind in enumerate(program.fields)]
    fields = [column.astype(kind).tolist() for column, kind in zip(columns, program.fields, strict=True)]
    return [from_fields(program, each) for each in zip(*fields, strict=True)]
