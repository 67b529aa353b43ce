"""Windows of a duration whose older edge moves back to a multiple of a resolution."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from twostack.batch.bounds.rows import Ranges
from twostack.batch.bounds.times import HIGHEST, TimeWindows, shifted
from twostack.data.column import Array, Indices
from twostack.data.ticks import MOST_SLACK, slack


class Intervals(NamedTuple):
    """Numbers the intervals from the epoch, for batch and live alike. Times are integers, or arrays of int64."""

    resolution: int
    size: Any
    rounding: float

    def of(self, time: Any, offset: int = 0) -> Any:
        """The one that holds `time + offset`. Within rounding error of an interval's start is in it."""
        moved = time + offset if type(time) is int else shifted(time, offset)
        if not self.rounding:
            return moved // self.resolution
        near, most = slack(self.rounding, time, float(offset)), self.most_slack
        if type(time) is int:
            return (moved + min(int(near), most)) // self.resolution
        near = np.minimum(near.astype(np.int64), most)
        return (np.minimum(moved, HIGHEST - near) + near) // self.resolution

    @property
    def most_slack(self) -> int:
        return int(MOST_SLACK * min(self.resolution, self.size)) if self.rounding else 0

    def line(self, instant: Any) -> Any:
        """The first one after the grid line of the window that ends then."""
        apart = min(-(-self.size // self.resolution), HIGHEST)
        return instant // self.resolution // apart * apart


class Coarse(Ranges):
    """Ranges whose starts and lines are where intervals begin. A line may be past its window's end."""

    cuts: Indices
    """Where each interval begins, counting from the first window's start; and then a row beyond them all."""

    def among(self, cuts: Indices) -> "Coarse":
        """With those of these that its windows reach."""
        reached = cuts[cuts.searchsorted(self.start[0]) : cuts.searchsorted(self.end[-1], "right")]
        self.cuts = np.append(reached - self.start[0], HIGHEST)
        return self


@dataclass
class CoarseWindows(TimeWindows):
    resolution: int = 1
    """In ticks."""

    @property
    def _intervals(self) -> Intervals:
        return Intervals(self.resolution, math.ceil(self.size), self.rounding)

    @cached_property
    def _occupied(self) -> tuple[Indices, TimeWindows]:
        """Where each group's rows enter another interval, and the same windows over those intervals' numbers."""
        numbers: Array = self._intervals.of(self.times)
        is_first = np.ones(len(numbers) + 1, bool)
        np.not_equal(numbers[1:], numbers[:-1], out=is_first[1:-1])
        is_first[self.offsets] = True
        cuts, queries = np.flatnonzero(is_first), self.queries or (self.times, self.offsets)
        return cuts, replace(self, times=numbers[cuts[:-1]], offsets=cuts.searchsorted(self.offsets), queries=queries)

    def ranges(self, first: int, stop: int) -> Coarse:
        own, (cuts, occupied) = self.own(first, stop), self._occupied
        oldest = self._intervals.of(own, math.floor(self.shift - self.size))
        line = np.maximum(self._intervals.line(shifted(own, math.floor(self.shift))), oldest)
        start, line = (cuts.take(occupied.search(first, edges, inclusive=False)) for edges in (oldest, line))
        return Coarse(start, line, np.maximum(self.ends(first, stop), start)).among(cuts)
