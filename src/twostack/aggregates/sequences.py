"""Aggregates that keep every value, in order."""

from typing import Any

from twostack.aggregates.registry import Builtin, builtin
from twostack.errors import InvalidTypeError
from twostack.structures.rope import Keeping, Rope, strands


@builtin("concat")
class Concat(Keeping[str], Builtin[Any, Rope, str]):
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
class Collect(Keeping[tuple[Any, ...]], Builtin[Any, Rope, tuple[Any, ...]]):
    """The present values as a tuple, from the oldest to the newest.

    >>> ts.rolling([3, 1, 4], 2).agg(ts.Collect()).tolist()
    [None, (3, 1), (1, 4)]
    """

    takes = None
    returns = tuple
    lists_values = True

    def finalize(self, state: Rope, /) -> tuple[Any, ...]:
        return tuple(strands(state))
