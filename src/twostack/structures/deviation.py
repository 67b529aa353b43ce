"""The median absolute deviation of sorted values. Every path calls this, and so gets the same bits."""

import math
from collections.abc import Callable
from typing import Any

from twostack.compiler.kernel import jitable
from twostack.structures.interpolation import blend


@jitable
def median_deviation(at: Callable[[Any, int], float], ordered: Any, count: int, guess: int) -> tuple[float, int]:
    """The result, from O(log count) calls of `at(ordered, index)`, and a `guess` that makes the next search short.

    The half of the values that are nearest to the median are a run, so it is enough to find where that begins.
    """
    half, is_even = (count + 1) >> 1, count & 1 == 0
    median = blend(at(ordered, half - 1), at(ordered, half), 0.5) if is_even else at(ordered, half - 1)
    if not abs(median) < math.inf:
        return math.nan, guess
    low, high, stride = 0, count - half, 1
    below = above = math.inf  # the deviations of the values on either side of the run
    while low < high:
        if not low <= guess < high:
            guess = (low + high) >> 1
        left, right = median - at(ordered, guess), at(ordered, guess + half) - median
        if left <= right:
            high, above, guess = guess, right, guess - stride
        else:
            low, below, guess = guess + 1, left, guess + stride
        stride *= 2
    farthest = max(abs(median - at(ordered, low)), abs(at(ordered, low + half - 1) - median))
    return (blend(farthest, min(below, above), 0.5) if is_even else farthest), low
