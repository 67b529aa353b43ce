"""Reading times, and judging them against the newest so far."""

import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from twostack.column import Array, Column, Flags, from_objects, is_missing, objects
from twostack.errors import InvalidTypeError, InvalidValueError, LateEventError
from twostack.live.rules import Position, Rules
from twostack.ticks import to_positions, to_ticks
from twostack.window import NANOSECONDS, Span

_EPOCHS = {False: datetime(1970, 1, 1), True: datetime(1970, 1, 1, tzinfo=UTC)}

WALL_IS_ZONED = bool(time.timezone or time.daylight)
"""Whether a naive `datetime.now()` would be hours away from the wall clock, and so must not be mixed with it."""


@dataclass(slots=True)
class Clock:
    """All that a window knows beside its rows."""

    now: Position | None = None
    zoned: bool | None = None
    """Whether the datetimes so far had a time zone; None if none has told."""
    events: int = 0
    dropped: int = 0

    def copy(self) -> "Clock":
        return Clock(self.now, self.zoned, self.events, self.dropped)

    def read(self, rules: Rules, given: Any) -> Position | None:
        """The position of a time; None if it is missing. A naive datetime is taken as UTC, as it is in batch."""
        if isinstance(rules.size, Span):
            if type(given) is int or (type(given) is float and math.isfinite(given)):
                return given if type(rules.length) is int else float(given)
        elif type(given) is datetime:
            if (zoned := given.utcoffset() is not None) is not self.zoned:
                self._note_zone(zoned)
            since = given - _EPOCHS[zoned]
            return (since.days * 86_400 + since.seconds) * 10**9 + since.microseconds * 1000
        elif (unit := rules.given.time_unit) and type(given) is int:
            return given * NANOSECONDS[unit]
        elif unit and type(given) is float and abs(given) * NANOSECONDS[unit] < 9e18:
            whole = math.floor(given)
            return whole * NANOSECONDS[unit] + round((given - whole) * NANOSECONDS[unit])
        if is_missing(given):
            return None
        if isinstance(given, datetime) and hasattr(given, "asm8") and not isinstance(rules.size, Span):  # pandas'
            self._note_zone(given.tzinfo is not None)
            return int(given.asm8.view(np.int64)) * NANOSECONDS[given.unit]  # type: ignore[attr-defined]
        return self.read_all(rules, from_objects([given]), "the time").item()

    def read_all(self, rules: Rules, times: Column, argument: str) -> Array:
        """`read` for a column, with anything for its missing times: int64 if they fit, float64 for a Span's floats."""
        if isinstance(rules.size, Span):
            return to_positions(times, argument).astype((type(rules.length) is int and times.kind) or float, copy=False)
        if (absent := times.absent()) is not None and absent.all():
            return np.zeros(len(absent), np.int64)
        ticks, tick = to_ticks(times, rules.given.time_unit, argument)
        if times.zone is not None:
            self._note_zone(True)
        if tick == 1 or not len(ticks):
            return ticks
        ticks = ticks if absent is None else np.where(absent, 0, ticks)
        return (ticks if max(-int(ticks.min()), int(ticks.max())) * tick < 2**63 else ticks.astype(object)) * tick

    def note_naive(self, given: Any) -> None:
        """An array does not say whether its times are UTC, but Python's datetimes do."""
        if type(given) is datetime and given.utcoffset() is None:
            self._note_zone(False)

    def _note_zone(self, zoned: bool) -> None:
        if self.zoned not in (None, zoned):
            had, has = ("none", "one") if zoned else ("a time zone", "none")
            raise InvalidTypeError(f"earlier times had {had} and this has {has}: give them all a zone, such as UTC")
        self.zoned = zoned

    def wall(self, rules: Rules) -> Position:
        if isinstance(rules.size, Span):
            raise InvalidTypeError("a Span needs each event's place on its axis: pass it after the value")
        if WALL_IS_ZONED:
            self._note_zone(True)
        return time.time_ns() if self.now is None else max(time.time_ns(), self.now)

    def advance(self, rules: Rules, position: Position) -> None:
        if self.now is None or position > self.now:
            if self.now is not None and rules.max_ahead is not None and position > self.now + rules.max_ahead:
                raise InvalidValueError(
                    f"the time {shown(rules, position)} is more than max_ahead={rules.given.max_ahead!r} past the"
                    f" clock, {shown(rules, self.now)}: correct the time, or raise max_ahead"
                )
            self.now = position

    def admits(self, rules: Rules, position: Position) -> bool:
        """Take an event's time. False if the event is to be dropped."""
        if self.now is None or rules.lateness is None or position >= self.now - rules.lateness:
            self.advance(rules, position)
            return True
        if not rules.drops:
            fix = "use algorithm='two-stacks'" if rules.daba else "raise lateness"
            raise LateEventError(
                f"the event at {shown(rules, position)} is too late for a window whose clock is at"
                f" {shown(rules, self.now)}: {fix}, or pass on_late='drop'"
            )
        self.dropped += 1
        return False

    def admit_all(self, rules: Rules, positions: Array) -> tuple[Array, Flags | None]:
        """`admits` for each in turn: the clock after each, and which are dropped. Sorted positions come back as is."""
        first = positions[:1].item()
        before = first if self.now is None else self.now
        in_order = before <= first and bool((positions[1:] >= positions[:-1]).all())
        clocks, late = positions, None
        if not in_order or rules.max_ahead is not None:
            reach = max(abs(int(positions.min())), abs(int(positions.max())), abs(before))
            fits = reach + (rules.lateness or 0) + (rules.max_ahead or 0) + rules.length < 2**63
            line = np.concatenate([np.array([before], None if fits else object), positions])
            np.maximum.accumulate(line, out=line)
            none = np.zeros(len(positions), bool)
            ahead = none if rules.max_ahead is None else positions > line[:-1] + rules.max_ahead
            late = none if rules.lateness is None else positions < line[:-1] - rules.lateness
            for row in np.flatnonzero(ahead if rules.drops else ahead | late)[:1]:
                Clock(line[row : row + 1].item()).admits(rules, positions[row : row + 1].item())
            clocks, late = positions if in_order else line[1:], late if late.any() else None
            self.dropped += 0 if late is None else int(late.sum())
        self.now = clocks[-1:].item()
        return clocks, late


def shown(rules: Rules, position: Position) -> Any:
    """A position as the user would write it: a number if the axis has them, else a `datetime64` in UTC."""
    if isinstance(rules.size, Span):
        return position
    if unit := rules.given.time_unit:
        return position / NANOSECONDS[unit] if position % NANOSECONDS[unit] else position // NANOSECONDS[unit]
    coarsest: Any = next(each for each in ("s", "ms", "us", "ns") if position % NANOSECONDS[each] == 0)
    ticks = position // NANOSECONDS[coarsest]
    return np.datetime64(ticks, coarsest) if abs(ticks) < 2**63 else position


def to_array(positions: list[Position]) -> Array:
    """As `read_all` would hold them."""
    try:
        return np.array(positions, float if float in set(map(type, positions)) else np.int64)
    except OverflowError:
        return objects(positions)
