"""Where the extreme is, or what stands beside it. The earliest row wins a tie."""

from typing import Any

from twostack.aggregate import NUMBER, Need
from twostack.aggregates.picks import Picking, is_higher, is_lower
from twostack.aggregates.registry import builtin

Keyed = tuple[Any, Any]
"""(a key to compare, the result if that key wins)."""


class Locating(Picking):
    def finalize(self, state: Keyed | None, /) -> Any:
        return None if state is None else state[1]


class Lowest(Locating):
    def prefers_newer(self, older: Keyed, newer: Keyed) -> Any:
        return is_lower(newer[0], older[0])


class Highest(Locating):
    def prefers_newer(self, older: Keyed, newer: Keyed) -> Any:
        return is_higher(newer[0], older[0])


class ByRow(Locating):
    picks = False
    returns = int

    @property
    def tags(self) -> tuple[str, ...]:
        return (NUMBER,)


class ByKey(Locating):
    arity = 2

    def unit(self, pair: tuple[Any, Any], /) -> Keyed:
        return pair[1], pair[0]


@builtin("argmin")
class ArgMin(ByRow, Lowest):
    """The number of the row with the smallest value, counted from 0 in the whole input.

    >>> ts.rolling([3, 1, 1, 5], 2).argmin()
    array([nan,  1.,  1.,  2.])
    """

    needs = (Need.ORDER,)


@builtin("argmax")
class ArgMax(ByRow, Highest):
    """The number of the row with the largest value, counted from 0 in the whole input.

    >>> ts.rolling([3, 1, 1, 5], 2).argmax()
    array([nan,  0.,  1.,  3.])
    """

    needs = (Need.ORDER,)


@builtin("min_by")
class MinBy(ByKey, Lowest):
    """Of (value, key), the value whose key is the smallest.

    >>> ts.rolling([10, 20, 30], 2).min_by([0.5, 0.9, 0.1])
    array([nan, 10., 30.])
    """

    needs = (Need.PRESENCE, Need.ORDER)


@builtin("max_by")
class MaxBy(ByKey, Highest):
    """Of (value, key), the value whose key is the largest.

    >>> ts.rolling([10, 20, 30], 2).max_by([0.5, 0.9, 0.1])
    array([nan, 20., 20.])
    """

    needs = (Need.PRESENCE, Need.ORDER)


Aged = tuple[float, Keyed | None]
"""(how many rows there are with the missing ones, the extreme and how many of those follow it)."""


class Since(Locating):
    picks = False
    returns = int

    def empty(self) -> Aged:
        return 0.0, None

    def missing(self) -> Aged:
        return 1.0, None

    def unit(self, value: Any, /) -> Aged:
        return 1.0, (value, 0.0)

    def combine(self, a: Aged, b: Aged, /) -> Aged:
        return a[0] + b[0], self.pick(a[1] and (a[1][0], a[1][1] + b[0]), b[1])

    def finalize(self, state: Any, /) -> int | None:
        return None if state[1] is None else int(state[1][1])


@builtin("since_min")
class SinceMin(Since, Lowest):
    """How many rows before the window's newest the smallest value is. Missing rows count.

    >>> ts.rolling([3, 1, 1, 5], 3).since_min()
    array([nan, nan,  1.,  2.])
    """

    needs = (Need.ORDER,)


@builtin("since_max")
class SinceMax(Since, Highest):
    """How many rows before the window's newest the largest value is. Missing rows count.

    >>> ts.rolling([3, 1, 1, 5], 3).since_max()
    array([nan, nan,  2.,  0.])
    """

    needs = (Need.ORDER,)
