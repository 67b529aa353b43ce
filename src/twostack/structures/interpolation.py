"""Where a quantile lies among sorted values. Every path calls these two, and so gets the same bits."""

import math

from twostack.compiler.kernel import jitable

INTERPOLATIONS = ("linear", "midpoint", "lower", "higher", "nearest")
LINEAR, MIDPOINT, LOWER, HIGHER, NEAREST = range(5)


@jitable
def locate(count: int, q: float, interpolation: int) -> tuple[int, float]:
    """The index of the value at or below the quantile, and how far the quantile is towards the next one."""
    position = q * (count - 1)
    index = int(position)
    fraction = position - index
    if interpolation == LINEAR or fraction == 0:
        return index, fraction
    if interpolation == MIDPOINT:
        return index, 0.5
    if interpolation == NEAREST:  # a tie goes to the even index
        return index + (fraction > 0.5 or (fraction == 0.5 and index & 1 == 1)), 0.0
    return index + (interpolation == HIGHER), 0.0


@jitable
def blend(low: float, high: float, fraction: float) -> float:
    """The point that far from `low` to `high`, for a fraction strictly between 0 and 1."""
    point = (low + high) * 0.5 if fraction == 0.5 else low + (high - low) * fraction
    if abs(point) < math.inf:
        return point
    if low == -math.inf and high == math.inf:  # arithmetic would give a NaN whose sign depends on the processor
        return math.nan
    return low * (1 - fraction) + high * fraction  # less accurate, but right for infinities and cannot overflow
