"""A step that gives up its older rows for states: an expanding window, or one with a resolution.

Each row that has not settled has a state: the fold of its interval as far as that row. Each interval has a *record*:
its number, its first such row, the state of its settled rows, and its place in the two stacks of whole intervals.
The order of operations is that of `window.py`.
"""

from typing import Any

from twostack import stacks
from twostack.compiler.kernel import jitable
from twostack.compiler.llvm.cells import COMBINE, FINALIZE, PUSH, PUSH_GAP
from twostack.compiler.numba.words import call, move, require, words
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.compiled.tracks import (
    allocate,
    grouping_at,
    interval_of,
    row_address,
    row_at,
    search,
    step_address,
    unsettled,
)

_INTERVAL, _FIRST, _BASE = range(3)
IN_PYTHON = -1
"""In place of a count of states: they are ones that only Python can hold."""


@jitable
def _operate(s: Any, operation: int, to: int, a: int, b: int) -> Any:
    return call(s[at.FUNCTION], (operation, s[at.TABLE], to, a, b))


@jitable
def _record_words(s: Any) -> Any:
    return _BASE + 2 * s[at.FIELDS]


@jitable
def _record(s: Any, c: Any, index: int) -> Any:
    require(0 <= index < c[at.RECORD_ROOM])
    return c[at.RECORDS] + 8 * _record_words(s) * index


@jitable
def _stacked(s: Any, c: Any, index: int) -> Any:
    return _record(s, c, index) + 8 * (_BASE + s[at.FIELDS])


@jitable
def _as_far_as(s: Any, c: Any, index: int, end: int) -> Any:
    """The state of an interval's rows before `end`."""
    if end <= words(_record(s, c, index))[_FIRST]:
        return _record(s, c, index) + 8 * _BASE
    require(c[at.ORIGIN] < end <= c[at.FOLDED])
    return c[at.ARRAY] + 8 * s[at.FIELDS] * (end - 1 - c[at.ORIGIN])


@jitable
def _whole(s: Any, c: Any, index: int) -> Any:
    """The state of an interval that another follows."""
    return _as_far_as(s, c, index, words(_record(s, c, index + 1))[_FIRST])


@jitable
def _make_room(h: Any, c: Any, array: int, room: int, count: int, width: int) -> bool:
    """Grow one of a cache's arrays, given the words that hold its address and its room."""
    if count > c[room]:
        grown = allocate(h, (count + count // 2) * width + 1)
        if not grown:
            return False
        move(grown, c[array], 8 * c[room] * width)
        c[array], c[room] = grown, count + count // 2
    return True


@jitable
def _add_record(s: Any, c: Any, interval: int, first: int, base: int) -> None:
    record = _record(s, c, c[at.RECORD_COUNT])
    words(record)[_INTERVAL], words(record)[_FIRST] = interval, first
    move(record + 8 * _BASE, base, 8 * s[at.FIELDS])
    c[at.RECORD_COUNT] += 1


@jitable
def _seeds(h: Any, step: int, slot: int) -> tuple[int, int]:
    """The address of a key's states, each after its interval's number, and how many there are."""
    if not 0 <= slot < grouping_at(h, words(step)[at.GROUPING])[at.OLD_KEYS]:
        return 0, 0
    spans = words(words(h[at.SEEDS])[(step - h[at.STEPS]) // (8 * at.STEP_WORDS)])
    return spans[2 * slot], spans[2 * slot + 1]


@jitable
def _fold(h: Any, step: int, t: Any, c: Any, stop: int) -> int:
    """Give each row before `stop` its state."""
    s = words(step)
    if not c[at.RECORD_ROOM]:
        seeds, count = _seeds(h, step, words(h[at.IN_HAND])[at.SLOT + 2 * s[at.GROUPING]])
        if count == IN_PYTHON:
            return at.NEEDS_PYTHON
        if not _make_room(h, c, at.RECORDS, at.RECORD_ROOM, max(count, 1), _record_words(s)):
            return at.NEEDS_MEMORY
        c[at.ORIGIN] = c[at.FOLDED] = unsettled(s, t)
        c[at.SEEDED] = count
        for seed in range(seeds, seeds + 8 * (1 + s[at.FIELDS]) * count, 8 * (1 + s[at.FIELDS])):
            _add_record(s, c, words(seed)[0], c[at.ORIGIN], seed + 8)
    if not _make_room(h, c, at.ARRAY, at.CAPACITY, stop - c[at.ORIGIN], s[at.FIELDS]):
        return at.NEEDS_MEMORY
    for place in range(c[at.FOLDED], stop):
        interval, count = interval_of(h, s, row_at(t, place)[at.TIME], 0), c[at.RECORD_COUNT]
        if not count or words(_record(s, c, count - 1))[_INTERVAL] != interval:
            if not _make_room(h, c, at.RECORDS, at.RECORD_ROOM, count + 1, _record_words(s)):
                return at.NEEDS_MEMORY
            _add_record(s, c, interval, place, s[at.EMPTY])
        c[at.FOLDED], last = place + 1, c[at.RECORD_COUNT] - 1
        _operate(s, PUSH, _as_far_as(s, c, last, place + 1), _as_far_as(s, c, last, place), row_address(t, place))
    return at.DONE


@jitable
def _past(h: Any, s: Any, c: Any, marks: Any, first: int, line: int, last: int) -> Any:
    """The state of the whole intervals `first:last`."""
    if first == last:
        return s[at.EMPTY]
    done_from, done_to = stacks.cover(marks, first, line, last)
    front = _stacked(s, c, done_from) if done_from < line else s[at.EMPTY]
    for index in range(done_from - 1, first - 1, -1):
        _operate(s, COMBINE, _stacked(s, c, index), _whole(s, c, index), front)
        front = _stacked(s, c, index)
    back = _stacked(s, c, done_to - 1) if done_to > line else s[at.EMPTY]
    for index in range(done_to, last):
        _operate(s, COMBINE, _stacked(s, c, index), back, _whole(s, c, index))
        back = _stacked(s, c, index)
    _operate(s, COMBINE, h[at.SCRATCH], front, back)
    return h[at.SCRATCH]


@jitable
def retract(s: Any, cache: int, place: int) -> None:
    """Give up what came of the rows from this place on."""
    c = words(cache)
    if place < c[at.FOLDED]:
        c[at.FOLDED] = max(place, c[at.ORIGIN])
        while c[at.RECORD_COUNT] > c[at.SEEDED] and words(_record(s, c, c[at.RECORD_COUNT] - 1))[_FIRST] >= place:
            c[at.RECORD_COUNT] -= 1
        stacks.make_way(words(cache + 8 * at.MARKS), c[at.RECORD_COUNT] - 1)


def answer(header: int, step: int, track: int, start: int, line: int, end: int) -> int:
    """As for `folds`, but the intervals have a start and a line of their own."""
    h, s, t = words(header), words(step), words(track)
    cache, place = track + 8 * s[at.CACHE], grouping_at(h, s[at.GROUPING])[at.PLACE]
    c, marks = words(cache), words(cache + 8 * at.MARKS)
    reason = _fold(h, step, t, c, max(end, place + 1))
    if reason:
        return reason
    if place >= end and _operate(s, PUSH, h[at.SCRATCH], s[at.EMPTY], row_address(t, place)):
        return at.NEEDS_PYTHON  # to refuse a bad value now, not at every later call
    count, width, time = c[at.RECORD_COUNT], _record_words(s), words(h[at.IN_HAND])[at.TIME]
    last = (
        search(words(c[at.RECORDS] + 8 * _FIRST), width, count, count, end) if end > c[at.ORIGIN] else c[at.SEEDED]
    ) - 1
    first = line = 0
    if s[at.RESOLUTION]:
        apart = -(-s[at.LENGTH] // s[at.RESOLUTION])
        oldest, middle = interval_of(h, s, time, s[at.SHIFT] - s[at.LENGTH]), (time + s[at.SHIFT]) // s[at.RESOLUTION]
        first = search(words(c[at.RECORDS]), width, count, 0, oldest)
        line = search(words(c[at.RECORDS]), width, count, max(marks[stacks.LINE], 0), middle // apart * apart)
    past = newest = s[at.EMPTY]
    if first <= last:
        past = _past(h, s, c, marks, first, min(max(line, first), last), last)
        newest = _as_far_as(s, c, last, end)
    _operate(s, COMBINE, h[at.SCRATCH], past, newest)
    if s[at.FADES] and place < 0:
        _operate(s, PUSH_GAP, h[at.SCRATCH], h[at.SCRATCH], h[at.IN_HAND])
    return at.NEEDS_PYTHON if _operate(s, FINALIZE, h[at.IN_HAND], h[at.SCRATCH], 0) else at.DONE


def settle(header: int, number: int, keys: int, counts: int, floors: int, spans: int, table: int) -> int:
    """Write each key's states, with so many more rows in them, less those before the time that is its floor."""
    h, step, top = words(header), step_address(words(header), number), table
    s = words(step)
    size, directory = 8 * (1 + s[at.FIELDS]), words(grouping_at(h, s[at.GROUPING])[at.DIRECTORY])
    for slot in range(keys):
        (seeds, count), begin, floor = _seeds(h, step, slot), top, interval_of(h, s, words(floors)[slot], 0)
        faulted = count == IN_PYTHON
        for seed in range(seeds, seeds + size * count, size):
            move(top, seed, size)
            top += size * (words(seed)[0] >= floor)
        first = unsettled(s, words(directory[slot])) if words(counts)[slot] else 0
        for place in range(first, first + words(counts)[slot]):
            row = row_address(words(directory[slot]), place)
            interval = interval_of(h, s, words(row)[at.TIME], 0)
            if interval >= floor:
                if top == begin or words(top - size)[0] != interval:
                    words(top)[0] = interval
                    move(top + 8, s[at.EMPTY], size - 8)
                    top += size
                faulted |= _operate(s, PUSH, top - size + 8, top - size + 8, row) != 0
        words(spans)[2 * slot], words(spans)[2 * slot + 1] = begin, IN_PYTHON if faulted else (top - begin) // size
    return at.DONE
