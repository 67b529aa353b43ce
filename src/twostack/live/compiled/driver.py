"""Adding a row to a track and answering, for any aggregate. `header`, `track` and `block` are addresses."""

from typing import Any

from twostack.compiler.kernel import jitable
from twostack.compiler.numba.words import as_float, as_word, call, compile_as, move, octets, require, words
from twostack.data import edges
from twostack.data.ticks import slack
from twostack.live.compiled import layout as at
from twostack.stacks import any_line, cover, make_way, shift

_MAGNITUDE = 2**63 - 1
CREEP = 16
"""How many rows an event moves, where none may pay for moving them all."""
SOME_ROWS = 4096

for shared in slack, edges.past, edges.oldest, edges.line, edges.beyond, edges.back, edges.first_kept:
    jitable(shared)
compile_as(edges.capped, lambda _, near, most: int(min(near, most)), lambda _, near, most: min(near, most))
compile_as(edges.following, lambda edge, moves: edge + moves, lambda edge, moves: to_float(to_position(edge) + moves))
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
def extent(h: Any, length: Any, look_back: Any) -> Any:
    return edges.Extent(length, h[at.LAG], look_back, as_float(h[at.ROUNDING]), h[at.OLDER] != 0, h[at.NEWER] != 0)


@jitable
def edge_at(h: Any, edge: Any, instant: int) -> Any:
    """One of the functions of `edges`, for a position as the planes hold it."""
    if h[at.ON_FLOATS]:
        return to_position(edge(extent(h, as_float(h[at.LENGTH]), as_float(h[at.LOOK_BACK])), to_float(instant)))
    return edge(extent(h, h[at.LENGTH], h[at.LOOK_BACK]), instant)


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
def numbers_of(h: Any) -> Any:
    return words(h[at.COLUMNS + h[at.WIDTH] * at.PLANE_WORDS])


@jitable
def stack_of(h: Any) -> tuple[int, int]:
    """Its address, and the bytes that it has for each row."""
    plane = at.COLUMNS + (h[at.WIDTH] + 1) * at.PLANE_WORDS
    return h[plane + at.ADDRESS], h[plane + at.ITEM_BYTES]


@jitable
def move_rows(h: Any, source: int, target: int, count: int, with_states: bool) -> None:
    require(min(source, target, count) >= 0 and max(source, target) + count <= h[at.CAPACITY])
    for k in range(3 + h[at.WIDTH] + with_states if source != target else 0):
        plane = at.PLANES + k * at.PLANE_WORDS
        address, size = h[plane + at.ADDRESS], h[plane + at.ITEM_BYTES]
        move(address + target * size, address + source * size, count * size)


@jitable
def _first_needed(h: Any, t: Any) -> Any:
    first, high = t[at.BEGIN], t[at.HIGH]
    if first < high:
        first = _find(h, first, t[at.START], high - 1, edge_at(h, edges.first_kept, words(h[at.POSITIONS])[high - 1]))
    holds_rows = h[at.OWN_ROWS] != 0 and t[at.OWN] < t[at.OWN + h[at.OWN_ROWS] - 1]
    return min(first, t[at.OWN]) if holds_rows else first


@jitable
def _follow(h: Any, track: int, by: int) -> None:
    """After its rows have moved."""
    t = words(track)
    for word in (at.HIGH, at.START, at.MIDDLE, at.END):
        t[word] += by
    for word in range(at.OWN, at.OWN + h[at.OWN_ROWS]):
        t[word] += by
    shift(words(track + 8 * at.MARKS), by)


@jitable
def _creep(h: Any, t: Any, count: int) -> None:
    count = min(count, t[at.HIGH] - t[at.UNMOVED])
    move_rows(h, t[at.UNMOVED], t[at.UNMOVED] - t[at.MOVING], count, True)
    t[at.UNMOVED] += count


@jitable
def _prepare_room(h: Any, t: Any) -> None:
    """As a track of DABA's nears the end of its room, copy its rows to the start, a few at each event."""
    if not t[at.MOVING] and 8 * (t[at.LIMIT] - t[at.HIGH]) < t[at.HIGH] - t[at.START] - CREEP:
        first = _first_needed(h, t)
        if t[at.LIMIT] - first <= first - t[at.BEGIN]:
            t[at.MOVING], t[at.UNMOVED], t[at.BEGIN] = first - t[at.BEGIN], first, first
    if t[at.MOVING]:
        _creep(h, t, CREEP)


@jitable
def spare_rows(h: Any, needed: int) -> int:
    """The room that a track is given beyond the rows that it needs."""
    if h[at.SETTLE]:  # such a window is there to save memory
        return max(needed // 8, min(needed, SOME_ROWS))
    return 2 * needed if h[at.DABA] else needed


@jitable
def make_room(header: int, track: int, wanted: int) -> bool:
    """Drop the rows that no result needs, and move the rest to where there is room for more. False if nowhere has."""
    h, t = words(header), words(track)
    if h[at.DABA] and t[at.MOVING]:
        _creep(h, t, t[at.HIGH])
        _follow(h, track, -t[at.MOVING])
        t[at.BEGIN], t[at.MOVING] = t[at.BEGIN] - t[at.MOVING], 0
        if t[at.HIGH] + wanted <= t[at.LIMIT]:
            return True
    first = t[at.BEGIN]
    if not h[at.COARSE]:
        first = _first_needed(h, t)
    elif h[at.SETTLE] and first < t[at.HIGH]:
        first = call(h[at.SETTLE], (header, track))
    high = t[at.HIGH]
    needed = high - first + wanted
    spare = spare_rows(h, needed)
    if 2 * (t[at.LIMIT] - t[at.BEGIN] - needed) < spare + (needed if h[at.DABA] else 0):
        room = needed + spare - 1 + h[at.SLACK]
        if h[at.TOP] + room > h[at.CAPACITY]:
            t[at.BEGIN], t[at.LIMIT] = first, high  # so that a retry fails too, and Python makes new planes
            return False
        t[at.BEGIN] = h[at.TOP]
        t[at.LIMIT] = h[at.TOP] = h[at.TOP] + room
    move_rows(h, first, t[at.BEGIN], high - first, True)
    _follow(h, track, t[at.BEGIN] - first)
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
        move_rows(h, row, row + 1, high - row, False)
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
    require(0 <= slot <= h[at.TRACK_COUNT])
    return h[at.TRACKS] + slot * h[at.TRACK_BYTES]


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
def _answer(header: int, track: int, instant: int, fresh: int) -> bool:
    """Leave the results of the window that ends at an instant. A `fresh` row is answered at the newest."""
    h, t = words(header), words(track)
    positions, low, high = words(h[at.POSITIONS]), t[at.BEGIN], t[at.HIGH]
    start = line = end = high
    if low < high:
        instant = positions[high - 1] if fresh >= 0 or instant == at.NEWEST else instant
        if not h[at.NEWER] or instant < positions[high - 1]:
            end = t[at.END] = _find(h, low, t[at.END], high, edge_at(h, edges.beyond, instant))
    if h[at.COARSE]:
        return not call(h[at.COARSE], (header, track, instant, end, fresh))
    if low < high:
        start = t[at.START] = _find(h, low, t[at.START], end, edge_at(h, edges.oldest, instant))
        if h[at.ANY_LINE]:
            line = any_line(words(track + 8 * at.MARKS), start, end)
        elif h[at.LOOP] and not h[at.DABA]:
            line = t[at.MIDDLE] = _find(h, start, t[at.MIDDLE], end, edge_at(h, edges.line, instant))
    if h[at.DABA]:
        h[at.FAULT] = call(h[at.DABA], (header, track, start, end, fresh))
    elif h[at.SLIDE] and call(h[at.SLIDE], (header, track, start, end, fresh)):
        return False
    elif h[at.LOOP]:
        fold(h, track, start, line, end, fresh)
    return not h[at.FAULT]


def step(header: int, track: int, position: int, is_missing: int, number: int) -> int:
    """Add the row that is in the columns' records, and answer; or for `EVAL` and `PEEK` only answer. 0 if it cannot."""
    h, t, fresh = words(header), words(track), number
    if number >= 0:
        if t[at.HIGH] == t[at.LIMIT] and not make_room(header, track, 1):
            return 0
        if h[at.DABA] and number == h[at.EVENTS]:  # so no row is left behind that a rollback would need
            _prepare_room(h, t)
        fresh = insert(h, track, position, is_missing != 0, number)
    return int(not h[at.FAULT] and _answer(header, track, position, fresh))


def feed(header: int, block: int, first: int) -> int:
    """Do a block's events from `first` on. Returns the one at which the planes were full or a kernel faulted."""
    h, b = words(header), words(block)
    slots, count, width = words(b[at.SLOTS]), b[at.COUNT], h[at.WIDTH]
    for code in range(b[at.KEY_COUNT] if b[at.WANTED] else 0):
        track, wanted = track_at(h, slots[code]), words(b[at.WANTED])[code]
        if words(track)[at.HIGH] + wanted > words(track)[at.LIMIT] and not make_room(header, track, wanted):
            return first
    for i in range(first, count):
        code = words(b[at.CODES])[i] if b[at.CODES] else 0
        require(0 <= code < b[at.KEY_COUNT])
        track = track_at(h, slots[code])
        t, position = words(track), words(b[at.TIMES])[i] if b[at.TIMES] else at.NEWEST
        number = at.EVAL
        if b[at.ASKED] and octets(b[at.ASKED])[i]:
            newest = t[at.HIGH] - 1
            if newest < t[at.BEGIN] or words(h[at.POSITIONS])[newest] < words(b[at.HORIZONS])[i]:
                track = track_at(h, h[at.TRACK_COUNT])
        else:
            for k in range(width):
                plane, column = at.COLUMNS + k * at.PLANE_WORDS, b[at.ARRAYS + k]
                h[plane + at.VALUE] = octets(column)[i] if h[plane + at.KIND] == at.BOOL else words(column)[i]
            number = words(b[at.NUMBERS])[i] if b[at.NUMBERS] else b[at.FIRST_NUMBER] + i
        is_missing = int(b[at.ABSENT] != 0 and octets(b[at.ABSENT])[i] != 0)
        if not call(h[at.STEP], (header, track, position, is_missing, number)):
            return i
        for k in range(h[at.RESULTS]):
            words(b[at.ARRAYS + width + k])[i] = h[result_at(h, k) + at.VALUE]
            octets(b[at.MISSES])[k * count + i] = h[result_at(h, k) + at.MISSING]
    return count  # type: ignore[no-any-return]
