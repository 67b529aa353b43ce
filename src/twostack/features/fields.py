"""Windows with several results: a join, a built-in such as `trend`, or an aggregate that gives named tuples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from twostack.aggregate import Joined, Mapped
from twostack.aggregates import BUILTINS, AnyAggregate
from twostack.compiler.tracing.memo import traced
from twostack.errors import InvalidTypeError, unknown_name
from twostack.features.nodes import Field, Node, Window


@dataclass(frozen=True, repr=False)
class Item(Mapped[Any, Any]):
    """One item of an aggregate's tuples."""

    function: Callable[[Any], Any] = None  # type: ignore[assignment]
    place: int = 0

    def finalize_sparing(self, state: Any, spare: float, /) -> Any:
        result = self.inner.finalize_sparing(state, spare)
        return None if result is None else result[self.place]

    def __repr__(self) -> str:
        return f"{self.inner!r}[{self.place}]"


def _parts(aggregate: AnyAggregate, columns: int) -> dict[str, AnyAggregate]:
    aggregate = aggregate.for_columns(columns)
    if isinstance(aggregate, Joined):
        return dict(zip(aggregate.names, aggregate.parts, strict=True))
    record = aggregate.returns
    if record is None and not aggregate.slides and type(aggregate) not in BUILTINS.values():
        shape = getattr(traced(aggregate, (float,) * columns, True).program, "shape", None)
        record = shape[0] if isinstance(shape, tuple) else None
    return {name: Item(aggregate, place=place) for place, name in enumerate(getattr(record, "_fields", ()))}


def window_of(node: Node) -> Node:
    """For a `Field`, the window that gives it alone, with the `min_periods` of the whole. Any other node as it is."""
    if not isinstance(node, Field):
        return node
    whole = window_of(node.inputs[0])
    if not isinstance(whole, Window):  # a `Name`, which only its set knows
        return node
    check_field(whole, node.name)
    part, frame = _parts(whole.aggregate, len(whole.inputs))[node.name], whole.frame
    if part.needs_values != whole.aggregate.needs_values and "min_periods" not in dict(frame.settings):
        least = int(frame.options().least(whole.aggregate.needs_values))
        frame = frame._replace(settings=(("min_periods", least), *frame.settings))
    return Window(part, frame, inputs=whole.inputs)


def fields_of(node: Node) -> list[str]:
    """The names of its several results, if it has them."""
    window = window_of(node)
    return list(_parts(window.aggregate, len(window.inputs))) if isinstance(window, Window) else []


def check_field(node: Node, name: object) -> None:
    if not (several := fields_of(node)):
        raise InvalidTypeError("this has only one result; for an earlier row, use lag()")
    if not isinstance(name, str) or name not in several:
        raise unknown_name("field", name, several)


def flattened(name: str, node: Node) -> Iterator[tuple[str, Node]]:
    """Each column of results that a feature gives."""
    if not (names := fields_of(node)):
        yield name, node
    for field in names:
        yield from flattened(f"{name}_{field}", window_of(Field(field, inputs=(node,))))
