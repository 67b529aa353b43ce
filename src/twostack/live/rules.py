"""A live window's arguments, checked, and where they put its edges."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from twostack.aggregate import TIME, Joined, Mapped
from twostack.aggregates import resolve
from twostack.data.ticks import MOST_SLACK, slack
from twostack.errors import InvalidTypeError, InvalidValueError, unknown_name
from twostack.live.values import parse_dtype
from twostack.query.options import Options
from twostack.structures import digest
from twostack.window import (
    Duration,
    Span,
    is_integer,
    parse_closed,
    parse_duration,
    parse_size,
    parse_time_unit,
    row_extent,
)

Position = Any
"""A place on the axis: nanoseconds since the epoch, a `Span`'s own number, or a row's number within its key."""


@dataclass(frozen=True)
class Arguments:
    """As the user gave them."""

    aggregate: Any
    size: Any
    min_periods: int | None
    closed: str | None
    skipna: bool
    time_unit: str | None
    lateness: Any
    on_late: str
    max_ahead: Any
    dtype: Any
    algorithm: str
    jit: bool


class Rules:
    """`length`, `lateness` and `max_ahead` are distances along the axis; the last two are None for no limit."""

    rounding = 0.0
    """That of the coarsest time so far: see `ticks.slack`."""

    def __init__(self, given: Arguments, keyed: bool) -> None:
        self.given, self.keyed = given, keyed
        self.aggregate = resolve(given.aggregate)
        self.size = size = parse_size(given.size)
        if not isinstance(size, int | Duration | Span):
            raise InvalidValueError(
                f"size={given.size!r} is for batch only: give rows, a Span or a duration like '30d'"
            )
        if TIME in self.aggregate.tags and not isinstance(size, Duration):
            raise InvalidValueError(f"{self.aggregate!r} needs each event's time: give a duration as the size")
        self.options = Options(
            size, given.min_periods, given.closed, skipna=given.skipna, time_unit=given.time_unit, jit=given.jit
        )
        self.least = self.options.least(self.aggregate.needs_values)
        self.holds_older, self.holds_newer = parse_closed(given.closed)
        self.by_rows = isinstance(size, int)
        self.length: Any = row_extent(size, given.closed)[0] if isinstance(size, int) else self._distance(size, "size")
        self.dtype = parse_dtype(given.dtype, _width(self.aggregate))
        self.drops = _choice("on_late", given.on_late, "raise", "drop") == "drop"
        self.daba = _choice("algorithm", given.algorithm, "two-stacks", "daba") == "daba"
        self.max_ahead = None if given.max_ahead is ... else self._distance(given.max_ahead, "max_ahead")
        usual = None if self.by_rows else 0 if self.daba else self.length
        self.lateness = usual if given.lateness is ... else self._distance(given.lateness, "lateness")
        if self.daba and self.lateness != usual:
            raise InvalidValueError(f"algorithm='daba' takes no late events: leave out lateness={given.lateness!r}")
        behind = self.length if self.lateness is None else self.lateness
        self.leap = behind if given.max_ahead is ... and isinstance(size, Duration) else None
        """A time further than this past the clock is checked against the machine's. None if none is."""
        self.look_back = 0 if self.by_rows or digest(self.aggregate) else behind
        """How far behind a key's newest position a window can end and still find all its rows."""

    def rounded(self, rounding: float) -> "Rules":
        rules = copy.copy(self)
        rules.rounding = rounding
        return rules

    @property
    def on_floats(self) -> bool:
        """Whether positions are floats."""
        return isinstance(self.size, Span) and (self.rounding > 0 or type(self.length) is float)

    def _distance(self, value: Any, argument: str) -> Any:
        if value is None:
            return None
        if self.by_rows:
            raise InvalidValueError(f"{argument}={value!r} is for times, and a window of rows has none: leave it out")
        distance = value.length if isinstance(value, Span) and isinstance(self.size, Span) else value
        if is_integer(distance) or (isinstance(distance, float | np.floating) and math.isfinite(distance)):
            distance = int(distance) if distance % 1 == 0 else float(distance)
            if distance and isinstance(self.size, Duration):
                if self.given.time_unit is None:
                    raise InvalidValueError(f"{argument}={value!r} has no unit: write a duration such as '{value}s'")
                distance = round(distance * parse_time_unit(self.given.time_unit))
        elif isinstance(self.size, Duration) and isinstance(parsed := parse_duration(value, argument), Duration):
            distance = parsed.nanoseconds
        else:
            raise InvalidTypeError(
                f"{argument}={value!r} must be a fixed length of the size's kind, or None for no limit"
            )
        if distance < 0:
            raise InvalidValueError(f"{argument}={value!r} must be 0 or more, or None for no limit")
        return distance

    def past(self, instant: Position, offset: Any, inclusive: bool) -> Position:
        """The first position that is not before the edge at `instant + offset`, nor on it if `inclusive`.

        It takes an array of instants too, as do the methods that are built on it.
        """
        if type(instant) is np.ndarray:
            return self._all_past(instant, offset, inclusive)
        if self.rounding:
            near = min(slack(self.rounding, instant, offset), MOST_SLACK * self.length)
            near = near if type(instant) is float else int(near)
            offset += near if inclusive else -near
        edge = instant + offset
        return edge if not inclusive else edge + 1 if type(edge) is int else math.nextafter(edge, math.inf)

    def _all_past(self, instants: Any, offset: Any, inclusive: bool) -> Any:
        if (
            instants.dtype != float
            and max(-int(instants.min(initial=0)), int(instants.max(initial=0))) - offset > 2**62
        ):
            return np.array([self.past(each, offset, inclusive) for each in instants.tolist()], object)
        if self.rounding:
            near = np.minimum(slack(self.rounding, instants, offset), MOST_SLACK * self.length).astype(instants.dtype)
            offset += near if inclusive else -near
        edges = instants + offset
        return edges if not inclusive else np.nextafter(edges, math.inf) if edges.dtype == float else edges + 1

    def oldest(self, instant: Position) -> Position:
        """The first position inside the window that ends at `instant`."""
        return self.past(instant, -self.length, not self.holds_older)

    def back(self, instant: Position, distance: Any) -> Position:
        """The first position that is no more than `distance` behind."""
        return self.past(instant, -distance, False) if distance else instant

    def first_kept(self, newest: Position) -> Position:
        """No later result can hold an older row of a key that has reached `newest`."""
        return self.oldest(self.back(newest, self.look_back))

    def horizon(self, clock: Position | None) -> Position | None:
        """A key with no row as new as this is forgotten. None if any row can matter."""
        if clock is None or self.lateness is None:
            return None
        return self.back(self.back(clock, self.lateness), self.length)

    def beyond(self, instant: Position) -> Position:
        """The first position after the window that ends at `instant`."""
        return self.past(instant, 0, self.holds_newer)

    def line(self, instant: Position) -> Position:
        """Where that window's two stacks meet."""
        if type(instant) is int and type(self.length) is int:
            return instant - instant % self.length
        blocks = instant / self.length
        return min((blocks // 1 if math.isfinite(blocks) else blocks) * self.length, instant)

    @property
    def rows_kept(self) -> int:
        """How many of a key's newest rows a window of rows needs."""
        return int(self.length + (not self.holds_newer))


def _width(aggregate: Any) -> int:
    """How many columns it is known to read."""
    if isinstance(aggregate, Joined):
        return max(map(_width, aggregate.parts))
    return _width(aggregate.inner) if isinstance(aggregate, Mapped) else aggregate.arity or 1


def _choice(argument: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise unknown_name(f"value of {argument}", value, choices)
    return value
