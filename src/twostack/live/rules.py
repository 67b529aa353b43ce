"""A live window's arguments, checked, and where they put its edges."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from twostack.aggregate import Joined, Mapped
from twostack.aggregates import resolve
from twostack.batch.options import Options
from twostack.column import Array
from twostack.errors import InvalidTypeError, InvalidValueError, unknown_name
from twostack.live.values import parse_dtype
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

    def __init__(self, given: Arguments, keyed: bool) -> None:
        self.given, self.keyed = given, keyed
        self.aggregate = resolve(given.aggregate)
        self.size = size = parse_size(given.size)
        if not isinstance(size, int | Duration | Span):
            raise InvalidValueError(
                f"size={given.size!r} is for batch only: give rows, a Span or a duration like '30d'"
            )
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
        self.max_ahead = self._distance(given.max_ahead, "max_ahead")
        usual = None if self.by_rows else 0 if self.daba else self.length
        self.lateness = usual if given.lateness is ... else self._distance(given.lateness, "lateness")
        if self.daba and self.lateness != usual:
            raise InvalidValueError(f"algorithm='daba' takes no late events: leave out lateness={given.lateness!r}")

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

    def oldest(self, instant: Position) -> Position:
        """The first position inside the window that ends at `instant`."""
        edge = instant - self.length
        if self.holds_older:
            return edge
        return edge + 1 if type(edge) is int else math.nextafter(edge, math.inf)

    def all_oldest(self, instants: Array) -> Array:
        """`oldest` for an array."""
        if instants.dtype != float and not self.length < 2**63 + min(int(instants.min(initial=0)), 0):
            instants = instants.astype(object)
        edges: Array = instants - self.length
        return edges if self.holds_older else np.nextafter(edges, math.inf) if edges.dtype == float else edges + 1

    def line(self, instant: Position) -> Position:
        """Where that window's two stacks meet."""
        if type(instant) is int and type(self.length) is int:
            return instant - instant % self.length
        blocks = instant / self.length
        return min((blocks // 1 if math.isfinite(blocks) else blocks) * self.length, instant)

    def horizon(self, clock: Position | None) -> Position | None:
        """No later result can hold a row older than this. None if any row can matter."""
        return None if clock is None or self.lateness is None else clock - self.lateness - self.length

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
