"""Taking rows through a set's steps. It stops for whatever needs Python, and goes on from there when called again."""

from typing import Any

from twostack import stacks
from twostack.compiler.kernel import jitable
from twostack.compiler.numba.words import as_float, call, move, prefetch, words
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.compiled.settling import retract
from twostack.features.serving.compiled.tracks import (
    allocate,
    fetch,
    find,
    grouping_at,
    index_of,
    place_of,
    row_at,
    step_address,
    window,
)
from twostack.live.compiled import tree


@jitable
def _coming(h: Any, grouping: int) -> Any:
    """The next row's track, or 0."""
    slot = words(h[at.COMING])[at.SLOT + 2 * grouping] if h[at.COMING] else -1
    return words(grouping_at(h, grouping)[at.DIRECTORY])[slot] if slot >= 0 else 0


@jitable
def _prefetch(h: Any, s: Any) -> None:
    """What the step will want for the next row. With many keys, waiting for memory is most of its time."""
    track = _coming(h, s[at.GROUPING])
    if track and track != grouping_at(h, s[at.GROUPING])[at.TRACK]:
        c, fields = words(track + 8 * s[at.CACHE]), s[at.FIELDS]
        if s[at.KIND] == at.SORTED:
            fetch(c[at.BAG + tree.ROOT], 2 * tree.FAN)
        elif s[at.KIND] == at.FOLDS:
            stack = c[at.ARRAY] - 8 * fields * (c[at.ORIGIN] - 1)
            fetch(stack + 8 * fields * c[at.NEAR_START], fields)
            fetch(stack + 8 * fields * c[at.MARKS + stacks.BACK], 2 * fields)


@jitable
def lag(s: Any, t: Any, start: int, end: int, hand: Any, stride: int) -> None:
    """Copy a cell of the window's one row to a hand whose words are so far apart."""
    table = words(s[at.TABLE])
    for k in range(s[at.FIELDS]):
        hand[stride * (table[1] + k)] = row_at(t, start)[table[0] + k] if start < end else at.NAN * (s[at.FIELDS] == 1)


@jitable
def _do(header: int, step: int, address: int) -> int:
    """One step, for the row in hand."""
    h, s = words(header), words(step)
    row = words(h[at.IN_HAND])
    if s[at.KIND] == at.OPERATORS:
        return at.NEEDS_PYTHON if not s[at.FUNCTION] or call(s[at.FUNCTION], (h[at.IN_HAND],)) else at.DONE
    if s[at.KIND] == at.KEEP:
        move(address, h[at.IN_HAND], 8 * h[at.WIDTH])
    if s[at.KIND] < at.LAG:
        return at.DONE
    if row[at.TIME] == at.NO_TIME:
        return at.NEEDS_PYTHON
    g = grouping_at(h, s[at.GROUPING])
    start, line, end = window(h, s, g[at.TRACK], g[at.PLACE], row[at.TIME])
    h[at.START], h[at.LINE], h[at.END] = start, line, end
    if s[at.KIND] == at.LAG:
        lag(s, words(g[at.TRACK]), start, end, row, 1)
        return at.DONE
    words(g[at.TRACK] + 8 * s[at.CACHE])[at.NEAR_START] = start
    _prefetch(h, s)
    return call(s[at.ANSWER], (header, step, g[at.TRACK], start, line, end)) if s[at.ANSWER] else at.NEEDS_PYTHON


@jitable
def _disturb(header: int, grouping: int, track: int, place: int) -> None:
    """Give up whatever was derived from a track's rows from this place on, before they change."""
    words(track)[at.IS_DISTURBED] = True
    for number in range(words(header)[at.STEP_COUNT]):
        step = step_address(words(header), number)
        s, cache = words(step), track + 8 * words(step)[at.CACHE]
        if s[at.KIND] > at.LAG and s[at.GROUPING] == grouping:
            c = words(cache)
            c[at.INTACT] = min(c[at.INTACT], place)
            if s[at.KIND] == at.FOLDS:
                stacks.make_way(words(cache + 8 * at.MARKS), place)
            elif s[at.KIND] == at.SETTLING:
                retract(s, cache, place)
            elif s[at.KIND] == at.SORTED and place < c[at.HIGH]:
                call(s[at.ANSWER], (header, step, track, min(c[at.LOW], place), stacks.NO_LINE, place))


@jitable
def _locate(h: Any, address: int, mode: int) -> int:
    """Find a row's track and place in each grouping. If it is new, there is then room for it."""
    row, has_ties = words(address), False
    for number in range(h[at.GROUPING_COUNT]):
        g, slot = grouping_at(h, number), row[at.SLOT + 2 * number]
        track = words(g[at.DIRECTORY])[slot] if slot >= 0 else 0
        if mode == at.PEEK:
            g[at.TRACK], g[at.PLACE] = track if track else g[at.BLANK], -1
            continue
        if not track:
            track = words(g[at.DIRECTORY])[slot] = allocate(h, g[at.TRACK_WORDS])
            if not track:
                return at.NEEDS_MEMORY
        t, g[at.TRACK] = words(track), track
        if mode > at.LOAD:
            g[at.PLACE] = place_of(t, address)
            continue
        if t[at.SIZE] == t[at.ROOM]:
            entries = allocate(h, 4 * t[at.SIZE] + 4)
            if not entries:
                return at.NEEDS_MEMORY
            move(entries, t[at.ENTRIES], 16 * t[at.SIZE])
            t[at.ENTRIES], t[at.ROOM] = entries, 2 * t[at.SIZE] + 2
        if not h[at.IS_PLACED]:
            place = g[at.PLACE] = find(t, t[at.SIZE], row[at.TIME] + 1)
            has_ties |= place > 0 and words(t[at.ENTRIES])[2 * place - 1] == row[at.TIME]
    return at.NEEDS_PLACES if has_ties and mode == at.ADD and h[at.HAS_TIEBREAK] else at.DONE


@jitable
def _place(header: int, address: int, mode: int) -> None:
    h, row = words(header), words(address)
    for number in range(h[at.GROUPING_COUNT]):
        g = grouping_at(h, number)
        t, place = words(g[at.TRACK]), g[at.PLACE]
        if place < t[at.SIZE]:
            _disturb(header, number, g[at.TRACK], place)
            h[at.IS_LATE] |= g[at.IS_NESTED] and mode == at.ADD
        if mode == at.ADD:
            row[at.SKIPPED + 2 * number] = row_at(t, t[at.SIZE] - 1)[at.SKIPPED + 2 * number] if t[at.SIZE] else 0
        if mode != at.REDO:
            entry = t[at.ENTRIES] + 16 * place
            if place < t[at.SIZE]:
                move(entry + 16, entry, 16 * (t[at.SIZE] - place))
            words(entry)[0], words(entry)[1] = address, row[at.TIME]
            t[at.SIZE] += 1


@jitable
def write_results(h: Any, row: int, hand: int, stride: int, rows: int) -> None:
    """Those of some rows that follow each other in the pool, from a hand whose words are so far apart."""
    out, outputs = h[at.OUT] + 8 * (index_of(h, row) - h[at.FIRST]), words(h[at.OUTPUTS])
    apart = 8 * h[at.STRIDE]
    for k in range(h[at.OUTPUT_COUNT]):
        prefetch(out + apart * k + 8 * at.LINE_WORDS)
        move(out + apart * k, hand + 8 * stride * outputs[k], 8 * rows)


@jitable
def _write_one(h: Any, hand: Any) -> None:
    out, outputs, count, missing = words(h[at.OUT]), words(h[at.OUTPUTS]), h[at.FEATURE_COUNT], 0
    for k in range(count):
        cell, flag = outputs[k], words(h[at.FLAGS])[k]
        out[k], out[count + 1 + missing] = hand[cell], k
        missing += not hand[flag] if flag else as_float(hand[cell]) != as_float(hand[cell])
    out[count] = missing


def run(header: int, first: int, stop: int, mode: int) -> int:
    """Do the pool's rows `first:stop`. Returns why it stopped."""
    h = words(header)
    has_steps = h[at.FIRST_STEP] < h[at.STOP_STEP] or h[at.STRIDE] != at.NO_RESULTS
    for index in range(first, stop):
        address, h[at.ROW] = h[at.POOL] + 8 * h[at.WIDTH] * index, index
        for number in range(h[at.GROUPING_COUNT] if has_steps and index + 2 < stop else 0):
            h[at.COMING] = address + 16 * h[at.WIDTH]
            fetch(_coming(h, number), grouping_at(h, number)[at.TRACK_WORDS])
        h[at.COMING] = address + 8 * h[at.WIDTH] if index + 1 < stop else 0
        if h[at.STEP] < 0:
            if words(address)[at.TIME] != at.NO_TIME:
                reason = _locate(h, address, mode)
                if reason:
                    return reason
                if mode != at.GO_ON and mode != at.PEEK:
                    _place(header, address, mode)
            if has_steps:
                move(h[at.IN_HAND], address, 8 * h[at.WIDTH])
            h[at.STEP], h[at.IS_PLACED] = h[at.FIRST_STEP], False
        while h[at.STEP] < h[at.STOP_STEP]:
            reason = _do(header, step_address(h, h[at.STEP]), address)
            if reason:
                return reason
            h[at.STEP] += 1
        h[at.STEP] = -1
        if h[at.STRIDE] == at.ONE_ROW:
            _write_one(h, words(h[at.IN_HAND]))
        elif h[at.STRIDE] != at.NO_RESULTS:
            write_results(h, address, h[at.IN_HAND], 1, 1)
        if h[at.IS_LATE]:
            h[at.IS_LATE] = False
            return at.WAS_LATE
    return at.DONE
