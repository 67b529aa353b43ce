"""Taking rows through a set's steps. It stops for whatever needs Python, and goes on from there when called again."""

from typing import Any

from twostack import stacks
from twostack.aggregates.sketches import _HUGE
from twostack.compiler.kernel import jitable
from twostack.compiler.numba.words import as_float, as_word, call, move, octets, require, words
from twostack.data import edges
from twostack.features.serving import layout as at
from twostack.live.compiled import tree
from twostack.live.compiled.driver import to_float, to_position
from twostack.structures.interpolation import blend, locate


@jitable
def _allocate(h: Any, count: int) -> Any:
    """The address of so many zeros; 0 if Python must find more memory first."""
    if h[at.TOP] + 8 * count > h[at.LIMIT]:
        h[at.WANTED] = count
        return 0
    h[at.TOP] += 8 * count
    return h[at.TOP] - 8 * count


@jitable
def _search(times: Any, low: int, high: int, edge: int) -> int:
    """The first of the entries `low:high` that is not before the edge."""
    count = high - low
    while count > 0:
        half = count >> 1
        is_before = times[2 * (low + half)] < edge
        low, count = low + is_before * (count - half), half
    return low


@jitable
def _find(t: Any, near: int, edge: int) -> Any:
    """The first row of a track that is not before the edge. It is seldom far after the one that was last found."""
    times, size = words(t[at.ENTRIES] + 8), t[at.SIZE]
    low, high = min(near, size), min(near + 2, size)
    if (low and times[2 * low - 2] >= edge) or (high < size and times[2 * high] < edge):
        low, high = 0, size
    return _search(times, low, high, edge)


@jitable
def _row(t: Any, place: int) -> Any:
    require(0 <= place < t[at.SIZE])
    return words(words(t[at.ENTRIES])[2 * place])


@jitable
def _grouping(h: Any, number: int) -> Any:
    return words(h[at.GROUPINGS] + 8 * at.GROUPING_WORDS * number)


@jitable
def _step(h: Any, number: int) -> Any:
    return words(h[at.STEPS] + 8 * at.STEP_WORDS * number)


@jitable
def _edges_on_axis(h: Any, s: Any, time: Any, length: Any, shift: Any) -> Any:
    w = edges.Extent(length, 0, length, as_float(h[at.ROUNDING]), s[at.OLDER] != 0, s[at.NEWER] != 0)
    oldest, beyond = edges.past(w, time, shift - length, not w.holds_older), edges.past(w, time, shift, w.holds_newer)
    return oldest, edges.floored(time + shift, length), beyond


@jitable
def _edges(h: Any, s: Any, time: int) -> Any:
    """The first time in the window, that of its line, and the first after it."""
    if h[at.ON_FLOATS]:
        a, b, c = _edges_on_axis(h, s, to_float(time), as_float(s[at.LENGTH]), as_float(s[at.SHIFT]))
        return to_position(a), to_position(b), to_position(c)
    oldest, line, beyond = _edges_on_axis(h, s, time, s[at.LENGTH], s[at.SHIFT])
    if s[at.RESOLUTION]:  # no later than its first interval starts, whatever the rounding
        oldest = edges.floored(time + s[at.SHIFT] - s[at.LENGTH], s[at.RESOLUTION])
        oldest -= s[at.RESOLUTION] * (h[at.ROUNDING] != 0)
    return oldest, line, beyond


@jitable
def _window(h: Any, s: Any, track: int, place: int, time: int) -> Any:
    """The start, the line and the end for the row at a place; or, if that is -1, for none but at the time."""
    t, c = words(track), words(track + 8 * s[at.CACHE])
    if s[at.MEASURE] == at.BY_TIME:
        oldest, middle, beyond = _edges(h, s, time)
        end = place + 1
        if place < 0 or s[at.SHIFT] or not s[at.NEWER]:
            end = c[at.NEAR_END] = _find(t, c[at.NEAR_END], beyond)
        start = c[at.NEAR_START] = min(_find(t, c[at.NEAR_START], oldest), end)
        c[at.NEAR_LINE] = _find(t, c[at.NEAR_LINE], middle)
        return start, min(max(c[at.NEAR_LINE], start), end), end
    end = max((place + s[at.NEWER] if place >= 0 else _find(t, t[at.SIZE], time + s[at.NEWER])) + s[at.SHIFT], 0)
    if s[at.MEASURE] == at.EXPANDING:
        return min(c[at.UNSETTLED], end), min(c[at.UNSETTLED], end), end
    start = max(end - s[at.LENGTH], 0)
    if s[at.LENGTH] == 1 or start == end:
        return start, start, end
    into = (end - 1 + _row(t, end - 1)[at.SKIPPED + 2 * s[at.GROUPING]]) % s[at.LENGTH]
    return start, max(end - 1 - into, start), end


@jitable
def _value(table: Any, t: Any, place: int) -> Any:
    """Whether a row has a value to sort, and a word that sorts as that does."""
    row, cell = _row(t, place), table[at.SOURCE]
    if table[at.IS_FLOAT]:
        return as_float(row[cell]) == as_float(row[cell]), to_position(as_float(row[cell]))
    return row[cell + 1] != 0, row[cell]


@jitable
def _slide(h: Any, table: Any, t: Any, cache: int, start: int, end: int) -> None:
    """Move the edges of the rows whose values are in the cache's tree."""
    c, values, pool = words(cache), words(cache + 8 * at.TREE), words(h[at.TREES])
    while c[at.LOW] != start or c[at.HIGH] != end:
        if c[at.LOW] == c[at.HIGH]:
            c[at.LOW] = c[at.HIGH] = start
            if start == end:
                break
        enters = c[at.LOW] >= start and c[at.HIGH] <= end
        if c[at.LOW] < start or (enters and c[at.LOW] > start):
            place = c[at.LOW] - enters
            c[at.LOW] += 1 - 2 * enters
        else:
            place = c[at.HIGH] - 1 + enters
            c[at.HIGH] += 2 * enters - 1
        is_present, value = _value(table, t, place)
        if is_present and not h[at.IS_EXHAUSTED]:
            if enters:
                h[at.IS_EXHAUSTED] = not tree.push(pool, values, value)
            else:
                tree.pop(pool, values, value)


@jitable
def _number(table: Any, word: int) -> Any:
    return to_float(word) if table[at.IS_FLOAT] else float(word)


@jitable
def _sorted(h: Any, s: Any, t: Any, cache: int, start: int, end: int) -> int:
    table, row, values = words(s[at.TABLE]), words(h[at.IN_HAND]), words(cache + 8 * at.TREE)
    _slide(h, table, t, cache, start, end)
    if h[at.IS_EXHAUSTED]:
        return at.NEEDS_MEMORY
    count = tree.size_of(values)
    for k in range(table[at.READERS]):
        reader = words(s[at.TABLE] + 8 * (at.READER + k * at.READER_WORDS))
        is_enough = count >= reader[at.LEAST] and (table[at.SKIPNA] != 0 or count == end - start)
        result = as_float(at.NAN)
        if reader[at.STATISTIC] == at.NUNIQUE:
            row[reader[at.TARGET]], row[reader[at.TARGET] + 1] = values[tree.DISTINCT] * is_enough, is_enough
            continue
        if is_enough and count and reader[at.STATISTIC] == at.QUANTILE:
            index, fraction = locate(count, as_float(reader[at.Q]), reader[at.METHOD])
            low, high = tree.pair_at(values, index)
            result = _number(table, low)
            if fraction:
                high = tree.key_at(values, index + 1) if high == tree.HIGHEST else high
                result = blend(result, _number(table, high), fraction)
            if reader[at.SPLITTER] and abs(result) < _HUGE:  # as `ApproxQuantile._buckets`
                scaled = result * as_float(reader[at.SPLITTER])
                result = scaled - (scaled - result)
        elif is_enough and count:
            is_present, value = _value(table, t, end - 1)
            if is_present:
                less, equal, _, _ = tree.find(values, value)
                rank = (2 * less + equal + 1) / 2
                result = rank / count if reader[at.METHOD] else rank
        row[reader[at.TARGET]] = as_word(result) if result == result else at.NAN
    return at.DONE


@jitable
def _folds(h: Any, s: Any, t: Any, cache: int, start: int, line: int, end: int, fresh: int) -> int:
    c, marks, size = words(cache), words(cache + 8 * at.MARKS), 8 * s[at.FIELDS]
    if marks[stacks.LINE] != line or start < c[at.ORIGIN] or end + 2 > c[at.ORIGIN] + c[at.CAPACITY]:
        needed = end + 2 - start
        if needed > c[at.CAPACITY] or marks[stacks.LINE] == line:
            needed = max(2 * needed, c[at.CAPACITY])
        if needed > c[at.CAPACITY]:
            array = _allocate(h, needed * s[at.FIELDS] + 1)
            if not array:
                return at.NEEDS_MEMORY
            c[at.ARRAY], c[at.CAPACITY] = array, needed
        c[at.ORIGIN], marks[stacks.LINE] = start, stacks.NO_LINE
        move(c[at.ARRAY] + size * (line - start), s[at.EMPTY], size)
        move(c[at.ARRAY] + size * (line - start + 1), c[at.BASE] if c[at.BASE] else s[at.EMPTY], size)
    first, stop = stacks.cover(marks, start, line, end)
    stack = c[at.ARRAY] - size * c[at.ORIGIN]
    arguments = h[at.IN_HAND], s[at.TABLE], t[at.ENTRIES], stack, start, first, stop, end, fresh
    return at.NEEDS_PYTHON if call(s[at.FUNCTION], arguments) else at.DONE


@jitable
def _coming(h: Any, grouping: int) -> Any:
    """The next row's track, or 0."""
    slot = words(h[at.COMING])[at.SLOT + 2 * grouping] if h[at.COMING] else -1
    return words(_grouping(h, grouping)[at.DIRECTORY])[slot] if slot >= 0 else 0


@jitable
def _prefetch(h: Any, s: Any) -> None:
    """What the step will want for the next row. With many keys, waiting for memory is most of its time."""
    track = _coming(h, s[at.GROUPING])
    if track and track != _grouping(h, s[at.GROUPING])[at.TRACK]:
        c, fields = words(track + 8 * s[at.CACHE]), s[at.FIELDS]
        if s[at.KIND] == at.SORTED:
            call(h[at.PREFETCH], (c[at.TREE + tree.ROOT], 2 * tree.FAN))
        elif s[at.KIND] == at.FOLDS:
            stack = c[at.ARRAY] - 8 * fields * (c[at.ORIGIN] - 1)
            call(h[at.PREFETCH], (stack + 8 * fields * c[at.NEAR_START], fields))
            call(h[at.PREFETCH], (stack + 8 * fields * c[at.MARKS + stacks.BACK], 2 * fields))


@jitable
def _do(h: Any, s: Any, address: int) -> int:
    """One step, for the row in hand."""
    row = words(h[at.IN_HAND])
    if s[at.KIND] == at.OPERATORS:
        return at.NEEDS_PYTHON if not s[at.FUNCTION] or call(s[at.FUNCTION], (h[at.IN_HAND],)) else at.DONE
    if s[at.KIND] == at.KEEP:
        move(address, h[at.IN_HAND], 8 * h[at.WIDTH])
    if s[at.KIND] < at.LAG:
        return at.DONE
    if row[at.TIME] == at.NO_TIME:
        return at.NEEDS_PYTHON
    g = _grouping(h, s[at.GROUPING])
    t, cache = words(g[at.TRACK]), g[at.TRACK] + 8 * s[at.CACHE]
    c, is_old = words(cache), 0 <= row[at.SLOT + 2 * s[at.GROUPING]] < g[at.OLD_KEYS]
    if s[at.SETTLED] and is_old and not c[at.BASE]:
        return at.NEEDS_SEED
    start, line, end = _window(h, s, g[at.TRACK], g[at.PLACE], row[at.TIME])
    h[at.START], h[at.LINE], h[at.END] = start, line, end
    if s[at.KIND] == at.LAG:
        table = words(s[at.TABLE])
        for k in range(s[at.FIELDS]):
            row[table[1] + k] = _row(t, start)[table[0] + k] if start < end else at.NAN * (s[at.FIELDS] == 1)
        return at.DONE
    c[at.NEAR_START] = start
    _prefetch(h, s)
    if s[at.KIND] == at.SORTED:
        return _sorted(h, s, t, cache, start, end)
    if s[at.KIND] == at.OTHER or c[at.BASE] < 0:
        return at.NEEDS_PYTHON
    return _folds(h, s, t, cache, start, line, end, g[at.PLACE])


@jitable
def _disturb(h: Any, grouping: int, track: int, place: int) -> None:
    """Give up whatever was derived from a track's rows from this place on, before they change."""
    for number in range(h[at.STEP_COUNT]):
        s = _step(h, number)
        if s[at.KIND] > at.LAG and s[at.GROUPING] == grouping:
            c = words(track + 8 * s[at.CACHE])
            c[at.INTACT] = min(c[at.INTACT], place)
            if s[at.KIND] == at.FOLDS:
                stacks.make_way(words(track + 8 * (s[at.CACHE] + at.MARKS)), place)
            elif s[at.KIND] == at.SORTED and place < c[at.HIGH]:
                _slide(h, words(s[at.TABLE]), words(track), track + 8 * s[at.CACHE], min(c[at.LOW], place), place)


@jitable
def _locate(h: Any, address: int, mode: int) -> int:
    """Find a row's track and place in each grouping. If it is new, there is then room for it."""
    row, has_ties = words(address), False
    for number in range(h[at.GROUPING_COUNT]):
        g, slot = _grouping(h, number), row[at.SLOT + 2 * number]
        track = words(g[at.DIRECTORY])[slot] if slot >= 0 else 0
        if mode == at.PEEK:
            g[at.TRACK], g[at.PLACE] = track if track else h[at.BLANK], -1
            continue
        if not track:
            track = words(g[at.DIRECTORY])[slot] = _allocate(h, g[at.TRACK_WORDS])
            if not track:
                return at.NEEDS_MEMORY
        t, g[at.TRACK] = words(track), track
        if mode <= at.LOAD and t[at.SIZE] == t[at.ROOM]:
            entries = _allocate(h, 4 * t[at.SIZE] + 4)
            if not entries:
                return at.NEEDS_MEMORY
            move(entries, t[at.ENTRIES], 16 * t[at.SIZE])
            t[at.ENTRIES], t[at.ROOM] = entries, 2 * t[at.SIZE] + 2
        if not h[at.IS_PLACED]:
            place = _find(t, t[at.SIZE], row[at.TIME] + 1)
            has_ties |= place > 0 and words(t[at.ENTRIES])[2 * place - 1] == row[at.TIME]
            while mode > at.LOAD and words(t[at.ENTRIES])[2 * place - 2] != address:
                place -= 1
            g[at.PLACE] = place - (mode > at.LOAD)
    return at.NEEDS_PLACES if has_ties and mode == at.ADD and h[at.HAS_TIEBREAK] else at.DONE


@jitable
def _place(h: Any, address: int, mode: int) -> None:
    row = words(address)
    for number in range(h[at.GROUPING_COUNT]):
        g = _grouping(h, number)
        t, place = words(g[at.TRACK]), g[at.PLACE]
        if place < t[at.SIZE]:
            _disturb(h, number, g[at.TRACK], place)
            h[at.IS_LATE] |= g[at.IS_NESTED] and mode == at.ADD
        if mode == at.ADD:
            row[at.SKIPPED + 2 * number] = _row(t, t[at.SIZE] - 1)[at.SKIPPED + 2 * number] if t[at.SIZE] else 0
        if mode != at.REDO:
            entry = t[at.ENTRIES] + 16 * place
            if place < t[at.SIZE]:
                move(entry + 16, entry, 16 * (t[at.SIZE] - place))
            words(entry)[0], words(entry)[1] = address, row[at.TIME]
            t[at.SIZE] += 1


def run(header: int, first: int, stop: int, mode: int) -> int:
    """Do the pool's rows `first:stop`. Returns why it stopped."""
    h = words(header)
    row, outputs = words(h[at.IN_HAND]), words(h[at.OUTPUTS])
    for index in range(first, stop):
        address, h[at.ROW] = h[at.POOL] + 8 * h[at.WIDTH] * index, index
        for number in range(h[at.GROUPING_COUNT] if index + 2 < stop else 0):
            h[at.COMING] = address + 16 * h[at.WIDTH]
            call(h[at.PREFETCH], (_coming(h, number), _grouping(h, number)[at.TRACK_WORDS]))
        h[at.COMING] = address + 8 * h[at.WIDTH] if index + 1 < stop else 0
        if h[at.STEP] < 0:
            if words(address)[at.TIME] != at.NO_TIME:
                reason = _locate(h, address, mode)
                if reason:
                    return reason
                if mode != at.GO_ON and mode != at.PEEK:
                    _place(h, address, mode)
            move(h[at.IN_HAND], address, 8 * h[at.WIDTH])
            h[at.STEP], h[at.IS_PLACED] = h[at.FIRST_STEP], False
        while h[at.STEP] < h[at.STOP_STEP]:
            reason = _do(h, _step(h, h[at.STEP]), address)
            if reason:
                return reason
            h[at.STEP] += 1
        h[at.STEP] = -1
        out, stride = words(h[at.OUT] + 8 * (index - h[at.FIRST])), h[at.STRIDE]
        if not stride:  # one row's results, after which come the numbers of those that are missing
            out, missing = words(h[at.OUT]), 0
            for k in range(h[at.OUTPUT_COUNT]):
                cell, flag = outputs[2 * k], outputs[2 * k + 1]
                out[k], out[h[at.OUTPUT_COUNT] + 1 + missing] = row[cell], k
                missing += not row[flag] if flag else as_float(row[cell]) != as_float(row[cell])
            out[h[at.OUTPUT_COUNT]] = missing
        elif stride > 0:
            flags = h[at.OUTPUT_COUNT]
            for k in range(h[at.OUTPUT_COUNT]):
                out[k * stride] = row[outputs[2 * k]]
                if outputs[2 * k + 1]:
                    out[flags * stride] = row[outputs[2 * k + 1]]
                    flags += 1
        if h[at.IS_LATE]:
            h[at.IS_LATE] = False
            return at.WAS_LATE
    return at.DONE


def reach(header: int, step: int, keys: int, asked: int, read: int, horizon: int, whole_from: int, floors: int) -> int:
    """Flag the rows that a window has to `read`, for the rows `asked` and for any time from the horizon on.

    If it has `floors` to write each key's oldest time in, it reads no row that could settle. It returns whether some
    rows may be gone, all being held from the time `whole_from`.
    """
    h = words(header)
    s, bytes_a_row = _step(h, step), 8 * h[at.WIDTH]
    g, skipped = _grouping(h, s[at.GROUPING]), at.SKIPPED + 2 * s[at.GROUPING]
    by_time, lacks = s[at.MEASURE] == at.BY_TIME, False
    for slot in range(keys):
        track = words(g[at.DIRECTORY])[slot]
        if not track:
            continue
        t, done = words(track), 0
        entries, size, is_first = words(t[at.ENTRIES]), t[at.SIZE], True
        recent, unsettled = _find(t, 0, horizon), 0
        while s[at.SETTLED] and unsettled < size and _row(t, unsettled)[s[at.SETTLED]]:
            unsettled += 1
        for place in range(recent + 1):
            if place < recent and not octets(asked)[(entries[2 * place] - h[at.POOL]) // bytes_a_row]:
                continue
            time = entries[2 * place + 1] if place < recent else horizon
            start, _, end = _window(h, s, track, -1 if by_time and place == recent else place, time)
            oldest = _edges(h, s, time)[0] if by_time else at.NO_TIME
            if not by_time and place == recent:  # a peek sees no row in that place
                end = max(min(end, recent + s[at.SHIFT]), 0)
                start = max(end - s[at.LENGTH], 0) if s[at.MEASURE] == at.BY_ROWS else 0
            if s[at.SETTLED]:
                lacks |= end < unsettled
                start = max(min(end, recent, size - 1), start, unsettled) if floors else max(start, unsettled)
                if floors and is_first:
                    words(floors)[slot] = oldest
            if g[at.IS_COUNTED] and place == recent:
                start = min(start, size - 1)
            end = end if by_time else max(end, place)  # rows are counted back, so those between must stay
            is_first, end = False, size if place == recent or s[at.SETTLED] else end
            if whole_from != at.NO_TIME and oldest < whole_from:
                before = start - (by_time or s[at.MEASURE] == at.EXPANDING or not start)
                gone = _row(t, min(before, size - 1))[skipped] if before >= 0 else 0
                lacks |= not g[at.IS_COUNTED] or gone != _row(t, min(place, size - 1))[skipped]
            for each in range(max(start, done), end):
                octets(read)[(entries[2 * each] - h[at.POOL]) // bytes_a_row] = True
            done = max(done, end)
    is_unseen = not g[at.IS_COUNTED] and (not by_time or _edges(h, s, horizon)[0] < whole_from)
    return int(lacks or (whole_from != at.NO_TIME and is_unseen))


def renumber(header: int, grouping: int, keys: int, kept: int, skipped: int) -> int:
    """Write what each row's SKIPPED will be, once only the rows that are flagged are `kept`."""
    h = words(header)
    for slot in range(keys):
        track, gone = words(_grouping(h, grouping)[at.DIRECTORY])[slot], 0
        for place in range(words(track)[at.SIZE] if track else 0):
            address = words(words(track)[at.ENTRIES])[2 * place]
            index = (address - h[at.POOL]) // (8 * h[at.WIDTH])
            words(skipped)[index] = words(address)[at.SKIPPED + 2 * grouping] + gone
            gone += not octets(kept)[index]
    return 0
