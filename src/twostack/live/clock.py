"""Reading times, and judging them against the newest so far."""

import math
import time
from dataclasses import dataclass, fields
from datetime import datetime
from operator import attrgetter
from typing import Any

import numpy as np

from twostack.data.column import Array, Column, Flags, from_objects, is_missing
from twostack.data.edges import back, for_each
from twostack.data.ticks import to_positions, to_ticks
from twostack.data.times import from_datetime, from_float, in_nanoseconds, to_time
from twostack.errors import InvalidTypeError, InvalidValueError, LateEventError
from twostack.live.rules import SPAN_LEAP, Arguments, Position, Rules
from twostack.window import NANOSECONDS, Duration, Span

WALL_IS_ZONED = bool(time.timezone or time.daylight)
"""Whether a naive `datetime.now()` would be hours away from the wall clock, and so must not be mixed with it."""
PRESENT = 15 * NANOSECONDS["m"]
"""A time counts as the present until it is this far ahead of the machine's clock."""
LONGEST_LEAP = 300 * NANOSECONDS["D"]
"""For a stream that is in the future already. It is under a year, so a wrong year is caught."""
SPAN_GROWTH = 100
"""A leap on a `Span` is refused if it also multiplies the position by this, as a wrong unit or a sentinel does."""

_COUNTS_SLEEP = getattr(time, "CLOCK_BOOTTIME", getattr(time, "CLOCK_MONOTONIC", None))


def _uptime() -> int:
    """Nanoseconds on a clock that nobody sets, and that runs on while the machine sleeps."""
    return max(time.monotonic_ns(), 0 if _COUNTS_SLEEP is None else time.clock_gettime_ns(_COUNTS_SLEEP))


@dataclass(slots=True)
class Clock:
    """All that a window knows beside its rows."""

    now: Position | None = None
    zoned: bool | None = None
    """Whether the datetimes so far had a time zone; None if none has told."""
    events: int = 0
    dropped: int = 0
    on_wall: bool = False
    """Whether the last event came without a time, and so took the wall clock's."""
    whole_from: Position | None = None
    """A window that ends before this, and before its key's newest row, may lack rows that a snapshot left out."""
    keys_from: Position | None = None
    """A key that has no rows may have had some that a window ending before this would hold. Likewise for a snapshot."""
    lead: int = 0
    """How far the window's time is ahead of the wall clock, after steps of that clock."""
    booted: int | None = None
    """The window's time when `_uptime` was 0; None until it has read the wall clock in this process."""

    def copy(self) -> "Clock":
        return Clock(*_FIELDS(self))

    def read(self, rules: Rules, given: Any) -> Position | None:
        """The position of a time; None if it is missing. A naive datetime is taken as UTC, as it is in batch."""
        if isinstance(rules.size, Span):
            if type(given) is int or (type(given) is float and math.isfinite(given)):
                return float(given) if rules.on_floats else given
        elif isinstance(given, datetime) and given == given:
            self._note_zone(given.utcoffset() is not None)
            return from_datetime(given)
        elif (unit := rules.given.time_unit) and type(given) is int:
            return given * NANOSECONDS[unit]
        elif unit and type(given) is float and abs(given) * NANOSECONDS[unit] < 9e18:
            return from_float(given, NANOSECONDS[unit])
        if is_missing(given):
            return None
        return self.read_all(rules, from_objects([given]), "the time").item()

    def read_all(self, rules: Rules, times: Column, argument: str) -> Array:
        """`read` for a column, with anything for its missing times: int64 if they fit, float64 for a Span's floats."""
        if isinstance(rules.size, Span):
            return to_positions(times, argument).astype(float if rules.on_floats else np.int64, copy=False)
        if (absent := times.absent()) is not None and absent.all():
            return np.zeros(len(absent), np.int64)
        ticks, tick = to_ticks(times, rules.given.time_unit, argument)
        if times.zone is not None:
            self._note_zone(True)
        return in_nanoseconds(ticks if absent is None else np.where(absent, 0, ticks), tick)

    def note_naive(self, given: Any) -> None:
        """An array does not say whether its times are UTC, but Python's datetimes do."""
        if type(given) is datetime and given.utcoffset() is None:
            self._note_zone(False)

    def _note_zone(self, zoned: bool) -> None:
        if self.zoned not in (None, zoned):
            had, has = ("none", "one") if zoned else ("a time zone", "none")
            raise InvalidTypeError(f"earlier times had {had} and this has {has}: give them all a zone, such as UTC")
        self.zoned = zoned

    def read_wall(self, rules: Rules) -> Position:
        """Move on to the wall clock's time. After a step of that clock, move on by the time that has passed."""
        if isinstance(rules.size, Span):
            raise InvalidTypeError("a Span needs each event's place on its axis: pass it after the value")
        if WALL_IS_ZONED:
            self._note_zone(True)
        wall, uptime = time.time_ns(), _uptime()
        now = wall if self.now is None else self.now
        steady = self.booted + uptime if self.booted is not None else now if now > wall + PRESENT else wall
        reading = next((t for t in (wall, wall + self.lead) if now <= t <= max(steady, now) + PRESENT), steady)
        self.now, self.lead, self.booted = max(reading, now), reading - wall, reading - uptime
        return self.now

    def future(self, rules: Rules) -> int:
        """Where the machine's present ends. A naive time may be in UTC or local."""
        wall = time.time_ns()
        is_naive = self.zoned is False or (self.zoned is None and rules.given.time_unit is None)
        east = max(time.localtime(wall // 10**9).tm_gmtoff, 0) if is_naive else 0
        return wall + east * 10**9 + PRESENT

    def _is_too_far(self, rules: Rules, now: Any, position: Any) -> Any:
        """For one move of the clock, or for arrays of them."""
        if rules.leap is None:
            return rules.max_ahead is not None and position > now + rules.max_ahead
        if isinstance(rules.size, Span):
            now = now.astype(float) if type(now) is np.ndarray else now  # int64 could wrap around
            return (position - now > rules.leap) & (position > SPAN_GROWTH * abs(now))
        if (leaps := position > now + rules.leap) is False:
            return False
        future = self.future(rules)
        return leaps & (position > future) & ((now <= future) | (position > now + LONGEST_LEAP))

    def advance(self, rules: Rules, position: Position) -> None:
        if self.now is None or position > self.now:
            if self.now is not None and self._is_too_far(rules, self.now, position):
                raise _too_far(rules, self.now, position)
            self.now = position

    def is_late(self, rules: Rules, position: Position) -> bool:
        if self.now is None or rules.lateness is None or position >= self.now:
            return False
        return bool(position < rules.back(self.now, rules.lateness))

    def admits(self, rules: Rules, position: Position, is_lost: bool = False) -> bool:
        """Take an event's time. False if the event is to be dropped. It `is_lost` if its key's rows may be gone."""
        if not (is_lost or self.is_late(rules, position)):
            self.advance(rules, position)
            return True
        if not rules.drops:
            fix = "use algorithm='two-stacks'" if rules.daba else "raise lateness"
            fix = "its snapshot had a shorter lateness, so send later events" if is_lost else fix
            raise LateEventError(
                f"the event at {shown(rules, position)} is too late for a window whose clock is at"
                f" {shown(rules, self.now)}: {fix}, or pass on_late='drop'"
            )
        self.dropped += 1
        return False

    def admit_all(self, rules: Rules, positions: Array, lost: Flags | None = None) -> tuple[Array, Flags | None]:
        """`admits` for each in turn: the clock after each, and which are dropped. Sorted positions come back as is."""
        first = positions[:1].item()
        before = first if self.now is None else self.now
        in_order = before <= first and bool((positions[1:] >= positions[:-1]).all())
        clocks, late = positions, None
        last, is_span = positions[-1:].item(), isinstance(rules.size, Span)
        may_leap = rules.leap is not None and last > (before + rules.leap if is_span else self.future(rules))
        if not in_order or may_leap or rules.max_ahead is not None:
            reach = max(abs(int(positions.min())), abs(int(positions.max())), abs(before))
            fits = reach + (rules.lateness or 0) + (rules.max_ahead or LONGEST_LEAP) + rules.length < 2**63
            line = np.concatenate([np.array([before], None if fits else object), positions])
            np.maximum.accumulate(line, out=line)
            none = np.zeros(len(positions), bool)
            ahead = none | self._is_too_far(rules, line[:-1], positions)
            late = none if rules.lateness is None else positions < for_each(back, rules, line[:-1], rules.lateness)
            late = late | (lost := none if lost is None else lost)
            for row in np.flatnonzero(ahead if rules.drops else ahead | late):
                Clock(line[row : row + 1].item(), self.zoned).admits(rules, positions[row : row + 1].item(), lost[row])
            clocks, late = positions if in_order else line[1:], late if late.any() else None
            self.dropped += 0 if late is None else int(late.sum())
        self.now = clocks[-1:].item()
        return clocks, late


_FIELDS = attrgetter(*[each.name for each in fields(Clock)])


def _too_far(rules: Rules, now: Position, position: Position) -> InvalidValueError:
    to, at = shown(rules, position), shown(rules, now)
    if rules.leap is None:
        return InvalidValueError(
            f"the time {to} is more than max_ahead={rules.given.max_ahead!r} past the clock, {at}:"
            " correct the time, or raise max_ahead"
        )
    how = f"by over {SPAN_LEAP:,} windows" if isinstance(rules.size, Span) else "into this machine's future"
    return InvalidValueError(
        f"the time {to} leaps from the clock, {at}, {how}: correct the time or its unit, or pass max_ahead=None"
    )


def refuse_leap(now: int, position: int, size: int, max_ahead: Any = ...) -> None:
    """Raise as a window of that size would, if `position` is too far past its clock. All three are nanoseconds."""
    Clock(now).advance(Rules(Arguments("count", Duration(size), max_ahead=max_ahead)), position)


def shown(rules: Rules, position: Position) -> Any:
    """A position as the user would write it."""
    return position if isinstance(rules.size, Span) else to_time(position, rules.given.time_unit)
