"""The spread of the values about their mean."""

import math

from twostack.aggregate import where
from twostack.aggregates.registry import Builtin, builtin

Moments = tuple[float, float, float, float]
"""(count, a pivot that is one of the values, the sum about the pivot, the squared deviations about the mean)."""


def split(x: float) -> tuple[float, float]:
    """A value as the nearest float and the rest, which only an integer beyond 2**53 has."""
    return (float(x), float(x - int(float(x)))) if isinstance(x, int) else (x, 0.0)


class Spread(Builtin[float, Moments, float]):
    """Chan, Golub and LeVeque's merge, with sums about a pivot so that an offset costs no digits."""

    ddof: int

    def empty(self) -> Moments:
        return 0.0, 0.0, 0.0, 0.0

    def unit(self, x: float, /) -> Moments:
        pivot, rest = split(x)
        return 1.0, pivot, rest, 0.0

    def combine(self, a: Moments, b: Moments, /) -> Moments:
        count, pivot = a[0] + b[0], where(a[0] > 0, a[1], b[1])
        moved = b[2] + b[0] * (b[1] - pivot)
        gap, weight = moved * a[0] - a[2] * b[0], a[0] * b[0] * count
        return count, pivot, a[2] + moved, a[3] + b[3] + gap * (gap / where(weight > 0, weight, 1.0))

    def variance(self, state: Moments) -> float:
        freedom = state[0] - self.ddof
        return state[3] / freedom if freedom > 0 else math.nan


@builtin("var")
class Var(Spread):
    """The variance: the squared deviations from the mean, summed, over n - ddof.

    >>> ts.rolling([1e9 + 1, 1e9 + 2, 1e9 + 4], 2).var()
    array([nan, 0.5, 2. ])
    """

    ddof: int = 1

    def finalize(self, state: Moments, /) -> float:
        return self.variance(state)


@builtin("std")
class Std(Spread):
    """The standard deviation: the square root of the variance.

    >>> ts.rolling([1, 3, 5, 5, 5], 3).std().round(3)
    array([  nan,   nan, 2.   , 1.155, 0.   ])
    """

    ddof: int = 1

    def finalize(self, state: Moments, /) -> float:
        return math.sqrt(self.variance(state))
