"""`update` and `peek` as C functions. They hold the GIL, and run no Python between their first change and their last,
but to finish a result.

A time zone, a key's hash, new text and the collector can all run Python code, which may call this window or let another
thread in. So after each of those they check that Python has not had a turn, for the header could then be gone.
"""

import math
from typing import Any

from twostack.compiler.kernel import jitable
from twostack.compiler.numba import switch as slots
from twostack.compiler.numba import words as c
from twostack.compiler.numba.words import as_float, as_word, octets, words
from twostack.data.edges import floored
from twostack.data.ticks import DOUBLE
from twostack.live.compiled import layout as at
from twostack.live.compiled import objects as py
from twostack.live.compiled.driver import fold, result_at, track_at
from twostack.live.compiled.objects import OTHER, UNREAD
from twostack.live.compiled.readings import cell_of
from twostack.stacks import LINE


@jitable
def _in_order(h: Any, table: Any, count: int, names: int, adds: bool) -> Any:
    """How many arguments there are; or `OTHER` unless those with names stand where they would without."""
    for k in range(words(names)[py.SIZE] if names else 0):
        place = count - h[at.KEYED]
        name = py.KEY if place < 0 else py.X if place < adds else py.T
        if words(names)[py.ITEMS + k] != table[name]:
            return OTHER
        count += 1
    return count


@jitable
def _slot(switch: int, turn: int, h: Any, table: Any, key: int, adds: bool) -> Any:
    keys = h[at.KEYS]
    c.incref(keys)
    known = c.look_up(keys, key)
    if known:
        slot = c.int_value(known, switch + 8 * slots.SCRATCH)
    elif c.has_error() or words(switch)[slots.TURN] != turn:
        slot = OTHER
    elif adds:
        slot = py.new_slot(h, table, key)
    else:  # Python makes some keys into others, as it does NaN
        cls = words(key)[py.CLASS]
        slot = h[at.TRACK_COUNT] if cls == table[py.STR] or cls == table[py.INT] else OTHER
    if slot == OTHER:
        c.clear_error()
    c.decref(keys)
    return slot


@jitable
def _peek(header: int, track: int, position: int, rounding: float) -> Any:
    """Whether it has answered. A window that ends before its key's newest row is Python's to judge."""
    h, t = words(header), words(track)
    if not h[at.BY_ROWS]:
        newest = words(h[at.POSITIONS])[t[at.HIGH] - 1] if t[at.BEGIN] < t[at.HIGH] else position
        if position < newest or not py.is_recent(h, position, h[at.NOW]):
            return 0
    own, h[at.ROUNDING] = h[at.ROUNDING], as_word(rounding)
    is_done = c.call(h[at.STEP], (header, track, position, 0, at.PEEK))
    h[at.ROUNDING] = own
    return is_done


@jitable
def _result(s: Any, h: Any, table: Any, blank: int) -> Any:
    """A new reference; 0 after an error; `OTHER` if Python has had a turn.

    Finishing runs Python before the new row is committed. So the fault is up meanwhile, and any other call goes to
    Python, which starts again from the committed rows.
    """
    turn, finish, run = s[slots.TURN], h[at.FINISH], py.result(h, table, blank)
    if not (finish and run) or run == table[py.NONE]:
        h[at.FAULT] = not run
        return run
    h[at.FAULT] = True
    c.incref(finish)
    result = c.call_with(finish, run)
    c.decref(finish)
    c.decref(run)
    if s[slots.TURN] != turn:
        c.decref(result)
        return OTHER if result else 0
    h[at.FAULT] = not result
    return result


@jitable
def _try(switch: int, arguments: int, count: int, names: int, adds: bool) -> Any:
    """The result, or `OTHER` if the call is Python's to do."""
    s, flag = words(switch), switch + 8 * slots.SCRATCH
    header, turn = s[slots.STATE], s[slots.TURN]
    h = words(header)
    table, given, timed = words(h[at.OBJECTS]), words(arguments), h[at.KEYED] + adds
    count = _in_order(h, table, count, names, adds)
    has_time = count == timed + 1 and given[timed] != table[py.NONE]
    if not timed <= count <= timed + 1 or (has_time and h[at.BY_ROWS]):
        return OTHER
    position, slot, blank, is_missing, rounding = at.NEWEST, 0, 0, 0, as_float(h[at.ROUNDING])
    on_wall = not has_time and not h[at.BY_ROWS] and (adds or h[at.ON_WALL] != 0)
    if has_time or on_wall:
        if has_time:
            if not adds and h[at.TAKES_DATES] and words(given[timed])[py.CLASS] == table[py.FLOAT]:
                rounding = max(rounding, DOUBLE)
            position = py.position_of(h, table, arguments + 8 * timed, flag, rounding)
        elif h[at.KNOWS_WALL]:
            position = py.wall(table, flag)
        if position == UNREAD or s[slots.TURN] != turn:
            return OTHER
    if h[at.KEYED]:
        slot = _slot(switch, turn, h, table, given[0], adds)
        if slot == OTHER or s[slots.TURN] != turn:
            return OTHER
    if h[at.RECORD]:
        blank = py.new_tuple(h[at.RECORD], h[at.RESULTS] - 1)
        if not blank:
            return 0
    if adds and s[slots.TURN] == turn:
        is_missing = py.take_row(switch, turn, h, table, given[timed - 1])
    if is_missing != OTHER and s[slots.TURN] == turn and not h[at.FAULT]:
        track = track_at(h, slot)
        position = py.from_wall(h, position) if on_wall else position if has_time or h[at.BY_ROWS] else h[at.NOW]
        if adds:
            is_taken = h[at.EVENTS] < h[at.SWEEP_AT] and (h[at.BY_ROWS] or py.is_timely(h, position, h[at.NOW]))
            is_done = is_taken and c.call(h[at.STEP], (header, track, position, is_missing, h[at.EVENTS]))
        else:
            is_done = _peek(header, track, position, rounding)
        if is_done:
            result = _result(s, h, table, blank)
            if adds and result > 0:
                h[at.EVENTS] += 1
                h[at.NOW], h[at.ON_WALL] = max(h[at.NOW], position), on_wall
            return result
    c.decref(blank)
    return 0 if c.has_error() else OTHER


@jitable
def _call(self: int, arguments: int, flagged: int, names: int, adds: bool) -> Any:
    switch, count = py.switch_of(self), flagged & py.ARGUMENT_COUNT
    result = _try(switch, arguments, count, names, adds) if words(switch)[slots.STATE] else OTHER
    return c.vectorcall(words(self)[slots.FUNC], arguments, flagged, names) if result == OTHER else result


def update(self: int, arguments: int, flagged: int, names: int) -> int:
    return _call(self, arguments, flagged, names, True)  # type: ignore[no-any-return]


def peek(self: int, arguments: int, flagged: int, names: int) -> int:
    return _call(self, arguments, flagged, names, False)  # type: ignore[no-any-return]


def update_floats(self: int, arguments: int, flagged: int, names: int) -> int:
    """`update` for a plain window of rows with one result, at the least cost. What is not a float goes to that."""
    header = words(py.switch_of(self))[slots.STATE]
    if header:
        h = words(header)
        table, track = words(h[at.OBJECTS]), h[at.TRACKS]
        value, t = words(arguments)[0] if flagged & py.ARGUMENT_COUNT == 1 and not names else 0, words(track)
        row, number = t[at.HIGH], h[at.EVENTS]
        if not (value and words(value)[py.CLASS] == table[py.FLOAT] and row < t[at.LIMIT] and not h[at.FAULT]):
            return c.call(h[at.GENERAL], (self, arguments, flagged, names))  # type: ignore[no-any-return]
        c.require(0 <= row < h[at.CAPACITY])
        word, start = words(value)[2], max(row + 1 - h[at.LENGTH], t[at.BEGIN])
        words(h[at.POSITIONS])[row] = words(h[at.COLUMNS + at.PLANE_WORDS])[row] = number
        words(h[at.COLUMNS])[row], octets(h[at.FLAGS])[row], t[at.HIGH] = word, 0, row + 1
        if h[at.SLIDE]:
            if h[at.DIGESTS]:
                words(h[at.COLUMNS])[row] = cell_of(word, True, h[at.PRECISION])
                octets(h[at.FLAGS])[row] = math.isnan(as_float(word))
            c.call(h[at.SLIDE], (header, track, start, row + 1, -1))
        else:
            line = t[at.MARKS + LINE]
            if line < start:  # it divides only on crossing a line
                line = row - (number - floored(number, h[at.LENGTH]))
            fold(h, track, start, line, row + 1, -1)
        if not h[at.FAULT]:
            h[at.EVENTS] = number + 1
            return py.boxed(h, table, result_at(h, 0))  # type: ignore[no-any-return]
    return c.vectorcall(words(self)[slots.FUNC], arguments, flagged, names)  # type: ignore[no-any-return]
