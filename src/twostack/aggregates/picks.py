"""Aggregates whose result is one of the window's values. They take numbers, strings and dates alike."""

from typing import Any, ClassVar

from twostack.aggregate import where
from twostack.aggregates.registry import Builtin, builtin


def is_lower(newer: Any, older: Any) -> Any:
    return (newer < older) | (newer != newer)  # in a queue, a NaN spoils the result wherever it is


def is_higher(newer: Any, older: Any) -> Any:
    return (newer > older) | (newer != newer)


class Picking(Builtin[Any, Any, Any]):
    """The state is the value picked so far, or None."""

    takes = None
    picks: ClassVar[bool] = True
    returns: type | None = None

    def prefers_newer(self, older: Any, newer: Any) -> Any:
        raise NotImplementedError

    def empty(self) -> Any:
        return None

    def unit(self, value: Any, /) -> Any:
        return value

    def combine(self, a: Any, b: Any, /) -> Any:
        if a is None or b is None:
            return b if a is None else a
        return where(self.prefers_newer(a, b), b, a)


@builtin("min")
class Min(Picking):
    """The smallest value.

    >>> ts.rolling([3, 1, 4, 5], 2).min()
    array([nan,  1.,  1.,  4.])
    """

    def prefers_newer(self, older: Any, newer: Any) -> Any:
        return is_lower(newer, older)


@builtin("max")
class Max(Picking):
    """The largest value.

    >>> ts.rolling([3, 1, 4, 5], 2).max()
    array([nan,  3.,  4.,  5.])
    """

    def prefers_newer(self, older: Any, newer: Any) -> Any:
        return is_higher(newer, older)


@builtin("first")
class First(Picking):
    """The oldest present value.

    >>> ts.rolling([3, 1, 4, 5], 2).first()
    array([nan,  3.,  1.,  4.])
    """

    def prefers_newer(self, older: Any, newer: Any) -> bool:
        return False


@builtin("last")
class Last(Picking):
    """The newest present value.

    >>> ts.rolling([3, 1, None, 5], 2, min_periods=1).last()
    array([3., 1., 1., 5.])
    """

    def prefers_newer(self, older: Any, newer: Any) -> bool:
        return True
