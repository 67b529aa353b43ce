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
from twostack.compiler.numba.words import call, claim, move, words
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.compiled import order
from twostack.features.serving.compiled.driver import lag, write_results
from twostack.features.serving.compiled.tracks import (
    allocate,
    fetch,
    grouping_at,
    index_of,
    line_in,
    place_of,
    row_at,
    rows_before,
    step_address,
)
from twostack.live.compiled import readings, statistics
from twostack.live.compiled.tree import HIGHEST

MOST_SORTED = 128
"""The longest window whose values are kept in a sorted array. Each row passes over all of it."""

# A turn: the address of each lane's row, or 0, and then the number of its bundle.
BUNDLE, TURN_WORDS = LANES, LANES + 1
# The words of the lanes, which each thread has its own of. They begin as the header does, with its free memory. Then:
# where each bundle's address is, how many words one has, and the era; the next turn; the bundles LOW:HIGH, which are
# this thread's; the bundle from which it claims no more; and how far it is from the bundle in hand to the next turn's.
BUNDLES, _BUNDLE_WORDS, _ERA, TURN, LOW, HIGH, LAST, _TO_COMING = range(at.WANTED + 1, at.WANTED + 9)
# Then each row's track, place and SKIPPED, the entries that a fold reads, the words of `sorting_loop`, and the hand.
_TRACK, _PLACE, _SKIPPED, _ENTRIES, _SORTING = range(16, 16 + 5 * LANES, LANES)
HAND = _SORTING + SORTING_WORDS
NEEDS_ROOM = at.REASONS
"""One more reason to stop: the lanes' own memory is used up."""

FIRST_CACHE = at.LINE_WORDS
"""In a bundle, after its era."""
# A cache in a bundle. Each lane has taken in the rows LOW:HIGH, and COUNT of them had values. A fold has only HIGH, and
# the address of its front stack. After these comes a fold's back, or the sorted keys.
_HIGH, _LOW, _COUNT, _HELD = range(0, 4 * LANES, LANES)
_FRONT = _LOW


def cache_words(kind: int, fields: int, length: int) -> int:
    return _HELD + LANES * (fields if kind == at.FOLDS else length + 1)


def schedule(header: int, first: int, stop: int, mode: int, turns: int, room: int) -> int:
    """Put the pool's rows `first:stop` in turns, given zeros for so many of those, and then one for each bundle.

    It returns how many turns there are; 0 if there is no room for them, or some row is late.
    """
    h, count, newest = words(header), 0, at.NO_TIME + 1
    directory, latest = words(grouping_at(h, 0)[at.DIRECTORY]), words(turns + 8 * TURN_WORDS * room)
    for address in range(h[at.POOL] + 8 * h[at.WIDTH] * first, h[at.POOL] + 8 * h[at.WIDTH] * stop, 8 * h[at.WIDTH]):
        time, slot = words(address)[at.TIME], words(address)[at.SLOT]
        t = words(directory[slot])
        if time < newest or (mode == at.ADD and directory[slot] and words(t[at.ENTRIES])[2 * t[at.SIZE] - 1] >= time):
            return 0
        newest, turn = time, latest[slot // LANES]
        if not turn or words(turn)[slot % LANES]:
            if count == room:
                return 0
            turn = latest[slot // LANES] = turns + 8 * TURN_WORDS * count
            count += 1
        words(turn)[slot % LANES], words(turn)[BUNDLE] = address, slot // LANES
    return count


@jitable
def _aligned(lanes: Any, count: int) -> Any:
    """So many zeros, which begin a line of the processor's cache; or 0."""
    return -(-allocate(lanes, count + at.LINE_WORDS) // (8 * at.LINE_WORDS)) * (8 * at.LINE_WORDS)


@jitable
def _forget(h: Any, bundle: int, lane: int) -> None:
    for number in range(h[at.STEP_COUNT]):
        s = words(step_address(h, number))
        if s[at.KIND] > at.LAG and s[at.WIDE_FUNCTION]:
            words(bundle + 8 * s[at.WIDE_CACHE])[_HIGH + lane] = at.FOREVER


@jitable
def _take(h: Any, lanes: Any, turn: Any, bundle: int) -> int:
    """Put the rows in the hand. It returns a bit for each lane that has one."""
    present, is_stale = 0, words(bundle)[0] != lanes[_ERA]
    words(bundle)[0] = lanes[_ERA]
    for lane in range(LANES):
        is_disturbed = False
        if turn[lane]:
            row, present = words(turn[lane]), present | 1 << lane
            for word in range(h[at.WIDTH]):
                lanes[HAND + LANES * word + lane] = row[word]
            track = words(grouping_at(h, 0)[at.DIRECTORY])[row[at.SLOT]]
            t = words(track)
            lanes[_TRACK + lane], lanes[_PLACE + lane] = track, place_of(t, turn[lane])
            lanes[_SKIPPED + lane] = row[at.SKIPPED]
            is_disturbed, t[at.IS_DISTURBED] = t[at.IS_DISTURBED] != 0, False
        if is_stale or is_disturbed:
            _forget(h, bundle, lane)
    return present


@jitable
def _keep(h: Any, lanes: Any, turn: Any) -> None:
    for lane in range(LANES):
        for word in range(h[at.WIDTH] if turn[lane] else 0):
            words(turn[lane])[word] = lanes[HAND + LANES * word + lane]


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
def _fetch_states(lanes: Any, s: Any, cache: int, before_line: int) -> None:
    """The next turn's, if it is in step with this one. Without this, waiting for them is most of the time."""
    coming, size = cache + lanes[_TO_COMING], LANES * s[at.FIELDS]
    fetch(coming + 8 * _HELD, size + _HELD)
    fetch(words(coming)[_FRONT] - 8 * size * before_line, size)


@jitable
def _folds(own: int, s: Any, cache: int, waiting: int) -> int:
    """The front has a state for each row of the last block, and then the empty one. The back is its newest state."""
    c, lanes, size = words(cache), words(own), 8 * LANES * s[at.FIELDS]
    for lead in range(LANES):
        if not waiting >> lead & 1:
            continue
        alike, place = _in_step(lanes, c, lead, waiting), lanes[_PLACE + lead]
        start, end = rows_before(s, place + s[at.NEWER])
        line = line_in(s, start, end, lanes[_SKIPPED + lead])
        if start < line and not c[_FRONT]:
            front = _aligned(lanes, LANES * s[at.FIELDS] * s[at.LENGTH])
            if not front:
                return NEEDS_ROOM
            c[_FRONT] = front + size * (s[at.LENGTH] - 1)
            move(c[_FRONT], s[at.WIDE_EMPTY], size)
        stack = (c[_FRONT] if start < line else s[at.WIDE_EMPTY]) - size * line
        _fetch_states(lanes, s, cache, line - start)
        flips = not line < c[_HIGH + lead] <= end
        first, stop = (line, line) if flips else (start, c[_HIGH + lead])
        for lane in range(LANES):
            c[_HIGH + lane] = end if alike >> lane & 1 else c[_HIGH + lane]
        rows = own + 8 * HAND, s[at.TABLE], own + 8 * _ENTRIES, stack, start, first, stop, end, place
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
def _slide(h: Any, own: int, s: Any, c: Any, lane: int) -> tuple[bool, bool]:
    """Say which keys leave and enter a lane next. It returns whether one enters, and whether more must follow."""
    lanes, keys, table = words(own), words(own + 8 * _SORTING), words(s[at.TABLE])
    t = words(lanes[_TRACK + lane])
    start, end = rows_before(s, lanes[_PLACE + lane] + s[at.NEWER])
    low, high, count, has_newest = c[_LOW + lane], c[_HIGH + lane], c[_COUNT + lane], False
    if low == high or not low <= start <= high <= end:
        low, high, count = start, start, 0
        for index in range(s[at.LENGTH] + 1):
            c[_HELD + LANES * index + lane] = HIGHEST
    if low < start:
        has_left, keys[LEAVING + lane] = _key(h, table, t, low)
        low, count = low + 1, count - has_left
    if start < end:
        has_newest, keys[NEWEST + lane] = _key(h, table, t, min(high, end - 1))
    if high < end:
        keys[ENTERING + lane], high, count = keys[NEWEST + lane], high + 1, count + has_newest
    c[_LOW + lane], c[_HIGH + lane], c[_COUNT + lane] = low, high, count
    return has_newest, low < start or high < end


@jitable
def _sorted(h: Any, own: int, s: Any, cache: int, present: int) -> None:
    c, keys, table = words(cache), words(own + 8 * _SORTING), words(s[at.TABLE])
    is_behind, have_newest = True, 0
    while is_behind:
        is_behind, have_newest = False, 0
        for lane in range(LANES):
            keys[LEAVING + lane] = keys[ENTERING + lane] = HIGHEST
            if present >> lane & 1:
                has_newest, has_more = _slide(h, own, s, c, lane)
                is_behind, have_newest = is_behind | has_more, have_newest | has_newest << lane
        call(s[at.WIDE_FUNCTION], (cache + 8 * _HELD, s[at.LENGTH], own + 8 * _SORTING))
    for number in range(table[at.READERS]):
        reader, reading = order.reader_at(s, number)
        for lane in range(LANES):
            count, rows, word = c[_COUNT + lane], c[_HIGH + lane] - c[_LOW + lane], 0
            is_present = present >> lane & 1 != 0 and count > 0 and order.has_enough(table, reader, count, rows)
            if reading[statistics.STATISTIC] == statistics.RANK:
                is_present &= have_newest >> lane & 1 != 0
                less = keys[LESS + lane]  # the highest integer equals the unused keys too
                word = readings.rank(reading, less, min(keys[EQUAL + lane], count - less), count)
            elif is_present:
                ordered = words(cache + 8 * (_HELD + lane))
                word = readings.quantile(reading, _pair_at, ordered, count, order.has_floats(table))
            order.write(words(own + 8 * (HAND + lane)), LANES, reader, is_present, word)


@jitable
def _one_by_one(header: int, lanes: Any, number: int, turn: Any) -> int:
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
                lanes[HAND + LANES * word + lane] = words(h[at.IN_HAND])[word]
    h[at.FIRST_STEP], h[at.STOP_STEP], h[at.STRIDE] = aimed
    h[at.STEP] = -1
    return reason


@jitable
def _do(header: int, own: int, number: int, turn: Any, bundle: int, present: int) -> int:
    h, lanes = words(header), words(own)
    s = words(step_address(h, number))
    if s[at.KIND] == at.OPERATORS:
        return at.NEEDS_PYTHON if call(s[at.WIDE_FUNCTION], (own + 8 * HAND,)) & present else at.DONE
    if s[at.KIND] == at.KEEP:
        _keep(h, lanes, turn)
    elif s[at.KIND] == at.LAG:
        for lane in range(LANES):
            if turn[lane]:
                start, end = rows_before(s, lanes[_PLACE + lane])
                lag(s, words(lanes[_TRACK + lane]), start, end, words(own + 8 * (HAND + lane)), LANES)
    elif s[at.KIND] > at.LAG and not s[at.WIDE_FUNCTION]:
        return _one_by_one(header, lanes, number, turn)
    elif s[at.KIND] == at.FOLDS:
        return _folds(own, s, bundle + 8 * s[at.WIDE_CACHE], present)
    elif s[at.KIND] == at.SORTED:
        _sorted(h, own, s, bundle + 8 * s[at.WIDE_CACHE], present)
    return at.DONE


@jitable
def _write(h: Any, hand: int, turn: Any) -> None:
    are_neighbours = True
    for lane in range(LANES):
        are_neighbours &= turn[lane] == turn[0] + 8 * h[at.WIDTH] * lane
    if are_neighbours:
        write_results(h, turn[0], hand, LANES, LANES)
    for lane in range(0 if are_neighbours else LANES):
        if turn[lane]:
            write_results(h, turn[lane], hand + 8 * lane, LANES, 1)


@jitable
def _do_turns(header: int, own: int, turns: int, count: int) -> int:
    h, lanes = words(header), words(own)
    bundles = words(lanes[BUNDLES])
    for number in range(lanes[TURN], count):
        turn, lanes[TURN] = words(turns + 8 * TURN_WORDS * number), number
        if not lanes[LOW] <= turn[BUNDLE] < lanes[HIGH]:
            continue
        if not bundles[turn[BUNDLE]]:
            bundles[turn[BUNDLE]] = _aligned(lanes, lanes[_BUNDLE_WORDS])
        bundle, coming = bundles[turn[BUNDLE]], bundles[turn[BUNDLE + TURN_WORDS * (number + 1 < count)]]
        if not bundle:
            return NEEDS_ROOM
        lanes[_TO_COMING], present = coming - bundle if coming else 0, _take(h, lanes, turn, bundle)
        for step in range(h[at.FIRST_STEP], h[at.STOP_STEP]):
            reason = _do(header, own, step, turn, bundle, present)
            if reason:
                return reason
        if h[at.STRIDE] != at.NO_RESULTS:
            _write(h, own + 8 * HAND, turn)
    return at.DONE


def run(header: int, own: int, turns: int, count: int, unclaimed: int, share: int) -> int:
    """Do the turns that fall to the lanes at `own`, whose rows are in their tracks. Returns why it stopped.

    After its own bundles, it takes a `share` at a time from the first that is `unclaimed`, a word that threads share.
    """
    lanes = words(own)
    while True:
        reason = _do_turns(header, own, turns, count)
        if reason or words(unclaimed)[0] >= lanes[LAST]:
            return reason
        lanes[TURN], lanes[LOW] = 0, claim(unclaimed, share)
        lanes[HIGH] = lanes[LOW] + share
