"""`coarse.intervals` on a track. The stack has two states for each row, and the two spare ones after the last."""

import math
from typing import Any

from twostack.compiler.kernel import jitable
from twostack.compiler.llvm import states
from twostack.compiler.numba.words import as_float, as_word, call, octets, words
from twostack.data import edges
from twostack.live.coarse import intervals
from twostack.live.coarse.intervals import Grid, first_opening, opening, search
from twostack.live.coarse.settling import due_before
from twostack.live.compiled import layout as at
from twostack.live.compiled.driver import edge_at, extent, move_rows, numbers_of, result_at, stack_of, track_at
from twostack.live.history import SETTLED
from twostack.stacks import make_way

jitable(due_before)


@jitable
def _grid(h: Any, rounding: int = at.ROW_ROUNDING) -> Any:
    """A `peek` at a float has more rounding than the rows, which must stay in their intervals."""
    return Grid(h[at.RESOLUTION], h[at.LENGTH], h[at.PERIOD], as_float(h[rounding]))


@jitable
def _place(h: Any, place: int) -> Any:
    return place if place >= 0 else 2 * h[at.CAPACITY] + 2 + place


@jitable
def _operate(h: Any, operation: int, to: int, a: int, b: int) -> None:
    """A fault must show at once, or it could be settled."""
    to = _place(h, to)
    if operation == intervals.UNIT:
        call(h[at.LOOP], (h[at.FRAME], states.UNIT, to, a, 0))
    else:
        call(h[at.LOOP], (h[at.FRAME], states.COMBINE, to, _place(h, a), _place(h, b)))
        if h[at.FAULT_FIELD] >= 0:
            address, size = stack_of(h)
            h[at.FAULT] |= words(address + to * (size // 2))[h[at.FAULT_FIELD]] != 0


@jitable
def _refold(h: Any, track: int, first: int) -> None:
    t, marks = words(track), words(track + 8 * at.MARKS)
    intervals.refold(_operate, h, _grid(h), words(h[at.POSITIONS]), marks, t[at.BEGIN], first, t[at.HIGH])


def fold_all(header: int) -> int:
    """The rows that are not settled, which have just been loaded. It returns whether that faulted."""
    h = words(header)
    for slot in range(h[at.TRACK_COUNT]):
        track = track_at(h, slot)
        first = words(track)[at.BEGIN]
        while first < words(track)[at.HIGH] and numbers_of(h)[first] < 0:
            first += 1
        _refold(h, track, first)
    return h[at.FAULT]  # type: ignore[no-any-return]


def answer(header: int, track: int, instant: int, end: int, fresh: int) -> int:
    """Leave the results of the window that ends at an instant, and before the row `end`. It returns any fault."""
    h, t = words(header), words(track)
    grid, positions, start = _grid(h), words(h[at.POSITIONS]), end
    if fresh >= 0:
        _refold(h, track, fresh)
    if t[at.BEGIN] < end:
        oldest = first_opening(_grid(h, at.ROUNDING), instant)
        start = t[at.START] = search(grid, positions, t[at.BEGIN], t[at.START], end, oldest)
    intervals.total(_operate, h, grid, positions, words(track + 8 * at.MARKS), instant, start, end)
    h[at.FAULT] |= call(h[at.LOOP], (h[at.FRAME], states.FINALIZE, 0, _place(h, intervals.TOTAL), 0))
    if h[at.RECORD] and h[result_at(h, 0) + at.MISSING]:  # the items of a missing tuple are anything
        for k in range(1, h[at.RESULTS]):
            record = result_at(h, k)
            h[record + at.MISSING], h[record + at.VALUE] = 1, as_word(math.nan) * (h[record + at.KIND] == at.FLOAT)
    if h[at.SLIDE]:
        call(h[at.SLIDE], (header, track, start, end, fresh))
    return h[at.FAULT]  # type: ignore[no-any-return]


def settle(header: int, track: int) -> int:
    """`settling.settled` for a track with no tallies, in place. It returns the first row that is still needed."""
    h, t = words(header), words(track)
    grid, positions, numbers, high = _grid(h), words(h[at.POSITIONS]), numbers_of(h), t[at.HIGH]
    earliest = edges.back(extent(h, h[at.LENGTH], h[at.LOOK_BACK]), positions[high - 1], h[at.LOOK_BACK])
    first = search(grid, positions, t[at.BEGIN], t[at.START], high, first_opening(grid, earliest))
    row = first
    while row < high and numbers[row] < 0:
        row += 1
    to = row = max(row - 1, first)
    make_way(words(track + 8 * at.MARKS), row)
    bound = edge_at(h, due_before, earliest)
    while row < high - 1 and positions[row] < bound:
        begins = opening(grid, positions[row])
        while row < high - 2 and positions[row + 1] < bound:
            if intervals.nudged(grid, positions[row + 1], 0) >= begins + grid.resolution:
                break
            row += 1
        move_rows(h, row, to, 1, True)
        positions[to], numbers[to], octets(h[at.FLAGS])[to] = min(positions[to], begins), SETTLED, 1
        row, to = row + 1, to + 1
    move_rows(h, row, to, high - row, True)
    t[at.HIGH] = to + high - row
    return first
