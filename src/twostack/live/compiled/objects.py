"""Reading Python's values and times as words, and making results of words. An object is its address."""

import sys
import time
from datetime import UTC, datetime
from typing import Any

import numpy as np

from twostack.compiler.kernel import jitable
from twostack.compiler.numba import switch as slots
from twostack.compiler.numba import words as c
from twostack.compiler.numba.words import as_float, as_word, halves, octets, words
from twostack.data.ticks import DOUBLE, SINGLE
from twostack.data.times import from_float, microseconds
from twostack.live.clock import PRESENT
from twostack.live.compiled import layout as at
from twostack.live.compiled.driver import result_at, to_float, to_position
from twostack.live.compiled.readings import cell_of
from twostack.window import NANOSECONDS

_CLASSES = (float, int, bool, str, tuple, list, datetime, np.float64, np.float32, np.int64, np.bool_, np.datetime64)
FLOAT, INT, BOOL, STR, TUPLE, LIST, DATETIME, FLOAT64, FLOAT32, INT64, BOOL8, DATETIME64 = range(12)
_OBJECTS = (np.ndarray, None, True, False, UTC, datetime.utcoffset, time, np.empty, np.ndarray.tolist)
ARRAY, NONE, TRUE, FALSE, _UTC, _UTCOFFSET, _TIME, EMPTY, TO_LIST = range(12, 21)
_NAMES = tuple(map(sys.intern, ("time_ns", "value", "key", "x", "t")))
_TIME_NS, _VALUE, KEY, X, T, _TICKS = range(21, 27)
_UNITS = ("Y", "M", "W", "B", "D", "h", "m", "s", "ms", "us", "ns")  # in the order of NumPy's enumeration
_UNIT_COUNT = len(_UNITS)
TABLE = np.array([*map(id, _CLASSES + _OBJECTS + _NAMES), *(NANOSECONDS.get(unit, 0) for unit in _UNITS)])
"""Addresses differ between processes, so cached code reads them from here."""

CLASS, SIZE, ITEMS = 1, 2, tuple.__basicsize__ // 8
"""The words of an object, and of a tuple."""
OTHER, ABSENT = -1, 8  # beside the codes of the kinds
UNREAD = at.NEWEST
ARGUMENT_COUNT = 2**63 - 1  # the top bit is a flag

jitable(from_float), jitable(microseconds)


@jitable
def switch_of(function: int) -> Any:
    return words(words(words(function)[slots.FUNC])[slots.BYTES])[0]


@jitable
def number(flag: int, table: Any, item: int) -> tuple[int, int]:
    """Its kind, and its value as a word. `flag` is the address of a spare word."""
    cls = words(item)[CLASS]
    if cls == table[FLOAT] or cls == table[FLOAT64] or cls == table[FLOAT32]:
        x = np.float64(c.singles(item)[4]) if cls == table[FLOAT32] else as_float(words(item)[2])
        return at.FLOAT if x == x else ABSENT, as_word(x)
    if cls == table[INT]:
        value = c.int_value(item, flag)
        return OTHER if halves(flag)[0] else at.INT, value
    if cls == table[INT64]:
        return at.INT, words(item)[2]
    if cls == table[BOOL] or cls == table[BOOL8]:
        return at.BOOL, int(item == table[TRUE] if cls == table[BOOL] else octets(item)[16] != 0)
    return ABSENT if item == table[NONE] else OTHER, 0


@jitable
def scaled(ticks: int, tick: int) -> int:
    return ticks * tick if tick and abs(float(ticks) * tick) < 0.99 * at.REACH else UNREAD


@jitable
def tick_of(table: Any, moment: int) -> Any:
    """The nanoseconds in the unit of a `datetime64`; 0 if that is Python's to say."""
    unit, multiple = halves(moment)[6], halves(moment)[7]
    return table[_TICKS + unit] if 0 <= unit < _UNIT_COUNT and multiple == 1 else 0


@jitable
def _from_datetime(table: Any, zoned: int, place: int) -> int:
    moment = words(place)[0]
    data, zone, offset = octets(moment + 25), words(moment)[5] if octets(moment)[24] else 0, 0
    if zoned != (at.AWARE if zone else at.NAIVE):
        return UNREAD
    if zone and zone != table[_UTC]:
        delta = c.vectorcall(table[_UTCOFFSET], place, 1, 0)
        if delta and delta != table[NONE]:
            offset = (halves(delta)[6] * 86_400 + halves(delta)[7]) * 10**6 + halves(delta)[8]
        c.decref(delta)
        if not delta or delta == table[NONE]:
            c.clear_error()
            return UNREAD
    year, microsecond = (data[0] << 8) + data[1], (data[7] << 16) + (data[8] << 8) + data[9]
    i: Any = np.int64
    whole = microseconds(i(year), i(data[2]), i(data[3]), i(data[4]), i(data[5]), i(data[6]), i(microsecond))
    return scaled(whole - offset, 1000)


@jitable
def _nanoseconds(table: Any, count: int, flag: int) -> int:
    """The position in a new reference, which is 0 if getting it failed."""
    is_int = count != 0 and words(count)[CLASS] == table[INT]
    position = scaled(c.int_value(count, flag), 1) if is_int else UNREAD
    position = UNREAD if halves(flag)[0] else position
    c.decref(count)
    c.clear_error()
    return position


@jitable
def wall(table: Any, flag: int) -> int:
    function = c.get_attribute(table[_TIME], table[_TIME_NS])
    now = c.vectorcall(function, 0, 0, 0) if function else 0
    c.decref(function)
    return _nanoseconds(table, now, flag)


@jitable
def from_wall(h: Any, reading: int) -> Any:
    """As `Clock.read_wall`, for as long as the wall clock runs on. A step or a long silence is Python's to judge."""
    position = reading if 0 <= reading - h[at.NOW] <= PRESENT else reading + h[at.LEAD]
    return position if 0 <= position - h[at.NOW] <= PRESENT and position < at.REACH else UNREAD


@jitable
def from_number(h: Any, kind: int, word: int) -> int:
    if h[at.ON_FLOATS]:
        x = as_float(word) if kind == at.FLOAT else float(word)
        return to_position(x) if (kind == at.FLOAT and x - x == 0) or (kind == at.INT and abs(x) < 2**53) else UNREAD
    if kind == at.INT:
        return scaled(word, h[at.TICK])
    if kind == at.FLOAT and h[at.TAKES_DATES] and h[at.TICK] and abs(as_float(word)) * h[at.TICK] < 0.99 * at.REACH:
        return from_float(as_float(word), h[at.TICK])
    return UNREAD


@jitable
def position_of(h: Any, table: Any, place: int, flag: int, rounding: float) -> int:
    """As `Clock.read`, for the object whose address is at `place`. It reads the header before it runs any Python."""
    moment = words(place)[0]
    cls = words(moment)[CLASS]
    if h[at.TAKES_DATES] and cls == table[DATETIME]:
        return _from_datetime(table, h[at.ZONED], place)
    if cls == h[at.TIMESTAMP] and h[at.ZONED] == (at.AWARE if octets(moment)[24] else at.NAIVE):
        return _nanoseconds(table, c.get_attribute(moment, table[_VALUE]), flag)
    if h[at.TAKES_DATES] and cls == table[DATETIME64]:
        return scaled(words(moment)[2], tick_of(table, moment))
    kind, word = number(flag, table, moment)
    if kind == at.FLOAT and rounding < (SINGLE if cls == table[FLOAT32] else DOUBLE):
        return UNREAD
    return from_number(h, kind, word)


@jitable
def is_recent(h: Any, position: int, now: int) -> Any:
    """Whether it is sure not to be too late."""
    if position == UNREAD or position < h[at.KEYS_FROM]:
        return False
    if h[at.ON_FLOATS]:
        return to_float(now) - as_float(h[at.LATENESS]) <= to_float(position)
    return now - position <= h[at.LATENESS]


@jitable
def is_timely(h: Any, position: int, now: int) -> Any:
    """Whether a clock that is at `now` is sure to take it."""
    if not is_recent(h, position, now):
        return False
    if h[at.ON_FLOATS]:
        return to_float(position) <= to_float(now) + min(as_float(h[at.MAX_AHEAD]), as_float(h[at.LEAP]))
    return position - now <= h[at.MAX_AHEAD] and (position - now <= h[at.LEAP] or position <= h[at.FUTURE])


@jitable
def take(h: Any, plane: int, kind: int, word: int) -> int:
    """Put a value in a column's record. Returns whether it is missing, or `OTHER` if it needs Python."""
    given = h[plane + at.GIVEN]
    if kind == ABSENT:
        return 1
    if kind != given and not 0 <= given < kind <= at.BOOL:  # the wider a kind of number, the lower its code
        return OTHER
    word = as_word(float(word)) if given == at.FLOAT != kind else word
    h[plane + at.VALUE] = cell_of(word, given == at.FLOAT, h[at.PRECISION]) if h[at.DIGESTS] else word
    return 0


@jitable
def _take_row(h: Any, table: Any, value: int, flag: int) -> Any:
    """`take` for a row; or the address of a text in it that has no word yet."""
    width, is_missing = h[at.WIDTH], 0
    if width > 1 and (words(value)[CLASS] != table[TUPLE] or words(value)[SIZE] != width):
        return 1 if value == table[NONE] else OTHER
    for k in range(width):
        item, plane = words(value)[ITEMS + k] if width > 1 else value, at.COLUMNS + k * at.PLANE_WORDS
        if words(item)[CLASS] == table[STR] and h[plane + at.GIVEN] == at.TEXT:
            known = c.look_up(h[at.WORD_OF], item)
            if not known:
                return item
            kind, word = at.TEXT, c.int_value(known, flag)
        else:
            kind, word = number(flag, table, item)
        is_missing |= take(h, plane, kind, word)
    return is_missing


@jitable
def take_row(switch: int, turn: int, h: Any, table: Any, value: int) -> Any:
    """The same, learning any new text. That runs Python, so it also gives `OTHER` if Python has had a turn."""
    s, flag = words(switch), switch + 8 * slots.SCRATCH
    while True:
        found = _take_row(h, table, value, flag)
        if found <= 1:
            return found
        learn = h[at.LEARN]
        c.incref(learn)
        answer = c.call_with(learn, found)
        c.decref(learn)
        c.decref(answer)
        if answer != table[TRUE] or s[slots.TURN] != turn:
            return OTHER


@jitable
def new_slot(h: Any, table: Any, key: int) -> Any:
    slot, cls = c.dict_size(h[at.KEYS]), words(key)[CLASS]
    boxed = c.new_int(slot) if (cls == table[STR] or cls == table[INT]) and slot < h[at.OWN_SLOTS] else 0
    is_added = boxed != 0 and c.set_item(h[at.KEYS], key, boxed) == 0
    c.decref(boxed)
    return slot if is_added else OTHER


@jitable
def boxed(h: Any, table: Any, record: int) -> Any:
    """A new reference; 0 if memory ran out."""
    kind, word = h[record + at.KIND], h[record + at.VALUE]
    if h[record + at.MISSING]:
        item = table[NONE]
    elif kind == at.FLOAT:
        return c.new_float(as_float(word))
    elif kind == at.BOOL:
        item = table[TRUE if word & 1 else FALSE]
    else:
        whole = c.new_int(word)
        if kind == at.INT or not whole:
            return whole
        item = c.look_up(h[at.TEXT_OF], whole)
        c.decref(whole)
    c.incref(item)
    return item


@jitable
def new_tuple(cls: int, length: int) -> Any:
    """With no items yet. Making it may run the collector, and so Python."""
    blank = c.new_object(cls, length)
    for word in range(SIZE + 1, ITEMS if blank else 0):
        words(blank)[word] = -1  # where a tuple keeps its hash, it has none yet
    return blank


@jitable
def result(h: Any, table: Any, blank: int) -> Any:
    """A new reference, made from a `blank` tuple if it has one; 0 if memory ran out."""
    if not blank or h[result_at(h, 0) + at.MISSING]:
        c.decref(blank) if blank else None
        return boxed(h, table, result_at(h, 0))
    for k in range(1, h[at.RESULTS]):
        item = words(blank)[ITEMS + k - 1] = boxed(h, table, result_at(h, k))
        if not item:
            c.decref(blank)
            return 0
    return blank
