"""Sums of squares and of exponentials, which must not overflow or underflow on the way to a result that fits."""

import math

from twostack.aggregate import where
from twostack.aggregates.moments import positive
from twostack.aggregates.registry import Builtin, builtin

Squares = tuple[float, float, float, float]
"""(count, then the sum of squares three times: of the values, of them times UP, of the huge ones times DOWN)."""

UP, DOWN = 2.0**600, 2.0**-600
HUGE = 2.0**400  # where the plain sum overflows, smaller values cannot reach its last digit
FAINT = 2.0**-900  # a plain sum below this may have lost digits to underflow


@builtin("rms")
class Rms(Builtin[float, Squares, float]):
    """The root mean square: sqrt(mean(x**2)).

    >>> ts.rolling([1e200, -7e200, 1e200], 2).rms()
    array([    nan, 5.e+200, 5.e+200])
    """

    def empty(self) -> Squares:
        return 0.0, 0.0, 0.0, 0.0

    def unit(self, x: float, /) -> Squares:
        x = float(x)
        raised, lowered = x * UP, where(abs(x) > HUGE, x, 0.0) * DOWN
        return 1.0, x * x, raised * raised, lowered * lowered

    def combine(self, a: Squares, b: Squares, /) -> Squares:
        return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]

    def finalize(self, state: Squares, /) -> float:
        count, plain, raised, lowered = state
        total, scale = where(plain == math.inf, (lowered, UP), where(plain < FAINT, (raised, DOWN), (plain, 1.0)))
        return math.sqrt(total / positive(count)) * scale


Exponentials = tuple[float, float]
"""(anchor, sum(exp(rate * (x - anchor)))), where the anchor is the multiple of STRIDE nearest to the largest x.

Anchored at the largest x itself, every combine would have to call `exp`.
"""

NO_EXPONENTIALS: Exponentials = (-math.inf, 0.0)
STRIDE = 512.0
ROUNDER = 1.5 * 2.0**52 * STRIDE  # floats of this size are STRIDE apart
DECIBEL = math.log(10) / 10


def exponential(x: float, rate: float) -> Exponentials:
    anchor = where(abs(x) < ROUNDER / 3, (x + ROUNDER) - ROUNDER, x)
    return anchor, math.exp(rate * where(x == anchor, 0.0, x - anchor))


def add_exponentials(a: Exponentials, b: Exponentials, rate: float) -> Exponentials:
    high, low = where(a[0] >= b[0], (a, b), (b, a))
    # From two strides below, nothing can reach the last digit.
    factor = where(low[0] == high[0], 1.0, where(high[0] - low[0] == STRIDE, math.exp(-rate * STRIDE), 0.0))
    return high[0], high[1] + low[1] * factor


@builtin("logsumexp")
class LogSumExp(Builtin[float, Exponentials, float]):
    """The sum of values that are held as their logarithms: log(sum(exp(x))).

    >>> ts.rolling([1000, 1000, -np.inf], 2).logsumexp().round(3)
    array([     nan, 1000.693, 1000.   ])
    """

    def empty(self) -> Exponentials:
        return NO_EXPONENTIALS

    def unit(self, x: float, /) -> Exponentials:
        return exponential(float(x), 1.0)

    def combine(self, a: Exponentials, b: Exponentials, /) -> Exponentials:
        return add_exponentials(a, b, 1.0)

    def finalize(self, state: Exponentials, /) -> float:
        return state[0] + math.log(where(state[1] == 0, 1.0, state[1]))


Energy = tuple[float, Exponentials, float, float]
"""(count, the energies, the lowest level, the highest level)."""


@builtin("leq")
class Leq(Builtin[float, Energy, float]):
    """The equivalent continuous level of decibels: 10 * log10(mean(10 ** (x / 10))). Each value weighs the same.

    >>> ts.rolling([60, 60, 80], 2).leq().round(2)
    array([  nan, 60.  , 77.03])
    """

    def empty(self) -> Energy:
        return 0.0, NO_EXPONENTIALS, math.inf, -math.inf

    def unit(self, x: float, /) -> Energy:
        return 1.0, exponential(float(x), DECIBEL), float(x), float(x)

    def combine(self, a: Energy, b: Energy, /) -> Energy:
        return a[0] + b[0], add_exponentials(a[1], b[1], DECIBEL), min(a[2], b[2]), max(a[3], b[3])

    def finalize(self, state: Energy, /) -> float:
        count, (anchor, energy), lowest, highest = state
        level = anchor + math.log(positive(energy / positive(count))) * (1 / DECIBEL)
        return min(max(level, lowest), highest)  # so that rounding never takes a steady 60 dB over a limit of 60
