"""Angles, and other values that wrap around."""

import math
import sys

from twostack.aggregate import where
from twostack.aggregates.parameters import checked
from twostack.aggregates.registry import Builtin, builtin
from twostack.aggregates.sums import NO_ERROR, ZERO, Compensated, add, rounded

Resultant = tuple[float, Compensated, Compensated]
"""(count, the sum of the sines, the sum of the cosines)."""

ROUNDING = 2 * sys.float_info.epsilon  # the most that a sine or a cosine is out by


@builtin("circmean")
class CircMean(Builtin[float, Resultant, float]):
    """The mean direction, in [0, period): atan2(sum(sin), sum(cos)). It is NaN if the directions cancel.

    >>> ts.rolling([350, 10, 80, 260], 2).circmean().round(9)
    array([nan,  0., 45., nan])
    """

    period: float = 360

    def __post_init__(self) -> None:
        wanted = "a finite number above 0: 360 for degrees, 2 * pi for radians, 24 for hours"
        vars(self).update(period=checked("period", self.period, float, lambda x: 0 < x <= sys.float_info.max, wanted))

    def empty(self) -> Resultant:
        return 0.0, ZERO, ZERO

    def unit(self, x: float, /) -> Resultant:
        period = self.period
        turned = x % (int(period) if isinstance(x, int) and period % 1 == 0 and period < 2**53 else period)
        angle = where(turned > period / 2, turned - period, float(turned)) / period * math.tau  # so that mirrors cancel
        return 1.0, (math.sin(angle), NO_ERROR), (math.cos(angle), NO_ERROR)

    def combine(self, a: Resultant, b: Resultant, /) -> Resultant:
        return a[0] + b[0], add(a[1], b[1]), add(a[2], b[2])

    def finalize(self, state: Resultant, /) -> float:
        sines, cosines = rounded(state[1]), rounded(state[2])
        mean = math.atan2(sines, cosines) / math.tau * self.period
        mean = where(mean < 0, mean + self.period, mean)
        has_direction = abs(sines) + abs(cosines) > 2 * ROUNDING * state[0]
        return where(has_direction, where(mean < self.period, mean, 0.0), math.nan)
