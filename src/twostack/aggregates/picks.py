"""Aggregates whose result is one of the window's values. They take numbers, strings and dates alike."""

import math
from typing import Any, ClassVar

from twostack.aggregate import Need, where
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

    def pick(self, older: Any, newer: Any) -> Any:
        if older is None or newer is None:
            return newer if older is None else older
        return where(self.prefers_newer(older, newer), newer, older)

    def empty(self) -> Any:
        return None

    def unit(self, value: Any, /) -> Any:
        return value

    def combine(self, a: Any, b: Any, /) -> Any:
        return self.pick(a, b)


class Extreme(Picking):
    """States are (how many floats, the best of them, the best of any other values).

    Floats can start from an infinity, which makes each step one instruction. Strings and dates have no such value.
    """

    worst: ClassVar[float]

    def empty(self) -> Any:
        return 0.0, self.worst, None

    def unit(self, value: Any, /) -> Any:
        return (1.0, value, None) if isinstance(value, float) else (0.0, self.worst, value)

    def combine(self, a: Any, b: Any, /) -> Any:
        return a[0] + b[0], self.pick(a[1], b[1]), self.pick(a[2], b[2])

    def finalize(self, state: Any, /) -> Any:
        return self.pick(state[1] if state[0] else None, state[2])


@builtin("min")
class Min(Extreme):
    """The smallest value.

    >>> ts.rolling([3, 1, 4, 5], 2).min()
    array([nan,  1.,  1.,  4.])
    """

    needs = (Need.ORDER,)
    worst = math.inf

    def prefers_newer(self, older: Any, newer: Any) -> Any:
        return is_lower(newer, older)


@builtin("max")
class Max(Extreme):
    """The largest value.

    >>> ts.rolling([3, 1, 4, 5], 2).max()
    array([nan,  3.,  4.,  5.])
    """

    needs = (Need.ORDER,)
    worst = -math.inf

    def prefers_newer(self, older: Any, newer: Any) -> Any:
        return is_higher(newer, older)


@builtin("first")
class First(Picking):
    """The oldest present value.

    >>> ts.rolling([3, 1, 4, 5], 2).first()
    array([nan,  3.,  1.,  4.])
    """

    needs = (Need.PRESENCE,)

    def prefers_newer(self, older: Any, newer: Any) -> bool:
        return False


@builtin("last")
class Last(Picking):
    """The newest present value.

    >>> ts.rolling([3, 1, None, 5], 2, min_periods=1).last()
    array([3., 1., 1., 5.])
    """

    needs = (Need.PRESENCE,)

    def prefers_newer(self, older: Any, newer: Any) -> bool:
        return True
