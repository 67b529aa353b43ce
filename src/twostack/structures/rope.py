"""The state of an aggregate that keeps every value."""

from typing import Any

from twostack.aggregate import Aggregate, Output

Rope = tuple[Any, ...] | list["Rope"]
"""(A few values) or [an older rope, a newer rope].

Ropes share their parts, so a combine copies little and all the states of a window take O(w) memory together.
"""

_FEW = 16  # reading a rope costs a Python step for each tuple, not for each value


def strands(rope: Rope) -> list[Any]:
    """The values in order. A rope is as deep as its window is long, so this does not recurse."""
    values: list[Any] = []
    waiting = [rope]
    while waiting:
        if isinstance(part := waiting.pop(), list):
            waiting += part[1], part[0]
        else:
            values += part
    return values


def _fit_together(a: Rope, b: Rope) -> bool:
    return type(a) is type(b) is tuple and len(a) + len(b) <= _FEW


class Keeping(Aggregate[Any, Rope, Output]):
    def empty(self) -> Rope:
        return ()

    def unit(self, value: Any, /) -> Rope:
        return (value,)

    def combine(self, a: Rope, b: Rope, /) -> Rope:
        if not a or not b:
            return a or b
        if _fit_together(a, b):
            return (*a, *b)
        if type(a) is list and _fit_together(a[1], b):
            return [a[0], (*a[1], *b)]
        if type(b) is list and _fit_together(a, b[0]):
            return [(*a, *b[0]), b[1]]
        return [a, b]
