"""Adding a row to a track and answering, for any aggregate. `header`, `track` and `block` are addresses."""

from typing import Any

from twostack.compiler.kernel import jitable
from twostack.compiler.numba.words import as_float, as_word, call, compile_as, move, octets, require, words
from twostack.data import edges
from twostack.data.ticks import slack
from twostack.live.compiled import layout as at
from twostack.stacks import cover, make_way, shift

_MAGNITUDE = 2**63 - 1

for shared in slack, edges.past, edges.oldest, edges.line, edges.beyond, edges.back, edges.first_kept:
    jitable(shared)
compile_as(edges.capped, lambda _, near, most: int(min(near, most)), lambda _, near, most: min(near, most))
compile_as(edges.following, lambda edge: edge + 1, lambda edge: to_float(to_position(edge) + 1))
compile_as(edges.floored, edges.floored_whole, edges.floored_float)


@jitable
def to_position(x: float) -> int:
    """Neighbouring floats become neighbouring integers, and both zeros 0."""
    word: int = as_word(x)
    return word if word >= 0 else -(word & _MAGNITUDE)


@jitable
def to_float(position: int) -> Any:
    return as_float(position) if position >= 0 else -as_float(-position)


@jitable
def _extent(h: Any, length: Any, look_back: Any) -> Any:
    return edges.Extent(length, h[at.LAG], look_back, as_float(h[at.ROUNDING]), h[at.OLDER] != 0, h[at.NEWER] != 0)


@jitable
def edge_at(h: Any, edge: Any, instant: int) -> Any:
    """One of the functions of `edges`, for a position as the planes hold it."""
    if h[at.ON_FLOATS]:
        return to_position(edge(_extent(h, as_float(h[at.LENGTH]), as_float(h[at.LOOK_BACK])), to_float(instant)))
    return edge(_extent(h, h[at.LENGTH], h[at.LOOK_BACK]), instant)


@jitable
def _find(h: Any, low: int, near: int, high: int, edge: int) -> int:
    """The first of the rows `low:high` that is not before the edge."""
    require(0 <= low <= high <= h[at.CAPACITY])
    positions = words(h[at.POSITIONS])
    row = min(max(near, low), high)
    while row < high and positions[row] < edge:
        row += 1
    while row > low and positions[row - 1] >= edge:
        row -= 1
    return row


@jitable
def _move(h: Any, planes: int, source: int, target: int, count: int) -> None:
    require(min(source, target, count) >= 0 and max(source, target) + count <= h[at.CAPACITY])
    for plane in range(at.PLANES, at.PLANES + planes * at.PLANE_WORDS, at.PLANE_WORDS):
        address, size = h[plane + at.ADDRESS], h[plane + at.ITEM_BYTES]
        move(address + target * size, address + source * size, count * size)


@jitable
def make_room(h: Any, track: int, wanted: int) -> bool:
    """Drop the rows that no result needs, and move the rest to where there is room for more. False if nowhere has."""
    t, positions = words(track), words(h[at.POSITIONS])
    first, high = t[at.BEGIN], t[at.HIGH]
    if first < high:
        first = _find(h, first, first, high - 1, edge_at(h, edges.first_kept, positions[high - 1]))
    needed = high - first + wanted
    if 3 * needed > 2 * (t[at.LIMIT] - t[at.BEGIN]):
        room = 2 * needed - 1 + h[at.SLACK]
        if h[at.TOP] + room > h[at.CAPACITY]:
            return False
        t[at.BEGIN] = h[at.TOP]
        t[at.LIMIT] = h[at.TOP] = h[at.TOP] + room
    _move(h, 4 + h[at.WIDTH], first, t[at.BEGIN], high - first)
    by = t[at.BEGIN] - first
    t[at.HIGH] += by
    t[at.START] += by
    t[at.MIDDLE] += by
    t[at.END] += by
    shift(words(track + 8 * at.MARKS), by)
    return True


@jitable
def insert(h: Any, track: int, position: int, is_missing: bool, number: int) -> Any:
    """Put the columns' values in their place in a track that has room, and return that place."""
    t, positions = words(track), words(h[at.POSITIONS])
    row = high = t[at.HIGH]
    require(0 <= t[at.BEGIN] <= high < t[at.LIMIT] <= h[at.CAPACITY])
    if h[at.BY_ROWS]:
        position = positions[high - 1] + 1 if high > t[at.BEGIN] else 0
    elif high > t[at.BEGIN] and position < positions[high - 1]:
        row = _find(h, t[at.BEGIN], high, high, position + 1)
        _move(h, 3 + h[at.WIDTH], row, row + 1, high - row)
        make_way(words(track + 8 * at.MARKS), row)
    t[at.HIGH] = high + 1
    positions[row] = position
    octets(h[at.FLAGS])[row] = is_missing
    numbers = at.COLUMNS + h[at.WIDTH] * at.PLANE_WORDS
    words(h[numbers])[row] = number
    plane = at.COLUMNS
    while plane < numbers:
        if h[plane + at.KIND] == at.BOOL:
            octets(h[plane])[row] = h[plane + at.VALUE]
        else:
            words(h[plane])[row] = h[plane + at.VALUE]
        plane += at.PLANE_WORDS
    return row


@jitable
def track_at(h: Any, slot: int) -> Any:
    require(0 <= slot < h[at.TRACK_COUNT])
    return h[at.TRACKS] + slot * (8 * at.TRACK_WORDS)


@jitable
def result_at(h: Any, k: int) -> Any:
    """The record of the program's kth result."""
    return at.COLUMNS + (h[at.WIDTH] + 2 + k) * at.PLANE_WORDS


@jitable
def fold(h: Any, track: int, start: int, line: int, end: int, fresh: int) -> bool:
    """Leave the results for rows `start:end` in their records. False after a fault."""
    first, stop = cover(words(track + 8 * at.MARKS), start, line, end)
    h[at.FAULT] = call(h[at.LOOP], (h[at.FRAME], start, first, line, stop, end, fresh))
    return not h[at.FAULT]


@jitable
def answer(header: int, track: int, instant: int, is_empty: bool, fresh: int) -> bool:
    """`fold` the window that ends at an instant. A `fresh` row is answered at the newest."""
    h, t = words(header), words(track)
    positions, low, high = words(h[at.POSITIONS]), t[at.BEGIN], t[at.HIGH]
    start = line = end = high
    if not is_empty:
        instant = positions[high - 1] if fresh >= 0 or instant == at.NEWEST else instant
        if not h[at.NEWER] or instant < positions[high - 1]:
            end = t[at.END] = _find(h, low, t[at.END], high, edge_at(h, edges.beyond, instant))
        start = t[at.START] = _find(h, low, t[at.START], end, edge_at(h, edges.oldest, instant))
        line = t[at.MIDDLE] = _find(h, start, t[at.MIDDLE], end, edge_at(h, edges.line, instant))
    return fold(h, track, start, line, end, fresh)


def step(header: int, slot: int, position: int, is_missing: int, number: int) -> int:
    """Add the row that is in the columns' records, and answer; or with no `number`, only answer. 0 if it could not."""
    h, fresh = words(header), -1
    track = track_at(h, slot)
    if number >= 0:
        if words(track)[at.HIGH] == words(track)[at.LIMIT] and not make_room(h, track, 1):
            return 0
        fresh = insert(h, track, position, is_missing != 0, number)
    return int(answer(header, track, position, False, fresh))


def feed(header: int, block: int, first: int) -> int:
    """Do a block's events from `first` on. Returns the one at which the planes were full or a kernel faulted."""
    h, b = words(header), words(block)
    slots, count, width = words(b[at.SLOTS]), b[at.COUNT], h[at.WIDTH]
    for code in range(b[at.KEY_COUNT] if b[at.WANTED] else 0):
        track, wanted = track_at(h, slots[code]), words(b[at.WANTED])[code]
        if words(track)[at.HIGH] + wanted > words(track)[at.LIMIT] and not make_room(h, track, wanted):
            return first
    for i in range(first, count):
        code = words(b[at.CODES])[i] if b[at.CODES] else 0
        require(0 <= code < b[at.KEY_COUNT])
        track = track_at(h, slots[code])
        t, position = words(track), words(b[at.TIMES])[i] if b[at.TIMES] else at.NEWEST
        is_empty, fresh = False, -1
        if b[at.ASKED] and octets(b[at.ASKED])[i]:
            newest = t[at.HIGH] - 1
            is_empty = newest < t[at.BEGIN] or words(h[at.POSITIONS])[newest] < words(b[at.HORIZONS])[i]
        else:
            if t[at.HIGH] == t[at.LIMIT] and not make_room(h, track, 1):
                return i
            for k in range(width):
                plane, column = at.COLUMNS + k * at.PLANE_WORDS, b[at.ARRAYS + k]
                h[plane + at.VALUE] = octets(column)[i] if h[plane + at.KIND] == at.BOOL else words(column)[i]
            number = words(b[at.NUMBERS])[i] if b[at.NUMBERS] else b[at.FIRST_NUMBER] + i
            fresh = insert(h, track, position, b[at.ABSENT] != 0 and octets(b[at.ABSENT])[i] != 0, number)
        if not answer(header, track, position, is_empty, fresh):
            return i
        for k in range(h[at.RESULTS]):
            words(b[at.ARRAYS + width + k])[i] = h[result_at(h, k) + at.VALUE]
            octets(b[at.MISSES])[k * count + i] = h[result_at(h, k) + at.MISSING]
    return count  # type: ignore[no-any-return]
