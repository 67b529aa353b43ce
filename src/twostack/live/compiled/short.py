"""`extend` as a C function, for a short block of lists and arrays whose results are floats. See `entry`.

It reads the whole block into scratch memory and makes room for it before it adds a row. A *column* is a new reference
to a tuple or to a flat array of 8-byte items, or else 0.
"""

import math
from typing import Any

import numpy as np

from twostack.compiler.kernel import jitable
from twostack.compiler.numba import switch as slots
from twostack.compiler.numba import words as c
from twostack.compiler.numba.words import as_float, as_word, octets, words
from twostack.live.compiled import layout as at
from twostack.live.compiled import objects as py
from twostack.live.compiled.driver import make_room, result_at, track_at
from twostack.live.compiled.objects import CLASS, ITEMS, OTHER, SIZE

MOST_EVENTS = 8192
_DATA, _DIMENSIONS, _SHAPE, _STRIDES, _DTYPE = 2, 3, 4, 5, 7  # the words of an array
_DTYPE_CLASS, _DTYPE_KIND, _BYTE_ORDER = 2, 24, 26  # a word of a dtype, and two of its bytes
_SWAPPED, _INTEGERS, _STRINGS, _OBJECTS = map(ord, ">iUO")
_TRACK, _POSITION, _IS_MISSING, _VALUES = range(4)  # an event's words in the scratch


@jitable
def _is_flat(table: Any, given: int) -> Any:
    return words(given)[CLASS] == table[py.ARRAY] and c.halves(given)[2 * _DIMENSIONS] == 1


@jitable
def _is_array(table: Any, column: int) -> Any:
    return words(column)[CLASS] == table[py.ARRAY]


@jitable
def _length(table: Any, column: int) -> Any:
    return words(words(column)[_SHAPE])[0] if _is_array(table, column) else words(column)[SIZE]


@jitable
def _item_class(array: int) -> Any:
    return words(words(array)[_DTYPE])[_DTYPE_CLASS]


@jitable
def _holds_words(table: Any, given: int) -> Any:
    if not _is_flat(table, given) or octets(words(given)[_DTYPE])[_BYTE_ORDER] == _SWAPPED:
        return False
    cls, is_aligned = _item_class(given), (words(given)[_DATA] | words(words(given)[_STRIDES])[0]) & 7 == 0
    return is_aligned and (cls == table[py.FLOAT64] or cls == table[py.INT64] or cls == table[py.DATETIME64])


@jitable
def _column(table: Any, given: int) -> Any:
    if words(given)[CLASS] == table[py.LIST]:
        return c.to_tuple(given)  # which nobody can change
    if not _holds_words(table, given):
        return 0
    c.incref(given)
    return given


@jitable
def _keys(table: Any, given: int) -> Any:
    """A column that is a tuple."""
    if not _is_flat(table, given):
        return _column(table, given) if words(given)[CLASS] == table[py.LIST] else 0
    kind = octets(words(given)[_DTYPE])[_DTYPE_KIND]
    listed = c.call_with(table[py.TO_LIST], given) if np.int64(kind) in (_INTEGERS, _STRINGS, _OBJECTS) else 0
    keys = c.to_tuple(listed) if listed else 0
    c.decref(listed)
    return keys


@jitable
def _item(table: Any, array: int, i: int) -> tuple[int, int]:
    """As `objects.number`."""
    word, cls = words(words(array)[_DATA] + i * words(words(array)[_STRIDES])[0])[0], _item_class(array)
    if cls == table[py.FLOAT64]:
        return py.ABSENT if math.isnan(as_float(word)) else at.FLOAT, word
    return at.INT if cls == table[py.INT64] else OTHER, word


@jitable
def _read_times(switch: int, turn: int, h: Any, table: Any, times: int, scratch: int, stride: int) -> bool:
    s, tick, rounding = words(switch), 0, as_float(h[at.ROUNDING])
    if _is_array(table, times) and _item_class(times) == table[py.DATETIME64] and h[at.TAKES_DATES]:
        first = c.item_of(times, 0)
        tick = py.tick_of(table, first) if first else 0
        c.decref(first)
    for i in range(_length(table, times)):
        if s[slots.TURN] != turn:
            return False
        if _is_array(table, times):
            kind, word = _item(table, times, i)
            position = py.scaled(word, tick) if tick else py.from_number(h, kind, word)
            position = py.UNREAD if kind == at.FLOAT and not rounding else position
        else:
            position = py.position_of(h, table, times + 8 * (ITEMS + i), switch + 8 * slots.SCRATCH, rounding)
        words(scratch + i * stride)[_POSITION] = position
    return s[slots.TURN] == turn  # type: ignore[no-any-return]


@jitable
def _read_values(switch: int, turn: int, h: Any, table: Any, values: int, i: int, event: Any, by_column: bool) -> bool:
    if by_column or _is_array(table, values):
        is_missing = 0
        for k in range(h[at.WIDTH]):
            kind, word = _item(table, words(values)[ITEMS + k] if by_column else values, i)
            is_missing |= py.take(h, at.COLUMNS + k * at.PLANE_WORDS, kind, word)
    else:
        is_missing = py.take_row(switch, turn, h, table, words(values)[ITEMS + i])
    if is_missing == OTHER:
        return False
    event[_IS_MISSING] = is_missing
    for k in range(h[at.WIDTH]):
        event[_VALUES + k] = h[at.COLUMNS + k * at.PLANE_WORDS + at.VALUE]
    return True


@jitable
def _admit(header: int, table: Any, keys: int, count: int, scratch: int, stride: int, flag: int) -> bool:
    """Find each event's track, judge its time, and make room for it. Nothing here runs Python."""
    h = words(header)
    now, seen = h[at.NOW], 0
    while seen < count:
        event, slot = words(scratch + seen * stride), 0
        if keys:
            key = words(keys)[ITEMS + seen]
            if words(key)[CLASS] != table[py.STR] and words(key)[CLASS] != table[py.INT]:
                break
            known = c.look_up(h[at.KEYS], key)
            slot = c.int_value(known, flag) if known else py.new_slot(h, table, key)
        if slot == OTHER or not (h[at.BY_ROWS] or py.is_timely(h, event[_POSITION], now)):
            break
        now, event[_TRACK], seen = max(now, event[_POSITION]), track_at(h, slot), seen + 1
        words(event[_TRACK])[at.COMING] += 1
    has_room = seen == count
    for i in range(seen):
        track = words(scratch + i * stride)[_TRACK]
        t = words(track)
        if has_room and t[at.HIGH] + t[at.COMING] > t[at.LIMIT]:
            has_room = make_room(header, track, t[at.COMING])
        t[at.COMING] = 0
    return has_room


@jitable
def _add(header: int, count: int, scratch: int, stride: int, results: int) -> bool:
    """After a fault it commits nothing, and Python starts again."""
    h = words(header)
    now, first = h[at.NOW], 1 if h[at.RECORD] else 0
    for i in range(count):
        event = words(scratch + i * stride)
        for k in range(h[at.WIDTH]):
            h[at.COLUMNS + k * at.PLANE_WORDS + at.VALUE] = event[_VALUES + k]
        if not c.call(h[at.STEP], (header, event[_TRACK], event[_POSITION], event[_IS_MISSING], h[at.EVENTS] + i)):
            h[at.FAULT] = True
            return False
        now = max(now, event[_POSITION])
        for k in range(first, h[at.RESULTS]):
            record = result_at(h, k)
            word = h[record + at.VALUE]
            if h[record + at.MISSING]:
                word = as_word(math.nan)
            elif h[record + at.KIND] != at.FLOAT:
                h[at.FAULT] |= not -(2**53) <= word <= 2**53
                word = as_word(float(word))
            words(words(words(results)[ITEMS + k - first] if first else results)[_DATA])[i] = word
    if not h[at.FAULT]:
        h[at.EVENTS], h[at.NOW], h[at.ON_WALL] = h[at.EVENTS] + count, now, False
    return not h[at.FAULT]


@jitable
def _new_results(table: Any, cls: int, arrays: int, count: int) -> Any:
    """An array, or a tuple of that class with so many; 0 if memory ran out."""
    size = c.new_int(count)
    results = 0 if not size else py.new_tuple(cls, arrays) if cls else c.call_with(table[py.EMPTY], size)
    for k in range(arrays if cls and results else 0):
        array = words(results)[ITEMS + k] = c.call_with(table[py.EMPTY], size)
        if not array:
            c.decref(results)
            results = 0
            break
    c.decref(size)
    return results


@jitable
def _count(table: Any, width: int, values: int, by_column: bool) -> Any:
    """How many events there are; 0 if they are not for this code."""
    if not by_column:
        return _length(table, values) if values and (width == 1 or not _is_array(table, values)) else 0
    for k in range(width):
        column = words(values)[ITEMS + k]
        if not _holds_words(table, column) or _length(table, column) != _length(table, words(values)[ITEMS]):
            return 0
    return _length(table, words(values)[ITEMS])


@jitable
def _try(switch: int, given: Any) -> Any:
    """The results; or 0, with an error or else for Python to do it."""
    s = words(switch)
    header, turn = s[slots.STATE], s[slots.TURN]
    h = words(header)
    table, width, cls, arrays = words(h[at.OBJECTS]), h[at.WIDTH], h[at.RECORD], h[at.RESULTS] - 1
    is_keyed, is_timed = h[at.KEYED] != 0, not h[at.BY_ROWS]
    if given[3] != table[py.FALSE] or is_timed == (given[2] == table[py.NONE]):
        return 0
    by_column = words(given[1])[CLASS] == table[py.TUPLE] and words(given[1])[SIZE] == width
    is_long = words(given[1])[CLASS] == table[py.LIST] and words(given[1])[SIZE] > MOST_EVENTS
    values = 0 if by_column or is_long else _column(table, given[1])
    count = _count(table, width, given[1] if by_column else values, by_column)
    is_read = 0 < count <= MOST_EVENTS
    keys = _keys(table, given[0]) if is_read and is_keyed else 0
    is_read = is_read and (not is_keyed or (keys != 0 and _length(table, keys) == count))
    times = _column(table, given[2]) if is_read and is_timed else 0
    is_read = is_read and (not is_timed or (times != 0 and _length(table, times) == count))
    results, stride = _new_results(table, cls, arrays, count) if is_read else 0, 8 * (_VALUES + width)
    scratch = c.allocate(count * stride) if results else 0
    is_read = scratch != 0 and s[slots.TURN] == turn
    is_read = is_read and (not is_timed or _read_times(switch, turn, h, table, times, scratch, stride))
    for i in range(count if is_read else 0):
        event = words(scratch + i * stride)
        event[_POSITION] = event[_POSITION] if is_timed else at.NEWEST
        if not _read_values(switch, turn, h, table, given[1] if by_column else values, i, event, by_column):
            is_read = False
            break
    is_done = (
        is_read
        and not h[at.FAULT]
        and h[at.EVENTS] < h[at.SWEEP_AT]
        and h[at.OWN_SLOTS] != 0
        and _admit(header, table, keys, count, scratch, stride, switch + 8 * slots.SCRATCH)
        and _add(header, count, scratch, stride, results)
    )
    c.release(scratch)
    for column in (keys, values, times, 0 if is_done else results):
        c.decref(column)
    return results if is_done else 0


def extend(self: int, arguments: int, flagged: int, names: int) -> int:
    """Its arguments are always the keys, the values, the times and `masked`."""
    switch = py.switch_of(self)
    results = _try(switch, words(arguments)) if words(switch)[slots.STATE] else 0
    return results if results or c.has_error() else c.vectorcall(words(self)[slots.FUNC], arguments, flagged, names)
