"""A key's rows, and which of them a window holds. `h`, `s` and `t` are the words of the header, a step and a track."""

from typing import Any

from twostack.compiler.kernel import jitable
from twostack.compiler.numba.words import as_float, prefetch, require, words
from twostack.data import edges
from twostack.features.serving.compiled import layout as at
from twostack.live.coarse.intervals import Grid, nudged
from twostack.live.compiled.driver import to_float, to_position


@jitable
def allocate(h: Any, count: int) -> Any:
    """The address of so many zeros; 0 if Python must find more memory first."""
    if h[at.TOP] + 8 * count > h[at.LIMIT]:
        h[at.WANTED] = count
        return 0
    h[at.TOP] += 8 * count
    return h[at.TOP] - 8 * count


@jitable
def fetch(address: int, count: int) -> None:
    """Ask for so many words ahead of their use."""
    for word in range(0, count + at.LINE_WORDS - 1, at.LINE_WORDS):
        prefetch(address + 8 * word)


@jitable
def grouping_at(h: Any, number: int) -> Any:
    return words(h[at.GROUPINGS] + 8 * at.GROUPING_WORDS * number)


@jitable
def step_address(h: Any, number: int) -> Any:
    return h[at.STEPS] + 8 * at.STEP_WORDS * number


@jitable
def row_address(t: Any, place: int) -> Any:
    require(0 <= place < t[at.SIZE])
    return words(t[at.ENTRIES])[2 * place]


@jitable
def row_at(t: Any, place: int) -> Any:
    return words(row_address(t, place))


@jitable
def index_of(h: Any, address: int) -> Any:
    """A row's place in the pool."""
    return (address - h[at.POOL]) // (8 * h[at.WIDTH])


@jitable
def search(items: Any, stride: int, size: int, near: int, edge: int) -> int:
    """The first of some sorted words that is not below the edge. It is seldom far after the one that is `near`."""
    low, high = min(near, size), min(near + 2, size)
    if (low and items[stride * (low - 1)] >= edge) or (high < size and items[stride * high] < edge):
        low, high = 0, size
    count = high - low
    while count > 0:
        half = count >> 1
        is_before = items[stride * (low + half)] < edge
        low, count = low + is_before * (count - half), half
    return low


@jitable
def find(t: Any, near: int, edge: int) -> int:
    """The first row of a track that is not before the edge."""
    return search(words(t[at.ENTRIES] + 8), 2, t[at.SIZE], near, edge)


@jitable
def place_of(t: Any, address: int) -> int:
    """Of a row that is in the track."""
    place = find(t, t[at.SIZE], words(address)[at.TIME] + 1) - 1
    while row_address(t, place) != address:
        place -= 1
    return place


@jitable
def unsettled(s: Any, t: Any) -> int:
    """The first row that the step's states do not hold."""
    place = 0
    while s[at.SETTLED] and place < t[at.SIZE] and row_at(t, place)[s[at.SETTLED]]:
        place += 1
    return place


@jitable
def interval_of(h: Any, s: Any, time: int, offset: int) -> Any:
    """As `Intervals.of`. A window with no resolution has the one interval 0."""
    if not s[at.RESOLUTION]:
        return 0
    return nudged(Grid(s[at.RESOLUTION], s[at.LENGTH], 0, as_float(h[at.ROUNDING])), time, offset) // s[at.RESOLUTION]


@jitable
def _start_of(h: Any, s: Any, interval: int) -> Any:
    """Its first time."""
    time = interval * s[at.RESOLUTION]
    if h[at.ROUNDING]:
        low = time - s[at.RESOLUTION]
        while low + 1 < time:
            middle = low + (time - low) // 2
            low, time = (middle, time) if interval_of(h, s, middle, 0) < interval else (low, middle)
    return time


@jitable
def _edges_on_axis(h: Any, s: Any, time: Any, length: Any, shift: Any) -> Any:
    w = edges.Extent(length, 0, length, as_float(h[at.ROUNDING]), s[at.OLDER] != 0, s[at.NEWER] != 0)
    oldest, beyond = edges.past(w, time, shift - length, not w.holds_older), edges.past(w, time, shift, w.holds_newer)
    return oldest, edges.floored(time + shift, length), beyond


@jitable
def edges_at(h: Any, s: Any, time: int) -> Any:
    """The first time in the window, that of its line, and the first after it."""
    if h[at.ON_FLOATS]:
        a, b, c = _edges_on_axis(h, s, to_float(time), as_float(s[at.LENGTH]), as_float(s[at.SHIFT]))
        return to_position(a), to_position(b), to_position(c)
    oldest, line, beyond = _edges_on_axis(h, s, time, s[at.LENGTH], s[at.SHIFT])
    if s[at.RESOLUTION]:
        oldest = _start_of(h, s, interval_of(h, s, time, s[at.SHIFT] - s[at.LENGTH]))
    return oldest, line, beyond


@jitable
def rows_before(s: Any, end: int) -> tuple[int, int]:
    """The start and the end of a window of N rows, given where it would end if it had no shift."""
    end = max(end + s[at.SHIFT], 0)
    return max(end - s[at.LENGTH], 0) if s[at.MEASURE] == at.BY_ROWS else 0, end


@jitable
def line_in(s: Any, start: int, end: int, skipped: int) -> int:
    """Where the grid of N rows crosses that window."""
    return start if start == end else max(end - 1 - (end - 1 + skipped) % s[at.LENGTH], start)


@jitable
def window(h: Any, s: Any, track: int, place: int, time: int) -> Any:
    """The start, the line and the end for the row at a place; or, if that is -1, for none but at the time."""
    t, c = words(track), words(track + 8 * s[at.CACHE])
    if s[at.MEASURE] == at.BY_TIME:
        oldest, middle, beyond = edges_at(h, s, time)
        end = place + 1
        if place < 0 or s[at.SHIFT] or not s[at.NEWER]:
            end = c[at.NEAR_END] = find(t, c[at.NEAR_END], beyond)
        start = c[at.NEAR_START] = min(find(t, c[at.NEAR_START], oldest), end)
        c[at.NEAR_LINE] = find(t, c[at.NEAR_LINE], middle)
        return start, min(max(c[at.NEAR_LINE], start), end), end
    start, end = rows_before(s, place + s[at.NEWER] if place >= 0 else find(t, t[at.SIZE], time + s[at.NEWER]))
    if s[at.LENGTH] <= 1 or start == end:
        return start, start, end
    return start, line_in(s, start, end, row_at(t, end - 1)[at.SKIPPED + 2 * s[at.GROUPING]]), end
