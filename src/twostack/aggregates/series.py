"""Statistics of a series, in which the order of the values matters."""

import math
import sys

from twostack.aggregate import where
from twostack.aggregates.moments import positive
from twostack.aggregates.parameters import checked
from twostack.aggregates.registry import Builtin, builtin

Falls = tuple[float, float, float]
"""(the peak, the trough, the largest fall); that is infinite once a value has made it undefined."""


@builtin("max_drawdown")
class MaxDrawdown(Builtin[float, Falls, float]):
    """The largest fall from an earlier peak, as a fraction of it: max((x[i] - x[j]) / x[i] for i <= j).

    It is undefined if a value is negative.

    >>> ts.rolling([100, 80, 120, 60, 90], 3).max_drawdown()
    array([nan, nan, 0.2, 0.5, 0.5])
    """

    def empty(self) -> Falls:
        return 0.0, math.inf, 0.0

    def unit(self, x: float, /) -> Falls:
        return where(x >= 0, (float(x), float(x), 0.0), (0.0, math.inf, math.inf))

    def combine(self, a: Falls, b: Falls, /) -> Falls:
        peak, trough = a[0], b[1]
        across = where(peak == math.inf, 1.0, (peak - trough) / positive(peak))
        return max(peak, b[0]), min(a[1], trough), max(a[2], b[2], where(peak > trough, across, 0.0))

    def finalize(self, state: Falls, /) -> float:
        return where(state[2] == math.inf, math.nan, state[2])


Decayed = tuple[float, float, float, float]
"""(the weighted sum, the sum of the weights, the decay over the rows up to the newest value, and over those after).

Ages count from the newest value, not the newest row. The ratio is the same, and a long gap cannot make it 0 / 0.
"""

SMALLEST_NORMAL = sys.float_info.min


def times(a: float, b: float) -> float:
    """The product of two decays. Below the normal floats it would stop shrinking, and be slow to compute."""
    return where(a * b < SMALLEST_NORMAL, 0.0, a * b)


@builtin("ewma")
class Ewma(Builtin[float, Decayed, float]):
    """The mean with weights (1 - alpha) ** age, inside the window. Age counts rows, missing ones too.

    >>> ts.rolling([3, 6, None, 1], 3, min_periods=2).ewma(alpha=0.5)
    array([nan,  5.,  5.,  2.])
    """

    alpha: float

    def __post_init__(self) -> None:
        wanted = "a number above 0 and at most 1; for a span, use 2 / (span + 1)"
        vars(self).update(alpha=checked("alpha", self.alpha, float, lambda x: 0 < x <= 1, wanted))

    def empty(self) -> Decayed:
        return 0.0, 0.0, 1.0, 1.0

    def missing(self) -> Decayed:
        return 0.0, 0.0, 1.0, 1 - self.alpha

    def unit(self, x: float, /) -> Decayed:
        return float(x), 1.0, 1 - self.alpha, 1.0

    def combine(self, a: Decayed, b: Decayed, /) -> Decayed:
        decay = times(a[3], b[2])
        # However small a weight gets, an infinity stays one. Only with alpha=1 is the weight truly 0.
        faded = where(math.isinf(a[0]), a[0] if self.alpha < 1 else 0.0, a[0] * decay)
        aged = faded + b[0], a[1] * decay + b[1], times(a[2], decay), b[3]
        return where(b[1] > 0, aged, (a[0], a[1], a[2], times(a[3], b[3])))

    def finalize(self, state: Decayed, /) -> float:
        return state[0] / positive(state[1])


Ramped = tuple[float, float, float, float, float]
"""(how many rows there are with the missing ones, how many values, their weights, their sum, their weighted sum)."""


@builtin("wma")
class Wma(Builtin[float, Ramped, float]):
    """The mean with weights 1, 2, 3... from the window's oldest row. A missing row keeps its place, with no weight.

    >>> ts.rolling([6, 3, 12, None], 3, min_periods=2).wma()
    array([nan,  4.,  8.,  9.])
    """

    def empty(self) -> Ramped:
        return 0.0, 0.0, 0.0, 0.0, 0.0

    def missing(self) -> Ramped:
        return 1.0, 0.0, 0.0, 0.0, 0.0

    def unit(self, x: float, /) -> Ramped:
        return 1.0, 1.0, 1.0, float(x), float(x)

    def combine(self, a: Ramped, b: Ramped, /) -> Ramped:
        rows = a[0]  # each of b's weights grows by this much
        weighted = a[4] + where(rows > 0, b[4] + rows * b[3], b[4])  # 0 times an infinity would be NaN
        return rows + b[0], a[1] + b[1], a[2] + b[2] + rows * b[1], a[3] + b[3], weighted

    def finalize(self, state: Ramped, /) -> float:
        return state[4] / positive(state[2])
