"""Windows by time that are not a fixed duration behind each row: at given times, or by the calendar."""

import math
from dataclasses import dataclass
from datetime import tzinfo
from fractions import Fraction

import numpy as np

from twostack.batch.bounds.calendar import months_later
from twostack.batch.bounds.explicit import tree_ranges
from twostack.batch.bounds.rows import Ranges, groups_between, row_ranges
from twostack.batch.bounds.times import HIGHEST, LOWEST, TimeWindows, shifted
from twostack.data.column import Array, Indices
from twostack.window import NANOSECONDS


def _groups_of(windows: TimeWindows, first: int, stop: int) -> Indices:
    group, cuts = groups_between(windows.queries[1] if windows.queries else windows.offsets, first, stop)
    return np.repeat(np.arange(group, group + len(cuts) - 1), np.diff(cuts))


@dataclass
class LastRows:
    """`length` rows, the last of them `lead` past the newest row that each of the `instants` sees."""

    instants: TimeWindows
    length: int
    lead: int

    @property
    def results(self) -> int:
        return self.instants.results

    def ranges(self, first: int, stop: int) -> Ranges:
        instants = self.instants
        seen = instants.ends(first, stop)
        groups = _groups_of(instants, first, stop)
        return row_ranges(seen + (self.lead - 1), self.length, instants.offsets[groups], instants.offsets[groups + 1])


@dataclass
class Sampled:
    """Windows at the times of some of the rows, each of which sees no later row of its own time."""

    at_their_times: TimeWindows
    anchors: Indices

    @property
    def results(self) -> int:
        return len(self.anchors)

    def ranges(self, first: int, stop: int) -> Ranges:
        ranges = self.at_their_times.ranges(first, stop)
        np.minimum(ranges.end, self.anchors[first:stop] + 1, out=ranges.end)
        if isinstance(self.at_their_times, CalendarWindows):  # its lines depend on the ends
            return tree_ranges(ranges.start, ranges.end, self.at_their_times.origins(first, stop))
        return ranges


def _finer(coarse: Array, factor: int) -> Array:
    """Times in a finer tick, stopping at the ends of int64."""
    return np.clip(coarse, LOWEST // factor + 1, HIGHEST // factor) * factor  # type: ignore[no-any-return]


@dataclass
class CalendarWindows(TimeWindows):
    """Windows that reach back some `months`, or to their `midnights`, and then `size`. A tick is 1 us or 1 ns.

    A month before 29 March at noon is later than a month before 30 March at midnight, so starts can move backwards.
    """

    months: int = 0
    tick: int = 1
    zone: tzinfo | None = None
    midnights: Indices | None = None
    """For each result, in seconds. The `shift` moves these as it does the ends, so that windows which met still do."""

    def origins(self, first: int, stop: int) -> Indices:
        return self.offsets[_groups_of(self, first, stop)]

    def ranges(self, first: int, stop: int) -> Ranges:
        whole, per_micro = math.floor(self.shift), 1000 // self.tick
        if self.midnights is None:
            ends = shifted(self.own(first, stop), whole)
            micros, rest = np.divmod(ends, per_micro)
            earlier = _finer(months_later(micros, self.zone, -self.months), per_micro) + rest
        else:
            earlier = shifted(_finer(self.midnights[first:stop], NANOSECONDS["s"] // self.tick), whole)
        edges, inclusive = self.edge(earlier, Fraction(self.shift - whole - self.size), not self.closed[0])

        start = self.search(first, edges, inclusive, falls=np.flatnonzero(edges[1:] < edges[:-1]) + 1)
        end = self.ends(first, stop)
        return tree_ranges(np.minimum(start, end), end, self.origins(first, stop))
