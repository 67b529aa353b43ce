"""`update` as a C function. It holds the GIL, and runs no Python code between its first change and its last."""

import time
from datetime import UTC, datetime
from functools import cache
from typing import Any

import numpy as np

from twostack.compiler.kernel import jitable
from twostack.compiler.numba import switch as slots
from twostack.compiler.numba import words as c
from twostack.compiler.numba.words import as_float, as_word, halves, octets, words
from twostack.data.column import Array
from twostack.data.edges import floored
from twostack.data.ticks import DOUBLE, SINGLE
from twostack.data.times import from_float, microseconds
from twostack.live.clock import PRESENT
from twostack.live.compiled import layout as at
from twostack.live.compiled.driver import answer, fold, insert, make_room, result_at, to_float, to_position, track_at
from twostack.stacks import LINE
from twostack.window import NANOSECONDS

_OBJECTS = (None, True, float, int, bool, tuple, datetime, np.float64, np.float32, np.int64, np.bool_, np.datetime64)
_NONE, _TRUE, _FLOAT, _INT, _BOOL, _TUPLE, _DATETIME, _FLOAT64, _FLOAT32, _INT64, _BOOL8, _DATETIME64 = range(12)
_MORE_OBJECTS = (UTC, datetime.utcoffset, time, "time_ns", tuple.__new__, str, "value")
_UTC, _UTCOFFSET, _TIME, _TIME_NS, _NEW_TUPLE, _STR, _VALUE, _TICKS = range(12, 20)
_UNITS = ("Y", "M", "W", "B", "D", "h", "m", "s", "ms", "us", "ns")  # in the order of NumPy's enumeration
_UNIT_COUNT = len(_UNITS)
TABLE = np.array([*map(id, _OBJECTS + _MORE_OBJECTS), *(NANOSECONDS.get(unit, 0) for unit in _UNITS)])
"""Addresses differ between processes, so cached code reads them from here."""

_OTHER, _ABSENT = -1, 3  # beside the codes of the kinds
_UNREAD = at.NEWEST
_COUNT = 2**63 - 1  # of arguments: the top bit is a flag

jitable(from_float), jitable(microseconds)


@cache
def record_arguments(cls: type, length: int) -> tuple[Array, Any]:
    """The addresses with which `tuple.__new__` makes a blank tuple, and what they point to, kept for good."""
    arguments = cls, [None] * length
    return np.array([*map(id, arguments)]), arguments


@jitable
def _number(header: int, table: Any, item: int) -> tuple[int, int]:
    """Its kind, and its value as a word."""
    cls = words(item)[1]
    if cls == table[_FLOAT] or cls == table[_FLOAT64] or cls == table[_FLOAT32]:
        x = np.float64(c.singles(item)[4]) if cls == table[_FLOAT32] else as_float(words(item)[2])
        return at.FLOAT if x == x else _ABSENT, as_word(x)
    if cls == table[_INT]:
        value = c.int_value(item, header + 8 * at.OVERFLOW)
        return _OTHER if words(header)[at.OVERFLOW] else at.INT, value
    if cls == table[_INT64]:
        return at.INT, words(item)[2]
    if cls == table[_BOOL] or cls == table[_BOOL8]:
        return at.BOOL, int(item == table[_TRUE] if cls == table[_BOOL] else octets(item)[16] != 0)
    return _ABSENT if item == table[_NONE] else _OTHER, 0


@jitable
def _scaled(ticks: int, tick: int) -> int:
    return ticks * tick if tick and abs(float(ticks) * tick) < 0.99 * at.REACH else _UNREAD


@jitable
def _from_datetime(table: Any, zoned: int, place: int) -> int:
    moment = words(place)[0]
    data, zone, offset = octets(moment + 25), words(moment)[5] if octets(moment)[24] else 0, 0
    if zoned != (at.AWARE if zone else at.NAIVE):
        return _UNREAD
    if zone and zone != table[_UTC]:
        delta = c.vectorcall(table[_UTCOFFSET], place, 1, 0)
        if delta and delta != table[_NONE]:
            offset = (halves(delta)[6] * 86_400 + halves(delta)[7]) * 10**6 + halves(delta)[8]
        c.decref(delta)
        if not delta or delta == table[_NONE]:
            c.clear_error()
            return _UNREAD
    year, microsecond = (data[0] << 8) + data[1], (data[7] << 16) + (data[8] << 8) + data[9]
    i = np.int64
    whole = microseconds(i(year), i(data[2]), i(data[3]), i(data[4]), i(data[5]), i(data[6]), i(microsecond))  # type: ignore[arg-type]
    return _scaled(whole - offset, 1000)


@jitable
def _nanoseconds(table: Any, number: int, flag: int) -> int:
    """The position in a new reference, which is 0 if getting it failed."""
    is_int = number != 0 and words(number)[1] == table[_INT]
    position = _scaled(c.int_value(number, flag), 1) if is_int else _UNREAD
    position = _UNREAD if words(flag)[0] else position
    c.decref(number)
    c.clear_error()
    return position


@jitable
def _wall(table: Any, flag: int) -> int:
    function = c.get_attribute(table[_TIME], table[_TIME_NS])
    now = c.vectorcall(function, 0, 0, 0) if function else 0
    c.decref(function)
    return _nanoseconds(table, now, flag)


@jitable
def _position(header: int, table: Any, place: int, flag: int) -> int:
    """As `Clock.read`, for the object whose address is at `place`. It reads the header before it runs any Python."""
    h, moment = words(header), words(place)[0]
    if h[at.TAKES_DATES] and words(moment)[1] == table[_DATETIME]:
        return _from_datetime(table, h[at.ZONED], place)
    if words(moment)[1] == h[at.TIMESTAMP] and h[at.ZONED] == (at.AWARE if octets(moment)[24] else at.NAIVE):
        return _nanoseconds(table, c.get_attribute(moment, table[_VALUE]), flag)
    if h[at.TAKES_DATES] and words(moment)[1] == table[_DATETIME64]:
        unit, multiple = halves(moment)[6], halves(moment)[7]
        return _scaled(words(moment)[2], table[_TICKS + unit]) if 0 <= unit < _UNIT_COUNT and multiple == 1 else _UNREAD
    kind, word = _number(header, table, moment)
    if kind == at.FLOAT and as_float(h[at.ROUNDING]) < (SINGLE if words(moment)[1] == table[_FLOAT32] else DOUBLE):
        return _UNREAD
    if h[at.ON_FLOATS]:
        x = as_float(word) if kind == at.FLOAT else float(word)
        return to_position(x) if (kind == at.FLOAT and x - x == 0) or (kind == at.INT and abs(x) < 2**53) else _UNREAD
    if kind == at.INT:
        return _scaled(word, h[at.TICK])
    if kind == at.FLOAT and h[at.TAKES_DATES] and h[at.TICK] and abs(as_float(word)) * h[at.TICK] < 0.99 * at.REACH:
        return from_float(as_float(word), h[at.TICK])
    return _UNREAD


@jitable
def _from_wall(h: Any, wall: int) -> Any:
    """As `Clock.read_wall`, for as long as the wall clock runs on. A step or a long silence is Python's to judge."""
    position = wall if 0 <= wall - h[at.NOW] <= PRESENT else wall + h[at.LEAD]
    return position if 0 <= position - h[at.NOW] <= PRESENT and position < at.REACH else _UNREAD


@jitable
def _is_timely(h: Any, position: int) -> Any:
    """Whether the clock is sure to take it."""
    if position < h[at.KEYS_FROM]:
        return False
    if h[at.ON_FLOATS]:
        x, now = to_float(position), to_float(h[at.NOW])
        return now - as_float(h[at.LATENESS]) <= x <= now + as_float(h[at.MAX_AHEAD])
    ahead = position - h[at.NOW]
    return -h[at.LATENESS] <= ahead <= h[at.MAX_AHEAD] and (ahead <= h[at.LEAP] or position <= h[at.FUTURE])


@jitable
def _take_row(header: int, table: Any, value: int) -> int:
    """Put a value in the columns' records. Returns whether it is missing, or `_OTHER` if it needs Python."""
    h = words(header)
    width, is_missing = h[at.WIDTH], 0
    if width > 1 and (words(value)[1] != table[_TUPLE] or c.tuple_size(value) != width):
        return 1 if value == table[_NONE] else _OTHER
    for k in range(width):
        kind, word = _number(header, table, c.tuple_item(value, k) if width > 1 else value)
        plane = at.COLUMNS + k * at.PLANE_WORDS
        if kind < h[plane + at.KIND]:  # the wider a kind, the lower its code
            return _OTHER
        is_missing |= kind == _ABSENT
        h[plane + at.VALUE] = as_word(float(word)) if h[plane + at.KIND] == at.FLOAT != kind else word
    return is_missing


@jitable
def _boxed(h: Any, table: Any, plane: int) -> Any:
    if h[plane + at.MISSING]:
        c.incref(table[_NONE])
        return table[_NONE]
    kind, word = h[plane + at.KIND], h[plane + at.VALUE]
    return c.new_float(as_float(word)) if kind == at.FLOAT else c.new_int(word) if kind == at.INT else c.new_bool(word)


@jitable
def _result(h: Any, table: Any, record: int) -> Any:
    """A new reference, made from `record` if it is a tuple; 0 if memory ran out."""
    if not record or h[result_at(h, 0) + at.MISSING]:
        c.decref(record) if record else None
        return _boxed(h, table, result_at(h, 0))
    for k in range(1, h[at.RESULTS]):
        item = _boxed(h, table, result_at(h, k))
        if not item or c.set_tuple_item(record, k - 1, item):
            c.decref(record)
            return 0
    return record


@jitable
def _new_track(h: Any, table: Any, key: int) -> Any:
    track, cls = c.dict_size(h[at.KEYS]), words(key)[1]
    slot = c.new_int(track) if (cls == table[_STR] or cls == table[_INT]) and track < h[at.OWN_SLOTS] else 0
    is_added = slot != 0 and c.set_item(h[at.KEYS], key, slot) == 0
    c.decref(slot)
    return track if is_added else _OTHER


@jitable
def _try(switch: int, arguments: int, count: int) -> Any:
    """The result, or `_OTHER` if the call is Python's to do.

    A time zone, a key's hash and the collector can all run Python code, which may call this window or let another
    thread in. So after each of those it checks that Python has not had a turn, for the header could then be gone.
    """
    s = words(switch)
    header, turn = s[slots.STATE], s[slots.TURN]
    h = words(header)
    table, given, timed = words(h[at.OBJECTS]), words(arguments), h[at.KEYED] + 1
    has_time = count == timed + 1 and given[timed] != table[_NONE]
    if not timed <= count <= timed + 1 or (has_time and h[at.BY_ROWS]):
        return _OTHER
    position, track, record = at.NEWEST, 0, 0
    if not h[at.BY_ROWS]:
        if has_time:
            position = _position(header, table, arguments + 8 * timed, switch + 8 * slots.SCRATCH)
        elif h[at.KNOWS_WALL]:
            position = _wall(table, switch + 8 * slots.SCRATCH)
        if position == _UNREAD or s[slots.TURN] != turn:
            return _OTHER
    if h[at.KEYED]:
        keys = h[at.KEYS]
        c.incref(keys)
        slot = c.look_up(keys, given[0])
        if slot:
            track = c.int_value(slot, switch + 8 * slots.SCRATCH)
        else:
            track = _new_track(h, table, given[0]) if s[slots.TURN] == turn else _OTHER
            c.clear_error()
        c.decref(keys)
        if track == _OTHER or s[slots.TURN] != turn:
            return _OTHER
    if h[at.RECORD]:
        record = c.vectorcall(table[_NEW_TUPLE], h[at.RECORD], 2, 0)
        if not record:
            return 0
    if s[slots.TURN] == turn and h[at.EVENTS] < h[at.SWEEP_AT] and not h[at.FAULT]:
        track = track_at(h, track)
        position = position if has_time or h[at.BY_ROWS] else _from_wall(h, position)
        is_missing = _take_row(header, table, given[timed - 1])
        if (
            is_missing != _OTHER
            and (h[at.BY_ROWS] or (position != _UNREAD and _is_timely(h, position)))
            and (words(track)[at.HIGH] < words(track)[at.LIMIT] or make_room(h, track, 1))
            and answer(header, track, position, False, insert(h, track, position, is_missing != 0, h[at.EVENTS]))
        ):
            h[at.EVENTS] += 1
            h[at.NOW], h[at.ON_WALL] = max(h[at.NOW], position), not (has_time or h[at.BY_ROWS])
            return _result(h, table, record)
    c.decref(record)
    return _OTHER


@jitable
def _switch_of(self: int) -> Any:
    return words(words(words(self)[slots.FUNC])[slots.BYTES])[0]


def update(self: int, arguments: int, flagged: int, names: int) -> int:
    switch = _switch_of(self)
    result = _try(switch, arguments, flagged & _COUNT) if words(switch)[slots.STATE] and not names else _OTHER
    return c.vectorcall(words(self)[slots.FUNC], arguments, flagged, names) if result == _OTHER else result


def update_floats(self: int, arguments: int, flagged: int, names: int) -> int:
    """`update` for a plain window of rows with one result, at the least cost. What is not a float goes to that."""
    header, count = words(_switch_of(self))[slots.STATE], flagged & _COUNT
    if header:
        h = words(header)
        table, t, value = words(h[at.OBJECTS]), words(h[at.TRACKS]), words(arguments)[0] if count == 1 else 0
        row, number = t[at.HIGH], h[at.EVENTS]
        if not (value and not names and words(value)[1] == table[_FLOAT] and row < t[at.LIMIT] and not h[at.FAULT]):
            return c.call(h[at.GENERAL], (self, arguments, flagged, names))  # type: ignore[no-any-return]
        c.require(0 <= row < h[at.CAPACITY])
        words(h[at.POSITIONS])[row] = words(h[at.COLUMNS + at.PLANE_WORDS])[row] = number
        words(h[at.COLUMNS])[row], octets(h[at.FLAGS])[row], t[at.HIGH] = words(value)[2], 0, row + 1
        start, line = max(row + 1 - h[at.LENGTH], t[at.BEGIN]), t[at.MARKS + LINE]
        if line < start:  # dividing only here saves a tenth of the call
            line = row - (number - floored(number, h[at.LENGTH]))
        if fold(h, h[at.TRACKS], start, line, row + 1, -1):
            h[at.EVENTS] = number + 1
            return _boxed(h, table, result_at(h, 0))  # type: ignore[no-any-return]
    return c.vectorcall(words(self)[slots.FUNC], arguments, flagged, names)  # type: ignore[no-any-return]
