"""Windows along a time axis, or any numeric one."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from twostack.batch.bounds.rows import Ranges, groups_between
from twostack.compiler.kernel import Kernel, read_only
from twostack.compiler.policy import is_warm
from twostack.compiler.ranks import FEW, MORE, rank_among
from twostack.data.column import Array, Indices
from twostack.data.ticks import MOST_SLACK, slack

LOWEST, HIGHEST = -(2**63), 2**63 - 1


@Kernel
def _merge(times: Array, low: Any, high: Any, edges: Array, cuts: Indices, inclusive: bool, found: Indices) -> None:
    """For the edges `cuts[g]:cuts[g + 1]`, the first of the rows `low[g]:high[g]` that is not before each.

    With irregular times, stepping a row at a time mispredicts every other branch. So it compares several edges with
    several times at once.
    """
    for group in range(len(cuts) - 1):
        i, stop, row, end = cuts[group], cuts[group + 1], low[group], high[group]
        while i < stop:
            if i + FEW <= stop and row + MORE <= end:
                passed = rank_among(times, row, edges, i, inclusive, found)
                row += passed
                if passed < MORE:
                    i += FEW
                    continue
                while found[i] < row:
                    i += 1
            reach = 1  # far behind, or near an end: gallop, then bisect
            while reach:
                probe = row + reach - 1
                if probe < end and (times[probe] < edges[i] or (inclusive and times[probe] == edges[i])):
                    row, reach = probe + 1, reach * 2
                else:
                    reach //= 2
            found[i] = row
            i += 1


def shifted(times: Array, by: int) -> Array:
    """Integer times moved by any amount, stopping at the ends of int64."""
    if by == 0:
        return times
    by = max(LOWEST - HIGHEST, min(by, HIGHEST - LOWEST))
    held = np.maximum(times, LOWEST - by) if by < 0 else np.minimum(times, HIGHEST - by)
    held += (by - LOWEST) % 2**64 + LOWEST
    return held


def _grid_lines(times: Array, size: Fraction) -> Array:
    """The first tick at or after the last multiple of `size` that each time has reached."""
    ticks, parts = size.as_integer_ratio()
    if max(-int(times.min()), int(times.max()), 1) * parts + ticks > HIGHEST:
        exact = -(-(times.astype(object) * parts // ticks * ticks) // parts)
        return np.maximum(exact, LOWEST).astype(np.int64)  # type: ignore[no-any-return]
    lines: Array = times // ticks * ticks if parts == 1 else -(-(times * parts // ticks * ticks) // parts)
    return lines


@dataclass
class TimeWindows:
    """The rows whose times are within `size` before an instant, the instant being `shift` past the result's own time.

    Times are int64, and then `size` and `shift` are exact fractions of their tick; or all three are floats.
    """

    times: Array
    offsets: Indices
    size: Fraction | float
    shift: Fraction | float
    closed: tuple[bool, bool]
    jit: bool
    queries: tuple[Array, Indices] | None = None
    """The times that have a result and their offsets by group, arranged as the rows are; None for the rows' own."""
    rounding: float = field(default=0.0, kw_only=True)
    """That of the times as they were given: see `ticks.slack`."""

    @property
    def results(self) -> int:
        return len(self.queries[0] if self.queries else self.times)

    def ranges(self, first: int, stop: int) -> Ranges:
        own = (self.queries[0] if self.queries else self.times)[first:stop]
        start, end = (
            self.search(first, *self.edge(own, self.shift - self.size, not self.closed[0])),
            self.ends(first, stop),
        )
        if not self.closed[1] or self.shift or self.queries:
            np.minimum(start, end, out=start)
        if isinstance(self.size, Fraction):
            lines = _grid_lines(shifted(own, math.floor(self.shift)), self.size)
        else:
            with np.errstate(over="ignore"):
                lines = np.minimum(np.floor((own + self.shift) / self.size) * self.size, own + self.shift)
        line = self.search(first, lines, inclusive=False)
        return Ranges(start, np.minimum(np.maximum(line, start, out=line), end, out=line), end)

    def ends(self, first: int, stop: int) -> Indices:
        if self.closed[1] and not self.shift and not self.queries:
            return np.arange(first + 1, stop + 1)  # as it would live, a row sees no later row of its time
        own = (self.queries[0] if self.queries else self.times)[first:stop]
        return self.search(first, *self.edge(own, self.shift, self.closed[1]))

    def edge(self, own: Array, offset: Any, inclusive: bool) -> tuple[Array, bool]:
        """`own + offset`, in a form that stays right where that is between two ticks or outside int64."""
        near: Any = 0
        if self.rounding:  # move the edge past the rows that are on it
            near = np.minimum(slack(self.rounding, own, float(offset)), MOST_SLACK * float(self.size))
        if not isinstance(offset, Fraction):
            return own + (offset + near if inclusive else offset - near), inclusive
        if self.rounding:
            near = np.minimum(near, HIGHEST // 2).astype(np.int64)
            own = np.minimum(own, HIGHEST - near) + near if inclusive else np.maximum(own, LOWEST + near) - near
        first_after = math.floor(offset) + 1 if inclusive else math.ceil(offset)
        return (shifted(own, first_after - 1), True) if first_after > 0 else (shifted(own, first_after), False)

    def search(self, first: int, edges: Array, inclusive: bool, falls: Indices | None = None) -> Indices:
        """For results from `first` on, the first row of each one's group that is after its edge, or also at it.

        Within a group the edges must not decrease, but at the `falls`.
        """
        group, cuts = groups_between(self.queries[1] if self.queries else self.offsets, first, first + len(edges))
        lows, highs, found = self.offsets[group:], self.offsets[group + 1 :], np.empty(len(edges), np.int64)
        if falls is not None:  # search the group afresh from each
            cuts, groups = (finer := np.union1d(cuts, falls)), cuts.searchsorted(finer[:-1], "right") - 1
            lows, highs = lows[groups], highs[groups]
        if self.jit and is_warm():
            times, lows, highs, edges = map(read_only, (self.times, lows, highs, edges))
            _merge.native(times, lows, highs, edges, cuts, inclusive, found)
            return found
        for low, high, a, b in zip(lows, highs, cuts, cuts[1:], strict=False):
            found[a:b] = low + self.times[low:high].searchsorted(edges[a:b], "right" if inclusive else "left")
        return found
