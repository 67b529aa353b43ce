"""Multiplying, with a range so wide that only a final result can overflow or underflow."""

import math
import sys

from twostack.aggregate import where
from twostack.aggregates.moments import positive
from twostack.aggregates.registry import Builtin, builtin

Wide = tuple[float, float]
"""(m, e) stands for m * STEP**e. A finite m that is not 0 lies between 1 / EDGE and EDGE in size."""

EDGE, STEP = 2.0**256, 2.0**512
LOG_STEP, LOG_LARGEST = math.log(STEP), math.log(sys.float_info.max)


def power(up: bool, down: bool) -> float:
    return where(up, STEP, where(down, 1 / STEP, 1.0))


def rescaled(wide: Wide) -> Wide:
    """The same number, with `m` one step nearer to its range. Powers of two change no digit."""
    m, e = wide
    large, small = abs(m) > EDGE, abs(m) < 1 / EDGE
    return m * power(small, large), e + where(large, 1.0, where(small, -1.0, 0.0))


def widened(x: float) -> Wide:
    return rescaled(rescaled((float(x), 0.0)))


def multiply(a: Wide, b: Wide) -> Wide:
    return rescaled((a[0] * b[0], a[1] + b[1]))


@builtin("prod")
class Prod(Builtin[float, Wide, float]):
    """The product, in float64.

    >>> ts.rolling([1e200, 1e200, 1e-300, 2.0], 3).prod()
    array([    nan,     nan, 1.e+100, 2.e-100])
    """

    def empty(self) -> Wide:
        return 1.0, 0.0

    def unit(self, x: float, /) -> Wide:
        return widened(x)

    def combine(self, a: Wide, b: Wide, /) -> Wide:
        return multiply(a, b)

    def finalize(self, state: Wide, /) -> float:
        m, e = state  # three steps take any m out of float64's range
        return m * power(e > 0, e < 0) * power(e > 1, e < -1) * power(e > 2, e < -2)


Factors = tuple[float, Wide]


@builtin("geomean")
class GeoMean(Builtin[float, Factors, float]):
    """The geometric mean: prod(x) ** (1 / n). It is undefined if a value is negative.

    >>> ts.rolling([2, 8, 0, -1], 2).geomean()
    array([nan,  4.,  0., nan])
    """

    def empty(self) -> Factors:
        return 0.0, (1.0, 0.0)

    def unit(self, x: float, /) -> Factors:
        return 1.0, widened(where(x < 0, math.nan, abs(float(x))))

    def combine(self, a: Factors, b: Factors, /) -> Factors:
        return a[0] + b[0], multiply(a[1], b[1])

    def finalize(self, state: Factors, /) -> float:
        count, (m, e) = state
        logarithm = (math.log(positive(m)) + e * LOG_STEP) / positive(count)
        return where((m == 0) | (m == math.inf), m, math.exp(where(logarithm > LOG_LARGEST, LOG_LARGEST, logarithm)))
