"""Windows along a time axis, or any numeric one."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from twostack.batch.bounds.rows import Ranges, groups_between
from twostack.compiler.bits import unsigned
from twostack.compiler.kernel import Kernel, jitable, read_only
from twostack.compiler.policy import is_warm
from twostack.data.column import Array, Indices
from twostack.data.ticks import MOST_SLACK, slack

LOWEST, HIGHEST = -(2**63), 2**63 - 1


@jitable
def _is_before(time: Any, edge: Any, inclusive: bool) -> Any:
    return time <= edge if inclusive else time < edge


@jitable
def _gallop(search: Any, i: int, stop: int, row: int) -> int:
    """Place the edges `i:stop`, none of which is before `row`, and return the place of the last."""
    times, end, edges, inclusive, found = search
    for k in range(i, stop):
        reach = 1
        while reach:
            if row + reach <= end and _is_before(times[row + reach - 1], edges[k], inclusive):
                row, reach = row + reach, reach * 2
            else:
                reach //= 2
        found[k] = row
    return row


@jitable
def _step(search: Any, i: int, row: int) -> tuple[int, int]:
    """Pass a row or else an edge, with no branch: with irregular times, every other one would be mispredicted."""
    times, _, edges, inclusive, found = search
    found[unsigned(i)] = row
    passed = _is_before(times[unsigned(row)], edges[unsigned(i)], inclusive)
    return i + 1 - passed, row + passed


@Kernel
def _merge(times: Array, low: Any, high: Any, edges: Array, cuts: Indices, inclusive: bool, found: Indices) -> None:
    """For the edges `cuts[g]:cuts[g + 1]`, the first of the rows `low[g]:high[g]` that is not before each.

    Each step waits for the one before, so it merges four quarters of the edges side by side.
    """
    for group in range(len(cuts) - 1):
        first, stop, end = cuts[group], cuts[group + 1], high[group]
        search, quarter = (times, end, edges, inclusive, found), (stop - first) // 4
        if quarter < 8:
            _gallop(search, first, stop, low[group])
            continue
        a, b, c, d = starts = first, first + quarter, first + 2 * quarter, first + 3 * quarter
        row_a = _gallop(search, a, a + 1, low[group])
        row_b = _gallop(search, b, b + 1, row_a)
        row_c = _gallop(search, c, c + 1, row_b)
        row_d = _gallop(search, d, d + 1, row_c)
        steps = 1
        while steps:
            steps = min(starts[1] - a, starts[2] - b, starts[3] - c, stop - d, end - max(row_a, row_b, row_c, row_d))
            for _ in range(steps):
                (a, row_a), (b, row_b) = _step(search, a, row_a), _step(search, b, row_b)
                (c, row_c), (d, row_d) = _step(search, c, row_c), _step(search, d, row_d)
        _gallop(search, a, starts[1], row_a)
        _gallop(search, b, starts[2], row_b)
        _gallop(search, c, starts[3], row_c)
        _gallop(search, d, stop, row_d)


@Kernel
def _place_lines(times: Array, lines: Array, start: Indices, end: Indices, found: Indices) -> None:
    """The first row of each window that is not before its line. Most windows have the line of the one before."""
    row = 0
    for i in range(len(lines)):
        row = max(row, start[i])
        while row < end[i] and times[unsigned(row)] < lines[i]:
            row += 1
        found[i] = row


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
        if self.jit and is_warm():
            _place_lines.native(read_only(self.times), lines, start, end, line := np.empty_like(start))
            return Ranges(start, line, end)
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
