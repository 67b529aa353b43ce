"""The sizes of windows, and the rules about them that batch and live share.

A window's result is always `finalize(combine(front, back))`. The window straddles one *line* of a fixed grid:
`back` folds the rows from the line onwards, `combine(combine(empty, first), second)`, and `front` folds the rows
before it from the line backwards, `combine(second last, combine(last, empty))`. For a window of L rows that ends
with row i of its group, the line is at row `i // L * L`; for one that ends at time t, it is at `t // size * size`.

With a `resolution` r, the rows of each *interval*, `time // r`, are first folded from the oldest into one state. The
result is `finalize(combine(past, newest))`. `newest` is that state for the window's last row, as far as that row.
`past` is `combine(front, back)` as above, with the states of the window's other intervals for rows; or `empty` if it
has none. An interval with no rows has no state. The line is before interval `t // r // n * n`, n being size / r rounded
up. So it cannot show when an interval's rows were given up for its state, or how many of them.
"""

from __future__ import annotations

import math
import numbers
import operator
import re
from dataclasses import dataclass, field, replace
from datetime import timedelta
from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal, TypeGuard, get_args

from twostack.errors import InvalidTypeError, InvalidValueError, unknown_name

Closed = Literal["right", "left", "both", "neither"]
TimeUnit = Literal["s", "ms", "us", "ns"]

_EDGES = {"right": (False, True), "left": (True, False), "both": (True, True), "neither": (False, False)}
_DAY = 86_400 * 10**9
NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9, "D": _DAY}
NANOSECONDS["W"] = 7 * _DAY
"""Nanoseconds in each unit, by NumPy's name for it."""

_SPELLINGS = {
    "ns": "ns nano nanos nanosecond nanoseconds",
    "us": "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s micro micros microsecond microseconds",
    "ms": "ms milli millis millisecond milliseconds",
    "s": "s sec secs second seconds",
    "m": "m t min mins minute minutes",
    "h": "h hr hrs hour hours",
    "D": "d day days",
    "W": "w week weeks",
}
_ELAPSED = {word: NANOSECONDS[unit] for unit, words in _SPELLINGS.items() for word in words.split()}
_MONTHS = dict.fromkeys(["mo", "month", "months"], 1) | dict.fromkeys(["y", "yr", "year", "years"], 12)
_TERM = re.compile(r"\s*([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})\s*([^\W\d_]+)")
_EXAMPLES = "write a duration such as '30s', '5min' or '1h30m'"


@dataclass(frozen=True)
class Duration:
    """Elapsed time."""

    nanoseconds: int
    unit: Literal["D", "W"] | None = field(default=None, compare=False)
    """Whether it was written as whole days or whole weeks, which a `step` counts by the calendar."""


@dataclass(frozen=True)
class Calendar:
    """Whole months by the calendar, and then elapsed time."""

    months: int
    nanoseconds: int = 0


@dataclass(frozen=True)
class Span:
    """A window's length along a numeric axis, such as depth or distance: the rows in (x - length, x]."""

    length: float

    def __post_init__(self) -> None:
        if isinstance(self.length, bool) or not isinstance(self.length, numbers.Real):
            raise InvalidTypeError(f"Span({self.length!r}) needs a number; for time, pass the duration as the size")
        if not 0 < self.length < math.inf:
            raise InvalidValueError(f"Span({self.length!r}) must be positive and finite")
        object.__setattr__(self, "length", int(self.length) if self.length % 1 == 0 else float(self.length))


@dataclass(frozen=True, eq=False)
class Bounds:
    """Explicit windows: result i covers rows `start[i]` up to but not including `end[i]`."""

    start: Any
    end: Any


@dataclass(frozen=True)
class Expanding:
    """Every row so far."""


Size = int | Duration | Calendar | Span | Bounds | Expanding


def is_integer(value: object) -> TypeGuard[int]:
    """Whether it is a Python or NumPy integer. NumPy registers its durations as integers; they are not."""
    try:
        operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        return False
    return type(value).__name__ != "bool"


def parse_flag(name: str, value: object) -> bool:
    """An argument that is on or off."""
    if type(value).__name__ != "bool" and not (is_integer(value) and value in (0, 1)):
        raise InvalidTypeError(f"{name}={value!r} must be True or False")
    return bool(value)


def parse_size(size: object) -> Size:
    """A window's size, from any of the ways to write it."""
    if isinstance(size, Span | Bounds | Expanding):
        return size
    if is_integer(size):
        if size < 1:
            raise InvalidValueError(f"size={size} must be at least 1 row")
        return int(size)
    if isinstance(size, float):
        raise InvalidValueError(f"size={size} must be an integer number of rows; along an axis, use ts.Span({size})")
    length = parse_duration(size, "size")
    if length.nanoseconds < 0 or getattr(length, "months", length.nanoseconds) <= 0:
        raise InvalidValueError(f"size={size!r} must be longer than zero")
    return length


def parse_duration(value: Any, argument: str) -> Duration | Calendar:
    """A length of time of either sign, from text, a timedelta of Python, NumPy or pandas, or a pandas offset."""
    if isinstance(value, Duration | Calendar):
        return value
    if isinstance(value, str):
        return _parse_text(value, argument)
    if hasattr(value, "to_timedelta64"):
        value = value.to_timedelta64()
    if isinstance(value, timedelta):
        return Duration(value // timedelta(microseconds=1) * 1000)
    if type(value).__name__ == "timedelta64":
        length = _parse_text(str(value), argument)
        return replace(length, unit=None) if isinstance(length, Duration) else length
    if type(value).__name__ != "DateOffset" and hasattr(type(value), "rule_code"):  # that one has no code
        return _parse_text(f"{value.n}{value.rule_code}", argument)
    raise InvalidTypeError(f"{argument}={value!r} is neither a number of rows nor a duration: {_EXAMPLES}")


@lru_cache(maxsize=256)
def _parse_text(text: str, argument: str) -> Duration | Calendar:
    body = text.strip()
    sign = -1 if body.startswith("-") else 1
    body = body[1:] if body[:1] in "+-" else body
    body = "1" + body if body in _ELAPSED or body in ("D", "W") else body  # pandas reads "h" as "1h"
    months = nanoseconds = Fraction()
    at, ticks = 0, set()
    while at < len(body) or not at:
        if not (term := _TERM.match(body, at)):
            raise InvalidValueError(f"{argument}={text!r} is not a duration: {_EXAMPLES}, or give rows as an integer")
        count, unit, at = Fraction(term[1]), term[2], term.end()
        if unit in ("M", "MS", "ME"):
            raise InvalidValueError(f"{argument}={text!r} is ambiguous: write 'min' for minutes or 'mo' for months")
        if unit.lower() in _MONTHS:
            months += count * _MONTHS[unit.lower()]
        elif unit.lower() in _ELAPSED:
            nanoseconds += count * _ELAPSED[unit.lower()]
            ticks.add(_ELAPSED[unit.lower()])
        else:
            raise unknown_name(f"unit in {argument}={text!r},", unit, [*_ELAPSED, *_MONTHS])
    if months.denominator != 1 or nanoseconds.denominator != 1:
        raise InvalidValueError(f"{argument}={text!r} must be a whole number of months and of nanoseconds")
    elapsed = sign * int(nanoseconds)
    if months:
        return Calendar(sign * int(months), elapsed)
    if min(ticks, default=0) < _DAY or elapsed % _DAY:
        return Duration(elapsed)
    return Duration(elapsed, "D" if _DAY in ticks or elapsed % NANOSECONDS["W"] else "W")


def parse_resolution(resolution: object, size: Size) -> int:
    """Its nanoseconds."""
    if not isinstance(size, Duration):
        raise InvalidValueError(f"resolution={resolution!r} needs a fixed duration as the size, such as '30d'")
    if isinstance(resolution, float) or is_integer(resolution):
        raise InvalidTypeError(f"resolution={resolution!r} has no unit: {_EXAMPLES}")
    length = parse_duration(resolution, "resolution")
    if not isinstance(length, Duration) or not 0 < length.nanoseconds < 2**63:
        raise InvalidValueError(f"resolution={resolution!r} must be a fixed duration above zero, such as '1min'")
    return length.nanoseconds


def parse_closed(closed: object) -> tuple[bool, bool]:
    """Whether the window holds its older edge, and whether it holds its newer one."""
    if closed is None:
        return False, True
    if not isinstance(closed, str) or closed not in _EDGES:
        raise unknown_name("value of closed", closed, _EDGES)
    return _EDGES[closed]


def parse_time_unit(time_unit: object) -> int:
    """The nanoseconds in one `time_unit`."""
    if not isinstance(time_unit, str) or time_unit not in get_args(TimeUnit):
        raise unknown_name("time_unit", time_unit, get_args(TimeUnit))
    return NANOSECONDS[time_unit]


def row_extent(size: int, closed: object) -> tuple[int, int]:
    """How many rows a window of `size` rows holds, and how far past the current row its last one is (0 or -1)."""
    older, newer = parse_closed(closed)
    return size - 1 + older + newer, newer - 1


def parse_min_periods(min_periods: object, size: Size, closed: object, needs_values: bool) -> int:
    """The fewest present values that give a result."""
    usual = size - (closed == "neither") if isinstance(size, int) else 1
    if min_periods is None:
        return usual if needs_values else 0
    if isinstance(min_periods, numbers.Real) and not isinstance(min_periods, numbers.Integral):
        return min(_share_of(size, min_periods), usual)
    if not is_integer(min_periods):
        raise InvalidTypeError(f"min_periods={min_periods!r} must be an integer, or a share such as 0.75")
    if min_periods < 0:
        raise InvalidValueError(f"min_periods={min_periods} must be 0 or more")
    if isinstance(size, int) and min_periods > size + (closed == "both"):
        raise InvalidValueError(f"min_periods={min_periods} can never be met by a window of {size} rows: lower it")
    return int(min_periods)


def _share_of(size: Size, share: Any) -> int:
    """Rounded up, but not by the share's own rounding error: 0.07 of 100 rows is 7."""
    if share > 1:
        raise InvalidTypeError(f"min_periods={share} must be an integer, or a share of at most 1.0")
    if not share >= 0:
        raise InvalidValueError(f"min_periods={share} must be 0 or more")
    if not isinstance(size, int):
        raise InvalidValueError(f"min_periods={share} is a share, which needs a window of N rows: give an integer")
    return math.ceil(Fraction(str(share)) * size * (1 - Fraction(1, 2**51)))
