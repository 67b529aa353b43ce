"""Counting and adding."""

import math
from dataclasses import dataclass
from typing import Any

from twostack.aggregate import Need, where
from twostack.aggregates.registry import Builtin, builtin
from twostack.data.kinds import Kinds
from twostack.errors import InvalidTypeError

Compensated = tuple[float, float]
"""A rounded sum, and the sum of the errors that rounding it made."""

NO_ERROR = -0.0  # unlike 0.0, adding it changes no float, so the compiler drops the addition
ZERO: Compensated = (0.0, NO_ERROR)


def add(a: Compensated, b: Compensated) -> Compensated:
    """Add, and keep the exact error of that addition (Knuth's two-sum)."""
    total = a[0] + b[0]
    part = total - a[0]
    return total, (a[1] + b[1]) + ((a[0] - (total - part)) + (b[0] - part))


def rounded(total: Compensated) -> float:
    """The nearest float. An infinite sum has NaN as its error, and needs no correction."""
    return where(total[1] == total[1], total[0] + total[1], total[0])


@builtin("count")
class Count(Builtin[Any, float, int]):
    """The number of present values.

    >>> ts.rolling([4.0, None, 2.0], 2).count()
    array([1., 1., 1.])
    """

    needs = (Need.PRESENCE,)
    takes = None
    returns = int

    def empty(self) -> float:
        return 0.0

    def unit(self, value: Any, /) -> float:
        return 1.0

    def combine(self, a: float, b: float, /) -> float:
        return a + b

    def inverse(self, whole: float, oldest: float, /) -> float:
        return whole - oldest

    def finalize(self, state: float, /) -> int:
        return int(state)

    @property
    def needs_values(self) -> bool:
        return False


Total = tuple[float, int, float, Compensated]


class Adding(Builtin[float, Total, float]):
    """States are (how many integers, their exact sum, how many floats, their compensated sum).

    A column has only one of the two, and the compiler drops the other half.
    """

    takes_durations = True

    def empty(self) -> Total:
        return 0.0, 0, 0.0, ZERO

    def unit(self, x: float, /) -> Total:
        return (1.0, int(x), 0.0, ZERO) if isinstance(x, int) else (0.0, 0, 1.0, (x, NO_ERROR))

    def combine(self, a: Total, b: Total, /) -> Total:
        return a[0] + b[0], a[1] + b[1], a[2] + b[2], add(a[3], b[3])

    def inverse(self, whole: Total, oldest: Total, /) -> Total:
        if whole[2]:
            raise InvalidTypeError(f"{self!r} cannot subtract floats exactly: use integers, or TwoStacks")
        return whole[0] - oldest[0], whole[1] - oldest[1], 0.0, ZERO

    def total(self, state: Total) -> float:
        _, exact, floats, inexact = state
        if exact == 0:
            return rounded(inexact)
        return rounded(add(inexact, (float(exact), float(exact - int(float(exact)))))) if floats else float(exact)


@builtin("sum")
class Sum(Adding):
    """The sum: exact for integers, compensated for floats.

    >>> ts.rolling([1e20, 1.0, 2.0], 2).sum()
    array([   nan, 1.e+20, 3.e+00])
    """

    returns = None

    def finalize(self, state: Total, /) -> float:
        return self.total(state) if state[2] else state[1]

    def result_type(self, kinds: Kinds) -> type:
        return float if kinds[0] is float else int


@builtin("mean")
class Mean(Adding):
    """The sum divided by the count.

    >>> ts.rolling([1, 2, 6], 2).mean()
    array([nan, 1.5, 4. ])
    """

    def finalize(self, state: Total, /) -> float:
        count = state[0] + state[2]
        return self.total(state) / count if count else math.nan

    @property
    def roomier(self) -> "MeanInHalves | None":
        return MeanInHalves() if type(self) is Mean else None


Halves = tuple[float, int, int]
"""(count, the sum of the integers' high 32 bits, the sum of their low 32 bits)."""

LOW_BITS = 2**32 - 1


@dataclass(frozen=True)
class MeanInHalves(Builtin[int, Halves, float]):
    """The mean of integers whose sum is beyond 64 bits, such as nanoseconds since 1970."""

    def empty(self) -> Halves:
        return 0.0, 0, 0

    def unit(self, x: int, /) -> Halves:
        return 1.0, x >> 32, x & LOW_BITS

    def combine(self, a: Halves, b: Halves, /) -> Halves:
        return a[0] + b[0], a[1] + b[1], a[2] + b[2]

    def finalize(self, state: Halves, /) -> float:
        count, high, low = state
        upper = (high + (low >> 32)) / 1  # compiled, a division of integers is exact or else left to Python
        return (upper * 2.0**32 + (low & LOW_BITS)) / count if count else math.nan
