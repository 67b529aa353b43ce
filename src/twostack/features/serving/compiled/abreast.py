"""Taking the rows of several keys through the steps at once, a key in each lane.

Neighbouring slots make a *bundle*, and a *turn* is at most one row for each of its keys. The hand and the bundle's
caches have a word for each lane, so one instruction serves them all. Those caches are for windows of N rows, and like
a track's they can be made again from the rows. Any other step is the driver's, a lane at a time.

A turn that stops for memory or for Python is done again from its first step, so each step must bear repeating.
"""

from typing import Any

from twostack.compiler.kernel import jitable
from twostack.compiler.llvm.cells import ENTERING, EQUAL, LEAVING, LESS, NEWEST, SORTING_WORDS
from twostack.compiler.llvm.machine import LANES
from twostack.compiler.numba.words import call, move, words
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.compiled import order
from twostack.features.serving.compiled.driver import lag, write_results
from twostack.features.serving.compiled.tracks import (
    allocate,
    grouping_at,
    index_of,
    line_in,
    place_of,
    row_at,
    rows_before,
    step_address,
)
from twostack.live.compiled import readings
from twostack.live.compiled.tree import HIGHEST

MOST_SORTED = 128
"""The longest window whose values are kept in a sorted array. Each row passes over all of it."""

# The words of the lanes, after those that `sorting_loop` works on: each row's track, place and SKIPPED, and the entries
# that a fold reads.
_TRACK, _PLACE, _SKIPPED, _ENTRIES, LANE_WORDS = range(SORTING_WORDS, SORTING_WORDS + 5 * LANES, LANES)
# A cache in a bundle. Each lane has taken in the rows LOW:HIGH, and COUNT of them had values. A fold has only HIGH, and
# the address of its front stack. After these comes a fold's back, or the sorted keys.
_HIGH, _LOW, _COUNT, _HELD = range(0, 4 * LANES, LANES)
_FRONT = _LOW
_LINE_WORDS = 8


def cache_words(kind: int, fields: int, length: int) -> int:
    return _HELD + LANES * (fields if kind == at.FOLDS else length + 1)


def schedule(header: int, first: int, stop: int, mode: int, turns: int, room: int, latest: int) -> int:
    """Put the addresses of the pool's rows `first:stop` in turns, given zeros for those and for each bundle's `latest`.

    It returns how many turns there are; 0 if there is no room for them, or some row is late.
    """
    h, count, newest = words(header), 0, at.NO_TIME + 1
    directory = words(grouping_at(h, 0)[at.DIRECTORY])
    for address in range(h[at.POOL] + 8 * h[at.WIDTH] * first, h[at.POOL] + 8 * h[at.WIDTH] * stop, 8 * h[at.WIDTH]):
        time, slot = words(address)[at.TIME], words(address)[at.SLOT]
        t = words(directory[slot])
        if time < newest or (mode == at.ADD and directory[slot] and words(t[at.ENTRIES])[2 * t[at.SIZE] - 1] >= time):
            return 0
        newest, turn = time, words(latest)[slot // LANES]
        if not turn or words(turn)[slot % LANES]:
            if count == room:
                return 0
            turn = words(latest)[slot // LANES] = turns + 8 * LANES * count
            count += 1
        words(turn)[slot % LANES] = address
    return count


@jitable
def _aligned(h: Any, count: int) -> Any:
    """So many zeros, which begin a line of the processor's cache; or 0."""
    return -(-allocate(h, count + _LINE_WORDS) // (8 * _LINE_WORDS)) * (8 * _LINE_WORDS)


@jitable
def _bundle(h: Any, turn: Any) -> Any:
    """The address of the word that holds that of the turn's bundle."""
    lane = 0
    while not turn[lane]:
        lane += 1
    return h[at.BUNDLES] + 8 * (words(turn[lane])[at.SLOT] // LANES)


@jitable
def _take(h: Any, turn: Any, bundle: int) -> int:
    """Put the rows in the hand. It returns a bit for each lane that has one."""
    hand, lanes, width, present = words(h[at.WIDE_HAND]), words(h[at.LANE_WORDS]), h[at.WIDTH], 0
    for lane in range(LANES):
        if turn[lane]:
            row, present = words(turn[lane]), present | 1 << lane
            for word in range(width):
                hand[LANES * word + lane] = row[word]
            track = words(grouping_at(h, 0)[at.DIRECTORY])[row[at.SLOT]]
            t = words(track)
            lanes[_TRACK + lane], lanes[_PLACE + lane] = track, place_of(t, turn[lane])
            lanes[_SKIPPED + lane] = row[at.SKIPPED]
            for number in range(h[at.STEP_COUNT] * t[at.IS_DISTURBED]):
                s = words(step_address(h, number))
                if s[at.KIND] > at.LAG and s[at.WIDE_FUNCTION]:
                    words(bundle + 8 * s[at.WIDE_CACHE])[_HIGH + lane] = at.FOREVER
            t[at.IS_DISTURBED] = False
    return present


@jitable
def _keep(h: Any, turn: Any) -> None:
    hand, width = words(h[at.WIDE_HAND]), h[at.WIDTH]
    for lane in range(LANES):
        for word in range(width if turn[lane] else 0):
            words(turn[lane])[word] = hand[LANES * word + lane]


@jitable
def _in_step(lanes: Any, c: Any, lead: int, waiting: int) -> int:
    """The lanes whose stacks are as the lead's. The others read its rows, to no effect."""
    alike = 0
    for lane in range(LANES):
        is_alike = (
            (waiting >> lane & 1 != 0)
            & (lanes[_PLACE + lane] == lanes[_PLACE + lead])
            & (lanes[_SKIPPED + lane] == lanes[_SKIPPED + lead])
            & (c[_HIGH + lane] == c[_HIGH + lead])
        )
        lanes[_ENTRIES + lane] = words(lanes[_TRACK + (lane if is_alike else lead)])[at.ENTRIES]
        alike |= is_alike << lane
    return alike


@jitable
def _folds(h: Any, s: Any, cache: int, waiting: int) -> int:
    """The front has a state for each row of the last block, and then the empty one. The back is its newest state."""
    c, lanes, size = words(cache), words(h[at.LANE_WORDS]), 8 * LANES * s[at.FIELDS]
    for lead in range(LANES):
        if not waiting >> lead & 1:
            continue
        alike, place = _in_step(lanes, c, lead, waiting), lanes[_PLACE + lead]
        start, end = rows_before(s, place + s[at.NEWER])
        line = line_in(s, start, end, lanes[_SKIPPED + lead])
        if start < line and not c[_FRONT]:
            front = _aligned(h, LANES * s[at.FIELDS] * s[at.LENGTH])
            if not front:
                return at.NEEDS_MEMORY
            c[_FRONT] = front + size * (s[at.LENGTH] - 1)
            move(c[_FRONT], s[at.WIDE_EMPTY], size)
        stack = (c[_FRONT] if start < line else s[at.WIDE_EMPTY]) - size * line
        flips = not line < c[_HIGH + lead] <= end
        first, stop = (line, line) if flips else (start, c[_HIGH + lead])
        for lane in range(LANES):
            c[_HIGH + lane] = end if alike >> lane & 1 else c[_HIGH + lane]
        rows = h[at.WIDE_HAND], s[at.TABLE], h[at.LANE_WORDS] + 8 * _ENTRIES, stack, start, first, stop, end, place
        if call(s[at.WIDE_FUNCTION], (*rows, cache + 8 * _HELD, alike, int(flips))):
            return at.NEEDS_PYTHON
        waiting &= ~alike
    return at.DONE


@jitable
def _key(h: Any, table: Any, t: Any, place: int) -> tuple[bool, int]:
    is_present, key = order.key_of(h, table, row_at(t, place))
    return is_present, key if is_present else HIGHEST


@jitable
def _pair_at(keys: Any, index: int) -> tuple[int, int]:
    return keys[LANES * index], keys[LANES * (index + 1)]


@jitable
def _slide(h: Any, s: Any, c: Any, lane: int) -> tuple[bool, bool]:
    """Say which keys leave and enter a lane next. It returns whether one enters, and whether more must follow."""
    lanes, table = words(h[at.LANE_WORDS]), words(s[at.TABLE])
    t = words(lanes[_TRACK + lane])
    start, end = rows_before(s, lanes[_PLACE + lane] + s[at.NEWER])
    low, high, count, has_newest = c[_LOW + lane], c[_HIGH + lane], c[_COUNT + lane], False
    if low == high or not low <= start <= high <= end:
        low, high, count = start, start, 0
        for index in range(s[at.LENGTH] + 1):
            c[_HELD + LANES * index + lane] = HIGHEST
    if low < start:
        has_left, lanes[LEAVING + lane] = _key(h, table, t, low)
        low, count = low + 1, count - has_left
    if start < end:
        has_newest, lanes[NEWEST + lane] = _key(h, table, t, min(high, end - 1))
    if high < end:
        lanes[ENTERING + lane], high, count = lanes[NEWEST + lane], high + 1, count + has_newest
    c[_LOW + lane], c[_HIGH + lane], c[_COUNT + lane] = low, high, count
    return has_newest, low < start or high < end


@jitable
def _sorted(h: Any, s: Any, cache: int, present: int) -> None:
    c, lanes, table = words(cache), words(h[at.LANE_WORDS]), words(s[at.TABLE])
    is_behind, have_newest = True, 0
    while is_behind:
        is_behind, have_newest = False, 0
        for lane in range(LANES):
            lanes[LEAVING + lane] = lanes[ENTERING + lane] = HIGHEST
            if present >> lane & 1:
                has_newest, has_more = _slide(h, s, c, lane)
                is_behind, have_newest = is_behind | has_more, have_newest | has_newest << lane
        call(s[at.WIDE_FUNCTION], (cache + 8 * _HELD, s[at.LENGTH], h[at.LANE_WORDS]))
    for number in range(table[at.READERS]):
        reader, reading = order.reader_at(s, number)
        for lane in range(LANES):
            count, rows, word = c[_COUNT + lane], c[_HIGH + lane] - c[_LOW + lane], 0
            is_present = present >> lane & 1 != 0 and count > 0 and order.has_enough(table, reader, count, rows)
            if reading[readings.STATISTIC] == readings.RANK:
                is_present &= have_newest >> lane & 1 != 0
                less = lanes[LESS + lane]  # the highest integer equals the unused keys too
                word = readings.rank(reading, less, min(lanes[EQUAL + lane], count - less), count)
            elif is_present:
                keys = words(cache + 8 * (_HELD + lane))
                word = readings.quantile(reading, _pair_at, keys, count, order.has_floats(table))
            order.write(words(h[at.WIDE_HAND] + 8 * lane), LANES, reader, is_present, word)


@jitable
def _one_by_one(header: int, number: int, turn: Any) -> int:
    """A step that has no lanes, through the driver."""
    h, reason = words(header), at.DONE
    s, aimed = words(step_address(h, number)), (h[at.FIRST_STEP], h[at.STOP_STEP], h[at.STRIDE])
    h[at.FIRST_STEP], h[at.STOP_STEP], h[at.STRIDE] = number, number + 1, at.NO_RESULTS
    for lane in range(LANES):
        if turn[lane] and not reason:
            index = index_of(h, turn[lane])
            reason = call(h[at.RUN], (header, index, index + 1, at.GO_ON))
            for k in range(s[at.TARGET_COUNT]):
                word = words(s[at.TARGETS])[k]
                words(h[at.WIDE_HAND])[LANES * word + lane] = words(h[at.IN_HAND])[word]
    h[at.FIRST_STEP], h[at.STOP_STEP], h[at.STRIDE] = aimed
    h[at.STEP] = -1
    return reason


@jitable
def _do(header: int, number: int, turn: Any, bundle: int, present: int) -> int:
    h = words(header)
    s, lanes = words(step_address(h, number)), words(h[at.LANE_WORDS])
    if s[at.KIND] == at.OPERATORS:
        return at.NEEDS_PYTHON if call(s[at.WIDE_FUNCTION], (h[at.WIDE_HAND], s[at.TABLE])) & present else at.DONE
    if s[at.KIND] == at.KEEP:
        _keep(h, turn)
    elif s[at.KIND] == at.LAG:
        for lane in range(LANES):
            if turn[lane]:
                start, end = rows_before(s, lanes[_PLACE + lane])
                lag(s, words(lanes[_TRACK + lane]), start, end, words(h[at.WIDE_HAND] + 8 * lane), LANES)
    elif s[at.KIND] > at.LAG and not s[at.WIDE_FUNCTION]:
        return _one_by_one(header, number, turn)
    elif s[at.KIND] == at.FOLDS:
        return _folds(h, s, bundle + 8 * s[at.WIDE_CACHE], present)
    elif s[at.KIND] == at.SORTED:
        _sorted(h, s, bundle + 8 * s[at.WIDE_CACHE], present)
    return at.DONE


def run(header: int, turns: int, first: int, stop: int) -> int:
    """Do the turns `first:stop`, whose rows are in their tracks. Returns why it stopped."""
    h = words(header)
    for number in range(first, stop):
        turn, h[at.TURN] = words(turns + 8 * LANES * number), number
        holder = words(_bundle(h, turn))
        if not holder[0]:
            holder[0] = _aligned(h, h[at.BUNDLE_WORDS])
            if not holder[0]:
                return at.NEEDS_MEMORY
        present = _take(h, turn, holder[0])
        for step in range(h[at.FIRST_STEP], h[at.STOP_STEP]):
            reason = _do(header, step, turn, holder[0], present)
            if reason:
                return reason
        for lane in range(LANES):
            if turn[lane] and h[at.STRIDE] != at.NO_RESULTS:
                write_results(h, index_of(h, turn[lane]), words(h[at.WIDE_HAND] + 8 * lane), LANES)
    return at.DONE
