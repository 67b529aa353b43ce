"""Windows along a time axis, or any numeric one."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from twostack.batch.bounds.rows import Ranges, groups_between
from twostack.compiler.bits import unsigned
from twostack.compiler.kernel import Kernel, jitable, read_only
from twostack.compiler.policy import is_warm
from twostack.data.column import Array, Indices
from twostack.data.edges import Extent, for_each, past

LOWEST, HIGHEST = -(2**63), 2**63 - 1
_REACH = 3
"""The rows that a step of the merge looks at. Most edges then take one step."""
_SPARSE = 32
"""With more rows than this between edges, it is quicker to gallop than to walk."""

_Groups = tuple[Indices, Indices, Indices]
"""Cuts, lows and highs: group g has the results `cuts[g]:cuts[g + 1]` and the rows `lows[g]:highs[g]`."""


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
def _step(search: Any, i: int, row: int, reach: int) -> tuple[int, int]:
    """Pass up to `reach` rows, and the edge if it is among them. Irregular times would defeat a branch."""
    times, _, edges, inclusive, found = search
    edge, passed, is_beyond = edges[unsigned(i)], 0, False
    for k in range(reach):
        is_beyond = _is_before(times[unsigned(row + k)], edge, inclusive)
        passed += is_beyond
    found[unsigned(i)] = row + passed
    return i + 1 - is_beyond, row + passed


@jitable
def _walk(search: Any, i: int, stop: int, row: int) -> None:
    """Place the edges `i:stop` a step at a time, which is quicker if they have few rows between them."""
    _, end, _, _, found = search
    while i < stop and row < end:
        i, row = _step(search, i, row, 1)
    for k in range(i, stop):
        found[k] = row


@jitable
def _merge(times: Array, groups: _Groups, first: int, edges: Array, inclusive: bool, found: Indices) -> None:
    """For each edge, the first row of its group that is not before it. The edges are those of results from `first` on.

    Each step waits for the one before, so it merges four quarters of a group's edges side by side.
    """
    cuts, lows, highs = groups
    for group in range(np.searchsorted(cuts, first, "right") - 1, np.searchsorted(cuts, first + len(edges))):
        begin, stop = max(cuts[group] - first, 0), min(cuts[group + 1] - first, len(edges))
        low, end, quarter = lows[group], highs[group], (stop - begin) // 4
        search = times, end, edges, inclusive, found
        if quarter < 8:
            if end - low < 64:
                _walk(search, begin, stop, low)
            else:
                _gallop(search, begin, stop, low)
            continue
        a, b, c, d = starts = begin, begin + quarter, begin + 2 * quarter, begin + 3 * quarter
        row_a = _gallop(search, a, a + 1, low)
        row_b = _gallop(search, b, b + 1, row_a)
        row_c = _gallop(search, c, c + 1, row_b)
        row_d = _gallop(search, d, d + 1, row_c)
        if row_d - row_a > 3 * quarter * _SPARSE:
            _gallop(search, begin, stop, row_a)
            continue
        steps = 1
        while steps:
            room = (end - max(row_a, row_b, row_c, row_d)) // _REACH
            steps = min(starts[1] - a, starts[2] - b, starts[3] - c, stop - d, room)
            for _ in range(steps):
                (a, row_a), (b, row_b) = _step(search, a, row_a, _REACH), _step(search, b, row_b, _REACH)
                (c, row_c), (d, row_d) = _step(search, c, row_c, _REACH), _step(search, d, row_d, _REACH)
        _walk(search, a, starts[1], row_a)
        _walk(search, b, starts[2], row_b)
        _walk(search, c, starts[3], row_c)
        _walk(search, d, stop, row_d)


@jitable
def _place_lines(times: Array, instants: Array, size: int, start: Indices, end: Indices, found: Indices) -> None:
    """The first row of each window that is not before its line, which most windows share with the one before.

    That is the last multiple of `size` that its instant has reached; or with a size of 0, the instant itself.
    """
    row, line, last = 0, instants[0], instants[0]
    for i in range(len(instants)):
        if not size:
            line = instants[i]
        elif not (i and line <= instants[i] <= last):
            behind, row = instants[i] % size, end[i]
            line = max(instants[i], LOWEST + behind) - behind
            last = min(instants[i], HIGHEST - (size - 1 - behind)) + (size - 1 - behind)
            while row > start[i] and times[unsigned(row - 1)] >= line:  # the instant has only just passed it
                row -= 1
        row = max(row, start[i])
        while row < end[i] and times[unsigned(row)] < line:
            row += 1
        found[i] = row


@Kernel
def _whole_ranges(
    times: Array, offsets: Indices, cuts: Indices, first: int, own: Array, size: int, sides: Any, found: Indices
) -> None:
    """`TimeWindows.ranges` in one call, for whole ticks and no shift. `found` has a row for each of the three."""
    start, line, end, groups = found[0], found[1], found[2], (cuts, offsets, offsets[1:])
    holds_older, holds_newer, ends_at_row = sides
    reach = size - 1 + holds_older
    for i in range(len(own)):
        line[i], end[i] = max(own[i], LOWEST + reach) - reach, first + i + 1
    _merge(times, groups, first, line, False, start)
    if not ends_at_row:
        _merge(times, groups, first, own, holds_newer, end)
    _place_lines(times, own, size, start, end, line)


_merging, _placing_lines = Kernel(_merge), Kernel(_place_lines)


def shifted(times: Array, by: int) -> Array:
    """Integer times moved by any amount, stopping at the ends of int64."""
    if by == 0:
        return times
    by = max(LOWEST - HIGHEST, min(by, HIGHEST - LOWEST))
    held = np.maximum(times, LOWEST - by) if by < 0 else np.minimum(times, HIGHEST - by)
    held += (by - LOWEST) % 2**64 + LOWEST
    return held


def _grid_lines(times: Array, size: int | Fraction) -> Array:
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

    Times are int64, and then `size` and `shift` are integers or fractions of their tick; or all three are floats.
    """

    times: Array
    offsets: Indices
    size: Any
    shift: Any
    closed: tuple[bool, bool]
    jit: bool
    queries: tuple[Array, Indices] | None = None
    """The times that have a result and their offsets by group, arranged as the rows are; None for the rows' own."""
    rounding: float = field(default=0.0, kw_only=True)
    """That of the times as they were given: see `ticks.slack`."""

    @property
    def results(self) -> int:
        return len(self.queries[0] if self.queries else self.times)

    def own(self, first: int, stop: int) -> Array:
        """The times of these results."""
        return (self.queries[0] if self.queries else self.times)[first:stop]

    def ranges(self, first: int, stop: int) -> Ranges:
        own, size, is_compiled = self.own(first, stop), self.size, self.jit and is_warm()
        is_whole = own.dtype.kind == "i" and size.denominator == 1 and size <= HIGHEST
        if is_compiled and is_whole and not (self.shift or self.rounding):
            offsets, found = read_only(self.offsets), np.empty((3, stop - first), np.int64)
            cuts, sides = read_only(self.queries[1]) if self.queries else offsets, (*self.closed, self._ends_at_rows)
            _whole_ranges.native(read_only(self.times), offsets, cuts, first, read_only(own), int(size), sides, found)
            return Ranges(found[0], found[1], found[2])
        start, end = self.search(first, *self.edge(own, self.shift - size, not self.closed[0])), self.ends(first, stop)
        if not self._ends_at_rows:
            np.minimum(start, end, out=start)
        if own.dtype.kind == "f":
            with np.errstate(over="ignore"):
                lines, size = np.minimum(np.floor((own + self.shift) / size) * size, own + self.shift), 0
        else:
            lines = shifted(own, math.floor(self.shift))
            if not (is_compiled and is_whole):
                lines, size = _grid_lines(lines, size), 0
        if is_compiled:
            line = np.empty_like(start)
            _placing_lines.native(read_only(self.times), read_only(lines), int(size), start, end, line)
            return Ranges(start, line, end)
        line = self.search(first, lines, inclusive=False)
        return Ranges(start, np.minimum(np.maximum(line, start, out=line), end, out=line), end)

    @property
    def _ends_at_rows(self) -> bool:
        """Whether each window ends with its own row. As it would live, that sees no later row of its time."""
        return self.closed[1] and not self.shift and not self.queries

    def ends(self, first: int, stop: int) -> Indices:
        if self._ends_at_rows:
            return np.arange(first + 1, stop + 1)
        return self.search(first, *self.edge(self.own(first, stop), self.shift, self.closed[1]))

    def edge(self, own: Array, offset: Any, inclusive: bool) -> tuple[Array, bool]:
        """`own + offset`, in a form that stays right where that is between two ticks or outside int64."""
        is_whole = own.dtype.kind == "i"
        if is_whole:
            offset = math.floor(offset) if inclusive else math.ceil(offset)
        if self.rounding or not is_whole:
            extent = Extent(self.size, 0, abs(offset), self.rounding, *self.closed)
            edges = for_each(partial(past, offset=offset, inclusive=inclusive), extent, own)
            return edges.clip(LOWEST, HIGHEST).astype(np.int64) if edges.dtype == object else edges, False
        after = offset + inclusive
        return (shifted(own, after - 1), True) if after > 0 else (shifted(own, after), False)

    def search(self, first: int, edges: Array, inclusive: bool, falls: Indices | None = None) -> Indices:
        """For results from `first` on, the first row of each one's group that is after its edge, or also at it.

        Within a group the edges must not decrease, but at the `falls`.
        """
        offsets, found = read_only(self.offsets), np.empty(len(edges), np.int64)
        cuts, lows, highs = read_only(self.queries[1]) if self.queries else offsets, offsets, offsets[1:]
        if falls is not None:  # search the group afresh from each
            group, among = groups_between(cuts, first, first + len(edges))
            groups = among.searchsorted((cuts := np.union1d(among, falls))[:-1], "right") + (group - 1)
            first, (cuts, lows, highs) = 0, map(read_only, (cuts, lows[groups], highs[groups]))
        if self.jit and is_warm():
            _merging.native(read_only(self.times), (cuts, lows, highs), first, read_only(edges), inclusive, found)
            return found
        group, cuts = groups_between(cuts, first, first + len(edges))
        for low, high, a, b in zip(lows[group:], highs[group:], cuts, cuts[1:], strict=False):
            found[a:b] = low + self.times[low:high].searchsorted(edges[a:b], "right" if inclusive else "left")
        return found
