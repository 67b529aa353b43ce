"""The spread and the shape of the values about their mean.

Two runs merge as in Chan, Golub and LeVeque, "Updating Formulae and a Pairwise Algorithm for Computing Sample
Variances", 1979. Their means are held about a pivot, so that an offset costs no digits. No threshold decides that a
window is constant: its deviations are exactly 0.
"""

import math

from twostack.aggregate import where
from twostack.aggregates.parameters import checked
from twostack.aggregates.registry import Builtin, builtin

Moments = tuple[float, float, float, float]
"""(count, a pivot that is one of the values, the sum about the pivot, the squared deviations about the mean)."""

NO_MOMENTS: Moments = (0.0, 0.0, 0.0, 0.0)


def moments_of(x: float) -> Moments:
    """One value. It differs from its pivot only if it is an integer beyond 2**53 or, by NaN, if it is infinite."""
    pivot = float(x)
    return 1.0, pivot, float(x - int(pivot)) if isinstance(x, int) else pivot - pivot, 0.0


def merge(a: Moments, b: Moments) -> tuple[Moments, float, float]:
    """The moments of both runs, then the distance from a's mean to b's: times both counts, and over their sum."""
    count, pivot = a[0] + b[0], where(a[0] > 0, a[1], b[1])
    moved = b[2] + b[0] * (b[1] - pivot)
    gap, weight = moved * a[0] - a[2] * b[0], a[0] * b[0] * count
    step = gap * (1 / where(weight > 0, weight, 1.0))  # a factor of counts alone is computed once for all blocks
    return (count, pivot, a[2] + moved, a[3] + b[3] + gap * step), gap, step


def positive(x: float) -> float:
    """`x` if it is above 0, else NaN: dividing by it never raises, and gives NaN where a result is undefined."""
    return where(x > 0, x, math.nan)


def squares_of(moments: Moments) -> float:
    """The squared deviations as a divisor: NaN for a constant window, and if they have overflowed."""
    return positive(where(moments[3] < math.inf, moments[3], 0.0))


class Corrected:
    """For aggregates that divide by n - ddof."""

    ddof: int

    def __post_init__(self) -> None:
        wanted = "an integer, 0 or more: 1 for a sample, 0 for a population"
        vars(self).update(ddof=checked("ddof", self.ddof, int, lambda x: x >= 0, wanted))

    def freedom(self, moments: Moments) -> float:
        return positive(moments[0] - self.ddof)

    def variance(self, moments: Moments) -> float:
        return moments[3] / self.freedom(moments)


class Spread(Corrected, Builtin[float, Moments, float]):
    def empty(self) -> Moments:
        return NO_MOMENTS

    def unit(self, x: float, /) -> Moments:
        return moments_of(x)

    def combine(self, a: Moments, b: Moments, /) -> Moments:
        return merge(a, b)[0]


@builtin("var")
class Var(Spread):
    """The variance: sum((x - mean)**2) / (n - ddof).

    >>> ts.rolling([1e9 + 1, 1e9 + 2, 1e9 + 4], 2).var()
    array([nan, 0.5, 2. ])
    """

    ddof: int = 1

    def finalize(self, state: Moments, /) -> float:
        return self.variance(state)


@builtin("std")
class Std(Spread):
    """The standard deviation: sqrt(var).

    >>> ts.rolling([1, 3, 5, 5, 5], 3).std().round(3)
    array([  nan,   nan, 2.   , 1.155, 0.   ])
    """

    ddof: int = 1

    takes_durations = True

    def finalize(self, state: Moments, /) -> float:
        return math.sqrt(self.variance(state))


@builtin("sem")
class Sem(Spread):
    """The standard error of the mean: sqrt(var / n).

    >>> ts.rolling([1, 3, 9], 2).sem()
    array([nan,  1.,  3.])
    """

    ddof: int = 1

    def finalize(self, state: Moments, /) -> float:
        return math.sqrt(state[3] / positive(self.freedom(state) * state[0]))


Scored = tuple[Moments, float, Moments]
"""(the moments, how many rows there are with the missing ones, the moments of the newest row alone)."""


@builtin("zscore")
class ZScore(Corrected, Builtin[float, Scored, float | None]):
    """How far the newest value is from the mean: (x - mean) / std. It is missing if the newest row is.

    >>> ts.rolling([1, 2, 3, None], 3, min_periods=2).zscore().round(3)
    array([  nan, 0.707, 1.   ,   nan])
    """

    ddof: int = 1

    def empty(self) -> Scored:
        return NO_MOMENTS, 0.0, NO_MOMENTS

    def missing(self) -> Scored:
        return NO_MOMENTS, 1.0, NO_MOMENTS

    def unit(self, x: float, /) -> Scored:
        return moments_of(x), 1.0, moments_of(x)

    def combine(self, a: Scored, b: Scored, /) -> Scored:
        return merge(a[0], b[0])[0], a[1] + b[1], where(b[1] > 0, b[2], a[2])

    def finalize(self, state: Scored, /) -> float | None:
        moments, _, newest = state
        if newest[0] == 0:
            return None
        deviation = (newest[1] - moments[1]) + newest[2] - moments[2] / moments[0]
        return deviation / positive(math.sqrt(squares_of(moments) / self.freedom(moments)))


Higher = tuple[Moments, float, float]
"""(the moments, M3 / M2, M4 / M2), where Mk is sum((x - mean)**k).

M3 and M4 themselves would overflow or underflow long before the squares do.
"""


def recentred(run: Higher, offset: float, whole: Moments) -> tuple[float, float, float]:
    """What the spread within a run adds to the whole's M2, M3 and M4, each over the whole's M2."""
    moments, third, fourth = run
    share = moments[3] / positive(whole[3])
    parts = share, share * (third + 3 * offset), share * (fourth + offset * (4 * third + 6 * offset))
    return where(moments[3] > 0, parts, (0.0, -0.0, -0.0))  # for a single value, the compiler then drops it all


class Shape(Builtin[float, Higher, float]):
    def empty(self) -> Higher:
        return NO_MOMENTS, 0.0, 0.0

    def unit(self, x: float, /) -> Higher:
        return moments_of(x), 0.0, 0.0

    def combine(self, a: Higher, b: Higher, /) -> Higher:
        both, _, step = merge(a[0], b[0])
        da, db = -step * b[0][0], step * a[0][0]  # each run's mean, from the mean of both
        # M2 has three parts: within a, within b, and between them. Each ratio is a mean weighted by those parts.
        share_a, third_a, fourth_a = recentred(a, da, both)
        share_b, third_b, fourth_b = recentred(b, db, both)
        between = 1 - share_a - share_b
        third = third_a + third_b + between * (da + db)
        return both, third, fourth_a + fourth_b + between * (da * da + db * (da + db))


@builtin("skew")
class Skew(Shape):
    """The skewness, corrected for bias: n / ((n - 1) * (n - 2)) * sum(z**3), where z is (x - mean) / std.

    >>> ts.rolling([1, 2, 3, 7, 7, 7], 3).skew().round(3)
    array([   nan,    nan,  0.   ,  1.458, -1.732,    nan])
    """

    def finalize(self, state: Higher, /) -> float:
        n, squares, third = state[0][0], squares_of(state[0]), state[1]
        return third * n / positive((n - 2) * math.sqrt(squares / positive(n - 1)))


@builtin("kurt")
class Kurt(Shape):
    """The excess kurtosis, corrected for bias: ((n + 1) * g + 6) * (n - 1) / ((n - 2) * (n - 3)).

    Here g is mean((x - mean)**4) / mean((x - mean)**2)**2 - 3.

    >>> ts.rolling([1, 2, 3, 4, 20], 4).kurt().round(3)
    array([   nan,    nan,    nan, -1.2  ,  3.819])
    """

    def finalize(self, state: Higher, /) -> float:
        n, squares, fourth = state[0][0], squares_of(state[0]), state[2]
        excess = fourth / squares * n - 3
        return ((n + 1) * excess + 6) * (n - 1) / ((n - 2) * positive(n - 3))
