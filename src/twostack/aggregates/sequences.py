"""Aggregates that keep every value, in order."""

from collections.abc import Iterator
from typing import Any

from twostack.aggregate import Output
from twostack.aggregates.registry import Builtin, builtin
from twostack.errors import InvalidTypeError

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


class Keeping(Builtin[Any, Rope, Output]):
    def empty(self) -> Rope:
        return ()

    def unit(self, value: Any, /) -> Rope:
        return (value,)

    def combine(self, a: Rope, b: Rope, /) -> Rope:
        return [a, b] if a and b else a or b


@builtin("concat")
class Concat(Keeping[str]):
    """The strings joined from the oldest to the newest, with `sep` between them.

    >>> ts.rolling(["a", "b", "c"], 2).agg(ts.Concat(sep="-")).tolist()
    [None, 'a-b', 'b-c']
    """

    sep: str = ""
    takes = (str,)
    returns = str

    def __post_init__(self) -> None:
        if not isinstance(self.sep, str):
            raise InvalidTypeError(f"sep={self.sep!r} must be a string, such as ', '")

    def finalize(self, state: Rope, /) -> str:
        return self.sep.join(strands(state))


@builtin("collect")
class Collect(Keeping[tuple[Any, ...]]):
    """The present values as a tuple, from the oldest to the newest.

    >>> ts.rolling([3, 1, 4], 2).agg(ts.Collect()).tolist()
    [None, (3, 1), (1, 4)]
    """

    takes = None
    returns = tuple

    def finalize(self, state: Rope, /) -> tuple[Any, ...]:
        return tuple(strands(state))
