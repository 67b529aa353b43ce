"""Aggregates of two columns. A row counts only if both of its values are present."""

import math

from twostack.aggregate import where
from twostack.aggregates.moments import NO_MOMENTS, Corrected, Moments, merge, moments_of, squares_of
from twostack.aggregates.registry import Builtin, builtin
from twostack.aggregates.sums import NO_ERROR, ZERO, Compensated, add, rounded

Pair = tuple[float, float]
Comoments = tuple[Moments, Moments, float]
"""(each column's moments, the sum of the products of their deviations)."""


class Covarying(Builtin[Pair, Comoments, float]):
    arity = 2

    def empty(self) -> Comoments:
        return NO_MOMENTS, NO_MOMENTS, 0.0

    def unit(self, pair: Pair, /) -> Comoments:
        return moments_of(pair[0]), moments_of(pair[1]), 0.0

    def combine(self, a: Comoments, b: Comoments, /) -> Comoments:
        first, gap, _ = merge(a[0], b[0])
        second, _, step = merge(a[1], b[1])
        return first, second, a[2] + b[2] + gap * step


@builtin("cov")
class Cov(Corrected, Covarying):
    """The covariance of (x, y): sum((x - mean(x)) * (y - mean(y))) / (n - ddof).

    >>> ts.rolling([1, 3, 4], 2).cov([2, 6, 0])
    array([nan,  4., -3.])
    """

    ddof: int = 1

    def finalize(self, state: Comoments, /) -> float:
        return state[2] / self.freedom(state[0])


@builtin("corr")
class Corr(Covarying):
    """Pearson's correlation of (x, y): cov / (std(x) * std(y)), always within [-1, 1].

    >>> ts.rolling([1, 2, 3, 4], 3).corr([2, 4, 6, 5])
    array([nan, nan, 1. , 0.5])
    """

    def finalize(self, state: Comoments, /) -> float:
        x, y, products = state
        # The product of the two slopes: that of the two variances could overflow.
        squared = (products / squares_of(x)) * (products / squares_of(y))
        return math.copysign(math.sqrt(where(squared > 1, 1.0, squared)), products)


@builtin("slope")
class Slope(Covarying):
    """The slope of the least-squares line through (y, x): cov / var(x).

    >>> ts.rolling([10, 14, 11], 2).slope([0, 2, 3])
    array([nan,  2., -3.])
    """

    def finalize(self, state: Comoments, /) -> float:
        _, x, products = state
        return products / squares_of(x)


Weighted = tuple[Compensated, Compensated]


@builtin("weighted_mean")
class WeightedMean(Builtin[Pair, Weighted, float]):
    """The mean of (value, weight): sum(value * weight) / sum(weight), both sums compensated.

    >>> ts.rolling([10, 20, 40], 2).weighted_mean([3, 1, 1])
    array([ nan, 12.5, 30. ])
    """

    arity = 2

    def empty(self) -> Weighted:
        return ZERO, ZERO

    def unit(self, pair: Pair, /) -> Weighted:
        value, weight = float(pair[0]), float(pair[1])
        return (value * weight, NO_ERROR), (weight, NO_ERROR)

    def combine(self, a: Weighted, b: Weighted, /) -> Weighted:
        return add(a[0], b[0]), add(a[1], b[1])

    def finalize(self, state: Weighted, /) -> float:
        weight = rounded(state[1])
        return rounded(state[0]) / where(weight != 0, weight, math.nan)
