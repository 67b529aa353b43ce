"""The state of an aggregate that keeps every value."""

from collections.abc import Iterator
from typing import Any

from twostack.aggregate import Aggregate, Output

Rope = tuple[Any, ...] | list["Rope"]
"""No value, (one value,) or [an older rope, a newer rope].

Ropes share their parts, so a combine copies nothing and all the states of a window take O(w) memory together.
"""


def strands(rope: Rope) -> Iterator[Any]:
    """The values in order. A rope is as deep as its window is long, so this does not recurse."""
    waiting = [rope]
    while waiting:
        if isinstance(part := waiting.pop(), list):
            waiting += part[1], part[0]
        else:
            yield from part


class Keeping(Aggregate[Any, Rope, Output]):
    def empty(self) -> Rope:
        return ()

    def unit(self, value: Any, /) -> Rope:
        return (value,)

    def combine(self, a: Rope, b: Rope, /) -> Rope:
        return [a, b] if a and b else a or b
